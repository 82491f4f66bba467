/* Setting the series of one panel against each other. The messages name no place. */
#ifndef PLOT_COMPARE_H
#define PLOT_COMPARE_H

#include "panel.h"

/* Adds each stacked series to those before it. The others of such a panel become points. */
bool panel_stack(panel *self, vsp_error **error);
/* Gives a panel of several series their ratios to its stack, or else to the first. `range` is NULL or has two. */
bool panel_add_ratio(panel *self, const double *range, vsp_error **error);

#endif
