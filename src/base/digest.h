/* What a process has read of a file: ranges of bytes, each with its CRC-32. A byte is summed when it is first read, on
 * the thread that reads it, so knowing a file by its content takes no reading of its own. */
#ifndef BASE_DIGEST_H
#define BASE_DIGEST_H

#include "base/base.h"

typedef struct {
    uint64_t from, until; /* the latter is the byte after its last */
    uint64_t crc;
} summed_range;

/* It differs after any change to a file, even one that restores the time of modification, and also for a copy. */
typedef struct {
    uint64_t inode, size, modified_ns, changed_ns;
} file_stamp;

/* All zeros if the file can't be asked. */
file_stamp file_stamp_of(int file);

static inline bool file_stamps_agree(const file_stamp *one, const file_stamp *other)
{
    return !memcmp(one, other, sizeof *one);
}

typedef struct file_digest file_digest;

file_digest *digest_new(void);
void digest_free(file_digest *self);

/* Thread-safe. */
void digest_add(file_digest *self, uint64_t offset, const void *bytes, size_t size);
/* Thread-safe. Its ranges, ascending and apart, and the stamp that the file had when they were last known to hold. */
GArray *digest_ranges(file_digest *self, file_stamp *stamp);
/* Replaces its ranges by those of an earlier process, which the caller has found to hold. Nothing may be reading. */
void digest_adopt(file_digest *self, const GArray *ranges, const file_stamp *stamp);
/* For an input that is known by one range alone: takes it, unless it has one. Returns whether it has that one. */
bool digest_settle(file_digest *self, const summed_range *range);
/* When the file has been opened, and when it has been read: fails unless it still has what was read of it. That takes
 * reading only if its stamp has changed. It may grow while it is open, but not from one opening to the next. */
bool digest_check(file_digest *self, int file, const char *path, bool is_opening, vsp_error **error);

/* Sets `wrong` to the index of a range that the file doesn't have, or to -1. The ranges may overlap, and each byte is
 * read once. False, with errno set, if it can't be read. */
bool find_changed_range(int file, const GArray *ranges, int64_t *wrong);

#endif
