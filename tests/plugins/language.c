/* A factory for each point of the kernel language. test_model.py has what each must give. */
#include "model.h"

VSP_TABLE(gain, (float, slope));
VSP_TABLE(scaled, (float, single), (double, twice));
VSP_TABLE(every, (int8_t, i8), (uint8_t, u8), (int16_t, i16), (uint16_t, u16), (int32_t, i32), (uint32_t, u32),
          (int64_t, i64), (uint64_t, u64), (float, triple, 3), (REF(rows), before), (RANGE(rows), rest));
VSP_TABLE(copy, (REF(rows), row), (uint32_t, serial));
VSP_TABLE(tally, (uint32_t, sum), (int32_t, least), (int64_t, most), (uint64_t, bits), (uint32_t, common),
          (uint32_t, parity));
VSP_TABLE(maths, (double, wave), (float, angle));

VSP_KERNEL(scale, IN(row, rows), CONDITION(gain, gains), OUT_LIKE(scaled, scaled, rows), PARAM(float, factor, 1.5f),
           PARAM_LIST(double, offsets, "1; 2"), PARAM(bool, negate, false))
{
    VSP_FOR_ROWS(i, rows) {
        point corners[2] = {{rows.real[i], gains.slope[rows.small[i] % gains.rows]},
                            {factor, (float)primes[rows.small[i] % 4]}};
        scaled.single[i] = length(&corners[0]) / corners[1].y * corners[1].x + rows.real[i];
        scaled.twice[i] =
            (negate ? -1 : 1) * sqrt(rows.small[i]) * rows.value[i] + offsets.at[rows.small[i] % offsets.count];
    }
}

VSP_KERNEL(types, IN(row, rows), OUT_LIKE(every, typed, rows))
{
    VSP_FOR_ROWS(i, rows) {
        uint32_t event = vsp_event_of(rows, i), local = vsp_reference(rows, event, i);
        typed.i8[i] = (int8_t)rows.wide[i];
        typed.u8[i] = (uint8_t)rows.wide[i];
        typed.i16[i] = (int16_t)rows.wide[i];
        typed.u16[i] = (uint16_t)rows.wide[i];
        typed.i32[i] = (int32_t)rows.wide[i];
        typed.u32[i] = (uint32_t)rows.wide[i];
        typed.i64[i] = rows.wide[i];
        typed.u64[i] = (uint64_t)rows.wide[i];
        for (int k = 0; k < 3; k++)
            typed.triple[i][k] = rows.real[i] + (float)k;
        typed.before[i] = local ? local - 1 : VSP_NONE;
        typed.rest[i] = vsp_between(local, vsp_count(rows, event));
    }
}

VSP_KERNEL(follow, IN(row, rows), IN(every, typed), IN(vsp_event, events), OUT_LIKE(number, followed, rows))
{
    VSP_FOR_ROWS(i, typed) {
        uint32_t event = vsp_event_of(typed, i);
        vsp_range rest = vsp_follow_range(rows, event, typed.rest[i]);
        followed.n[i] = (int64_t)events.event[event] + rows.key[rest.first + rest.count - 1] +
                        (typed.before[i] == VSP_NONE ? 0 : rows.small[vsp_follow(rows, event, typed.before[i])]);
    }
}

VSP_KERNEL(each_event, IN(row, rows), OUT_EVENT(number, key_sums))
{
    VSP_FOR_EVENTS(event) {
        key_sums.n[event] = 0;
        VSP_FOR_RANGE(i, vsp_rows_of(rows, event))
            key_sums.n[event] += rows.key[i];
    }
}

VSP_KERNEL(sized, IN(row, rows), OUT(number, doubled, 2 * rows + (spare + 1)), PARAM(int, spare, 2))
{
    VSP_FOR_ROWS(i, doubled)
        doubled.n[i] = vsp_reference(doubled, vsp_event_of(doubled, i), i);
}

/* More rows than any first guess at a capacity. */
VSP_KERNEL(emit_rows, IN(row, rows), EMIT(copy, copies, rows), EMIT(number, negatives, rows))
{
    VSP_FOR_ROWS(i, rows) {
        for (int32_t k = 0; k < rows.key[i] - 3; k++) {
            VSP_EMIT(new, copies);
            copies.row[new] = vsp_reference(rows, vsp_event_of(rows, i), i);
            copies.serial[new] = (uint32_t)k;
        }
        if (rows.key[i] < 0) {
            VSP_EMIT(new, negatives);
            negatives.n[new] = rows.wide[i];
        }
    }
}

VSP_KERNEL(emit_events, IN(row, rows), EMIT(number, odd))
{
    VSP_FOR_EVENTS(event) {
        VSP_FOR_RANGE(i, vsp_rows_of(rows, event)) {
            if (rows.small[i] % 2) {
                VSP_EMIT(new, odd);
                odd.n[new] = rows.small[i];
            }
        }
    }
}

/* Each event's rows whose remainder is shared by an odd number of them, and then that event's number of rows. */
VSP_KERNEL(teams, IN(row, rows), EMIT(number, teamed), LOCAL(uint32_t, counts, 4), TEAM(4))
{
    VSP_FOR_EVENTS(event) {
        VSP_TEAM_FOR(k, vsp_between(0, 4))
            counts[k] = 0;
        VSP_TEAM_FOR(i, vsp_rows_of(rows, event))
            vsp_atomic_add(&counts[rows.small[i] % 4], 1);
        VSP_TEAM_FOR(i, vsp_rows_of(rows, event)) {
            if (counts[rows.small[i] % 4] % 2) {
                VSP_EMIT(new, teamed);
                teamed.n[new] = rows.wide[i];
            }
        }
        VSP_TEAM_ONCE
        {
            VSP_EMIT(new, teamed);
            teamed.n[new] = counts[0] + counts[1] + counts[2] + counts[3];
        }
    }
}

/* A tree of sums, with barriers inside a loop and inside a branch that the whole team takes. */
VSP_KERNEL(tree, IN(row, rows), OUT_EVENT(number, tree_sums), LOCAL(int64_t, partial, 8), TEAM(6))
{
    VSP_FOR_EVENTS(event) {
        VSP_TEAM_ONCE
        tree_sums.n[event] = -1;
        if (vsp_count(rows, event) < 2)
            continue;
        VSP_TEAM_FOR(k, vsp_between(0, 8)) {
            partial[k] = 0;
            for (uint32_t i = vsp_first(rows, event) + k; i < vsp_end(rows, event); i += 8)
                partial[k] += rows.key[i];
        }
        for (uint32_t half = 4; half; half /= 2) {
            VSP_TEAM_FOR(k, vsp_between(0, half))
                partial[k] += partial[k + half];
        }
        VSP_TEAM_ONCE
        tree_sums.n[event] += 1 + partial[0];
    }
}

VSP_STEP(start_tallies, OUT_EVENT(tally, tallies))
{
    VSP_FOR_EVENTS(event) {
        tallies.sum[event] = tallies.parity[event] = 0;
        tallies.least[event] = INT32_MAX;
        tallies.most[event] = INT64_MIN;
        tallies.bits[event] = 0;
        tallies.common[event] = UINT32_MAX;
    }
}

VSP_STEP(add_tallies, IN(row, rows), UPDATE(tally, tallies))
{
    VSP_FOR_ROWS(i, rows) {
        uint32_t event = vsp_event_of(rows, i);
        vsp_atomic_add(&tallies.sum[event], rows.small[i]);
        vsp_atomic_min(&tallies.least[event], rows.key[i]);
        vsp_atomic_max(&tallies.most[event], rows.wide[i]);
        vsp_atomic_or(&tallies.bits[event], (uint64_t)1 << rows.small[i] % 64);
        vsp_atomic_and(&tallies.common[event], rows.small[i] | 16);
        vsp_atomic_xor(&tallies.parity[event], rows.small[i]);
    }
}

VSP_FACTORY(atomics, STEP(start_tallies), STEP(add_tallies));

/* Counts each row down in steps of 5. Only the events with a row above 0 go on, and each counts its rounds. */
VSP_STEP(load, IN(row, rows), SCRATCH(number, left, rows), OUT_EVENT(number, rounds))
{
    VSP_FOR_ROWS(i, rows)
        left.n[i] = rows.small[i];
    VSP_FOR_EVENTS(event)
        rounds.n[event] = 0;
}

VSP_STEP(count_down, UPDATE(number, left))
{
    VSP_FOR_ROWS(i, left) {
        left.n[i] -= 5;
        if (left.n[i] > 0)
            vsp_again(vsp_event_of(left, i));
    }
}

VSP_STEP(count_round, UPDATE(number, rounds))
{
    VSP_FOR_EVENTS(event)
        rounds.n[event] += 1000 + vsp_round();
}

VSP_FACTORY(repeat, PARAM(uint32_t, limit, 40), STEP(load), REPEAT(limit, count_down, count_round));

VSP_KERNEL(lists, IN_LIST(number, parts), OPTIONAL_IN(number, missing), OPTIONAL_IN(row, rows),
           OPTIONAL_CONDITION(gain, unset), OUT_EVENT(number, listed))
{
    VSP_FOR_EVENTS(event) {
        listed.n[event] = vsp_present(rows) + 2 * vsp_present(missing) + 4 * vsp_present(unset) +
                          vsp_count(missing, event) + unset.rows;
        for (uint32_t k = 0; k < parts.count; k++)
            listed.n[event] += 10 * (int64_t)(k + 1) * vsp_count(parts.at[k], event);
    }
}

VSP_KERNEL(functions, IN(row, rows), OUT_LIKE(maths, waves, rows))
{
    VSP_FOR_ROWS(i, rows) {
        /* NOLINTNEXTLINE(performance-type-promotion-in-math-fn): devices must promote as C does */
        waves.wave[i] = sin(rows.real[i]) * exp(rows.key[i] / 4.0) + log(1 + rows.small[i]);
        waves.angle[i] = atan2f(rows.real[i], (float)abs(rows.key[i]) + 1);
    }
}

VSP_HOST_FACTORY(on_host, IN(row, rows), IN_LIST(number, parts), OUT_LIKE(number, running, rows), EMIT(number, hosted))
{
    int64_t sum = 0;

    for (uint32_t i = 0; i < rows.rows; i++) {
        running.n[i] = sum += rows.key[i];
        for (int32_t k = 8; k < rows.key[i]; k++) {
            VSP_EMIT(new, hosted);
            hosted.n[new] = new + parts.at[0].n[0];
        }
    }
}
