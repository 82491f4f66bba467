/* The tables of the Timepix3 chain, and the fields of a hit's word. docs/timepix.md describes both. */
#ifndef TIMEPIX_H
#define TIMEPIX_H

#include <vesper.h>

#define TPX_TICK_NS 1.5625
/* A hit is dated by its event's time, and its clock wraps every 27 s. An offset and a slice may each add this much. */
#define TPX_FARTHEST_EVENT_NS 5e9

enum {
    TPX_SIDE = 256,
    TPX_HIT_CLOCK_BITS = 34,
    TPX_FULL_TOT = 1023
};
enum {
    TPX_SATURATED = 1,
    TPX_MERGED = 2,
    TPX_NO_ENERGY = 4
};

VSP_TABLE(tpx_word, (uint64_t, word), (uint8_t, chip));
/* `inside` is 0 for one that lies before or after the event, and is listed for the sake of clusters near its ends. */
VSP_TABLE(tpx_trigger, (double, time_ns), (uint64_t, number), (uint8_t, inside));
VSP_TABLE(tpx_hit, (uint16_t, x), (uint16_t, y), (uint16_t, tot), (int64_t, ticks));
VSP_TABLE(tpx_ordered, (uint16_t, x), (uint16_t, y), (uint16_t, tot), (int64_t, ticks), (REF(hits), hit));
VSP_TABLE(tpx_time, (double, time_ns));
/* A hit's is negative where its pixel's calibration gives none. */
VSP_TABLE(tpx_energy, (double, energy_kev));
VSP_TABLE(tpx_candidate, (double, x), (double, y), (double, time_ns), (uint32_t, tot), (uint32_t, size),
          (uint32_t, pixels), (uint16_t, width), (uint16_t, height), (uint8_t, flags));

/* Pixel (x, y) of a chip lies at (x0 + xx x + xy y, y0 + yx x + yy y) on the sensor. */
VSP_TABLE(tpx_layout, (uint8_t, chip), (uint16_t, x0), (int8_t, xx), (int8_t, xy), (uint16_t, y0), (int8_t, yx),
          (int8_t, yy));

/* The pixel map has a row for each address of each chip, so a hit costs one read of each table. */
VSP_TABLE(tpx_chip, (uint32_t, first));     /* by a chip's number: its first row, or VSP_NONE */
VSP_TABLE(tpx_pixel, (uint32_t, position)); /* x and y on the sensor, 16 bits each, or VSP_NONE if it is masked */
VSP_TABLE(tpx_response, (float, abct, 4));
VSP_TABLE(tpx_delay, (double, ns)); /* a row for each column, as tpx_column_at() counts them */

/* The column that a place on the sensor lies in, counted on through the layout's chips, or VSP_NONE. */
VSP_FUNCTION uint32_t tpx_column_at(VSP_IN(tpx_layout) layout, int x, int y)
{
    for (uint32_t chip = 0; chip < layout.rows; chip++) {
        int dx = x - layout.x0[chip], dy = y - layout.y0[chip];
        uint32_t column = (uint32_t)(layout.xx[chip] * dx + layout.yx[chip] * dy);
        if (column < TPX_SIDE && (uint32_t)(layout.xy[chip] * dx + layout.yy[chip] * dy) < TPX_SIDE)
            return chip * TPX_SIDE + column;
    }
    return VSP_NONE;
}

VSP_FUNCTION uint32_t tpx_address(uint64_t word)
{
    return (uint32_t)(word >> 44) & 0xffff;
}

VSP_FUNCTION uint32_t tpx_column(uint32_t address)
{
    return (address >> 9) * 2 + (address >> 2 & 1);
}

VSP_FUNCTION uint32_t tpx_row(uint32_t address)
{
    return (address >> 3 & 63) * 4 + (address & 3);
}

VSP_FUNCTION uint32_t tpx_address_of(uint32_t column, uint32_t row)
{
    return column / 2 << 9 | row / 4 << 3 | column % 2 << 2 | row % 4;
}

VSP_FUNCTION uint16_t tpx_tot(uint64_t word)
{
    return (uint16_t)(word >> 20 & TPX_FULL_TOT);
}

/* The time nearest to `near` at which a clock of that many bits shows `shown`. */
VSP_FUNCTION int64_t tpx_unwrap(int64_t shown, int64_t near, int bits)
{
    int64_t half = (int64_t)1 << (bits - 1);

    return near + ((shown - near + half) & (2 * half - 1)) - half;
}

VSP_FUNCTION int64_t tpx_hit_ticks(uint64_t word, int64_t near)
{
    int64_t coarse = (int64_t)((word & 0xffff) << 18 | (word >> 30 & 0x3fff) << 4);

    return tpx_unwrap(coarse - (int64_t)(word >> 16 & 15), near, TPX_HIT_CLOCK_BITS);
}

#endif
