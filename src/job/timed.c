#include "job/timed.h"

#include "base/value.h"

static const vsp_item items[] = VSP_ITEMS(
    PARAM_LIST(vsp_text, join_time, REQUIRED, "the column of times to join by, as COLUMN or TABLE.COLUMN"),
    PARAM_LIST(double, unit_ns, "", "what 1 is in that column; by default 1 ns, or the unit that the file states"),
    PARAM_LIST(int64_t, offset_ns, "0", "what is added to its times"),
    PARAM(vsp_text, on_late, "stop", "stop or skip: what to do about a row that is later than late_ns"),
    PARAM(double, silence_seconds, 60, "how long to wait for an input that sends nothing, or 0 for ever"),
    PARAM(vsp_text, on_silence, "stop", "stop or skip: whether to go on without it then"),
    PARAM(vsp_text, ahead_limit, "64 MiB", "room for a live input's rows while it is ahead of the others"));

static const vsp_item lateness_items[] =
    VSP_ITEMS(PARAM_LIST(double, late_ns, "0", "how much earlier than one before it a row may be"));

bool section_is_timed(const section *from)
{
    const setting *given = section_find(from, "join_time");

    return from->kind == SECTION_SOURCE && given && *given->value;
}

bool timed_declare_keys(vsp_params *params, vsp_error **error)
{
    return params_declare(params, items, error) &&
           (params_find(params, "late_ns") || params_declare(params, lateness_items, error));
}

static const char *interned(char *text)
{
    g_autofree char *owned = text;

    return g_intern_string(owned);
}

/* 0 unless its files are read side by side. */
static size_t count_joined_files(const section *from)
{
    g_autofree char *text = section_text(from, "join");
    const setting *files = section_find(from, "files");
    bool joins = false;

    if (!text || !files || value_parse(VSP_BOOL, text, strlen(text), false, &joins) || !joins)
        return 0;

    g_auto(GStrv) paths = split_list(files->value);
    return g_strv_length(paths);
}

static timed_table name_table(const section *from, const char *entry, size_t file, bool is_numbered)
{
    const char *dot = strchr(entry, '.');
    char *own = dot ? g_strndup(entry, (size_t)(dot - entry)) : section_text(from, "table");
    timed_table table = {from, file, interned(own ? own : g_strdup(is_first_source(from) ? "rows" : from->name)),
                         dot != NULL, g_intern_string(dot ? dot + 1 : entry)};
    g_autofree char *key = g_strconcat("out.", table.own, NULL), *renamed = section_text(from, key);

    table.stem = renamed ? g_intern_string(renamed) : table.own;
    table.name = is_numbered ? interned(g_strdup_printf("%s%zu", table.stem, file)) : table.stem;
    table.wide = interned(g_strconcat(table.name, "_wide", NULL));
    table.wide_stem = interned(g_strconcat(table.stem, "_wide", NULL));
    return table;
}

GArray *job_timed_tables(const vsp_job *job)
{
    GArray *tables = g_array_new(false, false, sizeof(timed_table));

    for (guint i = SECTION_SOURCE; i < job->sections->len; i++) {
        const section *from = JOB_SECTION(job, i);
        if (!section_is_timed(from))
            continue;

        const size_t files = count_joined_files(from);
        g_auto(GStrv) entries = split_list(section_find(from, "join_time")->value);
        for (size_t file = 0; file < MAX(files, 1); file++) {
            for (char **entry = entries; *entry; entry++) {
                const timed_table table = name_table(from, *entry, file, files > 0);
                g_array_append_val(tables, table);
            }
        }
    }
    return tables;
}

declaration *factory_timed_list(const declared_factory *of)
{
    for (guint i = 0; i < of->declarations->len; i++) {
        const vsp_item *item = DECLARATION(of, i)->item;
        if (item->flags & VSP_ITEM_IS_LIST && g_str_equal(item->schema->name, "vsp_timed"))
            return DECLARATION(of, i);
    }
    return NULL;
}

/* A variation's copy of a factory names the tables that stand in for the nominal ones. */
bool factory_bind_timed(declared_factory *self, const vsp_job *job, vsp_error **error)
{
    declaration *list = factory_timed_list(self);

    if (!list || (list->chosen && strchr(self->name, '@')))
        return true;
    if (list->chosen)
        return declaration_refuse(list, self, error, "reads all the timed tables, so they can't be chosen.");

    g_autoptr(GArray) tables = job_timed_tables(job);
    if (!tables->len)
        return section_refuse(self->section, "type", error,
                              "factory \"%s\" needs inputs that are joined by time. Give each source `join_time`.",
                              self->name);
    g_strfreev(list->bound);
    list->bound = g_new0(char *, tables->len + 1);
    for (guint i = 0; i < tables->len; i++)
        list->bound[i] = g_strdup(AT(tables, timed_table, i)->wide);
    return true;
}

static const char *window_name(const char *level, const char *table)
{
    const char *variant = strchrnul(level, '@');

    return interned(g_strdup_printf("%.*s_%s%s", (int)(variant - level), level, table, variant));
}

GArray *factory_windows(const declared_factory *maker, const declaration *made, const vsp_job *job)
{
    GArray *windows = g_array_new(false, false, sizeof(window_table));

    if (!(made->item->flags & VSP_ITEM_IS_UNFOLD) || layout_find(made->layout, "first_ns") < 0 ||
        layout_find(made->layout, "last_ns") < 0 || !factory_timed_list(maker))
        return windows;

    g_autoptr(GArray) tables = job_timed_tables(job);
    for (guint i = 0; i < tables->len; i++) {
        const timed_table *table = AT(tables, timed_table, i);
        const window_table one = {window_name(made->bound[0], table->name), window_name(made->bound[0], table->stem),
                                  table->wide, table->wide_stem};
        g_array_append_val(windows, one);
    }
    return windows;
}
