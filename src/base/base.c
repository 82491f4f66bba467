#include "base/base.h"

#include <time.h>
#include <unistd.h>

enum {
    LONGEST_SUGGESTION = 64
};

const char *vsp_version(void)
{
    return PACKAGE_VERSION;
}

void vsp_free(void *memory)
{
    g_free(memory);
}

/* Edits that turn one into the other, a swap of neighbours counting as one. */
static size_t distance(const char *a, const char *b)
{
    size_t n = strlen(a), m = strlen(b);
    uint8_t cost[LONGEST_SUGGESTION + 1][LONGEST_SUGGESTION + 1];

    if (n > LONGEST_SUGGESTION || m > LONGEST_SUGGESTION)
        return SIZE_MAX;
    for (size_t i = 0; i <= n; i++) {
        for (size_t j = 0; j <= m; j++) {
            int best = (int)(i + j);
            if (i && j) {
                best = cost[i - 1][j - 1] + (g_ascii_tolower(a[i - 1]) != g_ascii_tolower(b[j - 1]));
                best = MIN(best, MIN(cost[i - 1][j], cost[i][j - 1]) + 1);
            }
            if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
                best = MIN(best, cost[i - 2][j - 2] + 1);
            cost[i][j] = (uint8_t)best;
        }
    }
    return cost[n][m];
}

static int by_text(const void *a, const void *b)
{
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

void sort_texts(GPtrArray *texts)
{
    g_ptr_array_sort(texts, by_text);
}

char *suggest(const char *word, GPtrArray *names, const char *otherwise)
{
    const char *nearest = NULL;
    size_t least = strlen(word) / 3 + 2;

    for (guint i = 0; i < names->len; i++) {
        const char *name = names->pdata[i];
        size_t edits = distance(word, name);
        if (strlen(word) >= 4 && g_str_has_prefix(name, word))
            edits = MIN(edits, 2);
        if (edits < least && edits < strlen(name)) {
            least = edits;
            nearest = name;
        }
    }
    if (nearest)
        return g_strdup_printf(" Did you mean \"%s\"?", nearest);
    if (!otherwise || !names->len)
        return g_strdup("");

    GString *text = g_string_new(NULL);
    g_string_printf(text, " %s ", otherwise);
    for (guint i = 0; i < names->len; i++)
        g_string_append_printf(text, "%s%s", (const char *)names->pdata[i], i + 1 < names->len ? ", " : ".");
    return g_string_free(text, false);
}

char *format_bytes(uint64_t bytes)
{
    static const char *const units[] = {"KiB", "MiB", "GiB", "TiB"};
    size_t unit = 0;

    if (bytes < 1024)
        return g_strdup_printf("%u bytes", (unsigned)bytes);
    for (; bytes >= 1 << 20 && unit + 1 < G_N_ELEMENTS(units); unit++)
        bytes >>= 10;
    return g_strdup_printf("%u.%u %s", (unsigned)(bytes >> 10), (unsigned)(bytes % 1024 * 10 / 1024), units[unit]);
}

bool is_address(const char *path)
{
    const size_t scheme = strspn(path, G_CSET_a_2_z G_CSET_DIGITS "+-");

    return scheme && g_str_has_prefix(path + scheme, "://");
}

char *resolve_path(const char *folder, const char *relative)
{
    if (g_str_has_prefix(relative, "~/"))
        return g_build_filename(g_get_home_dir(), relative + 2, NULL);
    if (!folder || g_str_equal(folder, ".") || g_path_is_absolute(relative) || g_str_equal(relative, "-") ||
        is_address(relative))
        return g_strdup(relative);
    return g_build_filename(folder, relative, NULL);
}

char *absolute_path(const char *path)
{
    if (g_path_is_absolute(path) || g_str_equal(path, "-") || is_address(path))
        return g_strdup(path);

    /* After a link, ".." isn't the folder that the path names before it. */
    g_autofree char *folder = g_path_get_dirname(path), *name = g_path_get_basename(path);
    g_autofree char *real = realpath(folder, NULL);
    return real ? g_build_filename(real, name, NULL) : g_canonicalize_filename(path, NULL);
}

char *cache_folder(const char *name)
{
    const char *chosen = g_getenv("VESPER_CACHE");
    g_autofree char *folder = chosen && *chosen ? g_build_filename(chosen, name, NULL)
                                                : g_build_filename(g_get_user_cache_dir(), "vesper", name, NULL);

    if (g_mkdir_with_parents(folder, 0700) != 0 || access(folder, W_OK) != 0)
        return NULL;
    return g_steal_pointer(&folder);
}

static uint64_t read_clock(clockid_t clock)
{
    struct timespec time;

    clock_gettime(clock, &time);
    return (uint64_t)time.tv_sec * 1000000000 + (uint64_t)time.tv_nsec;
}

uint64_t now_ns(void)
{
    return read_clock(CLOCK_MONOTONIC);
}

uint64_t thread_ns(void)
{
    return read_clock(CLOCK_THREAD_CPUTIME_ID);
}

int64_t deadline_after(double seconds)
{
    return g_get_monotonic_time() + (int64_t)(1e6 * (seconds >= 0 && seconds < 1e9 ? seconds : 1e9));
}
