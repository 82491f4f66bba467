#include "job/column_choice.h"

const char *column_choice_pattern(const char *entry, const char *table)
{
    const char *dot = strchr(entry, '.');

    if (!dot)
        return entry;

    g_autofree char *tables = g_strndup(entry, (size_t)(dot - entry));
    return g_pattern_match_simple(tables, table) ? dot + 1 : NULL;
}

bool column_choice_is_implied(const char *entry)
{
    return g_str_equal(entry, "run") || g_str_equal(entry, "event");
}

/* A name may stand for several tables, as "*" and that of joined files do, and each of those has a longer name too. */
static bool may_be_for(const char *entry, const char *name)
{
    const size_t length = strcspn(entry, ".*?");

    return !strchr(entry, '.') || g_str_equal(name, "*") || !strncmp(entry, name, MIN(length, strlen(name)));
}

GPtrArray *column_choice_cover(char *const *entries, const char *name)
{
    GPtrArray *patterns = g_ptr_array_new();
    bool is_narrowed = false;

    for (char *const *entry = entries; entry && *entry; entry++) {
        const char *dot = strchr(*entry, '.');
        is_narrowed |= column_choice_pattern(*entry, name) && !column_choice_is_implied(*entry);
        if (may_be_for(*entry, name))
            g_ptr_array_add(patterns, (char *)(dot ? dot + 1 : *entry));
    }
    if (!is_narrowed)
        g_ptr_array_add(patterns, "*");
    return patterns;
}
