/* The kernels behind SCAN, SUM, COMPACT, GROUP, SORT, BIN and emitted tables. library_launches.c launches them. Each
 * has a thread for a row, however the rows are spread over events. */

#define PLACE(name) VSP_GLOBAL char *name##_buffer, uint64_t name##_offset
#define AS(type, name) ((VSP_GLOBAL type *)(name##_buffer + name##_offset))
#define WORDS(name) AS(uint32_t, name)
#define LIBRARY(name, ...) VSP_I_KERNEL void name(VSP_GLOBAL uint32_t *arena, uint32_t launch, __VA_ARGS__)
#define status vsp_i_status(arena, launch)
#define BEGIN const uint32_t events = vsp_i_begin(status, launch)
#define COUNT(name) (events ? *WORDS(name) : 0)
#define ROWS(offsets) (events ? WORDS(offsets)[events] : 0)
#define EVENT_OF(offsets, row) vsp_i_search(WORDS(offsets), 0, events, row)
#define EACH(i, end) for (uint32_t i = VSP_I_THREAD, i##_end = (end); i < i##_end; i += VSP_I_THREADS)
#define EACH_OFFSET(e) EACH(e, events ? events + 1 : 0)

enum {
    RUN_OF_A_THREAD = 8
};

LIBRARY(zero, PLACE(to), uint64_t words)
{
    vsp_i_begin(status, launch);
    for (uint64_t i = VSP_I_THREAD; i < words; i += VSP_I_THREADS)
        WORDS(to)[i] = 0;
}

LIBRARY(shape, uint32_t own_events, PLACE(to), PLACE(like), uint32_t scale, uint32_t extra)
{
    BEGIN;
    EACH(e, events ? own_events + 1 : 0)
        WORDS(to)[e] = (scale ? scale * WORDS(like)[e] : 0) + extra * e;
}

/* The sum of `value` over the members up to and with this one. Afterwards the last of `sums` is the team's. */
VSP_I_INLINE uint64_t team_scan(VSP_LOCAL uint64_t *sums, uint64_t value)
{
    VSP_I_BARRIER();
    sums[VSP_I_MEMBER_ID] = value;
    VSP_I_BARRIER();
    for (uint32_t step = 1; step < VSP_I_MEMBERS; step *= 2) {
        value += VSP_I_MEMBER_ID >= step ? sums[VSP_I_MEMBER_ID - step] : 0;
        VSP_I_BARRIER();
        sums[VSP_I_MEMBER_ID] = value;
        VSP_I_BARRIER();
    }
    return value;
}

/* An exclusive scan, which writes one more value than it reads. Each team takes one range of the rows. */
LIBRARY(scan_totals, PLACE(from), uint32_t type, PLACE(count), PLACE(totals))
{
    VSP_I_SHARED uint64_t sums[VSP_I_LARGEST_TEAM];
    BEGIN;
    uint32_t rows = COUNT(count), length = rows / VSP_I_TEAMS + 1, first = VSP_I_TEAM_ID * length;
    uint64_t sum = 0;

    for (uint32_t i = first + VSP_I_MEMBER_ID; i < vsp_min(first + length, rows); i += VSP_I_MEMBERS)
        sum += vsp_i_load(AS(char, from), type, i);
    sum = team_scan(sums, sum);
    if (VSP_I_MEMBER_ID + 1 == VSP_I_MEMBERS)
        AS(uint64_t, totals)[VSP_I_TEAM_ID] = sum;
}

LIBRARY(scan_within, PLACE(from), uint32_t type, PLACE(count), PLACE(totals), PLACE(to), uint32_t size)
{
    VSP_I_SHARED uint64_t sums[VSP_I_LARGEST_TEAM];
    BEGIN;
    uint32_t rows = COUNT(count), length = rows / VSP_I_TEAMS + 1, first = VSP_I_TEAM_ID * length;
    uint32_t end = vsp_min(first + length, rows + 1);
    uint64_t before = 0;

    for (uint32_t i = VSP_I_MEMBER_ID; i < VSP_I_TEAM_ID; i += VSP_I_MEMBERS)
        before += AS(uint64_t, totals)[i];
    team_scan(sums, before);
    before = sums[VSP_I_MEMBERS - 1];
    for (uint32_t tile = 0; tile < length; tile += VSP_I_MEMBERS * RUN_OF_A_THREAD) {
        uint32_t mine = first + tile + VSP_I_MEMBER_ID * RUN_OF_A_THREAD, stop = vsp_min(mine + RUN_OF_A_THREAD, end);
        uint64_t own = 0;
        for (uint32_t i = mine; i < vsp_min(stop, rows); i++)
            own += vsp_i_load(AS(char, from), type, i);
        uint64_t sum = before + team_scan(sums, own) - own;
        before += sums[VSP_I_MEMBERS - 1];
        for (uint32_t i = mine; i < stop; i++) {
            vsp_i_store(AS(char, to), size, i, sum);
            sum += i < rows ? vsp_i_load(AS(char, from), type, i) : 0;
        }
    }
}

/* A SUM or a SCAN, from the scans of a whole batch's terms and of their upper halves. */
LIBRARY(sum_integers, PLACE(offsets), PLACE(sums), PLACE(uppers), uint32_t type, PLACE(to), uint32_t to_type,
        uint32_t size, uint32_t scanning, uint32_t tolerant, PLACE(marks))
{
    vsp_i_kernel k = vsp_i_start(status, launch, 0, 0, status, 0);
    const uint32_t events = k.events;
    const vsp_i_bounds bounds = vsp_i_bounds_of(type, to_type, size);

    k.tolerant = tolerant;
    k.marks = WORDS(marks);
    EACH(i, scanning ? ROWS(offsets) : events) {
        uint32_t event = scanning ? EVENT_OF(offsets, i) : i;
        uint32_t first = WORDS(offsets)[event], end = scanning ? i : WORDS(offsets)[event + 1];
        uint64_t sum = AS(uint64_t, sums)[end] - AS(uint64_t, sums)[first];
        uint64_t excess = vsp_i_excess(bounds, type, sum, AS(uint64_t, uppers)[end] - AS(uint64_t, uppers)[first]);
        vsp_i_store(AS(char, to), size, i, sum);
        if (excess && scanning)
            vsp_i_fail(&k, event, VSP_I_OVERFLOWS("SCAN"));
        else if (excess)
            vsp_i_fail(&k, event, VSP_I_OVERFLOWS("SUM"));
    }
}

LIBRARY(sum_one_limb, PLACE(offsets), PLACE(sums), PLACE(to))
{
    BEGIN;
    EACH(e, events)
        *(AS(uint64_t, to) + e) = AS(uint64_t, sums)[WORDS(offsets)[e + 1]] - AS(uint64_t, sums)[WORDS(offsets)[e]];
}

/* `tops` has each event's largest exponent, and then what it has of infinities and NaNs. */
LIBRARY(sum_tops, PLACE(offsets), PLACE(from), uint32_t type, PLACE(tops))
{
    BEGIN;
    EACH(i, ROWS(offsets)) {
        uint64_t bits = vsp_i_load(AS(char, from), type, i);
        uint32_t event = EVENT_OF(offsets, i), special = vsp_i_special(bits, type);
        vsp_atomic_max(&WORDS(tops)[event], vsp_i_exponent(bits, type));
        if (special)
            vsp_atomic_or(&WORDS(tops)[events + event], special);
    }
}

LIBRARY(sum_limbs, PLACE(offsets), PLACE(from), uint32_t type, PLACE(tops), uint32_t limb, PLACE(to))
{
    BEGIN;
    EACH(i, ROWS(offsets)) {
        uint32_t top = WORDS(tops)[EVENT_OF(offsets, i)];
        AS(int64_t, to)[i] = vsp_i_limb(vsp_i_load(AS(char, from), type, i), type, top, limb);
    }
}

LIBRARY(sum_reals, PLACE(limbs), uint32_t type, PLACE(tops), PLACE(to))
{
    BEGIN;
    EACH(e, events) {
        int64_t sums[VSP_I_LIMBS];
        for (uint32_t limb = 0; limb < VSP_I_LIMBS; limb++)
            sums[limb] = AS(int64_t, limbs)[(uint64_t)limb * events + e];
        vsp_i_store(AS(char, to), type == VSP_I_FLOAT ? 4 : 8, e,
                    vsp_i_round_sum(sums, type, WORDS(tops)[e], WORDS(tops)[events + e]));
    }
}

/* Marks the rows that are not zero, or those that start a group. */
LIBRARY(mark, PLACE(offsets), PLACE(from), uint32_t type, uint32_t grouping, PLACE(marks))
{
    BEGIN;
    EACH(i, ROWS(offsets)) {
        bool first = grouping && WORDS(offsets)[EVENT_OF(offsets, i)] == i;
        uint64_t other = grouping && !first ? vsp_i_load(AS(char, from), type, i - 1) : 0;
        AS(uint8_t, marks)[i] = first || vsp_i_key(vsp_i_load(AS(char, from), type, i), type) != vsp_i_key(other, type);
    }
}

LIBRARY(pick, PLACE(offsets), PLACE(starts), PLACE(order), PLACE(to_offsets), PLACE(picked))
{
    BEGIN;
    if (events && VSP_I_THREAD == 0)
        *WORDS(picked) = WORDS(starts)[ROWS(offsets)];
    EACH(i, ROWS(offsets)) {
        if (WORDS(starts)[i + 1] != WORDS(starts)[i])
            WORDS(order)[WORDS(starts)[i]] = i;
    }
    EACH_OFFSET(e)
        WORDS(to_offsets)[e] = WORDS(starts)[WORDS(offsets)[e]];
}

/* Sorting works within segments: events, or the iterations that emitted. The first row of each tells its length. */
VSP_I_INLINE void note_length(VSP_GLOBAL uint32_t *longest, VSP_GLOBAL const uint32_t *offsets, uint32_t segment,
                              uint32_t row)
{
    if (offsets[segment] == row && offsets[segment + 1] - row > 1)
        vsp_atomic_max(longest, offsets[segment + 1] - row);
}

/* Orders emitted rows by iteration and then by arrival. A team's rows still have to be sorted by position. */
LIBRARY(place_emitted, PLACE(count), PLACE(tags), PLACE(starts), PLACE(order), uint32_t together, PLACE(keys),
        PLACE(segments), PLACE(longest), PLACE(over), uint32_t over_events, PLACE(to_offsets))
{
    BEGIN;
    EACH(i, COUNT(count)) {
        VSP_GLOBAL const uint32_t *tag = WORDS(tags) + 3 * (uint64_t)i;
        uint32_t row = WORDS(starts)[tag[0]] + tag[1];
        WORDS(order)[row] = i;
        if (together) {
            AS(uint64_t, keys)[row] = tag[2];
            WORDS(segments)[row] = tag[0];
            note_length(WORDS(longest), WORDS(starts), tag[0], row);
        }
    }
    EACH_OFFSET(e)
        WORDS(to_offsets)[e] = WORDS(starts)[over_events ? e : WORDS(over)[e]];
}

LIBRARY(sort_keys, PLACE(offsets), PLACE(from), uint32_t type, uint32_t binning, PLACE(bin_offsets), PLACE(order),
        PLACE(keys), PLACE(segments), PLACE(longest))
{
    BEGIN;
    EACH(i, ROWS(offsets)) {
        uint32_t event = EVENT_OF(offsets, i);
        uint64_t bits = vsp_i_load(AS(char, from), type, i);
        uint64_t bins = WORDS(bin_offsets)[event + 1] - WORDS(bin_offsets)[event];
        AS(uint64_t, keys)[i] = binning ? vsp_min(bits, bins) : vsp_i_key(bits, type);
        WORDS(order)[i] = i;
        WORDS(segments)[i] = event;
        note_length(WORDS(longest), WORDS(offsets), event, i);
    }
}

/* How many of the sorted keys are less than `key`, or no greater. */
VSP_I_INLINE uint32_t rank_among(VSP_GLOBAL const uint64_t *keys, uint32_t count, uint64_t key, bool with_equal)
{
    uint32_t low = 0;

    while (low < count) {
        uint32_t middle = low + (count - low) / 2;
        if (keys[middle] < key || (with_equal && keys[middle] == key))
            low = middle + 1;
        else
            count = middle;
    }
    return low;
}

/* Merges sorted runs, several into one: each row counts those that go before it. `keys` and `order` have two halves,
 * which the passes write in turn until the runs cover the longest segment. */
LIBRARY(sort_pass, PLACE(count), PLACE(offsets), PLACE(order), PLACE(keys), PLACE(segments), PLACE(longest),
        uint32_t stride, uint32_t pass)
{
    BEGIN;
    uint32_t bits = pass * VSP_I_MERGE_BITS, from = pass % 2 * stride, to = stride - from;
    uint64_t run = VSP_I_BIT(bits);

    EACH(i, run < COUNT(longest) ? COUNT(count) : 0) {
        uint32_t segment = WORDS(segments)[i], first = WORDS(offsets)[segment];
        uint64_t start = first + ((uint64_t)(i - first) >> (bits + VSP_I_MERGE_BITS) << (bits + VSP_I_MERGE_BITS));
        uint64_t end = vsp_min(start + (run << VSP_I_MERGE_BITS), (uint64_t)WORDS(offsets)[segment + 1]);
        uint64_t key = AS(uint64_t, keys)[from + i], row = start;
        for (; start < end; start += run) {
            uint32_t length = (uint32_t)vsp_min(run, end - start);
            row += i - start < run ? i - start : rank_among(AS(uint64_t, keys) + from + start, length, key, start < i);
        }
        AS(uint64_t, keys)[to + row] = key;
        WORDS(order)[to + row] = WORDS(order)[from + i];
    }
}

/* Leaves the result in the first halves. */
LIBRARY(sort_finish, PLACE(count), PLACE(order), PLACE(keys), PLACE(longest), uint32_t stride)
{
    BEGIN;
    uint32_t passes = 0;

    while (VSP_I_BIT(passes * VSP_I_MERGE_BITS) < COUNT(longest))
        passes++;
    EACH(i, passes % 2 ? COUNT(count) : 0) {
        AS(uint64_t, keys)[i] = AS(uint64_t, keys)[stride + i];
        WORDS(order)[i] = WORDS(order)[stride + i];
    }
}

/* A row is `length` values of one type. */
LIBRARY(gather, PLACE(to_offsets), PLACE(order), PLACE(from), PLACE(to), uint32_t type, uint32_t size, uint32_t length)
{
    BEGIN;
    EACH(i, ROWS(to_offsets)) {
        VSP_GLOBAL const char *source = AS(char, from) + (uint64_t)WORDS(order)[i] * size * length;
        for (uint32_t k = 0; k < length; k++)
            vsp_i_store(AS(char, to) + (uint64_t)i * size * length, size, k, vsp_i_load(source, type, k));
    }
}

/* Each row's origin, as a reference, or as the range up to the next one's. */
LIBRARY(origins, PLACE(to_offsets), PLACE(order), PLACE(offsets), PLACE(to), uint32_t ranges)
{
    BEGIN;
    EACH(i, ROWS(to_offsets)) {
        uint32_t row = WORDS(order)[i], first = WORDS(offsets)[EVENT_OF(to_offsets, i)];
        if (ranges) {
            uint32_t end = i + 1 < ROWS(to_offsets) ? WORDS(order)[i + 1] : ROWS(offsets);
            AS(vsp_range, to)[i] = vsp_between(row - first, end - first);
        } else {
            WORDS(to)[i] = row - first;
        }
    }
}

LIBRARY(bin_ranges, PLACE(bin_offsets), PLACE(offsets), PLACE(keys), PLACE(to))
{
    BEGIN;
    EACH(i, ROWS(bin_offsets)) {
        uint32_t event = EVENT_OF(bin_offsets, i), bin = i - WORDS(bin_offsets)[event];
        uint32_t first = WORDS(offsets)[event], count = WORDS(offsets)[event + 1] - first;
        AS(vsp_range, to)
        [i] = vsp_between(rank_among(AS(uint64_t, keys) + first, count, bin, false),
                          rank_among(AS(uint64_t, keys) + first, count, bin, true));
    }
}

/* The rows of `offsets` that each event takes: see STEP_GATHER. An address that doesn't apply has `has_...` at 0. */
LIBRARY(find_origins, PLACE(offsets), uint32_t their_events, uint32_t has_map, PLACE(map), uint32_t has_wanted,
        PLACE(wanted), uint32_t has_ranges, PLACE(ranges), PLACE(firsts), PLACE(counts))
{
    vsp_i_kernel k = vsp_i_start(status, launch, 0, 0, status, 0);
    EACH(e, k.events) {
        uint32_t key = has_wanted ? WORDS(wanted)[e] : e;
        uint32_t event = has_map ? vsp_i_search(WORDS(map), 0, their_events, key) : key;
        bool found = event < their_events && (!has_map || WORDS(map)[event] == key);
        vsp_range rows = found ? vsp_between(WORDS(offsets)[event], WORDS(offsets)[event + 1]) : vsp_between(0, 0);
        vsp_range part = has_ranges ? AS(vsp_range, ranges)[e] : vsp_between(0, rows.count);
        if (part.count && (uint64_t)part.first + part.count > rows.count)
            vsp_i_fail(&k, e, VSP_I_RANGE_OUTSIDE);
        WORDS(firsts)[e] = rows.first + part.first;
        WORDS(counts)[e] = part.count;
    }
}

/* Ranges may overlap, so their rows may not fit. The task then runs again with more room. */
LIBRARY(place_origins, PLACE(starts), uint32_t limit, PLACE(needed), PLACE(to_offsets))
{
    BEGIN;
    EACH_OFFSET(e) {
        uint32_t start = (uint32_t)vsp_min(AS(uint64_t, starts)[e], (uint64_t)UINT32_MAX);
        WORDS(to_offsets)[e] = start;
        if (e == events)
            *WORDS(needed) = start;
        if (e == events && start > limit)
            vsp_i_halt(status, launch);
    }
}

LIBRARY(order_origins, PLACE(to_offsets), PLACE(firsts), PLACE(order))
{
    BEGIN;
    EACH(i, ROWS(to_offsets)) {
        uint32_t event = EVENT_OF(to_offsets, i);
        WORDS(order)[i] = WORDS(firsts)[event] + i - WORDS(to_offsets)[event];
    }
}

#ifndef VSP_I_NO_DOUBLE
/* Without room for the rests, `rounded` gets the number of events from the first that has one. */
LIBRARY(to_doubles, PLACE(offsets), PLACE(from), uint32_t type, uint32_t width, uint32_t element, PLACE(to),
        PLACE(rests), uint32_t has_rests, PLACE(rounded))
{
    BEGIN;
    EACH(i, ROWS(offsets)) {
        VSP_GLOBAL const char *row = AS(char, from) + (uint64_t)i * width;
        uint64_t bits = vsp_i_load(row, type, element);
        double value = type == VSP_I_DOUBLE  ? ((VSP_GLOBAL const double *)row)[element]
                       : type == VSP_I_FLOAT ? (double)((VSP_GLOBAL const float *)row)[element]
                       : type % 2            ? (double)(int64_t)bits
                                             : (double)bits;
        float rest = type >= VSP_I_FLOAT ? NAN : (float)vsp_i_rest(bits, type % 2, value);
        *(AS(double, to) + i) = value;
        if (has_rests)
            *(AS(float, rests) + i) = rest;
        else if (type < VSP_I_FLOAT && rest != 0)
            vsp_atomic_max(WORDS(rounded), events - EVENT_OF(offsets, i));
    }
}
#endif

/* After the rounds that were enqueued: does any event still ask for one? */
LIBRARY(check_rounds, PLACE(stamps), uint32_t round)
{
    BEGIN;
    EACH(i, events && WORDS(stamps)[round % 2 * (events + 1) + events] == round ? 1 : 0) {
        vsp_atomic_or(&status[VSP_I_PROBLEMS], VSP_I_WANTS_ROUNDS);
        vsp_i_halt(status, launch);
    }
}
