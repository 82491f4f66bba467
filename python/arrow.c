/* Arrow's structures to and from trees of vesper._arrow.Node, and the capsules of Arrow's PyCapsule interface. */
#include "native.h"

#include <vesper/columnar.h>

#define SCHEMA_CAPSULE "arrow_schema"
#define ARRAY_CAPSULE "arrow_array"
#define STREAM_CAPSULE "arrow_array_stream"

/* Each of Arrow's three structures is moved by copying it and clearing the original's release(). */
#define ARROW_CAPSULE(type, word, name)                                                                                \
    static void free_##word(PyObject *capsule)                                                                         \
    {                                                                                                                  \
        g_autofree struct type *held = PyCapsule_GetPointer(capsule, name);                                            \
        if (held->release)                                                                                             \
            held->release(held);                                                                                       \
    }                                                                                                                  \
    static PyObject *wrap_##word(struct type *from)                                                                    \
    {                                                                                                                  \
        struct type *moved = g_memdup2(from, sizeof *from);                                                            \
        from->release = NULL;                                                                                          \
        return PyCapsule_New(moved, name, free_##word);                                                                \
    }                                                                                                                  \
    static int as_##word(PyObject *capsule, struct type **held)                                                        \
    {                                                                                                                  \
        if ((*held = PyCapsule_GetPointer(capsule, name)) && !(*held)->release)                                        \
            PyErr_SetString(PyExc_ValueError, "the capsule " name " has been used already.");                          \
        return *held && (*held)->release;                                                                              \
    }

ARROW_CAPSULE(ArrowSchema, schema, SCHEMA_CAPSULE)
ARROW_CAPSULE(ArrowArray, array, ARRAY_CAPSULE)
ARROW_CAPSULE(ArrowArrayStream, stream, STREAM_CAPSULE)

PyObject *array_capsule(struct ArrowArray *array)
{
    return wrap_array(array);
}

static PyObject *describe_metadata(const struct ArrowSchema *schema)
{
    g_autoptr(PyObject) pairs = PyList_New(0);
    char *key, *value;

    for (size_t i = 0; vsp_arrow_get_metadata(schema, i, &key, &value); i++) {
        if (!append_new(pairs, Py_BuildValue("NN", take_text(key), take_text(value))))
            return NULL;
    }
    return g_steal_pointer(&pairs);
}

/* NOLINTNEXTLINE(misc-no-recursion): as deep as the schema */
PyObject *describe_arrow(const struct ArrowSchema *schema, const struct ArrowArray *array, PyObject *owner)
{
    g_autoptr(PyObject) children = PyList_New(0), addresses = PyList_New(0);
    const struct ArrowArray *data = array ? array : &(struct ArrowArray){0};

    if (schema->dictionary || data->n_buffers > 3)
        return Py_BuildValue("ss()L()[(ss)]", schema->name ? schema->name : "", "n", (long long)data->length,
                             VSP_FIELD_UNUSABLE, "is a dictionary or a view, which only a record batch can bring");
    for (int64_t i = 0; i < schema->n_children; i++) {
        if (!append_new(children, describe_arrow(schema->children[i], array ? array->children[i] : NULL, owner)))
            return NULL;
    }
    for (int64_t i = 0; i < data->n_buffers; i++) {
        if (!append_new(addresses, PyLong_FromVoidPtr((void *)data->buffers[i])))
            return NULL;
    }
    return Py_BuildValue("NsOLONLLO", text_object(schema->name ? schema->name : ""), schema->format, children,
                         (long long)data->length, addresses, describe_metadata(schema), (long long)data->null_count,
                         (long long)data->offset, owner);
}

FUNCTION(import_array)
{
    struct ArrowSchema *schema;
    struct ArrowArray *array;

    if (!PyArg_ParseTuple(arguments, "O&O&", as_schema, &schema, as_array, &array))
        return NULL;
    return describe_arrow(schema, array, PyTuple_GetItem(arguments, 1));
}

/* The members of a Node, in their order. */
typedef struct {
    const char *name, *format;
    PyObject *children;
    long long length;
    PyObject *addresses, *metadata;
    long long null_count, offset;
    PyObject *owner;
} node;

static bool read_node(PyObject *object, node *self)
{
    return PyArg_ParseTuple(object, "ssO!LO!O!LLO", &self->name, &self->format, &PyTuple_Type, &self->children,
                            &self->length, &PyTuple_Type, &self->addresses, &PyTuple_Type, &self->metadata,
                            &self->null_count, &self->offset, &self->owner);
}

/* NOLINTNEXTLINE(misc-no-recursion): as deep as the tree */
static bool fill_schema(struct ArrowSchema *schema, const node *from)
{
    const char *key, *value;
    node child;

    schema->flags = from->null_count ? ARROW_FLAG_NULLABLE : 0;
    for (Py_ssize_t i = 0; i < PyTuple_Size(from->metadata); i++) {
        if (!PyArg_ParseTuple(PyTuple_GetItem(from->metadata, i), "ss", &key, &value))
            return false;
        vsp_arrow_add_metadata(schema, key, value);
    }
    for (Py_ssize_t i = 0; i < PyTuple_Size(from->children); i++) {
        if (!read_node(PyTuple_GetItem(from->children, i), &child) ||
            !fill_schema(vsp_arrow_add_field(schema, child.name, child.format), &child))
            return false;
    }
    return true;
}

static bool make_schema(struct ArrowSchema *schema, PyObject *tree)
{
    node root;

    vsp_arrow_schema_init(schema);
    if (read_node(tree, &root) && fill_schema(schema, &root))
        return true;
    schema->release(schema);
    return false;
}

/* All buffers of a tree share one reference to it, so that releasing a wide batch takes the GIL once. */
static void let_tree_go(void *held)
{
    PyGILState_STATE state;

    if (!enter_python(&state))
        return;
    Py_DECREF(*(PyObject **)held);
    PyGILState_Release(state);
}

static void release_tree(void *held)
{
    g_atomic_rc_box_release_full(held, let_tree_go);
}

/* NOLINTNEXTLINE(misc-no-recursion): as deep as the tree */
static bool fill_array(struct ArrowArray *array, const node *from, PyObject **tree)
{
    const Py_ssize_t buffers = PyTuple_Size(from->addresses);
    node child;

    array->null_count = from->null_count;
    array->offset = from->offset;
    if (buffers)
        array->buffers[0] = PyLong_AsVoidPtr(PyTuple_GetItem(from->addresses, 0));
    else
        array->n_buffers = 0;
    for (Py_ssize_t i = 1; i < buffers; i++)
        vsp_arrow_add_buffer(array, PyLong_AsVoidPtr(PyTuple_GetItem(from->addresses, i)), release_tree,
                             g_atomic_rc_box_acquire(tree));
    for (Py_ssize_t i = 0; i < PyTuple_Size(from->children); i++) {
        if (!read_node(PyTuple_GetItem(from->children, i), &child) ||
            !fill_array(vsp_arrow_add_child(array, child.length), &child, tree))
            return false;
    }
    return !PyErr_Occurred();
}

static bool make_array(struct ArrowArray *array, PyObject *tree)
{
    node root;

    if (!read_node(tree, &root))
        return false;

    PyObject **held = g_atomic_rc_box_new(PyObject *);
    *held = Py_NewRef(tree);
    vsp_arrow_array_init(array, root.length);

    bool is_made = fill_array(array, &root, held);
    if (!is_made)
        array->release(array);
    release_tree(held);
    return is_made;
}

FUNCTION(export_schema)
{
    struct ArrowSchema schema;
    PyObject *tree;

    return PyArg_ParseTuple(arguments, "O", &tree) && make_schema(&schema, tree) ? wrap_schema(&schema) : NULL;
}

FUNCTION(export_array)
{
    struct ArrowArray array;
    PyObject *tree;

    return PyArg_ParseTuple(arguments, "O", &tree) && make_array(&array, tree) ? wrap_array(&array) : NULL;
}

/* A stream of one batch. */
typedef struct {
    PyObject *tree;
    struct ArrowArray batch;
} single_stream;

static int give_schema(struct ArrowArrayStream *stream, struct ArrowSchema *schema)
{
    PyGILState_STATE state;

    if (!enter_python(&state))
        return ECANCELED;

    bool is_made = make_schema(schema, ((single_stream *)stream->private_data)->tree);
    PyErr_Clear();
    PyGILState_Release(state);
    return is_made ? 0 : EINVAL;
}

static int give_batch(struct ArrowArrayStream *stream, struct ArrowArray *batch)
{
    single_stream *self = stream->private_data;

    *batch = self->batch;
    self->batch.release = NULL;
    return 0;
}

static const char *give_no_error(struct ArrowArrayStream *stream G_GNUC_UNUSED)
{
    return NULL;
}

static void release_stream(struct ArrowArrayStream *stream)
{
    g_autofree single_stream *self = stream->private_data;

    if (self->batch.release)
        self->batch.release(&self->batch);
    let_tree_go(&self->tree);
    stream->release = NULL;
}

FUNCTION(export_stream)
{
    single_stream self;

    if (!PyArg_ParseTuple(arguments, "O", &self.tree) || !make_array(&self.batch, self.tree))
        return NULL;
    Py_INCREF(self.tree);
    return wrap_stream(&(struct ArrowArrayStream){give_schema, give_batch, give_no_error, release_stream,
                                                  g_memdup2(&self, sizeof self)});
}

FUNCTION(read_stream)
{
    struct ArrowArrayStream *stream;
    struct ArrowSchema schema = {0};
    struct ArrowArray batch = {0};
    int status;

    if (!PyArg_ParseTuple(arguments, "O&", as_stream, &stream))
        return NULL;
    WITHOUT_GIL(status = stream->get_schema(stream, &schema));

    g_autoptr(PyObject) described = status ? NULL : wrap_schema(&schema);
    if (!status)
        WITHOUT_GIL(status = stream->get_next(stream, &batch));
    if (!status)
        return Py_BuildValue("ON", described, batch.release ? wrap_array(&batch) : Py_NewRef(Py_None));

    const char *cause = stream->get_last_error(stream);
    vsp_error *error = NULL;
    vsp_error_set(&error, VSP_ERROR_DATA, "the Arrow stream has failed: %s", cause ? cause : g_strerror(status));
    return raise_error(error);
}

/* Moves the structures out of a pair of capsules, of which either may be None. */
static bool take_batch(PyObject *pair, struct ArrowSchema *schema, struct ArrowArray *batch)
{
    struct ArrowSchema *given_schema = &(struct ArrowSchema){0};
    struct ArrowArray *given_batch = &(struct ArrowArray){0};
    PyObject *first, *second;

    if (!PyArg_ParseTuple(pair, "OO", &first, &second) || (first != Py_None && !as_schema(first, &given_schema)) ||
        (second != Py_None && !as_array(second, &given_batch)))
        return false;
    *schema = *given_schema;
    *batch = *given_batch;
    given_schema->release = NULL;
    given_batch->release = NULL;
    return true;
}

static bool pull(void *function, bool from_start, struct ArrowSchema *schema, struct ArrowArray *batch,
                 vsp_error **error)
{
    PyGILState_STATE state;

    if (!enter_python(&state))
        return vsp_error_set(error, VSP_ERROR_STOPPED, "Python is ending.");

    PyObject *pair = PyObject_CallFunction(function, "O", from_start ? Py_True : Py_False);
    bool is_taken = (pair && take_batch(pair, schema, batch)) || error_from_exception(error);
    Py_XDECREF(pair);
    PyGILState_Release(state);
    return is_taken;
}

FUNCTION(pull_source)
{
    vsp_error *error = NULL;
    PyObject *function;
    vsp_job *job;
    int rewinds;

    if (!PyArg_ParseTuple(arguments, "O&Op", as_job, &job, &function, &rewinds))
        return NULL;
    vsp_job_pull_arrow(job, "source", pull, function, rewinds, &error);
    return none_or_raise(error);
}

FUNCTION(give_condition)
{
    const char *name, *table, *since, *until;
    vsp_error *error = NULL;
    vsp_interval interval;
    PyObject *pairs;
    vsp_job *job;

    if (!PyArg_ParseTuple(arguments, "O&szzzO!", as_job, &job, &name, &table, &since, &until, &PyList_Type, &pairs))
        return NULL;
    if (since && !vsp_interval_parse(since, until, &interval, &error))
        return raise_error(error);

    Py_ssize_t count = PyList_Size(pairs), taken = 0;
    g_autofree struct ArrowSchema *schemas = g_new(struct ArrowSchema, (size_t)count);
    g_autofree struct ArrowArray *batches = g_new(struct ArrowArray, (size_t)count);
    while (taken < count && take_batch(PyList_GetItem(pairs, taken), &schemas[taken], &batches[taken]))
        taken++;
    if (taken == count) {
        vsp_job_give_condition(job, name, table, since ? &interval : NULL, schemas, batches, (size_t)count, &error);
        return none_or_raise(error);
    }
    while (taken--) {
        if (schemas[taken].release)
            schemas[taken].release(&schemas[taken]);
        if (batches[taken].release)
            batches[taken].release(&batches[taken]);
    }
    return NULL;
}
