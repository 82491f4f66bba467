/* The tables whose rows are known only once they have been made: those that kernels emit, those of COMPACT and GROUP,
 * and those that are carried over to other events. */

/* How many rows each of the tile's gives, but for those that start an event in a GROUP. */
VSP_I_INLINE void count_rows(VSP_LOCAL uint32_t *counts, VSP_GLOBAL const char *column, uint32_t type, uint32_t rule,
                             uint32_t first, uint32_t rows)
{
    uint64_t items[ITEMS];

    load_items(items, column, type, first, rows);
    if (rule == VSP_I_BY_COUNT) {
        EACH_ITEM(k)
            counts[SLOT(k)] = (uint32_t)items[k];
    } else if (rule == VSP_I_BY_FLAG) {
        EACH_ITEM(k)
            counts[SLOT(k)] = vsp_i_key(items[k], type) != vsp_i_key(0, type);
    } else {
        uint64_t previous[ITEMS];
        load_items(previous, column, type, first - 1, rows);
        EACH_ITEM(k)
            counts[SLOT(k)] = first + SLOT(k) < rows && vsp_i_key(items[k], type) != vsp_i_key(previous[k], type);
    }
}

/* Scans the numbers of rows that those of `from` give, moves each that gives any to the first of them, and writes the
 * new table's offsets. The rows of `from` are events unless it has offsets.
 *
 * By counts, the total is in the header already, and `starts` may be kept for the rows that are still to be placed. */
TILED(compact, SCANNING, uint32_t rule, PLACE(from), uint32_t type, uint32_t has_offsets, PLACE(offsets),
      uint32_t limit, uint32_t keeps_starts, PLACE(starts), MOVING)
{
    VSP_I_SHARED uint32_t places[TILE + 1];
    VSP_I_SHARED scan_memory memory;
    BEGIN;
    const vsp_i_events of = vsp_i_events_of(WORDS(offsets), has_offsets, !has_offsets, events);
    const uint32_t rows = events ? vsp_i_first(of, events) : 0, total = rule == VSP_I_BY_COUNT ? *WORDS(to_count) : 0;
    const mover move = MOVER;

    if (total > limit && VSP_I_THREAD == 0)
        vsp_i_halt(status, launch);
    /* The place just past the last row is in a tile too. */
    EACH_TILE(walk, &memory, events && total <= limit ? rows / TILE + 1 : 0) {
        const uint32_t first = walk.tile * TILE, last_slot = vsp_min(rows - first, TILE);
        uint32_t sum = 0;

        count_rows(places, AS(char, from), type, rule, first, rows);

        const uint32_t event = (first ? vsp_i_event_of(of, first - 1) + 1 : 0) + VSP_I_MEMBER_ID;
        VSP_I_BARRIER();
        for (uint32_t e = event; rule == VSP_I_BY_KEY && e < events && of.offsets[e] - first < TILE; e += VSP_I_TEAM) {
            if (of.offsets[e] != of.offsets[e + 1])
                places[of.offsets[e] - first] = 1;
        }
        VSP_I_BARRIER();
        EACH_ITEM(k)
            sum += places[OWN_SLOT + k];
        sum = (uint32_t)scan_tile(&walk, &memory, partial_of(sum, 0, 0)).low;
        EACH_ITEM(k) {
            const uint32_t count = places[OWN_SLOT + k];
            places[OWN_SLOT + k] = sum;
            sum += count;
        }
        if (VSP_I_MEMBER_ID == VSP_I_TEAM - 1)
            places[TILE] = sum;
        VSP_I_BARRIER();
        for (uint32_t done = 0; !ONLY_ADDS_UP && columns.count && done < ITEMS; done += MOVED) {
            row_moves some;
            EACH_MOVED(k) {
                const uint32_t slot = done + k < ITEMS ? SLOT(done + k) : TILE;
                some.from[k] = first + slot;
                some.to[k] = slot < last_slot && places[slot] != places[slot + 1] ? places[slot] : VSP_NONE;
                some.firsts[k] = columns.has_origins && some.to[k] != VSP_NONE
                                     ? vsp_i_first(of, vsp_i_event_of(of, first + slot))
                                     : 0;
            }
            move_rows(move, &columns, &some);
        }
        for (uint32_t k = 0; !ONLY_ADDS_UP && keeps_starts && k < ITEMS && SLOT(k) <= last_slot; k++)
            WORDS(starts)[first + SLOT(k)] = places[SLOT(k)];
        for (uint32_t e = event; !ONLY_ADDS_UP && e <= events && vsp_i_first(of, e) - first < TILE; e += VSP_I_TEAM)
            move.to_offsets[e] = places[vsp_i_first(of, e) - first];
        if (!ONLY_ADDS_UP && last_slot < TILE && VSP_I_MEMBER_ID == 0) {
            if (rule != VSP_I_BY_COUNT)
                *WORDS(to_count) = places[last_slot];
            else if (places[last_slot] != total)
                vsp_i_stop_for(status, launch, VSP_I_EMITTED_OUTSIDE);
        }
    }
}

/* Places the emitted rows that lie in the order of their arrival, from row `first` of the collecting table on. */
LIBRARY(place_arrivals, PLACE(count), uint32_t first, PLACE(tags), PLACE(starts), MOVING)
{
    BEGIN;
    const uint32_t rows = COUNT(count);
    const mover move = MOVER;

    EACH_SOME(group, rows) {
        row_moves some;
        EACH_MOVED(k) {
            const uint32_t row = ONE_OF(group, k);
            VSP_GLOBAL const uint32_t *tag = WORDS(tags) + VSP_I_TAG_WORDS * (uint64_t)row;
            some.from[k] = first + row;
            some.to[k] = row < rows ? WORDS(starts)[tag[VSP_I_TAG_ITERATION]] + tag[VSP_I_TAG_ORDINAL] : VSP_NONE;
            some.firsts[k] = 0;
        }
        move_rows(move, &columns, &some);
    }
}

/* A team's rows arrive in any order, so they are listed by iteration, to be sorted by position. */
LIBRARY(list_arrivals, PLACE(count), PLACE(tags), PLACE(starts), PLACE(keys), PLACE(order))
{
    BEGIN;
    EACH(i, COUNT(count)) {
        VSP_GLOBAL const uint32_t *tag = WORDS(tags) + VSP_I_TAG_WORDS * (uint64_t)i;
        const uint32_t row = WORDS(starts)[tag[VSP_I_TAG_ITERATION]] + tag[VSP_I_TAG_ORDINAL];
        WORDS(keys)[row] = tag[VSP_I_TAG_POSITION];
        WORDS(order)[row] = i;
    }
}

/* A group's range has its first row so far. It ends where the next one starts, or with its event in `offsets`. */
LIBRARY(close_ranges, PLACE(to_offsets), PLACE(offsets), PLACE(to))
{
    BEGIN;
    const vsp_i_events of = EVENTS_OF(to_offsets, events);
    VSP_GLOBAL vsp_range *ranges = AS(vsp_range, to);

    EACH(i, ROWS(to_offsets)) {
        const uint32_t event = vsp_i_event_of(of, i), rows = WORDS(offsets)[event + 1] - WORDS(offsets)[event];
        ranges[i].count = (i + 1 < of.offsets[event + 1] ? ranges[i + 1].first : rows) - ranges[i].first;
    }
}

/* The rows of `offsets` that each event takes: see STEP_GATHER. An address that doesn't apply has `has_...` at 0. */
LIBRARY(find_origins, PLACE(offsets), uint32_t their_events, uint32_t has_map, PLACE(map), uint32_t has_wanted,
        PLACE(wanted), uint32_t has_ranges, PLACE(ranges), PLACE(firsts), PLACE(counts), PLACE(total))
{
    VSP_I_SHARED uint32_t team_total;
    vsp_i_kernel k = vsp_i_start(status, launch, 0, 0, status, 0);
    uint64_t own = 0;

    EACH(e, k.events) {
        uint32_t key = has_wanted ? WORDS(wanted)[e] : e;
        uint32_t event = has_map ? vsp_i_search(WORDS(map), 0, their_events, key) : key;
        bool found = event < their_events && (!has_map || WORDS(map)[event] == key);
        vsp_range rows = found ? vsp_between(WORDS(offsets)[event], WORDS(offsets)[event + 1]) : vsp_between(0, 0);
        vsp_range part = has_ranges ? AS(vsp_range, ranges)[e] : vsp_between(0, rows.count);
        if (part.count && (uint64_t)part.first + part.count > rows.count)
            vsp_i_fail(&k, e, VSP_I_RANGE_OUTSIDE);
        else
            own += part.count;
        WORDS(firsts)[e] = rows.first + part.first;
        WORDS(counts)[e] = part.count;
    }
    vsp_i_count_rows(WORDS(total), &team_total, own);
}

LIBRARY(take_origins, PLACE(starts), PLACE(firsts), MOVING)
{
    BEGIN;
    const vsp_i_events of = EVENTS_OF(starts, events);
    const uint32_t rows = ROWS(starts);
    const mover move = MOVER;

    EACH_SOME(group, rows) {
        row_moves some;
        EACH_MOVED(k) {
            const uint32_t row = ONE_OF(group, k), event = vsp_i_event_of(of, vsp_min(row, rows - 1));
            some.firsts[k] = WORDS(firsts)[event];
            some.from[k] = some.firsts[k] + row - of.offsets[event];
            some.to[k] = row < rows ? row : VSP_NONE;
        }
        move_rows(move, &columns, &some);
    }
}
