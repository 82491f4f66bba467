/* For job.validate: each factory runs on its first device, a copy of it on each of the others, and their outputs are
 * compared. */
#include "plan/wiring.h"

#include <inttypes.h>

#include "backend/cpu/cpu.h"
#include "base/value.h"
#include "plan/inserted.h"
#include "table/totals.h"

typedef struct {
    const char *reference, *other; /* the devices */
    uint32_t tables;
    bool guarded; /* the last table has the failed events, whose rows mean nothing */
    closeness tolerance;
    const char *tolerance_text;
    totals *totals; /* of the two parts of a fold, while those are compared */
} comparing;

/* Numbers the values of a real type in their order, with both zeros alike. */
static uint64_t place_of(vsp_type type, const void *value)
{
    uint32_t narrow;
    uint64_t size;

    memcpy(type == VSP_FLOAT ? (void *)&narrow : (void *)&size, value, vsp_type_size(type));
    size = type == VSP_FLOAT ? narrow & INT32_MAX : size & INT64_MAX;
    return ((uint64_t)1 << 63) + (signbit(value_as_real(type, value)) ? 0 - size : size);
}

/* False unless both are finite real numbers. */
static bool find_distance(vsp_type type, const void *a, const void *b, closeness *found)
{
    if (!type_is_real(type) || !isfinite(value_as_real(type, a)) || !isfinite(value_as_real(type, b)))
        return false;

    const double one = value_as_real(type, a), other = value_as_real(type, b);
    const uint64_t first = place_of(type, a), second = place_of(type, b);
    *found = (closeness){MAX(first, second) - MIN(first, second),
                         one == other ? 0 : fabs(one - other) / MAX(fabs(one), fabs(other))};
    return true;
}

static bool is_lenient(const comparing *self)
{
    return self->tolerance.ulp || self->tolerance.relative;
}

static bool agree(const comparing *self, vsp_type type, const void *a, const void *b)
{
    closeness apart;

    if (is_lenient(self) && find_distance(type, a, b, &apart))
        return apart.ulp <= self->tolerance.ulp || apart.relative <= self->tolerance.relative;
    return !memcmp(a, b, vsp_type_size(type)) ||
           (type_is_real(type) && isnan(value_as_real(type, a)) && isnan(value_as_real(type, b)));
}

/* Which terms of a compact sum have spilled depends on their order, and a tolerance is for a sum's value. */
static bool is_compared_by_total(const comparing *self, vsp_type type)
{
    return type == VSP_COMPACT_SUM || (type == VSP_SUM && is_lenient(self));
}

static char *spell(vsp_type type, const void *value)
{
    char text[VALUE_TEXT_MAX];

    if (type == VSP_RANGE)
        return g_strdup_printf("%u rows from %u", ((const vsp_range *)value)->count, ((const vsp_range *)value)->first);
    if (type_is_sum(type))
        return g_strdup("one sum");
    return g_strndup(text, (size_t)(value_format(text, type == VSP_REFERENCE ? VSP_UINT32 : type, value) - text));
}

/* Returns how the values differ, or NULL. */
static char *compare_values(const comparing *self, vsp_type type, const void *one, const void *other)
{
    if (agree(self, type, one, other))
        return NULL;

    g_autofree char *first = spell(type, one), *second = type_is_sum(type) ? g_strdup("another") : spell(type, other);
    GString *how = g_string_new(NULL);
    closeness apart;

    g_string_printf(how, "%s has %s, and %s has %s", self->reference, first, self->other, second);
    if (find_distance(type, one, other, &apart)) {
        g_string_append_printf(how, ", which is %" PRIu64 " ulp or %.3g of it away", apart.ulp, apart.relative);
        if (is_lenient(self))
            g_string_append_printf(how, ", beyond the tolerance of %s", self->tolerance_text);
    }
    return g_string_free(how, false);
}

static char *compare_totals(const comparing *self, uint32_t column, uint64_t cell)
{
    double one = totals_round(&self->totals[0], column, cell), other = totals_round(&self->totals[1], column, cell);

    return compare_values(self, VSP_DOUBLE, &one, &other);
}

/* Returns how the rows differ, or NULL. */
static char *compare_rows(const comparing *self, const replica *a, const replica *b, uint32_t row, uint32_t other_row)
{
    const layout *columns = a->table->layout;

    for (uint32_t i = 0; i < columns->schema.count; i++) {
        const vsp_column *column = &columns->columns[i];
        size_t size = vsp_type_size(column->type), width = columns->widths[i];
        const char *one = (const char *)cpu_column(a, i) + row * width;
        const char *other = (const char *)cpu_column(b, i) + other_row * width;
        for (uint32_t k = 0; k < column->length; k++, one += size, other += size) {
            g_autofree char *how = is_compared_by_total(self, column->type)
                                       ? compare_totals(self, i, (uint64_t)row * column->length + k)
                                       : compare_values(self, column->type, one, other);
            if (!how)
                continue;
            g_autofree char *element = column->length > 1 ? g_strdup_printf("[%u]", k) : g_strdup("");
            return g_strdup_printf("column \"%s%s\": %s", column->name, element, how);
        }
    }
    return NULL;
}

static void compare_tables(cpu_task *task, const comparing *self, const replica *a, const replica *b,
                           const uint8_t *failed)
{
    const uint32_t *offsets = cpu_offsets(a), *others = cpu_offsets(b);
    bool folded = a->table->events < task->work->events;

    for (uint32_t e = 0; e < a->table->events; e++) {
        uint32_t row = 0, rows = offsets[e + 1] - offsets[e], other_rows = others[e + 1] - others[e];
        g_autofree char *how = NULL;
        if (failed[e] && !folded)
            continue;
        while (row < MIN(rows, other_rows) && !(how = compare_rows(self, a, b, offsets[e] + row, others[e] + row)))
            row++;
        if (!how && rows != other_rows)
            how = g_strdup_printf("which only one has: %s has %u rows, and %s has %u", self->reference, rows,
                                  self->other, other_rows);
        if (how) {
            vsp_i_fail(&task->call, e, "\"%s\" differs%s in row %u, %s.", a->table->layout->schema.name,
                       folded ? ", for the batch that starts here," : "", row, how);
            return;
        }
    }
}

static void compare_parts(cpu_task *task, comparing self, const replica *a, const replica *b, const uint8_t *failed)
{
    totals both[] = {{a->table->layout, a->table->rows}, {b->table->layout, b->table->rows}};

    self.totals = both;
    if (totals_add((totals *[]){&both[0]}, a->table, &task->work->error) &&
        totals_add((totals *[]){&both[1]}, b->table, &task->work->error))
        compare_tables(task, &self, a, b, failed);
    totals_clear(&both[0]);
    totals_clear(&both[1]);
}

static bool needs_totals(const comparing *self, const layout *columns)
{
    bool found = false;

    for (uint32_t i = 0; i < columns->schema.count; i++)
        found |= is_compared_by_total(self, columns->columns[i].type);
    return found;
}

static void compare(cpu_task *task, const void *data)
{
    const comparing *self = data;
    g_autofree uint8_t *failed = g_new0(uint8_t, task->work->events);

    for (unsigned side = 0; self->guarded && side < 2; side++) {
        const vsp_table *guard = task->replicas[2 * self->tables - 2 + side]->table;
        for (guint i = 0; i < table_failures(guard); i++)
            failed[FAILURE(guard, i)->event] |= 1 << side;
    }
    for (uint32_t e = 0; e < task->work->events; e++) {
        if (failed[e] == 1 || failed[e] == 2)
            vsp_i_fail(&task->call, e, "it fails only on %s.", failed[e] == 1 ? self->reference : self->other);
    }
    for (size_t i = 0; i < self->tables; i++) {
        const replica *a = task->replicas[2 * i], *b = task->replicas[2 * i + 1];
        if (needs_totals(self, a->table->layout))
            compare_parts(task, *self, a, b, failed);
        else
            compare_tables(task, self, a, b, failed);
    }
}

static factory *add_copy(job_plan *plan, factory *of, const device *on)
{
    g_autofree char *name = g_strdup_printf("%s on %s", of->name, on->name);
    declared_factory *declared = declared_factory_alloc(of->declared->section, of->declared->type, name, ROLE_INSERTED);
    factory *copy = plan_add_factory(plan, declared);

    copy->validates = of;
    copy->borrows_recipes = true;
    copy->scope = of->scope;
    copy->inputs = of->inputs;
    copy->recipes[on->kind] = of->recipes[on->kind];
    copy->devices = (choice){plan->runtime, DEVICE_BIT(on->index)};
    g_ptr_array_extend(declared->concurrency.resources, of->declared->concurrency.resources,
                       (GCopyFunc)(void (*)(void))g_strdup, NULL);
    for (guint i = 0; i < of->ports->len; i++) {
        plan_table *port =
            i < of->inputs ? of->ports->pdata[i] : plan_add_table(plan, PORT(of, i)->layout, copy, of->scope);
        port->is_part = PORT(of, i)->is_part;
        g_ptr_array_add(copy->ports, port);
    }
    copy->guard = of->guard ? PORT(copy, copy->ports->len - 1) : NULL;
    g_ptr_array_add(plan->owned.declared, declared);
    g_ptr_array_add(plan->order, copy);
    return copy;
}

static void add_comparison(job_plan *plan, factory *of, const factory *copy, comparing tables)
{
    factory *judge = inserted_new(plan, "compare", copy->name, of->scope);

    judge->validates = of;
    judge->devices = (choice){plan->runtime, DEVICE_BIT(CPU_DEVICE)};
    for (guint i = of->inputs; i < of->ports->len; i++) {
        inserted_read(judge, PORT(of, i));
        inserted_read(judge, PORT(copy, i));
    }
    inserted_call(judge, compare, g_memdup2(&tables, sizeof tables), g_free);
}

void plan_add_validation(job_plan *self)
{
    const device *devices = self->runtime->devices;

    for (guint i = 0, count = self->order->len; i < count; i++) {
        factory *one = self->order->pdata[i];
        device_set others = one->devices.left & (one->devices.left - 1);
        const device *first = &devices[__builtin_ctz(one->devices.left)];
        choice_exclude(&one->devices, others, "it is compared with %s", first->name);
        one->preferred = 0;
        one->may_fall_back = false;
        for (; others && one->role != ROLE_INSERTED && !one->condition; others &= others - 1) {
            const device *on = &devices[__builtin_ctz(others)];
            add_comparison(self, one, add_copy(self, one, on),
                           (comparing){first->name, on->name, one->ports->len - one->inputs, one->guard != NULL,
                                       self->options.tolerance, vsp_param_text(self->params, "tolerance")});
        }
    }
}
