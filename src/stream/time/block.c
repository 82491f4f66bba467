#include "stream/time/block.h"

#include "backend/cpu/library.h"
#include "backend/cpu/sort.h"

enum {
    TEXT_PAGE = 1 << 10
};

time_block *block_new(const layout *columns)
{
    return g_memdup2(&(time_block){columns}, sizeof(time_block));
}

void block_free(time_block *self)
{
    if (!self)
        return;
    g_clear_pointer(&self->texts, g_string_chunk_free);
    g_free(self->memory);
    g_free(self);
}

uint64_t block_bytes(const time_block *self)
{
    return sizeof *self + (uint64_t)self->capacity * self->layout->row_bytes +
           (self->texts ? TEXT_PAGE + self->text_bytes : 0);
}

static bool out_of_memory(const time_block *self, size_t rows, vsp_error **error)
{
    return vsp_error_set(error, VSP_ERROR_SYSTEM,
                         "there is no memory for %zu rows of \"%s\" that wait for their slice.", rows,
                         self->layout->schema.name);
}

/* A capacity is a multiple of 8, so that every column is aligned. */
bool block_reserve(time_block *self, size_t rows, vsp_error **error)
{
    const size_t total = self->rows + rows;
    time_block larger = *self;

    if (self->memory && total <= self->capacity)
        return true;
    larger.capacity = (uint32_t)ROUND_UP(CLAMP(total, 2 * (size_t)self->rows + 1, VSP_MAX_ROWS), 8);
    larger.memory = total <= VSP_MAX_ROWS ? g_try_malloc_n(larger.capacity, self->layout->row_bytes) : NULL;
    if (!larger.memory)
        return out_of_memory(self, total, error);
    for (uint32_t c = 0; self->rows && c < self->layout->schema.count; c++)
        memcpy(block_at(&larger, c, 0), block_at(self, c, 0), (size_t)self->rows * self->layout->widths[c]);
    g_free(self->memory);
    *self = larger;
    return true;
}

void block_fill(time_block *self, uint32_t column, const void *values, size_t rows)
{
    const vsp_column *kind = &self->layout->columns[column];
    vsp_text *texts = memcpy(block_at(self, column, self->rows), values, rows * self->layout->widths[column]);

    for (size_t i = 0; kind->type == VSP_TEXT && i < rows * kind->length; i++) {
        const char *chars = texts[i].chars ? texts[i].chars : "";
        self->texts = self->texts ? self->texts : g_string_chunk_new(TEXT_PAGE);
        self->text_bytes += strlen(chars) + 1;
        texts[i].chars = g_string_chunk_insert(self->texts, chars);
    }
}

bool block_add_rest(time_block *self, const time_block *other, uint32_t first, vsp_error **error)
{
    const uint32_t rows = other->rows - first;

    if (!block_reserve(self, rows, error))
        return false;
    for (uint32_t c = 0; c < self->layout->schema.count; c++)
        block_fill(self, c, block_at(other, c, first), rows);
    self->rows += rows;
    return true;
}

/* Gives the low 32 bits of each time's distance from the earliest. Returns whether any has more. */
VECTORS static bool make_low_keys(const int64_t *times, size_t count, int64_t *earliest, int32_t *restrict keys)
{
    int64_t least = INT64_MAX, most = INT64_MIN;

    for (size_t i = 0; i < count; i++) {
        least = MIN(least, times[i]);
        most = MAX(most, times[i]);
    }
    for (size_t i = 0; i < count; i++)
        keys[i] = (int32_t)SORT_KEY(times[i] - least);
    *earliest = least;
    return most - least > UINT32_MAX;
}

/* Times that span more than 32 bits are sorted by their low half, and then by their high one. */
static void find_order(const time_block *self, uint32_t *order, int32_t *keys, uint32_t *second, void *room)
{
    const int64_t *times = block_times(self);
    int64_t earliest;
    const bool is_wide = make_low_keys(times, self->rows, &earliest, keys);

    sort_keys(keys, self->rows, order, room);
    if (!is_wide)
        return;
    for (uint32_t i = 0; i < self->rows; i++)
        keys[i] = (int32_t)SORT_KEY((times[order[i]] - earliest) >> 32);
    sort_keys(keys, self->rows, second, room);
    for (uint32_t i = 0; i < self->rows; i++)
        second[i] = order[second[i]];
    memcpy(order, second, self->rows * sizeof *order);
}

bool block_sort(time_block *self, vsp_error **error)
{
    const size_t length = ROUND_UP((size_t)self->rows + SORT_SPARE_KEYS, 16);
    g_autofree uint32_t *work = g_try_malloc(3 * length * sizeof *work + sort_room(self->rows));
    time_block sorted = {self->layout};

    if (!work)
        return out_of_memory(self, self->rows, error);
    if (!block_reserve(&sorted, self->rows, error))
        return false;
    find_order(self, work, (int32_t *)work + length, work + 2 * length, work + 3 * length);
    for (uint32_t c = 0; c < self->layout->schema.count; c++)
        cpu_pick_rows(block_at(&sorted, c, 0), block_at(self, c, 0), self->layout->widths[c], work, self->rows);
    g_free(self->memory);
    self->memory = sorted.memory;
    self->capacity = sorted.capacity;
    return true;
}

/* The row is mostly near, so the steps grow before they shrink. */
uint32_t block_find(const time_block *self, uint32_t from, int64_t time)
{
    const int64_t *times = block_times(self);
    size_t step = 1;

    for (; from + step <= self->rows && times[from + step - 1] < time; step *= 2)
        from += (uint32_t)step;
    while (step /= 2)
        from += from + step <= self->rows && times[from + step - 1] < time ? (uint32_t)step : 0;
    return from;
}
