#include "runtime/selection.h"

G_GNUC_PRINTF(2, 3) static void explain(chosen_devices *self, const char *format, ...)
{
    va_list rest;

    va_start(rest, format);
    g_autofree char *earlier = self->left_out, *reason = g_strdup_vprintf(format, rest);
    va_end(rest);
    self->left_out = earlier ? g_strjoin(" ", earlier, reason, NULL) : g_steal_pointer(&reason);
}

/* Returns an array of device_identity, and sets `why` if that is empty. */
static GArray *list_devices(const selection *self, device_kind kind, bool with_cpus, vsp_error **why)
{
    GArray *found = g_array_new(false, true, sizeof(device_identity));

    if (self->of[kind].backend)
        self->of[kind].backend->list(with_cpus, found, why);
    else
        vsp_error_set(why, VSP_ERROR_USAGE, "this Vesper was built without %s. Install %s, and build it again.",
                      device_kind_name(kind), device_kinds[kind].requirement);
    return found;
}

static bool is_same_gpu(const device_identity *a, const device_identity *b)
{
    return a->has_uuid && b->has_uuid ? !memcmp(a->uuid, b->uuid, sizeof a->uuid)
                                      : a->has_address && b->has_address && a->pci_domain == b->pci_domain &&
                                            a->pci_bus == b->pci_bus && a->pci_device == b->pci_device;
}

static bool is_among(const device_identity *one, const GArray *others)
{
    for (guint i = 0; i < others->len; i++) {
        if (is_same_gpu(one, AT(others, device_identity, i)))
            return true;
    }
    return false;
}

/* Rotates StarPU's ids so that this rank's own devices come first, and returns how many those are. The others follow,
 * in case the job asks for more. */
static unsigned deal(const ranks *team, unsigned *ids, unsigned count)
{
    unsigned first = 0, own = count, all[MOST_DEVICES];

    if (team)
        ranks_divide(team, count, &first, &own);
    memcpy(all, ids, count * sizeof *ids);
    for (unsigned i = 0; i < count; i++)
        ids[i] = all[(first + i) % count];
    return own;
}

static bool can_open(chosen_devices *self, const GArray *found, unsigned id)
{
    g_autoptr(vsp_error) problem = NULL;

    if (self->backend->try_opening(AT(found, device_identity, id), &problem))
        return true;
    explain(self, "%s", vsp_error_message(problem));
    return false;
}

/* Takes the candidates that the wish allows, and that can be opened. */
static void take(selection *all, device_kind kind, const device_wish *wish, const GArray *found, unsigned *ids,
                 unsigned count, const ranks *team)
{
    chosen_devices *self = &all->of[kind];
    int asked = wish->workers[kind];
    unsigned own = deal(team, ids, count), most = asked < 0 ? own : (unsigned)asked;
    uint32_t taken = 0;

    for (int others = 0; others < 2; others++) {
        for (unsigned number = 0; number < (asked < 0 ? own : count) && (unsigned)__builtin_popcount(taken) < most;
             number++) {
            if ((int)(wish->numbered[kind] >> number & 1) == others)
                continue;
            if (others && asked < 0 && !wish->takes_others[kind])
                all->is_narrowed = true;
            else if (can_open(self, found, ids[number]))
                taken |= 1U << number;
        }
    }
    for (; taken; taken &= taken - 1) {
        self->numbers[self->count] = (unsigned)__builtin_ctz(taken);
        self->ids[self->count++] = ids[__builtin_ctz(taken)];
    }
    if (count && !self->count && !self->left_out)
        explain(self,
                asked < 0 ? "the job's `on` names none of the %u here." : "`workers` asks for none of the %u here.",
                count);
}

static void choose_cuda(selection *self, const GArray *found, const device_wish *wish, const ranks *team)
{
    unsigned ids[MOST_DEVICES] = {0};

    for (unsigned i = 0; i < found->len; i++)
        ids[i] = i;
    take(self, KIND_CUDA, wish, found, ids, found->len, team);
}

/* The devices that the job may have: those that are the CPU itself only if no other will do. `why` says why `all` is
 * empty. */
static GArray *offer_opencl(selection *self, GArray *all, const vsp_error *why, const device_wish *wish)
{
    g_autoptr(GArray) usual = list_devices(self, KIND_OPENCL, false, NULL);
    const int asked = wish->workers[KIND_OPENCL];
    const bool takes_cpus = asked < 0 ? wish->wants_opencl && !usual->len : asked > (int)usual->len;

    /* The command hides the drivers from a job that has no use for them. */
    if (!asked && self->of[KIND_OPENCL].backend && !usual->len)
        explain(&self->of[KIND_OPENCL], "`workers` asks for none.");
    else if (why)
        explain(&self->of[KIND_OPENCL], "%s", vsp_error_message(why));
    else if (!usual->len && !takes_cpus)
        explain(&self->of[KIND_OPENCL], "it offers only the CPU itself. To use that: --workers cpu=1,opencl=%u",
                all->len);
    return g_array_ref(takes_cpus ? all : usual);
}

static bool has_handle(const GArray *devices, const void *handle)
{
    for (guint i = 0; i < devices->len; i++) {
        if (AT(devices, device_identity, i)->handle == handle)
            return true;
    }
    return false;
}

/* Returns all of OpenCL's devices, as StarPU numbers them. It lists them once in a process, so the list can't depend on
 * the job.
 *
 * NVIDIA's OpenCL driver shows the CUDA devices again, in an order of its own. They come last, and only on request. */
static GArray *choose_opencl(selection *self, const GArray *of_cuda, const device_wish *wish, const ranks *team)
{
    g_autoptr(vsp_error) why = NULL;
    GArray *found = list_devices(self, KIND_OPENCL, true, &why);
    g_autoptr(GArray) offered = offer_opencl(self, found, why, wish);
    unsigned ids[MOST_DEVICES] = {0}, count = 0;

    for (int again = 0; again <= (wish->workers[KIND_OPENCL] >= 0 || wish->wants_opencl); again++) {
        for (unsigned i = 0; i < found->len; i++) {
            const device_identity *one = AT(found, device_identity, i);
            if (has_handle(offered, one->handle) && is_among(one, of_cuda) == again)
                ids[count++] = i;
        }
    }
    if (offered->len && !count)
        explain(&self->of[KIND_OPENCL], "it shows only GPUs that CUDA drives. To use them through OpenCL: --on opencl");
    take(self, KIND_OPENCL, wish, found, ids, count, team);
    return found;
}

static char *make_key(const selection *self, GArray *const found[KIND_COUNT])
{
    g_autoptr(GString) text = g_string_new(NULL);

    for (device_kind kind = KIND_OPENCL; kind < KIND_COUNT; kind++) {
        g_string_append_printf(text, "%u:", found[kind]->len);
        for (const unsigned *id = self->of[kind].ids; id < self->of[kind].ids + self->of[kind].count; id++)
            g_string_append_printf(text, "%u %s\n", *id, AT(found[kind], device_identity, *id)->model);
    }

    g_autofree char *digest = g_compute_checksum_for_string(G_CHECKSUM_SHA256, text->str, -1);
    return g_strdup_printf("%u-opencl-%u-cuda-%.8s", self->of[KIND_OPENCL].count, self->of[KIND_CUDA].count, digest);
}

/* StarPU would obey these variables, and open other devices than the chosen ones. */
static bool check_variables(vsp_error **error)
{
    static const char *const names[] = {"STARPU_WORKERS_CUDAID", "STARPU_WORKERS_OPENCLID"};

    for (size_t i = 0; i < G_N_ELEMENTS(names); i++) {
        if (g_getenv(names[i]))
            return vsp_error_set(error, VSP_ERROR_USAGE,
                                 "%s is set. Unset it, and choose devices with --on or CUDA_VISIBLE_DEVICES.",
                                 names[i]);
    }
    return true;
}

bool selection_make(selection *self, const backend *const *backends, const device_wish *wish, const ranks *team,
                    vsp_error **error)
{
    g_autoptr(vsp_error) why = NULL;

    if (!check_variables(error))
        return false;
    for (device_kind kind = KIND_CPU; kind < KIND_COUNT; kind++)
        self->of[kind].backend = backends[kind];

    g_autoptr(GArray) of_cuda = list_devices(self, KIND_CUDA, false, &why);
    if (why)
        explain(&self->of[KIND_CUDA], "%s", vsp_error_message(why));
    choose_cuda(self, of_cuda, wish, team);

    g_autoptr(GArray) of_opencl = choose_opencl(self, of_cuda, wish, team);
    self->key = make_key(self, (GArray *[KIND_COUNT]){[KIND_OPENCL] = of_opencl, [KIND_CUDA] = of_cuda});
    for (device_kind kind = KIND_OPENCL; kind < KIND_COUNT; kind++) {
        const chosen_devices *got = &self->of[kind];
        if (wish->workers[kind] > (int)got->count)
            return vsp_error_set(error, VSP_ERROR_USAGE,
                                 "%s=%d asks for more workers than the %u that can be had here%s%s",
                                 device_kind_name(kind), wish->workers[kind], got->count, got->left_out ? ": " : ".",
                                 got->left_out ? got->left_out : "");
    }
    return true;
}

void selection_clear(selection *self)
{
    for (device_kind kind = KIND_CPU; kind < KIND_COUNT; kind++)
        g_free(self->of[kind].left_out);
    g_free(self->key);
}
