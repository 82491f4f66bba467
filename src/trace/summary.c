/* A trace's diagnosis and figures in JSON. Names that the job's summary has too mean the same here. */
#include "trace/trace.h"

enum {
    SUMMARY_FORMAT = 1
};

static void add_diagnosis(JsonBuilder *json, const vsp_trace *self)
{
    open_array(json, "diagnosis");
    for (guint i = 0; i < self->findings->len; i++) {
        const finding *one = self->findings->pdata[i];
        open_object(json, NULL);
        add_text(json, "cause", one->cause);
        add_text(json, "subject", one->subject);
        add_real(json, "share", one->fraction);
        add_text(json, "finding", one->claim);
        add_text(json, "evidence", one->evidence);
        add_text(json, "advice", one->advice);
        json_builder_end_object(json);
    }
    json_builder_end_array(json);
    if (self->verdict)
        add_text(json, "verdict", self->verdict);
}

static void add_critical_path(JsonBuilder *json, const vsp_trace *self)
{
    g_autoptr(GArray) steps = critical_steps(self);

    open_object(json, "critical_path");
    add_seconds(json, "seconds", self->critical_path);
    open_array(json, "steps");
    for (const path_step *one = AT(steps, path_step, 0); one < AT(steps, path_step, steps->len); one++) {
        open_object(json, NULL);
        add_text(json, "name", one->name);
        add_text(json, "kind", record_word(one->kind));
        add_count(json, "count", one->on_path.count);
        add_seconds(json, "seconds", one->on_path.ns);
        json_builder_end_object(json);
    }
    json_builder_end_array(json);
    json_builder_end_object(json);
}

static void add_by_device(JsonBuilder *json, const vsp_trace *self, const char *name, const total *totals, bool seconds)
{
    open_object(json, name);
    for (guint i = 0; i < self->devices->len; i++) {
        if (totals[i].count)
            (seconds ? add_seconds : add_count)(json, DEVICE(self, i)->name, seconds ? totals[i].ns : totals[i].count);
    }
    json_builder_end_object(json);
}

static void add_nodes(JsonBuilder *json, const vsp_trace *self, const char *name, record_kind kind)
{
    open_object(json, name);
    for (guint i = 0; i < self->nodes->len; i++) {
        const node *one = NODE(self, i);
        if (one->kind != kind)
            continue;
        open_object(json, one->name);
        add_seconds(json, "seconds", one->all.ns);
        if (kind == RECORD_CONDITION)
            add_count(json, "loads", one->all.count);
        if (kind == RECORD_SOURCE || kind == RECORD_SINK) {
            add_count(json, "chores", one->chores.count);
            add_seconds(json, "chore_seconds", one->chores.ns);
        }
        if (node_has_tasks(one)) {
            add_by_device(json, self, "tasks", one->done, false);
            add_by_device(json, self, "task_seconds", one->done, true);
            add_by_device(json, self, "failed_attempts", one->failed, false);
        }
        json_builder_end_object(json);
    }
    json_builder_end_object(json);
}

static void add_transfers(JsonBuilder *json, const vsp_trace *self)
{
    open_array(json, "transfers");
    for (guint i = 0; i < self->traffic->len; i++) {
        const traffic_row *row = self->traffic->pdata[i];
        open_object(json, NULL);
        add_text(json, "table", row->table);
        add_text(json, "from", memory_name(row->link->device));
        add_text(json, "to", memory_name(row->link->to));
        add_count(json, "count", row->moved.count);
        add_count(json, "bytes", row->moved.amount);
        add_seconds(json, "seconds", row->moved.ns);
        json_builder_end_object(json);
    }
    json_builder_end_array(json);
}

static void add_idle(JsonBuilder *json, const char *name, const uint64_t parts[IDLE_CAUSES])
{
    open_object(json, name);
    for (idle_cause cause = 0; cause < IDLE_CAUSES; cause++)
        add_seconds(json, idle_parts[cause].word, parts[cause]);
    json_builder_end_object(json);
}

static void add_devices(JsonBuilder *json, const vsp_trace *self)
{
    open_object(json, "devices");
    for (guint i = 0; i < self->devices->len; i++) {
        const traced_device *one = DEVICE(self, i);
        open_object(json, one->name);
        add_text(json, "model", one->model);
        add_count(json, "workers", one->workers);
        add_count(json, "tasks", one->tasks.count);
        add_seconds(json, "busy_seconds", one->busy);
        add_seconds(json, "source_seconds", one->for_source);
        add_seconds(json, "sink_seconds", one->for_sinks);
        add_idle(json, "idle_seconds", one->idle);
        add_idle(json, "all_idle_seconds", one->all_idle);
        add_seconds(json, "launch_seconds", one->launches.ns);
        add_count(json, "allocations", one->allocations.count);
        add_seconds(json, "allocation_seconds", one->allocations.ns);
        add_count(json, "bytes_in", one->bytes_in);
        add_count(json, "bytes_out", one->bytes_out);
        add_count(json, "peak_bytes", one->peak);
        add_count(json, "memory_bytes", one->memory);
        json_builder_end_object(json);
    }
    json_builder_end_object(json);
}

static void add_workers(JsonBuilder *json, const vsp_trace *self)
{
    open_object(json, "workers");
    for (guint i = 0; i < self->tracks->len; i++) {
        const track *one = TRACK(self, i);
        if (one->kind != TRACK_WORKER || !track_is_shown(one))
            continue;
        open_object(json, one->name);
        add_text(json, "device", one->device->name);
        add_count(json, "tasks", one->busy.count);
        add_seconds(json, "busy_seconds", one->busy.ns);
        add_seconds(json, "idle_seconds", self->ns - MIN(one->busy.ns, self->ns));
        json_builder_end_object(json);
    }
    json_builder_end_object(json);
}

JsonBuilder *summary_begin(void)
{
    JsonBuilder *json = open_object(json_builder_new(), NULL);

    add_count(json, "format", SUMMARY_FORMAT);
    return json;
}

void add_summary(JsonBuilder *json, const vsp_trace *self)
{
    static const char *const facts[] = {"job", "status", "error", "version", "scheduler"};
    uint64_t idle[IDLE_CAUSES];

    add_count(json, "ranks", self->ranks);
    add_diagnosis(json, self);
    for (size_t i = 0; i < G_N_ELEMENTS(facts); i++) {
        if (*trace_fact(self, facts[i]))
            add_text(json, facts[i], trace_fact(self, facts[i]));
    }
    add_seconds(json, "seconds", self->ns);
    add_seconds(json, "bound_seconds", trace_bound(self));
    add_seconds(json, "work_seconds", self->work_bound);
    add_critical_path(json, self);
    add_count(json, "events", self->events);
    add_count(json, "batches", self->batches->len);
    add_count(json, "tasks", trace_tasks(self));
    add_count(json, "failed_attempts", self->by_kind[RECORD_FAILED].count);
    add_real(json, "busy", workers_busy(self));
    add_up_idle(self, idle);
    add_idle(json, "idle_seconds", idle);
    add_seconds(json, "read_seconds", self->by_kind[RECORD_READ].ns);
    add_seconds(json, "submit_seconds", self->by_kind[RECORD_SUBMIT].ns);
    add_seconds(json, "compile_seconds", self->by_kind[RECORD_COMPILE].ns);
    add_nodes(json, self, "factories", RECORD_FACTORY);
    add_nodes(json, self, "commands", RECORD_COMMAND);
    add_nodes(json, self, "conditions", RECORD_CONDITION);
    add_nodes(json, self, "sources", RECORD_SOURCE);
    add_nodes(json, self, "sinks", RECORD_SINK);
    add_transfers(json, self);
    add_devices(json, self);
    add_workers(json, self);
    open_array(json, "notes");
    for (guint i = 0; i < self->notes->len; i++)
        add_text(json, NULL, self->notes->pdata[i]);
    json_builder_end_array(json);
}

char *vsp_trace_summary(const vsp_trace *trace)
{
    JsonBuilder *json = summary_begin();

    add_summary(json, trace);
    return json_finish(json);
}
