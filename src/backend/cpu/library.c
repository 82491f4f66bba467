#include "backend/cpu/library.h"

#include "backend/cpu/sort.h"
#include "backend/kernels/numbers.h"
#include "backend/kernels/status.h"

G_STATIC_ASSERT(VSP_INT8 == 1 && VSP_UINT64 == 8 && (int)VSP_FLOAT == VSP_I_FLOAT && (int)VSP_DOUBLE == VSP_I_DOUBLE);

/* The column that an operation reads. */
typedef struct {
    const void *values;
    vsp_type type;
    const uint32_t *offsets;
    uint32_t events, rows;
} source;

/* Compiles `statement` for each type, with `type` as a constant. */
#define TYPE_CASE(code, statement)                                                                                     \
    case code: {                                                                                                       \
        const uint32_t type = code;                                                                                    \
        statement;                                                                                                     \
        break;                                                                                                         \
    }
#define FOR_TYPE(code, statement)                                                                                      \
    switch ((code) == VSP_REFERENCE ? VSP_UINT32 : (code)) {                                                           \
        TYPE_CASE(VSP_INT8, statement)                                                                                 \
        TYPE_CASE(VSP_UINT8, statement)                                                                                \
        TYPE_CASE(VSP_INT16, statement)                                                                                \
        TYPE_CASE(VSP_UINT16, statement)                                                                               \
        TYPE_CASE(VSP_INT32, statement)                                                                                \
        TYPE_CASE(VSP_UINT32, statement)                                                                               \
        TYPE_CASE(VSP_INT64, statement)                                                                                \
        TYPE_CASE(VSP_UINT64, statement)                                                                               \
        TYPE_CASE(VSP_FLOAT, statement)                                                                                \
        TYPE_CASE(VSP_DOUBLE, statement)                                                                               \
    default:                                                                                                           \
        break;                                                                                                         \
    }

VSP_I_INLINE uint64_t key_at(const source *from, uint32_t type, uint32_t row)
{
    return vsp_i_key(vsp_i_load(from->values, type, row), type);
}

/* Whether the sums of these rows only grow, and can't wrap round. */
VSP_I_INLINE bool are_counts(source from, uint32_t type, vsp_range rows)
{
    uint64_t any = 0;

    if (!vsp_i_is_wide_integer(type) && type % 2 == 0)
        return true;
    VSP_FOR_RANGE(i, rows)
        any |= vsp_i_load(from.values, type, i);
    return any >> 32 == 0;
}

/* Returns the last sum, which is the largest. */
VSP_I_INLINE uint64_t scan_counts(source from, uint32_t type, vsp_range rows, void *to, uint32_t size)
{
    uint64_t sum = 0, value = 0;

    VSP_FOR_RANGE(i, rows) {
        sum += value;
        value = vsp_i_load(from.values, type, i);
        vsp_i_store(to, size, i, sum);
    }
    return sum;
}

VSP_I_INLINE void add_up(cpu_task *task, const recipe_step *step, source from, uint32_t type, bool scanning)
{
    const layout *columns = task->replicas[step->library.to]->table->layout;
    const uint32_t size = columns->widths[step->library.to_column];
    const vsp_i_bounds bounds = vsp_i_bounds_of(type, columns->columns[step->library.to_column].type, size);
    void *to = cpu_column(task->replicas[step->library.to], step->library.to_column);

    for (uint32_t e = 0; e < from.events; e++) {
        uint64_t sum = 0, uppers = 0, excess = 0;
        vsp_range rows = vsp_between(from.offsets[e], from.offsets[e + 1]);
        if (scanning && are_counts(from, type, rows)) {
            sum = size == 4   ? scan_counts(from, type, rows, to, 4)
                  : size == 8 ? scan_counts(from, type, rows, to, 8)
                              : scan_counts(from, type, rows, to, size);
            excess = vsp_i_excess(bounds, type, sum, sum >> 32);
            rows.count = 0;
        }
        VSP_FOR_RANGE(i, rows) {
            uint64_t value = vsp_i_load(from.values, type, i);
            uint64_t upper = vsp_i_is_wide_integer(type) ? vsp_i_load(from.values, VSP_I_UPPER_HALF + type, i) : 0;
            if (scanning) {
                vsp_i_store(to, size, i, sum);
                excess |= vsp_i_excess(bounds, type, sum, uppers);
            }
            sum += value;
            uppers += upper;
        }
        if (!scanning) {
            vsp_i_store(to, size, e, sum);
            excess = vsp_i_excess(bounds, type, sum, uppers);
        }
        if (G_UNLIKELY(excess))
            vsp_i_fail(&task->call, e, "%s", scanning ? VSP_I_OVERFLOWS("SCAN") : VSP_I_OVERFLOWS("SUM"));
    }
}

VSP_I_INLINE void sum_reals(source from, uint32_t type, void *to)
{
    for (uint32_t e = 0; e < from.events; e++) {
        uint32_t top = 0, special = 0;
        int64_t sums[VSP_I_LIMBS] = {0};
        for (uint32_t i = from.offsets[e]; i < from.offsets[e + 1]; i++) {
            top = MAX(top, vsp_i_exponent(vsp_i_load(from.values, type, i), type));
            special |= vsp_i_special(vsp_i_load(from.values, type, i), type);
        }
        for (uint32_t i = from.offsets[e]; i < from.offsets[e + 1]; i++) {
            for (uint32_t limb = 0; limb < VSP_I_LIMBS; limb++)
                sums[limb] += vsp_i_limb(vsp_i_load(from.values, type, i), type, top, limb);
        }
        vsp_i_store(to, type == VSP_FLOAT ? 4 : 8, e, vsp_i_round_sum(sums, type, top, special));
    }
}

VSP_I_INLINE void pick(source from, uint32_t type, bool grouping, uint32_t *restrict order, uint32_t *restrict offsets)
{
    uint32_t count = offsets[0] = 0;

    for (uint32_t e = 0; e < from.events; e++) {
        uint64_t other = vsp_i_key(0, type);
        for (uint32_t first = from.offsets[e], end = from.offsets[e + 1], i = first; i < end; i++) {
            uint64_t key = key_at(&from, type, i);
            order[count] = i;
            count += key != other || (grouping && i == first);
            other = grouping ? key : other;
        }
        offsets[e + 1] = count;
    }
}

typedef struct {
    int32_t *keys;
    uint32_t *other_order;
    void *room;
} sorting;

/* Gives each key's distance from `base`, less 2^31. Returns whether 32 bits hold them all. */
VSP_I_INLINE bool narrow_keys(source from, uint32_t type, uint32_t count, uint64_t base, int32_t *restrict keys)
{
    uint64_t any = 0;

    for (size_t i = 0; i < count; i++) {
        uint64_t key = key_at(&from, type, i) - base;
        keys[i] = (int32_t)SORT_KEY(key);
        any |= key;
    }
    return !(any >> 32);
}

VSP_I_INLINE uint64_t least_key(source from, uint32_t type, uint32_t count)
{
    int64_t least = INT64_MAX;

    for (size_t i = 0; i < count; i++)
        least = MIN(least, (int64_t)(key_at(&from, type, i) ^ (uint64_t)INT64_MIN));
    return (uint64_t)least ^ (uint64_t)INT64_MIN;
}

/* Sorts by 32 bits at a time. Keys often lie near the first, which saves looking for the least. */
VSP_I_INLINE void sort_event(source from, uint32_t type, vsp_range rows, uint32_t *restrict order, sorting with)
{
    int32_t *restrict keys = with.keys;

    from.values = (const char *)from.values + rows.first * vsp_type_size(type);
    order += rows.first;

    uint64_t base = CLAMP(key_at(&from, type, 0), VSP_I_BIT(31), 0 - VSP_I_BIT(31)) - VSP_I_BIT(31);
    bool is_narrow = narrow_keys(from, type, rows.count, base, keys) ||
                     narrow_keys(from, type, rows.count, base = least_key(from, type, rows.count), keys);
    sort_keys(keys, rows.count, order, with.room);
    if (!is_narrow) {
        for (size_t i = 0; i < rows.count; i++)
            keys[i] = (int32_t)SORT_KEY((key_at(&from, type, order[i]) - base) >> 32);
        sort_keys(keys, rows.count, with.other_order, with.room);
        for (size_t i = 0; i < rows.count; i++)
            with.other_order[i] = order[with.other_order[i]];
        memcpy(order, with.other_order, rows.count * sizeof *order);
    }
    for (size_t i = 0; i < rows.count; i++)
        order[i] += rows.first;
}

VECTORS static void sort(cpu_task *task, source from, uint32_t *order)
{
    uint32_t longest = 0;

    for (uint32_t e = 0; e < from.events; e++)
        longest = MAX(longest, from.offsets[e + 1] - from.offsets[e]);

    sorting with = {vsp_i_temporary(&task->call, (longest + (size_t)SORT_SPARE_KEYS) * sizeof(int32_t)),
                    vsp_i_temporary(&task->call, longest * sizeof(uint32_t)),
                    vsp_i_temporary(&task->call, sort_room(longest))};
    for (uint32_t e = 0; with.keys && with.other_order && with.room && e < from.events; e++) {
        vsp_range rows = vsp_between(from.offsets[e], from.offsets[e + 1]);
        if (rows.count == 1)
            order[rows.first] = rows.first;
        else if (rows.count)
            FOR_TYPE(from.type, sort_event(from, type, rows, order, with))
    }
}

/* Rows outside the bins go last. */
VSP_I_INLINE void bin_event(source from, uint32_t type, vsp_range rows, vsp_range *bins, uint32_t count,
                            uint32_t *order)
{
    uint32_t outside = 0;

    memset(bins, 0, count * sizeof *bins);
    VSP_FOR_RANGE(i, rows) {
        uint64_t bin = vsp_i_load(from.values, type, i);
        if (bin < count)
            bins[bin].count++;
    }
    for (uint32_t bin = 0; bin < count; bin++) {
        uint32_t size = bins[bin].count;
        bins[bin] = (vsp_range){outside, 0};
        outside += size;
    }
    VSP_FOR_RANGE(i, rows) {
        uint64_t bin = vsp_i_load(from.values, type, i);
        order[rows.first + (bin < count ? bins[bin].first + bins[bin].count++ : outside++)] = i;
    }
}

static void bin(const replica *table, uint32_t column, source from, uint32_t *order)
{
    const uint32_t *offsets = cpu_offsets(table);
    vsp_range *bins = cpu_column(table, column);

    for (uint32_t e = 0; e < from.events; e++) {
        vsp_range rows = vsp_between(from.offsets[e], from.offsets[e + 1]);
        FOR_TYPE(from.type, bin_event(from, type, rows, bins + offsets[e], offsets[e + 1] - offsets[e], order))
    }
}

VSP_I_INLINE void gather_values(char *restrict to, const char *from, size_t width, const uint32_t *order, uint32_t rows)
{
#pragma GCC unroll 4
    for (size_t i = 0; i < rows; i++)
        memcpy(to + i * width, from + order[i] * width, width);
}

void cpu_pick_rows(void *to, const void *from, size_t width, const uint32_t *order, uint32_t rows)
{
    if (width == 1)
        gather_values(to, from, 1, order, rows);
    else if (width == 2)
        gather_values(to, from, 2, order, rows);
    else if (width == 4)
        gather_values(to, from, 4, order, rows);
    else if (width == 8)
        gather_values(to, from, 8, order, rows);
    else
        gather_values(to, from, width, order, rows);
}

VECTORS static void origins(const replica *to, column_copy copy, source from, const uint32_t *order)
{
    const uint32_t *offsets = cpu_offsets(to);
    void *column = cpu_column(to, copy.to);

    for (uint32_t e = 0; e < from.events; e++) {
        const uint32_t first = from.offsets[e];
        const size_t end = offsets[e + 1];
        for (size_t i = offsets[e]; copy.from == COPY_ORIGIN && i < end; i++)
            ((uint32_t *)column)[i] = order[i] - first;
        for (size_t i = offsets[e]; copy.from == COPY_RANGE && i < end; i++)
            ((vsp_range *)column)[i] =
                vsp_between(order[i] - first, (i + 1 < end ? order[i + 1] : from.offsets[e + 1]) - first);
    }
}

/* Finds the source row of each row of the result. */
static const uint32_t *find_order(cpu_task *task, const recipe_step *step, source from)
{
    size_t length = from.events + (size_t)1;
    uint32_t *order = vsp_i_temporary(&task->call, (from.rows + length) * sizeof *order);

    if (order && step->kind == STEP_SORT) {
        sort(task, from, order);
    } else if (order && step->kind == STEP_BIN) {
        bin(task->replicas[step->library.bins], step->library.to_column, from, order);
    } else if (order) {
        uint32_t *offsets = order + from.rows;
        if (step->kind == STEP_GROUP)
            FOR_TYPE(from.type, pick(from, type, true, order, offsets))
        else
            FOR_TYPE(from.type, pick(from, type, false, order, offsets))
        if (cpu_prepare(task, step->library.to, offsets[from.events]))
            memcpy(cpu_offsets(task->replicas[step->library.to]), offsets, length * sizeof *offsets);
    }
    return task->call.failed ? NULL : order;
}

static void rearrange(cpu_task *task, const recipe_step *step, source from)
{
    const uint32_t *order = find_order(task, step, from);
    const replica *to = task->replicas[step->library.to];

    for (guint i = 0; order && i < step->library.copies->len; i++) {
        column_copy copy = *AT(step->library.copies, column_copy, i);
        if (copy.from < 0) {
            origins(to, copy, from, order);
        } else {
            cpu_pick_rows(cpu_column(to, copy.to), cpu_column(task->replicas[step->library.from], (uint32_t)copy.from),
                          to->table->layout->widths[copy.to], order, to->table->rows);
        }
    }
}

void cpu_zero(const replica *table)
{
    const layout *columns = table->table->layout;

    for (uint32_t i = 0; i < columns->all_columns; i++)
        memset(cpu_column(table, i), 0, (size_t)table->table->rows * columns->widths[i]);
}

void cpu_library(cpu_task *task, const recipe_step *step)
{
    const replica *table = task->replicas[step->library.from], *to = task->replicas[step->library.to];
    source from = {cpu_column(table, step->library.from_column),
                   table->table->layout->columns[step->library.from_column].type, cpu_offsets(table),
                   task->work->events, table->table->rows};

    if (step->kind != STEP_SCAN && step->kind != STEP_SUM)
        rearrange(task, step, from);
    else if (from.type == VSP_FLOAT)
        sum_reals(from, VSP_FLOAT, cpu_column(to, step->library.to_column));
    else if (from.type == VSP_DOUBLE)
        sum_reals(from, VSP_DOUBLE, cpu_column(to, step->library.to_column));
    else if (step->kind == STEP_SCAN)
        FOR_TYPE(from.type, add_up(task, step, from, type, true))
    else
        FOR_TYPE(from.type, add_up(task, step, from, type, false))
}
