/* Expanding an author's macros in a flattened text, closely enough to see its statements. Vesper's own macros stay. */
#ifndef RECIPE_SOURCE_EXPAND_H
#define RECIPE_SOURCE_EXPAND_H

#include "base/base.h"

typedef struct {
    const char *text, *file; /* the file's name is in quotes */
    unsigned line;           /* for what a macro expands to, the line that uses it */
} token;

/* The name of its file, for the caller to free. */
char *token_file(const token *self);

/* The tokens of the text, whose strings go into `strings`. A condition that only a compiler could decide counts as
 * `guess`. If that is true, the text is read as a device would, and `differs` is set if a device may compile something
 * that the host's compiler has left out. */
GArray *expand_macros(const char *text, bool guess, GStringChunk *strings, bool *differs);

#endif
