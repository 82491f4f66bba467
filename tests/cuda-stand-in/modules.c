/* Modules, their functions, and launches. */
#include "launches.h"

#include <dlfcn.h>
#include <link.h>
#include <sys/mman.h>
#include <unistd.h>

#include "image.h"

enum {
    ARGUMENT_ALIGNMENT = 16
};

/* Guide, "Binary Compatibility" and "PTX Compatibility": a cubin runs on its own major version from its minor one up,
 * and PTX on anything later. Driver, cuModuleLoadData: PTX must end with a NUL. */
static cudaError_t check_image(GKeyFile *facts, const char *end)
{
    g_autofree char *architecture = g_key_file_get_string(facts, IMAGE_GROUP, "architecture", NULL);
    g_autofree char *stamp = g_key_file_get_string(facts, IMAGE_GROUP, "stamp", NULL);

    if (!architecture || g_strcmp0(stamp, IMAGE_STAMP))
        return cudaErrorInvalidKernelImage;

    bool is_ptx = g_str_has_prefix(architecture, "compute_");
    unsigned wanted = (unsigned)g_ascii_strtoull(strchr(architecture, '_') + 1, NULL, 10), has = gpu_capability();
    if (is_ptx && *end)
        return mistake(cudaErrorInvalidKernelImage, "cuModuleLoadData was given PTX that doesn't end with a NUL.");
    count(is_ptx ? "modules from PTX" : "modules from cubins");
    return wanted <= has && (is_ptx || wanted / 10 == has / 10) ? cudaSuccess : cudaErrorNoKernelImageForDevice;
}

static int find_segments(struct dl_phdr_info *library, size_t size G_GNUC_UNUSED, void *data)
{
    module *self = data;

    if (library->dlpi_addr != self->image.first)
        return 0;
    for (const ElfW(Phdr) *one = library->dlpi_phdr; one < library->dlpi_phdr + library->dlpi_phnum; one++) {
        if (one->p_type == PT_LOAD)
            self->image.end = MAX(self->image.end, library->dlpi_addr + one->p_vaddr + one->p_memsz);
        if (one->p_type == PT_TLS)
            self->tls_size = one->p_memsz;
    }
    self->tls_id = library->dlpi_tls_modid;
    return 1;
}

/* Each load is a copy with variables of its own. The file stays open, or the next would get the same name. A
 * debugger would take /proc/self for its own. */
static void open_library(module *self)
{
    g_autofree char *text = g_key_file_get_string(self->facts, IMAGE_GROUP, "code", NULL);
    size_t size = 0;
    const guchar *code = g_base64_decode_inplace(text, &size);
    struct link_map *loaded = NULL;

    self->file = memfd_create("kernels", MFD_CLOEXEC);

    g_autofree char *path = g_strdup_printf("/proc/%d/fd/%d", getpid(), self->file);
    if (write(self->file, code, size) != (ssize_t)size || !(self->library = dlopen(path, RTLD_NOW | RTLD_LOCAL)))
        g_error("the CUDA stand-in can't load a module: %s.", dlerror() ?: g_strerror(errno));
    dlinfo(self->library, RTLD_DI_LINKMAP, (void *)&loaded);
    self->image.first = loaded->l_addr;
    dl_iterate_phdr(find_segments, self);
    self->dynamic_shared = dlsym(self->library, "stand_in_dynamic_shared");
}

static cudaError_t load(CUmodule *handle, const char *image)
{
    g_autoptr(GKeyFile) facts = g_key_file_new();
    char *rest = NULL;

    if (!image || strncmp(image, IMAGE_HEAD, strlen(IMAGE_HEAD)) != 0)
        return cudaErrorInvalidKernelImage;

    size_t size = g_ascii_strtoull(image + strlen(IMAGE_HEAD), &rest, 10);
    cudaError_t status = g_key_file_load_from_data(facts, rest + 1, size, 0, NULL) ? check_image(facts, rest + 1 + size)
                                                                                   : cudaErrorInvalidKernelImage;
    if (status)
        return status;

    module *self = g_new(module, 1);
    *self = (module){current_owner(), .facts = g_steal_pointer(&facts),
                     .functions = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL)};
    open_library(self);
    *handle = handle_new(HANDLE_MODULE, self);
    return cudaSuccess;
}

CUresult cuModuleLoadData(CUmodule *handle, const void *image)
{
    return DRIVER_CALL(NEEDS_CURRENT_CONTEXT, load(handle, image));
}

static cudaError_t find_module(CUmodule handle, module **found)
{
    *found = handle_find(HANDLE_MODULE, handle);
    if (!*found || !owner_lives((*found)->owner))
        return cudaErrorInvalidResourceHandle;
    if ((*found)->owner.gpu != current_gpu())
        return mistake(cudaErrorInvalidResourceHandle, "%s was given a module of GPU %d while GPU %d was current.",
                       call_name(), (*found)->owner.gpu->number, current_gpu()->number);
    return cudaSuccess;
}

/* Driver, cuModuleUnload, promises no wait for the module's kernels. */
static cudaError_t unload(module *self, CUmodule handle)
{
    GHashTableIter each;
    void *found;

    for (unsigned i = 0; i < MOST_STREAMS; i++) {
        if (!progress_has(&host_knows, (position){i, self->launched.of[i]}))
            return mistake(cudaErrorUnknown, "a module was unloaded while one of its kernels may still run.");
    }
    for (g_hash_table_iter_init(&each, self->functions); g_hash_table_iter_next(&each, NULL, &found);) {
        g_free(handle_find(HANDLE_FUNCTION, found));
        handle_drop(HANDLE_FUNCTION, found);
    }
    handle_drop(HANDLE_MODULE, handle);
    g_hash_table_unref(self->functions);
    g_key_file_unref(self->facts);
    dlclose(self->library);
    close(self->file);
    g_free(self);
    return cudaSuccess;
}

CUresult cuModuleUnload(CUmodule handle)
{
    module *self = NULL;

    return DRIVER_CALL(NEEDS_CURRENT_CONTEXT, find_module(handle, &self) ?: unload(self, handle));
}

/* Guide, "Hardware Multithreading": registers are given to whole warps, 256 at a time, in four parts of the file. */
static unsigned threads_with(unsigned registers)
{
    unsigned per_warp = (MAX(registers, 1) * WARP_SIZE + 255) / 256 * 256;

    return MIN(REGISTERS_PER_BLOCK / per_warp / 4 * 4 * WARP_SIZE, MOST_THREADS);
}

static cudaError_t get_function(CUfunction *handle, module *from, const char *name)
{
    g_autofree char *symbol = g_strconcat("stand_in_kernel_", name, NULL), *title = g_strconcat("kernel ", name, NULL);
    function found = {from, g_intern_string(title), dlsym(from->library, symbol)};

    if (!found.code)
        return cudaErrorSymbolNotFound;
    found.most_threads = threads_with((unsigned)g_key_file_get_integer(from->facts, title, "registers", NULL));
    found.static_shared = (unsigned)g_key_file_get_integer(from->facts, title, "shared", NULL);
    found.most_dynamic_shared = USUAL_SHARED_BYTES - found.static_shared;
    if (!g_hash_table_contains(from->functions, name))
        g_hash_table_insert(from->functions, g_strdup(name),
                            handle_new(HANDLE_FUNCTION, g_memdup2(&found, sizeof found)));
    *handle = g_hash_table_lookup(from->functions, name);
    return cudaSuccess;
}

CUresult cuModuleGetFunction(CUfunction *handle, CUmodule from, const char *name)
{
    module *self = NULL;

    return DRIVER_CALL(NEEDS_CURRENT_CONTEXT, find_module(from, &self) ?: get_function(handle, self, name));
}

static cudaError_t find_function(CUfunction handle, function **found)
{
    *found = handle_find(HANDLE_FUNCTION, handle);
    return *found && owner_lives((*found)->module->owner) ? cudaSuccess : cudaErrorInvalidResourceHandle;
}

static cudaError_t get_attribute(int *value, CUfunction_attribute attribute, const function *of)
{
    if (attribute == CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK)
        *value = (int)of->most_threads;
    else if (attribute == CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES)
        *value = (int)of->static_shared;
    else if (attribute == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES)
        *value = (int)of->most_dynamic_shared;
    else
        return mistake(cudaErrorNotSupported, "the stand-in lacks the function attribute %d.", attribute);
    return cudaSuccess;
}

CUresult cuFuncGetAttribute(int *value, CUfunction_attribute attribute, CUfunction handle)
{
    function *self = NULL;

    return DRIVER_CALL(NEEDS_CURRENT_CONTEXT, find_function(handle, &self) ?: get_attribute(value, attribute, self));
}

/* Guide, "Compute Capability 9.0": more than 48 KiB must be dynamic, and asked for. */
static cudaError_t set_attribute(function *of, CUfunction_attribute attribute, int value)
{
    if (attribute != CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES)
        return mistake(cudaErrorNotSupported, "the stand-in lacks the function attribute %d.", attribute);
    if (value < 0 || (unsigned)value + of->static_shared > MOST_SHARED_BYTES)
        return cudaErrorInvalidValue;
    of->most_dynamic_shared = (unsigned)value;
    return cudaSuccess;
}

CUresult cuFuncSetAttribute(CUfunction handle, CUfunction_attribute attribute, int value)
{
    function *self = NULL;

    return DRIVER_CALL(NEEDS_CURRENT_CONTEXT, find_function(handle, &self) ?: set_attribute(self, attribute, value));
}

/* Where an argument starts among all of them, which for the one after the last is their size. */
static size_t argument_offset(const stand_in_kernel *code, size_t index)
{
    size_t offset = 0;

    for (size_t i = 0; i <= index && i < code->count; i++)
        offset = (offset + code->alignments[i] - 1) / code->alignments[i] * code->alignments[i] +
                 (i < index ? code->sizes[i] : 0);
    return offset;
}

static cudaError_t describe_argument(const function *of, size_t index, size_t *offset, size_t *size)
{
    if (index >= of->code->count)
        return cudaErrorInvalidValue;
    *offset = argument_offset(of->code, index);
    if (size)
        *size = of->code->sizes[index];
    return cudaSuccess;
}

EXPORT CUresult cuFuncGetParamInfo(CUfunction handle, size_t index, size_t *offset, size_t *size)
{
    function *self = NULL;

    return DRIVER_CALL(NEEDS_CURRENT_CONTEXT,
                       find_function(handle, &self) ?: describe_argument(self, index, offset, size));
}

static cudaError_t check_limits(const launch *self)
{
    stand_in_index blocks = self->blocks, threads = self->threads;
    uint64_t thread_count = (uint64_t)MIN(threads.x, 1U << 20) * MIN(threads.y, 1U << 20) * MIN(threads.z, 1U << 20);
    const function *code = self->function;

    if (!blocks.x || !blocks.y || !blocks.z || blocks.x > INT32_MAX ||
        MAX(blocks.y, blocks.z) > MOST_BLOCKS_IN_Y_OR_Z || !thread_count || thread_count > MOST_THREADS ||
        threads.z > MOST_THREADS_IN_Z || self->dynamic_shared > code->most_dynamic_shared ||
        argument_offset(code->code, code->code->count) > MOST_ARGUMENT_BYTES)
        return cudaErrorInvalidValue;
    return thread_count > code->most_threads ? cudaErrorLaunchOutOfResources : cudaSuccess;
}

/* Guide, "Error Checking": a kernel's fault shows in a later call, and in every call after that. */
static void run_kernel(operation *base)
{
    const launch *self = (launch *)base;
    cudaError_t fault = (cudaError_t)stand_in_inject("kernels", cudaErrorIllegalAddress);

    g_mutex_unlock(&big_lock);
    g_mutex_lock(&base->gpu->running);
    if (setting("LATENCY", 0))
        g_usleep(setting("LATENCY", 0));
    accesses_begin(self);
    fault = fault ?: grid_run(self);

    g_autoptr(GArray) touched = accesses_end();
    g_mutex_unlock(&base->gpu->running);
    g_mutex_lock(&big_lock);
    base->gpu->fault = base->gpu->fault ?: fault;
    for (const extent *one = (extent *)touched->data; one < (extent *)touched->data + touched->len; one++) {
        if (one->is_written && !is_device_pointer(one->first))
            hazards_leave_host(*one);
    }
    hazards_add(base, (extent *)touched->data, touched->len);
}

static size_t slot_size(size_t size)
{
    return (size + ARGUMENT_ALIGNMENT - 1) / ARGUMENT_ALIGNMENT * ARGUMENT_ALIGNMENT;
}

/* Driver, cuLaunchKernel: the values are copied at the call. The kernel gets device pointers that it can follow. */
static launch *bind(const launch *model, void *const *values)
{
    const stand_in_kernel *code = model->function->code;
    size_t head = slot_size(sizeof(launch) + code->count * sizeof(void *)), size = head;

    for (unsigned i = 0; i < code->count; i++)
        size += slot_size(code->sizes[i]);

    launch *self = memcpy(g_malloc(size), model, sizeof *model);
    char *room = (char *)self + head;
    for (unsigned i = 0; i < code->count; room += slot_size(code->sizes[i++])) {
        void **words = self->arguments[i] = memcpy(room, values[i], code->sizes[i]);
        for (size_t k = 0; code->alignments[i] >= sizeof(void *) && k < code->sizes[i] / sizeof(void *); k++)
            words[k] = backing_of((uintptr_t)words[k]);
    }
    return self;
}

cudaError_t launch_bind(const CUDA_KERNEL_NODE_PARAMS *how, launch **made)
{
    function *code = NULL;
    cudaError_t status = find_function(how->func, &code);

    if (status)
        return status;
    if (how->extra)
        return mistake(cudaErrorNotSupported, "the stand-in lacks a launch's `extra`.");
    if (code->module->owner.gpu != current_gpu())
        return mistake(cudaErrorInvalidResourceHandle, "%s of GPU %d was launched while GPU %d was current.",
                       code->name, code->module->owner.gpu->number, current_gpu()->number);

    const launch model = {{code->name, run_kernel},
                          code,
                          {how->gridDimX, how->gridDimY, how->gridDimZ},
                          {how->blockDimX, how->blockDimY, how->blockDimZ},
                          how->sharedMemBytes};
    status = code->code->count && !how->kernelParams ? cudaErrorInvalidValue : check_limits(&model);
    *made = status ? NULL : bind(&model, how->kernelParams);
    return status;
}

launch *launch_copy(const launch *original)
{
    return bind(original, original->arguments);
}

/* Guide, "Stream and Event Behavior": a launch fails in a stream that is not of the current device. */
cudaError_t launch_push(launch *self, stream *queue)
{
    /* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): mistake() never returns success */
    const function *code = self->function;

    if (stream_gpu(queue) != code->module->owner.gpu) {
        g_free(self);
        return mistake(cudaErrorInvalidResourceHandle,
                       "%s of GPU %d was launched in a stream of GPU %d while GPU %d was current.", code->name,
                       code->module->owner.gpu->number, stream_gpu(queue)->number, current_gpu()->number);
    }
    if (self->threads.x * self->threads.y * self->threads.z < WARP_SIZE)
        count("launches with blocks of less than a warp");
    stream_push(queue, &self->base);
    code->module->launched.of[self->base.at.stream] = self->base.at.number;
    return cudaSuccess;
}

CUresult cuLaunchKernel(CUfunction handle, unsigned blocks_x, unsigned blocks_y, unsigned blocks_z, unsigned threads_x,
                        unsigned threads_y, unsigned threads_z, unsigned dynamic_shared, CUstream stream_handle,
                        void **values, void **extra)
{
    const CUDA_KERNEL_NODE_PARAMS how = {handle,    blocks_x,  blocks_y,       blocks_z, threads_x,
                                         threads_y, threads_z, dynamic_shared, values,   extra};
    launch *bound = NULL;
    stream *queue = NULL;

    return DRIVER_CALL(NEEDS_CURRENT_CONTEXT,
                       stream_find(stream_handle, &queue) ?: launch_bind(&how, &bound) ?: launch_push(bound, queue));
}
