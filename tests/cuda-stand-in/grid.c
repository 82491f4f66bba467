/* Running a grid. Guide, "Thread Hierarchy": blocks must run right in any order, so they start in a random one, and so
 * do a block's threads between two barriers. A thread that waits keeps a stack of its own, a fibre.
 *
 * Blocks can hear of each other only through volatile accesses, so those are where one may give way to another. */
#include "kernels.h"

#include <sys/mman.h>
#include <ucontext.h>

enum {
    STACK_BYTES = 256 * 1024,
    GUARD_BYTES = 64 * 1024,
    LANES = 32,
    BLOCKS_OF_A_MULTIPROCESSOR = 4,
    LONGEST_SPIN = 20000
};

/* A caller must assume that such a function has changed every register that a call may. */
#if __has_attribute(noipa)
#define SWITCHES __attribute__((noipa))
#else
#define SWITCHES __attribute__((noinline))
#endif

/* For __builtin_setjmp(). swapcontext() would make a system call at each barrier. */
typedef void *resume_point[5];

/* A lane's part in an operation of its warp. */
typedef struct {
    int kind;
    unsigned mask, source;
    uint64_t value, result;
} warp_request;

typedef struct {
    resume_point resume;
    char *stack;
    bool has_started;
    stand_in_index index;
    uint16_t thread;
    warp_request request;
} fibre;

/* Visits each number below `count` once. */
typedef struct {
    uint64_t count, stride, next, left;
} shuffle;

/* Room for one block that has started. */
typedef struct {
    fibre fibres[MOST_THREADS];
    struct {
        stand_in_index index;
        shuffle unstarted;
        uint32_t began, interval;
        unsigned fibres_used, first_ready, ready_count, waiting_count, lane_count, ended, votes, last_votes;
        int site;
        uint32_t arrived[MOST_THREADS / LANES]; /* by warp: the lanes that wait for others of it */
    } state;
    fibre *ready[MOST_THREADS], *waiting[MOST_THREADS], *lanes[MOST_THREADS];
    unsigned slot;
} block;

typedef struct {
    block *blocks[MOST_RESIDENT];
    GRand *random;
    uint32_t intervals;
} workspace;

typedef struct {
    const launch *launch;
    workspace *own;
    resume_point scheduler;
    block *block;
    fibre *current;
    bool gives_way;
    unsigned spins; /* since anything last happened */
    cudaError_t fault;
} grid;

FAST_THREAD_LOCAL running_thread running;
static FAST_THREAD_LOCAL grid *here;

static uint64_t common_divisor(uint64_t a, uint64_t b)
{
    while (b) {
        uint64_t rest = a % b;
        a = b;
        b = rest;
    }
    return a;
}

static shuffle shuffle_new(uint64_t count)
{
    shuffle self = {count, g_rand_int(here->own->random) % count, g_rand_int(here->own->random) % count, count};

    while (common_divisor(self.stride, count) != 1)
        self.stride++;
    return self;
}

static uint64_t shuffle_take(shuffle *self)
{
    self->left--;
    self->next += self->stride;
    self->next -= self->next >= self->count ? self->count : 0;
    return self->next;
}

static uint64_t volume(stand_in_index size)
{
    return (uint64_t)size.x * size.y * size.z;
}

static stand_in_index index_in(stand_in_index size, uint64_t number)
{
    if (number < size.x)
        return (stand_in_index){(unsigned)number, 0, 0};
    return (stand_in_index){(unsigned)(number % size.x), (unsigned)(number / size.x % size.y),
                            (unsigned)(number / size.x / size.y)};
}

stand_in_index stand_in_place(int which)
{
    switch (which) {
    case STAND_IN_THREAD:
        return here->current->index;
    case STAND_IN_BLOCK:
        return here->block->state.index;
    case STAND_IN_THREADS:
        return here->launch->threads;
    default:
        return here->launch->blocks;
    }
}

/* GCC lets no function have both this and __builtin_setjmp(). */
G_NORETURN SWITCHES static void jump(resume_point to)
{
    __builtin_longjmp(to, 1);
}

SWITCHES static void yield(void)
{
    if (!__builtin_setjmp(here->current->resume))
        jump(here->scheduler);
}

static void report(cudaError_t status, const char *text)
{
    stand_in_index place = here->block->state.index, thread = here->current->index;

    here->fault = mistake(status, "in %s, thread (%u,%u,%u) of block (%u,%u,%u) %s", here->launch->function->name,
                          thread.x, thread.y, thread.z, place.x, place.y, place.z, text);
}

void grid_fault(cudaError_t status, const char *format, ...)
{
    va_list rest;
    char text[256];

    va_start(rest, format);
    g_vsnprintf(text, sizeof text, format, rest);
    va_end(rest);
    report(status, text);
    jump(here->scheduler);
}

void stand_in_trap(void)
{
    grid_fault(cudaErrorLaunchFailure, "has called __trap().");
}

/* Guide, "Synchronization Functions": a barrier may be in conditional code only if the whole block agrees. */
int stand_in_barrier(int site, int vote)
{
    block *self = here->block;

    if (self->state.ended)
        grid_fault(cudaErrorLaunchFailure, "waits at a barrier that other threads of its block have ended without.");
    if (self->state.waiting_count && site != self->state.site)
        grid_fault(cudaErrorLaunchFailure, "waits at one barrier, and other threads of its block at another.");
    self->state.site = site;
    self->state.votes += vote != 0;
    self->waiting[self->state.waiting_count++] = here->current;
    yield();
    return (int)self->state.last_votes;
}

static void make_ready(block *self, fibre *one)
{
    self->ready[(self->state.first_ready + self->state.ready_count++) % MOST_THREADS] = one;
}

#define EACH_LANE(lane, mask)                                                                                          \
    for (unsigned rest = (mask), lane; rest && (lane = __builtin_ctz(rest), 1); rest &= rest - 1)

/* Guide, "Warp Shuffle Functions" and "Warp Vote Functions": all the lanes of the mask must make the same call with the
 * same mask, and a shuffle may read only one of them. */
uint64_t stand_in_warp(int kind, unsigned mask, uint64_t value, unsigned source)
{
    block *self = here->block;
    fibre *caller = here->current;
    unsigned number = caller->thread - 1U, votes = 0;
    fibre **lanes = self->lanes + number / LANES * LANES;
    uint32_t *arrived = &self->state.arrived[number / LANES];

    if (!(mask >> number % LANES & 1))
        grid_fault(cudaErrorLaunchFailure, "takes part in a warp's operation whose mask leaves it out.");
    if (kind == STAND_IN_SHUFFLE && !(mask >> source & 1))
        grid_fault(cudaErrorLaunchFailure, "shuffles from lane %u, which its mask leaves out.", source);
    caller->request = (warp_request){kind, mask, source, value};
    lanes[number % LANES] = caller;
    *arrived |= 1U << number % LANES;
    self->state.lane_count++;
    if (mask & ~*arrived) {
        yield();
        return caller->request.result;
    }
    EACH_LANE(lane, mask)
    {
        if (lanes[lane]->request.kind != kind || lanes[lane]->request.mask != mask)
            grid_fault(cudaErrorLaunchFailure, "waits for lane %u, which has another operation or mask.", lane);
        votes |= (unsigned)(lanes[lane]->request.value != 0) << lane;
    }
    EACH_LANE(lane, mask)
    {
        warp_request *one = &lanes[lane]->request;
        one->result = kind == STAND_IN_BALLOT ? votes : lanes[one->source]->request.value;
        self->state.lane_count--;
        if (lanes[lane] != caller)
            make_ready(self, lanes[lane]);
    }
    *arrived &= ~mask;
    return caller->request.result;
}

unsigned stand_in_lane(void)
{
    return (here->current->thread - 1U) % LANES;
}

static void give_way(void)
{
    here->gives_way = true;
    make_ready(here->block, here->current);
    yield();
}

/* Guide, "Thread Hierarchy": nothing promises that a block which hasn't started ever will while this one runs. */
void stand_in_sleep(void)
{
    if (++here->spins > LONGEST_SPIN)
        grid_fault(cudaErrorLaunchTimeout, "spins for good. It may be waiting for a block that hasn't started.");
    give_way();
}

void grid_may_give_way(bool is_write)
{
    if (g_rand_int(here->own->random) % (is_write ? 2 : 64) == 0)
        give_way();
}

/* A fibre runs thread after thread until one waits, so a kernel without barriers needs only one. */
static void run_threads(void)
{
    for (block *self = here->block;; yield()) {
        while (self->state.unstarted.left) {
            uint64_t number = shuffle_take(&self->state.unstarted);
            here->current->index = index_in(here->launch->threads, number);
            running.thread = here->current->thread = (uint16_t)(number + 1);
            here->launch->function->code->call(here->launch->arguments);
            if (self->state.waiting_count)
                grid_fault(cudaErrorLaunchFailure,
                           "has ended without a barrier that other threads of its block wait at.");
            self->state.ended++;
            here->spins = 0;
        }
    }
}

G_NORETURN SWITCHES static void start(fibre *self)
{
    ucontext_t context;

    getcontext(&context);
    /* The stacks would all fall into the same lines of the cache. */
    context.uc_stack = (stack_t){self->stack, 0, STACK_BYTES - (size_t)(self - here->block->fibres) % 256 * 192};
    context.uc_link = NULL;
    makecontext(&context, run_threads, 0);
    self->has_started = true;
    setcontext(&context);
    abort();
}

static char *stack_new(void)
{
    char *made = mmap(NULL, GUARD_BYTES + STACK_BYTES, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

    if (made == MAP_FAILED || mprotect(made + GUARD_BYTES, STACK_BYTES, PROT_READ | PROT_WRITE) != 0)
        g_error("the CUDA stand-in has no memory for a thread's stack.");
    return made + GUARD_BYTES;
}

SWITCHES static void resume(fibre *self)
{
    if (!self->stack)
        self->stack = stack_new();
    here->current = self;
    running.thread = self->thread;
    running.stack_first = (uintptr_t)self->stack;
    if (__builtin_setjmp(here->scheduler))
        return;
    if (self->has_started)
        jump(self->resume);
    start(self);
}

static void pass_barrier(block *self)
{
    for (shuffle order = shuffle_new(self->state.waiting_count); order.left;)
        make_ready(self, self->waiting[shuffle_take(&order)]);
    self->state.last_votes = self->state.votes;
    self->state.waiting_count = self->state.votes = here->spins = 0;
    running.interval = self->state.interval = ++here->own->intervals;
}

static void report_missing_lanes(const block *self)
{
    unsigned warp = 0;

    while (!self->state.arrived[warp])
        warp++;
    here->current = self->lanes[warp * LANES + __builtin_ctz(self->state.arrived[warp])];
    report(cudaErrorLaunchFailure, "waits for lanes of its mask that never come.");
}

/* Returns false if it has given way before its end. */
static bool run_block(block *self)
{
    accesses_enter_block(self->slot);
    here->block = self;
    running.block_began = self->state.began;
    running.interval = self->state.interval;
    for (here->gives_way = false; !here->gives_way && !here->fault;) {
        if (self->state.unstarted.left) {
            resume(&self->fibres[self->state.fibres_used++]);
        } else if (self->state.ready_count) {
            self->state.ready_count--;
            resume(self->ready[self->state.first_ready++ % MOST_THREADS]);
        } else if (self->state.lane_count) {
            report_missing_lanes(self);
        } else if (self->state.waiting_count) {
            pass_barrier(self);
        } else {
            return true;
        }
    }
    return false;
}

static void start_block(workspace *own, unsigned position, stand_in_index index)
{
    block *self = own->blocks[position];

    if (!self) {
        self = own->blocks[position] = g_new0(block, 1);
        self->slot = position;
    }
    memset(&self->state, 0, sizeof self->state);
    self->state.index = index;
    self->state.unstarted = shuffle_new(volume(here->launch->threads));
    self->state.began = self->state.interval = ++own->intervals;
}

/* Each stream's thread has its own, since a compiler may keep the address of a thread-local variable across a switch.
 */
static workspace *own_workspace(void)
{
    static _Thread_local workspace own;

    if (!own.random)
        own.random = g_rand_new_with_seed((guint32)setting("SEED", 1));
    return &own;
}

cudaError_t grid_run(const launch *self)
{
    workspace *own = own_workspace();
    const unsigned room = MIN(BLOCKS_OF_A_MULTIPROCESSOR * setting("MULTIPROCESSORS", 1), MOST_RESIDENT);
    unsigned resident = 0;
    grid state = {self, own};

    here = &state;
    running.stack_size = STACK_BYTES;
    for (shuffle blocks = shuffle_new(volume(self->blocks)); (blocks.left || resident) && !state.fault;) {
        unsigned position = resident ? g_rand_int(own->random) % resident : 0;
        if (blocks.left && resident < room)
            start_block(own, position = resident++, index_in(self->blocks, shuffle_take(&blocks)));

        block *chosen = own->blocks[position];
        if (run_block(chosen)) {
            own->blocks[position] = own->blocks[--resident];
            own->blocks[resident] = chosen;
        }
    }
    /* They were left in the middle of the kernel. */
    for (unsigned i = 0; i < resident * MOST_THREADS; i++)
        own->blocks[i / MOST_THREADS]->fibres[i % MOST_THREADS].has_started = false;
    here = NULL;
    return state.fault;
}
