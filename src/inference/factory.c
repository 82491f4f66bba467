/* The factory `onnx`, and the format that makes a payload of a model's bytes. docs/inference.md is the manual. */
#include <vesper.h>
#include <vesper/define.h>

#include "inference/cpu.h"
#include "inference/gpu.h"
#include "inference/network.h"

VSP_TABLE(onnx_file, (uint8_t, byte));

static bool load_file(const vsp_payload_file *files, size_t count, bool only G_GNUC_UNUSED, vsp_table *table,
                      vsp_error **error)
{
    const vsp_schema *wanted = vsp_table_schema(table);
    void *bytes;

    if (wanted->count != 1 || vsp_schema_find(wanted, "byte") || wanted->columns->type != VSP_UINT8 ||
        wanted->columns->length != 1)
        return vsp_error_set(error, VSP_ERROR_USAGE, "%s is a model, which only a factory of the type onnx can read.",
                             files->path);
    if (count > 1)
        return vsp_error_set(error, VSP_ERROR_USAGE, "a payload has one model, and not both %s and %s.", files[0].path,
                             files[1].path);
    if (!vsp_table_append(table, files->size, &bytes, error))
        return vsp_error_prefix(error, "%s: ", files->path);
    memcpy(bytes, files->bytes, files->size);
    return true;
}

static bool check_file(const vsp_payload_file *file, vsp_error **error)
{
    OrtSession *session = session_load(file->bytes, file->size, NULL, error);

    if (!session)
        return vsp_error_prefix(error, "%s: ", file->path);
    ort->ReleaseSession(session);
    return true;
}

static const vsp_item format_items[] = VSP_ITEMS(HELP("a model for the factory of that name"));
static const vsp_format_type format = {sizeof format, "onnx", format_items, ".onnx", load_file, check_file};
VSP_REGISTER(VSP_KIND_FORMAT, format);

VSP_PREDICATE(onnxruntime_with_cuda, device)
{
    return g_str_equal(device->kind, "cuda") && ort_has_cuda();
}

static bool check_keys(const packing *keys, const vsp_params *params, vsp_error **error)
{
    const char *idle = *keys->mask ? "mask" : keys->padding != 0 ? "padding" : keys->row_axis != 1 ? "row_axis" : NULL;

    if (idle && !keys->pad_to)
        return vsp_param_refuse(params, idle, error, "it would have no effect without `pad_to`.");
    return keys->row_axis || vsp_param_refuse(params, "row_axis", error, "axis 0 is that of the events.");
}

static bool admit(const vsp_table *bytes, void *self, vsp_error **error)
{
    return network_admit(self, vsp_table_column(bytes, 0), vsp_table_rows(bytes), error);
}

static vsp_schema table_of(const signature *from, output_level level, const char *name)
{
    vsp_column *columns = g_new(vsp_column, from->outputs->len);
    uint32_t count = 0;

    FOR_TENSORS(output, from->outputs)
    {
        if (output->level == level)
            columns[count++] = (vsp_column){output->column, output->type, tensor_width(output)};
    }
    return (vsp_schema){g_intern_string(name), columns, count};
}

/* An output named "self" takes its section's name. */
static void describe_step(network *self, const char *section)
{
    static const vsp_item read[] = VSP_ITEMS(CONDITION_OR_FILE(onnx_file, model));
    g_autofree char *second_name = g_strconcat(section, "_event", NULL);
    vsp_item *item = mempcpy(self->step_items, read, sizeof *read);

    self->rows = table_of(self->signature, PER_ROW, "self");
    self->events = table_of(self->signature, PER_EVENT, self->rows.count ? second_name : "self");
    if (self->rows.count)
        *item++ = (vsp_item){VSP_ITEM_SIZED, 0, self->rows.name, &self->rows, "inputs.given"};
    if (self->events.count)
        *item = (vsp_item){VSP_ITEM_SIZED, 0, self->events.name, &self->events, "1"};
    self->step = (vsp_step){sizeof self->step, "infer", VSP_STEP_CPU, self->step_items, {infer_on_cpu}, VSP_I_MAY_FAIL};
    self->scratch = cuda_scratch_new(self->signature);
}

static bool tailor(vsp_tailor *job, vsp_error **error)
{
    g_autoptr(network) self = network_new(vsp_tailor_params(job));

    if (!check_keys(&self->keys, vsp_tailor_params(job), error) || !vsp_tailor_visit(job, "model", admit, self, error))
        return false;
    describe_step(self, vsp_tailor_name(job));

    vsp_item added[] = {
        {VSP_ITEM_CPU, .step = &self->step},
        {VSP_ITEM_NATIVE, .name = "cuda", .function = (void (*)(void))infer_on_cuda},
        {VSP_ITEM_SIZED, VSP_ITEM_IS_SCRATCH, "tensors", &self->scratch, self->keys.pad_to ? "1" : "inputs.given"},
        {VSP_ITEM_NEEDS, .detail = "cpu | onnxruntime_with_cuda"},
        {VSP_ITEM_END}};
    if (!suits_cuda(self->signature))
        added[1] = (vsp_item){VSP_ITEM_END};
    vsp_tailor_add(job, added, g_steal_pointer(&self), (GDestroyNotify)network_free);
    return true;
}

/* Columns go to the inputs by their order, so one that has another input's name is likely to be out of place. */
static bool check_number(const vsp_setup *setup, const signature *of, const tensor *input, size_t index,
                         vsp_error **error)
{
    const char *given = vsp_setup_given(setup, "inputs", index), *column = strchr(given, '.') + 1;
    const vsp_type type = vsp_setup_given_type(setup, "inputs", index);

    if (is_real(type) && !is_real(input->type))
        return vsp_param_refuse(vsp_setup_params(setup), "inputs", error,
                                "%s is of %s, and the model's input \"%s\" of %s. If it has whole numbers, write "
                                "`default(int(COLUMN), 0)`.",
                                given, vsp_type_name(type), input->name, ort_element_name(input->element));
    FOR_TENSORS(other, of->inputs)
    {
        if (other != input && tensor_width(other) == 1 && !other->is_mask && g_str_equal(other->name, column))
            return vsp_param_refuse(vsp_setup_params(setup), "inputs", error,
                                    "%s would go to the model's input \"%s\", and not to \"%s\". List the columns in "
                                    "the order of the inputs.",
                                    given, input->name, other->name);
    }
    return true;
}

static bool set_up(vsp_setup *setup, vsp_error **error)
{
    const signature *of = ((const network *)vsp_setup_kept(setup))->signature;
    g_autofree char *inputs = tensors_describe(of->inputs);
    const bool may_be_padded = !of->keys->pad_to && g_array_index(of->inputs, tensor, 0).rank > 2;
    size_t count = 0;

    while (vsp_setup_given(setup, "inputs", count))
        count++;
    if (count != of->numbers)
        return vsp_param_refuse(vsp_setup_params(setup), "inputs", error,
                                "it gives %zu for each row, and the model takes %u numbers, as %s.%s", count,
                                of->numbers, inputs, may_be_padded ? " If it takes whole events, set `pad_to`." : "");
    FOR_TENSORS(input, of->inputs)
    {
        for (size_t i = 0; !input->is_mask && i < tensor_width(input); i++) {
            if (!check_number(setup, of, input, input->first + i, error))
                return false;
        }
    }
    return true;
}

VSP_FACTORY(onnx, HELP("runs a model on each batch, and has a column for each of its outputs"), COLUMNS(inputs),
            CONDITION_OR_FILE(onnx_file, model),
            PARAM_LIST(vsp_text, outputs, "", "those to keep, each perhaps with `per row` or `per event`; else all"),
            PARAM(uint32_t, pad_to, 0, "the rows of each event, for a model of whole events; 0 for one of single rows"),
            PARAM(double, padding, 0, "what the inputs have in place of missing rows"),
            PARAM(vsp_text, mask, "", "the input that gets 1 for a row and 0 for padding, if it isn't `mask`"),
            PARAM(uint8_t, row_axis, 1, "the axis of the inputs that an event's rows lie along"), TAILOR(tailor),
            SETUP(set_up));
