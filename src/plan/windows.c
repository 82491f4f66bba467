/* The rows of each timed table that lie within the window of each unfolded event. */
#include "plan/wiring.h"

#include "backend/cpu/cpu.h"
#include "job/timed.h"
#include "plan/inserted.h"
#include "plan/scopes.h"

enum {
    ROWS_AT_ONCE = 8
};

/* The tables of the factory that cuts one, and the columns that it reads. */
typedef struct {
    int rows, slices, windows, map, made;
    uint32_t times, first, last;
    int64_t length, overlap;
} cutting;

/* The first of those rows that isn't before that time. It is mostly near, and counting mispredicts no branch. */
static inline uint32_t find_row(const int64_t *times, uint32_t from, uint32_t end, int64_t time)
{
    if (end - from >= ROWS_AT_ONCE && times[from + ROWS_AT_ONCE - 1] >= time) {
        uint32_t earlier = 0;
        for (size_t i = 0; i < ROWS_AT_ONCE; i++)
            earlier += times[from + i] < time;
        return from + earlier;
    }

    size_t step = ROWS_AT_ONCE;
    for (; from + step <= end && times[from + step - 1] < time; step *= 2)
        from += (uint32_t)step;
    while (step /= 2)
        from += from + step <= end && times[from + step - 1] < time ? (uint32_t)step : 0;
    return from;
}

/* Returns the rows of all events together. */
VECTORS static uint64_t find_ranges(cpu_task *task, const cutting *self, vsp_range *ranges)
{
    const int64_t *times = cpu_column(task->replicas[self->rows], self->times);
    const int64_t *firsts = cpu_column(task->replicas[self->windows], self->first);
    const int64_t *lasts = cpu_column(task->replicas[self->windows], self->last);
    const uint32_t *offsets = cpu_offsets(task->replicas[self->rows]);
    const uint32_t *slices = cpu_column(task->replicas[self->map], MAP_PARENT);
    int64_t start = 0;
    uint64_t total = 0;

    for (uint32_t e = 0, from = 0; e < task->work->events; e++) {
        const uint32_t slice = slices[e];
        if (!e || slice != slices[e - 1] || firsts[e] < firsts[e - 1]) {
            from = offsets[slice];
            start = event_id_at(task->replicas[self->slices]->table, slice).time;
        }
        if (firsts[e] < start - self->overlap || lasts[e] >= start + self->length + self->overlap) {
            vsp_i_fail(&task->call, e, "its window reaches beyond its slice's overlap. Raise job.overlap_ns.");
            return 0;
        }
        from = find_row(times, from, offsets[slice + 1], firsts[e]);
        ranges[e] = vsp_between(from, find_row(times, from, offsets[slice + 1], lasts[e] + 1));
        total += ranges[e].count;
    }
    return total;
}

/* Most ranges are short, so whole groups of numbers are written, and the next range writes over the spare ones. */
VECTORS static void list_rows(const vsp_range *ranges, uint32_t events, uint32_t *restrict offsets,
                              uint32_t *restrict rows)
{
    offsets[0] = 0;
    for (uint32_t e = 0, used = 0; e < events; offsets[++e] = used) {
        const vsp_range range = ranges[e];
        uint32_t done = 0;
        do {
            for (size_t i = 0; i < ROWS_AT_ONCE; i++)
                rows[used + done + i] = range.first + done + (uint32_t)i;
        } while ((done += ROWS_AT_ONCE) < range.count);
        used += range.count;
    }
}

static void cut_windows(cpu_task *task, const void *data)
{
    const cutting *self = data;
    const replica *from = task->replicas[self->rows], *to = task->replicas[self->made];
    const layout *columns = to->table->layout;
    vsp_range *ranges = vsp_i_temporary(&task->call, task->work->events * sizeof *ranges);
    const uint64_t total = ranges ? find_ranges(task, self, ranges) : 0;

    if (!ranges || task->call.failed || !cpu_prepare(task, self->made, total))
        return;

    uint32_t *rows = vsp_i_temporary(&task->call, (total + ROWS_AT_ONCE) * sizeof *rows);
    if (!rows)
        return;
    list_rows(ranges, task->work->events, cpu_offsets(to), rows);
    for (uint32_t c = 0; c < columns->all_columns; c++) {
        const int own = layout_find(from->table->layout, columns->columns[c].name);
        cpu_pick_rows(cpu_column(to, c), cpu_column(from, (uint32_t)own), columns->widths[c], rows, (uint32_t)total);
    }
}

static bool find_edge(draft *self, const factory *maker, const plan_table *windows, const char *name, uint32_t *index)
{
    const int found = vsp_schema_find(&windows->layout->schema, name);

    *index = (uint32_t)found;
    return (found >= 0 && windows->layout->columns[found].type == VSP_INT64 &&
            windows->layout->columns[found].length == 1) ||
           factory_refuse(maker, self->error, "the column \"%s\" of what it unfolds must be one int64.", name);
}

static int64_t property(const draft *self, const char *name)
{
    return (int64_t) * (const double *)g_hash_table_lookup(self->plan->source.properties, name);
}

bool wire_windows(draft *self, const factory *maker, const declaration *made)
{
    g_autoptr(GArray) tables = factory_windows(maker->declared, made, self->plan->job);
    const plan_table *windows = g_hash_table_lookup(self->tables, made->bound[0]);
    const scope *slices = maker->scope->level;

    for (guint i = 0; i < tables->len; i++) {
        const char *name = AT(tables, window_table, i)->name;
        const plan_table *rows =
            scope_bring(self, g_hash_table_lookup(self->tables, factory_timed_list(maker->declared)->bound[i]), slices);
        cutting one = {.times = (uint32_t)layout_find(rows->layout, ALIGNED_COLUMN),
                       .length = property(self, "slice_ns"),
                       .overlap = property(self, "overlap_ns")};
        if (!find_edge(self, maker, windows, "first_ns", &one.first) ||
            !find_edge(self, maker, windows, "last_ns", &one.last))
            return false;

        factory *cutter = inserted_new(self->plan, "window", name, windows->scope);
        one.rows = inserted_read(cutter, rows);
        one.slices = inserted_read(cutter, slices->events);
        one.windows = inserted_read(cutter, windows);
        one.map = inserted_read(cutter, windows->scope->map);
        one.made = inserted_make(self->plan, cutter, layout_from(name, &rows->layout->schema, NULL), windows->scope);
        inserted_call(cutter, cut_windows, g_memdup2(&one, sizeof one), g_free);
        draft_name(self, name, PORT(cutter, one.made));
    }
    return true;
}

bool windows_add_joined(const draft *self, const char *stem, GPtrArray *names)
{
    const declared_factory *maker = g_hash_table_lookup(self->order->makers, stem);
    const guint before = names->len;

    for (guint i = 0; maker && i < maker->declarations->len; i++) {
        g_autoptr(GArray) tables = factory_windows(maker, DECLARATION(maker, i), self->plan->job);
        for (guint k = 0; k < tables->len; k++) {
            if (g_str_equal(AT(tables, window_table, k)->stem, stem))
                list_add(names, AT(tables, window_table, k)->name);
        }
    }
    return names->len > before;
}
