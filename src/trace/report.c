/* report.html: a page that draws itself from the data in it. */
#include "trace/trace.h"

#include "base/embed.h"

EMBED(report_page, "", "trace/report/page.html");
EMBED(report_style, "", "trace/report/style.css");
EMBED(report_common, "", "trace/report/common.js");
EMBED(report_timeline, "", "trace/report/timeline.js");
EMBED(report_graph, "", "trace/report/graph.js");
EMBED(report_sections, "", "trace/report/sections.js");

/* A long series of whole numbers, as text that is short and quick for a browser to read. A number's digits come lowest
 * first, in base MORE_DIGITS, but for the last, which may be a little larger and has characters of its own. */
enum {
    FIRST_CHARACTER = '=', /* so that there is no '<', which could end the script element */
    LAST_DIGITS = 34,
    MORE_DIGITS = 32
};

/* The series that lie one after another in the page. */
typedef struct {
    JsonBuilder *json;
    GString *digits;
} page_data;

static void put(GString *digits, uint64_t number)
{
    for (; number >= LAST_DIGITS; number /= MORE_DIGITS)
        g_string_append_c(digits, (char)(FIRST_CHARACTER + LAST_DIGITS + number % MORE_DIGITS));
    g_string_append_c(digits, (char)(FIRST_CHARACTER + number));
}

/* A step up is even, and a step down is odd. */
static void put_step(GString *digits, uint64_t *last, uint64_t number)
{
    put(digits, number >= *last ? 2 * (number - *last) : 2 * (*last - number) - 1);
    *last = number;
}

/* The series is what is put next. */
static void begin_series(const page_data *self, const char *name, uint64_t rows)
{
    open_object(self->json, name);
    add_count(self->json, "at", self->digits->len);
    add_count(self->json, "rows", rows);
    json_builder_end_object(self->json);
}

static void add_points(const page_data *self, const char *name, const GArray *points)
{
    point last = {0};

    begin_series(self, name, points->len);
    for (const point *one = AT(points, point, 0); one < AT(points, point, points->len); one++) {
        put_step(self->digits, &last.time, MAX(one->time, last.time));
        put_step(self->digits, &last.value, one->value);
    }
}

typedef struct {
    GString *digits;
    uint64_t begin, batch, amount; /* of the span before */
} track_series;

/* Spans of one name and kind have one style. Returns its number, and lists it if it is new. */
static guint style_of(const vsp_trace *trace, JsonBuilder *json, GHashTable *styles, const span *one)
{
    void *key = GSIZE_TO_POINTER((gsize)one->name * RECORD_KINDS + one->kind), *number;

    if (g_hash_table_lookup_extended(styles, key, NULL, &number))
        return GPOINTER_TO_UINT(number);
    g_hash_table_insert(styles, key, number = GUINT_TO_POINTER(g_hash_table_size(styles)));
    open_object(json, NULL);
    add_text(json, "name", TEXT(trace, one->name));
    add_text(json, "kind", record_word(one->kind));
    json_builder_end_object(json);
    return GPOINTER_TO_UINT(number);
}

static void put_spans(const vsp_trace *trace, JsonBuilder *json, track_series *series)
{
    g_autoptr(GHashTable) styles = g_hash_table_new(NULL, NULL);

    open_array(json, "styles");
    for (const span *one = SPAN(trace, 0); one < SPAN(trace, trace->spans->len); one++) {
        track_series *its = &series[one->track];
        g_assert(its->digits);
        put_step(its->digits, &its->begin, one->begin);
        put(its->digits, span_ns(one));
        put(its->digits, 2 * (uint64_t)style_of(trace, json, styles, one) + one->critical);
        put_step(its->digits, &its->batch, one->batch + 1);
        put_step(its->digits, &its->amount, one->amount);
    }
    json_builder_end_array(json);
}

static void add_tracks(const page_data *self, const vsp_trace *trace)
{
    g_autofree track_series *series = g_new0(track_series, trace->tracks->len + 1);

    for (guint i = 0; i < trace->tracks->len; i++)
        series[i].digits = g_string_new(NULL);
    put_spans(trace, self->json, series);
    open_array(self->json, "tracks");
    for (track_kind kind = 0; kind < TRACK_KINDS; kind++) {
        for (guint i = 0; i < trace->tracks->len; i++) {
            const track *one = TRACK(trace, i);
            if (one->kind != kind || !track_is_shown(one))
                continue;
            open_object(self->json, NULL);
            add_text(self->json, "name", one->name);
            add_count(self->json, "group", kind);
            json_builder_add_boolean_value(json_member(self->json, "worker"), kind == TRACK_WORKER);
            begin_series(self, "spans", one->busy.count);
            g_string_append_len(self->digits, series[i].digits->str, (gssize)series[i].digits->len);
            json_builder_end_object(self->json);
        }
    }
    json_builder_end_array(self->json);
    for (guint i = 0; i < trace->tracks->len; i++)
        g_string_free(series[i].digits, true);
}

static int by_batch(const void *a, const void *b)
{
    return COMPARE(((const record *)a)->batch, ((const record *)b)->batch);
}

/* The page looks a batch up by its number, and each rank has recorded its own. */
static void add_batches(const page_data *self, const vsp_trace *trace)
{
    g_autoptr(GArray) batches = g_array_copy(trace->batches);
    uint64_t last[3] = {0};

    g_array_sort(batches, by_batch);
    begin_series(self, "batches", batches->len);
    for (const record *one = AT(batches, record, 0); one < AT(batches, record, batches->len); one++) {
        put_step(self->digits, &last[0], one->batch);
        put_step(self->digits, &last[1], one->amount);
        put_step(self->digits, &last[2], one->place);
        put(self->digits, one->detail);
    }
}

static void add_texts(JsonBuilder *json, const vsp_trace *self, const char *name, const GArray *numbers)
{
    open_array(json, name);
    for (guint i = 0; i < numbers->len; i++)
        add_text(json, NULL, TEXT(self, *AT(numbers, uint32_t, i)));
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

static char *data_of(const vsp_trace *self, GString *digits)
{
    JsonBuilder *json = open_object(json_builder_new(), NULL);
    const page_data page = {json, digits};

    add_summary(open_object(json, "summary"), self);
    json_builder_end_object(json);
    add_count(json, "begin", self->begin);
    add_count(json, "end", self->end);
    open_object(json, "causes");
    for (idle_cause cause = 0; cause < IDLE_CAUSES; cause++)
        add_text(json, idle_parts[cause].word, idle_parts[cause].phrase);
    json_builder_end_object(json);
    add_graph(json, self);
    add_tracks(&page, self);
    add_batches(&page, self);
    add_points(&page, "in_flight", self->in_flight);
    open_object(json, "memory");
    for (guint i = 0; i < self->devices->len; i++)
        add_points(&page, DEVICE(self, i)->name, DEVICE(self, i)->use);
    json_builder_end_object(json);
    return json_finish(json);
}

void write_report(const vsp_trace *self, FILE *to)
{
    g_autoptr(GString) digits = g_string_new(NULL);
    g_autofree char *data = data_of(self, digits);

    fprintf(to, "%s<style>\n%s</style>\n<script type=\"application/json\" id=\"data\">", report_page, report_style);
    /* Each "<" is escaped, so that no name in the data can end the script element. */
    for (const char *rest = data; *rest;) {
        size_t plain = strcspn(rest, "<");
        fwrite(rest, 1, plain, to);
        fputs(rest[plain] ? "\\u003c" : "", to);
        rest += plain + (rest[plain] != 0);
    }
    fputs("</script>\n<script type=\"text/plain\" id=\"series\">", to);
    fputs(digits->str, to);
    fprintf(to, "</script>\n<script>\n%s%s%s%s</script>\n", report_common, report_timeline, report_graph,
            report_sections);
}
