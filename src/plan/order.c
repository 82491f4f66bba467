#include "plan/order.h"

#include "conditions/providers.h"
#include "job/column_choice.h"
#include "job/requirement.h"
#include "job/timed.h"
#include "plan/plan.h"

enum {
    DEEPEST = 2000
};

typedef struct {
    job_order *order;
    const declared_job *job;
    GPtrArray *path;  /* the factories being visited */
    GHashTable *seen; /* the set of those, and of those that are done */
    GHashTable *done;
    GHashTable *windows; /* from the name of a window's table to that of the source's which its rows are taken from */
    vsp_error **error;
} ordering;

bool factory_has_state(const declared_factory *one)
{
    return one->concurrency.state || one->concurrency.serial || one->concurrency.finest || one->concurrency.save;
}

bool factory_waits_for_failures(const declared_job *job, const declared_factory *one)
{
    bool others_skip = false;

    if (!factory_has_state(one) || !type_folds(one->type))
        return false;
    /* What a pass learns mustn't come to depend on the factories that use it. */
    for (guint i = 0; i < job->conditions->list->len; i++) {
        if (section_find(((const condition *)job->conditions->list->pdata[i])->params->section, "from"))
            return false;
    }
    for (guint i = 0; i < job->factories->len; i++) {
        const declared_factory *other = DECLARED_FACTORY(job, i);
        others_skip |= other != one && (other->own_policy ? other->tolerated : job->options->tolerated);
    }
    return others_skip;
}

const char *unfolded_name(const declared_factory *maker, const vsp_column *range)
{
    g_autofree char *name = g_strconcat(range->name, strchrnul(maker->section->name, '@'), NULL);

    return g_intern_string(name);
}

static bool note_name(ordering *self, declared_factory *maker, const declaration *one, const char *name)
{
    const declared_factory *other = g_hash_table_lookup(self->order->makers, name);

    if (!other && !g_str_equal(name, "events"))
        return g_hash_table_insert(self->order->makers, (char *)name, maker);
    if (name != one->bound[0])
        return declaration_refuse(one, maker, self->error, "unfolds the table \"%s\", which %s makes too.", name,
                                  other ? other->name : "every source");
    return declaration_refuse(one, maker, self->error, "makes \"%s\", as %s does. Rename one with `out.%s = NAME`.",
                              name, other ? other->name : "every source", one->item->name);
}

/* Where `join` has numbered them, their bare name stands for all. */
static bool note_windows(ordering *self, declared_factory *maker, const declaration *made)
{
    g_autoptr(GArray) windows = factory_windows(maker, made, self->job->job);

    for (const window_table *one = AT(windows, window_table, 0); one < AT(windows, window_table, windows->len); one++) {
        if (!note_name(self, maker, made, one->name) ||
            (!g_hash_table_contains(self->windows, one->stem) && one->stem != one->name &&
             !note_name(self, maker, made, one->stem)))
            return false;
        g_hash_table_insert(self->windows, (char *)one->stem, (char *)one->wide_stem);
        g_hash_table_insert(self->windows, (char *)one->name, (char *)one->wide);
    }
    return true;
}

static bool note_outputs(ordering *self, declared_factory *maker)
{
    for (guint i = 0; !maker->condition && i < maker->declarations->len; i++) {
        const declaration *one = DECLARATION(maker, i);
        if (declaration_is_output(one) &&
            !(note_name(self, maker, one, one->bound[0]) && note_windows(self, maker, one)))
            return false;
        for (uint32_t k = 0; one->item->flags & VSP_ITEM_IS_UNFOLD && k < one->layout->all_columns; k++) {
            const vsp_column *column = &one->layout->columns[k];
            if (column->type == VSP_RANGE && !note_name(self, maker, one, unfolded_name(maker, column)))
                return false;
        }
    }
    return true;
}

static bool refuse_cycle(const ordering *self, const declared_factory *again)
{
    g_autoptr(GString) names = g_string_new(again->name);
    guint first = 0;

    g_ptr_array_find(self->path, again, &first);
    for (guint i = first + 1; i <= self->path->len; i++)
        g_string_append_printf(names, "%s %s", i == first + 1 ? " needs" : ", which needs",
                               (i < self->path->len ? (declared_factory *)self->path->pdata[i] : again)->name);
    return section_refuse(again->section, NULL, self->error, "there is a cycle of %s: %s.%s",
                          again->condition ? "derived conditions" : "factories", names->str,
                          first + 1 == self->path->len ? " Give its output another name, with `out.NAME =`." : "");
}

static bool visit(ordering *self, declared_factory *one);

/* NOLINTNEXTLINE(misc-no-recursion): no deeper than DEEPEST */
static bool visit_maker(ordering *self, const char *name)
{
    declared_factory *maker = g_hash_table_lookup(self->order->makers, name);

    return !maker || visit(self, maker);
}

/* NOLINTNEXTLINE(misc-no-recursion) */
static bool visit_filters(ordering *self, const section *from, const char *text)
{
    g_autoptr(requirement) required = requirement_parse(text ? text : "", self->error);

    if (!required)
        return vsp_error_prefix(self->error, "%s: %s.require: ", section_place(from, "require"), from->name);
    for (guint i = 0; i < required->names->len; i++) {
        if (!visit_maker(self, required->names->pdata[i]))
            return false;
    }
    return true;
}

/* The factories that a condition learns from are visited last, since they may read the condition itself. */
static bool note_learning(const ordering *self, condition *one)
{
    list_add_once(self->order->learned, one);
    return self->order->learned->len <= MOST_LEARNED ||
           section_refuse(one->params->section, "from", self->error, "a job may learn at most %d conditions.",
                          MOST_LEARNED);
}

static bool is_the_sources(const ordering *self, const char *name)
{
    return !g_hash_table_contains(self->order->makers, name) && !g_str_equal(name, "events");
}

/* The source's table that has the columns of that one, or NULL. */
static const char *source_table(const ordering *self, const char *name)
{
    return is_the_sources(self, name) ? name : g_hash_table_lookup(self->windows, name);
}

static void want_written(const ordering *self, const declared_sink *sink, const char *name)
{
    g_autoptr(GPtrArray) patterns = source_table(self, name) ? column_choice_cover(sink->columns, name) : NULL;

    if (patterns)
        wanted_tables_add_written(self->order->wanted, source_table(self, name), patterns, 0);
}

/* NOLINTNEXTLINE(misc-no-recursion) */
static bool visit_input(ordering *self, const declaration *read, const char *name)
{
    if (read->item->kind == VSP_ITEM_CONDITION) {
        named_condition named = declared_job_find_condition(self->job, name);
        if (named.maker)
            return visit(self, named.maker);
        return !named.condition || !condition_is_learned(named.condition) || note_learning(self, named.condition);
    }
    if (source_table(self, name) && !read->columns)
        wanted_tables_add(self->order->wanted, source_table(self, name),
                          read->layout->object_type ? NULL : &read->layout->schema,
                          !read->chosen && read->item->flags & VSP_ITEM_IS_OPTIONAL ? WANT_IF_PRESENT : 0);
    return visit_maker(self, name);
}

/* NOLINTNEXTLINE(misc-no-recursion) */
static bool visit(ordering *self, declared_factory *one)
{
    bool is_new = g_hash_table_add(self->seen, one);

    if (is_new && factory_waits_for_failures(self->job, one))
        g_hash_table_add(self->order->late, one);
    for (guint i = 0; i < self->path->len && g_hash_table_contains(self->order->late, one); i++)
        g_hash_table_add(self->order->late, self->path->pdata[i]);
    if (!is_new)
        return g_hash_table_contains(self->done, one) || refuse_cycle(self, one);
    if (self->path->len == DEEPEST)
        return section_refuse(one->section, NULL, self->error, "a chain may have at most %d factories.", DEEPEST);
    g_ptr_array_add(self->path, one);
    if (!visit_filters(self, one->section, one->required))
        return false;
    for (guint i = 0; i < one->declarations->len; i++) {
        const declaration *read = DECLARATION(one, i);
        for (char **name = read->bound; declaration_is_read(read) && *name; name++) {
            if (!visit_input(self, read, *name))
                return false;
        }
    }
    g_ptr_array_remove_index(self->path, self->path->len - 1);
    g_hash_table_add(self->done, one);
    g_ptr_array_add(self->order->needed, one);
    return true;
}

static bool visit_sink(ordering *self, const declared_sink *sink)
{
    for (char **name = sink->names; *name; name++) {
        named_condition named = declared_job_find_condition(self->job, *name);
        if (!is_the_sources(self, *name)) {
            want_written(self, sink, *name);
            if (!visit_maker(self, *name))
                return false;
        } else if (!named.condition || named.table || !condition_is_learned(named.condition)) {
            want_written(self, sink, *name);
        } else if (!note_learning(self, named.condition)) {
            return false;
        }
    }
    for (guint i = 0; i < sink->varied->len; i++) {
        const char *name = AT(sink->varied, varied_table, i)->name;
        condition *learned = declared_job_find_condition(self->job, name).condition;
        if (!(is_the_sources(self, name) ? note_learning(self, learned) : visit_maker(self, name)))
            return false;
    }
    return visit_filters(self, sink->params->section, sink->required);
}

/* A COLUMN takes any type of number, so it is asked for after the inputs that need a certain type. */
static void want_columns(const ordering *self, const declared_factory *reader)
{
    for (guint i = 0; i < reader->declarations->len; i++) {
        const declaration *read = DECLARATION(reader, i);
        const char *table = read->columns ? source_table(self, read->bound[0]) : NULL;
        for (char **name = read->columns; table && *name; name++) {
            vsp_column column = {*name, VSP_DOUBLE, 1};
            g_autofree char *array = strchr(*name, '[') ? g_strndup(*name, strcspn(*name, "[")) : NULL;
            wanted_tables_add(self->order->wanted, table, &(vsp_schema){NULL, &column, !array}, WANT_ANY_NUMBERS);
            if (array)
                wanted_tables_add_indexed(self->order->wanted, table, g_strstrip(array));
        }
    }
}

bool job_order_find(job_order *self, const declared_job *job, vsp_error **error)
{
    g_autoptr(GPtrArray) path = g_ptr_array_new();
    g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL), done = g_hash_table_new(NULL, NULL);
    g_autoptr(GHashTable) windows = g_hash_table_new(g_str_hash, g_str_equal);
    ordering state = {self, job, path, seen, done, windows, error};
    bool fine = true;

    *self = (job_order){g_hash_table_new(g_str_hash, g_str_equal),
                        g_ptr_array_new(),
                        0,
                        g_hash_table_new(NULL, NULL),
                        g_ptr_array_new(),
                        wanted_tables_new()};
    for (guint i = 0; fine && i < job->factories->len; i++)
        fine = note_outputs(&state, DECLARED_FACTORY(job, i));
    for (guint i = 0; fine && i < job->sinks->len; i++)
        fine = visit_sink(&state, DECLARED_SINK(job, i));
    for (guint i = 0; fine && i < job->job->kept->len; i++)
        fine = visit_maker(&state, job->job->kept->pdata[i]);
    self->for_sinks = self->needed->len;
    for (guint i = 0; fine && i < self->learned->len; i++) {
        const vsp_params *keys = ((const condition *)self->learned->pdata[i])->params;
        fine = visit_maker(&state, vsp_param_text(keys, "from")) && visit_maker(&state, vsp_param_text(keys, "until"));
    }
    for (guint i = 0; fine && i < self->needed->len; i++)
        want_columns(&state, self->needed->pdata[i]);
    return fine;
}

void job_order_clear(job_order *self)
{
    g_hash_table_unref(self->makers);
    g_ptr_array_unref(self->needed);
    g_hash_table_unref(self->late);
    g_ptr_array_unref(self->learned);
    g_array_unref(self->wanted);
}
