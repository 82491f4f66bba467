/* SCAN and SUM: one scan over all the batch's rows, which starts afresh with each event. */

/* Bit k tells whether row first + k starts an event. `event` gets that of the first row. */
VSP_I_INLINE uint64_t find_starts(vsp_i_events of, uint32_t first, uint32_t end, uint32_t *event)
{
    uint64_t starts = 0;

    for (uint32_t row = first, next = vsp_i_guess_event(of, first); row < end; row = of.offsets[++next]) {
        next = vsp_i_find_event(of, row, next);
        *event = row == first ? next : *event;
        starts |= (uint64_t)(of.offsets[next] == row) << (row - first);
    }
    return starts;
}

VSP_I_INLINE partial term_of(uint64_t value, bool has_sign, bool starts)
{
    return partial_of(value, has_sign ? (uint32_t)((int64_t)value >> 63) : 0, starts);
}

VSP_I_INLINE bool fits(partial sum, uint32_t type)
{
    const uint32_t bits = 8 * size_of(type);
    const partial raised =
        combine(partial_of(is_signed(type) ? VSP_I_BIT(bits - 1) : 0, 0, 0), partial_of(sum.low, sum.high, 0));

    return !raised.high && raised.low <= UINT64_MAX >> (64 - bits);
}

/* With `totals` it writes each event's sum, and otherwise the sum before each row. The terms are integers, or else one
 * limb of reals, for which `tops` has each event's largest exponent. */
TILED(scan, SCANNING, PLACE(offsets), PLACE(from), uint32_t type, uint32_t limb, PLACE(tops), PLACE(to),
      uint32_t to_type, uint32_t totals, SHAPING, uint32_t tolerant, PLACE(marks))
{
    VSP_I_SHARED uint64_t values[TILE];
    VSP_I_SHARED scan_memory memory;
    vsp_i_kernel kernel = vsp_i_start(status, launch, 0, 0, status, 0);
    const uint32_t events = kernel.events, rows = ROWS(offsets);
    const vsp_i_events of = EVENTS_OF(offsets, events);
    const bool has_sign = is_signed(type) || limb != VSP_NONE;

    kernel.tolerant = tolerant;
    kernel.marks = WORDS(marks);
    EACH_TILE(walk, &memory, (rows + TILE - 1) / TILE) {
        const uint32_t first = walk.tile * TILE, mine = first + OWN_SLOT, stop = vsp_min(mine + ITEMS, rows);
        uint64_t items[ITEMS], misfits = 0;
        partial sum = partial_of(0, 0, 0);
        uint32_t event = 0;

        load_items(items, AS(char, from), type, first, rows);

        const uint64_t starts = find_starts(of, mine, stop, &event);
        EACH_ITEM(k)
            values[SLOT(k)] = extended(items[k], type);
        VSP_I_BARRIER();
        for (uint32_t row = mine, e = event; limb != VSP_NONE && row < stop; row++) {
            e = vsp_i_find_event(of, row, e);
            values[row - first] = vsp_i_limb(values[row - first], type, WORDS(tops)[e], limb);
        }
        EACH_ITEM(k)
            sum = combine(sum, term_of(values[OWN_SLOT + k], has_sign, starts >> k & 1));
        sum = scan_tile(&walk, &memory, sum);
        if (!ONLY_ADDS_UP) {
            EACH_ITEM(k) {
                const partial before = starts >> k & 1 ? partial_of(0, 0, 0) : sum;
                sum = combine(before, term_of(values[OWN_SLOT + k], has_sign, false));
                values[OWN_SLOT + k] = totals ? sum.low : before.low;
                misfits |= (uint64_t)!fits(totals ? sum : before, to_type) << k;
            }
        }
        for (uint32_t row = mine; !ONLY_ADDS_UP && (totals || misfits) && row < stop; row = WORDS(offsets)[++event]) {
            event = vsp_i_find_event(of, row, event);

            const uint32_t end = WORDS(offsets)[event + 1];
            if (totals && end <= stop)
                vsp_i_store(AS(char, to), size_of(to_type), event, values[end - 1 - first]);
            if (totals && end <= stop && misfits >> (end - 1 - mine) & 1)
                vsp_i_fail(&kernel, event, VSP_I_OVERFLOWS("SUM"));
            if (!totals && misfits % VSP_I_BIT(vsp_min(end, stop) - mine) >> (row - mine))
                vsp_i_fail(&kernel, event, VSP_I_OVERFLOWS("SCAN"));
        }
        VSP_I_BARRIER();
#define STORE(T)                                                                                                       \
    EACH_ITEM(k)                                                                                                       \
        if (first + SLOT(k) < rows)                                                                                    \
    AS(T, to)[first + SLOT(k)] = (T)values[SLOT(k)]
        if (!ONLY_ADDS_UP && !totals)
            BY_SIZE(size_of(to_type), STORE);
#undef STORE
    }
    EACH(e, totals && !ONLY_ADDS_UP ? events : 0) {
        if (WORDS(offsets)[e] == WORDS(offsets)[e + 1])
            vsp_i_store(AS(char, to), size_of(to_type), e, 0);
    }
    EACH_OFFSET(e, shapes && !ONLY_ADDS_UP)
        WORDS(to_offsets)[e] = totals ? e : WORDS(offsets)[e];
}

VSP_I_INLINE void note_top(VSP_GLOBAL uint32_t *tops, uint32_t events, uint32_t event, uint32_t top, uint32_t special)
{
    if (top)
        vsp_atomic_max(&tops[event], top);
    if (special)
        vsp_atomic_or(&tops[events + event], special);
}

/* `tops` gets each event's largest exponent, and then what it has of infinities and NaNs. */
LIBRARY(sum_tops, PLACE(offsets), PLACE(from), uint32_t type, PLACE(tops))
{
    BEGIN;
    const vsp_i_events of = EVENTS_OF(offsets, events);
    uint32_t event = 0, top = 0, special = 0;

    EACH(i, ROWS(offsets)) {
        const uint64_t bits = vsp_i_load(AS(char, from), type, i);
        const uint32_t next = vsp_i_event_of(of, i);
        if (next != event) {
            note_top(WORDS(tops), events, event, top, special);
            event = next;
            top = special = 0;
        }
        top = vsp_max(top, vsp_i_exponent(bits, type));
        special |= vsp_i_special(bits, type);
    }
    note_top(WORDS(tops), events, event, top, special);
}

LIBRARY(sum_reals, PLACE(limbs), uint32_t type, PLACE(tops), PLACE(to), SHAPING)
{
    BEGIN;
    EACH(e, events) {
        int64_t sums[VSP_I_LIMBS];
        for (uint32_t limb = 0; limb < VSP_I_LIMBS; limb++)
            sums[limb] = AS(int64_t, limbs)[(uint64_t)limb * events + e];
        vsp_i_store(AS(char, to), size_of(type), e,
                    vsp_i_round_sum(sums, type, WORDS(tops)[e], WORDS(tops)[events + e]));
    }
    EACH_OFFSET(e, shapes)
        WORDS(to_offsets)[e] = e;
}
