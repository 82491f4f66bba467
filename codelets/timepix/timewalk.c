/* A small pulse crosses the threshold late, and some columns get the clock late. */
#include "timepix.h"

VSP_TABLE(tpx_timewalk, (double, a_ns), (double, b), (double, anchor));

/* The same as a cast, for which AVX2 has no instruction. Each half becomes the last digits of a large double. */
VSP_FUNCTION double as_real(int64_t ticks)
{
    union {
        uint64_t bits;
        double real;
    } high = {(uint64_t)ticks >> 32 ^ 0x4530000080000000U},
      low = {((uint64_t)ticks & 0xffffffffU) | 0x4330000000000000U};

    return high.real - (0x1p84 + 0x1p63 + 0x1p52) + low.real;
}

VSP_FUNCTION double unwalked(VSP_IN(tpx_hit) hits, uint32_t i, double a, double b, double anchored)
{
    return as_real(hits.ticks[i]) * TPX_TICK_NS - a * (1 / (hits.tot[i] + b) - anchored);
}

VSP_KERNEL(timepix_timewalk,
           HELP("gives each hit its time less its column's offset and a_ns (1 / (ToT + b) - 1 / (anchor + b))"),
           IN(tpx_hit, ordered), OPTIONAL_CONDITION(tpx_timewalk, timewalk), OPTIONAL_CONDITION(tpx_delay, delays),
           OPTIONAL_CONDITION(tpx_layout, layout), OUT_LIKE(tpx_time, times, ordered))
{
    bool has_row = timewalk.rows == 1, has_delays = vsp_present(delays);
    double a = has_row ? timewalk.a_ns[0] : 0, b = has_row ? timewalk.b[0] : 1;
    double anchored = has_row ? 1 / (timewalk.anchor[0] + b) : 0;

    VSP_FOR_EVENTS(event) {
        if (vsp_present(timewalk) && (!has_row || !isfinite(a + b + anchored) || b <= -1))
            vsp_fail(event, "the \"timewalk\" condition must be one row of finite numbers, with b above -1.");
        if (has_delays && delays.rows != layout.rows * TPX_SIDE)
            vsp_fail(event, "time offsets need the pixel map's layout. Name it in `in.layout`.");
    }
    /* The loop without offsets is apart, so that it is made of vectors. */
    if (has_delays) {
        VSP_FOR_ROWS(i, ordered) {
            uint32_t column = tpx_column_at(layout, ordered.x[i], ordered.y[i]);
            times.time_ns[i] = unwalked(ordered, i, a, b, anchored) - (column < delays.rows ? delays.ns[column] : 0);
        }
    } else {
        VSP_FOR_ROWS(i, ordered)
            times.time_ns[i] = unwalked(ordered, i, a, b, anchored);
    }
}
