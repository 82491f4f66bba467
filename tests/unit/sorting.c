#include "backend/cpu/sort.h"
#include "support/test.h"

static int by_key(const void *a, const void *b, void *data)
{
    const int32_t *keys = data;
    uint32_t i = *(const uint32_t *)a, k = *(const uint32_t *)b;

    return keys[i] != keys[k] ? (keys[i] > keys[k]) - (keys[i] < keys[k]) : (i > k) - (i < k);
}

static int64_t below_power_of_two(int most_bits)
{
    return (int64_t)(g_test_rand_double() * (double)((int64_t)1 << g_test_rand_int_range(0, most_bits + 1)));
}

/* They rise by steps of one scale, are late by another, and now and then leap or come very late. */
static void draw_keys(int32_t *keys, uint32_t count)
{
    const double step = (double)below_power_of_two(22), lateness = (double)below_power_of_two(9) * (step + 1);
    int64_t clock = g_test_rand_bit() ? INT32_MIN : INT32_MAX - (int64_t)(step * count / 2.1);

    for (uint32_t i = 0; i < count; i++) {
        clock += g_test_rand_int_range(0, 500) ? (int64_t)(g_test_rand_double() * step) : below_power_of_two(29);
        int64_t late =
            g_test_rand_int_range(0, 200) ? (int64_t)(g_test_rand_double() * lateness) : below_power_of_two(26);
        keys[i] = (int32_t)CLAMP(clock - late, INT32_MIN, INT32_MAX);
    }
}

TEST("/sort/keys-in-any-disorder-come-in-order-and-equal-ones-as-they-were")
{
    for (int round = 0; round < 600; round++) {
        const uint32_t count = 1 + (uint32_t)below_power_of_two(round % 2 ? 13 : 10) + (round % 3 ? 40 : 0);
        g_autofree int32_t *keys = g_new(int32_t, count + SORT_SPARE_KEYS);
        g_autofree uint32_t *order = g_new(uint32_t, count), *expected = g_new(uint32_t, count);
        g_autofree void *room = g_malloc(sort_room(count));

        draw_keys(keys, count);
        for (uint32_t i = 0; i < count; i++)
            expected[i] = i;
        g_qsort_with_data(expected, (gint)count, sizeof *expected, by_key, keys);
        sort_keys(keys, count, order, room);
        g_assert_cmpmem(order, count * sizeof *order, expected, count * sizeof *expected);
    }
}
