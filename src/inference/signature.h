/* How a model's inputs are made of a table's rows, and how its outputs become columns.
 *
 * The first axis of every tensor counts the batch's *samples*: its rows, or with `pad_to` its events. */
#ifndef INFERENCE_SIGNATURE_H
#define INFERENCE_SIGNATURE_H

#include "inference/ort.h"

/* The keys of a section that shape its tensors. */
typedef struct {
    uint32_t pad_to; /* 0 by row */
    uint32_t row_axis;
    double padding;
    char *mask;
    char **outputs;
} packing;

typedef enum {
    PER_UNSAID,
    PER_ROW,
    PER_EVENT
} output_level;

/* One sample of a tensor is [before][places][after]: a row has before × after numbers, at one of the places. */
typedef struct {
    char *name;
    ONNXTensorElementDataType element;
    vsp_type type;
    size_t rank;
    int64_t shape[VSP_MAX_RANK]; /* -1 where it is free, which in the end only the first axis is */
    uint32_t before, places, after;

    /* For an input. */
    bool is_mask;
    uint32_t first; /* the first that it takes of each row's numbers */

    /* For an output. */
    char *column;
    output_level level;
} tensor;

typedef struct {
    const packing *keys;
    GArray *inputs, *outputs; /* of tensor */
    uint32_t numbers;         /* that the inputs take of each row */
    bool has_free_rows;       /* the model takes any number of rows in an event */
} signature;

#define FOR_TENSORS(one, array)                                                                                        \
    for (tensor *one = (tensor *)(array)->data, *one##_end = one + (array)->len; one < one##_end; one++)

static inline uint32_t tensor_width(const tensor *self)
{
    return self->before * self->after;
}

/* The numbers in one sample. */
static inline size_t tensor_length(const tensor *self)
{
    return (size_t)tensor_width(self) * self->places;
}

static inline bool is_real(vsp_type type)
{
    return type == VSP_FLOAT || type == VSP_DOUBLE;
}

/* Whether the number is one of those that the tensor's type has, or is rounded to. */
bool tensor_can_hold(const tensor *self, double number);
/* Adds it to the values, with that many samples at `data`. */
bool tensor_wrap(const tensor *self, ort_values *to, const OrtMemoryInfo *memory, void *data, size_t samples,
                 vsp_error **error);

/* Reads what the model declares, and lays out its inputs. The keys must outlive it. */
signature *signature_new(const OrtSession *session, const packing *keys, vsp_error **error);
void signature_free(signature *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(signature, signature_free)
/* Lays out an output by the shape that it has had in a run, since a model needn't declare that. */
bool signature_settle_output(const signature *self, tensor *output, const int64_t *shape, size_t rank,
                             vsp_error **error);
/* "x: float[N, 4], mask: bool[N, 8]". The caller frees it. */
char *tensors_describe(const GArray *tensors);

#endif
