#include "text/text.h"

#include <inttypes.h>

#include "base/value.h"
#include "text/decoder.h"

struct text_reader {
    vsp_stream *stream;
    decoder *decoder;
    GString *text; /* what has been decoded, and not yet let go of */
    size_t position, line_position;
    size_t counted_from, gained; /* the bytes that a bytewise conversion has added to the text from there on */
    uint64_t line;
    bool ended, holding;
    bool after_return;  /* the last line ended in CR, so an LF may still belong to it */
    vsp_error *failure; /* is kept, since a look ahead may be the first to meet it */
};

text_reader *text_reader_new(vsp_stream *stream)
{
    text_reader *self = g_new(text_reader, 1);

    *self = (text_reader){stream, decoder_new(stream), g_string_new(NULL), .holding = true};
    return self;
}

void text_reader_free(text_reader *self)
{
    if (!self)
        return;
    decoder_free(self->decoder);
    g_string_free(self->text, true);
    vsp_error_free(self->failure);
    g_free(self);
}

static size_t count_gained(const text_reader *self, size_t from, size_t until)
{
    size_t count = 0;

    for (size_t i = decoder_is_bytewise(self->decoder) ? from : until; i < until; i++)
        count += (self->text->str[i] & 0xc0) == 0x80;
    return count;
}

/* The stream's byte for that position in the text. It counts on from the position that was last asked for. */
static uint64_t offset_at(text_reader *self, size_t position)
{
    self->gained += count_gained(self, position, self->counted_from);
    self->gained -= count_gained(self, self->counted_from, position);
    self->counted_from = position;
    return vsp_stream_offset(self->stream) - (self->text->len - position - self->gained);
}

static bool read_more(text_reader *self, vsp_error **error)
{
    if (!self->holding) {
        offset_at(self, self->position);
        g_string_erase(self->text, 0, (gssize)self->position);
        self->position = self->counted_from = 0;
    }

    const size_t had = self->text->len;
    int status = decoder_read(self->decoder, self->text, error);
    self->gained += count_gained(self, had, self->text->len);
    self->ended = status == 0;
    return status >= 0;
}

const char *text_reader_advice(const text_reader *self)
{
    return stream_encoding(self->stream)
               ? "Text is read as UTF-8, unless a byte-order mark or the key `encoding` names "
                 "another, such as windows-1252 or UTF-16LE."
               : "Save the file as UTF-8.";
}

static int refuse(const text_reader *self, const char *reason, const char *advice, vsp_error **error)
{
    vsp_error_set(error, VSP_ERROR_DATA, "%s:%" PRIu64 ": %s%s", vsp_stream_path(self->stream), self->line + 1, reason,
                  advice);
    return -1;
}

int text_reader_next(text_reader *self, slice *line, vsp_error **error)
{
    for (size_t length = 0;;) {
        if (self->after_return && self->position < self->text->len) {
            self->position += self->text->str[self->position] == '\n';
            self->after_return = false;
        }
        const char *first = self->text->str + self->position;
        size_t available = self->text->len - self->position;
        length += strcspn(first + length, "\r\n");
        if (length > LONGEST_LINE)
            return refuse(self, "the line is longer than the limit of 16 MiB.", "", error);
        if (length < available && !first[length])
            return refuse(self, "this is not text: it has a zero byte. ", text_reader_advice(self), error);
        if (self->ended && length && length == available && vsp_stream_is_live(self->stream)) {
            vsp_stream_cut_short(self->stream, length);
            return 0;
        }
        if (length < available || (self->ended && length)) {
            *line = (slice){first, length};
            self->line_position = self->position;
            self->after_return = first[length] == '\r';
            self->position += MIN(length + 1, available);
            self->line++;
            return 1;
        }
        if (self->ended)
            return 0;
        if (self->failure || !read_more(self, &self->failure)) {
            error_copy(error, self->failure);
            return -1;
        }
    }
}

slice text_reader_cut_line(const text_reader *self)
{
    return (slice){self->text->str + self->position, self->text->len - self->position};
}

uint64_t text_reader_line(const text_reader *self)
{
    return self->line;
}

bool text_reader_converts(const text_reader *self)
{
    return decoder_converts(self->decoder);
}

int64_t text_reader_offset(text_reader *self)
{
    if ((decoder_converts(self->decoder) && !decoder_is_bytewise(self->decoder)) ||
        (self->after_return && self->position == self->text->len))
        return -1;
    return (int64_t)offset_at(self, self->position) + (self->after_return && self->text->str[self->position] == '\n');
}

uint64_t text_reader_line_offset(text_reader *self)
{
    return offset_at(self, MIN(self->line_position, self->text->len));
}

void text_reader_restart(text_reader *self, uint64_t line)
{
    g_string_truncate(self->text, self->position = self->counted_from = self->gained = 0);
    self->line = line;
    self->ended = self->after_return = false;
    g_clear_pointer(&self->failure, vsp_error_free);
}

void text_reader_rewind(text_reader *self)
{
    self->position = self->line = 0;
    self->after_return = false;
}

text_bookmark text_reader_look_back(text_reader *self)
{
    text_bookmark bookmark = {self->position, self->line_position, self->line, self->after_return, self->holding};

    text_reader_rewind(self);
    self->holding = true;
    return bookmark;
}

void text_reader_return(text_reader *self, text_bookmark bookmark)
{
    self->position = bookmark.position;
    self->line_position = bookmark.line_position;
    self->line = bookmark.line;
    self->after_return = bookmark.after_return;
    self->holding = bookmark.holding;
}

void text_reader_let_go(text_reader *self)
{
    self->holding = false;
}

bool text_reader_is_full(const text_reader *self)
{
    return self->position > LONGEST_LINE;
}

static size_t space_size(const char *at, size_t available)
{
    if (*at == ' ' || *at == '\t')
        return 1;
    return available >= 2 && at[0] == '\xc2' && at[1] == '\xa0' ? 2 : 0;
}

char *slice_to_plain(slice text)
{
    char *result = g_strndup(text.chars, text.length), *to = strchrnul(result, '\xc2');

    for (const char *from = to; *from; to++) {
        bool no_break = from[0] == '\xc2' && from[1] == '\xa0';
        *to = (char)(no_break ? ' ' : *from);
        from += 1 + no_break;
    }
    *to = 0;
    return result;
}

slice slice_trim(slice text)
{
    for (size_t size; text.length && (size = space_size(text.chars, text.length)); text.length -= size)
        text.chars += size;
    while (text.length) {
        if (space_size(text.chars + text.length - 1, 1))
            text.length--;
        else if (text.length >= 2 && space_size(text.chars + text.length - 2, 2) == 2)
            text.length -= 2;
        else
            break;
    }
    return text;
}

char *slice_quote(slice text)
{
    return value_quote(text.chars, text.length);
}
