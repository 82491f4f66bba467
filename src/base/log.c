#include "base/warnings.h"

static GMutex lock;
static atomic_int most_detailed;
static vsp_log_handler handler;
static void *handler_data;

void vsp_set_log_handler(vsp_log_level level, vsp_log_handler new_handler, void *data)
{
    g_mutex_lock(&lock);
    most_detailed = new_handler ? (int)MIN(level, VSP_LOG_NOTICE) : 0;
    handler = new_handler;
    handler_data = data;
    g_mutex_unlock(&lock);
}

bool log_wants(vsp_log_level level)
{
    static const int detail[] = {[VSP_LOG_WARNING] = 1, [VSP_LOG_NOTICE] = 2, [VSP_LOG_VERBOSE] = 3};

    return detail[MIN(level, VSP_LOG_NOTICE)] <= detail[most_detailed];
}

void vsp_log(vsp_log_level level, const char *format, ...)
{
    if (level != VSP_LOG_WARNING && !log_wants(level))
        return;

    va_list arguments;
    va_start(arguments, format);
    g_autofree char *message = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    if (level == VSP_LOG_WARNING)
        warnings_note(message);
    g_mutex_lock(&lock);
    if (handler && log_wants(level))
        handler(level, message, handler_data);
    g_mutex_unlock(&lock);
}
