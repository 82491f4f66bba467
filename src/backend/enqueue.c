#include "backend/enqueue.h"

#include <vesper/define.h>

#include "backend/codelet.h"

typedef union {
    vsp_address address;
    uint32_t word;
    uint64_t wide;
} operand_value;

/* Returns the end of the arguments, which point into `value`. */
static launch_argument *add_operand(const launch *self, const operand *one, operand_value *value, launch_argument *to)
{
    if (one->kind == OPERAND_WORD) {
        value->word = (uint32_t)launch_amount(self, one->value);
        *to++ = (launch_argument){&value->word, sizeof value->word};
    } else if (one->kind == OPERAND_WIDE) {
        value->wide = launch_amount(self, one->value);
        *to++ = (launch_argument){&value->wide, sizeof value->wide};
    } else if (one->kind == OPERAND_COLUMNS) {
        *to++ = (launch_argument){one->columns, sizeof *one->columns};
    } else {
        value->address = launch_address(self, one->at);
        if (one->kind == OPERAND_ADDRESS)
            *to++ = (launch_argument){&value->address.buffer, sizeof value->address.buffer};
        else
            value->address.offset = launch_offset(self, one->at);
        *to++ = (launch_argument){&value->address.offset, sizeof value->address.offset};
    }
    return to;
}

G_GNUC_NO_INLINE static void launch_kernel(launch *self, const list_entry *entry)
{
    const device *on = self->device;
    program *code = (entry->step ? self->steps->kernels : self->steps->library)[on->index];
    const kernel *found = self->error ? NULL : program_kernel(code, entry->kernel, &self->error);

    if (!found)
        return;

    operand_value *values = g_newa(operand_value, entry->operand_count);
    launch_argument *arguments = g_newa(launch_argument, 2 * (entry->operand_count + 1)), *end = arguments;
    uint32_t place = (uint32_t)(self->zone_starts[ZONE_STATUS] / sizeof place) + self->launches % VSP_I_LAUNCH_NUMBERS;
    *end++ = (launch_argument){&self->arena, sizeof self->arena};
    *end++ = (launch_argument){&place, sizeof place};
    for (guint i = 0; i < entry->operand_count; i++)
        end = add_operand(self, AT(self->list->operands, operand, entry->first_operand + i), &values[i], end);

    uint32_t team = MIN(launch_team(self, entry->threads), found->largest_team);
    on->backend->launch(on, found->handle, arguments, (size_t)(end - arguments),
                        grid_of(launch_teams(self, entry->threads), team), &self->error);
    self->launches++;
}

static void play_passes(launch *self, const list_entry *entry)
{
    for (self->pass = 0; self->pass < launch_amount(self, entry->passes); self->pass++)
        launch_kernel(self, entry);
}

/* A round that no event asks for does nothing, so as many are enqueued as any batch has needed. Returns the last entry
 * that belongs to the repeat. */
static const list_entry *play_rounds(launch *self, const list_entry *entry)
{
    const repeat_step *repeat = &entry->step->repeat;
    const list_entry *check = entry + repeat->length + 1;

    for (self->pass = 0; self->pass < MIN(repeat->limit, self->rounds) && !self->error; self->pass++) {
        for (const list_entry *call = entry + 1; call < check; call++)
            launch_kernel(self, call);
    }
    if (self->pass < repeat->limit)
        launch_kernel(self, check);
    return check;
}

static void copy_column(launch *self, const codelet_column *column, vsp_address to, vsp_address from)
{
    if (column->vector.allocsize && !self->error)
        self->device->backend->copy(self->device, to, from, column->vector.allocsize, &self->error);
}

/* Where a buffer is a handle, as in OpenCL, most codelets never look at a vector's offset. So a column that has one
 * gets a buffer to itself. */
static void set_apart(launch *self, codelet_column *column)
{
    block own = pool_take(self->device->node, column->vector.allocsize);

    if (!own.address) {
        vsp_error_set(&self->error, VSP_ERROR_DEVICE, "there is no memory for its columns.");
        return;
    }
    if (!self->blocks)
        self->blocks = g_array_new(false, false, sizeof(block));
    g_array_append_val(self->blocks, own);
    column->vector.ptr = column->vector.dev_handle = (uintptr_t)own.address;
    column->vector.offset = 0;
    if (!TABLE_OF(self->recipe, column->table)->made)
        copy_column(self, column, (vsp_address){own.address}, column->at);
}

static void call_codelet(launch *self, const codelet_step *step)
{
    g_autoptr(GArray) columns = codelet_columns(step, self->tables);
    bool needs_own_buffers = self->device->backend->buffers_are_handles;

    for (guint i = 0; needs_own_buffers && i < columns->len; i++) {
        if (AT(columns, codelet_column, i)->at.offset)
            set_apart(self, AT(columns, codelet_column, i));
    }
    if (!self->error)
        codelet_call(step, self->device->backend, self->work, columns);
    for (guint i = 0, next = 0; needs_own_buffers && i < columns->len && !self->error; i++) {
        const codelet_column *column = AT(columns, codelet_column, i);
        void *own = column->at.offset ? AT(self->blocks, block, next++)->address : NULL;
        if (own && TABLE_OF(self->recipe, column->table)->made)
            copy_column(self, column, column->at, (vsp_address){own});
    }
}

/* What a factory's native function sees of its task. */
struct vsp_native {
    const launch *launch;
};

static void call_native(launch *self, vsp_native_function function)
{
    if (function(&(vsp_native){self}, &self->error))
        g_clear_pointer(&self->error, vsp_error_free);
    else
        vsp_error_set(&self->error, VSP_ERROR_FACTORY, "its native function failed, and didn't say why.");
}

void *vsp_native_queue(const vsp_native *call)
{
    return call->launch->device->backend->queue(call->launch->device);
}

const vsp_device *vsp_native_device(const vsp_native *call)
{
    return &call->launch->device->facts;
}

const vsp_params *vsp_native_params(const vsp_native *call)
{
    return call->launch->recipe->params;
}

void *vsp_native_state(const vsp_native *call)
{
    return call->launch->recipe->state;
}

uint32_t vsp_native_events(const vsp_native *call)
{
    return call->launch->work->events;
}

uint32_t vsp_native_rows(const vsp_native *call, const char *table)
{
    int found = recipe_find(call->launch->recipe, table);

    return found == NO_TABLE ? 0 : call->launch->bounds[found].rows;
}

vsp_address vsp_native_offsets(const vsp_native *call, const char *table)
{
    const launch *self = call->launch;
    int found = recipe_find(self->recipe, table);

    return found == NO_TABLE ? (vsp_address){0} : launch_address(self, list_offsets(self->list, found).at);
}

vsp_address vsp_native_column(const vsp_native *call, const char *table, const char *column)
{
    const launch *self = call->launch;
    int found = recipe_find(self->recipe, table);
    int index = found == NO_TABLE ? -1 : layout_find(list_layout(self->list, found), column);

    return index < 0 ? (vsp_address){0} : launch_address(self, list_column(self->list, found, (uint32_t)index).at);
}

uint64_t vsp_native_payload(const vsp_native *call, const char *name, const vsp_table **table)
{
    const launch *self = call->launch;
    vsp_table *found = self->work->tables[TABLE_OF(self->recipe, recipe_find(self->recipe, name))->port];

    *table = found;
    return payload_number(found);
}

/* The author's code enqueues for itself, so all before it has to be in the queue. */
static void call_author(launch *self, const list_entry *entry)
{
    const device *on = self->device;

    if (on->backend->join_queues)
        on->backend->join_queues(on, &self->error);
    if (launch_has_failed(self))
        return;
    if (entry->kind == ENTRY_NATIVE)
        call_native(self, entry->step->native);
    else
        call_codelet(self, &entry->step->codelet);
    if (on->backend->join_queues)
        on->backend->join_queues(on, &self->error);
}

void enqueue_list(launch *self)
{
    self->launches = self->before ? self->before->launches : 0;
    for (guint i = 0; i < self->list->entries->len && !self->error; i++) {
        const list_entry *entry = ENTRY_OF(self->list, i);
        switch (entry->kind) {
        case ENTRY_LAUNCH:
            launch_kernel(self, entry);
            break;
        case ENTRY_PASSES:
            play_passes(self, entry);
            break;
        case ENTRY_ROUNDS:
            i += (guint)(play_rounds(self, entry) - entry);
            break;
        case ENTRY_NATIVE:
        case ENTRY_CODELET:
            call_author(self, entry);
            break;
        }
    }
}
