/* text/ turns files into bytes (stream.h), bytes into UTF-8 (decoder.h), that into lines (here) and those into records
 * and numbers (csv.h). It knows nothing of tables or jobs, and any later folder may call it. Each reader is for one
 * thread at a time.
 *
 * Lines may end in LF, CR LF or CR. */
#ifndef TEXT_TEXT_H
#define TEXT_TEXT_H

#include "text/stream.h"

enum {
    LONGEST_LINE = 16 << 20
};

typedef struct text_reader text_reader;

/* Some bytes of a line, with no zero after them. They may not be valid UTF-8. */
typedef struct {
    const char *chars;
    size_t length;
} slice;

/* Where a reader was before it looked back. */
typedef struct {
    size_t position, line_position;
    uint64_t line;
    bool after_return, holding;
} text_bookmark;

/* The stream must outlive it. */
text_reader *text_reader_new(vsp_stream *stream);
void text_reader_free(text_reader *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(text_reader, text_reader_free)

/* Gives a line without its end, which holds until the next call. Returns 1, or 0 at the end, or -1. */
int text_reader_next(text_reader *self, slice *line, vsp_error **error);
/* After the end of a live stream: its last line, if that has no end and so wasn't given. Else it is empty. */
slice text_reader_cut_line(const text_reader *self);
/* The number of the last line given. */
uint64_t text_reader_line(const text_reader *self);
/* Whether the stream's own bytes are in another encoding than UTF-8. */
bool text_reader_converts(const text_reader *self);
/* The byte of the stream where the next line starts, or -1 if that isn't known, as in UTF-16. */
int64_t text_reader_offset(text_reader *self);
/* The byte where the last line given starts, in a text whose offsets are known. */
uint64_t text_reader_line_offset(text_reader *self);
/* Forgets what it has read, for a stream that is moved to the start of the line after that one. */
void text_reader_restart(text_reader *self, uint64_t line);
/* A new reader can go back to the start, until it is told to let go of what it has read. */
void text_reader_rewind(text_reader *self);
void text_reader_let_go(text_reader *self);
/* Goes back to the earliest line that it still has, counts lines from there, and holds on to all until it returns. */
text_bookmark text_reader_look_back(text_reader *self);
void text_reader_return(text_reader *self, text_bookmark bookmark);
/* Whether it has given so much since the start that it should look no further ahead. */
bool text_reader_is_full(const text_reader *self);

/* Whole sentences for a message about bytes that aren't valid in this text: what its user can do about them. */
const char *text_reader_advice(const text_reader *self);

/* Whether it is UTF-8. Whoever uses a name or a text must ask. */
static inline bool slice_is_valid(slice text)
{
    return g_utf8_validate_len(text.chars, text.length, NULL);
}

/* A copy with plain spaces for no-break ones. */
char *slice_to_plain(slice text);
/* Without the spaces around it, no-break spaces too. */
slice slice_trim(slice text);
/* At most 40 characters, safe to put in a message. */
char *slice_quote(slice text);

#endif
