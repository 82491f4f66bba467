#include "native.h"

#include <stdatomic.h>

static GArray *functions;
static atomic_bool is_ending;

/* The handler can't take the GIL, since a thread that has it may be waiting to log. */
static GAsyncQueue *messages;

void add_function(PyMethodDef function)
{
    functions = functions ? functions : g_array_new(true, true, sizeof function);
    g_array_append_val(functions, function);
}

bool enter_python(PyGILState_STATE *state)
{
    if (is_ending)
        return false;
    *state = PyGILState_Ensure();
    return true;
}

FUNCTION(forbid_callbacks)
{
    is_ending = true;
    return Py_NewRef(Py_None);
}

PyObject *text_object(const char *text)
{
    return text ? PyUnicode_DecodeUTF8(text, (Py_ssize_t)strlen(text), "surrogateescape") : Py_NewRef(Py_None);
}

PyObject *take_text(char *text)
{
    PyObject *object = text_object(text);

    vsp_free(text);
    return object;
}

bool append_new(PyObject *list, PyObject *item)
{
    g_autoptr(PyObject) owned = item;

    return list && owned && PyList_Append(list, owned) == 0;
}

PyObject *raise_error(vsp_error *error)
{
    g_autoptr(PyObject) errors = PyImport_ImportModule("vesper._errors");
    g_autoptr(PyObject) exception =
        errors ? PyObject_CallMethod(errors, "from_code", "iy", vsp_error_get_code(error), vsp_error_message(error))
               : NULL;

    if (exception)
        PyErr_SetObject((PyObject *)Py_TYPE(exception), exception);
    vsp_error_free(error);
    return NULL;
}

PyObject *none_or_raise(vsp_error *error)
{
    return error ? raise_error(error) : Py_NewRef(Py_None);
}

bool error_from_exception(vsp_error **error)
{
    g_autoptr(PyObject) type = NULL, value = NULL, traceback = NULL;

    PyErr_Fetch(&type, &value, &traceback);
    PyErr_NormalizeException(&type, &value, &traceback);

    g_autoptr(PyObject) text = PyObject_Repr(value);
    const char *chars = text ? PyUnicode_AsUTF8AndSize(text, NULL) : NULL;
    PyErr_Clear();
    return vsp_error_set(error, VSP_ERROR_DATA, "%s", chars ? chars : "Python has raised an exception.");
}

FUNCTION(raise_in_thread)
{
    unsigned long thread;
    PyObject *type;

    if (!PyArg_ParseTuple(arguments, "kO", &thread, &type))
        return NULL;
    PyThreadState_SetAsyncExc(thread, type);
    return Py_NewRef(Py_None);
}

/* The level travels as the text's first byte. */
static void keep_message(vsp_log_level level, const char *message, void *data G_GNUC_UNUSED)
{
    g_async_queue_push(messages, g_strdup_printf("%c%s", level, message));
}

FUNCTION(keep_messages)
{
    int is_verbose;

    if (!PyArg_ParseTuple(arguments, "p", &is_verbose))
        return NULL;
    vsp_set_log_handler(is_verbose ? VSP_LOG_VERBOSE : VSP_LOG_NOTICE, keep_message, NULL);
    return Py_NewRef(Py_None);
}

FUNCTION(next_message)
{
    g_autofree char *message = g_async_queue_try_pop(messages);

    return message ? Py_BuildValue("iN", *message, text_object(message + 1)) : Py_NewRef(Py_None);
}

FUNCTION(version)
{
    return text_object(vsp_version());
}

/* NOLINTNEXTLINE(bugprone-reserved-identifier): Python chooses this name */
PyMODINIT_FUNC PyInit__native(void);
/* NOLINTNEXTLINE(bugprone-reserved-identifier) */
PyMODINIT_FUNC PyInit__native(void)
{
    static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "vesper._native", .m_size = -1};

    messages = messages ? messages : g_async_queue_new();
    definition.m_methods = (PyMethodDef *)functions->data;
    return PyModule_Create(&definition);
}
