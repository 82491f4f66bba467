/* Unasked, Open MPI binds each rank to one core or one NUMA node, and the rest of the machine would stay idle. */
#include <dlfcn.h>
#include <hwloc.h>
#include <sched.h>
#include <unistd.h>

#include "base/modules.h"
#include "runtime/launcher.h"

/* From the PMIx standard's binary interface. Only the launcher needs PMIx, so its headers may be absent here. */
#define PMIX_ALL_RANKS (UINT32_MAX - 1)
enum {
    PMIX_TEXT_TYPE = 3
};
typedef struct {
    char job[256];
    uint32_t rank;
} pmix_process;
typedef struct {
    uint16_t type;
    char *text;
} pmix_value;

static struct {
    int (*init)(pmix_process *own, void *options, size_t count);
    int (*get)(const pmix_process *of, const char *key, const void *options, size_t count, pmix_value **value);
    int (*finalize)(const void *options, size_t count);
    bool is_connected;
} pmix;

char *ranks_describe_cores(void)
{
    hwloc_bitmap_t own = hwloc_bitmap_alloc();
    char text[256] = "";
    cpu_set_t cores;

    for (unsigned i = 0; (i || sched_getaffinity(getpid(), sizeof cores, &cores) == 0) && i < CPU_SETSIZE; i++) {
        if (CPU_ISSET(i, &cores))
            hwloc_bitmap_set(own, i);
    }
    hwloc_bitmap_list_snprintf(text, sizeof text, own);
    hwloc_bitmap_free(own);
    return g_strdup(text);
}

/* A file of /proc/PID, with its NUL-terminated parts as lines. */
static char *read_about(pid_t process, const char *name)
{
    g_autofree char *path = g_strdup_printf("/proc/%d/%s", process, name);
    char *text = NULL;
    size_t size = 0;

    g_file_get_contents(path, &text, &size, NULL);
    for (size_t i = 0; i < size; i++)
        text[i] = (char)(text[i] ? text[i] : '\n');
    return text;
}

/* The nearest ancestor that isn't itself a rank, as a wrapper script is. 0 if it can't be seen. */
static pid_t find_launcher(void)
{
    for (pid_t process = getppid(); process > 0;) {
        g_autofree char *variables = read_about(process, "environ"), *status = read_about(process, "status");
        const char *parent = status ? strstr(status, "\nPPid:") : NULL;
        if (!variables || !parent)
            return 0;
        if (!strstr(variables, "OMPI_COMM_WORLD_RANK=") && !strstr(variables, "PRTE_LAUNCHED="))
            return process;
        process = (pid_t)g_ascii_strtoll(parent + strlen("\nPPid:"), NULL, 10);
    }
    return 0;
}

static bool matches(const char *pattern, const char *text)
{
    return text && g_regex_match_simple(pattern, text, G_REGEX_CASELESS | G_REGEX_MULTILINE | G_REGEX_RAW, 0);
}

/* A mapping that says which machine a rank runs on, and nothing of its cores. */
#define BY_MACHINE "(node|slot|ppr:\\d+:node)(:(no)?oversubscribe)?$"

/* Up to version 4, mpirun passes its options on as variables. */
static bool is_default_of_open_mpi_4(void)
{
    const char *mapping = g_getenv("OMPI_MCA_rmaps_base_mapping_policy");

    return (!mapping || matches("^" BY_MACHINE, mapping)) && !g_getenv("OMPI_MCA_hwloc_base_binding_policy") &&
           !g_getenv("OMPI_MCA_orte_rankfile") && !g_getenv("OMPI_MCA_hwloc_base_cpu_list") &&
           !g_getenv("OMPI_MCA_rmaps_base_cpus_per_proc") && !g_getenv("OMPI_MCA_rmaps_base_cpus_per_rank");
}

static bool connect_to_launcher(pmix_process *own)
{
    modules_preload_all();

    void *library = dlopen("libpmix.so.2", RTLD_NOW | RTLD_GLOBAL);

    pmix.init = library ? dlsym(library, "PMIx_Init") : NULL;
    pmix.get = library ? dlsym(library, "PMIx_Get") : NULL;
    pmix.finalize = library ? dlsym(library, "PMIx_Finalize") : NULL;
    pmix.is_connected = pmix.init && pmix.get && pmix.finalize && pmix.init(own, NULL, 0) == 0;
    return pmix.is_connected;
}

/* For the caller to free. NULL if the launcher doesn't say. */
static char *ask_launcher(pmix_process about, uint32_t rank, const char *key)
{
    g_autofree pmix_value *value = NULL;

    about.rank = rank;
    return pmix.get(&about, key, NULL, 0, &value) == 0 && value->type == PMIX_TEXT_TYPE ? value->text : NULL;
}

static bool spans_several_cores(const char *list)
{
    hwloc_bitmap_t set = hwloc_bitmap_alloc();
    hwloc_topology_t topology;
    bool several = true;

    if (hwloc_bitmap_list_sscanf(set, list) == 0 && hwloc_topology_init(&topology) == 0) {
        several = hwloc_topology_load(topology) != 0 ||
                  hwloc_get_nbobjs_inside_cpuset_by_type(topology, set, HWLOC_OBJ_CORE) > 1;
        hwloc_topology_destroy(topology);
    }
    hwloc_bitmap_free(set);
    return several;
}

/* From version 5 on, no variable tells what mpirun was asked. Its command line does, but only on its own machine. On
 * every machine PMIx gives the policy, which PRRTE marks IF-SUPPORTED where it chose it (src/hwloc/hwloc-internal.h).
 */
static bool is_default_of_open_mpi_5(pid_t launcher)
{
    static const char wishes[] = "^--?(bind-?to|cpus-per-|cpu-(set|list)|rankfile|map-?by[=\\n](?!" BY_MACHINE "))|"
                                 "hwloc_(default|base)_(binding_policy|cpu_list)";
    g_autofree char *command = read_about(launcher, "cmdline"), *variables = read_about(launcher, "environ");
    pmix_process own;

    if (matches(wishes, command) || matches(wishes, variables) || !connect_to_launcher(&own))
        return false;

    g_autofree char *policy = ask_launcher(own, PMIX_ALL_RANKS, "pmix.bindto");
    g_autofree char *mapping = ask_launcher(own, PMIX_ALL_RANKS, "pmix.mapby");
    g_autofree char *given = ask_launcher(own, own.rank, "pmix.cpuset"), *present = ranks_describe_cores();
    /* The list may follow "hwloc:". If it isn't the present one, a wrapper such as taskset has chosen that. */
    if (!given || !g_str_equal(strchr(given, ':') ? strchr(given, ':') + 1 : given, present))
        return false;
    /* Several cores for a policy of one are the work of PE=N. */
    return matches("IF-SUPPORTED", policy) && !matches("PE-LIST|BYUSER|RANKFILE|SEQ", mapping) &&
           !(matches("^(CORE|HWTHREAD)", policy) && spans_several_cores(present));
}

void binding_undo_default(void)
{
    bool by_version_4 = g_getenv("OMPI_MCA_orte_bound_at_launch"), by_version_5 = g_getenv("PRTE_LAUNCHED");
    pid_t launcher = by_version_4 || by_version_5 ? find_launcher() : 0;
    cpu_set_t own, launchers;

    if (!launcher || sched_getaffinity(0, sizeof own, &own) != 0 ||
        sched_getaffinity(launcher, sizeof launchers, &launchers) != 0 || CPU_EQUAL(&own, &launchers))
        return;
    if (by_version_5 ? is_default_of_open_mpi_5(launcher) : is_default_of_open_mpi_4())
        sched_setaffinity(0, sizeof launchers, &launchers);
}

void binding_disconnect(void)
{
    if (pmix.is_connected)
        pmix.finalize(NULL, 0);
    pmix.is_connected = false;
}
