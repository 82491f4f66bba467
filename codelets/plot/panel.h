/* One frame of a plot, with what it shows. */
#ifndef PLOT_PANEL_H
#define PLOT_PANEL_H

#include "axis.h"
#include "canvas.h"

typedef enum {
    PANEL_STEPS,
    PANEL_IMAGE,
    PANEL_BARS,
} panel_kind;

#define INK_PEN G_MAXUINT

/* One bin or bar, whose numbers are all finite. A bar lies from its category's index to the next. */
typedef struct {
    double x_low, x_high, y_low, y_high;
    double value;
    double below, above; /* how far its error reaches */
} cell;

typedef struct {
    char *label;
    GArray *cells;
    bool is_points;  /* it is drawn as markers with their errors, and has no cells where it has no value */
    bool is_stacked; /* on the stacked ones before it */
    guint pen;       /* picks its colour */
} series;

typedef struct panel panel;
struct panel {
    panel_kind kind;
    char *title;
    double entries, outside, not_numbers; /* 0 if unknown. The first includes the others */
    char *x_label, *y_label, *z_label;
    bool log, errors;
    bool is_floating; /* its contents are means, so their range needn't include 0 */
    axis x, y;        /* the bins' extent; `high` isn't above `low` if there are none */
    GPtrArray *series;
    GPtrArray *categories, *y_categories; /* the labels of an axis whose bins lie from each one's index to the next */
    panel *ratio;                         /* what is drawn below it, or NULL. Its `y` is the range of the ratios */
};

#define SERIES(panel, index) ((series *)(panel)->series->pdata[index])
#define EACH(one, of)                                                                                                  \
    for (const cell *one = (const cell *)(of)->cells->data, *end_##one = one + (of)->cells->len; one < end_##one; one++)

typedef struct {
    double x, y, width, height;
} box;

panel *panel_new(panel_kind kind);
void panel_free(void *self);
series *panel_add_series(panel *self, const char *label);
void panel_draw(const panel *self, canvas *on, box area);

#endif
