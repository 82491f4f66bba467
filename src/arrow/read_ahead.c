#include "arrow/read_ahead.h"

#include <inttypes.h>
#include <unistd.h>

enum {
    LEAST_ROOM = 128 << 20,
    ROOM_OF_A_CHORE = 16 << 20
};

struct read_ahead {
    reading_plan plan;
    vsp_group_request request; /* all but the rows */
    arrow_schema chosen;
    GArray *fields, *leaves;
    GAsyncQueue *locals; /* those that no call has */
    GQueue turns;        /* those under way, the oldest first */

    const row_group *next;
    uint64_t rows_before; /* of that group, or of a sequential file */
    void *sliced_local;   /* of the slices so far */
    bool awaits_slice;    /* one is under way that others follow */
};

typedef struct {
    read_ahead *of;
    vsp_group_request request;
    void *local;
    bool is_followed; /* by another slice, which needs its local */
    vsp_chore *chore;
    event_group *result;
    vsp_error *error;
} turn;

static void choose_fields(read_ahead *self)
{
    const GPtrArray *all = self->plan.fields->fields;
    g_autofree bool *chosen = mapping_choose_fields(self->plan.fields);

    self->fields = g_array_new(false, false, sizeof(int));
    self->leaves = g_array_new(false, false, sizeof(int));
    for (guint i = 0; i < all->len; i++) {
        if (!chosen[i])
            continue;
        g_array_append_val(self->leaves, FIELD(all, i)->index);
        if (!self->fields->len || *AT(self->fields, int, self->fields->len - 1) != FIELD(all, i)->top)
            g_array_append_val(self->fields, FIELD(all, i)->top);
    }
    arrow_schema_copy(&self->chosen, &self->plan.file->schema, chosen);
    self->request = (vsp_group_request){.schema = &self->chosen,
                                        .fields = (const int *)self->fields->data,
                                        .leaves = (const int *)self->leaves->data,
                                        .leaf_count = self->leaves->len};
}

static vsp_group_request request_for(const read_ahead *self, const row_group *group)
{
    vsp_group_request request = self->request;

    request.group = group->index;
    request.first_row = group->first_row;
    request.rows = group->rows;
    return request;
}

static bool blame_rows(const vsp_group_request *request, vsp_error **error)
{
    vsp_error_set(error, VSP_ERROR_DATA, "the source failed, and didn't say why.");
    return request->rows && vsp_error_prefix(error, "rows %" PRIu64 " to %" PRIu64 ": ", request->first_row,
                                             request->first_row + request->rows - 1);
}

static bool check_claims(const read_ahead *self, vsp_error **error)
{
    const vsp_columnar_file *file = self->plan.file;
    const uint64_t memory = (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)sysconf(_SC_PAGESIZE);

    for (const row_group *one = self->plan.first; file->measure && one < self->plan.likely_end; one++) {
        const vsp_group_request request = request_for(self, one);
        const uint64_t bytes = file->measure(file->data, &request);
        if (bytes <= memory)
            continue;
        g_autofree char *claimed = format_bytes(bytes), *has = format_bytes(memory);
        vsp_error_set(error, VSP_ERROR_DATA,
                      "the file claims that they take %s, and the machine has %s. Is it damaged?", claimed, has);
        return blame_rows(&request, error);
    }
    return true;
}

static bool read_rows(turn *self, arrow_array *array, arrow_schema *schema)
{
    const vsp_columnar_file *file = self->of->plan.file;
    GAsyncQueue *locals = self->of->locals;

    if (!self->request.rows_before)
        self->local = g_async_queue_try_pop(locals);
    self->request.local = &self->local;

    const bool is_read = file->read(file->data, &self->request, array, schema, &self->error);
    if (self->local && !self->is_followed)
        g_async_queue_push_front(locals, g_steal_pointer(&self->local));
    if (is_read && !file->is_sequential && (!array->release || (uint64_t)array->length != self->request.rows))
        vsp_error_set(&self->error, VSP_ERROR_DATA, "there are %" PRId64 " in place of them. Is the file damaged?",
                      array->release ? array->length : 0);
    return (is_read && !self->error) || blame_rows(&self->request, &self->error);
}

static void take_turn(void *slot)
{
    turn *self = slot;
    g_auto(arrow_array) array = {0};
    g_auto(arrow_schema) schema = {0};
    vsp_event_id usual = self->of->plan.usual;

    usual.number += self->request.first_row;
    if (read_rows(self, &array, &schema) && array.release)
        self->result = group_new(self->of->plan.fields, schema.release ? &schema : self->request.schema, &array,
                                 self->request.first_row, usual, &self->error);
    if (self->result && self->of->plan.file->is_sequential)
        self->result->schema = arrow_schema_move(&schema);
}

/* It looks further ahead with each group, so that a job of a few events doesn't read far. Two groups always fit, so
 * that one is read while the job works on the other. */
bool reading_load_has_room(const reading_load *self)
{
    const uint64_t room = self->room ? self->room : MAX(LEAST_ROOM, (uint64_t)vsp_chore_count() * ROOM_OF_A_CHORE);

    return self->under_way < MIN(2 * self->taken + 1, vsp_chore_count()) &&
           (self->under_way < 2 || self->latest_bytes <= room / (self->under_way + 1));
}

static void start_turn(read_ahead *self)
{
    const vsp_columnar_file *file = self->plan.file;
    turn *next = g_new(turn, 1);

    *next = (turn){self, request_for(self, self->next), g_steal_pointer(&self->sliced_local)};

    const uint64_t slice = file->slice ? file->slice(file->data, &next->request) : 0;
    const uint64_t left = self->next->rows - self->rows_before;
    next->is_followed = self->awaits_slice = slice && slice < left;
    next->request.first_row += self->rows_before;
    next->request.rows_before = self->rows_before;
    next->request.rows = next->is_followed ? slice : left;
    self->rows_before = next->is_followed ? self->rows_before + slice : 0;
    self->next += !next->is_followed;
    self->plan.load->under_way++;
    g_queue_push_tail(&self->turns, next);
    next->chore = vsp_chore_start(take_turn, next);
}

bool read_ahead_start(read_ahead *self)
{
    while (self->next < self->plan.likely_end && !self->awaits_slice && reading_load_has_room(self->plan.load))
        start_turn(self);
    return self->next == self->plan.end && !self->plan.file->is_sequential;
}

static void cancel_turn(void *data)
{
    g_autofree turn *self = data;

    vsp_chore_cancel(self->chore);
    self->of->plan.load->under_way--;
    if (self->local)
        g_async_queue_push(self->of->locals, self->local);
    g_clear_pointer(&self->result, group_release);
    vsp_error_free(self->error);
}

read_ahead *read_ahead_new(const reading_plan *plan, vsp_error **error)
{
    read_ahead *self = g_new(read_ahead, 1);

    *self = (read_ahead){*plan, .locals = g_async_queue_new_full(plan->file->free_local), .next = plan->first};
    choose_fields(self);
    if (check_claims(self, error))
        return self;
    read_ahead_free(self);
    return NULL;
}

void read_ahead_free(read_ahead *self)
{
    if (!self)
        return;
    g_queue_clear_full(&self->turns, cancel_turn);
    if (self->sliced_local)
        g_async_queue_push(self->locals, self->sliced_local);
    g_async_queue_unref(self->locals);
    arrow_schema_clear(&self->chosen);
    g_array_unref(self->fields);
    g_array_unref(self->leaves);
    g_free(self);
}

static bool read_in_sequence(read_ahead *self, event_group **next, vsp_error **error)
{
    turn own = {self, self->request};

    own.request.first_row = self->rows_before;
    take_turn(&own);
    *next = own.result;
    self->rows_before += own.result ? (uint64_t)own.result->array.length : 0;
    return !own.error || error_pass(error, own.error);
}

bool read_ahead_next(read_ahead *self, event_group **next, vsp_error **error)
{
    if (self->plan.file->is_sequential)
        return read_in_sequence(self, next, error);
    if (!self->turns.length && self->next < self->plan.end)
        start_turn(self);

    g_autofree turn *done = g_queue_pop_head(&self->turns);
    reading_load *load = self->plan.load;
    *next = NULL;
    if (!done)
        return true;
    vsp_chore_finish(done->chore);
    if (done->is_followed) {
        self->sliced_local = done->local;
        self->awaits_slice = false;
    }
    *next = done->result;
    load->under_way--;
    load->taken++;
    load->latest_bytes = *next ? (*next)->bytes : 0;
    return !done->error || error_pass(error, done->error);
}
