#include "base/files.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

bool is_stream_path(const char *path)
{
    return g_str_equal(path, "-") || is_address(path) ||
           (g_str_has_prefix(path, "/dev/") && !g_str_has_prefix(path, "/dev/shm/"));
}

bool write_all(int file, uint64_t offset, const void *bytes, size_t size)
{
    for (size_t done = 0; done < size;) {
        ptrdiff_t count = pwrite(file, (const char *)bytes + done, size - done, (off_t)(offset + done));
        if (count < 0 && errno != EINTR)
            return false;
        done += (size_t)MAX(count, 0);
    }
    return true;
}

/* EINVAL is from a file system that has nothing to wait for. */
bool sync_file(int file)
{
    return fdatasync(file) == 0 || errno == EINVAL;
}

/* A folder that may be written but not read can't be opened, and so can't be synced. */
bool sync_folder_of(const char *path)
{
    g_autofree char *name = g_path_get_dirname(path);
    int folder = open(name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

    if (folder < 0)
        return errno == EACCES;

    bool synced = fsync(folder) == 0 || errno == EINVAL;
    close(folder);
    return synced;
}

static char *next_path(const char *path)
{
    return g_strconcat(path, ".next", NULL);
}

bool replace_file(const char *path, GBytes *content, vsp_error **error)
{
    g_autofree char *next = next_path(path);
    FILE *file = unlink(next) == 0 || errno == ENOENT ? fopen(next, "wxe") : NULL;
    size_t size = g_bytes_get_size(content);
    bool written = file && fwrite(g_bytes_get_data(content, NULL), 1, size, file) == size && fflush(file) == 0 &&
                   sync_file(fileno(file));

    if (file && fclose(file) == 0 && written && rename(next, path) == 0 && sync_folder_of(path))
        return true;
    error_from_errno(error, VSP_ERROR_SYSTEM, "write", path);
    unlink(next);
    return false;
}

void remove_replaced(const char *path)
{
    g_autofree char *next = next_path(path);

    unlink(path);
    unlink(next);
}

static bool has_ending(const char *name, const char *const *endings)
{
    while (*endings && !g_str_has_suffix(name, *endings))
        endings++;
    return *endings;
}

void remove_folder(const char *folder, const char *const *endings)
{
    g_autoptr(GDir) listing = g_dir_open(folder, 0, NULL);

    for (const char *name; listing && (name = g_dir_read_name(listing));) {
        g_autofree char *path = g_build_filename(folder, name, NULL);
        if (!endings || has_ending(name, endings))
            unlink(path);
    }
    rmdir(folder);
}
