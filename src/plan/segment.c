#include "plan/segment.h"

/* The position of the table's producer in the segment, or its count if that is outside. */
static unsigned find_producer(const segment *self, const plan_table *table)
{
    unsigned at = 0;

    while (at < self->count && self->factories[at] != table->producer)
        at++;
    return at;
}

static void find_inputs_and_cuts(segment *self)
{
    for (unsigned reader = 0; reader < self->count; reader++) {
        for (unsigned k = 0; k < self->factories[reader]->inputs; k++) {
            const plan_table *table = PORT(self->factories[reader], k);
            unsigned maker = find_producer(self, table);
            if (maker == self->count)
                list_add_once(self->inputs, table);
            for (unsigned cut = maker; cut < reader; cut++)
                list_add_once(self->cuts[cut], table);
        }
    }
}

static void add_segment(segment_list *list, const factory *const *factories, unsigned count)
{
    segment *self = g_new(segment, 1);
    GString *name = g_string_new(NULL);

    *self = (segment){.factories = g_memdup2(factories, count * sizeof(void *)),
                      .count = count,
                      .scope = factories[0]->scope,
                      .devices = ~(device_set)0,
                      .inputs = g_ptr_array_new(),
                      .outputs = g_ptr_array_new(),
                      .scratch = g_ptr_array_new(),
                      .cuts = g_new(GPtrArray *, count - 1)};
    for (unsigned i = 0; i < count; i++) {
        g_string_append_printf(name, "%s%s", i ? "+" : "", factories[i]->name);
        self->devices &= factory_places(factories[i]);
        list->of[factories[i]->index] = self;
        if (i)
            self->cuts[i - 1] = g_ptr_array_new();
    }
    self->name = g_string_free(name, false);
    find_inputs_and_cuts(self);
    g_ptr_array_add(list->all, self);
}

static void segment_free(void *data)
{
    segment *self = data;

    for (unsigned i = 0; i + 1 < self->count; i++)
        g_ptr_array_unref(self->cuts[i]);
    g_ptr_array_unref(self->inputs);
    g_ptr_array_unref(self->outputs);
    g_ptr_array_unref(self->scratch);
    g_free(self->cuts);
    g_free(self->factories);
    g_free(self->name);
    g_free(self);
}

static void add_all(GHashTable *set, const GPtrArray *tables)
{
    for (guint i = 0; tables && i < tables->len; i++)
        g_hash_table_add(set, tables->pdata[i]);
}

/* A derived condition's tables outlast their task in any case, as do those that the program keeps. */
static void find_outputs(segment *self, GHashTable *read_outside)
{
    for (unsigned i = 0; i < self->count; i++) {
        for (guint k = self->factories[i]->inputs; k < self->factories[i]->ports->len; k++) {
            const plan_table *table = PORT(self->factories[i], k);
            bool leaves = table->condition || table->kept || g_hash_table_contains(read_outside, table);
            list_add(leaves ? self->outputs : self->scratch, table);
        }
    }
}

static void find_last_users(const segment *self, unsigned *last_user)
{
    for (unsigned i = 0; i < self->count; i++) {
        for (guint k = 0; k < self->factories[i]->ports->len; k++) {
            if (g_ptr_array_find(self->scratch, PORT(self->factories[i], k), NULL))
                last_user[PORT(self->factories[i], k)->index] = self->factories[i]->index;
        }
    }
}

segment_list segments_find(const job_plan *plan, const GPtrArray *factories, const GPtrArray *held)
{
    segment_list self = {g_ptr_array_new_with_free_func(segment_free), g_new0(const segment *, plan->order->len + 1),
                         g_new(unsigned, plan->tables->len)};
    g_autoptr(GHashTable) read_outside = g_hash_table_new(NULL, NULL);
    g_autofree const factory **of_events = g_new(const factory *, factories->len + 1);
    g_autofree bool *joins = g_new(bool, factories->len + 1);
    guint count = 0;

    for (guint i = 0; i < factories->len; i++) {
        const factory *one = factories->pdata[i];
        if (one->condition)
            add_segment(&self, &one, 1);
        else
            of_events[count++] = one;
    }
    placement_join(plan, of_events, count, joins);
    for (guint first = 0, end = 1; end <= count; end++) {
        if (end < count && joins[end])
            continue;
        add_segment(&self, of_events + first, end - first);
        first = end;
    }
    add_all(read_outside, held);
    for (guint i = 0; i < self.all->len; i++)
        add_all(read_outside, SEGMENT_AT(&self, i)->inputs);
    for (guint i = 0; i < plan->tables->len; i++)
        self.last_user[i] = UINT_MAX;
    for (guint i = 0; i < self.all->len; i++) {
        find_outputs(self.all->pdata[i], read_outside);
        find_last_users(self.all->pdata[i], self.last_user);
    }
    return self;
}

void segments_clear(segment_list *self)
{
    g_ptr_array_unref(self->all);
    g_free(self->of);
    g_free(self->last_user);
}

const factory *segment_next(const segment *self, const factory *one)
{
    for (unsigned i = 1; i < self->count; i++) {
        if (self->factories[i - 1] == one)
            return self->factories[i];
    }
    return NULL;
}
