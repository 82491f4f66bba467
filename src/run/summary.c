#include "run/summary.h"

#include "checkpoint/released.h"
#include "conditions/learned.h"
#include "conditions/provenance.h"
#include "conditions/views.h"
#include "stream/damage.h"
#include "stream/live_source.h"

enum {
    SUMMARY_FORMAT = 1,
    MOST_PAYLOADS_SO_FAR = 100 /* for each condition, since the writer waits while they are listed */
};

/* When a summary is made, and the figures that depend on that. */
typedef struct {
    bool is_running;
    const vsp_error *error;
    uint64_t ns, read;
    run_figures figures;
    bool is_live;
    uint64_t dropped;
} occasion;

static JsonBuilder *begin(const occasion *at, uint64_t written, uint64_t filtered)
{
    const vsp_error *error = at->error;
    JsonBuilder *json = json_builder_new();

    open_object(json, NULL);
    add_count(json, "format", SUMMARY_FORMAT);
    add_text(json, "status",
             at->is_running                                   ? "running"
             : !error                                         ? "ok"
             : vsp_error_get_code(error) == VSP_ERROR_STOPPED ? "stopped"
                                                              : "failed");
    if (error)
        add_text(json, "error", vsp_error_message(error));
    add_text(json, "version", vsp_version());
    add_seconds(json, "seconds", at->ns);
    open_object(json, "events");
    add_count(json, "read", at->read + at->dropped);
    add_count(json, "written", written);
    add_count(json, "filtered", filtered);
    add_count(json, "failed", at->figures.finished - written - filtered);
    if (at->is_live)
        add_count(json, "dropped", at->dropped);
    json_builder_end_object(json);
    return json;
}

static const plan_table *original_of(const plan_table *table)
{
    while (table->copy_of || table->result)
        table = table->copy_of ? table->copy_of : table->result;
    return table;
}

static void add_table(JsonBuilder *json, const vsp_run *self, const plan_table *table)
{
    const vsp_runtime *runtime = self->plan->runtime;
    uint64_t to_devices = 0, to_host = 0;

    for (guint i = 0; i < self->plan->tables->len; i++) {
        const traffic *moved = &self->opened->traffic[i];
        if (original_of(TABLE(self->plan, i)) != table)
            continue;
        for (unsigned k = 1; k < runtime->count; k++)
            to_devices += moved->bytes_to[runtime->devices[k].node];
        to_host += moved->bytes_to[STARPU_MAIN_RAM];
    }
    open_object(json, table->layout->schema.name);
    add_count(json, "rows", self->progress->counts->tables[table->index].rows);
    add_count(json, "bytes_to_devices", to_devices);
    add_count(json, "bytes_to_host", to_host);
    json_builder_end_object(json);
}

static void add_tables(JsonBuilder *json, const vsp_run *self)
{
    open_object(json, "tables");
    for (guint i = 0; i < self->plan->tables->len; i++) {
        if (!TABLE(self->plan, i)->hidden)
            add_table(json, self, TABLE(self->plan, i));
    }
    json_builder_end_object(json);
}

static void add_events(JsonBuilder *json, const char *name, uint64_t events)
{
    open_object(json, name);
    add_count(json, "events", events);
    json_builder_end_object(json);
}

static void add_sink(JsonBuilder *json, const vsp_sink *sink, uint64_t events)
{
    open_object(json, sink->params->section->name);
    add_count(json, "events", events);
    if (sink->series)
        add_count(json, "files", sink->series->finished);
    if (vsp_sink_publishes(sink)) {
        add_count(json, "receivers", sink->published.receivers);
        add_count(json, "dropped", sink->published.dropped);
    }
    json_builder_end_object(json);
}

static void add_flow(JsonBuilder *json, const vsp_run *self)
{
    const job_plan *plan = self->plan;

    open_object(json, "filters");
    for (guint i = 0; i < plan->tables->len; i++) {
        if (!TABLE(plan, i)->is_filter)
            continue;
        open_object(json, TABLE(plan, i)->layout->schema.name);
        add_count(json, "seen", self->progress->counts->tables[i].events);
        add_count(json, "accepted", self->progress->counts->tables[i].accepted);
        json_builder_end_object(json);
    }
    json_builder_end_object(json);
    open_object(json, "levels");
    for (guint i = 0; i < plan->scopes->len; i++) {
        const scope *one = plan->scopes->pdata[i];
        if (one->origin)
            add_events(json, one->name, counts_events_of(self->progress->counts, one));
    }
    json_builder_end_object(json);
    open_object(json, "sinks");
    for (guint i = 0; i < plan->sinks->len; i++)
        add_sink(json, SINK(self->opened, i), counts_events_of(self->progress->counts, SINK_SCOPE(plan, i)));
    json_builder_end_object(json);
}

/* Adds either the factories that Vesper has inserted or the job's own, and returns the sum of their fallbacks. */
static uint64_t add_factories(JsonBuilder *json, const vsp_run *self, bool inserted)
{
    const vsp_runtime *runtime = self->plan->runtime;
    uint64_t fallbacks = 0;

    open_object(json, inserted ? "inserted" : "factories");
    for (const stage *one = self->exec->stages; one < self->exec->stages + self->plan->order->len; one++) {
        if ((one->factory->role == ROLE_INSERTED) != inserted)
            continue;
        open_object(json, one->factory->name);
        open_object(json, "tasks");
        for (unsigned i = 0; i < runtime->count; i++) {
            if (one->figures.tasks[i])
                add_count(json, runtime->devices[i].name, one->figures.tasks[i]);
        }
        json_builder_end_object(json);
        add_seconds(json, "seconds", one->figures.ns);
        add_count(json, "fallbacks", one->figures.fallbacks);
        add_count(json, "retries", one->figures.retries);
        add_count(json, "splits", one->figures.splits);
        json_builder_end_object(json);
        fallbacks += one->figures.fallbacks;
    }
    json_builder_end_object(json);
    return fallbacks;
}

static void add_cause(JsonBuilder *json, const vsp_run *self, const stage *of, const failure_cause *cause)
{
    open_object(json, NULL);
    add_text(json, "factory", of->factory->name);
    add_count(json, "pass", cause->pass ? cause->pass : self->progress->passes);
    add_text(json, "message", cause->message);
    add_count(json, "count", cause->count);
    json_builder_begin_array(json_builder_set_member_name(json, "first_events"));
    for (const failed_event *one = cause->first; one < cause->first + MIN(cause->count, LISTED_EVENTS); one++) {
        open_object(json, NULL);
        add_count(json, "run", one->run);
        add_count(json, "event", one->number);
        add_count(json, "source_event", one->source_number);
        json_builder_end_object(json);
    }
    json_builder_end_object(json_builder_end_array(json));
}

static void add_counts_of(JsonObject *all, const vsp_source *source)
{
    for (guint i = 0; i < source->counts->len; i++) {
        const source_count *one = AT(source->counts, source_count, i);
        if (released_cause(one))
            continue;
        g_autofree char *what = g_utf8_make_valid(one->what, -1), *path = g_utf8_make_valid(one->path, -1);
        if (!json_object_has_member(all, what))
            json_object_set_object_member(all, what, json_object_new());

        JsonObject *files = json_object_get_object_member(all, what);
        json_object_set_int_member(files, path,
                                   json_object_get_int_member_with_default(files, path, 0) + (int64_t)one->most);
    }
}

static void add_counted(JsonBuilder *json, const vsp_source *source)
{
    g_autoptr(JsonObject) all = json_object_new();
    g_autoptr(GMutexLocker) held = damage_lock();

    add_counts_of(all, source);
    for (guint i = 0; source->inputs && i < source->inputs->len; i++)
        add_counts_of(all, INPUT(source, i));
    json_builder_add_value(json_member(json, "counted"), json_node_init_object(json_node_alloc(), all));
}

static void add_damage(JsonBuilder *json, const vsp_source *source)
{
    g_autoptr(GMutexLocker) held = damage_lock();

    open_object(json, "damage");
    add_count(json, "count", source->damaged);
    add_count(json, "bytes", source->damaged_bytes);
    json_builder_end_object(json);
}

static void add_troubles(JsonBuilder *json, const vsp_run *self)
{
    json_builder_begin_array(json_builder_set_member_name(json, "failures"));
    for (const stage *one = self->exec->stages; one < self->exec->stages + self->plan->order->len; one++) {
        g_autoptr(GPtrArray) causes = failures_list(self->progress->failures, one->factory);
        for (guint i = 0; i < causes->len; i++)
            add_cause(json, self, one, causes->pdata[i]);
    }
    json_builder_end_array(json);
    add_damage(json, self->opened->source);
    open_object(json, "checkpoints");
    add_count(json, "count", self->checkpoint->count);
    add_seconds(json, "seconds", self->checkpoint->ns);
    add_count(json, "resumed_at", self->checkpoint->resumed_at);
    json_builder_end_object(json);
}

static void add_progress(JsonBuilder *json, const vsp_run *self, const condition *of)
{
    for (guint i = 0; i < self->plan->learning->len; i++) {
        if (LEARNING(self->plan, i)->condition != of)
            continue;
        add_count(json, "passes", self->progress->learner->of[i].passes);
        if (LEARNING(self->plan, i)->until)
            json_builder_add_boolean_value(json_builder_set_member_name(json, "converged"),
                                           self->progress->learner->of[i].converged);
    }
}

static void add_history(JsonBuilder *json, const condition_history *its, const occasion *at)
{
    const guint listed = at->is_running ? MIN(its->uses->len, MOST_PAYLOADS_SO_FAR) : its->uses->len;

    json_builder_begin_array(json_builder_set_member_name(json, "payloads"));
    for (guint i = 0; i < listed; i++) {
        open_object(json, NULL);
        provenance_add_members(AT(its->uses, served_payload, i)->provenance, json);
        add_count(json, "events", AT(its->uses, served_payload, i)->events);
        json_builder_end_object(json);
    }
    json_builder_end_array(json);
    add_count(json, "payloads_omitted", its->omitted + its->uses->len - listed);
}

static void add_conditions(JsonBuilder *json, const vsp_run *self, const occasion *at)
{
    const vsp_runtime *runtime = self->plan->runtime;

    open_object(json, "conditions");
    for (guint i = 0; i < self->opened->conditions->list->len; i++) {
        const condition *one = CONDITION(self->opened, i);
        if (!one->used && one->provider != &learned_provider)
            continue;
        open_object(json, one->name);
        add_count(json, "loads", one->loads);
        if (one->views) {
            g_autofree char *list = views_describe(one->views);
            add_text(json, "as_of", list);
        }
        add_progress(json, self, one);
        open_object(json, "copies");
        for (const device *on = runtime->devices; on < runtime->devices + runtime->count; on++) {
            uint64_t copies = 0;
            for (guint k = 0; k < one->tables->len; k++)
                copies = MAX(copies, CONDITION_TABLE(one, k)->traffic.copies_to[on->node]);
            if (copies)
                add_count(json, on->name, copies);
        }
        json_builder_end_object(json);
        add_history(json, &self->progress->history->of[i], at);
        json_builder_end_object(json);
    }
    json_builder_end_object(json);
}

static void count_traffic(const vsp_plan *opened, unsigned node, uint64_t *in, uint64_t *out)
{
    const job_plan *plan = opened->plan;

    *in = *out = 0;
    for (guint i = 0; i < plan->tables->len + plan->condition_tables->len; i++) {
        const plan_table *table =
            i < plan->tables->len ? TABLE(plan, i) : plan->condition_tables->pdata[i - plan->tables->len];
        const traffic *moved = table->condition ? &CONDITION_TABLE(table->condition, table->index)->traffic
                                                : &opened->traffic[table->index];
        *in += moved->bytes_to[node];
        *out += moved->bytes_from[node];
    }
}

static uint64_t peak_bytes(const vsp_run *self, const device *on, const occasion *at)
{
    return at->is_running ? pool_peak(on->node) : self->peak_bytes[on->index];
}

static void add_devices(JsonBuilder *json, const vsp_run *self, const occasion *at)
{
    const vsp_runtime *runtime = self->plan->runtime;
    uint64_t in, out;

    open_object(json, "devices");
    for (const device *on = runtime->devices + 1; on < runtime->devices + runtime->count; on++) {
        count_traffic(self->opened, on->node, &in, &out);
        open_object(json, on->name);
        add_text(json, "model", on->model);
        add_count(json, "bytes_in", in);
        add_count(json, "bytes_out", out);
        add_count(json, "peak_bytes", peak_bytes(self, on, at));
        json_builder_add_boolean_value(json_builder_set_member_name(json, "retired"),
                                       self->exec->retired & DEVICE_BIT(on->index));
        add_count(json, "waits", self->exec->devices[on->index].waits);
        json_builder_end_object(json);
    }
    json_builder_end_object(json);
    open_object(json, "host");
    add_count(json, "workers", runtime->devices[CPU_DEVICE].workers);
    add_count(json, "peak_bytes", peak_bytes(self, &runtime->devices[CPU_DEVICE], at));
    add_count(json, "pass_cache_bytes", self->progress->cache->peak);
    add_seconds(json, "source_seconds", at->figures.reader_ns);
    add_seconds(json, "chore_seconds", at->figures.background_ns);
    add_seconds(json, "sink_seconds", at->figures.writer_ns);
    json_builder_end_object(json);
}

static void add_shard(JsonBuilder *json, const vsp_run *self)
{
    if (self->opened->shards) {
        open_object(json, "shard");
        add_count(json, "index", self->opened->shard);
        add_count(json, "count", self->opened->shards);
        json_builder_end_object(json);
    }
}

static JsonBuilder *build(const vsp_run *run, occasion at)
{
    at.is_live = source_is_live(run->opened->source);
    at.dropped = run->opened->source->dropped;

    JsonBuilder *json = begin(&at, run->progress->counts->written, run->progress->counts->filtered);

    add_count(json, "batches", slots_look(run->pipeline->slots).submitted);
    add_count(json, "passes", run->progress->passes);
    add_text(json, "scheduler", run->plan->runtime->scheduler);
    add_tables(json, run);
    add_flow(json, run);
    add_troubles(json, run);
    add_counted(json, run->opened->source);
    source_summarise_live(run->opened->source, json);
    add_count(json, "fallbacks", add_factories(json, run, false));
    add_factories(json, run, true);
    add_conditions(json, run, &at);
    add_devices(json, run, &at);
    add_shard(json, run);
    return json;
}

static JsonNode *complete(JsonBuilder *json, const vsp_run *run)
{
    JsonNode *root = json_builder_get_root(json_builder_end_object(json));

    if (run->distributed)
        distributed_add_to_summary(run->distributed, json_node_get_object(root));
    return root;
}

run_figures summary_figures(const vsp_run *run, uint64_t finished)
{
    return (run_figures){finished, run->pipeline->reader_ns, run->pipeline->writer_ns, run->pipeline->background_ns};
}

static occasion at_end(const vsp_run *run, const vsp_error *outcome, uint64_t ns)
{
    const uint64_t read = run->pipeline->reader.events_read;

    return (occasion){false, outcome, ns, read, summary_figures(run, read)};
}

JsonNode *summary_so_far(const vsp_run *run, run_figures figures)
{
    const counts *seen = run->progress->counts;
    const uint64_t read = run->pipeline->reader.events_read;

    /* A job that resumes has its counts before it knows where it is to go on. */
    figures.finished = MAX(figures.finished, seen->written + seen->filtered);

    g_autoptr(JsonBuilder) json =
        build(run, (occasion){true, NULL, now_ns() - run->life.started_ns, MAX(read, figures.finished), figures});
    add_text(json, "configuration", run->plan->configuration);
    return json_builder_get_root(json_builder_end_object(json));
}

void summary_freeze(vsp_run *run)
{
    if (run->observer)
        observer_freeze(run->observer, summary_so_far(run, summary_figures(run, run->observer->finished)));
}

JsonNode *summary_of_own(vsp_run *run)
{
    g_autoptr(JsonBuilder) json = build(run, at_end(run, NULL, 0));

    return complete(json, run);
}

JsonNode *summary_of_all(vsp_run *run)
{
    vsp_run_wait(run, -1);

    g_autoptr(JsonBuilder) json = build(run, at_end(run, run->life.outcome, run->life.ended_ns - run->life.started_ns));
    add_text(json, "configuration", run->plan->configuration);
    return complete(json, run);
}

char *vsp_run_summary(vsp_run *run)
{
    g_autoptr(JsonNode) root = summary_of_all(run);
    g_autofree char *text = json_to_string(root, true);

    return g_strconcat(text, "\n", NULL);
}

char *vsp_error_summary(const vsp_error *error)
{
    JsonBuilder *json = begin(&(occasion){.error = error}, 0, 0);
    static const char *const parts[] = {"tables", "factories", "conditions", "devices"};

    for (size_t i = 0; i < G_N_ELEMENTS(parts); i++) {
        open_object(json, parts[i]);
        json_builder_end_object(json);
    }
    return json_finish(json);
}
