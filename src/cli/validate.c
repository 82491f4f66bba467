#include "cli/cli.h"

static char *tolerance;

/* The job file's own `workers`, `on` and `checked` would leave back ends out. */
static vsp_job *load_for_validation(const char *path, vsp_error **error)
{
    g_autoptr(vsp_job) job = vsp_job_load(path, error);

    if (!job || !vsp_job_set(job, "job.workers", "", "validate", error) ||
        !vsp_job_set(job, "job.on", "", "validate", error) ||
        !vsp_job_set(job, "job.checked", "false", "validate", error) || !adjust_job(job, path, error) ||
        (tolerance && !vsp_job_set(job, "job.tolerance", tolerance, "--tolerance", error)))
        return NULL;
    if (!g_str_equal(vsp_job_get(job, "job.checked"), "false")) {
        vsp_error_set(error, VSP_ERROR_USAGE, "a checked job runs on the CPU alone. Use `vesper run --checked`.");
        return NULL;
    }
    return vsp_job_set(job, "job.validate", "true", "validate", error) ? g_steal_pointer(&job) : NULL;
}

/* Every device, PoCL's too, unless the command line has chosen some. */
static vsp_runtime *start_every_device(const vsp_job *job, vsp_error **error)
{
    static const char *const keys[] = {"job.workers", "job.scheduler", "job.on"};
    g_autoptr(vsp_job) wish = vsp_job_new();

    vsp_job_set(wish, "job.on", "opencl; cuda", NULL, NULL);
    for (size_t i = 0; i < G_N_ELEMENTS(keys); i++) {
        if (vsp_job_get(job, keys[i]) && *vsp_job_get(job, keys[i]))
            vsp_job_set(wish, keys[i], vsp_job_get(job, keys[i]), NULL, NULL);
    }
    return start_runtime(wish, error);
}

static vsp_runtime *start_for_validation(const vsp_job *job, vsp_error **error)
{
    g_autoptr(vsp_runtime) runtime = start_every_device(job, error);

    if (!runtime || vsp_runtime_device(runtime, 1))
        return g_steal_pointer(&runtime);
    vsp_error_set(error, VSP_ERROR_DEVICE, "there is nothing to compare the CPU with: %s",
                  *vsp_job_get(job, "job.workers") ? "--workers names no device."
                  : *vsp_job_get(job, "job.on")    ? "--on names no accelerator here."
                                                   : "no CUDA or OpenCL device was found. PoCL makes one of the CPU.");
    return NULL;
}

SUBCOMMAND(validate, 32, "compare each factory's results on every back end")
{
    static const usage how = {"validate",
                              "JOB",
                              "Runs each factory of a job on the CPU and on every device, from the same inputs, and "
                              "reports the first difference. No sink writes.",
                              1,
                              1,
                              "shard resume checked"};
    static const GOptionEntry own = {
        "tolerance", 0,
        0,           G_OPTION_ARG_FILENAME,
        &tolerance,  "Let real numbers differ by that much, as in 4ulp, or 1e-12 of their size",
        "AMOUNT"};

    return run_job_file(&how, arguments, &own, load_for_validation, start_for_validation);
}
