/* Keeps an event that one factory fails out of the outputs on the graph's other branches.
 *
 * A fold can't simply wait for all the factories that may fail: it may be one of them, and they may read its factory's
 * other outputs. So it runs as soon as it can, and a batch in which any event fails is folded again, by a second
 * factory of its section, on the events that are left. A factory with state can't see an event twice, so it does wait,
 * for all that don't wait for it. */
#include "plan/wiring.h"

#include "plan/scopes.h"

static void narrow_sink(draft *self, plan_sink *sink)
{
    sink->scope = scope_without(self, sink->scope, self->sink_guards, false);
    for (guint i = 0; i < sink->tables->len; i++)
        sink->tables->pdata[i] = (void *)scope_bring(self, sink->tables->pdata[i], sink->scope);
}

static void mark_maker(GHashTable *marked, const plan_table *table)
{
    table = table && table->part ? table->part : table;
    if (table && table->producer)
        g_hash_table_add(marked, (void *)table->producer);
}

/* The factories that a learned condition comes of. */
static GHashTable *find_behind(const job_plan *plan, const learning *one)
{
    GHashTable *marked = g_hash_table_new(NULL, NULL);

    mark_maker(marked, one->from);
    mark_maker(marked, one->until);
    for (guint i = plan->order->len; i--;) {
        const factory *maker = FACTORY(plan, i);
        for (unsigned k = 0; g_hash_table_contains(marked, maker) && k < maker->inputs; k++)
            mark_maker(marked, PORT(maker, k));
    }
    return marked;
}

/* The guards of the factories that run in every pass that learns from the factory `of`. */
static GPtrArray *guards_in_learning(const draft *self, const GPtrArray *behind, const factory *of)
{
    GPtrArray *guards = g_ptr_array_new();

    for (guint i = 0; i < self->needed->len; i++) {
        const factory *other = self->needed->pdata[i];
        guint sharing = 0, all = 0;
        for (guint k = 0; other->guard && k < behind->len; k++) {
            all += g_hash_table_contains(behind->pdata[k], of);
            sharing += g_hash_table_contains(behind->pdata[k], of) && g_hash_table_contains(behind->pdata[k], other);
        }
        if (all && sharing == all)
            list_add(guards, other->guard);
    }
    return guards;
}

static factory *wire_again(draft *self, factory *first, const scope *left)
{
    const declared_job *job = self->plan->declared;
    declared_factory *declared =
        declared_factory_new_in_job(first->declared->section, job->job, job->varied_sections, self->error);

    if (!declared)
        return NULL;
    g_ptr_array_add(self->plan->owned.declared, declared);

    factory *again = plan_add_factory(self->plan, declared);
    again->role = ROLE_INSERTED;
    again->repeats = first;
    again->scope = left;
    if (!wire_factory(self, again))
        return NULL;
    /* It is renamed only after its recipes are written, since its random numbers go by its name. */
    g_free(again->name);
    again->name = g_strconcat("refold:", first->name, " for ", left->name, NULL);
    return again;
}

static bool add_refolds(draft *self, factory *first, const GPtrArray *guards, refold_purpose purpose)
{
    if (first->scope->phase != VSP_LEVEL_EVENT || !scope_is_open_to(first->scope, guards, first->guard))
        return true;

    const scope *left = scope_without(self, first->scope, guards, true);
    factory *again = factory_has_state(first->declared) ? NULL : wire_again(self, first, left);
    if (!again && !factory_has_state(first->declared))
        return false;
    for (guint i = first->inputs; i < first->ports->len; i++) {
        if (PORT(first, i)->is_part)
            draft_edit(self, PORT(first, i))->refolds[purpose] =
                (refold){left, again ? PORT(again, again->inputs + i - first->inputs) : NULL};
    }
    self->plan->has_refolds = true;
    return true;
}

bool wire_skipping(draft *self)
{
    g_autoptr(GPtrArray) behind = g_ptr_array_new_with_free_func((GDestroyNotify)g_hash_table_unref);
    const job_plan *plan = self->plan;

    for (guint i = 0; i < plan->learning->len; i++)
        g_ptr_array_add(behind, find_behind(plan, LEARNING(plan, i)));
    for (guint i = 0; i < plan->sinks->len; i++)
        narrow_sink(self, AT(plan->sinks, plan_sink, i));
    for (guint i = 0; i < self->needed->len; i++) {
        factory *one = self->needed->pdata[i];
        /* A companion has no section of its own, and a FINISH folds only results. */
        if (one->role != ROLE_MAIN || !type_folds(one->declared->type))
            continue;
        g_autoptr(GPtrArray) guards = guards_in_learning(self, behind, one);
        if ((i < self->order->for_sinks && !add_refolds(self, one, self->sink_guards, FOR_SINKS)) ||
            !add_refolds(self, one, guards, FOR_LEARNING))
            return false;
    }
    return true;
}
