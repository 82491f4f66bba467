#include "base/base.h"

#include <errno.h>

struct vsp_error {
    vsp_error_code code;
    char *message;
};

bool vsp_error_set(vsp_error **error, vsp_error_code code, const char *format, ...)
{
    if (!error || *error)
        return false;

    va_list arguments;
    va_start(arguments, format);
    g_autofree char *message = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    *error = g_new(vsp_error, 1);
    **error = (vsp_error){code, g_utf8_make_valid(message, -1)};
    return false;
}

bool vsp_error_prefix(vsp_error **error, const char *format, ...)
{
    if (!error || !*error)
        return false;

    va_list arguments;
    va_start(arguments, format);
    g_autofree char *place = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    g_autoptr(vsp_error) old = g_steal_pointer(error);
    return vsp_error_set(error, old->code, "%s%s", place, old->message);
}

vsp_error_code vsp_error_get_code(const vsp_error *error)
{
    return error->code;
}

const char *vsp_error_message(const vsp_error *error)
{
    return error->message;
}

void vsp_error_free(vsp_error *error)
{
    if (error)
        g_free(error->message);
    g_free(error);
}

bool error_pass(vsp_error **error, vsp_error *from)
{
    if (error && !*error)
        *error = from;
    else
        vsp_error_free(from);
    return false;
}

bool error_copy(vsp_error **error, const vsp_error *from)
{
    return vsp_error_set(error, from->code, "%s", from->message);
}

bool error_from_errno(vsp_error **error, vsp_error_code code, const char *verb, const char *path)
{
    return vsp_error_set(error, code, "can't %s %s: %s.", verb, path, g_strerror(errno));
}
