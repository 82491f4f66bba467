/* The components that no mask holds, such as those of a flash or a hot pixel. Their hits are called "wide".
 *
 * A cell is one pixel for one period, which is a tick longer than the window. Its first hit stands for it in a hash
 * table. Cells that touch, in one period or two that follow each other, are united. That links all neighbours, and some
 * hits that are over a window apart, which only makes a component one that has to be split.
 *
 * Each structure that threads build together keeps the least hit on top, so an atomic minimum is all that it takes: the
 * thread goes on with the greater of what it brought and what it found. No thread ever waits for another. */
#ifndef TIMEPIX_CLUSTER_COMPONENTS_H
#define TIMEPIX_CLUSTER_COMPONENTS_H

#include "cluster.h"

VSP_TABLE(tpx_link, (uint64_t, near), /* the mask of its neighbours */
          (uint32_t, members),        /* 0 unless it is a cluster's first hit, and then their mask unless it is wide */
          (uint32_t, slots, 2),       /* its share of its event's hash table */
          (uint8_t, notes), (uint8_t, is_wide),
          /* Only wide hits have the rest. */
          (uint32_t, parent),   /* the way to its component's first hit */
          (uint32_t, later, 2), /* its children in that component's heap */
          (uint32_t, next),     /* of its cluster's hits, or VSP_NONE, or UNLISTED */
          (uint32_t, label), (uint32_t, latest));

/* The cluster's further hits are those in its window whose parent is its first. */
#define UNLISTED (VSP_NONE - 1)

enum {
    /* How many hits may be passed over for each that is listed, rather than list the rest. */
    SCAN_RATIO = 32,
    FEW_MEMBERS = 64
};

/* An event. */
typedef struct {
    VSP_IN(tpx_ordered) ordered;
    VSP_OUT(tpx_link) links;
    vsp_range hits;
    int64_t window;
} linking;

typedef struct {
    int x, y;
    int64_t start; /* of its period, in ticks */
} cell;

VSP_FUNCTION uint32_t scramble(uint32_t bits)
{
    bits = (bits ^ bits >> 16) * 0x85ebca6bU;
    return (bits ^ bits >> 13) * 0xc2b2ae35U;
}

VSP_FUNCTION cell cell_of(const linking *self, uint32_t hit)
{
    int64_t ticks = self->ordered.ticks[hit];
    uint64_t elapsed = (uint64_t)(ticks - self->ordered.ticks[self->hits.first]);
    cell own = {self->ordered.x[hit], self->ordered.y[hit], ticks - (int64_t)(elapsed % (uint64_t)(self->window + 1))};

    return own;
}

VSP_FUNCTION bool lies_in(const linking *self, uint32_t hit, cell wanted)
{
    return (self->ordered.x[hit] == wanted.x) & (self->ordered.y[hit] == wanted.y) &&
           (uint64_t)(self->ordered.ticks[hit] - wanted.start) <= (uint64_t)self->window;
}

VSP_FUNCTION uint32_t first_slot(const linking *self, cell of)
{
    uint32_t time = scramble((uint32_t)of.start + (uint32_t)((uint64_t)of.start >> 32) * 0x9e3779b9U);

    return (uint32_t)((uint64_t)scramble(time + ((uint32_t)of.y << 16) + (uint32_t)of.x) * self->hits.count >> 31);
}

VSP_FUNCTION uint32_t next_slot(const linking *self, uint32_t slot)
{
    return slot + 1 < 2 * self->hits.count ? slot + 1 : 0;
}

VSP_FUNCTION VSP_GLOBAL uint32_t *slot_at(const linking *self, uint32_t slot)
{
    return &self->links.slots[self->hits.first + slot / 2][slot % 2];
}

/* Afterwards only earlier hits lie between a cell's first slot and its first hit. */
VSP_FUNCTION void enter_cell(const linking *self, uint32_t hit)
{
    cell own = cell_of(self, hit);

    for (uint32_t slot = first_slot(self, own);; slot = next_slot(self, slot)) {
        uint32_t found = vsp_atomic_min(slot_at(self, slot), hit);
        if (found == VSP_NONE || lies_in(self, found, own))
            return;
        if (found > hit) {
            hit = found;
            own = cell_of(self, hit);
        }
    }
}

/* The cell's first hit if it comes before `limit`, or else VSP_NONE. */
VSP_FUNCTION uint32_t find_cell(const linking *self, cell wanted, uint32_t limit)
{
    for (uint32_t slot = first_slot(self, wanted);; slot = next_slot(self, slot)) {
        uint32_t found = *slot_at(self, slot);
        if (found >= limit)
            return VSP_NONE;
        if (lies_in(self, found, wanted))
            return found;
    }
}

/* Of one of the 3 x 3 pixels around a hit, the latest cell that began before it, in its period or the one before. */
VSP_FUNCTION uint32_t cell_before(const linking *self, uint32_t hit, cell own, int around)
{
    cell wanted = {own.x + around % 3 - 1, own.y + around / 3 - 1, own.start};
    uint32_t found = find_cell(self, wanted, hit);

    wanted.start -= self->window + 1;
    return found != VSP_NONE ? found : find_cell(self, wanted, hit);
}

/* Puts the heap of `other` into that of an earlier hit. Turning at random takes log n steps, whatever their shapes. */
VSP_FUNCTION void meld(const linking *self, uint32_t top, uint32_t other, bool is_shared)
{
    while (other != VSP_NONE) {
        VSP_GLOBAL uint32_t *child = &self->links.later[top][scramble(top * 0x9e3779b9U + other) >> 31];
        uint32_t found = is_shared ? vsp_atomic_min(child, other) : *child;
        top = vsp_min(found, other);
        other = vsp_max(found, other);
        if (!is_shared)
            *child = top;
    }
}

/* Returns the top of what is left. */
VSP_FUNCTION uint32_t pop(const linking *self, uint32_t top)
{
    uint32_t left = self->links.later[top][0], right = self->links.later[top][1];

    meld(self, vsp_min(left, right), vsp_max(left, right), false);
    return vsp_min(left, right);
}

/* Other threads are writing, and the language has no atomic load. */
VSP_FUNCTION uint32_t parent_of(const linking *self, uint32_t hit)
{
    return vsp_atomic_add(&self->links.parent[hit], 0);
}

/* Rem's union. A hit loses its place as a root only once, and the thread that takes it melds its heap. */
VSP_FUNCTION void unite(const linking *self, uint32_t hit, uint32_t earlier)
{
    uint32_t above = hit, other = earlier, other_above = parent_of(self, other);

    while (above != other_above) {
        if (above < other_above) {
            uint32_t lower = hit, lower_above = above;
            hit = other;
            other = lower;
            other_above = lower_above;
        }

        uint32_t found = vsp_atomic_min(&self->links.parent[hit], other_above);
        if (found == hit) {
            meld(self, earlier < hit ? earlier : other_above, hit, true);
            return;
        }
        hit = found;
        above = found == other_above ? found : parent_of(self, hit);
    }
}

/* Returns the notes that hold if its component is one cluster. */
VSP_FUNCTION uint8_t unite_with_earlier(const linking *self, uint32_t hit)
{
    const cell own = cell_of(self, hit);
    uint32_t first = find_cell(self, own, hit), done = 0;
    uint8_t notes = TPX_MERGED;

    if (first != VSP_NONE) {
        unite(self, hit, first);
        return SAME_PIXEL;
    }
    for (int turn = 0; turn < 9; turn++) {
        const int around = pixel_to_try(turn);
        first = done >> around & 1 ? VSP_NONE : cell_before(self, hit, own, around);
        if (first != VSP_NONE) {
            unite(self, hit, first);
            done |= pixels_touching(around);
            notes = (notes & SAME_PIXEL) | (around == 4 ? SAME_PIXEL : 0);
        }
    }
    return notes;
}

/* Once all are united. It shortens the way for other threads, and leaves the answer as the hit's parent. */
VSP_FUNCTION uint32_t find_root(const linking *self, uint32_t hit)
{
    uint32_t above = parent_of(self, hit);

    for (uint32_t at = hit; at != above;) {
        uint32_t further = parent_of(self, above);
        if (further != above) {
            vsp_atomic_min(&self->links.parent[at], further);
            vsp_atomic_min(&self->links.parent[hit], further);
        }
        at = above;
        above = further;
    }
    return above;
}

/* Whether the component ends within its first hit's window, if looking at that many hits can show so. */
VSP_FUNCTION bool is_seen_to_end(const linking *self, uint32_t root, uint64_t looks)
{
    const uint32_t end = self->hits.first + self->hits.count;
    /* No link is as long as two periods. */
    const int64_t closes = self->ordered.ticks[root] + self->window, reach = closes + 2 * (self->window + 1);
    uint32_t hit = looks < end - root ? root + (uint32_t)looks : end;

    if (hit < end && self->ordered.ticks[hit] < reach)
        return false;
    while (self->ordered.ticks[--hit] > closes) {
        if (self->ordered.ticks[hit] < reach && self->links.is_wide[hit] && find_root(self, hit) == root)
            return false;
    }
    return true;
}

/* Lists a component's hits in order, and returns the last that it has listed. */
VSP_FUNCTION uint32_t list_component(const linking *self, uint32_t root)
{
    uint32_t last = root;

    for (uint32_t count = 1, asks_at = FEW_MEMBERS;; count++) {
        uint32_t hit = pop(self, last);
        if (count == asks_at && hit != VSP_NONE &&
            self->ordered.ticks[hit] - self->ordered.ticks[root] <= self->window) {
            hit = is_seen_to_end(self, root, (uint64_t)count * SCAN_RATIO) ? UNLISTED : hit;
            asks_at *= 2;
        }
        self->links.next[last] = hit;
        if (hit >= UNLISTED)
            return last;
        last = hit;
    }
}

/* Applies the rule, hit by hit, to a component that outlasts its window, and gives each cluster a list of its own. */
VSP_FUNCTION void split_component(const linking *self, uint32_t root)
{
    VSP_GLOBAL uint32_t *labels = self->links.label, *latest = self->links.latest, *next = self->links.next;

    /* Here `latest` is of the cell that a hit stands for. */
    for (uint32_t hit = root; hit != VSP_NONE; hit = next[hit]) {
        const cell own = cell_of(self, hit);
        uint32_t done = 0;
        uint8_t notes = 0;
        labels[hit] = hit;
        for (int turn = 0; turn < 9; turn++) {
            const int around = pixel_to_try(turn);
            uint32_t first = done >> around & 1 ? VSP_NONE : cell_before(self, hit, own, around);
            if (first == VSP_NONE)
                continue;
            notes |= join(self->ordered, labels, hit, latest[first], self->window);
            done |= has_joined(labels, hit, latest[first]) ? pixels_touching(around) : 0;
        }
        self->links.notes[hit] = notes;
        latest[find_cell(self, own, hit + 1)] = hit;
    }
    /* And here it is of the cluster. */
    for (uint32_t hit = root, following; hit != VSP_NONE; hit = following) {
        uint32_t first = first_hit(labels, hit);
        following = next[hit];
        next[hit] = VSP_NONE;
        if (first == hit)
            self->links.members[hit] = 1;
        else
            next[latest[first]] = hit;
        latest[first] = hit;
    }
}

#endif
