#include "stretch.h"

#include <string.h>

/* Reads on, until the page has at least that many words. */
static bool has_words(const stretch *self, size_t *filled, size_t wanted)
{
    if (wanted <= *filled)
        return true;

    ptrdiff_t count = vsp_stream_read_at(self->stream, self->offset + *filled * WORD, self->page->words + *filled,
                                         (wanted - *filled) * WORD, NULL);
    *filled += (size_t)MAX(count, 0) / WORD;
    return *filled == wanted;
}

/* Moves a sound chunk's hits up to those before, while they are still in the first cache. */
static bool take_chunk(stretch *self, size_t first, size_t count, uint8_t chip)
{
    uint64_t *words = self->page->words;
    const size_t before = self->hits;
    guint next = self->findings->len;

    if (!survey_chunk(words, first, count, chip, self->findings))
        return false;
    for (; next < self->findings->len; next++) {
        finding *one = &g_array_index(self->findings, finding, next);
        one->place = (uint32_t)self->hits;
        if (one->hits)
            memmove(words + one->place, words + one->index, (size_t)one->hits * WORD);
        self->hits += one->hits;
    }
    memset(self->page->chips + before, chip, self->hits - before);
    return true;
}

/* These two return the index of the word after the last sound chunk. */
static size_t take_chunks(stretch *self, size_t filled)
{
    const uint64_t *words = self->page->words;
    size_t at = 0;

    while (at < filled && !is_header(words[at]))
        at++;
    self->start = self->offset + at * WORD;
    for (size_t own = filled, count; at < own && is_header(words[at]); at += 1 + count) {
        count = (words[at] >> 48) / WORD;
        if (!has_words(self, &filled, at + 1 + count) || !take_chunk(self, at + 1, count, chip_of(words[at])))
            break;
    }
    return at;
}

static size_t take_bare_words(stretch *self, size_t filled)
{
    size_t at = 0;

    self->start = self->offset;
    for (; at + BARE_CHUNK_WORDS <= filled; at += BARE_CHUNK_WORDS) {
        const size_t date = !self->offset && !at && is_start_time(*self->page->words);
        if (!take_chunk(self, at + date, BARE_CHUNK_WORDS - date, 0))
            break;
    }
    return at;
}

/* A few hits would keep a whole page from being used again. */
static void shrink_page(stretch *self)
{
    page *small = page_new(self->hits);

    memcpy(small->words, self->page->words, self->hits * WORD);
    memcpy(small->chips, self->page->chips, self->hits);
    page_release(self->page);
    self->page = small;
}

void stretch_read(void *data)
{
    stretch *self = data;
    size_t filled = 0;

    self->page = page_take(self->pages);
    self->hits = 0;
    g_array_set_size(self->findings, 0);
    g_ptr_array_set_size(self->passages, 0);
    has_words(self, &filled, STRETCH_WORDS);
    self->end = self->offset + (self->is_bare ? take_bare_words : take_chunks)(self, filled) * WORD;
    if (self->hits < STRETCH_WORDS / 2)
        shrink_page(self);
    find_passages(self->findings, self->page, &self->rules, self->passages);
}
