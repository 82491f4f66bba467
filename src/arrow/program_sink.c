/* A sink whose batches the program takes from an Arrow stream. */
#include <errno.h>

#include "arrow/given.h"
#include "arrow/structs.h"
#include "stream/sink.h"

/* While a batch waits to be taken, the sink looks this often whether its run has been cancelled. */
static const double patience_seconds = 0.02;

typedef enum {
    NOT_STARTED,
    RUNNING,
    COMPLETE,
    FAILED
} run_phase;

/* The stream and the job's section each have a reference. */
typedef struct {
    vsp_arrow_shape shape;
    GMutex lock;
    GCond changed;
    const vsp_sink *sink;
    arrow_schema schema;
    arrow_array waiting;
    run_phase phase;
    bool is_released;
    const char *last_error;
} channel;

static void channel_clear(void *data)
{
    channel *self = data;

    arrow_schema_clear(&self->schema);
    arrow_array_clear(&self->waiting);
}

static void channel_release(void *data)
{
    g_atomic_rc_box_release_full(data, channel_clear);
}

static bool check_sink(vsp_sink *sink, vsp_error **error)
{
    channel *self = given_data(sink->params->section);
    g_autoptr(GMutexLocker) held = g_mutex_locker_new(&self->lock);

    if (self->phase != NOT_STARTED)
        return vsp_error_set(error, VSP_ERROR_USAGE, "its stream serves one run, and has had it.");
    if (self->shape == VSP_ARROW_ROWS && sink->tables->len != 1)
        return vsp_error_set(error, VSP_ERROR_USAGE, "a stream of rows has one table, not %u.", sink->tables->len);
    arrow_schema_clear(&self->schema);
    return vsp_sink_arrow_schema(sink, self->shape, 0, &self->schema, error);
}

static void *open_sink(vsp_sink *sink, const char *path G_GNUC_UNUSED, vsp_error **error)
{
    channel *self = given_data(sink->params->section);

    if (!check_sink(sink, error))
        return NULL;

    g_autoptr(GMutexLocker) held = g_mutex_locker_new(&self->lock);
    self->sink = sink;
    self->phase = RUNNING;
    return self;
}

static bool write_batch(void *state, const vsp_table *events, const vsp_table *const *tables, vsp_error **error)
{
    channel *self = state;
    g_auto(arrow_array) batch = {0};

    if (!vsp_sink_arrow_batch(self->sink, self->shape, 0, events, tables, &batch, error))
        return false;

    g_autoptr(GMutexLocker) held = g_mutex_locker_new(&self->lock);
    while (self->waiting.release && !self->is_released && !self->sink->is_cancelled)
        g_cond_wait_until(&self->changed, &self->lock, deadline_after(patience_seconds));
    if (self->waiting.release || self->is_released)
        return vsp_error_set(error, VSP_ERROR_STOPPED, "the program takes no more of its stream.");
    self->waiting = arrow_array_move(&batch);
    g_cond_broadcast(&self->changed);
    return true;
}

static bool close_sink(void *state, bool complete, vsp_error **error G_GNUC_UNUSED)
{
    channel *self = state;
    g_autoptr(GMutexLocker) held = g_mutex_locker_new(&self->lock);

    self->phase = complete ? COMPLETE : FAILED;
    g_cond_broadcast(&self->changed);
    return true;
}

static const vsp_sink_type stream_type = {sizeof stream_type,  "program",          .without_file = true,
                                          .check = check_sink, .open = open_sink,  .write = write_batch,
                                          .close = close_sink, .closes_last = true};

static int get_schema(struct ArrowArrayStream *stream, arrow_schema *out)
{
    channel *self = stream->private_data;
    g_autoptr(GMutexLocker) held = g_mutex_locker_new(&self->lock);

    if (!self->schema.release) {
        self->last_error = "the stream has no schema until its job's plan has been made.";
        return EINVAL;
    }
    arrow_schema_copy(out, &self->schema, NULL);
    return 0;
}

static int get_next(struct ArrowArrayStream *stream, arrow_array *out)
{
    channel *self = stream->private_data;
    g_autoptr(GMutexLocker) held = g_mutex_locker_new(&self->lock);

    while (!self->waiting.release && self->phase == RUNNING)
        g_cond_wait(&self->changed, &self->lock);
    *out = arrow_array_move(&self->waiting);
    g_cond_broadcast(&self->changed);
    if (out->release || self->phase == COMPLETE)
        return 0;
    self->last_error = self->phase == FAILED ? "the job has failed or was stopped. vsp_run_finish() tells why."
                                             : "the stream has no batches until its job's run has been started.";
    return self->phase == FAILED ? EIO : EINVAL;
}

static const char *get_last_error(struct ArrowArrayStream *stream)
{
    return ((const channel *)stream->private_data)->last_error;
}

static void release_stream(struct ArrowArrayStream *stream)
{
    channel *self = stream->private_data;

    g_mutex_lock(&self->lock);
    self->is_released = true;
    g_auto(arrow_array) untaken = arrow_array_move(&self->waiting);
    g_cond_broadcast(&self->changed);
    g_mutex_unlock(&self->lock);
    channel_release(self);
    stream->release = NULL;
}

bool vsp_job_receive_arrow(vsp_job *job, const char *name, const char *tables, vsp_arrow_shape shape,
                           struct ArrowArrayStream *stream, vsp_error **error)
{
    if (!name || !tables || !stream || (shape != VSP_ARROW_EVENTS && shape != VSP_ARROW_ROWS))
        return vsp_error_set(error, VSP_ERROR_USAGE, "a stream of results needs a name, tables and a shape.");
    if (!vsp_job_add(job, "sink", name, error))
        return false;

    section *sink = job_find(job, name);
    channel *self = g_atomic_rc_box_new0(channel);
    self->shape = shape;
    given_set(sink, &stream_type, self, channel_release, (const char *const[]){NULL});
    section_set(sink, &(setting){"tables", (char *)tables, sink->place});
    *stream =
        (struct ArrowArrayStream){get_schema, get_next, get_last_error, release_stream, g_atomic_rc_box_acquire(self)};
    return true;
}
