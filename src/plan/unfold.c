/* A level whose events are the rows of a table. */
#include "plan/wiring.h"

#include "backend/cpu/cpu.h"
#include "plan/inserted.h"
#include "plan/scopes.h"

static const uint64_t events_of_a_parent = 1000000;

/* The tables of the factory that opens the level, and the columns of `rows` that name its events, or -1. */
typedef struct {
    int rows, events, map, made;
    int number, time;
} unfolding;

enum {
    MADE_EVENTS,
    MADE_MAP,
    MADE_ROWS
};

static void name_events(cpu_task *task, const unfolding *self)
{
    const replica *rows = task->replicas[self->rows], *parents = task->replicas[self->events];
    const replica *events = task->replicas[self->made + MADE_EVENTS], *map = task->replicas[self->made + MADE_MAP];
    const uint32_t *offsets = cpu_offsets(rows);
    const uint32_t *positions = self->map == NO_TABLE ? NULL : cpu_column(task->replicas[self->map], MAP_EVENT);
    const uint64_t *numbers = self->number < 0 ? NULL : cpu_column(rows, (uint32_t)self->number);
    const int64_t *times = self->time < 0 ? NULL : cpu_column(rows, (uint32_t)self->time);

    for (uint32_t e = 0; e < task->work->events; e++) {
        vsp_event_id id = event_id_at(parents->table, e);
        uint64_t first = id.number * events_of_a_parent;
        if (!numbers &&
            (offsets[e + 1] - offsets[e] > events_of_a_parent || id.number >= UINT64_MAX / events_of_a_parent))
            vsp_i_fail(&task->call, e, "there are no numbers for its events. Give \"%s\" a uint64_t column `event`.",
                       rows->table->layout->schema.name);
        for (uint32_t i = offsets[e]; i < offsets[e + 1]; i++) {
            id.number = numbers ? numbers[i] : first + (i - offsets[e]);
            id.time = times ? times[i] : id.time;
            event_id_set(events->table, i, id);
            ((uint32_t *)cpu_column(map, MAP_EVENT))[i] = i;
            ((uint32_t *)cpu_column(map, MAP_PARENT))[i] = positions ? positions[e] : e;
        }
    }
}

static void unfold_events(cpu_task *task, const void *data)
{
    const unfolding *self = data;
    const replica *from = task->replicas[self->rows], *to = task->replicas[self->made + MADE_ROWS];
    const layout *columns = to->table->layout;

    for (int i = MADE_EVENTS; i <= MADE_ROWS; i++) {
        if (!inserted_prepare(task, self->made + i, from->table->rows))
            return;
    }
    name_events(task, self);
    for (uint32_t i = 0; i < columns->all_columns; i++) {
        memcpy(cpu_column(to, i),
               cpu_column(from, (uint32_t)layout_find(from->table->layout, columns->columns[i].name)),
               (size_t)from->table->rows * columns->widths[i]);
    }
}

static bool is_identifier(const vsp_column *column)
{
    return g_str_equal(column->name, "event") || g_str_equal(column->name, "time");
}

/* References are left out, since they would still count from the first row of the parent event. */
static layout *without_references(const char *name, const vsp_schema *schema, bool with_identifiers)
{
    layout *columns = layout_new(name);

    for (const vsp_column *one = schema->columns; one < schema->columns + schema->count; one++) {
        if (one->type != VSP_REFERENCE && one->type != VSP_RANGE && (with_identifiers || !is_identifier(one)))
            layout_add(columns, one, NULL);
    }
    return columns;
}

static bool find_identifier(draft *self, const plan_table *rows, const char *name, vsp_type type, int *index)
{
    *index = vsp_schema_find(&rows->layout->schema, name);
    return *index < 0 || (rows->layout->columns[*index].type == type && rows->layout->columns[*index].length == 1) ||
           factory_refuse(rows->producer, self->error, "the column \"%s\" of what it unfolds must be one %s.", name,
                          vsp_type_name(type));
}

static bool add_range(draft *self, const plan_table *made, const plan_table *rows, uint32_t index, const scope *level)
{
    const vsp_column *column = &rows->layout->columns[index];
    const plan_table *target = NULL;

    for (guint i = 0; i < made->producer->ports->len; i++) {
        const plan_table *port = PORT(made->producer, i);
        if (port != made && port->scope == made->scope && g_str_equal(port->layout->schema.name, column->target))
            target = port;
    }
    if (!target || target->layout->object_type || column->length > 1)
        return factory_refuse(made->producer, self->error,
                              "\"%s\" must be one range into a table of events that the factory reads or makes.",
                              column->name);

    const char *name = unfolded_name(made->producer->declared, column);
    draft_name(self, name,
               inserted_gather(self->plan, target, without_references(name, &target->layout->schema, true), level, rows,
                               index));
    return true;
}

bool wire_unfolding(draft *self, const plan_table *emitted)
{
    const plan_table *rows = scope_survivors(self, emitted);
    const char *name = rows->layout->schema.name;
    const scope *above = rows->scope;
    unfolding tables;

    if (!find_identifier(self, emitted, "event", VSP_UINT64, &tables.number) ||
        !find_identifier(self, emitted, "time", VSP_INT64, &tables.time))
        return false;

    factory *opener = inserted_new(self->plan, "unfold", name, above);
    scope *level = plan_add_scope(self->plan, (scope){above->phase, .origin = above, .name = g_strdup(name)});
    tables.rows = inserted_read(opener, rows);
    tables.events = inserted_read(opener, above->events);
    tables.map = inserted_read(opener, scope_is_level(above) ? NULL : above->map);
    tables.made = (int)opener->inputs;
    inserted_open(self->plan, opener, level);
    int made = inserted_make(self->plan, opener, without_references(name, &rows->layout->schema, false), level);
    draft_name(self, name, PORT(opener, made));
    inserted_call(opener, unfold_events, g_memdup2(&tables, sizeof tables), g_free);
    for (uint32_t i = 0; i < rows->layout->schema.count; i++) {
        if (rows->layout->columns[i].type == VSP_RANGE && !add_range(self, emitted, rows, i, level))
            return false;
    }
    return true;
}
