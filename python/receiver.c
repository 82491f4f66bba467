/* A sink whose tables go to Python: each batch as it lies, or all of them joined. Joining never takes the GIL. */
#include "native.h"

#include <sys/mman.h>

#define RECEIVER_CAPSULE "vesper.receiver"
#define MAPPING_CAPSULE "vesper.mapping"
CAPSULE_CONVERTER(as_receiver, RECEIVER_CAPSULE)

enum {
    FIRST_ROOM = 1 << 16,
    HUGE_ROOM = 1 << 22
};

/* An array that grows without being copied, since the kernel moves its pages. */
typedef struct {
    char *bytes;
    size_t size, room;
} mapping;

typedef struct {
    char *name;
    const vsp_sink *sink;
    PyObject *function; /* that takes each batch, or NULL if they are joined */
    struct ArrowSchema schema;
    /* The events' columns, and then each table's offsets and columns. Text has two: its offsets and its bytes. */
    GArray *joined;
    guint next; /* the one of those that is in hand */
} receiver;

static void clear_mapping(void *data)
{
    const mapping *self = data;

    if (self->bytes)
        munmap(self->bytes, self->room);
}

/* Returns where that many more bytes go, or NULL if there is no memory. */
static void *extend(mapping *self, size_t size)
{
    if (!self->bytes || self->size + size > self->room) {
        const size_t room = MAX(FIRST_ROOM, (size_t)1 << g_bit_storage(self->size + size));
        void *moved = self->bytes ? mremap(self->bytes, self->room, room, MREMAP_MAYMOVE)
                                  : mmap(NULL, room, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        if (moved == MAP_FAILED)
            return NULL;
        /* Faults on small pages would cost more than the copy does. */
        if (room >= HUGE_ROOM)
            madvise(moved, room, MADV_HUGEPAGE);
        self->bytes = moved;
        self->room = room;
    }
    self->size += size;
    return self->bytes + self->size - size;
}

static bool append(mapping *self, const void *bytes, size_t size)
{
    void *to = extend(self, size);

    if (to && size)
        memcpy(to, bytes, size);
    return to != NULL;
}

static mapping *next_mapping(receiver *self)
{
    if (self->next == self->joined->len)
        g_array_set_size(self->joined, self->next + 1);
    return &g_array_index(self->joined, mapping, self->next++);
}

/* Returns where that many more offsets go. The one before them is there, and the first of all is 0. */
static int64_t *extend_offsets(mapping *self, size_t count)
{
    return self->size || append(self, &(int64_t){0}, sizeof(int64_t)) ? extend(self, count * sizeof(int64_t)) : NULL;
}

static bool join_offsets(receiver *self, const vsp_table *table)
{
    const uint32_t events = vsp_table_events(table), *offsets = vsp_table_offsets(table);
    int64_t *ends = extend_offsets(next_mapping(self), events);
    const int64_t earlier = ends ? ends[-1] : 0;

    for (size_t e = 0; ends && e < events; e++)
        ends[e] = earlier + offsets[e + 1];
    return ends != NULL;
}

static bool join_text(receiver *self, const vsp_text *texts, size_t count)
{
    int64_t *ends = extend_offsets(next_mapping(self), count);
    mapping *bytes = next_mapping(self);

    for (size_t i = 0; ends && i < count; i++) {
        if (texts[i].chars && !append(bytes, texts[i].chars, strlen(texts[i].chars)))
            return false;
        ends[i] = (int64_t)bytes->size;
    }
    return ends != NULL;
}

static bool join_columns(receiver *self, const vsp_table *table)
{
    const vsp_schema *schema = vsp_table_schema(table);

    for (uint32_t c = 0; c < schema->count; c++) {
        const vsp_column *column = &schema->columns[c];
        const size_t count = (size_t)vsp_table_rows(table) * column->length;
        const void *values = vsp_table_column(table, c);
        if (column->type == VSP_TEXT ? !join_text(self, values, count)
                                     : !append(next_mapping(self), values, count * vsp_type_size(column->type)))
            return false;
    }
    return true;
}

static bool join(const vsp_table *events, const vsp_table *const *tables, void *data, vsp_error **error)
{
    receiver *self = data;

    self->next = 0;

    bool fits = join_columns(self, events);
    for (size_t i = 0; fits && vsp_sink_schema(self->sink, i); i++)
        fits = join_offsets(self, tables[i]) && join_columns(self, tables[i]);
    return fits || vsp_error_set(error, VSP_ERROR_SYSTEM, "there is no memory for whole tables. Use Job.batches().");
}

static bool call_with(const receiver *self, struct ArrowArray *batch)
{
    g_autoptr(PyObject) owner = array_capsule(batch);
    g_autoptr(PyObject) tree =
        owner ? describe_arrow(&self->schema, PyCapsule_GetPointer(owner, PyCapsule_GetName(owner)), owner) : NULL;
    g_autoptr(PyObject) result = tree ? PyObject_CallFunctionObjArgs(self->function, tree, NULL) : NULL;

    return result != NULL;
}

static bool hand_over(const vsp_table *events, const vsp_table *const *tables, void *data, vsp_error **error)
{
    const receiver *self = data;
    struct ArrowArray batch;
    PyGILState_STATE state;

    if (!vsp_sink_arrow_batch(self->sink, VSP_ARROW_EVENTS, 0, events, tables, &batch, error))
        return false;
    if (!enter_python(&state)) {
        batch.release(&batch);
        return vsp_error_set(error, VSP_ERROR_STOPPED, "Python is ending.");
    }

    bool is_taken = call_with(self, &batch) || error_from_exception(error);
    PyGILState_Release(state);
    return is_taken;
}

static void free_receiver(PyObject *capsule)
{
    g_autofree receiver *self = PyCapsule_GetPointer(capsule, RECEIVER_CAPSULE);

    if (self->schema.release)
        self->schema.release(&self->schema);
    Py_XDECREF(self->function);
    g_array_unref(self->joined);
    g_free(self->name);
}

FUNCTION(add_receiver)
{
    vsp_error *error = NULL;
    PyObject *function;
    const char *name;
    vsp_job *job;

    if (!PyArg_ParseTuple(arguments, "O&sO", as_job, &job, &name, &function))
        return NULL;

    receiver *self = g_new(receiver, 1);
    *self = (receiver){g_strdup(name), .function = function == Py_None ? NULL : Py_NewRef(function),
                       .joined = g_array_new(false, true, sizeof(mapping))};
    g_array_set_clear_func(self->joined, clear_mapping);

    g_autoptr(PyObject) capsule = PyCapsule_New(self, RECEIVER_CAPSULE, free_receiver);
    return vsp_job_receive(job, name, "", self->function ? hand_over : join, self, &error) ? g_steal_pointer(&capsule)
                                                                                           : raise_error(error);
}

static PyObject *describe_rows(const vsp_sink *sink, size_t index)
{
    struct ArrowSchema schema;
    vsp_error *error = NULL;

    if (!vsp_sink_arrow_schema(sink, VSP_ARROW_ROWS, index, &schema, &error))
        return raise_error(error);

    const vsp_schema *columns = vsp_sink_schema(sink, index);
    PyObject *tree = describe_arrow(&schema, NULL, Py_None);
    schema.release(&schema);
    return Py_BuildValue("NIN", text_object(columns->name), columns->count, tree);
}

FUNCTION(connect_receiver)
{
    g_autoptr(PyObject) tables = PyList_New(0);
    vsp_error *error = NULL;
    receiver *self;
    vsp_plan *plan;

    if (!PyArg_ParseTuple(arguments, "O&O&", as_receiver, &self, as_plan, &plan))
        return NULL;
    self->sink = vsp_plan_sink(plan, self->name);
    if (!vsp_sink_arrow_schema(self->sink, VSP_ARROW_EVENTS, 0, &self->schema, &error))
        return raise_error(error);
    for (size_t i = 0; vsp_sink_schema(self->sink, i); i++) {
        if (!append_new(tables, describe_rows(self->sink, i)))
            return NULL;
    }
    return Py_BuildValue("NO", describe_arrow(&self->schema, NULL, Py_None), tables);
}

static void free_mapping(PyObject *capsule)
{
    g_autofree mapping *self = PyCapsule_GetPointer(capsule, MAPPING_CAPSULE);

    clear_mapping(self);
}

FUNCTION(take_joined)
{
    g_autoptr(PyObject) buffers = PyList_New(0);
    receiver *self;

    if (!PyArg_ParseTuple(arguments, "O&", as_receiver, &self))
        return NULL;
    for (guint i = 0; i < self->joined->len; i++) {
        mapping *one = &g_array_index(self->joined, mapping, i), *moved = g_memdup2(one, sizeof *one);
        *one = (mapping){0};
        if (!append_new(buffers, Py_BuildValue("NnN", PyLong_FromVoidPtr(moved->bytes), (Py_ssize_t)moved->size,
                                               PyCapsule_New(moved, MAPPING_CAPSULE, free_mapping))))
            return NULL;
    }
    return g_steal_pointer(&buffers);
}
