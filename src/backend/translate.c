/* Turning a recipe's steps into the launches that do them. */
#include "backend/library_launches.h"

static void add_table_operands(launch_list *list, int table)
{
    LIST_ADD_OPERANDS(list, list_start(table), word_of(amount_of(OF_CAPACITY, table)));
}

static emitted_rows begin_emitting(launch_list *list, const recipe_step *step, int table, thread_count threads)
{
    int over = TABLE_OF(list->recipe, table)->over;
    emitted_rows to = {table,        (int)list->tables->len, emit_way_of(list->recipe, step, table),
                       in_header(0), in_header(0),           over == NO_TABLE ? EVENTS : ROWS_OF(over)};
    list_table collector = {table, NO_REGION, NO_REGION, true, fixed(0), ROWS_OF(table), threads};

    if (to.way == EMITS_IN_PLACE) {
        collector.in_place = to.iterations;
        collector.room = amount_of(OF_FURTHER_ROOM, table);
    }
    g_array_append_val(list->tables, collector);
    list_take_table(list, to.collector);
    if (to.way != EMITS_UNORDERED) {
        to.counts = list_take_cleared(list, to.iterations, sizeof(uint32_t));
        to.tags = list_take(list, collector.room, VSP_I_TAG_WORDS * sizeof(uint32_t));
    }
    return to;
}

/* A repeated call may not run at all, so it can't be left to write offsets. */
static void add_shape_operands(launch_list *list, const recipe_step *step, int table)
{
    size_form shape = recipe_shape_from_root(list->recipe, table);
    bool has_root = shape_has_root(list->recipe, shape);

    if (has_root)
        LIST_ADD_OPERANDS(list, list_offsets(list, shape.table));
    if (!shape_is_plain(list->recipe, shape))
        LIST_ADD_OPERANDS(list, word(has_root ? (uint32_t)shape.scale : 0), word_of(library_extra_rows(list, shape)));
    if (recipe_needs_offsets(list->recipe, table)) {
        bool writes = !(step->effects & REPEATS) && library_take_on_offsets(list, table);
        LIST_ADD_OPERANDS(list, word(writes));
    }
}

/* In the order of the parameters that generate.c gives the kernel. */
static void add_call_operands(launch_list *list, const recipe_step *step, const emitted_rows *emitted)
{
    for (guint i = 0; i < step->call.arguments->len; i++) {
        const argument *given = ARGUMENT_OF(step->call.arguments, i);
        if (given->item->kind == VSP_ITEM_EMITTED) {
            add_table_operands(list, emitted->collector);
            LIST_ADD_OPERANDS(list, offset_of(emitted->counts), offset_of(emitted->tags), word_of(emitted->iterations),
                              word_of(LIST_TABLE(list, emitted->collector)->room));
            emitted++;
            continue;
        }
        for (int table = given->table; table < given->table + (int)given->count; table++) {
            add_table_operands(list, table);
            if (TABLE_OF(list->recipe, table)->shaped)
                add_shape_operands(list, step, table);
            if (TABLE_OF(list->recipe, table)->above)
                add_table_operands(list, list->recipe->map);
        }
    }
}

/* `stamps` tell which events take part in a round. Outside a repeat they aren't looked at. */
static void add_call(launch_list *list, const recipe_step *step, operand stamps)
{
    const call_step *call = &step->call;
    thread_count threads = {amount_of(OF_LONGEST_LOOP, (int)(step - STEP_OF(list->recipe, 0))), call->team,
                            call->together};
    g_autofree emitted_rows *emitted = g_new0(emitted_rows, call->arguments->len + 1);
    g_autofree char *name = generate_entry_name(list->recipe, step);
    guint count = 0;

    for (guint i = 0; i < call->arguments->len; i++) {
        if (ARGUMENT_OF(call->arguments, i)->item->kind == VSP_ITEM_EMITTED)
            list_take_table(list, emitted[count++].table = ARGUMENT_OF(call->arguments, i)->table);
    }

    int in_use = list->top;
    for (guint i = 0; i < count; i++)
        emitted[i] = begin_emitting(list, step, emitted[i].table, threads);
    list_add_entry(list, (list_entry){ENTRY_LAUNCH, step, g_intern_string(name), threads});
    LIST_ADD_OPERANDS(list, word_of(step->effects & REPEATS ? amount_of(OF_PASS, 0) : fixed(0)), offset_of(stamps));
    add_call_operands(list, step, emitted);
    for (guint i = 0; i < count; i++) {
        if (emitted[i].way != EMITS_UNORDERED)
            library_order_emitted(list, step, &emitted[i]);
    }
    list->top = in_use;
}

/* A repeated call makes no table, so each is one entry. */
static void add_repeat(launch_list *list, const recipe_step *step)
{
    operand stamps = list_take_cleared(list, plus(EVENTS, 1), 2 * sizeof(uint32_t));

    list_add_entry(list, (list_entry){ENTRY_ROUNDS, step});
    for (uint32_t i = 1; i <= step->repeat.length; i++)
        add_call(list, step + i, stamps);
    library_check_rounds(list, stamps);
}

static void require_all_offsets(launch_list *list)
{
    for (int i = 0; i < (int)list->recipe->tables->len; i++)
        library_require_offsets(list, i);
}

static void add_native(launch_list *list, const recipe_step *step)
{
    for (int i = 0; step->kind == STEP_NATIVE && i < (int)list->recipe->tables->len; i++) {
        if (TABLE_OF(list->recipe, i)->made && !TABLE_OF(list->recipe, i)->shaped)
            list_take_table(list, i);
    }
    require_all_offsets(list);
    list_add_entry(list, (list_entry){step->kind == STEP_NATIVE ? ENTRY_NATIVE : ENTRY_CODELET, step});
}

/* Whether a STEP_ZERO has nothing to do: its table has no rows, or is new scratch, which can start as zeros. */
static bool is_clear_already(const recipe *steps, const recipe_step *step)
{
    const recipe_table *table = TABLE_OF(steps, step->table);

    return (table->shaped && !table->scale && !table->extra) ||
           (table->port == NO_PORT && step[-1].kind == STEP_SHAPE && step[-1].table == step->table);
}

static void add_shape(launch_list *list, const recipe_step *step)
{
    const recipe *steps = list->recipe;
    const recipe_step *next = step + 1;
    list_table *table = LIST_TABLE(list, step->table);

    table->lacks_offsets = true;
    if (TABLE_OF(steps, step->table)->port == NO_PORT && next < STEP_OF(steps, STEP_COUNT(steps)) &&
        next->kind == STEP_ZERO && next->table == step->table)
        table->region = list_take_cleared(list, amount_of(OF_BYTES, step->table), 1).at.region;
    else
        list_take_table(list, step->table);
}

static void add_step(launch_list *list, const recipe_step *step)
{
    switch (step->kind) {
    case STEP_SHAPE:
        add_shape(list, step);
        break;
    case STEP_ZERO:
        if (!is_clear_already(list->recipe, step))
            library_zero(list, step->table);
        break;
    case STEP_CALL:
        add_call(list, step, in_header(0));
        break;
    case STEP_REPEAT:
        add_repeat(list, step);
        break;
    case STEP_SCAN:
    case STEP_SUM:
    case STEP_COMPACT:
    case STEP_GROUP:
    case STEP_SORT:
    case STEP_BIN:
    case STEP_CONVERT:
    case STEP_GATHER:
        library_add_step(list, step);
        break;
    case STEP_NATIVE:
    case STEP_CODELET:
        add_native(list, step);
        break;
    case STEP_HOST:
        /* The plan gives no device such a recipe. */
        break;
    }
}

launch_list *translate_recipe(const recipe *steps)
{
    launch_list *list = launch_list_new(steps);

    list_take_in(list, ZONE_STATUS, plus(times(EVENTS, steps->tolerant ? sizeof(uint32_t) : 0), header_marks(steps)),
                 1);
    for (int i = 0; i < (int)steps->tables->len && recipe_has_calls(steps); i++) {
        if (recipe_table_is_part(TABLE_OF(steps, i)))
            LIST_TABLE(list, i)->spills =
                list_take_in(list, ZONE_STATUS, amount_of(OF_SPILL_ROOM, i), sizeof(listed_spill)).at.region;
    }
    for (guint i = 0; i < STEP_COUNT(steps); i++) {
        const recipe_step *step = STEP_OF(steps, i);
        add_step(list, step);
        i += step->kind == STEP_REPEAT ? step->repeat.length : 0;
    }
    require_all_offsets(list);
    return list;
}
