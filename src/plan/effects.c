/* Refusing what a job says and nothing would heed, since its author has probably meant something else. */
#include "plan/plan.h"

#include "conditions/providers.h"
#include "job/requirement.h"
#include "job/variation.h"

/* Whether the command line or the program has set it, over a job file. A file may hold factories for another choice of
 * tables, but what is set for this one run is meant for this run. */
static bool is_for_this_run(const job_plan *self, const setting *given)
{
    return given && given->overrides && self->job->path;
}

/* A run that looks at an earlier table of the chain may keep the rest of its usual command line. */
static bool chooses_tables(const job_plan *self)
{
    for (guint i = 0; i < self->declared->sinks->len; i++) {
        if (is_for_this_run(self, section_find(DECLARED_SINK(self->declared, i)->params->section, "tables")))
            return true;
    }
    return false;
}

static const setting *first_for_this_run(const job_plan *self, const section *from)
{
    for (guint i = 0; !chooses_tables(self) && i < from->settings->len; i++) {
        const setting *given = from->settings->pdata[i];
        if (is_for_this_run(self, given) && *given->value)
            return given;
    }
    return NULL;
}

/* `read` gets the conditions that any factory names. `absent` gets the names of optional ones that have no section. */
static void find_read_conditions(const job_plan *self, GHashTable *read, GPtrArray *absent)
{
    for (guint i = 0; i < self->declared->factories->len; i++) {
        const declared_factory *reader = DECLARED_FACTORY(self->declared, i);
        plan_note_conditions(self, reader, read);
        for (guint k = 0; k < reader->declarations->len; k++) {
            const declaration *one = DECLARATION(reader, k);
            if (one->item->kind != VSP_ITEM_CONDITION)
                continue;
            g_autofree char *key = declaration_key(one);
            condition *usual = declared_job_find_condition(self->declared, one->item->name).condition;
            if (is_for_this_run(self, section_find(reader->section, key)))
                g_hash_table_add(read, usual);
            if (!usual && !one->chosen)
                g_ptr_array_add(absent, (void *)one->item->name);
        }
    }
}

/* Whether this run gives a factory another type. The file may then have conditions that only the old type read. */
static bool replaces_a_type(const job_plan *self)
{
    for (guint i = 0; i < self->declared->factories->len; i++) {
        if (is_for_this_run(self, section_find(DECLARED_FACTORY(self->declared, i)->section, "type")))
            return true;
    }
    return false;
}

static bool check_conditions(const job_plan *self, vsp_error **error)
{
    g_autoptr(GHashTable) read = g_hash_table_new(NULL, NULL);
    g_autoptr(GPtrArray) absent = g_ptr_array_new();

    find_read_conditions(self, read, absent);

    bool may_be_left_over = !absent->len && replaces_a_type(self);
    for (guint i = 0; i < self->conditions->list->len; i++) {
        const condition *one = PLAN_CONDITION(self, i);
        const section *from = one->params->section;
        const setting *given = first_for_this_run(self, from);
        if (plan_reads_condition(self, one) || strchr(one->name, '@') ||
            (!one->provider && !declared_job_find_condition(self->declared, one->name).maker))
            continue;
        if (!g_hash_table_contains(read, one) && !condition_is_learned(one) && !may_be_left_over) {
            g_autofree char *hint = suggest(one->name, absent, "The job lacks");
            return section_refuse(from, NULL, error,
                                  "no factory reads the condition \"%s\". Rename it, bind it with `in.NAME = %s`, or "
                                  "remove it.%s",
                                  one->name, one->name, hint);
        }
        if (given)
            return section_refuse(
                from, given->key, error,
                "it would have no effect, since nothing that the sinks need reads the condition \"%s\".", one->name);
    }
    return true;
}

static void note_list(GHashTable *names, const section *from, const char *key)
{
    const setting *given = section_find(from, key);
    g_auto(GStrv) listed = split_list(given ? given->value : "");

    for (char **name = listed; *name; name++)
        g_hash_table_add(names, g_strdup(*name));
}

/* The names of the tables and filters that any section asks for. NULL if this run asks for others than its file. */
static GHashTable *find_named_tables(const job_plan *self)
{
    g_autoptr(GHashTable) names = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);

    for (guint i = SECTION_SOURCE + 1; i < self->job->sections->len; i++) {
        const section *from = JOB_SECTION(self->job, i);
        g_autofree char *text = section_text(from, "require");
        g_autoptr(requirement) required = requirement_parse(text ? text : "", NULL);
        for (const char *const *key = (const char *const[]){"require", "tables", "until", "from", NULL}; *key; key++) {
            if (section_find(from, *key) && section_find(from, *key)->overrides)
                return NULL;
            note_list(names, from, *key);
        }
        for (guint k = 0; required && k < required->names->len; k++)
            g_hash_table_add(names, g_strdup(required->names->pdata[k]));
    }
    for (guint i = 0; i < self->declared->factories->len; i++) {
        const declared_factory *reader = DECLARED_FACTORY(self->declared, i);
        for (guint k = 0; k < reader->declarations->len; k++) {
            const declaration *one = DECLARATION(reader, k);
            for (char **name = one->bound; declaration_is_read(one) && *name; name++)
                g_hash_table_add(names, g_strdup(*name));
        }
    }
    return self->job->kept->len ? NULL : g_steal_pointer(&names);
}

/* The name of a filter's verdict, or NULL if it also makes tables, since it may be there for those. */
static const char *only_verdict(const declared_factory *of)
{
    const char *found = NULL;

    for (guint i = 0; i < of->declarations->len; i++) {
        const declaration *one = DECLARATION(of, i);
        if (declaration_is_output(one) && !(one->item->flags & VSP_ITEM_IS_FILTER))
            return NULL;
        found = declaration_is_output(one) ? one->bound[0] : found;
    }
    return found;
}

static bool check_idle_factory(const job_plan *self, const declared_factory *one, GHashTable *named, vsp_error **error)
{
    const setting *given = first_for_this_run(self, one->section);
    const char *verdict = only_verdict(one);

    if (verdict && named && !g_hash_table_contains(named, verdict))
        return section_refuse(
            one->section, NULL, error,
            "nothing requires the filter \"%s\", so it would reject no event. Give a factory or a sink "
            "`require = %s`, or remove it.",
            one->name, verdict);
    return !given || section_refuse(one->section, given->key, error,
                                    "it would have no effect, since no sink needs the factory \"%s\". Name one of its "
                                    "tables in a sink's `tables`.",
                                    one->name);
}

static bool check_factories(const job_plan *self, vsp_error **error)
{
    g_autoptr(GHashTable) named = find_named_tables(self), running = g_hash_table_new(NULL, NULL);
    g_autoptr(GHashTable) planned = plan_index_factories(self);

    for (guint i = 0; i < self->order->len; i++)
        g_hash_table_add(running, (void *)FACTORY(self, i)->declared->section);
    for (guint i = 0; i < self->declared->factories->len; i++) {
        const declared_factory *one = DECLARED_FACTORY(self->declared, i);
        const factory *wired = g_hash_table_lookup(planned, one);
        if (one->role != ROLE_MAIN || strchr(one->name, '@'))
            continue;
        if (!g_hash_table_contains(running, one->section) && !one->condition &&
            !check_idle_factory(self, one, named, error))
            return false;
        if (wired && one->own_policy && one->tolerated && !wired->guard)
            return vsp_param_refuse(one->params, "on_error", error,
                                    "\"%s\" works on %s, so there is no event to go on without.", one->name,
                                    one->condition ? "conditions" : "the results of folds");
    }
    return true;
}

/* A program that takes tables, or a sink that picks a variation, has chosen what it wants of the file. */
static bool check_variations(const job_plan *self, vsp_error **error)
{
    bool chooses = chooses_tables(self) || self->job->kept->len;

    for (guint i = 0; i < self->declared->sinks->len; i++) {
        const section *from = DECLARED_SINK(self->declared, i)->params->section;
        chooses |= from->receiver || section_find(from, "variation");
    }
    for (guint i = 0; !chooses && self->declared->variants && i < self->declared->variants->len; i++) {
        const variant *one = VARIANT(self->declared->variants, i);
        bool runs = false;
        for (guint k = 0; k < self->order->len; k++)
            runs |= g_str_has_suffix(FACTORY(self, k)->name, one->suffix);
        if (!runs)
            return section_refuse(
                one->from, NULL, error,
                "variation \"%s\" changes no result that a sink writes. To write its tables of single "
                "events, give a sink `variation = %s`.",
                one->from->name, one->label);
    }
    return true;
}

/* Whether the key has a value other than its default. A job's recorded configuration spells out every default. */
static bool is_changed(const vsp_params *keys, const char *key)
{
    const param *found = params_find(keys, key);
    g_autofree char *usual = found ? item_default(found->item) : NULL;

    return found && found->count && **found->texts && section_find(keys->section, key) &&
           g_strcmp0(*found->texts, usual) != 0;
}

/* The key `winner` takes the place of `loser`, which is only meant where this run sets it over its file. */
static bool check_not_overridden(const job_plan *self, const vsp_params *keys, const char *loser, const char *winner,
                                 vsp_error **error)
{
    return !is_changed(keys, loser) || !is_changed(keys, winner) ||
           (is_for_this_run(self, section_find(keys->section, winner)) &&
            !is_for_this_run(self, section_find(keys->section, loser))) ||
           vsp_param_refuse(keys, loser, error, "it would have no effect beside `%s`, at %s. Set only one of them.",
                            winner, section_place(keys->section, winner));
}

static bool check_keys(const job_plan *self, vsp_error **error)
{
    for (guint i = 0; i < self->source.sections->len; i++) {
        if (!check_not_overridden(self, SOURCE_SECTION(&self->source, i)->params, "run_column", "runs", error))
            return false;
    }
    for (const char *const *key = (const char *const[]){"trace_window", "trace_size", NULL}; *key; key++) {
        if (is_for_this_run(self, section_find(self->params->section, *key)) &&
            !section_find(self->params->section, "trace"))
            return vsp_param_refuse(self->params, *key, error, "the job records no trace. Add --trace FOLDER.");
    }
    return true;
}

bool plan_check_effects(const job_plan *self, vsp_error **error)
{
    /* The job that wrote the shards has run already, so it is too late to mend it. */
    return self->job->shards || (check_conditions(self, error) && check_factories(self, error) &&
                                 check_variations(self, error) && check_keys(self, error));
}
