/* The part of the kernel language that is the same on every back end. Include <vesper.h>, not this. */
#ifndef VESPER_PORTABLE_H
#define VESPER_PORTABLE_H

#define VSP_NONE 0xffffffffU /* the reference to no row */

typedef struct vsp_range {
    uint32_t first, count;
} vsp_range;

VSP_I_VALUES(int8_t, VSP_INT8);
VSP_I_VALUES(uint8_t, VSP_UINT8);
VSP_I_VALUES(int16_t, VSP_INT16);
VSP_I_VALUES(uint16_t, VSP_UINT16);
VSP_I_VALUES(int32_t, VSP_INT32);
VSP_I_VALUES(uint32_t, VSP_UINT32);
VSP_I_VALUES(int64_t, VSP_INT64);
VSP_I_VALUES(uint64_t, VSP_UINT64);
VSP_I_VALUES(float, VSP_FLOAT);
#ifndef VSP_I_NO_DOUBLE
VSP_I_VALUES(double, VSP_DOUBLE);
#endif

VSP_I_INLINE vsp_range vsp_between(uint32_t first, uint32_t end)
{
    vsp_range range = {first, end - first};
    return range;
}

/* The last event from `low` up to just before `high` that starts at or before `row`. */
VSP_I_INLINE uint32_t vsp_i_search(VSP_GLOBAL const uint32_t *offsets, uint32_t low, uint32_t high, uint32_t row)
{
    while (high - low > 1) {
        uint32_t middle = low + (high - low) / 2;
        if (offsets[middle] <= row)
            low = middle;
        else
            high = middle;
    }
    return low;
}

/* Rows and events count from the batch's start. References count from their event's first row. */
#define vsp_event_count() (vsp_i_k.events)
#define vsp_first(table, event) ((table).vsp_i.offsets[event])
#define vsp_end(table, event) ((table).vsp_i.offsets[(event) + 1])
#define vsp_count(table, event) (vsp_end(table, event) - vsp_first(table, event))
#define vsp_rows_of(table, event) vsp_between(vsp_first(table, event), vsp_end(table, event))
#define vsp_reference(table, event, row) ((row) - vsp_first(table, event))
#define vsp_follow(table, event, reference) (vsp_first(table, event) + (reference))
#define vsp_follow_range(table, event, range)                                                                          \
    vsp_between(vsp_follow(table, event, (range).first), vsp_follow(table, event, (range).first) + (range).count)

#define vsp_present(table) ((table).vsp_i.present != 0)
#define vsp_rank(condition) ((condition).vsp_i.shape[0])
#define vsp_shape(condition, axis) ((condition).vsp_i.shape[1 + (axis)])

#define vsp_min(a, b) ((a) < (b) ? (a) : (b))
#define vsp_max(a, b) ((a) > (b) ? (a) : (b))

/* A plain loop over a vsp_range, by the calling thread. */
#define VSP_FOR_RANGE(i, range)                                                                                        \
    for (uint32_t i = (range).first, vsp_i_end_##i = i + (range).count; i < vsp_i_end_##i; i++)

/* One member of the team runs the statement, between two barriers. */
#define VSP_TEAM_ONCE VSP_TEAM_FOR(vsp_i_only, vsp_between(0, 1))

#endif
