/* Building a small model in memory. The first failure is kept until graph_finish(), and the calls between do nothing.
 * Each returns the name of a tensor, which lives as long as the process. */
#ifndef INFERENCE_GRAPH_H
#define INFERENCE_GRAPH_H

#include "inference/ort.h"

typedef struct graph graph;

/* An operator's attribute: one integer, or with a `count` above 1 a list. */
typedef struct {
    const char *name;
    int64_t values[4];
    int count;
} attribute;

graph *graph_new(void);
/* All its axes are of any size. */
const char *graph_input(graph *self, const char *name, ONNXTensorElementDataType element, size_t rank);
const char *graph_constant(graph *self, ONNXTensorElementDataType element, const void *data, const int64_t *shape,
                           size_t rank);
/* An operator of one or two inputs. `second` may be NULL, and so may the attribute's name. */
const char *graph_node(graph *self, const char *operation, const char *first, const char *second, attribute setting);
/* Gives a tensor out under that name. */
void graph_output(graph *self, const char *name, const char *from, ONNXTensorElementDataType element, size_t rank);
/* Frees the graph, and returns a session of it. `stream` is as for ort_options_new(). */
OrtSession *graph_finish(graph *self, void *stream, vsp_error **error);

#endif
