#include "backend/library_launches.h"

#include "backend/kernels/numbers.h"
#include "base/value.h"

enum {
    ROWS_MOVED_BY_A_THREAD = 4
};

/* The operands are the kernel's own, in its order: an address for each PLACE, and a word for each uint32_t. */
#define ADD(list, name, threads, passes, ...)                                                                          \
    (list_add_entry(list, (list_entry){ENTRY_PASSES, NULL, name, threads, passes}),                                    \
     LIST_ADD_OPERANDS(list, __VA_ARGS__))
#define LAUNCH(list, name, work, ...) ADD(list, name, (thread_count){work}, fixed(1), __VA_ARGS__)
#define PASS word_of(amount_of(OF_PASS, 0))

/* A team for each tile. */
static thread_count tiles_of(amount rows)
{
    return (thread_count){per(plus(rows, VSP_I_LEAST_TILE), VSP_I_LEAST_TILE), .together = true};
}

static thread_count movers_of(amount rows)
{
    return (thread_count){per(rows, ROWS_MOVED_BY_A_THREAD)};
}

/* Starts the entry of a kernel that has SCANNING, with that operand. */
static void add_scanning(launch_list *list, const char *name, amount rows)
{
    amount states = per(plus(rows, 2 * VSP_I_LEAST_TILE), VSP_I_LEAST_TILE);

    ADD(list, name, tiles_of(rows), amount_of(OF_SCAN_PASSES, 0), PASS,
        list_take_cleared(list, states, VSP_I_TILE_STATE_BYTES));
}

/* An address for an operand that doesn't apply, which must still be valid. */
static operand nowhere(void)
{
    return in_header(0);
}

bool library_take_on_offsets(launch_list *list, int table)
{
    bool takes = LIST_TABLE(list, table)->lacks_offsets && recipe_needs_offsets(list->recipe, table);

    LIST_TABLE(list, table)->lacks_offsets &= !takes;
    return takes;
}

/* A table that is like a condition has that many rows in each event. */
amount library_extra_rows(const launch_list *list, size_form shape)
{
    bool is_like_whole = shape.scale && !shape_has_root(list->recipe, shape);

    return plus(is_like_whole ? times(ROWS_OF(shape.table), (uint64_t)shape.scale) : fixed(0), (uint64_t)shape.extra);
}

static void add_shape(launch_list *list, int table, bool shapes, amount cleared_bytes)
{
    const recipe_table *made = TABLE_OF(list->recipe, table);
    size_form shape = shapes ? recipe_shape_from_root(list->recipe, table) : (size_form){NO_TABLE};
    bool has_root = shape_has_root(list->recipe, shape);
    operand words = {OPERAND_WIDE, .value = per(plus(cleared_bytes, 3), 4)};

    LAUNCH(list, "shape", cleared_bytes.of == OF_NOTHING ? plus(EVENTS, 1) : words.value, word(shapes),
           list_offsets(list, table), word(made->whole), has_root ? list_offsets(list, shape.table) : nowhere(),
           word(has_root ? (uint32_t)shape.scale : 0), word_of(library_extra_rows(list, shape)), list_start(table),
           words);
}

void library_require_offsets(launch_list *list, int table)
{
    if (table != NO_TABLE && library_take_on_offsets(list, table))
        add_shape(list, table, true, fixed(0));
}

void library_zero(launch_list *list, int table)
{
    add_shape(list, table, library_take_on_offsets(list, table),
              times(amount_of(OF_CAPACITY, table), list_layout(list, table)->row_bytes));
}

void library_check_rounds(launch_list *list, operand stamps)
{
    list_add_entry(list, (list_entry){ENTRY_LAUNCH, NULL, "check_rounds", {fixed(1)}});
    LIST_ADD_OPERANDS(list, stamps, PASS);
}

/* The columns that go from one table into another, in groups of as many as one launch takes. */
typedef struct {
    int from, to;
    GPtrArray *groups;
} moves;

static void moves_clear(moves *self)
{
    g_ptr_array_unref(self->groups);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(moves, moves_clear)

static void add_group(launch_list *list, moves *self)
{
    vsp_i_columns *group = list_keep(list, g_new0(vsp_i_columns, 1));

    group->row_bytes = list_layout(list, self->to)->row_bytes;
    g_ptr_array_add(self->groups, group);
}

/* It has one group, which is empty. */
static moves moves_new(launch_list *list, int from, int to)
{
    moves self = {from, to, g_ptr_array_new()};

    add_group(list, &self);
    return self;
}

/* A column that the job has omitted is moved only for the sake of later steps. */
static void add_move(launch_list *list, const recipe_step *step, moves *self, column_copy copy)
{
    const layout *to = list_layout(list, self->to);
    uint32_t width = to->widths[copy.to], size = MIN(width & -width, sizeof(uint64_t));

    if (copy.to >= to->schema.count && !recipe_uses_later(list->recipe, step, self->to))
        return;
    if (((vsp_i_columns *)self->groups->pdata[self->groups->len - 1])->count == VSP_I_MOST_MOVED)
        add_group(list, self);

    vsp_i_columns *group = self->groups->pdata[self->groups->len - 1];
    group->has_origins |= copy.from < 0;
    group->each[group->count++] = copy.from < 0 ? (vsp_i_column){0, to->before[copy.to], 0, width / sizeof(uint32_t)}
                                                : (vsp_i_column){list_layout(list, self->from)->before[copy.from],
                                                                 to->before[copy.to], size, width / size};
}

static moves copies_of(launch_list *list, const recipe_step *step)
{
    moves self = moves_new(list, step->library.from, step->library.to);

    for (guint i = 0; i < step->library.copies->len; i++)
        add_move(list, step, &self, *AT(step->library.copies, column_copy, i));
    return self;
}

/* The operands of MOVING. */
static void add_moving(launch_list *list, const moves *self, guint group)
{
    LIST_ADD_OPERANDS(list, list_start(self->from), word_of(amount_of(OF_CAPACITY, self->from)), list_start(self->to),
                      word_of(amount_of(OF_SET_CAPACITY, self->to)), in_header(header_table(self->to, TABLE_EMITTED)),
                      (operand){OPERAND_COLUMNS, .columns = self->groups->pdata[group]});
}

/* A column on the device. */
typedef struct {
    operand start;
    uint32_t type;
    int table; /* whose rows it has, or NO_TABLE for one value an event */
} values;

static amount bound_of(values self)
{
    return self.table == NO_TABLE ? EVENTS : ROWS_OF(self.table);
}

static void compact(launch_list *list, uint32_t rule, values from, amount keeps_starts, operand starts, const moves *to)
{
    for (guint i = 0; i < to->groups->len; i++) {
        add_scanning(list, "compact", bound_of(from));
        LIST_ADD_OPERANDS(list, word(rule), from.start, word(from.type), word(from.table != NO_TABLE),
                          from.table == NO_TABLE ? nowhere() : list_offsets(list, from.table), word_of(ROWS_OF(to->to)),
                          word_of(keeps_starts), starts);
        add_moving(list, to, i);
    }
}

/* Only scans the counts and writes the new table's offsets. Returns where each count's rows start, and then their end.
 */
static operand place_counts(launch_list *list, values counts, int to)
{
    g_auto(moves) none = moves_new(list, to, to);
    operand starts = list_take(list, plus(bound_of(counts), 1), sizeof(uint32_t));

    compact(list, VSP_I_BY_COUNT, counts, fixed(1), starts, &none);
    return starts;
}

/* The operands of SORTING, and where sort_tiles() and sort_finish() take or leave more than that. */
typedef struct {
    operand segments, offsets, keys, order, goes_on;
    amount rows;
    operand bins, sources, sorted_keys;
    bool binning, has_sources, shapes;
} sorter;

static sorter sorter_new(launch_list *list, operand segments, operand offsets, amount rows)
{
    sorter self = {segments, offsets, .rows = rows, .bins = nowhere(), .sources = nowhere(), .sorted_keys = nowhere()};

    self.keys = list_take(list, rows, 2 * sizeof(uint64_t));
    self.order = list_take(list, rows, 2 * sizeof(uint32_t));
    self.goes_on = list_take_cleared(list, fixed(VSP_I_MOST_PASSES + 1), sizeof(uint32_t));
    return self;
}

static void add_sorting(launch_list *list, const char *name, thread_count threads, amount passes, const sorter *self)
{
    ADD(list, name, threads, passes, self->segments, self->offsets, self->keys, self->order, word_of(self->rows),
        self->goes_on);
}

static void sort(launch_list *list, const sorter *self, operand keys, uint32_t type, const moves *to)
{
    amount passes = amount_of(OF_LEARNED, to->to);

    add_sorting(list, "sort_tiles", tiles_of(self->rows), fixed(1), self);
    LIST_ADD_OPERANDS(list, keys, word(type), word(self->binning), self->bins, word(self->has_sources), self->sources);
    add_sorting(list, "sort_pass", tiles_of(self->rows), passes, self);
    LIST_ADD_OPERANDS(list, PASS);
    for (guint i = 0; i < to->groups->len; i++) {
        add_sorting(list, "sort_finish", movers_of(self->rows), fixed(1), self);
        LIST_ADD_OPERANDS(list, word_of(passes), in_header(header_table(to->to, TABLE_LEARNED)), word(self->binning),
                          self->sorted_keys, word(self->shapes));
        add_moving(list, to, i);
    }
}

static void sort_arrivals(launch_list *list, const emitted_rows *from, operand starts, const moves *to)
{
    int over = TABLE_OF(list->recipe, from->table)->over;
    sorter rows = sorter_new(list, over == NO_TABLE ? in_header(VSP_I_EVENTS) : list_row_count(list, over), starts,
                             ROWS_OF(from->table));
    /* The halves that sort_tiles() doesn't write. */
    operand positions = in_region(rows.keys.at.region, times(rows.rows, sizeof(uint64_t)));

    rows.sources = in_region(rows.order.at.region, times(rows.rows, sizeof(uint32_t)));
    rows.has_sources = true;
    LAUNCH(list, "list_arrivals", rows.rows, in_header(header_table(from->table, TABLE_EMITTED)), from->tags, starts,
           positions, rows.sources);
    sort(list, &rows, positions, VSP_UINT32, to);
}

static void place_arrivals(launch_list *list, const emitted_rows *from, operand starts, const moves *to)
{
    bool are_further = from->way == EMITS_IN_PLACE;

    for (guint i = 0; i < to->groups->len; i++) {
        ADD(list, "place_arrivals", movers_of(ROWS_OF(from->table)),
            are_further ? amount_of(OF_LEARNED, from->table) : fixed(1),
            in_header(header_table(from->table, are_further ? TABLE_FURTHER : TABLE_EMITTED)),
            word_of(LIST_TABLE(list, from->collector)->in_place), from->tags, starts);
        add_moving(list, to, i);
    }
}

void library_order_emitted(launch_list *list, const recipe_step *call, const emitted_rows *from)
{
    values counts = {from->counts, VSP_UINT32, TABLE_OF(list->recipe, from->table)->over};
    g_auto(moves) to = moves_new(list, from->collector, from->table);

    for (uint32_t i = 0; i < list_layout(list, from->table)->all_columns; i++)
        add_move(list, call, &to, (column_copy){(int)i, i});
    LIST_TABLE(list, from->table)->may_be_tight = !recipe_uses_later(list->recipe, call, from->table);
    library_require_offsets(list, counts.table);
    if (from->way == EMITS_IN_PLACE) {
        operand starts = list_take(list, plus(from->iterations, 1), sizeof(uint32_t));
        compact(list, VSP_I_BY_COUNT, counts, amount_of(OF_LEARNED, from->table), starts, &to);
        place_arrivals(list, from, starts, &to);
    } else if (call->call.together) {
        sort_arrivals(list, from, place_counts(list, counts, from->table), &to);
    } else {
        place_arrivals(list, from, place_counts(list, counts, from->table), &to);
    }
}

static void arrange(launch_list *list, const recipe_step *whole, values from)
{
    const library_step *step = &whole->library;
    g_auto(moves) to = copies_of(list, whole);
    sorter rows = sorter_new(list, in_header(VSP_I_EVENTS), list_offsets(list, step->from), bound_of(from));

    rows.shapes = library_take_on_offsets(list, step->to);
    rows.binning = whole->kind == STEP_BIN;
    if (rows.binning) {
        rows.bins = list_offsets(list, step->bins);
        rows.sorted_keys = list_take(list, rows.rows, sizeof(uint64_t));
    }
    sort(list, &rows, from.start, from.type, &to);
    if (rows.binning)
        LAUNCH(list, "bin_ranges", ROWS_OF(step->bins), rows.bins, rows.offsets, rows.sorted_keys,
               list_column(list, step->bins, step->to_column));
}

static void pick(launch_list *list, const recipe_step *whole, values from)
{
    const library_step *step = &whole->library;
    g_auto(moves) to = copies_of(list, whole);

    compact(list, whole->kind == STEP_GROUP ? VSP_I_BY_KEY : VSP_I_BY_FLAG, from, fixed(0), nowhere(), &to);
    for (guint i = 0; i < step->copies->len; i++) {
        const column_copy *copy = AT(step->copies, column_copy, i);
        if (copy->from == COPY_RANGE)
            LAUNCH(list, "close_ranges", ROWS_OF(step->to), list_offsets(list, step->to),
                   list_offsets(list, step->from), list_column(list, step->to, copy->to));
    }
}

static void gather(launch_list *list, const recipe_step *whole)
{
    const library_step *step = &whole->library;
    bool ranged = step->bins != NO_TABLE, mapped = step->from_map != NO_TABLE, wanted = step->to_map != NO_TABLE;
    operand firsts = list_take(list, EVENTS, sizeof(uint32_t));
    values counts = {list_take(list, EVENTS, sizeof(uint32_t)), VSP_UINT32, NO_TABLE};
    g_auto(moves) to = copies_of(list, whole);

    LIST_TABLE(list, step->to)->may_be_tight = !recipe_uses_later(list->recipe, whole, step->to);
    LAUNCH(list, "find_origins", EVENTS, list_offsets(list, step->from), word_of(amount_of(OF_OWN_EVENTS, step->from)),
           word(mapped), mapped ? list_column(list, step->from_map, MAP_EVENT) : nowhere(), word(wanted),
           wanted ? list_column(list, step->to_map, ranged ? MAP_PARENT : MAP_EVENT) : nowhere(), word(ranged),
           ranged ? list_column(list, step->bins, step->from_column) : nowhere(), firsts, counts.start,
           in_header(header_table(step->to, TABLE_EMITTED)));

    operand starts = place_counts(list, counts, step->to);
    for (guint i = 0; i < to.groups->len; i++) {
        ADD(list, "take_origins", movers_of(ROWS_OF(step->to)), fixed(1), starts, firsts);
        add_moving(list, &to, i);
    }
}

/* `limb` is VSP_NONE for integers. */
static void scan(launch_list *list, values from, uint32_t limb, operand tops, values to, bool totals)
{
    bool shapes = to.table != NO_TABLE && library_take_on_offsets(list, to.table);

    add_scanning(list, "scan", bound_of(from));
    LIST_ADD_OPERANDS(list, list_offsets(list, from.table), from.start, word(from.type), word(limb), tops, to.start,
                      word(to.type), word(totals), word(shapes), shapes ? list_offsets(list, to.table) : nowhere(),
                      word(list->recipe->tolerant), in_region(HEADER_REGION, fixed(header_marks(list->recipe))));
}

static void sum_reals(launch_list *list, values from, values to)
{
    operand tops = list_take_cleared(list, EVENTS, 2 * sizeof(uint32_t));
    operand limbs = list_take(list, EVENTS, VSP_I_LIMBS * sizeof(int64_t));

    LAUNCH(list, "sum_tops", bound_of(from), list_offsets(list, from.table), from.start, word(from.type), tops);
    for (uint32_t limb = 0; limb < VSP_I_LIMBS; limb++) {
        operand sums = in_region(limbs.at.region, times(EVENTS, sizeof(int64_t) * limb));
        scan(list, from, limb, tops, (values){sums, VSP_INT64, NO_TABLE}, true);
    }

    bool shapes = library_take_on_offsets(list, to.table);
    LAUNCH(list, "sum_reals", EVENTS, limbs, word(from.type), tops, to.start, word(shapes),
           list_offsets(list, to.table));
}

static void convert(launch_list *list, const library_step *step, values from)
{
    bool has_rests = list_layout(list, step->to)->all_columns > 1;

    LAUNCH(list, "to_doubles", bound_of(from), list_offsets(list, step->from), from.start, word(from.type),
           word(list_layout(list, step->from)->widths[step->from_column]), word(step->element), word(step->elements),
           word(step->place), word(TABLE_OF(list->recipe, step->to)->scale), list_column(list, step->to, 0),
           list_column(list, step->to, has_rests), word(has_rests), in_header(header_table(step->to, TABLE_ROUNDED)));
}

static values column_of(const launch_list *list, int table, uint32_t column)
{
    return (values){list_column(list, table, column), list_layout(list, table)->columns[column].type, table};
}

static void add_step_on_column(launch_list *list, const recipe_step *whole)
{
    const library_step *step = &whole->library;
    values from = column_of(list, step->from, step->from_column);

    if (whole->kind == STEP_CONVERT)
        convert(list, step, from);
    else if (whole->kind == STEP_COMPACT || whole->kind == STEP_GROUP)
        pick(list, whole, from);
    else if (whole->kind == STEP_SORT || whole->kind == STEP_BIN)
        arrange(list, whole, from);
    else if (type_is_real(from.type))
        sum_reals(list, from, column_of(list, step->to, step->to_column));
    else
        scan(list, from, VSP_NONE, nowhere(), column_of(list, step->to, step->to_column), whole->kind == STEP_SUM);
}

/* Whether all that the step does is to fill a table which the job has omitted. */
static bool is_idle(const recipe *steps, const recipe_step *step)
{
    return (step->kind == STEP_SORT || step->kind == STEP_COMPACT || step->kind == STEP_GROUP) &&
           TABLE_OF(steps, step->library.to)->port == NO_PORT && !recipe_uses_later(steps, step, step->library.to);
}

void library_add_step(launch_list *list, const recipe_step *step)
{
    if (is_idle(list->recipe, step))
        return;
    if (step->effects & EMITS)
        list_take_table(list, step->library.to);
    library_require_offsets(list, step->library.from);
    library_require_offsets(list, step->library.bins);

    int in_use = list->top;
    if (step->kind == STEP_GATHER)
        gather(list, step);
    else
        add_step_on_column(list, step);
    list->top = in_use;
}
