/* A library for LD_PRELOAD that gives backtraces where there is no debugger, or none may attach. A thread adds its own
 * to the file that VESPER_BACKTRACES names: when it crashes, and when it is sent the last real-time signal but one.
 * supervisor.py sends that, and puts names to the addresses. */
#include "config.h"

#include <errno.h>
#include <execinfo.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

enum {
    MOST_FRAMES = 64
};

static char path[PATH_MAX];

/* NOLINTBEGIN(bugprone-signal-handler): none of these allocates or locks, once the unwinder is loaded */
static void write_backtrace(const char *cause)
{
    void *frames[MOST_FRAMES];
    char name[16] = "";
    int count = backtrace(frames, MOST_FRAMES);
    int file = open(path, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0600);
    char head[256];

    if (file < 0)
        return;
    prctl(PR_GET_NAME, name);
    snprintf(head, sizeof head, "%.64s, process %d, thread %d (%s): %s\n", program_invocation_short_name, getpid(),
             gettid(), name, cause);
    if (write(file, head, strlen(head)) > 0)
        backtrace_symbols_fd(frames, count, file);
    /* An empty line tells that the backtrace is whole. */
    while (write(file, "\n", 1) < 0 && errno == EINTR)
        continue;
    close(file);
}

static void on_request(__attribute__((unused)) int number)
{
    int saved = errno;

    write_backtrace("stopped here");
    errno = saved;
}

/* The vesper command passes a crash on only to a handler of this form. */
static void on_crash(int number, __attribute__((unused)) siginfo_t *info, __attribute__((unused)) void *context)
{
    char cause[32];

    snprintf(cause, sizeof cause, "crashed with signal %d", number);
    write_backtrace(cause);
    signal(number, SIG_DFL);
    raise(number);
}
/* NOLINTEND(bugprone-signal-handler) */

__attribute__((constructor)) static void start(void)
{
    const int crashes[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGABRT};
    const char *wanted = getenv("VESPER_BACKTRACES");
    struct sigaction before;
    void *frame;

    if (!wanted)
        return;
    snprintf(path, sizeof path, "%s", wanted);
    backtrace(&frame, 1); /* loads the unwinder */
    sigaction(SIGRTMAX - 1, &(struct sigaction){.sa_handler = on_request, .sa_flags = SA_RESTART}, NULL);
    for (size_t i = 0; i < sizeof crashes / sizeof *crashes; i++) {
        if (sigaction(crashes[i], NULL, &before) == 0 && before.sa_handler == SIG_DFL)
            sigaction(crashes[i], &(struct sigaction){.sa_sigaction = on_crash, .sa_flags = SA_SIGINFO | SA_ONSTACK},
                      NULL);
    }
}
