/* The calls of vesper/monitor.h. A snapshot's tables are copied, so that they outlast their run. */
#include "native.h"

#include <vesper/monitor.h>

#define MONITOR_CAPSULE "vesper.monitor"
CAPSULE_CONVERTER(as_monitor, MONITOR_CAPSULE)

G_DEFINE_AUTOPTR_CLEANUP_FUNC(vsp_snapshot, vsp_snapshot_free)

static PyObject *copy_values(const vsp_table *table, uint32_t index)
{
    const vsp_column *column = &vsp_table_schema(table)->columns[index];
    const size_t count = (size_t)vsp_table_rows(table) * column->length;
    const void *values = vsp_table_column(table, index);

    if (column->type != VSP_TEXT)
        return PyByteArray_FromStringAndSize(values, (Py_ssize_t)(count * vsp_type_size(column->type)));

    g_autoptr(PyObject) texts = PyList_New(0);
    for (const vsp_text *text = values; text < (const vsp_text *)values + count; text++) {
        if (!append_new(texts, text_object(text->chars ? text->chars : "")))
            return NULL;
    }
    return g_steal_pointer(&texts);
}

static PyObject *copy_table(const vsp_table *table)
{
    const vsp_schema *schema = vsp_table_schema(table);
    const size_t offsets = (vsp_table_events(table) + (size_t)1) * sizeof(uint32_t);
    g_autoptr(PyObject) columns = PyList_New(0);

    for (uint32_t i = 0; i < schema->count; i++) {
        const vsp_column *column = &schema->columns[i];
        if (!append_new(columns,
                        Py_BuildValue("siIN", column->name, column->type, column->length, copy_values(table, i))))
            return NULL;
    }
    return Py_BuildValue("sy#O", schema->name, vsp_table_offsets(table), (Py_ssize_t)offsets, columns);
}

static PyObject *copy_snapshot(vsp_snapshot *taken)
{
    g_autoptr(PyObject) tables = PyList_New(0);
    const vsp_table *events;
    vsp_level level;

    for (size_t i = 0; (events = vsp_snapshot_events(taken, i, &level)); i++) {
        if (!append_new(tables,
                        Py_BuildValue("NNi", copy_table(vsp_snapshot_table(taken, i)), copy_table(events), level)))
            return NULL;
    }
    return Py_BuildValue("sO", vsp_snapshot_summary(taken), tables);
}

FUNCTION(start_observed_run)
{
    vsp_error *error = NULL;
    double recent_seconds;
    vsp_plan *plan;
    vsp_run *run;

    if (!PyArg_ParseTuple(arguments, "O&d", as_plan, &plan, &recent_seconds))
        return NULL;
    WITHOUT_GIL(run = vsp_run_start_observed(plan, VSP_NOW, recent_seconds, &error));
    return run ? PyCapsule_New(run, RUN_CAPSULE, NULL) : raise_error(error);
}

FUNCTION(take_snapshot)
{
    g_autoptr(vsp_snapshot) taken = NULL;
    vsp_error *error = NULL;
    PyObject *names;
    vsp_run *run;
    int span;

    if (!PyArg_ParseTuple(arguments, "O&Oi", as_run, &run, &names, &span))
        return NULL;

    const Py_ssize_t count = names == Py_None ? 0 : PyTuple_Size(names);
    g_autofree const char **tables = names == Py_None ? NULL : g_new0(const char *, MAX(count, 0) + 1);
    for (Py_ssize_t i = 0; i < count && !PyErr_Occurred(); i++)
        PyArg_Parse(PyTuple_GetItem(names, i), "s", &tables[i]);
    if (PyErr_Occurred())
        return NULL;
    WITHOUT_GIL(taken = vsp_run_snapshot(run, tables, (vsp_snapshot_span)span, &error));
    return taken ? copy_snapshot(taken) : raise_error(error);
}

FUNCTION(open_monitor)
{
    vsp_error *error = NULL;
    vsp_monitor *monitor;
    const char *address;

    if (!PyArg_ParseTuple(arguments, "s", &address))
        return NULL;
    WITHOUT_GIL(monitor = vsp_monitor_open(address, &error));
    return monitor ? Py_BuildValue("Ns", PyCapsule_New(monitor, MONITOR_CAPSULE, NULL), vsp_monitor_url(monitor))
                   : raise_error(error);
}

FUNCTION(show_run)
{
    vsp_monitor *monitor;
    vsp_run *run;

    if (!PyArg_ParseTuple(arguments, "O&O&", as_monitor, &monitor, as_run, &run))
        return NULL;
    WITHOUT_GIL(vsp_monitor_show(monitor, run));
    return Py_NewRef(Py_None);
}

FUNCTION(close_monitor)
{
    vsp_monitor *monitor;

    if (!PyArg_ParseTuple(arguments, "O&", as_monitor, &monitor))
        return NULL;
    WITHOUT_GIL(vsp_monitor_close(monitor));
    return Py_NewRef(Py_None);
}
