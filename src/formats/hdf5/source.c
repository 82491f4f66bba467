/* The HDF5 source, which tells Vesper's own layout from other programs' for each file. */
#include "formats/hdf5/foreign.h"
#include "formats/hdf5/input_driver.h"
#include "formats/hdf5/input_events.h"

static const vsp_item items[] =
    VSP_ITEMS(HELP("a sink's HDF5 file; or a compound table, a group of columns, a pandas frame or NeXus event data"),
              PARAM_LIST(vsp_text, tables, "", "tables of a sink's file to read besides those that the job needs"),
              PARAM(vsp_text, dataset, "", "the path of the table, in another program's file that has several"),
              VSP_COLUMNAR_KEYS);

/* It has one of the two. */
typedef struct {
    h5_input *own;
    void *foreign;
} state;

static bool open_file(state *self, vsp_columnar_file *described, vsp_source *source, const vsp_stream *stream,
                      vsp_error **error)
{
    g_autoptr(h5_lock) held = h5_enter();
    const char *path = vsp_stream_path(stream), *dataset = vsp_param_text(vsp_source_params(source), "dataset");
    const hid_t file = g_file_test(path, G_FILE_TEST_IS_REGULAR) ? h5_open_stream(stream) : H5I_INVALID_HID;

    if (file < 0)
        return h5_fail(error, VSP_ERROR_DATA, "%s can't be opened as an HDF5 file", path);
    if (*dataset && H5Aexists(file, "vesper_format") > 0) {
        h5_close(file);
        return vsp_param_refuse(vsp_source_params(source), "dataset", error,
                                "%s is Vesper's own output, whose tables go by their names. Remove the key.", path);
    }
    if (*dataset || !h5_has_own_layout(file))
        return h5_describe_foreign(described, file, source, stream, error);
    self->own = h5_input_start(file, source, stream, error);
    return self->own != NULL;
}

static void *open_h5(vsp_source *source, vsp_stream *stream, vsp_error **error)
{
    vsp_columnar_file described;
    state made = {0};

    if (!open_file(&made, &described, source, stream, error))
        return NULL;
    made.foreign = made.own ? NULL : vsp_columnar_open(source, &described, error);
    return made.own || made.foreign ? g_memdup2(&made, sizeof made) : NULL;
}

static vsp_read_result read_h5(vsp_source *source, void *data, vsp_error **error)
{
    const state *self = data;

    return self->own ? h5_input_read(self->own, source, error) : vsp_columnar_read(source, self->foreign, error);
}

static bool divide_h5(void *data, uint64_t from, uint64_t until)
{
    const state *self = data;

    return self->own ? h5_input_divide(self->own, from, until) : vsp_columnar_divide(self->foreign, from, until);
}

static const void *find_attachment(void *data, size_t *size)
{
    const state *self = data;

    return self->own ? h5_input_attachment(self->own, size) : NULL;
}

static void close_h5(void *data)
{
    g_autofree state *self = data;

    if (self->own)
        h5_input_close(self->own);
    else
        vsp_columnar_close(self->foreign);
}

static const vsp_source_type hdf5_source = {
    sizeof hdf5_source, "hdf5", items, READ_EXTENSIONS, false, open_h5, read_h5, close_h5, divide_h5, find_attachment};
VSP_REGISTER(VSP_KIND_SOURCE, hdf5_source);
