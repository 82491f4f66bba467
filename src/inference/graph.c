#include "inference/graph.h"

enum {
    OPERATOR_SET = 17
};

struct graph {
    const OrtModelEditorApi *editor;
    OrtGraph *graph;
    GPtrArray *inputs, *outputs; /* of OrtValueInfo */
    unsigned names;
    vsp_error *problem;
};

#define CALL(self, call) (!(self)->problem && ort_check(call, &(self)->problem))

static void release_value_info(void *info)
{
    ort->ReleaseValueInfo(info);
}

graph *graph_new(void)
{
    graph *self = g_new(graph, 1);

    *self = (graph){ort->GetModelEditorApi(), NULL, g_ptr_array_new_with_free_func(release_value_info),
                    g_ptr_array_new_with_free_func(release_value_info)};
    if (self->editor)
        ort_check(self->editor->CreateGraph(&self->graph), &self->problem);
    else
        vsp_error_set(&self->problem, VSP_ERROR_DEVICE,
                      "this ONNX Runtime is a minimal build, which can't make models.");
    return self;
}

static const char *new_name(graph *self)
{
    g_autofree char *name = g_strdup_printf("tensor %u", self->names++);

    return g_intern_string(name);
}

static void declare(graph *self, GPtrArray *to, const char *name, ONNXTensorElementDataType element, size_t rank)
{
    static const int64_t any_size[] = {-1, -1, -1, -1};
    OrtTensorTypeAndShapeInfo *shape = NULL;
    OrtTypeInfo *type = NULL;
    OrtValueInfo *info = NULL;

    if (CALL(self, ort->CreateTensorTypeAndShapeInfo(&shape)) &&
        CALL(self, ort->SetTensorElementType(shape, element)) &&
        CALL(self, ort->SetDimensions(shape, any_size, rank)) &&
        CALL(self, self->editor->CreateTensorTypeInfo(shape, &type)) &&
        CALL(self, self->editor->CreateValueInfo(name, type, &info)))
        g_ptr_array_add(to, info);
    ort->ReleaseTypeInfo(type);
    ort->ReleaseTensorTypeAndShapeInfo(shape);
}

const char *graph_input(graph *self, const char *name, ONNXTensorElementDataType element, size_t rank)
{
    declare(self, self->inputs, name, element, rank);
    return g_intern_string(name);
}

const char *graph_constant(graph *self, ONNXTensorElementDataType element, const void *data, const int64_t *shape,
                           size_t rank)
{
    const char *name = new_name(self);
    OrtValue *value = NULL;
    void *to = NULL;
    size_t size = 0;

    if (CALL(self, ort->CreateTensorAsOrtValue(ort_allocator, shape, rank, element, &value)) &&
        CALL(self, ort->GetTensorMutableData(value, &to)) && CALL(self, ort->GetTensorSizeInBytes(value, &size)))
        memcpy(to, data, size);
    if (!CALL(self, self->editor->AddInitializerToGraph(self->graph, name, value, false)))
        ort->ReleaseValue(value);
    return name;
}

static void add_node(graph *self, const char *operation, const char *const inputs[2], const char *output,
                     attribute setting)
{
    const OrtOpAttrType kind = setting.count > 1 ? ORT_OP_ATTR_INTS : ORT_OP_ATTR_INT;
    OrtOpAttr *made = NULL;
    OrtNode *node = NULL;

    if ((!setting.name ||
         CALL(self, ort->CreateOpAttr(setting.name, setting.values, MAX(setting.count, 1), kind, &made))) &&
        CALL(self, self->editor->CreateNode(operation, "", output, inputs, inputs[1] ? 2 : 1, &output, 1, &made,
                                            made ? 1 : 0, &node)) &&
        !CALL(self, self->editor->AddNodeToGraph(self->graph, node)))
        ort->ReleaseNode(node);
    ort->ReleaseOpAttr(made);
}

const char *graph_node(graph *self, const char *operation, const char *first, const char *second, attribute setting)
{
    const char *name = new_name(self);

    add_node(self, operation, (const char *const[]){first, second}, name, setting);
    return name;
}

void graph_output(graph *self, const char *name, const char *from, ONNXTensorElementDataType element, size_t rank)
{
    add_node(self, "Identity", (const char *const[]){from, NULL}, name, (attribute){0});
    declare(self, self->outputs, name, element, rank);
}

/* The graph takes the tensors' descriptions, and the model takes the graph. */
OrtSession *graph_finish(graph *self, void *stream, vsp_error **error)
{
    g_autoptr(OrtSessionOptions) options = ort_options_new(stream, &self->problem);
    const OrtModelEditorApi *editor = self->editor;
    OrtModel *whole = NULL;
    OrtSession *session = NULL;

    if (CALL(self, editor->SetGraphInputs(self->graph, (OrtValueInfo **)self->inputs->pdata, self->inputs->len)))
        g_ptr_array_set_free_func(self->inputs, NULL);
    if (CALL(self, editor->SetGraphOutputs(self->graph, (OrtValueInfo **)self->outputs->pdata, self->outputs->len)))
        g_ptr_array_set_free_func(self->outputs, NULL);
    if (CALL(self, editor->CreateModel((const char *const[]){""}, (const int[]){OPERATOR_SET}, 1, &whole)) &&
        CALL(self, editor->AddGraphToModel(whole, self->graph)))
        self->graph = NULL;
    if (!CALL(self, editor->CreateSessionFromModel(ort_environment, whole, options, &session)))
        vsp_error_set(error, VSP_ERROR_DEVICE, "%s", vsp_error_message(self->problem));
    ort->ReleaseModel(whole);
    ort->ReleaseGraph(self->graph);
    g_ptr_array_unref(self->inputs);
    g_ptr_array_unref(self->outputs);
    vsp_error_free(self->problem);
    g_free(self);
    return session;
}
