#include "inference/cpu.h"

#include "inference/convert.h"
#include "inference/network.h"

/* The layout of what VSP_I_VIEWS declares for every table. */
typedef struct {
    uint32_t rows;
    vsp_view view;
    char *columns[];
} any_view;

/* Numbers of each row that also lie side by side in an input, from its element `at` on. */
typedef struct {
    vsp_numbers from;
    size_t at;
} piece;

typedef struct {
    vsp_call *call;
    const model *model;
    const signature *signature;
    const uint32_t *offsets;
    const any_view *rows, *events;
    GPtrArray *pieces; /* an array of them for each input */
    GPtrArray *room;   /* the memory for each input of the whole batch */
} batch;

typedef struct {
    uint32_t first, end;
} event_range;

static GArray *find_pieces(const vsp_call *call, const tensor *input)
{
    GArray *all = g_array_new(false, false, sizeof(piece));

    for (uint32_t k = 0; !input->is_mask && k < tensor_width(input);) {
        piece one = {vsp_call_numbers(call, "inputs", input->first + k),
                     (size_t)(k / input->after) * input->places * input->after + k % input->after};
        one.from.count = MIN(one.from.count, input->after - k % input->after);
        k += one.from.count;
        g_array_append_val(all, one);
    }
    return all;
}

/* An event with too many has failed, and is run as if it had none. */
static uint32_t rows_that_count(const batch *self, uint32_t event)
{
    const uint32_t rows = self->offsets[event + 1] - self->offsets[event];

    return rows <= self->signature->keys->pad_to ? rows : 0;
}

static void check_integers(const batch *self, const tensor *input, const vsp_numbers *given)
{
    g_autofree double *numbers = g_new(double, given->count);

    for (uint32_t event = 0; event < self->call->events; event++) {
        for (uint32_t row = self->offsets[event]; row < self->offsets[event + 1]; row++) {
            convert_rows(VSP_DOUBLE, numbers, 0, given, row, 1);
            for (uint32_t k = 0; k < given->count; k++) {
                if (!tensor_can_hold(input, numbers[k]))
                    vsp_i_fail(self->call, event, "%.0f doesn't fit the model's input \"%s\", which is of %s.",
                               numbers[k], input->name, ort_element_name(input->element));
            }
        }
    }
}

static void check_events(const batch *self)
{
    const uint32_t pad_to = self->signature->keys->pad_to;

    for (uint32_t event = 0; pad_to && event < self->call->events; event++) {
        const uint32_t rows = self->offsets[event + 1] - self->offsets[event];
        if (rows > pad_to)
            vsp_i_fail(self->call, event,
                       "it has %u rows, and `pad_to` is %u. Raise that, or choose the rows, as `inputs = "
                       "TABLE[:%u].COLUMN` does.",
                       rows, pad_to, pad_to);
    }
    for (guint i = 0; i < self->pieces->len; i++) {
        const tensor *input = &g_array_index(self->signature->inputs, tensor, i);
        const GArray *pieces = self->pieces->pdata[i];
        for (guint k = 0; !is_real(input->type) && k < pieces->len; k++) {
            const vsp_numbers *given = &g_array_index(pieces, piece, k).from;
            if (given->type != input->type || input->element == ONNX_TENSOR_ELEMENT_DATA_TYPE_BOOL)
                check_integers(self, input, given);
        }
    }
}

/* Stores rows that follow each other in the tensor. */
static void pack_rows(const tensor *input, const GArray *pieces, char *to, uint32_t first, size_t rows)
{
    for (guint i = 0; i < pieces->len; i++) {
        const piece *one = &g_array_index(pieces, piece, i);
        convert_rows(input->type, to + one->at * vsp_type_size(input->type), input->after, &one->from, first, rows);
    }
}

static void pack_events(const batch *self, const tensor *input, const GArray *pieces, char *to, event_range events)
{
    const size_t length = tensor_length(input), size = length * vsp_type_size(input->type);

    convert_copies(input->type, to, input->is_mask ? 0 : self->signature->keys->padding,
                   (events.end - events.first) * length);
    for (uint32_t event = events.first; event < events.end; event++, to += size) {
        if (input->is_mask)
            convert_copies(input->type, to, 1, rows_that_count(self, event));
        else
            pack_rows(input, pieces, to, self->offsets[event], rows_that_count(self, event));
    }
}

/* Copies the places that hold rows, and leaves the padding. */
static void unpack_events(const batch *self, const tensor *output, const char *from, char *column, event_range events)
{
    const size_t size = output->after * vsp_type_size(output->type);

    for (uint32_t event = events.first; event < events.end; event++, from += size * output->places * output->before) {
        const size_t rows = rows_that_count(self, event);
        char *to = column + size * output->before * self->offsets[event];
        if (output->before == 1)
            memcpy(to, from, rows * size);
        for (size_t i = 0; output->before > 1 && i < rows * output->before; i++)
            memcpy(to + i * size, from + (i % output->before * output->places + i / output->before) * size, size);
    }
}

static bool unpack(const batch *self, const ort_values *values, event_range events, size_t samples, vsp_error **error)
{
    const bool is_padded = self->signature->keys->pad_to;
    size_t of_rows = 0, of_events = 0;

    FOR_TENSORS(output, self->signature->outputs)
    {
        const char *from = output_data(output, values->values->pdata[of_rows + of_events], samples, error);
        char *column = output->level == PER_ROW ? self->rows->columns[of_rows++] : self->events->columns[of_events++];
        const size_t size = tensor_length(output) * vsp_type_size(output->type);
        if (!from)
            return false;
        if (is_padded && output->level == PER_ROW)
            unpack_events(self, output, from, column, events);
        else
            memcpy(column + size * (is_padded ? events.first : self->offsets[events.first]), from, size * samples);
    }
    return true;
}

static bool infer(const batch *self, event_range events, vsp_error **error)
{
    const bool is_padded = self->signature->keys->pad_to;
    const uint32_t first = self->offsets[events.first];
    const size_t samples = is_padded ? events.end - events.first : self->offsets[events.end] - first;
    g_auto(ort_values) values = ort_values_new();

    if (!samples)
        return true;
    for (guint i = 0; i < self->room->len; i++) {
        const tensor *input = &g_array_index(self->signature->inputs, tensor, i);
        if (is_padded)
            pack_events(self, input, self->pieces->pdata[i], self->room->pdata[i], events);
        else
            pack_rows(input, self->pieces->pdata[i], self->room->pdata[i], first, samples);
    }
    return model_run(self->model, self->room->pdata, samples, &values, error) &&
           unpack(self, &values, events, samples, error);
}

/* If a batch fails, its events are run one by one, so that only those at fault fail, whatever the size of a batch. */
static void infer_all(const batch *self)
{
    vsp_call *call = self->call;

    if (infer(self, (event_range){0, call->events}, NULL))
        return;
    for (uint32_t event = 0; event < call->events && !call->failed; event++) {
        g_autoptr(vsp_error) problem = NULL;
        if (!infer(self, (event_range){event, event + 1}, &problem))
            vsp_i_fail(call, event, "the model fails: %s", vsp_error_message(problem));
    }
}

void infer_on_cpu(vsp_call *call)
{
    network *whole = call->state;
    const any_view *const *tables = (const any_view *const *)call->arguments;
    g_autoptr(vsp_error) problem = NULL;
    g_autoptr(loaded_model) loaded =
        network_model(whole, vsp_call_payload(call, "model"), tables[0]->columns[0], tables[0]->rows, &problem);

    if (!loaded) {
        vsp_call_fail_batch(call, vsp_error_message(problem));
        return;
    }

    g_autoptr(GPtrArray) pieces = g_ptr_array_new_with_free_func((GDestroyNotify)g_array_unref),
                         room = g_ptr_array_new();
    const uint32_t *offsets = vsp_call_numbers(call, "inputs", 0).offsets;
    const size_t samples = whole->keys.pad_to ? call->events : offsets[call->events];
    FOR_TENSORS(input, whole->signature->inputs)
    {
        g_ptr_array_add(pieces, find_pieces(call, input));
        g_ptr_array_add(room, vsp_i_temporary(call, samples * tensor_length(input) * vsp_type_size(input->type)));
    }

    const any_view *of_events = tables[whole->rows.count && whole->events.count ? 2 : 1];
    const batch self = {call, loaded->model, whole->signature, offsets, tables[1], of_events, pieces, room};
    check_events(&self);
    if (!call->failed)
        infer_all(&self);
}
