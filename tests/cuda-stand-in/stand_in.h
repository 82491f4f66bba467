/* A stand-in for CUDA's runtime and driver, for tests on a machine without a GPU. It is stricter than a GPU: what
 * CUDA's documentation leaves undefined, or doesn't promise, is reported as a mistake. docs/cuda-stand-in.md has the
 * rules.
 *
 * Comments cite "Guide", the CUDA C++ Programming Guide, and "Runtime" and "Driver", the two API references, whose
 * text is also in cuda_runtime_api.h and cuda.h.
 *
 * One lock covers all that is declared here, unless a function says otherwise. */
#ifndef STAND_IN_H
#define STAND_IN_H

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

#pragma GCC visibility push(default)
#include <cuda.h>
#include <cuda_runtime_api.h>
#pragma GCC visibility pop

#define EXPORT __attribute__((visibility("default")))
/* For a pointer that CUDA's interface makes of a number. */
#define AS_POINTER(number) ((void *)(uintptr_t)(number)) /* NOLINT(performance-no-int-to-ptr) */

/* Guide, "Technical Specifications per Compute Capability", for 9.0. */
enum {
    MOST_THREADS = 1024,
    MOST_THREADS_IN_Z = 64,
    MOST_BLOCKS_IN_Y_OR_Z = 65535,
    THREADS_PER_MULTIPROCESSOR = 2048,
    REGISTERS_PER_BLOCK = 65536,
    USUAL_SHARED_BYTES = 48 * 1024,
    MOST_SHARED_BYTES = 227 * 1024,
    MOST_ARGUMENT_BYTES = 32764,
    WARP_SIZE = 32
};

enum {
    MOST_GPUS = 8,
    MOST_STREAMS = 256
};

/* calls.c: what every call goes through. */

extern GMutex big_lock;

/* What a call needs before it can start. Guide, "Initialization": only the calls that manage errors, versions and
 * devices do without a context. */
typedef enum {
    NEEDS_DRIVER,
    NEEDS_CONTEXT,        /* a runtime call opens one */
    NEEDS_CURRENT_CONTEXT /* a driver call doesn't */
} call_need;

/* Takes the lock. If it returns an error, the call ends with that. */
cudaError_t call_begin(const char *name, call_need need);
/* Gives up the lock. */
cudaError_t runtime_call_end(cudaError_t status);
CUresult driver_call_end(cudaError_t status);
/* `work` is evaluated under the lock, unless the call has failed already. */
#define RUNTIME_CALL(need, work) runtime_call_end(call_begin(__func__, need) ?: (work))
#define DRIVER_CALL(need, work) driver_call_end(call_begin(__func__, need) ?: (work))

/* The call that this thread is in. */
const char *call_name(void);
/* Marks this thread as inside a host function, or no longer. */
void call_forbid(bool forbidden);
/* These three need no lock. A count has the name of a call, or a phrase for something else that happened. */
void count(const char *name);
void count_bytes(const char *name, size_t bytes);
/* Counts, and returns the error that INJECT asks for, if any. */
EXPORT int stand_in_inject(const char *name, int usual_error);
/* Reports a mistake of the program, which fails the command however the program goes on. Returns `status`. */
cudaError_t mistake(cudaError_t status, const char *format, ...) G_GNUC_PRINTF(2, 3);
/* The number in CUDA_STAND_IN_<name>. */
uint64_t setting(const char *name, uint64_t usual);

/* A handle is a number that is never used again, so a stale one is always known for that. */
typedef enum {
    HANDLE_STREAM,
    HANDLE_EVENT,
    HANDLE_MODULE,
    HANDLE_FUNCTION,
    HANDLE_GRAPH,
    HANDLE_EXECUTABLE,
    HANDLE_NODE,
    HANDLE_KINDS
} handle_kind;
void *handle_new(handle_kind kind, void *object);
/* NULL, after reporting the mistake, if there is none. */
void *handle_find(handle_kind kind, const void *handle);
void handle_drop(handle_kind kind, const void *handle);

/* devices.c: GPUs, their primary contexts, and each thread's current one. */

typedef struct stream stream;

typedef struct {
    int number; /* among all the machine's, whatever CUDA_VISIBLE_DEVICES hides */
    bool is_open;
    unsigned resets;   /* an object that was made before the last one is gone */
    cudaError_t fault; /* sticky */
    size_t allocated;
    stream *default_stream;
    GMutex running; /* held, without the big lock, by the one kernel that runs */
} gpu;

typedef struct {
    gpu *gpu;
    unsigned resets;
} owner;

cudaError_t devices_prepare(call_need need);
gpu *current_gpu(void);
/* NULL if there is none with that index. */
gpu *visible_gpu(int index);
int gpu_index(const gpu *of);
owner current_owner(void);
/* Reports a mistake if the device has been reset since. */
bool owner_lives(owner of);
size_t gpu_free_bytes(const gpu *of);
unsigned gpu_capability(void);

/* streams.c: queues of operations, and the order among them. */

/* How many of each stream's operations are known to be complete: a vector clock. */
typedef struct {
    uint32_t of[MOST_STREAMS];
} progress;

/* An operation's place: its stream's slot, and its number there, from 1. */
typedef struct {
    unsigned stream;
    uint32_t number;
} position;

static inline bool progress_has(const progress *known, position at)
{
    return known->of[at.stream] >= at.number;
}

typedef struct {
    uintptr_t first, end;
    bool is_written;
} extent;

typedef struct operation operation;
struct operation {
    const char *name; /* interned */
    /* Called on the stream's thread, unless the device has faulted. May give up the lock meanwhile. */
    void (*run)(operation *self);
    void (*free)(operation *self); /* NULL for g_free() */
    extent known[2];               /* what it will touch, where that is known beforehand */
    gpu *gpu;
    position at;
    progress after; /* all that is promised to be complete before it starts, and itself */
};

/* What synchronising calls have told the host. Its threads count as one, since their own locks can't be seen. */
extern progress host_knows;

cudaError_t stream_find(cudaStream_t handle, stream **found);
gpu *stream_gpu(const stream *self);
/* Takes the operation, and returns what is complete once it is. */
progress stream_push(stream *self, operation *next);
/* All that the stream's next operation would follow. */
progress stream_contents(const stream *self);
void stream_follow(stream *self, const progress *earlier);
/* All that has been given to the device's streams. */
progress gpu_contents(const gpu *of);
void gpu_follow(const gpu *of, const progress *earlier);
bool progress_is_complete(const progress *awaited);
/* Blocks, but promises the program nothing. */
void progress_wait(const progress *awaited);
/* Blocks, and from then on the program may rely on it. */
void progress_synchronize(const progress *awaited);
/* What every operation that has yet to end, or to be enqueued, comes after. */
progress progress_of_all(void);
/* An operation that hasn't run and is known to touch that memory, or NULL. */
const operation *pending_use(extent of);

/* events.c */

cudaError_t event_record(cudaEvent_t handle, stream *to);

/* memory.c: allocations. */

typedef enum {
    MEMORY_PAGEABLE,
    MEMORY_DEVICE,
    MEMORY_PINNED,
    MEMORY_REGISTERED
} memory_kind;

typedef struct {
    memory_kind kind;
    uintptr_t first, end;
    gpu *gpu;
} allocation;

/* The one that holds the address, or NULL. */
const allocation *allocation_at(uintptr_t address);
/* These need no lock. The program's device pointers lie in a window that nothing can read. The bytes are at the same
 * place in a second window, which only copies and kernels are shown. */
bool is_device_pointer(uintptr_t address);
bool is_device_backing(uintptr_t address);
/* Any other address stays as it is. */
void *backing_of(uintptr_t address);
uintptr_t pointer_of(uintptr_t backing);
void poison(void *memory, size_t size);
void memory_release_all(const gpu *of);

/* hazards.c: two uses of one piece of memory that nothing orders. */

/* Checks an operation that has just run against the earlier ones, and keeps it for the later. */
void hazards_add(const operation *user, const extent *touched, size_t count);
/* Checks that memory can be freed, after all of `waited_for`. */
void hazards_free(extent freed, const progress *waited_for);
/* The host must leave this pinned memory as it is until it knows that the operation is complete. */
void hazards_lend(const operation *reader, extent of);
/* Takes the bytes, which reach the pinned memory as late as CUDA may let them. */
void hazards_deliver(const operation *writer, extent to, void *bytes);
/* Before and after a stream itself uses host memory. */
void hazards_enter_host(extent of);
void hazards_leave_host(extent of);
/* After host_knows has grown. */
void hazards_settle(void);

#endif
