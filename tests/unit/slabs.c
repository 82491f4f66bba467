/* Cutting blocks from slabs, and the pool that does so. */
#include "support/test.h"
#include "table/pool.h"

enum {
    UNIT = 256,
    UNITS = 64,
    SLABS = 3
};

/* Whether one slab has that many free units in a row. */
static bool has_room(const bool *used, size_t units)
{
    for (size_t i = 0, run = 0; i < (size_t)SLABS * UNITS; i++) {
        run = used[i] ? 0 : i % UNITS ? run + 1 : 1;
        if (run == units)
            return true;
    }
    return false;
}

TEST("/slabs/a-block-is-cut-whenever-one-slab-has-room-and-overlaps-no-other")
{
    static char memory[SLABS * UNITS * UNIT];
    bool used[SLABS * UNITS] = {false};
    block held[16] = {0};
    slabs all = {0};

    for (size_t i = SLABS; i--;)
        slabs_add(&all, (slab){memory + i * UNITS * UNIT, (size_t)UNITS * UNIT});
    for (int round = 0; round < 20000 + 16; round++) {
        block *one = &held[round < 20000 ? g_test_rand_int_range(0, 16) : round - 20000];
        if (one->address) {
            memset(used + ((char *)one->address - memory) / UNIT, false, one->size / UNIT);
            slabs_put_back(&all, g_steal_pointer(&one->address), one->size, one->cut_from);
        } else if (round < 20000) {
            one->size = UNIT * (size_t)g_test_rand_int_range(1, UNITS);
            one->address = slabs_cut(&all, one->size, &one->cut_from);
            g_assert_cmpint(one->address != NULL, ==, has_room(used, one->size / UNIT));
            for (size_t i = 0; one->address && i < one->size / UNIT; i++) {
                size_t unit = (size_t)((char *)one->address - memory) / UNIT + i;
                g_assert_true(!used[unit] && (!i || unit % UNITS));
                used[unit] = true;
            }
        }
    }
    for (int i = 0; i <= SLABS; i++)
        g_assert_cmpint(slabs_remove_unused(&all, &(slab){0}), ==, i < SLABS);
}

static size_t slab_bytes, slabs_made, slabs_freed, node_memory;

static bool is_never_host(unsigned node G_GNUC_UNUSED)
{
    return false;
}

static size_t one_mebibyte(unsigned node G_GNUC_UNUSED, size_t held G_GNUC_UNUSED)
{
    return 1 << 20;
}

static slab allocate_slab(unsigned node G_GNUC_UNUSED, size_t size)
{
    if (slab_bytes + size > node_memory)
        return (slab){0};
    slab_bytes += size;
    slabs_made++;
    return (slab){g_malloc(size), size};
}

static void free_slab(unsigned node G_GNUC_UNUSED, slab unused)
{
    slab_bytes -= unused.size;
    slabs_freed++;
    g_free(unused.address);
}

static void use_device_of(size_t memory)
{
    static const memory_nodes device = {
        .is_host = is_never_host, .slab_size = one_mebibyte, .allocate_slab = allocate_slab, .free_slab = free_slab};

    node_memory = memory;
    slabs_made = slabs_freed = 0;
    pool_set_nodes(&device);
}

static void take_and_give(size_t size)
{
    block taken = pool_take(1, size);

    g_assert_nonnull(taken.address);
    pool_give(1, &taken);
}

TEST("/slabs/the-pool-frees-one-only-when-memory-is-short")
{
    use_device_of(4 << 20);
    for (size_t size = 1; size <= 1 << 20; size *= 2)
        take_and_give(size);
    take_and_give(2 << 20);
    g_assert_true(slabs_made == 2 && slabs_freed == 0);
    take_and_give(4 << 20);
    g_assert_true(slabs_made == 3 && slabs_freed == 2);
    g_assert_null(pool_take(1, 5 << 20).address);
    g_assert_cmpuint(slab_bytes, ==, 0);
}

TEST("/slabs/the-pool-keeps-within-the-jobs-limit")
{
    use_device_of(4 << 20);
    pool_set_limits(0, 64 << 10);
    take_and_give(1000);
    g_assert_cmpuint(slab_bytes, ==, 64 << 10);
    pool_set_limits(0, 0);
    while (slab_bytes)
        g_assert_null(pool_take(1, 5 << 20).address);
}
