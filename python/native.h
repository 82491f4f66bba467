/* The extension vesper._native: what the package can't do in Python. It keeps to Python's limited API, so one build
 * serves every version. vesper/_native.pyi has its functions' contracts.
 *
 *   module.c    errors, messages, and entering Python from Vesper's threads
 *   job.c       jobs, the runtime, plans and runs
 *   arrow.c     Arrow's structures as trees of Python objects, and batches as a job's input
 *   receiver.c  a sink's tables, batch by batch or joined
 *   histogram.c a table's rows as a grid
 *   snapshot.c  snapshots of a run, and its monitor
 *   factory.c   Python functions as factories
 *
 * No call that may wait for one of Vesper's threads holds the GIL, since those threads may be waiting for it. */
#ifndef PYTHON_NATIVE_H
#define PYTHON_NATIVE_H

#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include <glib.h>
#include <vesper.h>
#include <vesper/arrow.h>

G_DEFINE_AUTOPTR_CLEANUP_FUNC(PyObject, Py_DecRef)

/* Defines a function of the module, whose arguments are in the tuple `arguments`. */
#define FUNCTION(name)                                                                                                 \
    static PyObject *name(PyObject *module, PyObject *arguments);                                                      \
    __attribute__((constructor)) static void add_##name(void)                                                          \
    {                                                                                                                  \
        add_function((PyMethodDef){#name, name, METH_VARARGS});                                                        \
    }                                                                                                                  \
    static PyObject *name(PyObject *module G_GNUC_UNUSED, PyObject *arguments G_GNUC_UNUSED)
void add_function(PyMethodDef function);

#define WITHOUT_GIL(statement)                                                                                         \
    do {                                                                                                               \
        PyThreadState *saved_thread = PyEval_SaveThread();                                                             \
        statement;                                                                                                     \
        PyEval_RestoreThread(saved_thread);                                                                            \
    } while (0)

/* Defines a converter for PyArg_ParseTuple()'s "O&", which takes the pointer out of a capsule of that name. */
#define CAPSULE_CONVERTER(function, name)                                                                              \
    G_GNUC_UNUSED static int function(PyObject *capsule, void **pointer)                                               \
    {                                                                                                                  \
        return (*pointer = PyCapsule_GetPointer(capsule, name)) != NULL;                                               \
    }

#define JOB_CAPSULE "vesper.job"
#define PLAN_CAPSULE "vesper.plan"
#define RUN_CAPSULE "vesper.run"
CAPSULE_CONVERTER(as_job, JOB_CAPSULE)
CAPSULE_CONVERTER(as_plan, PLAN_CAPSULE)
CAPSULE_CONVERTER(as_run, RUN_CAPSULE)

/* Takes the GIL on any thread. False once the interpreter is ending, when no object may be touched. */
bool enter_python(PyGILState_STATE *state);

/* Raises the error as its exception, frees it, and returns NULL. */
PyObject *raise_error(vsp_error *error);
/* None if there is no error, and otherwise as raise_error(). */
PyObject *none_or_raise(vsp_error *error);
/* Clears the exception that is set, and makes its text the error. Returns false. */
bool error_from_exception(vsp_error **error);

/* Bytes that aren't UTF-8 survive as they do in file names. NULL becomes None. */
PyObject *text_object(const char *text);
/* The same, and frees the text. */
PyObject *take_text(char *text);
/* Appends the item, and gives up the caller's reference to it. False if it is NULL, or there is no memory. */
bool append_new(PyObject *list, PyObject *item);

/* The fields of a vesper._arrow.Node, as nested tuples. `array` may be NULL. `owner` keeps the buffers. */
PyObject *describe_arrow(const struct ArrowSchema *schema, const struct ArrowArray *array, PyObject *owner);
/* Moves the array into a capsule, which releases it. */
PyObject *array_capsule(struct ArrowArray *array);

/* Makes `run` what the Python factories of the plans that this thread makes are called for. It must outlast them. */
void plan_factories_for(PyObject *run);

#endif
