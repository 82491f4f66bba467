#include "base/file_names.h"

int compare_naturally(const char *first, const char *second)
{
    const char *one = first, *other = second;

    while (*one && (*one == *other || (g_ascii_isdigit(*one) && g_ascii_isdigit(*other)))) {
        if (!g_ascii_isdigit(*one)) {
            one++;
            other++;
            continue;
        }
        one += strspn(one, "0");
        other += strspn(other, "0");

        const size_t digits = strspn(one, "0123456789"), others = strspn(other, "0123456789");
        const int order = digits == others ? memcmp(one, other, digits) : digits < others ? -1 : 1;
        if (order)
            return order;
        one += digits;
        other += digits;
    }
    return *one == *other ? strcmp(first, second) : (guchar)*one - (guchar)*other;
}

char *followed_pattern(const char *folder, const char *address)
{
    g_autofree char *path = resolve_path(folder, address + strlen(FOLLOW_SCHEME));

    return g_file_test(path, G_FILE_TEST_IS_DIR) ? g_build_filename(path, "*", NULL) : g_steal_pointer(&path);
}
