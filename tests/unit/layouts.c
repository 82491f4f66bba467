#include "support/test.h"
#include "table/storage.h"

static const vsp_column three[] = {{"a", VSP_UINT8, 1}, {"b", VSP_DOUBLE, 3}, {"c", VSP_INT16, 1}};

static void assert_refused(bool accepted, vsp_error **error, const char *message)
{
    g_assert_false(accepted);
    g_assert_cmpstr(vsp_error_message(*error), ==, message);
    g_clear_pointer(error, vsp_error_free);
}

TEST("/layouts/columns-lie-one-after-another")
{
    g_autoptr(layout) self = layout_from("t", &(vsp_schema){"other", three, 3}, NULL);

    g_assert_cmpstr(self->schema.name, ==, "t");
    g_assert_cmpmem(self->widths, 3 * sizeof(uint32_t), ((uint32_t[]){1, 24, 2}), 3 * sizeof(uint32_t));
    g_assert_cmpmem(self->before, 3 * sizeof(uint32_t), ((uint32_t[]){0, 1, 25}), 3 * sizeof(uint32_t));
    g_assert_cmpuint(self->row_bytes, ==, 27);
}

TEST("/layouts/an-omitted-column-keeps-its-memory")
{
    g_autoptr(layout) self = layout_from("t", &(vsp_schema){"t", three, 3}, NULL);

    g_assert_true(layout_omit(self, "a"));
    g_assert_false(layout_omit(self, "a"));
    g_autofree char *visible = schema_describe(&self->schema);
    g_assert_cmpstr(visible, ==, "b: double[3], c: int16");
    g_assert_cmpint(vsp_schema_find(&self->schema, "a"), ==, -1);
    g_assert_cmpuint(self->before[layout_find(self, "a")], ==, 0);
    g_assert_cmpuint(self->before[layout_find(self, "c")], ==, 25);
    g_assert_true(layout_omit(self, "c"));
    layout_put_omitted_first(self);
    g_assert_cmpuint(self->before[layout_find(self, "c")], ==, 1);
    g_assert_cmpuint(self->before[layout_find(self, "b")], ==, self->row_bytes - 24);
    g_assert_cmpuint(self->row_bytes, ==, 27);
}

TEST("/layouts/impossible-columns-are-refused")
{
    g_autoptr(layout) self = layout_from("t", &(vsp_schema){"t", three, 3}, NULL);
    vsp_error *error = NULL;

    assert_refused(layout_add(self, &three[0], &error), &error, "column \"a\" of table \"t\" is there twice.");
    assert_refused(layout_add(self, &(vsp_column){"d", VSP_BOOL, 1}, &error), &error,
                   "column \"d\" of table \"t\" has a type or a length that a column can't have.");
    assert_refused(layout_add(self, &(vsp_column){"d", VSP_DOUBLE, 1 << 25}, &error), &error,
                   "column \"d\" of table \"t\" takes a row past the limit of 256 MiB.");
    assert_refused(layout_merge(self, &(vsp_schema){"t", &(vsp_column){"c", VSP_FLOAT, 1}, 1}, &error), &error,
                   "column \"c\" of \"t\" is int16, not float.");
    g_assert_cmpuint(self->all_columns, ==, 3);
}

TEST("/layouts/only-equal-ones-match-and-are-interned-as-one")
{
    const vsp_column swapped[] = {three[2], three[1], three[0]};
    g_autoptr(layout) one = layout_from("t", &(vsp_schema){"t", three, 3}, NULL);
    g_autoptr(layout) same = layout_from("t", &(vsp_schema){"t", three, 3}, NULL);
    g_autoptr(layout) other = layout_from("t", &(vsp_schema){"t", swapped, 3}, NULL);

    g_assert_true(layout_matches(one, same, NULL) && layout_intern(one) == layout_intern(same));
    g_assert_true(schema_satisfies(&one->schema, &other->schema, NULL));
    g_assert_false(layout_matches(one, other, NULL) || layout_intern(one) == layout_intern(other));
}

TEST("/layouts/a-capacity-aligns-every-column-and-has-a-spare-row")
{
    for (int round = 0; round < 10000; round++) {
        const uint32_t rows = (uint32_t)g_test_rand_int_range(0, VSP_MAX_ROWS) >> g_test_rand_int_range(0, 31);
        const uint32_t capacity = capacity_for(rows);
        g_assert_true(capacity > rows && capacity - rows <= 128 && capacity % 128 == 64);
    }
    g_assert_cmpuint(capacity_for(VSP_MAX_ROWS), >, VSP_MAX_ROWS);
}

TEST("/layouts/the-pool-rounds-up-by-at-most-a-quarter")
{
    for (int round = 0; round < 10000; round++) {
        const size_t size = 256 + ((size_t)g_test_rand_int_range(0, INT32_MAX) >> g_test_rand_int_range(0, 31));
        const size_t rounded = pool_round(size);
        g_assert_true(rounded >= size && rounded - size <= size / 4 && pool_round(rounded) == rounded);
    }
}
