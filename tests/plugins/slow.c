/* A source, a factory and a sink that take as long as they are told. They sleep, which steady() times exactly. */
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <vesper.h>
#include <vesper/bulk.h>

#define UNUSED __attribute__((unused))

VSP_TABLE(number, (int64_t, n));

static void pause_for(int64_t us)
{
    if (us)
        usleep((useconds_t)us);
}

VSP_HOST_FACTORY(nap, IN(number, in), OUT_LIKE(number, out, in), PARAM(uint32_t, us, 0), PARAM(vsp_text, mark, ""))
{
    pause_for(us);
    if (*mark.chars)
        vsp_trace_mark("%s", mark.chars);
    memcpy(out.n, in.n, in.rows * sizeof *in.n);
}

static const vsp_item drip_items[] =
    VSP_ITEMS(EMIT(number, numbers), PARAM(uint64_t, count, 100), PARAM(uint32_t, rows, 1), PARAM(uint32_t, us, 0),
              PARAM(uint32_t, chores, 0));

static void *open_drip(UNUSED vsp_source *source, UNUSED vsp_stream *stream, UNUSED vsp_error **error)
{
    return calloc(1, 1);
}

static void note_done(void *is_done)
{
    pause_for(10000);
    *(atomic_bool *)is_done = true;
}

/* Finishing a chore that no worker has begun would take it back. */
static void have_a_worker_help(void)
{
    atomic_bool is_done = false;
    vsp_chore *chore = vsp_chore_start(note_done, &is_done);

    while (!is_done)
        usleep(1000);
    vsp_chore_finish(chore);
}

static vsp_read_result read_drip(vsp_source *source, UNUSED void *state, vsp_error **error)
{
    const vsp_params *params = vsp_source_params(source);
    size_t rows = (size_t)vsp_param_integer(params, "rows");
    void *column;

    for (int64_t i = 0; i < vsp_param_integer(params, "chores"); i++)
        have_a_worker_help();
    for (int64_t i = 0; i < vsp_param_integer(params, "count"); i++) {
        pause_for(vsp_param_integer(params, "us"));
        if (!vsp_source_begin_event(source, (vsp_event_id){7, 0, (uint64_t)i, VSP_NO_TIME}))
            break;
        if (!vsp_table_append(vsp_source_table(source, 0), rows, &column, error))
            return VSP_READ_FAILED;
        memset(column, 0, rows * sizeof(int64_t));
    }
    return VSP_READ_END;
}

static const vsp_source_type drip = {sizeof drip, "drip", drip_items, NULL, true, open_drip, read_drip, free};
VSP_REGISTER(VSP_KIND_SOURCE, drip);

static const vsp_item dawdle_items[] = VSP_ITEMS(PARAM(uint32_t, us, 0));

static void *open_dawdle(vsp_sink *sink, UNUSED const char *path, UNUSED vsp_error **error)
{
    return sink;
}

static bool write_dawdle(void *sink, const vsp_table *events, UNUSED const vsp_table *const *tables,
                         UNUSED vsp_error **error)
{
    pause_for(vsp_param_integer(vsp_sink_params(sink), "us") * vsp_table_events(events));
    return true;
}

static bool close_dawdle(UNUSED void *sink, UNUSED bool complete, UNUSED vsp_error **error)
{
    return true;
}

static const vsp_sink_type dawdle = {sizeof dawdle, "dawdle",    dawdle_items, NULL, true,
                                     NULL,          open_dawdle, write_dawdle, NULL, close_dawdle};
VSP_REGISTER(VSP_KIND_SINK, dawdle);
