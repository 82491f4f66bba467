#include "cli/cli.h"

SUBCOMMAND(merge, 15, "put the files of a job's shards together")
{
    static const usage how = {"merge", "SHARD... -o FILE",
                              "Puts together the files that one sink has written in all of `vesper run --shard I/N`.",
                              1, G_MAXUINT};
    g_autofree char *output = NULL, *tables = NULL;
    gboolean quiet = false;
    const GOptionEntry entries[] = {
        {"output", 'o', 0, G_OPTION_ARG_FILENAME, &output, "Write this file, in any format that a sink has", "FILE"},
        {"tables", 0, 0, G_OPTION_ARG_FILENAME, &tables, "Of single events, write only these tables", "LIST"},
        {"quiet", 'q', 0, G_OPTION_ARG_NONE, &quiet, "Print only warnings and errors", NULL},
        {NULL},
    };
    vsp_error *error = NULL;
    g_auto(GStrv) shards = parse_options(&how, arguments, entries, NULL, &error);

    if (shards && !output)
        vsp_error_set(&error, VSP_ERROR_USAGE, "usage: vesper merge [OPTION...] %s", how.operands);

    g_autoptr(vsp_job) job =
        error ? NULL : vsp_job_merge((const char *const *)shards, g_strv_length(shards), output, &error);
    bool is_set = job && vsp_job_set(job, "job.workers", "cpu=2", "merge", &error) &&
                  (!tables || vsp_job_set(job, "output.tables", tables, "--tables", &error));
    return run_job(is_set ? job : NULL, error, (run_settings){.quiet = quiet});
}
