#include "timeline.h"

#include <inttypes.h>

enum {
    HEARTBEAT_CLOCK_BITS = 38,
    MOST_DOUBTED = 64,
    /* How much waits for a wider clock. After a jump, far more depends on it. */
    MOST_HELD_WORDS = 1 << 22,
    MOST_HELD_AFTER_JUMP = 1 << 25
};

static const int wider_clocks[WIDER_CLOCKS] = {TRIGGER_CLOCK_BITS, HEARTBEAT_CLOCK_BITS, GLOBAL_CLOCK_BITS};

static void forget_past(timeline *self)
{
    self->past = (history){.left_at = INT64_MIN / 2};
    for (size_t i = 0; i < TRIGGER_KINDS; i++)
        self->past.edge_counts[i] = -1;
}

bool timeline_init(timeline *self, framer *events, vsp_error **error)
{
    static const char *const rules[] = {[JUMP_STOPS] = "stop", [JUMP_IS_PAUSE] = "pause", [JUMP_IS_RESET] = "reset"};
    const vsp_params *params = vsp_source_params(events->source);

    *self =
        (timeline){events, .back = MAX(events->late, SILENCE), .doubted = g_array_new(false, false, sizeof(reading)),
                   .held = g_array_new(false, false, sizeof(reading)), .jump = -1};
    forget_past(self);
    for (size_t i = 0; i < CHIPS; i++)
        self->global_low[i] = -1;
    for (; self->on_jump <= JUMP_IS_RESET; self->on_jump++) {
        if (!g_ascii_strcasecmp(vsp_param_text(params, "on_jump"), rules[self->on_jump]))
            return true;
    }
    return vsp_param_refuse(params, "on_jump", error, "it must be stop, pause or reset.");
}

static void drop_held(timeline *self)
{
    for (guint i = 0; i < self->held->len; i++)
        page_release(HELD(self, i)->hits.page);
    g_array_set_size(self->held, 0);
    self->held_words = 0;
    self->heaviest = self->waited = 0;
    self->awaited_bits = 0;
    self->jump = -1;
}

void timeline_clear(timeline *self)
{
    if (!self->held)
        return;
    drop_held(self);
    g_array_unref(self->held);
    g_array_unref(self->doubted);
}

void timeline_next_file(timeline *self)
{
    self->starts_file = true;
}

static void move(reading *one, int64_t ticks)
{
    one->hits.times = (period){one->hits.times.first + ticks, one->hits.times.last + ticks};
    one->hits.near += ticks;
}

void timeline_shift(timeline *self, guint first, int64_t ticks)
{
    for (guint i = first; i < self->held->len; i++)
        move(HELD(self, i), ticks);
    self->now += ticks;
}

/* How likely it is that whole turns of a clock have passed in a step. Of a short one, the length says nothing. */
static int64_t weight(const timeline *self, int64_t step)
{
    return step < -self->back ? SECOND - step : MAX(step, SILENCE / 2);
}

static bool is_jump(const timeline *self, const reading *one)
{
    return one->step < -self->back || one->step > 3 * SECOND / 2;
}

static bool release(timeline *self, const reading *one, vsp_error **error)
{
    history *past = &self->past;
    const int64_t ticks = one->hits.times.first, how_likely = weight(self, one->step);
    const int kind = one->hits.count ? -1 : trigger_kind(one->word);

    if (!past->exists) {
        past->exists = true;
        past->first = ticks;
        past->first_chip = one->hits.chip;
        for (size_t i = 0; i < CHIPS; i++)
            past->of_chip[i] = ticks;
    }
    past->longest_step = MAX(past->longest_step, one->step);
    past->left_at = one->step > SILENCE ? ticks - one->step : past->left_at;
    past->of_chip[one->hits.chip] = one->hits.times.last;
    for (size_t i = 0; i < WIDER_CLOCKS; i++)
        past->unchecked[i] = one->bits >= wider_clocks[i] ? 0 : MAX(past->unchecked[i], how_likely);
    if (one->bits != HEARTBEAT_CLOCK_BITS)
        released_clock_add(&self->released, self->events->source, one->hits.times, one->hits.count, one->bits);
    if (kind < 0)
        return !one->hits.count || framer_add_hits(self->events, one->hits, one->goes_on, one->at, error);
    past->edge_counts[kind] = edge_count(one->word);
    return framer_add_trigger(self->events, one->word, ticks, one->at, error);
}

/* The first time of an acquisition is the least that its clocks allow. */
static vsp_read_result start_over(timeline *self, guint index, vsp_error **error)
{
    reading *first = HELD(self, index);
    const int64_t ticks = first->hits.times.first, turn = (int64_t)1 << first->widest_after;

    if (self->released.bits)
        released_clock_differs(&self->released, self->events->source);

    vsp_read_result result = framer_start_over(self->events, first->at, first->starts_file, error);
    timeline_shift(self, index, ((ticks + self->lag + SILENCE) & (turn - 1)) - SILENCE - ticks);
    self->known_bits = first->widest_after;
    self->lag = first->step = 0;
    forget_past(self);
    return result;
}

static vsp_read_result settle(timeline *self, vsp_error **error)
{
    vsp_read_result result = VSP_READ_MORE;
    uint8_t widest = 0;
    guint with_data = 0;

    for (guint i = self->held->len; i--;) {
        reading *one = HELD(self, i);
        one->widest_after = widest = MAX(widest, one->bits);
        with_data = !with_data && one->bits <= TRIGGER_CLOCK_BITS ? i + 1 : with_data;
    }
    for (guint i = 0; result == VSP_READ_MORE && i < self->held->len; i++) {
        const reading *one = HELD(self, i);
        const bool matters = self->past.exists && (one->starts_file || (is_jump(self, one) && i < with_data));
        const verdict found = matters ? judge_jump(self, i, error) : RUNS_ON;
        if (found != RUNS_ON)
            result = found == STARTS_OVER ? start_over(self, i, error) : VSP_READ_FAILED;
        if (result == VSP_READ_MORE && !release(self, one, error))
            result = VSP_READ_FAILED;
        if (result == VSP_READ_MORE && one->ends_chunk)
            result = framer_give(self->events, error);
    }
    drop_held(self);
    return result;
}

/* Where the last held reading shows that time has moved by `missing` more than it seemed to: the step that stands out
 * among those since a clock was read that would have shown it too. -1 if none does. */
static int find_seam(const timeline *self, int64_t missing)
{
    const guint last = self->held->len - 1;
    int64_t best = 0, rival = 0;
    int found = -1;
    guint i = last + 1;

    for (; i && (i > last || !(missing & (((int64_t)1 << HELD(self, i - 1)->bits) - 1))); i--) {
        const reading *one = HELD(self, i - 1);
        const int64_t own = weight(self, one->step);
        if (one->starts_file && (missing < 0 || own > SILENCE))
            return (int)i - 1;
        /* The global time is never negative. */
        if (HELD(self, last)->bits == GLOBAL_CLOCK_BITS && one->hits.times.first + self->lag + missing < -SILENCE)
            continue;
        rival = MAX(rival, MIN(best, own));
        found = own > best ? (int)i - 1 : found;
        best = MAX(best, own);
    }
    for (size_t k = 0; !i && k < WIDER_CLOCKS; k++) {
        if (missing & (((int64_t)1 << wider_clocks[k]) - 1)) {
            rival = MAX(rival, self->past.unchecked[k]);
            break;
        }
    }
    return best > (self->on_jump == JUMP_STOPS ? 2 * rival : 0) ? found : -1;
}

static void note_step(timeline *self, guint index)
{
    const reading *one = HELD(self, index);

    if (is_jump(self, one))
        self->awaited_bits = GLOBAL_CLOCK_BITS;
    else if (one->step > SILENCE || one->starts_file)
        self->awaited_bits = MAX(self->awaited_bits, self->known_bits);
    if (weight(self, one->step) > self->heaviest) {
        self->heaviest = weight(self, one->step);
        self->waited = 0;
    }
    if (ABS(one->step) > SECOND && is_jump(self, one) && (int)index > self->jump) {
        self->jump = (int)index;
        self->crossed = 0;
        for (guint i = index; i < self->held->len; i++)
            self->crossed |= (uint64_t)1 << HELD(self, i)->hits.chip % 64;
    }
}

/* The first word of a wider clock tells how often the narrower ones had wrapped before the acquisition's start. Returns
 * what is still missing after that. */
static int64_t learn_epoch(timeline *self, int64_t missing)
{
    const reading *last = HELD(self, self->held->len - 1);
    const int64_t within = tpx_unwrap(missing, 0, self->known_bits);
    const int64_t turns =
        last->bits == GLOBAL_CLOCK_BITS ? missing - within : (missing - within) & (((int64_t)1 << last->bits) - 1);
    const int seam = turns ? find_seam(self, within + turns) : -1;

    self->known_bits = last->bits;
    if (seam >= 0 && (turns < 0 || (self->past.exists &&
                                    (HELD(self, seam)->starts_file || weight(self, HELD(self, seam)->step) > SECOND))))
        return within + turns;
    if (!self->past.exists) {
        timeline_shift(self, 0, turns);
    } else if (turns) {
        g_autofree char *where = position_text(last->at);
        self->lag += turns;
        if (last->bits != HEARTBEAT_CLOCK_BITS)
            released_clock_differs(&self->released, self->events->source);
        vsp_source_count(self->events->source, "acquisitions_dated_too_late", 1,
                         "%s: the camera tells the full time only here, after events have gone. So all times of the "
                         "acquisition are %.7f s less than its clock's. Their differences are right.",
                         where, to_seconds(self->lag));
    }
    return within;
}

/* Makes the times agree with the clock of the last held reading. */
static bool compare_clock(timeline *self, vsp_error **error)
{
    const reading *last = HELD(self, self->held->len - 1);
    int64_t missing = tpx_unwrap(last->shown - self->lag - last->hits.times.first, 0, last->bits);

    missing = last->bits > self->known_bits ? learn_epoch(self, missing) : missing;
    if (!missing)
        return true;

    int seam = find_seam(self, missing);
    if (seam < 0) {
        g_autofree char *where = position_text(last->at);
        return vsp_error_set(error, VSP_ERROR_DATA,
                             "%s: the time here is %.1f s %s than the words before it suggest, so there was a pause or "
                             "the clock was reset, but no gap between them shows where. Record a global time each "
                             "second. With source.on_jump = pause, the longest recent gap is taken.",
                             where, to_seconds(ABS(missing)), missing > 0 ? "later" : "earlier");
    }
    timeline_shift(self, (guint)seam, missing);
    HELD(self, seam)->step += missing;
    note_step(self, (guint)seam);
    return true;
}

/* Gives it the time that is nearest to another, as far as a hit's clock can tell. */
static void place_near(reading *one, int64_t near)
{
    move(one, tpx_unwrap(one->hits.times.first, near, TPX_HIT_CLOCK_BITS) - one->hits.times.first);
    one->step = one->hits.times.first - near;
}

/* Each chip has chunks of its own, so one may still bring words from before another's jump. */
static bool is_straggler(const timeline *self, reading *one)
{
    if (self->jump < 0 || self->crossed >> one->hits.chip % 64 & 1 || !is_jump(self, one) || one->starts_file)
        return false;

    const reading *jump = HELD(self, self->jump);
    reading earlier = *one;
    place_near(&earlier, jump->hits.times.first - jump->step);
    if (jump->starts_file || ABS(earlier.step) > self->back)
        return false;
    *one = earlier;
    return true;
}

/* If the awaited clock doesn't come, the time to give up is just after the widest that does has confirmed all it can.
 */
static bool may_settle(const timeline *self, const reading *latest)
{
    if (!self->awaited_bits)
        return self->jump < 0 || self->now - HELD(self, self->jump)->hits.times.first > self->back;
    return self->waited > (latest->bits >= self->known_bits ? PATIENCE : 2 * PATIENCE) ||
           self->held_words > (self->jump < 0 ? MOST_HELD_WORDS : MOST_HELD_AFTER_JUMP);
}

static vsp_read_result hold(timeline *self, reading *one, vsp_error **error)
{
    if (one->hits.count)
        backlog_keep(&self->events->hits, &one->hits);
    self->held_words += one->hits.count + sizeof *one / WORD;
    if (is_straggler(self, one)) {
        g_array_insert_vals(self->held, (guint)self->jump++, one, 1);
        return may_settle(self, one) ? settle(self, error) : VSP_READ_MORE;
    }
    g_array_append_vals(self->held, one, 1);
    self->crossed |= (uint64_t)1 << one->hits.chip % 64;
    self->waited += CLAMP(one->step, 0, SECOND) + MAX(one->hits.times.last - MAX(one->hits.times.first, self->now), 0);
    self->now = one->step < -self->back ? one->hits.times.last : MAX(self->now, one->hits.times.last);
    note_step(self, self->held->len - 1);
    if (one->bits > TPX_HIT_CLOCK_BITS && !compare_clock(self, error))
        return VSP_READ_FAILED;
    self->awaited_bits = one->bits >= self->awaited_bits ? 0 : self->awaited_bits;
    return may_settle(self, one) ? settle(self, error) : VSP_READ_MORE;
}

/* For one that has been placed near the latest time. */
static bool is_in_step(const timeline *self, const reading *one)
{
    const int64_t turn = (int64_t)1 << MIN(one->bits, self->known_bits);

    return one->step >= -self->back && one->step <= SILENCE &&
           (one->hits.count || !((one->shown - self->lag - one->hits.times.first) & (turn - 1)));
}

static vsp_read_result take(timeline *self, reading *one, vsp_error **error)
{
    if (!self->known_bits) {
        self->now = one->hits.times.first;
        self->known_bits = one->bits;
        self->awaited_bits = GLOBAL_CLOCK_BITS;
    }
    place_near(one, self->now);
    if (!self->held->len && !self->awaited_bits && !one->starts_file && one->bits <= self->known_bits &&
        is_in_step(self, one)) {
        self->now = MAX(self->now, one->hits.times.last);
        return release(self, one, error) ? VSP_READ_MORE : VSP_READ_FAILED;
    }

    /* The clocks of a file that starts over say nothing of the file before it. */
    vsp_read_result result = one->starts_file && one->step < -SILENCE ? settle(self, error) : VSP_READ_MORE;
    place_near(one, self->now);
    return result == VSP_READ_MORE ? hold(self, one, error) : result;
}

/* As they do all through a pause, which may be just as long as a turn of the hits' clock. */
static bool tick_on(const GArray *words)
{
    unsigned ticks = 0;

    for (guint i = 1; i < words->len; i++) {
        const int64_t step =
            tpx_unwrap(g_array_index(words, reading, i).shown - g_array_index(words, reading, i - 1).shown, 0,
                       HEARTBEAT_CLOCK_BITS);
        ticks += step > SILENCE && step < PATIENCE;
    }
    return ticks >= 2;
}

/* A clock word is stale if the hit or trigger after it goes on from the time before it. `next` is NULL if there is none
 * to go by. */
static vsp_read_result take_doubted(timeline *self, reading *next, vsp_error **error)
{
    const int64_t ticks = next ? next->hits.times.first : 0;
    const int64_t from_before = ABS(tpx_unwrap(ticks - self->now, 0, TPX_HIT_CLOCK_BITS));
    const bool may_be_stale = next && !next->starts_file && from_before <= SECOND && !tick_on(self->doubted);
    vsp_read_result result = VSP_READ_MORE;

    for (guint i = 0; result == VSP_READ_MORE && i < self->doubted->len; i++) {
        reading *one = &g_array_index(self->doubted, reading, i);
        if (!may_be_stale || ABS(tpx_unwrap(ticks - one->shown, 0, TPX_HIT_CLOCK_BITS)) <= from_before + SILENCE) {
            result = take(self, one, error);
            continue;
        }
        vsp_source_count(self->events->source, "stale_clock_words", 1, NULL);
        if (one->bits == GLOBAL_CLOCK_BITS && one->shown > self->now)
            released_clock_differs(&self->released, self->events->source);
        (i + 1 < self->doubted->len ? one + 1 : next)->starts_file |= one->starts_file;
    }
    g_array_set_size(self->doubted, 0);
    return result;
}

static vsp_read_result add(timeline *self, reading *one, vsp_error **error)
{
    one->starts_file = self->starts_file;
    self->starts_file = false;
    if (one->bits > TRIGGER_CLOCK_BITS && self->known_bits) {
        place_near(one, self->now);
        if (self->doubted->len || !is_in_step(self, one)) {
            g_array_append_vals(self->doubted, one, 1);
            return self->doubted->len < MOST_DOUBTED ? VSP_READ_MORE : take_doubted(self, NULL, error);
        }
    }

    vsp_read_result result = self->doubted->len ? take_doubted(self, one, error) : VSP_READ_MORE;
    return result == VSP_READ_MORE ? take(self, one, error) : result;
}

/* The two halves of a global time are read one after the other, so just before the low one wraps they may not match. */
static bool read_global_time(timeline *self, reading *to)
{
    int64_t *low = &self->global_low[to->hits.chip];
    const int64_t first_half = *low;

    *low = to->word >> 56 == GLOBAL_TIME_LOW ? (int64_t)(to->word >> 16 & 0xffffffff) * 16 : -1;
    to->shown = (int64_t)(to->word >> 16 & 0xffff) << TRIGGER_CLOCK_BITS | first_half;
    to->bits = GLOBAL_CLOCK_BITS;
    return *low < 0 && first_half >= 0 && first_half < ((int64_t)1 << TRIGGER_CLOCK_BITS) - SECOND / 100;
}

/* False if the word shows no time. */
static bool read_clock(timeline *self, reading *to)
{
    const word_kind kind = kind_of(to->word);

    if (kind == WORD_TRIGGER) {
        to->shown = trigger_ticks(to->word);
        to->bits = TRIGGER_CLOCK_BITS;
    } else if (kind == WORD_HEARTBEAT) {
        to->shown = (int64_t)(to->word >> 12 & 0x3ffffffff) * 16;
        to->bits = HEARTBEAT_CLOCK_BITS;
    } else if (kind != WORD_GLOBAL_TIME || !read_global_time(self, to)) {
        return false;
    }
    to->hits.times = (period){to->shown, to->shown};
    return true;
}

vsp_read_result timeline_add(timeline *self, const finding **next, const uint64_t *words, page *of, file_position start,
                             vsp_error **error)
{
    vsp_read_result result = VSP_READ_MORE;

    do {
        const finding *found = *next;
        const int64_t shown = tpx_hit_ticks(found->word, (int64_t)1 << (TPX_HIT_CLOCK_BITS - 1));
        reading one = {{found->hits ? of : NULL,
                        words + found->place,
                        shown,
                        {shown + found->earliest, shown + found->latest},
                        found->hits,
                        .chip = found->chip},
                       found->word,
                       shown,
                       .at = {start.path, start.offset + (uint64_t)found->index * WORD},
                       .bits = TPX_HIT_CLOCK_BITS,
                       .goes_on = found->goes_on};
        if (found->hits || read_clock(self, &one))
            result = add(self, &one, error);
    } while (!(*next)++->ends_chunk && result == VSP_READ_MORE);
    if (result != VSP_READ_MORE)
        return result;
    if (!self->held->len)
        return framer_give(self->events, error);
    HELD(self, self->held->len - 1)->ends_chunk = true;
    return VSP_READ_MORE;
}

passage_rules timeline_rules(const timeline *self)
{
    const framer *events = self->events;

    return (passage_rules){self->back, events->late, events->gap, framer_kept_edge(events), events->uses_triggers};
}

static int64_t zero_of(const timeline *self, const passage *next)
{
    return tpx_unwrap(next->zero, self->now, TPX_HIT_CLOCK_BITS);
}

/* A passage can be taken in one step if take() would release each of its readings at once, and hold none back. */
bool timeline_accepts(const timeline *self, const passage *next)
{
    const int64_t zero = zero_of(self, next), turn = (int64_t)1 << TRIGGER_CLOCK_BITS;
    const period times = {zero + next->times.first, zero + next->times.last};

    if (!self->past.exists || self->held->len || self->doubted->len || self->awaited_bits || self->starts_file ||
        zero - self->now > SILENCE || times.first < self->now - self->back)
        return false;
    if (next->edges && (self->known_bits < TRIGGER_CLOCK_BITS || (next->trigger_clock - self->lag - zero) & (turn - 1)))
        return false;
    return (self->now - zero <= next->steps.exact_until ||
            next->steps.longest <= MIN(self->past.longest_step, SILENCE / 2)) &&
           released_clock_is_steady(&self->released, times) && framer_accepts(self->events, next, zero);
}

/* It leaves the timeline as release() would after each of the passage's readings. */
vsp_read_result timeline_add_passage(timeline *self, const passage *next, const char *path, vsp_error **error)
{
    history *past = &self->past;
    const int64_t zero = zero_of(self, next), longest = MAX(zero - self->now, next->steps.longest);
    const period times = {zero + next->times.first, zero + next->times.last};

    past->longest_step = MAX(past->longest_step, longest);
    for (size_t i = 0; i < WIDER_CLOCKS; i++) {
        if (!next->edges || wider_clocks[i] > TRIGGER_CLOCK_BITS)
            past->unchecked[i] = MAX(past->unchecked[i], weight(self, longest));
        else
            past->unchecked[i] = next->steps.after_triggers == NO_STEP ? 0 : weight(self, next->steps.after_triggers);
    }
    for (unsigned i = 0; next->chips >> i; i++)
        past->of_chip[i] = next->chips >> i & 1 ? zero + next->of_chip[i] : past->of_chip[i];
    for (unsigned i = 0; next->edges >> i; i++)
        past->edge_counts[i] = next->edges >> i & 1 ? next->edge_counts[i] : past->edge_counts[i];
    self->now = MAX(self->now, times.last);
    released_clock_add(&self->released, self->events->source, times, next->hits.count, TPX_HIT_CLOCK_BITS);
    framer_add_passage(self->events, next, zero, path);
    return framer_give(self->events, error);
}

vsp_read_result timeline_finish(timeline *self, vsp_error **error)
{
    vsp_read_result result = take_doubted(self, NULL, error);

    result = result == VSP_READ_MORE ? settle(self, error) : result;
    released_clock_end(&self->released, self->events->source);
    return result;
}
