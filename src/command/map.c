#include "command/map.h"

#include "runtime/idle.h"

typedef struct {
    vsp_cmd_event event;
    vsp_span span;
    const device *on;
    use held; /* from the start until the unmap */
    void *_Atomic memory;
    atomic_bool unmapping;
} map;

typedef struct {
    vsp_cmd_event event;
    map *of;
} unmap;

static void let_go(map *self)
{
    self->memory = NULL;
    starpu_data_release_on_node(self->held.buffer->table->handle, (int)self->on->node);
    command_let_go(&self->held, 1);
    vsp_buffer_release(g_steal_pointer(&self->held.buffer));
}

static void acquired(void *data)
{
    map *self = data;
    vsp_error *error = NULL;
    vsp_address address = span_address(self->span, self->on, &error);

    if (error)
        let_go(self);
    else
        self->memory = (char *)address.buffer + address.offset;
    command_end(&self->event, error);
}

static void start_map(vsp_cmd_event *event)
{
    map *self = (map *)event;

    self->held = (use){vsp_buffer_retain(event->uses->buffer), event->uses->mode};
    command_began(event, self->on);
    starpu_data_acquire_on_node_cb(self->held.buffer->table->handle, (int)self->on->node, use_begin(&self->held),
                                   acquired, self);
    idle_wake();
}

static void start_unmap(vsp_cmd_event *event)
{
    map *of = ((unmap *)event)->of;

    command_began(event, &hub.runtime->devices[CPU_DEVICE]);
    if (of->held.buffer)
        let_go(of);
    command_end(event, NULL);
}

static void forget_map(vsp_cmd_event *event)
{
    event_unref(&((unmap *)event)->of->event);
}

static vsp_cmd_event *enqueue_unmap(map *of, vsp_wait_list after)
{
    static const command_kind kind = {start_unmap, .ended = forget_map, .despite_failure = true};

    if (atomic_exchange(&of->unmapping, true))
        return NULL;
    unmap *self = command_new(&kind, sizeof *self, 0);
    self->of = (map *)event_ref(&of->event);
    command_enqueue(&self->event, after, &of->event, NULL);
    command_discharge(&of->event);
    return &self->event;
}

static void abandon(vsp_cmd_event *event)
{
    if (event->status != VSP_CMD_FAILED)
        vsp_cmd_release(enqueue_unmap((map *)event, VSP_NOW));
}

static const command_kind map_kind = {start_map, .abandoned = abandon};

vsp_cmd_event *map_on(unsigned device_index, vsp_span span, vsp_access access, vsp_wait_list after, vsp_error **error)
{
    if (access < VSP_ACCESS_READ || access > VSP_ACCESS_WRITE) {
        vsp_error_set(error, VSP_ERROR_USAGE, "%d is no vsp_access.", (int)access);
        return NULL;
    }
    if (!span_check(span, access != VSP_ACCESS_READ, error))
        return NULL;

    map *self = command_new(&map_kind, sizeof *self, 1);
    self->span = span;
    self->on = &hub.runtime->devices[device_index];
    self->event.owed = OWED_UNMAP;
    self->event.holds = true;
    command_use(&self->event, span.buffer,
                access == VSP_ACCESS_READ    ? STARPU_R
                : access == VSP_ACCESS_WRITE ? STARPU_RW
                                             : span_overwrite_mode(span));
    return command_enqueue(&self->event, after, NULL, error);
}

vsp_cmd_event *vsp_cmd_map(vsp_span span, vsp_access access, vsp_wait_list after, vsp_error **error)
{
    return map_on(CPU_DEVICE, span, access, after, error);
}

static bool is_open_map(const vsp_cmd_event *event, vsp_error **error)
{
    if (!event || event->kind != &map_kind)
        return vsp_error_set(error, VSP_ERROR_USAGE, "that isn't the event of a map.");
    return hub_has(event->generation, "the map", error);
}

static void *refuse_unmapped(vsp_error **error)
{
    vsp_error_set(error, VSP_ERROR_USAGE, "that map has been unmapped already.");
    return NULL;
}

void *vsp_cmd_mapped(vsp_cmd_event *event, vsp_error **error)
{
    if (!is_open_map(event, error) || !vsp_cmd_result(event, error))
        return NULL;

    void *memory = ((map *)event)->memory;
    return memory ? memory : refuse_unmapped(error);
}

vsp_cmd_event *vsp_cmd_unmap(vsp_cmd_event *event, vsp_wait_list after, vsp_error **error)
{
    if (!is_open_map(event, error) || !wait_list_check(after, error))
        return NULL;

    vsp_cmd_event *self = enqueue_unmap((map *)event, after);
    return self ? self : refuse_unmapped(error);
}
