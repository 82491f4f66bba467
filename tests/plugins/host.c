/* A source, a sink and host factories, on the public interface alone. */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <inttypes.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include <vesper.h>

VSP_TABLE(number, (int64_t, n));
VSP_TABLE(note, (vsp_text, note));
VSP_TABLE(notes, (vsp_text, same), (vsp_text, longer));
VSP_TABLE(region, (uint16_t, x0), (uint16_t, y0), (uint16_t, x1), (uint16_t, y1));

static const vsp_item counter_items[] =
    VSP_ITEMS(EMIT(number, numbers), PARAM(uint64_t, count, 100), PARAM(uint32_t, run_length, 1000000000));

static void *open_counter(__attribute__((unused)) vsp_source *source, __attribute__((unused)) vsp_stream *stream,
                          __attribute__((unused)) vsp_error **error)
{
    return calloc(1, sizeof(uint64_t));
}

/* Event i has the time 10 i and one row, which is i. */
static vsp_read_result read_counter(vsp_source *source, void *state, vsp_error **error)
{
    uint64_t count = (uint64_t)vsp_param_integer(vsp_source_params(source), "count");
    uint64_t run_length = (uint64_t)vsp_param_integer(vsp_source_params(source), "run_length");
    void *column;

    for (uint64_t *next = state; *next < count; ++*next) {
        if (!vsp_source_begin_event(source,
                                    (vsp_event_id){(uint32_t)(*next / run_length), 0, *next, 10 * (int64_t)*next}))
            break;
        if (!vsp_table_append(vsp_source_table(source, 0), 1, &column, error))
            return VSP_READ_FAILED;
        *(int64_t *)column = (int64_t)*next;
    }
    return VSP_READ_END;
}

static const vsp_source_type counter = {sizeof counter, "counter",    counter_items, NULL,
                                        true,           open_counter, read_counter,  free};
VSP_REGISTER(VSP_KIND_SOURCE, counter);

/* Prints the sum of its table's first column, each value weighed by its place so that the order counts. */
static bool check_sum(vsp_sink *sink, vsp_error **error)
{
    return vsp_sink_schema(sink, 0)->columns[0].type == VSP_INT64 ||
           vsp_error_set(error, VSP_ERROR_USAGE, "it sums int64.");
}

static void *open_sum(__attribute__((unused)) vsp_sink *sink, __attribute__((unused)) const char *path,
                      __attribute__((unused)) vsp_error **error)
{
    return calloc(2, sizeof(uint64_t));
}

static bool write_sum(void *state, __attribute__((unused)) const vsp_table *events, const vsp_table *const *tables,
                      __attribute__((unused)) vsp_error **error)
{
    uint64_t *sums = state;

    for (uint32_t i = 0; i < vsp_table_rows(*tables); i++)
        sums[1] += ++sums[0] * ((const uint64_t *)vsp_table_column(*tables, 0))[i];
    return true;
}

static bool close_sum(void *state, bool complete, __attribute__((unused)) vsp_error **error)
{
    if (complete)
        printf("%" PRIu64 "\n", ((uint64_t *)state)[1]);
    free(state);
    return true;
}

static const vsp_sink_type sum = {sizeof sum, "weighted_sum", NULL,      NULL, true,
                                  check_sum,  open_sum,       write_sum, NULL, close_sum};
VSP_REGISTER(VSP_KIND_SINK, sum);

VSP_HOST_FACTORY(annotate, IN(note, notes), OUT_LIKE(notes, annotated, notes), PARAM(vsp_text, ending, "!"))
{
    for (uint32_t i = 0; i < notes.rows; i++) {
        char text[200];
        snprintf(text, sizeof text, "%s%s", notes.note[i].chars, ending.chars);
        annotated.same[i] = notes.note[i];
        annotated.longer[i] = vsp_keep_text(text);
    }
}

/* Later events take less time, so batches end out of order. */
VSP_HOST_FACTORY(dawdle, IN(number, numbers), EMIT(number, calls), PARAM(uint32_t, microseconds, 2000),
                 PARAM(uint32_t, rows, 1))
{
    usleep(microseconds / (1 + (uint32_t)numbers.n[0] % 4));
    for (uint32_t i = 0; i < rows; i++) {
        VSP_EMIT(row, calls);
        calls.n[row] = numbers.n[0];
    }
}

/* Passes numbers on. But for 0 it waits until it has had that event, or for that long, and gives the latest so far. */
VSP_HOST_FACTORY(await_later, IN(number, numbers), OUT_LIKE(number, out, numbers), PARAM(int64_t, event, 1),
                 PARAM(uint32_t, milliseconds, 30000))
{
    static _Atomic int64_t latest;

    for (int64_t seen = latest; seen < numbers.n[0] && !atomic_compare_exchange_weak(&latest, &seen, numbers.n[0]);)
        continue;
    for (uint32_t i = 0; !numbers.n[0] && latest < event && i < milliseconds; i++)
        usleep(1000);
    out.n[0] = numbers.n[0] ? numbers.n[0] : latest;
}

/* Gives a bit for each core that it may run on, once that many workers are in it. */
VSP_HOST_FACTORY(tell_cores, IN(number, numbers), OUT_LIKE(number, out, numbers), PARAM(uint32_t, workers, 1))
{
    static atomic_uint arrived;
    cpu_set_t cores;

    arrived++;
    for (int i = 0; arrived < workers && i < 30000; i++)
        usleep(1000);
    sched_getaffinity(0, sizeof cores, &cores);
    out.n[0] = 0;
    for (int i = 0; i < 32; i++)
        out.n[0] |= CPU_ISSET(i, &cores) ? (int64_t)1 << i : 0;
}

VSP_HOST_FACTORY(count_calls, EMIT(number, calls), PARAM(uint32_t, rows, 1))
{
    static atomic_int before;
    int own = before++;

    for (uint32_t i = 0; i < rows; i++) {
        VSP_EMIT(row, calls);
        calls.n[row] = own;
    }
}

/* None, one or two regions, which move with the event's number. */
VSP_HOST_FACTORY(moving_regions, IN(vsp_event, events), EMIT(region, regions))
{
    for (uint64_t i = 0, n = events.event[0]; i < n % 3; i++) {
        VSP_EMIT(row, regions);
        regions.x1[row] = (regions.x0[row] = (uint16_t)((17 * n + 60 * i) % 200)) + 90;
        regions.y1[row] = (regions.y0[row] = (uint16_t)((29 * n + 30 * i) % 200)) + 70;
    }
}
