/* Records gather in memory, and a thread writes them ten times a second, so that even a killed job leaves a trace. */
#include "base/recorder.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <sys/file.h>
#include <unistd.h>
#include <zlib.h>

enum {
    FEWEST_BETWEEN_CHECKS = 32,
    /* Far more than both traces gain with one record. */
    BYTES_PER_RECORD = 64 << 10,
    /* What both traces may gain between two checks, and at their end. */
    RESERVE = 256 << 10,
    LONGEST_TEXT = 1000,
    MOST_NODES = 64,
    SHORTEST_READ_NS = 2000,
    SHORTEST_ALLOCATION_NS = 20000
};

static const double write_period = 0.1;

atomic_bool recorder_armed;
static GMutex lock;
static GCond changed;
static _Thread_local uint64_t lap_began;

static struct recorder {
    trace_options options;
    char *path;
    FILE *file;
    GThread *thread;
    const second_trace *second;
    GHashTable *texts;
    GByteArray *waiting;
    uint64_t size, until_check; /* the second counts records */
    uint64_t began, turned_on, turned_off;
    uint64_t first_batch, batches;
    bool on, full, closing;
    struct {
        uint64_t recorded, peak;
    } memory[MOST_NODES];
} self;

static void append(const void *bytes, size_t size)
{
    g_byte_array_append(self.waiting, bytes, (guint)size);
    self.size += size;
}

static uint32_t number_of(const char *text)
{
    if (!text || !*text)
        return 0;

    uint32_t number = GPOINTER_TO_UINT(g_hash_table_lookup(self.texts, text));
    if (number)
        return number;
    size_t length = strnlen(text, LONGEST_TEXT);
    append(&(record){.kind = RECORD_TEXT, .amount = length}, sizeof(record));
    append(text, length);
    number = g_hash_table_size(self.texts) + 1;
    g_hash_table_insert(self.texts, g_strdup(text), GUINT_TO_POINTER(number));
    return number;
}

static void store(const trace_entry *entry)
{
    bool timed = entry->kind >= RECORD_ON && self.began;
    record made = {timed ? entry->begin - self.began : 0,
                   timed ? entry->end - self.began : 0,
                   entry->batch,
                   entry->amount,
                   entry->detail,
                   number_of(entry->name),
                   number_of(entry->other),
                   entry->place,
                   entry->kind};

    append(&made, sizeof made);
}

static void store_now(record_kind kind, const char *name, const char *other)
{
    uint64_t now = now_ns();

    store(&(trace_entry){kind, name, RECORD_NO_BATCH, now, now, self.thread != NULL, .other = other});
}

static void turn(bool on)
{
    if (on == self.on || self.full)
        return;
    self.on = on;
    *(on ? &self.turned_on : &self.turned_off) = now_ns();
    store_now(on ? RECORD_ON : RECORD_OFF, NULL, NULL);
    if (self.second)
        self.second->turn(on);
}

static void seal(const char *why)
{
    turn(false);
    store_now(RECORD_FACT, "cut", why);
    self.full = true;
    if (self.second)
        self.second->seal();
}

/* Returns the warning, which is for when the lock is free: a handler may make a mark. */
static char *check_size(void)
{
    const uint64_t needed = self.size + (self.second ? self.second->size() : 0) + RESERVE;

    /* FxT's size takes a system call, while all workers wait for the lock. So it is asked seldom while there is room.
     */
    self.until_check =
        MAX((self.options.limit - MIN(needed, self.options.limit)) / BYTES_PER_RECORD, FEWEST_BETWEEN_CHECKS);
    if (self.full || needed < self.options.limit)
        return NULL;

    g_autofree char *limit = format_bytes(self.options.limit);
    char *warning = g_strdup_printf(
        "the trace has reached its size of %s, and ends here. Raise job.trace_size, or set job.trace_window.", limit);
    seal(limit);
    return warning;
}

static void unlock_and_warn(char *warning)
{
    g_mutex_unlock(&lock);
    if (warning)
        vsp_log(VSP_LOG_WARNING, "%s", warning);
    g_free(warning);
}

static void tell_second(const trace_entry *entry)
{
    static const char *const verbs[RECORD_KINDS] = {
        [RECORD_READ] = "read", [RECORD_LOAD] = "load", [RECORD_WRITE] = "write", [RECORD_COMPILE] = "compile for"};
    char text[LONGEST_TEXT], batch[32] = "";

    if (entry->kind == RECORD_MARK)
        self.second->mark(entry->name);
    if (!verbs[entry->kind])
        return;
    if (entry->batch != RECORD_NO_BATCH)
        snprintf(batch, sizeof batch, ", batch %" PRIu64, entry->batch);
    snprintf(text, sizeof text, "%s %s%s, took %" PRIu64 " us", verbs[entry->kind], entry->name, batch,
             (entry->end - entry->begin) / 1000);
    self.second->mark(text);
}

/* A task or a transfer counts only if all of it lies within the window. The rest is cut to fit. */
static bool fit_to_window(trace_entry *entry)
{
    trace_entry whole = *entry;

    if (!self.turned_on)
        return false;
    entry->begin = MAX(entry->begin, self.turned_on);
    entry->end = self.on ? entry->end : MIN(entry->end, self.turned_off);
    return entry->begin <= entry->end &&
           (entry->kind > RECORD_TRANSFER || (entry->begin == whole.begin && entry->end == whole.end));
}

void recorder_add(const trace_entry *entry)
{
    trace_entry own = *entry;
    bool happened = own.kind >= RECORD_TASK;

    own.end = own.end ? own.end : now_ns();
    own.begin = own.begin ? own.begin : own.end;
    if (own.kind == RECORD_ALLOCATE && own.end - own.begin < SHORTEST_ALLOCATION_NS)
        return;
    g_mutex_lock(&lock);
    if (happened && own.batch != RECORD_NO_BATCH) {
        own.batch += self.first_batch;
        self.batches = MAX(self.batches, own.batch + 1);
    }
    /* How the job ended is worth a place in the reserve. */
    bool has_room = self.size + RESERVE / 2 < self.options.limit;
    if (!recorder_armed || (happened ? !fit_to_window(&own) : !has_room)) {
        g_mutex_unlock(&lock);
        return;
    }
    store(&own);
    if (self.second && self.on)
        tell_second(&own);
    unlock_and_warn(self.until_check-- > 1 ? NULL : check_size());
}

void trace_lap(record_kind kind, const char *name, uint64_t batch)
{
    if (!tracing())
        return;

    uint64_t began = lap_began, now = lap_began = now_ns();
    if (name && (kind != RECORD_READ || now - began >= SHORTEST_READ_NS))
        recorder_add(&(trace_entry){kind, name, batch, began, now});
}

void trace_memory(unsigned node, uint64_t bytes)
{
    if (!tracing() || node >= MOST_NODES)
        return;

    uint64_t last = self.memory[node].recorded, peak = self.memory[node].peak;
    if (bytes <= peak && MAX(bytes, last) - MIN(bytes, last) <= MAX(peak / 32, 64 << 10))
        return;
    self.memory[node].recorded = bytes;
    self.memory[node].peak = MAX(peak, bytes);
    TRACE(RECORD_MEMORY, NULL, RECORD_NO_BATCH, .amount = bytes, .place = node);
}

void vsp_trace_mark(const char *format, ...)
{
    char text[LONGEST_TEXT];
    va_list arguments;

    if (!tracing())
        return;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    TRACE(RECORD_MARK, text, RECORD_NO_BATCH);
}

/* Lets go of the lock meanwhile. */
static void write_waiting(void)
{
    if (!self.waiting->len)
        return;

    g_autoptr(GByteArray) records = self.waiting;
    self.waiting = g_byte_array_sized_new(2 * records->len);
    self.size += sizeof(record_chunk);
    g_mutex_unlock(&lock);
    record_chunk chunk = {records->len, (uint32_t)crc32_z(0, records->data, records->len)};
    bool failed = !ferror(self.file) && (!fwrite(&chunk, sizeof chunk, 1, self.file) ||
                                         !fwrite(records->data, records->len, 1, self.file) || fflush(self.file) != 0);
    if (failed)
        vsp_log(VSP_LOG_WARNING, "can't write %s: %s. The trace ends here.", self.path, g_strerror(errno));
    g_mutex_lock(&lock);
    if (failed && !self.full)
        seal("the disk's");
}

/* Returns the seconds until it next has to act. */
static double follow_window(void)
{
    double now = (double)(now_ns() - self.began) / 1e9;

    if (now >= self.options.from) {
        self.options.from = INFINITY;
        turn(true);
    }
    if (now >= self.options.until) {
        self.options.until = INFINITY;
        turn(false);
    }
    return MIN(self.options.from, self.options.until) - now;
}

static void *keep_writing(void *data G_GNUC_UNUSED)
{
    g_mutex_lock(&lock);
    while (!self.closing) {
        write_waiting();
        unlock_and_warn(check_size());
        g_mutex_lock(&lock);
        double next = follow_window();
        if (!self.closing)
            g_cond_wait_until(&changed, &lock, deadline_after(MIN(next, write_period)));
    }
    g_mutex_unlock(&lock);
    return NULL;
}

/* Files of these names are Vesper's only beside its own. */
/* NOLINTNEXTLINE(bugprone-suspicious-missing-comma): FXT_FILE is made of two */
static const char *const companions[] = {FXT_FILE, PERFETTO_FILE, REPORT_FILE, STARPU_FILES};

static void remove_old_trace(const char *folder)
{
    for (size_t i = 0; i < G_N_ELEMENTS(companions); i++) {
        g_autofree char *path = g_build_filename(folder, companions[i], NULL);
        unlink(path);
    }
}

/* A file that this trace, its report or the next trace would destroy, or NULL. The caller frees it. */
static char *find_foreign_file(const char *folder, const char *path)
{
    g_autoptr(GMappedFile) old =
        g_file_test(path, G_FILE_TEST_IS_REGULAR) ? g_mapped_file_new(path, false, NULL) : NULL;

    if (old) {
        size_t size = MIN(g_mapped_file_get_length(old), strlen(RECORD_MAGIC));
        return size && memcmp(g_mapped_file_get_contents(old), RECORD_MAGIC, size) != 0 ? g_strdup(path) : NULL;
    }
    for (size_t i = 0; i < G_N_ELEMENTS(companions); i++) {
        g_autofree char *other = g_build_filename(folder, companions[i], NULL);
        if (g_file_test(other, G_FILE_TEST_EXISTS))
            return g_steal_pointer(&other);
    }
    return NULL;
}

static FILE *create(const char *folder, const char *path, vsp_error **error)
{
    g_autofree char *foreign = find_foreign_file(folder, path);

    if (foreign) {
        vsp_error_set(error, VSP_ERROR_USAGE,
                      "a trace in %s would overwrite %s, which is of no trace. Name another folder.", folder, foreign);
        return NULL;
    }

    bool replaces = g_file_test(path, G_FILE_TEST_EXISTS);
    FILE *file = g_mkdir_with_parents(folder, 0777) == 0 ? fopen(path, "abe") : NULL;

    if (!file) {
        error_from_errno(error, VSP_ERROR_USAGE, "record a trace in", folder);
        return NULL;
    }
    if (flock(fileno(file), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
        vsp_error_set(error, VSP_ERROR_USAGE, "another job is recording a trace in %s.", folder);
    } else if (ftruncate(fileno(file), 0) != 0 ||
               !fwrite(&(record_header){RECORD_MAGIC, RECORD_FORMAT}, sizeof(record_header), 1, file) ||
               fflush(file) != 0) {
        error_from_errno(error, VSP_ERROR_SYSTEM, "write", path);
    } else {
        if (replaces)
            remove_old_trace(folder);
        return file;
    }
    fclose(file);
    return NULL;
}

bool recorder_open(const trace_options *options, vsp_error **error)
{
    g_autofree char *path = g_build_filename(options->folder, RECORD_FILE, NULL);
    FILE *file = create(options->folder, path, error);
    g_autoptr(GMutexLocker) held = g_mutex_locker_new(&lock);

    if (!file)
        return false;
    self = (struct recorder){*options,
                             g_steal_pointer(&path),
                             file,
                             .texts = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
                             .waiting = g_byte_array_new(),
                             .size = sizeof(record_header)};
    recorder_armed = true;
    return true;
}

void recorder_begin(const second_trace *second)
{
    g_autoptr(GMutexLocker) held = g_mutex_locker_new(&lock);

    self.second = second;
    self.began = now_ns();
    follow_window();
    self.thread = g_thread_new("vesper-trace", keep_writing, NULL);
}

bool recorder_turn(bool on, vsp_error **error)
{
    g_autoptr(GMutexLocker) held = g_mutex_locker_new(&lock);

    if (!recorder_armed)
        return vsp_error_set(error, VSP_ERROR_USAGE,
                             "the runtime isn't armed for tracing. Set job.trace before it starts.");
    if (on && self.full)
        return vsp_error_set(error, VSP_ERROR_USAGE, "the trace is full. Raise job.trace_size.");
    self.options.from = self.options.until = INFINITY;
    turn(on);
    return true;
}

void recorder_next_job(void)
{
    g_autoptr(GMutexLocker) held = g_mutex_locker_new(&lock);

    self.first_batch = self.batches;
}

void recorder_close(void)
{
    if (!recorder_armed)
        return;
    g_mutex_lock(&lock);
    self.closing = true;
    g_cond_signal(&changed);
    g_mutex_unlock(&lock);
    if (self.thread)
        g_thread_join(self.thread);

    g_mutex_lock(&lock);
    recorder_armed = false;
    self.second = NULL;
    store_now(RECORD_END, NULL, NULL);
    write_waiting();
    fclose(self.file);
    g_hash_table_unref(self.texts);
    g_byte_array_unref(self.waiting);
    g_free(self.path);
    g_mutex_unlock(&lock);
}
