/* The text that comes first in every device program: the kernel language, and C's maths functions. */
#ifndef BACKEND_PRELUDE_H
#define BACKEND_PRELUDE_H

#include "base/base.h"
#include "base/embed.h"

/* Defines a string of that file, whose name a compiler's messages then have. */
#define PRELUDE(name, path) EMBED(name, "\\n#line 1 \\\"" path "\\\"\\n", path)

GString *prelude_new(bool has_double);

/* Appends the functions of vesper/maths.h if the source names one. Other programs are spared compiling them. */
void prelude_add_maths(GString *to, const char *source, bool has_double);

#endif
