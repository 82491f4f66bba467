/* Looking up and interpolating corrections and field maps, for kernels and host code. docs/physics.md is the manual.
 *
 * Pointers may be to any memory. Edges and nodes must ascend. */
#ifndef VESPER_LOOKUP_H
#define VESPER_LOOKUP_H

#include <vesper/vectors.h>

/* The first of those rows whose number is above x, or their end. */
VSP_FUNCTION uint32_t vsp_i_first_above(const double *numbers, vsp_range rows, double x)
{
    while (rows.count) {
        const uint32_t before = rows.count / 2;
        const bool is_later = numbers[rows.first + before] <= x;
        rows.first += is_later ? before + 1 : 0;
        rows.count = is_later ? rows.count - before - 1 : before;
    }
    return rows.first;
}

/* The bin, from 0 to count - 2, that has x. It has its lower edge and not its upper. VSP_NONE outside, and for NaN. */
VSP_FUNCTION uint32_t vsp_find_bin(const double *edges, uint32_t count, double x)
{
    const uint32_t above = vsp_i_first_above(edges, vsp_between(0, count), x);

    return above > 0 && above < count ? above - 1 : VSP_NONE;
}

/* The same, but the first and the last bin also have all that lies beyond them. */
VSP_FUNCTION uint32_t vsp_nearest_bin(const double *edges, uint32_t count, double x)
{
    return count > 1 && x == x ? vsp_i_first_above(edges, vsp_between(1, count - 1), x) - 1 : VSP_NONE;
}

/* Of those rows of a table that lists each bin's ends, the ones with low <= x < high, which may be none. The rows
 * ascend in `low`, and two bins are either the same or apart. A call for each axis narrows the rows down to one. */
VSP_FUNCTION vsp_range vsp_find_rows(const double *low, const double *high, vsp_range among, double x)
{
    return vsp_between(vsp_i_first_above(high, among, x), vsp_i_first_above(low, among, x));
}

/* Along straight lines between the points, and level beyond the first and the last. NaN for NaN, or with no points. */
VSP_FUNCTION double vsp_interpolate(const double *nodes, const double *values, uint32_t count, double x)
{
    const uint32_t above = vsp_i_first_above(nodes, vsp_between(0, count), x), below = above - 1;

    if (!count || x != x)
        return NAN;
    if (above == 0 || above == count)
        return values[above ? below : 0];
    return values[below] + (values[above] - values[below]) * ((x - nodes[below]) / (nodes[above] - nodes[below]));
}

/* Where a number lies along one axis of a map: between the node `first` and the one `step` further, by that fraction.
 * Outside the map, or for NaN, the fraction is NaN, and so is what is interpolated there. */
typedef struct vsp_map_axis {
    uint32_t count, first, step;
    double fraction;
} vsp_map_axis;

/* For `count` evenly spaced nodes, of which the first and the last lie at `low` and `high`. */
VSP_FUNCTION vsp_map_axis vsp_even_axis(double low, double high, uint32_t count, double x)
{
    const bool is_inside = count > 1 && low < high && x >= low && x <= high;
    const double place = is_inside ? (x - low) / (high - low) * (count - 1) : 0;
    const uint32_t first = is_inside ? vsp_min((uint32_t)place, count - 2) : 0;
    vsp_map_axis made = {count, first, is_inside, is_inside ? place - first : NAN};

    return made;
}

VSP_FUNCTION vsp_map_axis vsp_uneven_axis(const double *nodes, uint32_t count, double x)
{
    const bool is_inside = count > 1 && x >= nodes[0] && x <= nodes[count - 1];
    const uint32_t first = is_inside ? vsp_nearest_bin(nodes, count, x) : 0;
    vsp_map_axis made = {count, first, is_inside,
                         is_inside ? (x - nodes[first]) / (nodes[first + 1] - nodes[first]) : NAN};

    return made;
}

/* A point's cell in a map whose last index varies fastest, as in a condition's grid. */
typedef struct vsp_map_cell {
    uint32_t first, steps[3];
    double fractions[3];
    bool is_inside;
} vsp_map_cell;

VSP_FUNCTION vsp_map_cell vsp_cell_3d(vsp_map_axis a, vsp_map_axis b, vsp_map_axis c)
{
    vsp_map_cell made = {(a.first * b.count + b.first) * c.count + c.first,
                         {a.step * b.count * c.count, b.step * c.count, c.step},
                         {a.fraction, b.fraction, c.fraction},
                         a.fraction + b.fraction + c.fraction >= 0};

    return made;
}

VSP_FUNCTION vsp_map_cell vsp_cell_2d(vsp_map_axis a, vsp_map_axis b)
{
    vsp_map_axis flat = {1, 0, 0, 0};

    return vsp_cell_3d(flat, a, b);
}

VSP_FUNCTION double vsp_i_blend(double first, double second, double fraction)
{
    return first * (1 - fraction) + second * fraction;
}

/* The map's value in that cell, linear along each axis. `values` is a column or an array of numbers of any type. Both
 * arguments are evaluated several times. */
#define vsp_map_value(values, cell)                                                                                    \
    vsp_i_blend(VSP_I_ON_FACE(values, cell, (cell).first),                                                             \
                VSP_I_ON_FACE(values, cell, (cell).first + (cell).steps[0]), (cell).fractions[0])
#define VSP_I_ON_FACE(values, cell, at)                                                                                \
    vsp_i_blend(VSP_I_ON_EDGE(values, cell, at), VSP_I_ON_EDGE(values, cell, (at) + (cell).steps[1]),                  \
                (cell).fractions[1])
#define VSP_I_ON_EDGE(values, cell, at) vsp_i_blend((values)[at], (values)[(at) + (cell).steps[2]], (cell).fractions[2])

/* The same for the three components of a field, as a vsp_vec3. */
#define vsp_map_field(x, y, z, cell) vsp_vec3_of(vsp_map_value(x, cell), vsp_map_value(y, cell), vsp_map_value(z, cell))

#endif
