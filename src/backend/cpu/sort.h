/* Stable sorting of 32-bit keys on the CPU. */
#ifndef BACKEND_CPU_SORT_H
#define BACKEND_CPU_SORT_H

#include "backend/cpu/sort_merging.h"

/* Vector instructions compare signed numbers, so a key has its top bit flipped. */
#define SORT_KEY(number) ((uint32_t)(number) ^ 0x80000000U)

size_t sort_room(uint32_t count);
/* Gives the keys' indexes in ascending order, and equal ones in their own. There must be room for the spare ones. */
void sort_keys(int32_t *keys, uint32_t count, uint32_t *order, void *room);

#endif
