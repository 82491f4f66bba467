/* The calls of vesper/histogram.h, for columns that Python holds. */
#include "native.h"

#include <vesper/histogram.h>

typedef struct {
    vsp_schema schema;
    const void **values;
} given_columns;

static void clear_columns(given_columns *self)
{
    g_free((void *)self->schema.columns);
    g_free(self->values);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(given_columns, clear_columns)

/* Converts a list of (name, type, length, address). */
static int as_columns(PyObject *list, given_columns *self)
{
    const uint32_t count = (uint32_t)MAX(PyList_Size(list), 0);
    vsp_column *columns = g_new0(vsp_column, count);

    *self = (given_columns){{"histogram", columns, count}, g_new0(const void *, count)};
    for (uint32_t i = 0; i < count; i++) {
        PyObject *address;
        int type;
        if (!PyArg_ParseTuple(PyList_GetItem(list, i), "siIO", &columns[i].name, &type, &columns[i].length, &address))
            return false;
        columns[i].type = (vsp_type)type;
        self->values[i] = PyLong_AsVoidPtr(address);
    }
    return !PyErr_Occurred();
}

static PyObject *copy_doubles(const double *values, size_t count)
{
    return values ? PyBytes_FromStringAndSize((const char *)values, (Py_ssize_t)(count * sizeof *values))
                  : Py_NewRef(Py_None);
}

static PyObject *describe_axis(const vsp_histogram_axis *axis)
{
    g_autoptr(PyObject) labels = PyList_New(0);

    for (uint32_t i = 0; axis->labels && i < axis->bins; i++) {
        if (!append_new(labels, text_object(axis->labels[i])))
            return NULL;
    }
    return Py_BuildValue("siIINO", axis->name, axis->kind, axis->underflow, axis->overflow,
                         copy_doubles(axis->edges, axis->bins + (size_t)1), labels);
}

static PyObject *describe_grid(const vsp_histogram *grid)
{
    g_autoptr(PyObject) axes = PyList_New(0);

    for (uint32_t i = 0; i < grid->rank; i++) {
        if (!append_new(axes, describe_axis(&grid->axes[i])))
            return NULL;
    }
#define CELLS(member) #member, copy_doubles(grid->member, grid->cells)
    return Py_BuildValue("O{sNsNsNsNsNsNsN}", axes, CELLS(values), CELLS(variances), CELLS(count), CELLS(sum_w),
                         CELLS(sum_w2), CELLS(mean), CELLS(variance));
}

FUNCTION(histogram_kind)
{
    g_auto(given_columns) given = {0};

    if (!PyArg_ParseTuple(arguments, "O&", as_columns, &given))
        return NULL;
    return PyLong_FromLong(vsp_histogram_kind_of(&given.schema));
}

FUNCTION(read_histogram)
{
    g_auto(given_columns) given = {0};
    vsp_error *error = NULL;
    Py_ssize_t rows;

    if (!PyArg_ParseTuple(arguments, "O&n", as_columns, &given, &rows))
        return NULL;

    vsp_histogram *grid = vsp_histogram_new(&given.schema, given.values, (size_t)rows, &error);
    if (!grid)
        return raise_error(error);

    PyObject *described = describe_grid(grid);
    vsp_histogram_free(grid);
    return described;
}
