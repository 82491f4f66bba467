#include "formats/hdf5/input_events.h"

#include "formats/hdf5/span.h"

enum {
    FIRST_EVENTS = 4096,
    SPAN_BYTES = 2 << 20,
    JOINED_SPAN_BYTES = 256 << 10 /* since each of many inputs reads ahead */
};

static herr_t take_property(hid_t group, const char *name, const H5A_info_t *facts G_GNUC_UNUSED, void *source)
{
    double value;

    if (!g_str_equal(name, "columns") && h5_get_number(group, name, &value))
        vsp_source_set_property(source, name, value);
    return 0;
}

/* A file needn't have the property: its events then all have the number 0, and differ in their blocks. */
static bool has_results_per_block(h5_input *self)
{
    const uint64_t count = MIN(self->count, FIRST_EVENTS);
    g_autofree int64_t *numbers = g_new(int64_t, count);
    g_autofree uint32_t *blocks = g_new(uint32_t, count);
    bool has_blocks = false;

    if (count < 2 || !h5_read(self->events[NUMBERS], VSP_INT64, 0, count, numbers) ||
        !h5_read(self->events[BLOCKS], VSP_UINT32, 0, count, blocks))
        return false;
    for (uint64_t e = 0; e < count; e++) {
        if (numbers[e])
            return false;
        has_blocks |= blocks[e] != 0;
    }
    return has_blocks;
}

static void take_properties(h5_input *self, vsp_source *source)
{
    g_auto(h5_id) group = h5_open(self->file, "events", H5I_GROUP);

    H5Aiterate2(group, H5_INDEX_NAME, H5_ITER_INC, NULL, take_property, source);
    if (has_results_per_block(self))
        vsp_source_set_property(source, "per_block", 1);
}

h5_input *h5_input_start(hid_t file, vsp_source *source, const vsp_stream *stream, vsp_error **error)
{
    h5_input *self = h5_input_open(file, vsp_stream_path(stream), stream, error);

    if (!self)
        return NULL;
    self->size = (uint64_t)vsp_stream_size(stream);
    self->is_later = vsp_source_file(source) > 0;
    take_properties(self, source);
    if (h5_input_add_tables(self, source, error) &&
        (!h5_has_misread() || h5_fail(error, VSP_ERROR_SYSTEM, "%s can't be read", self->path)))
        return self;
    h5_input_free(self);
    return NULL;
}

static vsp_read_result give_one(const h5_input *self, vsp_source *source, vsp_event_id id, vsp_error **error)
{
    if (!vsp_source_begin_event(source, id))
        return VSP_READ_END;
    for (guint i = 0; i < self->tables->len; i++) {
        const table *one = self->tables->pdata[i];
        if (!span_reader_append(self->spans, i, vsp_source_table(source, one->index), error))
            return VSP_READ_FAILED;
    }
    return VSP_READ_MORE;
}

/* How many of its events come before one that is too large. */
static uint32_t count_fitting(const h5_input *self, const vsp_source *source, const event_span *span)
{
    uint32_t count = vsp_source_check_size(source, *span->ids, span->bytes, NULL) ? span->count : 0;

    while (count < span->count &&
           vsp_source_check_size(source, span->ids[count], span_reader_event_bytes(self->spans, count), NULL))
        count++;
    return count;
}

vsp_read_result h5_input_read(h5_input *self, vsp_source *source, vsp_error **error)
{
    uint32_t run;
    const bool run_given = vsp_source_run(source, &run);

    if (self->done == self->end)
        return VSP_READ_END;
    if (!self->spans)
        self->spans = span_reader_new(self, vsp_source_is_joined(source) ? JOINED_SPAN_BYTES : SPAN_BYTES);

    const event_span *span = span_reader_next(self->spans, error);
    if (!span)
        return VSP_READ_FAILED;
    for (uint32_t e = 0; run_given && e < span->count; e++)
        span->ids[e].run = run;
    self->done += span->count;

    const uint32_t fitting = count_fitting(self, source, span);
    if (span->count == 1 && fitting)
        return give_one(self, source, *span->ids, error);
    if (!vsp_source_add_events(source, span->ids, fitting, span->tables))
        return VSP_READ_END;
    if (fitting == span->count)
        return VSP_READ_MORE;
    vsp_source_check_size(source, span->ids[fitting], span_reader_event_bytes(self->spans, fitting), error);
    return VSP_READ_FAILED;
}

bool h5_input_divide(h5_input *self, uint64_t from, uint64_t until)
{
    self->done = (uint64_t)((__uint128_t)self->count * MIN(from, self->size) / self->size);
    self->end = (uint64_t)((__uint128_t)self->count * MIN(until, self->size) / self->size);
    return true;
}

const void *h5_input_attachment(h5_input *self, size_t *size)
{
    g_autoptr(h5_lock) held = h5_enter();
    g_auto(h5_id) group = h5_open(self->file, "provenance", H5I_GROUP);
    g_auto(h5_id) dataset = group < 0 ? H5I_INVALID_HID : h5_open(group, ATTACHMENT, H5I_DATASET);
    hsize_t shape[H5S_MAX_RANK];

    if (dataset < 0 || h5_shape(dataset, shape) != 1 || shape[0] > self->size)
        return NULL;
    self->attachment = g_realloc(self->attachment, *size = shape[0]);
    return h5_read(dataset, VSP_UINT8, 0, *size, self->attachment) ? self->attachment : NULL;
}

void h5_input_close(h5_input *self)
{
    span_reader_free(self->spans);

    g_autoptr(h5_lock) held = h5_enter();
    h5_input_free(self);
}
