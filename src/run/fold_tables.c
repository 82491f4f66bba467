#include "run/fold_tables.h"

#include "backend/cpu/cpu.h"

static bool is_result_of_events(const plan_table *table)
{
    return table->part && table->part->scope->phase == VSP_LEVEL_EVENT;
}

/* Whether it is a FINISH that can run again at any time, on any thread, and leave no trace in the job. */
static bool can_finish_early(const factory *one)
{
    const concurrency *rules = &one->declared->concurrency;

    if (one->role != ROLE_FINISH || one->validates || !one->recipes[KIND_CPU] ||
        one->recipes[KIND_CPU]->effects & (MAY_DEFER | FOLDS) || !one->scope || !scope_is_level(one->scope))
        return false;
    if (rules->serial || rules->ordered || rules->state || rules->finest != VSP_LEVEL_EVENT ||
        (rules->resources && rules->resources->len))
        return false;
    for (guint i = 0; i < one->ports->len; i++) {
        const plan_table *table = PORT(one, i);
        if (i < one->inputs ? !is_result_of_events(table) && table != one->scope->events
                            : table->scope != one->scope || table->layout->object_type)
            return false;
    }
    return one->scope->phase != VSP_LEVEL_EVENT;
}

GPtrArray *fold_tables_list(const job_plan *plan)
{
    g_autofree bool *is_finished = g_new0(bool, plan->tables->len);
    GPtrArray *all = g_ptr_array_new();

    for (guint i = 0; i < plan->order->len; i++) {
        const factory *one = FACTORY(plan, i);
        for (guint k = 0, count = can_finish_early(one) ? one->inputs : 0; k < count; k++)
            is_finished[PORT(one, k)->index] = true;
    }
    for (guint i = 0; i < plan->tables->len; i++) {
        const plan_table *table = TABLE(plan, i);
        if (table->producer ? can_finish_early(table->producer) : is_result_of_events(table) && !is_finished[i])
            list_add(all, table);
    }
    return all;
}

const factory *fold_table_maker(const plan_table *which)
{
    for (guint i = 0; !which->part && i < which->producer->inputs; i++) {
        if (PORT(which->producer, i)->part)
            return PORT(which->producer, i)->part->producer;
    }
    return which->part ? which->part->producer : which->producer;
}

void fold_table_mark_folds(const plan_table *which, bool *folds)
{
    if (which->part)
        folds[which->part->fold] = true;
    for (guint i = 0; !which->part && i < which->producer->inputs; i++) {
        if (PORT(which->producer, i)->part)
            folds[PORT(which->producer, i)->part->fold] = true;
    }
}

typedef struct {
    vsp_table table;
    replica host;
} plain_table;

void fold_table_free(void *table)
{
    if (table)
        table_clear(table);
    g_free(table);
}

/* It has no events, and is being filled. */
static vsp_table *plain_table_new(const layout *columns, vsp_error **error)
{
    plain_table *self = g_new(plain_table, 1);

    *self = (plain_table){{.layout = columns, .host = &self->host}, {.table = &self->table}};
    if (!replica_prepare(&self->host, STARPU_MAIN_RAM, 0)) {
        table_out_of_memory(&self->table, 0, error);
        fold_table_free(self);
        return NULL;
    }
    table_restart_fill(&self->table);
    return &self->table;
}

/* The results of the fold `part`, or their events if that is NULL. */
static vsp_table *fill(const layout *columns, const plan_table *part, const GArray *copies, vsp_error **error)
{
    vsp_table *made = plain_table_new(columns, error);

    for (guint i = 0; made && i < copies->len; i++) {
        const result_copy *one = AT(copies, result_copy, i);
        if (!table_add_event(made, error) ||
            !(part ? totals_write(&one->folds[part->fold], made, error) : table_name_event(made, &one->id, error)))
            g_clear_pointer(&made, fold_table_free);
    }
    if (made)
        made->filled = true;
    return made;
}

vsp_table *fold_table_events(const job_plan *plan, const GArray *copies, vsp_error **error)
{
    return fill(plan->events, NULL, copies, error);
}

/* Gives it all its tables by port, or returns NULL. */
static GPtrArray *run_finish(const factory *finish, const GArray *copies, vsp_error **error)
{
    g_autoptr(GPtrArray) tables = g_ptr_array_new_with_free_func(fold_table_free);
    g_autofree replica **replicas = g_new(replica *, finish->ports->len);

    for (guint i = 0; i < finish->ports->len; i++) {
        const plan_table *port = PORT(finish, i);
        vsp_table *table =
            i < finish->inputs ? fill(port->layout, port->part, copies, error) : plain_table_new(port->layout, error);
        if (!table)
            return NULL;
        table->events = copies->len;
        replicas[i] = table->host;
        g_ptr_array_add(tables, table);
    }

    work attempt = {(vsp_table **)tables->pdata, replicas, copies->len, .failed_event = VSP_NONE};
    if (copies->len)
        cpu_run(finish->recipes[KIND_CPU], &attempt, STARPU_MAIN_RAM);
    g_free(attempt.lost);
    if (!attempt.error)
        return g_steal_pointer(&tables);
    error_pass(error, attempt.error);
    vsp_error_prefix(error, "factory \"%s\" can't finish the events so far: ", finish->name);
    return NULL;
}

vsp_table *fold_table_new(const plan_table *which, const GArray *copies, vsp_error **error)
{
    if (which->part)
        return fill(which->layout, which->part, copies, error);

    g_autoptr(GPtrArray) tables = run_finish(which->producer, copies, error);
    guint port;
    if (!tables || !g_ptr_array_find(which->producer->ports, which, &port))
        return NULL;

    /* The factory keeps all its texts in its first output. */
    vsp_table *made = tables->pdata[port], *first = tables->pdata[which->producer->inputs];
    made->texts = g_steal_pointer(&first->texts);
    made->filled = true;
    return g_ptr_array_steal_index(tables, port);
}
