#include "backend/library_launches.h"

#include "backend/generate.h"
#include "backend/kernels/numbers.h"
#include "base/value.h"

enum {
    ROWS_OF_A_SCANNING_THREAD = 8
};

/* The operands are the kernel's own, in its order: an address for each PLACE, and a word for each uint32_t. */
#define ADD(list, kind, name, work, ...)                                                                               \
    (list_add_entry(list, (list_entry){kind, NULL, name, {work}}), LIST_ADD_OPERANDS(list, __VA_ARGS__))
#define LAUNCH(list, name, work, ...) ADD(list, ENTRY_LAUNCH, name, work, __VA_ARGS__)

void library_shape(launch_list *list, int table)
{
    const recipe_table *made = TABLE_OF(list->recipe, table);
    bool is_like_whole = made->like != NO_TABLE && TABLE_OF(list->recipe, made->like)->whole;
    bool follows = made->like != NO_TABLE && !is_like_whole;
    amount events = made->whole ? fixed(1) : EVENTS;
    /* A table that is like a condition has that many rows in each event. */
    amount extra = plus(is_like_whole ? times(ROWS_OF(made->like), made->scale) : fixed(0), made->extra);

    list_take_table(list, table);
    LAUNCH(list, "shape", plus(events, 1), word_of(events), list_offsets(list, table),
           list_offsets(list, follows ? made->like : table), word(follows ? made->scale : 0), word_of(extra));
}

void library_zero(launch_list *list, operand start, amount bytes)
{
    operand words = {OPERAND_WIDE, .value = per(plus(bytes, 3), 4)};

    LAUNCH(list, "zero", words.value, start, words);
}

void library_check_rounds(launch_list *list, operand stamps)
{
    LAUNCH(list, "check_rounds", fixed(1), stamps, word_of(amount_of(OF_PASS, 0)));
}

/* An array on the device. */
typedef struct {
    operand start;
    operand count; /* where the device has its true length */
    uint32_t type;
    amount bound; /* on that length */
} values;

/* Returns the exclusive sums, of `size` bytes each, with the total after them. */
static operand scan(launch_list *list, values from, uint32_t size)
{
    operand totals = list_take(list, amount_of(OF_MOST_TEAMS, 0), sizeof(uint64_t));
    operand sums = list_take(list, plus(from.bound, 1), size);
    amount threads = per(from.bound, ROWS_OF_A_SCANNING_THREAD);

    LAUNCH(list, "scan_totals", threads, from.start, word(from.type), from.count, totals);
    LAUNCH(list, "scan_within", threads, from.start, word(from.type), from.count, totals, sums, word(size));
    return sums;
}

static void sum_integers(launch_list *list, const library_step *step, bool scanning, values from)
{
    const layout *to = list_layout(list, step->to);
    operand sums = scan(list, from, 8), uppers = sums;

    if (vsp_i_is_wide_integer(from.type))
        uppers = scan(list, (values){from.start, from.count, VSP_I_UPPER_HALF + from.type, from.bound}, 8);
    LAUNCH(list, "sum_integers", ROWS_OF(step->to), list_offsets(list, step->from), sums, uppers, word(from.type),
           list_column(list, step->to, step->to_column), word(to->columns[step->to_column].type),
           word(to->widths[step->to_column]), word(scanning), word(list->recipe->tolerant),
           in_region(HEADER_REGION, fixed(header_marks(list->recipe))));
}

static void sum_reals(launch_list *list, const library_step *step, values from)
{
    operand offsets = list_offsets(list, step->from), type = word(from.type);
    operand tops = list_take(list, EVENTS, 2 * sizeof(uint32_t));
    operand limbs = list_take(list, EVENTS, VSP_I_LIMBS * sizeof(int64_t));
    values terms = {list_take(list, from.bound, sizeof(int64_t)), from.count, VSP_INT64, from.bound};
    int in_use = list->top;

    library_zero(list, tops, times(EVENTS, 2 * sizeof(uint32_t)));
    LAUNCH(list, "sum_tops", from.bound, offsets, from.start, type, tops);
    for (uint32_t limb = 0; limb < VSP_I_LIMBS; limb++) {
        list->top = in_use;
        LAUNCH(list, "sum_limbs", from.bound, offsets, from.start, type, tops, word(limb), terms.start);

        operand sums = scan(list, terms, 8);
        LAUNCH(list, "sum_one_limb", EVENTS, offsets, sums,
               in_region(limbs.at.region, times(EVENTS, sizeof(int64_t) * limb)));
    }
    LAUNCH(list, "sum_reals", EVENTS, limbs, type, tops, list_column(list, step->to, step->to_column));
}

typedef struct {
    operand order, keys, segments, longest;
    amount bound;
} sorter;

/* `longest` is the word of the header that gets the length of the longest segment. */
static sorter sorter_new(launch_list *list, amount bound, size_t longest)
{
    sorter result = {.longest = in_header(longest), .bound = bound};

    result.order = list_take(list, bound, 2 * sizeof(uint32_t));
    result.keys = list_take(list, bound, 2 * sizeof(uint64_t));
    result.segments = list_take(list, bound, sizeof(uint32_t));
    return result;
}

static void sort(launch_list *list, sorter rows, operand count, operand offsets)
{
    ADD(list, ENTRY_MERGE, "sort_pass", rows.bound, count, offsets, rows.order, rows.keys, rows.segments, rows.longest,
        word_of(rows.bound), word_of(amount_of(OF_PASS, 0)));
    LAUNCH(list, "sort_finish", rows.bound, count, rows.order, rows.keys, rows.longest, word_of(rows.bound));
}

static void gather(launch_list *list, int from, uint32_t from_column, int to, uint32_t to_column, operand order)
{
    static const vsp_type by_size[] = {[1] = VSP_UINT8, [2] = VSP_UINT16, [4] = VSP_UINT32, [8] = VSP_UINT64};
    const layout *columns = list_layout(list, to);
    vsp_type type = columns->columns[to_column].type;
    /* A range, or any other type of several words, is copied word by word. */
    uint32_t size = type == VSP_RANGE ? 4 : (uint32_t)MIN(vsp_type_size(type), 8);

    LAUNCH(list, "gather", ROWS_OF(to), list_offsets(list, to), order, list_column(list, from, from_column),
           list_column(list, to, to_column), word(by_size[size]), word(size), word(columns->widths[to_column] / size));
}

void library_order_emitted(launch_list *list, const emitted_rows *from, bool together)
{
    int to = from->table, over = TABLE_OF(list->recipe, to)->over;
    operand count = in_header(header_table(to, TABLE_EMITTED));
    operand iterations = over == NO_TABLE ? in_header(VSP_I_EVENTS) : list_row_count(list, over);
    operand starts = scan(list, (values){from->counts, iterations, VSP_UINT32, from->iterations}, 4);
    /* One thread's rows arrive in order. Only those of a team have to be sorted. */
    sorter rows = sorter_new(list, together ? ROWS_OF(to) : fixed(0), header_table(to, TABLE_LONGEST));

    if (!together)
        rows.order = list_take(list, ROWS_OF(to), sizeof(uint32_t));
    LAUNCH(list, "place_emitted", amount_of(OF_ROWS_OR_EVENTS, to), count, from->tags, starts, rows.order,
           word(together), rows.keys, rows.segments, rows.longest, over == NO_TABLE ? starts : list_offsets(list, over),
           word(over == NO_TABLE), list_offsets(list, to));
    if (together)
        sort(list, rows, count, starts);
    for (uint32_t i = 0; i < list_layout(list, to)->all_columns; i++)
        gather(list, from->collector, i, to, i, rows.order);
}

/* This and the next two return the row that each row of the result comes from. */
static operand pick(launch_list *list, const library_step *step, bool grouping, values from)
{
    operand offsets = list_offsets(list, step->from), order = list_take(list, from.bound, sizeof(uint32_t));
    values marks = {list_take(list, from.bound, 1), from.count, VSP_UINT8, from.bound};

    LAUNCH(list, "mark", from.bound, offsets, from.start, word(from.type), word(grouping), marks.start);

    operand starts = scan(list, marks, 4);
    LAUNCH(list, "pick", amount_of(OF_ROWS_OR_EVENTS, step->from), offsets, starts, order, list_offsets(list, step->to),
           in_header(header_table(step->to, TABLE_EMITTED)));
    return order;
}

static operand arrange(launch_list *list, const recipe_step *whole, values from)
{
    const library_step *step = &whole->library;
    bool binning = whole->kind == STEP_BIN;
    operand offsets = list_offsets(list, step->from), bin_offsets = binning ? list_offsets(list, step->bins) : offsets;
    sorter rows = sorter_new(list, from.bound, header_step(list->recipe, whole));

    LAUNCH(list, "sort_keys", from.bound, offsets, from.start, word(from.type), word(binning), bin_offsets, rows.order,
           rows.keys, rows.segments, rows.longest);
    sort(list, rows, from.count, offsets);
    if (binning)
        LAUNCH(list, "bin_ranges", ROWS_OF(step->bins), bin_offsets, offsets, rows.keys,
               list_column(list, step->bins, step->to_column));
    return rows.order;
}

static operand find_origins(launch_list *list, const library_step *step)
{
    bool ranged = step->bins != NO_TABLE, mapped = step->from_map != NO_TABLE, wanted = step->to_map != NO_TABLE;
    operand firsts = list_take(list, EVENTS, sizeof(uint32_t));
    operand counts = list_take(list, EVENTS, sizeof(uint32_t));
    operand order = list_take(list, ROWS_OF(step->to), sizeof(uint32_t));

    /* An address that doesn't apply must still be valid, so `firsts` stands in. */
    LAUNCH(list, "find_origins", EVENTS, list_offsets(list, step->from), word_of(amount_of(OF_OWN_EVENTS, step->from)),
           word(mapped), mapped ? list_column(list, step->from_map, MAP_EVENT) : firsts, word(wanted),
           wanted ? list_column(list, step->to_map, ranged ? MAP_PARENT : MAP_EVENT) : firsts, word(ranged),
           ranged ? list_column(list, step->bins, step->from_column) : firsts, firsts, counts);

    operand starts = scan(list, (values){counts, in_header(VSP_I_EVENTS), VSP_UINT32, EVENTS}, 8);
    LAUNCH(list, "place_origins", plus(EVENTS, 1), starts, word_of(ROWS_OF(step->to)),
           in_header(header_table(step->to, TABLE_EMITTED)), list_offsets(list, step->to));
    LAUNCH(list, "order_origins", ROWS_OF(step->to), list_offsets(list, step->to), firsts, order);
    return order;
}

static void copy_columns(launch_list *list, const library_step *step, operand order)
{
    for (guint i = 0; i < step->copies->len; i++) {
        column_copy copy = *AT(step->copies, column_copy, i);
        if (copy.from >= 0)
            gather(list, step->from, (uint32_t)copy.from, step->to, copy.to, order);
        else
            LAUNCH(list, "origins", ROWS_OF(step->to), list_offsets(list, step->to), order,
                   list_offsets(list, step->from), list_column(list, step->to, copy.to), word(copy.from == COPY_RANGE));
    }
}

static void convert(launch_list *list, const library_step *step, values from)
{
    bool has_rests = list_layout(list, step->to)->all_columns > 1;

    LAUNCH(list, "to_doubles", from.bound, list_offsets(list, step->from), from.start, word(from.type),
           word(list_layout(list, step->from)->widths[step->from_column]), word(step->element),
           list_column(list, step->to, 0), list_column(list, step->to, has_rests), word(has_rests),
           in_header(header_table(step->to, TABLE_ROUNDED)));
}

static void add_step_on_column(launch_list *list, const recipe_step *whole)
{
    const library_step *step = &whole->library;
    values from = {list_column(list, step->from, step->from_column), list_row_count(list, step->from),
                   list_layout(list, step->from)->columns[step->from_column].type, ROWS_OF(step->from)};

    if (whole->kind == STEP_CONVERT)
        convert(list, step, from);
    else if (whole->kind == STEP_COMPACT || whole->kind == STEP_GROUP)
        copy_columns(list, step, pick(list, step, whole->kind == STEP_GROUP, from));
    else if (whole->kind == STEP_SORT || whole->kind == STEP_BIN)
        copy_columns(list, step, arrange(list, whole, from));
    else if (type_is_real(from.type))
        sum_reals(list, step, from);
    else
        sum_integers(list, step, whole->kind == STEP_SCAN, from);
}

void library_add_step(launch_list *list, const recipe_step *step)
{
    if (step->effects & EMITS)
        list_take_table(list, step->library.to);

    int in_use = list->top;
    if (step->kind == STEP_GATHER)
        copy_columns(list, &step->library, find_origins(list, &step->library));
    else
        add_step_on_column(list, step);
    list->top = in_use;
}
