/* What a histogram's keys say. */
#ifndef COMMON_HISTOGRAM_KEYS_H
#define COMMON_HISTOGRAM_KEYS_H

#include <glib.h>

#include "bins.h"

typedef struct {
    uint32_t bins, slots;
    char *key; /* that gives it its size */
    bool is_integer;
    double *edges; /* NULL for categories */
    char **labels; /* of the categories, or NULL */
} named_axis;

typedef struct {
    uint32_t rank;
    named_axis axes[MOST_AXES];
    uint32_t slots;       /* the rows of one histogram, of which the last is for NaN */
    char **weight_labels; /* NULL without `weights` */
    bool is_weighted, is_profile, is_efficiency;
} histogram_shape;

/* Checks the keys, computes the kernels' parameters, and keeps a histogram_shape. */
bool histogram_set_up(vsp_setup *setup, vsp_error **error);

#endif
