/* Helpers that take pointers to every kind of memory, and say none. */
#include <vesper.h>

VSP_TABLE(sample, (int64_t, n));
VSP_TABLE(outcome, (int64_t, n, 8));
VSP_TABLE(tally, (uint64_t, total));

VSP_CONSTANT int64_t primes[4] = {2, 3, 5, 7};

typedef struct {
    int64_t own[2];
    VSP_GLOBAL const int64_t *column;
} mixture;

VSP_FUNCTION int64_t dot(const int64_t *, const int64_t[], uint32_t);

VSP_FUNCTION int64_t sum(const int64_t *values, uint32_t count)
{
    const int64_t ones[4] = {1, 1, 1, 1};

    return dot(values, ones, count);
}

VSP_FUNCTION int64_t dot(const int64_t *first, const int64_t second[], uint32_t count)
{
    int64_t total = 0;

    for (const int64_t *at = first, *end = first + count; at < end; at++)
        total += *at * *second++;
    return total;
}

VSP_FUNCTION const int64_t *greater(const int64_t *pair)
{
    return pair[0] > pair[1] ? pair : pair + 1;
}

VSP_FUNCTION void store(int64_t (*rows)[8], uint32_t row, uint32_t index, int64_t value)
{
    int64_t *const cell = &rows[row][index];

    *cell = value;
}

VSP_FUNCTION void count(uint64_t *cell, int64_t value)
{
    vsp_atomic_add(cell, value);
}

VSP_FUNCTION int64_t first_two(VSP_IN(sample) table, uint32_t event)
{
    return sum(table.n + vsp_first(table, event), 2);
}

#define SUM_OF_FOUR(array) sum(array, 4)

/* Every event has four samples. */
VSP_STEP(in_teams, IN(sample, samples), OUT_EVENT(outcome, outcomes), LOCAL(int64_t, doubled, 4),
         PARAM_LIST(int64_t, weights, "1; 10; 100; 1000"))
{
    VSP_FOR_EVENTS(event) {
        const int64_t *row = &samples.n[vsp_first(samples, event)];
        VSP_TEAM_FOR(k, vsp_between(0, 4))
            doubled[k] = 2 * row[k];
        VSP_TEAM_ONCE
        {
            mixture both = {{row[3], 1}, row};
            int64_t results[1][8] = {{SUM_OF_FOUR(row), SUM_OF_FOUR(doubled), dot(primes, row, 4),
                                      dot(weights.at, doubled, weights.count), first_two(samples, event),
                                      *greater(row) + *greater(primes) + sum(greater(doubled), 1)}};
            store(results, 0, 6, dot(both.own, both.column, 2));
            {
                const int64_t primes[1] = {11};
                store(results, 0, 7, sum(primes, 1));
            }
            for (uint32_t k = 0; k < 8; k++)
                store(outcomes.n, event, k, results[0][k]);
        }
    }
}

VSP_KERNEL(pointer_into_fold, IN(sample, samples), FOLD(tally, tallies, 1))
{
    VSP_FOR_ROWS(i, samples)
        count(&tallies.total[0], samples.n[i]);
}

VSP_FACTORY(pointers, STEP(in_teams));
