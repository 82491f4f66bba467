/* A stable sort within segments, which are events, or the iterations in which a team has emitted. It is a merge sort
 * whose work follows the disorder and the segments' lengths, and not the width of the keys.
 *
 * sort_tiles() sorts each tile in local memory. A row never leaves its segment, so merging two runs concerns only the
 * segment that spans their border, and there only the rows that overlap. Each sort_pass() doubles the runs, until none
 * overlaps any but its neighbours. Short segments and nearly ordered keys need no pass at all. sort_finish() then finds
 * each row's place by one search at most, and moves its columns there. If there were too few passes it stops the task,
 * and tells the host how many to enqueue from then on. */

/* `keys` and `order` have two halves of `stride` rows, which the passes write in turn. `goes_on` starts as zeros, and
 * tells for each pass but the first whether it is needed. */
#define SORTING PLACE(segments), PLACE(offsets), PLACE(keys), PLACE(order), uint32_t stride, PLACE(goes_on)
#define SEGMENTS vsp_i_events_of(WORDS(offsets), 1, 0, COUNT(segments))
#define SORTED_ROWS (events ? WORDS(offsets)[*WORDS(segments)] : 0)

/* Where the merged order of keys[low, middle) and keys[middle, high) has reached `row`, the first of those has been
 * taken up to the row that this returns. */
#define SPLITTER(name, space)                                                                                          \
    VSP_I_INLINE uint32_t name(space const uint64_t *keys, uint32_t low, uint32_t middle, uint32_t high, uint32_t row) \
    {                                                                                                                  \
        uint32_t least = row - vsp_min(row - low, high - middle), most = vsp_min(row, middle);                         \
                                                                                                                       \
        if (least < most && keys[most - 1] <= keys[middle + row - most])                                               \
            return most;                                                                                               \
        while (least < most) {                                                                                         \
            const uint32_t tried = least + (most - least) / 2;                                                         \
            if (keys[tried] <= keys[middle + row - tried - 1])                                                         \
                least = tried + 1;                                                                                     \
            else                                                                                                       \
                most = tried;                                                                                          \
        }                                                                                                              \
        return least;                                                                                                  \
    }
SPLITTER(split_in_tile, VSP_LOCAL)
SPLITTER(split_in_batch, VSP_GLOBAL)

typedef struct {
    uint64_t keys[TILE + 1];
    uint16_t origins[TILE]; /* the slot at which each row was loaded */
} sort_tile;

/* Merges two neighbouring runs. Each member makes those rows of the result that are its own. It ends with a barrier. */
VSP_I_INLINE void merge_in_tile(VSP_LOCAL sort_tile *tile, uint32_t low, uint32_t middle, uint32_t high)
{
    const uint32_t first = vsp_max(low, OWN_SLOT), end = vsp_min(high, OWN_SLOT + ITEMS);
    VSP_LOCAL const uint64_t *keys = tile->keys;
    const bool stays =
        first >= end || low == middle || middle == high ||
        (end <= middle ? keys[end - 1] <= keys[middle] : first >= middle && keys[first] >= keys[middle - 1]);
    const uint32_t count = stays ? 0 : end - first;
    uint64_t merged[ITEMS];
    uint16_t origins[ITEMS];

    if (count) {
        uint32_t left = split_in_tile(keys, low, middle, high, first), right = middle + first - left;
        uint64_t left_key = keys[left], right_key = keys[right];
        EACH_ITEM(k) {
            const bool takes_left = left < middle && (right >= high || left_key <= right_key);
            const uint32_t taken = vsp_min(takes_left ? left : right, high - 1);
            const uint64_t next = keys[taken + 1];
            merged[k] = takes_left ? left_key : right_key;
            origins[k] = tile->origins[taken];
            left += takes_left;
            right += !takes_left;
            left_key = takes_left ? next : left_key;
            right_key = takes_left ? right_key : next;
        }
    }
    VSP_I_BARRIER();
    if (count) {
        EACH_ITEM(k) {
            if (k < count) {
                tile->keys[first + k] = merged[k];
                tile->origins[first + k] = origins[k];
            }
        }
    }
    VSP_I_BARRIER();
}

VSP_I_INLINE void sort_by_insertion(VSP_LOCAL sort_tile *tile, uint32_t first, uint32_t end)
{
    for (uint32_t slot = first; slot < end; slot++) {
        const uint64_t key = tile->keys[slot];
        uint32_t place = slot;
        for (; place > first && tile->keys[place - 1] > key; place--) {
            tile->keys[place] = tile->keys[place - 1];
            tile->origins[place] = tile->origins[place - 1];
        }
        tile->keys[place] = key;
        tile->origins[place] = (uint16_t)slot;
    }
}

/* With `binning`, keys outside an event's rows of `bins` count as the one just past them. With `has_sources`, the rows
 * stand for those that `sources` names. */
TILED(sort_tiles, SORTING, PLACE(from), uint32_t type, uint32_t binning, PLACE(bins), uint32_t has_sources,
      PLACE(sources))
{
    VSP_I_SHARED sort_tile tile;
    VSP_I_SHARED uint16_t lows[VSP_I_TEAM], highs[VSP_I_TEAM]; /* of the segment that has each member's first row */
    BEGIN;
    const vsp_i_events of = SEGMENTS;
    const uint32_t rows = SORTED_ROWS, member = VSP_I_MEMBER_ID;

    for (uint32_t first = VSP_I_TEAM_ID * TILE; first < rows; first += VSP_I_TEAMS * TILE) {
        const uint32_t mine = first + OWN_SLOT, stop = vsp_min(mine + ITEMS, rows);
        uint64_t items[ITEMS];

        load_items(items, AS(char, from), type, first, rows);

        uint32_t segment = vsp_i_event_of(of, vsp_min(mine, rows - 1));
        /* Unsigned, this would become a saturating subtraction, which Oclgrind lacks. */
        lows[member] = mine < rows ? vsp_max((int32_t)(of.offsets[segment] - first), 0) : OWN_SLOT;
        highs[member] = mine < rows ? vsp_min(of.offsets[segment + 1] - first, TILE) : OWN_SLOT;
        EACH_ITEM(k)
            tile.keys[SLOT(k)] = binning ? extended(items[k], type) : vsp_i_key(extended(items[k], type), type);
        VSP_I_BARRIER();
        for (uint32_t row = mine; row < stop; row = of.offsets[++segment]) {
            segment = vsp_i_find_event(of, row, segment);

            const uint32_t end = vsp_min(of.offsets[segment + 1], stop) - first;
            for (uint32_t slot = row - first; binning && slot < end; slot++)
                tile.keys[slot] = vsp_min(tile.keys[slot], (uint64_t)(WORDS(bins)[segment + 1] - WORDS(bins)[segment]));
            sort_by_insertion(&tile, row - first, end);
        }
        VSP_I_BARRIER();
        for (uint32_t width = 1; width < VSP_I_TEAM; width *= 2) {
            const uint32_t border = (member & (0 - width)) | width, middle = border * ITEMS;
            const bool exists = border < VSP_I_TEAM;
            merge_in_tile(&tile, exists ? vsp_max((uint32_t)lows[border], middle - width * ITEMS) : middle, middle,
                          exists ? vsp_min((uint32_t)highs[border], middle + width * ITEMS) : middle);
        }
        EACH_ITEM(k) {
            const uint32_t row = first + SLOT(k);
            if (row < rows) {
                const uint32_t origin = first + tile.origins[SLOT(k)];
                AS(uint64_t, keys)[row] = tile.keys[SLOT(k)];
                WORDS(order)[row] = has_sources ? WORDS(sources)[origin] : origin;
            }
        }
        VSP_I_BARRIER();
    }
}

/* The keys after some passes. */
typedef struct {
    vsp_i_events segments;
    VSP_GLOBAL const uint64_t *keys;
    uint32_t rows, length, count; /* of a run, and of the runs */
} sorted_runs;

VSP_I_INLINE sorted_runs runs_after(uint32_t passes, vsp_i_events of, VSP_GLOBAL const uint64_t *keys, uint32_t stride,
                                    uint32_t rows)
{
    const uint32_t length = (uint32_t)vsp_min((uint64_t)TILE << passes, VSP_I_BIT(31));
    const sorted_runs made = {of, keys + passes % 2 * stride, rows, length, (rows + length - 1) / length};

    return made;
}

/* Whether any row of the later run belongs before one of the earlier. */
VSP_I_INLINE bool overlap(sorted_runs runs, uint32_t earlier, uint32_t later)
{
    const uint32_t last = (earlier + 1) * runs.length - 1, first = later * runs.length;

    return earlier < later && later < runs.count && runs.keys[last] > runs.keys[first] &&
           runs.segments.offsets[vsp_i_event_of(runs.segments, first)] <= last;
}

/* Where the merged order has reached `row`, and how far that has taken each of the two runs. */
typedef struct {
    uint32_t row, left, right;
} merge_cut;

/* The cut nearest to `row` in the merge that the tile from `first` on takes part in. */
VSP_I_INLINE merge_cut cut_at(sorted_runs runs, uint32_t first, uint32_t row)
{
    const uint32_t later = first / runs.length | 1, middle = later * runs.length;
    merge_cut cut = {first, first, first};

    if (later < runs.count) {
        const uint32_t segment = vsp_i_event_of(runs.segments, middle);
        const uint32_t low = vsp_max(runs.segments.offsets[segment], middle - runs.length);
        const uint32_t high = middle + vsp_min(runs.segments.offsets[segment + 1] - middle, runs.length);
        cut.row = vsp_min(vsp_max(row, low), high);
        cut.left = split_in_batch(runs.keys, low, middle, high, cut.row);
        cut.right = middle + cut.row - cut.left;
    }
    return cut;
}

/* The row that is loaded in the place of this one: between the cuts come the two runs' parts, one after the other. */
VSP_I_INLINE uint32_t loaded_at(uint32_t row, merge_cut start, merge_cut end)
{
    const uint32_t within = row - start.row, from_left = end.left - start.left;

    return within >= end.row - start.row ? row
           : within < from_left          ? start.left + within
                                         : start.right + within - from_left;
}

enum {
    /* A cut is a search with many waits for memory, so a team makes those of this many tiles side by side. */
    TILES_CUT_AT_ONCE = 16
};

TILED(sort_pass, SORTING, uint32_t pass)
{
    VSP_I_SHARED sort_tile tile;
    VSP_I_SHARED merge_cut cuts[2 * TILES_CUT_AT_ONCE];
    BEGIN;
    const uint32_t rows = pass == 0 || WORDS(goes_on)[pass] ? SORTED_ROWS : 0, to = (pass + 1) % 2 * stride;
    const uint32_t step = VSP_I_TEAMS * TILE;
    const sorted_runs runs = runs_after(pass, SEGMENTS, AS(uint64_t, keys), stride, rows);

    for (uint32_t first = VSP_I_TEAM_ID * TILE, turn = 0; first < rows; first += step) {
        uint64_t items[ITEMS];
        uint32_t sources[ITEMS];

        for (uint32_t i = VSP_I_MEMBER_ID; !turn && i < 2 * TILES_CUT_AT_ONCE && first + i / 2 * step < rows;
             i += VSP_I_TEAM)
            cuts[i] = cut_at(runs, first + i / 2 * step, first + i / 2 * step + i % 2 * TILE);
        VSP_I_BARRIER();

        const merge_cut start = cuts[2 * turn], end = cuts[2 * turn + 1];
        turn = (turn + 1) % TILES_CUT_AT_ONCE;
        EACH_ITEM(k)
            items[k] = first + SLOT(k) < rows ? runs.keys[loaded_at(first + SLOT(k), start, end)] : 0;
        EACH_ITEM(k) {
            tile.keys[SLOT(k)] = items[k];
            tile.origins[SLOT(k)] = (uint16_t)SLOT(k);
        }
        VSP_I_BARRIER();
        merge_in_tile(&tile, start.row - first, start.row - first + end.left - start.left, end.row - first);
        EACH_ITEM(k) {
            const uint32_t source = loaded_at(first + tile.origins[SLOT(k)], start, end);
            sources[k] = first + SLOT(k) < rows ? WORDS(order)[stride - to + source] : 0;
        }
        EACH_ITEM(k) {
            if (first + SLOT(k) < rows) {
                AS(uint64_t, keys)[to + first + SLOT(k)] = tile.keys[SLOT(k)];
                WORDS(order)[to + first + SLOT(k)] = sources[k];
            }
        }
    }
    /* If runs that are two or three apart are in order, then so are all that are further apart. Each of the new runs is
     * two of these. */
    EACH(i, 4 * runs.count) {
        if (overlap(runs, i / 4, i / 8 * 2 + 4 + i % 4))
            vsp_atomic_or(&WORDS(goes_on)[pass + 1], 1);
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

/* The place of a row in the run from `start` on. It can overlap one of the neighbouring runs, but not both. */
VSP_I_INLINE uint32_t final_place(sorted_runs runs, uint32_t row, uint64_t key, uint32_t start, vsp_range segment)
{
    const uint32_t end = start + runs.length, segment_end = segment.first + segment.count;
    const bool goes_back = segment.first < start && key < runs.keys[start - 1];
    const bool goes_on = end < segment_end && key > runs.keys[end];
    const uint32_t count = goes_back ? vsp_min(start - segment.first, runs.length)
                           : goes_on ? vsp_min(segment_end - end, runs.length)
                                     : 0;

    return row - (goes_back ? count : 0) +
           rank_among(runs.keys + (goes_back ? start - count : end), count, key, goes_back);
}

/* A guess at the passes that are lacking, from how far the disorder reaches on either side of two runs. */
VSP_I_INLINE uint32_t passes_lacking(sorted_runs runs, uint32_t earlier, uint32_t later)
{
    uint32_t lacking = later - earlier - 1;

    for (uint32_t distance = 4, passes = 3; distance < runs.count; distance *= 2, passes++) {
        if (overlap(runs, earlier, earlier + distance) || overlap(runs, later - distance, later))
            lacking = passes;
    }
    return lacking;
}

LIBRARY(sort_finish, SORTING, uint32_t passes, PLACE(wanted), uint32_t keeps_keys, PLACE(sorted_keys), uint32_t shapes,
        MOVING)
{
    BEGIN;
    const uint32_t rows = SORTED_ROWS;
    const mover move = MOVER;
    uint32_t done = 0;

    while (done < passes && (done == 0 || WORDS(goes_on)[done]))
        done++;

    const sorted_runs runs = runs_after(done, SEGMENTS, AS(uint64_t, keys), stride, rows);
    EACH(i, 2 * runs.count) {
        if (overlap(runs, i / 2, i / 2 + 2 + i % 2)) {
            vsp_atomic_max(WORDS(wanted), done + passes_lacking(runs, i / 2, i / 2 + 2 + i % 2));
            vsp_i_halt(status, launch);
        }
    }
    EACH_SOME(group, rows) {
        uint64_t own_keys[MOVED];
        row_moves some;
        EACH_MOVED(k) {
            own_keys[k] = runs.keys[vsp_min(ONE_OF(group, k), rows - 1)];
            some.from[k] = WORDS(order)[done % 2 * stride + vsp_min(ONE_OF(group, k), rows - 1)];
        }
        EACH_MOVED(k) {
            const uint32_t row = vsp_min(ONE_OF(group, k), rows - 1), segment = vsp_i_event_of(runs.segments, row);
            const vsp_range within = vsp_between(WORDS(offsets)[segment], WORDS(offsets)[segment + 1]);
            const uint32_t place = final_place(runs, row, own_keys[k], (row / TILE >> done) * runs.length, within);
            some.firsts[k] = within.first;
            some.to[k] = row == ONE_OF(group, k) ? place : VSP_NONE;
            if (keeps_keys && some.to[k] != VSP_NONE)
                AS(uint64_t, sorted_keys)[place] = own_keys[k];
        }
        move_rows(move, &columns, &some);
    }
    EACH_OFFSET(e, shapes)
        move.to_offsets[e] = WORDS(offsets)[e];
}

LIBRARY(bin_ranges, PLACE(bin_offsets), PLACE(offsets), PLACE(keys), PLACE(to))
{
    BEGIN;
    const vsp_i_events of = EVENTS_OF(bin_offsets, events);
    VSP_GLOBAL vsp_range *ranges = AS(vsp_range, to);

    EACH(i, ROWS(bin_offsets)) {
        uint32_t event = vsp_i_event_of(of, i), bin = i - WORDS(bin_offsets)[event];
        uint32_t first = WORDS(offsets)[event], count = WORDS(offsets)[event + 1] - first;
        ranges[i] = vsp_between(rank_among(AS(uint64_t, keys) + first, count, bin, false),
                                rank_among(AS(uint64_t, keys) + first, count, bin, true));
    }
}
