/* The CUDA back end: its devices, its modules, and the copies of tables. */
#include "backend/backend.h"

#include <sys/mman.h>
#include <unistd.h>

#include "backend/cuda/driver.h"
#include "backend/cuda/nvrtc.h"
#include "backend/cuda/streams.h"
#include "backend/kernels/status.h"

enum {
    HUGE_PAGE = 2 << 20
};

/* StarPU counts the memory that is pinned here, and does no more. */
static const int pinned_flags = STARPU_MALLOC_COUNT | STARPU_MALLOC_NORECLAIM;

static void explain_absence(cudaError_t status, vsp_error **why)
{
    const char *visible = g_getenv("CUDA_VISIBLE_DEVICES");
    int version = 0;

    /* The runtime has one error for an old driver and for none, whose version is 0. */
    cudaDriverGetVersion(&version);
    if (status == cudaErrorInsufficientDriver && !version)
        vsp_error_set(why, VSP_ERROR_DEVICE,
                      "no NVIDIA driver is installed. If this machine has a GPU, install its driver, or give the "
                      "container or the batch job that GPU.");
    else if (status == cudaErrorInsufficientDriver)
        vsp_error_set(
            why, VSP_ERROR_DEVICE,
            "the NVIDIA driver is too old: it has CUDA %d.%d, and this Vesper needs %d. Update the driver, or "
            "build Vesper with a toolkit of version %d.",
            version / 1000, version % 1000 / 10, CUDART_VERSION / 1000, version / 1000);
    else if ((!status || status == cudaErrorNoDevice) && visible)
        vsp_error_set(why, VSP_ERROR_DEVICE,
                      "CUDA_VISIBLE_DEVICES is \"%s\", which leaves no GPU. Unset it, or ask the batch system for one.",
                      visible);
    else if (!status || status == cudaErrorNoDevice)
        vsp_error_set(why, VSP_ERROR_DEVICE, "the NVIDIA driver finds no GPU. See what nvidia-smi says.");
    else
        vsp_error_set(why, VSP_ERROR_DEVICE, "CUDA can't start: %s. See what nvidia-smi says.",
                      cudaGetErrorString(status));
}

static void list(bool with_cpus G_GNUC_UNUSED, GArray *found, vsp_error **why)
{
    struct cudaDeviceProp facts;
    int count = 0;
    cudaError_t status = cudaGetDeviceCount(&count);

    for (int id = 0; !status && id < MIN(count, STARPU_MAXCUDADEVS); id++) {
        if ((status = cudaGetDeviceProperties(&facts, id)))
            break;

        device_identity one = {g_intern_string(facts.name),
                               id,
                               NULL,
                               true,
                               true,
                               .pci_domain = (uint32_t)facts.pciDomainID,
                               (uint32_t)facts.pciBusID,
                               (uint32_t)facts.pciDeviceID};
        memcpy(one.uuid, facts.uuid.bytes, sizeof one.uuid);
        g_array_append_val(found, one);
    }
    if (status || !count)
        explain_absence(status, why);
    if (status || !count || !cuda_load_driver(why))
        g_array_set_size(found, 0);
}

/* Makes the device's primary context, which StarPU's worker uses, current on this thread too. */
static cudaError_t enter(int id)
{
    cudaError_t status = cudaSetDevice(id);

    return status ? status : cudaFree(NULL);
}

static bool try_opening(const device_identity *which, vsp_error **error)
{
    /* StarPU measures the bus with 32 MiB, and takes memory in blocks of that size. */
    const size_t least_free = 64 << 20;
    g_auto(kept_context) callers = context_keep();
    size_t available = 0, total = 0;
    cudaError_t status = enter(which->index);

    status = status ? status : cudaMemGetInfo(&available, &total);
    if (!status && available >= least_free)
        return true;
    /* This clears the error, which the program's next cudaGetLastError() would otherwise get. */
    cudaGetLastError();
    return vsp_error_set(error, VSP_ERROR_DEVICE, "GPU %d can't be opened: %s. nvidia-smi shows who is using it.",
                         which->index, status ? cudaGetErrorString(status) : "its memory is nearly all taken");
}

typedef struct {
    unsigned from, to;
    cudaStream_t stream;
} transfer;

static int copy_range(const replica *from, size_t from_offset, const replica *to, size_t to_offset, size_t size,
                      void *data)
{
    const transfer *way = data;
    enum cudaMemcpyKind kind = starpu_node_get_kind(way->from) == STARPU_CPU_RAM ? cudaMemcpyHostToDevice
                               : starpu_node_get_kind(way->to) == STARPU_CPU_RAM ? cudaMemcpyDeviceToHost
                                                                                 : cudaMemcpyDeviceToDevice;

    return starpu_cuda_copy_async_sync(replica_at(from, from_offset), way->from, replica_at(to, to_offset), way->to,
                                       size, way->stream, kind);
}

static bool watch(void *traced, void *data)
{
    return cudaLaunchHostFunc(((const transfer *)data)->stream, replica_arrived, traced) == cudaSuccess;
}

static int copy_table(void *from, unsigned from_node, void *to, unsigned to_node, cudaStream_t stream)
{
    return replica_copy(from, from_node, to, to_node, copy_range, watch, &(transfer){from_node, to_node, stream});
}

/* StarPU's general way of copying does the same, but hides the stream, in which a trace sees a transfer end. */
static void install_copies(struct starpu_data_copy_methods *methods)
{
    methods->ram_to_cuda_async = methods->cuda_to_ram_async = methods->cuda_to_cuda_async = copy_table;
}

static bool open_device(device *self, vsp_error **error)
{
    const struct cudaDeviceProp *facts =
        starpu_cuda_get_device_properties((unsigned)starpu_worker_get_by_devid(STARPU_CUDA_WORKER, self->id));
    g_autoptr(vsp_error) problem = NULL;

    if (!cuda_load_driver(error))
        return false;
    self->model = g_strdup(facts->name);
    self->capability = (uint32_t)(10 * facts->major + facts->minor);

    g_autofree char *architecture = nvrtc_choose_architecture(self->capability, &problem);
    self->no_compiler = problem ? g_strdup(vsp_error_message(problem)) : NULL;
    self->compiler = g_strjoin(" ", problem ? "none" : architecture, "NVRTC", problem ? "none" : nvrtc_version(NULL),
                               NVRTC_ROUNDING, self->model, NULL);
    /* StarPU has cut this down to its budget. */
    self->memory = self->largest_buffer = facts->totalGlobalMem;
    self->has_double = true;
    self->team = VSP_I_LARGEST_TEAM;
    self->most_teams = (uint32_t)(facts->multiProcessorCount * facts->maxThreadsPerMultiProcessor) / self->team;

    g_auto(kept_context) callers = context_keep();
    return cuda_check(enter(self->id), "cudaSetDevice", error) && streams_open(self, error);
}

static void close_device(device *self)
{
    g_auto(kept_context) callers = context_keep();

    enter(self->id);
    if (self->own)
        streams_close(self);
}

/* Pinning costs by the page, so huge pages are far quicker than cudaHostAlloc(). They are touched first, which keeps
 * the system's clearing of them outside the driver's locks. */
static slab allocate_pinned(const device *self, size_t size)
{
    const size_t rounded = ROUND_UP(size, HUGE_PAGE), page = (size_t)getpagesize();
    const uintptr_t whole = starpu_malloc_on_node_flags(STARPU_MAIN_RAM, rounded + HUGE_PAGE, pinned_flags);
    /* NOLINTNEXTLINE(performance-no-int-to-ptr): that is how StarPU returns memory */
    const slab made = {(char *)ROUND_UP(whole, HUGE_PAGE), rounded, (void *)whole};

    if (!whole)
        return (slab){0};
    madvise(made.address, made.size, MADV_HUGEPAGE);
    for (size_t at = 0; at < made.size; at += page)
        made.address[at] = 0;
    if (!enter(self->id) && !cudaHostRegister(made.address, made.size, cudaHostRegisterPortable))
        return made;
    cudaGetLastError();
    starpu_free_on_node_flags(STARPU_MAIN_RAM, whole, rounded + HUGE_PAGE, pinned_flags);
    return (slab){0};
}

static void free_pinned(const device *self, slab unused)
{
    if (!enter(self->id))
        cudaHostUnregister(unused.address);
    starpu_free_on_node_flags(STARPU_MAIN_RAM, (uintptr_t)unused.handle, unused.size + HUGE_PAGE, pinned_flags);
}

static bool is_busy(const device *self)
{
    g_auto(kept_context) callers = context_keep();

    return !cudaSetDevice(self->id) && streams_are_busy(self);
}

static GBytes *compile(const device *self, const char *source, vsp_error **error)
{
    g_autofree char *architecture = g_strndup(self->compiler, strcspn(self->compiler, " "));

    if (!self->no_compiler)
        return nvrtc_compile(source, architecture, error);
    vsp_error_set(error, VSP_ERROR_DEVICE, "%s", self->no_compiler);
    return NULL;
}

static void *load(const device *self, GBytes *binary, vsp_error **error)
{
    g_auto(kept_context) callers = context_keep();
    CUmodule module = NULL;
    bool loaded = cuda_check(enter(self->id), "cudaSetDevice", error) &&
                  cuda_check_driver(cuda_driver.cuModuleLoadData(&module, g_bytes_get_data(binary, NULL)),
                                    "cuModuleLoadData", error);

    return loaded ? module : NULL;
}

static void unload(const device *self, void *module)
{
    g_auto(kept_context) callers = context_keep();

    if (!enter(self->id))
        cuda_driver.cuModuleUnload(module);
}

static void *find_kernel(const device *self G_GNUC_UNUSED, void *module, const char *name, uint32_t *largest_team,
                         vsp_error **error)
{
    CUfunction function = NULL;
    int size = 1;

    if (!cuda_check_driver(cuda_driver.cuModuleGetFunction(&function, module, name), "cuModuleGetFunction", error) ||
        !cuda_check_driver(cuda_driver.cuFuncGetAttribute(&size, CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK, function),
                           "cuFuncGetAttribute", error))
        return NULL;
    *largest_team = (uint32_t)size;
    return function;
}

/* The driver would read as many values as the kernel takes, and as many bytes of each. */
static bool check_arguments(void *kernel, const launch_argument *arguments, size_t count, vsp_error **error)
{
    size_t wanted = 0, given = 0, offset, size;

    if (!cuda_driver.cuFuncGetParamInfo)
        return true;
    for (size_t i = 0; i < count; i++) {
        if (arguments[i].value && !cuda_driver.cuFuncGetParamInfo(kernel, given++, &offset, &size) &&
            size != arguments[i].size)
            return vsp_error_set(error, VSP_ERROR_USAGE, "argument %zu: it takes %zu bytes, not %zu.", i + 1, size,
                                 arguments[i].size);
    }
    while (!cuda_driver.cuFuncGetParamInfo(kernel, wanted, &offset, &size))
        wanted++;
    return wanted == given || vsp_error_set(error, VSP_ERROR_USAGE, "it takes %zu arguments, not %zu.", wanted, given);
}

static codelet_function function_of(const struct starpu_codelet *codelet)
{
    return !codelet->where || codelet->where & STARPU_CUDA ? codelet->cuda_funcs[0] : NULL;
}

const backend cuda_backend = {
    .workers = STARPU_CUDA_WORKER,
    .open = open_device,
    .function_of = function_of,
    .list = list,
    .try_opening = try_opening,
    .install_copies = install_copies,
    .close = close_device,
    .allocate_pinned = allocate_pinned,
    .free_pinned = free_pinned,
    .is_busy = is_busy,
    .compile = compile,
    .load = load,
    .unload = unload,
    .find_kernel = find_kernel,
    .check_arguments = check_arguments,
    .queue = streams_for_native_code,
    .join_queues = streams_join,
    .record = streams_record,
    .launch = streams_launch,
    .write = streams_write,
    .read = streams_read,
    .copy = streams_copy,
    .mark = streams_mark,
    .flush = streams_flush,
    .between = streams_between,
    .drop_mark = streams_drop_mark,
};
