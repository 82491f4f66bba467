/* A trace's diagnosis and figures for a terminal. */
#include "trace/trace.h"

#include <inttypes.h>

enum {
    LINE = 100,
    MOST_ROWS = 8
};

short_text duration_text(uint64_t ns)
{
    static const char *const units[] = {"ns", "µs", "ms", "s"};
    double value = (double)ns;
    size_t unit = 0;
    short_text text;

    for (; value >= 999.5 && unit + 1 < G_N_ELEMENTS(units); unit++)
        value /= 1000;
    g_ascii_formatd(text.chars, sizeof text.chars,
                    !unit || value >= 99.95 ? "%.0f"
                    : value >= 9.995        ? "%.1f"
                                            : "%.2f",
                    value);
    g_strlcat(text.chars, " ", sizeof text.chars);
    g_strlcat(text.chars, units[unit], sizeof text.chars);
    return text;
}

short_text count_text(uint64_t number)
{
    char digits[24];
    int length = g_snprintf(digits, sizeof digits, "%" PRIu64, number);
    short_text text = {""};

    for (int i = 0, to = 0; i < length; i++) {
        if (i && (length - i) % 3 == 0)
            text.chars[to++] = ',';
        text.chars[to++] = digits[i];
    }
    return text;
}

void append_cell(GString *text, const char *cell, int width)
{
    int padding = MAX(ABS(width) - (int)g_utf8_strlen(cell, -1), 0);

    g_string_append_printf(text, "  %*s%s%*s", width > 0 ? padding : 0, "", cell, width < 0 ? padding : 0, "");
}

static void append_paragraph(GString *text, const char *indent, const char *format, ...) VSP_PRINTF(3);
static void append_paragraph(GString *text, const char *indent, const char *format, ...)
{
    va_list arguments;
    size_t column = 0;

    va_start(arguments, format);
    g_autofree char *whole = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    g_auto(GStrv) words = g_strsplit(whole, " ", -1);
    for (char **word = words; *word; word++) {
        if (column && column + strlen(*word) >= LINE && **word != '%') {
            g_string_append_c(text, '\n');
            column = 0;
        }
        g_string_append_printf(text, "%s%s", column ? " " : indent, *word);
        column += strlen(column ? " " : indent) + strlen(*word);
    }
    g_string_append_c(text, '\n');
}

static void append_diagnosis(GString *text, const vsp_trace *self)
{
    const char *status = trace_fact(self, "status");

    if (self->verdict)
        append_paragraph(text, "", "%s", self->verdict);
    for (guint i = 0; i < self->findings->len; i++) {
        const finding *one = self->findings->pdata[i];
        append_paragraph(text, "", "%s%s", i ? "\n" : "", one->claim);
        append_paragraph(text, "  ", "%s", one->evidence);
        append_paragraph(text, "  ", "Try: %s", one->advice);
    }
    if (g_str_equal(status, "failed"))
        append_paragraph(text, "", "\nThe job failed: %s", trace_fact(self, "error"));
    else if (g_str_equal(status, "stopped"))
        append_paragraph(text, "", "\nThe job was stopped.");
    for (guint i = 0; i < self->notes->len; i++)
        append_paragraph(text, "", "%sNote: %s", i ? "" : "\n", (const char *)self->notes->pdata[i]);
}

static void append_times(GString *text, const vsp_trace *self)
{
    g_autoptr(GArray) steps = critical_steps(self);

    g_string_append_printf(text, "\n%s events in %s batches and %s tasks", COUNT(self->events),
                           COUNT(self->batches->len), COUNT(trace_tasks(self)));
    if (self->by_kind[RECORD_FAILED].count)
        g_string_append_printf(text, ", and %s failed attempts", COUNT(self->by_kind[RECORD_FAILED].count));
    g_string_append_printf(text,
                           "\n  achieved       %s\n  bound          %s, with perfect scheduling of the same tasks\n",
                           DURATION(self->ns), DURATION(trace_bound(self)));
    g_string_append_printf(text, "  critical path  %s", DURATION(self->critical_path));
    for (guint i = 0; i < MIN(steps->len, 3); i++) {
        const path_step *one = AT(steps, path_step, i);
        g_string_append_printf(text, "%s %s %s", i ? "," : ":", one->name, DURATION(one->on_path.ns));
    }
    g_string_append(text, steps->len > 3 ? ", ...\n" : "\n");
}

int widest_name(const vsp_trace *self)
{
    glong width = 10;

    for (guint i = 0; i < self->nodes->len; i++)
        width = MAX(width, g_utf8_strlen(NODE(self, i)->name, -1));
    return (int)width;
}

static void append_heads(GString *text, const char *const *heads, const int *widths)
{
    g_string_append_c(text, '\n');
    for (; *heads; heads++, widths++)
        append_cell(text, *heads, *widths);
    g_string_append_c(text, '\n');
}

static void append_factories(GString *text, const vsp_trace *self)
{
    const int widths[] = {-widest_name(self), -8, 10, 9, 9, 7};

    append_heads(text, (const char *const[]){"factory", "device", "tasks", "time", "each", "failed", NULL}, widths);
    for (guint i = 0; i < self->nodes->len; i++) {
        const node *one = NODE(self, i);
        for (guint k = 0; k < self->devices->len; k++) {
            total done = one->done[k];
            if (!done.count && !one->failed[k].count)
                continue;
            append_cell(text, one->name, widths[0]);
            append_cell(text, DEVICE(self, k)->name, widths[1]);
            append_cell(text, COUNT(done.count), widths[2]);
            append_cell(text, DURATION(done.ns), widths[3]);
            append_cell(text, DURATION(done.ns / MAX(done.count, 1)), widths[4]);
            if (one->failed[k].count)
                append_cell(text, COUNT(one->failed[k].count), widths[5]);
            g_string_append_c(text, '\n');
        }
    }
}

static void append_transfers(GString *text, const vsp_trace *self)
{
    const int widths[] = {-widest_name(self), -17, 9, 11, 9};

    append_heads(text, (const char *const[]){"table", "link", "transfers", "bytes", "time", NULL}, widths);
    for (guint i = 0; i < MIN(self->traffic->len, MOST_ROWS); i++) {
        const traffic_row *row = self->traffic->pdata[i];
        g_autofree char *bytes = format_bytes(row->moved.amount);
        append_cell(text, row->table, widths[0]);
        append_cell(text, row->link->name, widths[1]);
        append_cell(text, COUNT(row->moved.count), widths[2]);
        append_cell(text, bytes, widths[3]);
        append_cell(text, DURATION(row->moved.ns), widths[4]);
        g_string_append_c(text, '\n');
    }
    if (self->traffic->len > MOST_ROWS)
        g_string_append_printf(text, "  and %u more\n", self->traffic->len - MOST_ROWS);
}

static void append_percent(GString *text, double fraction, int width)
{
    char number[16], cell[24];

    g_snprintf(cell, sizeof cell, "%s %%", g_ascii_formatd(number, sizeof number, "%.1f", 100 * fraction));
    append_cell(text, fraction > 0 ? cell : "", width);
}

static void end_row(GString *text)
{
    while (text->len && text->str[text->len - 1] == ' ')
        g_string_truncate(text, text->len - 1);
    g_string_append_c(text, '\n');
}

/* The rows of the workers' time: what they were busy with, and after that each idle_cause. */
enum {
    ROW_TASKS,
    ROW_FOR_SOURCE,
    ROW_FOR_SINKS,
    ROW_IDLE,
    TIME_ROWS = ROW_IDLE + IDLE_CAUSES,
    LABEL_WIDTH = 25,
    TIME_WIDTH = 8,
    SHARE_WIDTH = 7
};

static uint64_t time_in_row(const traced_device *one, unsigned row)
{
    const uint64_t busy[] = {one->busy - one->for_source - one->for_sinks, one->for_source, one->for_sinks};

    return row < ROW_IDLE ? busy[row] : one->idle[row - ROW_IDLE];
}

static void append_time_row(GString *text, const vsp_trace *self, unsigned row)
{
    static const char *const busy[] = {"busy: tasks", "busy: for the source", "busy: for sinks"};
    g_autofree char *label =
        row < ROW_IDLE ? g_strdup(busy[row]) : g_strconcat("idle: ", idle_parts[row - ROW_IDLE].phrase, NULL);
    const gsize before = text->len;
    bool any = false;

    append_cell(text, label, -LABEL_WIDTH);
    for (guint i = 0; i < self->devices->len; i++) {
        const traced_device *one = DEVICE(self, i);
        const uint64_t ns = time_in_row(one, row);
        if (!one->workers)
            continue;
        any |= fraction_of(ns, one->workers * self->ns) >= 0.0005;
        append_cell(text, ns ? DURATION(ns) : "", TIME_WIDTH);
        append_percent(text, fraction_of(ns, one->workers * self->ns), SHARE_WIDTH);
        if (has_streams(one) && row >= ROW_IDLE)
            append_percent(text, fraction_of(one->all_idle[row - ROW_IDLE], one->ranks * self->ns), TIME_WIDTH);
        else if (has_streams(one))
            append_percent(text, row == ROW_TASKS ? device_in_use(self, one) : 0, TIME_WIDTH);
    }
    if (any)
        end_row(text);
    else
        g_string_truncate(text, before);
}

static void append_workers_time(GString *text, const vsp_trace *self)
{
    uint64_t idle[IDLE_CAUSES];

    append_cell(g_string_append_c(text, '\n'), "the workers' time", -LABEL_WIDTH);
    for (guint i = 0; i < self->devices->len; i++) {
        const traced_device *one = DEVICE(self, i);
        g_autofree char *head = g_strdup_printf("%s × %u", one->name, one->workers);
        if (one->workers)
            append_cell(text, head, TIME_WIDTH + 2 + SHARE_WIDTH);
        if (has_streams(one))
            append_cell(text, "as one", TIME_WIDTH);
    }
    end_row(text);
    for (unsigned row = 0; row < ROW_IDLE; row++)
        append_time_row(text, self, row);
    add_up_idle(self, idle);
    for (idle_cause largest; idle[largest = largest_idle_part(idle)]; idle[largest] = 0)
        append_time_row(text, self, ROW_IDLE + largest);
}

static void append_devices(GString *text, const vsp_trace *self)
{
    const int widths[] = {-widest_name(self), 9, 9, 9, 9, 11, 9};

    append_heads(text,
                 (const char *const[]){"device", "tasks", "each", "events", "launch", "allocations", "time", NULL},
                 widths);
    for (guint i = 0; i < self->devices->len; i++) {
        const traced_device *one = DEVICE(self, i);
        if (!one->tasks.count && !one->allocations.count)
            continue;
        append_cell(text, one->name, widths[0]);
        append_cell(text, COUNT(one->tasks.count), widths[1]);
        append_cell(text, DURATION(one->tasks.ns / MAX(one->tasks.count, 1)), widths[2]);
        append_cell(text, COUNT(one->tasks.amount / MAX(one->tasks.count, 1)), widths[3]);
        append_cell(text, one->launches.count ? DURATION(one->launches.ns / one->launches.count) : "", widths[4]);
        append_cell(text, one->allocations.count ? COUNT(one->allocations.count) : "", widths[5]);
        append_cell(text, one->allocations.count ? DURATION(one->allocations.ns) : "", widths[6]);
        end_row(text);
    }
}

static void append_stage(GString *text, const vsp_trace *self, const char *name, uint64_t ns, total chores)
{
    if (!ns && !chores.count)
        return;
    append_cell(text, name, -widest_name(self));
    append_cell(text, DURATION(ns), 9);
    append_percent(text, thread_busy(self, ns), 9);
    append_cell(text, chores.count ? COUNT(chores.count) : "", 9);
    append_cell(text, chores.count ? DURATION(chores.ns) : "", 10);
    end_row(text);
}

static void append_stages_of_kind(GString *text, const vsp_trace *self, record_kind kind)
{
    for (guint i = 0; i < self->nodes->len; i++) {
        if (NODE(self, i)->kind == kind)
            append_stage(text, self, NODE(self, i)->name, NODE(self, i)->all.ns, NODE(self, i)->chores);
    }
}

/* What the reader's thread, the bus and the writer's thread did. */
static void append_stages(GString *text, const vsp_trace *self)
{
    append_heads(text, (const char *const[]){"stage", "time", "share", "chores", "on workers", NULL},
                 (const int[]){-widest_name(self), 9, 9, 9, 10});
    append_stages_of_kind(text, self, RECORD_SOURCE);
    append_stage(text, self, "submitting", self->by_kind[RECORD_SUBMIT].ns, (total){0});
    append_stage(text, self, "transfers", self->transferring, (total){0});
    append_stage(text, self, "folds", self->by_kind[RECORD_MERGE].ns, (total){0});
    append_stages_of_kind(text, self, RECORD_SINK);
    append_stage(text, self, "checkpoint", self->by_kind[RECORD_CHECKPOINT].ns, (total){0});
}

char *vsp_trace_describe(const vsp_trace *trace)
{
    GString *text = g_string_new(NULL);

    append_diagnosis(text, trace);
    if (trace->spans->len) {
        append_times(text, trace);
        append_workers_time(text, trace);
    }
    if (trace->batches->len)
        append_stages(text, trace);
    if (trace_tasks(trace) || trace->by_kind[RECORD_FAILED].count) {
        append_devices(text, trace);
        append_factories(text, trace);
    }
    if (trace->traffic->len)
        append_transfers(text, trace);
    return g_string_free(text, false);
}
