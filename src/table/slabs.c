#include "table/slabs.h"

typedef struct {
    char *address;
    size_t size;
    slab *within;
} gap;

#define GAP(self, index) AT((self)->gaps, gap, index)

static guint gap_count(const slabs *self)
{
    return self->gaps ? self->gaps->len : 0;
}

static guint first_gap_after(const slabs *self, const char *address)
{
    guint low = 0;

    for (guint high = gap_count(self); low < high;) {
        guint middle = low + (high - low) / 2;
        if ((uintptr_t)GAP(self, middle)->address < (uintptr_t)address)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* Two slabs may touch, but one copy can't span them. */
static void join_with_next(slabs *self, guint index)
{
    gap *first = GAP(self, index);

    if (index + 1 < gap_count(self) && first[1].within == first->within &&
        first[1].address == first->address + first->size) {
        first->size += first[1].size;
        g_array_remove_index(self->gaps, index + 1);
    }
}

void slabs_put_back(slabs *self, void *address, size_t size, slab *from)
{
    guint index = first_gap_after(self, address);

    g_array_insert_vals(self->gaps, index, &(gap){address, size, from}, 1);
    join_with_next(self, index);
    if (index)
        join_with_next(self, index - 1);
}

void slabs_add(slabs *self, slab added)
{
    if (!self->gaps)
        self->gaps = g_array_new(false, false, sizeof(gap));
    self->bytes += added.size;
    slabs_put_back(self, added.address, added.size, g_memdup2(&added, sizeof added));
}

bool slabs_remove_unused(slabs *self, slab *removed)
{
    for (guint i = 0; i < gap_count(self); i++) {
        if (GAP(self, i)->size < GAP(self, i)->within->size)
            continue;
        *removed = *GAP(self, i)->within;
        g_free(GAP(self, i)->within);
        g_array_remove_index(self->gaps, i);
        self->bytes -= removed->size;
        if (!self->bytes)
            g_clear_pointer(&self->gaps, g_array_unref);
        return true;
    }
    return false;
}

void *slabs_cut(slabs *self, size_t size, slab **from)
{
    gap *best = NULL;

    for (guint i = 0; i < gap_count(self) && !(best && best->size == size); i++) {
        if (GAP(self, i)->size >= size && (!best || GAP(self, i)->size < best->size))
            best = GAP(self, i);
    }
    if (!best)
        return NULL;

    char *address = best->address;
    *from = best->within;
    best->address += size;
    best->size -= size;
    if (!best->size)
        g_array_remove_index(self->gaps, (guint)(best - GAP(self, 0)));
    return address;
}
