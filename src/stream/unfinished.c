#include "stream/unfinished.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/files.h"
#include "stream/label.h"

/* A name may have 255 bytes. */
enum {
    LONGEST_STEM = 200,
    LONGEST_EXTENSION = 24
};

unfinished *unfinished_new(const char *target)
{
    g_autofree char *folder = g_path_get_dirname(target), *name = g_path_get_basename(target);
    const char *dot = strrchr(name, '.'), *extension = dot && dot > name && strlen(dot) <= LONGEST_EXTENSION ? dot : "";
    g_autoptr(GString) stem = g_string_new_len(name, (gssize)(strlen(name) - strlen(extension)));
    unfinished *self = g_new(unfinished, 1);

    if (stem->len > LONGEST_STEM)
        g_string_append_printf(g_string_truncate(stem, LONGEST_STEM), "-%08x", g_str_hash(name));
    g_string_append_printf(stem, ".unfinished%s", extension);
    *self = (unfinished){target, g_build_filename(folder, stem->str, NULL), .file = -1};
    self->log_path = g_strconcat(self->path, ".undo", NULL);
    return self;
}

void unfinished_free(unfinished *self)
{
    g_free(self->path);
    g_free(self->log_path);
    g_free(self);
}

static bool is_named(int file, const char *path)
{
    struct stat mine, named;

    return fstat(file, &mine) == 0 && lstat(path, &named) == 0 && mine.st_dev == named.st_dev &&
           mine.st_ino == named.st_ino;
}

static void close_file(unfinished *self)
{
    if (self->file >= 0)
        close(self->file);
    self->file = -1;
}

static bool refuse_busy(const char *path, vsp_error **error)
{
    return vsp_error_set(error, VSP_ERROR_USAGE, "another job is writing %s, or a program has it open.", path);
}

/* Only the holder of the lock renames or removes the file, so a name that still leads to it afterwards stays ours.
 * Where the file system has no locks, the job goes on without. */
static bool take(unfinished *self, const char *path, int flags, vsp_error **error)
{
    struct stat status;

    if (lstat(path, &status) == 0 && !S_ISREG(status.st_mode))
        return vsp_error_set(error, VSP_ERROR_USAGE, "%s is in the way: it is a link, or not a plain file.", path);
    self->file = open(path, flags | O_RDWR | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC, 0666);
    if (self->file < 0)
        return errno == EEXIST ? refuse_busy(path, error) : error_from_errno(error, VSP_ERROR_USAGE, "write", path);
    if ((flock(self->file, LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK) && is_named(self->file, path))
        return true;
    close_file(self);
    return refuse_busy(path, error);
}

/* An old file is removed, not emptied, since it may have other names. */
bool unfinished_create(unfinished *self, vsp_error **error)
{
    struct stat old;

    if (lstat(self->path, &old) == 0) {
        bool removed = take(self, self->path, 0, error) &&
                       (unlink(self->path) == 0 || error_from_errno(error, VSP_ERROR_USAGE, "remove", self->path));
        close_file(self);
        if (!removed)
            return false;
    }
    if (!take(self, self->path, O_CREAT | O_EXCL, error))
        return false;
    unlink(self->log_path);
    if (stat(self->target, &old) == 0)
        fchmod(self->file, (old.st_mode & 0777) | S_IRUSR | S_IWUSR);
    self->output = output_new(self->file, self->log_path);
    return true;
}

char *unfinished_spare_name(const unfinished *self)
{
    const char *extension = g_strrstr(self->path, ".unfinished") + strlen(".unfinished");
    struct stat other;

    for (unsigned number = 1;; number++) {
        char *name = g_strdup_printf("%.*s-%06u%s", (int)(extension - self->path), self->path, number, extension);
        if (lstat(name, &other) != 0)
            return name;
        g_free(name);
    }
}

bool unfinished_set_aside(unfinished *self, const char *name, bool *is_moved, vsp_error **error)
{
    struct stat old;

    *is_moved = lstat(self->path, &old) == 0 && old.st_size;

    const bool fine =
        !*is_moved ||
        (take(self, self->path, 0, error) &&
         (rename(self->path, name) == 0 || error_from_errno(error, VSP_ERROR_USAGE, "rename", self->path)));
    close_file(self);
    return fine;
}

bool unfinished_save(unfinished *self, unfinished_state *state, vsp_error **error)
{
    struct stat status = {.st_ino = 0};

    if (!output_sync(self->output) || (!self->needed && !sync_folder_of(self->path)))
        return error_from_errno(error, VSP_ERROR_SYSTEM, "write", self->path);
    fstat(self->file, &status);
    self->needed = true;
    *state = (unfinished_state){status.st_ino, self->uses_output ? output_set_mark(self->output) : (output_mark){0}};
    return true;
}

bool unfinished_resume(unfinished *self, const unfinished_state *state, vsp_error **error)
{
    struct stat status;
    bool published = lstat(self->path, &status) != 0;
    const char *path = published ? self->target : self->path;

    /* An older file under the final name has another inode. */
    if (published && (lstat(path, &status) != 0 || status.st_ino != state->inode))
        return vsp_error_set(error, VSP_ERROR_USAGE, "%s, which has the output so far, is gone.", self->path);
    if (S_ISREG(status.st_mode) && status.st_nlink > 1)
        return vsp_error_set(error, VSP_ERROR_USAGE, "%s has a hard link, whose content would change too.", path);
    if (!take(self, path, 0, error))
        return false;
    self->output = output_new(self->file, self->log_path);
    self->needed = true;
    self->uses_output = state->mark.number;
    if ((!self->uses_output || output_check(self->output, state->mark, path, error)) &&
        (!published || (rename(path, self->path) == 0 && sync_folder_of(path)) ||
         error_from_errno(error, VSP_ERROR_SYSTEM, "rename", path)) &&
        (!self->uses_output || output_go_back(self->output, state->mark, error)))
        return true;
    unfinished_let_go(self, true);
    return false;
}

bool unfinished_check(const unfinished *self, vsp_error **error)
{
    if (!output_sync(self->output))
        return error_from_errno(error, VSP_ERROR_SYSTEM, "write", self->path);
    return is_named(self->file, self->path) ||
           vsp_error_set(error, VSP_ERROR_SYSTEM, "%s was removed or replaced while it was written.", self->path);
}

/* The log stays until the file is let go, for a checkpoint that outlives the renaming. */
static bool publish(unfinished *self, const char *name, bool may_replace, vsp_error **error)
{
    struct stat old;

    output_set_label(self->file, self->is_part ? LABEL_PART : LABEL_WHOLE);
    if (!may_replace && lstat(name, &old) == 0) {
        errno = EEXIST;
    } else if (rename(self->path, name) == 0) {
        close_file(self);
        return sync_folder_of(name) || error_from_errno(error, VSP_ERROR_SYSTEM, "write", name);
    }
    vsp_error_set(error, VSP_ERROR_SYSTEM, "can't %s %s: %s. The output is in %s.", may_replace ? "replace" : "make",
                  name, g_strerror(errno), self->path);
    unfinished_let_go(self, true);
    return false;
}

bool unfinished_publish(unfinished *self, vsp_error **error)
{
    return publish(self, self->target, true, error);
}

bool unfinished_publish_as(unfinished *self, const char *name, vsp_error **error)
{
    return publish(self, name, false, error);
}

void unfinished_let_go(unfinished *self, bool keep)
{
    if (!self->output)
        return;

    bool there = is_named(self->file, self->path);
    output_free(g_steal_pointer(&self->output), keep);
    self->kept = there && keep;
    if (there && !keep)
        unlink(self->path);
    close_file(self);
}
