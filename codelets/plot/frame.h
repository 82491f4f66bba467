/* A panel while it is drawn: its frame, and the axes around that. */
#ifndef PLOT_FRAME_H
#define PLOT_FRAME_H

#include "panel.h"

enum {
    TICK_SIZE = 13,
    LABEL_SIZE = 15,
    INK = 0x111111
};

typedef enum {
    BELOW,
    LEFT,
    RIGHT
} side;

typedef struct {
    const panel *panel;
    canvas *on;
    cairo_t *pen;
    box frame;
    axis x, y;
} drawing;

double x_of(const drawing *self, double value);
double y_of(const drawing *self, double value);
void add_line(cairo_t *pen, double x, double y, double dx, double dy);
/* From 0 to 1 in place of a range that is empty. */
axis or_unit(axis range);
/* The range of the contents: from 0 if it is linear and they are no means, and tight otherwise. */
axis contents_of(const panel *self);
/* The room beside the frame for an upright axis's numbers and name. */
double margin_for(const drawing *self, const axis *along);
void inset_left(drawing *self, double margin);
/* Without a name it has only ticks. */
void draw_axis(const drawing *self, const axis *along, box frame, side where, const char *name);
void draw_frame(const drawing *self, box frame);

/* These two are in curves.c and image.c. They choose the upright axis, fit the frame to it, and draw the contents. */
void draw_curves(drawing *self);
void draw_image(drawing *self);
/* Draws the series in a frame whose axes are settled. */
void draw_all_series(const drawing *self);

#endif
