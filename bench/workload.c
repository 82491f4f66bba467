/* A source of equal events, a factory that reads all over its condition, a trivial one, and a sink that sums. */
#include <vesper.h>

VSP_TABLE(number, (uint64_t, n));
VSP_TABLE(gain, (uint32_t, gain));

VSP_KERNEL(apply_gains, IN(number, numbers), CONDITION(gain, gains), OUT_LIKE(number, results, numbers),
           PARAM(uint32_t, reads, 100))
{
    VSP_FOR_ROWS(i, numbers) {
        uint64_t state = numbers.n[i], sum = 0;
        for (uint32_t k = 0; k < reads; k++) {
            /* With nothing between the reads, the time would depend on how the payload's pages fall into the cache. */
            for (int step = 0; step < 10; step++)
                state = (state ^ state >> 29) * 6364136223846793005U + 1442695040888963407U;
            sum += gains.gain[(state >> 32) * gains.rows >> 32];
        }
        results.n[i] = sum;
    }
}

VSP_KERNEL(add_one, IN(number, in), OUT_LIKE(number, out, in))
{
    VSP_FOR_ROWS(i, in)
        out.n[i] = in.n[i] + 1;
}

#ifndef VSP_DEVICE
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#define UNUSED __attribute__((unused))

static const vsp_item items[] =
    VSP_ITEMS(EMIT(number, numbers), PARAM(uint32_t, first_run, 0), PARAM(uint64_t, run_length, 1000));

static void *open_counter(UNUSED vsp_source *source, UNUSED vsp_stream *stream, UNUSED vsp_error **error)
{
    return calloc(1, 1);
}

/* It has no end but --events. */
static vsp_read_result read_counter(vsp_source *source, UNUSED void *state, vsp_error **error)
{
    uint64_t first = (uint64_t)vsp_param_integer(vsp_source_params(source), "first_run");
    uint64_t length = (uint64_t)vsp_param_integer(vsp_source_params(source), "run_length");
    void *column;

    for (uint64_t i = 0;
         vsp_source_begin_event(source, (vsp_event_id){(uint32_t)(first + i / length), 0, i, VSP_NO_TIME}); i++) {
        if (!vsp_table_append(vsp_source_table(source, 0), 1, &column, error))
            return VSP_READ_FAILED;
        *(uint64_t *)column = i;
    }
    return VSP_READ_END;
}

static const vsp_source_type counter = {sizeof counter, "endless", items, NULL, true, open_counter, read_counter, free};
VSP_REGISTER(VSP_KIND_SOURCE, counter);

static void *open_sum(UNUSED vsp_sink *sink, UNUSED const char *path, UNUSED vsp_error **error)
{
    return calloc(1, sizeof(uint64_t));
}

static bool write_sum(void *sum, UNUSED const vsp_table *events, const vsp_table *const *tables,
                      UNUSED vsp_error **error)
{
    const uint64_t *values = vsp_table_column(*tables, 0);

    for (uint32_t i = 0; i < vsp_table_rows(*tables); i++)
        *(uint64_t *)sum += values[i];
    return true;
}

static bool close_sum(void *sum, UNUSED bool complete, UNUSED vsp_error **error)
{
    printf("%" PRIu64 "\n", *(uint64_t *)sum);
    free(sum);
    return true;
}

static const vsp_sink_type sum = {sizeof sum, "sum", NULL, NULL, true, NULL, open_sum, write_sum, NULL, close_sum};
VSP_REGISTER(VSP_KIND_SINK, sum);
#endif
