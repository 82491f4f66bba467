/* Small CUDA programs that show what the stand-in allows and what it catches. test_stand_in.py runs them.
 *
 *   cuda-program NAME [wrong]
 *
 * With `wrong`, each of the first group makes its one mistake. A program prints what it has seen and never judges it.
 */
#include <cuda.h>
#include <cuda_runtime_api.h>
#include <glib.h>
#include <nvrtc.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>

#define MUST(call) g_assert_cmpint(call, ==, 0)

enum {
    COUNT = 64,
    BYTES = COUNT * sizeof(int)
};

static const char source[] =
    "#define KERNEL extern \"C\" __global__ void\n"
    "KERNEL fill(int *to, int value) { to[threadIdx.x] = value; }\n"
    "KERNEL reverse(int *to, int wrong) { __shared__ int own[64]; own[threadIdx.x] = threadIdx.x;\n"
    "    if (!wrong) __syncthreads(); to[threadIdx.x] = own[63 - threadIdx.x]; }\n"
    "KERNEL diverge(int *to, int wrong) { if (!wrong || threadIdx.x % 2) __syncthreads(); to[threadIdx.x] = 1; }\n"
    "KERNEL peek(int *to, int) { __shared__ volatile int own[64]; to[threadIdx.x] = own[threadIdx.x]; }\n"
    "KERNEL stretch(int *to, int last) { extern __shared__ int own[]; own[last - threadIdx.x] = 5; __syncthreads();\n"
    "    to[threadIdx.x] = own[last]; }\n"
    "KERNEL arrive(int *to, int) { to[1 + atomicAdd(to, 1)] = 100 * blockIdx.z + 10 * blockIdx.y + blockIdx.x; }\n"
    "KERNEL pass_on(int *to, int wrong) { if (threadIdx.x % 32 < 16)\n"
    "    to[threadIdx.x] = __shfl_xor_sync(0xffff, threadIdx.x, wrong ? 21 : 5); }\n"
    "KERNEL vote(int *to, int wrong) { if (!wrong || threadIdx.x % 32) to[threadIdx.x] =\n"
    "    __ballot_sync(~0U, threadIdx.x % 32 < 3); }\n"
    "KERNEL relay(int *to, int wrong) { __shared__ int own; volatile int *done = to;\n"
    "    if (!threadIdx.x) own = wrong ? blockIdx.x : atomicAdd(to + 1, 1); __syncthreads();\n"
    "    if (threadIdx.x == 1) { while (*done != own) __nanosleep(20); *done = own + 1; } }\n"
    "struct large { char bytes[32760]; };\n"
    "KERNEL heavy(large a, int b) {}\n";

static bool wrong;
static int *on_gpu, *pinned;
static cudaStream_t first, second;
static cudaEvent_t event;

static CUfunction kernel_named(const char *name)
{
    g_autofree char *cubin = NULL;
    size_t size = 0;
    CUmodule module;
    CUfunction found;

    /* The tests compile it once. */
    if (!g_file_get_contents("kernels.cubin", &cubin, NULL, NULL)) {
        nvrtcProgram program;
        MUST(nvrtcCreateProgram(&program, source, "kernels", 0, NULL, NULL));
        MUST(nvrtcCompileProgram(program, 1, (const char *[]){"--gpu-architecture=sm_90"}));
        MUST(nvrtcGetCUBINSize(program, &size));
        MUST(nvrtcGetCUBIN(program, cubin = g_malloc(size)));
        MUST(nvrtcDestroyProgram(&program));
        g_file_set_contents("kernels.cubin", cubin, (gssize)size, NULL);
    }
    MUST(cuModuleLoadData(&module, cubin));
    MUST(cuModuleGetFunction(&found, module, name));
    return found;
}

static CUresult launch(const char *name, cudaStream_t stream, int *to, int value)
{
    return cuLaunchKernel(kernel_named(name), 1, 1, 1, COUNT, 1, 1, 0, stream, (void *[]){&to, &value}, NULL);
}

static void show_first(void)
{
    int value = 0;

    if (!cudaDeviceSynchronize() && !cudaMemcpy(&value, on_gpu, sizeof value, cudaMemcpyDeviceToHost))
        printf("%d\n", value);
}

static void wait_between_streams(void)
{
    MUST(launch("fill", first, on_gpu, 7));
    MUST(cudaEventRecord(event, first));
    /* Long enough for the kernel to have ended, which is luck and no order. */
    g_usleep(20000);
    if (!wrong)
        MUST(cudaStreamWaitEvent(second, event, 0));
    MUST(cudaMemcpyAsync(pinned, on_gpu, BYTES, cudaMemcpyDeviceToHost, second));
    MUST(cudaStreamSynchronize(second));
    printf("%d\n", *pinned);
}

/* The first launch keeps its 5, which shows in the pinned memory. A node has to outlive the updates that name it. */
static void graph_updated(void)
{
    int *to = pinned, value = 5;
    const CUDA_KERNEL_NODE_PARAMS how = {kernel_named("fill"), 1, 1, 1, COUNT, 1, 1, 0, (void *[]){&to, &value}};
    CUgraph graph;
    CUgraphExec ready;
    CUgraphNode fill, done;

    MUST(cuGraphCreate(&graph, 0));
    MUST(cuGraphAddKernelNode(&fill, graph, NULL, 0, &how));
    MUST(cuGraphAddEventRecordNode(&done, graph, &fill, 1, event));
    MUST(cuGraphInstantiateWithFlags(&ready, graph, 0));
    to = on_gpu;
    value = 7;
    MUST(cuGraphLaunch(ready, first));
    if (wrong)
        MUST(cuGraphDestroy(graph));
    if (cuGraphExecKernelNodeSetParams(ready, fill, &how))
        return;
    MUST(cuGraphLaunch(ready, second));
    MUST(cudaEventSynchronize(event));
    MUST(cudaMemcpy(&value, on_gpu, sizeof value, cudaMemcpyDeviceToHost));
    printf("%d\n", 10 * *pinned + value);
}

static void default_stream(void)
{
    cudaStream_t other;

    MUST(cudaStreamCreateWithFlags(&other, wrong ? cudaStreamNonBlocking : cudaStreamDefault));
    MUST(cudaMemset(on_gpu, 0, BYTES));
    MUST(launch("fill", other, on_gpu, 7));
    show_first();
}

static void host_reads_device(void)
{
    MUST(launch("fill", first, on_gpu, 7));
    MUST(cudaDeviceSynchronize());
    if (wrong)
        printf("%d\n", *(volatile int *)on_gpu);
    show_first();
}

static void barrier(void)
{
    MUST(launch("reverse", first, on_gpu, wrong));
    show_first();
}

static void divergent_barrier(void)
{
    MUST(launch("diverge", first, on_gpu, wrong));
    show_first();
}

static void shuffle(void)
{
    MUST(launch("pass_on", first, on_gpu, wrong));
    show_first();
}

static void ballot(void)
{
    MUST(launch("vote", first, on_gpu, wrong));
    show_first();
}

/* Each block waits for the one before it, which has surely started only if they have numbered themselves. */
static void waiting_blocks(void)
{
    int value = wrong;

    MUST(cudaMemsetAsync(on_gpu, 0, BYTES, first));
    MUST(cuLaunchKernel(kernel_named("relay"), 50, 1, 1, 2, 1, 1, 0, first, (void *[]){&on_gpu, &value}, NULL));
    show_first();
}

static void event_of_other_device(void)
{
    MUST(cudaSetDevice(wrong));
    MUST(cudaEventCreate(&event));
    printf("%d\n", cudaEventRecord(event, first));
}

static void stream_of_other_device(void)
{
    MUST(cudaSetDevice(wrong));
    printf("%d\n", launch("fill", first, pinned, 7));
    MUST(cudaStreamSynchronize(first));
}

static void buffer_reused(void)
{
    *pinned = 7;
    MUST(cudaMemcpyAsync(on_gpu, pinned, BYTES, cudaMemcpyHostToDevice, first));
    g_usleep(20000);
    if (!wrong)
        MUST(cudaStreamSynchronize(first));
    *pinned = 8;
    show_first();
}

static void pinned_freed(void)
{
    MUST(cudaMemcpyAsync(on_gpu, pinned, BYTES, cudaMemcpyHostToDevice, first));
    if (!wrong)
        MUST(cudaStreamSynchronize(first));
    printf("%d\n", cudaFreeHost(pinned));
}

/* cudaFree waits for its own device, and not for another's copy. */
static void freed_under_a_copy(void)
{
    cudaStream_t stream;
    void *there;

    MUST(cudaSetDevice(1));
    MUST(cudaMalloc(&there, BYTES));
    MUST(cudaStreamCreate(&stream));
    MUST(cudaMemcpyPeerAsync(there, 1, on_gpu, 0, BYTES, wrong ? stream : first));
    printf("%d\n", cudaFree(on_gpu));
}

static void fill_and_wait(int *memory)
{
    MUST(launch("fill", first, memory, 7));
    printf("%d\n", cudaStreamSynchronize(first));
}

static void kernel_on_pageable(void)
{
    static int pageable[COUNT];

    fill_and_wait(wrong ? pageable : pinned);
}

static void kernel_on_other_device(void)
{
    void *memory;

    MUST(cudaSetDevice(wrong));
    MUST(cudaMalloc(&memory, BYTES));
    MUST(cudaSetDevice(0));
    fill_and_wait(memory);
}

static void kernel_on_freed(void)
{
    if (wrong)
        MUST(cudaFree(on_gpu));
    fill_and_wait(on_gpu);
}

static void kernel_past_the_end(void)
{
    fill_and_wait(on_gpu + wrong);
}

static void kernel_misaligned(void)
{
    void *memory;

    MUST(cudaMalloc(&memory, (size_t)2 * BYTES));
    fill_and_wait((int *)((char *)memory + (wrong ? 2 : 4)));
}

static void dynamic_shared_memory(void)
{
    int last = COUNT - 1 + wrong;

    MUST(cuLaunchKernel(kernel_named("stretch"), 1, 1, 1, COUNT, 1, 1, BYTES, first, (void *[]){&on_gpu, &last}, NULL));
    show_first();
}

static void *launch_from_thread(void *function)
{
    if (!wrong)
        MUST(cudaSetDevice(0));
    printf("%d\n", cuLaunchKernel(function, 1, 1, 1, COUNT, 1, 1, 0, first, (void *[]){&on_gpu, &(int){7}}, NULL));
    return NULL;
}

static void thread_without_context(void)
{
    g_thread_join(g_thread_new("other", launch_from_thread, kernel_named("fill")));
    MUST(cudaDeviceSynchronize());
}

static void after_a_reset(void)
{
    if (wrong)
        MUST(cudaDeviceReset());
    printf("%d\n", cudaStreamSynchronize(first));
}

/* The second group makes no mistake, but for a fault that it provokes. */

static void wait_at_gate(void *gate)
{
    while (!*(atomic_bool *)gate)
        g_usleep(100);
}

static void asynchrony(void)
{
    atomic_bool gate = false;
    cudaEvent_t end;
    float ms = 0;

    *pinned = 1;
    MUST(cudaEventCreate(&end));
    MUST(cudaEventRecord(event, first));
    MUST(cudaEventSynchronize(event));
    MUST(cudaLaunchHostFunc(first, wait_at_gate, &gate));
    MUST(launch("fill", first, on_gpu, 7));
    MUST(cudaMemcpyAsync(pinned, on_gpu, BYTES, cudaMemcpyDeviceToHost, first));
    MUST(cudaEventRecord(end, first));
    MUST(cudaStreamSynchronize(second));
    printf("held %d %d %d\n", cudaEventQuery(end), cudaEventElapsedTime(&ms, event, end), cudaGetLastError());
    g_usleep(30000);
    gate = true;
    g_usleep(50000);
    printf("unsynchronised %d\n", *pinned);
    MUST(cudaEventSynchronize(end));
    MUST(cudaEventElapsedTime(&ms, event, end));
    printf("synchronised %d\nms %f\n", *pinned, ms);
}

static void pageable_copies(void)
{
    atomic_bool gate = false;
    int value = 7;

    MUST(cudaLaunchHostFunc(first, wait_at_gate, &gate));
    MUST(cudaMemcpyAsync(on_gpu, &value, sizeof value, cudaMemcpyHostToDevice, first));
    value = 8;
    gate = true;
    MUST(cudaMemcpyAsync(&value, on_gpu, sizeof value, cudaMemcpyDeviceToHost, first));
    printf("%d\n", value);
}

static void fresh_memory(void)
{
    printf("%d\n", *pinned);
    show_first();
    MUST(launch("peek", first, on_gpu, 0));
    show_first();
}

static void order_of_blocks(void)
{
    MUST(cudaMemsetAsync(on_gpu, 0, BYTES, first));
    MUST(cuLaunchKernel(kernel_named("arrive"), 4, 3, 2, 1, 1, 1, 0, first, (void *[]){&on_gpu, &(int){0}}, NULL));
    MUST(cudaMemcpyAsync(pinned, on_gpu, BYTES, cudaMemcpyDeviceToHost, first));
    MUST(cudaStreamSynchronize(first));
    for (int i = 1; i <= *pinned; i++)
        printf("%d\n", pinned[i]);
}

static void limits(void)
{
    static const unsigned shapes[][7] = {
        {1, 65535, 1, 1, 1, 1, 0}, {1, 65536, 1, 1, 1, 1, 0}, {1, 1, 65536, 1, 1, 1, 0}, {1U << 31, 1, 1, 1, 1, 1, 0},
        {1, 1, 1, 32, 32, 1, 0},   {1, 1, 1, 1025, 1, 1, 0},  {1, 1, 1, 1, 1, 65, 0},    {0, 1, 1, 1, 1, 1, 0},
        {1, 1, 1, 1, 1, 1, 49152}, {1, 1, 1, 1, 1, 1, 49153}};
    static char large[32760];
    CUfunction heavy = kernel_named("heavy");

    for (size_t i = 0; i < G_N_ELEMENTS(shapes); i++) {
        const unsigned *n = shapes[i];
        printf("%d ", cuLaunchKernel(heavy, n[0], n[1], n[2], n[3], n[4], n[5], n[6], first,
                                     (void *[]){large, &(int){0}}, NULL));
    }
    printf("\n%d ", cuFuncSetAttribute(heavy, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, 227 * 1024 + 1));
    printf("%d ", cuFuncSetAttribute(heavy, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, 227 * 1024));
    printf("%d\n", cuLaunchKernel(heavy, 1, 1, 1, 1, 1, 1, 227 * 1024, first, (void *[]){large, &(int){0}}, NULL));
    /* Static shared memory counts too. */
    printf("%d\n",
           cuLaunchKernel(kernel_named("peek"), 1, 1, 1, 1, 1, 1, 49152, first, (void *[]){&on_gpu, &(int){0}}, NULL));
    MUST(cudaDeviceSynchronize());
}

static void errors(void)
{
    void *memory;

    for (int i = 0; i < 3; i++)
        printf("%d ", cudaMalloc(&memory, 3 << 20));
    printf("%d ", cudaGetLastError());
    printf("%d\n", cudaGetLastError());
    MUST(launch("fill", first, NULL, 7));
    printf("%d ", cudaStreamSynchronize(first));
    printf("%d ", cudaGetLastError());
    printf("%d ", cudaGetLastError());
    printf("%d ", cudaMalloc(&memory, 1));
    MUST(cudaSetDevice(1));
    printf("%d\n", cudaMalloc(&memory, 1));
}

/* Prints NVRTC's log for the program on standard input. */
static void compile(void)
{
    char text[4096] = "", log[4096] = "";
    nvrtcProgram program;

    g_assert_cmpuint(fread(text, 1, sizeof text - 1, stdin), >, 0);
    MUST(nvrtcCreateProgram(&program, text, "given", 0, NULL, NULL));
    printf("%d\n", nvrtcCompileProgram(program, 1, (const char *[]){"--gpu-architecture=sm_90"}));
    MUST(nvrtcGetProgramLog(program, log));
    MUST(nvrtcDestroyProgram(&program));
    puts(log);
}

#define PROGRAM(name) {#name, name}

int main(int count, char **arguments)
{
    static const struct {
        const char *name;
        void (*run)(void);
    } programs[] = {PROGRAM(wait_between_streams),
                    PROGRAM(graph_updated),
                    PROGRAM(default_stream),
                    PROGRAM(host_reads_device),
                    PROGRAM(barrier),
                    PROGRAM(divergent_barrier),
                    PROGRAM(shuffle),
                    PROGRAM(ballot),
                    PROGRAM(waiting_blocks),
                    PROGRAM(event_of_other_device),
                    PROGRAM(stream_of_other_device),
                    PROGRAM(buffer_reused),
                    PROGRAM(pinned_freed),
                    PROGRAM(freed_under_a_copy),
                    PROGRAM(kernel_on_pageable),
                    PROGRAM(kernel_on_other_device),
                    PROGRAM(kernel_on_freed),
                    PROGRAM(kernel_past_the_end),
                    PROGRAM(kernel_misaligned),
                    PROGRAM(dynamic_shared_memory),
                    PROGRAM(thread_without_context),
                    PROGRAM(after_a_reset),
                    PROGRAM(asynchrony),
                    PROGRAM(pageable_copies),
                    PROGRAM(fresh_memory),
                    PROGRAM(order_of_blocks),
                    PROGRAM(limits),
                    PROGRAM(errors),
                    PROGRAM(compile)};

    wrong = count > 2;
    MUST(cudaMalloc((void **)&on_gpu, BYTES));
    MUST(cudaMallocHost((void **)&pinned, BYTES));
    MUST(cudaStreamCreateWithFlags(&first, cudaStreamNonBlocking));
    MUST(cudaStreamCreateWithFlags(&second, cudaStreamNonBlocking));
    MUST(cudaEventCreate(&event));
    for (size_t i = 0; count > 1 && i < G_N_ELEMENTS(programs); i++) {
        if (g_str_equal(arguments[1], programs[i].name)) {
            programs[i].run();
            return 0;
        }
    }
    return 2;
}
