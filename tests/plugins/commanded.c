/* Factories to launch, fuse, constrain and defer. */
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <vesper.h>

VSP_TABLE(number, (int64_t, n));

VSP_KERNEL(affine, IN(number, in), OPTIONAL_CONDITION(number, shift), OUT_LIKE(number, out, in),
           PARAM(int64_t, scale, 1), PARAM(int64_t, bad, 999999))
{
    VSP_FOR_ROWS(i, in) {
        if (in.n[i] == bad)
            vsp_fail(vsp_event_of(in, i), "a bad number");
        else
            out.n[i] = scale * in.n[i] + (shift.rows ? shift.n[0] : 0);
    }
}

VSP_KERNEL(odd, IN(number, in), EMIT(number, out, in), PARAM(uint32_t, copies, 1))
{
    VSP_FOR_ROWS(i, in) {
        for (uint32_t k = 0; in.n[i] % 2 && k < copies; k++) {
            VSP_EMIT(row, out);
            out.n[row] = in.n[i];
        }
    }
}

/* The steps until 1. */
VSP_STEP(begin, IN(number, in), OUT_LIKE(number, out, in), SCRATCH(number, now, in))
{
    VSP_FOR_ROWS(i, in) {
        now.n[i] = in.n[i];
        out.n[i] = 0;
    }
}

VSP_STEP(advance, UPDATE(number, now), UPDATE(number, out))
{
    VSP_FOR_ROWS(i, now) {
        if (now.n[i] > 1) {
            now.n[i] = now.n[i] % 2 ? 3 * now.n[i] + 1 : now.n[i] / 2;
            out.n[i]++;
            vsp_again(vsp_event_of(now, i));
        }
    }
}

VSP_FACTORY(collatz, STEP(begin), REPEAT(1000, advance));
VSP_FACTORY(picky, STEP(begin), NEEDS("memory >= 1024 TiB"));

VSP_KERNEL(churn, IN(number, in), OUT_LIKE(number, out, in), PARAM(uint32_t, rounds, 0))
{
    VSP_FOR_ROWS(i, in) {
        uint64_t state = (uint64_t)in.n[i];
        for (uint32_t k = 0; k < rounds; k++)
            state = (state ^ state >> 29) * 6364136223846793005U + 1;
        out.n[i] = (int64_t)state;
    }
}

VSP_PREDICATE(is_second, device)
{
    return device->index == 2;
}

#ifndef VSP_DEVICE
#include <starpu.h>

#include <vesper/native.h>

static bool refuse(__attribute__((unused)) vsp_native *call, vsp_error **error)
{
    return vsp_error_set(error, VSP_ERROR_DEVICE, "the launch was refused.");
}

VSP_FACTORY(shy, STEP(churn), NATIVE_OPENCL(refuse), NATIVE_CUDA(refuse));

static void never_called(__attribute__((unused)) void **buffers, __attribute__((unused)) void *packed)
{
    abort();
}

static struct starpu_codelet of_one = {.cpu_funcs = {never_called}, .nbuffers = 1, .modes = {STARPU_R}};
static struct starpu_codelet in_place = {.cpu_funcs = {never_called}, .nbuffers = 2, .modes = {STARPU_RW, STARPU_W}};
VSP_FACTORY(too_few, IN(number, in), OUT_LIKE(number, out, in), STARPU_CODELET(of_one));
VSP_FACTORY(writes_input, IN(number, in), OUT_LIKE(number, out, in), STARPU_CODELET(in_place));

typedef struct request request;
struct request {
    vsp_cmd_event *done;
    int64_t *answer, question, bad;
    request *next;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static request *waiting;
static uint32_t waiting_count;

static void *answer(void *data)
{
    usleep(10000);
    for (request *one = data, *next; one; one = next) {
        vsp_error *failure = NULL;
        if (one->question >= one->bad)
            vsp_error_set(&failure, VSP_ERROR_DATA, "the service refuses %d", (int)one->question);
        *one->answer = -one->question;
        vsp_cmd_complete(one->done, failure, NULL);
        vsp_cmd_release(one->done);
        vsp_error_free(failure);
        next = one->next;
        free(one);
    }
    return NULL;
}

/* The service answers only once that many wait, so that a job whose waits don't overlap never ends. */
static void ask(request made, uint32_t together)
{
    pthread_t thread;

    pthread_mutex_lock(&lock);
    made.next = waiting;
    waiting = memcpy(malloc(sizeof made), &made, sizeof made);
    if (++waiting_count == together) {
        pthread_create(&thread, NULL, answer, waiting);
        pthread_detach(thread);
        waiting = NULL;
        waiting_count = 0;
    }
    pthread_mutex_unlock(&lock);
}
#endif

VSP_HOST_FACTORY(later, IN(number, in), OUT_EVENT(number, out), PARAM(uint32_t, together, 1),
                 PARAM(int64_t, bad, 1000000))
{
    ask((request){vsp_defer(), out.n, in.n[0], bad}, together);
}

VSP_HOST_FACTORY(later_rows, EMIT(number, out))
{
    vsp_cmd_release(vsp_defer());
}
