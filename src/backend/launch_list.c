#include "backend/launch_list.h"

launch_list *launch_list_new(const recipe *steps)
{
    launch_list *self = g_new(launch_list, 1);

    *self = (launch_list){steps,
                          g_array_new(false, false, sizeof(list_entry)),
                          g_array_new(false, false, sizeof(operand)),
                          g_array_new(false, false, sizeof(arena_region)),
                          g_array_new(false, false, sizeof(list_table)),
                          g_ptr_array_new_with_free_func(g_free),
                          NO_REGION};
    for (int i = 0; i < (int)steps->tables->len; i++)
        g_array_append_vals(self->tables, &(list_table){i, NO_REGION, NO_REGION}, 1);
    return self;
}

void launch_list_free(launch_list *self)
{
    g_array_unref(self->entries);
    g_array_unref(self->operands);
    g_array_unref(self->regions);
    g_array_unref(self->tables);
    g_ptr_array_unref(self->kept);
    g_free(self);
}

const layout *list_layout(const launch_list *self, int table)
{
    return TABLE_OF(self->recipe, LIST_TABLE(self, table)->table)->layout;
}

static operand in_table(int table, uint32_t before, amount further)
{
    return (operand){OPERAND_ADDRESS, .at = {table, NO_REGION, before, further}};
}

operand list_start(int table)
{
    return in_table(table, 0, fixed(0));
}

operand list_column(const launch_list *self, int table, uint32_t column)
{
    return in_table(table, list_layout(self, table)->before[column], fixed(0));
}

operand list_offsets(const launch_list *self, int table)
{
    return in_table(table, list_layout(self, table)->row_bytes, fixed(0));
}

operand list_row_count(const launch_list *self, int table)
{
    return in_table(table, list_layout(self, table)->row_bytes, times(EVENTS, sizeof(uint32_t)));
}

operand list_take_in(launch_list *self, arena_zone zone, amount count, size_t size)
{
    g_array_append_vals(self->regions, &(arena_region){times(count, size), zone, self->top}, 1);
    return in_region((int)self->regions->len - 1, fixed(0));
}

operand list_take(launch_list *self, amount count, size_t size)
{
    operand start = list_take_in(self, ZONE_STACK, count, size);

    self->top = start.at.region;
    return start;
}

void list_take_table(launch_list *self, int table)
{
    list_table *one = LIST_TABLE(self, table);

    if (one->collects || TABLE_OF(self->recipe, table)->port == NO_PORT)
        one->region = list_take(self, amount_of(OF_BYTES, table), 1).at.region;
}

void *list_keep(launch_list *self, void *memory)
{
    g_ptr_array_add(self->kept, memory);
    return memory;
}

void list_add_entry(launch_list *self, list_entry entry)
{
    entry.first_operand = self->operands->len;
    g_array_append_val(self->entries, entry);
}

void list_add_operands(launch_list *self, const operand *operands, size_t count)
{
    g_array_append_vals(self->operands, operands, (guint)count);
    ENTRY_OF(self, self->entries->len - 1)->operand_count += (guint)count;
}
