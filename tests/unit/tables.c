/* Random tables are filled in each way, and compared with plain arrays of the same content. */
#include "support/host_tables.h"
#include "support/test.h"
#include "table/bulk.h"
#include "table/packed.h"
#include "table/snapshot.h"

enum {
    ROUNDS = 200,
    COLUMNS = 6,
    EVENTS = 150
};

typedef struct {
    layout *layout;
    uint32_t events, offsets[EVENTS + 1];
    size_t widths[COLUMNS];
    char *values[COLUMNS];
} model;

static uint32_t below(uint32_t limit)
{
    return (uint32_t)g_test_rand_int_range(0, (gint32)limit);
}

static void model_free(model *self)
{
    for (int c = 0; c < COLUMNS; c++)
        g_free(self->values[c]);
    layout_free(self->layout);
    g_free(self);
}

G_DEFINE_AUTOPTR_CLEANUP_FUNC(model, model_free)

static model *random_model(void)
{
    static const struct {
        vsp_type type;
        size_t size;
    } types[] = {{VSP_UINT8, 1}, {VSP_INT16, 2}, {VSP_FLOAT, 4}, {VSP_DOUBLE, 8}, {VSP_RANGE, 8}};
    const uint32_t most_rows = 1U << below(7), count = 1 + below(COLUMNS);
    model *self = g_new0(model, 1);

    self->layout = layout_new("random");
    self->events = 1 + below(EVENTS);
    for (uint32_t e = 0; e < self->events; e++)
        self->offsets[e + 1] = self->offsets[e] + below(most_rows);
    for (uint32_t c = 0; c < count; c++) {
        const uint32_t type = below(G_N_ELEMENTS(types)), length = 1 + below(3);
        const char name[] = {(char)('a' + c), 0};
        g_assert_true(layout_add(self->layout, &(vsp_column){name, types[type].type, length}, NULL));
        self->widths[c] = types[type].size * length;
        self->values[c] = g_malloc(self->offsets[self->events] * self->widths[c] + 1);
        for (size_t i = 0; i < self->offsets[self->events] * self->widths[c]; i++)
            self->values[c][i] = (char)g_test_rand_int();
    }
    return self;
}

/* The table must have the model's events from `first` on. */
static void assert_equal(const vsp_table *table, const model *expected, uint32_t first)
{
    const uint32_t skipped = expected->offsets[first], rows = expected->offsets[expected->events] - skipped;

    g_assert_cmpuint(vsp_table_events(table), ==, expected->events - first);
    g_assert_cmpuint(vsp_table_rows(table), ==, rows);
    for (uint32_t e = first; e <= expected->events; e++)
        g_assert_cmpuint(vsp_table_offsets(table)[e - first], ==, expected->offsets[e] - skipped);
    for (uint32_t c = 0; c < expected->layout->schema.count; c++) {
        const size_t width = expected->widths[c];
        g_assert_nonnull(vsp_table_column(table, c));
        g_assert_cmpmem(vsp_table_column(table, c), rows * width, expected->values[c] + skipped * width, rows * width);
    }
}

static vsp_table *begun(const layout *columns)
{
    vsp_table *table = host_table_new(columns);

    g_assert_true(table_begin_fill(table, below(100), below(10), NULL));
    return table;
}

static void append_event(vsp_table *table, const model *from, uint32_t event)
{
    void *columns[COLUMNS];

    g_assert_true(table_add_event(table, NULL));
    for (uint32_t row = from->offsets[event], count; row < from->offsets[event + 1]; row += count) {
        count = 1 + below(from->offsets[event + 1] - row);
        g_assert_true(vsp_table_append(table, count, columns, NULL));
        for (uint32_t c = 0; c < from->layout->schema.count; c++) {
            /* NOLINTNEXTLINE(clang-analyzer-core.NonNullParamChecker): a model with rows has values */
            memcpy(columns[c], from->values[c] + row * from->widths[c], count * from->widths[c]);
        }
    }
}

/* Some events come alone, and others in bulk. */
static vsp_table *filled(const model *from)
{
    const vsp_bulk_rows rows = {from->offsets, (const void *const *)from->values};
    vsp_table *table = begun(from->layout);

    for (uint32_t e = 0, count; e < from->events; e += count) {
        count = g_test_rand_bit() ? 1 : 1 + below(MIN(from->events - e, 20));
        if (count == 1)
            append_event(table, from, e);
        else
            g_assert_true(table_add_bulk(table, &rows, e, count, NULL));
    }
    table_end_fill(table);
    return table;
}

static void count_release(void *count)
{
    ++*(int *)count;
}

static vsp_table *borrowing(const model *from, uint32_t first, int releases[COLUMNS + 1])
{
    vsp_table *table = host_table_new(from->layout);
    vsp_borrowed columns[COLUMNS], offsets = {from->offsets + first, NULL, count_release, &releases[COLUMNS]};

    for (int c = 0; c < COLUMNS; c++)
        columns[c] = (vsp_borrowed){from->values[c], NULL, count_release, &releases[c]};
    g_assert_true(table_borrow(table, from->events - first, &offsets, columns, NULL));
    return table;
}

TEST("/tables/rows-survive-growth-and-lie-aligned-in-one-block")
{
    for (int round = 0; round < ROUNDS; round++) {
        g_autoptr(model) expected = random_model();
        vsp_table *table = filled(expected);
        const char *start = table->host->memory.address, *end = start + table->host->memory.size;

        assert_equal(table, expected, 0);
        for (uint32_t c = 0; c < expected->layout->schema.count; c++) {
            const char *column = vsp_table_column(table, c);
            g_assert_true(column >= start && (uintptr_t)column % 64 == 0);
            start = column + table->rows * expected->widths[c];
        }
        g_assert_true((const char *)vsp_table_offsets(table) >= start);
        g_assert_true((const char *)(vsp_table_offsets(table) + table->events + 1) <= end);
        host_table_free(table);
    }
}

/* The events from `first_late` on, and some before it, are left to a worker. */
TEST("/tables/rows-that-are-left-to-a-worker-take-memory-only-when-they-are-placed")
{
    for (int round = 0; round < ROUNDS; round++) {
        g_autoptr(model) expected = random_model();
        const uint32_t first_late = below(2) * below(expected->events), *offsets = expected->offsets;
        vsp_table *table = host_table_new(expected->layout);
        bool is_late[EVENTS];

        g_assert_true(table_begin_fill(table, 0, 0, NULL));
        for (uint32_t e = 0; e < expected->events; e++) {
            if ((is_late[e] = e >= first_late || g_test_rand_bit()))
                g_assert_true(table_add_event(table, NULL) &&
                              table_append_unplaced(table, offsets[e + 1] - offsets[e], NULL));
            else
                append_event(table, expected, e);
        }
        table_end_fill(table);
        g_assert_true(first_late || table->host->capacity == capacity_for(0));
        g_assert_true(table_place_rows(table, NULL));
        g_assert_true(first_late || table->host->capacity == capacity_for(table->rows));
        for (uint32_t e = 0; e < expected->events; e++) {
            for (uint32_t c = 0; is_late[e] && c < expected->layout->schema.count; c++) {
                const size_t width = expected->widths[c];
                memcpy((char *)replica_own_column(table->host, c) + offsets[e] * width,
                       expected->values[c] + offsets[e] * width, (offsets[e + 1] - offsets[e]) * width);
            }
        }
        assert_equal(table, expected, 0);
        host_table_free(table);
    }
}

TEST("/tables/borrowed-columns-stay-where-they-lie-and-are-released-once")
{
    for (int round = 0; round < ROUNDS; round++) {
        g_autoptr(model) expected = random_model();
        const uint32_t first = g_test_rand_bit() ? below(expected->events) : 0, count = expected->layout->schema.count;
        int releases[COLUMNS + 1] = {0};
        vsp_table *table = borrowing(expected, first, releases);

        assert_equal(table, expected, first);
        g_assert_true(first || vsp_table_offsets(table) == expected->offsets);
        for (uint32_t c = 0; c < count && table->rows; c++) {
            const size_t within = below(table->rows + 1) * expected->widths[c];
            g_assert_true(replica_at(table->host, replica_column(table->host, c) + within) ==
                          expected->values[c] + expected->offsets[first] * expected->widths[c] + within);
        }
        for (uint32_t c = 0; c <= COLUMNS; c++)
            g_assert_cmpint(releases[c], ==, 0);
        host_table_free(table);
        for (uint32_t c = 0; c <= COLUMNS; c++)
            g_assert_cmpint(releases[c], ==, c < count || c == COLUMNS);
    }
}

TEST("/tables/packing-and-snapshots-keep-own-and-borrowed-rows")
{
    for (int round = 0; round < ROUNDS; round++) {
        g_autoptr(model) expected = random_model();
        int releases[COLUMNS + 1] = {0};
        vsp_table *table = round % 2 ? filled(expected) : borrowing(expected, 0, releases);
        vsp_table *unpacked = begun(expected->layout), *restored = begun(expected->layout);
        snapshot *copy = snapshot_new(table);
        archive file = archive_new();

        table_pack(table, &file);
        host_table_free(table);
        g_autoptr(GBytes) bytes = archive_finish(&file);
        file = archive_open(bytes);
        g_assert_true(table_unpack(unpacked, &file, NULL) && archive_is_spent(&file));
        assert_equal(unpacked, expected, 0);
        g_assert_true(snapshot_add_events(copy, restored, NULL));
        assert_equal(restored, expected, 0);
        snapshot_free(copy);
        host_table_free(unpacked);
        host_table_free(restored);
    }
}

TEST("/tables/borrowed-text-has-arrows-layout")
{
    g_autoptr(layout) columns = layout_from("t", &(vsp_schema){"t", &(vsp_column){"name", VSP_TEXT, 1}, 1}, NULL);
    vsp_table *table = host_table_new(columns);
    const vsp_borrowed names = {"skipped\xc2\xb5pion", (const uint32_t[]){0, 7, 9, 9, 13}};

    g_assert_true(table_borrow(table, 2, &(vsp_borrowed){(const uint32_t[]){1, 3, 4}}, &names, NULL));
    const vsp_text *texts = vsp_table_column(table, 0);
    g_assert_cmpuint(vsp_table_rows(table), ==, 3);
    g_assert_cmpstr(texts[0].chars, ==, "\xc2\xb5");
    g_assert_cmpstr(texts[1].chars, ==, "");
    g_assert_cmpstr(texts[2].chars, ==, "pion");
    host_table_free(table);
}

TEST("/tables/what-cannot-be-borrowed-is-refused-and-released")
{
    static const uint32_t two[] = {0, 1, 2}, backwards[] = {0, 2, 1}, huge[] = {0, 1, UINT32_MAX};
    const struct {
        vsp_type type;
        const void *offsets, *values;
        const uint32_t *text_offsets;
        const char *words;
    } cases[] = {
        {VSP_UINT32, backwards, two, NULL, "never decrease"},
        {VSP_UINT32, huge, two, NULL, "past the limit"},
        {VSP_UINT32, NULL, NULL, NULL, "column \"x\" of \"t\" is NULL"},
        {VSP_UINT32, two, (const char *)two + 1, NULL, "isn't aligned"},
        {VSP_TEXT, two, "ab", NULL, "needs text_offsets"},
        {VSP_TEXT, two, "ab", backwards, "needs text_offsets"},
        {VSP_TEXT, two, "a\xff", two, "isn't UTF-8"},
        {VSP_TEXT, two, "a", two, "zero byte"},
    };

    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(layout) columns = layout_from("t", &(vsp_schema){"t", &(vsp_column){"x", cases[i].type, 1}, 1}, NULL);
        g_autoptr(vsp_error) error = NULL;
        vsp_table *table = host_table_new(columns);
        int releases = 0;
        const vsp_borrowed column = {cases[i].values, cases[i].text_offsets, count_release, &releases};

        g_assert_false(table_borrow(table, 2, &(vsp_borrowed){cases[i].offsets}, &column, &error));
        g_assert_nonnull(strstr(vsp_error_message(error), cases[i].words));
        host_table_free(table);
        g_assert_cmpint(releases, ==, 1);
    }
}

TEST("/tables/a-shrunken-block-keeps-its-rows")
{
    for (int round = 0; round < ROUNDS; round++) {
        g_autoptr(model) expected = random_model();
        vsp_table *table = filled(expected);

        replica_shrink(table->host);
        g_assert_cmpuint(table->host->capacity - table->rows, <=, 128);
        assert_equal(table, expected, 0);
        host_table_free(table);
    }
}

TEST("/tables/counted-events-read-as-written-ones")
{
    g_autoptr(layout) columns = layout_from("events", VSP_SCHEMA(vsp_event), NULL);

    for (int round = 0; round < ROUNDS; round++) {
        g_autoptr(GArray) expected = g_array_new(false, false, sizeof(vsp_event_id));
        vsp_table *table = begun(columns);
        vsp_event_id next = {7, 1, 100, 5};

        for (uint32_t step = below(6); step < 6; step++) {
            const uint32_t count = 1 + below(300);
            next.run += !below(8);
            next.number += !below(8);
            g_assert_true(table_name_bulk(table, &(bulk){NULL, next, count}, 0, count, below(8), NULL));
            for (uint32_t e = 0; e < count; e++, next.number++)
                g_array_append_val(expected, next);
        }
        g_assert_cmpuint(table->rows, ==, expected->len);
        /* Asking for a column writes them all. */
        for (int is_written = 0; is_written < 2; is_written++, vsp_table_column(table, 2)) {
            for (uint32_t e = 0; e < expected->len; e++) {
                const vsp_event_id found = event_id_at(table, e);
                g_assert_cmpmem(&found, sizeof found, AT(expected, vsp_event_id, e), sizeof found);
                g_assert_cmpuint(vsp_table_offsets(table)[e + 1], ==, e + 1);
            }
        }
        host_table_free(table);
    }
}

TEST("/tables/rows-need-an-event-and-a-grid-needs-its-cells")
{
    g_autoptr(layout) columns = layout_from("t", VSP_SCHEMA(vsp_number), NULL);
    vsp_table *table = begun(columns);
    uint32_t sizes[VSP_MAX_RANK];
    void *values;

    g_assert_false(vsp_table_append(table, 6, &values, NULL));
    g_assert_true(table_add_event(table, NULL) && vsp_table_append(table, 6, &values, NULL));
    g_assert_false(vsp_table_append(table, SIZE_MAX, &values, NULL));
    g_assert_true(vsp_table_shape(table, sizes) == 1 && sizes[0] == 6);
    g_assert_false(vsp_table_set_shape(table, 2, (uint32_t[]){2, 4}, NULL));
    g_assert_true(vsp_table_set_shape(table, 2, (uint32_t[]){2, 3}, NULL));
    g_assert_true(vsp_table_shape(table, sizes) == 2 && sizes[0] == 2 && sizes[1] == 3);
    table_end_fill(table);
    g_assert_false(vsp_table_append(table, 1, &values, NULL));
    host_table_free(table);
}
