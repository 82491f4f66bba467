/* Finding a value's bin along an axis, on any device. */
#ifndef COMMON_BINS_H
#define COMMON_BINS_H

#include <vesper.h>

VSP_TABLE(bin_count, (uint64_t, count));
VSP_TABLE(bin_weights, (vsp_compact_sum, sum_w), (vsp_compact_sum, sum_w2));
/* What a FINISH gets of those. */
VSP_TABLE(bin_sums, (double, sum_w), (double, sum_w2));

/* The ways to find a bin. */
enum {
    BY_STEPS = 1,
    BY_EDGES,
    BY_CATEGORIES
};

/* The axes reach a kernel as one list of doubles: these fields of each, and then the numbers that FIELD_FIRST points
 * to. Those are the edges, or else the categories in ascending order and then the bin of each. */
enum {
    FIELD_WAY,
    FIELD_BINS,
    FIELD_LOW,
    FIELD_STEP,
    FIELD_HIGH,
    FIELD_BEYOND,
    FIELD_FIRST,
    AXIS_FIELDS,
    MOST_AXES = 4
};

typedef struct {
    uint32_t way, bins, first;
    uint32_t slots; /* with the underflow and the overflow */
    double low, step, inverse_step, high;
    double beyond;  /* the least value of the overflow */
    bool is_coarse; /* it reaches the integers that doubles don't hold */
} axis;

VSP_FUNCTION axis axis_at(VSP_GLOBAL const double *numbers, uint32_t index)
{
    VSP_GLOBAL const double *fields = numbers + index * AXIS_FIELDS;
    axis along;

    along.way = (uint32_t)fields[FIELD_WAY];
    along.bins = (uint32_t)fields[FIELD_BINS];
    along.first = (uint32_t)fields[FIELD_FIRST];
    along.slots = along.bins + (along.way == BY_CATEGORIES ? 1 : 2);
    along.low = fields[FIELD_LOW];
    along.step = fields[FIELD_STEP];
    along.inverse_step = along.way == BY_STEPS ? 1 / along.step : 0;
    along.high = fields[FIELD_HIGH];
    along.beyond = fields[FIELD_BEYOND];
    along.is_coarse = -along.low >= 9007199254740992.0 || along.high >= 9007199254740992.0;
    return along;
}

VSP_FUNCTION bool is_plain(axis along)
{
    return along.way == BY_STEPS && !along.is_coarse;
}

/* 0 is the underflow, and bins + 1 the overflow. The quotient only finds the nearest edge, since the edges are rounded,
 * as those of NumPy's linspace are. It has no branch and stays in doubles, so that a loop of it is a few vector
 * instructions. */
VSP_FUNCTION double slot_by_steps(axis along, double value)
{
    const double rounder = 6755399441055744.0, bins = along.bins;
    double steps = (value - along.low) * along.inverse_step;

    steps = steps > 0 ? steps : 0;
    steps = steps < bins ? steps : bins;

    double nearest = (steps + rounder) - rounder, edge = nearest * along.step + along.low;
    edge = nearest == bins ? along.beyond : edge;
    return nearest + (value >= edge ? 1.0 : 0.0);
}

/* How many of those numbers, which ascend, aren't above the value. */
VSP_FUNCTION uint32_t count_up_to(VSP_GLOBAL const double *numbers, uint32_t count, double value)
{
    uint32_t first = 0;

    for (; count > 1; count -= count / 2)
        first += numbers[first + count / 2] <= value ? count / 2 : 0;
    return first + (numbers[first] <= value);
}

VSP_FUNCTION uint32_t slot_of(axis along, VSP_GLOBAL const double *numbers, double value, float rest)
{
    if (along.way == BY_CATEGORIES) {
        uint32_t place = count_up_to(numbers + along.first, along.bins, value);
        bool is_known = place && numbers[along.first + place - 1] == value;
        return is_known ? (uint32_t)numbers[along.first + along.bins + place - 1] : along.bins;
    }
    /* An integer between two doubles lies as the lower does, except that it is past a last edge there. */
    if (along.is_coarse && fabsf(rest) > 0) {
        value = rest < 0 ? nextafter(value, -INFINITY) : value;
        value = value < along.high ? value : INFINITY;
    }
    if (along.way == BY_STEPS)
        return (uint32_t)slot_by_steps(along, value);
    return count_up_to(numbers + along.first, along.bins, value) + (value >= along.beyond);
}

#endif
