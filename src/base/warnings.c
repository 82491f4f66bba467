#include "base/warnings.h"

enum {
    MOST_MESSAGES = 20
};

static GMutex lock;
static GArray *latest;

static void clear_message(void *data)
{
    g_free(((timed_message *)data)->text);
}

GArray *messages_new(void)
{
    GArray *messages = g_array_new(false, false, sizeof(timed_message));

    g_array_set_clear_func(messages, clear_message);
    return messages;
}

void messages_add(GArray *messages, timed_message added)
{
    if (messages->len >= MOST_MESSAGES)
        g_array_remove_index(messages, 0);
    g_array_append_val(messages, added);
}

void messages_copy(const GArray *messages, uint64_t since_ns, GArray *to)
{
    for (guint i = 0; i < messages->len; i++) {
        const timed_message *one = AT(messages, timed_message, i);
        if (one->ns >= since_ns)
            g_array_append_vals(to, &(timed_message){one->ns, g_strdup(one->text)}, 1);
    }
}

void warnings_note(const char *message)
{
    g_autoptr(GMutexLocker) held = g_mutex_locker_new(&lock);

    if (!latest)
        latest = messages_new();
    messages_add(latest, (timed_message){now_ns(), g_strdup(message)});
}

void warnings_copy(uint64_t since_ns, GArray *to)
{
    g_autoptr(GMutexLocker) held = g_mutex_locker_new(&lock);

    if (latest)
        messages_copy(latest, since_ns, to);
}
