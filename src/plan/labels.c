#include "plan/labels.h"

#include "backend/cpu/cpu.h"
#include "job/variation.h"
#include "plan/inserted.h"
#include "plan/scopes.h"

static const plan_table *rename_table(draft *self, const plan_table *table)
{
    const vsp_schema *schema = &table->layout->schema;
    layout *columns = layout_from(nominal_name(schema->name), schema, NULL);

    for (uint32_t i = 0; i < schema->count; i++) {
        if (schema->columns[i].target)
            layout_retarget(columns, i, nominal_name(schema->columns[i].target));
    }

    plan_table *copy = inserted_gather(self->plan, table, columns, table->scope, NULL, 0);
    copy->copy_of = table;
    return copy;
}

void labels_substitute(draft *self, const declared_sink *sink, const GPtrArray *varied, GPtrArray *tables)
{
    for (guint i = 0; sink->variation && i < tables->len; i++) {
        for (guint k = 0; k < varied->len; k++) {
            if (g_str_equal(LISTED(tables, i)->layout->schema.name, AT(sink->varied, varied_table, k)->nominal))
                tables->pdata[i] = (void *)rename_table(self, scope_survivors(self, LISTED(varied, k)));
        }
    }
}

/* The task has a table for each label, and then the one that it makes. */
static void stack_rows(cpu_task *task, const void *data)
{
    const GPtrArray *labels = data;
    const replica *to = task->replicas[labels->len];
    const layout *columns = to->table->layout;
    uint64_t rows = 0;

    for (guint k = 0; k < labels->len; k++)
        rows += task->replicas[k]->table->rows;
    if (!cpu_prepare(task, (int)labels->len, rows))
        return;

    uint32_t *offsets = cpu_offsets(to), row = offsets[0] = 0;
    for (uint32_t e = 0; e < task->work->events; offsets[++e] = row) {
        for (guint k = 0; k < labels->len; k++) {
            const replica *from = task->replicas[k];
            const size_t first = cpu_offsets(from)[e], count = cpu_offsets(from)[e + 1] - first;
            for (uint32_t c = 1; count && c < columns->all_columns; c++) {
                const size_t width = columns->widths[c];
                memcpy((char *)cpu_column(to, c) + row * width, (const char *)cpu_column(from, c - 1) + first * width,
                       count * width);
            }
            for (size_t i = 0; i < count; i++)
                ((vsp_text *)cpu_column(to, 0))[row++] = (vsp_text){labels->pdata[k]};
        }
    }
}

static bool check_alike(const GPtrArray *tables, const GPtrArray *labels, vsp_error **error)
{
    const vsp_schema *first = &LISTED(tables, 0)->layout->schema;
    g_autofree char *nominal = schema_describe(first);

    if (vsp_schema_find(first, "variation") >= 0)
        return vsp_error_set(error, VSP_ERROR_USAGE, "it has a column \"variation\" of its own.");
    for (uint32_t i = 0; i < first->count; i++) {
        if (first->columns[i].target)
            return vsp_error_set(error, VSP_ERROR_USAGE, "its column \"%s\" refers to rows, which would move.",
                                 first->columns[i].name);
    }
    for (guint i = 1; i < tables->len; i++) {
        g_autofree char *columns = schema_describe(&LISTED(tables, i)->layout->schema);
        if (!g_str_equal(columns, nominal))
            return vsp_error_set(error, VSP_ERROR_USAGE, "it has the columns (%s), but in \"%s\" it has (%s).", nominal,
                                 (const char *)labels->pdata[i], columns);
    }
    return true;
}

static const plan_table *stack(draft *self, const GPtrArray *tables, GPtrArray *labels)
{
    const plan_table *first = LISTED(tables, 0);
    factory *stacker = inserted_new(self->plan, "label", first->layout->schema.name, first->scope);
    layout *columns = layout_new(first->layout->schema.name);
    layout_add(columns, &(vsp_column){"variation", VSP_TEXT, 1}, NULL);
    layout_merge(columns, &first->layout->schema, NULL);
    for (guint i = 0; i < tables->len; i++)
        inserted_read(stacker, LISTED(tables, i));

    const int made = inserted_make(self->plan, stacker, columns, first->scope);
    inserted_call(stacker, stack_rows, g_ptr_array_ref(labels), (GDestroyNotify)g_ptr_array_unref);
    return PORT(stacker, made);
}

bool labels_stack(draft *self, const declared_sink *sink, const GPtrArray *varied, GPtrArray *tables)
{
    for (guint i = 0; !sink->variation && i < tables->len; i++) {
        const plan_table *nominal = LISTED(tables, i);
        g_autoptr(GPtrArray) parts = g_ptr_array_new(), labels = g_ptr_array_new();
        g_autoptr(vsp_error) problem = NULL;
        list_add(parts, nominal);
        list_add(labels, NOMINAL);
        for (guint k = 0; k < varied->len; k++) {
            const varied_table *one = AT(sink->varied, varied_table, k);
            if (!g_str_equal(one->nominal, nominal->layout->schema.name))
                continue;
            list_add(parts, scope_bring(self, LISTED(varied, k), nominal->scope));
            list_add(labels, one->label);
        }
        if (parts->len == 1)
            continue;
        if (!check_alike(parts, labels, &problem))
            return vsp_param_refuse(sink->params, "tables", self->error,
                                    "the variations of \"%s\" can't be one table: %s Give each a sink, with "
                                    "`variation = LABEL`.",
                                    nominal->layout->schema.name, vsp_error_message(problem));
        tables->pdata[i] = (void *)stack(self, parts, labels);
    }
    return true;
}

void labels_add_parts(const plan_table *table, GPtrArray *parts)
{
    const plan_table *original = table;

    while (original->copy_of)
        original = original->copy_of;

    const factory *stacker =
        original->producer && g_str_has_prefix(original->producer->name, "label:") ? original->producer : NULL;
    for (unsigned i = 0; i < (stacker ? stacker->inputs : 1); i++)
        list_add(parts, stacker ? PORT(stacker, i) : table);
}
