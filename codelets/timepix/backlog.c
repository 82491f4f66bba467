#include "backlog.h"

#include <string.h>

enum {
    SHORT_SPAN = 512
};

typedef struct {
    page *page; /* that this structure lies in */
    size_t count;
    span_part parts[];
} event_parts;

#define SPAN(array, index) (&g_array_index(array, span, index))

void backlog_init(backlog *self)
{
    *self = (backlog){g_array_sized_new(false, false, sizeof(span), 1), page_pool_new(), .earliest = INT64_MAX};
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
    if (!self->gathering || self->gathered + count > PAGE_WORDS) {
        page_release(self->gathering);
        self->gathering = count > PAGE_WORDS ? page_new(count) : page_take(self->pages);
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

static void fill_event(void *const *columns, void *data)
{
    const event_parts *self = data;

    for (size_t i = 0, row = 0; i < self->count; row += self->parts[i++].count) {
        if (columns)
            span_part_copy(&self->parts[i], (uint64_t *)columns[0] + row, (uint8_t *)columns[1] + row);
        page_release(self->parts[i].page);
    }
    page_release(self->page);
}

/* With room for a part of each span that has hits before the cut. */
static event_parts *start_event(backlog *self, int64_t cut)
{
    size_t count = 0;

    for (guint i = 0; i < self->spans->len; i++)
        count += SPAN(self->spans, i)->times.first < cut;

    const size_t place = take_words(self, (sizeof(event_parts) + count * sizeof(span_part)) / WORD);
    event_parts *made = (void *)(self->gathering->words + place);
    *made = (event_parts){page_retain(self->gathering)};
    return made;
}

bool backlog_take(backlog *self, int64_t cut, vsp_source *source, vsp_error **error)
{
    if (self->earliest >= cut)
        return true;

    event_parts *event = start_event(self, cut);
    size_t hits = 0;
    guint kept = 0;

    self->earliest = INT64_MAX;
    for (guint i = 0; i < self->spans->len; i++) {
        span *one = SPAN(self->spans, i);
        if (one->times.first < cut) {
            hits += (event->parts[event->count++] = span_take(one, cut)).count;
            /* Its last part takes over its reference. */
            if (!one->left)
                continue;
            page_retain(one->page);
        }
        self->earliest = MIN(self->earliest, one->times.first);
        if (kept++ < i)
            *SPAN(self->spans, kept - 1) = *one;
    }
    if (kept < self->spans->len)
        g_array_set_size(self->spans, kept);
    self->hits -= hits;
    return vsp_source_append_later(source, 0, hits, fill_event, event, error);
}
