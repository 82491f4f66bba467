/* report.html: a page that draws itself from the data in it. */
#include "trace/trace.h"

#include "base/embed.h"

EMBED(report_page, "", "trace/report/page.html");
EMBED(report_style, "", "trace/report/style.css");
EMBED(report_common, "", "trace/report/common.js");
EMBED(report_timeline, "", "trace/report/timeline.js");
EMBED(report_graph, "", "trace/report/graph.js");
EMBED(report_sections, "", "trace/report/sections.js");

/* Long series are whole numbers in base64, each in bytes of seven bits, the lowest first. */
static void put(GByteArray *series, uint64_t number)
{
    guint8 bytes[10];
    guint length = 0;

    for (; number >= 128; number >>= 7)
        bytes[length++] = (guint8)(number | 128);
    bytes[length++] = (guint8)number;
    g_byte_array_append(series, bytes, length);
}

static void add_series(JsonBuilder *json, const char *name, const GByteArray *series)
{
    g_autofree char *text = g_base64_encode(series->data, series->len);

    json_builder_add_string_value(json_member(json, name), text);
}

static void add_points(JsonBuilder *json, const char *name, const GArray *points)
{
    g_autoptr(GByteArray) series = g_byte_array_new();
    uint64_t last = 0;

    for (const point *one = AT(points, point, 0); one < AT(points, point, points->len); one++) {
        put(series, MAX(one->time, last) - last);
        put(series, one->value);
        last = MAX(one->time, last);
    }
    add_series(json, name, series);
}

static void add_tracks(JsonBuilder *json, const vsp_trace *self)
{
    g_autoptr(GPtrArray) series = g_ptr_array_new_with_free_func((GDestroyNotify)g_byte_array_unref);
    g_autofree uint64_t *last = g_new0(uint64_t, self->tracks->len + 1);

    for (guint i = 0; i < self->tracks->len; i++)
        g_ptr_array_add(series, g_byte_array_new());
    for (const span *one = SPAN(self, 0); one < SPAN(self, self->spans->len); one++) {
        const uint64_t numbers[] = {one->begin - last[one->track], span_ns(one),   one->name,
                                    2 * one->kind + one->critical, one->batch + 1, one->amount};
        for (size_t i = 0; i < G_N_ELEMENTS(numbers); i++)
            put(series->pdata[one->track], numbers[i]);
        last[one->track] = one->begin;
    }
    open_array(json, "tracks");
    for (track_kind kind = 0; kind < TRACK_KINDS; kind++) {
        for (guint i = 0; i < self->tracks->len; i++) {
            const track *one = TRACK(self, i);
            if (one->kind != kind || !track_is_shown(one))
                continue;
            open_object(json, NULL);
            add_text(json, "name", one->name);
            add_count(json, "group", kind);
            json_builder_add_boolean_value(json_member(json, "worker"), kind == TRACK_WORKER);
            add_series(json, "spans", series->pdata[i]);
            json_builder_end_object(json);
        }
    }
    json_builder_end_array(json);
}

static void add_batches(JsonBuilder *json, const vsp_trace *self)
{
    g_autoptr(GByteArray) series = g_byte_array_new();

    for (const record *one = AT(self->batches, record, 0); one < AT(self->batches, record, self->batches->len); one++) {
        put(series, one->batch);
        put(series, one->amount);
        put(series, one->place);
        put(series, one->detail);
    }
    add_series(json, "batches", series);
}

static void add_texts(JsonBuilder *json, const vsp_trace *self, const char *name, const GArray *numbers)
{
    open_array(json, name);
    for (guint i = 0; i < (numbers ? numbers->len : self->texts->len); i++)
        add_text(json, NULL, TEXT(self, numbers ? *AT(numbers, uint32_t, i) : i));
    json_builder_end_array(json);
}

static void add_graph(JsonBuilder *json, const vsp_trace *self)
{
    open_array(json, "nodes");
    for (guint i = 0; i < self->nodes->len; i++) {
        const node *one = NODE(self, i);
        open_object(json, NULL);
        add_text(json, "name", one->name);
        add_text(json, "kind", record_word(one->kind));
        add_text(json, "type", one->type);
        add_seconds(json, "seconds", one->all.ns);
        add_texts(json, self, "reads", one->reads);
        add_texts(json, self, "makes", one->makes);
        add_count(json, "holds", one->holds->len);
        open_array(json, "makers");
        for (guint k = 0; k < one->makers->len; k++)
            add_text(json, NULL, ((const node *)one->makers->pdata[k])->name);
        json_builder_end_array(json);
        json_builder_end_object(json);
    }
    json_builder_end_array(json);
}

static char *data_of(const vsp_trace *self)
{
    JsonBuilder *json = open_object(json_builder_new(), NULL);

    add_summary(open_object(json, "summary"), self);
    json_builder_end_object(json);
    add_count(json, "begin", self->begin);
    add_count(json, "end", self->end);
    add_texts(json, self, "texts", NULL);
    open_array(json, "kinds");
    for (record_kind kind = 0; kind < RECORD_KINDS; kind++)
        add_text(json, NULL, record_word(kind) ? record_word(kind) : "");
    json_builder_end_array(json);
    open_object(json, "causes");
    for (idle_cause cause = 0; cause < IDLE_CAUSES; cause++)
        add_text(json, idle_parts[cause].word, idle_parts[cause].phrase);
    json_builder_end_object(json);
    add_graph(json, self);
    add_tracks(json, self);
    add_batches(json, self);
    add_points(json, "in_flight", self->in_flight);
    open_object(json, "memory");
    for (guint i = 0; i < self->devices->len; i++)
        add_points(json, DEVICE(self, i)->name, DEVICE(self, i)->use);
    json_builder_end_object(json);
    return json_finish(json);
}

void write_report(const vsp_trace *self, FILE *to)
{
    g_autofree char *data = data_of(self);

    fprintf(to, "%s<style>\n%s</style>\n<script type=\"application/json\" id=\"data\">", report_page, report_style);
    /* Each "<" is escaped, so that no name in the data can end the script element. */
    for (const char *rest = data; *rest;) {
        size_t plain = strcspn(rest, "<");
        fwrite(rest, 1, plain, to);
        fputs(rest[plain] ? "\\u003c" : "", to);
        rest += plain + (rest[plain] != 0);
    }
    fprintf(to, "</script>\n<script>\n%s%s%s%s</script>\n", report_common, report_timeline, report_graph,
            report_sections);
}
