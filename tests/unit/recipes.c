/* Recipes and their launch lists, built from factories that are declared here. */
#include "backend/generate.h"
#include "backend/launch_state.h"
#include "recipe/build.h"
#include "recipe/size.h"
#include "recipe/source/check.h"
#include "support/test.h"

VSP_TABLE(recipe_hit, (uint32_t, key), (float, energy));
VSP_TABLE(recipe_total, (uint64_t, keys), (float, energy));
VSP_TABLE(recipe_bin, (RANGE(binned), members));

#define REFUSE_EMPTY(table, event) (vsp_count(table, event) ? (void)0 : vsp_fail(event, "it is empty."))

VSP_KERNEL(recipe_plain, IN(recipe_hit, hits), OUT(recipe_hit, more, 2 * hits + n), PARAM(uint32_t, n, 3))
{
    /* A comment that mentions vsp_fail or vsp_defer means nothing. */
}

VSP_KERNEL(recipe_fails_in_macro, IN(recipe_hit, hits), OUT_EVENT(recipe_hit, first))
{
    VSP_FOR_EVENTS(event)
        REFUSE_EMPTY(hits, event);
}

VSP_HOST_FACTORY(recipe_defers, IN(recipe_hit, hits), OUT_EVENT(recipe_hit, first))
{
    vsp_cmd_release(vsp_defer());
}

VSP_KERNEL(recipe_folds, IN(recipe_hit, hits), FOLD(recipe_total, totals, 5))
{
}

VSP_STEP(recipe_emit, IN(recipe_hit, hits), SCRATCH_EMIT(recipe_hit, picked, hits), TEAM(32))
{
}

VSP_STEP(recipe_relax, UPDATE(recipe_hit, picked))
{
}

VSP_FACTORY(recipe_everything, STEP(recipe_emit), REPEAT(40, recipe_relax), SCRATCH(recipe_hit, sorted, picked),
            SORT(picked.key, sorted), EMIT(recipe_hit, kept), COMPACT(sorted.key, kept),
            SCRATCH(recipe_hit, binned, kept), SCRATCH(recipe_bin, bins, 8), ZERO(bins), BIN(kept.key, binned, bins),
            OUT_EVENT(recipe_total, total), SUM(kept.key, total.keys), SUM(kept.energy, total.energy));

VSP_FACTORY(recipe_too_early, IN(recipe_hit, hits), EMIT(recipe_hit, kept), OUT_LIKE(recipe_hit, copy, kept));

enum {
    MOST_TABLES = 16
};

/* A type bound as a job would bind it, with a table of its own for each input and output. */
typedef struct {
    section *keys;
    vsp_params *params;
    table_binding bindings[MOST_TABLES];
    const layout *ports[MOST_TABLES];
    size_t count, port_count;
    recipe *recipe;
    vsp_error *error;
} specimen;

static void bind_items(specimen *self, const vsp_item *items)
{
    g_assert_true(params_declare(self->params, items, NULL));
    for (const vsp_item *item = items; item->kind; item++) {
        if (!item->schema || item->kind == VSP_ITEM_UPDATE)
            continue;

        bool is_port = !(item->flags & VSP_ITEM_IS_SCRATCH);
        const layout *columns = layout_from(item->name, item->schema, NULL);
        self->bindings[self->count++] = (table_binding){item, columns, (unsigned)self->port_count, is_port,
                                                        .is_output = is_port && item->kind != VSP_ITEM_INPUT};
        if (is_port)
            self->ports[self->port_count++] = columns;
    }
}

static specimen specimen_of(const vsp_factory_type *type)
{
    specimen self = {section_new(SECTION_FACTORY, type->name, "the test")};

    self.params = params_new(self.keys);
    bind_items(&self, type->items);
    for (const vsp_item *item = type->items; item->kind; item++) {
        if (item->kind == VSP_ITEM_STEP)
            bind_items(&self, item->step->items);
    }
    self.recipe = recipe_build(&(recipe_request){type, self.params, NULL, type->name, 0, self.bindings, self.count,
                                                 self.ports, NO_PORT, NO_PORT},
                               NULL, &self.error);
    return self;
}

static void specimen_clear(specimen *self)
{
    recipe_free(self->recipe);
    for (size_t i = 0; i < self->count; i++)
        layout_free((layout *)self->bindings[i].layout);
    params_free(self->params);
    section_free(self->keys);
    vsp_error_free(self->error);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(specimen, specimen_clear)

#define SPECIMEN(name) g_auto(specimen) one = specimen_of(&vsp_i_factory_##name)

TEST("/recipes/a-step-has-no-effects-of-its-neighbours-or-its-comments")
{
    SPECIMEN(recipe_plain);

    g_assert_cmpuint(one.recipe->effects, ==, 0);
}

TEST("/recipes/a-failure-within-a-macro-is-known")
{
    SPECIMEN(recipe_fails_in_macro);

    g_assert_cmpuint(one.recipe->effects, ==, MAY_FAIL);
}

TEST("/recipes/deferring-is-known-and-may-fail")
{
    SPECIMEN(recipe_defers);

    g_assert_cmpuint(one.recipe->effects, ==, MAY_DEFER | MAY_FAIL);
    g_assert_true(recipe_allows_deferring(one.recipe));
}

TEST("/recipes/a-failure-in-a-helper-counts-for-every-step")
{
    static const vsp_item no_items[] = {{VSP_ITEM_END}};
    static const vsp_i_mark marks[] = {{"vsp_i_body_other", VSP_I_MAY_DEFER}, {"helper", VSP_I_MAY_FAIL}};
    const vsp_step code = {sizeof code, "own", VSP_STEP_PER_EVENT, no_items, .marks = marks, .marks_end = marks + 2};
    g_autoptr(recipe) made = recipe_new(NULL, NULL);

    recipe_add_step(made, (recipe_step){STEP_CALL, .call = {&code, g_array_new(false, false, sizeof(argument))}});
    g_assert_cmpuint(made->effects, ==, MAY_FAIL);
}

TEST("/recipes/a-fold-is-shaped-cleared-and-added-to")
{
    SPECIMEN(recipe_folds);

    g_assert_cmpuint(STEP_COUNT(one.recipe), ==, 3);
    g_assert_cmpint(STEP_OF(one.recipe, 1)->kind, ==, STEP_ZERO);
    g_assert_cmpuint(STEP_OF(one.recipe, 2)->effects, ==, FOLDS);
    g_assert_true(recipe_folds_by_range(one.recipe));
    g_assert_false(recipe_allows_deferring(one.recipe));
}

TEST("/recipes/each-step-has-its-kind-and-effects")
{
    static const recipe_step expected[] = {
        {STEP_CALL, EMITS},    {STEP_REPEAT, REPEATS}, {STEP_CALL, REPEATS}, {STEP_SHAPE}, {STEP_SORT, SORTS},
        {STEP_COMPACT, EMITS}, {STEP_SHAPE},           {STEP_SHAPE},         {STEP_ZERO},  {STEP_BIN, SORTS},
        {STEP_SHAPE},          {STEP_SUM, MAY_FAIL},   {STEP_SUM},
    };
    SPECIMEN(recipe_everything);

    g_assert_cmpuint(STEP_COUNT(one.recipe), ==, G_N_ELEMENTS(expected));
    for (guint i = 0; i < G_N_ELEMENTS(expected); i++) {
        g_assert_cmpint(STEP_OF(one.recipe, i)->kind, ==, expected[i].kind);
        g_assert_cmpuint(STEP_OF(one.recipe, i)->effects, ==, expected[i].effects);
    }
}

TEST("/recipes/a-table-that-nothing-has-filled-is-refused")
{
    SPECIMEN(recipe_too_early);

    g_assert_null(one.recipe);
    g_assert_cmpstr(vsp_error_message(one.error), ==, "\"kept\" is used before anything has made it.");
}

TEST("/recipes/sizes-are-linear-in-one-table")
{
    SPECIMEN(recipe_plain);
    size_form form;

    for (int round = 0; round < 1000; round++) {
        int a = g_test_rand_int_range(1, 100), b = g_test_rand_int_range(0, 100), c = g_test_rand_int_range(1, 10);
        g_autofree char *text = g_strdup_printf("%d * (hits + %d) + n * n / %d + has(hits)", a, b, c);
        g_assert_null(size_parse(text, one.recipe, &form));
        g_assert_cmpint(form.table, ==, recipe_find(one.recipe, "hits"));
        g_assert_cmpint(form.scale, ==, a);
        g_assert_cmpint(form.extra, ==, a * b + 9 / c + 1);
    }
    for (const char *const *bad = (const char *const[]){"hits * hits", "hits / 2", "1 / 0", "hits + more", "1 - n",
                                                        "(1", "unknown", "65536 * 65536", NULL};
         *bad; bad++)
        g_assert_nonnull(size_parse(*bad, one.recipe, &form));
}

TEST("/recipes/declared-sizes-give-exact-bounds")
{
    SPECIMEN(recipe_plain);

    for (int round = 0; round < 1000; round++) {
        uint32_t rows = (uint32_t)g_test_rand_int_range(0, 1 << 20), events = (uint32_t)g_test_rand_int_range(1, 5000);
        row_bound bounds[MOST_TABLES] = {{rows, round % 2}};
        g_assert_true(recipe_bound_rows(one.recipe, events, bounds, NULL));
        g_assert_cmpuint(bounds[1].rows, ==, 2 * rows + 3 * events);
        g_assert_cmpint(bounds[1].exact, ==, round % 2);
    }
    g_assert_false(recipe_bound_rows(one.recipe, 1, (row_bound[MOST_TABLES]){{VSP_MAX_ROWS, true}}, &one.error));
    g_assert_nonnull(strstr(vsp_error_message(one.error), "table \"more\" could have"));
}

TEST("/recipes/a-guess-covers-the-last-yield-and-is-handed-on")
{
    SPECIMEN(recipe_everything);
    row_bound bounds[MOST_TABLES] = {{1000, true}, {.yield = 3}};
    const row_bound *picked = &bounds[recipe_find(one.recipe, "picked")];
    const row_bound *kept = &bounds[recipe_find(one.recipe, "kept")], *bins = &bounds[recipe_find(one.recipe, "bins")];

    g_assert_true(recipe_bound_rows(one.recipe, 10, bounds, NULL));
    g_assert_true(picked->guessed && picked->rows >= 3000 && picked->rows < 6000);
    g_assert_true(kept->rows == picked->rows && !kept->exact && !kept->guessed);
    g_assert_true(bins->exact && bins->rows == 80);
}

static bool has_device_only_code(const char *text)
{
    static vsp_factory_type types[8];
    static size_t used;
    static const vsp_item no_items[] = {{VSP_ITEM_END}};
    g_autoptr(GString) pair = g_string_append(g_string_new_len("a.c", 4), text);
    source_facts facts;

    /* The check knows a type by its address, so each text gets a new one. */
    types[used] = (vsp_factory_type){sizeof *types, "a", no_items, "a.c", pair->str, pair->str + pair->len + 1};
    g_assert_true(source_check(&types[used++], &facts, NULL));
    return facts.has_device_only_code;
}

TEST("/recipes/code-that-the-hosts-compiler-has-not-seen-is-noticed")
{
    g_assert_false(has_device_only_code("#pragma once\n#define N 3\n#if N > 2\nint a;\n#endif\n"));
    g_assert_false(has_device_only_code("#ifndef VSP_DEVICE\n#ifdef STARPU_USE_CUDA\nint a;\n#endif\n#endif\n"));
    g_assert_true(has_device_only_code("#ifndef VSP_DEVICE\nint a;\n#else\nint b;\n#endif\n"));
    g_assert_true(has_device_only_code("#ifdef __CUDA_ARCH__\nint a;\n#endif\n"));
    g_assert_true(has_device_only_code("#define NEW (__OPENCL_VERSION__ > 120)\n#if NEW\nint a;\n#endif\n"));
}

/* A letter for each of a library kernel's parameters, from its own text, or for each operand that the list gives it. */
static char *parameters_of(const char *library, const char *kernel)
{
    g_autofree char *pattern = g_strdup_printf("\\n(?:LIBRARY|TILED)\\(%s,([^{]*)", kernel);
    g_auto(GStrv) parts = g_regex_split_simple(pattern, library, 0, 0);
    g_autoptr(GString) all = g_string_new(parts[1]);
    GString *letters = g_string_new(NULL);

    for (const char *const *name = (const char *const[]){"MOVING", "SCANNING", "SHAPING", "SORTING", NULL}; *name;
         name++) {
        g_autofree char *definition = g_strdup_printf("#define %s ((?:.*\\\\\\n)*.*)", *name);
        g_auto(GStrv) meaning = g_regex_split_simple(definition, library, 0, 0);
        g_string_replace(all, *name, meaning[1], 0);
    }

    g_auto(GStrv) each = g_strsplit(all->str, ",", -1);
    for (char **one = each; *one; one++) {
        g_string_append_c(letters, strstr(*one, "PLACE(")      ? 'a'
                                   : strstr(*one, "uint32_t ") ? 'w'
                                   : strstr(*one, "uint64_t ") ? 'W'
                                                               : 'c');
    }
    return g_string_free(letters, false);
}

static void assert_operands_match(const recipe *steps)
{
    static const char letters[] = {[OPERAND_ADDRESS] = 'a', [OPERAND_OFFSET] = 'W', 'w', 'W', 'c'};
    g_autofree char *library = generate_library(true, VSP_I_LARGEST_TEAM);
    device_recipe *translated = device_recipe_new(steps);
    const launch_list *list = translated->list;

    g_assert_cmpuint(list->entries->len, >, 1);
    for (const list_entry *entry = ENTRY_OF(list, 0); entry < ENTRY_OF(list, list->entries->len); entry++) {
        if (entry->step)
            continue;

        g_autofree char *wanted = parameters_of(library, entry->kernel), *given = g_malloc0(entry->operand_count + 1);
        for (guint i = 0; i < entry->operand_count; i++)
            given[i] = letters[AT(list->operands, operand, entry->first_operand + i)->kind];
        g_assert_cmpstr(given, ==, wanted);
    }
    device_recipe_free(translated);
}

TEST("/launch-lists/operands-are-those-that-the-kernels-take")
{
    SPECIMEN(recipe_everything);
    library_step gather = {0,
                           recipe_find(one.recipe, "kept"),
                           NO_TABLE,
                           .from_map = NO_TABLE,
                           .to_map = NO_TABLE,
                           .copies = g_array_new(false, false, sizeof(column_copy))};

    /* Only the plan adds these two kinds. */
    g_array_append_vals(gather.copies, (column_copy[]){{0, 0}, {COPY_ORIGIN, 0}}, 2);
    recipe_add_step(one.recipe, (recipe_step){STEP_GATHER, .library = gather});
    recipe_add_step(one.recipe, (recipe_step){STEP_CONVERT, .library = {0, gather.to, NO_TABLE}});
    assert_operands_match(one.recipe);
}

static int region_of(const launch_list *list, const operand *one)
{
    if (one->kind != OPERAND_ADDRESS && one->kind != OPERAND_OFFSET)
        return NO_REGION;
    return one->at.table == NO_TABLE ? one->at.region : LIST_TABLE(list, one->at.table)->region;
}

/* A region is in use from the first entry that names it to the last. */
static void assert_regions_in_use_are_apart(const launch *attempt)
{
    const launch_list *list = attempt->list;
    const int count = (int)list->regions->len;
    g_autofree uint64_t *first = g_new0(uint64_t, count), *last = g_new0(uint64_t, count);
    g_autofree uint64_t *start = g_new(uint64_t, count), *end = g_new(uint64_t, count);

    for (guint e = 1; e <= list->entries->len; e++) {
        for (guint i = 0; i < ENTRY_OF(list, e - 1)->operand_count; i++) {
            int region = region_of(list, AT(list->operands, operand, ENTRY_OF(list, e - 1)->first_operand + i));
            if (region == NO_REGION)
                continue;
            first[region] = first[region] ? first[region] : e;
            last[region] = e;
        }
    }
    first[HEADER_REGION] = 0;
    last[HEADER_REGION] = UINT64_MAX;
    for (int a = 0; a < count; a++) {
        start[a] = launch_address(attempt, in_region(a, fixed(0)).at).offset;
        end[a] = start[a] + launch_amount(attempt, AT(list->regions, arena_region, a)->bytes);
        g_assert_cmpuint(start[a] % ARENA_UNIT, ==, 0);
        g_assert_cmpuint(end[a], <, attempt->arena_size);
        for (int b = 0; b < a; b++)
            g_assert_true(last[a] < first[b] || last[b] < first[a] || end[a] <= start[b] || end[b] <= start[a]);
    }
}

TEST("/launch-lists/regions-that-are-needed-together-never-overlap")
{
    SPECIMEN(recipe_everything);
    device_recipe *translated = device_recipe_new(one.recipe);

    for (int round = 0; round < 200; round++) {
        device on = {.team = 1U << g_test_rand_int_range(0, 9), .most_teams = (uint32_t)g_test_rand_int_range(1, 2000)};
        vsp_table input = {.rows = (uint32_t)g_test_rand_int_range(0, 1 << g_test_rand_int_range(1, 24))}, output = {0};
        vsp_table *tables[MOST_TABLES] = {&output, &output, &output};
        work attempt = {tables, .events = (uint32_t)g_test_rand_int_range(1, 10000)};

        tables[TABLE_OF(one.recipe, 0)->port] = &input;
        g_autoptr(launch) sized = launch_new(translated, &on, &attempt, NULL);
        g_assert_null(sized->error);
        assert_regions_in_use_are_apart(sized);
    }
    device_recipe_free(translated);
}
