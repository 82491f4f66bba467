#include "formats/hdf5/chunks.h"

enum {
    FEW_BYTES = 32 << 10, /* these take less time to copy than to hand over */
    BYTES_A_CHORE = 2 << 20,
    COMPRESSING_COST = 4 /* a byte that is compressed counts as so many that are copied */
};

/* A chunk whose values come from several batches, or have to be widened. Whoever adds the last of them writes it. */
typedef struct {
    chunk_place place; /* set before the piece at its end is handed over */
    atomic_size_t missing;
    _Alignas(uint64_t) char bytes[];
} partial_chunk;

struct chunk_column {
    chunk_writer *writer;
    size_t chunk_bytes;
    filter_chain filters;
    size_t used;            /* of the last chunk, counting the pieces that are under way */
    partial_chunk *partial; /* that chunk, or NULL if `used` is 0 */
    GAsyncQueue *spare;     /* of partial_chunk */
};

/* Values that go into one chunk. */
typedef struct {
    const chunk_column *column;
    chunk_values values;
    size_t start, size;     /* in bytes of the chunk */
    partial_chunk *partial; /* NULL if the values are the whole chunk as they lie, */
    chunk_place place;      /* which goes here */
} piece;

/* The work of one chore. */
typedef struct piece_list {
    GSList link;
    chunk_writer *writer;
    GArray *pieces;
    size_t bytes;
} piece_list;

chunk_column *chunk_column_new(chunk_writer *writer, size_t chunk_bytes, filter_chain filters)
{
    chunk_column *self = g_new(chunk_column, 1);

    *self = (chunk_column){writer, chunk_bytes, filters, .spare = g_async_queue_new_full(g_free)};
    return self;
}

void chunk_column_free(chunk_column *self)
{
    g_async_queue_unref(self->spare);
    g_free(self->partial);
    g_free(self);
}

static void fill(const piece *self, haddr_t address, const void *bytes, size_t size)
{
    vsp_output *output = self->column->writer->file->output;

    if (output)
        vsp_output_fill(output, address, bytes, size);
}

static void store(const piece *self, chunk_place place, const char *bytes)
{
    if (!place.packed) {
        fill(self, place.address, bytes, self->column->chunk_bytes);
        return;
    }
    place.packed->bytes = filters_apply(&self->column->filters, bytes, self->column->chunk_bytes);
    place.packed->is_ready = true;
}

static void widen(uint64_t *restrict to, const uint32_t *restrict from, size_t count, uint64_t base)
{
    for (size_t i = 0; i < count; i++)
        to[i] = base + from[i];
}

static void write_piece(const piece *self)
{
    partial_chunk *partial = self->partial;
    const size_t chunk_bytes = self->column->chunk_bytes;

    if (!partial) {
        store(self, self->place, self->values.first);
        return;
    }
    /* A large piece that is the last to come and the last in its chunk needn't be copied. */
    if (!self->values.widens && !self->column->filters.count && self->size >= FEW_BYTES &&
        self->start + self->size == chunk_bytes && partial->missing == self->size) {
        fill(self, partial->place.address, partial->bytes, self->start);
        fill(self, partial->place.address + self->start, self->values.first, self->size);
    } else {
        void *to = partial->bytes + self->start;
        if (self->values.widens)
            widen(to, self->values.first, self->size / sizeof(uint64_t), self->values.base);
        else
            memcpy(to, self->values.first, self->size);
        if (atomic_fetch_sub(&partial->missing, self->size) != self->size)
            return;
        store(self, partial->place, partial->bytes);
    }
    g_async_queue_push_front(self->column->spare, partial);
}

static void write_pieces(void *data)
{
    const piece_list *self = data;

    for (guint i = 0; i < self->pieces->len; i++)
        write_piece(&g_array_index(self->pieces, piece, i));
}

static void keep_list(void *data)
{
    piece_list *self = data;

    g_array_set_size(self->pieces, 0);
    self->bytes = 0;
    self->link.next = self->writer->spare_lists;
    self->writer->spare_lists = &self->link;
}

static piece_list *take_list(chunk_writer *self)
{
    piece_list *list;

    if (self->spare_lists) {
        list = self->spare_lists->data;
        self->spare_lists = list->link.next;
    } else {
        list = g_new(piece_list, 1);
        *list = (piece_list){{list}, self, g_array_new(false, false, sizeof(piece))};
    }
    return list;
}

void chunk_writer_hand_over(chunk_writer *self)
{
    piece_list *list = g_steal_pointer(&self->open);

    if (list && list->bytes >= FEW_BYTES) {
        vsp_sink_defer(self->sink, write_pieces, keep_list, list);
    } else if (list) {
        write_pieces(list);
        keep_list(list);
    }
}

void chunk_writer_clear(chunk_writer *self)
{
    while (self->spare_lists) {
        g_autofree piece_list *list = take_list(self);
        g_array_unref(list->pieces);
    }
}

static void add_piece(chunk_writer *self, const piece *added)
{
    if (!self->open)
        self->open = take_list(self);
    g_array_append_vals(self->open->pieces, added, 1);
    self->open->bytes += added->place.packed ? added->column->chunk_bytes * COMPRESSING_COST : added->size;
    if (self->open->bytes >= BYTES_A_CHORE)
        chunk_writer_hand_over(self);
}

static partial_chunk *take_partial(const chunk_column *self)
{
    partial_chunk *taken = g_async_queue_try_pop(self->spare);

    if (!taken)
        taken = g_malloc(sizeof *taken + self->chunk_bytes);
    taken->missing = self->chunk_bytes;
    return taken;
}

void chunk_column_add(chunk_column *self, chunk_values values, size_t size, GArray *places)
{
    while (size) {
        const size_t taken = MIN(size, self->chunk_bytes - self->used);
        if (!self->partial && (taken < self->chunk_bytes || values.widens))
            self->partial = take_partial(self);

        piece next = {self, values, self->used, taken, self->partial};
        self->used += taken;
        if (self->used == self->chunk_bytes) {
            if (self->filters.count)
                next.place.packed = g_new0(packed_chunk, 1);
            else
                next.place.address = driver_allocate(self->writer->file, self->chunk_bytes);
            g_array_append_val(places, next.place);
            if (self->partial)
                self->partial->place = next.place;
            self->partial = NULL;
            self->used = 0;
        }
        add_piece(self->writer, &next);
        values.first = (const char *)values.first + (values.widens ? taken / 2 : taken);
        size -= taken;
    }
}

const void *chunk_column_rest(const chunk_column *self, size_t *size)
{
    *size = self->used;
    return self->partial ? self->partial->bytes : "";
}
