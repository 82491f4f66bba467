/* What the benchmarks need besides the plugin `synthetic`. */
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

VSP_TABLE(counter, (uint64_t, events), (uint64_t, total), (vsp_sum, halves));

VSP_KERNEL(not_thirds, IN(number, numbers), FILTER(verdict))
{
    VSP_FOR_ROWS(i, numbers)
        verdict.accept[i] = numbers.n[i] % 3 != 0;
}

VSP_KERNEL(weigh, IN(number, numbers), CONDITION(gain, gains), FOLD(counter, weighed, 1))
{
    VSP_FOR_ROWS(i, numbers) {
        vsp_atomic_add(&weighed.events[0], 1);
        vsp_atomic_add(&weighed.total[0], numbers.n[i] * gains.gain[0]);
        vsp_sum_add(&weighed.halves[0], 0.5 * gains.gain[0]);
    }
}

/* The library's sort and scan, each between a factory that makes its input on the device and one that checks it. */
VSP_TABLE(pair, (uint64_t, key), (uint32_t, value));
VSP_TABLE(term, (uint32_t, n));

/* As in ceilings.cu. With no `bits` they are like the times of Timepix hits: each is up to a hundred rows from its
 * place.
 */
VSP_FUNCTION uint64_t key_of(uint64_t row, uint32_t bits)
{
    uint64_t mixed = row * 0x9e3779b97f4a7c15U;

    if (!bits)
        return row * 6400 + (mixed >> 32) % 640000;
    mixed = (mixed ^ mixed >> 30) * 0xbf58476d1ce4e5b9U;
    return (mixed ^ mixed >> 27) * 0x94d049bb133111ebU >> (64 - bits);
}

VSP_KERNEL(make_pairs, IN(number, numbers), OUT(pair, pairs, rows), PARAM(uint32_t, rows, 1), PARAM(uint32_t, bits, 0))
{
    VSP_FOR_ROWS(i, pairs) {
        pairs.key[i] = key_of(i, bits);
        pairs.value[i] = i;
    }
}

VSP_FACTORY(sort_pairs, IN(pair, pairs), OUT_LIKE(pair, sorted, pairs), SORT(pairs.key, sorted));

VSP_KERNEL(check_pairs, IN(pair, sorted), OUT(number, checked, 0), PARAM(uint32_t, bits, 0))
{
    VSP_FOR_ROWS(i, sorted) {
        uint32_t event = vsp_event_of(sorted, i), value = sorted.value[i];
        bool follows = i == vsp_first(sorted, event) || sorted.key[i - 1] < sorted.key[i] ||
                       (sorted.key[i - 1] == sorted.key[i] && sorted.value[i - 1] < value);
        if (!follows || sorted.key[i] != key_of(value, bits) || vsp_event_of(sorted, value) != event ||
            value >= sorted.rows)
            vsp_fail(event, "its rows aren't sorted.");
    }
}

VSP_KERNEL(make_terms, IN(number, numbers), OUT(term, terms, rows), PARAM(uint32_t, rows, 1))
{
    VSP_FOR_ROWS(i, terms)
        terms.n[i] = (uint32_t)key_of(i, 4);
}

VSP_FACTORY(scan_terms, IN(term, terms), OUT_LIKE(term, sums, terms), SCAN(terms.n, sums.n));

VSP_KERNEL(check_sums, IN(term, sums), OUT(number, checked, 0))
{
    VSP_FOR_ROWS(i, sums) {
        uint32_t event = vsp_event_of(sums, i);
        if (sums.n[i] != (i == vsp_first(sums, event) ? 0 : sums.n[i - 1] + key_of(i - 1, 4)))
            vsp_fail(event, "its sums are wrong.");
    }
}

#ifndef VSP_DEVICE
#include "config.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <vesper/native.h>

#define UNUSED __attribute__((unused))

/* Both sleep, so that a device which is only the CPU again takes nothing from the CPU's workers. */
#define PRETEND_ITEMS                                                                                                  \
    IN(number, in), OUT_LIKE(number, out, in), PARAM(uint32_t, cpu_us, 100), PARAM(uint32_t, device_us, 100)

VSP_CPU_STEP(pretend_on_cpu, PRETEND_ITEMS)
{
    usleep(in.rows * cpu_us);
    memcpy(out.n, in.n, in.rows * sizeof *in.n);
}

#ifdef HAVE_OPENCL
#include <CL/cl.h>

static bool pretend_on_opencl(vsp_native *call, vsp_error **error)
{
    vsp_address from = vsp_native_column(call, "in", "n"), to = vsp_native_column(call, "out", "n");
    uint32_t rows = vsp_native_rows(call, "in");

    usleep(rows * (uint32_t)vsp_param_integer(vsp_native_params(call), "device_us"));
    return !clEnqueueCopyBuffer(vsp_native_queue(call), from.buffer, to.buffer, from.offset, to.offset,
                                rows * sizeof(uint64_t), 0, NULL, NULL) ||
           vsp_error_set(error, VSP_ERROR_DEVICE, "the copy failed.");
}

VSP_FACTORY(pretend, STEP(pretend_on_cpu), NATIVE_OPENCL(pretend_on_opencl));
#endif

enum {
    BLOCK_ROWS = 1 << 20
};

static const vsp_item block_items[] =
    VSP_ITEMS(HELP("events of 8 MiB, which workers fill with ones"), EMIT(number, numbers));

static void *open_blocks(UNUSED vsp_source *source, UNUSED vsp_stream *stream, UNUSED vsp_error **error)
{
    return calloc(1, sizeof(uint64_t));
}

static void fill_block(void *const *columns, UNUSED void *data)
{
    for (size_t i = 0; columns && i < BLOCK_ROWS; i++)
        ((uint64_t *)*columns)[i] = 1;
}

static vsp_read_result read_block(vsp_source *source, void *count, vsp_error **error)
{
    if (!vsp_source_begin_event(source, (vsp_event_id){0, 0, (*(uint64_t *)count)++, VSP_NO_TIME}))
        return VSP_READ_END;
    return vsp_source_append_later(source, 0, BLOCK_ROWS, fill_block, NULL, error) ? VSP_READ_MORE : VSP_READ_FAILED;
}

static const vsp_source_type blocks = {sizeof blocks, "blocks", block_items, NULL, true, open_blocks, read_block, free};
VSP_REGISTER(VSP_KIND_SOURCE, blocks);
#endif
