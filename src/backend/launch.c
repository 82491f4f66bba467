#include "backend/launch.h"

#include "backend/enqueue.h"
#include "backend/generate.h"
#include "backend/headers.h"
#include "backend/spills.h"

const layout *arena_layout(void)
{
    static const layout units = {.schema = {.name = "scratch"}, .row_bytes = ARENA_UNIT};

    return &units;
}

void launch_drop(launch_part *part)
{
    g_clear_pointer(&part->launch, launch_free);
}

/* Returns the rows of the arena. */
static uint32_t measure_all(launch_part *parts, size_t count, const device *on)
{
    for (size_t i = 0; i < count; i++)
        parts[i].launch = launch_new(parts[i].steps, on, parts[i].work, i ? parts[i - 1].launch : NULL);
    return (uint32_t)MIN(parts->launch->arena_size / ARENA_UNIT, VSP_MAX_ROWS);
}

bool device_has_room(const device *on, uint64_t limit, uint64_t total, uint64_t largest, vsp_error **error)
{
    uint64_t memory = limit ? MIN(limit, on->memory) : on->memory;
    /* A worker has two tasks in its pipeline. And all workers may be gathering a task's buffers at once, so together
     * these must fit, or each would wait for another's memory. */
    uint64_t share = memory / MAX(on->workers, 2);
    bool too_wide = largest > on->largest_buffer && on->largest_buffer < share;

    if (!too_wide && total <= share)
        return true;
    g_autofree char *needs = format_bytes(too_wide ? largest : total);
    g_autofree char *has = format_bytes(too_wide ? on->largest_buffer : share);
    return vsp_error_set(error, VSP_ERROR_DEVICE, "it needs %s %s, and can have %s.", needs,
                         too_wide ? "in one buffer" : "for one task", has);
}

static bool all_fit(const launch_part *parts, size_t count, const device *on, uint32_t arena_rows, vsp_error **error)
{
    uint64_t total = layout_footprint(arena_layout(), arena_rows, 0), largest = total;

    for (const launch_part *part = parts; part < parts + count; part++) {
        const launch *self = part->launch;
        if (self->error)
            return error_copy(error, self->error);
        for (guint i = 0; i < self->recipe->tables->len; i++) {
            int port = TABLE_OF(self->recipe, i)->port;
            if (port == NO_PORT || launch_keeps_in_arena(self, (int)i) ||
                launch_made_earlier(self, self->work->tables[port]))
                continue;
            uint64_t bytes = layout_footprint(TABLE_OF(self->recipe, i)->layout, self->bounds[i].rows,
                                              self->work->tables[port]->events);
            total += bytes;
            largest = MAX(largest, bytes);
        }
    }
    return device_has_room(on, parts->memory_limit, total, largest, error);
}

static void plan_outputs(const launch *self)
{
    for (guint i = 0; i < self->recipe->tables->len; i++) {
        const recipe_table *table = TABLE_OF(self->recipe, i);
        vsp_table *made = table->made && table->port != NO_PORT ? self->work->tables[table->port] : NULL;
        if (made && !made->filled)
            made->planned = MAX(made->planned, self->bounds[i].rows);
    }
}

bool launch_plan(launch_part *parts, size_t count, const device *on, vsp_table *arena, vsp_error **error)
{
    uint32_t arena_rows = measure_all(parts, count, on);
    bool fits = all_fit(parts, count, on, arena_rows, error);

    if (fits)
        arena->planned = MAX(arena->planned, arena_rows);
    for (size_t i = 0; i < count; i++) {
        if (fits)
            plan_outputs(parts[i].launch);
        launch_drop(&parts[i]);
    }
    return fits;
}

static void bind_all(launch_part *parts, size_t count, void *arena)
{
    const launch *last = parts[count - 1].launch;
    block *statuses = g_rc_box_new(block);

    *statuses = pool_take(STARPU_MAIN_RAM, last->zone_starts[ZONE_STATUS] + last->zone_sizes[ZONE_STATUS]);
    if (!statuses->address || !arena) {
        g_autofree char *size = format_bytes(last->arena_size);
        vsp_error_set(&parts->launch->error, VSP_ERROR_DEVICE, "there is no memory for %s of scratch.", size);
    }
    for (size_t i = 0; i < count; i++) {
        launch *self = parts[i].launch;
        self->statuses = i ? g_rc_box_acquire(statuses) : statuses;
        if (!launch_has_failed(self))
            launch_bind(self, arena);
        if (!launch_has_failed(self))
            header_write(self, parts[i].report);
    }
}

void launch_start(launch_part *parts, size_t count, const device *on, replica *arena, void **marks)
{
    size_t bound = 0;

    replica_prepare(arena, on->node, measure_all(parts, count, on));
    bind_all(parts, count, arena->memory.address);
    while (bound < count && !parts[bound].launch->error)
        bound++;
    if (on->backend->record)
        on->backend->record(on);
    if (count > 1)
        marks[0] = on->backend->mark(on);
    if (bound)
        headers_send(parts->launch, parts[bound - 1].launch);
    for (size_t i = 0; i < bound && !launch_has_failed(parts[i].launch); i++) {
        enqueue_list(parts[i].launch);
        header_note_native_rows(parts[i].launch);
        if (count > 1)
            marks[i + 1] = on->backend->mark(on);
    }
    if (bound && !parts->launch->error)
        headers_fetch(parts->launch, parts[bound - 1].launch, parts[bound - 1].report);
    on->backend->flush(on);
}

/* Notes how many rows were emitted, for the next guess. Returns whether they all had room. */
static bool update_yields(const launch *self, bool complete)
{
    const uint32_t *words = launch_header(self);
    bool fitted = true;

    /* Native code can't tell that it has been given the tables of a task that has halted. */
    for (int i = 0; i < (int)self->recipe->tables->len && (complete || !(self->recipe->effects & IS_NATIVE)); i++) {
        if (!self->bounds[i].guessed)
            continue;
        uint32_t rows = words[header_table(i, TABLE_EMITTED)];
        uint32_t iterations = recipe_iterations(self->recipe, i, self->work->events, self->bounds);
        float yield = (float)rows / (float)MAX(iterations, 1), known = self->steps->yields[i];
        self->steps->yields[i] = MAX(yield, complete ? 0.9F * known : known);
        fitted &= rows <= self->bounds[i].rows;
        if (rows > VSP_MAX_ROWS)
            vsp_error_set(&self->work->error, VSP_ERROR_DATA, "\"%s\" has too many rows for one batch.",
                          TABLE_OF(self->recipe, i)->layout->schema.name);
    }
    return fitted;
}

/* A fold has other words in that place. */
static void update_learned(const launch *self)
{
    for (int i = 0; i < (int)self->recipe->tables->len; i++) {
        uint32_t asked = TABLE_OF(self->recipe, i)->whole ? 0 : launch_header(self)[header_table(i, TABLE_LEARNED)];
        if (asked > self->steps->learned[i])
            self->steps->learned[i] = MIN(asked, VSP_I_MOST_PASSES);
    }
}

bool refuse_unsteady(vsp_error **error)
{
    return vsp_error_set(error, VSP_ERROR_DEVICE, "its kernels do something else each time that they run.");
}

/* The device reports one event's message. Events that failed at the same vsp_fail() have that message too. */
static void take_failures(const launch *self)
{
    const uint32_t *words = launch_header(self);
    g_autofree char *message = g_strndup((const char *)(words + VSP_I_MESSAGE), VSP_I_MESSAGE_BYTES);

    work_fail(self->work, words[VSP_I_FAILED], message, message);
    for (uint32_t e = 0; self->recipe->tolerant && words[VSP_I_SITE] && e < self->work->events; e++) {
        if (header_event_marks(self)[e] == words[VSP_I_SITE])
            work_fail(self->work, e, message, message);
    }
}

static void check_conversions(const launch *self)
{
    const uint32_t *words = launch_header(self);

    for (guint i = 0; i < STEP_COUNT(self->recipe); i++) {
        const recipe_step *step = STEP_OF(self->recipe, i);
        uint32_t left = step->kind == STEP_CONVERT ? words[header_table(step->library.to, TABLE_ROUNDED)] : 0;
        if (left)
            work_refuse_rounding(self->work, self->recipe, &step->library, self->work->events - left);
    }
}

launch_outcome launch_finish(launch_part *part)
{
    g_autoptr(launch) self = g_steal_pointer(&part->launch);
    work *attempt = self->work;

    if (self->error) {
        attempt->error = g_steal_pointer(&self->error);
        return vsp_error_get_code(attempt->error) == VSP_ERROR_FACTORY ? LAUNCH_FAILED : LAUNCH_REFUSED;
    }

    const uint32_t *words = launch_header(self);
    bool halted = words[VSP_I_PROBLEMS] & VSP_I_HALTED, fitted = update_yields(self, !halted);
    fitted &= spills_take(self);
    update_learned(self);
    check_conversions(self);
    if (attempt->error)
        return LAUNCH_FAILED;
    if (words[VSP_I_FAILED] != VSP_NONE) {
        if (words[VSP_I_FAILED] < part->report) {
            part->report = words[VSP_I_FAILED];
            return LAUNCH_AGAIN;
        }
        take_failures(self);
        part->report = VSP_NONE;
    } else if (words[VSP_I_PROBLEMS] & VSP_I_EMITTED_OUTSIDE) {
        vsp_error_set(&attempt->error, VSP_ERROR_FACTORY,
                      "a row was emitted outside the loop that its table declares, or by a team outside VSP_TEAM_FOR.");
    }
    if (attempt->error)
        return LAUNCH_FAILED;
    if (words[VSP_I_PROBLEMS] & VSP_I_WANTS_ROUNDS && self->steps->rounds <= self->rounds)
        self->steps->rounds = MIN(self->rounds, UINT32_MAX / 2) * 2;
    if (halted || !fitted)
        return LAUNCH_AGAIN;
    for (guint i = 0; i < self->recipe->tables->len; i++) {
        const recipe_table *table = TABLE_OF(self->recipe, i);
        if (table->made && table->port != NO_PORT)
            attempt->tables[table->port]->rows = header_rows(self, (int)i);
        if (launch_makes_tight(self, (int)i))
            attempt->replicas[table->port]->capacity = capacity_for(attempt->tables[table->port]->rows);
    }
    return LAUNCH_DONE;
}
