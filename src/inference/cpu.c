#include "inference/cpu.h"

#include <vesper/define.h>

#include "inference/network.h"

/* The layout of what VSP_I_VIEWS declares for every table. */
typedef struct {
    uint32_t rows;
    vsp_view view;
    char *columns[];
} any_view;

typedef struct {
    vsp_call *call;
    const model *model;
    const signature *signature;
    const double *numbers;   /* of all rows, side by side */
    const uint32_t *offsets; /* of each event's numbers */
    const any_view *rows, *events;
} batch;

typedef struct {
    uint32_t first, end;
} event_range;

static uint32_t first_row(const batch *self, uint32_t event)
{
    return self->offsets[event] / self->signature->numbers;
}

/* An event with too many has failed, and is run as if it had none. */
static uint32_t rows_that_count(const batch *self, uint32_t event)
{
    const uint32_t rows = first_row(self, event + 1) - first_row(self, event);

    return rows <= self->signature->keys->pad_to ? rows : 0;
}

static void check_integers(const batch *self, const tensor *input, uint32_t event)
{
    const uint32_t step = self->signature->numbers;

    for (size_t row = self->offsets[event] + (size_t)input->first; row < self->offsets[event + 1]; row += step) {
        for (const double *number = self->numbers + row; number < self->numbers + row + tensor_width(input); number++) {
            if (!tensor_can_hold(input, *number))
                vsp_i_fail(self->call, event, "%.0f doesn't fit the model's input \"%s\", which is of %s.", *number,
                           input->name, ort_element_name(input->element));
        }
    }
}

static void check_events(const batch *self)
{
    const uint32_t pad_to = self->signature->keys->pad_to;

    for (uint32_t event = 0; pad_to && event < self->call->events; event++) {
        const uint32_t rows = first_row(self, event + 1) - first_row(self, event);
        if (rows > pad_to)
            vsp_i_fail(self->call, event,
                       "it has %u rows, and `pad_to` is %u. Raise that, or choose the rows, as `inputs = "
                       "TABLE[:%u].COLUMN` does.",
                       rows, pad_to, pad_to);
    }
    FOR_TENSORS(input, self->signature->inputs)
    {
        for (uint32_t event = 0; !is_real(input->type) && !input->is_mask && event < self->call->events; event++)
            check_integers(self, input, event);
    }
}

/* The loop without steps is apart, so that the compiler vectorises it. */
#define STORE_AS(type, through)                                                                                        \
    for (size_t i = 0; is_dense && i < count; i++)                                                                     \
        ((type *)to)[at + i] = (type)(through)from[i];                                                                 \
    for (size_t i = 0; !is_dense && i < count; i++)                                                                    \
        ((type *)to)[at + i * to_step] = (type)(through)from[i * from_step];

/* Converts `count` numbers into the tensor's type, from its element `at` on. */
static void store(const tensor *as, void *restrict to, size_t at, size_t to_step, const double *restrict from,
                  size_t from_step, size_t count)
{
    const bool is_dense = to_step == 1 && from_step == 1;
    const size_t size = vsp_type_size(as->type);

    if (as->type == VSP_FLOAT) {
        STORE_AS(float, double)
    } else if (as->type == VSP_DOUBLE) {
        STORE_AS(double, double)
    } else if (size == 8) {
        STORE_AS(uint64_t, int64_t)
    } else if (size == 4) {
        STORE_AS(uint32_t, int64_t)
    } else if (size == 2) {
        STORE_AS(uint16_t, int64_t)
    } else {
        STORE_AS(uint8_t, int64_t)
    }
}

/* Stores rows that follow each other in the tensor, from its element `at` on. */
static void store_rows(const batch *self, const tensor *input, void *to, size_t at, uint32_t first, size_t count)
{
    const size_t step = self->signature->numbers;
    const double *from = self->numbers + first * step + input->first;

    if (input->after == step) {
        store(input, to, at, 1, from, 1, count * step);
        return;
    }
    for (size_t k = 0; count && k < tensor_width(input); k++)
        store(input, to, at + k / input->after * input->places * input->after + k % input->after, input->after,
              from + k, step, count);
}

static void pack_events(const batch *self, const tensor *input, void *to, event_range events)
{
    const size_t length = tensor_length(input);

    store(input, to, 0, 1, input->is_mask ? &(double){0} : &self->signature->keys->padding, 0,
          (events.end - events.first) * length);
    for (uint32_t event = events.first; event < events.end; event++) {
        const size_t at = (event - events.first) * length;
        if (input->is_mask)
            store(input, to, at, 1, &(double){1}, 0, rows_that_count(self, event));
        else
            store_rows(self, input, to, at, first_row(self, event), rows_that_count(self, event));
    }
}

/* Copies the places that hold rows, and leaves the padding. */
static void unpack_events(const batch *self, const tensor *output, const char *from, char *column, event_range events)
{
    const size_t piece = output->after * vsp_type_size(output->type);

    for (uint32_t event = events.first; event < events.end; event++, from += piece * output->places * output->before) {
        const size_t rows = rows_that_count(self, event);
        char *to = column + piece * output->before * first_row(self, event);
        if (output->before == 1)
            memcpy(to, from, rows * piece);
        for (size_t i = 0; output->before > 1 && i < rows * output->before; i++)
            memcpy(to + i * piece, from + (i % output->before * output->places + i / output->before) * piece, piece);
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
            memcpy(column + size * (is_padded ? events.first : first_row(self, events.first)), from, size * samples);
    }
    return true;
}

/* `room` has the memory for each input of the whole batch. */
static bool infer(const batch *self, void *const *room, event_range events, vsp_error **error)
{
    const bool is_padded = self->signature->keys->pad_to;
    const uint32_t first = first_row(self, events.first);
    const size_t samples = is_padded ? events.end - events.first : first_row(self, events.end) - first;
    g_auto(ort_values) values = ort_values_new();
    void *const *to = room;

    if (!samples)
        return true;
    FOR_TENSORS(input, self->signature->inputs)
    {
        if (is_padded)
            pack_events(self, input, *to++, events);
        else
            store_rows(self, input, *to++, 0, first, samples);
    }
    return model_run(self->model, room, samples, &values, error) && unpack(self, &values, events, samples, error);
}

/* If a batch fails, its events are run one by one, so that only those at fault fail, whatever the size of a batch. */
static void infer_all(const batch *self, void *const *room)
{
    vsp_call *call = self->call;

    if (infer(self, room, (event_range){0, call->events}, NULL))
        return;
    for (uint32_t event = 0; event < call->events && !call->failed; event++) {
        g_autoptr(vsp_error) problem = NULL;
        if (!infer(self, room, (event_range){event, event + 1}, &problem))
            vsp_i_fail(call, event, "the model fails: %s", vsp_error_message(problem));
    }
}

void infer_on_cpu(vsp_call *call)
{
    network *whole = call->state;
    const any_view *const *tables = (const any_view *const *)call->arguments;
    const any_view *numbers = tables[0], *bytes = tables[1];
    g_autoptr(vsp_error) problem = NULL;
    g_autoptr(loaded_model) loaded =
        network_model(whole, vsp_call_payload(call, "model"), bytes->columns[0], bytes->rows, &problem);

    if (!loaded) {
        vsp_call_fail_batch(call, vsp_error_message(problem));
        return;
    }

    const batch self = {call,
                        loaded->model,
                        whole->signature,
                        (const double *)numbers->columns[0],
                        numbers->view.offsets,
                        tables[2],
                        tables[whole->rows.count && whole->events.count ? 3 : 2]};
    const size_t samples = whole->keys.pad_to ? call->events : first_row(&self, call->events);
    g_autoptr(GPtrArray) room = g_ptr_array_new();
    check_events(&self);
    FOR_TENSORS(input, whole->signature->inputs)
    g_ptr_array_add(room, vsp_i_temporary(call, samples * tensor_length(input) * vsp_type_size(input->type)));
    if (!call->failed)
        infer_all(&self, room->pdata);
}
