/* Where a table's events start, and which of them has a row. */

/* Event e starts at scale * offsets[e] + extra * e. So a table whose size is declared is read through the offsets of
 * the one that it is like, if any, and no launch has to write its own first. */
typedef struct {
    VSP_GLOBAL const uint32_t *offsets;
    uint32_t scale, extra, count;
    float density; /* events for each row */
} vsp_i_events;

VSP_I_INLINE uint32_t vsp_i_first(vsp_i_events of, uint32_t event)
{
    return (of.scale ? of.scale * of.offsets[event] : 0) + of.extra * event;
}

/* A task that has stopped has a `count` of 0, and its offsets aren't read. */
VSP_I_INLINE vsp_i_events vsp_i_events_of(VSP_GLOBAL const uint32_t *offsets, uint32_t scale, uint32_t extra,
                                          uint32_t count)
{
    vsp_i_events made = {offsets, scale, extra, count, 0};
    const uint32_t rows = count ? vsp_i_first(made, count) : 0;

    made.density = (float)count / (float)vsp_max(rows, 1);
    return made;
}

VSP_I_INLINE uint32_t vsp_i_guess_event(vsp_i_events of, uint32_t row)
{
    return (uint32_t)((float)row * of.density);
}

/* An interpolation search from any guess, which takes a few reads where events are of any one distribution of sizes.
 * Its least jump doubles, and one that goes too far halves the interval, so it is logarithmic for all others. */
VSP_I_INLINE uint32_t vsp_i_find_event(vsp_i_events of, uint32_t row, uint32_t event)
{
    uint32_t low = 0, high = of.count;

    if (!of.scale)
        return of.extra && high ? vsp_min(row / of.extra, high - 1) : 0;
    for (uint32_t least = 0; high - low > 1; least = 2 * least + 1) {
        event = event - low < high - low ? event : low + (high - low) / 2;

        const uint32_t first = vsp_i_first(of, event), end = vsp_i_first(of, event + 1);
        if (row >= first && row < end)
            return event;

        const uint32_t further = vsp_i_guess_event(of, row < first ? first - 1 - row : row - end);
        const uint32_t jump = 1 + vsp_max(further, least / 4);
        high = row < first ? event : high;
        low = row < first ? low : vsp_min(event + 1, high - 1);
        event = row < first ? event - jump : event + jump;
    }
    return low;
}

VSP_I_INLINE uint32_t vsp_i_event_of(vsp_i_events of, uint32_t row)
{
    return vsp_i_find_event(of, row, vsp_i_guess_event(of, row));
}

VSP_I_INLINE void vsp_i_write_offsets(VSP_GLOBAL uint32_t *offsets, vsp_i_events of)
{
    VSP_I_EACH_OF_GRID(event, of.count + 1)
        offsets[event] = vsp_i_first(of, event);
}

#undef vsp_first
#undef vsp_end
#define vsp_first(table, event) vsp_i_first((table).vsp_i.events, event)
#define vsp_end(table, event) vsp_i_first((table).vsp_i.events, (event) + 1)
#define vsp_event_of(table, row) vsp_i_event_of((table).vsp_i.events, row)
