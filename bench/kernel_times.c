/* Usage: kernel-times JOB KIND [NAME.KEY=VALUE...]
 *
 * Runs a job on one device of that kind, with a mark in the queue before and after each launch. For each kernel it
 * prints a line with "kernel", its name, its launches and their seconds, between tabs. A short kernel's time is mostly
 * that of the marks. It is linked with the library's objects. */
#include <inttypes.h>

#include "runtime/runtime.h"

typedef struct {
    const char *kernel;
    void *before, *after;
} timed_launch;

typedef struct {
    uint64_t launches, ns;
} total;

/* Only the device's worker uses these while the job runs. */
static const backend *real;
static GHashTable *names;
static GArray *launches;

static vsp_error *error;

static void require(bool good)
{
    if (good)
        return;
    fprintf(stderr, "kernel-times: %s\n", error ? vsp_error_message(error) : "a call has failed.");
    _Exit(1);
}

static void *find_and_note(const device *self, void *module, const char *name, uint32_t *largest_team,
                           vsp_error **problem)
{
    void *found = real->find_kernel(self, module, name, largest_team, problem);

    g_hash_table_insert(names, found, (void *)g_intern_string(name));
    return found;
}

static bool launch_between_marks(const device *self, void *kernel, const launch_argument *arguments, size_t count,
                                 grid shape, vsp_error **problem)
{
    timed_launch one = {g_hash_table_lookup(names, kernel), real->mark(self)};
    bool launched = real->launch(self, kernel, arguments, count, shape, problem);

    one.after = real->mark(self);
    require(one.before && one.after);
    g_array_append_val(launches, one);
    return launched;
}

static void print_total(void *name, void *sum, void *data G_GNUC_UNUSED)
{
    printf("kernel\t%s\t%" PRIu64 "\t%g\n", (char *)name, ((total *)sum)->launches, (double)((total *)sum)->ns / 1e9);
}

static void print_totals(void)
{
    g_autoptr(GHashTable) totals = g_hash_table_new_full(NULL, NULL, NULL, g_free);

    for (guint i = 0; i < launches->len; i++) {
        const timed_launch *one = AT(launches, timed_launch, i);
        total *sum = g_hash_table_lookup(totals, one->kernel);
        if (!sum)
            g_hash_table_insert(totals, (void *)one->kernel, sum = g_new0(total, 1));
        sum->launches++;
        sum->ns += real->between(one->before, one->after);
    }
    g_hash_table_foreach(totals, print_total, NULL);
}

static vsp_job *load_job(int count, char **arguments)
{
    vsp_job *job = count > 2 ? vsp_job_load(arguments[1], &error) : NULL;

    require(job);
    for (int i = 3; i < count; i++) {
        g_auto(GStrv) sides = g_strsplit(arguments[i], "=", 2);
        require(sides[1] && vsp_job_set(job, sides[0], sides[1], NULL, &error));
    }

    g_autofree char *workers = g_strdup_printf("cpu=1,%s=1", arguments[2]);
    require(vsp_job_set(job, "job.workers", workers, NULL, &error) &&
            vsp_job_set(job, "job.on", arguments[2], NULL, &error));
    return job;
}

int main(int count, char **arguments)
{
    static backend timed;
    vsp_job *job = load_job(count, arguments);

    /* With several streams, a kernel's time would have another's in it. */
    g_setenv("STARPU_NWORKER_PER_CUDA", "1", true);

    vsp_runtime *runtime = vsp_runtime_start(job, &error);
    require(runtime && runtime->count == 2);
    names = g_hash_table_new(NULL, NULL);
    launches = g_array_new(false, false, sizeof(timed_launch));
    real = runtime->devices[1].backend;
    timed = *real;
    timed.find_kernel = find_and_note;
    timed.launch = launch_between_marks;
    timed.record = NULL;
    runtime->devices[1].backend = &timed;

    vsp_plan *plan = vsp_plan_new(job, runtime, &error);
    vsp_run *run = plan ? vsp_run_start(plan, &error) : NULL;
    require(run && vsp_run_finish(run, &error));
    print_totals();
    fflush(stdout);
    _Exit(0);
}
