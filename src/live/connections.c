/* Bytes usually go from the transport straight to the source. They are queued only when they must be taken before the
 * source asks: to see that a connection has begun, to spare the sender a wait, and to save what has arrived when the
 * job is stopped. */
#include "live/connections.h"

#include "live/recording.h"

enum {
    PIECE_BYTES = 1 << 16
};

/* Some bytes, or the end of a connection. */
typedef struct {
    size_t size, taken;
    bool is_end;
    vsp_error *fault; /* why it has ended, unless the sender closed it */
    char bytes[];
} piece;

typedef struct {
    live_input input;
    const transport_type *type;
    void *transport;
    recording *record; /* NULL until there is something to record */

    GMutex lock; /* for the transport, the recording and the queue */
    GQueue pieces;
    atomic_uint_fast64_t queued; /* their bytes */
    bool is_over;                /* the transport is asked for no more */
    vsp_error *failure;          /* the transport's, which comes after the queue */
} connections;

static const struct {
    const char *scheme;
    const transport_type *type;
} transports[] = {{"tcp://", &tcp_transport},
                  {"tcp-listen://", &tcp_transport},
                  {"zmq+pull://", &zeromq_transport},
                  {"zmq+sub://", &zeromq_transport},
                  {"replay://", &replay_transport}};

static const transport_type *transport_of(const char *address)
{
    for (size_t i = 0; i < G_N_ELEMENTS(transports); i++) {
        if (g_str_has_prefix(address, transports[i].scheme))
            return transports[i].type;
    }
    return NULL;
}

bool is_connection_address(const char *address)
{
    return transport_of(address) != NULL;
}

static void piece_free(void *data)
{
    vsp_error_free(((piece *)data)->fault);
    g_free(data);
}

static void queue_end(connections *self, vsp_error *fault)
{
    g_queue_push_tail(&self->pieces, g_memdup2(&(piece){.is_end = true, .fault = fault}, sizeof(piece)));
}

/* Returns how many bytes have come, and queues the end of a connection. One that brought nothing, such as a probe of
 * the port, is no part. */
static size_t receive(connections *self, void *bytes, size_t size, int milliseconds)
{
    live_input *input = &self->input;
    vsp_error *error = NULL;
    const transport_news news = self->type->receive(self->transport, bytes, &size, milliseconds, &error);

    if (news == TRANSPORT_BYTES && !atomic_exchange(&input->is_connected, true))
        input->parts++;
    if (news == TRANSPORT_BYTES || news == TRANSPORT_QUIET)
        return news == TRANSPORT_BYTES ? size : 0;
    self->is_over = news == TRANSPORT_FAILED || news == TRANSPORT_EXHAUSTED || !input->options.reconnects;
    if (news == TRANSPORT_FAILED)
        self->failure = error;
    else if (atomic_exchange(&input->is_connected, false) || !input->options.reconnects)
        queue_end(self, error);
    else
        vsp_error_free(error);
    return 0;
}

/* Queues up to that many bytes. Returns whether it is worth asking again at once. */
static bool take_in(connections *self, uint64_t most, int milliseconds)
{
    piece *last = g_queue_peek_tail(&self->pieces);
    const bool has_room = last && !last->is_end && last->size < PIECE_BYTES;
    const guint before = self->pieces.length;

    if (!has_room)
        *(last = g_malloc(sizeof *last + PIECE_BYTES)) = (piece){0};

    const size_t count = receive(self, last->bytes + last->size, MIN(most, PIECE_BYTES - last->size), milliseconds);
    last->size += count;
    self->queued += count;
    if (!has_room && count)
        g_queue_push_tail(&self->pieces, last);
    else if (!has_room)
        g_free(last);
    return count || self->pieces.length > before;
}

static void fill_queue(connections *self, uint64_t bytes)
{
    while (!self->is_over && self->queued < bytes && take_in(self, bytes - self->queued, 0))
        continue;
}

static uint64_t waiting_bytes(connections *self)
{
    return self->type->waiting_bytes ? self->type->waiting_bytes(self->transport) : 0;
}

/* What has arrived is still processed, since the sender takes it for delivered. */
static void heed_stop(connections *self)
{
    if (self->is_over || !self->input.is_stopping)
        return;

    const uint64_t waiting = waiting_bytes(self);
    fill_queue(self, waiting ? self->queued + waiting : self->input.options.buffer);
    self->is_over = true;
    self->input.is_connected = false;
}

static bool start_recording(connections *self, vsp_error **error)
{
    return self->record || (self->record = recording_new(self->input.options.record, error));
}

static size_t take_queued(connections *self, void *to, size_t size)
{
    piece *first = g_queue_peek_head(&self->pieces);
    const size_t count = MIN(size, first->size - first->taken);

    memcpy(to, first->bytes + first->taken, count);
    first->taken += count;
    self->queued -= count;
    if (first->fault)
        live_note_break(&self->input, first->fault);
    if (first->taken == first->size)
        piece_free(g_queue_pop_head(&self->pieces));
    return count;
}

static ptrdiff_t next_bytes(connections *self, void *to, size_t size, int milliseconds, vsp_error **error)
{
    heed_stop(self);

    const size_t count = self->pieces.length || self->is_over ? 0 : receive(self, to, size, milliseconds);
    if (count || self->pieces.length)
        return (ptrdiff_t)(count ? count : take_queued(self, to, size));
    if (self->failure)
        error_copy(error, self->failure);
    return self->failure ? -1 : self->is_over ? 0 : STREAM_QUIET;
}

static bool record(connections *self, const void *bytes, size_t size, vsp_error **error)
{
    if (!size)
        return !self->record || recording_add_end(self->record, error);
    return start_recording(self, error) && recording_add_bytes(self->record, bytes, size, error);
}

static ptrdiff_t read_part(void *data, void *to, size_t size, int milliseconds, vsp_error **error)
{
    connections *self = data;
    g_autoptr(GMutexLocker) held = g_mutex_locker_new(&self->lock);

    if (self->input.ending.since)
        return 0;

    const ptrdiff_t count = next_bytes(self, to, size, milliseconds, error);
    if (count >= 0 && self->input.options.record && !record(self, to, (size_t)count, error))
        return -1;
    return live_note_read(&self->input, count);
}

static bool is_live(void *data G_GNUC_UNUSED)
{
    return true;
}

static void cut_short(void *data, uint64_t size)
{
    live_cut_short(data, size, NULL);
}

static vsp_stream *open_part(live_input *input, vsp_error **error G_GNUC_UNUSED)
{
    return stream_from_supply(input->options.address,
                              (stream_supply){read_part, is_live, cut_short, input, input->options.message_limit});
}

static ptrdiff_t await(live_input *input, int milliseconds, vsp_error **error)
{
    connections *self = (connections *)input;
    g_autoptr(GMutexLocker) held = g_mutex_locker_new(&self->lock);

    heed_stop(self);
    if (!self->pieces.length && !self->is_over)
        take_in(self, PIECE_BYTES, milliseconds);
    if (self->pieces.length)
        return 1;
    if (self->failure)
        error_copy(error, self->failure);
    return self->failure ? -1 : self->is_over ? 0 : STREAM_QUIET;
}

static uint64_t backlog(live_input *input)
{
    connections *self = (connections *)input;
    g_autoptr(GMutexLocker) held = g_mutex_locker_new(&input->lock);

    return self->queued + (self->transport ? waiting_bytes(self) : 0);
}

/* The sender learns at once that nobody reads on. */
static void hang_up(connections *self)
{
    g_autoptr(GMutexLocker) held = g_mutex_locker_new(&self->input.lock);

    self->is_over = true;
    if (self->transport && !self->input.is_replay)
        self->type->destroy(g_steal_pointer(&self->transport));
}

static bool finish(live_input *input, vsp_error **error)
{
    connections *self = (connections *)input;
    g_autoptr(GMutexLocker) held = g_mutex_locker_new(&self->lock);

    hang_up(self);
    return !self->record || recording_sync(self->record, error);
}

static void clear(live_input *input)
{
    connections *self = (connections *)input;

    if (self->transport)
        self->type->destroy(self->transport);
    g_clear_pointer(&self->record, recording_free);
    g_queue_clear_full(&self->pieces, piece_free);
    vsp_error_free(self->failure);
}

static const live_kind connections_kind = {await, open_part, backlog, finish, clear, .has_gaps = true};

live_input *connections_new(const live_options *options, vsp_error **error)
{
    connections *self = live_alloc(&connections_kind, sizeof *self, options);
    live_options *own = &self->input.options;

    self->type = transport_of(options->address);
    /* The job file of the live job serves for its replay too. */
    if ((self->input.is_replay = self->type == &replay_transport))
        *own = (live_options){own->address, own->section, own->folder, .reconnects = true,
                              .message_limit = own->message_limit};
    if ((!own->record || recording_check(own->record, error)) && (self->transport = self->type->create(own, error)))
        return &self->input;
    live_free(&self->input);
    return NULL;
}

/* An input that another thread is reading at this moment isn't held up by the job. One that is stopped hurries. */
bool connections_are_behind(live_input *input)
{
    connections *self = (connections *)input;

    if (!input->options.drops || !g_mutex_trylock(&self->lock))
        return false;
    heed_stop(self);
    fill_queue(self, input->options.buffer);
    g_mutex_unlock(&self->lock);
    return self->queued >= (input->is_stopping ? 1 : input->options.buffer);
}

bool connections_record_drop(live_input *input, uint64_t first, uint64_t count, vsp_error **error)
{
    connections *self = (connections *)input;
    g_autoptr(GMutexLocker) held = input->options.record ? g_mutex_locker_new(&self->lock) : NULL;

    return !held || (start_recording(self, error) && recording_add_drop(self->record, first, count, error));
}

bool connections_have_dropped(live_input *input, uint64_t event)
{
    return input->is_replay && replay_has_dropped(((connections *)input)->transport, event);
}
