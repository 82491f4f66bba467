#include "answers.h"

#include <microhttpd.h>
#include <string.h>
#include <time.h>

#include "grid.h"
#include "metrics.h"
#include "page.h"

#define JSON "application/json"

/* While the job has a backlog, the answers that are costly to make may together take one part in so many of a core.
 * They are given again until that allows a new one. A job that has caught up has time to spare, and all answers are
 * new. */
enum {
    PARTS_OF_A_CORE = 200,
    COSTLY_US = 1000,
    FORGOTTEN_AFTER_US = 5 * G_USEC_PER_SEC
};

typedef struct {
    answer given;
    int64_t cost_us, made_us, asked_us;
} costly_answer;

struct answers {
    vsp_run *run;
    GHashTable *costly; /* a request to its costly_answer */
};

G_DEFINE_AUTOPTR_CLEANUP_FUNC(vsp_error, vsp_error_free)
G_DEFINE_AUTOPTR_CLEANUP_FUNC(vsp_snapshot, vsp_snapshot_free)

answer answer_of(unsigned status, const char *type, char *text)
{
    return (answer){status, type, g_bytes_new_take(text, strlen(text))};
}

answer answer_refusal(unsigned status, const char *reason)
{
    g_autofree char *valid = g_utf8_make_valid(reason, -1);

    return answer_of(status, "text/plain; charset=utf-8", g_strconcat(valid, "\n", NULL));
}

static answer from_error(const vsp_error *error)
{
    return answer_refusal(vsp_error_get_code(error) == VSP_ERROR_USAGE ? MHD_HTTP_NOT_FOUND
                                                                       : MHD_HTTP_SERVICE_UNAVAILABLE,
                          vsp_error_message(error));
}

static char *summary_text(vsp_run *run)
{
    /* Without tables it can't fail. */
    g_autoptr(vsp_snapshot) taken = run ? vsp_run_snapshot(run, (const char *[]){NULL}, VSP_SPAN_TOTAL, NULL) : NULL;

    return taken ? g_strdup(vsp_snapshot_summary(taken))
                 : g_strdup_printf("{\"format\": 1, \"status\": \"starting\", \"version\": \"%s\"}\n", vsp_version());
}

static vsp_snapshot_span span_named(const char *name)
{
    static const char *const names[] = {
        [VSP_SPAN_TOTAL] = "total", [VSP_SPAN_CURRENT] = "current", [VSP_SPAN_RECENT] = "recent"};

    for (vsp_snapshot_span span = VSP_SPAN_TOTAL; span <= VSP_SPAN_RECENT; span++) {
        if (g_str_equal(name ? name : "total", names[span]))
            return span;
    }
    return 0;
}

static answer of_fold(vsp_run *run, const char *name, const char *span, bool as_grid)
{
    g_autoptr(vsp_error) error = NULL;

    if (!span_named(span))
        return answer_refusal(MHD_HTTP_BAD_REQUEST, "the span may be total, current or recent.");
    if (!run)
        return answer_refusal(MHD_HTTP_SERVICE_UNAVAILABLE, "the job hasn't started yet.");

    g_autoptr(vsp_snapshot) taken = vsp_run_snapshot(run, (const char *[]){name, NULL}, span_named(span), &error);
    char *text = !taken ? NULL : as_grid ? grid_text(taken, &error) : vsp_snapshot_csv(taken, 0);
    return text ? answer_of(MHD_HTTP_OK, as_grid ? JSON : "text/csv; charset=utf-8", text) : from_error(error);
}

/* What the path has between the two, or NULL. */
static char *name_within(const char *path, const char *start, const char *end)
{
    if (!g_str_has_prefix(path, start) || !g_str_has_suffix(path + strlen(start), end))
        return NULL;
    return g_strndup(path + strlen(start), strlen(path) - strlen(start) - strlen(end));
}

static answer make(vsp_run *run, const char *path, const char *span)
{
    g_autofree char *table = name_within(path, "/tables/", ".csv"), *grid = name_within(path, "/histograms/", ".json");

    if (table || grid)
        return of_fold(run, table ? table : grid, span, grid != NULL);
    if (g_str_equal(path, "/"))
        return answer_of(MHD_HTTP_OK, "text/html; charset=utf-8", page_text());
    if (g_str_equal(path, "/summary.json"))
        return answer_of(MHD_HTTP_OK, JSON, summary_text(run));
    if (!g_str_equal(path, "/metrics"))
        return answer_refusal(MHD_HTTP_NOT_FOUND, "the monitor has /, /summary.json, /tables/NAME.csv and /metrics.");

    g_autofree char *summary = summary_text(run);
    return answer_of(MHD_HTTP_OK, "text/plain; version=0.0.4; charset=utf-8", metrics_text(summary));
}

static void costly_answer_free(void *data)
{
    g_bytes_unref(((costly_answer *)data)->given.body);
    g_free(data);
}

answers *answers_new(void)
{
    return g_memdup2(&(answers){NULL, g_hash_table_new_full(g_str_hash, g_str_equal, g_free, costly_answer_free)},
                     sizeof(answers));
}

void answers_free(answers *self)
{
    g_hash_table_unref(self->costly);
    g_free(self);
}

void answers_show(answers *self, vsp_run *run)
{
    self->run = run;
    g_hash_table_remove_all(self->costly);
}

/* Forgets those that nobody asks for, and returns what it costs to make the others once. */
static int64_t cost_of_all(answers *self, int64_t now_us)
{
    GHashTableIter each;
    costly_answer *one;
    int64_t sum = 0;

    for (g_hash_table_iter_init(&each, self->costly); g_hash_table_iter_next(&each, NULL, (void **)&one);) {
        if (now_us - one->asked_us > FORGOTTEN_AFTER_US)
            g_hash_table_iter_remove(&each);
        else
            sum += one->cost_us;
    }
    return sum;
}

static int64_t thread_us(void)
{
    struct timespec spent;

    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &spent);
    return spent.tv_sec * G_USEC_PER_SEC + spent.tv_nsec / 1000;
}

answer answers_get(answers *self, const char *path, const char *span)
{
    const int64_t now_us = g_get_monotonic_time(), lasting_us = PARTS_OF_A_CORE * cost_of_all(self, now_us);
    g_autofree char *request = g_strdup_printf("%d %s", span_named(span), path);
    costly_answer *earlier = g_hash_table_lookup(self->costly, request);

    if (earlier && now_us - earlier->made_us < lasting_us && vsp_run_backlog(self->run)) {
        earlier->asked_us = now_us;
        g_bytes_ref(earlier->given.body);
        return earlier->given;
    }

    const int64_t began_us = thread_us();
    const answer given = make(self->run, path, span);
    const costly_answer made = {given, thread_us() - began_us, g_get_monotonic_time(), g_get_monotonic_time()};
    g_hash_table_remove(self->costly, request);
    if (self->run && made.cost_us > COSTLY_US) {
        g_bytes_ref(given.body);
        g_hash_table_insert(self->costly, g_steal_pointer(&request), g_memdup2(&made, sizeof made));
    }
    return given;
}
