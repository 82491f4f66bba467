/* Workers survey a plain file ahead of the reader, which reads by itself what they can't: a pipe, and all from the
 * first thing that is wrong. */
#include "raw_file.h"

#include <inttypes.h>
#include <string.h>

#include <vesper/live.h>

#include "stretch.h"

G_STATIC_ASSERT(G_BYTE_ORDER == G_LITTLE_ENDIAN);

enum {
    BUFFER_WORDS = 1 << 15,
    BARE_CHUNK_BYTES = BARE_CHUNK_WORDS * WORD
};

struct raw_file {
    timeline *times;
    vsp_source *source;
    vsp_stream *stream;
    const char *path;
    bool is_recognized, is_bare;
    GArray *findings;
    page_pool *pages;      /* for stretches */
    vsp_chore_ring *ahead; /* of stretches, or NULL once it reads by itself */
    uint64_t size;
    uint64_t expected;    /* where the next chunk must start */
    size_t taken, filled; /* bytes of the buffer */
    bool ended, astray;   /* the latter after damage, until a chunk is sound */
    uint64_t hits, without_tot, counts;
    uint64_t buffer[BUFFER_WORDS];
};

static void clear_stretch(void *slot)
{
    stretch *one = slot;

    page_release(one->page);
    g_array_unref(one->findings);
    g_ptr_array_unref(one->passages);
}

static void stop_looking_ahead(raw_file *self)
{
    vsp_chore_ring_free(g_steal_pointer(&self->ahead), clear_stretch);
}

void raw_file_free(raw_file *self)
{
    if (!self)
        return;
    stop_looking_ahead(self);
    g_array_unref(self->findings);
    g_free(self);
}

static bool prepare_stretch(void *slot, uint64_t index, void *data)
{
    const raw_file *self = data;
    stretch *next = slot;
    const uint64_t offset = index * STRETCH_WORDS * WORD;

    if (offset >= self->size)
        return false;
    if (!next->findings)
        *next = (stretch){self->stream, self->pages, self->is_bare,
                          .findings = g_array_new(false, false, sizeof(finding)), .passages = g_ptr_array_new()};
    next->rules = timeline_rules(self->times);
    next->offset = offset;
    return true;
}

static void prepare_to_look_ahead(raw_file *self)
{
    int64_t size = vsp_stream_size(self->stream);

    if (size < 0)
        return;
    self->size = (uint64_t)size;
    self->ahead = vsp_chore_ring_new(sizeof(stretch), prepare_stretch, stretch_read, self);
}

static uint64_t offset_of(const raw_file *self)
{
    return vsp_stream_offset(self->stream) - (self->filled - self->taken);
}

static void drop_taken(raw_file *self)
{
    memmove(self->buffer, (char *)self->buffer + self->taken, self->filled - self->taken);
    self->filled -= self->taken;
    self->taken = 0;
}

static bool read_more(raw_file *self, vsp_error **error)
{
    drop_taken(self);

    ptrdiff_t count = vsp_stream_read_some(self->stream, (char *)self->buffer + self->filled,
                                           sizeof self->buffer - self->filled, error);
    self->filled += (size_t)MAX(count, 0);
    self->ended = count == 0;
    return count >= 0;
}

/* Acquisitions that are aborted leave a last chunk that is cut short. */
static void warn_of_end(const raw_file *self)
{
    if (vsp_stream_is_live(self->stream))
        vsp_stream_cut_short(self->stream, self->filled - self->taken);
    else
        vsp_log(VSP_LOG_WARNING,
                "%s ends at byte %" PRIu64 ", within the %s that starts at byte %" PRIu64
                ". It is read to its last whole word.",
                self->path, vsp_stream_offset(self->stream), self->is_bare ? "word" : "chunk", offset_of(self));
}

/* Words without headers are told by their types alone. Text can have such top bytes too. */
static bool has_bare_words(const raw_file *self)
{
    const size_t count = self->filled / WORD, first = count && is_start_time(*self->buffer);
    size_t known = 0;
    uint64_t all_bits = 0;

    for (size_t i = first; i < count; i++) {
        known += kind_of(self->buffer[i]) != WORD_UNKNOWN;
        all_bits |= self->buffer[i];
    }
    return 4 * known > 3 * (count - first) &&
           ((all_bits & 0x8080808080808080) || memchr(self->buffer, 0, count * WORD));
}

static bool recognize(raw_file *self, vsp_error **error)
{
    ptrdiff_t count = vsp_stream_read(self->stream, self->buffer, WORD, error);

    self->filled = (size_t)MAX(count, 0);
    self->is_recognized = true;
    self->ended = count >= 0 && count < WORD && vsp_stream_is_live(self->stream);
    if (self->ended || (count == WORD && is_header(*self->buffer)))
        return true;
    if (count <= 0)
        return vsp_error_set(error, VSP_ERROR_DATA, "%s is empty.", self->path);
    count = vsp_stream_read(self->stream, self->buffer + 1, BARE_CHUNK_BYTES - WORD, error);
    self->filled += (size_t)MAX(count, 0);
    self->is_bare = count >= 0 && has_bare_words(self);
    return self->is_bare ||
           vsp_error_set(error, VSP_ERROR_DATA,
                         "%s is no .tpx3 file: it starts neither with a chunk's header, \"TPX3\", nor with a camera's "
                         "bare words. For Pixet's list of hits, set source.type = t3pa.",
                         self->path);
}

raw_file *raw_file_open(timeline *times, page_pool *pages, vsp_stream *stream, const char *path, vsp_error **error)
{
    raw_file *self = g_new0(raw_file, 1);

    self->times = times;
    self->pages = pages;
    self->source = times->events->source;
    self->stream = stream;
    self->path = path;
    self->findings = g_array_new(false, false, sizeof(finding));
    /* A job is planned, and its monitor serves, before a sender has come. */
    if (!vsp_stream_is_live(stream) && !recognize(self, error)) {
        raw_file_free(self);
        return NULL;
    }
    prepare_to_look_ahead(self);
    return self;
}

/* Goes on to the next "TPX3", at any byte, or to what may be its start at the end of the buffer. */
static vsp_read_result skip_damage(raw_file *self, const char *reason, vsp_error **error)
{
    const char *here = (const char *)self->buffer + self->taken;
    const char *next = memmem(here + 1, self->filled - self->taken - 1, "TPX3", 4);
    size_t size = next ? (size_t)(next - here) : self->filled - self->taken - 3;

    if (!vsp_source_skip_damage(self->source, offset_of(self), size, reason, error))
        return VSP_READ_FAILED;
    self->taken += size;
    self->astray = true;
    if (self->taken % WORD)
        drop_taken(self);
    return VSP_READ_MORE;
}

static void count_hits(raw_file *self, uint64_t hits, uint64_t without_tot)
{
    self->hits += hits;
    self->without_tot += without_tot;
    if (without_tot)
        vsp_source_count(self->source, "hits_without_tot", without_tot, NULL);
}

/* Counts what a chunk holds that gives no hit or no cluster. */
static void count_findings(raw_file *self, const finding *one, uint64_t offset)
{
    do {
        const word_kind kind = one->hits ? WORD_HIT : kind_of(one->word);
        const uint64_t byte = offset + (uint64_t)one->index * WORD;
        count_hits(self, one->hits, one->without_tot);
        self->counts += kind == WORD_COUNTS;
        if (kind == WORD_COUNTS)
            vsp_source_count(self->source, "counting_mode_words", 1,
                             "%s, byte %" PRIu64 ": a pixel word of type 0xA is from the chip's counting mode, and has "
                             "no time of arrival. Such words are counted and left out.",
                             self->path, byte);
        if (kind == WORD_UNKNOWN)
            vsp_source_count(self->source, "unknown_words", 1,
                             "%s, byte %" PRIu64 ": a word has the unknown type 0x%02X. Such words are counted and "
                             "left out.",
                             self->path, byte, (unsigned)(one->word >> 56));
    } while (!one++->ends_chunk);
}

/* Takes those of one chunk, and moves `next` past them. Events are cut after each chunk, so that they don't depend on
 * how the bytes arrive. */
static vsp_read_result take_findings(raw_file *self, const finding **next, const uint64_t *words, page *of,
                                     uint64_t offset, vsp_error **error)
{
    count_findings(self, *next, offset);
    return timeline_add(self->times, next, words, of, (file_position){self->path, offset}, error);
}

static vsp_read_result take_surveyed(raw_file *self, const uint64_t *chunk, uint64_t offset, vsp_error **error)
{
    const finding *first = (const finding *)self->findings->data;

    return self->findings->len ? take_findings(self, &first, chunk, NULL, offset, error) : VSP_READ_MORE;
}

/* Takes a chunk with that many words after its header. */
static vsp_read_result take_chunk(raw_file *self, size_t words, vsp_error **error)
{
    const uint64_t *chunk = self->buffer + self->taken / WORD, offset = offset_of(self);

    g_array_set_size(self->findings, 0);
    if (!survey_chunk(chunk, 1, words, chip_of(*chunk), self->findings))
        return skip_damage(self, "the chunk that starts here has words that no camera writes.", error);
    if (words < (*chunk >> 48) / WORD)
        warn_of_end(self);
    self->taken = MIN(self->taken + WORD + (*chunk >> 48), self->filled);
    self->astray = false;
    return take_surveyed(self, chunk, offset, error);
}

static vsp_read_result take_bare_chunk(raw_file *self, size_t words, vsp_error **error)
{
    const uint64_t *chunk = self->buffer + self->taken / WORD, offset = offset_of(self);
    const size_t date = !offset && is_start_time(*chunk);

    self->taken += words * WORD;
    g_array_set_size(self->findings, 0);
    if (survey_chunk(chunk, date, words - date, 0, self->findings))
        return take_surveyed(self, chunk, offset, error);
    return vsp_source_skip_damage(self->source, offset, words * WORD,
                                  "among the bare words from here on are some that no camera writes.", error)
               ? VSP_READ_MORE
               : VSP_READ_FAILED;
}

static vsp_read_result take_passage(raw_file *self, const passage *next, vsp_error **error)
{
    count_hits(self, next->hits.count, next->without_tot);
    return timeline_add_passage(self->times, next, self->path, error);
}

static vsp_read_result take_in_order(raw_file *self, const stretch *one, vsp_error **error)
{
    const finding *all = (const finding *)one->findings->data, *next = all;
    vsp_read_result result = VSP_READ_MORE;

    for (guint passed = 0; result == VSP_READ_MORE && next - all < one->findings->len;) {
        const passage *ahead = passed < one->passages->len ? one->passages->pdata[passed] : NULL;
        const bool starts_passage = ahead && next == all + ahead->first;
        passed += starts_passage;
        if (starts_passage && timeline_accepts(self->times, ahead)) {
            next = all + ahead->end;
            result = take_passage(self, ahead, error);
        } else {
            result = take_findings(self, &next, one->page->words, one->page, one->offset, error);
        }
    }
    return result;
}

static vsp_read_result take_stretch(raw_file *self, vsp_error **error)
{
    stretch *next = vsp_chore_ring_next(self->ahead);

    if (!next || next->start != self->expected) {
        stop_looking_ahead(self);
        self->filled = 0;
        return vsp_stream_seek(self->stream, self->expected, error) ? VSP_READ_MORE : VSP_READ_FAILED;
    }
    self->expected = next->end;

    vsp_read_result result = take_in_order(self, next, error);
    page_release(g_steal_pointer(&next->page));
    return result;
}

/* A file that the chip wrote in another mode would look like that of a dark sensor. */
static bool check_mode(const raw_file *self, vsp_error **error)
{
    if (self->counts && !self->hits)
        return vsp_error_set(error, VSP_ERROR_DATA,
                             "%s has only pixel words of type 0xA, from the chip's counting mode, which have no time "
                             "of arrival to cluster by. Record it in the mode of ToA and ToT.",
                             self->path);
    if (self->hits && self->without_tot == self->hits)
        vsp_source_count(self->source, "files_without_tot", 1,
                         "%s: no hit has a ToT, as in the chip's mode of ToA alone, so none is clustered.", self->path);
    return true;
}

vsp_read_result raw_file_read(raw_file *self, bool *has_ended, vsp_error **error)
{
    const uint64_t *chunk = self->buffer + self->taken / WORD;
    const size_t available = self->filled - self->taken;

    if (self->ahead)
        return take_stretch(self, error);
    if (!self->is_recognized)
        return recognize(self, error) ? VSP_READ_MORE : VSP_READ_FAILED;
    if (available >= WORD && self->is_bare) {
        if (self->ended || available >= BARE_CHUNK_BYTES)
            return take_bare_chunk(self, MIN(available, BARE_CHUNK_BYTES) / WORD, error);
    } else if (available >= WORD) {
        if (!is_header(*chunk))
            return skip_damage(self, "a chunk should start here.", error);
        if (available >= WORD + (*chunk >> 48) || (self->ended && !vsp_stream_is_live(self->stream)))
            return take_chunk(self, MIN(available - WORD, *chunk >> 48) / WORD, error);
    }
    if (!self->ended)
        return read_more(self, error) ? VSP_READ_MORE : VSP_READ_FAILED;
    if (available && self->astray)
        vsp_source_skip_damage(self->source, offset_of(self), available, "it ends here.", NULL);
    else if (available)
        warn_of_end(self);
    *has_ended = true;
    return check_mode(self, error) ? VSP_READ_MORE : VSP_READ_FAILED;
}
