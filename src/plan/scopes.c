#include "plan/scopes.h"

#include "backend/cpu/cpu.h"
#include "job/requirement.h"
#include "plan/inserted.h"

typedef struct {
    int verdicts, map;
    unsigned above; /* how many levels it is above the selection, which is 0 for all but a guard */
} filter_tables;

/* The tables of the factory that makes a selection. */
typedef struct {
    requirement *whole, *requirement; /* the second is without what the rest implies */
    bool after_failures;
    int events, map, made; /* after the level's map come those of the levels above, as far as they are needed */
    filter_tables filters[];
} selecting;

static void selecting_free(void *data)
{
    requirement_free(((selecting *)data)->whole);
    requirement_free(((selecting *)data)->requirement);
    g_free(data);
}

static void copy_verdicts(const cpu_task *task, filter_tables filter, uint8_t *restrict to)
{
    const replica *verdicts = task->replicas[filter.verdicts];
    const vsp_table *table = verdicts->table;
    const uint8_t *accept = table->layout->all_columns ? cpu_column(verdicts, 0) : NULL;
    const uint32_t *positions = filter.map == NO_TABLE ? NULL : cpu_column(task->replicas[filter.map], MAP_EVENT);

    /* A guard has no columns, and accepts all that its factory hasn't failed. */
    memset(to, !accept, task->work->events);
    for (uint32_t e = 0; accept && e < table->events; e++)
        to[positions ? positions[e] : e] = accept[e] != 0;
    for (guint i = 0; i < table_failures(table); i++)
        to[positions ? positions[FAILURE(table, i)->event] : FAILURE(table, i)->event] = 0;
}

/* An event is left out if the guard has failed the event that it is unfolded from. */
static void copy_failures_above(const cpu_task *task, int maps, filter_tables guard, uint8_t *restrict to)
{
    const vsp_table *table = task->replicas[guard.verdicts]->table;
    const uint32_t *positions = guard.map == NO_TABLE ? NULL : cpu_column(task->replicas[guard.map], MAP_EVENT);
    g_autoptr(GHashTable) failed = g_hash_table_new(NULL, NULL);

    memset(to, 1, task->work->events);
    for (guint i = 0; i < table_failures(table); i++)
        g_hash_table_add(failed,
                         GUINT_TO_POINTER(positions ? positions[FAILURE(table, i)->event] : FAILURE(table, i)->event));
    for (uint32_t e = 0; table_failures(table) && e < task->work->events; e++) {
        uint32_t ancestor = e;
        for (int up = 0; up < (int)guard.above; up++)
            ancestor = ((const uint32_t *)cpu_column(task->replicas[maps + up], MAP_PARENT))[ancestor];
        to[e] = !g_hash_table_contains(failed, GUINT_TO_POINTER(ancestor));
    }
}

static bool has_failures(const cpu_task *task, const selecting *self)
{
    bool found = false;

    for (guint i = 0; i < self->requirement->names->len; i++)
        found |= table_failures(task->replicas[self->filters[i].verdicts]->table) > 0;
    return found;
}

static void select_events(cpu_task *task, const void *data)
{
    const selecting *self = data;
    size_t events = self->after_failures && !has_failures(task, self) ? 0 : task->work->events;
    uint8_t *arrays = vsp_i_temporary(&task->call, requirement_arrays(self->requirement) * events);
    uint32_t count = 0;

    if (!arrays)
        return;
    for (guint i = 0; events && i < self->requirement->names->len; i++) {
        if (self->filters[i].above)
            copy_failures_above(task, self->map, self->filters[i], arrays + i * events);
        else
            copy_verdicts(task, self->filters[i], arrays + i * events);
    }

    const uint8_t *accepted = requirement_test(self->requirement, arrays, events);
    for (size_t e = 0; e < events; e++)
        count += accepted[e];
    if (!inserted_prepare(task, self->made, count) || !inserted_prepare(task, self->made + 1, count))
        return;

    const replica *from = task->replicas[self->events], *to = task->replicas[self->made];
    const uint32_t *parents = self->map == NO_TABLE ? NULL : cpu_column(task->replicas[self->map], MAP_PARENT);
    uint32_t *positions = cpu_column(task->replicas[self->made + 1], MAP_EVENT);
    uint32_t *own_parents = cpu_column(task->replicas[self->made + 1], MAP_PARENT);
    /* This writes one row past the last, which every table has room for. */
    for (uint32_t e = 0, next = 0; e < events; next += accepted[e++])
        positions[next] = e;
    for (uint32_t e = 0; e < count; e++)
        own_parents[e] = parents ? parents[positions[e]] : 0;
    for (uint32_t i = 0; i < to->table->layout->all_columns; i++)
        cpu_pick_rows(cpu_column(to, i), cpu_column(from, i), to->table->layout->widths[i], positions, count);
}

/* By how many levels that table is above, or -1 if it is on neither that level nor one that it is unfolded from. */
static int levels_above(const scope *level, const plan_table *table)
{
    int count = 0;

    for (; level != table->scope->level; level = level->origin->level, count++) {
        if (!level->origin)
            return -1;
    }
    return count;
}

/* A filter has rejected the events that it didn't run for, so the last of a chain stands for all. */
static requirement *without_implied(const draft *self, const GPtrArray *terms)
{
    g_autoptr(GHashTable) implied = g_hash_table_new(g_str_hash, g_str_equal);
    g_autoptr(GString) text = g_string_new(NULL);
    const GPtrArray *most = NULL;

    for (guint i = 0; i < terms->len; i++) {
        const plan_table *filter = g_hash_table_lookup(self->tables, terms->pdata[i]);
        const GPtrArray *its = filter && filter->is_filter ? filter->scope->terms : NULL;
        most = its && (!most || its->len > most->len) ? its : most;
    }
    for (guint i = 0; most && i < most->len; i++)
        g_hash_table_add(implied, most->pdata[i]);
    for (guint i = 0; i < terms->len; i++) {
        if (!g_hash_table_contains(implied, terms->pdata[i]))
            g_string_append_printf(text, "%s%s", text->len ? " and " : "", (const char *)terms->pdata[i]);
    }
    return requirement_parse(text->str, NULL);
}

/* Takes the name. The filters of the text have been checked. */
static const scope *add_selection(draft *self, const scope *level, const char *text, char *name, bool after_failures)
{
    requirement *whole = requirement_parse(text, NULL);
    requirement *test = after_failures ? requirement_parse(text, NULL) : without_implied(self, whole->terms);
    selecting *tables = g_malloc(sizeof *tables + test->names->len * sizeof *tables->filters);
    factory *opener = inserted_new(self->plan, "select", name, level);
    scope *made = plan_add_scope(
        self->plan, (scope){level->phase, level, .name = name, .terms = whole->terms, .guards = g_ptr_array_new()});
    int highest = 0;

    for (guint i = 0; i < whole->names->len; i++) {
        const plan_table *filter = g_hash_table_lookup(self->tables, whole->names->pdata[i]);
        if (filter->is_guard)
            list_add(made->guards, filter);
        highest = MAX(highest, levels_above(level, filter));
    }
    *tables = (selecting){whole, test, after_failures, inserted_read(opener, level->events)};
    tables->map = inserted_read(opener, level->map);
    for (const scope *above = level; --highest > 0;)
        inserted_read(opener, (above = above->origin->level)->map);
    for (guint i = 0; i < test->names->len; i++) {
        const plan_table *filter = g_hash_table_lookup(self->tables, test->names->pdata[i]);
        tables->filters[i].verdicts = inserted_read(opener, filter);
        tables->filters[i].map = inserted_read(opener, scope_is_level(filter->scope) ? NULL : filter->scope->map);
        tables->filters[i].above = (unsigned)levels_above(level, filter);
    }
    tables->made = (int)opener->inputs;
    inserted_open(self->plan, opener, made);
    inserted_call(opener, select_events, tables, selecting_free);
    return made;
}

static const scope *find_selection(draft *self, const scope *level, GPtrArray *terms, bool after_failures)
{
    g_autoptr(GString) text = g_string_new(NULL);

    sort_texts(terms);
    for (guint i = 0; i < terms->len; i++) {
        if (!i || !g_str_equal(terms->pdata[i], terms->pdata[i - 1]))
            g_string_append_printf(text, "%s%s", i ? " and " : "", (const char *)terms->pdata[i]);
    }
    g_autofree char *name = g_strconcat(text->str, after_failures ? ", after failures" : "", NULL);
    for (guint i = 0; *name && i < self->plan->scopes->len; i++) {
        const scope *known = self->plan->scopes->pdata[i];
        if (known->level == level && known->terms && g_str_equal(known->name, name))
            return known;
    }
    return *name ? add_selection(self, level, text->str, g_steal_pointer(&name), after_failures) : level;
}

static void inherit(GPtrArray *terms, const scope *from)
{
    if (from->terms)
        g_ptr_array_extend(terms, from->terms, NULL, NULL);
}

static void add_guard(GPtrArray *terms, const plan_table *guard)
{
    if (guard)
        g_ptr_array_add(terms, (char *)guard->layout->schema.name);
}

/* Leaves out the events for which the table is missing or wrong because a factory has failed them. */
static void inherit_guards(GPtrArray *terms, const plan_table *table)
{
    add_guard(terms, table->producer ? table->producer->guard : NULL);
    for (guint i = 0; table->scope->guards && i < table->scope->guards->len; i++)
        add_guard(terms, table->scope->guards->pdata[i]);
}

static const plan_table *find_filter(const draft *self, const char *name, const section *from, const char *what)
{
    const plan_table *found = g_hash_table_lookup(self->tables, name);
    g_autoptr(GPtrArray) names = g_ptr_array_new();

    if (found && found->is_filter)
        return found;
    for (guint i = 0; i < self->plan->declared->factories->len; i++) {
        const declared_factory *one = DECLARED_FACTORY(self->plan->declared, i);
        for (guint k = 0; k < one->declarations->len; k++) {
            if (DECLARATION(one, k)->item->flags & VSP_ITEM_IS_FILTER)
                g_ptr_array_add(names, DECLARATION(one, k)->bound[0]);
        }
    }
    g_autofree char *hint = suggest(name, names, "The filters are");
    section_refuse(from, "require", self->error, "%s requires \"%s\", which is no filter.%s", what, name, hint);
    return NULL;
}

static bool check_level(const draft *self, const plan_table *first, const plan_table *other, const section *from,
                        const char *what)
{
    const scope *a = first->scope->level, *b = other->scope->level;
    const char *advice = "";

    if (other->is_filter && a->origin)
        advice = " Let the factory that unfolds require it.";
    else if (from->kind == SECTION_SINK)
        advice = " Give each level a sink of its own.";
    else if ((a->origin && a->origin->level == b) || (b->origin && b->origin->level == a))
        advice = " PARENT reads a table of the level above.";
    else if (a->phase != b->phase)
        advice = " A result reaches other levels as a condition with the key `from`.";
    return a == b ||
           section_refuse(from, NULL, self->error, "%s mixes two levels: \"%s\" is of %s, and \"%s\" of %s.%s", what,
                          first->layout->schema.name, a->name, other->layout->schema.name, b->name, advice);
}

const scope *scope_for(draft *self, const GPtrArray *tables, guint narrowing, const char *required, const section *from,
                       const char *what)
{
    g_autoptr(requirement) own = requirement_parse(required ? required : "", NULL);
    g_autoptr(GPtrArray) terms = g_ptr_array_new();
    const plan_table *first = tables->len ? tables->pdata[0] : NULL;

    for (guint i = 0; i < tables->len; i++) {
        if (!check_level(self, first, tables->pdata[i], from, what))
            return NULL;
        inherit_guards(terms, tables->pdata[i]);
        if (i < narrowing)
            inherit(terms, ((const plan_table *)tables->pdata[i])->scope);
    }
    for (guint i = 0; i < own->names->len; i++) {
        const plan_table *filter = find_filter(self, own->names->pdata[i], from, what);
        first = first ? first : filter;
        if (!filter || !check_level(self, first, filter, from, what))
            return NULL;
        inherit_guards(terms, filter);
        /* A filter implies its own requirement. Adding that gives one selection one spelling. */
        if (g_ptr_array_find_with_equal_func(own->terms, own->names->pdata[i], g_str_equal, NULL))
            inherit(terms, filter->scope);
    }
    g_ptr_array_extend(terms, own->terms, NULL, NULL);

    const scope *level = first ? first->scope->level : plan_root(self->plan, VSP_LEVEL_EVENT);
    for (guint i = 0; from->kind == SECTION_SINK && i < self->sink_guards->len; i++) {
        const plan_table *guard = self->sink_guards->pdata[i];
        add_guard(terms, guard->scope->level == level ? guard : NULL);
    }
    return find_selection(self, level, terms, false);
}

static bool is_open_to(const scope *of, const plan_table *guard)
{
    if (levels_above(of->level, guard) < 0)
        return false;
    for (; of; of = of->level->origin) {
        if (of->guards && g_ptr_array_find(of->guards, guard, NULL))
            return false;
    }
    return true;
}

bool scope_is_open_to(const scope *of, const GPtrArray *guards, const plan_table *own)
{
    for (guint i = 0; i < guards->len; i++) {
        if (guards->pdata[i] != own && is_open_to(of, guards->pdata[i]))
            return true;
    }
    return false;
}

const scope *scope_without(draft *self, const scope *from, const GPtrArray *guards, bool after_failures)
{
    g_autoptr(GPtrArray) terms = g_ptr_array_new();

    inherit(terms, from);
    for (guint i = 0; i < guards->len; i++)
        add_guard(terms, is_open_to(from, guards->pdata[i]) ? guards->pdata[i] : NULL);
    return find_selection(self, from->level, terms, after_failures);
}

const plan_table *scope_survivors(draft *self, const plan_table *table)
{
    g_autoptr(GPtrArray) terms = g_ptr_array_new();

    inherit(terms, table->scope);
    inherit_guards(terms, table);
    return scope_bring(self, table, find_selection(self, table->scope->level, terms, false));
}

const plan_table *scope_bring(draft *self, const plan_table *table, const scope *to)
{
    if (table->scope == to)
        return table;
    if (table == table->scope->events)
        return to->events;
    for (guint i = 0; i < self->plan->tables->len; i++) {
        const plan_table *known = TABLE(self->plan, i);
        if (known->scope == to && known->copy_of == table && known->layout->object_type == table->layout->object_type &&
            g_str_equal(known->layout->schema.name, table->layout->schema.name))
            return known;
    }

    layout *columns = layout_from(table->layout->schema.name, &table->layout->schema, NULL);
    plan_table *copy = inserted_gather(self->plan, table, columns, to, NULL, 0);
    copy->copy_of = table;
    return copy;
}
