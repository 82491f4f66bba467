/* Expressions, from their text to their kernels' source. The input is the rest of a job file that has [define] open. */
#include "fuzz.h"

#include "expr/kernel.h"
#include "expr/needs.h"

static const char head[] = "[condition gain]\n"
                           "[sink output]\ntables = a\nrequire = b\nfile = -\n"
                           "[define]\n";

static const vsp_column columns[] = {
    {"pt", VSP_FLOAT, 1},    {"eta", VSP_FLOAT, 1}, {"phi", VSP_DOUBLE, 1},         {"mass", VSP_FLOAT, 1},
    {"q", VSP_INT16, 1},     {"id", VSP_UINT64, 1}, {"flag", VSP_UINT8, 1},         {"array", VSP_FLOAT, 3},
    {"*/ \"x", VSP_INT8, 1}, {"note", VSP_TEXT, 1}, {"jet", VSP_REFERENCE, 1, "J"}, {"jets", VSP_RANGE, 1, "J"}};

static bool has_nothing(const vsp_job *job G_GNUC_UNUSED, const char *table G_GNUC_UNUSED,
                        const char *column G_GNUC_UNUSED)
{
    return false;
}

static GPtrArray *source_tables(void)
{
    GPtrArray *layouts = g_ptr_array_new_with_free_func((GDestroyNotify)layout_free);

    g_ptr_array_add(layouts, layout_from("J", &(vsp_schema){NULL, columns, G_N_ELEMENTS(columns)}, NULL));
    g_ptr_array_add(layouts, layout_from("M", &(vsp_schema){NULL, columns, 7}, NULL));
    g_ptr_array_add(layouts, layout_from("w", &(vsp_schema){NULL, &(vsp_column){"value", VSP_FLOAT, 1}, 1}, NULL));
    ((layout *)layouts->pdata[2])->single = true;
    return layouts;
}

/* Outside string literals, which hold no quote or line break, a kernel has only these characters. */
static void check_source(const char *source)
{
    for (const char *at = source; *at; at++) {
        if (*at == '"') {
            at += 1 + strspn(at + 1, G_CSET_A_2_Z G_CSET_a_2_z G_CSET_DIGITS " _.,\\");
            g_assert(*at == '"' && at[-1] != '\\');
        } else {
            g_assert(g_ascii_isalnum(*at) || strchr(" \n_()[]{}<>=!&|~+-*/?:;,.#", *at));
        }
    }
}

/* All that the strict check reads must have been asked for by the lenient one. */
static void check_was_wanted(const needs *found, const kernel_text *text)
{
    for (guint i = 0; i < text->inputs->len; i++) {
        const known_table *table = text->inputs->pdata[i];
        g_assert(table->origin != FROM_SOURCE || wanted_tables_find(found->wanted, table->name));
    }
}

static bool translate(vsp_job *job, const job_options *options, vsp_type real, vsp_error **error)
{
    g_autoptr(definitions) all = definitions_read(job, has_nothing, error);
    g_autoptr(needs) found = all ? needs_find(all, options, real, error) : NULL;
    g_autoptr(GPtrArray) layouts = source_tables();
    const source_description source = {.layouts = layouts};
    g_autoptr(evaluator) strict = found ? evaluator_new(all, found->declared, &source, real, error) : NULL;
    g_autoptr(GPtrArray) outputs = strict ? needs_outputs(found, strict) : NULL;

    for (guint i = 0; outputs && i < outputs->len; i++) {
        g_autoptr(kernel_text) text = kernel_write(strict, (output *const *)&outputs->pdata[i], 1);
        if (!text)
            return false;
        check_source(text->source);
        check_was_wanted(found, text);
    }
    return outputs != NULL;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    g_autofree char *rest = g_strndup((const char *)data, size), *text = g_strconcat(head, rest, NULL);
    g_autoptr(vsp_job) job = vsp_job_parse(text, NULL);
    job_options options = {0};
    vsp_error *error = NULL;

    if (job && job_options_read(&options, job, NULL))
        fuzz_expect_error(!translate(job, &options, size % 2 ? VSP_DOUBLE : VSP_FLOAT, &error), &error);
    params_free(options.params);
    return 0;
}
