/* A plan as text for people to read. */
#include "plan/segment.h"

static void add_table(GString *text, const char *word, const layout *columns, const char *note)
{
    g_autofree char *list = schema_describe(&columns->schema);

    g_string_append_printf(text, "    %-9s %s (%s)%s\n", word, columns->schema.name,
                           columns->object_type ? columns->object_type : list, note);
}

static void add_need(GString *text, const char *need)
{
    if (*need)
        g_string_append_printf(text, "%s%s", text->len ? "; " : ", and the device meets: ", need);
}

static const char *code_for(const factory *one, device_kind kind)
{
    const recipe *steps = one->recipes[kind];

    for (guint i = 0; i < STEP_COUNT(steps); i++) {
        const recipe_step *step = STEP_OF(steps, i);
        if (step->kind == STEP_CODELET)
            return "a StarPU codelet";
        if (step->kind == STEP_NATIVE || step->kind == STEP_HOST ||
            (step->kind == STEP_CALL && step->call.code->kind != VSP_STEP_PORTABLE))
            return kind == KIND_CPU ? "host code" : "native code";
    }
    return "portable kernels";
}

static void add_placement(GString *text, const job_plan *plan, const factory *one, device_set uncompiled,
                          const factory *next)
{
    g_autofree char *allowed = runtime_names(plan->runtime, one->devices.left & ~uncompiled),
                    *preferred = runtime_names(plan->runtime, one->preferred & ~uncompiled);
    g_autoptr(GString) needs = g_string_new(NULL);
    const setting *own = section_find(one->declared->section, "needs");

    FOR_EACH_ITEM(item, one->declared->type)
        add_need(needs, item->kind == VSP_ITEM_NEEDS ? item->detail : "");
    add_need(needs, own ? own->value : "");
    g_string_append_printf(text, "    %-9s %s%s%s\n", "runs on", allowed, *preferred ? ", preferring " : "", preferred);
    for (const device *on = plan->runtime->devices; on < plan->runtime->devices + plan->runtime->count; on++) {
        if (one->devices.reasons[on->index])
            g_string_append_printf(text, "    %-9s %s: %s\n", "not on", on->name, one->devices.reasons[on->index]);
        else if (uncompiled & DEVICE_BIT(on->index))
            g_string_append_printf(text, "    %-9s %s: its kernels don't compile there\n", "not on", on->name);
        else if (on->workers)
            g_string_append_printf(text, "    %-9s %s: it has %s%s%s\n", "can use", on->name, code_for(one, on->kind),
                                   one->pinned ? ", is pinned there" : "", needs->str);
    }
    if (next)
        g_string_append_printf(text, "    %-9s with %s, into one task\n", "fused", next->name);
    g_string_append_printf(text, "    %-9s", "code for");
    for (device_kind kind = KIND_CPU; kind < KIND_COUNT; kind++) {
        if (one->recipes[kind])
            g_string_append_printf(text, " %s", device_kind_name(kind));
    }
    g_string_append_c(text, '\n');
}

static void add_factory(GString *text, const job_plan *plan, guint index)
{
    static const char *const level_notes[] = {"", " per block", " per run", " per job"};
    const factory *one = FACTORY(plan, index);

    g_string_append_printf(text, "%u. %s %s, of type %s\n", index + 1, factory_word(one), one->name,
                           one->declared->type->name);
    if (one->scope && one->scope != plan->roots[VSP_LEVEL_EVENT])
        g_string_append_printf(text, "    %-9s %s%s%s\n", "works on", one->scope->level->name,
                               scope_is_level(one->scope) ? "" : ", where ",
                               scope_is_level(one->scope) ? "" : one->scope->name);
    for (guint i = 0; i < one->inputs; i++) {
        const plan_table *table = PORT(one, i);
        const char *from = table->condition ? table->condition->name
                           : table->part    ? table->part->producer->name
                                            : "the source";
        g_string_append_printf(text, "    %-9s %s, from %s%s\n", "reads", table->layout->schema.name,
                               table->condition ? "condition " : "", table->producer ? table->producer->name : from);
    }
    for (guint i = one->inputs; i < one->ports->len - (one->guard != NULL); i++)
        add_table(text, PORT(one, i)->result ? "folds" : "makes", PORT(one, i)->layout,
                  PORT(one, i)->result ? level_notes[one->declared->per] : "");
}

static void add_source(GString *text, const source_description *source)
{
    for (guint i = 0; i < source->sections->len; i++) {
        const source_section_description *one = SOURCE_SECTION(source, i);
        const section *from = one->params->section;
        g_autofree char *files =
            one->type->without_files ? NULL : g_strjoinv("; ", params_find(one->params, "files")->texts);
        g_string_append_printf(text, "%s%s, of type %s%s%s%s\n", is_first_source(from) ? "" : "source ", from->name,
                               one->type->name, one->is_joined ? ", joining" : "", files ? ": " : "",
                               files ? files : "");
    }
    for (guint i = 0; i < source->layouts->len; i++)
        add_table(text, "makes", source->layouts->pdata[i], "");
}

char *plan_describe(const job_plan *plan, const device_set *uncompiled)
{
    g_auto(segment_list) segments = segments_find(plan, plan->order, NULL);
    g_autoptr(GHashTable) planned = plan_index_factories(plan);
    GString *text = g_string_new(NULL);

    add_source(text, &plan->source);
    for (guint i = 0; i < plan->conditions->list->len; i++) {
        const condition *one = PLAN_CONDITION(plan, i);
        if (one->used && !one->inputs)
            g_string_append_printf(text, "condition %s, from %s\n", one->name, one->origin);
    }
    for (guint i = 0; i < plan->learning->len; i++) {
        const learning *one = LEARNING(plan, i);
        g_string_append_printf(text, "condition %s is learned from %s, in at most %u pass%s\n", one->condition->name,
                               one->from->layout->schema.name, one->limit, one->limit == 1 ? "" : "es");
    }
    for (guint i = 0; i < plan->order->len; i++) {
        add_factory(text, plan, i);
        add_placement(text, plan, FACTORY(plan, i), uncompiled[i], segment_next(segments.of[i], FACTORY(plan, i)));
    }
    for (guint i = 0; i < plan->sinks->len; i++) {
        const declared_sink *sink = PLAN_SINK(plan, i)->declared;
        g_autofree char *names = g_strjoinv(", ", sink->names);
        g_string_append_printf(text, "sink %s, of type %s%s%s\n    %-9s %s\n", sink->params->section->name,
                               sink->type->name, sink->path ? ": " : "", sink->path ? sink->path : "", "writes", names);
    }
    for (guint i = 0; i < plan->declared->factories->len; i++) {
        const declared_factory *one = DECLARED_FACTORY(plan->declared, i);
        if (!g_hash_table_contains(planned, one) && !strchr(one->name, '@'))
            g_string_append_printf(text, "%s %s doesn't run: no sink needs it\n", section_kind_name(one->section->kind),
                                   one->name);
    }
    return g_string_free(text, false);
}
