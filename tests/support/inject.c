/* A library for LD_PRELOAD that makes calls fail.
 *
 *   INJECT="KIND FIRST LAST"   fails those calls of that kind, counted from 1
 *   INJECT_LOG=FILE            gets a line for each call: its kind, and " failed" if it was made to
 *
 * Calls on files count only in and below the working directory. */
#include "config.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <starpu.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#define EXPORT __attribute__((visibility("default")))
#define REAL(name) ((__typeof__(name) *)dlsym(RTLD_NEXT, #name))

static char chosen[32], folder[PATH_MAX];
static unsigned first, last;
static atomic_uint calls;
static int log_file = -1;

__attribute__((constructor)) static void start(void)
{
    const char *wish = getenv("INJECT"), *log = getenv("INJECT_LOG");

    /* NOLINTNEXTLINE(cert-err34-c): the tests write it */
    if (!getcwd(folder, sizeof folder) || (wish && sscanf(wish, "%31s %u %u", chosen, &first, &last) != 3))
        abort();
    if (log)
        log_file = (int)syscall(SYS_openat, AT_FDCWD, log, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0600);
    /* PoCL starts a linker. */
    unsetenv("LD_PRELOAD");
}

static bool fails(const char *kind)
{
    unsigned number = strcmp(kind, chosen) ? 0 : ++calls;
    bool failing = number && number >= first && number <= last;
    char line[64];

    if (log_file >= 0)
        syscall(SYS_write, log_file, line, snprintf(line, sizeof line, "%s%s\n", kind, failing ? " failed" : ""));
    return failing;
}

static bool path_fails(const char *kind, const char *path, int reason)
{
    size_t length = strlen(folder);
    bool here = *path != '/' || (length && !strncmp(path, folder, length) && (path[length] == '/' || !path[length]));

    if (!here || !fails(kind))
        return false;
    errno = reason;
    return true;
}

static bool file_fails(const char *kind, int file, int reason)
{
    char link[32], path[PATH_MAX] = "";

    snprintf(link, sizeof link, "/proc/self/fd/%d", file);
    return readlink(link, path, sizeof path - 1) > 0 && *path == '/' && path_fails(kind, path, reason);
}

#define ON_FILE(type, name, kind, reason, parameters, ...)                                                             \
    EXPORT type name parameters                                                                                        \
    {                                                                                                                  \
        return file_fails(kind, file, reason) ? -1 : REAL(name)(__VA_ARGS__);                                          \
    }

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name) */
ON_FILE(ssize_t, read, "read", EIO, (int file, void *to, size_t size), file, to, size)
ON_FILE(ssize_t, pread, "read", EIO, (int file, void *to, size_t size, off_t at), file, to, size, at)
ON_FILE(ssize_t, pread64, "read", EIO, (int file, void *to, size_t size, off_t at), file, to, size, at)
ON_FILE(ssize_t, write, "write", ENOSPC, (int file, const void *from, size_t size), file, from, size)
ON_FILE(ssize_t, pwrite, "write", ENOSPC, (int file, const void *from, size_t size, off_t at), file, from, size, at)
ON_FILE(ssize_t, pwrite64, "write", ENOSPC, (int file, const void *from, size_t size, off_t at), file, from, size, at)
ON_FILE(int, ftruncate, "write", ENOSPC, (int file, off_t size), file, size)
ON_FILE(int, ftruncate64, "write", ENOSPC, (int file, off_t size), file, size)
ON_FILE(int, fsync, "sync", EIO, (int file), file)
ON_FILE(int, fdatasync, "sync", EIO, (int file), file)

static bool is_written(int file)
{
    return (fcntl(file, F_GETFL) & O_ACCMODE) != O_RDONLY;
}

/* As on NFS, where it is the first to tell of a full disk. The file is closed all the same. */
EXPORT int close(int file)
{
    bool failing = is_written(file) && file_fails("close", file, ENOSPC);
    int status = REAL(close)(file);

    if (failing)
        errno = ENOSPC;
    return failing ? -1 : status;
}

/* The C library's own calls can't be reached, and this is where a buffered write is seen to fail. */
EXPORT int fclose(FILE *stream)
{
    bool failing = is_written(fileno(stream)) && file_fails("write", fileno(stream), ENOSPC);
    int status = REAL(fclose)(stream);

    if (failing)
        errno = ENOSPC;
    return failing ? EOF : status;
}

#define OPEN(name)                                                                                                     \
    EXPORT int name(const char *path, int flags, ...)                                                                  \
    {                                                                                                                  \
        va_list rest;                                                                                                  \
        va_start(rest, flags);                                                                                         \
        mode_t mode = flags & O_CREAT || (flags & O_TMPFILE) == O_TMPFILE ? va_arg(rest, mode_t) : 0;                  \
        va_end(rest);                                                                                                  \
        return path_fails("open", path, EMFILE) ? -1 : REAL(name)(path, flags, mode);                                  \
    }

OPEN(open)
OPEN(open64)

EXPORT int rename(const char *from, const char *to)
{
    return path_fails("rename", to, EIO) ? -1 : REAL(rename)(from, to);
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */

EXPORT uintptr_t starpu_malloc_on_node_flags(unsigned node, size_t size, int flags)
{
    return fails(node == STARPU_MAIN_RAM ? "host_memory" : "device_memory")
               ? 0
               : REAL(starpu_malloc_on_node_flags)(node, size, flags);
}

#ifdef HAVE_OPENCL
EXPORT cl_int clBuildProgram(cl_program program, cl_uint count, const cl_device_id *devices, const char *options,
                             void(CL_CALLBACK *notify)(cl_program, void *), void *data)
{
    if (fails("slow_compile"))
        usleep(300000);
    return fails("compile") ? CL_OUT_OF_RESOURCES
                            : REAL(clBuildProgram)(program, count, devices, options, notify, data);
}

EXPORT cl_kernel clCreateKernel(cl_program program, const char *name, cl_int *status)
{
    if (!fails("kernel"))
        return REAL(clCreateKernel)(program, name, status);
    *status = CL_OUT_OF_RESOURCES;
    return NULL;
}

EXPORT cl_int clEnqueueNDRangeKernel(cl_command_queue queue, cl_kernel kernel, cl_uint rank, const size_t *offset,
                                     const size_t *threads, const size_t *team, cl_uint count, const cl_event *after,
                                     cl_event *event)
{
    if (fails("slow_launch"))
        usleep(2000000);
    return fails("launch")
               ? CL_OUT_OF_RESOURCES
               : REAL(clEnqueueNDRangeKernel)(queue, kernel, rank, offset, threads, team, count, after, event);
}

EXPORT cl_int clEnqueueWriteBuffer(cl_command_queue queue, cl_mem buffer, cl_bool blocking, size_t offset, size_t size,
                                   const void *from, cl_uint count, const cl_event *after, cl_event *event)
{
    return fails("device_write")
               ? CL_OUT_OF_RESOURCES
               : REAL(clEnqueueWriteBuffer)(queue, buffer, blocking, offset, size, from, count, after, event);
}

EXPORT cl_int clEnqueueReadBuffer(cl_command_queue queue, cl_mem buffer, cl_bool blocking, size_t offset, size_t size,
                                  void *to, cl_uint count, const cl_event *after, cl_event *event)
{
    return fails("device_read")
               ? CL_OUT_OF_RESOURCES
               : REAL(clEnqueueReadBuffer)(queue, buffer, blocking, offset, size, to, count, after, event);
}

/* StarPU polls a marker to learn that a task has ended. A driver tells of a fault after a launch in two ways: the
 * call fails, or the marker's status is an error. From then on no task ends, or with stuck_copy no copy. */
EXPORT cl_int clGetEventInfo(cl_event event, cl_event_info name, size_t size, void *value, size_t *used)
{
    cl_int status = REAL(clGetEventInfo)(event, name, size, value, used);
    cl_command_type type = 0;

    if (name != CL_EVENT_COMMAND_EXECUTION_STATUS || *(cl_int *)value != CL_COMPLETE)
        return status;
    REAL(clGetEventInfo)(event, CL_EVENT_COMMAND_TYPE, sizeof type, &type, NULL);

    const char *kind = type == CL_COMMAND_MARKER ? "fault_in_status" : "stuck_copy";
    if ((!strcmp(chosen, kind) && calls >= first) || fails(kind))
        *(cl_int *)value = type == CL_COMMAND_MARKER ? CL_OUT_OF_RESOURCES : CL_RUNNING;
    return type == CL_COMMAND_MARKER && fails("fault_in_call") ? CL_OUT_OF_RESOURCES : status;
}
#endif
