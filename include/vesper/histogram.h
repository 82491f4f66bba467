/* Reading a table as a histogram, for code that draws or converts one. docs/histograms.md gives the columns. */
#ifndef VESPER_HISTOGRAM_H
#define VESPER_HISTOGRAM_H

#include <vesper/table.h>

VSP_BEGIN_DECLS

#define VSP_MAX_AXES 6

typedef enum vsp_histogram_kind {
    VSP_HISTOGRAM_NONE,
    VSP_HISTOGRAM_COUNTS,
    VSP_HISTOGRAM_PROFILE,
    VSP_HISTOGRAM_EFFICIENCY,
    VSP_HISTOGRAM_CUT_FLOW, /* counts along the axis "cut", where an event is in every bin that it has reached */
} vsp_histogram_kind;

typedef enum vsp_binning {
    VSP_BINS_REGULAR = 1, /* its edges are exactly those of NumPy's linspace */
    VSP_BINS_LOG,
    VSP_BINS_VARIABLE,
    VSP_BINS_INTEGER, /* a bin reaches from its integer to the next */
    VSP_BINS_CATEGORY,
} vsp_binning;

typedef struct vsp_histogram_axis {
    const char *name; /* "variation", "weight", "cut", "x", "y", "z" or "t" */
    vsp_binning kind;
    uint32_t bins;
    uint32_t underflow, overflow; /* 1 if it has that cell before or after its bins, and otherwise 0 */
    size_t stride;                /* from one of its cells to the next */
    const double *edges;          /* one more than there are bins. Those of categories count from 0 */
    const char *const *labels;    /* one for each category, or NULL */
} vsp_histogram_axis;

/* Each array has a value for each cell of the grid, underflows and overflows included, and the last axis varies
 * fastest. An array is NULL if the table lacks its column. Vesper allocates the struct, which grows only at its end. */
typedef struct vsp_histogram {
    vsp_histogram_kind kind;
    uint32_t rank;
    uint32_t label_axes; /* how many of the first axes are "variation" and "weight", which part whole histograms */
    vsp_histogram_axis axes[VSP_MAX_AXES];
    size_t cells;
    size_t slices;             /* how many whole histograms it has, one after another, of cells / slices cells each */
    const double *not_numbers; /* for each slice, the entries that are in no cell because a value was NaN */

    /* What to draw: the count, the sum of weights, the mean or the efficiency; and the square of its error. */
    const double *values, *variances;

    const double *count, *sum_w, *sum_w2;
    const double *mean, *variance;               /* NaN where there are too few entries. The second is the sample's */
    const double *passed, *passed_w, *passed_w2; /* of an efficiency, as the three above */
    const double *efficiency_low, *efficiency_high;
} vsp_histogram;

/* What a table with those columns is. */
VSP_API vsp_histogram_kind vsp_histogram_kind_of(const vsp_schema *schema);
/* Copies a histogram out of that many rows. columns[c] points to the values of the schema's column c. The rows may be
 * in any order, and a cell that has none is empty. The caller frees it. NULL, with `error` set, if they make no grid.
 */
VSP_API vsp_histogram *vsp_histogram_new(const vsp_schema *schema, const void *const *columns, size_t rows,
                                         vsp_error **error);
/* The same for one event of a table, which is the result of one job, run or block. */
VSP_API vsp_histogram *vsp_histogram_from_table(const vsp_table *table, uint32_t event, vsp_error **error);
VSP_API void vsp_histogram_free(vsp_histogram *self);

VSP_END_DECLS

#endif
