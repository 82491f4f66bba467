/* A library for LD_PRELOAD whose monotonic clocks run only while every thread of the process sleeps. A thread that
 * works, waits for a core or waits for the disk stops them. So a program measures just the sleeps that a test has
 * planted, and measures the same on a busy machine as on an idle one. Being suspended takes an hour. */
#include "config.h"

#include <dirent.h>
#include <fcntl.h>
#include <glib.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define EXPORTED __attribute__((visibility("default")))

enum {
    SECOND_NS = 1000000000,
    READING_NS = 200, /* so that no two readings are the same */
    LOOK_EVERY_NS = 500000,
    POLL_US = 2000,
    /* A look may miss a thread that another has woken meanwhile, and is then wrong by one step. */
    LONGEST_STEP_NS = 4000000
};

typedef struct {
    GList link;
    GCond *woken;
    int64_t until_ns;
} sleeper;

static _Atomic int64_t steady_ns = SECOND_NS;
static GMutex lock;
static GQueue sleepers;

EXPORTED int clock_gettime(clockid_t clock, struct timespec *time)
{
    if (clock != CLOCK_MONOTONIC && clock != CLOCK_MONOTONIC_RAW)
        return (int)syscall(SYS_clock_gettime, clock, time);

    const int64_t ns = atomic_fetch_add(&steady_ns, READING_NS);
    *time = (struct timespec){ns / SECOND_NS, ns % SECOND_NS};
    return 0;
}

static int64_t real_ns(void)
{
    struct timespec time;

    syscall(SYS_clock_gettime, CLOCK_MONOTONIC, &time);
    return time.tv_sec * SECOND_NS + time.tv_nsec;
}

static bool is_asleep(DIR *threads, const char *thread)
{
    char path[300], text[100] = "";

    g_snprintf(path, sizeof path, "%s/stat", thread);
    const int file = openat(dirfd(threads), path, O_RDONLY | O_CLOEXEC);
    const bool found = file >= 0 && read(file, text, sizeof text - 1) > 0 && strstr(text, ") S ");
    close(file);
    return found;
}

static bool others_sleep(DIR *threads)
{
    rewinddir(threads);
    for (const struct dirent *one; (one = readdir(threads));) {
        const long thread = strtol(one->d_name, NULL, 10);
        if (thread && thread != gettid() && !is_asleep(threads, one->d_name))
            return false;
    }
    return true;
}

/* It stops at the end of the next sleep. A sleeper that misses its signal gets another at the next look. */
static void advance(int64_t ns)
{
    g_autoptr(GMutexLocker) held = g_mutex_locker_new(&lock);

    for (const GList *link = sleepers.head; link; link = link->next)
        ns = MIN(ns, ((const sleeper *)link->data)->until_ns - steady_ns);
    steady_ns += MAX(ns, 0);
    for (const GList *link = sleepers.head; link; link = link->next) {
        const sleeper *one = link->data;
        if (one->until_ns <= steady_ns)
            g_cond_broadcast(one->woken);
    }
}

static void *keep_time(void *threads)
{
    for (;;) {
        const int64_t before = real_ns();
        nanosleep(&(struct timespec){0, LOOK_EVERY_NS}, NULL);

        const int64_t passed = real_ns() - before;
        advance(others_sleep(threads) ? MIN(passed, LONGEST_STEP_NS) : 0);
    }
    return NULL;
}

static void start_keeping_time(void)
{
    DIR *threads = opendir("/proc/self/task");
    sigset_t all, before;
    pthread_t thread;

    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    if (!threads || pthread_create(&thread, NULL, keep_time, threads) != 0)
        abort();
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}

EXPORTED gboolean g_cond_wait_until(GCond *woken, GMutex *mutex, gint64 until_us)
{
    static pthread_once_t started = PTHREAD_ONCE_INIT;
    sleeper self = {{&self}, woken, 1000 * until_us};

    if (self.until_ns <= steady_ns)
        return false;
    pthread_once(&started, start_keeping_time);
    g_mutex_lock(&lock);
    g_queue_push_tail_link(&sleepers, &self.link);
    g_mutex_unlock(&lock);
    g_cond_wait(woken, mutex);
    g_mutex_lock(&lock);
    g_queue_unlink(&sleepers, &self.link);
    g_mutex_unlock(&lock);
    return steady_ns < self.until_ns;
}

static void sleep_until(int64_t until_us)
{
    GMutex mutex = {0};
    GCond woken = {0};

    g_mutex_lock(&mutex);
    while (g_cond_wait_until(&woken, &mutex, until_us))
        continue;
    g_mutex_unlock(&mutex);
}

EXPORTED int usleep(useconds_t us)
{
    sleep_until(steady_ns / 1000 + 1 + us);
    return 0;
}

/* The CUDA stand-in polls with this. Each short sleep would take a look of its own, so they end together. */
EXPORTED void g_usleep(gulong us)
{
    sleep_until(((steady_ns / 1000 + (int64_t)us) / POLL_US + 1) * POLL_US);
}

static void on_continue(int number G_GNUC_UNUSED)
{
    steady_ns += (int64_t)3600 * SECOND_NS;
}

__attribute__((constructor)) static void start(void)
{
    sigaction(SIGCONT, &(struct sigaction){.sa_handler = on_continue, .sa_flags = SA_RESTART}, NULL);
    /* Compilers that the program starts keep the real clock. */
    unsetenv("LD_PRELOAD");
}
