/* Files of machine code, each followed by its checksum, since drivers and the loader crash on damaged ones. */
#ifndef BASE_CHECKED_FILE_H
#define BASE_CHECKED_FILE_H

#include "base/base.h"

/* NULL if the path is, or if the file is missing or damaged. */
GBytes *checked_file_read(const char *path);
/* Others see the old file or the whole new one. `mode` is as for open(). */
bool checked_file_write(const char *path, GBytes *content, int mode, vsp_error **error);

#endif
