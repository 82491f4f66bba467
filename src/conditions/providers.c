#include "conditions/providers.h"

#include "base/registry.h"
#include "conditions/files.h"
#include "conditions/learned.h"
#include "conditions/views.h"
#include "text/decoder.h"

const char *const condition_origins[] = {"file", "intervals", "store", "provider", "type", NULL};

#define ENCODING_KEY PARAM(vsp_text, encoding, "", "that of text files without a byte-order mark, if it isn't UTF-8")

static const vsp_item file_items[] =
    VSP_ITEMS(PARAM_LIST(vsp_path, file, "", "the files of one payload"), ENCODING_KEY);
static const vsp_item intervals_items[] =
    VSP_ITEMS(PARAM(vsp_path, intervals, "", "a CSV file of since,until,file"), ENCODING_KEY);
static const vsp_item store_items[] =
    VSP_ITEMS(PARAM(vsp_path, store, "", "a conditions store"), PARAM(vsp_text, tag, "default", "which of its tags"),
              PARAM(vsp_text, name, "", "the condition's name there, if it isn't the section's"),
              PARAM(vsp_text, as_of, "", "a time in ISO 8601 or an addition's #ID: what came later is ignored"),
              PARAM(bool, follow, false, "whether to take what is added while the job runs, from the next block on"),
              ENCODING_KEY);

static const vsp_item learning_items[] =
    VSP_ITEMS(PARAM(vsp_text, from, "", "the result that the next pass has as this condition"),
              PARAM(vsp_text, until, "", "a filter of results that ends the passes"),
              PARAM(uint16_t, passes, 0, "the most passes: 1 by default, or 20 with `until`"));

/* Files are named by their content's hash, which is worked out when each is first needed. */
typedef struct {
    interval_list *list;
    const char *encoding;
    char **hashes;
    uint32_t payload;     /* the index of the payload that find() last gave */
    payload_files *files; /* its files, if finding it had to read them */
} listed;

static bool read_listed(listed *self, vsp_error **error)
{
    char **paths = self->list->payloads->pdata[self->payload];

    if (!self->files)
        self->files = payload_files_read((const char *const *)paths, g_strv_length(paths), error);
    return self->files != NULL;
}

static bool find_listed(void *state, const vsp_event_id *event, vsp_answer *answer, vsp_error **error)
{
    listed *self = state;
    const listed_interval *rows = AT(self->list->rows, listed_interval, 0);
    uint64_t position = event_position(event, rows->interval.axis);
    guint above = 0, count = self->list->rows->len;

    for (guint end = count; above < end;) {
        guint middle = above + (end - above) / 2;
        if (rows[middle].interval.since <= position)
            above = middle + 1;
        else
            end = middle;
    }
    const listed_interval *row = above ? &rows[above - 1] : NULL;
    if (!row || row->interval.until < position) {
        vsp_answer_nearest(answer, *interval_nearer(row ? &row->interval : NULL,
                                                    above < count ? &rows[above].interval : NULL, position));
        return true;
    }
    g_clear_pointer(&self->files, payload_files_free);
    self->payload = row->payload;
    if (!self->hashes[row->payload]) {
        if (!read_listed(self, error))
            return false;
        self->hashes[row->payload] = payload_files_hash(self->files);
    }
    vsp_answer_found(answer, row->interval, self->hashes[row->payload]);
    return true;
}

static bool load_listed(void *state, const char *key, vsp_payload *payload, vsp_error **error)
{
    listed *self = state;

    if (!read_listed(self, error))
        return false;
    g_autoptr(payload_files) files = g_steal_pointer(&self->files);
    g_autofree char *hash = payload_files_hash(files);
    if (!g_str_equal(hash, key))
        return vsp_error_set(error, VSP_ERROR_DATA, "%s has changed while the job ran.",
                             AT(files->files, vsp_payload_file, 0)->path);
    return payload_files_decode(files, self->encoding, error) && payload_files_load(files, payload, error);
}

static void close_listed(void *state)
{
    listed *self = state;

    for (guint i = 0; i < self->list->payloads->len; i++)
        g_free(self->hashes[i]);
    g_free(self->hashes);
    payload_files_free(self->files);
    interval_list_free(self->list);
    g_free(self);
}

static listed *listed_new(interval_list *list, const char *encoding)
{
    return list ? g_memdup2(&(listed){list, encoding, g_new0(char *, list->payloads->len)}, sizeof(listed)) : NULL;
}

static listed *open_file(condition *self, const char *encoding)
{
    char **paths = params_find(self->params, "file")->texts;
    interval_list *list = g_new(interval_list, 1);

    list->rows = g_array_new(false, false, sizeof(listed_interval));
    list->payloads = g_ptr_array_new_with_free_func((GDestroyNotify)g_strfreev);
    g_array_append_vals(list->rows, &(listed_interval){.interval = ALWAYS.runs}, 1);
    g_ptr_array_add(list->payloads, g_strdupv(paths));
    for (char **path = paths; *path; path++) {
        g_autofree char *earlier = self->origin, *whole = absolute_path(*path);
        self->origin = g_strconcat(earlier ? earlier : "", earlier ? "; " : "", whole, NULL);
    }
    return listed_new(list, encoding);
}

static bool find_stored(void *state, const vsp_event_id *event, vsp_answer *answer, vsp_error **error)
{
    store_series *series = state;
    store_match match;

    if (!store_find(series, event_position(event, series->axis), &match, error))
        return false;
    if (match.id)
        vsp_answer_found(answer, match.interval, match.hash);
    else if (match.interval.axis)
        vsp_answer_nearest(answer, match.interval);
    return true;
}

static bool load_stored(void *state, const char *key, vsp_payload *payload, vsp_error **error)
{
    const store_series *series = state;
    g_autoptr(payload_files) files = store_read_payload(series->store, key, error);

    return files &&
           ((payload_files_decode(files, series->encoding, error) && payload_files_load(files, payload, error)) ||
            vsp_error_prefix(error, "%s, payload %.12s: ", store_path(series->store), key));
}

static bool open_views(condition_set *set, condition *self, store_series *series, vsp_error **error)
{
    const char *list = vsp_param_text(self->params, "as_of");
    g_autoptr(vsp_error) problem = NULL;

    if (!*list && store_is_frozen(series->store))
        return vsp_param_refuse(self->params, "follow", error,
                                "SQLite shows what is added to %s only to a job that may write to its folder.",
                                store_path(series->store));
    set->has_views = true;
    self->views = views_new(series, list, &problem);
    return self->views || vsp_param_refuse(self->params, "as_of", error, "%s", vsp_error_message(problem));
}

/* `as_of` overrules `follow`, so that the same job file repeats what it has done. */
static store_series *open_stored(condition_set *set, condition *self, const char *encoding, vsp_error **error)
{
    const char *path = vsp_param_text(self->params, "store"), *name = vsp_param_text(self->params, "name");
    const char *as_of = vsp_param_text(self->params, "as_of");
    const bool has_views = *as_of ? views_are_listed(as_of) : vsp_param_integer(self->params, "follow") != 0;
    g_autofree char *absolute = g_canonicalize_filename(path, NULL);
    g_autofree char *key = g_strconcat(absolute, "\n", as_of, has_views ? "\nby block" : "", NULL);
    vsp_store *store = g_hash_table_lookup(set->stores, key);

    self->origin = absolute_path(path);
    self->tag = vsp_param_text(self->params, "tag");
    if (!store) {
        store = vsp_store_open(path, false, error);
        if (!store)
            return NULL;
        g_hash_table_insert(set->stores, g_steal_pointer(&key), store);
        if (*as_of && !has_views && !vsp_store_rewind(store, as_of, error))
            return NULL;
    }

    g_autofree store_series *series =
        store_open_series(store, *name ? name : nominal_name(self->name), self->tag, error);
    if (!series || (has_views && !open_views(set, self, series, error)))
        return NULL;
    series->encoding = encoding;
    return g_steal_pointer(&series);
}

static const vsp_provider_type built_in[] = {
    {sizeof(vsp_provider_type), "file", file_items, NULL, find_listed, load_listed, close_listed},
    {sizeof(vsp_provider_type), "intervals", intervals_items, NULL, find_listed, load_listed, close_listed},
    {sizeof(vsp_provider_type), "store", store_items, NULL, find_stored, load_stored, g_free},
};
enum {
    FROM_FILE,
    FROM_INTERVALS,
    FROM_STORE
};

const vsp_provider_type *const store_provider = &built_in[FROM_STORE];

const store_series *provider_series(const condition *self)
{
    return self->provider == store_provider ? self->state : NULL;
}

const char *condition_origin(const section *from, vsp_error **error)
{
    const char *found = "";

    for (const char *const *key = condition_origins; *key; key++) {
        g_autofree char *value = section_text(from, *key);
        if (value && *found) {
            section_refuse(from, *key, error, "condition \"%s\" has both `%s` and `%s`. It can come from one.",
                           from->name, found, *key);
            return NULL;
        }
        found = value ? *key : found;
    }
    return found;
}

bool provider_declare(condition *self, vsp_error **error)
{
    const section *from = self->params->section;
    const char *origin = condition_origin(from, error);
    g_autoptr(GPtrArray) others = g_ptr_array_new();

    if (!origin)
        return false;
    for (size_t i = 0; i < G_N_ELEMENTS(built_in); i++)
        self->provider = g_str_equal(origin, built_in[i].name) ? &built_in[i] : self->provider;
    if (!*origin && from->given_type) {
        self->origin = g_strdup("the program");
        self->provider = from->given_type;
    }
    if (*origin && !self->provider) {
        self->origin = section_text(from, origin);
        self->provider = registry_find(VSP_KIND_PROVIDER, self->origin, error);
        if (!self->provider)
            return vsp_error_prefix(error, "%s: ", section_place(from, origin));
    }
    for (const char *const *key = condition_origins; *key; key++) {
        if (!self->provider || !g_str_equal(*key, self->provider->name))
            g_ptr_array_add(others, (void *)*key);
    }
    if (!section_find(from, "from"))
        g_ptr_array_add(others, "from");
    else if (!params_declare(self->params, learning_items, error))
        return false;
    if (!self->provider && condition_is_learned(self))
        self->provider = &learned_provider;
    return params_declare(self->params, self->provider ? self->provider->items : NULL, error) &&
           params_check_keys(self->params, others, error);
}

static bool is_built_in(const vsp_provider_type *provider)
{
    return provider == &built_in[FROM_FILE] || provider == &built_in[FROM_INTERVALS] || provider == store_provider;
}

bool provider_open(condition_set *set, condition *self, vsp_error **error)
{
    const char *encoding = is_built_in(self->provider) ? vsp_param_text(self->params, "encoding") : "";
    g_autoptr(vsp_error) problem = NULL;

    if (!encoding_check(encoding, &problem))
        return vsp_param_refuse(self->params, "encoding", error, "%s", vsp_error_message(problem));
    if (self->provider == &built_in[FROM_FILE]) {
        self->state = open_file(self, encoding);
    } else if (self->provider == &built_in[FROM_INTERVALS]) {
        self->origin = absolute_path(vsp_param_text(self->params, "intervals"));
        self->state =
            listed_new(interval_list_read(vsp_param_text(self->params, "intervals"), encoding, error), encoding);
    } else if (self->provider == &built_in[FROM_STORE]) {
        self->state = open_stored(set, self, encoding, error);
    } else if (self->provider == &learned_provider) {
        self->origin = g_strdup("nothing learned yet");
        self->state = learned_payloads_new(VSP_LEVEL_JOB);
    } else {
        self->state = self->provider->open(self->params, nominal_name(self->name), error);
    }
    if (self->state)
        return true;
    vsp_error_set(error, VSP_ERROR_DATA, "its provider didn't open.");
    return vsp_error_prefix(error, "condition \"%s\": ", self->name);
}

bool provider_is_constant(const condition *self)
{
    return self->provider == &built_in[FROM_FILE];
}

GPtrArray *provider_listed_files(const condition *self)
{
    const listed *files = self->provider == &built_in[FROM_INTERVALS] ? self->state : NULL;
    GPtrArray *paths = g_ptr_array_new();

    for (guint i = 0; files && i < files->list->payloads->len; i++) {
        for (char **path = files->list->payloads->pdata[i]; *path; path++)
            g_ptr_array_add(paths, *path);
    }
    return paths;
}

const char *provider_encoding(const condition *self)
{
    const bool has_files = self->provider == &built_in[FROM_FILE] || self->provider == &built_in[FROM_INTERVALS];

    return has_files ? vsp_param_text(self->params, "encoding") : NULL;
}

bool condition_is_learned(const condition *self)
{
    const char *from = params_find(self->params, "passes") ? vsp_param_text(self->params, "from") : NULL;

    return from && *from;
}

void condition_learn(condition *self, learned_payloads *learned, unsigned pass)
{
    if (self->state && self->provider->close)
        self->provider->close(self->state);
    g_clear_pointer(&self->views, views_free);
    g_free(self->origin);
    self->provider = &learned_provider;
    self->state = learned;
    self->origin = g_strdup_printf("%s, in pass %u", vsp_param_text(self->params, "from"), pass);
    self->tag = "";
}
