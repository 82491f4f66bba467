/* Words to hits on the sensor. */
#include "timepix.h"

/* Both ends are included. */
VSP_TABLE(tpx_region, (uint16_t, x0), (uint16_t, y0), (uint16_t, x1), (uint16_t, y1));

#define UNKNOWN_CHIP                                                                                                   \
    "a hit comes from a chip that the layout doesn't list. For four chips, set layout.file to a layout such as "       \
    "examples/timepix/quad.csv."

/* The source's event times lie within seconds of the event's hits, whose clock wraps every 27. */
VSP_FUNCTION int64_t event_ticks(int64_t time_ns)
{
    return time_ns == VSP_NO_TIME ? (int64_t)1 << (TPX_HIT_CLOCK_BITS - 1) : time_ns / 25 * 16;
}

VSP_FUNCTION bool is_wanted(VSP_IN(tpx_region) regions, uint32_t event, uint32_t position)
{
    uint32_t x = position & 0xffff, y = position >> 16;
    bool inside = !vsp_present(regions);

    VSP_FOR_RANGE(r, vsp_rows_of(regions, event))
        inside = inside || (x >= regions.x0[r] && x <= regions.x1[r] && y >= regions.y0[r] && y <= regions.y1[r]);
    return inside && position != VSP_NONE;
}

/* The root of ToT = a E + b - c / (E - t) at which ToT rises with E, or -1. With a < 0 the curve turns over, and rises
 * only above t and if c > 0. */
VSP_FUNCTION double energy_of(VSP_IN(tpx_response) responses, uint32_t pixel, double tot)
{
    double a = responses.abct[pixel][0], b = responses.abct[pixel][1], c = responses.abct[pixel][2],
           t = responses.abct[pixel][3];
    double square = (b + a * t - tot) * (b + a * t - tot) + 4 * a * c;

    if (a == 0 || !(square >= 0))
        return -1;
    double energy = (tot + a * t - b) / (2 * a) + sqrt(square) / (2 * a);
    return energy > 0 && energy < 1e300 && (a > 0 || (c > 0 && energy > t)) ? energy : -1;
}

#define DECODE_ITEMS                                                                                                   \
    IN(tpx_word, words), IN(vsp_event, events), OPTIONAL_IN(tpx_region, regions), CONDITION(tpx_chip, chips),          \
        CONDITION(tpx_pixel, pixels), OPTIONAL_CONDITION(tpx_response, responses)

VSP_STEP(decode, DECODE_ITEMS, EMIT(tpx_hit, hits, words), EMIT(tpx_energy, deposits, words))
{
    VSP_FOR_ROWS(i, words) {
        uint64_t word = words.word[i];
        uint32_t event = vsp_event_of(words, i), first = chips.first[words.chip[i]];
        if (first == VSP_NONE) {
            vsp_fail(event, UNKNOWN_CHIP);
            continue;
        }
        uint32_t position = pixels.position[first + tpx_address(word)];
        if (!is_wanted(regions, event, position))
            continue;
        VSP_EMIT(hit, hits);
        hits.x[hit] = (uint16_t)position;
        hits.y[hit] = (uint16_t)(position >> 16);
        hits.tot[hit] = tpx_tot(word);
        hits.ticks[hit] = tpx_hit_ticks(word, event_ticks(events.time[event]));
        if (vsp_present(responses)) {
            VSP_EMIT(deposit, deposits);
            deposits.energy_kev[deposit] = energy_of(responses, first + tpx_address(word), tpx_tot(word));
        }
    }
}

#ifndef VSP_DEVICE
/* Returns whether no hit is masked. */
VSP_FUNCTION bool place_all(const uint64_t *words, const uint32_t *positions, size_t count, uint16_t *restrict x,
                            uint16_t *restrict y)
{
    uint32_t masked = 0;

    for (size_t i = 0; i < count; i++) {
        uint32_t position = positions[tpx_address(words[i])];
        x[i] = (uint16_t)position;
        y[i] = (uint16_t)(position >> 16);
        masked |= position == VSP_NONE;
    }
    return !masked;
}

VSP_FUNCTION void time_all(const uint64_t *words, size_t count, int64_t near, uint16_t *restrict tot,
                           int64_t *restrict ticks)
{
    for (size_t i = 0; i < count; i++) {
        tot[i] = tpx_tot(words[i]);
        ticks[i] = tpx_hit_ticks(words[i], near);
    }
}

/* Hits come in chunks from one chip. */
VSP_FUNCTION uint32_t end_of_chip(const uint8_t *chips, uint32_t first, uint32_t end)
{
    uint64_t eight = 0x0101010101010101U * chips[first];
    uint32_t i = first;

    while (i + sizeof eight <= end && !__builtin_memcmp(chips + i, &eight, sizeof eight))
        i += sizeof eight;
    while (i < end && chips[i] == chips[first])
        i++;
    return i;
}

/* Closes the gaps that unwanted hits leave, and returns how many are left. */
VSP_FUNCTION uint32_t sift(VSP_OUT(tpx_hit) hits, vsp_range rows, double *energies, VSP_IN(tpx_region) regions,
                           uint32_t event)
{
    uint32_t kept = rows.first;

    VSP_FOR_RANGE(i, rows) {
        hits.x[kept] = hits.x[i];
        hits.y[kept] = hits.y[i];
        hits.tot[kept] = hits.tot[i];
        hits.ticks[kept] = hits.ticks[i];
        if (energies)
            energies[kept] = energies[i];
        kept += is_wanted(regions, event, (uint32_t)hits.y[i] << 16 | hits.x[i]);
    }
    return kept - rows.first;
}

/* Decodes every word, and only then drops any. */
VSP_CPU_STEP(decode_on_cpu, DECODE_ITEMS, EMIT(tpx_hit, hits), EMIT(tpx_energy, deposits))
{
    VSP_FOR_EVENTS(event) {
        uint32_t start = vsp_first(words, event), count = vsp_count(words, event);
        bool whole = !vsp_present(regions);
        VSP_RESERVE(hit, hits, count);
        VSP_RESERVE(deposit, deposits, vsp_present(responses) ? count : 0);
        if (hit == VSP_NONE || deposit == VSP_NONE)
            return;
        for (uint32_t i = start, end; i < start + count; i = end) {
            uint32_t first = chips.first[words.chip[i]], row = hit + i - start;
            if (first == VSP_NONE) {
                vsp_fail(event, UNKNOWN_CHIP);
                return;
            }
            end = end_of_chip(words.chip, i, start + count);
            whole &= place_all(words.word + i, pixels.position + first, end - i, hits.x + row, hits.y + row);
            for (uint32_t k = i; vsp_present(responses) && k < end; k++)
                deposits.energy_kev[row + k - i] =
                    energy_of(responses, first + tpx_address(words.word[k]), tpx_tot(words.word[k]));
        }
        time_all(words.word + start, count, event_ticks(events.time[event]), hits.tot + hit, hits.ticks + hit);
        if (!whole)
            count = sift(hits, (vsp_range){hit, count}, vsp_present(responses) ? deposits.energy_kev : NULL, regions,
                         event);
        vsp_commit(hits, count);
        vsp_commit(deposits, vsp_present(responses) ? count : 0);
    }
}

static bool set_up(vsp_setup *setup, vsp_error **error)
{
    double slice = 0, overlap = 0;

    if (vsp_setup_property(setup, "slice_ns", &slice) && vsp_setup_property(setup, "overlap_ns", &overlap) &&
        slice + overlap > TPX_FARTHEST_EVENT_NS)
        return vsp_error_set(error, VSP_ERROR_USAGE,
                             "it dates hits by their event, so job.slice_ns and job.overlap_ns may come to at most %g.",
                             TPX_FARTHEST_EVENT_NS);
    return vsp_setup_has(setup, "responses") || vsp_setup_omit(setup, "deposits");
}
#endif

VSP_FACTORY(timepix_decode,
            HELP("decodes the hits that aren't masked and lie in the event's regions, if it has a table of them"),
            SETUP(set_up), STEP(decode), NATIVE_CPU(decode_on_cpu));
