/* Drawing a plan for Graphviz. */
#include "plan/plan.h"

#include "job/requirement.h"
#include "plan/labels.h"

#define CONDITION_STYLE "fillcolor=\"#fdf1d3\", color=\"#b98a1d\""
#define FILTER_COLOUR "\"#1a8a68\""

enum {
    LONGEST_LINE = 48
};

typedef struct {
    const job_plan *plan;
    GString *text;
    GPtrArray *resources; /* their names, each once */
} drawing;

/* Where a table comes from, as the job's author sees it. */
typedef struct {
    const char *node; /* NULL if it is only Vesper's bookkeeping */
    const char *style, *note;
} origin;

/* As text within an HTML label, where Graphviz would still take a backslash for an escape. */
static void add_escaped(GString *to, const char *text)
{
    g_autofree char *valid = g_utf8_make_valid(text, -1);

    for (const char *at = valid; *at; at = g_utf8_next_char(at)) {
        gunichar character = g_utf8_get_char(at);
        if (character == '\\')
            g_string_append(to, "\\\\");
        else if (character < 128 && strchr("<>&\"[]", (int)character))
            g_string_append_printf(to, "&#%u;", character);
        else
            g_string_append_unichar(to, g_unichar_isprint(character) ? character : ' ');
    }
}

static void add_id(GString *to, const char *name)
{
    g_autofree char *plain = g_strdelimit(g_utf8_make_valid(name, -1), "\"\\", '_');

    g_string_append_printf(to, "\"%s\"", plain);
}

static void begin_node(GString *to, const char *id, const char *name, const char *style)
{
    add_id(g_string_append(to, "    "), id);
    g_string_append_printf(to, " [%s, label=<<b>", style);
    add_escaped(to, name);
    g_string_append(to, "</b>");
}

static VSP_PRINTF(2) void add_line(GString *to, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    g_autofree char *line = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    g_auto(GStrv) words = g_strsplit(line, " ", -1);
    size_t length = 0;
    for (char **word = words; *word; word++) {
        bool breaks = !length || length + strlen(*word) > LONGEST_LINE;
        g_string_append(to, !breaks ? " " : length ? "<br/>" : "<br/><font point-size=\"10\">");
        add_escaped(to, *word);
        length = (breaks ? 0 : length) + strlen(*word) + 1;
    }
    g_string_append(to, length ? "</font>" : "");
}

static void end_node(GString *to)
{
    g_string_append(to, ">];\n");
}

static void add_files(GString *to, const vsp_params *params, const char *key)
{
    const param *files = params_find(params, key);

    if (files && files->count && **files->texts) {
        g_autofree char *first = g_path_get_basename(*files->texts);
        if (files->count > 1)
            add_line(to, "%s and %u more", first, files->count - 1);
        else
            add_line(to, "%s", first);
    }
}

static void add_edge(GString *to, const char *from, const char *onto, const char *style, const char *label)
{
    g_auto(GStrv) lines = g_strsplit(label, "\n", -1);

    add_id(g_string_append(to, "    "), from);
    add_id(g_string_append(to, " -> "), onto);
    g_string_append_printf(to, " [%s", style);
    for (char **line = lines; *line; line++)
        add_escaped(g_string_append(to, line == lines ? ", label=< " : "<br/> "), *line);
    g_string_append(to, *lines ? ">];\n" : "];\n");
}

/* Conversions of host objects are inserted too, but they are the author's code. */
static bool is_bookkeeping(const factory *one)
{
    return one->validates || one->repeats || (one->role == ROLE_INSERTED && !one->declared->declarations->len);
}

static const char *node_of(const factory *one)
{
    return one->condition ? one->condition->name : one->name;
}

static origin find_origin(const job_plan *plan, const plan_table *table)
{
    static const char *const folded[] = {"", " (fold per block)", " (fold per run)", " (fold per job)"};
    static const char plain[] = "style=solid", changing_level[] = "penwidth=2.4";

    while (table->copy_of && is_bookkeeping(table->producer))
        table = table->copy_of;
    for (guint i = 0; i < plan->learning->len; i++) {
        if (table == LEARNING(plan, i)->values)
            return (origin){LEARNING(plan, i)->condition->name, plain, ""};
    }
    if (table->condition)
        return (origin){table->condition->name, "color=\"#b98a1d\"", ""};
    if (table->part)
        return (origin){table->part->producer->name, changing_level, folded[table->part->producer->declared->per]};
    if (!table->producer)
        return (origin){table->scope->phase == VSP_LEVEL_EVENT ? "source" : NULL, plain, ""};
    if (!is_bookkeeping(table->producer))
        return (origin){table->producer->name, plain, ""};
    if (!table->scope->origin || table == table->scope->map)
        return (origin){0};
    return (origin){PORT(table->scope->events->producer, 0)->producer->name, changing_level, " (unfolded)"};
}

/* One edge from each node that it reads from, with all the tables that come that way. */
static void add_reading(const drawing *self, const char *reader, const plan_table *const *tables, guint count)
{
    g_autofree bool *done = g_new0(bool, count + 1);

    for (guint i = 0; i < count; i++) {
        origin from = find_origin(self->plan, tables[i]);
        g_autoptr(GString) label = g_string_new(NULL);
        if (done[i] || !from.node)
            continue;
        for (guint k = i; k < count; k++) {
            origin other = find_origin(self->plan, tables[k]);
            const char *name = tables[k]->layout->schema.name;
            bool repeats = done[k];
            if (g_strcmp0(other.node, from.node) != 0 || other.style != from.style)
                continue;
            for (guint later = k; later < count; later++)
                done[later] |= tables[later] == tables[k];
            if (!repeats && !(tables[k]->condition && g_str_equal(name, from.node)))
                g_string_append_printf(label, "%s%s%s", label->len ? "\n" : "",
                                       strrchr(name, '.') ? strrchr(name, '.') + 1 : name, other.note);
        }
        add_edge(self->text, from.node, reader, from.style, label->str);
    }
}

static void add_requiring(const drawing *self, const char *reader, const char *required)
{
    g_autoptr(requirement) parsed = requirement_parse(required ? required : "", NULL);

    for (guint i = 0; i < self->plan->tables->len; i++) {
        const plan_table *filter = TABLE(self->plan, i);
        if (filter->is_filter && !filter->hidden &&
            g_ptr_array_find_with_equal_func(parsed->names, filter->layout->schema.name, g_str_equal, NULL))
            add_edge(self->text, filter->producer->name, reader, "style=dashed, color=" FILTER_COLOUR, "");
    }
}

static void add_devices(const drawing *self, const factory *one)
{
    const vsp_runtime *runtime = self->plan->runtime;
    g_autofree char *places = runtime_names(runtime, factory_places(one));
    g_autofree char *others = runtime_names(runtime, one->devices.left & ~factory_places(one));
    g_autoptr(GString) absent = g_string_new(NULL);

    for (device_kind kind = KIND_OPENCL; kind < KIND_COUNT; kind++) {
        bool present = false;
        for (const device *on = runtime->devices; on < runtime->devices + runtime->count; on++)
            present |= on->kind == kind;
        if (one->recipes[kind] && !present && !one->pinned)
            g_string_append_printf(absent, "%s%s", absent->len ? ", " : "; has code for ", device_kind_name(kind));
    }
    add_line(self->text, "%s %s%s%s%s", one->pinned ? "pinned to" : "on", places, *others ? ", else " : "", others,
             absent->str);
}

static void add_factory(const drawing *self, const factory *one)
{
    bool filters = false;

    for (guint i = one->inputs; i < one->ports->len; i++)
        filters |= PORT(one, i)->is_filter;
    begin_node(self->text, node_of(one), node_of(one),
               one->condition ? CONDITION_STYLE
               : filters      ? "shape=octagon, style=filled, margin=0, fillcolor=\"#dff3ea\", color=" FILTER_COLOUR
               : one->role == ROLE_MAIN ? "fillcolor=\"#deeaf8\""
                                        : "fillcolor=white");
    if (one->role == ROLE_MAIN && !g_str_equal(one->declared->type->name, one->name))
        add_line(self->text, "%s", one->declared->type->name);
    if (one->scope && !scope_is_level(one->scope))
        add_line(self->text, "if %s", one->scope->name);
    if (one->declared->concurrency.serial || one->declared->concurrency.ordered)
        add_line(self->text, "one batch at a time%s", one->declared->concurrency.ordered ? ", in order" : "");
    add_devices(self, one);
    end_node(self->text);
}

static void add_sink(const drawing *self, const declared_sink *sink, const scope *of)
{
    const char *name = sink->params->section->name;

    begin_node(self->text, name, name, "shape=note, style=filled, fillcolor=\"#eeeeee\", color=\"#555555\"");
    add_line(self->text, "%s", sink->type->name);
    add_files(self->text, sink->params, sink->path ? "file" : "store");
    if (!scope_is_level(of))
        add_line(self->text, "if %s", of->name);
    end_node(self->text);
}

static void add_source(const drawing *self)
{
    const source_description *source = &self->plan->source;

    begin_node(self->text, "source", "source",
               "shape=cylinder, style=filled, fillcolor=\"#eeeeee\", color=\"#555555\"");
    add_line(self->text, "%s", source->type_name);
    for (guint i = 0; i < source->sections->len; i++)
        add_files(self->text, SOURCE_SECTION(source, i)->params, "files");
    end_node(self->text);
}

/* Each level but that of the source's events has a box. NULL stands for derived conditions. */
static void add_level(const drawing *self, const scope *level, guint number)
{
    const job_plan *plan = self->plan;
    bool boxed = level && level != plan->roots[VSP_LEVEL_EVENT];

    if (boxed) {
        g_string_append_printf(self->text, "    subgraph cluster_%u {\n    label=<%s", number,
                               level->origin ? "each of " : "");
        add_escaped(self->text, level->name);
        g_string_append(self->text, ">;\n");
    }
    for (guint i = 0; i < plan->order->len; i++) {
        const factory *one = FACTORY(plan, i);
        if (!is_bookkeeping(one) && (one->scope ? one->scope->level : NULL) == level)
            add_factory(self, one);
    }
    for (guint i = 0; i < plan->sinks->len; i++) {
        if (SINK_SCOPE(plan, i)->level == level)
            add_sink(self, PLAN_SINK(plan, i)->declared, SINK_SCOPE(plan, i));
    }
    g_string_append(self->text, boxed ? "    }\n" : "");
}

static void add_condition(const drawing *self, const condition *one)
{
    const learning *learned = plan_find_learning(self->plan, one);

    if (one->inputs || !(one->used || learned))
        return;
    begin_node(self->text, one->name, one->name, CONDITION_STYLE);
    add_files(self->text, one->params, "file");
    add_files(self->text, one->params, "intervals");
    add_files(self->text, one->params, "store");
    if (learned)
        add_line(self->text, "learned in %s%u pass%s", learned->until ? "at most " : "", learned->limit,
                 learned->limit == 1 ? "" : "es");
    end_node(self->text);
    for (int i = 0; learned && i < (learned->until ? 2 : 1); i++) {
        const plan_table *table = i ? learned->until : learned->from;
        g_autofree char *label = g_strconcat(i ? "until " : "next pass: ", table->layout->schema.name, NULL);
        add_edge(self->text, find_origin(self->plan, table).node, one->name,
                 i ? "constraint=false, color=\"#c2284a\", fontcolor=\"#c2284a\", style=dashed"
                   : "constraint=false, color=\"#c2284a\", fontcolor=\"#c2284a\", penwidth=1.6",
                 label);
    }
}

static void add_resources(const drawing *self, const factory *user)
{
    for (guint i = 0; i < user->declared->concurrency.resources->len; i++) {
        char *name = user->declared->concurrency.resources->pdata[i];
        g_autofree char *id = g_strconcat("resource ", name, NULL);
        if (!g_ptr_array_find_with_equal_func(self->resources, name, g_str_equal, NULL)) {
            g_ptr_array_add(self->resources, name);
            begin_node(self->text, id, name,
                       "shape=ellipse, style=filled, margin=0, fillcolor=\"#eee6f7\", color=\"#8055b8\"");
            add_line(self->text, "resource");
            end_node(self->text);
        }
        add_edge(self->text, id, node_of(user), "style=dotted, dir=none, penwidth=1.6, color=\"#8055b8\"", "");
    }
}

char *plan_dot(const job_plan *plan)
{
    g_autoptr(GPtrArray) resources = g_ptr_array_new();
    drawing self = {plan, g_string_new(NULL), resources};

    g_string_append(
        self.text,
        "digraph job {\n"
        "    graph [fontname=Helvetica, fontsize=11, labeljust=l, style=\"rounded,filled\", fillcolor=\"#f7f8fa\", "
        "pencolor=\"#b8bec8\", ranksep=0.25, nodesep=0.35, pad=0.15];\n"
        "    node [fontname=Helvetica, fontsize=13, shape=box, style=\"rounded,filled\", color=\"#1f68b4\"];\n"
        "    edge [fontname=Helvetica, fontsize=10, color=\"#555555\", arrowsize=0.7];\n");
    add_source(&self);
    add_level(&self, NULL, 0);
    for (guint i = 0; i < plan->scopes->len; i++) {
        if (scope_is_level(plan->scopes->pdata[i]))
            add_level(&self, plan->scopes->pdata[i], i);
    }
    for (guint i = 0; i < plan->conditions->list->len; i++)
        add_condition(&self, PLAN_CONDITION(plan, i));
    for (guint i = 0; i < plan->order->len; i++) {
        const factory *one = FACTORY(plan, i);
        if (is_bookkeeping(one))
            continue;
        add_reading(&self, node_of(one), (const plan_table *const *)one->ports->pdata, one->inputs);
        add_requiring(&self, node_of(one), one->declared->required);
        add_resources(&self, one);
    }
    for (guint i = 0; i < plan->sinks->len; i++) {
        const plan_sink *sink = PLAN_SINK(plan, i);
        const section *from = sink->declared->params->section;
        g_autoptr(GPtrArray) tables = g_ptr_array_new();
        for (guint k = 0; k < sink->tables->len; k++)
            labels_add_parts(LISTED(sink->tables, k), tables);
        add_reading(&self, from->name, (const plan_table *const *)tables->pdata, tables->len);
        add_requiring(&self, from->name, sink->declared->required);
    }
    return g_string_free(g_string_append(self.text, "}\n"), false);
}
