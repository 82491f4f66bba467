/* What a histogram looks like. */
#ifndef PLOT_HISTOGRAMS_H
#define PLOT_HISTOGRAMS_H

#include <vesper/histogram.h>

#include "panel.h"

/* Adds a panel of curves, or else an image for each label and each bin of z and t, whose title tells which. Returns how
 * many images it has left out, to keep to `most`. With `is_stacked`, curves are those of the first label alone. */
size_t histogram_panels(const vsp_histogram *from, bool is_stacked, size_t most, GPtrArray *panels);
/* Gives it 0 in place of what no axis could show: what isn't finite, or is nearly the least of doubles. */
void cell_set(cell *self, double value, double below, double above);

#endif
