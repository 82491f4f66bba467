/* Usage: jobs [--load=PLUGIN] JOB...
 * A program that starts its runtime first, with the first job's workers, and only then plans and runs the jobs. */
#include <stdio.h>
#include <string.h>
#include <vesper.h>

int main(int count, char **arguments)
{
    const char option[] = "--load=";
    const bool loads = count > 1 && !strncmp(arguments[1], option, strlen(option));
    vsp_error *error = NULL;
    vsp_runtime *runtime = NULL;

    if (loads)
        vsp_load_plugin(arguments[1] + strlen(option), NULL, &error);
    for (int i = 1 + loads; i < count && !error; i++) {
        vsp_job *job = vsp_job_load(arguments[i], &error);
        if (job && !runtime)
            runtime = vsp_runtime_start(job, &error);
        if (!error)
            vsp_job_run(job, runtime, &error);
        vsp_job_free(job);
    }
    if (runtime)
        vsp_runtime_stop(runtime, &error);
    if (error)
        fprintf(stderr, "%s\n", vsp_error_message(error));
    return error != NULL;
}
