/* The folder is looked through again and again, which works on network file systems too. inotify only adds which files
 * a program on this machine is still writing. Where it can't tell, time alone decides, and a file that changes after
 * it was taken for whole fails the job. */
#include "live/folder.h"

#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <inttypes.h>
#include <sys/inotify.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file_names.h"

enum {
    SHORTEST_SCAN_INTERVAL_US = 50000,
    IDLE_PER_SCAN = 20, /* a large folder is looked through less often */
    LONGEST_SLEEP_MS = 5
};

typedef struct {
    char *name;
    uint64_t inode, size;
    int64_t modified_ns;
    int64_t steady_since; /* when it was first seen like that, on the monotonic clock */
    bool is_taken, is_present;
    bool was_missed; /* by the last scan, as one may be that is renamed meanwhile */
} followed_file;

typedef struct {
    live_input input;
    char *folder, *pattern;
    int watcher;         /* inotify's descriptor, or -1 */
    GHashTable *files;   /* a name to its followed_file */
    GHashTable *writing; /* the names of files that have been written to, and not closed since */
    GPtrArray *waiting;  /* the files that aren't taken, in the reverse of their order */
    atomic_uint_fast64_t waiting_bytes;
    int64_t next_scan;
    bool has_stopped; /* it has seen the request, so `waiting` is final */

    followed_file *growing; /* the one that is read as it is written, or NULL */
    int file;               /* its descriptor */
    uint64_t offset;        /* how much of it has been read */
    bool is_whole;          /* the open part has turned out to be a whole file */
} followed_folder;

static void followed_file_free(void *data)
{
    g_free(((followed_file *)data)->name);
    g_free(data);
}

static void hear_writers(followed_folder *self)
{
    _Alignas(struct inotify_event) char news[1 << 14];

    for (ssize_t size; self->watcher >= 0 && (size = read(self->watcher, news, sizeof news)) > 0;) {
        for (const char *at = news; at < news + size;) {
            const struct inotify_event *one = (const struct inotify_event *)at;
            at += sizeof *one + one->len;
            if (one->mask & IN_Q_OVERFLOW)
                g_hash_table_remove_all(self->writing);
            else if (one->len && one->mask & IN_MODIFY)
                g_hash_table_add(self->writing, g_strdup(one->name));
            else if (one->len)
                g_hash_table_remove(self->writing, one->name);
        }
    }
}

static int64_t modified_ns(const struct stat *status)
{
    return (int64_t)status->st_mtim.tv_sec * 1000000000 + status->st_mtim.tv_nsec;
}

static bool is_as_seen(const followed_file *one, const struct stat *status)
{
    return one->inode == status->st_ino && one->size == (uint64_t)status->st_size &&
           one->modified_ns == modified_ns(status);
}

static void note_status(followed_file *one, const struct stat *status)
{
    if (!is_as_seen(one, status))
        one->steady_since = g_get_monotonic_time();
    one->inode = status->st_ino;
    one->size = (uint64_t)status->st_size;
    one->modified_ns = modified_ns(status);
}

/* A file that was taken under another name, or NULL. The inode of one that is open can't have gone to another. */
static followed_file *find_renamed(const followed_folder *self, const struct stat *status)
{
    GHashTableIter each;
    followed_file *one;

    if (self->growing && self->growing->inode == status->st_ino)
        return self->growing;
    for (g_hash_table_iter_init(&each, self->files); g_hash_table_iter_next(&each, NULL, (void **)&one);) {
        if (one->is_taken && is_as_seen(one, status))
            return one;
    }
    return NULL;
}

static followed_file *add_file(followed_folder *self, const char *name, const struct stat *status)
{
    followed_file *one = self->input.parts ? find_renamed(self, status) : NULL;

    if (one) {
        g_hash_table_steal(self->files, one->name);
        g_free(one->name);
    } else {
        one = g_new0(followed_file, 1);
    }
    one->name = g_strdup(name);
    g_hash_table_replace(self->files, one->name, one);
    return one;
}

static bool see_file(followed_folder *self, const char *name, vsp_error **error)
{
    g_autofree char *path = g_build_filename(self->folder, name, NULL);
    followed_file *one = g_hash_table_lookup(self->files, name);
    struct stat status;

    if (stat(path, &status) != 0 || !S_ISREG(status.st_mode))
        return true;
    if (one && one->is_taken && (one == self->growing ? one->inode != status.st_ino : !is_as_seen(one, &status)))
        return vsp_error_set(error, VSP_ERROR_DATA,
                             "%s has changed since the job took it for whole. Have its writer finish one file before "
                             "it starts the next, or raise %s.settle_seconds.",
                             path, self->input.options.section);
    one = one ? one : add_file(self, name, &status);
    one->is_present = true;
    if (!one->is_taken || one == self->growing)
        note_status(one, &status);
    return true;
}

static int compare_backwards(const void *first, const void *second)
{
    return compare_naturally((*(followed_file *const *)second)->name, (*(followed_file *const *)first)->name);
}

static gboolean is_new_name_of(void *name G_GNUC_UNUSED, void *file, void *old)
{
    const followed_file *one = file;

    return one != old && !one->was_missed && one->inode == ((const followed_file *)old)->inode &&
           one->size >= ((const followed_file *)old)->size;
}

static bool check_none_lost(followed_folder *self, vsp_error **error)
{
    GHashTableIter each;
    followed_file *one;

    for (g_hash_table_iter_init(&each, self->files); g_hash_table_iter_next(&each, NULL, (void **)&one);) {
        const bool is_missing =
            !one->is_present && !one->is_taken && one->size && !g_hash_table_find(self->files, is_new_name_of, one);
        if (is_missing && one->was_missed)
            return vsp_error_set(error, VSP_ERROR_DATA, "%s in %s has gone before the job could read it.", one->name,
                                 self->folder);
        one->was_missed = is_missing;
    }
    return true;
}

/* Forgets the files that have gone. An empty file may yet be written, and so waits outside the order. */
static void list_waiting(followed_folder *self)
{
    GHashTableIter each;
    followed_file *one;
    uint64_t bytes = 0;

    g_ptr_array_set_size(self->waiting, 0);
    for (g_hash_table_iter_init(&each, self->files); g_hash_table_iter_next(&each, NULL, (void **)&one);) {
        const bool is_present = one->is_present;
        one->is_present = false;
        if (one->was_missed)
            continue;
        if (!is_present && one != self->growing) {
            g_hash_table_iter_remove(&each);
        } else if (!one->is_taken && one->size) {
            g_ptr_array_add(self->waiting, one);
            bytes += one->size;
        }
    }
    g_ptr_array_sort(self->waiting, compare_backwards);
    self->waiting_bytes = bytes;
}

/* Hidden files are the temporary ones of programs such as rsync, and unfinished ones those of other jobs. */
static bool scan(followed_folder *self, vsp_error **error)
{
    const int64_t began = g_get_monotonic_time();
    g_autoptr(GDir) entries = g_dir_open(self->folder, 0, NULL);

    if (!entries)
        return error_from_errno(error, VSP_ERROR_SYSTEM, "list", self->folder);
    for (const char *name; (name = g_dir_read_name(entries));) {
        if (!fnmatch(self->pattern, name, FNM_PERIOD | FNM_NOESCAPE) && !strstr(name, ".unfinished") &&
            !see_file(self, name, error))
            return false;
    }
    if (!check_none_lost(self, error))
        return false;
    list_waiting(self);
    hear_writers(self);

    const int64_t now = g_get_monotonic_time();
    self->next_scan = now + MAX(SHORTEST_SCAN_INTERVAL_US, IDLE_PER_SCAN * (now - began));
    return true;
}

static bool scan_if_due(followed_folder *self, vsp_error **error)
{
    const bool stops = self->input.is_stopping;

    if (self->has_stopped || (!stops && g_get_monotonic_time() < self->next_scan))
        return true;
    self->has_stopped = stops;
    return scan(self, error);
}

/* The file's own time spares a wait for one that was there before, but may be of another machine's clock. */
static bool has_settled(const followed_folder *self, const followed_file *one)
{
    const int64_t age = MAX(g_get_monotonic_time() - one->steady_since, g_get_real_time() - one->modified_ns / 1000);

    return (double)age >= self->input.options.settle_seconds * G_USEC_PER_SEC &&
           !g_hash_table_contains(self->writing, one->name);
}

static followed_file *first_waiting(const followed_folder *self)
{
    return self->waiting->len ? self->waiting->pdata[self->waiting->len - 1] : NULL;
}

static ptrdiff_t be_quiet(int milliseconds)
{
    g_usleep(1000UL * (gulong)MIN(milliseconds, LONGEST_SLEEP_MS));
    return STREAM_QUIET;
}

typedef enum {
    MAY_SETTLE,
    IS_SETTLED,
    WILL_NOT_SETTLE /* before the job ends */
} file_state;

/* What the last scan saw of a file may be out of date. Once the job is stopped, it waits for no writer. */
static file_state judge(const followed_folder *self, followed_file *one, const struct stat *status)
{
    if (self->has_stopped && (!is_as_seen(one, status) || g_hash_table_contains(self->writing, one->name)))
        return WILL_NOT_SETTLE;
    note_status(one, status);
    return has_settled(self, one) ? IS_SETTLED : MAY_SETTLE;
}

static file_state judge_waiting(const followed_folder *self, followed_file *one)
{
    g_autofree char *path = g_build_filename(self->folder, one->name, NULL);
    struct stat status;

    return stat(path, &status) == 0 ? judge(self, one, &status) : WILL_NOT_SETTLE;
}

/* The files that are there when the job is stopped are still read, as the bytes that a socket has are. */
static ptrdiff_t await(live_input *input, int milliseconds, vsp_error **error)
{
    followed_folder *self = (followed_folder *)input;

    if (!scan_if_due(self, error))
        return -1;

    followed_file *next = first_waiting(self);
    const file_state state = !next                              ? WILL_NOT_SETTLE
                             : input->options.takes_whole_files ? judge_waiting(self, next)
                                                                : IS_SETTLED;
    if (state == IS_SETTLED)
        return 1;
    if (state == MAY_SETTLE || !self->has_stopped)
        return be_quiet(milliseconds);
    if (next)
        vsp_log(VSP_LOG_WARNING, "%s in %s isn't whole yet, so the job ends before it.", next->name, self->folder);
    return 0;
}

/* Returns its path. */
static char *take_next(followed_folder *self)
{
    followed_file *next = g_ptr_array_steal_index(self->waiting, self->waiting->len - 1);

    next->is_taken = true;
    self->waiting_bytes -= MIN(next->size, self->waiting_bytes);
    self->input.parts++;
    self->input.is_connected = true;
    return g_build_filename(self->folder, next->name, NULL);
}

static void close_growing(followed_folder *self)
{
    if (g_steal_pointer(&self->growing))
        close(self->file);
}

static bool open_growing(followed_folder *self, vsp_error **error)
{
    followed_file *next = first_waiting(self);
    g_autofree char *path = take_next(self);

    self->file = open(path, O_RDONLY | O_CLOEXEC);
    self->offset = 0;
    self->growing = self->file >= 0 ? next : NULL;
    return self->growing || error_from_errno(error, VSP_ERROR_SYSTEM, "read", path);
}

/* At the end of what has been written so far. The file is whole once it has settled and another follows it. */
static ptrdiff_t wait_for_growth(followed_folder *self, int milliseconds, vsp_error **error)
{
    struct stat status;

    if (fstat(self->file, &status) != 0 || (uint64_t)status.st_size < self->offset) {
        vsp_error_set(error, VSP_ERROR_DATA, "%s in %s has become shorter while it was read.", self->growing->name,
                      self->folder);
        return -1;
    }

    const file_state state = judge(self, self->growing, &status);
    self->is_whole =
        state == IS_SETTLED && self->growing->size == self->offset && (self->waiting->len || self->has_stopped);
    if (!self->is_whole && state != WILL_NOT_SETTLE)
        return be_quiet(milliseconds);
    self->growing->is_taken = self->is_whole;
    close_growing(self);
    return 0;
}

static ptrdiff_t next_bytes(followed_folder *self, void *to, size_t size, int milliseconds, vsp_error **error)
{
    if (!self->growing) {
        const ptrdiff_t news = await(&self->input, milliseconds, error);
        if (news <= 0)
            return news;
        if (!open_growing(self, error))
            return -1;
    }

    if (!scan_if_due(self, error))
        return -1;

    const uint64_t end = self->has_stopped ? MAX(self->growing->size, self->offset) : UINT64_MAX;
    const ssize_t count = TEMP_FAILURE_RETRY(read(self->file, to, MIN(size, end - self->offset)));
    if (count < 0)
        error_from_errno(error, VSP_ERROR_SYSTEM, "read", self->growing->name);
    self->offset += (uint64_t)MAX(count, 0);
    return count ? count : wait_for_growth(self, milliseconds, error);
}

static ptrdiff_t read_part(void *data, void *to, size_t size, int milliseconds, vsp_error **error)
{
    followed_folder *self = data;

    return self->input.ending.since ? 0 : live_note_read(&self->input, next_bytes(self, to, size, milliseconds, error));
}

static bool is_live(void *data)
{
    return !((const followed_folder *)data)->is_whole;
}

static void cut_short(void *data, uint64_t size)
{
    live_cut_short(data, size, NULL);
}

/* A file that is whole already is read as any other, which lets workers share it. */
static vsp_stream *open_part(live_input *input, vsp_error **error)
{
    followed_folder *self = (followed_folder *)input;
    const stream_supply supply = {read_part, is_live, cut_short, self};

    close_growing(self);
    self->is_whole = false;
    if (!input->parts && !input->options.takes_whole_files && !scan_if_due(self, error))
        return NULL;

    followed_file *next = first_waiting(self);
    if (!next)
        return stream_from_supply(input->options.address, supply);
    if (input->options.takes_whole_files || (self->waiting->len > 1 && judge_waiting(self, next) == IS_SETTLED)) {
        g_autofree char *path = take_next(self);
        input->bytes += next->size;
        return stream_open(path, error);
    }

    g_autofree char *path = g_build_filename(self->folder, next->name, NULL);
    return open_growing(self, error) ? stream_from_supply(path, supply) : NULL;
}

static uint64_t backlog(live_input *input)
{
    return ((followed_folder *)input)->waiting_bytes;
}

/* A file that the job has left in the middle is free to grow. */
static bool finish(live_input *input, vsp_error **error)
{
    followed_folder *self = (followed_folder *)input;

    if (self->growing)
        self->growing->is_taken = false;
    close_growing(self);
    return scan(self, error);
}

static void clear(live_input *input)
{
    followed_folder *self = (followed_folder *)input;

    close_growing(self);
    if (self->watcher >= 0)
        close(self->watcher);
    g_ptr_array_unref(self->waiting);
    g_hash_table_unref(self->files);
    g_hash_table_unref(self->writing);
    g_free(self->folder);
    g_free(self->pattern);
}

static const live_kind folder_kind = {await, open_part, backlog, finish, clear};

live_input *folder_new(const live_options *options, vsp_error **error)
{
    followed_folder *self = live_alloc(&folder_kind, sizeof *self, options);
    g_autofree char *pattern = followed_pattern(options->folder, options->address);

    self->folder = g_path_get_dirname(pattern);
    self->pattern = g_path_get_basename(pattern);
    self->files = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, followed_file_free);
    self->writing = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    self->waiting = g_ptr_array_new();
    self->watcher = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
    inotify_add_watch(self->watcher, self->folder, IN_MODIFY | IN_CLOSE_WRITE | IN_MOVED_FROM | IN_DELETE);
    if (options->record || options->drops)
        vsp_error_set(error, VSP_ERROR_USAGE, "a folder's files stay and hold nobody back, so remove %s.%s.",
                      options->section, options->record ? "record" : "on_overload");
    else if (!g_file_test(self->folder, G_FILE_TEST_IS_DIR))
        vsp_error_set(error, VSP_ERROR_USAGE, "there is no folder %s to follow. Only the files' names may have a *.",
                      self->folder);
    else
        return &self->input;
    live_free(&self->input);
    return NULL;
}
