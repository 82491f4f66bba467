/* Sorting keys that are nearly in order, and near each other, with networks of AVX2 instructions. */
#ifndef BACKEND_CPU_SORT_MERGING_H
#define BACKEND_CPU_SORT_MERGING_H

#include "base/base.h"

/* Whole vectors are read, so this many keys must follow the last. */
enum {
    SORT_SPARE_KEYS = 32
};

/* As sort_keys(), once the spare keys repeat the last. False if the keys or the processor don't suit. */
bool sort_by_merging(const int32_t *keys, uint32_t count, uint32_t *order, uint32_t *room);

#endif
