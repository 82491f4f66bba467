#include "passage.h"

#include <string.h>

enum {
    /* A shorter one would save the reader nothing. */
    LEAST_FINDINGS = 4,
    MOST_TRIGGERS = 1 << 12,
    /* So that all its times are close, as low_ticks() needs. */
    LONGEST_PASSAGE = INT32_MAX - 1,
    GROUP_HITS = 512,
    /* A cut is likely just after a trigger, so a group ends there and the next ones are short. */
    SHORT_GROUP_HITS = 64
};

/* A way through findings, as the timeline and the framer would take it. Times count from the zero. */
typedef struct {
    const passage_rules *rules;
    bool has_begun, has_triggers;
    int64_t zero, trigger_clock;
    period times;
    int64_t seen, earliest_in_row;
    size_t hits, kept_triggers;
} walk;

static walk walk_begin(const passage_rules *rules)
{
    return (walk){rules, .seen = -NEVER, .earliest_in_row = NEVER};
}

static bool is_skipped(const finding *one)
{
    return !one->hits && kind_of(one->word) == WORD_CONTROL;
}

/* Goes past a finding that isn't skipped, and tells its times. False if no passage could go on with it. */
static inline bool walk_on(walk *self, const finding *one, period *times)
{
    const int edge = one->hits ? -1 : trigger_kind(one->word);
    const int64_t shown = one->hits ? tpx_hit_ticks(one->word, 0) + one->earliest : trigger_ticks(one->word);

    self->zero = self->has_begun ? self->zero : shown;
    self->has_begun = true;
    times->first = tpx_unwrap(shown - self->zero, self->times.last, TPX_HIT_CLOCK_BITS);
    times->last = times->first + one->latest - one->earliest;

    const int64_t step = times->first - self->times.last;
    if ((!one->hits && edge < 0) || one->chip >= PASSAGE_CHIPS || step > SILENCE || step < -self->rules->back ||
        times->first < self->seen - self->rules->late)
        return false;
    if (edge >= 0) {
        const int64_t clock = (shown - times->first) & (((int64_t)1 << TRIGGER_CLOCK_BITS) - 1);
        if (self->has_triggers && clock != self->trigger_clock)
            return false;
        self->has_triggers = true;
        self->trigger_clock = clock;
        self->kept_triggers += edge == self->rules->edge;
    }
    self->hits += one->hits;
    self->times = (period){MIN(self->times.first, times->first), MAX(self->times.last, times->last)};
    self->earliest_in_row = MIN(self->earliest_in_row, times->first);
    if (!one->goes_on) {
        self->seen = MAX(self->seen, self->earliest_in_row);
        self->earliest_in_row = NEVER;
    }
    return self->times.last - self->times.first < LONGEST_PASSAGE && self->kept_triggers <= MOST_TRIGGERS;
}

/* Returns the end of the whole chunks from `first` on that could be a passage. The walk may go on into the next. */
static guint find_end(const finding *all, guint first, guint count, walk *way, bool *shows_time)
{
    guint end = first;
    period times;

    for (guint i = first; i < count && (is_skipped(&all[i]) || walk_on(way, &all[i], &times)); i++) {
        if (all[i].ends_chunk) {
            end = i + 1;
            *shows_time = way->has_begun;
        }
    }
    return end;
}

typedef struct {
    passage *made;
    hit_group *groups;
    known_cut *cuts; /* at first only their `wanted`, for each trigger */
    bool follows_trigger;
} builder;

/* `from` is the latest time before it. */
static void add_step(passage_steps *steps, int64_t from, int64_t length)
{
    if (steps->longest <= SILENCE / 2 && length > steps->longest)
        steps->exact_until = from;
    steps->longest = MAX(steps->longest, length);
    steps->after_triggers = MAX(steps->after_triggers, length);
}

static void add_to_group(builder *self, uint32_t count, period times)
{
    span *hits = &self->made->hits;
    time_index *index = &self->made->index;
    const hit_group *last = index->group_count ? &self->groups[index->group_count - 1] : NULL;

    if (!last || last->end - last->first + count > (self->follows_trigger ? SHORT_GROUP_HITS : GROUP_HITS))
        self->groups[index->group_count++] = (hit_group){hits->count, hits->count, times};

    hit_group *group = &self->groups[index->group_count - 1];
    group->times = (period){MIN(group->times.first, times.first), MAX(group->times.last, times.last)};
    group->end = hits->count += count;
}

static void add_hits(builder *self, const finding *one, period times)
{
    span *hits = &self->made->hits;
    const uint64_t *words = hits->page->words + one->place;
    const int64_t start = times.first - one->earliest;

    hits->words = hits->count ? hits->words : words;
    hits->times = (period){MIN(hits->times.first, times.first), MAX(hits->times.last, times.last)};
    self->made->without_tot += one->without_tot;
    for (uint32_t done = 0, count; done < one->hits; done += count) {
        count = self->follows_trigger ? MIN(one->hits - done, SHORT_GROUP_HITS) : one->hits;
        if (count < one->hits) {
            const period some = survey_times(words + done, count, one->word);
            times = (period){start + some.first, start + some.last};
        }
        add_to_group(self, count, times);
    }
    self->follows_trigger = false;
}

static void add_trigger(builder *self, uint64_t word, int64_t ticks)
{
    passage *made = self->made;
    const int edge = trigger_kind(word);
    const int64_t wanted = edge_ticks(word, ticks);
    guint place = made->trigger_count;

    /* NOLINTNEXTLINE(clang-analyzer-core.UndefinedBinaryOperatorResult): only hits and triggers get here */
    made->edges |= 1U << edge;
    made->edge_counts[edge] = edge_count(word);
    made->steps.after_triggers = NO_STEP;
    if (edge != made->edge)
        return;
    while (place && self->cuts[place - 1].wanted > wanted)
        place--;
    if (place && self->cuts[place - 1].wanted == wanted)
        return;
    memmove(self->cuts + place + 1, self->cuts + place, (made->trigger_count - place) * sizeof *self->cuts);
    self->cuts[place].wanted = wanted;
    made->triggers[made->trigger_count++] = (passage_trigger){word, ticks};
    self->follows_trigger = true;
}

static void add_findings(builder *self, const finding *all, const passage_rules *rules)
{
    passage *made = self->made;
    walk way = walk_begin(rules);

    for (const finding *one = all + made->first; one < all + made->end; one++) {
        const walk before = way;
        period times;
        if (is_skipped(one))
            continue;
        walk_on(&way, one, &times);
        if (before.has_begun)
            add_step(&made->steps, before.times.last, times.first - before.times.last);
        made->chips |= 1U << one->chip;
        made->of_chip[one->chip] = times.last;
        if (one->hits)
            add_hits(self, one, times);
        else
            add_trigger(self, one->word, times.first);
    }
    made->zero = way.zero;
    made->times = way.times;
    made->seen = way.seen;
    made->trigger_clock = way.trigger_clock;
    for (guint i = made->index.group_count; i--;)
        self->groups[i].earliest_on =
            MIN(self->groups[i].times.first, i + 1 < made->index.group_count ? self->groups[i + 1].earliest_on : NEVER);
}

static void cut_at_triggers(builder *self, int64_t gap)
{
    passage *made = self->made;
    time_index index = made->index;
    span hits = made->hits;
    guint count = 0;

    hits.near = made->zero;
    hits.times = (period){made->zero + hits.times.first, made->zero + hits.times.last};
    hits.index = &index;
    for (guint i = 0; i < made->trigger_count; i++) {
        const int64_t wanted = self->cuts[i].wanted;
        if (count && wanted <= self->cuts[count - 1].at.rest)
            continue;

        const int64_t cut = find_gap(&hits, 1, made->zero + wanted, gap, NEVER);
        index.taken = span_divide(&hits, cut);
        self->cuts[count++] = (known_cut){wanted, cut - made->zero, index.taken};
    }
    made->index.cut_count = count;
}

/* The walk has gone through those findings, and so tells how much room they need. */
static passage *passage_new(const finding *all, guint first, guint end, page *hits, const walk *way)
{
    const size_t triggers = way->kept_triggers, groups = 2 * way->hits / SHORT_GROUP_HITS + 1;
    passage *made = page_attach(hits, sizeof *made + triggers * (sizeof(passage_trigger) + sizeof(known_cut)) +
                                          groups * sizeof(hit_group));
    passage_trigger *listed = (void *)(made + 1);
    known_cut *cuts = (void *)(listed + triggers);
    builder self = {made, (void *)(cuts + triggers), cuts};

    *made = (passage){first,
                      end,
                      .steps = {NO_STEP, NO_STEP, NEVER},
                      .hits = {hits, .times = {NEVER, -NEVER}, .index = &made->index, .close = true},
                      .index = {self.groups, cuts},
                      .edge = way->rules->edge,
                      .triggers = listed};
    add_findings(&self, all, way->rules);
    if (way->rules->cuts_at_triggers && made->hits.count)
        cut_at_triggers(&self, way->rules->gap);
    return made;
}

void find_passages(const GArray *findings, page *hits, const passage_rules *rules, GPtrArray *found)
{
    const finding *all = (const finding *)findings->data;

    for (guint first = 0, end; first < findings->len; first = end) {
        walk way = walk_begin(rules);
        bool shows_time = false;
        end = find_end(all, first, findings->len, &way, &shows_time);
        if (shows_time && end - first >= LEAST_FINDINGS)
            g_ptr_array_add(found, passage_new(all, first, end, hits, &way));
        if (end > first)
            continue;
        while (!all[end++].ends_chunk)
            continue;
    }
}
