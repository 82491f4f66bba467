/* The OpenCL back end. */
#include "backend/backend.h"

#include <errno.h>

#include "backend/kernels/status.h"

enum {
    MOST_PLATFORMS = 16
};

static bool check(cl_int status, const char *call, vsp_error **error)
{
    return status == CL_SUCCESS || vsp_error_set(error, VSP_ERROR_DEVICE, "%s failed: %s (%d).", call,
                                                 starpu_opencl_error_string(status), status);
}

/* From cl_khr_device_uuid and cl_nv_device_attribute_query. Older headers lack them. */
enum {
    DEVICE_UUID = 0x106A,
    NVIDIA_PCI_BUS = 0x4008,
    NVIDIA_PCI_SLOT = 0x4009,
    NVIDIA_PCI_DOMAIN = 0x400A
};

static device_identity identify(cl_device_id id)
{
    device_identity self = {.handle = id};
    char model[1024] = "";
    cl_uint slot = 0;

    clGetDeviceInfo(id, CL_DEVICE_NAME, sizeof model - 1, model, NULL);
    self.model = g_intern_string(model);
    self.has_uuid = clGetDeviceInfo(id, DEVICE_UUID, sizeof self.uuid, self.uuid, NULL) == CL_SUCCESS;
    self.has_address = clGetDeviceInfo(id, NVIDIA_PCI_BUS, sizeof self.pci_bus, &self.pci_bus, NULL) == CL_SUCCESS &&
                       clGetDeviceInfo(id, NVIDIA_PCI_SLOT, sizeof slot, &slot, NULL) == CL_SUCCESS;
    clGetDeviceInfo(id, NVIDIA_PCI_DOMAIN, sizeof self.pci_domain, &self.pci_domain, NULL);
    /* The slot's lowest three bits are the function. */
    self.pci_device = slot >> 3;
    return self;
}

static void list(bool with_cpus, GArray *found, vsp_error **why)
{
    cl_device_type types = CL_DEVICE_TYPE_GPU | CL_DEVICE_TYPE_ACCELERATOR | (with_cpus ? CL_DEVICE_TYPE_CPU : 0);
    cl_platform_id platforms[MOST_PLATFORMS];
    cl_device_id ids[STARPU_MAXOPENCLDEVS];
    cl_uint known = 0, count = 0;

    if (starpu_getenv_number("STARPU_OPENCL_ONLY_ON_CPUS") > 0)
        types = CL_DEVICE_TYPE_CPU;
    if (clGetPlatformIDs(MOST_PLATFORMS, platforms, &known) != CL_SUCCESS)
        known = 0;
    for (cl_uint i = 0; i < MIN(known, MOST_PLATFORMS); i++) {
        if (clGetDeviceIDs(platforms[i], types, G_N_ELEMENTS(ids), ids, &count) != CL_SUCCESS)
            continue;
        for (cl_uint k = 0; k < count && found->len < STARPU_MAXOPENCLDEVS; k++) {
            device_identity one = identify(ids[k]);
            g_array_append_val(found, one);
        }
    }
    if (!found->len)
        vsp_error_set(why, VSP_ERROR_DEVICE,
                      "%s. Install the OpenCL driver of your GPU's maker, or PoCL to try it on the CPU.",
                      known ? "its drivers find no device" : "no OpenCL driver is installed");
}

static bool try_opening(const device_identity *which, vsp_error **error)
{
    cl_device_id id = which->handle;
    cl_int status = CL_SUCCESS;
    cl_context context = clCreateContext(NULL, 1, &id, NULL, NULL, &status);

    if (status != CL_SUCCESS)
        return vsp_error_set(error, VSP_ERROR_DEVICE, "%s can't be opened: %s (%d). Another job may hold it.",
                             which->model, starpu_opencl_error_string(status), status);
    clReleaseContext(context);
    return true;
}

typedef struct {
    unsigned from, to;
    cl_event *event;
    bool pending;
} transfer;

/* The queue is in order, so only the last copy's event is kept. */
static int copy_range(const replica *from, size_t from_offset, const replica *to, size_t to_offset, size_t size,
                      void *data)
{
    transfer *way = data;
    bool outwards = starpu_node_get_kind(way->from) == STARPU_CPU_RAM;
    cl_event made = NULL, *event = way->event ? &made : NULL;
    g_autoptr(vsp_error) problem = NULL;
    int status = 0;
    cl_int result = outwards
                        ? starpu_opencl_copy_ram_to_opencl(replica_at(from, from_offset), way->from, to->memory.address,
                                                           way->to, size, to_offset, event, &status)
                        : starpu_opencl_copy_opencl_to_ram(from->memory.address, way->from, replica_at(to, to_offset),
                                                           way->to, size, from_offset, event, &status);

    if (!check(result, outwards ? "clEnqueueWriteBuffer" : "clEnqueueReadBuffer", &problem)) {
        ((replica *)to)->lost = true;
        to->table->fault = g_intern_string(vsp_error_message(problem));
    } else if (event) {
        if (way->pending)
            clReleaseEvent(*way->event);
        *way->event = made;
        way->pending = true;
    }
    return way->pending ? -EAGAIN : 0;
}

static void CL_CALLBACK arrived(cl_event event G_GNUC_UNUSED, cl_int status G_GNUC_UNUSED, void *traced)
{
    replica_arrived(traced);
}

static bool watch(void *traced, void *data)
{
    const transfer *way = data;

    return way->pending && clSetEventCallback(*way->event, CL_COMPLETE, arrived, traced) == CL_SUCCESS;
}

static int copy_table(void *from, unsigned from_node, void *to, unsigned to_node, cl_event *event)
{
    return replica_copy(from, from_node, to, to_node, copy_range, watch, &(transfer){from_node, to_node, event, false});
}

static void install_copies(struct starpu_data_copy_methods *methods)
{
    methods->ram_to_opencl_async = methods->opencl_to_ram_async = copy_table;
}

static cl_device_id id_of(const device *self)
{
    cl_device_id id;

    starpu_opencl_get_device(self->id, &id);
    return id;
}

static cl_context context_of(const device *self)
{
    cl_context context;

    starpu_opencl_get_context(self->id, &context);
    return context;
}

/* Reads any property that is an integer. Some have 32 bits and some 64. */
static uint64_t number(const device *self, cl_device_info name)
{
    union {
        cl_uint narrow;
        cl_ulong wide;
    } value = {.wide = 0};
    size_t size = 0;

    clGetDeviceInfo(id_of(self), name, sizeof value, &value, &size);
    return size == sizeof value.narrow ? value.narrow : value.wide;
}

static char *text(const device *self, cl_device_info name)
{
    size_t size = 0;

    clGetDeviceInfo(id_of(self), name, 0, NULL, &size);
    char *value = g_malloc0(size + 1);
    clGetDeviceInfo(id_of(self), name, size, value, NULL);
    return g_strstrip(value);
}

static const char *options_of(const device *self)
{
    return number(self, CL_DEVICE_SINGLE_FP_CONFIG) & CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT
               ? "-w -cl-fp32-correctly-rounded-divide-sqrt"
               : "-w";
}

static bool open_device(device *self, vsp_error **error)
{
    g_autofree char *version = text(self, CL_DEVICE_VERSION), *driver = text(self, CL_DRIVER_VERSION);

    self->model = text(self, CL_DEVICE_NAME);
    self->compiler = g_strjoin(" ", self->model, version, driver, options_of(self), NULL);
    self->extensions = text(self, CL_DEVICE_EXTENSIONS);
    self->own = clCreateCommandQueue(context_of(self), id_of(self), CL_QUEUE_PROFILING_ENABLE, NULL);
    self->memory = number(self, CL_DEVICE_GLOBAL_MEM_SIZE);
    self->largest_buffer = number(self, CL_DEVICE_MAX_MEM_ALLOC_SIZE);
    self->has_double = number(self, CL_DEVICE_DOUBLE_FP_CONFIG) != 0;
    self->is_cpu = number(self, CL_DEVICE_TYPE) & CL_DEVICE_TYPE_CPU;
    self->team = (uint32_t)MIN(number(self, CL_DEVICE_MAX_WORK_GROUP_SIZE), self->is_cpu ? 32 : VSP_I_LARGEST_TEAM);
    self->most_teams = 8 * (uint32_t)number(self, CL_DEVICE_MAX_COMPUTE_UNITS);
    return (self->team && self->most_teams) || vsp_error_set(error, VSP_ERROR_DEVICE, "its driver doesn't answer.");
}

static void close_device(device *self)
{
    if (self->own)
        clReleaseCommandQueue(self->own);
}

/* OpenCL has no word for pinning. NVIDIA's and AMD's guides say that such a buffer is pinned while it is mapped. */
static slab allocate_pinned(const device *self, size_t size)
{
    cl_mem buffer = self->own ? clCreateBuffer(context_of(self), CL_MEM_ALLOC_HOST_PTR, size, NULL, NULL) : NULL;
    char *address = buffer ? clEnqueueMapBuffer(self->own, buffer, CL_TRUE, CL_MAP_READ | CL_MAP_WRITE, 0, size, 0,
                                                NULL, NULL, NULL)
                           : NULL;

    if (buffer && !address)
        clReleaseMemObject(buffer);
    return address ? (slab){address, size, buffer} : (slab){0};
}

static void free_pinned(const device *self, slab unused)
{
    clEnqueueUnmapMemObject(self->own, unused.handle, unused.address, 0, NULL, NULL);
    clFinish(self->own);
    clReleaseMemObject(unused.handle);
}

static bool build(const device *self, cl_program program, vsp_error **error)
{
    cl_device_id id = id_of(self);
    cl_int status = clBuildProgram(program, 1, &id, options_of(self), NULL, NULL);
    size_t size = 0;

    if (status != CL_BUILD_PROGRAM_FAILURE)
        return check(status, "clBuildProgram", error);
    clGetProgramBuildInfo(program, id, CL_PROGRAM_BUILD_LOG, 0, NULL, &size);
    g_autofree char *log = g_malloc0(size + 1);
    clGetProgramBuildInfo(program, id, CL_PROGRAM_BUILD_LOG, size, log, NULL);
    return vsp_error_set(error, VSP_ERROR_DEVICE, "the OpenCL compiler says:\n%s", g_strstrip(log));
}

static GBytes *binary_of(cl_program program, vsp_error **error)
{
    size_t size = 0;

    if (!check(clGetProgramInfo(program, CL_PROGRAM_BINARY_SIZES, sizeof size, &size, NULL), "clGetProgramInfo", error))
        return NULL;
    g_autofree void *binary = g_malloc(size + 1);
    if (!check(clGetProgramInfo(program, CL_PROGRAM_BINARIES, sizeof binary, &binary, NULL), "clGetProgramInfo", error))
        return NULL;
    return g_bytes_new_take(g_steal_pointer(&binary), size);
}

static GBytes *compile(const device *self, const char *source, vsp_error **error)
{
    cl_int status;
    cl_program program = clCreateProgramWithSource(context_of(self), 1, &source, NULL, &status);

    if (!check(status, "clCreateProgramWithSource", error))
        return NULL;
    GBytes *binary = build(self, program, error) ? binary_of(program, error) : NULL;
    clReleaseProgram(program);
    return binary;
}

static void *load(const device *self, GBytes *binary, vsp_error **error)
{
    size_t size;
    const unsigned char *bytes = g_bytes_get_data(binary, &size);
    cl_device_id id = id_of(self);
    cl_int status;
    cl_program program = clCreateProgramWithBinary(context_of(self), 1, &id, &size, &bytes, NULL, &status);

    if (!check(status, "clCreateProgramWithBinary", error))
        return NULL;
    if (build(self, program, error))
        return program;
    clReleaseProgram(program);
    return NULL;
}

static void unload(const device *self G_GNUC_UNUSED, void *module)
{
    clReleaseProgram(module);
}

static void *find_kernel(const device *self, void *module, const char *name, uint32_t *largest_team, vsp_error **error)
{
    cl_int status;
    cl_kernel kernel = clCreateKernel(module, name, &status);
    size_t size = 1;

    if (!check(status, "clCreateKernel", error))
        return NULL;
    clGetKernelWorkGroupInfo(kernel, id_of(self), CL_KERNEL_WORK_GROUP_SIZE, sizeof size, &size, NULL);
    *largest_team = (uint32_t)size;
    return kernel;
}

static void drop_kernel(void *kernel)
{
    clReleaseKernel(kernel);
}

static void *queue(const device *self)
{
    cl_command_queue found;

    starpu_opencl_get_queue(self->id, &found);
    return found;
}

/* Given too few arguments, OpenCL would go on with those of the last launch. */
static bool check_arguments(void *kernel, const launch_argument *arguments G_GNUC_UNUSED, size_t count,
                            vsp_error **error)
{
    cl_uint wanted = 0;

    clGetKernelInfo(kernel, CL_KERNEL_NUM_ARGS, sizeof wanted, &wanted, NULL);
    return wanted == count || vsp_error_set(error, VSP_ERROR_USAGE, "it takes %u arguments, not %zu.", wanted, count);
}

static bool launch(const device *self, void *kernel, const launch_argument *arguments, size_t count, grid shape,
                   vsp_error **error)
{
    if (!check_arguments(kernel, arguments, count, error))
        return false;
    for (cl_uint i = 0; i < count; i++) {
        if (!check(clSetKernelArg(kernel, i, arguments[i].size, arguments[i].value), "clSetKernelArg", error))
            return vsp_error_prefix(error, "argument %u: ", i + 1);
    }
    return check(clEnqueueNDRangeKernel(queue(self), kernel, shape.rank, NULL, shape.threads,
                                        *shape.team ? shape.team : NULL, 0, NULL, NULL),
                 "clEnqueueNDRangeKernel", error);
}

static bool write_bytes(const device *self, vsp_address to, const void *from, size_t size, vsp_error **error)
{
    return check(clEnqueueWriteBuffer(queue(self), to.buffer, CL_FALSE, to.offset, size, from, 0, NULL, NULL),
                 "clEnqueueWriteBuffer", error);
}

static bool read_bytes(const device *self, void *to, vsp_address from, size_t size, vsp_error **error)
{
    return check(clEnqueueReadBuffer(queue(self), from.buffer, CL_FALSE, from.offset, size, to, 0, NULL, NULL),
                 "clEnqueueReadBuffer", error);
}

static bool copy_bytes(const device *self, vsp_address to, vsp_address from, size_t size, vsp_error **error)
{
    return check(clEnqueueCopyBuffer(queue(self), from.buffer, to.buffer, from.offset, to.offset, size, 0, NULL, NULL),
                 "clEnqueueCopyBuffer", error);
}

/* StarPU's queue keeps no times, so the back end's own follows it. */
static void *mark(const device *self)
{
    cl_event reached = NULL, timed = NULL;

    if (!self->own || clEnqueueMarkerWithWaitList(queue(self), 0, NULL, &reached) != CL_SUCCESS)
        return NULL;
    clFlush(queue(self));
    clEnqueueMarkerWithWaitList(self->own, 1, &reached, &timed);
    clFlush(self->own);
    /* On the host's processor a marker needs a free thread, and the next kernel would take them all. */
    if (self->is_cpu && timed)
        clEnqueueBarrierWithWaitList(queue(self), 1, &timed, NULL);
    clReleaseEvent(reached);
    return timed;
}

static uint64_t between(void *earlier, void *later)
{
    cl_event marks[] = {earlier, later};
    cl_ulong times[2] = {0};

    clWaitForEvents(2, marks);
    for (int i = 0; i < 2; i++)
        clGetEventProfilingInfo(marks[i], CL_PROFILING_COMMAND_END, sizeof *times, &times[i], NULL);
    return times[0] && times[1] > times[0] ? times[1] - times[0] : 0;
}

static void drop_mark(void *event)
{
    clReleaseEvent(event);
}

static void flush(const device *self)
{
    clFlush(queue(self));
}

static codelet_function function_of(const struct starpu_codelet *codelet)
{
    return !codelet->where || codelet->where & STARPU_OPENCL ? codelet->opencl_funcs[0] : NULL;
}

const backend opencl_backend = {
    .workers = STARPU_OPENCL_WORKER,
    .open = open_device,
    .function_of = function_of,
    .list = list,
    .try_opening = try_opening,
    .install_copies = install_copies,
    .close = close_device,
    .allocate_pinned = allocate_pinned,
    .free_pinned = free_pinned,
    .buffers_are_handles = true,
    .compile = compile,
    .load = load,
    .unload = unload,
    .find_kernel = find_kernel,
    .drop_kernel = drop_kernel,
    .check_arguments = check_arguments,
    .queue = queue,
    .launch = launch,
    .write = write_bytes,
    .read = read_bytes,
    .copy = copy_bytes,
    .mark = mark,
    .flush = flush,
    .between = between,
    .drop_mark = drop_mark,
};
