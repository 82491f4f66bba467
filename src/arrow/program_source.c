/* A program's record batches as a job's source. They are a columnar file that can only be read from start to end. */
#include <vesper/columnar.h>

#include "arrow/given.h"
#include "arrow/structs.h"
#include "stream/source.h"

typedef struct {
    vsp_arrow_reader read;
    void *data;
    bool rewinds;
    atomic_bool has_begun;
    struct ArrowArrayStream stream; /* if that is what `read` reads */
} supplier;

/* One reading from the start. The first batch is read early, since its schema settles the tables. */
typedef struct {
    supplier *from;
    arrow_schema first_schema;
    arrow_array first;
    bool has_ended;
} reading;

static const vsp_item items[] = VSP_ITEMS(VSP_COLUMNAR_KEYS);

static bool pull(reading *self, bool from_start, arrow_schema *schema, arrow_array *batch, vsp_error **error)
{
    if (!self->from->read(self->from->data, from_start, schema, batch, error))
        return vsp_error_set(error, VSP_ERROR_DATA, "its batches couldn't be read.");
    self->has_ended = !batch->release;
    return self->has_ended || schema->release || vsp_error_set(error, VSP_ERROR_USAGE, "a batch has no schema.");
}

static bool read_next(void *data, const vsp_group_request *request G_GNUC_UNUSED, arrow_array *batch,
                      arrow_schema *schema, vsp_error **error)
{
    reading *self = data;

    if (!self->first.release)
        return self->has_ended || pull(self, false, schema, batch, error);
    *batch = arrow_array_move(&self->first);
    *schema = arrow_schema_move(&self->first_schema);
    return true;
}

static void end_reading(void *data)
{
    reading *self = data;

    arrow_array_clear(&self->first);
    arrow_schema_clear(&self->first_schema);
    g_free(self);
}

static void *open_batches(vsp_source *source, vsp_stream *stream G_GNUC_UNUSED, vsp_error **error)
{
    supplier *from = given_data(source->params->section);

    if (atomic_exchange(&from->has_begun, true) && !from->rewinds) {
        section_refuse(source->params->section, NULL, error,
                       "the program's batches come only once, and an earlier plan has had them.");
        return NULL;
    }

    reading *self = g_memdup2(&(reading){from}, sizeof *self);
    if (!pull(self, true, &self->first_schema, &self->first, error)) {
        vsp_error_prefix(error, "%s: ", source_origin(source));
        end_reading(self);
        return NULL;
    }

    vsp_columnar_file file = {sizeof file, .read = read_next, .close = end_reading, .data = self,
                              .is_sequential = !self->has_ended};
    if (self->first_schema.release)
        arrow_schema_copy(&file.schema, &self->first_schema, NULL);
    else
        vsp_arrow_schema_init(&file.schema);
    source->program_rewinds = from->rewinds;
    return vsp_columnar_open(source, &file, error);
}

static const vsp_source_type batches_type = {
    sizeof batches_type, "the program's input", items, NULL, true, open_batches, vsp_columnar_read, vsp_columnar_close};

static void supplier_free(void *data)
{
    supplier *self = data;

    if (self->stream.release)
        self->stream.release(&self->stream);
    g_free(self);
}

/* Takes the supplier. */
static bool supply(vsp_job *job, const char *name, supplier *from, vsp_error **error)
{
    static const char *const kept[] = {"out.",         "table",       "run_column", "block_column",
                                       "event_column", "time_column", NULL};
    section *to = given_section(job, SECTION_SOURCE, name, error);

    if (to)
        given_set(to, &batches_type, from, supplier_free, kept);
    else
        supplier_free(from);
    return to != NULL;
}

bool vsp_job_pull_arrow(vsp_job *job, const char *source, vsp_arrow_reader read, void *data, bool rewinds,
                        vsp_error **error)
{
    if (!read)
        return vsp_error_set(error, VSP_ERROR_USAGE, "the function that reads batches is NULL.");
    return supply(job, source, g_memdup2(&(supplier){read, data, rewinds}, sizeof(supplier)), error);
}

static bool read_stream(void *data, bool from_start G_GNUC_UNUSED, arrow_schema *schema, arrow_array *batch,
                        vsp_error **error)
{
    struct ArrowArrayStream *stream = data;
    int code = stream->get_schema(stream, schema);

    if (!code && !(code = stream->get_next(stream, batch)))
        return true;

    const char *reason = stream->get_last_error(stream);
    return vsp_error_set(error, VSP_ERROR_DATA, "%s", reason ? reason : g_strerror(code));
}

bool vsp_job_read_arrow(vsp_job *job, const char *source, struct ArrowArrayStream *stream, vsp_error **error)
{
    if (!stream || !stream->release)
        return vsp_error_set(error, VSP_ERROR_USAGE, "the stream is NULL, or has been released.");

    supplier *from = g_new(supplier, 1);
    *from = (supplier){read_stream, &from->stream, .stream = *stream};
    stream->release = NULL;
    return supply(job, source, from, error);
}
