/* Drawing cells in colours, beside a colour bar. */
#include "frame.h"

enum {
    BAR_WIDTH = 14
};

/* Viridis, which is even in brightness, through nine of its colours. */
static uint32_t shade(double fraction)
{
    static const uint32_t stops[] = {0x440154, 0x472d7b, 0x3b528b, 0x2c728e, 0x21918c,
                                     0x28ae80, 0x5ec962, 0xaddc30, 0xfde725};
    double position = fmin(fmax(fraction, 0), 1 - 1e-9) * (G_N_ELEMENTS(stops) - 1), part = position - floor(position);
    const uint32_t *pair = stops + (size_t)position;
    uint32_t colour = 0;

    for (int shift = 0; shift < 24; shift += 8)
        colour |= (uint32_t)lround((1 - part) * (pair[0] >> shift & 255) + part * (pair[1] >> shift & 255)) << shift;
    return colour;
}

/* A value for each pixel of a box, or NaN for none. */
typedef struct {
    box area;
    int columns, rows;
    double *fractions;
} raster;

static raster raster_new(const drawing *self, box area)
{
    raster result = {area, MAX((int)(area.width * self->on->scale), 1), MAX((int)(area.height * self->on->scale), 1)};

    result.fractions = g_new(double, (size_t)result.columns *result.rows);
    for (int i = 0; i < result.columns * result.rows; i++)
        result.fractions[i] = NAN;
    return result;
}

/* The pixels that two fractions of a side of `count` pixels enclose, which are at least one. */
static vsp_range pixels_between(double low, double high, int count)
{
    double first = fmin(fmax(round(low * count), 0), count - 1);

    return vsp_between((uint32_t)first, (uint32_t)fmin(fmax(round(high * count), first + 1), count));
}

/* The edges are fractions of the box, from its lower left. Where several cells fall in a pixel it shows the greatest,
 * so that a hot one is never lost. */
static void raster_fill(raster *self, double left, double right, double bottom, double top, double fraction)
{
    vsp_range columns = pixels_between(left, right, self->columns);

    VSP_FOR_RANGE(row, pixels_between(1 - top, 1 - bottom, self->rows)) {
        double *line = self->fractions + (size_t)row * self->columns;
        VSP_FOR_RANGE(column, columns)
            line[column] = fmax(line[column], fraction);
    }
}

/* Draws the raster and frees it. */
static void raster_draw(raster *self, cairo_t *pen)
{
    cairo_surface_t *image = cairo_image_surface_create(CAIRO_FORMAT_RGB24, self->columns, self->rows);
    unsigned char *data = cairo_image_surface_get_data(image);

    for (int row = 0; data && row < self->rows; row++) {
        uint32_t *line = (uint32_t *)(data + row * cairo_image_surface_get_stride(image));
        const double *fractions = self->fractions + row * self->columns;
        for (int column = 0; column < self->columns; column++)
            line[column] = isnan(fractions[column]) ? 0xffffff : shade(fractions[column]);
    }
    cairo_surface_mark_dirty(image);
    cairo_save(pen);
    cairo_translate(pen, self->area.x, self->area.y);
    cairo_scale(pen, self->area.width / self->columns, self->area.height / self->rows);
    cairo_set_source_surface(pen, image, 0, 0);
    cairo_pattern_set_filter(cairo_get_source(pen), CAIRO_FILTER_NEAREST);
    cairo_paint(pen);
    cairo_restore(pen);
    cairo_surface_destroy(image);
    g_free(self->fractions);
}

static double widest_category(const drawing *self)
{
    double widest = 0;

    for (guint i = 0; i < self->panel->y_categories->len; i++)
        widest = fmax(widest, canvas_text_width(self->on, self->panel->y_categories->pdata[i], (lettering){TICK_SIZE}));
    return widest;
}

void draw_image(drawing *self)
{
    axis z = contents_of(self->panel);
    box *frame = &self->frame;

    self->y = or_unit(self->panel->y);
    inset_left(self, fmax(margin_for(self, &self->y), fmin(widest_category(self) + 38, frame->width / 3)));
    frame->width = fmax(frame->width - margin_for(self, &z) - BAR_WIDTH, 20);
    /* Equal ranges are probably lengths, and a circle should stay one. */
    if (self->x.high - self->x.low == self->y.high - self->y.low && !self->panel->y_categories->len) {
        frame->x += floor(fmax(frame->width - frame->height, 0) / 2);
        frame->width = frame->height = fmin(frame->width, frame->height);
    }

    raster image = raster_new(self, *frame);
    EACH(one, SERIES(self->panel, 0)) {
        if (!z.log || one->value > 0) {
            raster_fill(&image, axis_fraction(&self->x, one->x_low), axis_fraction(&self->x, one->x_high),
                        axis_fraction(&self->y, one->y_low), axis_fraction(&self->y, one->y_high),
                        axis_fraction(&z, one->value));
        }
    }
    raster_draw(&image, self->pen);

    raster bar = raster_new(self, (box){frame->x + frame->width + 14, frame->y, BAR_WIDTH, frame->height});
    for (int row = 0; row < bar.rows; row++)
        raster_fill(&bar, 0, 1, (double)row / bar.rows, (row + 1.0) / bar.rows, (row + 0.5) / bar.rows);
    raster_draw(&bar, self->pen);
    draw_frame(self, bar.area);
    draw_axis(self, &z, bar.area, RIGHT, self->panel->z_label);
}
