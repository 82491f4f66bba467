/* What a run did, in a few lines for people. */
#include "run/summary.h"
#include "stream/live_source.h"

#include <inttypes.h>

static void describe_factory(GString *text, const char *name, JsonObject *figures, int width)
{
    JsonObject *tasks = json_object_get_object_member(figures, "tasks");
    g_autoptr(GList) devices = json_object_get_members(tasks);

    g_string_append_printf(text, "  %-*s %8.3f s  tasks:", width, name,
                           json_object_get_double_member(figures, "seconds"));
    for (const GList *each = devices; each; each = each->next)
        g_string_append_printf(text, " %s %" PRId64, (const char *)each->data,
                               json_object_get_int_member(tasks, each->data));
    if (json_object_get_int_member(figures, "fallbacks"))
        g_string_append_printf(text, " (%" PRId64 " fell back)", json_object_get_int_member(figures, "fallbacks"));
    g_string_append_c(text, '\n');
}

static void describe_factories(GString *text, vsp_run *run)
{
    g_autoptr(JsonNode) summary = summary_of_all(run);
    JsonObject *all = json_object_get_object_member(json_node_get_object(summary), "factories");
    g_autoptr(GList) names = json_object_get_members(all);
    int width = 0;

    for (const GList *each = names; each; each = each->next)
        width = MAX(width, (int)strlen(each->data));
    for (const GList *each = names; each; each = each->next)
        describe_factory(text, each->data, json_object_get_object_member(all, each->data), width);
}

static void describe_flow(GString *text, const vsp_run *run)
{
    const job_plan *plan = run->plan;

    for (guint i = 0; i < plan->scopes->len; i++) {
        const scope *one = plan->scopes->pdata[i];
        if (one->origin)
            g_string_append_printf(text, "%" PRIu64 " events unfolded as %s\n",
                                   counts_events_of(run->progress->counts, one), one->name);
    }
    for (guint i = 0; i < plan->tables->len; i++) {
        if (TABLE(plan, i)->is_filter && TABLE(plan, i)->scope->phase == VSP_LEVEL_EVENT)
            g_string_append_printf(text, "%" PRIu64 " of %" PRIu64 " events accepted by %s\n",
                                   run->progress->counts->tables[i].accepted, run->progress->counts->tables[i].events,
                                   TABLE(plan, i)->layout->schema.name);
    }
    for (guint i = 0; i < plan->learning->len; i++) {
        const learning_state *its = &run->progress->learner->of[i];
        g_string_append_printf(text, "%s %s %u pass%s\n", LEARNING(plan, i)->condition->name,
                               its->converged             ? "converged in"
                               : LEARNING(plan, i)->until ? "did not converge in"
                                                          : "learned in",
                               its->passes, its->passes == 1 ? "" : "es");
    }
}

static void describe_failures(GString *text, const vsp_run *run)
{
    const uint64_t shown = 3;
    const vsp_source *source = run->opened->source;
    const failed_event *example = NULL;

    for (const stage *one = run->exec->stages; one < run->exec->stages + run->plan->order->len; one++) {
        g_autoptr(GPtrArray) causes = failures_list(run->progress->failures, one->factory);
        for (guint i = 0; i < causes->len; i++) {
            const failure_cause *cause = causes->pdata[i];
            if (cause->pass)
                g_string_append_printf(text, "in pass %u, ", cause->pass);
            g_string_append_printf(text, "%" PRIu64 " event%s failed in %s: %s (", cause->count,
                                   cause->count == 1 ? "" : "s", one->factory->name, cause->message);
            for (uint64_t k = 0; k < MIN(cause->count, shown); k++)
                g_string_append_printf(text, "%s%u:%" PRIu64, k ? ", " : "", cause->first[k].run,
                                       cause->first[k].number);
            g_string_append(text, cause->count > shown ? ", ...)\n" : ")\n");
            example = example ? example : cause->first;
        }
    }
    if (example)
        g_string_append_printf(text, "--only %u:%" PRIu64 " replays the first\n", example->run, example->source_number);
    if (source->damaged)
        g_string_append_printf(text, "%" PRIu64 " damaged stretch%s of the input skipped, %" PRIu64 " bytes in all\n",
                               source->damaged, source->damaged == 1 ? "" : "es", source->damaged_bytes);
}

static void describe_counted(GString *text, vsp_run *run)
{
    g_autoptr(JsonNode) summary = summary_of_all(run);
    JsonObject *all = json_object_get_object_member(json_node_get_object(summary), "counted");
    g_autoptr(GList) names = json_object_get_members(all);

    for (const GList *what = names; what; what = what->next) {
        g_autoptr(GList) counts = json_object_get_values(json_object_get_object_member(all, what->data));
        int64_t total = 0;
        for (const GList *each = counts; each; each = each->next)
            total += json_node_get_int(each->data);
        g_string_append_printf(text, "the source counted %s: %" PRId64 "\n", (const char *)what->data, total);
    }
}

static void describe_live(GString *text, vsp_run *run)
{
    g_autoptr(JsonBuilder) json = open_object(json_builder_new(), NULL);

    source_summarise_live(run->opened->source, json);

    g_autoptr(JsonNode) summary = json_builder_get_root(json_builder_end_object(json));
    g_autoptr(GList) inputs =
        json_object_get_values(json_object_get_object_member(json_node_get_object(summary), "live"));
    const uint64_t dropped = run->opened->source->dropped;

    for (const GList *each = inputs; each; each = each->next) {
        JsonObject *one = json_node_get_object(each->data);
        const int64_t gaps = json_object_get_int_member(one, "gap_count");
        if (gaps)
            g_string_append_printf(text, "%" PRId64 " gap%s in %s, with %" PRId64 " bytes of records cut short\n", gaps,
                                   gaps == 1 ? "" : "s", json_object_get_string_member(one, "address"),
                                   json_object_get_int_member(one, "cut_bytes"));
    }
    if (dropped)
        g_string_append_printf(text, "%" PRIu64 " more event%s dropped\n", dropped, dropped == 1 ? "" : "s");
}

static void describe_sink(GString *text, const vsp_run *run, const vsp_sink *sink)
{
    g_autofree char *files = sink->series ? series_describe(sink->series) : NULL;

    for (guint i = 0; sink->path && i < sink->tables->len; i++) {
        uint64_t rows = run->progress->counts->tables[LISTED(sink->tables, i)->index].rows;
        g_string_append_printf(text, "%" PRIu64 " row%s of %s written to %s\n", rows, rows == 1 ? "" : "s",
                               vsp_sink_schema(sink, i)->name,
                               sink->series                   ? files
                               : g_str_equal(sink->path, "-") ? "standard output"
                                                              : sink->path);
    }
    if (sink->published.dropped)
        g_string_append_printf(text, "%" PRIu64 " events were dropped on the way to %s\n",
                               (uint64_t)sink->published.dropped, sink->path);
}

static void describe_comparisons(GString *text, const vsp_run *run)
{
    const char *tolerance = vsp_param_text(run->plan->params, "tolerance");

    for (const stage *one = run->exec->stages; one < run->exec->stages + run->plan->order->len; one++) {
        const factory *of = one->factory;
        g_autoptr(GString) others = g_string_new(NULL);
        if (of->role == ROLE_INSERTED)
            continue;
        for (guint i = 0; i < run->plan->order->len; i++) {
            const factory *other = FACTORY(run->plan, i);
            if (other->validates == of && other->borrows_recipes)
                g_string_append_printf(others, ", %s",
                                       run->plan->runtime->devices[__builtin_ctz(other->devices.left)].name);
        }
        g_autofree char *first = runtime_names(run->plan->runtime, of->devices.left);
        if (!others->len)
            g_string_append_printf(text, "%s was not compared: %s\n", of->name,
                                   of->condition   ? "it derives a condition"
                                   : of->host_only ? of->host_only
                                                   : "it has one device here");
        else if (!one->figures.tasks[__builtin_ctz(of->devices.left)])
            g_string_append_printf(text, "%s was not compared: it had no events\n", of->name);
        else if (*tolerance)
            g_string_append_printf(text, "%s agrees within %s on %s%s\n", of->name, tolerance, first, others->str);
        else
            g_string_append_printf(text, "%s is the same on %s%s\n", of->name, first, others->str);
    }
}

char *vsp_run_describe(vsp_run *run)
{
    const job_plan *plan = run->plan;
    GString *text = g_string_new(NULL);

    vsp_run_wait(run, -1);
    uint64_t events = run->life.outcome ? run->progress->counts->written + run->progress->counts->filtered
                                        : run->pipeline->reader.events_read;
    g_string_printf(text, "%" PRIu64 " event%s in %.2f s", events, events == 1 ? "" : "s",
                    (double)(run->life.ended_ns - run->life.started_ns) / 1e9);
    if (plan->runtime->ranks)
        g_string_append_printf(text, " on %u ranks", plan->runtime->ranks->place.count);
    if (run->opened->shards)
        g_string_append_printf(text, " as shard %u of %u", run->opened->shard, run->opened->shards);
    g_string_append_c(text, '\n');
    if (plan->options.validates) {
        if (!run->life.outcome)
            describe_comparisons(text, run);
        return g_string_free(text, false);
    }
    if (events)
        describe_factories(text, run);
    describe_flow(text, run);
    describe_failures(text, run);
    describe_counted(text, run);
    describe_live(text, run);
    for (guint i = 0; i < plan->sinks->len && !run->life.outcome; i++)
        describe_sink(text, run, SINK(run->opened, i));
    return g_string_free(text, false);
}
