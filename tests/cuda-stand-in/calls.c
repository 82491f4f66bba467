/* What every call goes through: the lock, counts, injected failures, errors and the report of mistakes. */
#include "stand_in.h"

#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

GMutex big_lock;

static _Thread_local const char *current_call;
static _Thread_local cudaError_t last_error;
static _Thread_local bool in_host_function;

static GMutex counting;
static GHashTable *counts;
static pid_t counted_process;

uint64_t setting(const char *name, uint64_t usual)
{
    g_autofree char *variable = g_strconcat("CUDA_STAND_IN_", name, NULL);

    return g_getenv(variable) ? g_ascii_strtoull(g_getenv(variable), NULL, 10) : usual;
}

/* In one write, since processes share the file. */
static void append(const char *variable, const char *text)
{
    int file = g_getenv(variable) ? open(g_getenv(variable), O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0600) : -1;

    if (file < 0)
        return;
    if (write(file, text, strlen(text)) < 0)
        perror(variable);
    close(file);
}

static size_t count_and_tell(const char *name, size_t more)
{
    g_autoptr(GMutexLocker) held = g_mutex_locker_new(&counting);

    if (!counts) {
        counts = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
        counted_process = getpid();
    }

    size_t *known = g_hash_table_lookup(counts, name);
    if (!known)
        g_hash_table_insert(counts, g_strdup(name), known = g_new0(size_t, 1));
    return *known += more;
}

void count(const char *name)
{
    count_and_tell(name, 1);
}

void count_bytes(const char *name, size_t bytes)
{
    count_and_tell(name, bytes);
}

/* scripts/with-cuda-stand-in adds up the lines of all processes. */
__attribute__((destructor)) static void write_counts(void)
{
    GHashTableIter each;
    void *name, *number;

    if (counted_process != getpid())
        return;

    g_autoptr(GMutexLocker) held = g_mutex_locker_new(&counting);
    g_autoptr(GString) lines = g_string_new(NULL);
    for (g_hash_table_iter_init(&each, counts); g_hash_table_iter_next(&each, &name, &number);)
        g_string_append_printf(lines, "%s\t%zu\n", (const char *)name, *(size_t *)number);
    append("CUDA_STAND_IN_COUNTS", lines->str);
}

/* INJECT and INJECT_LOG are those of tests/support/inject.c. A fourth word may give the error's number. */
int stand_in_inject(const char *name, int usual_error)
{
    const char *wish = g_getenv("INJECT");
    size_t number = count_and_tell(name, 1), first = 0, last = 0;
    char chosen[64] = "";
    int error = usual_error;

    if (wish)
        sscanf(wish, "%63s %zu %zu %d", chosen, &first, &last, &error); /* NOLINT(cert-err34-c): the tests write it */

    bool failing = g_str_equal(name, chosen) && number >= first && number <= last;
    if (g_getenv("INJECT_LOG")) {
        g_autofree char *line = g_strconcat(name, failing ? " failed\n" : "\n", NULL);
        append("INJECT_LOG", line);
    }
    return failing ? error : 0;
}

cudaError_t mistake(cudaError_t status, const char *format, ...)
{
    va_list rest;

    va_start(rest, format);
    g_autofree char *text = g_strdup_vprintf(format, rest), *line = g_strdup_printf("CUDA stand-in: %s\n", text);
    va_end(rest);
    fputs(line, stderr);
    append("CUDA_STAND_IN_MISTAKES", line);
    return status;
}

const char *call_name(void)
{
    return current_call;
}

void call_forbid(bool forbidden)
{
    in_host_function = forbidden;
}

static cudaError_t likeliest_error(const char *name)
{
    if (strstr(name, "Malloc") || strstr(name, "Alloc") || strstr(name, "Create") || strstr(name, "Load"))
        return cudaErrorMemoryAllocation;
    return strstr(name, "Launch") ? cudaErrorLaunchOutOfResources : cudaErrorUnknown;
}

cudaError_t call_begin(const char *name, call_need need)
{
    cudaError_t injected = (cudaError_t)stand_in_inject(name, (int)likeliest_error(name));

    g_mutex_lock(&big_lock);
    current_call = name;
    /* Runtime, cudaLaunchHostFunc. */
    if (in_host_function)
        return mistake(cudaErrorNotPermitted, "%s was called in a host function, which must make no CUDA call.", name);
    return injected ?: devices_prepare(need);
}

/* Guide, "Error Checking": cudaErrorNotReady isn't kept as the last error. */
cudaError_t runtime_call_end(cudaError_t status)
{
    g_mutex_unlock(&big_lock);
    if (status && status != cudaErrorNotReady)
        last_error = status;
    return status;
}

/* The two interfaces give the errors that are used here the same numbers. */
CUresult driver_call_end(cudaError_t status)
{
    g_mutex_unlock(&big_lock);
    return (CUresult)status;
}

cudaError_t cudaPeekAtLastError(void)
{
    count(__func__);

    g_autoptr(GMutexLocker) held = g_mutex_locker_new(&big_lock);
    return last_error ?: current_gpu() ? current_gpu()->fault : cudaSuccess;
}

cudaError_t cudaGetLastError(void)
{
    count(__func__);

    g_autoptr(GMutexLocker) held = g_mutex_locker_new(&big_lock);
    cudaError_t status = last_error ?: current_gpu() ? current_gpu()->fault : cudaSuccess;
    last_error = cudaSuccess;
    return status;
}

const char *cudaGetErrorString(cudaError_t error)
{
    static const char *const texts[] = {
        [cudaSuccess] = "no error",
        [cudaErrorInvalidValue] = "invalid argument",
        [cudaErrorMemoryAllocation] = "out of memory",
        [cudaErrorInitializationError] = "initialization error",
        [cudaErrorInvalidMemcpyDirection] = "invalid copy direction for memcpy",
        [cudaErrorInsufficientDriver] = "CUDA driver version is insufficient for CUDA runtime version",
        [cudaErrorDevicesUnavailable] = "CUDA-capable device(s) is/are busy or unavailable",
        [cudaErrorNoDevice] = "no CUDA-capable device is detected",
        [cudaErrorInvalidDevice] = "invalid device ordinal",
        [cudaErrorInvalidKernelImage] = "device kernel image is invalid",
        [cudaErrorDeviceUninitialized] = "invalid device context",
        [cudaErrorNoKernelImageForDevice] = "no kernel image is available for execution on the device",
        [cudaErrorPeerAccessUnsupported] = "peer access is not supported between these two devices",
        [cudaErrorInvalidResourceHandle] = "invalid resource handle",
        [cudaErrorSymbolNotFound] = "named symbol not found",
        [cudaErrorNotReady] = "device not ready",
        [cudaErrorIllegalAddress] = "an illegal memory access was encountered",
        [cudaErrorLaunchOutOfResources] = "too many resources requested for launch",
        [cudaErrorHostMemoryAlreadyRegistered] = "part or all of the requested memory range is already mapped",
        [cudaErrorHostMemoryNotRegistered] = "pointer does not correspond to a registered memory region",
        [cudaErrorMisalignedAddress] = "misaligned address",
        [cudaErrorLaunchFailure] = "unspecified launch failure",
        [cudaErrorNotPermitted] = "operation not permitted",
        [cudaErrorNotSupported] = "operation not supported",
        [cudaErrorSystemDriverMismatch] = "system has unsupported display driver / cuda driver combination",
    };

    return (size_t)error < G_N_ELEMENTS(texts) && texts[error] ? texts[error] : "unknown error";
}

CUresult cuGetErrorString(CUresult error, const char **text)
{
    *text = cudaGetErrorString((cudaError_t)error);
    return CUDA_SUCCESS;
}

static GHashTable *handles[HANDLE_KINDS];

void *handle_new(handle_kind kind, void *object)
{
    /* The lowest numbers stand for default streams. */
    static uintptr_t last = 0x100;

    if (!handles[kind])
        handles[kind] = g_hash_table_new(NULL, NULL);
    g_hash_table_insert(handles[kind], AS_POINTER(++last), object);
    return AS_POINTER(last);
}

void *handle_find(handle_kind kind, const void *handle)
{
    static const char *const names[] = {"stream", "event",           "module",      "function",
                                        "graph",  "graph to launch", "graph's node"};
    void *found = handles[kind] ? g_hash_table_lookup(handles[kind], handle) : NULL;

    if (!found)
        mistake(0, "%s was given a %s that was never made, or has been destroyed.", current_call, names[kind]);
    return found;
}

void handle_drop(handle_kind kind, const void *handle)
{
    g_hash_table_remove(handles[kind], handle);
}

/* For absent.c, which can't include CUDA's prototypes. */
int refuse_call(const char *name, int status)
{
    cudaError_t earlier = call_begin(name, NEEDS_CONTEXT);

    if (status == cudaErrorNotSupported)
        mistake(0, "the stand-in lacks %s.", name);
    return runtime_call_end(earlier ?: (cudaError_t)status);
}
