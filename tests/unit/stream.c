#include <fcntl.h>
#include <glib/gstdio.h>
#include <unistd.h>
#include <zlib.h>

#include "stream/job_source.h"
#include "stream/output.h"
#include "stream/unfinished.h"
#include "support/test.h"

static void expect_content(const char *path, const void *bytes, size_t size)
{
    g_autofree char *content = NULL;
    gsize length;

    g_assert_true(g_file_get_contents(path, &content, &length, NULL));
    g_assert_cmpmem(content, length, bytes, size);
}

/* Writes to the output, and does the same to a model of it. */
static void write_at_random(vsp_output *output, GByteArray *model)
{
    for (int left = g_test_rand_int_range(1, 20); left; left--) {
        const guint offset = (guint)g_test_rand_int_range(0, (int)model->len + 50),
                    size = (guint)g_test_rand_int_range(1, 3000);
        while (model->len < offset + size)
            g_byte_array_append(model, &(guint8){0}, 1);
        memset(model->data + offset, g_test_rand_int_range(1, 256), size);
        g_assert_true(vsp_output_write(output, offset, model->data + offset, size, NULL));
    }
}

enum {
    FILLERS = 4,
    PIECES = 96,
    PIECE_BYTES = 200001
};

typedef struct {
    vsp_output *output;
    const guint8 *content;
    atomic_uint taken;
} filling;

/* The pieces go in a scattered order, and every seventh stays a gap. */
static void *fill_pieces(void *data)
{
    filling *self = data;

    for (unsigned turn; (turn = self->taken++) < PIECES;) {
        const size_t piece = turn * 37 % PIECES, offset = piece * PIECE_BYTES;
        if (piece % 7 != 3)
            vsp_output_fill(self->output, offset, self->content + offset, PIECE_BYTES);
    }
    return NULL;
}

/* On tmpfs, threads that meet write through a mapping. */
TEST("/stream/threads-fill-an-output-in-any-order")
{
    const char *const places[] = {g_get_tmp_dir(), g_access("/dev/shm", W_OK) == 0 ? "/dev/shm" : g_get_tmp_dir()};
    const size_t size = (size_t)PIECES * PIECE_BYTES;
    g_autofree guint8 *content = g_malloc0(size);

    for (size_t i = 0; i < size; i += 101)
        content[i] = i / PIECE_BYTES % 7 == 3 ? 0 : (guint8)g_test_rand_int();
    for (size_t i = 0; i < G_N_ELEMENTS(places); i++) {
        g_autofree char *path = g_build_filename(places[i], "vesper-test-XXXXXX", NULL);
        const int file = g_mkstemp(path);
        filling work = {output_new(file, "unused"), content};
        GThread *threads[FILLERS];
        for (int k = 0; k < FILLERS; k++)
            threads[k] = g_thread_new("filler", fill_pieces, &work);
        for (int k = 0; k < FILLERS; k++)
            g_thread_join(threads[k]);
        g_assert_true(output_sync(work.output));
        expect_content(path, content, size);
        g_assert_cmpuint(output_set_mark(work.output).checksum, ==, crc32(0, content, (uInt)size));

        /* No log could take that back. */
        vsp_output_fill(work.output, size - 1, "x", 1);
        g_assert_false(vsp_output_write(work.output, 0, "", 0, NULL));
        output_free(work.output, false);
        close(file);
        g_assert_cmpint(g_remove(path), ==, 0);
    }
}

TEST("/stream/an-output-goes-back-to-its-mark-after-any-writes")
{
    g_autofree char *folder = g_dir_make_tmp(NULL, NULL), *path = g_build_filename(folder, "out", NULL);
    g_autofree char *log = g_build_filename(folder, "log", NULL);

    for (int i = 0; i < 8; i++) {
        const int file = open(path, O_RDWR | O_CREAT | O_TRUNC, 0600);
        g_autoptr(GByteArray) model = g_byte_array_new();
        vsp_output *output = output_new(file, log);
        write_at_random(output, model);
        g_assert_true(output_sync(output));

        const output_mark mark = output_set_mark(output);
        g_autofree void *marked = g_memdup2(model->data, model->len);
        const size_t marked_size = model->len;
        write_at_random(output, model);
        g_assert_true(output_sync(output));
        expect_content(path, model->data, model->len);
        output_free(output, true);

        output = output_new(file, log);
        g_assert_true(output_check(output, mark, path, NULL) && output_go_back(output, mark, NULL));
        expect_content(path, marked, marked_size);
        output_free(output, false);
        close(file);
    }
    g_assert_cmpint(g_remove(path), ==, 0);
    g_assert_cmpint(g_rmdir(folder), ==, 0);
}

TEST("/stream/a-target-is-replaced-only-when-its-successor-is-published")
{
    g_autofree char *folder = g_dir_make_tmp(NULL, NULL), *target = g_build_filename(folder, "out.csv", NULL);
    unfinished *first = unfinished_new(target), *second = unfinished_new(target);

    g_assert_true(g_file_set_contents(target, "old", -1, NULL));
    g_assert_true(unfinished_create(first, NULL) && vsp_output_write(first->output, 0, "dropped", 7, NULL));
    g_assert_false(unfinished_create(second, NULL));
    unfinished_let_go(first, false);
    expect_content(target, "old", 3);

    g_assert_true(unfinished_create(second, NULL) && vsp_output_write(second->output, 0, "new", 3, NULL));
    g_assert_true(unfinished_check(second, NULL));
    expect_content(target, "old", 3);
    g_assert_true(unfinished_publish(second, NULL));
    unfinished_let_go(second, false);
    expect_content(target, "new", 3);
    unfinished_free(first);
    unfinished_free(second);
    g_assert_cmpint(g_remove(target), ==, 0);
    g_assert_cmpint(g_rmdir(folder), ==, 0);
}

/* It has a table "rows" and the property "gain", and is never read. */
static void *open_described(vsp_source *source, vsp_stream *stream G_GNUC_UNUSED, vsp_error **error)
{
    vsp_source_set_property(source, "gain", vsp_param_real(vsp_source_params(source), "gain"));
    return vsp_source_declare(source, &(vsp_schema){"rows", &(vsp_column){"x", VSP_INT32, 1}, 1}, error) < 0 ? NULL
                                                                                                             : source;
}

static const vsp_item described_items[] = VSP_ITEMS(PARAM(double, gain, 2));
static const vsp_source_type described = {sizeof described, "described", described_items, .open = open_described};
VSP_REGISTER(VSP_KIND_SOURCE, described);

#define DESCRIBED(name) "[source" name "]\ntype = described\nfiles = /dev/null; /dev/null\n"

TEST("/stream/a-join-describes-its-tables-as-the-job-names-them")
{
    g_autoptr(vsp_job) job = vsp_job_parse(DESCRIBED("") "join = true\n" DESCRIBED(" other") "out.rows = more\n", NULL);
    g_autoptr(vsp_source) source = source_of_job(job, NULL);
    g_autoptr(GString) names = g_string_new(NULL);

    g_assert_true(source_open(source, NULL));

    const source_description found = source_describe(source);
    for (guint i = 0; i < found.layouts->len; i++)
        g_string_append_printf(names, "%s of %s; ", ((const layout *)found.layouts->pdata[i])->schema.name,
                               (const char *)found.stems->pdata[i]);
    g_assert_cmpstr(names->str, ==, "rows0 of rows; rows1 of rows; more of more; ");
    g_assert_true(found.sections->len == 2 && SOURCE_SECTION(&found, 0)->is_joined &&
                  !SOURCE_SECTION(&found, 1)->is_joined);
    g_assert_cmpfloat(*(const double *)g_hash_table_lookup(found.properties, "gain"), ==, 2);
}

TEST("/stream/inputs-that-clash-are-refused")
{
    static const char *const cases[][2] = {
        {DESCRIBED("") DESCRIBED(" other"), "has a table \"rows\", as"},
        {DESCRIBED("") DESCRIBED(" other") "out.rows = more\ngain = 3\n", "has gain = 3, and an earlier input has 2."},
        {DESCRIBED("") "out.row = more\n", "gives no table \"row\" to rename"},
    };

    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(vsp_job) job = vsp_job_parse(cases[i][0], NULL);
        g_autoptr(vsp_source) source = source_of_job(job, NULL);
        g_autoptr(vsp_error) error = NULL;
        g_assert_false(source_open(source, &error));
        g_assert_nonnull(strstr(vsp_error_message(error), cases[i][1]));
    }
}
