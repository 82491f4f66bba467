/* Packing and unpacking are small models too, which the same provider runs on the same stream. So the tables never
 * leave the device, and this needs no kernel of its own, nor CUDA's toolkit. */
#include "inference/gpu.h"

#include <onnxruntime_run_options_config_keys.h>
#include <vesper/define.h>

#include "inference/graph.h"
#include "inference/network.h"

#define DOUBLE ONNX_TENSOR_ELEMENT_DATA_TYPE_DOUBLE
#define INT64 ONNX_TENSOR_ELEMENT_DATA_TYPE_INT64
#define UINT32 ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT32

/* Between [sample][place][before][after], as rows lie in a table, and the order of a tensor. */
static const attribute swap_rows = {"perm", {0, 2, 1, 3}, 4};

typedef struct {
    OrtMemoryInfo *memory;
    OrtRunOptions *without_waiting;
    OrtSession *model, *pack;
    OrtSession *fetch, *unpack; /* NULL where nothing needs them */
    vsp_error *problem;         /* why this device can't run the model */
} sessions;

typedef struct {
    const vsp_native *call;
    const network *network;
    const sessions *on;
    int64_t rows, samples;
    int64_t *places; /* by event: the row at each place of each event, or -1 */
    int64_t *filled; /* and the place of each row */
} batch;

bool suits_cuda(const signature *self)
{
    FOR_TENSORS(input, self->inputs)
    {
        if (!input->is_mask && !is_real(input->type) && input->type != VSP_INT64)
            return false;
    }
    return true;
}

static bool is_padded_output(const signature *of, const tensor *output)
{
    return of->keys->pad_to && output->level == PER_ROW;
}

/* The name of an input's or a padded output's column of scratch, which the small models know it by too. */
static const char *scratch_name(const signature *of, const tensor *one)
{
    const GArray *among = one->column ? of->outputs : of->inputs;
    g_autofree char *name =
        g_strdup_printf("%s%td", one->column ? "output" : "input", one - (const tensor *)among->data);

    return g_intern_string(name);
}

vsp_schema cuda_scratch_new(const signature *of)
{
    vsp_column *columns = g_new(vsp_column, of->inputs->len + of->outputs->len);
    uint32_t count = 0;

    FOR_TENSORS(input, of->inputs)
    columns[count++] = (vsp_column){scratch_name(of, input), input->type, (uint32_t)tensor_length(input)};
    FOR_TENSORS(output, of->outputs)
    {
        if (is_padded_output(of, output))
            columns[count++] = (vsp_column){scratch_name(of, output), output->type, (uint32_t)tensor_length(output)};
    }
    return (vsp_schema){"tensors", columns, count};
}

static const char *add_cast(graph *to, const char *from, ONNXTensorElementDataType element)
{
    return graph_node(to, "Cast", from, NULL, (attribute){"to", {element}});
}

/* The numbers as [sample][place][number]. The index -1 is the last row, which is the padding. */
static const char *add_samples(graph *to, const signature *of)
{
    if (!of->keys->pad_to)
        return graph_input(to, "numbers", DOUBLE, 3);

    g_autofree double *padding = g_new(double, of->numbers);
    for (uint32_t i = 0; i < of->numbers; i++)
        padding[i] = of->keys->padding;

    const char *last = graph_constant(to, DOUBLE, padding, (const int64_t[]){1, of->numbers}, 2);
    const char *all = graph_node(to, "Concat", graph_input(to, "numbers", DOUBLE, 2), last, (attribute){"axis", {0}});
    return graph_node(to, "Gather", all, graph_input(to, "places", INT64, 2), (attribute){0});
}

static const char *add_input(graph *to, const char *samples, const tensor *input)
{
    g_autofree int64_t *taken = g_new(int64_t, tensor_width(input));

    if (input->is_mask)
        return graph_node(to, "Greater", "places", graph_constant(to, INT64, &(int64_t){-1}, &(int64_t){1}, 1),
                          (attribute){0});
    for (uint32_t i = 0; i < tensor_width(input); i++)
        taken[i] = input->first + (int64_t)i;

    const char *indexes = graph_constant(to, INT64, taken, (const int64_t[]){input->before, input->after}, 2);
    return graph_node(to, "Transpose", graph_node(to, "Gather", samples, indexes, (attribute){"axis", {2}}), NULL,
                      swap_rows);
}

static OrtSession *make_pack(const signature *of, void *stream, vsp_error **error)
{
    graph *made = graph_new();
    const char *samples = add_samples(made, of);

    FOR_TENSORS(input, of->inputs)
    graph_output(made, scratch_name(of, input), add_cast(made, add_input(made, samples, input), input->element),
                 input->element, input->is_mask ? 2 : 4);
    return graph_finish(made, stream, error);
}

static OrtSession *make_fetch(void *stream, vsp_error **error)
{
    graph *made = graph_new();

    graph_output(made, "fetched", add_cast(made, graph_input(made, "offsets", UINT32, 1), INT64), INT64, 1);
    return graph_finish(made, stream, error);
}

/* No column's name has a space. */
static const char *unpacked_name(const tensor *output)
{
    g_autofree char *name = g_strconcat("column ", output->column, NULL);

    return g_intern_string(name);
}

static OrtSession *make_unpack(const signature *of, void *stream, vsp_error **error)
{
    graph *made = graph_new();
    const char *filled = graph_input(made, "filled", INT64, 1);

    FOR_TENSORS(output, of->outputs)
    {
        if (!is_padded_output(of, output))
            continue;

        const char *padded = graph_input(made, scratch_name(of, output), output->element, 4);
        const char *places = graph_node(made, "Flatten", graph_node(made, "Transpose", padded, NULL, swap_rows), NULL,
                                        (attribute){"axis", {2}});
        graph_output(made, unpacked_name(output), graph_node(made, "Gather", places, filled, (attribute){0}),
                     output->element, 2);
    }
    return graph_finish(made, stream, error);
}

static void sessions_free(void *data)
{
    sessions *self = data;

    ort->ReleaseSession(self->model);
    ort->ReleaseSession(self->pack);
    ort->ReleaseSession(self->fetch);
    ort->ReleaseSession(self->unpack);
    ort->ReleaseRunOptions(self->without_waiting);
    ort->ReleaseMemoryInfo(self->memory);
    vsp_error_free(self->problem);
    g_free(self);
}

/* The worker has made its device the current one. */
static sessions *sessions_new(const network *whole, GBytes *bytes, void *stream)
{
    sessions *self = g_new0(sessions, 1);
    vsp_error **error = &self->problem;
    int device;

    if (!ort_check(ort->GetCurrentGpuDeviceId(&device), error) ||
        !ort_check(ort->CreateMemoryInfo("Cuda", OrtDeviceAllocator, device, OrtMemTypeDefault, &self->memory),
                   error) ||
        !ort_check(ort->CreateRunOptions(&self->without_waiting), error) ||
        !ort_check(ort->AddRunConfigEntry(self->without_waiting,
                                          kOrtRunOptionsConfigDisableSynchronizeExecutionProviders, "1"),
                   error))
        return self;
    self->model = session_load(g_bytes_get_data(bytes, NULL), g_bytes_get_size(bytes), stream, error);
    self->pack = self->model ? make_pack(whole->signature, stream, error) : NULL;
    self->fetch = self->pack && whole->keys.pad_to ? make_fetch(stream, error) : NULL;
    self->unpack = self->fetch && whole->rows.count ? make_unpack(whole->signature, stream, error) : NULL;
    return self;
}

static void *column_of(const batch *self, const char *table, const char *column)
{
    return VSP_CUDA_POINTER(char, vsp_native_column(self->call, table, column));
}

/* The host waits here, for the events' offsets: it must know that each event fits before it says that the batch has
 * been done. */
static bool find_places(batch *self, vsp_error **error)
{
    const int64_t pad_to = self->network->keys.pad_to, numbers = self->network->signature->numbers,
                  count = self->samples + 1;
    g_autofree int64_t *offsets = g_new(int64_t, count);
    g_auto(ort_values) given = ort_values_new(), made = ort_values_new();
    void *on_device = VSP_CUDA_POINTER(char, vsp_native_offsets(self->call, "inputs"));

    if (!ort_values_wrap(&given, "offsets", self->on->memory, on_device, UINT32, &count, 1, error) ||
        !ort_values_wrap(&made, "fetched", ort_host_memory, offsets, INT64, &count, 1, error) ||
        !ort_run(self->on->fetch, NULL, &given, &made, error))
        return false;
    self->places = g_new(int64_t, self->samples * pad_to);
    self->filled = g_new(int64_t, self->rows + 1);
    for (int64_t event = 0; event < self->samples; event++) {
        const int64_t first = offsets[event] / numbers, rows = offsets[event + 1] / numbers - first;
        if (rows > pad_to)
            return vsp_error_set(error, VSP_ERROR_DEVICE, "an event has %d rows, and `pad_to` is %d.", (int)rows,
                                 (int)pad_to);
        for (int64_t i = 0; i < pad_to; i++)
            self->places[event * pad_to + i] = i < rows ? first + i : -1;
        for (int64_t i = 0; i < rows; i++)
            self->filled[first + i] = event * pad_to + i;
    }
    return true;
}

/* Adds a tensor of scratch, in the shape that the small models give it. */
static bool wrap_scratch(const batch *self, ort_values *to, const tensor *one, vsp_error **error)
{
    const char *name = scratch_name(self->network->signature, one);
    const int64_t shape[] = {self->samples, one->is_mask ? one->places : one->before, one->places, one->after};

    return ort_values_wrap(to, name, self->on->memory, column_of(self, "tensors", name), one->element, shape,
                           one->is_mask ? 2 : 4, error);
}

static bool pack(const batch *self, vsp_error **error)
{
    const signature *of = self->network->signature;
    const int64_t by_row[] = {self->rows, 1, of->numbers}, by_event[] = {self->rows, of->numbers};
    g_auto(ort_values) given = ort_values_new(), made = ort_values_new();
    bool is_ready = ort_values_wrap(&given, "numbers", self->on->memory, column_of(self, "inputs", "value"), DOUBLE,
                                    self->places ? by_event : by_row, self->places ? 2 : 3, error) &&
                    (!self->places || ort_values_wrap(&given, "places", ort_host_memory, self->places, INT64,
                                                      (const int64_t[]){self->samples, of->keys->pad_to}, 2, error));

    FOR_TENSORS(input, of->inputs)
    is_ready = is_ready && wrap_scratch(self, &made, input, error);
    return is_ready && ort_run(self->on->pack, self->on->without_waiting, &given, &made, error);
}

/* An output that has no padding is written straight into its column. */
static bool run_model(const batch *self, vsp_error **error)
{
    const network *whole = self->network;
    const signature *of = whole->signature;
    g_auto(ort_values) given = ort_values_new(), made = ort_values_new();
    bool is_ready = true;

    FOR_TENSORS(input, of->inputs)
    is_ready =
        is_ready && tensor_wrap(input, &given, self->on->memory, column_of(self, "tensors", scratch_name(of, input)),
                                (size_t)self->samples, error);
    FOR_TENSORS(output, of->outputs)
    {
        void *to =
            is_padded_output(of, output)
                ? column_of(self, "tensors", scratch_name(of, output))
                : column_of(self, output->level == PER_ROW ? whole->rows.name : whole->events.name, output->column);
        is_ready = is_ready && tensor_wrap(output, &made, self->on->memory, to, (size_t)self->samples, error);
    }
    return is_ready && ort_run(self->on->model, self->on->without_waiting, &given, &made, error);
}

static bool unpack(const batch *self, vsp_error **error)
{
    const network *whole = self->network;
    g_auto(ort_values) given = ort_values_new(), made = ort_values_new();
    bool is_ready = ort_values_wrap(&given, "filled", ort_host_memory, self->filled, INT64, &self->rows, 1, error);

    FOR_TENSORS(output, whole->signature->outputs)
    {
        if (is_ready && is_padded_output(whole->signature, output))
            is_ready = wrap_scratch(self, &given, output, error) &&
                       ort_values_wrap(&made, unpacked_name(output), self->on->memory,
                                       column_of(self, whole->rows.name, output->column), output->element,
                                       (const int64_t[]){self->rows, tensor_width(output)}, 2, error);
    }
    return is_ready && ort_run(self->on->unpack, self->on->without_waiting, &given, &made, error);
}

/* The indexes are in pageable memory, which CUDA has staged by the time that a copy's call returns. */
static bool enqueue(const vsp_native *call, const network *whole, const sessions *on, vsp_error **error)
{
    const int64_t rows = vsp_native_rows(call, "inputs.given");
    batch self = {call, whole, on, rows, whole->keys.pad_to ? vsp_native_events(call) : rows};

    if (on->problem)
        return vsp_error_set(error, VSP_ERROR_DEVICE, "%s", vsp_error_message(on->problem));

    const bool is_enqueued =
        !self.samples || ((!on->fetch || find_places(&self, error)) && pack(&self, error) && run_model(&self, error) &&
                          (!on->unpack || !rows || unpack(&self, error)));
    g_free(self.places);
    g_free(self.filled);
    return is_enqueued;
}

bool infer_on_cuda(vsp_native *call, vsp_error **error)
{
    network *whole = vsp_native_state(call);
    const uint32_t device = vsp_native_device(call)->index;
    const vsp_table *bytes;
    const uint64_t payload = vsp_native_payload(call, "model", &bytes);
    g_autoptr(vsp_error) problem = NULL;
    g_autoptr(loaded_model) loaded =
        network_model(whole, payload, vsp_table_column(bytes, 0), vsp_table_rows(bytes), &problem);

    if (loaded && !loaded->on_device[device].state) {
        loaded->on_device[device].state = sessions_new(whole, loaded->bytes, vsp_native_queue(call));
        loaded->on_device[device].destroy = sessions_free;
    }
    return (loaded && enqueue(call, whole, loaded->on_device[device].state, &problem)) ||
           vsp_error_set(error, VSP_ERROR_DEVICE, "%s", vsp_error_message(problem));
}
