/* Code that hangs or crashes at one event. */
#include <vesper.h>

VSP_TABLE(number, (int64_t, n));

#ifndef VSP_DEVICE
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define UNCHECKED __attribute__((noinline, no_sanitize("address", "undefined")))

/* NOLINTNEXTLINE(misc-no-recursion) */
UNCHECKED static int descend(volatile const char *above)
{
    volatile char frame[256] = {*above};

    return *above ? descend(frame) + frame[1] : 0;
}

UNCHECKED static int misbehave(const char *how)
{
    static volatile int zero, seven = 7;

    if (!strcmp(how, "address"))
        return *(volatile int *)mmap(NULL, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (!strcmp(how, "bus"))
        return *(volatile int *)mmap(NULL, 1, PROT_READ, MAP_SHARED, memfd_create("empty", 0), 0);
    if (!strcmp(how, "stack"))
        return descend("x");
    if (!strcmp(how, "division"))
        return seven / zero; /* NOLINT(clang-analyzer-core.DivideZero) */
    if (!strcmp(how, "instruction"))
        raise(SIGILL);
    if (!strcmp(how, "abort"))
        abort();
    /* It hangs until the test makes the file "go", if it ever does. */
    close(creat("hanging", 0600));
    while (access("go", F_OK) != 0)
        usleep(20000);
    return 0;
}

static const vsp_item items[] = VSP_ITEMS(PARAM(vsp_text, how, "hang"));

static void *open_sink(vsp_sink *sink, __attribute__((unused)) const char *path,
                       __attribute__((unused)) vsp_error **error)
{
    return sink;
}

static bool write_badly(void *sink, __attribute__((unused)) const vsp_table *events,
                        __attribute__((unused)) const vsp_table *const *tables,
                        __attribute__((unused)) vsp_error **error)
{
    return !misbehave(vsp_param_text(vsp_sink_params(sink), "how"));
}

static const vsp_sink_type sink = {sizeof sink, "unruly", items, NULL, true, NULL, open_sink, write_badly};
VSP_REGISTER(VSP_KIND_SINK, sink);

static bool write_nothing(__attribute__((unused)) void *sink, __attribute__((unused)) const vsp_table *events,
                          __attribute__((unused)) const vsp_table *const *tables,
                          __attribute__((unused)) vsp_error **error)
{
    return true;
}

static bool close_badly(void *sink, __attribute__((unused)) bool complete, __attribute__((unused)) vsp_error **error)
{
    return !misbehave(vsp_param_text(vsp_sink_params(sink), "how"));
}

static const vsp_sink_type closing = {sizeof closing, "closes_badly",      items, NULL, true, NULL, open_sink,
                                      write_nothing,  .close = close_badly};
VSP_REGISTER(VSP_KIND_SINK, closing);

/* A sink that closes last does so while the job commits its outputs. */
static const vsp_sink_type committing = {
    sizeof committing,    "commits_badly",    items, NULL, true, NULL, open_sink, write_nothing,
    .close = close_badly, .closes_last = true};
VSP_REGISTER(VSP_KIND_SINK, committing);

static const vsp_item source_items[] = VSP_ITEMS(EMIT(number, numbers), PARAM(vsp_text, how, "hang"));

static void *open_source(vsp_source *source, __attribute__((unused)) vsp_stream *stream,
                         __attribute__((unused)) vsp_error **error)
{
    return source;
}

static vsp_read_result read_badly(vsp_source *source, __attribute__((unused)) void *state,
                                  __attribute__((unused)) vsp_error **error)
{
    return misbehave(vsp_param_text(vsp_source_params(source), "how")) ? VSP_READ_MORE : VSP_READ_END;
}

static void close_source(__attribute__((unused)) void *state)
{
}

static const vsp_source_type source = {sizeof source, "unruly",    source_items, NULL,
                                       true,          open_source, read_badly,   close_source};
VSP_REGISTER(VSP_KIND_SOURCE, source);

static bool end_badly(const vsp_boundary *at, __attribute__((unused)) vsp_error **error)
{
    return !misbehave(vsp_param_text(at->params, "how"));
}

/* The event `bad` fails, but only once the one that hangs has begun to. */
VSP_HOST_FACTORY(unruly, IN(number, numbers), OUT_EVENT(number, out), PARAM(vsp_text, how, "hang"),
                 PARAM(int64_t, at, 25), PARAM(int64_t, bad, 1000000))
{
    static _Atomic bool reached;

    while (numbers.n[0] == bad && !reached)
        usleep(1000);
    if (numbers.n[0] == bad)
        vsp_fail_here("the first cause.");
    if (numbers.n[0] == at)
        reached = true;
    out.n[0] = numbers.n[0] + (numbers.n[0] == at ? misbehave(how.chars) : 0);
}

VSP_HOST_FACTORY(ends_badly, IN(number, numbers), OUT_EVENT(number, out), PARAM(vsp_text, how, "hang"),
                 END_JOB(end_badly))
{
    out.n[0] = numbers.n[0] + !how.chars;
}

VSP_HOST_FACTORY(forgetful, IN(number, numbers), OUT_EVENT(number, out), PARAM(int64_t, at, 25))
{
    static vsp_cmd_event *volatile forgotten;

    out.n[0] = numbers.n[0];
    if (numbers.n[0] == at && !forgotten)
        forgotten = vsp_defer();
}
#endif

VSP_KERNEL(wild, IN(number, numbers), OUT_LIKE(number, out, numbers), PARAM(int64_t, reach, 0), PARAM(int64_t, by, 1))
{
    VSP_FOR_ROWS(i, numbers)
        out.n[i + (numbers.n[i] == 25 ? reach : 0)] = numbers.n[i] / by;
}
