#include "backend/headers.h"

#include "backend/generate.h"
#include "backend/spills.h"

enum {
    /* One team writes the headers, so for more than this a copy is faster. */
    MOST_PREPARED_WORDS = 1 << 14,
    BYTES_CLEARED_BY_A_THREAD = 64
};

static size_t marks_size(const launch *self)
{
    return self->recipe->tolerant ? self->work->events * sizeof(uint32_t) : 0;
}

uint32_t *header_event_marks(const launch *self)
{
    return launch_header(self) + header_marks(self->recipe) / sizeof(uint32_t);
}

void header_write(launch *self, uint32_t report)
{
    const recipe *steps = self->recipe;
    uint32_t *words = memset(launch_header(self), 0, self->zone_sizes[ZONE_STATUS]);

    if (self->work->lost)
        memcpy(header_event_marks(self), self->work->lost, marks_size(self));
    words[VSP_I_EVENTS] = self->work->events;
    words[VSP_I_FAILED] = VSP_NONE;
    words[VSP_I_REPORT] = report;
    for (int i = 0; i < (int)steps->tables->len; i++) {
        uint32_t *shape = words + header_table(i, TABLE_SHAPE);
        const recipe_table *table = TABLE_OF(steps, i);
        const vsp_table *given = table->made ? NULL : self->work->tables[table->port];
        shape[0] = given && !launch_made_earlier(self, given) ? vsp_table_shape(given, shape + 1) : 1;
        if (table->above)
            words[header_table(i, TABLE_EVENTS)] = self->work->tables[table->port]->events;
        if (table->keyed)
            memcpy(shape + 1, steps->key, sizeof steps->key);
    }
    spills_describe(self, words);
    for (guint i = 0; i < steps->params->list->len; i++) {
        const param *one = steps->params->list->pdata[i];
        memcpy((char *)words + header_param(steps, one), work_values(self->work, one),
               one->count * vsp_type_size(one->item->type));
    }
}

static uint64_t zone_end(const launch *self, arena_zone zone)
{
    return self->zone_starts[zone] + self->zone_sizes[zone];
}

/* False if they are too many. */
static bool list_words(const uint32_t *words, uint64_t count, vsp_i_sparse_words *to)
{
    if (count > MOST_PREPARED_WORDS)
        return false;
    for (uint32_t i = 0; i < count; i++) {
        if (!words[i])
            continue;
        if (to->count == VSP_I_MOST_SPARSE_WORDS)
            return false;
        to->places[to->count] = (uint16_t)i;
        to->values[to->count++] = words[i];
    }
    return true;
}

void headers_send(launch *first, const launch *last)
{
    const device *on = first->device;
    uint64_t size = zone_end(last, ZONE_STATUS);
    uint64_t cleared[] = {first->zone_starts[ZONE_CLEARED], zone_end(last, ZONE_CLEARED)};
    vsp_i_sparse_words given = {0};
    uint32_t words = 0;

    if (list_words(launch_header(first), size / sizeof words, &given)) {
        words = (uint32_t)(size / sizeof words);
    } else {
        given.count = 0;
        on->backend->write(on, (vsp_address){first->arena}, launch_header(first), size, &first->error);
    }
    if (first->error || (!words && cleared[0] == cleared[1]))
        return;

    const kernel *found = program_kernel(first->steps->library[on->index], "prepare", &first->error);
    if (!found)
        return;

    const launch_argument arguments[] = {{&first->arena, sizeof first->arena},
                                         {&words, sizeof words},
                                         {&given, sizeof given},
                                         {&cleared[0], sizeof *cleared},
                                         {&cleared[1], sizeof *cleared}};
    uint32_t teams = launch_teams(first, (thread_count){fixed((cleared[1] - cleared[0]) / BYTES_CLEARED_BY_A_THREAD)});
    on->backend->launch(on, found->handle, arguments, G_N_ELEMENTS(arguments),
                        grid_of(teams, MIN(on->team, found->largest_team)), &first->error);
}

void headers_fetch(launch *first, const launch *last, uint32_t report)
{
    /* Marks may be many, and are read only to explain a failure. Only a fold's spills follow them. */
    bool ends_early = report == VSP_NONE;
    for (guint i = 0; i < last->recipe->tables->len; i++)
        ends_early &= LIST_TABLE(last->list, i)->spills == NO_REGION;

    uint64_t size =
        ends_early ? last->zone_starts[ZONE_STATUS] + header_marks(last->recipe) : zone_end(last, ZONE_STATUS);

    first->device->backend->read(first->device, launch_header(first), (vsp_address){first->arena}, size, &first->error);
}

void header_note_native_rows(launch *self)
{
    for (int i = 0; self->recipe->effects & IS_NATIVE && i < (int)self->recipe->tables->len && !self->error; i++) {
        if (self->bounds[i].guessed)
            self->device->backend->copy(
                self->device, launch_address(self, in_header(header_table(i, TABLE_EMITTED)).at),
                launch_address(self, list_row_count(self->list, i).at), sizeof(uint32_t), &self->error);
    }
}

/* NOLINTNEXTLINE(misc-no-recursion): a table is shaped like an earlier one */
uint32_t header_rows(const launch *self, int table)
{
    const recipe_table *one = TABLE_OF(self->recipe, table);

    if (self->bounds[table].exact)
        return self->bounds[table].rows;
    if (!one->made)
        return self->work->tables[one->port]->rows;
    if (one->shaped)
        return one->scale * header_rows(self, one->like) + one->extra * (one->whole ? 1 : self->work->events);
    return launch_header(self)[header_table(table, TABLE_EMITTED)];
}
