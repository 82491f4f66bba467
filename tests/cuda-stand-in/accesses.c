/* What a kernel reads and writes. Kernels are compiled with -fsanitize=thread, for which the compiler puts a call
 * before each access, and these are the functions that it calls. ThreadSanitizer's own library isn't used. */
#include "kernels.h"

#include <link.h>

enum {
    PAGE = 4096,
    PAGES_KEPT = 16384
};

enum {
    READ,
    WRITE,
    ATOMIC
};

/* The part of a page that is known to be allowed, and how far the kernel's reads and writes there reach. */
typedef struct {
    uintptr_t first, size;
    uintptr_t low[2], high[2];
} page;

/* The last uses of a byte of shared memory: their interval, and above it the thread of each kind of use, or MANY. */
typedef uint64_t shadow;
enum {
    INTERVAL_BITS = 31,
    THREAD_BITS = 11,
    MANY = (1 << THREAD_BITS) - 1
};

/* All blocks have their shared memory at one address, so one that gives way keeps a copy. */
typedef struct {
    shadow *shadows;
    char *copy;
    size_t room;
} block_memory;

typedef struct {
    uintptr_t first, size;
    block_memory blocks[MOST_RESIDENT];
} shared_memory;

typedef struct {
    const launch *launch;
    shared_memory shared[2]; /* static, and dynamic */
    unsigned slot;           /* of the block that has it, or MOST_RESIDENT */
    GArray *touched;
    size_t pages_used;
    page *used[PAGES_KEPT];
    page pages[PAGES_KEPT];
} checker;

static FAST_THREAD_LOCAL checker *here;

static uint32_t interval_of(shadow of)
{
    return of % (1U << INTERVAL_BITS);
}

static unsigned user_of(shadow of, int kind)
{
    return (of >> (INTERVAL_BITS + kind * THREAD_BITS)) & MANY;
}

/* Guide, "Synchronization Functions": only a barrier orders two threads' uses of one byte. */
static shadow after_use(shadow before, int kind)
{
    static const char *const verbs[] = {"reads", "writes", "updates"};

    if (interval_of(before) != running.interval)
        return running.interval | (shadow)running.thread << (INTERVAL_BITS + kind * THREAD_BITS);
    for (int other = READ; other <= ATOMIC; other++) {
        if (user_of(before, other) && user_of(before, other) != running.thread && (other != kind || kind == WRITE))
            grid_fault(cudaErrorLaunchFailure, "%s shared memory that another thread %s, with no barrier between.",
                       verbs[kind], verbs[other]);
    }

    shadow user = user_of(before, kind) && user_of(before, kind) != running.thread ? MANY : running.thread;
    return before | user << (INTERVAL_BITS + kind * THREAD_BITS);
}

/* A block finds in its shared memory whatever was there. The bytes of one value mostly have the same past. */
static void check_shared(const shared_memory *self, uintptr_t address, size_t size, int kind)
{
    shadow *shadows = self->blocks[here->slot].shadows + (address - self->first), before = 0, after = 0;

    for (size_t i = 0; i < size; i++) {
        if (!i || shadows[i] != before)
            after = after_use(before = shadows[i], kind);
        if (kind != WRITE && interval_of(before) < running.block_began)
            poison(AS_POINTER(address + i), 1);
        shadows[i] = after;
    }
}

static void retire(page *self)
{
    for (int written = 0; written < 2; written++) {
        extent touched = {pointer_of(self->low[written]), pointer_of(self->high[written]), written};
        if (self->high[written])
            g_array_append_val(here->touched, touched);
    }
}

/* Guide, "Mapped Memory" and "Peer-to-Peer Memory Access": a kernel reaches its own device's memory and pinned memory.
 */
static extent find_allowed(uintptr_t address, size_t size, int kind)
{
    const char *verb = kind == READ ? "reads" : "writes", *what = NULL;
    uintptr_t pointer = pointer_of(address);

    g_mutex_lock(&big_lock);

    allocation holder = allocation_at(pointer) ? *allocation_at(pointer) : (allocation){MEMORY_PAGEABLE};
    if (holder.kind == MEMORY_PINNED || holder.kind == MEMORY_REGISTERED)
        hazards_enter_host((extent){address / PAGE * PAGE, (address / PAGE + 1) * PAGE, true});
    g_mutex_unlock(&big_lock);
    if (is_device_pointer(address))
        what = "through a device pointer that was not among its arguments, which the stand-in can't follow";
    else if (holder.kind == MEMORY_PAGEABLE && is_device_backing(address))
        what = "device memory that is freed, or past the end of an allocation";
    else if (holder.kind == MEMORY_PAGEABLE)
        what = "pageable host memory, or past the end of its own";
    else if (pointer + size > holder.end)
        what = "past the end of an allocation";
    else if (holder.kind == MEMORY_DEVICE && holder.gpu != here->launch->base.gpu)
        what = "the memory of another device";
    if (what)
        grid_fault(cudaErrorIllegalAddress, "%s %s, at %p.", verb, what, AS_POINTER(pointer));
    return (extent){holder.first + (address - pointer), holder.end + (address - pointer)};
}

static inline void extend(page *self, uintptr_t address, size_t size, int kind)
{
    self->low[kind != READ] = MIN(self->low[kind != READ], address);
    self->high[kind != READ] = MAX(self->high[kind != READ], address + size);
}

static bool is_within(uintptr_t address, size_t size, uintptr_t first, uintptr_t length)
{
    return address - first < length && address - first + size <= length;
}

static bool is_own(uintptr_t address, size_t size)
{
    const module *code = here->launch->function->module;

    return is_within(address, size, running.stack_first, running.stack_size) ||
           (is_within(address, size, code->image.first, code->image.end - code->image.first) &&
            !is_within(address, 1, (uintptr_t)code->dynamic_shared, MOST_SHARED_BYTES));
}

/* The access is within one page. */
__attribute__((noinline)) static void check_slowly(page *self, uintptr_t address, size_t size, int kind)
{
    for (const shared_memory *shared = here->shared; shared < here->shared + 2; shared++) {
        if (is_within(address, size, shared->first, shared->size)) {
            check_shared(shared, address, size, kind);
            return;
        }
    }
    if (is_own(address, size))
        return;

    extent allowed = find_allowed(address, size, kind);
    uintptr_t first = MAX(allowed.first, address / PAGE * PAGE), end = MIN(allowed.end, (address / PAGE + 1) * PAGE);
    if (self->size)
        retire(self);
    else
        here->used[here->pages_used++] = self;
    *self = (page){first, end - first, {UINTPTR_MAX, UINTPTR_MAX}};
    extend(self, address, size, kind);
}

static inline void check(uintptr_t address, size_t size, int kind)
{
    page *self = &here->pages[address / PAGE % PAGES_KEPT];

    if ((address >= self->low[kind != READ] && address + size <= self->high[kind != READ]) ||
        address - running.stack_first < running.stack_size)
        return;
    if (is_within(address, size, self->first, self->size))
        extend(self, address, size, kind);
    else
        check_slowly(self, address, size, kind);
}

/* Guide, "Size and Alignment Requirement". The compiler gives 16 bytes at once where it knows of an alignment of 8. */
static inline void check_aligned(const void *address, size_t size, int kind)
{
    if ((uintptr_t)address % MIN(size, 8))
        grid_fault(cudaErrorMisalignedAddress, "uses %zu bytes at an address that is no multiple of that.", size);
    if (size > 8)
        stand_in_access(address, size, kind);
    else
        check((uintptr_t)address, size, kind);
}

void stand_in_access(const void *address, unsigned long size, int is_write)
{
    for (uintptr_t at = (uintptr_t)address, end = at + size; at < end; at = (at / PAGE + 1) * PAGE)
        check(at, MIN(end, (at / PAGE + 1) * PAGE) - at, is_write ? WRITE : READ);
}

void stand_in_atomic(const void *address, unsigned long size)
{
    if (is_within((uintptr_t)address, size, running.stack_first, running.stack_size))
        grid_fault(cudaErrorIllegalAddress, "makes an atomic update of a local variable.");
    check_aligned(address, size, ATOMIC);
}

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): these are the compiler's names */
#define CHECKS(size)                                                                                                   \
    EXPORT void __tsan_read##size(const void *address)                                                                 \
    {                                                                                                                  \
        check_aligned(address, size, READ);                                                                            \
    }                                                                                                                  \
    EXPORT void __tsan_write##size(const void *address)                                                                \
    {                                                                                                                  \
        check_aligned(address, size, WRITE);                                                                           \
    }                                                                                                                  \
    EXPORT void __tsan_volatile_read##size(const void *address)                                                        \
    {                                                                                                                  \
        grid_may_give_way(false);                                                                                      \
        check_aligned(address, size, READ);                                                                            \
    }                                                                                                                  \
    EXPORT void __tsan_volatile_write##size(const void *address)                                                       \
    {                                                                                                                  \
        grid_may_give_way(true);                                                                                       \
        check_aligned(address, size, WRITE);                                                                           \
    }

CHECKS(1)
CHECKS(2)
CHECKS(4)
CHECKS(8)
CHECKS(16)

EXPORT void __tsan_read_range(const void *address, unsigned long size)
{
    stand_in_access(address, size, false);
}

EXPORT void __tsan_write_range(const void *address, unsigned long size)
{
    stand_in_access(address, size, true);
}

EXPORT void __tsan_init(void)
{
}

/* The ELF standard for thread-local storage has it, and no header does. */
void *__tls_get_addr(const size_t module_and_offset[2]);

static void *static_shared_of(const module *code)
{
    return code->tls_size ? __tls_get_addr((size_t[]){code->tls_id, 0}) : NULL;
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

static void set_shared(shared_memory *self, const void *first, size_t size)
{
    self->first = (uintptr_t)first;
    self->size = size;
}

void accesses_enter_block(unsigned slot)
{
    for (shared_memory *self = here->shared; self < here->shared + 2 && slot != here->slot; self++) {
        block_memory *next = &self->blocks[slot];
        if (self->size > next->room) {
            g_free(next->shadows);
            *next = (block_memory){g_new0(shadow, self->size), g_realloc(next->copy, self->size), self->size};
        }
        if (self->size && here->slot < MOST_RESIDENT) {
            memcpy(self->blocks[here->slot].copy, AS_POINTER(self->first), self->size);
            memcpy(AS_POINTER(self->first), next->copy, self->size);
        }
    }
    here->slot = slot;
}

void accesses_begin(const launch *of)
{
    const module *code = of->function->module;

    if (!here)
        here = g_new0(checker, 1);
    here->launch = of;
    here->slot = MOST_RESIDENT;
    here->touched = g_array_new(false, false, sizeof(extent));
    set_shared(&here->shared[0], static_shared_of(code), code->tls_size);
    set_shared(&here->shared[1], code->dynamic_shared, of->dynamic_shared);
}

GArray *accesses_end(void)
{
    while (here->pages_used) {
        page *one = here->used[--here->pages_used];
        retire(one);
        *one = (page){0};
    }
    return g_steal_pointer(&here->touched);
}
