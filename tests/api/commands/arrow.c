/* Tables to and from Arrow's device interface. */
#include "config.h"

#include <starpu.h>

#include <vesper/arrow.h>

#include "support.h"

enum {
    EVENTS = 300,
    ROWS = 3 * EVENTS
};

VSP_TABLE(number, (int64_t, n));

/* What the program has on the last device, with the event of its upload. */
typedef struct {
    ArrowDeviceType type;
    void *buffers[2], *queue, *context, *event;
} uploaded;

static atomic_int releases;
static int32_t offsets[EVENTS + 1];
static int64_t numbers[ROWS];

static void count_release(void *owner G_GNUC_UNUSED)
{
    releases++;
}

/* The copies are only enqueued, so the values are there only once the event has ended. */
static uploaded upload(bool in_own_context G_GNUC_UNUSED)
{
    uploaded made = {ARROW_DEVICE_CPU, {offsets, numbers}};
    G_GNUC_UNUSED const void *const from[] = {offsets, numbers};
    G_GNUC_UNUSED const size_t sizes[] = {sizeof offsets, sizeof numbers};

    for (int i = 0; i < ROWS; i++)
        numbers[i] = i;
    for (int e = 0; e <= EVENTS; e++)
        offsets[e] = 3 * e;
#ifdef HAVE_OPENCL
    if (g_str_equal(last_device()->kind, "opencl")) {
        cl_device_id id;
        starpu_opencl_get_device(0, &id);
        if (in_own_context)
            made.context = clCreateContext(NULL, 1, &id, NULL, NULL, NULL);
        else
            starpu_opencl_get_context(0, (cl_context *)&made.context);
        if (!in_own_context)
            clRetainContext(made.context);
        made.type = ARROW_DEVICE_OPENCL;
        made.queue = clCreateCommandQueue(made.context, id, 0, NULL);
        for (int i = 0; i < 2; i++) {
            made.buffers[i] = clCreateBuffer(made.context, CL_MEM_READ_WRITE, sizes[i], NULL, NULL);
            g_assert_cmpint(clEnqueueWriteBuffer(made.queue, made.buffers[i], CL_FALSE, 0, sizes[i], from[i], 0, NULL,
                                                 i ? (cl_event *)&made.event : NULL),
                            ==, CL_SUCCESS);
        }
    }
#endif
#ifdef HAVE_CUDA
    if (g_str_equal(last_device()->kind, "cuda")) {
        made.type = ARROW_DEVICE_CUDA;
        g_assert_false(cudaSetDevice(0) ||
                       cudaStreamCreateWithFlags((cudaStream_t *)&made.queue, cudaStreamNonBlocking));
        for (int i = 0; i < 2; i++)
            g_assert_false(cudaMalloc(&made.buffers[i], sizes[i]) ||
                           cudaMemcpyAsync(made.buffers[i], from[i], sizes[i], cudaMemcpyHostToDevice, made.queue));
        g_assert_false(cudaEventCreate((cudaEvent_t *)&made.event) || cudaEventRecord(made.event, made.queue));
    }
#endif
    return made;
}

static void free_uploaded(G_GNUC_UNUSED const uploaded *self)
{
#ifdef HAVE_OPENCL
    if (self->type == ARROW_DEVICE_OPENCL)
        g_assert_false(clReleaseMemObject(self->buffers[0]) || clReleaseMemObject(self->buffers[1]) ||
                       clReleaseEvent(self->event) || clReleaseCommandQueue(self->queue) ||
                       clReleaseContext(self->context));
#endif
#ifdef HAVE_CUDA
    if (self->type == ARROW_DEVICE_CUDA)
        g_assert_false(cudaFree(self->buffers[0]) || cudaFree(self->buffers[1]) || cudaEventDestroy(self->event) ||
                       cudaStreamDestroy(self->queue));
#endif
}

/* It is a slice that leaves out the first event. */
static vsp_table *import(uploaded *from, const char *format)
{
    struct ArrowSchema batch;
    struct ArrowDeviceArray list = {.device_type = from->type, .sync_event = from->event ? &from->event : NULL};

    vsp_arrow_schema_init(&batch);
    vsp_arrow_add_field(vsp_arrow_add_field(vsp_arrow_add_field(&batch, "in", "+l"), "item", "+s"), "n", format);
    vsp_arrow_array_init(&list.array, EVENTS - 1);
    list.array.offset = 1;
    vsp_arrow_add_buffer(&list.array, from->buffers[0], count_release, NULL);
    vsp_arrow_add_buffer(vsp_arrow_add_child(vsp_arrow_add_child(&list.array, ROWS), ROWS), from->buffers[1], NULL,
                         NULL);

    vsp_table *table = vsp_table_from_arrow(runtime, batch.children[0], &list, &problem);
    g_assert_null(list.array.release);
    batch.release(&batch);
    return table;
}

/* Reads an array's second buffer as another library would. */
static void download(const struct ArrowDeviceArray *on, const struct ArrowArray *array, size_t size, void *to,
                     size_t count)
{
    const size_t start = (size_t)array->offset * size;

    if (on->device_type == ARROW_DEVICE_CPU)
        memcpy(to, (const char *)array->buffers[1] + start, count * size);
#ifdef HAVE_OPENCL
    if (on->device_type == ARROW_DEVICE_OPENCL) {
        cl_command_queue queue;
        starpu_opencl_get_queue((int)on->device_id, &queue);
        g_assert_false(
            clEnqueueReadBuffer(queue, (cl_mem)array->buffers[1], CL_TRUE, start, count * size, to, 0, NULL, NULL));
    }
#endif
#ifdef HAVE_CUDA
    if (on->device_type == ARROW_DEVICE_CUDA)
        g_assert_false(cudaSetDevice((int)on->device_id) ||
                       cudaMemcpy(to, (const char *)array->buffers[1] + start, count * size, cudaMemcpyDeviceToHost));
#endif
}

static void check_export(const vsp_table *table, const vsp_device *on, ArrowDeviceType type, int64_t factor)
{
    struct ArrowSchema schema;
    struct ArrowDeviceArray list;
    int32_t starts[EVENTS] = {0};
    int64_t values[ROWS - 3] = {0};

    g_assert_true(vsp_table_to_arrow(table, VSP_ONLY(on), VSP_NOW, &schema, &list, NULL));
    g_assert_cmpint(list.device_type, ==, type);
    g_assert_cmpstr(schema.children[0]->children[0]->format, ==, "l");
    g_assert_cmpint(list.array.length, ==, EVENTS - 1);
    download(&list, &list.array, sizeof *starts, starts, G_N_ELEMENTS(starts));
    download(&list, list.array.children[0]->children[0], sizeof *values, values, G_N_ELEMENTS(values));
    g_assert_cmpmem(starts, sizeof starts, offsets, sizeof starts);
    for (int i = 0; i < ROWS - 3; i++)
        g_assert_cmpint(values[i], ==, factor * (i + 3));
    schema.release(&schema);
    list.array.release(&list.array);
}

TEST("/arrow/a-job-takes-a-table-on-a-device-and-gives-one-there")
{
    uploaded own = upload(false);
    const vsp_device *on = own.type == ARROW_DEVICE_CPU ? last_device() : vsp_runtime_device(runtime, 1);

    for (size_t i = 1; !g_str_equal(on->kind, last_device()->kind); i++)
        on = vsp_runtime_device(runtime, i);

    g_autofree char *text =
        g_strdup_printf("[job]\nplugins = commanded\n[factory affine]\nscale = 10\non = %s\n", on->name);
    vsp_job *job = vsp_job_parse(text, NULL);
    g_assert_true(vsp_job_feed(job, &(vsp_schema){"in", VSP_SCHEMA(number)->columns, 1}, NULL));
    vsp_job_keep(job, "out");

    vsp_plan *plan = vsp_plan_new(job, runtime, NULL);
    vsp_run *run = vsp_run_start(plan, NULL);
    vsp_table *in = import(&own, "l");
    g_assert_cmpstr(problem ? vsp_error_message(problem) : NULL, ==, NULL);
    /* On the host it is borrowed, and on a device it has been copied there. */
    g_assert_cmpint(releases, ==, own.type != ARROW_DEVICE_CPU);
    g_assert_true(vsp_table_column(in, 0) == (own.type == ARROW_DEVICE_CPU ? numbers + 3 : NULL));

    vsp_cmd_event *batch = vsp_run_submit(run, &in, 1, NULL, VSP_NOW, &problem);
    vsp_table *out = vsp_cmd_table(batch, "out", NULL);
    check_export(out, on, own.type, 10);
    check_export(out, vsp_runtime_device(runtime, 0), ARROW_DEVICE_CPU, 10);
    check_export(in, vsp_runtime_device(runtime, 0), ARROW_DEVICE_CPU, 1);
    succeeds(batch);
    g_assert_true(vsp_run_finish(run, NULL));
    vsp_table_release(in);
    vsp_table_release(out);
    vsp_run_free(run);
    vsp_plan_free(plan);
    vsp_job_free(job);
    free_uploaded(&own);
}

TEST("/arrow/an-array-of-another-context-is-taken-and-a-wrong-one-is-released")
{
    uploaded own = upload(true);
    vsp_table *table = import(&own, "l");

    check_export(table, last_device(), own.type, 1);
    vsp_table_release(table);

    const int before = own.type == ARROW_DEVICE_CPU ? 0 : 1;
    refused(import(&own, "d:10,2"), "\"in.n\" is a decimal");
    g_assert_cmpint(releases, >, before);
    free_uploaded(&own);
}
