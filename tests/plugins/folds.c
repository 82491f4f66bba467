/* Folds of integers near the ends of their range, of doubles of any size, and by factories that can't run twice. */
#include <vesper.h>

VSP_TABLE(term, (uint64_t, up), (int64_t, either));
VSP_TABLE(term_sums, (uint64_t, up), (int64_t, either, 2));
VSP_TABLE(hash, (uint64_t, value));

#define ADD(cell, value)                                                                                               \
    do {                                                                                                               \
        vsp_atomic_add(cell, value);                                                                                   \
    } while (0)

VSP_FUNCTION void add_signed(VSP_GLOBAL int64_t *cell, int64_t value);

VSP_FUNCTION void add_last(VSP_OUT(term_sums) sums, int64_t value)
{
    add_signed(&sums.either[1][1], value);
}

VSP_FUNCTION void add_signed(VSP_GLOBAL int64_t *cell, int64_t value)
{
    ADD(cell, value);
}

/* The signed terms go through helpers. The hash is no fold, and wraps round. */
VSP_STEP(add_terms, IN(term, terms), UPDATE(hash, hashes), FOLD(term_sums, total, 2))
{
    VSP_FOR_ROWS(i, terms) {
        vsp_atomic_add(&total.up[1], terms.up[i]);
        add_last(total, terms.either[i]);
        vsp_atomic_add(&hashes.value[vsp_event_of(terms, i)], 0xf000000000000001);
    }
}

VSP_FACTORY(add_integers, OUT_EVENT(hash, hashes), ZERO(hashes), STEP(add_terms));

VSP_TABLE(balance, (uint64_t, left));

VSP_KERNEL(keep_balance, IN(term, terms), FOLD(balance, self, 1))
{
    VSP_FOR_ROWS(i, terms)
        vsp_atomic_add(&self.left[0], terms.either[i]);
}

VSP_TABLE(real_term, (uint32_t, row), (double, value));
VSP_TABLE(both_sums, (vsp_sum, wide), (vsp_compact_sum, compact));

VSP_KERNEL(add_reals, IN(real_term, terms), FOLD(both_sums, self, rows), PARAM(uint32_t, rows, 1))
{
    VSP_FOR_ROWS(i, terms) {
        vsp_sum_add(&self.wide[terms.row[i]], terms.value[i]);
        vsp_compact_sum_add(&self.compact[terms.row[i]], terms.value[i]);
    }
}

VSP_TABLE(hit, (uint32_t, channel), (double, energy));
VSP_TABLE(tally, (uint64_t, events), (uint64_t, hits));

/* Fails the events with a hit in that channel. */
VSP_KERNEL(shun, IN(hit, hits), OUT_LIKE(hit, self, hits), PARAM(uint32_t, channel, 0))
{
    VSP_FOR_ROWS(i, hits) {
        if (hits.channel[i] == channel)
            vsp_fail(vsp_event_of(hits, i), "a shunned channel.");
        self.channel[i] = hits.channel[i];
        self.energy[i] = hits.energy[i];
    }
}

VSP_HOST_FACTORY(tally_on_host, IN(hit, hits), FOLD(tally, self, 1), PARAM(uint32_t, most, 1000))
{
    vsp_atomic_add(&self.events[0], 1);
    vsp_atomic_add(&self.hits[0], hits.rows);
    if (hits.rows > most)
        vsp_fail_here("too many hits.");
}

VSP_HOST_FACTORY(tally_with_state, IN(hit, hits), STATE(uint64_t, calls), FOLD(tally, self, 1),
                 OUT_LIKE(hit, seen, hits))
{
    ++*calls;
    vsp_atomic_add(&self.events[0], 1);
    vsp_atomic_add(&self.hits[0], hits.rows);
    for (uint32_t i = 0; i < hits.rows; i++) {
        seen.channel[i] = hits.channel[i];
        seen.energy[i] = hits.energy[i];
    }
}

/* Fails the events that are crowded while nothing has been learned, and so only in a first pass. */
VSP_HOST_FACTORY(shun_at_first, IN(hit, hits), CONDITION(tally, known), OUT_LIKE(hit, self, hits))
{
    if (!known.rows && hits.rows > 4)
        vsp_fail_here("too crowded for a first look.");
    for (uint32_t i = 0; i < hits.rows; i++) {
        self.channel[i] = hits.channel[i];
        self.energy[i] = hits.energy[i];
    }
}

VSP_HOST_FACTORY(check_tally, IN(tally, tallies), OUT_LIKE(tally, self, tallies), PARAM(uint64_t, odd, 0))
{
    self.events[0] = tallies.events[0];
    self.hits[0] = tallies.hits[0];
    if (tallies.hits[0] == odd)
        vsp_fail_here("an odd result.");
}

VSP_KERNEL(add_tallies, IN(tally, tallies), FOLD(tally, self, 1))
{
    VSP_FOR_ROWS(i, tallies) {
        vsp_atomic_add(&self.events[0], tallies.events[i]);
        vsp_atomic_add(&self.hits[0], tallies.hits[i]);
    }
}

VSP_TABLE(value, (int64_t, value));

VSP_KERNEL(mark_tally, IN(tally, tallies), CONDITION(value, wanted), OUT_LIKE(value, self, tallies))
{
    VSP_FOR_ROWS(i, tallies)
        self.value[i] = 1000 * (int64_t)tallies.events[i] + wanted.value[0];
}
