#include "inference/signature.h"

#include <inttypes.h>
#include <math.h>

enum {
    LONGEST_SAMPLE = 1 << 24
};

bool tensor_can_hold(const tensor *self, double number)
{
    const bool has_sign =
        self->type == VSP_INT8 || self->type == VSP_INT16 || self->type == VSP_INT32 || self->type == VSP_INT64;
    const int bits = self->element == ONNX_TENSOR_ELEMENT_DATA_TYPE_BOOL ? 1 : 8 * (int)vsp_type_size(self->type);
    const double limit = ldexp(1, MIN(bits - has_sign, 63));

    return is_real(self->type) || (number == floor(number) && number >= (has_sign ? -limit : 0) && number < limit);
}

bool tensor_wrap(const tensor *self, ort_values *to, const OrtMemoryInfo *memory, void *data, size_t samples,
                 vsp_error **error)
{
    int64_t shape[VSP_MAX_RANK];

    memcpy(shape, self->shape, sizeof shape);
    shape[0] = (int64_t)samples;
    return ort_values_wrap(to, self->name, memory, data, self->element, shape, self->rank, error);
}

static void describe(const tensor *self, GString *text)
{
    g_string_append_printf(text, "%s: %s[", self->name, ort_element_name(self->element));
    for (size_t i = 0; i < self->rank; i++) {
        if (self->shape[i] < 0)
            g_string_append(text, i ? ", ?" : "N");
        else
            g_string_append_printf(text, "%s%" PRId64, i ? ", " : "", self->shape[i]);
    }
    g_string_append_c(text, ']');
}

char *tensors_describe(const GArray *tensors)
{
    GString *text = g_string_new(NULL);

    FOR_TENSORS(one, tensors)
    {
        g_string_append(text, text->len ? ", " : "");
        describe(one, text);
    }
    return g_string_free(text, false);
}

/* `way` is "input" or "output". Returns false. */
G_GNUC_PRINTF(4, 5) static bool refuse(const char *way, const tensor *one, vsp_error **error, const char *format, ...)
{
    g_autoptr(GString) text = g_string_new(NULL);
    va_list arguments;

    describe(one, text);
    g_string_append_c(text, ' ');
    va_start(arguments, format);
    g_string_append_vprintf(text, format, arguments);
    va_end(arguments);
    return vsp_error_set(error, VSP_ERROR_USAGE, "its %s %s", way, text->str);
}

static void clear_tensor(void *data)
{
    g_free(((tensor *)data)->name);
    g_free(((tensor *)data)->column);
}

static GArray *tensors_new(void)
{
    GArray *self = g_array_new(false, true, sizeof(tensor));

    g_array_set_clear_func(self, clear_tensor);
    return self;
}

/* What is no tensor, or has too many axes, is left without a type. */
static bool read_type(const OrtTypeInfo *type, tensor *to, vsp_error **error)
{
    const OrtTensorTypeAndShapeInfo *info = NULL;
    size_t rank = 0;

    if (!ort_check(ort->CastTypeInfoToTensorInfo(type, &info), error) ||
        (info && !ort_check(ort->GetDimensionsCount(info, &rank), error)))
        return false;
    if (!info || rank > VSP_MAX_RANK)
        return true;
    to->rank = rank;
    if (!ort_check(ort->GetTensorElementType(info, &to->element), error))
        return false;
    to->type = ort_column_type(to->element);
    return ort_check(ort->GetDimensions(info, to->shape, rank), error);
}

static bool read_tensors(const OrtSession *session, bool are_inputs, GArray *to, vsp_error **error)
{
    size_t count = 0;
    bool is_read =
        ort_check((are_inputs ? ort->SessionGetInputCount : ort->SessionGetOutputCount)(session, &count), error);

    g_array_set_size(to, (guint)count);
    for (size_t i = 0; is_read && i < count; i++) {
        tensor *one = &g_array_index(to, tensor, i);
        OrtTypeInfo *type = NULL;
        char *name = NULL;
        is_read =
            ort_check(
                (are_inputs ? ort->SessionGetInputName : ort->SessionGetOutputName)(session, i, ort_allocator, &name),
                error) &&
            ort_check((are_inputs ? ort->SessionGetInputTypeInfo : ort->SessionGetOutputTypeInfo)(session, i, &type),
                      error) &&
            read_type(type, one, error);
        one->name = g_strdup(name);
        ort_allocator->Free(ort_allocator, name);
        ort->ReleaseTypeInfo(type);
    }
    return is_read;
}

static tensor *find(const GArray *tensors, const char *name)
{
    FOR_TENSORS(one, tensors)
    {
        if (g_str_equal(one->name, name))
            return one;
    }
    return NULL;
}

static bool check_type(const char *way, const tensor *one, const char *way_out, vsp_error **error)
{
    if (one->type)
        return true;
    if (one->element)
        return refuse(way, one, error, "is of a type that no column has. Cast it to float within the model%s.",
                      way_out);
    return vsp_error_set(error, VSP_ERROR_USAGE,
                         "its %s \"%s\" is a map, a sequence or has over %d axes. Export it as a plain tensor, as "
                         "skl2onnx does with `zipmap=False`%s.",
                         way, one->name, VSP_MAX_RANK, way_out);
}

/* With `axis` 0 the sample is one row. An only axis may have the rows end to end. */
static bool lay_out(const char *way, tensor *one, size_t axis, uint32_t places, vsp_error **error)
{
    double before = 1, length = 1;

    for (size_t i = 1; i < one->rank; i++) {
        length *= (double)one->shape[i];
        before *= i < axis ? (double)one->shape[i] : 1;
    }
    if (length < 1 || length > LONGEST_SAMPLE)
        return refuse(way, one, error, "must have from 1 to %d numbers for each row or event.", LONGEST_SAMPLE);
    if (axis && (axis >= one->rank || (one->rank == 2 ? one->shape[axis] % places : one->shape[axis] != places)))
        return refuse(way, one, error, "doesn't have the %u rows of `pad_to` along axis %zu, which is `row_axis`.",
                      places, axis);
    one->places = axis ? places : 1;
    one->before = (uint32_t)before;
    one->after = (uint32_t)length / one->before / one->places;
    return true;
}

static bool settle_input(signature *self, tensor *one, vsp_error **error)
{
    const packing *keys = self->keys;
    const size_t axis = !keys->pad_to ? 0 : one->rank == 2 ? 1 : keys->row_axis;

    if (!check_type("input", one, "", error))
        return false;
    if (!one->rank || one->shape[0] >= 0)
        return refuse("input", one, error,
                      "can't take a batch. Export the model with a first axis of any size, as PyTorch does with "
                      "`dynamic_shapes` or `dynamic_axes`.");
    for (size_t i = 1; i < one->rank; i++) {
        if (one->shape[i] < 0 && i != axis)
            return refuse("input", one, error, "has no size along axis %zu. If an event's rows lie there, set %s.", i,
                          keys->pad_to ? "`row_axis` to it" : "`pad_to` to the most that it may have");
    }
    if (axis && axis < one->rank && one->shape[axis] < 0) {
        one->shape[axis] = keys->pad_to;
        self->has_free_rows = true;
    }
    if (!lay_out("input", one, axis, keys->pad_to, error))
        return false;
    if (one->is_mask)
        return tensor_width(one) == 1 || refuse("input", one, error, "is the mask, so it must have one number a row.");
    one->first = self->numbers;
    self->numbers += tensor_width(one);
    return !keys->pad_to || tensor_can_hold(one, keys->padding) ||
           refuse("input", one, error, "can't hold the `padding` of %g.", keys->padding);
}

static bool settle_inputs(signature *self, vsp_error **error)
{
    const packing *keys = self->keys;
    tensor *mask = keys->pad_to ? find(self->inputs, *keys->mask ? keys->mask : "mask") : NULL;
    g_autofree char *all = tensors_describe(self->inputs);

    if (!mask && *keys->mask)
        return vsp_error_set(error, VSP_ERROR_USAGE, "it has no input \"%s\" for the mask. It takes %s.", keys->mask,
                             all);
    if (mask)
        mask->is_mask = true;
    FOR_TENSORS(one, self->inputs)
    {
        if (!settle_input(self, one, error))
            return false;
    }
    return self->numbers || vsp_error_set(error, VSP_ERROR_USAGE, "it has no input for columns.");
}

/* Takes "per row" or "per event" off the end of an item of the key `outputs`. */
static output_level take_level(char *item)
{
    const output_level level = g_str_has_suffix(item, " per row")     ? PER_ROW
                               : g_str_has_suffix(item, " per event") ? PER_EVENT
                                                                      : PER_UNSAID;

    if (level != PER_UNSAID)
        *g_strrstr(item, " per ") = 0;
    g_strchomp(item);
    return level;
}

static bool add_output(signature *self, const tensor *declared, output_level level, vsp_error **error)
{
    tensor one = *declared;

    if (!check_type("output", declared, ", or name the others in `outputs`", error))
        return false;
    if (level == PER_EVENT && !self->keys->pad_to)
        return refuse("output", declared, error, "can be per event only with `pad_to`.");
    one.name = g_strdup(declared->name);
    one.column = g_strcanon(g_strdup(declared->name), G_CSET_A_2_Z G_CSET_a_2_z G_CSET_DIGITS, '_');
    one.level = self->keys->pad_to ? level : PER_ROW;
    g_array_append_val(self->outputs, one);
    FOR_TENSORS(other, self->outputs)
    {
        if (other->column != one.column && g_str_equal(other->column, one.column))
            return vsp_error_set(error, VSP_ERROR_USAGE,
                                 "its outputs \"%s\" and \"%s\" would both be the column \"%s\".", other->name,
                                 one.name, one.column);
    }
    return true;
}

static bool choose_outputs(signature *self, const GArray *declared, vsp_error **error)
{
    g_autofree char *all = tensors_describe(declared);

    for (char **item = self->keys->outputs; *item; item++) {
        g_autofree char *name = g_strdup(*item);
        const output_level level = take_level(name);
        if (!find(declared, name))
            return vsp_error_set(error, VSP_ERROR_USAGE, "it has no output \"%s\". It gives %s.", name, all);
        if (!add_output(self, find(declared, name), level, error))
            return false;
    }
    FOR_TENSORS(one, declared)
    {
        if (!*self->keys->outputs && !add_output(self, one, PER_UNSAID, error))
            return false;
    }
    return self->outputs->len || vsp_error_set(error, VSP_ERROR_USAGE, "it has no output.");
}

signature *signature_new(const OrtSession *session, const packing *keys, vsp_error **error)
{
    g_autoptr(signature) self = g_memdup2(&(signature){keys, tensors_new(), tensors_new()}, sizeof(signature));
    g_autoptr(GArray) declared = tensors_new();
    const bool is_read = read_tensors(session, true, self->inputs, error) &&
                         read_tensors(session, false, declared, error) && settle_inputs(self, error) &&
                         choose_outputs(self, declared, error);

    return is_read ? g_steal_pointer(&self) : NULL;
}

void signature_free(signature *self)
{
    g_array_unref(self->inputs);
    g_array_unref(self->outputs);
    g_free(self);
}

/* The axis of an output that may have an event's rows, or 0. `declared` still has the shape that the model declares.
 * Where the inputs take any number of rows, an axis of a fixed size has as many only by chance. */
static size_t find_row_axis(const signature *self, const tensor *declared, const int64_t *shape, size_t rank)
{
    size_t found = 0;

    for (size_t i = 1; i < rank; i++) {
        const bool is_by_chance = self->has_free_rows && declared->rank == rank && declared->shape[i] >= 0;
        if (shape[i] == self->keys->pad_to && !is_by_chance && (!found || i == self->keys->row_axis))
            found = i;
    }
    return found;
}

bool signature_settle_output(const signature *self, tensor *output, const int64_t *shape, size_t rank,
                             vsp_error **error)
{
    const packing *keys = self->keys;
    size_t axis = keys->pad_to && output->level != PER_EVENT ? find_row_axis(self, output, shape, rank) : 0;
    const bool is_known_free = self->has_free_rows && output->rank == rank;

    output->rank = rank;
    memcpy(output->shape, shape, rank * sizeof *shape);
    output->shape[0] = -1;
    if (output->level == PER_UNSAID && axis && rank == 2 && !is_known_free)
        return refuse("output", output, error,
                      "may be a number for each row, or as many for the event. Say which, with `outputs = %s per row` "
                      "or `outputs = %s per event`.",
                      output->name, output->name);
    if (keys->pad_to && output->level == PER_ROW && !axis)
        axis = rank == 2 ? 1 : keys->row_axis;
    output->level = axis || !keys->pad_to ? PER_ROW : PER_EVENT;
    return lay_out("output", output, axis, keys->pad_to, error);
}
