#include "frame.h"

#include <float.h>

double x_of(const drawing *self, double value)
{
    return self->frame.x + self->frame.width * axis_fraction(&self->x, value);
}

double y_of(const drawing *self, double value)
{
    return self->frame.y + self->frame.height * (1 - axis_fraction(&self->y, value));
}

void add_line(cairo_t *pen, double x, double y, double dx, double dy)
{
    cairo_move_to(pen, x, y);
    cairo_rel_line_to(pen, dx, dy);
}

static void stroke_in_ink(const drawing *self)
{
    canvas_colour(self->on, INK, 1);
    cairo_set_line_width(self->pen, 1);
    cairo_stroke(self->pen);
}

axis or_unit(axis range)
{
    return range.high - range.low > LEAST_SPAN ? range : (axis){0, 1};
}

axis contents_of(const panel *self)
{
    axis range = {self->log || self->is_floating ? INFINITY : 0, self->is_floating ? -INFINITY : 0, self->log, true};

    for (guint i = 0; i < self->series->len; i++) {
        EACH(one, SERIES(self, i)) {
            const bool errors = self->errors || SERIES(self, i)->is_points;
            range.whole &= one->value == floor(one->value);
            range.high = fmin(fmax(range.high, one->value + errors * one->above), DBL_MAX);
            if (!self->log || one->value > 0)
                range.low = fmax(fmin(range.low, self->log ? one->value : one->value - errors * one->below), -DBL_MAX);
        }
    }
    if (!isfinite(range.low))
        range.low = 1;
    if (range.high <= range.low)
        range.high = fmin(self->log           ? 10 * range.low
                          : self->is_floating ? range.low + fmax(fabs(range.low), 1)
                                              : 1,
                          DBL_MAX);
    return range;
}

static double widest_label(const drawing *self, const ticks *marks)
{
    double widest = 0;

    for (size_t i = 0; i < marks->count; i++)
        widest = fmax(widest, canvas_text_width(self->on, marks->at[i].label, (lettering){TICK_SIZE}));
    return widest;
}

/* Returns the width of the widest label. */
static double choose_ticks(const drawing *self, const axis *along, side where, double length, ticks *marks)
{
    axis_ticks(along, where == BELOW ? length / 50 : fmax(length / 36, 4), marks);
    if (where == BELOW)
        axis_ticks(along, length / fmax(50, widest_label(self, marks) + 20), marks);
    return widest_label(self, marks);
}

double margin_for(const drawing *self, const axis *along)
{
    ticks marks;

    return ceil(fmax(choose_ticks(self, along, LEFT, self->frame.height, &marks), 34)) + 38;
}

void draw_axis(const drawing *self, const axis *along, box frame, side where, const char *name)
{
    double length = where == BELOW ? frame.width : frame.height;
    double right = frame.x + frame.width, bottom = frame.y + frame.height;
    ticks marks;
    double widest = choose_ticks(self, along, where, length, &marks);

    for (size_t i = 0; i < marks.count; i++) {
        const char *label = marks.at[i].label;
        double at = round(2 * length * axis_fraction(along, marks.at[i].value)) / 2, size = *label ? 7 : 3.5;
        /* Ticks point inwards, from both sides, except where they would hide an image. */
        bool inside = self->panel->kind != PANEL_IMAGE;
        double inwards = inside ? size : -0.7 * size, gap = inside ? 6 : 8;
        if (where == BELOW) {
            add_line(self->pen, frame.x + at, bottom, 0, -inwards);
            add_line(self->pen, frame.x + at, frame.y, 0, inside ? size : 0);
        } else {
            add_line(self->pen, frame.x, bottom - at, where == LEFT ? inwards : 0, 0);
            add_line(self->pen, right, bottom - at, where == RIGHT || inside ? -inwards : 0, 0);
        }
        stroke_in_ink(self);
        if (!name)
            continue;
        if (where == BELOW)
            canvas_text(self->on, label, frame.x + at, bottom + gap + 8, (lettering){TICK_SIZE, 0.5});
        else
            canvas_text(self->on, label, where == LEFT ? frame.x - gap : right + gap, bottom - at,
                        (lettering){TICK_SIZE, where == LEFT});
    }
    if (!name)
        return;

    double room = length - 2 * canvas_text_width(self->on, marks.factor, (lettering){TICK_SIZE});
    double x = where == LEFT ? frame.x - fmax(widest, 20) - 22 : right + widest + 22, y = bottom + 38;
    canvas_text(self->on, name, where == BELOW ? frame.x + length / 2 : x, where == BELOW ? y : frame.y + length / 2,
                (lettering){LABEL_SIZE, 0.5, room, .upwards = where != BELOW});
    canvas_text(self->on, marks.factor, where == BELOW ? right : x, where == BELOW ? y : frame.y,
                (lettering){TICK_SIZE, 1, .upwards = where != BELOW});
}

void draw_frame(const drawing *self, box frame)
{
    cairo_rectangle(self->pen, frame.x, frame.y, frame.width, frame.height);
    stroke_in_ink(self);
}

void inset_left(drawing *self, double margin)
{
    self->frame.x += margin;
    self->frame.width -= margin;
}
