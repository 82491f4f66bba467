#include "cli/cli.h"

#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <signal.h>
#include <unistd.h>

#include <vesper/monitor.h>
#include <vesper/network.h>

static void follow(vsp_run *run, bool quiet, bool leads)
{
    int64_t start = g_get_monotonic_time();
    bool interrupted = false;

    for (unsigned tick = 1; !vsp_run_wait(run, 0.05); tick++) {
        double seconds = (double)(g_get_monotonic_time() - start) / 1e6;
        uint64_t events = vsp_run_count(run, VSP_EVENTS_WRITTEN);
        g_autofree char *line =
            g_strdup_printf("%" PRIu64 " events, %.0f a second, %.0f s", events, (double)events / seconds, seconds);
        if (caught_signal() && !interrupted) {
            interrupted = true;
            vsp_run_interrupt(run);
            if (leads)
                show_message("finishing what is in flight. A second signal stops at once.");
        }
        if (!quiet && tick % 5 == 0)
            show_progress(line);
    }
    show_progress(NULL);
}

/* Whether the file is no summary, but perhaps the job's input. Every summary starts with the same three members. */
static bool has_other_content(const char *path)
{
    bool is_descriptor = g_str_has_prefix(path, "/dev/std") || g_str_has_prefix(path, "/dev/fd/");
    char head[256] = "";

    if (is_descriptor || !g_file_test(path, G_FILE_TEST_IS_REGULAR))
        return false;

    FILE *file = fopen(path, "re");
    if (!file)
        return true;
    size_t size = fread(head, 1, sizeof head - 1, file);
    fclose(file);
    return size && !g_regex_match_simple(
                       "^\\{\\s*\"format\"\\s*:\\s*\\d+,\\s*\"status\"\\s*:\\s*\"\\w+\",\\s*\"(error|version)\"", head,
                       G_REGEX_RAW, 0);
}

static bool check_summary_path(const char *path, vsp_error **error)
{
    g_autofree char *folder = g_path_get_dirname(path);

    if (!g_str_equal(path, "-") && has_other_content(path))
        return vsp_error_set(error, VSP_ERROR_USAGE, "--summary: it would overwrite %s, which is no summary.", path);
    if (g_file_test(path, G_FILE_TEST_IS_DIR))
        errno = EISDIR;
    else if (g_str_equal(path, "-") || access(g_file_test(path, G_FILE_TEST_EXISTS) ? path : folder, W_OK) == 0)
        return true;
    return vsp_error_set(error, VSP_ERROR_USAGE, "--summary: can't write %s: %s.", path, g_strerror(errno));
}

static bool write_summary(const char *path, char *text, vsp_error **error)
{
    FILE *file = g_str_equal(path, "-") ? stdout : fopen(path, "we");
    bool written = file && fputs(text, file) >= 0;

    /* EINVAL is from a pipe or a terminal. */
    written = written && fflush(file) == 0 && (file == stdout || fsync(fileno(file)) == 0 || errno == EINVAL);
    if (file && file != stdout)
        written &= fclose(file) == 0;
    vsp_free(text);
    return written || vsp_error_set(error, VSP_ERROR_SYSTEM, "--summary: can't write %s: %s.", path, g_strerror(errno));
}

/* A port that the system has chosen is told even to those who want quiet. */
static vsp_monitor *open_monitor(run_settings settings, vsp_error **error)
{
    vsp_monitor *monitor = vsp_monitor_open(settings.monitor, error);
    uint16_t port;

    if (!monitor) {
        vsp_error_prefix(error, "--monitor: ");
        return NULL;
    }
    vsp_free(vsp_address_host(settings.monitor, &port, NULL));

    g_autofree char *message = g_strconcat("monitor: ", vsp_monitor_url(monitor), NULL);
    if (!settings.quiet || !port)
        show_message(message);
    return monitor;
}

static vsp_run *start_run(vsp_plan *plan, vsp_monitor *monitor, double recent_seconds, vsp_error **error)
{
    vsp_run *run = monitor ? vsp_run_start_observed(plan, VSP_NOW, recent_seconds, error) : vsp_run_start(plan, error);

    if (monitor)
        vsp_monitor_show(monitor, run);
    return run;
}

int run_job(const vsp_job *job, vsp_error *error, run_settings settings)
{
    g_autoptr(vsp_runtime) runtime =
        job ? start_guarded(settings.start ? settings.start : start_runtime, job, &error) : NULL;
    unsigned rank = runtime ? vsp_runtime_rank(runtime) : 0;

    set_rank_of_messages(rank);
    if (rank)
        settings = (run_settings){.quiet = true};

    /* Before the plan, which may wait for a live input. */
    vsp_monitor *monitor = runtime && settings.monitor ? open_monitor(settings, &error) : NULL;
    if (!settings.quiet)
        show_notices();

    g_autoptr(vsp_plan) plan = runtime && !error ? vsp_plan_new(job, runtime, &error) : NULL;

    catch_signals();
    g_autoptr(vsp_run) run = plan ? start_run(plan, monitor, settings.recent_seconds, &error) : NULL;
    if (run)
        follow(run, settings.quiet, !rank);
    vsp_monitor_close(monitor);
    if (run && (vsp_run_finish(run, &error) || vsp_run_count(run, VSP_EVENTS_WRITTEN)) && !settings.quiet) {
        char *text = vsp_run_describe(run);
        fputs(text, stderr);
        vsp_free(text);
    }
    if (settings.summary && check_summary_path(settings.summary, &error))
        write_summary(settings.summary, run ? vsp_run_summary(run) : vsp_error_summary(error), &error);

    g_autoptr(vsp_error) outcome = error;
    /* Libraries would wait at exit for the threads that are stuck. */
    if (run && vsp_run_is_abandoned(run)) {
        report(outcome);
        _exit(EXIT_FAILED);
    }
    /* Whoever was reading, such as `head`, has seen enough. */
    if (outcome && strstr(vsp_error_message(outcome), "standard output") &&
        strstr(vsp_error_message(outcome), g_strerror(EPIPE)))
        return EXIT_SIGNAL + SIGPIPE;
    return rank ? exit_status(outcome) : report(outcome);
}

int run_job_file(const usage *how, char **arguments, const GOptionEntry *own,
                 vsp_job *(*load)(const char *path, vsp_error **error), runtime_starter start)
{
    g_autofree char *summary = NULL, *monitor = NULL;
    double recent_seconds = NAN;
    gboolean quiet = false, alone = false;
    const GOptionEntry no_mpi = {"no-mpi", 0, 0, G_OPTION_ARG_NONE, &alone, "Run alone, even under mpirun or srun",
                                 NULL};
    const GOptionEntry entries[] = {
        {"summary", 0, 0, G_OPTION_ARG_FILENAME, &summary, "Write a summary in JSON, even if the job fails", "FILE"},
        {"quiet", 'q', 0, G_OPTION_ARG_NONE, &quiet, "Print only warnings and errors", NULL},
        own ? *own : no_mpi,
        /* Without a name it ends the list. */
        {own ? NULL : "monitor", 0, 0, G_OPTION_ARG_FILENAME, &monitor, "Serve a page that shows the job as it runs",
         "[HOST:]PORT"},
        {"monitor-seconds", 0, 0, G_OPTION_ARG_DOUBLE, &recent_seconds,
         "How far back its recent histograms reach, in place of 10", "S"},
        {NULL},
    };
    vsp_error *error = NULL;
    g_auto(GStrv) operands = parse_options(how, arguments, job_options, entries, &error);

    if (summary && !check_summary_path(summary, &error))
        g_clear_pointer(&summary, g_free);
    if (!monitor && !isnan(recent_seconds))
        vsp_error_set(&error, VSP_ERROR_USAGE, "--monitor-seconds would have no effect without --monitor.");
    g_autoptr(vsp_job) job = error ? NULL : load(*operands, &error);
    return run_job(job, error,
                   (run_settings){summary, quiet, alone ? start_runtime : start, monitor,
                                  isnan(recent_seconds) ? VSP_RECENT_SECONDS : recent_seconds});
}

SUBCOMMAND(run, 10, "run a job file")
{
    static const usage how = {
        "run", "JOB",
        "Runs a job file. Exit status: 0 done, 1 failed, 2 wrong usage or job file, 128 + N stopped by signal N.", 1,
        1};

    return run_job_file(&how, arguments, NULL, load_job, start_rank);
}
