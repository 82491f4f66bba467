#include "span.h"

#include <string.h>

enum {
    FIRST_BUCKETS = 16,
    MOST_BUCKETS = 1 << 20
};

/* Of that many hits from a place on. The period must lie within the span's. */
static uint32_t count_hits(const span *self, uint32_t first, uint32_t count, period wanted, int64_t *rest)
{
    return (uint32_t)(self->close ? count_close_within(self->words + first, count, wanted, rest)
                                  : count_within(self->words + first, count, self->near, wanted, rest));
}

/* The one for which that time lies between its trigger and the first hit after its cut, or NULL. */
static const known_cut *find_known(const span *self, int64_t ticks)
{
    for (uint32_t i = 0; self->index && i < self->index->cut_count; i++) {
        const known_cut *one = &self->index->cuts[i];
        if (ticks - self->near <= one->at.rest)
            return ticks - self->near >= one->wanted ? one : NULL;
    }
    return NULL;
}

static division divide_groups(const span *self, int64_t ticks)
{
    const time_index *index = self->index;
    const uint32_t start = index->taken.mixed_from;
    const int64_t cut = ticks - self->near;
    division found = {start, start, start, index->taken.group};
    int64_t rest = NEVER + self->near;

    for (const hit_group *one = index->groups + found.group; one < index->groups + index->group_count; one++) {
        if (one->earliest_on >= cut) {
            rest = MIN(rest, self->near + one->earliest_on);
            break;
        }
        if (one->times.first >= cut) {
            rest = MIN(rest, self->near + one->times.first);
            continue;
        }
        found.mixed_until = one->end;
        found.before += one->times.last < cut ? one->end - one->first
                                              : count_hits(self, one->first, one->end - one->first,
                                                           (period){self->near + one->times.first, ticks - 1}, &rest);
        if (found.before == one->end) {
            found.mixed_from = one->end;
            found.group++;
        }
    }
    found.rest = rest - self->near;
    return found;
}

division span_divide(const span *self, int64_t ticks)
{
    if (ticks > self->times.last)
        return (division){self->count, self->count, self->count, self->index ? self->index->group_count : 0, NEVER};

    const known_cut *known = find_known(self, ticks);
    if (known && ticks - self->near >= known->cut)
        return known->at;
    if (self->index)
        return divide_groups(self, ticks);

    int64_t rest = INT64_MAX;
    const uint32_t more = count_hits(self, 0, self->count, (period){self->times.first, ticks - 1}, &rest);
    return (division){self->count - self->left + more, 0, self->count, .rest = rest - self->near};
}

uint32_t span_count_before(const span *self, int64_t ticks)
{
    return ticks > self->times.first ? span_divide(self, ticks).before - (self->count - self->left) : 0;
}

span_part span_take(span *self, int64_t cut)
{
    time_index *index = self->index;
    const uint32_t start = (uint32_t)(self->words - self->page->words), gone = self->count - self->left;
    const division from = index ? index->taken : (division){.mixed_until = gone ? self->count : 0};
    const division until = span_divide(self, cut);
    const span_part part = {self->page,
                            self->near,
                            {self->times.first, MIN(cut - 1, self->times.last)},
                            until.before - gone,
                            start + from.mixed_from,
                            start + until.mixed_until,
                            start + from.mixed_until,
                            start + MAX(from.mixed_until, until.mixed_from)};

    self->left -= part.count;
    self->times.first = self->near + until.rest;
    if (!index)
        return part;
    index->taken = until;
    for (; index->cut_count && index->cuts->at.rest < cut - self->near; index->cut_count--)
        index->cuts++;
    return part;
}

/* Copies those of the hits between two places that are the part's, after the `taken` so far, and counts on. */
static size_t sift(const span_part *self, size_t from, size_t until, size_t taken, uint64_t *restrict words,
                   uint8_t *restrict chips)
{
    const uint64_t *all = self->page->words, length = (uint64_t)(self->times.last - self->times.first);
    const uint8_t *all_chips = self->page->chips;
    const int64_t near = self->near, first = self->times.first;

    for (size_t i = from, count = self->count; i < until && taken < count; i++) {
        words[taken] = all[i];
        chips[taken] = all_chips[i];
        taken += (uint64_t)(tpx_hit_ticks(all[i], near) - first) <= length;
    }
    return taken;
}

void span_part_copy(const span_part *self, uint64_t *restrict words, uint8_t *restrict chips)
{
    const size_t taken = sift(self, self->from, self->pure_from, 0, words, chips);
    const size_t pure = self->pure_until - self->pure_from;

    memcpy(words + taken, self->page->words + self->pure_from, pure * WORD);
    memcpy(chips + taken, self->page->chips + self->pure_from, pure);
    sift(self, self->pure_until, self->until, taken + pure, words, chips);
}

/* The hits of a period, in buckets that are too short to hold a gap. So the first and last of each say all. */
typedef struct {
    period window;
    unsigned bucket_bits;
    period *buckets;
} gap_search;

/* `times` are those of the hits. */
static void add_hits(gap_search *search, const span *of, uint32_t first, uint32_t count, period times)
{
    const period wanted = {MAX(search->window.first, times.first), MIN(search->window.last, times.last)};
    uint32_t left = wanted.first > wanted.last ? 0 : count_hits(of, first, count, wanted, &(int64_t){0});

    for (const uint64_t *word = of->words + first; left; word++) {
        const int64_t ticks = tpx_hit_ticks(*word, of->near);
        if ((uint64_t)(ticks - wanted.first) <= (uint64_t)(wanted.last - wanted.first)) {
            period *bucket = &search->buckets[(ticks - search->window.first) >> search->bucket_bits];
            *bucket = (period){MIN(bucket->first, ticks), MAX(bucket->last, ticks)};
            left--;
        }
    }
}

static void add_span(gap_search *search, const span *one)
{
    const time_index *index = one->index;

    if (!index) {
        add_hits(search, one, 0, one->count, one->times);
        return;
    }
    for (const hit_group *group = index->groups + index->taken.group;
         group < index->groups + index->group_count && one->near + group->earliest_on <= search->window.last; group++)
        add_hits(search, one, group->first, group->end - group->first,
                 (period){one->near + group->times.first, one->near + group->times.last});
}

static bool overlaps(const span *self, period times)
{
    return self->times.first <= times.last && self->times.last >= times.first;
}

/* Moves the cut past the hits of that many buckets, as far as they have no gap. Returns whether it has come to one. */
static bool pass_hits(const span *spans, size_t count, int64_t gap, size_t buckets, int64_t *cut)
{
    period few[FIRST_BUCKETS];
    g_autofree period *many = buckets > FIRST_BUCKETS ? g_new(period, buckets) : NULL;
    const unsigned bits = g_bit_storage((gulong)gap + 1) - 1;
    gap_search search = {{*cut - gap, *cut - gap + (int64_t)(buckets << bits) - 1}, bits, many ? many : few};

    for (size_t i = 0; i < buckets; i++)
        search.buckets[i] = (period){INT64_MAX, INT64_MIN};
    for (size_t i = 0; i < count; i++) {
        if (overlaps(&spans[i], search.window))
            add_span(&search, &spans[i]);
    }
    for (size_t i = 0; i < buckets && search.window.first + (int64_t)(i << bits) < *cut; i++)
        *cut = search.buckets[i].first < *cut ? MAX(*cut, search.buckets[i].last + gap + 1) : *cut;
    return *cut <= search.window.last + 1;
}

static bool is_known_gap(const span *spans, size_t count, int64_t cut, int64_t gap)
{
    for (const span *one = spans; one < spans + count; one++) {
        if (!overlaps(one, (period){cut - gap, cut - 1}))
            continue;

        const known_cut *known = find_known(one, cut);
        if (!known || cut - one->near < known->cut)
            return false;
    }
    return true;
}

int64_t find_gap(const span *spans, size_t count, int64_t wanted, int64_t gap, int64_t limit)
{
    int64_t cut = wanted;

    /* The hits of other spans can only move a cut further. */
    for (const span *one = spans; one < spans + count; one++) {
        const known_cut *known = overlaps(one, (period){wanted - gap, wanted - 1}) ? find_known(one, wanted) : NULL;
        cut = known ? MAX(cut, one->near + known->cut) : cut;
    }
    if (is_known_gap(spans, count, cut, gap))
        return cut;
    for (size_t buckets = FIRST_BUCKETS; cut <= limit && !pass_hits(spans, count, gap, buckets, &cut);)
        buckets = MIN(8 * buckets, MOST_BUCKETS);
    return cut;
}
