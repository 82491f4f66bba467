/* The calls of vesper/job.h, one for one. A job is freed with its capsule. The others wait for threads as they are
 * freed, so the package does that itself. */
#include "native.h"

#include <vesper/define.h>

#define RUNTIME_CAPSULE "vesper.runtime"
CAPSULE_CONVERTER(as_runtime, RUNTIME_CAPSULE)

static void free_job(PyObject *capsule)
{
    vsp_job_free(PyCapsule_GetPointer(capsule, JOB_CAPSULE));
}

static PyObject *job_capsule(vsp_job *job, vsp_error *error)
{
    return job ? PyCapsule_New(job, JOB_CAPSULE, free_job) : raise_error(error);
}

FUNCTION(new_job)
{
    return job_capsule(vsp_job_new(), NULL);
}

FUNCTION(load_job)
{
    vsp_error *error = NULL;
    const char *path;
    vsp_job *job;

    if (!PyArg_ParseTuple(arguments, "y", &path))
        return NULL;
    WITHOUT_GIL(job = vsp_job_load(path, &error));
    return job_capsule(job, error);
}

FUNCTION(parse_job)
{
    vsp_error *error = NULL;
    const char *text;

    if (!PyArg_ParseTuple(arguments, "s", &text))
        return NULL;

    vsp_job *job = vsp_job_parse(text, &error);
    return job_capsule(job, error);
}

FUNCTION(copy_job)
{
    vsp_job *job;

    return PyArg_ParseTuple(arguments, "O&", as_job, &job) ? job_capsule(vsp_job_copy(job), NULL) : NULL;
}

FUNCTION(add_section)
{
    vsp_error *error = NULL;
    const char *kind, *name;
    vsp_job *job;

    if (!PyArg_ParseTuple(arguments, "O&ss", as_job, &job, &kind, &name))
        return NULL;
    vsp_job_add(job, kind, name, &error);
    return none_or_raise(error);
}

FUNCTION(remove_sinks)
{
    vsp_job *job;

    if (!PyArg_ParseTuple(arguments, "O&", as_job, &job))
        return NULL;
    vsp_job_remove_sinks(job);
    return Py_NewRef(Py_None);
}

FUNCTION(set_key)
{
    vsp_error *error = NULL;
    const char *key, *value, *place = NULL;
    vsp_job *job;

    if (!PyArg_ParseTuple(arguments, "O&sy|s", as_job, &job, &key, &value, &place))
        return NULL;
    vsp_job_set(job, key, value, place, &error);
    return none_or_raise(error);
}

FUNCTION(get_key)
{
    const char *key;
    vsp_job *job;

    return PyArg_ParseTuple(arguments, "O&s", as_job, &job, &key) ? text_object(vsp_job_get(job, key)) : NULL;
}

static PyObject *list_keys(const vsp_job *job, const char *section)
{
    g_autoptr(PyObject) keys = PyList_New(0);
    const char *key;

    for (size_t i = 0; (key = vsp_job_key(job, section, i)); i++) {
        if (!append_new(keys, text_object(key)))
            return NULL;
    }
    return g_steal_pointer(&keys);
}

FUNCTION(list_sections)
{
    g_autoptr(PyObject) sections = PyList_New(0);
    const char *name, *kind;
    vsp_job *job;

    if (!PyArg_ParseTuple(arguments, "O&", as_job, &job))
        return NULL;
    for (size_t i = 0; (name = vsp_job_section(job, i, &kind)); i++) {
        if (!append_new(sections, Py_BuildValue("ssN", kind, name, list_keys(job, name))))
            return NULL;
    }
    return g_steal_pointer(&sections);
}

FUNCTION(define_plugin)
{
    vsp_error *error = NULL;
    const char *path;

    if (!PyArg_ParseTuple(arguments, "y", &path))
        return NULL;
    WITHOUT_GIL(vsp_define_plugin(path, &error));
    return none_or_raise(error);
}

FUNCTION(list_factory_types)
{
    g_autoptr(PyObject) types = PyList_New(0);
    const vsp_factory_type *type;

    for (size_t i = 0; (type = vsp_factory_type_at(i)); i++) {
        if (!append_new(types, Py_BuildValue("sN", type->name, text_object(type->file))))
            return NULL;
    }
    return g_steal_pointer(&types);
}

/* It keeps the GIL, so that no Python thread uses the environment meanwhile. No job exists yet that could need it. */
FUNCTION(start_runtime)
{
    vsp_error *error = NULL;
    vsp_job *job;

    if (!PyArg_ParseTuple(arguments, "O&", as_job, &job))
        return NULL;

    vsp_runtime *runtime = vsp_runtime_start(job, &error);
    return runtime ? PyCapsule_New(runtime, RUNTIME_CAPSULE, NULL) : raise_error(error);
}

FUNCTION(stop_runtime)
{
    vsp_error *error = NULL;
    vsp_runtime *runtime;

    if (!PyArg_ParseTuple(arguments, "O&", as_runtime, &runtime))
        return NULL;
    WITHOUT_GIL(vsp_runtime_stop(runtime, &error));
    return none_or_raise(error);
}

FUNCTION(has_accelerator)
{
    vsp_runtime *runtime;

    if (!PyArg_ParseTuple(arguments, "O&", as_runtime, &runtime))
        return NULL;
    return PyBool_FromLong(vsp_runtime_device(runtime, 1) != NULL);
}

FUNCTION(new_plan)
{
    vsp_error *error = NULL;
    vsp_runtime *runtime;
    vsp_plan *plan;
    PyObject *run;
    vsp_job *job;

    if (!PyArg_ParseTuple(arguments, "O&O&O", as_job, &job, as_runtime, &runtime, &run))
        return NULL;
    plan_factories_for(run);
    WITHOUT_GIL(plan = vsp_plan_new(job, runtime, &error));
    return plan ? PyCapsule_New(plan, PLAN_CAPSULE, NULL) : raise_error(error);
}

FUNCTION(free_plan)
{
    vsp_plan *plan;

    if (!PyArg_ParseTuple(arguments, "O&", as_plan, &plan))
        return NULL;
    WITHOUT_GIL(vsp_plan_free(plan));
    return Py_NewRef(Py_None);
}

FUNCTION(start_run)
{
    vsp_error *error = NULL;
    vsp_plan *plan;
    vsp_run *run;

    if (!PyArg_ParseTuple(arguments, "O&", as_plan, &plan))
        return NULL;
    WITHOUT_GIL(run = vsp_run_start(plan, &error));
    return run ? PyCapsule_New(run, RUN_CAPSULE, NULL) : raise_error(error);
}

FUNCTION(wait_for_run)
{
    double seconds;
    bool has_ended;
    vsp_run *run;

    if (!PyArg_ParseTuple(arguments, "O&d", as_run, &run, &seconds))
        return NULL;
    WITHOUT_GIL(has_ended = vsp_run_wait(run, seconds));
    return PyBool_FromLong(has_ended);
}

FUNCTION(count_events)
{
    vsp_run *run;

    if (!PyArg_ParseTuple(arguments, "O&", as_run, &run))
        return NULL;
    return PyLong_FromUnsignedLongLong(vsp_run_count(run, VSP_EVENTS_READ));
}

static PyObject *tell_run(PyObject *arguments, void (*call)(vsp_run *run))
{
    vsp_run *run;

    if (!PyArg_ParseTuple(arguments, "O&", as_run, &run))
        return NULL;
    WITHOUT_GIL(call(run));
    return Py_NewRef(Py_None);
}

FUNCTION(interrupt_run)
{
    return tell_run(arguments, vsp_run_interrupt);
}

FUNCTION(cancel_run)
{
    return tell_run(arguments, vsp_run_cancel);
}

FUNCTION(free_run)
{
    return tell_run(arguments, vsp_run_free);
}

FUNCTION(finish_run)
{
    vsp_error *error = NULL;
    vsp_run *run;

    if (!PyArg_ParseTuple(arguments, "O&", as_run, &run))
        return NULL;
    WITHOUT_GIL(vsp_run_finish(run, &error));
    return none_or_raise(error);
}

FUNCTION(summarise_run)
{
    vsp_run *run;
    char *text;

    if (!PyArg_ParseTuple(arguments, "O&", as_run, &run))
        return NULL;
    WITHOUT_GIL(text = vsp_run_summary(run));
    return take_text(text);
}

FUNCTION(is_abandoned)
{
    vsp_run *run;

    return PyArg_ParseTuple(arguments, "O&", as_run, &run) ? PyBool_FromLong(vsp_run_is_abandoned(run)) : NULL;
}
