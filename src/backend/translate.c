/* Turning a recipe's steps into the launches that do them. */
#include "backend/generate.h"
#include "backend/library_launches.h"

static void add_table_operands(launch_list *list, int table)
{
    LIST_ADD_OPERANDS(list, list_start(table), word_of(amount_of(OF_CAPACITY, table)));
}

static emitted_rows begin_emitting(launch_list *list, int table, thread_count threads)
{
    int over = TABLE_OF(list->recipe, table)->over;
    emitted_rows to = {table, (int)list->tables->len, .iterations = over == NO_TABLE ? EVENTS : ROWS_OF(over)};

    g_array_append_vals(list->tables, &(list_table){table, NO_REGION, NO_REGION, true, threads}, 1);
    list_take_table(list, to.collector);
    to.counts = list_take_cleared(list, to.iterations, sizeof(uint32_t));
    to.tags = list_take(list, ROWS_OF(table), 3 * sizeof(uint32_t));
    return to;
}

/* In the order of the parameters that generate.c gives the kernel. */
static void add_call_operands(launch_list *list, const call_step *call, const emitted_rows *emitted)
{
    for (guint i = 0; i < call->arguments->len; i++) {
        const argument *given = ARGUMENT_OF(call->arguments, i);
        if (given->item->kind == VSP_ITEM_EMITTED) {
            add_table_operands(list, emitted->collector);
            LIST_ADD_OPERANDS(list, offset_of(emitted->counts), offset_of(emitted->tags),
                              word_of(ROWS_OF(emitted->table)), word_of(emitted->iterations));
            emitted++;
            continue;
        }
        for (uint32_t k = 0; k < given->count; k++)
            add_table_operands(list, given->table + (int)k);
        if (given->count && TABLE_OF(list->recipe, given->table)->above)
            add_table_operands(list, list->recipe->map);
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
        emitted[i] = begin_emitting(list, emitted[i].table, threads);
    list_add_entry(list, (list_entry){ENTRY_LAUNCH, step, g_intern_string(name), threads});
    LIST_ADD_OPERANDS(list, word_of(step->effects & REPEATS ? amount_of(OF_PASS, 0) : fixed(0)), offset_of(stamps));
    add_call_operands(list, call, emitted);
    for (guint i = 0; i < count; i++)
        library_order_emitted(list, &emitted[i], call->together);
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

static void add_native(launch_list *list, const recipe_step *step)
{
    for (int i = 0; i < (int)list->recipe->tables->len; i++) {
        if (TABLE_OF(list->recipe, i)->made && !TABLE_OF(list->recipe, i)->shaped)
            list_take_table(list, i);
    }
    list_add_entry(list, (list_entry){ENTRY_NATIVE, step});
}

static void add_step(launch_list *list, const recipe_step *step)
{
    switch (step->kind) {
    case STEP_SHAPE:
        library_shape(list, step->table);
        break;
    case STEP_ZERO:
        library_zero(list, list_start(step->table),
                     times(amount_of(OF_CAPACITY, step->table), list_layout(list, step->table)->row_bytes));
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
        add_native(list, step);
        break;
    case STEP_CODELET:
        list_add_entry(list, (list_entry){ENTRY_CODELET, step});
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
    return list;
}
