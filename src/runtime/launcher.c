#include "runtime/launcher.h"

#include <dlfcn.h>
#include <hwloc.h>
#include <hwloc/glibc-sched.h>
#include <sched.h>
#include <unistd.h>

#include "base/modules.h"

/* What a rank may use. */
typedef struct {
    cpu_set_t cores;
    guint devices; /* a hash of the variables that hide some */
} allowance;

static uint64_t number_in(const char *variable)
{
    return g_getenv(variable) ? g_ascii_strtoull(g_getenv(variable), NULL, 10) : 0;
}

/* The tasks of the job step that srun has started. A batch script is no such step. */
static uint64_t count_slurm_tasks(void)
{
    const uint64_t last_ordinary_step = 0xfffffff0; /* SLURM_MAX_NORMAL_STEP_ID; salloc's shell has one above it */
    /* Of the shells that `srun --pty bash` starts, only the first gets the terminal, and so the user's commands. */
    bool typed_in = g_getenv("SLURM_PTY_PORT") && !number_in("SLURM_PROCID") &&
                    number_in("SLURM_TASK_PID") != (uint64_t)getpid() &&
                    (isatty(STDIN_FILENO) || isatty(STDERR_FILENO));

    return typed_in || number_in("SLURM_STEP_ID") > last_ordinary_step ? 0 : number_in("SLURM_STEP_NUM_TASKS");
}

/* Open MPI's mpirun, that of MPICH's family, and srun, which the first two may use to start their daemons. */
static uint64_t count_launched(void)
{
    uint64_t count = MAX(number_in("OMPI_COMM_WORLD_SIZE"), number_in("PMI_SIZE"));

    return count ? count : count_slurm_tasks();
}

/* Without PMI or PMIx, MPI either aborts or tells each task that it is alone. */
static bool check_launcher_offers_mpi(vsp_error **error)
{
    static const char *const signs[] = {"OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "PMI_RANK", "PMIX_RANK",
                                        "PMI_CONTROL_PORT"};

    for (size_t i = 0; i < G_N_ELEMENTS(signs); i++) {
        if (g_getenv(signs[i]))
            return true;
    }
    return vsp_error_set(error, VSP_ERROR_USAGE,
                         "srun has started %u tasks without MPI, and each would run the whole job. To share one job, "
                         "use srun --mpi=pmix, or give each task its --shard. For tasks with jobs of their own, use "
                         "--no-mpi.",
                         (unsigned)count_launched());
}

/* hwloc cuts along packages, NUMA nodes and caches. */
static void bind_to_part(const cpu_set_t *cores, unsigned part, unsigned parts)
{
    hwloc_topology_t topology;

    if (parts < 2 || hwloc_topology_init(&topology) != 0)
        return;

    g_autofree hwloc_bitmap_t *sets = g_new0(hwloc_bitmap_t, parts);
    hwloc_bitmap_t all = hwloc_bitmap_alloc();
    if (hwloc_topology_load(topology) == 0 &&
        hwloc_cpuset_from_glibc_sched_affinity(topology, all, cores, sizeof *cores) == 0 &&
        hwloc_topology_restrict(topology, all, 0) == 0 &&
        hwloc_distrib(topology, &(hwloc_obj_t){hwloc_get_root_obj(topology)}, 1, sets, parts,
                      hwloc_get_type_or_below_depth(topology, HWLOC_OBJ_CORE), 0) == 0)
        hwloc_set_cpubind(topology, sets[part], HWLOC_CPUBIND_PROCESS);
    for (unsigned i = 0; i < parts; i++)
        hwloc_bitmap_free(sets[i]);
    hwloc_bitmap_free(all);
    hwloc_topology_destroy(topology);
}

/* Only ranks with the same cores or devices divide them, so what a launcher has divided already stays so. */
static void take_part_of_machine(ranks *self)
{
    const char *visible = g_getenv("CUDA_VISIBLE_DEVICES");
    allowance own = {.devices = visible ? g_str_hash(visible) : 0};
    g_autofree allowance *all = g_new(allowance, self->place.local_count);
    unsigned part = 0, parts = 0;

    sched_getaffinity(0, sizeof own.cores, &own.cores);
    self->transport->gather_locally(&own, sizeof own, all);
    self->peers = 0;
    for (unsigned i = 0; i < self->place.local_count; i++) {
        bool earlier = i < self->place.local_rank, same_cores = CPU_EQUAL(&all[i].cores, &own.cores);
        part += same_cores && earlier;
        parts += same_cores;
        self->peer += all[i].devices == own.devices && earlier;
        self->peers += all[i].devices == own.devices;
    }
    bind_to_part(&own.cores, part, parts);
}

void ranks_divide(const ranks *self, unsigned devices, unsigned *first, unsigned *count)
{
    *first = self->peer * devices / self->peers;
    *count = MAX((self->peer + 1) * devices / self->peers - *first, devices > 0);
}

/* It is loaded globally, since MPI's own components look for its symbols. */
static const transport *load_transport(vsp_error **error)
{
    g_autofree char *folder = installed_folder(), *path = g_build_filename(folder, TRANSPORT_FILE, NULL);

    modules_preload_all();

    void *module = g_file_test(path, G_FILE_TEST_EXISTS) ? dlopen(path, RTLD_NOW | RTLD_GLOBAL) : NULL;
    const transport *found = module ? dlsym(module, TRANSPORT_SYMBOL) : NULL;
    const char *reason = found ? NULL : dlerror();

    if (!found)
        vsp_error_set(error, VSP_ERROR_USAGE, "this process is one of %u ranks, but %s. With --shard they need no MPI.",
                      (unsigned)count_launched(),
                      g_file_test(path, G_FILE_TEST_EXISTS) && reason ? reason : "this Vesper was built without MPI");
    return found;
}

bool ranks_join(ranks **joined, vsp_error **error)
{
    transport_place place;

    if (count_launched() < 2) {
        /* Only for the sake of the PMIx library that it brings along, which may be off the loader's path. */
        if (g_getenv("PRTE_LAUNCHED"))
            load_transport(NULL);
        binding_undo_default();
        binding_disconnect();
        return true;
    }

    const transport *through = check_launcher_offers_mpi(error) ? load_transport(error) : NULL;
    if (!through)
        return false;
    binding_undo_default();

    const char *refusal = through->start(&place);
    binding_disconnect();
    if (refusal)
        return vsp_error_set(error, VSP_ERROR_SYSTEM, "%s", refusal);
    *joined = g_memdup2(&(ranks){place, 0, 1, through}, sizeof(ranks));
    if (place.count == count_launched()) {
        take_part_of_machine(*joined);
        return true;
    }
    ranks_free(g_steal_pointer(joined));
    return vsp_error_set(error, VSP_ERROR_USAGE,
                         "the launcher has started %u ranks, and MPI knows of %u. Use the launcher of the MPI that "
                         "Vesper was built with.",
                         (unsigned)count_launched(), place.count);
}

bool ranks_start(ranks *self, bool started, vsp_error **error)
{
    return self->transport->start_handles(started) ||
           vsp_error_set(error, VSP_ERROR_DEVICE, "another rank couldn't start its workers.");
}

void ranks_stop(ranks *self)
{
    if (self->mailbox)
        self->close_mailbox(g_steal_pointer(&self->mailbox));
    self->transport->stop_handles();
}

void ranks_free(ranks *self)
{
    if (self)
        self->transport->stop();
    g_free(self);
}
