#include "conditions/condition.h"

#include <inttypes.h>

#include "base/recorder.h"
#include "conditions/learned.h"
#include "conditions/views.h"
#include "table/packed.h"

/* What StarPU keeps for a handle, so that the cache bounds many small payloads too. */
enum {
    HANDLE_BYTES = 96 << 10
};

void vsp_answer_found(vsp_answer *answer, vsp_interval interval, const char *key)
{
    g_free(answer->key);
    *answer = (vsp_answer){interval, g_strdup(key), false};
}

void vsp_answer_nearest(vsp_answer *answer, vsp_interval interval)
{
    g_free(answer->key);
    *answer = (vsp_answer){interval, NULL, true};
}

vsp_table *vsp_payload_table(vsp_payload *payload, size_t index)
{
    for (guint i = 0; i < payload->of->tables->len; i++) {
        if (!payload->tables[i]->layout->object_type && !index--)
            return payload->tables[i];
    }
    return NULL;
}

bool vsp_payload_set_object(vsp_payload *payload, const char *type, void *object, void (*destroy)(void *), size_t bytes,
                            vsp_error **error)
{
    for (guint i = 0; i < payload->of->tables->len; i++) {
        vsp_table *table = payload->tables[i];
        if (!g_strcmp0(table->layout->object_type, type) && !table->objects) {
            *table_make_objects(table, destroy) = object;
            table->object_bytes = bytes;
            return true;
        }
    }
    if (destroy)
        destroy(object);
    return vsp_error_set(error, VSP_ERROR_USAGE, "the provider gives an object of type %s, which no factory reads.",
                         type);
}

static void payload_free(void *data)
{
    vsp_payload *self = data;

    for (guint i = 0; i < self->of->tables->len; i++)
        table_free(self->tables[i]);
    g_ptr_array_unref(self->kept);
    g_free(self->tables);
    g_free(self->key);
    g_free(self);
}

static vsp_payload *payload_new(condition *of)
{
    vsp_payload *self = g_new(vsp_payload, 1);

    *self = (vsp_payload){of, g_strdup(of->key), g_new(vsp_table *, of->tables->len + 1), g_ptr_array_new(), 1, {self}};
    for (guint i = 0; i < of->tables->len; i++)
        self->tables[i] = table_new(CONDITION_TABLE(of, i)->layout, &CONDITION_TABLE(of, i)->traffic);
    return self;
}

static vsp_payload *use(condition_set *set, vsp_payload *self)
{
    if (!self->users++) {
        g_queue_unlink(&set->unused, &self->unused);
        set->unused_bytes -= self->bytes;
    }
    return self;
}

static void stop_using(condition_set *set, vsp_payload *self)
{
    if (--self->users)
        return;
    self->bytes = 0;
    for (guint i = 0; i < self->of->tables->len; i++)
        self->bytes += HANDLE_BYTES + table_used_bytes(self->tables[i]) + self->tables[i]->object_bytes;
    g_queue_push_tail_link(&set->unused, &self->unused);
    set->unused_bytes += self->bytes;
}

void payload_release(condition_set *set, vsp_payload *self)
{
    stop_using(set, self);
    while (set->unused_bytes > set->budget) {
        vsp_payload *oldest = use(set, set->unused.head->data);
        for (guint i = 0; i < oldest->kept->len; i++)
            stop_using(set, oldest->kept->pdata[i]);
        g_hash_table_remove(oldest->of->payloads, oldest->key);
    }
}

static void free_table(void *data)
{
    layout_free(((condition_table *)data)->layout);
    g_free(data);
}

static void condition_free(void *data)
{
    condition *self = data;

    if (self->state && self->provider->close)
        self->provider->close(self->state);
    if (self->inputs)
        g_ptr_array_unref(self->inputs);
    g_hash_table_unref(self->payloads);
    g_ptr_array_unref(self->tables);
    params_free(self->params);
    usage_free(self->usage);
    g_clear_pointer(&self->views, views_free);
    for (size_t i = 0; i < G_N_ELEMENTS(self->set_aside); i++)
        g_free(self->set_aside[i].key);
    g_free(self->origin);
    g_free(self->recipe);
    g_free(self->key);
    g_free(self);
}

condition_set *condition_set_new(void)
{
    condition_set *self = g_new0(condition_set, 1);

    self->list = g_ptr_array_new_with_free_func(condition_free);
    self->stores = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, (GDestroyNotify)vsp_store_close);
    return self;
}

void condition_set_free(condition_set *self)
{
    for (guint i = 0; i < self->list->len; i++) {
        const condition *one = self->list->pdata[i];
        g_hash_table_remove_all(one->payloads);
        for (guint k = 0; k < one->tables->len; k++)
            tables_wait(&CONDITION_TABLE(one, k)->traffic);
    }
    g_ptr_array_unref(self->list);
    g_hash_table_unref(self->stores);
    g_free(self);
}

condition *condition_add(condition_set *set, const section *from)
{
    condition *self = g_new(condition, 1);

    *self = (condition){from->name, set->list->len,      params_new(from), g_ptr_array_new_with_free_func(free_table),
                        .tag = "",  .usage = usage_new()};
    self->payloads = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, payload_free);
    g_ptr_array_add(set->list, self);
    return self;
}

condition *condition_find(const condition_set *set, const char *name)
{
    for (guint i = 0; i < set->list->len; i++) {
        if (g_str_equal(((const condition *)set->list->pdata[i])->name, name))
            return set->list->pdata[i];
    }
    return NULL;
}

void condition_add_table(condition *self, layout *columns)
{
    condition_table *table = g_new0(condition_table, 1);

    table->layout = columns;
    g_ptr_array_add(self->tables, table);
}

static bool refuse_event(const condition *self, const vsp_event_id *event, const vsp_answer *answer, vsp_error **error)
{
    g_autofree char *nearest = answer->has_nearest ? interval_describe(answer->interval) : NULL;
    g_autoptr(GString) text = g_string_new(NULL);

    if (nearest && answer->interval.axis == VSP_AXIS_TIME && event->time == VSP_NO_TIME)
        g_string_append(text, ", since the event has no time");
    else if (nearest && answer->interval.axis == VSP_AXIS_TIME)
        g_string_append_printf(text, ", at time @%" PRId64, event->time);
    else if (event->block)
        g_string_append_printf(text, ", in block %u", event->block);
    if (nearest)
        g_string_append_printf(text, ". The nearest interval is %s", nearest);
    g_string_append_printf(text, " (%s", self->origin);
    if (*self->tag)
        g_string_append_printf(text, ", tag \"%s\"", self->tag);
    return vsp_error_set(error, VSP_ERROR_DATA, "no \"%s\" condition is valid here%s).", self->name, text->str);
}

static char *ask_provider(condition *self, const vsp_event_id *event, validity *valid, vsp_error **error)
{
    vsp_answer answer = {0};
    bool asked = self->provider->find(self->state, event, &answer, error);
    g_autofree char *key = answer.key;

    if (!asked) {
        vsp_error_set(error, VSP_ERROR_DATA, "its provider failed.");
        vsp_error_prefix(error, "condition \"%s\": ", self->name);
        return NULL;
    }
    answer.has_nearest |= key != NULL;
    if (!key || answer.interval.since > answer.interval.until || !interval_has(answer.interval, event)) {
        refuse_event(self, event, &answer, error);
        return NULL;
    }
    validity_narrow(valid, self->answered = answer.interval);
    return g_steal_pointer(&key);
}

/* NOLINTNEXTLINE(misc-no-recursion): the plan has refused cycles */
static char *ask_inputs(condition_set *set, condition *self, const vsp_event_id *event, validity *valid,
                        vsp_error **error)
{
    g_autoptr(GString) text = g_string_new(self->recipe);

    for (guint i = 0; i < self->inputs->len; i++) {
        condition *input = self->inputs->pdata[i];
        if (!condition_select(set, input, event, valid, error))
            return NULL;
        g_string_append_printf(text, "%zu:%s", strlen(input->key), input->key);
    }
    return g_compute_checksum_for_string(G_CHECKSUM_SHA256, text->str, -1);
}

static bool is_same_interval(vsp_interval one, vsp_interval other)
{
    return one.since == other.since && one.until == other.until;
}

static bool is_selected(const condition *self, const char *key, const validity *valid)
{
    return !g_strcmp0(self->key, key) && self->view == self->next_view &&
           is_same_interval(self->valid.runs, valid->runs) && is_same_interval(self->valid.times, valid->times);
}

/* NOLINTNEXTLINE(misc-no-recursion) */
bool condition_select(condition_set *set, condition *self, const vsp_event_id *event, validity *valid,
                      vsp_error **error)
{
    if (!self->key || self->is_stale || !validity_has(&self->valid, event)) {
        validity found = ALWAYS;
        char *key =
            self->inputs ? ask_inputs(set, self, event, &found, error) : ask_provider(self, event, &found, error);
        if (!key)
            return false;
        if (self->current && !g_str_equal(self->current->key, key))
            payload_release(set, g_steal_pointer(&self->current));
        self->changed |= !is_selected(self, key, &found);
        g_free(self->key);
        self->key = key;
        self->valid = found;
        self->view = self->next_view;
        self->asked_in = set->phase;
        self->is_stale = false;
    }
    validity_narrow(valid, self->valid.runs);
    validity_narrow(valid, self->valid.times);
    return true;
}

static void doubt_derived(const condition_set *set)
{
    for (guint i = 0; i < set->list->len; i++) {
        condition *one = set->list->pdata[i];
        one->is_stale |= one->inputs != NULL;
    }
}

static bool take_additions(const condition_set *set, const vsp_event_id *event, vsp_error **error)
{
    g_autoptr(GHashTable) refreshed = g_hash_table_new(NULL, NULL);

    for (guint i = 0; i < set->list->len; i++) {
        const condition *one = set->list->pdata[i];
        vsp_store *store = one->views ? views_followed_store(one->views) : NULL;
        if (store && ((g_hash_table_add(refreshed, store) && !store_refresh(store, error)) ||
                      !views_extend(one->views, event, error)))
            return vsp_error_prefix(error, "condition \"%s\": ", one->name);
    }
    return true;
}

bool conditions_enter_block(condition_set *set, const vsp_event_id *event, vsp_error **error)
{
    const uint64_t position = event_position(event, VSP_AXIS_RUN);

    if (!set->has_views)
        return true;
    if ((!set->has_entered || position > set->furthest) && !take_additions(set, event, error))
        return false;
    set->has_entered = true;
    set->furthest = MAX(set->furthest, position);
    for (guint i = 0; i < set->list->len; i++) {
        condition *one = set->list->pdata[i];
        one->next_view = one->views ? views_choose(one->views, event) : NULL;
        if (!one->key || one->next_view == one->view)
            continue;
        one->is_stale = true;
        doubt_derived(set);
    }
    return true;
}

/* A provider loads what it has found last, and a condition keeps that payload, so one that another round has asked in
 * between must ask again. */
void conditions_turn_to(condition_set *set, vsp_level phase)
{
    for (guint i = 0; i < set->list->len; i++) {
        condition *one = set->list->pdata[i];
        condition_selection *next = &one->set_aside[phase];
        one->set_aside[set->phase] = (condition_selection){one->valid, one->key, one->view, one->changed};
        one->valid = next->valid;
        one->key = g_steal_pointer(&next->key);
        one->view = next->view;
        one->changed = next->changed;
        one->is_stale |= one->asked_in != phase;
    }
    doubt_derived(set);
    set->phase = phase;
}

void condition_forget(condition *self)
{
    g_clear_pointer(&self->key, g_free);
    self->changed = false;
}

void conditions_note_use(condition_set *set, const validity *extent, const vsp_event_id *event)
{
    for (guint i = 0; i < set->list->len; i++) {
        const condition *one = set->list->pdata[i];
        const vsp_interval *served = one->answered.axis == VSP_AXIS_RUN ? &extent->runs : &extent->times;
        if (one->key && !one->inputs && one->provider != &learned_provider)
            usage_note(one->usage, &(payload_use){one->answered, served->since, served->until, *event, one->key},
                       one->provider, one->state);
    }
}

bool use_compare(const payload_use *use, const vsp_provider_type *provider, void *state, bool *same,
                 vsp_event_id *where, vsp_error **error)
{
    const bool is_chain = use_is_chain(use);
    g_autofree char *chain = NULL;

    for (uint64_t position = use->first;;) {
        vsp_answer answer = {0};
        *where = use_event_at(use, position);

        bool asked = provider->find(state, where, &answer, error);
        g_autofree char *key = answer.key;
        if (!asked)
            return vsp_error_set(error, VSP_ERROR_DATA, "its provider failed.");
        *same = key && (is_chain || g_str_equal(key, use->key)) && answer.interval.axis == use->valid.axis &&
                answer.interval.since <= position && position <= answer.interval.until;
        if (!*same)
            return true;
        if (is_chain) {
            g_autofree char *shorter = chain;
            chain = shorter ? chain_key(shorter, position, key) : g_strdup(key);
        }
        if (answer.interval.until >= use->last)
            break;
        position = answer.interval.until + 1;
    }
    *where = use->event;
    *same = !is_chain || g_str_equal(chain, use->key);
    return true;
}

static bool load_here(condition *self, vsp_payload *payload, vsp_error **error)
{
    self->loads++;
    return self->provider->load(self->state, self->key, payload, error);
}

static bool load_shared(const condition_set *set, condition *self, vsp_payload *payload, vsp_error **error)
{
    g_autofree char *key = g_strconcat(self->name, " ", self->key, NULL);
    g_autoptr(GBytes) content = NULL;
    bool loaded =
        set->exchange->fetch(set->exchange->data, key, &content, error) && (content || load_here(self, payload, error));
    archive packed = content ? archive_open(content) : archive_new();

    for (guint i = 0; loaded && i < self->tables->len; i++) {
        if (content)
            loaded = table_unpack(payload->tables[i], &packed, error);
        else
            table_pack(payload->tables[i], &packed);
    }
    if (!content)
        content = archive_finish(&packed);
    else if (loaded && !archive_is_spent(&packed))
        loaded = vsp_error_set(error, VSP_ERROR_USAGE, "another rank reads other columns of it.");
    set->exchange->offer(set->exchange->data, loaded ? content : NULL, set->budget);
    return loaded;
}

/* Every rank has what was learned, and a host object can't travel. */
static bool is_shared(const condition_set *set, const condition *self)
{
    bool shared = set->exchange && self->provider != &learned_provider;

    for (guint i = 0; i < self->tables->len; i++)
        shared &= !CONDITION_TABLE(self, i)->layout->object_type;
    return shared;
}

static bool load(const condition_set *set, condition *self, vsp_payload *payload, vsp_error **error)
{
    guint begun = 0;

    while (begun < self->tables->len && table_begin_fill(payload->tables[begun], 0, 1, error))
        table_add_event(payload->tables[begun++], NULL);
    uint64_t began = trace_now();
    bool loaded = begun == self->tables->len &&
                  (is_shared(set, self) ? load_shared(set, self, payload, error) : load_here(self, payload, error));
    TRACE(RECORD_LOAD, self->name, RECORD_NO_BATCH, began);
    for (guint i = 0; i < begun; i++) {
        const vsp_table *table = payload->tables[i];
        table_end_fill(payload->tables[i]);
        if (loaded && table->layout->object_type && !(table->objects && *table->objects)) {
            loaded = vsp_error_set(error, VSP_ERROR_USAGE, "%s gives no object of type %s.", self->origin,
                                   table->layout->object_type);
        }
    }
    if (loaded)
        return true;
    vsp_error_set(error, VSP_ERROR_DATA, "its provider failed.");
    return vsp_error_prefix(error, "condition \"%s\": ", self->name);
}

/* NOLINTNEXTLINE(misc-no-recursion) */
static bool derive(condition_set *set, vsp_payload *made, payload_builder build, void *data, vsp_error **error)
{
    const condition *self = made->of;
    g_autofree vsp_payload **inputs = g_new(vsp_payload *, self->inputs->len + 1);
    bool may_point = false;

    for (guint i = 0; i < self->tables->len; i++)
        may_point |=
            schema_has_text(&CONDITION_TABLE(self, i)->layout->schema) || CONDITION_TABLE(self, i)->layout->object_type;
    for (guint i = 0; i < self->inputs->len; i++) {
        inputs[i] = condition_payload(set, self->inputs->pdata[i], build, data, error);
        if (inputs[i])
            continue;
        while (i--)
            payload_release(set, inputs[i]);
        return false;
    }
    for (guint i = 0; may_point && i < self->inputs->len; i++)
        g_ptr_array_add(made->kept, use(set, inputs[i]));
    build(data, made, inputs);
    return true;
}

/* NOLINTNEXTLINE(misc-no-recursion) */
vsp_payload *condition_payload(condition_set *set, condition *self, payload_builder build, void *data,
                               vsp_error **error)
{
    vsp_payload *payload = self->current ? NULL : g_hash_table_lookup(self->payloads, self->key);

    if (payload) {
        self->current = use(set, payload);
    } else if (!self->current) {
        payload = payload_new(self);
        if (self->inputs ? !derive(set, payload, build, data, error) : !load(set, self, payload, error)) {
            payload_free(payload);
            return NULL;
        }
        g_hash_table_insert(self->payloads, payload->key, payload);
        self->current = payload;
        self->loads += self->inputs != NULL;
    }
    return use(set, self->current);
}
