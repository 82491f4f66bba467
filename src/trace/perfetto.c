/* trace.json, in the Trace Event Format that Perfetto and Chrome read. It is streamed, being too large for a tree. */
#include "trace/trace.h"

#include <inttypes.h>

/* Prints ns as microseconds with a decimal point, under any locale. */
#define TIME "%" PRIu64 ".%03u"
#define OF(ns) (uint64_t)((ns) / 1000), (unsigned)((ns) % 1000)

typedef struct {
    const vsp_trace *trace;
    FILE *to;
    GPtrArray *quoted; /* the texts, without their quotation marks */
    uint64_t arrows;
} writer;

static char *quote(const char *text)
{
    g_autoptr(JsonNode) value = json_node_init_string(json_node_alloc(), text);
    g_autofree char *whole = json_to_string(value, false);

    return g_strndup(whole + 1, strlen(whole) - 2);
}

/* Viewers sort a process's threads by their numbers. */
static unsigned thread_of(const vsp_trace *trace, unsigned index)
{
    return 10000 * (TRACK(trace, index)->kind + 1) + index;
}

static void write_tracks(const writer *self)
{
    fputs("{\"ph\":\"M\",\"pid\":1,\"name\":\"process_name\",\"args\":{\"name\":\"Vesper\"}}", self->to);
    for (guint i = 0; i < self->trace->tracks->len; i++) {
        g_autofree char *name = quote(TRACK(self->trace, i)->name);
        unsigned thread = thread_of(self->trace, i);
        if (!track_is_shown(TRACK(self->trace, i)))
            continue;
        fprintf(self->to,
                ",\n{\"ph\":\"M\",\"pid\":1,\"tid\":%u,\"name\":\"thread_name\",\"args\":{\"name\":\"%s\"}}"
                ",\n{\"ph\":\"M\",\"pid\":1,\"tid\":%u,\"name\":\"thread_sort_index\",\"args\":{\"sort_index\":%u}}",
                thread, name, thread, thread);
    }
}

static void write_span(const writer *self, const span *one)
{
    static const char *const amounts[RECORD_KINDS] = {[RECORD_TASK] = "events",
                                                      [RECORD_FAILED] = "events",
                                                      [RECORD_TRANSFER] = "bytes",
                                                      [RECORD_ALLOCATE] = "bytes",
                                                      [RECORD_COMPILE] = "compiled"};
    const char *comma = "";

    fprintf(self->to, ",\n{\"ph\":\"%s\",\"pid\":1,\"tid\":%u,\"cat\":\"%s\",\"name\":\"%s%s\",\"ts\":" TIME,
            one->kind == RECORD_MARK ? "i" : "X", thread_of(self->trace, one->track), record_word(one->kind),
            (const char *)self->quoted->pdata[one->name], span_suffix(one), OF(one->begin));
    /* A span is written a nanosecond short, or a viewer's rounding would make it reach into the next. */
    if (one->kind != RECORD_MARK)
        fprintf(self->to, ",\"dur\":" TIME, OF(MAX(span_ns(one), 1) - 1));
    fputs(",\"args\":{", self->to);
    if (one->batch != RECORD_NO_BATCH) {
        fprintf(self->to, "\"batch\":%" PRIu64, one->batch);
        comma = ",";
    }
    if (amounts[one->kind])
        fprintf(self->to, "%s\"%s\":%" PRIu64, comma, amounts[one->kind], one->amount);
    fputs("}}", self->to);
}

/* Chrome binds an arrow's end to the event of the same time and category, and Perfetto to the one around it. */
static void write_arrow_end(const writer *self, const char *phase, const span *at)
{
    fprintf(self->to,
            ",\n{%s,\"pid\":1,\"tid\":%u,\"cat\":\"task\",\"name\":\"needs\",\"id\":%" PRIu64 ",\"ts\":" TIME "}",
            phase, thread_of(self->trace, at->track), self->arrows, OF(at->begin));
}

static void write_arrows(writer *self, const span *to)
{
    bool read = false; /* a batch may have been read in several goes */

    for (uint32_t i = to->before; i != NO_SPAN; i = SPAN(self->trace, i)->before) {
        const span *from = SPAN(self->trace, i);
        if ((read && from->kind == RECORD_READ) || !span_ns(from) || !span_ns(to) || !span_feeds(self->trace, from, to))
            continue;
        read |= from->kind == RECORD_READ;
        self->arrows++;
        write_arrow_end(self, "\"ph\":\"s\"", from);
        write_arrow_end(self, "\"ph\":\"f\",\"bp\":\"e\"", to);
    }
}

static void write_counter(const writer *self, const char *name, const char *unit, const GArray *points)
{
    g_autofree char *quoted = quote(name);

    for (const point *one = AT(points, point, 0); one < AT(points, point, points->len); one++) {
        fprintf(self->to, ",\n{\"ph\":\"C\",\"pid\":1,\"name\":\"%s\",\"ts\":" TIME ",\"args\":{\"%s\":%" PRIu64 "}}",
                quoted, OF(one->time), unit, one->value);
    }
}

void write_perfetto(const vsp_trace *trace, FILE *to)
{
    g_autoptr(GPtrArray) quoted = g_ptr_array_new_with_free_func(g_free);
    writer self = {trace, to, quoted};

    for (guint i = 0; i < trace->texts->len; i++)
        g_ptr_array_add(quoted, quote(TEXT(trace, i)));
    fputs("{\"displayTimeUnit\":\"ms\",\"traceEvents\":[\n", to);
    write_tracks(&self);
    for (const span *one = SPAN(trace, 0); one < SPAN(trace, trace->spans->len); one++) {
        write_span(&self, one);
        write_arrows(&self, one);
    }
    write_counter(&self, "in flight", "batches", trace->in_flight);
    for (guint i = 0; i < trace->devices->len; i++) {
        g_autofree char *name = g_strconcat(memory_name(DEVICE(trace, i)), " memory", NULL);
        write_counter(&self, name, "bytes", DEVICE(trace, i)->use);
    }
    fputs("\n]}\n", to);
}
