#include "inference/network.h"

enum {
    MOST_LOADED = 8
};

network *network_new(const vsp_params *params)
{
    network *self = g_new0(network, 1);
    size_t count;
    const vsp_text *outputs = vsp_param_list(params, "outputs", &count);

    self->keys = (packing){(uint32_t)vsp_param_integer(params, "pad_to"),
                           (uint32_t)vsp_param_integer(params, "row_axis"), vsp_param_real(params, "padding"),
                           g_strdup(vsp_param_text(params, "mask")), g_new0(char *, count + 1)};
    for (size_t i = 0; i < count; i++)
        self->keys.outputs[i] = g_strdup(outputs[i].chars);
    g_mutex_init(&self->lock);
    return self;
}

static void clear_loaded(void *data)
{
    loaded_model *self = data;

    for (size_t i = 0; i < MOST_DEVICES; i++) {
        if (self->on_device[i].state)
            self->on_device[i].destroy(self->on_device[i].state);
    }
    model_free(self->model);
    g_bytes_unref(self->bytes);
}

void loaded_model_release(loaded_model *self)
{
    g_atomic_rc_box_release_full(self, clear_loaded);
}

void network_free(network *self)
{
    g_queue_clear_full(&self->recent, (GDestroyNotify)loaded_model_release);
    g_clear_pointer(&self->first, loaded_model_release);
    g_free((void *)self->rows.columns);
    g_free((void *)self->events.columns);
    g_free((void *)self->scratch.columns);
    g_free(self->keys.mask);
    g_strfreev(self->keys.outputs);
    g_mutex_clear(&self->lock);
    g_free(self);
}

static bool check_alike(const char *verb, const GArray *own, const GArray *first, vsp_error **error)
{
    g_autofree char *ours = tensors_describe(own), *theirs = tensors_describe(first);
    bool is_alike = g_str_equal(ours, theirs);

    for (guint i = 0; is_alike && i < own->len; i++) {
        const tensor *one = &g_array_index(own, tensor, i), *other = &g_array_index(first, tensor, i);
        is_alike = one->level == other->level && one->before == other->before;
    }
    return is_alike || vsp_error_set(error, VSP_ERROR_USAGE,
                                     "it %s %s, and the condition's first model %s. All must have the same tensors.",
                                     verb, ours, theirs);
}

static loaded_model *load(const network *self, const void *bytes, size_t size, vsp_error **error)
{
    g_autoptr(model) made = model_new(bytes, size, &self->keys, error);

    if (!made ||
        (self->signature && !(check_alike("takes", made->signature->inputs, self->signature->inputs, error) &&
                              check_alike("gives", made->signature->outputs, self->signature->outputs, error))))
        return NULL;

    loaded_model *loaded = g_atomic_rc_box_new0(loaded_model);
    loaded->bytes = g_bytes_new(bytes, size);
    loaded->model = g_steal_pointer(&made);
    return loaded;
}

bool network_admit(network *self, const void *bytes, size_t size, vsp_error **error)
{
    g_autoptr(loaded_model) made = load(self, bytes, size, error);

    if (made && !self->first) {
        self->first = g_atomic_rc_box_acquire(made);
        self->signature = made->model->signature;
        g_queue_push_head(&self->recent, g_atomic_rc_box_acquire(made));
    }
    return made != NULL;
}

/* A payload that has left the cache of conditions comes back under a new number. */
static GList *find(const network *self, uint64_t payload, const void *bytes, size_t size)
{
    for (GList *link = self->recent.head; link; link = link->next) {
        if (((const loaded_model *)link->data)->payload == payload)
            return link;
    }

    g_autoptr(GBytes) wanted = g_bytes_new_static(bytes, size);
    for (GList *link = self->recent.head; link; link = link->next) {
        if (g_bytes_equal(((const loaded_model *)link->data)->bytes, wanted))
            return link;
    }
    return NULL;
}

/* It loads under the lock, since the batches that wait meanwhile are mostly those that want the same model. */
loaded_model *network_model(network *self, uint64_t payload, const void *bytes, size_t size, vsp_error **error)
{
    g_autoptr(GMutexLocker) held = g_mutex_locker_new(&self->lock);
    GList *link = find(self, payload, bytes, size);
    loaded_model *found = link ? link->data : load(self, bytes, size, error);

    if (!found) {
        vsp_error_prefix(error, "can't use the model that its condition has for these events: ");
        return NULL;
    }
    found->payload = payload;
    if (link)
        g_queue_delete_link(&self->recent, link);
    g_queue_push_head(&self->recent, found);
    if (self->recent.length > MOST_LOADED)
        loaded_model_release(g_queue_pop_tail(&self->recent));
    return g_atomic_rc_box_acquire(found);
}
