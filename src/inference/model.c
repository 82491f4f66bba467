#include "inference/model.h"

#include <math.h>

OrtSession *session_load(const void *bytes, size_t size, void *stream, vsp_error **error)
{
    g_autoptr(OrtSessionOptions) options = ort_start(error) ? ort_options_new(stream, error) : NULL;
    g_autoptr(vsp_error) problem = NULL;
    OrtSession *session = NULL;

    if (!options || ort_check(ort->CreateSessionFromArray(ort_environment, bytes, size, options, &session), &problem))
        return session;
    if (strstr(vsp_error_message(problem), "/dev/null"))
        vsp_error_set(error, VSP_ERROR_DATA,
                      "its weights are in another file. Make one file of both, with `onnx.save(onnx.load(OLD), NEW)`.");
    else
        vsp_error_set(error, VSP_ERROR_DATA, "it doesn't load as a model. %s", vsp_error_message(problem));
    return NULL;
}

bool model_run(const model *self, void *const *inputs, size_t samples, ort_values *outputs, vsp_error **error)
{
    g_auto(ort_values) given = ort_values_new();

    FOR_TENSORS(one, self->signature->inputs)
    {
        if (!tensor_wrap(one, &given, ort_host_memory, *inputs++, samples, error))
            return false;
    }
    FOR_TENSORS(one, self->signature->outputs)
    ort_values_ask(outputs, one->name);
    return ort_run(self->session, NULL, &given, outputs, error);
}

/* `shape` gets the first axes, as many as fit. */
static bool read_shape(const OrtValue *value, int64_t shape[VSP_MAX_RANK], size_t *rank, size_t *count,
                       vsp_error **error)
{
    OrtTensorTypeAndShapeInfo *info = NULL;
    const bool is_read = ort_check(ort->GetTensorTypeAndShape(value, &info), error) &&
                         ort_check(ort->GetDimensionsCount(info, rank), error) &&
                         ort_check(ort->GetDimensions(info, shape, MIN(*rank, VSP_MAX_RANK)), error) &&
                         ort_check(ort->GetTensorShapeElementCount(info, count), error);

    ort->ReleaseTensorTypeAndShapeInfo(info);
    return is_read;
}

/* Only the count is compared, since a model that squeezes its output drops the axis of a single sample. */
const void *output_data(const tensor *self, OrtValue *value, size_t samples, vsp_error **error)
{
    int64_t shape[VSP_MAX_RANK];
    size_t rank, count;
    void *data = NULL;

    if (!read_shape(value, shape, &rank, &count, error))
        return NULL;
    if (count != samples * tensor_length(self))
        vsp_error_set(error, VSP_ERROR_DATA,
                      "its output \"%s\" has %zu numbers for a batch of %zu, and not %zu for each.", self->name, count,
                      samples, tensor_length(self));
    else
        ort_check(ort->GetTensorMutableData(value, &data), error);
    return data;
}

/* The second trial has the first one's first sample last. */
static const unsigned first_trial[] = {1, 2, 3}, second_trial[] = {4, 1};

/* Reals lie where logarithms and roots are harmless. Integers are 0, which is an index into anything. */
static void make_up_sample(const tensor *of, unsigned seed, void *to)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(seed);

    for (size_t i = 0; i < tensor_length(of); i++) {
        const double number = of->is_mask ? 1 : g_rand_double_range(random, 0.125, 1);
        if (of->type == VSP_FLOAT)
            ((float *)to)[i] = (float)number;
        else if (of->type == VSP_DOUBLE)
            ((double *)to)[i] = number;
        else
            ((uint8_t *)to)[i * vsp_type_size(of->type)] = of->is_mask;
    }
}

static bool run_trial(const model *self, const unsigned *seeds, size_t samples, ort_values *outputs, vsp_error **error)
{
    g_autoptr(GPtrArray) inputs = g_ptr_array_new_with_free_func(g_free);

    FOR_TENSORS(one, self->signature->inputs)
    {
        const size_t size = tensor_length(one) * vsp_type_size(one->type);
        char *data = g_malloc0_n(samples, size);
        for (size_t i = 0; i < samples; i++)
            make_up_sample(one, seeds[i] + 8 * inputs->len, data + i * size);
        g_ptr_array_add(inputs, data);
    }
    return model_run(self, inputs->pdata, samples, outputs, error) ||
           vsp_error_prefix(error, "it fails on a trial batch of %zu. ", samples);
}

static double real_at(const tensor *of, const void *data, size_t index)
{
    return of->type == VSP_FLOAT ? ((const float *)data)[index] : ((const double *)data)[index];
}

/* Rounding may differ with the size of a batch, but by far less than this. */
static bool trials_agree(const tensor *of, const void *first, const void *second)
{
    const size_t length = tensor_length(of), last = (G_N_ELEMENTS(second_trial) - 1) * length;
    double largest = 0, difference = 0;

    for (size_t i = 0; i < G_N_ELEMENTS(first_trial) * length; i++)
        largest = fmax(largest, fabs(real_at(of, first, i)));
    for (size_t i = 0; i < length; i++)
        difference = fmax(difference, fabs(real_at(of, first, i) - real_at(of, second, last + i)));
    return difference <= 1e-3 * largest + 1e-7;
}

static bool judge_output(const signature *whole, tensor *one, OrtValue *first, OrtValue *second, vsp_error **error)
{
    const char *sample = whole->keys->pad_to ? "event" : "row";
    int64_t shape[VSP_MAX_RANK];
    size_t rank, count;

    if (!read_shape(first, shape, &rank, &count, error))
        return false;
    if (!rank || rank > VSP_MAX_RANK || shape[0] != G_N_ELEMENTS(first_trial))
        return vsp_error_set(
            error, VSP_ERROR_USAGE,
            "the first axis of its output \"%s\" doesn't have a place for each %s of a batch. Name the "
            "other outputs in `outputs`.",
            one->name, sample);
    if (!signature_settle_output(whole, one, shape, rank, error))
        return false;

    const void *ours = output_data(one, first, G_N_ELEMENTS(first_trial), error);
    const void *theirs = output_data(one, second, G_N_ELEMENTS(second_trial), error);
    return ours && theirs &&
           (!is_real(one->type) || trials_agree(one, ours, theirs) ||
            vsp_error_set(
                error, VSP_ERROR_USAGE,
                "its output \"%s\" for one %s depends on the others in the batch, or on chance. Export it for "
                "inference, with nothing that works along the first axis.",
                one->name, sample));
}

static bool try_out(const model *self, vsp_error **error)
{
    g_auto(ort_values) first = ort_values_new(), second = ort_values_new();
    const GArray *outputs = self->signature->outputs;
    bool passes = run_trial(self, first_trial, G_N_ELEMENTS(first_trial), &first, error) &&
                  run_trial(self, second_trial, G_N_ELEMENTS(second_trial), &second, error);

    for (guint i = 0; passes && i < outputs->len; i++)
        passes = judge_output(self->signature, &g_array_index(outputs, tensor, i), first.values->pdata[i],
                              second.values->pdata[i], error);
    return passes;
}

model *model_new(const void *bytes, size_t size, const packing *keys, vsp_error **error)
{
    g_autoptr(model) self = g_new0(model, 1);

    self->session = session_load(bytes, size, NULL, error);
    self->signature = self->session ? signature_new(self->session, keys, error) : NULL;
    return self->signature && try_out(self, error) ? g_steal_pointer(&self) : NULL;
}

void model_free(model *self)
{
    g_clear_pointer(&self->signature, signature_free);
    if (self->session)
        ort->ReleaseSession(self->session);
    g_free(self);
}
