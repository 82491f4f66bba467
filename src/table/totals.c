#include "table/totals.h"

#include "base/value.h"

/* How an archive holds totals. */
enum {
    ALL_ZERO,
    WITH_WIDE_SUMS, /* the columns, in which each sum is a vsp_sum. Format 1 has this */
    AS_IN_MEMORY
};

struct fold_cells {
    int64_t *carries; /* for each word, how many times 2^64 an integer lacks. NULL while none has overflowed */
    wide_sums wides;
    uint64_t words[]; /* column by column. Each sum is a vsp_compact_sum */
};

bool totals_can_hold(const vsp_column *column)
{
    return column->type == VSP_INT64 || column->type == VSP_UINT64 || type_is_sum(column->type);
}

layout *totals_result_layout(const layout *columns, const char *name)
{
    layout *result = layout_new(name);

    for (uint32_t i = 0; i < columns->schema.count; i++) {
        vsp_column column = columns->columns[i];
        column.type = type_is_sum(column.type) ? VSP_DOUBLE : column.type;
        layout_add(result, &column, NULL);
    }
    return result;
}

static size_t cells_in(const totals *self, uint32_t column)
{
    return (size_t)self->rows * self->layout->columns[column].length;
}

static size_t words_before(const totals *self, uint32_t column)
{
    size_t words = 0;

    for (uint32_t i = 0; i < column; i++)
        words += cells_in(self, i) *
                 (type_is_sum(self->layout->columns[i].type) ? sizeof(vsp_compact_sum) / sizeof(uint64_t) : 1);
    return words;
}

size_t totals_bytes(const totals *self)
{
    return words_before(self, self->layout->all_columns) * sizeof(uint64_t);
}

static vsp_compact_sum *sums_of(const totals *self, uint32_t column)
{
    return (vsp_compact_sum *)(self->cells->words + words_before(self, column));
}

static bool make_cells(totals *self)
{
    return self->cells || (self->cells = g_try_malloc0(sizeof *self->cells + totals_bytes(self)));
}

void totals_clear(totals *self)
{
    if (self->cells) {
        g_free(self->cells->carries);
        g_free(self->cells->wides.at);
    }
    g_clear_pointer(&self->cells, g_free);
}

static bool add_carry(totals *self, size_t word, int64_t times)
{
    if (!self->cells->carries && !(self->cells->carries = g_try_malloc0(totals_bytes(self))))
        return false;
    self->cells->carries[word] = (int64_t)((uint64_t)self->cells->carries[word] + (uint64_t)times);
    return true;
}

/* Whether none of them is near overflowing, so that they can be added in vectors. */
VECTORS static bool are_small(const uint64_t *sums, const char *terms, size_t count, uint64_t raised)
{
    uint64_t any = 0;

    for (size_t k = 0; k < count; k++) {
        uint64_t term;
        memcpy(&term, terms + k * sizeof term, sizeof term);
        any |= (sums[k] + raised) | (term + raised);
    }
    return any >> 62 == 0;
}

static bool add_integers(totals *self, uint32_t column, const char *terms)
{
    const bool is_signed = self->layout->columns[column].type == VSP_INT64;
    const size_t first = words_before(self, column), count = cells_in(self, column);
    uint64_t *restrict sums = self->cells->words + first, term;
    const bool may_carry = !are_small(sums, terms, count, (uint64_t)is_signed << 61);

    for (size_t k = 0; may_carry && k < count; k++) {
        memcpy(&term, terms + k * sizeof term, sizeof term);
        int64_t times = vsp_i_carried(sums[k], term, is_signed, false);
        if (times && !add_carry(self, first + k, times))
            return false;
    }
    for (size_t k = 0; k < count; k++) {
        memcpy(&term, terms + k * sizeof term, sizeof term);
        sums[k] += term;
    }
    return true;
}

/* The values are of that type, and needn't be aligned. False if memory has run out. */
static bool add_column(totals *self, uint32_t column, vsp_type type, const char *values)
{
    vsp_compact_sum *sums = sums_of(self, column), compact;
    vsp_sum wide;

    if (!type_is_sum(type))
        return add_integers(self, column, values);
    for (size_t k = 0, count = cells_in(self, column); k < count; k++) {
        if (type == VSP_SUM) {
            exact_sum_add_wide(&sums[k], &self->cells->wides, memcpy(&wide, values + k * sizeof wide, sizeof wide));
            continue;
        }
        memcpy(&compact, values + k * sizeof compact, sizeof compact);
        if (compact.vsp_i_anchor)
            exact_sum_add_compact(&sums[k], &self->cells->wides, &compact);
    }
    return !self->cells->wides.short_of_memory;
}

static bool add_spill(totals *const *each, const spill *one)
{
    size_t cells = cells_in(*each, one->column), cell = one->cell % cells;
    totals *self = each[one->cell / cells];

    if (!type_is_sum(self->layout->columns[one->column].type))
        return add_carry(self, words_before(self, one->column) + cell, one->term.digits);
    exact_sum_add_term(sums_of(self, one->column) + cell, &self->cells->wides, one->term);
    return !self->cells->wides.short_of_memory;
}

bool totals_add(totals *const *each, const vsp_table *part, vsp_error **error)
{
    const layout *columns = part->layout;
    bool fine = true;

    for (uint32_t e = 0; fine && e < part->events; e++) {
        fine = make_cells(each[e]);
        for (uint32_t i = 0; fine && i < columns->schema.count; i++)
            fine = add_column(each[e], i, columns->columns[i].type,
                              (const char *)vsp_table_column(part, i) + (size_t)e * each[e]->rows * columns->widths[i]);
    }
    for (guint i = 0; fine && part->events && i < part_spills(part); i++)
        fine = add_spill(each, AT(part->spills, spill, i));
    return fine || table_out_of_memory(part, (*each)->rows, error);
}

static bool read_with_wide_sums(totals *self, archive *file)
{
    const layout *columns = self->layout;
    g_autoptr(layout) stored = layout_new(columns->schema.name);

    for (uint32_t i = 0; i < columns->all_columns; i++) {
        vsp_column column = columns->columns[i];
        column.type = type_is_sum(column.type) ? VSP_SUM : column.type;
        if (!layout_add(stored, &column, NULL))
            return false;
    }

    const char *values = archive_borrow(file, (uint64_t)self->rows * stored->row_bytes);
    bool fine = values && make_cells(self);
    for (uint32_t i = 0; fine && i < columns->schema.count; i++)
        fine = add_column(self, i, stored->columns[i].type, values + (size_t)self->rows * stored->before[i]);
    return fine;
}

/* `stored` has that column's compact sums, which name theirs among the `count` at `wides`. */
static bool add_stored_wides(totals *self, uint32_t column, const char *stored, const char *wides, uint32_t count)
{
    vsp_compact_sum *sums = sums_of(self, column), compact;
    vsp_sum wide;

    for (size_t k = 0; count && k < cells_in(self, column); k++) {
        memcpy(&compact, stored + k * sizeof compact, sizeof compact);
        if (compact.vsp_i_wide > count)
            return false;
        if (compact.vsp_i_wide)
            exact_sum_add_wide(&sums[k], &self->cells->wides,
                               memcpy(&wide, wides + (compact.vsp_i_wide - 1) * sizeof wide, sizeof wide));
    }
    return !self->cells->wides.short_of_memory;
}

/* Adds the members of another's fold_cells, which needn't be aligned. */
static bool add_cells(totals *self, const char *words, const char *carries, const char *wides, uint32_t count)
{
    bool fine = make_cells(self);

    for (uint32_t i = 0; fine && i < self->layout->schema.count; i++) {
        const char *values = words + words_before(self, i) * sizeof(uint64_t);
        vsp_type type = self->layout->columns[i].type;
        fine = type_is_sum(type)
                   ? add_column(self, i, VSP_COMPACT_SUM, values) && add_stored_wides(self, i, values, wides, count)
                   : add_column(self, i, type, values);
    }
    for (size_t k = 0, end = carries ? totals_bytes(self) / sizeof(int64_t) : 0; fine && k < end; k++) {
        int64_t times;
        memcpy(&times, carries + k * sizeof times, sizeof times);
        fine = !times || add_carry(self, k, times);
    }
    return fine;
}

bool totals_merge(totals *self, const totals *other)
{
    const struct fold_cells *from = other->cells;

    if (from && !self->cells && !from->carries && !from->wides.at) {
        self->cells = g_try_malloc(sizeof *from + totals_bytes(self));
        return self->cells && memcpy(self->cells, from, sizeof *from + totals_bytes(self));
    }
    return !from || add_cells(self, (const char *)from->words, (const char *)from->carries,
                              (const char *)from->wides.at, from->wides.count);
}

bool totals_subtract(totals *self, const totals *other)
{
    const struct fold_cells *from = other->cells;
    bool fine = !from || make_cells(self);

    for (uint32_t i = 0; from && fine && i < self->layout->schema.count; i++) {
        const bool is_signed = self->layout->columns[i].type == VSP_INT64;
        for (size_t k = words_before(self, i), end = k + cells_in(self, i); fine && k < end; k++) {
            const uint64_t word = self->cells->words[k], term = from->words[k];
            int64_t difference, times = from->carries ? -from->carries[k] : 0;
            if (is_signed ? __builtin_sub_overflow((int64_t)word, (int64_t)term, &difference) : word < term)
                times += is_signed && (int64_t)term < 0 ? 1 : -1;
            self->cells->words[k] = word - term;
            fine = !times || add_carry(self, k, times);
        }
    }
    return fine;
}

static bool read_as_in_memory(totals *self, archive *file)
{
    const char *words = archive_borrow(file, totals_bytes(self));
    const char *carries = archive_number(file, 0) ? archive_borrow(file, totals_bytes(self)) : NULL;
    uint32_t count = archive_count(file, 0);
    const char *wides = archive_borrow(file, (uint64_t)count * sizeof(vsp_sum));

    return wides && add_cells(self, words, carries, wides, count);
}

void totals_archive(totals *self, archive *file)
{
    uint64_t form = archive_number(file, self->cells ? AS_IN_MEMORY : ALL_ZERO);

    if (archive_reads(file) ? form == ALL_ZERO : !self->cells)
        return;
    if (archive_reads(file)) {
        if (!(form == WITH_WIDE_SUMS ? read_with_wide_sums : read_as_in_memory)(self, file))
            file->broken = true;
        return;
    }
    archive_bytes(file, self->cells->words, totals_bytes(self));
    if (archive_number(file, self->cells->carries != NULL))
        archive_bytes(file, self->cells->carries, totals_bytes(self));
    if (archive_count(file, self->cells->wides.count))
        archive_bytes(file, self->cells->wides.at, self->cells->wides.count * sizeof(vsp_sum));
}

double totals_round(const totals *self, uint32_t column, uint64_t cell)
{
    return exact_sum_round(sums_of(self, column) + cell, &self->cells->wides);
}

static bool check_range(const totals *self, uint32_t index, vsp_error **error)
{
    const vsp_column *column = &self->layout->columns[index];
    size_t first = words_before(self, index);

    for (size_t k = 0; self->cells->carries && k < cells_in(self, index); k++) {
        if (!self->cells->carries[first + k])
            continue;
        double sum = value_as_real(column->type, &self->cells->words[first + k]) +
                     0x1p64 * (double)self->cells->carries[first + k];
        g_autofree char *element = column->length > 1 ? g_strdup_printf("[%zu]", k % column->length) : g_strdup("");
        return vsp_error_set(error, VSP_ERROR_DATA,
                             "the fold \"%s\" overflows: row %zu of \"%s%s\" adds up to %g, which doesn't fit %s_t. "
                             "Subtract an offset from its terms, or add them to a vsp_sum.",
                             self->layout->schema.name, k / column->length, column->name, element, sum,
                             vsp_type_name(column->type));
    }
    return true;
}

/* The sum whose rounding error that column takes up, or -1. */
static int find_rounded(const layout *columns, uint32_t index)
{
    static const char prefix[] = "vsp_rest_";
    const vsp_column *rest = &columns->columns[index];
    int found = g_str_has_prefix(rest->name, prefix) ? layout_find(columns, rest->name + strlen(prefix)) : -1;

    return found >= 0 && type_is_sum(columns->columns[found].type) && columns->columns[found].length == rest->length
               ? found
               : -1;
}

static void write_sums(const totals *self, uint32_t column, double *to)
{
    const int rounded = find_rounded(self->layout, column);
    const vsp_compact_sum *sums = sums_of(self, column),
                          *others = rounded < 0 ? NULL : sums_of(self, (uint32_t)rounded);

    for (size_t k = 0, count = cells_in(self, column); k < count; k++) {
        to[k] = exact_sum_round(&sums[k], &self->cells->wides);
        if (others)
            to[k] += exact_sum_rest(&others[k], &self->cells->wides);
    }
}

bool totals_write(const totals *self, vsp_table *to, vsp_error **error)
{
    const layout *columns = self->layout;
    void **values = g_newa(void *, columns->schema.count + 1);

    if (!vsp_table_append(to, self->rows, values, error))
        return false;
    for (uint32_t i = 0; i < columns->schema.count; i++) {
        size_t count = cells_in(self, i);
        if (!self->cells) {
            memset(values[i], 0, count * sizeof(int64_t));
        } else if (type_is_sum(columns->columns[i].type)) {
            write_sums(self, i, values[i]);
        } else if (check_range(self, i, error)) {
            memcpy(values[i], self->cells->words + words_before(self, i), count * sizeof(int64_t));
        } else {
            return false;
        }
    }
    return true;
}
