/* Finding coincidences on the CPU: the times of one slice's tables are merged, and looked through once. */
#ifndef COMMON_MERGED_TIMES_H
#define COMMON_MERGED_TIMES_H

#include <stddef.h>
#include <stdint.h>

/* A key has a row's time, from the slice's start, above the number of its table. Times are within 2^51 ns of that. */
enum {
    MERGED_TABLE_BITS = 12,
    MOST_MERGED_TABLES = 1 << MERGED_TABLE_BITS
};

typedef struct {
    uint32_t place, multiplicity;
} coincident_row;

typedef struct {
    int64_t start;
    int64_t *keys, *spare;
    size_t *ends;     /* of each table's keys */
    uint32_t *counts; /* for each table, its rows within the window */
    uint32_t tables;
    size_t rows;
    coincident_row *found;
} merged_times;

/* The bytes that a slice of at most that many rows needs. */
size_t merged_times_room(uint32_t tables, size_t most_rows);
merged_times merged_times_begin(void *room, uint32_t tables, size_t most_rows, int64_t start);
/* Adds the next table, whose times ascend. */
void merged_times_add(merged_times *self, const int64_t *times, size_t count);
/* Merges the tables. A candidate is a row from which on `fewest` tables have a row within `reach`. Sets `found` to
 * those that follow the one before by at least `apart`, and returns how many they are. `apart` is 0 only if `fewest`
 * is 1. */
size_t merged_times_find(merged_times *self, uint32_t fewest, int64_t reach, int64_t apart);

static inline int64_t merged_time(const merged_times *self, size_t place)
{
    return self->start + (self->keys[place] >> MERGED_TABLE_BITS);
}

#endif
