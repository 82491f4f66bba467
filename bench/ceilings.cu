// Usage: gpu-ceilings [--tiny] [--library]
//
// The best that this machine can do, with no Vesper in between: allocations, the bus, launches, and CUB's sort and
// scan. Each line has a name, a figure and a unit, between tabs. A part that can't run has no figure, and its reason
// for a unit. The exit status is 1 if one has failed for any reason other than a GPU that its kernels weren't compiled
// for. With --library it times only CUB, on the rows that library.py gives Vesper.
#include <algorithm>
#include <chrono>
#include <cstdint>
#include <cstdio>
#include <cstring>
#include <functional>
#include <memory>
#include <string>
#include <sys/mman.h>
#include <thread>
#include <vector>

#include <cub/device/device_radix_sort.cuh>
#include <cub/device/device_scan.cuh>
#include <cub/device/device_segmented_sort.cuh>

namespace
{

using std::string;
using std::to_string;
using action = std::function<void()>;
using memory = std::unique_ptr<char, cudaError_t (*)(void *)>;

constexpr size_t KIB = 1024, MIB = KIB * KIB;
bool tiny;
size_t largest = 256 * MIB;
cudaStream_t streams[2];

void check(cudaError_t status)
{
    if (status != cudaSuccess)
        throw status;
}

void print(const string &name, double value, const char *unit)
{
    printf("%s\t%g\t%s\n", name.c_str(), value, unit);
    fflush(stdout);
}

string in_words(size_t bytes)
{
    if (bytes < KIB)
        return to_string(bytes) + " bytes";
    return bytes < MIB ? to_string(bytes / KIB) + " KiB" : to_string(bytes / MIB) + " MiB";
}

double seconds_of(const action &work)
{
    auto start = std::chrono::steady_clock::now();

    work();
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

// For each of many calls in a row, until the device has done them all. The first, which loads and allocates, is extra.
double seconds_each(int calls, const action &work)
{
    auto repeat = [&](int count) {
        for (int i = 0; i < count; i++)
            work();
        check(cudaGetLastError());
        check(cudaDeviceSynchronize());
    };

    calls = tiny ? 2 : calls;
    repeat(1);
    return seconds_of([&] { repeat(calls); }) / calls;
}

memory on_device(size_t bytes)
{
    void *address;

    check(cudaMalloc(&address, bytes));
    return memory(static_cast<char *>(address), cudaFree);
}

memory pinned(size_t bytes)
{
    void *address;

    check(cudaHostAlloc(&address, bytes, cudaHostAllocPortable));
    return memory(static_cast<char *>(address), cudaFreeHost);
}

void open_context()
{
    print("Opening a context", seconds_of([] { check(cudaFree(nullptr)); }), "s");
    for (cudaStream_t &stream : streams)
        check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
}

void time_allocator(const string &kind, memory (*allocate)(size_t), size_t bytes)
{
    const int rounds = bytes < largest ? 5 : 2;
    double taking = 0, giving = 0;

    for (int i = 0; i < rounds; i++) {
        memory block(nullptr, cudaFree);
        taking += seconds_of([&] { block = allocate(bytes); });
        giving += seconds_of([&] { block.reset(); });
    }
    print("Allocating " + in_words(bytes) + " of " + kind + " memory", 1e3 * taking / rounds, "ms");
    print("Freeing " + in_words(bytes) + " of " + kind + " memory", 1e3 * giving / rounds, "ms");
}

void allocations()
{
    for (size_t bytes : {largest / 4096, largest / 64, largest / 8, largest}) {
        time_allocator("pinned", pinned, bytes);
        time_allocator("device", on_device, bytes);
    }
}

void pinning()
{
    for (int advice : {MADV_NOHUGEPAGE, MADV_HUGEPAGE}) {
        string what = in_words(largest) + (advice == MADV_HUGEPAGE ? " of huge pages" : " of small pages");
        void *pages = mmap(nullptr, largest, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        check(pages == MAP_FAILED ? cudaErrorMemoryAllocation : cudaSuccess);
        madvise(pages, largest, advice);
        print("First touching " + what, 1e3 * seconds_of([&] { memset(pages, 1, largest); }), "ms");
        print("Pinning " + what,
              1e3 * seconds_of([&] { check(cudaHostRegister(pages, largest, cudaHostRegisterPortable)); }), "ms");
        check(cudaHostUnregister(pages));
        munmap(pages, largest);
    }
}

void bus()
{
    memory sent = pinned(largest), received = pinned(largest), to = on_device(largest), from = on_device(largest);
    std::vector<char> pageable(largest, 1);

    memset(sent.get(), 1, largest);
    check(cudaMemcpy(from.get(), sent.get(), largest, cudaMemcpyHostToDevice));
    for (size_t bytes : {size_t{4}, largest / 4096, largest / 256, largest / 16, largest}) {
        action up = [&] { check(cudaMemcpyAsync(to.get(), sent.get(), bytes, cudaMemcpyHostToDevice, streams[0])); };
        action down = [&] {
            check(cudaMemcpyAsync(received.get(), from.get(), bytes, cudaMemcpyDeviceToHost, streams[1]));
        };
        std::pair<const char *, action> ways[] = {
            {" to the device", up}, {" to the host", down}, {" each way at once", [&] { up(), down(); }}};
        for (const auto &way : ways) {
            double seconds = seconds_each(bytes > MIB ? 8 : 200, way.second);
            // A few bytes cost the same as none.
            print("Copying " + in_words(bytes) + " of pinned memory" + way.first,
                  bytes == 4 ? 1e6 * seconds : bytes / seconds / 1e9, bytes == 4 ? "us" : "GB/s");
        }
    }

    double seconds =
        seconds_each(3, [&] { check(cudaMemcpy(to.get(), pageable.data(), largest, cudaMemcpyHostToDevice)); });
    print("Copying " + in_words(largest) + " of pageable memory to the device", largest / seconds / 1e9, "GB/s");
}

// What it costs to stage data through pinned memory.
void host_copies()
{
    memory to = pinned(largest);
    std::vector<char> from(largest, 1);

    for (size_t count : {1, 4, 12}) {
        size_t part = largest / count;
        double seconds = seconds_each(3, [&] {
            std::vector<std::thread> threads;
            for (size_t i = 0; i < count; i++)
                threads.emplace_back(memcpy, to.get() + i * part, from.data() + i * part, part);
            for (std::thread &thread : threads)
                thread.join();
        });
        print("Copying into pinned memory on the host, threads: " + to_string(count), count * part / seconds / 1e9,
              "GB/s");
    }
}

__global__ void do_nothing()
{
}

// Also shows whether this program's kernels can run here at all.
void launch(int blocks)
{
    do_nothing<<<blocks, 256, 0, streams[0]>>>();
    check(cudaGetLastError());
}

void launches()
{
    const int in_graph = 50;
    int processors;
    cudaGraph_t graph;
    cudaGraphExec_t ready;

    check(cudaDeviceGetAttribute(&processors, cudaDevAttrMultiProcessorCount, 0));

    const int filling = 8 * processors;
    print("A launch that fills the device", 1e6 * seconds_each(2000, [&] { launch(filling); }), "us");

    double seconds = seconds_each(500, [] {
        launch(1);
        check(cudaStreamSynchronize(streams[0]));
    });
    print("A launch and the wait for it", 1e6 * seconds, "us");

    check(cudaStreamBeginCapture(streams[0], cudaStreamCaptureModeThreadLocal));
    for (int i = 0; i < in_graph; i++)
        launch(filling);
    check(cudaStreamEndCapture(streams[0], &graph));
    check(cudaGraphInstantiateWithFlags(&ready, graph, 0));
    seconds = seconds_each(100, [&] { check(cudaGraphLaunch(ready, streams[0])); });
    print("A graph of " + to_string(in_graph) + " launches", 1e6 * seconds, "us");
}

template <typename T> memory upload(const std::vector<T> &values)
{
    memory copy = on_device(values.size() * sizeof(T));

    check(cudaMemcpy(copy.get(), values.data(), values.size() * sizeof(T), cudaMemcpyHostToDevice));
    return copy;
}

// CUB's calls first say how much scratch they need.
void time_cub(const string &name, int rows, const std::function<cudaError_t(void *, size_t &)> &call)
{
    size_t bytes = 0;

    check(call(nullptr, bytes));

    memory scratch = on_device(bytes + 1);
    double seconds = seconds_each(10, [&] { check(call(scratch.get(), bytes)); });
    print("CUB's " + name + ", " + to_string(rows) + " rows", 1e6 * seconds, "us");
}

// As in workload.c. With no `bits` they are like the times of Timepix hits: each is up to a hundred rows from its
// place.
uint64_t key_of(uint64_t row, int bits)
{
    uint64_t mixed = row * 0x9e3779b97f4a7c15;

    if (!bits)
        return row * 6400 + (mixed >> 32) % 640000;
    mixed = (mixed ^ mixed >> 30) * 0xbf58476d1ce4e5b9;
    return (mixed ^ mixed >> 27) * 0x94d049bb133111eb >> (64 - bits);
}

void sort_and_scan(int rows, int bits)
{
    const string kind = bits ? to_string(bits) + " random bits" : "nearly ordered keys";
    std::vector<uint64_t> all(rows);

    for (uint64_t i = 0; i < all.size(); i++)
        all[i] = key_of(i, bits);

    memory blocks[] = {upload(all), on_device(8 * rows), upload(std::vector<uint32_t>(rows, 1)), on_device(4 * rows)};
    auto *keys = reinterpret_cast<uint64_t *>(blocks[0].get()), *sorted = reinterpret_cast<uint64_t *>(blocks[1].get());
    auto *values = reinterpret_cast<uint32_t *>(blocks[2].get()), *out = reinterpret_cast<uint32_t *>(blocks[3].get());

    if (!bits) {
        time_cub("scan in one event", rows, [&](void *scratch, size_t &bytes) {
            return cub::DeviceScan::ExclusiveSum(scratch, bytes, values, out, rows);
        });
    }
    // It is told how many bits the keys have.
    time_cub("sort of " + kind + " in one event", rows, [&](void *scratch, size_t &bytes) {
        return cub::DeviceRadixSort::SortPairs(scratch, bytes, keys, sorted, values, out, rows, 0, bits ? bits : 36);
    });
    for (int rows_an_event : {8, 5000}) {
        std::vector<int> firsts;
        for (int first = 0; first < rows + rows_an_event; first += rows_an_event)
            firsts.push_back(std::min(first, rows));

        memory copy = upload(firsts);
        auto *offsets = reinterpret_cast<int *>(copy.get());
        time_cub("sort of " + kind + " in events of " + to_string(rows_an_event), rows,
                 [&](void *scratch, size_t &bytes) {
                     return cub::DeviceSegmentedSort::StableSortPairs(scratch, bytes, keys, sorted, values, out, rows,
                                                                      int(firsts.size() - 1), offsets, offsets + 1);
                 });
    }
}

void library()
{
    launch(1);
    for (int bits : {0, 36, 64})
        sort_and_scan(tiny ? 10000 : 10000000, bits);
}

// Returns false if it has failed.
bool attempt(const char *name, void (*part)())
{
    try {
        part();
        return true;
    } catch (cudaError_t status) {
        printf("%s\t\t%s\n", name, cudaGetErrorString(status));
        fflush(stdout);
        cudaGetLastError();
        return status == cudaErrorNoKernelImageForDevice;
    }
}

} // namespace

int main(int count, char **arguments)
{
    auto has = [&](const string &option) { return std::count(arguments + 1, arguments + count, option) > 0; };

    tiny = has("--tiny");
    largest = tiny ? MIB : largest;
    if (!attempt("Opening a context", open_context))
        return 1;
    if (has("--library"))
        return !attempt("CUB's sort and scan", library);

    bool passed = attempt("The bus", bus);
    passed &= attempt("Launches", launches);
    passed &= attempt("Allocations", allocations);
    passed &= attempt("Pinning", pinning);
    passed &= attempt("Copies on the host", host_copies);
    passed &= attempt("CUB's sort and scan", library);
    return !passed;
}
