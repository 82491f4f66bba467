/* Carrying a table over to other events, and a column over to doubles, on the CPU. */
#include "backend/cpu/library.h"

#include <vesper/define.h>

#include "backend/kernels/numbers.h"
#include "backend/kernels/status.h"
#include "base/value.h"
#include "recipe/uses.h"

typedef struct {
    uint32_t event; /* in the table that is read, or VSP_NONE */
    vsp_range rows;
} origin;

static const uint32_t *map_column(const cpu_task *task, int map, uint32_t column)
{
    return map == NO_TABLE ? NULL : cpu_column(task->replicas[map], column);
}

/* Returns the rows of all events together. */
static uint64_t find_origins(cpu_task *task, const library_step *step, origin *origins)
{
    const replica *from = task->replicas[step->from];
    const uint32_t *offsets = cpu_offsets(from), *has = map_column(task, step->from_map, MAP_EVENT);
    const uint32_t *wanted = map_column(task, step->to_map, step->bins == NO_TABLE ? MAP_EVENT : MAP_PARENT);
    const vsp_range *ranges = step->bins == NO_TABLE ? NULL : cpu_column(task->replicas[step->bins], step->from_column);
    uint32_t next = 0, events = from->table->events;
    uint64_t total = 0;

    for (uint32_t e = 0; e < task->work->events; e++) {
        uint32_t event = wanted ? wanted[e] : e;
        while (has && next < events && has[next] < event)
            next++;
        if (has)
            event = next < events && has[next] == event ? next : VSP_NONE;
        vsp_range rows = event == VSP_NONE ? (vsp_range){0} : vsp_between(offsets[event], offsets[event + 1]);
        if (ranges && ranges[e].count && (uint64_t)ranges[e].first + ranges[e].count > rows.count)
            vsp_i_fail(&task->call, e, VSP_I_RANGE_OUTSIDE);
        origins[e] = (origin){event, ranges ? (vsp_range){rows.first + ranges[e].first, ranges[e].count} : rows};
        total += origins[e].rows.count;
    }
    return total;
}

/* Events that follow one another are copied as one. */
static void copy_rows(char *to, const char *from, size_t width, const origin *origins, uint32_t events)
{
    for (uint32_t e = 0; e < events;) {
        vsp_range rows = origins[e++].rows;
        while (e < events && (!origins[e].rows.count || origins[e].rows.first == rows.first + rows.count))
            rows.count += origins[e++].rows.count;
        if (rows.count)
            memcpy(to, from + rows.first * width, rows.count * width);
        to += rows.count * width;
    }
}

void cpu_gather(cpu_task *task, const library_step *step)
{
    const replica *from = task->replicas[step->from], *to = task->replicas[step->to];
    uint32_t events = task->work->events;
    origin *origins = vsp_i_temporary(&task->call, events * sizeof *origins);
    uint64_t rows = origins ? find_origins(task, step, origins) : 0;

    if (!origins || task->call.failed || !cpu_prepare(task, step->to, rows))
        return;

    uint32_t *offsets = cpu_offsets(to);
    offsets[0] = 0;
    for (uint32_t e = 0; e < events; e++)
        offsets[e + 1] = offsets[e] + origins[e].rows.count;
    for (guint i = 0; i < step->copies->len; i++) {
        column_copy copy = *AT(step->copies, column_copy, i);
        copy_rows(cpu_column(to, copy.to), cpu_column(from, (uint32_t)copy.from), to->table->layout->widths[copy.to],
                  origins, events);
    }

    void **objects = to->table->layout->object_type ? table_make_objects(to->table, NULL) : NULL;
    for (uint32_t e = 0; objects && e < events; e++)
        objects[e] = origins[e].event == VSP_NONE ? NULL : from->table->objects[origins[e].event];
}

#define CONVERT(code, type)                                                                                            \
    case code:                                                                                                         \
        for (size_t i = 0; i < rows; i++)                                                                              \
            to[i * to_stride] = (double)((const type *)values)[i * stride + element];                                  \
        break;

VSP_I_INLINE void convert(double *restrict to, size_t to_stride, const void *values, vsp_type type, size_t stride,
                          size_t element, size_t rows)
{
    switch (type) {
        CONVERT(VSP_INT8, int8_t)
        CONVERT(VSP_UINT8, uint8_t)
        CONVERT(VSP_INT16, int16_t)
        CONVERT(VSP_UINT16, uint16_t)
        CONVERT(VSP_INT32, int32_t)
        CONVERT(VSP_UINT32, uint32_t)
        CONVERT(VSP_INT64, int64_t)
        CONVERT(VSP_UINT64, uint64_t)
        CONVERT(VSP_FLOAT, float)
        CONVERT(VSP_DOUBLE, double)
    default:
        break;
    }
}

VECTORS static void convert_all(double *restrict to, const void *values, vsp_type type, size_t count)
{
    convert(to, 1, values, type, 1, 0, count);
}

static void convert_texts(double *to, const vsp_text *texts, size_t stride, const char *const *categories, size_t rows)
{
    g_autoptr(GHashTable) indexes = g_hash_table_new(g_str_hash, g_str_equal);
    guint count = 0;

    for (; categories[count]; count++)
        g_hash_table_insert(indexes, (char *)categories[count], GUINT_TO_POINTER(count + 1));
    for (size_t i = 0; i < rows; i++) {
        const char *text = texts[i * stride].chars;
        guint found = GPOINTER_TO_UINT(g_hash_table_lookup(indexes, text ? text : ""));
        to[i] = found ? found - 1 : count;
    }
}

/* Whether a column of 64-bit integers has none beyond 2^53. */
VECTORS static bool are_all_small(const uint64_t *values, size_t count, bool is_signed)
{
    uint64_t any = 0, raised = is_signed ? VSP_I_BIT(52) : 0;

    for (size_t i = 0; i < count; i++)
        any |= values[i] + raised;
    return any < VSP_I_BIT(53);
}

/* Finds what each 64-bit integer has beyond its double. That goes into the table's second column; if there is none, a
 * rest other than 0 fails the task. */
static void find_rests(cpu_task *task, const library_step *step)
{
    const replica *from = task->replicas[step->from], *to = task->replicas[step->to];
    const vsp_column *column = &from->table->layout->columns[step->from_column];
    const uint64_t *values = cpu_column(from, step->from_column);
    const double *nearest = cpu_column(to, 0);
    float *rests = to->table->layout->all_columns > 1 ? cpu_column(to, 1) : NULL;
    bool is_signed = column->type == VSP_INT64;
    size_t rows = from->table->rows;

    if ((!is_signed && column->type != VSP_UINT64) || are_all_small(values, rows * column->length, is_signed)) {
        /* The rests of real numbers are NaN, which a float with all bits set is. */
        if (rests)
            memset(rests, type_is_real(column->type) ? 0xff : 0, rows * sizeof *rests);
        return;
    }
    for (size_t i = 0; i < rows && !task->call.failed; i++) {
        double rest = 0;
        for (uint32_t k = 0; k < step->elements && rest == 0; k++)
            rest = vsp_i_rest(values[i * column->length + step->element + k], is_signed,
                              nearest[i * TABLE_OF(task->recipe, step->to)->scale + step->place + k]);
        if (rests) {
            rests[i] = (float)rest;
        } else if (rest != 0) {
            work_refuse_rounding(task->work, task->recipe, step,
                                 vsp_i_search(cpu_offsets(from), 0, task->work->events, (uint32_t)i));
            task->call.failed = 1;
        }
    }
}

vsp_numbers vsp_call_numbers(const vsp_call *call, const char *name, uint32_t index)
{
    const cpu_task *task = (const cpu_task *)call;
    const int table = recipe_find(task->recipe, name);

    for (guint i = 0; i < STEP_COUNT(task->recipe); i++) {
        const library_step *step = &STEP_OF(task->recipe, i)->library;
        if (STEP_OF(task->recipe, i)->kind != STEP_CONVERT || step->to != table ||
            index - step->place >= step->elements)
            continue;

        const replica *from = task->replicas[step->from];
        const vsp_column *column = &from->table->layout->columns[step->from_column];
        const uint32_t skipped = index - step->place;
        const char *values = cpu_column(from, step->from_column);
        return (vsp_numbers){values + (step->element + skipped) * vsp_type_size(column->type), column->type,
                             step->elements - skipped, column->length, cpu_offsets(from)};
    }
    return (vsp_numbers){0};
}

/* Whether anything comes to read the table that the recipe's first steps convert into. */
static bool is_wanted(const recipe *steps, int table)
{
    const recipe_step *last = STEP_OF(steps, 0);

    while (last + 1 < STEP_OF(steps, STEP_COUNT(steps)) && (last[1].kind == STEP_SHAPE || last[1].kind == STEP_CONVERT))
        last++;
    return TABLE_OF(steps, table)->port != NO_PORT || recipe_uses_later(steps, last, table);
}

void cpu_convert(cpu_task *task, const library_step *step)
{
    const replica *from = task->replicas[step->from];
    const vsp_column *column = &from->table->layout->columns[step->from_column];
    const void *values = cpu_column(from, step->from_column);
    double *restrict to = cpu_column(task->replicas[step->to], 0);
    const size_t rows = from->table->rows, scale = TABLE_OF(task->recipe, step->to)->scale;

    if (!is_wanted(task->recipe, step->to))
        return;
    if (step->categories) {
        convert_texts(to, (const vsp_text *)values + step->element, column->length, step->categories, rows);
    } else if (step->elements == column->length && step->elements == scale) {
        convert_all(to, values, column->type, rows * scale);
    } else {
        for (uint32_t k = 0; k < step->elements; k++)
            convert(to + step->place + k, scale, values, column->type, column->length, step->element + k, rows);
    }
    find_rests(task, step);
}
