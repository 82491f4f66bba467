#include "plan/placement.h"

static bool is_omitted(const factory *self, const recipe_table *table)
{
    for (guint i = 0; i < self->declared->declarations->len; i++) {
        const declaration *one = self->declared->declarations->pdata[i];
        if (one->omitted && one->layout == table->layout)
            return true;
    }
    return table->absent;
}

/* Only its tables are looked at. A kernel that uses doubles in another way fails when it is compiled. */
static bool makes_doubles(const factory *self, const recipe *steps)
{
    for (guint i = 0; i < steps->tables->len; i++) {
        const recipe_table *table = TABLE_OF(steps, i);
        for (uint32_t k = 0; table->made && !is_omitted(self, table) && k < table->layout->all_columns; k++) {
            if (table->layout->columns[k].type == VSP_DOUBLE || table->layout->columns[k].type == VSP_SUM)
                return true;
        }
    }
    return false;
}

static const char *obstacle(const factory *self, const device *on)
{
    if (!self->recipes[on->kind])
        return self->host_only && on->kind != KIND_CPU ? self->host_only : "it has only native code for other devices";
    return on->has_double || !makes_doubles(self, self->recipes[on->kind]) ? NULL : "it needs double precision";
}

bool factory_choose_devices(factory *self, const vsp_runtime *runtime, vsp_error **error)
{
    const setting *on = section_find(self->declared->section, "on");
    bool obeys = self->role == ROLE_MAIN || self->repeats;
    const setting *needs = obeys ? section_find(self->declared->section, "needs") : NULL;
    g_autofree char *names = obeys ? section_text(self->declared->section, "on") : NULL;

    self->devices = choice_of_all(runtime);
    self->pinned = names != NULL;
    if (names && !choice_pin(&self->devices, on->value, error))
        return vsp_error_prefix(error, "%s: ", on->place);
    for (const device *one = runtime->devices; one < runtime->devices + runtime->count; one++) {
        if (obstacle(self, one))
            choice_exclude(&self->devices, DEVICE_BIT(one->index), "%s", obstacle(self, one));
    }
    FOR_EACH_ITEM(item, self->declared->type) {
        g_autoptr(vsp_error) problem = NULL;
        if (item->kind == VSP_ITEM_NEEDS && !choice_need(&self->devices, item->detail, &problem))
            return factory_refuse(self, error, "%s", vsp_error_message(problem));
    }
    return !needs || choice_need(&self->devices, needs->value, error) || vsp_error_prefix(error, "%s: ", needs->place);
}

static bool place(const job_plan *plan, factory *one, device_set preferred, const bool kinds[KIND_COUNT],
                  vsp_error **error)
{
    if (!factory_choose_devices(one, plan->runtime, error))
        return false;
    for (device_kind kind = KIND_CPU; kind < KIND_COUNT && !one->pinned; kind++)
        one->may_fall_back |= kinds[kind] && one->recipes[kind];
    one->preferred = one->pinned ? 0 : one->devices.left & preferred;
    if (one->checked && one->recipes[KIND_CPU]) {
        choice_exclude(&one->devices, ~DEVICE_BIT(CPU_DEVICE), "the job is checked on the CPU");
        one->devices.left = DEVICE_BIT(CPU_DEVICE);
        one->preferred = 0;
        one->may_fall_back = false;
    }
    one->may_fall_back &= one->role != ROLE_INSERTED;
    /* StarPU has a CPU worker even where the job's own factories get none. */
    if (!one->devices.left && one->role != ROLE_MAIN && one->recipes[KIND_CPU])
        one->devices.left = DEVICE_BIT(CPU_DEVICE);
    if (one->devices.left)
        return true;

    g_autofree char *reasons = choice_explain(&one->devices);
    return section_refuse(one->declared->section, section_find(one->declared->section, "needs") ? "needs" : "on", error,
                          "%s \"%s\" can run on none of the job's workers:%s%s", factory_word(one), one->name, reasons,
                          plan->runtime->chosen.is_narrowed
                              ? "\nThe job's `on` keeps the other devices closed. To open one for this factory, give "
                                "it an `on` of its own, such as `on = cuda`."
                              : "");
}

bool plan_place(job_plan *self, vsp_error **error)
{
    const setting *on = section_find(self->params->section, "on");
    bool kinds[KIND_COUNT] = {0};
    device_set preferred = 0;

    if (on && !find_named_devices(self->runtime, on->value, &preferred, kinds, error))
        return vsp_error_prefix(error, "%s: ", on->place);
    if (on && *vsp_param_text(self->params, "on") && !preferred)
        vsp_log(VSP_LOG_WARNING, "%s: there is no %s worker, so the job runs elsewhere.", on->place, on->value);
    for (guint i = 0; i < self->order->len; i++) {
        if (!place(self, self->order->pdata[i], preferred, kinds, error))
            return false;
    }
    return true;
}

/* What a factory's code on its accelerators means for those after it in one task. */
typedef struct {
    bool native;    /* it has native code, which can't tell that an earlier kernel has gone wrong */
    bool uncertain; /* a kernel may go wrong, or the host doesn't know its numbers of rows */
} traits;

static traits traits_of(const factory *self, const vsp_runtime *runtime)
{
    step_effects effects = 0;

    for (device_set rest = factory_places(self) & ~DEVICE_BIT(CPU_DEVICE); rest; rest &= rest - 1)
        effects |= self->recipes[runtime->devices[__builtin_ctz(rest)].kind]->effects;
    return (traits){effects & IS_NATIVE, effects & (MAY_FAIL | EMITS | REPEATS | SORTS)};
}

/* A factory that waits for its turn would hold up the others of its segment, and validation compares single factories.
 */
static bool stands_alone(const factory *self)
{
    const concurrency *its = &self->declared->concurrency;

    return its->serial || its->resources->len || its->finest || its->save || self->validates;
}

/* Factories in a row that may run in the same places, with an accelerator among them, share a segment even if they
 * don't read from each other: any table that passed between two segments might have to cross the bus. */
static void join_on_devices(const job_plan *plan, const factory *const *all, guint count, bool *joins)
{
    const factory *last = NULL;
    unsigned length = 0;
    bool uncertain = false;

    for (guint i = 0; i < count; i++) {
        const factory *one = all[i];
        if (factory_places(one) == DEVICE_BIT(CPU_DEVICE) || stands_alone(one)) {
            last = NULL;
            continue;
        }
        traits its = traits_of(one, plan->runtime);
        joins[i] = last && last->scope == one->scope && factory_places(last) == factory_places(one) &&
                   length < MOST_FUSED && !(its.native && uncertain);
        length = joins[i] ? length + 1 : 1;
        uncertain = its.uncertain || (joins[i] && uncertain);
        /* Native code that runs out of room can't halt the kernels after it, so it ends its segment. */
        last = its.native && its.uncertain ? NULL : one;
    }
}

static bool keeps_to_cpu(const factory *self)
{
    return factory_places(self) == DEVICE_BIT(CPU_DEVICE) && !stands_alone(self);
}

static bool has_port(const factory *const *chain, guint length, const plan_table *table)
{
    for (guint i = 0; i < length; i++) {
        if (g_ptr_array_find(chain[i]->ports, table, NULL))
            return true;
    }
    return false;
}

/* Whether the factory after the chain reads from the chain's last, and waits for nothing that the chain doesn't. */
static bool only_waits_for(const factory *const *chain, guint length)
{
    const factory *next = chain[length];
    bool waits = false;

    for (guint i = 0; i < next->inputs; i++) {
        const plan_table *table = PORT(next, i);
        if (table->producer && !table->condition && !has_port(chain, length, table))
            return false;
        waits |= table->producer == chain[length - 1];
    }
    return waits && next->scope == chain[0]->scope && keeps_to_cpu(next);
}

/* A segment on the CPU is a chain that holds nothing up: later segments read only what its last factory makes. */
static void join_on_cpu(const job_plan *plan, const factory *const *all, guint count, bool *joins)
{
    g_autofree guint *last_reader = g_new0(guint, plan->order->len + 1);

    for (guint i = 0; i < count; i++) {
        for (guint k = 0; k < all[i]->inputs; k++) {
            if (PORT(all[i], k)->producer && !PORT(all[i], k)->condition)
                last_reader[PORT(all[i], k)->producer->index] = i;
        }
    }
    for (guint first = 0, end; first < count; first = end + 1) {
        end = first;
        for (guint next = first + 1, reach = 0; next < MIN(count, first + MOST_FUSED) && keeps_to_cpu(all[first]) &&
                                                only_waits_for(all + first, next - first);
             next++) {
            reach = MAX(reach, last_reader[all[next - 1]->index]);
            end = reach <= next ? next : end;
        }
        for (guint i = first; i < end; i++)
            joins[i + 1] = true;
    }
}

void placement_join(const job_plan *plan, const factory *const *factories, guint count, bool *joins)
{
    memset(joins, 0, count * sizeof *joins);
    if (!vsp_param_integer(plan->params, "fuse"))
        return;
    join_on_devices(plan, factories, count, joins);
    join_on_cpu(plan, factories, count, joins);
}
