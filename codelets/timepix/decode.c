/* Words to hits on the sensor. */
#include "timepix.h"

/* Both ends are included. */
VSP_TABLE(tpx_region, (uint16_t, x0), (uint16_t, y0), (uint16_t, x1), (uint16_t, y1));

#define UNKNOWN_CHIP "a hit comes from a chip that the layout doesn't list. For four chips, set layout.file to a layout such as examples/timepix/quad.csv."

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

/* The larger root of ToT = a E + b - c / (E - t), or -1. */
VSP_FUNCTION double energy_of(VSP_IN(tpx_response) responses, uint32_t pixel, double tot)
{
    double a = responses.abct[pixel][0], b = responses.abct[pixel][1], c = responses.abct[pixel][2], t = responses.abct[pixel][3];
    double square = (b + a * t - tot) * (b + a * t - tot) + 4 * a * c;

    if (a == 0 || !(square >= 0))
        return -1;
    double energy = (tot + a * t - b) / (2 * a) + sqrt(square) / (2 * fabs(a));
    return energy > 0 && energy < 1e300 ? energy : -1;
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

/* Writes every word as a hit and keeps it by counting it, so that the loop has no branch to mispredict. */
VSP_CPU_STEP(decode_on_cpu, DECODE_ITEMS, EMIT(tpx_hit, hits), EMIT(tpx_energy, deposits))
{
    VSP_FOR_EVENTS(event) {
        int64_t near = event_ticks(events.time[event]);
        uint32_t count = 0;
        VSP_RESERVE(hit, hits, vsp_count(words, event));
        VSP_RESERVE(deposit, deposits, vsp_present(responses) ? vsp_count(words, event) : 0);
        if (hit == VSP_NONE || deposit == VSP_NONE)
            return;
        VSP_FOR_RANGE(i, vsp_rows_of(words, event)) {
            uint64_t word = words.word[i];
            uint32_t first = chips.first[words.chip[i]];
            if (first == VSP_NONE) {
                vsp_fail(event, UNKNOWN_CHIP);
                return;
            }
            uint32_t position = pixels.position[first + tpx_address(word)];
            hits.x[hit + count] = (uint16_t)position;
            hits.y[hit + count] = (uint16_t)(position >> 16);
            hits.tot[hit + count] = tpx_tot(word);
            hits.ticks[hit + count] = tpx_hit_ticks(word, near);
            if (vsp_present(responses))
                deposits.energy_kev[deposit + count] = energy_of(responses, first + tpx_address(word), tpx_tot(word));
            count += vsp_present(regions) ? is_wanted(regions, event, position) : position != VSP_NONE;
        }
        vsp_commit(hits, count);
        vsp_commit(deposits, vsp_present(responses) ? count : 0);
    }
}

#ifndef VSP_DEVICE
static bool set_up(vsp_setup *setup, __attribute__((unused)) vsp_error **error)
{
    return vsp_setup_has(setup, "responses") || vsp_setup_omit(setup, "deposits");
}
#endif

VSP_FACTORY(timepix_decode, HELP("decodes the hits that aren't masked and lie in the event's regions, if it has a table of them"),
            SETUP(set_up), STEP(decode), NATIVE_CPU(decode_on_cpu));
