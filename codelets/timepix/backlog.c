#include "backlog.h"

#include <string.h>

enum {
    SHORT_SPAN = 512,
    /* Few enough that a page is soon used again, and stays in the cache. */
    GATHERED_WORDS = 1 << 12
};

/* Hits that a worker is to copy to their batch. */
typedef struct {
    span_part hits;
    page *page; /* that this structure lies in */
} late_hits;

#define SPAN(array, index) (&g_array_index(array, span, index))

void backlog_init(backlog *self)
{
    *self = (backlog){g_array_sized_new(false, false, sizeof(span), 1), page_pool_new(GATHERED_WORDS),
                      .earliest = INT64_MAX};
}

void backlog_clear(backlog *self)
{
    for (guint i = 0; i < self->spans->len; i++)
        page_release(SPAN(self->spans, i)->page);
    page_release(self->gathering);
    page_pool_release(self->pages);
    g_array_unref(self->spans);
}

/* Returns the place of that many free words in the page `gathering`. */
static size_t take_words(backlog *self, size_t count)
{
    if (!self->gathering || self->gathered + count > GATHERED_WORDS) {
        page_release(self->gathering);
        self->gathering = page_take(self->pages);
        self->gathered = 0;
    }
    self->gathered += count;
    return self->gathered - count;
}

static void gather(backlog *self, span *hits)
{
    const size_t place = take_words(self, hits->count);

    hits->page = self->gathering;
    hits->words = memcpy(hits->page->words + place, hits->words, (size_t)hits->count * WORD);
    memset(hits->page->chips + place, hits->chip, hits->count);
}

static bool are_close(period times)
{
    return times.last - times.first < INT32_MAX;
}

/* So that a dark run doesn't have a span for each hit. */
static bool extend(span *last, const span *next)
{
    const int64_t safe = (int64_t)1 << (TPX_HIT_CLOCK_BITS - 2);

    if (last->words + last->count != next->words || last->index || next->index || last->left < last->count ||
        last->count + next->count > SHORT_SPAN || next->times.first < last->near - safe ||
        next->times.last > last->near + safe)
        return false;
    last->times = (period){MIN(last->times.first, next->times.first), MAX(last->times.last, next->times.last)};
    last->close = are_close(last->times);
    last->count = last->left += next->count;
    return true;
}

void backlog_add(backlog *self, span hits)
{
    if (!hits.page)
        gather(self, &hits);
    hits.close = are_close(hits.times);
    self->hits += hits.left = hits.count;
    self->earliest = MIN(self->earliest, hits.times.first);
    if (self->spans->len && extend(SPAN(self->spans, self->spans->len - 1), &hits))
        return;
    page_retain(hits.page);
    g_array_append_val(self->spans, hits);
}

void backlog_keep(backlog *self, span *hits)
{
    if (!hits->page)
        gather(self, hits);
    page_retain(hits->page);
}

size_t backlog_count_before(const backlog *self, int64_t ticks)
{
    size_t count = 0;

    for (guint i = 0; i < self->spans->len; i++)
        count += span_count_before(SPAN(self->spans, i), ticks);
    return count;
}

int64_t backlog_find_gap(const backlog *self, int64_t wanted, int64_t gap, int64_t limit)
{
    return find_gap(SPAN(self->spans, 0), self->spans->len, wanted, gap, limit);
}

static void fill_rows(void *const *columns, void *data)
{
    const late_hits *self = data;

    if (columns)
        span_part_copy(&self->hits, columns[0], columns[1]);
    page_release(self->hits.page);
    page_release(self->page);
}

static bool give(backlog *self, span *from, int64_t cut, vsp_source *source, vsp_error **error)
{
    const size_t place = take_words(self, sizeof(late_hits) / WORD);
    late_hits *made = (void *)(self->gathering->words + place);

    *made = (late_hits){span_take(from, cut), page_retain(self->gathering)};
    self->hits -= made->hits.count;
    /* The last part takes over the span's reference. */
    if (from->left)
        page_retain(from->page);
    return vsp_source_append_later(source, 0, made->hits.count, fill_rows, made, error);
}

bool backlog_take(backlog *self, int64_t cut, vsp_source *source, vsp_error **error)
{
    bool is_fine = true;
    guint kept = 0;

    self->earliest = INT64_MAX;
    for (guint i = 0; i < self->spans->len; i++) {
        span *one = SPAN(self->spans, i);
        is_fine = is_fine && (one->times.first >= cut || give(self, one, cut, source, error));
        if (!one->left)
            continue;
        self->earliest = MIN(self->earliest, one->times.first);
        if (kept++ < i)
            *SPAN(self->spans, kept - 1) = *one;
    }
    if (kept < self->spans->len)
        g_array_set_size(self->spans, kept);
    return is_fine;
}
