#include "backend/cpu/task.h"

#include <vesper/define.h>

#include "table/part.h"

enum {
    ALIGNMENT = 64,
    MOST_EMPTY_EVENTS = 1 << 20
};

struct temporary {
    block memory;
    temporary *next;
};

typedef struct {
    vsp_emitter emitter;
    cpu_task *task;
    const argument *argument;
    any_view *view;
} emitting;

typedef struct {
    vsp_table table;
    replica replica;
} scratch_table;

/* An index into vsp_step's `run`. VESPER_VECTORS can lower it. */
static int vector_level(void)
{
    static atomic_int known = -1;

    if (known >= 0)
        return known;
    int level = 0;
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi2"))
        level = __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") &&
                        __builtin_cpu_supports("avx512vl")
                    ? 2
                    : 1;
#endif
    const char *most = g_getenv("VESPER_VECTORS");
    if (most && !g_ascii_strcasecmp(most, "avx2"))
        level = MIN(level, 1);
    if (most && !g_ascii_strcasecmp(most, "baseline"))
        level = 0;
    known = level;
    return level;
}

void (*cpu_entry_point(const vsp_step *code))(vsp_call *call)
{
    int level = vector_level();

    while (!code->run[level])
        level--;
    return code->run[level];
}

const char *cpu_vectors(void)
{
    static const char *const names[] = {"baseline", "AVX2", "AVX-512"};

    return names[vector_level()];
}

void vsp_i_fail(vsp_call *call, uint32_t event, const char *format, ...)
{
    work *attempt = ((cpu_task *)call)->work;
    va_list arguments;

    va_start(arguments, format);
    g_autofree char *message = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    event = attempt->at_start + MIN(event, call->events - 1);
    work_fail(attempt, event, g_str_equal(format, "%s") ? message : format, message);
    call->failed |= attempt->error != NULL;
}

void vsp_call_fail_batch(vsp_call *call, const char *message)
{
    vsp_error_set(&((cpu_task *)call)->work->error, VSP_ERROR_FACTORY, "%s", message);
    call->failed = 1;
}

const vsp_factory_type *vsp_call_type(const vsp_call *call)
{
    return ((const cpu_task *)call)->recipe->type;
}

uint64_t vsp_call_payload(const vsp_call *call, const char *name)
{
    const cpu_task *task = (const cpu_task *)call;

    return payload_number(task->replicas[recipe_find(task->recipe, name)]->table);
}

vsp_text vsp_i_keep_text(vsp_call *call, const char *chars)
{
    cpu_task *task = (cpu_task *)call;

    for (guint i = 0; i < task->recipe->tables->len; i++) {
        const recipe_table *table = TABLE_OF(task->recipe, i);
        if (table->made && table->port != NO_PORT)
            return vsp_table_keep_text(task->replicas[i]->table, chars, strlen(chars));
    }
    return (vsp_text){""};
}

void *vsp_i_temporary(vsp_call *call, size_t size)
{
    cpu_task *task = (cpu_task *)call;
    block memory = size < SIZE_MAX / 4 ? pool_take(POOL_UNPINNED, size + ALIGNMENT) : (block){0};

    if (!memory.address) {
        g_autofree char *amount = format_bytes(size);
        vsp_error_set(&task->work->error, VSP_ERROR_SYSTEM, "there is no memory for %s of scratch.", amount);
        call->failed = 1;
        return NULL;
    }
    *(temporary *)memory.address = (temporary){memory, task->temporaries};
    task->temporaries = memory.address;
    return (char *)memory.address + ALIGNMENT;
}

void cpu_free_temporaries(cpu_task *task, const temporary *until)
{
    while (task->temporaries != until) {
        temporary last = *task->temporaries;
        task->temporaries = last.next;
        pool_give(POOL_UNPINNED, &last.memory);
    }
}

static bool out_of_memory(cpu_task *task, const replica *table, uint64_t rows)
{
    task->call.failed = 1;
    return table_out_of_memory(table->table, rows, &task->work->error);
}

bool cpu_prepare(cpu_task *task, int table, uint64_t rows)
{
    replica *self = task->replicas[table];

    if (rows > VSP_MAX_ROWS || !replica_prepare(self, task->node, self->table->fleeting ? 0 : (uint32_t)rows))
        return out_of_memory(task, self, rows);
    /* A command's table has its size already, and the program may be reading that. */
    if (self->table->rows != rows)
        self->table->rows = (uint32_t)rows;
    return true;
}

/* Lets scratch use offsets that outlast it. Where its own would lie, it has the addresses of a borrowed table. */
static bool borrow_offsets(replica *self, const uint32_t *offsets)
{
    const layout *columns = self->table->layout;
    const void **starts = (const void **)replica_own_offsets(self);

    if (columns->all_columns > columns->schema.count ||
        (columns->all_columns + 1) * sizeof *starts > self->table->events * sizeof *offsets)
        return false;
    for (uint32_t i = 0; i < columns->all_columns; i++)
        starts[i] = replica_own_column(self, i);
    starts[columns->all_columns] = offsets;
    self->borrowed = (char *const *)starts;
    return true;
}

void cpu_shape(cpu_task *task, int index)
{
    const recipe_table *table = TABLE_OF(task->recipe, index);
    const replica *like = table->like == NO_TABLE ? NULL : task->replicas[table->like];
    uint32_t events = task->replicas[index]->table->events;
    uint64_t scaled = like ? (uint64_t)table->scale * like->table->rows : 0, extra = table->extra;

    if (like && TABLE_OF(task->recipe, table->like)->whole) {
        extra = MIN(extra + scaled, UINT32_MAX);
        scaled = 0;
        like = NULL;
    }
    if (recipe_table_is_part(table))
        part_drop_spills(task->replicas[index]->table);
    if (!cpu_prepare(task, index, scaled + extra * events))
        return;

    bool one_each = like ? like->single && table->scale + extra == 1 : extra == 1;
    if (one_each && task->work->shares_offsets && replica_make_single(task->replicas[index], events))
        return;

    /* Nothing writes these, so they take no memory. */
    static uint32_t no_rows[MOST_EMPTY_EVENTS + 1];
    uint32_t *restrict offsets = cpu_offsets(task->replicas[index]), scale = table->scale;
    const uint32_t *theirs = like ? cpu_offsets(like) : NULL;
    const uint32_t *same = extra || (theirs ? scale != 1 : events > MOST_EMPTY_EVENTS) ? NULL
                           : theirs                                                    ? theirs
                                                                                       : no_rows;
    if (same) {
        if (table->port != NO_PORT || !borrow_offsets(task->replicas[index], same))
            memcpy(offsets, same, (events + (size_t)1) * sizeof *offsets);
        return;
    }
    for (size_t e = 0; e <= events; e++)
        offsets[e] = (theirs ? scale * theirs[e] : 0) + (uint32_t)(extra * e);
}

void cpu_point_columns(any_view *view, const replica *table, const argument *given, uint32_t member, uint32_t row)
{
    const vsp_schema *schema = given->item->schema;

    for (uint32_t i = 0; i < schema->count; i++) {
        view->columns[i] = replica_at(table, (size_t)table->capacity * given->before[member * schema->count + i]);
        if (row)
            view->columns[i] += row * vsp_type_size(schema->columns[i].type) * schema->columns[i].length;
    }
}

static void point_view(any_view *view, const replica *table, const argument *given, uint32_t member)
{
    view->view.offsets = cpu_offsets(table);
    cpu_point_columns(view, table, given, member, view->view.base);
}

static void make_view(const cpu_task *task, any_view *view, const argument *given, uint32_t member, uint32_t *shape)
{
    const replica *table = task->replicas[given->table + (int)member];

    view->rows = table->table->rows;
    view->view = (vsp_view){.events = table->table->events, .shape = shape};
    view->view.present = !TABLE_OF(task->recipe, given->table + (int)member)->absent;
    view->view.apart = !recipe_table_has_events(TABLE_OF(task->recipe, given->table + (int)member));
    if (shape)
        shape[0] = vsp_table_shape(table->table, shape + 1);
    if (shape && TABLE_OF(task->recipe, given->table)->keyed)
        memcpy(shape + 1, task->recipe->key, sizeof task->recipe->key);
    if (TABLE_OF(task->recipe, given->table + (int)member)->above)
        view->view.parents = cpu_column(task->replicas[task->recipe->map], MAP_PARENT);
    point_view(view, table, given, member);
}

bool vsp_i_grow(vsp_emitter *emitter, void *view, size_t rows)
{
    emitting *self = (emitting *)emitter;
    replica *table = self->task->replicas[self->argument->table];
    uint64_t needed = emitter->rows + (uint64_t)MIN(rows, UINT32_MAX);

    if (self->task->call.failed && self->task->work->failed_event == VSP_NONE)
        return false;
    if (self->task->grow_guarded)
        return self->task->grow_guarded(self->task, emitter, needed);
    if (needed > VSP_MAX_ROWS || !replica_grow(table, self->task->node, MAX(needed, 2 * (uint64_t)emitter->rows),
                                               emitter->events, emitter->rows))
        return out_of_memory(self->task, table, needed);
    emitter->capacity = MIN(table->capacity - 1, VSP_MAX_ROWS);
    emitter->offsets = cpu_offsets(table);
    point_view(self->view, table, self->argument, 0);
    point_view(view, table, self->argument, 0);
    return true;
}

/* The table still has the number of rows of the last batch in its slot, which is a fair first guess. */
static bool begin_emitting(cpu_task *task, emitting *self, const argument *given, any_view *view)
{
    replica *table = task->replicas[given->table];
    int over = TABLE_OF(task->recipe, given->table)->over;
    const uint32_t *offsets = over == NO_TABLE ? NULL : cpu_offsets(task->replicas[over]);

    if (!cpu_prepare(task, given->table, MIN(table->table->rows + (uint64_t)table->table->rows / 4, VSP_MAX_ROWS)))
        return false;
    table->table->rows = 0;
    *self = (emitting){{.capacity = MIN(table->capacity - 1, VSP_MAX_ROWS),
                        .events = task->work->events,
                        .limit = offsets ? offsets[1] : 1,
                        .over = offsets,
                        .offsets = cpu_offsets(table)},
                       task,
                       given,
                       view};
    self->emitter.offsets[0] = 0;
    make_view(task, view, given, 0, NULL);
    view->view.emitter = &self->emitter;
    return true;
}

void cpu_end_emitting(cpu_task *task, const any_view *view)
{
    const vsp_emitter *emitter = view->view.emitter;
    const emitting *self = (const emitting *)emitter;

    for (uint32_t e = emitter->event + 1; e <= emitter->events; e++)
        emitter->offsets[e] = emitter->rows;
    task->replicas[self->argument->table]->table->rows = emitter->rows;
    if (emitter->disordered && !task->call.failed) {
        task->call.failed = 1;
        vsp_error_set(&task->work->error, VSP_ERROR_FACTORY, "\"%s\" must be emitted within one loop over %s.",
                      self->argument->item->name, self->argument->item->detail);
    }
}

/* A list needs room for the views of the batch, and then for those of one event. */
size_t cpu_argument_size(const argument *given)
{
    return sizeof(emitting) + 2 * (size_t)given->count * cpu_view_size(given);
}

void *cpu_make_argument(cpu_task *task, const argument *given, char *room)
{
    const vsp_item *item = given->item;
    any_view *view = (any_view *)(room + sizeof(emitting));

    if (item->kind == VSP_ITEM_PARAM) {
        *(any_list *)room = (any_list){given->param->count, given->param->values};
        return item->flags & VSP_ITEM_IS_LIST ? room : (void *)work_values(task->work, given->param);
    }
    if (item->flags & VSP_ITEM_IS_OBJECT) {
        vsp_table *table = task->replicas[given->table]->table;
        return item->kind == VSP_ITEM_SIZED ? table_make_objects(table, (void (*)(void *))item->function)
                                            : table->objects;
    }
    if (item->kind == VSP_ITEM_STATE)
        return task->work->own;
    if (item->kind == VSP_ITEM_EMITTED)
        return begin_emitting(task, (emitting *)room, given, view) ? view : NULL;
    if (!(item->flags & VSP_ITEM_IS_LIST)) {
        G_STATIC_ASSERT(sizeof(emitting) >= (1 + VSP_MAX_RANK) * sizeof(uint32_t));
        make_view(task, view, given, 0, (uint32_t *)room);
        return view;
    }
    for (uint32_t i = 0; i < given->count; i++)
        make_view(task, (any_view *)((char *)view + i * cpu_view_size(given)), given, i, NULL);
    *(any_list *)room = (any_list){given->count, view};
    return room;
}

size_t cpu_task_room(const recipe *steps)
{
    return (steps->tables->len + 1) * (sizeof(scratch_table) + sizeof(replica *));
}

void cpu_begin(cpu_task *task, const recipe *steps, work *attempt, unsigned node, void *room)
{
    scratch_table *scratch = room;

    *task = (cpu_task){{.state = steps->state, .events = attempt->events, .at = &attempt->at},
                       steps,
                       attempt,
                       node,
                       (replica **)(scratch + steps->tables->len)};
    for (guint i = 0; i < steps->tables->len; i++) {
        const recipe_table *table = TABLE_OF(steps, i);
        if (table->port == NO_PORT) {
            scratch[i].table = (vsp_table){.layout = table->layout, .events = table->whole ? 1 : attempt->events};
            scratch[i].replica = (replica){.table = &scratch[i].table};
        }
        task->replicas[i] = table->port == NO_PORT ? &scratch[i].replica : attempt->replicas[table->port];
        if (!table->made && (task->replicas[i]->lost || !task->replicas[i]->memory.address))
            out_of_memory(task, task->replicas[i], task->replicas[i]->table->rows);
    }
}

void cpu_end(cpu_task *task)
{
    cpu_free_temporaries(task, NULL);
    for (guint i = 0; i < task->recipe->tables->len; i++) {
        if (TABLE_OF(task->recipe, i)->port != NO_PORT)
            continue;
        pool_give(task->node, &task->replicas[i]->memory);
        table_drop_objects(task->replicas[i]->table);
    }
}
