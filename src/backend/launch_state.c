#include "backend/launch_state.h"

enum {
    LEAST_SPILLS = 64
};

/* Nothing says which of its tables a call loops over, so it gets threads enough for the longest. */
static uint32_t longest_loop(const launch *self, const call_step *call)
{
    uint32_t longest = self->work->events;

    for (guint i = 0; i < call->arguments->len; i++) {
        const argument *given = ARGUMENT_OF(call->arguments, i);
        for (uint32_t k = 0; given->item->kind != VSP_ITEM_EMITTED && k < given->count; k++)
            longest = MAX(longest, self->bounds[given->table + (int)k].rows);
    }
    return longest;
}

static uint64_t value_of(const launch *self, quantity of, int index)
{
    switch (of) {
    case OF_EVENTS:
        return self->work->events;
    case OF_OWN_EVENTS:
        return self->work->tables[TABLE_OF(self->recipe, index)->port]->events;
    case OF_ROWS:
        return self->bounds[index].rows;
    case OF_CAPACITY:
        return self->tables[index].capacity;
    case OF_SET_CAPACITY:
        return launch_makes_tight(self, index) ? 0 : self->tables[index].capacity;
    case OF_BYTES:
        return layout_bytes(list_layout(self->list, index), self->tables[index].capacity, self->work->events);
    case OF_SPILL_ROOM:
        /* Which terms spill depends on the order of the threads, so the next attempt may have more than the last. */
        return (uint64_t)MIN(2.0 * self->bounds[index].yield + LEAST_SPILLS, VSP_MAX_ROWS);
    case OF_LONGEST_LOOP:
        return longest_loop(self, &STEP_OF(self->recipe, index)->call);
    case OF_LEARNED:
        return self->tables[index].learned;
    case OF_FURTHER_ROOM:
        return self->tables[index].learned ? self->bounds[index].rows : 0;
    case OF_SCAN_PASSES:
        /* See kernels/tiles.h. */
        return self->device->kind == KIND_CUDA ? 1 : 2;
    case OF_PASS:
        return self->pass;
    case OF_NOTHING:
        break;
    }
    return 0;
}

uint64_t launch_amount(const launch *self, amount wanted)
{
    return (value_of(self, wanted.of, wanted.index) * wanted.times + wanted.plus) / wanted.per;
}

uint32_t launch_team(const launch *self, thread_count threads)
{
    return threads.team ? threads.team : self->device->team;
}

uint32_t launch_teams(const launch *self, thread_count threads)
{
    uint32_t items = threads.together ? 1 : launch_team(self, threads);
    uint64_t teams = (launch_amount(self, threads.work) + items - 1) / items;

    return (uint32_t)CLAMP(teams, 1, self->device->most_teams);
}

static vsp_address region_start(const launch *self, int region)
{
    arena_zone zone = AT(self->list->regions, arena_region, region)->zone;

    return (vsp_address){self->arena, self->zone_starts[zone] + self->region_starts[region]};
}

vsp_address launch_address(const launch *self, location at)
{
    return address_plus(at.table == NO_TABLE ? region_start(self, at.region)
                                             : column_address(&self->tables[at.table], at.before),
                        launch_amount(self, at.further));
}

uint64_t launch_offset(const launch *self, location at)
{
    return launch_address(self, at).offset - self->zone_starts[ZONE_STATUS];
}

void *launch_on_host(const launch *self, location at)
{
    return (char *)self->statuses->address + launch_address(self, at).offset;
}

bool launch_has_failed(const launch *self)
{
    while (self && !self->error)
        self = self->before;
    return self != NULL;
}

/* Returns the earlier launch that makes the table, and sets its index there. */
static const launch *find_maker(const launch *self, const vsp_table *table, int *index)
{
    for (const launch *other = self->before; other; other = other->before) {
        for (*index = 0; *index < (int)other->recipe->tables->len; ++*index) {
            const recipe_table *made = TABLE_OF(other->recipe, *index);
            if (made->made && made->port != NO_PORT && other->work->tables[made->port] == table)
                return other;
        }
    }
    return NULL;
}

const row_bound *launch_made_earlier(const launch *self, const vsp_table *table)
{
    int index;
    const launch *maker = find_maker(self, table, &index);

    return maker ? &maker->bounds[index] : NULL;
}

bool launch_keeps_in_arena(const launch *self, int table)
{
    const recipe_table *one = TABLE_OF(self->recipe, table);
    const vsp_table *given = one->port == NO_PORT ? NULL : self->work->tables[one->port];

    return given && given->is_scratch && (one->made || launch_made_earlier(self, given));
}

bool launch_makes_tight(const launch *self, int table)
{
    int port = TABLE_OF(self->recipe, table)->port;

    return LIST_TABLE(self->list, table)->may_be_tight && port != NO_PORT && self->work->tables[port]->is_final &&
           !launch_keeps_in_arena(self, table);
}

static void bound_tables(launch *self)
{
    for (guint i = 0; i < self->recipe->tables->len; i++) {
        const recipe_table *table = TABLE_OF(self->recipe, i);
        if (table->made) {
            self->bounds[i].yield = self->steps->yields[i];
            self->tables[i].learned = self->steps->learned[i];
            continue;
        }

        const vsp_table *given = self->work->tables[table->port];
        const row_bound *fresh = launch_made_earlier(self, given);
        self->bounds[i] = fresh ? (row_bound){fresh->rows, fresh->exact} : (row_bound){given->rows, true};
    }
    recipe_bound_rows(self->recipe, self->work->events, self->bounds, &self->error);
}

static void size_tables(launch *self)
{
    for (guint i = 0; i < self->list->tables->len; i++) {
        const list_table *table = LIST_TABLE(self->list, i);
        uint64_t rows = self->tables[i].rows = self->bounds[table->table].rows;
        if (table->collects) {
            rows = launch_amount(self, table->in_place) + launch_amount(self, table->room) +
                   (uint64_t)launch_teams(self, table->threads) * launch_team(self, table->threads);
        }
        if (rows > VSP_MAX_ROWS)
            vsp_error_set(&self->error, VSP_ERROR_DEVICE,
                          "table \"%s\" needs room for more rows than one batch can have.",
                          list_layout(self->list, (int)i)->schema.name);
        if (table->region != NO_REGION)
            self->tables[i].capacity = capacity_for(MIN(rows, VSP_MAX_ROWS));
    }
    for (int i = 0; i < (int)self->recipe->tables->len; i++) {
        const recipe_table *table = TABLE_OF(self->recipe, i);
        if (!table->made || !launch_keeps_in_arena(self, i))
            continue;

        const vsp_table *made = self->work->tables[table->port];
        self->tables[i].capacity = capacity_for(self->tables[i].rows);
        self->tables[i].start.offset = self->zone_sizes[ZONE_TABLES];
        self->zone_sizes[ZONE_TABLES] +=
            ROUND_UP(layout_bytes(made->layout, self->tables[i].capacity, made->events), ARENA_UNIT);
    }
}

/* The extra byte keeps an empty region's address within the arena. */
static uint64_t region_size(const launch *self, int region)
{
    return ROUND_UP(launch_amount(self, AT(self->list->regions, arena_region, region)->bytes) + 1, ARENA_UNIT);
}

static void size_regions(launch *self)
{
    for (int i = 0; i < (int)self->list->regions->len; i++) {
        const arena_region *one = AT(self->list->regions, arena_region, i);
        uint64_t *zone_size = &self->zone_sizes[one->zone];
        if (one->zone != ZONE_STACK)
            self->region_starts[i] = *zone_size;
        else if (one->below != NO_REGION)
            self->region_starts[i] = self->region_starts[one->below] + region_size(self, one->below);
        *zone_size = MAX(*zone_size, self->region_starts[i] + region_size(self, i));
    }
}

/* Moves the zones of the earlier launches too, to make room for those of the last. */
static void share_arena(launch *last)
{
    uint64_t end = 0, stack = 0;

    for (arena_zone zone = 0; zone < ZONE_STACK; zone++) {
        for (const launch *one = last; one; one = one->before)
            end += one->zone_sizes[zone];

        uint64_t start = end;
        for (launch *one = last; one; one = one->before)
            one->zone_starts[zone] = start -= one->zone_sizes[zone];
    }
    for (const launch *one = last; one; one = one->before)
        stack = MAX(stack, one->zone_sizes[ZONE_STACK]);
    for (launch *one = last; one; one = one->before) {
        one->zone_starts[ZONE_STACK] = end;
        one->arena_size = end + stack;
    }
}

launch *launch_new(device_recipe *steps, const device *on, work *attempt, launch *before)
{
    const launch_list *list = steps->list;
    launch *self = g_malloc0(sizeof *self + list->regions->len * sizeof *self->region_starts +
                             list->tables->len * (sizeof *self->tables + sizeof *self->bounds));

    *self = (launch){steps, steps->recipe, list, on, attempt, before, .rounds = steps->rounds};
    self->region_starts = (uint64_t *)(self + 1);
    self->tables = (placed_table *)(self->region_starts + list->regions->len);
    self->bounds = (row_bound *)(self->tables + list->tables->len);
    bound_tables(self);
    size_tables(self);
    size_regions(self);
    share_arena(self);
    return self;
}

static void give_back(void *statuses)
{
    pool_give(STARPU_MAIN_RAM, statuses);
}

void launch_free(launch *self)
{
    if (self->statuses)
        g_rc_box_release_full(self->statuses, give_back);
    for (guint i = 0; self->blocks && i < self->blocks->len; i++)
        pool_give(self->device->node, AT(self->blocks, block, i));
    if (self->blocks)
        g_array_unref(self->blocks);
    vsp_error_free(self->error);
    g_free(self);
}

static void bind_in_arena(launch *self, const recipe_table *table, placed_table *placed)
{
    int index;
    const launch *maker = table->made ? NULL : find_maker(self, self->work->tables[table->port], &index);

    if (maker)
        *placed = maker->tables[index];
    else
        placed->start = (vsp_address){self->arena, self->zone_starts[ZONE_TABLES] + placed->start.offset};
}

static void bind_buffer(launch *self, const recipe_table *table, placed_table *placed)
{
    replica *given = self->work->replicas[table->port];

    if (table->made ? !replica_prepare(given, self->device->node, placed->rows) : given->lost || !given->memory.address)
        table_out_of_memory(self->work->tables[table->port], placed->rows, &self->error);
    placed->start = (vsp_address){given->memory.address, 0};
    placed->capacity = given->capacity;
}

void launch_bind(launch *self, void *arena)
{
    self->arena = arena;
    for (guint i = 0; i < self->list->tables->len && !self->error; i++) {
        const list_table *table = LIST_TABLE(self->list, i);
        if (table->region != NO_REGION)
            self->tables[i].start = region_start(self, table->region);
        else if (launch_keeps_in_arena(self, (int)i))
            bind_in_arena(self, TABLE_OF(self->recipe, i), &self->tables[i]);
        else if (TABLE_OF(self->recipe, i)->port != NO_PORT)
            bind_buffer(self, TABLE_OF(self->recipe, i), &self->tables[i]);
    }
}
