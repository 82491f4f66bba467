/* Drawing steps, bars and points, with their legend. */
#include "frame.h"

#include <float.h>

#define STACK_OPACITY 0.65

enum {
    LEGEND_LINE = 19,
    LEGEND_SAMPLE = 30,
    LEGEND_INSET = 14
};

/* Colours that differ for the colour-blind too, and then the same with dashes. */
static void take_pen(const drawing *self, guint index, double opacity)
{
    static const uint32_t colours[] = {0x1f68b4, 0xe8731a, 0x1a9c78, 0xc2284a, 0x8055b8, 0x56b4e9, 0x8a6a3a, 0x555b66};
    guint round = index == INK_PEN ? 0 : index / G_N_ELEMENTS(colours);

    canvas_colour(self->on, colours[index % G_N_ELEMENTS(colours)], opacity);
    if (index == INK_PEN)
        canvas_colour(self->on, INK, opacity);
    cairo_set_line_width(self->pen, 1.5);
    cairo_set_dash(self->pen, (double[]){round ? 6.0 / round : 0, 2}, round ? 2 : 0, 0);
}

/* Bins that are too narrow to see become one stroke from their least to their greatest. */
static void trace_steps(const drawing *self, const series *curve)
{
    /* A line of ratios doesn't come down at its ends. */
    const bool is_open = self->panel->is_floating;
    double base = y_of(self, 0), x = NAN;

    EACH(one, curve) {
        double left = x_of(self, one->x_low), y = y_of(self, one->value), top = y, bottom = y;
        if (left != x) {
            if (!isnan(x) && !is_open)
                cairo_line_to(self->pen, x, base);
            cairo_move_to(self->pen, left, is_open ? y : base);
        }
        while (one + 1 < end_one && one[1].x_low == one->x_high && x_of(self, one[1].x_high) < left + 0.5) {
            y = y_of(self, (++one)->value);
            top = fmin(top, y);
            bottom = fmax(bottom, y);
        }
        x = x_of(self, one->x_high);
        cairo_line_to(self->pen, left, top);
        if (bottom > top) {
            cairo_line_to(self->pen, left, bottom);
            cairo_line_to(self->pen, left, y);
        }
        cairo_line_to(self->pen, x, y);
    }
    if (!isnan(x) && !is_open)
        cairo_line_to(self->pen, x, base);
}

static void add_marker(cairo_t *pen, double x, double y)
{
    cairo_new_sub_path(pen);
    cairo_arc(pen, x, y, 2.5, 0, 2 * G_PI);
}

static void draw_points(const drawing *self, const series *points)
{
    take_pen(self, points->pen, 1);
    cairo_set_dash(self->pen, NULL, 0, 0);
    cairo_set_line_width(self->pen, 1);
    EACH(one, points) {
        double left = x_of(self, one->x_low), right = x_of(self, one->x_high), y = y_of(self, one->value);
        double top = y_of(self, one->value + one->above);
        add_line(self->pen, left, y, right - left, 0);
        add_line(self->pen, (left + right) / 2, top, 0, y_of(self, one->value - one->below) - top);
        cairo_stroke(self->pen);
        add_marker(self->pen, (left + right) / 2, y);
        cairo_fill(self->pen);
    }
}

/* Each layer reaches down to 0, so the upper ones come first. The errors of the uppermost are those of the sum. */
static void draw_stack(const drawing *self)
{
    const series *top = NULL;

    for (guint i = self->panel->series->len; i--;) {
        const series *layer = SERIES(self->panel, i);
        if (!layer->is_stacked)
            continue;
        top = top ? top : layer;
        trace_steps(self, layer);
        canvas_colour(self->on, 0xffffff, 1);
        cairo_fill_preserve(self->pen);
        take_pen(self, layer->pen, STACK_OPACITY);
        cairo_fill_preserve(self->pen);
        take_pen(self, layer->pen, 1);
        cairo_stroke(self->pen);
    }
    if (!top || !self->panel->errors)
        return;
    EACH(one, top) {
        double left = x_of(self, one->x_low), y = y_of(self, one->value + one->above);
        cairo_rectangle(self->pen, left, y, x_of(self, one->x_high) - left, y_of(self, one->value - one->below) - y);
    }
    canvas_colour(self->on, INK, 0.25);
    cairo_fill(self->pen);
}

static void draw_series(const drawing *self, guint index)
{
    const panel *panel = self->panel;
    bool bars = panel->kind == PANEL_BARS;
    double width = bars ? 0.8 / panel->series->len : 1, start = bars ? 0.1 + index * width : 0;

    if (bars) {
        EACH(one, SERIES(panel, index)) {
            double left = x_of(self, one->x_low + start + 0.04 * width), top = y_of(self, one->value);
            cairo_rectangle(self->pen, left, top, x_of(self, one->x_low + start + 0.96 * width) - left,
                            y_of(self, 0) - top);
        }
    } else {
        trace_steps(self, SERIES(panel, index));
    }
    take_pen(self, SERIES(panel, index)->pen,
             bars                      ? 0.7
             : panel->is_floating      ? 0
             : panel->series->len == 1 ? 0.18
             : panel->series->len <= 3 ? 0.08
                                       : 0);
    cairo_fill_preserve(self->pen);
    take_pen(self, SERIES(panel, index)->pen, 1);
    cairo_stroke(self->pen);

    EACH(one, SERIES(panel, index)) {
        double left = x_of(self, one->x_low), x = left + (x_of(self, one->x_high) - left) * (start + width / 2);
        if (panel->errors && one->above > 0) {
            cairo_move_to(self->pen, x, y_of(self, one->value - one->below));
            cairo_line_to(self->pen, x, y_of(self, one->value + one->above));
        }
    }
    if (bars)
        canvas_colour(self->on, INK, 1);
    cairo_set_dash(self->pen, NULL, 0, 0);
    cairo_set_line_width(self->pen, 1);
    cairo_stroke(self->pen);
}

/* The highest fraction of the frame that is drawn on between two positions across it. */
static double height_between(const drawing *self, double left, double right)
{
    double highest = 0;

    for (guint i = 0; i < self->panel->series->len; i++) {
        const bool errors = self->panel->errors || SERIES(self->panel, i)->is_points;
        EACH(one, SERIES(self->panel, i)) {
            if (x_of(self, one->x_high) >= left && x_of(self, one->x_low) <= right)
                highest = fmax(highest, axis_fraction(&self->y, one->value + (errors ? one->above : 0)));
        }
    }
    return highest;
}

/* The size of a legend in one column. */
static box measure_legend(const drawing *self)
{
    box legend = {0};

    for (guint i = 0; i < self->panel->series->len; i++) {
        const char *label = SERIES(self->panel, i)->label;
        legend.width =
            fmax(legend.width, *label ? LEGEND_SAMPLE + canvas_text_width(self->on, label, (lettering){TICK_SIZE}) : 0);
    }
    legend.height = legend.width > 0 ? LEGEND_LINE * self->panel->series->len : 0;
    return legend;
}

/* Puts the legend in the upper corner that has more room, and raises the axis until nothing reaches it. */
static void make_room(drawing *self, box *legend)
{
    double reach = legend->width + 1.5 * LEGEND_INSET, right = self->frame.x + self->frame.width;
    double on_left = height_between(self, self->frame.x, self->frame.x + reach);
    double on_right = height_between(self, right - reach, right);
    double free = 1 - (legend->height + LEGEND_INSET) / self->frame.height;
    bool goes_left = on_right > free && on_left < on_right;

    legend->x = goes_left ? self->frame.x + LEGEND_INSET : right - LEGEND_INSET - legend->width;
    legend->y = self->frame.y + 0.7 * LEGEND_INSET;
    self->y.high = axis_value(&self->y, fmax(1, (goes_left ? on_left : on_right) / free));
}

static void draw_legend(const drawing *self, box legend)
{
    guint count = self->panel->series->len;
    double line = legend.height / count, size = fmin(TICK_SIZE, 0.85 * line);

    for (guint i = 0; i < count; i++) {
        double y = legend.y + (i + 0.5) * line;
        const series *one = SERIES(self->panel, i);
        take_pen(self, one->pen, one->is_stacked ? STACK_OPACITY : 1);
        cairo_set_line_width(self->pen, self->panel->kind == PANEL_BARS || one->is_stacked ? 0.7 * size
                                        : one->is_points                                   ? 1
                                                                                           : 2);
        add_line(self->pen, legend.x, y, LEGEND_SAMPLE - 8, 0);
        cairo_stroke(self->pen);
        if (one->is_points)
            add_marker(self->pen, legend.x + (LEGEND_SAMPLE - 8) / 2.0, y);
        cairo_fill(self->pen);
        canvas_text(self->on, one->label, legend.x + LEGEND_SAMPLE, y,
                    (lettering){size, 0, legend.width - LEGEND_SAMPLE});
    }
    cairo_set_dash(self->pen, NULL, 0, 0);
}

void draw_all_series(const drawing *self)
{
    cairo_save(self->pen);
    cairo_rectangle(self->pen, self->frame.x, self->frame.y, self->frame.width, self->frame.height);
    cairo_clip(self->pen);
    draw_stack(self);
    for (guint i = 0; i < self->panel->series->len; i++) {
        if (SERIES(self->panel, i)->is_points)
            draw_points(self, SERIES(self->panel, i));
        else if (!SERIES(self->panel, i)->is_stacked)
            draw_series(self, i);
    }
    cairo_restore(self->pen);
}

void draw_curves(drawing *self)
{
    const panel *panel = self->panel;
    box legend = measure_legend(self);

    self->y = contents_of(panel);
    if (panel->log || panel->is_floating || self->y.low < 0)
        self->y.low = panel->log ? self->y.low / 2 : fmax(axis_value(&self->y, -0.05), -DBL_MAX);
    self->y.high = axis_value(&self->y, 1.08);
    inset_left(self, fmax(margin_for(self, &self->y), panel->ratio ? margin_for(self, &panel->ratio->y) : 0));
    if (legend.height > 0.4 * self->frame.height) {
        legend.width = round(fmin(legend.width, self->frame.width / 3));
        self->frame.width -= legend.width;
        legend = (box){self->frame.x + self->frame.width + 10, self->frame.y, legend.width,
                       fmin(legend.height, self->frame.height)};
    } else if (legend.height > 0) {
        legend.width = fmin(legend.width, self->frame.width - 2 * LEGEND_INSET);
        make_room(self, &legend);
    }

    draw_all_series(self);
    if (legend.height > 0)
        draw_legend(self, legend);
}
