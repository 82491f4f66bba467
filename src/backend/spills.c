#include "backend/spills.h"

#include "backend/generate.h"
#include "table/part.h"

/* 0 for a table that has no list. */
static uint32_t room_of(const launch *self, int table)
{
    bool has_list = LIST_TABLE(self->list, table)->spills != NO_REGION;

    return has_list ? (uint32_t)launch_amount(self, amount_of(OF_SPILL_ROOM, table)) : 0;
}

static location list_of(const launch *self, int table)
{
    return in_region(LIST_TABLE(self->list, table)->spills, fixed(0)).at;
}

void spills_describe(const launch *self, uint32_t *header)
{
    for (int i = 0; i < (int)self->recipe->tables->len; i++) {
        uint32_t *words = header + header_table(i, TABLE_SPILLS);
        if (!room_of(self, i))
            continue;
        words[VSP_I_SPILL_ROOM] = room_of(self, i);
        words[VSP_I_SPILL_LIST] = (uint32_t)(launch_offset(self, list_of(self, i)) / sizeof(listed_spill));
    }
}

static void take_spill(vsp_table *part, const layout *columns, const placed_table *table, listed_spill one)
{
    for (uint32_t i = 0; i < columns->all_columns; i++) {
        uint64_t within = one.offset - (uint64_t)table->capacity * columns->before[i];
        if (within < (uint64_t)table->rows * columns->widths[i])
            part_spill(part, i, within / vsp_type_size(columns->columns[i].type), one.bits);
    }
}

bool spills_take(const launch *self)
{
    const uint32_t *header = launch_header(self);
    bool fitted = true;

    for (int i = 0; i < (int)self->recipe->tables->len; i++) {
        const recipe_table *table = TABLE_OF(self->recipe, i);
        if (!recipe_table_is_part(table))
            continue;

        vsp_table *part = self->work->tables[table->port];
        uint32_t count = header[header_table(i, TABLE_SPILLS + VSP_I_SPILL_COUNT)];
        self->steps->yields[i] = MAX((float)count, 0.9F * self->steps->yields[i]);
        fitted &= count <= room_of(self, i);
        part_drop_spills(part);
        for (uint32_t k = 0; fitted && k < count; k++)
            take_spill(part, table->layout, &self->tables[i],
                       ((listed_spill *)launch_on_host(self, list_of(self, i)))[k]);
    }
    return fitted;
}
