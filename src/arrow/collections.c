#include "arrow/collections.h"

#include "base/value.h"
#include "job/job.h"

/* NanoAOD has nJet, older trees NJet, a split collection Jet_ and Delphes Jet_size. */
static const arrow_field *find_counted(const arrow_field *self, GHashTable *lists)
{
    const char *name = self->name;
    g_autofree char *stem = g_strndup(name, strlen(name) - (g_str_has_suffix(name, "_size") ? strlen("_size")
                                                            : g_str_has_suffix(name, "_")   ? 1
                                                                                            : 0));
    const arrow_field *list = g_ascii_tolower(*name) == 'n' ? g_hash_table_lookup(lists, name + 1) : NULL;

    return list ? list : g_hash_table_lookup(lists, stem);
}

void fields_hide_counters(GPtrArray *fields)
{
    g_autoptr(GHashTable) lists = g_hash_table_new(g_str_hash, g_str_equal);

    for (guint i = fields->len; i--;) {
        arrow_field *one = FIELD(fields, i);
        if (one->in_list && !one->is_hidden && (!one->unusable || one->is_untyped))
            g_hash_table_insert(lists, one->table, one);
    }
    for (guint i = 0; i < fields->len; i++) {
        arrow_field *one = FIELD(fields, i);
        if (!one->is_hidden && !one->unusable && !one->in_list && !one->rank && type_is_integer(one->natural.type))
            one->counted = find_counted(one, lists);
        one->is_hidden |= one->counted != NULL;
    }
}

static void add_member(GArray *members, const arrow_field *field, const char *column, bool is_usual)
{
    g_array_append_vals(members, &(member){field, column, is_usual}, 1);
}

GArray *collection_members(const GPtrArray *fields, const char *name)
{
    GArray *members = g_array_new(false, false, sizeof(member));
    const size_t length = strlen(name);
    bool has_usual = false;

    for (guint i = 0; i < fields->len; i++) {
        if (g_str_equal(FIELD(fields, i)->table, name))
            add_member(members, FIELD(fields, i), FIELD(fields, i)->column, !FIELD(fields, i)->is_hidden);
    }
    /* The name may have a "_" of its own, or be that of a single field. */
    for (guint i = 0, found = members->len; !found && i < fields->len; i++) {
        const arrow_field *one = FIELD(fields, i);
        const char *rest = g_str_has_prefix(one->name, name) ? one->name + length : NULL;
        if (rest && (!*rest || (*rest == '_' && rest[1])))
            add_member(members, one, *rest ? rest + 1 : VALUE_COLUMN, !one->is_hidden);
    }
    for (guint i = 0; i < members->len; i++)
        has_usual |= AT(members, member, i)->is_usual;
    for (guint i = 0; !has_usual && i < members->len; i++)
        AT(members, member, i)->is_usual = true;
    return members;
}

GArray *own_table_members(const GPtrArray *fields, bool is_flat)
{
    GArray *members = g_array_new(false, false, sizeof(member));

    for (guint i = 0; i < fields->len; i++) {
        const arrow_field *one = FIELD(fields, i);
        add_member(members, one, one->name, !one->is_hidden && (is_flat || one->is_loose));
    }
    return members;
}

const member *members_find(const GArray *members, const char *column, const member **other)
{
    g_autofree char *joined = g_strdelimit(g_strdup(column), ".", '_');
    const member *best = NULL;
    int best_claim = 0;

    *other = NULL;
    for (guint i = 0; i < members->len; i++) {
        const member *one = AT(members, member, i);
        if (one->field->is_count || g_ascii_strcasecmp(one->column, joined))
            continue;
        const int claim = 1 + 2 * g_str_equal(one->column, joined) + one->is_usual;
        if (claim >= best_claim)
            *other = claim == best_claim ? one : NULL;
        if (claim > best_claim) {
            best = one;
            best_claim = claim;
        }
    }
    return best;
}

bool members_are_lists(const GArray *members)
{
    unsigned votes[2] = {0};

    for (guint i = 0; i < members->len; i++) {
        const member *one = AT(members, member, i);
        votes[one->field->in_list] += one->is_usual && !one->field->unusable && !one->field->counted;
    }
    return votes[true] && votes[true] >= votes[false];
}

GPtrArray *collection_names(const GPtrArray *fields, bool with_loose)
{
    g_autoptr(GHashTable) are_lists = g_hash_table_new(g_str_hash, g_str_equal);
    GPtrArray *names = g_ptr_array_new();

    for (guint i = 0; i < fields->len; i++) {
        const arrow_field *one = FIELD(fields, i);
        if (one->is_hidden || one->unusable || (one->is_loose && !with_loose))
            continue;
        if (!g_hash_table_contains(are_lists, one->table)) {
            g_autoptr(GArray) members = collection_members(fields, one->table);
            /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
            g_hash_table_insert(are_lists, one->table, GINT_TO_POINTER(members_are_lists(members)));
            g_ptr_array_add(names, one->table);
        }
        if (one->in_list != (g_hash_table_lookup(are_lists, one->table) != NULL) && !one->is_loose &&
            is_name(one->name))
            g_ptr_array_add(names, one->name);
    }
    return names;
}
