/* State that a checkpoint must carry, and mishaps that aren't part of a job's identity. */
#include <fcntl.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include <vesper.h>

VSP_TABLE(past, (uint64_t, digest), (uint64_t, stretches));

typedef struct {
    uint64_t digest, stretches;
} memory;

static bool count_stretch(const vsp_boundary *at, __attribute__((unused)) vsp_error **error)
{
    ((memory *)at->states[0])->stretches++;
    return true;
}

static bool save(const vsp_boundary *at, FILE *file, __attribute__((unused)) vsp_error **error)
{
    return fwrite(at->states[0], sizeof(memory), 1, file) == 1;
}

static bool load(const vsp_boundary *at, FILE *file, __attribute__((unused)) vsp_error **error)
{
    return fread(at->states[0], sizeof(memory), 1, file) == 1;
}

/* Each row depends on all the events before it, and on every begin and end call. */
VSP_HOST_FACTORY(remember, IN(vsp_event, events), ORDERED, STATE(memory, so_far), OUT_EVENT(past, self),
                 BEGIN_RUN(count_stretch), END_BLOCK(count_stretch), SAVE(save), LOAD(load))
{
    self.digest[0] = so_far->digest = so_far->digest * 31 + events.event[0];
    self.stretches[0] = so_far->stretches;
}

VSP_HOST_FACTORY(forget, IN(vsp_event, events), ORDERED, STATE(uint64_t, so_far), OUT_EVENT(past, self))
{
    self.digest[0] = (*so_far)++;
    self.stretches[0] = 0;
}

static bool is_named(const char *variable, uint64_t event)
{
    const char *text = getenv(variable);

    return text && strtoull(text, NULL, 10) == event;
}

static long number_in(const char *variable, long otherwise)
{
    const char *text = getenv(variable);
    return text ? strtol(text, NULL, 10) : otherwise;
}

/* Processes count together in the size of a file. This adds one, and waits for that many. */
static void count_and_await(const char *path, long count)
{
    const int file = open(path, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0600);
    struct stat facts;

    if (write(file, "+", 1) != 1)
        abort();
    while (fstat(file, &facts) == 0 && facts.st_size < count)
        usleep(5000);
    close(file);
}

/* With MEET, a rank's first event waits until that many ranks have one, and the file "begun" counts all their events.
 * A rank that also has LAG waits until there are that many. */
static void keep_pace(void)
{
    static atomic_bool has_met;

    if (!atomic_exchange(&has_met, true))
        count_and_await("met", number_in("MEET", 0));
    count_and_await("begun", number_in("LAG", 0));
}

/* It crashes from the event CRASH_AT on, fails FAIL_AT and takes NAP_US for each. At HOLD_AT it makes the file "held",
 * and waits until that is gone. */
VSP_HOST_FACTORY(mishap, IN(vsp_event, events), FILTER(verdict))
{
    if (getenv("MEET"))
        keep_pace();
    if (events.event[0] >= (uint64_t)number_in("CRASH_AT", -1))
        raise(SIGSEGV);
    if (is_named("HOLD_AT", events.event[0])) {
        FILE *file = fopen("held", "w");
        if (file)
            fclose(file);
        while (access("held", F_OK) == 0)
            usleep(5000);
    }
    if (is_named("FAIL_AT", events.event[0]))
        vsp_fail_here("it was told to fail.");

    if (getenv("NAP_US"))
        usleep((useconds_t)number_in("NAP_US", 0));
    verdict.accept[0] = 1;
}
