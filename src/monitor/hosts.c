#include "hosts.h"

#include <netdb.h>
#include <string.h>

static char *own_address(int socket)
{
    static const char mapped[] = "::ffff:";
    struct sockaddr_storage own;
    socklen_t size = sizeof own;
    char text[NI_MAXHOST] = "";

    if (getsockname(socket, (struct sockaddr *)&own, &size) == 0)
        getnameinfo((struct sockaddr *)&own, size, text, sizeof text, NULL, 0, NI_NUMERICHOST);
    return g_strdup(g_str_has_prefix(text, mapped) ? text + strlen(mapped) : text);
}

static void add_machine(GPtrArray *names)
{
    const char *name = g_get_host_name();
    struct addrinfo *found;

    g_ptr_array_add(names, g_strdup(name));
    g_ptr_array_add(names, g_strndup(name, strcspn(name, ".")));
    if (getaddrinfo(name, NULL, &(struct addrinfo){.ai_flags = AI_CANONNAME}, &found) == 0) {
        g_ptr_array_add(names, g_strdup(found->ai_canonname ? found->ai_canonname : name));
        freeaddrinfo(found);
    }
}

GPtrArray *hosts_of(const char *host, int listener)
{
    static const char *const loopback[] = {"localhost", "127.0.0.1", "::1"};
    g_autofree char *bound = own_address(listener);
    GPtrArray *names = g_ptr_array_new_with_free_func(g_free);

    g_ptr_array_add(names, g_strdup(host));
    /* No other site can have these, and they are what the near end of a tunnel is called. */
    for (size_t i = 0; i < G_N_ELEMENTS(loopback); i++)
        g_ptr_array_add(names, g_strdup(loopback[i]));
    if (g_str_equal(bound, "0.0.0.0") || g_str_equal(bound, "::"))
        add_machine(names);
    return names;
}

static gboolean is_same_name(const void *a, const void *b)
{
    return !g_ascii_strcasecmp(a, b);
}

bool hosts_allow(GPtrArray *names, const char *header, int connection)
{
    g_autofree char *url = g_strconcat("http://", header ? header : "", NULL), *reached = own_address(connection);
    g_autofree char *host = NULL;

    if (!header || strpbrk(header, "@/?#%") || !g_uri_split_network(url, G_URI_FLAGS_NONE, NULL, &host, NULL, NULL))
        return false;
    return is_same_name(host, reached) || g_ptr_array_find_with_equal_func(names, host, is_same_name, NULL);
}
