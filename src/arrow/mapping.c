#include "arrow/mapping.h"

#include <inttypes.h>
#include <json-glib/json-glib.h>

#include "arrow/collections.h"
#include "base/value.h"
#include "plan/table.h"

typedef struct {
    mapping *result;
    vsp_source *source;
    const arrow_schema *schema;
    settled_mapping *settled;
    bool is_empty;
    GPtrArray *left_out; /* the fields that a sink would write if they could be columns */
    vsp_error **error;
} mapper;

/* One table while its columns are chosen. */
typedef struct {
    const char *name;
    const vsp_schema *wanted; /* for a later file, all that the first one gave */
    const vsp_schema *typed;  /* those of them that must have their type */
    GArray *members, *columns;
    GPtrArray *fields;
    const arrow_field *shape;
} table_draft;

static const char *const id_keys[] = {"run_column", "block_column", "event_column", "time_column"};
static const vsp_schema no_columns;

static bool blame_file(const mapper *self)
{
    return vsp_error_prefix(self->error, "%s: ", source_origin(self->source));
}

static bool take_metadata(const mapper *self)
{
    g_autofree char *format = arrow_metadata(self->schema, KEY_FORMAT);

    if (format && g_ascii_strtoull(format, NULL, 10) > METADATA_FORMAT)
        return vsp_error_set(self->error, VSP_ERROR_DATA, "it has format %s, from a newer Vesper. This one reads %d.",
                             format, METADATA_FORMAT);
    for (size_t i = 0;; i++) {
        g_autofree char *key = NULL, *value = NULL;
        if (!vsp_arrow_get_metadata(self->schema, i, &key, &value))
            return true;
        if (g_str_has_prefix(key, KEY_PROPERTY))
            vsp_source_set_property(self->source, key + strlen(KEY_PROPERTY), g_ascii_strtod(value, NULL));
    }
}

static bool is_one_number(const arrow_field *field)
{
    return !field->unusable && !field->in_list && !field->rank && field->natural.type <= VSP_DOUBLE;
}

static bool refuse_id(const mapper *self, int id, const char *name, const arrow_field *found)
{
    g_autoptr(GPtrArray) names = g_ptr_array_new();

    for (guint i = 0; i < self->result->fields->len; i++) {
        if (is_one_number(FIELD(self->result->fields, i)))
            g_ptr_array_add(names, FIELD(self->result->fields, i)->name);
    }

    g_autofree char *hint = found ? g_strdup("") : suggest(name, names, "It has");
    return vsp_error_set(self->error, VSP_ERROR_DATA, "%s \"%s\", which %s.%s names.%s",
                         found ? "a row must have one number in the field" : "it has no field", name,
                         self->source->params->section->name, id_keys[id], hint);
}

/* Of an index that counts in even steps, pandas stores only the ends, in its metadata. */
static bool check_not_only_an_index(const mapper *self, int id, const char *name)
{
    g_autofree char *text = arrow_metadata(self->schema, "pandas");
    g_autoptr(JsonNode) root = text ? json_from_string(text, NULL) : NULL;

    if (!root)
        return true;

    g_autoptr(JsonReader) index = json_reader_new(root);
    if (!json_reader_read_member(index, "index_columns") || !json_reader_read_element(index, 0) ||
        !json_reader_read_member(index, "name") || json_reader_get_null_value(index))
        return true;

    const char *own = json_reader_get_string_value(index);
    if (!own || g_ascii_strcasecmp(own, name))
        return true;
    json_reader_end_member(index);

    const bool starts_at_0 = json_reader_read_member(index, "start") && !json_reader_get_int_value(index);
    json_reader_end_member(index);

    const bool steps_by_1 = json_reader_read_member(index, "step") && json_reader_get_int_value(index) == 1;
    return (id == ID_EVENT && starts_at_0 && steps_by_1 && !self->settled->model) ||
           vsp_error_set(self->error, VSP_ERROR_DATA,
                         "\"%s\" is a RangeIndex of pandas, whose values aren't stored. Make it a column with "
                         "reset_index(), or leave %s.%s empty.",
                         own, self->source->params->section->name, id_keys[id]);
}

/* The job's key comes first, then what the file says, and then the default, which a file needn't have. */
static bool find_id(const mapper *self, int id)
{
    g_autofree char *key = g_strconcat("vesper.", id_keys[id], NULL), *stated = arrow_metadata(self->schema, key);
    const bool is_given = section_find(self->source->params->section, id_keys[id]);
    const char *name = is_given || !stated ? vsp_param_text(self->source->params, id_keys[id]) : stated;
    g_autofree char *usual = item_default(params_find(self->source->params, id_keys[id])->item);
    arrow_field *found = *name ? fields_find(self->result->fields, name) : NULL;

    if (found && is_one_number(found)) {
        found->is_hidden = true;
        found->counted = NULL;
        self->result->ids[id] = found;
    }
    if (!found && *name && !self->is_empty && !check_not_only_an_index(self, id, name))
        return false;
    /* The configuration that an output keeps has every default spelled out. */
    return self->result->ids[id] || !*name || !is_given || self->is_empty || !g_strcmp0(usual, name) ||
           refuse_id(self, id, name, found);
}

static bool find_ids(const mapper *self)
{
    settled_mapping *settled = self->settled;
    const char *origin = source_origin(self->source);
    uint32_t run;
    const bool is_run_given = vsp_source_run(self->source, &run);

    for (int id = 0; id < ID_COLUMNS; id++) {
        if (!find_id(self, id))
            return blame_file(self);
        if (id == ID_RUN && is_run_given)
            self->result->ids[id] = NULL;

        const bool has = self->result->ids[id];
        if (settled->model && has != settled->has_ids[id])
            return vsp_error_set(self->error, VSP_ERROR_DATA, "%s has the field for %s.%s, and %s lacks it. %s",
                                 has ? origin : settled->model, self->source->params->section->name, id_keys[id],
                                 has ? settled->model : origin,
                                 id == ID_RUN ? "Give each file's run in the key `runs`."
                                              : "Leave that key empty, or read them in separate jobs.");
        settled->has_ids[id] = has;
    }
    if (!settled->model && !self->is_empty)
        settled->model = g_strdup(origin);
    self->source->lacks_runs = !is_run_given && !settled->has_ids[ID_RUN] && !self->is_empty;
    self->source->lacks_blocks = !settled->has_ids[ID_BLOCK];
    return true;
}

static uint32_t count_found(const GArray *members, const vsp_schema *wanted)
{
    uint32_t found = 0;

    for (uint32_t c = 0; c < wanted->count; c++)
        found += members_find(members, wanted->columns[c].name, &(const member *){NULL}) != NULL;
    return found;
}

/* The name that the job gives the file's own table, or "". */
static const char *given_name(const vsp_source *source)
{
    const char *name = vsp_param_text(source->params, "table");

    return *name || is_first_source(source->params->section) ? name : source->params->section->name;
}

/* How well the file's own table would serve as one that factories read, from 0 for not at all. A table that only a sink
 * names doesn't count: that would turn a misspelt name into a copy of the input. */
static int fitness(const mapper *self, const GArray *own, const wanted_table *wanted)
{
    const vsp_schema *columns = &wanted->layout->schema;
    g_autoptr(GArray) collection = collection_members(self->result->fields, columns->name);
    const uint32_t found = count_found(own, columns);

    if (!columns->count || (collection->len && count_found(collection, columns) >= found))
        return 0;
    if (found == columns->count)
        return wanted->required ? 3 : 2;
    return wanted->required && !self->source->joined && (found || self->is_empty);
}

static char *name_own_table(const mapper *self)
{
    if (*given_name(self->source))
        return g_strdup(given_name(self->source));

    g_autoptr(GArray) own = own_table_members(self->result->fields, self->result->is_flat);
    g_autofree char *stated = arrow_metadata(self->schema, VSP_FILE_TABLE);
    const char *name = stated && is_name(stated) && !g_str_equal(stated, "events") ? stated : "rows";
    const GArray *all = self->source->wanted;
    int best = wanted_tables_find(all, name) ? INT_MAX : 0;

    for (guint i = 0; i < all->len; i++) {
        const int fit = fitness(self, own, AT(all, wanted_table, i));
        name = fit > best ? AT(all, wanted_table, i)->layout->schema.name : name;
        best = MAX(best, fit);
    }
    return g_strdup(name);
}

static GArray *find_members(const mapper *self, const char *name, const vsp_schema *wanted)
{
    const mapping *result = self->result;
    g_autoptr(GArray) collection = collection_members(result->fields, name);
    const bool suits = collection->len && count_found(collection, wanted) == wanted->count &&
                       (wanted->count || (!result->is_flat && !AT(collection, member, 0)->field->is_loose));

    if (suits || !g_str_equal(name, self->settled->own_table))
        return g_steal_pointer(&collection);

    /* Only `tables = *` has counters checked, so to any other job they are single values like the rest. */
    GArray *own = own_table_members(result->fields, result->is_flat);
    for (guint i = 0; !wanted_tables_find(self->source->wanted, "*") && i < own->len; i++) {
        member *one = AT(own, member, i);
        one->is_usual |= one->field->counted && one->field->is_loose;
    }
    return own;
}

/* Where the two can't be converted the file's type stays, and planning says which factory wants another. */
static vsp_column column_for(const arrow_field *field, const char *name, const vsp_schema *typed)
{
    const int index = vsp_schema_find(typed, name);
    const vsp_column *wanted = index < 0 ? NULL : &typed->columns[index];
    vsp_column own = field->natural;

    own.name = name;
    if (!wanted || (wanted->type == VSP_TEXT) != (own.type == VSP_TEXT) || wanted->type > VSP_RANGE ||
        wanted->length << (wanted->type == VSP_RANGE) != own.length << (own.type == VSP_RANGE))
        return own;
    return (vsp_column){name, wanted->type, wanted->length, wanted->target && own.target ? own.target : wanted->target};
}

/* A column has only the integers of its times, so all files must count them alike. */
static bool check_unit(const mapper *self, const char *table, const char *column, const arrow_field *field)
{
    settled_mapping *settled = self->settled;

    if (!field->unit_ns || self->is_empty)
        return true;
    if (!settled->units)
        settled->units = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);

    g_autofree char *key = g_strconcat(table, ".", column, NULL);
    const int64_t *earlier = g_hash_table_lookup(settled->units, key);
    if (!earlier && self->source->units)
        g_hash_table_insert(self->source->units, g_strdup(key), g_memdup2(&field->unit_ns, sizeof field->unit_ns));
    if (!earlier)
        g_hash_table_insert(settled->units, g_steal_pointer(&key), g_memdup2(&field->unit_ns, sizeof field->unit_ns));
    return !earlier || *earlier == field->unit_ns ||
           vsp_error_set(self->error, VSP_ERROR_DATA,
                         "the field \"%s\" counts in units of %" PRId64
                         " ns, and an earlier file's in units of %" PRId64
                         " ns. Save them in one unit, or read them in separate jobs.",
                         field->label, field->unit_ns, *earlier);
}

static bool add_column(const mapper *self, table_draft *draft, const member *from, const char *name)
{
    const arrow_field *field = from->field;
    const int known = field->is_untyped && self->source->settled ? vsp_schema_find(draft->typed, name) : -1;
    const member *other;

    members_find(draft->members, name, &other);
    if (other)
        return vsp_error_set(self->error, VSP_ERROR_DATA,
                             "the fields \"%s\" and \"%s\" are both the column \"%s\" of \"%s\".", field->label,
                             other->field->label, name, draft->name);
    if (field->unusable && known < 0)
        return field_refuse(field, self->error);
    if (!check_unit(self, draft->name, name, field))
        return false;
    /* Lists without a type haven't counted as the file's lists so far. */
    self->result->is_flat &= !field->in_list;
    draft->shape = draft->shape ? draft->shape : field;
    if (field->in_list != draft->shape->in_list)
        return vsp_error_set(
            self->error, VSP_ERROR_DATA,
            "the field \"%s\" is a list and \"%s\" isn't, so they can't both be columns of \"%s\". Read "
            "the second as %s." VALUE_COLUMN ".",
            (field->in_list ? field : draft->shape)->label, (field->in_list ? draft->shape : field)->label, draft->name,
            (field->in_list ? draft->shape : field)->name);

    const vsp_column column = known < 0 ? column_for(field, name, draft->typed) : draft->typed->columns[known];
    g_array_append_val(draft->columns, column);
    g_ptr_array_add(draft->fields, (arrow_field *)field);
    return true;
}

static bool is_written(const mapper *self, const table_draft *draft, const member *one)
{
    return one->is_usual && !one->field->is_count &&
           vsp_source_is_column_written(self->source, draft->name, one->column);
}

/* By the index of a member, the name that the job wants it by, or NULL. Sets `lacking` if some column has none. */
static const char **name_wanted_members(const mapper *self, table_draft *draft, bool *lacking)
{
    const char **names = g_new0(const char *, draft->members->len + 1);

    for (uint32_t c = 0; c < draft->wanted->count; c++) {
        const vsp_column *column = &draft->wanted->columns[c];
        const member *found = members_find(draft->members, column->name, &(const member *){NULL});
        const ptrdiff_t index = found ? found - AT(draft->members, member, 0) : 0;
        if (self->is_empty && (!found || found->field->unusable)) {
            g_array_append_vals(draft->columns, column, 1);
            g_ptr_array_add(draft->fields, NULL);
        } else if (!found || names[index]) {
            *lacking = true;
        } else {
            names[index] = column->name;
            draft->shape = draft->shape ? draft->shape : found->field;
        }
    }
    return names;
}

/* The same for the arrays of which a factory takes one element. */
static void name_indexed_members(const mapper *self, const table_draft *draft, const char **names, bool *lacking)
{
    const wanted_table *wanted = wanted_tables_find(self->source->wanted, draft->name);

    for (guint i = 0; wanted && i < wanted->indexed->len; i++) {
        const member *found = members_find(draft->members, wanted->indexed->pdata[i], &(const member *){NULL});
        const ptrdiff_t index = found ? found - AT(draft->members, member, 0) : 0;
        *lacking |= !found;
        if (found && !names[index])
            names[index] = wanted->indexed->pdata[i];
    }
}

/* A table that lacks a wanted column gets all, so that planning can list them. */
static bool choose_columns(const mapper *self, table_draft *draft)
{
    bool lacking = false;
    g_autofree const char **names = name_wanted_members(self, draft, &lacking);

    name_indexed_members(self, draft, names, &lacking);

    const bool of_lists = draft->shape ? draft->shape->in_list : members_are_lists(draft->members);
    const arrow_field *first = NULL;

    for (guint i = 0; i < draft->members->len; i++) {
        const member *one = AT(draft->members, member, i);
        const bool fits = one->is_usual && one->field->in_list == of_lists && !one->field->unusable;
        const bool written = is_written(self, draft, one);
        first = first || !fits ? first : one->field;
        if (written && one->field->unusable)
            list_add_once(self->left_out, one->field);
        if ((names[i] || (fits && !one->field->is_count && (written || lacking))) &&
            !add_column(self, draft, one, names[i] ? names[i] : one->column))
            return false;
    }
    /* Only a table without columns needs a further field to tell its rows. */
    draft->shape = draft->shape ? draft->shape : first;
    return draft->shape || self->is_empty || !draft->members->len || !AT(draft->members, member, 0)->field->unusable ||
           field_refuse(AT(draft->members, member, 0)->field, self->error);
}

static bool is_a_column(const mapping *self, const arrow_field *field)
{
    for (guint i = 0; i < self->tables->len; i++) {
        if (g_ptr_array_find(MAPPED(self, i)->fields, field, NULL))
            return true;
    }
    return false;
}

/* The first file has settled the tables without its lists that had no type, so their values would be lost. */
static bool check_still_untyped(const mapper *self)
{
    const GPtrArray *labels = self->settled->untyped;

    for (guint k = 0; labels && k < labels->len; k++) {
        g_autofree char *within = g_strconcat(labels->pdata[k], ".", NULL);
        const arrow_field *same = fields_find(self->result->fields, labels->pdata[k]);
        for (guint i = 0; i < self->result->fields->len; i++) {
            const arrow_field *one = FIELD(self->result->fields, i);
            if ((one == same || g_str_has_prefix(one->label, within)) && !one->unusable &&
                !is_a_column(self->result, one))
                return vsp_error_set(self->error, VSP_ERROR_DATA,
                                     "its field \"%s\" would be lost, because the first input has only empty lists "
                                     "without a type there. Put this one first, or save that one with the type.",
                                     one->label);
        }
    }
    return true;
}

/* A later file must fill the table that the first one has declared, and mustn't have more for a sink. */
static bool match_columns(const mapper *self, table_draft *draft)
{
    const char *first = self->settled->model;

    for (uint32_t c = 0; c < draft->wanted->count; c++) {
        const char *name = draft->wanted->columns[c].name;
        const member *found = members_find(draft->members, name, &(const member *){NULL});
        if (!found)
            return vsp_error_set(self->error, VSP_ERROR_DATA, "it has no field for the column \"%s\" of \"%s\".", name,
                                 draft->name);
        if (!add_column(self, draft, found, name))
            return false;
    }

    const bool of_lists = draft->shape ? draft->shape->in_list : members_are_lists(draft->members);
    for (guint i = 0; i < draft->members->len; i++) {
        const member *one = AT(draft->members, member, i);
        if (one->field->in_list != of_lists || one->field->unusable)
            continue;
        draft->shape = draft->shape ? draft->shape : one->field;
        if (is_written(self, draft, one) && !g_ptr_array_find(draft->fields, one->field, NULL))
            return check_still_untyped(self) &&
                   vsp_error_set(self->error, VSP_ERROR_DATA,
                                 "it has a field \"%s\" that %s lacks, so the table \"%s\" would lose it. Give the "
                                 "sink `columns`, or read the files in separate jobs.",
                                 one->field->label,
                                 g_str_equal(first, source_origin(self->source)) ? "the first input" : first,
                                 draft->name);
    }
    return draft->shape || vsp_error_set(self->error, VSP_ERROR_DATA, "it has no table \"%s\".", draft->name);
}

static void draft_clear(table_draft *self)
{
    g_array_unref(self->members);
    g_array_unref(self->columns);
    g_ptr_array_unref(self->fields);
}

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(table_draft, draft_clear)

static table_draft draft_of(const mapper *self, const char *name, const vsp_schema *wanted, const vsp_schema *typed)
{
    return (table_draft){name,
                         wanted,
                         typed,
                         find_members(self, name, wanted),
                         g_array_new(false, false, sizeof(vsp_column)),
                         g_ptr_array_new()};
}

/* A collection of a flat file is taken to be that of a flat ntuple. Expressions fail an event where it isn't. */
static bool is_single(const mapper *self, const table_draft *draft)
{
    g_autofree char *key = g_strconcat(KEY_SINGLE, draft->name, NULL), *stated = arrow_metadata(self->schema, key);

    return stated || (draft->shape && !draft->shape->in_list &&
                      (!mapping_groups_rows(self->result) || !g_str_equal(draft->name, self->settled->own_table)));
}

static bool declare(const mapper *self, const table_draft *draft)
{
    const vsp_schema schema = {draft->name, (vsp_column *)draft->columns->data, draft->columns->len};
    const int index = vsp_source_declare(self->source, &schema, self->error);

    if (index < 0)
        return false;
    self->result->may_split_events |= !self->result->is_flat && self->result->ids[ID_EVENT] && draft->shape &&
                                      draft->shape->is_loose && !draft->shape->in_list &&
                                      !g_str_equal(draft->shape->table, draft->name);
    if (is_single(self, draft))
        vsp_source_declare_single(self->source, index);
    g_array_append_vals(
        self->result->tables,
        &(mapped_table){self->source->layouts->pdata[index], g_ptr_array_ref(draft->fields), draft->shape}, 1);
    return true;
}

static bool is_mapped(const mapping *self, const char *name)
{
    for (guint i = 0; i < self->tables->len; i++) {
        if (g_str_equal(MAPPED(self, i)->layout->schema.name, name))
            return true;
    }
    return false;
}

/* Rows that the file numbers in a field of another name would each pass for an event. */
static bool check_rows_are_events(const mapper *self, const table_draft *draft)
{
    const section *keys = self->source->params->section;

    if (!self->result->is_flat || self->result->ids[ID_EVENT] || section_find(keys, "event_column") ||
        !draft->typed->count || !g_str_equal(draft->name, self->settled->own_table))
        return true;
    for (guint i = 0; i < self->result->fields->len; i++) {
        const arrow_field *one = FIELD(self->result->fields, i);
        if (is_one_number(one) && type_is_integer(one->natural.type) &&
            g_regex_match_simple("^(i_?)?(event|evt)_?(id|n|no|nr|num|number|idx|index)?$", one->name, G_REGEX_CASELESS,
                                 0))
            return vsp_error_set(self->error, VSP_ERROR_DATA,
                                 "it has no field \"event\". Set %s.event_column = %s, or leave that key empty if each "
                                 "row is an event.",
                                 keys->name, one->name);
    }
    return true;
}

/* It does nothing if the file has no such table. */
static bool add_table(const mapper *self, const char *name)
{
    const wanted_table *wanted = wanted_tables_find(self->source->wanted, name);

    if (is_mapped(self->result, name))
        return true;

    g_auto(table_draft) draft = draft_of(self, name, wanted ? &wanted->layout->schema : &no_columns,
                                         wanted ? &wanted->typed->schema : &no_columns);
    if (!draft.members->len && !(self->is_empty && g_str_equal(name, self->settled->own_table)))
        return true;
    if (!choose_columns(self, &draft) || !check_rows_are_events(self, &draft))
        return blame_file(self);
    return !(draft.shape || draft.columns->len) || declare(self, &draft);
}

/* The file's own table takes either the lists or the single values that are in no collection. */
static bool add_other_loose_tables(const mapper *self)
{
    const mapping *result = self->result;
    const arrow_field *shape = NULL;

    for (guint i = 0; i < result->tables->len; i++) {
        if (g_str_equal(MAPPED(result, i)->layout->schema.name, self->settled->own_table))
            shape = MAPPED(result, i)->shape;
    }
    for (guint i = 0; shape && i < result->fields->len; i++) {
        const arrow_field *one = FIELD(result->fields, i);
        if (one->is_loose && !one->is_hidden && !one->unusable && one->in_list != shape->in_list &&
            !add_table(self, one->table))
            return false;
    }
    return true;
}

static bool add_all_tables(const mapper *self)
{
    const mapping *result = self->result;
    const bool has_own = result->is_flat || *vsp_param_text(self->source->params, "table") ||
                         is_mapped(result, self->settled->own_table);
    g_autoptr(GPtrArray) names = result->is_flat ? g_ptr_array_new() : collection_names(result->fields, !has_own);

    for (guint i = 0; i < result->fields->len; i++) {
        const arrow_field *one = FIELD(result->fields, i);
        if (one->unusable && !one->is_hidden && vsp_source_is_column_written(self->source, one->table, one->column))
            list_add_once(self->left_out, one);
    }
    if (has_own)
        g_ptr_array_add(names, self->settled->own_table);
    for (guint i = 0; i < names->len; i++) {
        if (!add_table(self, names->pdata[i]))
            return false;
    }
    return add_other_loose_tables(self);
}

/* Where the job wants a table that only this file could have and it lacks, all are declared, so that planning can list
 * them. */
static bool add_wanted_tables(const mapper *self)
{
    const GArray *wanted = self->source->wanted;
    bool all = wanted_tables_find(wanted, "*");

    for (guint i = 0; i < wanted->len; i++) {
        const wanted_table *one = AT(wanted, wanted_table, i);
        const char *name = one->layout->schema.name;
        if (!is_name(name))
            continue;
        if (!add_table(self, name))
            return false;
        all |= one->required && !is_mapped(self->result, name) && !self->source->whole && !self->source->settled;
    }
    return !all || add_all_tables(self);
}

static bool match_settled_tables(const mapper *self)
{
    for (guint i = 0; self->source->settled && i < self->source->layouts->len; i++) {
        const vsp_schema *known = &((const layout *)self->source->layouts->pdata[i])->schema;
        g_auto(table_draft) draft = draft_of(self, known->name, known, known);
        if (!match_columns(self, &draft))
            return blame_file(self);
        if (!declare(self, &draft))
            return false;
    }
    return true;
}

/* A name doesn't prove that a field is a counter, so the workers compare those that `tables = *` leaves out. With
 * `columns = **` it leaves out none. */
static bool choose_counters(const mapper *self)
{
    const vsp_source *source = self->source;
    const wanted_table *all = wanted_tables_find(source->wanted, "*");
    const bool keeps = all && g_ptr_array_find_with_equal_func(all->written, "**", g_str_equal, NULL);

    for (guint i = 0; all && i < self->result->fields->len; i++) {
        arrow_field *one = FIELD(self->result->fields, i);
        if (!one->counted || is_a_column(self->result, one))
            continue;
        if (keeps && is_name(one->name) && !add_table(self, one->name))
            return false;
        if (!is_a_column(self->result, one) &&
            (vsp_source_is_column_written(source, one->name, VALUE_COLUMN) ||
             vsp_source_is_column_written(source, self->settled->own_table, one->name)))
            g_ptr_array_add(self->result->counters, one);
    }
    return true;
}

static void remember_untyped(const mapper *self)
{
    settled_mapping *settled = self->settled;

    if (settled->untyped)
        return;
    settled->untyped = g_ptr_array_new_with_free_func(g_free);
    for (guint i = 0; i < self->left_out->len; i++) {
        if (FIELD(self->left_out, i)->is_untyped)
            g_ptr_array_add(settled->untyped, g_strdup(FIELD(self->left_out, i)->label));
    }
}

static void warn_of_left_out(const mapper *self)
{
    const guint count = self->left_out->len;

    if (!count || self->source->settled || self->is_empty)
        return;

    g_autofree char *others = count > 1 ? g_strdup_printf(", nor %u more that can't be columns", count - 1) : NULL;
    vsp_log(VSP_LOG_WARNING, "%s: the field \"%s\" %s, so no sink gets it%s.", source_origin(self->source),
            FIELD(self->left_out, 0)->label, FIELD(self->left_out, 0)->unusable, others ? others : "");
}

static bool has_rows_of_events(const mapping *self, const arrow_schema *schema)
{
    g_autofree char *rows = arrow_metadata(schema, KEY_ROWS);
    bool found = !g_strcmp0(rows, "events");

    for (guint i = 0; i < self->fields->len; i++)
        found |= FIELD(self->fields, i)->in_list && !FIELD(self->fields, i)->unusable;
    return found;
}

bool mapping_init(mapping *self, vsp_source *source, const arrow_schema *schema, bool is_empty,
                  settled_mapping *settled, vsp_error **error)
{
    g_autoptr(GPtrArray) left_out = g_ptr_array_new();
    const mapper state = {self, source, schema, settled, is_empty, left_out, error};

    *self = (mapping){fields_of(schema, error), g_array_new(false, false, sizeof(mapped_table)),
                      .counters = g_ptr_array_new()};
    if (!self->fields)
        return blame_file(&state);
    if (!params_find(source->params, "time_column"))
        return vsp_error_set(error, VSP_ERROR_USAGE, "the source type \"%s\" lacks VSP_COLUMNAR_KEYS.",
                             source->type->name);
    /* A file without rows has nothing to lose. */
    if (is_empty && source->settled)
        return true;
    self->is_flat = !has_rows_of_events(self, schema);
    fields_hide_counters(self->fields);
    if (!take_metadata(&state))
        return blame_file(&state);
    if (!find_ids(&state))
        return false;
    if (!settled->own_table)
        settled->own_table = name_own_table(&state);
    if (!match_settled_tables(&state))
        return false;
    if (!check_still_untyped(&state))
        return blame_file(&state);
    if (!add_wanted_tables(&state) || !choose_counters(&state))
        return false;
    remember_untyped(&state);
    warn_of_left_out(&state);
    return true;
}

void mapping_clear(mapping *self)
{
    for (guint i = 0; self->tables && i < self->tables->len; i++)
        g_ptr_array_unref(MAPPED(self, i)->fields);
    g_clear_pointer(&self->tables, g_array_unref);
    g_clear_pointer(&self->counters, g_ptr_array_unref);
    g_clear_pointer(&self->fields, g_ptr_array_unref);
}

void settled_mapping_clear(settled_mapping *self)
{
    g_free(self->own_table);
    g_free(self->model);
    g_clear_pointer(&self->untyped, g_ptr_array_unref);
    g_clear_pointer(&self->units, g_hash_table_unref);
}

/* Some field is always read, since only that shows that a group has the rows that it claims. */
bool *mapping_choose_fields(const mapping *self)
{
    bool *chosen = g_new0(bool, self->fields->len + 1), any = self->tables->len;

    for (guint i = 0; i < self->tables->len; i++) {
        const mapped_table *table = MAPPED(self, i);
        chosen[table->shape->index] = true;
        for (guint c = 0; c < table->fields->len; c++)
            chosen[FIELD(table->fields, c)->index] = true;
    }
    for (guint i = 0; i < self->counters->len; i++)
        any = chosen[FIELD(self->counters, i)->index] = chosen[FIELD(self->counters, i)->counted->index] = true;
    for (int id = 0; id < ID_COLUMNS; id++) {
        if (self->ids[id])
            any = chosen[self->ids[id]->index] = true;
    }
    for (guint i = 0; !any && i < self->fields->len; i++)
        any = chosen[i] = !FIELD(self->fields, i)->unusable;
    return chosen;
}
