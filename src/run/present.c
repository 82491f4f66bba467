#include "run/present.h"

#include <vesper/histogram.h>
#include <vesper/monitor.h>

#include "base/warnings.h"
#include "conditions/provenance.h"
#include "run/fold_tables.h"
#include "run/summary.h"

static void add_flow(JsonBuilder *json, vsp_run *run, const recent_window *window)
{
    const observer *seen = run->observer;
    const slots_view batches = slots_look(run->pipeline->slots);

    add_count(json, "finished", seen->finished);
    open_object(json, "backlog");
    add_count(json, "events", vsp_run_backlog(run));
    add_count(json, "batches", batches.submitted - batches.consumed);
    json_builder_end_object(json);
    open_object(json, "recent");
    add_real(json, "most_seconds", seen->recent_seconds);
    add_seconds(json, "seconds", window->ns);
    add_count(json, "events", window->events);
    json_builder_end_object(json);
}

static void add_devices(JsonBuilder *json, const vsp_run *run)
{
    const vsp_runtime *runtime = run->plan->runtime;

    open_object(json, "devices");
    for (const device *on = runtime->devices; on < runtime->devices + runtime->count; on++) {
        open_object(json, on->name);
        add_text(json, "model", on->model ? on->model : "");
        add_count(json, "workers", on->workers);
        add_seconds(json, "busy_seconds", run->exec->devices[on->index].busy_ns);
        json_builder_end_object(json);
    }
    json_builder_end_object(json);
}

static void add_conditions(JsonBuilder *json, const observer *seen)
{
    open_object(json, "conditions");
    for (guint i = 0; i < seen->plan->conditions->list->len; i++) {
        if (!seen->in_use[i])
            continue;
        open_object(json, seen->in_use[i]->condition);
        provenance_add_members(seen->in_use[i], json);
        json_builder_end_object(json);
    }
    json_builder_end_object(json);
}

static int by_time(const void *a, const void *b)
{
    return (((const timed_message *)a)->ns > ((const timed_message *)b)->ns) -
           (((const timed_message *)a)->ns < ((const timed_message *)b)->ns);
}

static void add_errors(JsonBuilder *json, const vsp_run *run)
{
    g_autoptr(GArray) all = messages_new();

    warnings_copy(run->life.started_ns, all);
    messages_copy(run->observer->failures, 0, all);
    g_array_sort(all, by_time);
    open_array(json, "errors");
    for (guint i = 0; i < all->len; i++) {
        open_object(json, NULL);
        add_seconds(json, "seconds", AT(all, timed_message, i)->ns - run->life.started_ns);
        add_text(json, "message", AT(all, timed_message, i)->text);
        json_builder_end_object(json);
    }
    json_builder_end_array(json);
}

static void add_fold(JsonBuilder *json, const plan_table *table)
{
    static const char *const axes[] = {"x", "y", "z", "t"};
    const section *keys = fold_table_maker(table)->declared->section;

    open_object(json, table->layout->schema.name);
    add_text(json, "per", level_word(table->scope->phase));
    json_builder_add_boolean_value(json_member(json, "is_histogram"),
                                   vsp_histogram_kind_of(&table->layout->schema) != VSP_HISTOGRAM_NONE);
    open_object(json, "axes");
    for (size_t i = 0; i < G_N_ELEMENTS(axes); i++) {
        if (section_find(keys, axes[i]))
            add_text(json, axes[i], section_find(keys, axes[i])->value);
    }
    json_builder_end_object(json_builder_end_object(json));
}

static bool folds(const declared_factory *one)
{
    for (guint i = 0; i < one->declarations->len; i++) {
        if (DECLARATION(one, i)->item->flags & VSP_ITEM_IS_FOLD)
            return true;
    }
    return false;
}

static void add_folds(JsonBuilder *json, const observer *seen)
{
    g_autoptr(GHashTable) planned = plan_index_factories(seen->plan);

    open_object(json, "folds");
    for (guint i = 0; i < seen->tables->len; i++)
        add_fold(json, LISTED(seen->tables, i));
    json_builder_end_object(json);
    open_array(json, "unneeded_folds");
    for (guint i = 0; i < seen->plan->declared->factories->len; i++) {
        const declared_factory *one = DECLARED_FACTORY(seen->plan->declared, i);
        if (folds(one) && !g_hash_table_contains(planned, one) && !strchr(one->name, '@'))
            add_text(json, NULL, one->name);
    }
    json_builder_end_array(json);
}

JsonNode *present_describe(vsp_run *run, const recent_window *window)
{
    g_autoptr(JsonBuilder) json = json_builder_new();

    open_object(json, NULL);
    add_text(json, "job", run->plan->job->path ? run->plan->job->path : "");
    add_count(json, "ranks", run->distributed ? run->plan->runtime->ranks->place.count : 1);
    add_flow(json, run, window);
    add_devices(json, run);
    add_conditions(json, run->observer);
    add_errors(json, run);
    add_folds(json, run->observer);
    return json_builder_get_root(json_builder_end_object(json));
}
