#include "runtime/runtime.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include "base/modules.h"
#include "base/value.h"
#include "runtime/environment.h"
#include "runtime/host.h"
#include "runtime/idle.h"
#include "runtime/memory.h"
#include "runtime/numa.h"
#include "runtime/tracing.h"

static atomic_bool started;

bool runtime_parse_workers(const char *text, runtime_options *options, vsp_error **error)
{
    g_auto(GStrv) parts = g_strsplit_set(text, ",;", -1);
    int total = 0;

    memset(options->devices.workers, 0, sizeof options->devices.workers);
    for (char **part = parts; *part; part++) {
        g_auto(GStrv) sides = g_strsplit(g_strstrip(*part), "=", 2);
        device_kind kind;
        uint16_t count;
        if (!sides[0])
            continue;
        if (!sides[1] || value_parse(VSP_UINT16, g_strstrip(sides[1]), strlen(g_strstrip(sides[1])), false, &count))
            return vsp_error_set(error, VSP_ERROR_USAGE, "\"%s\" is not KIND=NUMBER, as in cpu=2,opencl=1.", *part);
        if (!device_kind_find(g_strstrip(sides[0]), &kind, error))
            return false;
        if (kind == KIND_CPU && count > STARPU_MAXCPUS)
            return vsp_error_set(error, VSP_ERROR_USAGE, "this StarPU takes at most %d CPU workers.", STARPU_MAXCPUS);
        total += options->devices.workers[kind] = count;
    }
    return total || vsp_error_set(error, VSP_ERROR_USAGE, "a job needs at least one worker.");
}

/* StarPU's other policies ignore which workers a task may use, or need more than a name. */
static const char *const schedulers[] = {"lws", "ws", "eager", "prio", "dm", "dmda", "dmdar", "dmdas", NULL};

bool runtime_check_scheduler(const char *name, vsp_error **error)
{
    g_autoptr(GPtrArray) names = g_ptr_array_new();

    if (g_strv_contains(schedulers, name))
        return true;
    for (const char *const *known = schedulers; *known; known++)
        g_ptr_array_add(names, (void *)*known);
    g_autofree char *hint = suggest(name, names, "There are");
    return vsp_error_set(error, VSP_ERROR_USAGE, "there is no scheduler \"%s\".%s", name, hint);
}

static void list_workers(const selection *chosen, int cpus, const host_resources *host, struct starpu_conf *conf)
{
    const chosen_devices *opencl = &chosen->of[KIND_OPENCL], *cuda = &chosen->of[KIND_CUDA];

    conf->nopencl = (int)opencl->count;
    conf->ncuda = (int)cuda->count;
    conf->ncpus = CLAMP(cpus < 0 ? host->busy_cores - conf->nopencl - conf->ncuda : cpus, 1, STARPU_MAXCPUS);
    conf->use_explicit_workers_opencl_gpuid = conf->use_explicit_workers_cuda_gpuid = 1;
    memcpy(conf->workers_opencl_gpuid, opencl->ids, opencl->count * sizeof *opencl->ids);
    memcpy(conf->workers_cuda_gpuid, cuda->ids, cuda->count * sizeof *cuda->ids);
}

/* StarPU reads all of these while it starts, so runtime_start() can put them back before it returns. */
static void set_environment(const vsp_runtime *self, const char *folder, bool whole_machine)
{
    g_setenv("STARPU_SILENT", "1", false);
    g_setenv("STARPU_OPENCL_ON_CPUS", "1", true);
    g_setenv("STARPU_PERF_MODEL_DIR", folder, true);
    /* While that has no measurements, StarPU takes those in its home, and overwrites them for other devices. Either of
     * these names the home, and the first wins. */
    g_setenv(g_getenv("XDG_CACHE_HOME") ? "XDG_CACHE_HOME" : "STARPU_HOME", folder, true);
    /* Jobs that share a machine, under a quota or not, would all bind to its first cores. */
    g_setenv("STARPU_WORKERS_NOBIND", whole_machine ? "0" : "1", true);
    /* Batches of one footprint differ widely in their work, and StarPU would keep starting its models afresh. */
    g_setenv("STARPU_HISTORY_MAX_ERROR", "10000", false);
    g_setenv("STARPU_CALIBRATE_MINIMUM", "3", false);
    g_setenv("STARPU_USE_NUMA", "0", true);
    /* A value of the user's would win over the configuration. */
    g_setenv("STARPU_SCHED", self->scheduler, true);
    /* Each worker has a stream, so one batch's kernels fill the gaps between another's. One thread drives them all.
     * Uploads and downloads have a stream each besides. */
    g_setenv("STARPU_NWORKER_PER_CUDA", "2", false);
    g_setenv("STARPU_CUDA_THREAD_PER_WORKER", "0", true);
    /* StarPU-MPI's thread sleeps nearly always, and needs no core. */
    g_setenv("STARPU_MPI_NOBIND", "1", false);
}

/* The first start on a machine measures its buses into the folder, which another process must not read half-written.
 * Only such starts wait for each other. The lock is on a file that is empty until the measurements are complete. */
static int init_starpu(struct starpu_conf *conf, const char *folder)
{
    g_autofree char *path = g_strdup_printf("%s/%s.measured", folder, g_get_host_name());
    int file = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0666);
    bool is_first = file >= 0 && lseek(file, 0, SEEK_END) == 0;

    if (is_first && flock(file, LOCK_EX) == 0 && lseek(file, 0, SEEK_END) > 0)
        is_first = flock(file, LOCK_UN) != 0;

    int status = starpu_init(conf);
    if (is_first && status == 0 && write(file, "\n", 1) < 0)
        vsp_log(VSP_LOG_VERBOSE, "%s: %s.", path, g_strerror(errno));
    if (file >= 0)
        close(file);
    return status;
}

static bool start_starpu(vsp_runtime *self, struct starpu_conf *conf, int cores, const trace_options *trace,
                         vsp_error **error)
{
    g_autofree char *machine = g_strdup_printf("machines/%d-cores-%s", cores, self->chosen.key);
    g_autofree char *folder = cache_folder(machine);
    g_auto(kept_context) callers = context_keep();

    if (!folder)
        folder = g_dir_make_tmp("vesper-XXXXXX", NULL);
    if (!folder)
        return vsp_error_set(error, VSP_ERROR_SYSTEM, "StarPU needs a folder to write to. Set VESPER_CACHE to one.");
    set_environment(self, folder, conf->ncpus + conf->nopencl + conf->ncuda == cores);
    conf->precedence_over_environment_variables = 1;
    conf->sched_policy_name = self->scheduler;
    conf->catch_signals = 0;
    conf->calibrate = 1;
    if (!tracing_arm(vsp_runtime_rank(self), trace, conf, error))
        return false;

    int status = init_starpu(conf, folder);
    if (status != 0)
        return vsp_error_set(error, VSP_ERROR_DEVICE, "StarPU can't start: %s.", g_strerror(-status));
#ifndef STARPU_NON_BLOCKING_DRIVERS
    vsp_log(VSP_LOG_WARNING, "StarPU was built with blocking drivers, so transfers won't overlap kernels.");
#endif
    return true;
}

static bool start_own(vsp_runtime *self, const runtime_options *options, const host_resources *host, vsp_error **error)
{
    struct starpu_conf conf;

    if (!selection_make(&self->chosen, options->backends, &options->devices, self->ranks, error))
        return false;
    starpu_conf_init(&conf);
    list_workers(&self->chosen, options->devices.workers[KIND_CPU], host, &conf);

    const char *usual = conf.nopencl + conf.ncuda ? "dmdas" : "lws";
    self->scheduler = g_intern_string(options->scheduler ? options->scheduler : usual);
    if (!start_starpu(self, &conf, host->cores, &options->trace, error))
        return false;
    numa_spread_workers();
    idle_start();
    return true;
}

/* A device's workers follow each other. */
static unsigned count_devices(enum starpu_worker_archtype type)
{
    int ids[STARPU_NMAXWORKERS];
    unsigned workers = starpu_worker_get_ids_by_type(type, ids, STARPU_NMAXWORKERS), devices = 0;

    for (unsigned i = 0; i < workers; i++)
        devices += !i || starpu_worker_get_devid(ids[i]) != starpu_worker_get_devid(ids[i - 1]);
    return devices;
}

static bool check_adopted_workers(const runtime_options *options, vsp_error **error)
{
    const unsigned counts[KIND_COUNT] = {starpu_cpu_worker_get_count(), count_devices(STARPU_OPENCL_WORKER),
                                         count_devices(STARPU_CUDA_WORKER)};

    if (!counts[KIND_CPU])
        return vsp_error_set(error, VSP_ERROR_USAGE, "it has no CPU worker, and Vesper needs one.");
    for (device_kind kind = KIND_CPU; kind < KIND_COUNT; kind++) {
        if (options->devices.workers[kind] >= 0 && options->devices.workers[kind] != (int)counts[kind])
            return vsp_error_set(error, VSP_ERROR_USAGE,
                                 "it has %s=%u, and the job asks for %d. Leave `workers` out, and choose with `on`.",
                                 device_kind_name(kind), counts[kind], options->devices.workers[kind]);
    }
    return true;
}

static bool check_adopted(const runtime_options *options, const char *scheduler, vsp_error **error)
{
    g_autofree char *usable = g_strjoinv(", ", (char **)schedulers);

    if (!g_strv_contains(schedulers, scheduler))
        return vsp_error_set(error, VSP_ERROR_USAGE, "its scheduler is \"%s\", and Vesper needs one of %s.", scheduler,
                             usable);
    if (options->scheduler && !g_str_equal(options->scheduler, scheduler))
        return vsp_error_set(error, VSP_ERROR_USAGE, "its scheduler is %s, and the job asks for %s.", scheduler,
                             options->scheduler);
    if (starpu_memory_nodes_get_numa_count() > 1)
        return vsp_error_set(error, VSP_ERROR_USAGE, "it has several NUMA nodes. Unset STARPU_USE_NUMA.");
    if (starpu_is_paused())
        return vsp_error_set(error, VSP_ERROR_USAGE, "it is paused. Call starpu_resume() first.");
    if (starpu_worker_get_id() >= 0)
        return vsp_error_set(error, VSP_ERROR_USAGE, "this is one of its workers, which must not wait for a job.");
    return check_adopted_workers(options, error);
}

/* StarPU counts its users, so it runs until both the program and Vesper have shut it down. */
static bool adopt(vsp_runtime *self, const runtime_options *options, vsp_error **error)
{
    const struct starpu_sched_policy *policy = starpu_sched_get_sched_policy_in_ctx(0);

    self->is_guest = true;
    self->scheduler = g_intern_string(policy && policy->policy_name ? policy->policy_name : "unnamed");
    if (!check_adopted(options, self->scheduler, error))
        return vsp_error_prefix(error, "the program has started StarPU, but ");
    if (!tracing_arm(vsp_runtime_rank(self), &options->trace, NULL, error))
        return false;
    return starpu_init(NULL) == 0 || vsp_error_set(error, VSP_ERROR_DEVICE, "the program's StarPU can't be shared.");
}

static bool open_accelerators(vsp_runtime *self, device_kind kind, const backend *operations,
                              struct starpu_data_copy_methods *copies, vsp_error **error)
{
    int ids[STARPU_NMAXWORKERS];
    unsigned count = operations ? starpu_worker_get_ids_by_type(operations->workers, ids, STARPU_NMAXWORKERS) : 0;

    if (operations)
        operations->install_copies(copies);
    for (unsigned i = 0, opened = 0; i < count; i++) {
        device *one = &self->devices[self->count - 1];
        if (one->kind == kind && one->id == starpu_worker_get_devid(ids[i])) {
            one->workers++;
            self->device_of_worker[ids[i]] = (uint8_t)one->index;
            continue;
        }
        if (DEVICE_BIT(self->count) == VSP_NO_DEVICE)
            return vsp_error_set(error, VSP_ERROR_USAGE, "Vesper takes at most %u devices.", self->count - 1);
        *++one = (device){.index = self->count,
                          .kind = kind,
                          .backend = operations,
                          .workers = 1,
                          .id = starpu_worker_get_devid(ids[i]),
                          .node = starpu_worker_get_memory_node((unsigned)ids[i])};
        self->device_of_worker[ids[i]] = (uint8_t)self->count++;
        g_snprintf(one->name, sizeof one->name, "%s%u", device_kind_name(kind),
                   self->is_guest ? opened : self->chosen.of[kind].numbers[opened]);
        opened++;
        if (!operations->open(one, error))
            return vsp_error_prefix(error, "%s: ", one->name);
        starpu_ssize_t limit = starpu_memory_get_total(one->node);
        if (limit > 0)
            one->memory = MIN(one->memory, (uint64_t)limit);
    }
    return true;
}

static void state_facts(device *self)
{
    self->facts = (vsp_device){g_intern_string(self->name),
                               device_kind_name(self->kind),
                               self->model ? self->model : "processor",
                               self->extensions ? self->extensions : "",
                               self->memory,
                               self->largest_buffer,
                               self->index,
                               self->workers,
                               self->capability,
                               self->has_double};
}

const vsp_device *vsp_runtime_device(const vsp_runtime *runtime, size_t index)
{
    return index < runtime->count ? &runtime->devices[index].facts : NULL;
}

static bool find_devices(vsp_runtime *self, const runtime_options *options, vsp_error **error)
{
    /* StarPU overruns its array of interfaces if each start takes a new number. */
    static struct starpu_data_copy_methods *copies;
    device *cpu = &self->devices[CPU_DEVICE];

    if (!copies)
        copies = table_interface_init();
    cpu->workers = options->devices.workers[KIND_CPU] ? starpu_cpu_worker_get_count() : 0;
    for (device_kind kind = KIND_CPU; kind < KIND_COUNT; kind++) {
        unsigned before = self->count;
        if (kind == KIND_CPU ? !cpu->backend->open(cpu, error)
                             : !open_accelerators(self, kind, options->backends[kind], copies, error))
            return false;
        unsigned got = kind == KIND_CPU ? cpu->workers : self->count - before;
        if (options->devices.workers[kind] > (int)got)
            return vsp_error_set(error, VSP_ERROR_USAGE,
                                 "%s=%d asks for more workers than the %u that can be had here.",
                                 device_kind_name(kind), options->devices.workers[kind], got);
    }
    for (unsigned i = 0; i < self->count; i++) {
        state_facts(&self->devices[i]);
        self->workers += self->devices[i].workers;
    }
    memory_start(self->devices, self->count);
    return true;
}

static void free_model(void *data)
{
    struct starpu_perfmodel *model = data;

    /* StarPU is still running, and still knows the model, if the program has called starpu_init() too. */
    if (model->state && starpu_is_initialized())
        starpu_perfmodel_deinit(model);
    g_free((char *)model->symbol);
    g_free(model);
}

static void runtime_free(vsp_runtime *self)
{
    for (unsigned i = 0; i < self->count; i++) {
        g_free(self->devices[i].model);
        g_free(self->devices[i].compiler);
        g_free(self->devices[i].no_compiler);
        g_free(self->devices[i].extensions);
    }
    selection_clear(&self->chosen);
    ranks_free(self->ranks);
    g_hash_table_unref(self->logs_shown);
    g_hash_table_unref(self->models);
    g_free(self);
    started = false;
}

vsp_runtime *runtime_start(const runtime_options *options, vsp_error **error)
{
    if (atomic_exchange(&started, true)) {
        vsp_error_set(error, VSP_ERROR_USAGE, "a runtime is running already. A process has one runtime at a time.");
        return NULL;
    }

    vsp_runtime *self = g_new0(vsp_runtime, 1);
    device *cpu = &self->devices[self->count++];
    *cpu = (device){"cpu", .backend = options->backends[KIND_CPU], .node = STARPU_MAIN_RAM, .has_double = true,
                    .is_cpu = true};
    self->models = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, free_model);
    self->logs_shown = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);

    /* hwloc and StarPU load all OpenCL drivers, most of which are C++, unless the command has hidden them. So is
     * NVRTC. */
    if (g_strcmp0(g_getenv("OCL_ICD_VENDORS"), "/dev/null/none") || options->devices.workers[KIND_CUDA])
        modules_preload_cxx();

    bool joined = !options->joins_ranks || ranks_join(&self->ranks, error);
    /* This comes after MPI's start, whose own variables have to stay for as long as it runs. */
    g_auto(saved_environment) before = starpu_is_initialized() ? (saved_environment){0} : environment_save();
    /* These two of hwloc's plugins load ICU and X11 each time that it starts. It has an XML reader of its own. */
    if (before.variables)
        g_setenv("HWLOC_PLUGINS_BLACKLIST", "hwloc_xml_libxml,hwloc_gl", false);
    host_resources host = host_find_resources(self->ranks ? self->ranks->place.local_count : 1);
    cpu->model = host.model;
    cpu->memory = cpu->largest_buffer = host.memory;

    bool has_starpu =
        joined && (starpu_is_initialized() ? adopt(self, options, error) : start_own(self, options, &host, error));
    if (has_starpu)
        starpu_malloc_set_align(64);

    bool ready = has_starpu && find_devices(self, options, error);
    g_auto(kept_context) callers = context_keep();
    if (self->ranks)
        ready = self->ranks_have_started = ranks_start(self->ranks, ready, error);
    if (ready) {
        tracing_begin(self->devices, self->count, self->device_of_worker, self->scheduler,
                      self->ranks ? self->ranks->place.count : 1);
        return self;
    }
    if (has_starpu) {
        runtime_stop(self);
    } else {
        recorder_close();
        runtime_free(self);
    }
    return NULL;
}

unsigned vsp_runtime_rank(const vsp_runtime *runtime)
{
    return runtime->ranks ? runtime->ranks->place.rank : 0;
}

void runtime_stop(vsp_runtime *self)
{
    g_auto(kept_context) callers = context_keep();
    saved_environment before = tracing_prepare_stop();

    if (self->ranks_have_started)
        ranks_stop(self->ranks);
    /* Most memory is spare already, and freeing it is quicker while the workers still sleep. */
    pool_drain();
    if (!self->is_guest)
        idle_stop();
    tables_wait(NULL);
    pool_disown_shared();
    pool_drain();
    for (device *one = self->devices + 1; one < self->devices + self->count; one++) {
        if (one->backend->close)
            one->backend->close(one);
        g_clear_pointer(&one->programs, g_hash_table_unref);
    }
    recorder_close();
    starpu_shutdown();
    environment_restore(&before);
    runtime_free(self);
}

device_set runtime_devices(const vsp_runtime *self)
{
    device_set all = 0;

    for (unsigned i = 0; i < self->count; i++)
        all |= self->devices[i].workers ? DEVICE_BIT(i) : 0;
    return all;
}

bool runtime_find(const vsp_runtime *self, const char *name, device_set *found, vsp_error **error)
{
    size_t length = strlen(name);
    device_kind kind;

    while (length && g_ascii_isdigit(name[length - 1]))
        length--;
    g_autofree char *letters = g_strndup(name, length ? length : strlen(name));
    if (!device_kind_find(letters, &kind, error))
        return false;
    if (kind == KIND_CPU && name[length])
        return vsp_error_set(error, VSP_ERROR_USAGE, "all cores are one device, \"cpu\".");
    *found = 0;
    for (unsigned i = 0; i < self->count; i++) {
        if (self->devices[i].kind == kind && (!name[length] || !g_ascii_strcasecmp(name, self->devices[i].name)))
            *found |= DEVICE_BIT(i) & runtime_devices(self);
    }
    return true;
}

char *runtime_names(const vsp_runtime *self, device_set devices)
{
    GString *text = g_string_new(NULL);

    for (unsigned i = 0; i < self->count; i++) {
        if (devices & DEVICE_BIT(i))
            g_string_append_printf(text, "%s%s", text->len ? ", " : "", self->devices[i].name);
    }
    return g_string_free(text, false);
}

void runtime_warn_of_log(vsp_runtime *self, const char *what, const device *on, const vsp_error *log)
{
    /* PoCL names a temporary file in each line. */
    g_autoptr(GRegex) paths = g_regex_new("/\\S*", 0, 0, NULL);

    g_mutex_lock(&self->lock);
    bool first = g_hash_table_add(self->logs_shown, g_regex_replace(paths, vsp_error_message(log), -1, 0, "", 0, NULL));
    g_mutex_unlock(&self->lock);
    if (first)
        vsp_log(VSP_LOG_WARNING, "%s doesn't compile for %s: %s\nIt runs elsewhere.", what, on->name,
                vsp_error_message(log));
    else
        vsp_log(VSP_LOG_WARNING, "%s doesn't compile for %s either.", what, on->name);
}

struct starpu_perfmodel *runtime_model(vsp_runtime *self, const char *name, uint32_t (*footprint)(struct starpu_task *))
{
    /* A new model would make the program's StarPU calibrate, print and write files. */
    if (self->is_guest || !g_str_has_prefix(self->scheduler, "dm"))
        return NULL;

    g_autoptr(GMutexLocker) held = g_mutex_locker_new(&self->lock);
    struct starpu_perfmodel *model = g_hash_table_lookup(self->models, name);
    if (!model) {
        model = g_new(struct starpu_perfmodel, 1);
        *model =
            (struct starpu_perfmodel){.type = STARPU_HISTORY_BASED, .symbol = g_strdup(name), .footprint = footprint};
        g_hash_table_insert(self->models, (char *)model->symbol, model);
    }
    return model;
}

char *vsp_runtime_describe(const vsp_runtime *runtime)
{
    GString *text = g_string_new(NULL);

    for (const device *one = runtime->devices; one < runtime->devices + runtime->count; one++) {
        g_autofree char *memory = format_bytes(one->memory);
        g_autofree char *capability = g_strdup_printf(", sm_%u", one->capability);
        g_string_append_printf(text, "%-8s %s, %s", one->name, one->facts.model, memory);
        if (one->kind == KIND_CPU)
            g_string_append_printf(text, ", %u worker%s, %s vectors\n", one->workers, one->workers == 1 ? "" : "s",
                                   one->vectors);
        else
            g_string_append_printf(text, "%s%s%s\n", one->capability ? capability : "",
                                   one->has_double ? "" : ", no double precision",
                                   one->is_cpu ? ", the CPU again" : "");
    }
    for (const device *one = runtime->devices; one < runtime->devices + runtime->count; one++) {
        if (one->no_compiler)
            g_string_append_printf(text, "%s runs only native code: %s\n", one->name, one->no_compiler);
    }
    for (device_kind kind = KIND_COUNT - 1; kind > KIND_CPU; kind--) {
        const chosen_devices *got = &runtime->chosen.of[kind];
        if (got->left_out)
            g_string_append_printf(text, "No %s%s device: %s\n", got->count ? "other " : "", device_kinds[kind].title,
                                   got->left_out);
    }
    return g_string_free(text, false);
}
