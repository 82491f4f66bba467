#include "conditions/survey.h"

#include "conditions/interval.h"
#include "conditions/providers.h"

typedef struct {
    condition_set *set;
    condition *condition;
    GHashTable *seen; /* the payloads' keys */
    vsp_payload_visitor visit;
    void *data;
} survey;

static bool visit_interval(const survey *self, vsp_interval interval, vsp_error **error)
{
    const vsp_event_id first = use_event_at(&(payload_use){.valid = interval}, interval.since);
    condition *of = self->condition;
    validity valid = ALWAYS;

    if (!condition_select(self->set, of, &first, &valid, error))
        return false;
    if (!g_hash_table_add(self->seen, g_strdup(of->key)))
        return true;

    vsp_payload *payload = condition_payload(self->set, of, NULL, NULL, error);
    if (!payload)
        return false;

    const bool is_accepted = self->visit(payload->tables[0], self->data, error);
    g_autofree char *span = validity_is_always(&valid) ? NULL : interval_describe(of->answered);
    payload_release(self->set, payload);
    return is_accepted || vsp_error_prefix(error, "%s%s%s: ", of->origin, span ? ", for " : "", span ? span : "");
}

static bool visit_stored(const vsp_store_entry *entry, void *data, vsp_error **error)
{
    return visit_interval(data, entry->interval, error);
}

static bool visit_listed(const survey *self, vsp_error **error)
{
    const condition *of = self->condition;
    g_autoptr(interval_list) list =
        interval_list_read(vsp_param_text(of->params, "intervals"), provider_encoding(of), error);

    for (guint i = 0; list && i < list->rows->len; i++) {
        if (!visit_interval(self, AT(list->rows, listed_interval, i)->interval, error))
            return false;
    }
    return list != NULL;
}

/* A provider can't list its intervals, but it knows the one at or nearest to the very first event. */
static bool visit_first(const survey *self, vsp_error **error)
{
    const condition *of = self->condition;
    vsp_answer answer = {0};
    const bool is_answered = of->provider->find(of->state, &(vsp_event_id){0}, &answer, error);
    g_autofree char *key = answer.key;

    return is_answered && (!(key || answer.has_nearest) || visit_interval(self, answer.interval, error));
}

static bool visit_all(survey *self, vsp_error **error)
{
    const condition *of = self->condition;
    const store_series *series = provider_series(of);

    if (!series)
        return params_find(of->params, "intervals") && provider_encoding(of) ? visit_listed(self, error)
                                                                             : visit_first(self, error);

    const char *name = vsp_param_text(of->params, "name");
    return vsp_store_intervals(series->store, *name ? name : nominal_name(of->name), of->tag, visit_stored, self,
                               error);
}

static bool open_alone(const survey *self, const vsp_schema *table, vsp_error **error)
{
    condition *of = self->condition;
    const char *origin = condition_origin(of->params->section, error);
    const bool is_derived = origin && g_str_equal(origin, "type");

    if (!origin || (!is_derived && !provider_declare(of, error)))
        return false;
    if (!of->provider || condition_is_learned(of))
        return vsp_error_set(error, VSP_ERROR_USAGE,
                             "the condition \"%s\" is read before the first event, so it needs a `file`, `intervals`, "
                             "`store` or `provider`, and can't be derived or learned.",
                             of->name);

    layout *columns = layout_from(table->name, table, error);
    if (columns)
        condition_add_table(of, columns);
    return columns && provider_open(self->set, of, error);
}

bool condition_survey(const section *from, const vsp_schema *table, vsp_payload_visitor visit, void *data,
                      vsp_error **error)
{
    g_autoptr(GHashTable) seen = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    condition_set *set = condition_set_new();
    survey self = {set, condition_add(set, from), seen, visit, data};
    const bool is_visited = open_alone(&self, table, error) && visit_all(&self, error);

    condition_set_free(set);
    return is_visited && (g_hash_table_size(seen) ||
                          vsp_error_set(error, VSP_ERROR_DATA, "the condition \"%s\" has no payload yet.", from->name));
}
