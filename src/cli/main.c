#include "cli/cli.h"

#include <errno.h>
#include <locale.h>
#include <signal.h>

static const struct {
    const char *name, *summary;
    int (*run)(char **arguments);
} commands[] = {
    {"run", "run a job file", command_run},
    {"check", "check a job file and print its plan", command_check},
    {"devices", "show where factories can run", command_devices},
    {"list", "show the types of factories, sources and sinks", command_list},
    {"dump", "print a table of a data file as CSV", command_dump},
    {"conditions", "fill and inspect a conditions store", command_conditions},
};

static void print_help(FILE *to)
{
    fputs("Usage: vesper COMMAND [OPTION...]\n\nProcesses detector events on CPU cores, CUDA and OpenCL devices.\n\n",
          to);
    for (size_t i = 0; i < G_N_ELEMENTS(commands); i++)
        fprintf(to, "  %-12s%s\n", commands[i].name, commands[i].summary);
    fputs("\n`vesper COMMAND --help` shows a command's options, and `vesper --version` the version.\n", to);
}

static int dispatch(char **arguments)
{
    const char *name = *arguments;

    for (size_t i = 0; name && i < G_N_ELEMENTS(commands); i++) {
        if (g_str_equal(name, commands[i].name))
            return commands[i].run(arguments);
    }
    if (!g_strcmp0(name, "--version")) {
        printf("vesper %s\n", vsp_version());
        return EXIT_DONE;
    }
    if (name && g_strv_contains((const char *const[]){"--help", "-h", "help", NULL}, name)) {
        print_help(stdout);
        return EXIT_DONE;
    }
    if (name)
        fprintf(stderr, "vesper: there is no command \"%s\".\n\n", name);
    print_help(stderr);
    return EXIT_USAGE;
}

int main(int count G_GNUC_UNUSED, char **arguments)
{
    setlocale(LC_CTYPE, "");
    /* A write then fails with an error, and unfinished files are removed. */
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    start_messages(VSP_LOG_WARNING);

    int status = dispatch(arguments + 1);
    if ((fflush(stdout) == 0 && !ferror(stdout)) || status != EXIT_DONE)
        return status;
    if (errno != EPIPE)
        fprintf(stderr, "vesper: can't write standard output: %s.\n", g_strerror(errno));
    return errno == EPIPE ? EXIT_SIGNAL + SIGPIPE : EXIT_FAILED;
}
