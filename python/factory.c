/* Factory types whose one step is a Python function, or machine code that Numba has made of one.
 *
 * Either gets a batch as a frame: an array of 64-bit words, whose layout vesper/_items.py repeats. It starts with the
 * call and its number of events. Then a parameter has the address of its value, and a table has its rows, the address
 * of its offsets, that of its shape, its payload's number, and the address of each column. */
#include "native.h"

#include <vesper/define.h>

typedef union {
    uint64_t number;
    const void *address;
} word;

enum {
    CALL_WORDS = 2,
    TABLE_WORDS = 4
};

/* The layout of what VSP_I_VIEWS declares for every table. */
typedef struct {
    uint32_t rows;
    vsp_view view;
    void *columns[];
} any_view;

/* It is never freed, since plans may keep a type that has been replaced. */
typedef struct {
    vsp_factory_type type;
    vsp_step step;
    vsp_item items[4];
    size_t words;                  /* of a frame */
    bool (*compiled)(word *frame); /* NULL for a plain function */
} python_type;

static _Thread_local PyObject *planning_for;

void plan_factories_for(PyObject *run)
{
    planning_for = run;
}

static bool keep_run(vsp_setup *setup, vsp_error **error)
{
    vsp_setup_keep(setup, planning_for, NULL);
    return planning_for || vsp_error_set(error, VSP_ERROR_USAGE, "only a job that Python runs can call its functions.");
}

static size_t words_of(const vsp_item *item)
{
    return item->schema ? TABLE_WORDS + item->schema->count : 1;
}

static void fill_frame(const python_type *self, vsp_call *call, word *frame)
{
    void *const *argument = call->arguments;

    *frame++ = (word){.address = call};
    *frame++ = (word){call->events};
    for (const vsp_item *item = self->step.items; item->kind; frame += words_of(item++), argument++) {
        const any_view *table = *argument;
        if (!item->schema) {
            frame[0].address = *argument;
            continue;
        }
        frame[0].number = table->rows;
        frame[1].address = table->view.offsets;
        frame[2].address = table->view.shape;
        frame[3].number = item->kind == VSP_ITEM_CONDITION ? vsp_call_payload(call, item->name) : 0;
        for (uint32_t c = 0; c < item->schema->count; c++)
            frame[TABLE_WORDS + c].address = table->columns[c];
    }
}

/* Gives the index'th argument, which is an emitted table, that many rows in each event, and brings the frame up to
 * date. False if a count is negative, or there is no room for them all. */
static bool emit_rows(word *frame, int64_t index, const int64_t *counts)
{
    vsp_call *call = (vsp_call *)frame->address;
    any_view *table = call->arguments[index];
    vsp_emitter *emitter = table->view.emitter;
    uint64_t rows = 0;

    for (uint32_t e = 0; e < call->events; e++) {
        if (counts[e] < 0 || counts[e] > VSP_MAX_ROWS)
            return false;
        rows += (uint64_t)counts[e];
    }
    emitter->rows = 0;
    if (rows > emitter->capacity && !vsp_i_grow(emitter, table, rows))
        return false;
    for (emitter->event = 0; emitter->event + 1 < call->events; emitter->event++)
        emitter->offsets[emitter->event + 1] = emitter->offsets[emitter->event] + (uint32_t)counts[emitter->event];
    table->rows = emitter->rows = (uint32_t)rows;
    fill_frame((const python_type *)vsp_call_type(call), call, frame);
    return true;
}

static void fail_with_exception(vsp_call *call)
{
    vsp_error *error = NULL;

    error_from_exception(&error);
    vsp_call_fail_batch(call, vsp_error_message(error));
    vsp_error_free(error);
}

/* Compiled code only tells that something is wrong. Python then does the batch again, and finds out what. */
static void run_step(vsp_call *call)
{
    const python_type *self = (const python_type *)vsp_call_type(call);
    word *frame = g_newa(word, self->words);
    PyGILState_STATE state;

    fill_frame(self, call, frame);
    if ((self->compiled && self->compiled(frame)) || call->failed)
        return;
    if (!enter_python(&state)) {
        vsp_call_fail_batch(call, "Python is ending.");
        return;
    }

    PyObject *result = PyObject_CallMethod(call->state, "call_factory", "NN", PyLong_FromVoidPtr((void *)self),
                                           PyLong_FromVoidPtr(frame));
    if (!result)
        fail_with_exception(call);
    Py_XDECREF(result);
    PyGILState_Release(state);
}

static vsp_schema *read_schema(const char *name, PyObject *list)
{
    const uint32_t count = (uint32_t)PyList_Size(list);
    g_autofree vsp_column *columns = g_new0(vsp_column, count);

    for (uint32_t i = 0; i < count; i++) {
        const char *column, *target;
        unsigned length;
        int type;
        if (!PyArg_ParseTuple(PyList_GetItem(list, i), "siIz", &column, &type, &length, &target))
            return NULL;
        columns[i] = (vsp_column){g_intern_string(column), (vsp_type)type, length, g_intern_string(target)};
    }
    return g_memdup2(&(vsp_schema){name, g_steal_pointer(&columns), count}, sizeof(vsp_schema));
}

static bool read_item(PyObject *tuple, vsp_item *item)
{
    const char *name, *detail;
    PyObject *columns;
    int kind, type;

    if (!PyArg_ParseTuple(tuple, "iIssiO!", &kind, &item->flags, &name, &detail, &type, &PyList_Type, &columns))
        return false;
    item->kind = (vsp_item_kind)kind;
    item->type = (vsp_type)type;
    item->name = g_intern_string(name);
    item->detail = g_intern_string(detail);
    return kind == VSP_ITEM_PARAM || (item->schema = read_schema(item->name, columns));
}

static int as_address(PyObject *number, void **address)
{
    *address = PyLong_AsVoidPtr(number);
    return !PyErr_Occurred();
}

FUNCTION(new_factory_type)
{
    const char *name, *file, *help;
    PyObject *list;
    void *compiled;

    if (!PyArg_ParseTuple(arguments, "sssO!O&", &name, &file, &help, &PyList_Type, &list, as_address, &compiled))
        return NULL;

    g_autofree vsp_item *items = g_new0(vsp_item, (size_t)PyList_Size(list) + 1);
    size_t words = CALL_WORDS;
    for (Py_ssize_t i = 0; i < PyList_Size(list); words += words_of(&items[i++])) {
        if (!read_item(PyList_GetItem(list, i), &items[i]))
            return NULL;
    }

    python_type *self = g_new(python_type, 1);
    name = g_intern_string(name);
    *self = (python_type){{sizeof self->type, name, self->items, g_intern_string(file)},
                          {sizeof self->step, name, VSP_STEP_CPU, g_steal_pointer(&items), {run_step}, VSP_I_MAY_FAIL},
                          {{VSP_ITEM_HELP, .detail = g_intern_string(help)},
                           {VSP_ITEM_SETUP, .function = (void (*)(void))keep_run},
                           {VSP_ITEM_STEP, .step = &self->step}},
                          words,
                          (bool (*)(word *))compiled};
    return PyLong_FromVoidPtr(self);
}

FUNCTION(define_factory)
{
    const char *digest;
    python_type *self;

    if (!PyArg_ParseTuple(arguments, "O&s", as_address, &self, &digest))
        return NULL;
    WITHOUT_GIL(vsp_define(VSP_KIND_FACTORY, &self->type, digest));
    return Py_NewRef(Py_None);
}

FUNCTION(address_of_emit_rows)
{
    return PyLong_FromVoidPtr((void *)emit_rows);
}

FUNCTION(fail_event)
{
    const char *cause, *message;
    unsigned event;
    vsp_call *call;

    if (!PyArg_ParseTuple(arguments, "O&Iss", as_address, &call, &event, &cause, &message))
        return NULL;

    /* The summary groups failures by their format, so that is where the exception's class goes. */
    g_autofree char *plain = g_strdelimit(g_strdup(cause), "%", '_'), *format = g_strconcat(plain, ": %s", NULL);
    vsp_i_fail(call, event, format, message);
    return PyBool_FromLong(call->failed);
}

FUNCTION(fail_batch)
{
    const char *message;
    vsp_call *call;

    if (!PyArg_ParseTuple(arguments, "O&s", as_address, &call, &message))
        return NULL;
    vsp_call_fail_batch(call, message);
    return Py_NewRef(Py_None);
}
