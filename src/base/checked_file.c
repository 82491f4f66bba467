#include "base/checked_file.h"

#include <zlib.h>

GBytes *checked_file_read(const char *path)
{
    g_autofree char *bytes = NULL;
    uint32_t sum;
    size_t size;

    if (!path || !g_file_get_contents(path, &bytes, &size, NULL) || size <= sizeof sum)
        return NULL;
    size -= sizeof sum;
    memcpy(&sum, bytes + size, sizeof sum);
    return sum == crc32_z(0, (const Bytef *)bytes, size) ? g_bytes_new_take(g_steal_pointer(&bytes), size) : NULL;
}

bool checked_file_write(const char *path, GBytes *content, int mode, vsp_error **error)
{
    size_t size;
    const guint8 *bytes = g_bytes_get_data(content, &size);
    uint32_t sum = (uint32_t)crc32_z(0, bytes, size);
    g_autoptr(GByteArray) whole = g_byte_array_append(g_byte_array_new(), bytes, (guint)size);
    g_autoptr(GError) problem = NULL;

    g_byte_array_append(whole, (const guint8 *)&sum, sizeof sum);
    return g_file_set_contents_full(path, (const char *)whole->data, whole->len, G_FILE_SET_CONTENTS_CONSISTENT, mode,
                                    &problem) ||
           vsp_error_set(error, VSP_ERROR_SYSTEM, "can't write %s: %s.", path, problem->message);
}
