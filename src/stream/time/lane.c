#include "stream/time/lane.h"

#include <inttypes.h>

#include "base/value.h"

#define LAYOUT(source, index) ((const layout *)(source)->layouts->pdata[index])

static void ask_for_columns(GArray *wanted, const char *name, const vsp_schema *columns, unsigned how)
{
    for (const vsp_column *one = columns->columns; one < columns->columns + columns->count; one++) {
        if (!g_str_equal(one->name, ALIGNED_COLUMN))
            wanted_tables_add(wanted, name, &(vsp_schema){NULL, one, 1}, how);
    }
}

/* Adds what the job wants of the table by any of its names, under the name that its source has for it. */
static void gather_wants(GArray *to, const vsp_source *whole, const timed_table *table)
{
    const char *const names[] = {table->name, table->stem, table->wide, table->wide_stem, "*"};

    wanted_tables_add(to, table->own, &(vsp_schema){0}, 0);
    for (size_t i = 0; i < G_N_ELEMENTS(names); i++) {
        const wanted_table *wanted = wanted_tables_find(whole->wanted, names[i]);
        if (!wanted)
            continue;
        ask_for_columns(to, table->own, &wanted->typed->schema, 0);
        ask_for_columns(to, table->own, &wanted->layout->schema, WANT_ANY_NUMBERS);
        for (guint k = 0; k < wanted->indexed->len; k++)
            wanted_tables_add_indexed(to, table->own, wanted->indexed->pdata[k]);
        if (wanted->whole)
            wanted_tables_add_written(to, table->own, wanted->written, 0);
    }
}

void lane_ask(vsp_source *source, const timed_table *table)
{
    gather_wants(source->wanted, source->whole, table);
    wanted_tables_add(source->wanted, table->own, &(vsp_schema){NULL, &(vsp_column){table->column, VSP_DOUBLE, 1}, 1},
                      WANT_ANY_NUMBERS);
}

/* A source that names its tables by itself needs no name in the job: the first that has the column is taken. */
static bool find_table(time_lane *self, vsp_error **error)
{
    const vsp_source *source = self->source;
    g_autoptr(GPtrArray) names = g_ptr_array_new();
    int found = -1;

    for (guint i = 0; i < source->layouts->len; i++) {
        const vsp_schema *own = &LAYOUT(source, i)->schema;
        g_ptr_array_add(names, (char *)own->name);
        if (g_str_equal(own->name, self->table.own) ||
            (found < 0 && !self->table.is_named && vsp_schema_find(own, self->table.column) >= 0))
            found = (int)i;
    }
    self->index = (guint)found;
    if (found >= 0)
        return true;

    g_autofree char *hint = suggest(self->table.own, names, "It gives");
    return vsp_param_refuse(source->params, "join_time", error, "%s gives no table \"%s\" with a column \"%s\".%s",
                            source_origin(source), self->table.own, self->table.column, hint);
}

static bool find_time_column(time_lane *self, vsp_error **error)
{
    const vsp_schema *own = &LAYOUT(self->source, self->index)->schema;
    const int found = vsp_schema_find(own, self->table.column), clash = vsp_schema_find(own, ALIGNED_COLUMN);
    g_autofree char *columns = schema_describe(own);

    self->time_column = (uint32_t)found;
    if (found < 0 || own->columns[found].length != 1 || own->columns[found].type > VSP_DOUBLE)
        return vsp_param_refuse(self->source->params, "join_time", error,
                                "%s has no column \"%s\" of one number in its table \"%s\", whose columns are (%s).",
                                source_origin(self->source), self->table.column, own->name, columns);
    return clash < 0 || clash == found ||
           vsp_param_refuse(self->source->params, "join_time", error,
                            "%s has a column \"" ALIGNED_COLUMN "\", which would be lost. Join by that one.",
                            source_origin(self->source));
}

/* References are left out, since they count within the input's own events. A table that lacks a wanted column keeps
 * all, so that planning can list them. */
static bool choose_columns(time_lane *self, vsp_error **error)
{
    const vsp_schema *own = &LAYOUT(self->source, self->index)->schema;
    g_autoptr(GArray) wants = wanted_tables_new();
    bool lacks = false;

    gather_wants(wants, self->source->whole, &self->table);

    const wanted_table *wanted = AT(wants, wanted_table, 0);
    for (uint32_t c = 0; c < wanted->layout->schema.count; c++)
        lacks |= vsp_schema_find(own, wanted->layout->columns[c].name) < 0;
    for (uint32_t c = 0; c < own->count; c++) {
        const vsp_column *one = &own->columns[c];
        if (one->type == VSP_REFERENCE || one->type == VSP_RANGE || g_str_equal(one->name, ALIGNED_COLUMN) ||
            !(lacks || layout_find(wanted->layout, one->name) >= 0 ||
              vsp_source_is_column_written(self->source, self->table.own, one->name) ||
              g_ptr_array_find_with_equal_func(wanted->indexed, one->name, g_str_equal, NULL)))
            continue;
        if (!layout_add(self->layout, one, error))
            return false;
        g_array_append_val(self->kept, c);
    }
    return layout_add(self->layout, &(vsp_column){ALIGNED_COLUMN, VSP_INT64, 1}, error);
}

/* A key has one value for all the section's files, or one for each that is joined. Leaves `value` if it has none. */
static bool pick_value(const vsp_source *source, const char *key, void *value, vsp_error **error)
{
    const param *given = params_find(source->params, key);
    const size_t size = vsp_type_size(given->item->type), inputs = source->numbered ? g_strv_length(source->files) : 1;

    if (given->count > 1 && given->count != inputs)
        return vsp_param_refuse(source->params, key, error, "there are %u values for %zu input%s.", given->count,
                                inputs, inputs > 1 ? "s" : ". With `join = true` each file is one");
    if (given->count)
        memcpy(value, (const char *)given->values + (given->count > 1 ? source->first_file : 0) * size, size);
    return true;
}

static bool read_keys(time_lane *self, vsp_error **error)
{
    const vsp_source *source = self->source;
    g_autofree char *column = g_strconcat(LAYOUT(source, self->index)->schema.name, ".", self->table.column, NULL);
    const int64_t *stated = g_hash_table_lookup(source->units, column);
    double unit = stated ? (double)*stated : 1, lateness = 0;
    int64_t offset = 0;

    if (!pick_value(source, "unit_ns", &unit, error) || !pick_value(source, "offset_ns", &offset, error))
        return false;
    if (!clock_init(&self->clock, unit, offset))
        return vsp_param_refuse(source->params, "unit_ns", error, "it must be from 1e-9 to %g.", LONGEST_NS);
    if (params_find(source->params, "late_ns")->item->type == VSP_DOUBLE &&
        !pick_value(source, "late_ns", &lateness, error))
        return false;
    if (!(lateness >= 0 && lateness <= LONGEST_NS))
        return vsp_param_refuse(source->params, "late_ns", error, "it must be from 0 to %g.", LONGEST_NS);
    self->lateness = source->tells_time ? -1 : (int64_t)ceil(lateness);
    self->skips_late = !g_ascii_strcasecmp(vsp_param_text(source->params, "on_late"), "skip");
    return true;
}

bool lane_init(time_lane *self, vsp_source *source, const timed_table *table, vsp_error **error)
{
    *self = (time_lane){source, *table, .layout = layout_new(table->name),
                        .kept = g_array_new(false, false, sizeof(uint32_t))};
    self->waiting = block_new(self->layout);
    lane_restart(self);
    return find_table(self, error) && find_time_column(self, error) && choose_columns(self, error) &&
           read_keys(self, error);
}

void lane_clear(time_lane *self)
{
    block_free(self->waiting);
    layout_free(self->layout);
    g_clear_pointer(&self->kept, g_array_unref);
}

void lane_restart(time_lane *self)
{
    self->latest = self->reached = -FARTHEST_NS;
    self->is_in_order = true;
}

/* Takes note of the times up to the first that is too late, and returns how many those are. */
static uint32_t follow_times(time_lane *self, const int64_t *times, uint32_t count)
{
    const int64_t reached = self->reached;
    const uint64_t allowed = (uint64_t)self->lateness;
    int64_t latest = self->latest;
    uint64_t disorder = 0;
    uint32_t i = 0;

    for (; i < count && times[i] >= reached; i++) {
        const int64_t next = MAX(latest, times[i]);
        const uint64_t behind = (uint64_t)(next - times[i]);
        if (behind > allowed)
            break;
        disorder |= behind;
        latest = next;
    }
    self->latest = latest;
    self->is_in_order &= !disorder;
    if (self->lateness >= 0)
        self->reached = MAX(reached, latest - self->lateness);
    return i;
}

static bool refuse_time(const time_lane *self, const void *value, uint64_t row, vsp_error **error)
{
    char text[VALUE_TEXT_MAX + 1];

    *value_format(text, LAYOUT(self->source, self->index)->columns[self->time_column].type, value) = 0;
    return vsp_error_set(error, VSP_ERROR_DATA,
                         "%s: row %" PRIu64 " of \"%s\" has %s = %s, which is no time within 2^62 ns of 0.",
                         source_origin(self->source), row, self->table.name, self->table.column, text);
}

static bool pass_over_late_row(time_lane *self, int64_t time, vsp_error **error)
{
    const char *section = self->source->params->section->name;
    const int64_t late = (self->lateness < 0 ? self->reached : self->latest) - time;
    const uint64_t row = ++self->rows_of_file;

    if (self->skips_late) {
        vsp_source_count(self->source, "late_rows", 1,
                         "%s: row %" PRIu64 " of \"%s\" comes later than %s.late_ns allows. Such rows are left out, "
                         "and counted.",
                         source_origin(self->source), row, self->table.name, section);
        return true;
    }
    if (self->lateness < 0)
        return vsp_error_set(error, VSP_ERROR_DATA,
                             "%s: row %" PRIu64 " of \"%s\" is %" PRId64 " ns before a time that its source has "
                             "passed. Raise %s.late_ns, or give a clock that starts again a run of its own.",
                             source_origin(self->source), row, self->table.name, late, section);
    return vsp_error_set(error, VSP_ERROR_DATA,
                         "%s: row %" PRIu64 " of \"%s\" comes %" PRId64 " ns late, and %s.late_ns allows %" PRId64
                         ". Raise that, or give a clock that starts again a run of its own.",
                         source_origin(self->source), row, self->table.name, late, section, self->lateness);
}

bool lane_add(time_lane *self, const void *const *columns, uint32_t first, uint32_t rows, vsp_error **error)
{
    const layout *own = LAYOUT(self->source, self->index);
    const size_t width = own->widths[self->time_column];
    time_block *to = self->waiting;

    if (!rows)
        return true;
    if (self->file != self->source->file)
        self->rows_of_file = 0;
    self->file = self->source->file;
    if (!block_reserve(to, rows, error))
        return false;

    const char *values = (const char *)columns[self->time_column] + first * width;
    int64_t *times = block_times(to) + to->rows;
    const uint64_t rows_before = self->rows_of_file;
    const uint32_t valid =
        (uint32_t)clock_align(&self->clock, own->columns[self->time_column].type, values, rows, times);
    for (uint32_t done = 0; done < valid; done++) {
        const uint32_t timely = follow_times(self, times + done, valid - done);
        for (guint c = 0; c < self->kept->len; c++) {
            const uint32_t from = *AT(self->kept, uint32_t, c);
            block_fill(to, c, (const char *)columns[from] + (size_t)(first + done) * own->widths[from], timely);
        }
        if (times + done != block_times(to) + to->rows)
            memmove(block_times(to) + to->rows, times + done, timely * sizeof *times);
        to->rows += timely;
        self->rows_of_file += timely;
        done += timely;
        if (done < valid && !pass_over_late_row(self, times[done], error))
            return false;
    }
    return valid == rows || refuse_time(self, values + valid * width, rows_before + valid + 1, error);
}

void lane_reach(time_lane *self, double time)
{
    int64_t aligned;

    if (clock_align(&self->clock, VSP_DOUBLE, &time, 1, &aligned))
        self->reached = MAX(self->reached, aligned);
}

/* Rows that are held over are sorted and copied again, so at least as many new ones must share that work. */
bool lane_is_due(const time_lane *self)
{
    return self->waiting->rows - self->held_over >= MAX(self->held_over, ROWS_A_BLOCK);
}

bool lane_release(time_lane *self, int64_t time, time_block **ready, vsp_error **error)
{
    time_block *all = self->waiting;
    const bool is_busy = lane_is_due(self);

    *ready = NULL;
    self->held_over = all->rows;
    if (!all->rows || (!self->is_in_order && !block_sort(all, error)))
        return !all->rows;
    self->is_in_order = true;

    const uint32_t count = block_find(all, 0, time);
    if (!count)
        return true;

    time_block *rest = block_new(self->layout);
    if (!block_reserve(rest, all->rows - count + (is_busy ? ROWS_A_BLOCK : 0), error) ||
        !block_add_rest(rest, all, count, error)) {
        block_free(rest);
        return false;
    }
    self->waiting = rest;
    self->held_over = rest->rows;
    all->rows = count;
    *ready = all;
    return true;
}
