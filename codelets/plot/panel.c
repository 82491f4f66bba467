#include "panel.h"

#include "frame.h"

enum {
    RATIO_GAP = 14
};

static void series_free(void *data)
{
    series *self = data;

    g_free(self->label);
    g_array_unref(self->cells);
    g_free(self);
}

panel *panel_new(panel_kind kind)
{
    panel *self = g_new(panel, 1);

    *self = (panel){kind,
                    .x = {INFINITY, -INFINITY},
                    .y = {INFINITY, -INFINITY},
                    .series = g_ptr_array_new_with_free_func(series_free),
                    .categories = g_ptr_array_new_with_free_func(g_free),
                    .y_categories = g_ptr_array_new_with_free_func(g_free)};
    return self;
}

/* NOLINTNEXTLINE(misc-no-recursion): a ratio has no ratio */
void panel_free(void *data)
{
    panel *self = data;

    g_free(self->title);
    g_free(self->x_label);
    g_free(self->y_label);
    g_free(self->z_label);
    g_ptr_array_unref(self->series);
    g_ptr_array_unref(self->categories);
    g_ptr_array_unref(self->y_categories);
    if (self->ratio)
        panel_free(self->ratio);
    g_free(self);
}

series *panel_add_series(panel *self, const char *label)
{
    series *added = g_new(series, 1);

    *added = (series){g_strdup(label), g_array_new(false, false, sizeof(cell)), .pen = self->series->len};
    g_ptr_array_add(self->series, added);
    return added;
}

static void draw_across(const drawing *self, const panel *of)
{
    const GPtrArray *names = of->categories;
    box frame = self->frame;

    if (!names->len) {
        draw_axis(self, &self->x, frame, BELOW, of->x_label);
        return;
    }
    for (guint i = 0; i < names->len; i++) {
        canvas_text(self->on, names->pdata[i], x_of(self, i + 0.5), frame.y + frame.height + 14,
                    (lettering){TICK_SIZE, 0.5, 0.92 * frame.width / names->len});
    }
    canvas_text(self->on, of->x_label, frame.x + frame.width / 2, frame.y + frame.height + 38,
                (lettering){LABEL_SIZE, 0.5, frame.width});
}

static void draw_upright(const drawing *self, box area)
{
    const GPtrArray *names = self->panel->y_categories;
    box frame = self->frame;

    if (!names->len) {
        draw_axis(self, &self->y, frame, LEFT, self->panel->y_label);
        return;
    }
    for (guint i = 0; i < names->len; i++) {
        canvas_text(self->on, names->pdata[i], frame.x - 8, y_of(self, i + 0.5),
                    (lettering){fmin(TICK_SIZE, frame.height / names->len), 1, frame.x - area.x - 36});
    }
    canvas_text(self->on, self->panel->y_label, area.x + 14, frame.y + frame.height / 2,
                (lettering){LABEL_SIZE, 0.5, frame.height, .upwards = true});
}

/* Below the frame of its panel, with the same axis across. */
static void draw_ratio(const drawing *above, double height, box area)
{
    const panel *ratio = above->panel->ratio;
    const box frame = {above->frame.x, above->frame.y + above->frame.height + RATIO_GAP, above->frame.width, height};
    const drawing work = {ratio, above->on, above->pen, frame, above->x, ratio->y};

    if (!above->panel->categories->len)
        draw_axis(above, &above->x, above->frame, BELOW, NULL);
    if (ratio->y.low < 1 && ratio->y.high > 1) {
        add_line(work.pen, frame.x, y_of(&work, 1), frame.width, 0);
        canvas_colour(work.on, INK, 0.5);
        cairo_stroke(work.pen);
    }
    draw_all_series(&work);
    draw_frame(&work, frame);
    draw_upright(&work, area);
    draw_across(&work, above->panel);
}

static void add_count(GString *to, double count, const char *what)
{
    g_autofree char *digits = g_strdup_printf("%.0f", count);

    if (!(count > 0))
        return;
    g_string_append(to, to->len ? "; " : "");
    for (const char *at = digits; *at; at++)
        g_string_append_printf(to, "%s%c", at > digits && strlen(at) % 3 == 0 ? "," : "", *at);
    g_string_append_printf(to, " %s", what);
}

static void draw_heading(const drawing *self)
{
    g_autoptr(GString) counts = g_string_new(NULL);
    box frame = self->frame;

    if (self->panel->series->len == 1)
        add_count(counts, self->panel->entries, self->panel->entries == 1 ? "entry" : "entries");
    add_count(counts, self->panel->outside, "outside");
    add_count(counts, self->panel->not_numbers, "NaN");

    lettering note = {TICK_SIZE - 1, 1, .faint = true}, title = {LABEL_SIZE - 1, .bold = true};
    double note_width = canvas_text_width(self->on, counts->str, note);
    double room = frame.width - 12, wanted = note_width + canvas_text_width(self->on, self->panel->title, title);

    note.room = wanted > room ? note_width * room / wanted : note_width;
    title.room = room - note.room;
    canvas_text(self->on, self->panel->title, frame.x, frame.y - 13, title);
    canvas_text(self->on, counts->str, frame.x + frame.width, frame.y - 12, note);
}

void panel_draw(const panel *self, canvas *on, box area)
{
    drawing work = {self, on, on->pen, {area.x, area.y + 32, area.width - 22, area.height - 32 - 56}, or_unit(self->x)};
    const double ratio_height = round(work.frame.height / 4);
    bool is_empty = true;

    work.frame.height -= self->ratio ? ratio_height + RATIO_GAP : 0;
    if (self->kind == PANEL_IMAGE)
        draw_image(&work);
    else
        draw_curves(&work);
    draw_frame(&work, work.frame);
    draw_upright(&work, area);
    if (self->ratio)
        draw_ratio(&work, ratio_height, area);
    else
        draw_across(&work, self);
    draw_heading(&work);

    for (guint i = 0; i < self->series->len; i++) {
        EACH(one, SERIES(self, i))
            is_empty &=
                self->log ? one->value <= 0 : one->value == 0 && !self->is_floating && !SERIES(self, i)->is_points;
    }
    if (is_empty) {
        canvas_text(on, "nothing to show", work.frame.x + work.frame.width / 2, work.frame.y + work.frame.height / 2,
                    (lettering){LABEL_SIZE, 0.5, work.frame.width, .faint = true});
    }
}
