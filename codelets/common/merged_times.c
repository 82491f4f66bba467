#include "merged_times.h"

#include <glib.h>
#include <stdbool.h>

size_t merged_times_room(uint32_t tables, size_t most_rows)
{
    return 2 * (most_rows + 1) * sizeof(int64_t) + tables * (sizeof(size_t) + sizeof(uint32_t));
}

merged_times merged_times_begin(void *room, uint32_t tables, size_t most_rows, int64_t start)
{
    int64_t *keys = room, *spare = keys + most_rows + 1;
    size_t *ends = (size_t *)(spare + most_rows + 1);

    return (merged_times){start, keys, spare, ends, (uint32_t *)(ends + tables)};
}

void merged_times_add(merged_times *self, const int64_t *times, size_t count)
{
    int64_t *restrict keys = self->keys + self->rows;
    const int64_t start = self->start, table = self->tables;

    for (size_t i = 0; i < count; i++)
        keys[i] = (times[i] - start) * MOST_MERGED_TABLES + table;
    self->rows += count;
    self->ends[self->tables++] = self->rows;
}

/* Each step waits for the one before it, so working from both ends at once is nearly twice as fast. No two keys of
 * different runs are equal. */
static void merge(const int64_t *a, const int64_t *b, const int64_t *b_end, int64_t *to)
{
    const int64_t *a_end = b;
    int64_t *to_end = to + (b_end - a);

    for (ptrdiff_t steps; (steps = MIN(a_end - a, b_end - b)) > 0;) {
        while (steps--) {
            const int64_t a_first = *a, b_first = *b, a_last = a_end[-1], b_last = b_end[-1];
            const size_t a_is_first = a_first<b_first, a_is_last = a_last> b_last;
            *to++ = MIN(a_first, b_first);
            a += a_is_first;
            b += 1 - a_is_first;
            *--to_end = MAX(a_last, b_last);
            a_end -= a_is_last;
            b_end -= 1 - a_is_last;
        }
    }
    memcpy(to, a < a_end ? a : b, (size_t)(to_end - to) * sizeof *to);
}

static void merge_all(merged_times *self)
{
    for (size_t width = 1; width < self->tables; width *= 2) {
        int64_t *from = self->keys;
        for (size_t k = 0; k < self->tables; k += 2 * width) {
            const size_t first = k ? self->ends[k - 1] : 0, middle = self->ends[MIN(k + width, self->tables) - 1];
            merge(from + first, from + middle, from + self->ends[MIN(k + 2 * width, self->tables) - 1],
                  self->spare + first);
        }
        self->keys = self->spare;
        self->spare = from;
    }
}

/* The rows whose tables are in `counts`. Both its ends only move forwards. */
typedef struct {
    size_t first, end;
    uint32_t multiplicity;
} window;

static uint32_t move_window(const merged_times *self, window *to, size_t first, int64_t last)
{
    for (; to->first < MIN(first, to->end); to->first++)
        to->multiplicity -= !--self->counts[self->keys[to->first] & (MOST_MERGED_TABLES - 1)];
    to->first = first;
    for (to->end = MAX(to->end, first); self->keys[to->end] >> MERGED_TABLE_BITS <= last; to->end++)
        to->multiplicity += !self->counts[self->keys[to->end] & (MOST_MERGED_TABLES - 1)]++;
    return to->multiplicity;
}

size_t merged_times_find(merged_times *self, uint32_t fewest, int64_t reach, int64_t apart)
{
    merge_all(self);

    const int64_t *keys = self->keys;
    coincident_row *found = self->found = (coincident_row *)self->spare;
    size_t close = 0, count = 0;
    window within = {0};
    int64_t previous = INT64_MIN / 2;

    self->keys[self->rows] = INT64_MAX;
    memset(self->counts, 0, self->tables * sizeof *self->counts);
    /* Most rows aren't followed by enough others, of whichever tables. */
    for (size_t i = 0; i + fewest <= self->rows; i++) {
        found[close].place = (uint32_t)i;
        close += (keys[i + fewest - 1] >> MERGED_TABLE_BITS) - (keys[i] >> MERGED_TABLE_BITS) <= reach;
    }
    for (size_t i = 0; i < close; i++) {
        const uint32_t place = found[i].place;
        const int64_t time = keys[place] >> MERGED_TABLE_BITS;
        const uint32_t multiplicity = move_window(self, &within, place, time + reach);
        found[count] = (coincident_row){place, multiplicity};
        count += multiplicity >= fewest && time - previous >= apart;
        previous = multiplicity >= fewest ? time : previous;
    }
    return count;
}
