#include "metrics.h"

#include <json-glib/json-glib.h>
#include <stdbool.h>
#include <string.h>

/* A path leads through the summary's members, and a "$LABEL" in it stands for each member, whose name is then that
 * label. An object at its end gives the value 1, with its texts as further labels. Names that end in "_total" are
 * counters. */
static const struct {
    const char *name, *path, *help;
} metrics[] = {
    {"seconds", "seconds", "Time since the job started."},
    {"passes", "passes", "Passes that have begun. The counters of events start again with each."},
    {"events_read_total", "events read", "Events that the source has given."},
    {"events_finished_total", "now finished", "Events that the job is done with."},
    {"events_written_total", "events written", "Events that have reached an output."},
    {"events_filtered_total", "events filtered", "Events that no output has wanted."},
    {"events_failed_total", "events failed", "Events that a factory has failed."},
    {"events_dropped_total", "events dropped", "Events that were dropped because the job was behind."},
    {"backlog_events", "now backlog events", "Events that are read and not finished."},
    {"backlog_batches", "now backlog batches", "Batches in flight."},
    {"batches_total", "batches", "Batches that have been submitted."},
    {"input_connected", "live $source connected", "Whether a live input has a sender."},
    {"input_connections_total", "live $source connections", "Senders that a live input has had."},
    {"input_bytes_total", "live $source bytes", "Bytes that a live input has received."},
    {"input_backlog_bytes", "live $source backlog_bytes", "Bytes that wait to be read."},
    {"input_gaps_total", "live $source gap_count", "Breaks in a live input."},
    {"input_cut_bytes_total", "live $source cut_bytes", "Bytes of records that a break has cut short."},
    {"damage_total", "damage count", "Damaged ranges of the input that were skipped."},
    {"damage_bytes_total", "damage bytes", "Bytes in those ranges."},
    {"counted_total", "counted $what $input", "What a source has counted, such as hits that it left out."},
    {"table_rows_total", "tables $table rows", "Rows of a table."},
    {"filter_seen_total", "filters $filter seen", "Events that a filter has seen."},
    {"filter_accepted_total", "filters $filter accepted", "Events that a filter has accepted."},
    {"level_events_total", "levels $level events", "Events of an unfolded level."},
    {"sink_events_total", "sinks $sink events", "Events that a sink has taken."},
    {"sink_dropped_total", "sinks $sink dropped", "Events that a sink has dropped rather than wait."},
    {"factory_seconds_total", "factories $factory seconds", "Time in a factory's tasks."},
    {"factory_tasks_total", "factories $factory tasks $device", "A factory's tasks on a device."},
    {"factory_fallbacks_total", "factories $factory fallbacks", "Tasks that missed the preferred device."},
    {"device_workers", "now devices $device workers", "Workers of a device."},
    {"device_busy_seconds_total", "now devices $device busy_seconds", "Time that its workers have spent in factories."},
    {"device_bytes_in_total", "devices $device bytes_in", "Bytes copied to a device."},
    {"device_bytes_out_total", "devices $device bytes_out", "Bytes copied from a device."},
    {"device_peak_bytes", "devices $device peak_bytes", "The most memory that tables have had on a device."},
    {"host_peak_bytes", "host peak_bytes", "The most memory that tables have had on the host."},
    {"source_seconds_total", "host source_seconds", "Processor time of the source's thread."},
    {"chore_seconds_total", "host chore_seconds", "Processor time of workers for sources and sinks."},
    {"sink_seconds_total", "host sink_seconds", "Processor time of the sinks' thread."},
    {"condition_loads_total", "conditions $condition loads", "Payloads of a condition that have been loaded."},
    {"condition_info", "now conditions $condition", "The payload that is in use."},
};

static void add_label(GString *labels, const char *name, const char *value)
{
    g_string_append_printf(labels, "%s%s=\"", labels->len ? "," : "", name);
    for (; *value; value++) {
        if (strchr("\\\"\n", *value))
            g_string_append_c(labels, '\\');
        g_string_append_c(labels, *value == '\n' ? 'n' : *value);
    }
    g_string_append_c(labels, '"');
}

static void add_texts_as_labels(GString *labels, JsonObject *from)
{
    JsonObjectIter members;
    const char *name;
    JsonNode *value;

    for (json_object_iter_init_ordered(&members, from); json_object_iter_next_ordered(&members, &name, &value);) {
        if (json_node_get_value_type(value) == G_TYPE_STRING)
            add_label(labels, name, json_node_get_string(value));
    }
}

static void add_sample(GString *to, const char *name, GString *labels, JsonNode *value)
{
    char number[G_ASCII_DTOSTR_BUF_SIZE] = "1";

    if (JSON_NODE_HOLDS_OBJECT(value))
        add_texts_as_labels(labels, json_node_get_object(value));
    else if (json_node_get_value_type(value) == G_TYPE_DOUBLE)
        g_ascii_formatd(number, sizeof number, "%.15g", json_node_get_double(value));
    else
        g_snprintf(number, sizeof number, "%" G_GINT64_FORMAT, json_node_get_int(value));
    g_string_append_printf(to, labels->len ? "vesper_%s{%s} %s\n" : "vesper_%s%s %s\n", name, labels->str, number);
}

/* NOLINTNEXTLINE(misc-no-recursion): once for each step of the path */
static void add_samples(GString *to, const char *name, GString *labels, JsonNode *from, char **path)
{
    const size_t known = labels->len;
    JsonObjectIter members;
    const char *member;
    JsonNode *value;

    if (!*path) {
        add_sample(to, name, labels, from);
        return;
    }
    json_object_iter_init_ordered(&members, json_node_get_object(from));
    while (json_object_iter_next_ordered(&members, &member, &value)) {
        if (**path == '$')
            add_label(labels, *path + 1, member);
        if (**path == '$' || g_str_equal(*path, member))
            add_samples(to, name, labels, value, path + 1);
        g_string_truncate(labels, known);
    }
}

static void add_heading(GString *to, const char *name, const char *help)
{
    g_string_append_printf(to, "# HELP vesper_%s %s\n# TYPE vesper_%s %s\n", name, help, name,
                           g_str_has_suffix(name, "_total") ? "counter" : "gauge");
}

char *metrics_text(const char *summary)
{
    g_autoptr(JsonNode) root = json_from_string(summary, NULL);
    g_autoptr(GString) labels = g_string_new(NULL), samples = g_string_new(NULL);
    GString *text = g_string_new(NULL);

    add_heading(text, "running", "Whether the job has started and not ended.");
    g_string_append_printf(text, "vesper_running %d\n",
                           g_str_equal(json_object_get_string_member(json_node_get_object(root), "status"), "running"));
    for (size_t i = 0; i < G_N_ELEMENTS(metrics); i++) {
        g_auto(GStrv) path = g_strsplit(metrics[i].path, " ", -1);
        add_samples(g_string_truncate(samples, 0), metrics[i].name, labels, root, path);
        if (samples->len)
            add_heading(text, metrics[i].name, metrics[i].help);
        g_string_append(text, samples->str);
    }
    return g_string_free(text, false);
}
