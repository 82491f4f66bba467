/* Lets several threads write one file at once. Linux runs one pwrite() to a file at a time, and the other threads spin.
 * On tmpfs, where one core's copying is the limit, a thread that would have to wait copies through a mapping. */
#ifndef STREAM_PARALLEL_WRITE_H
#define STREAM_PARALLEL_WRITE_H

#include "base/base.h"

/* It starts as zeros but for `file`. */
typedef struct {
    int file;
    atomic_flag is_in_pwrite;
    atomic_bool cannot_map;
    GMutex lock; /* for the rest */
    char *mapping;
    uint64_t padded_size;              /* to which the file has been lengthened for the mapping's sake, or 0 */
    uint64_t touched_from, touched_to; /* the part of the mapping that may have pages */
} parallel_writer;

/* Thread-safe, for bytes that no other thread writes. The file may get zeros past them. False with errno set. */
bool parallel_write(parallel_writer *self, uint64_t offset, const void *bytes, size_t size);
/* While none writes: unmaps the file, and cuts it to that size if it has been padded. False with errno set. */
bool parallel_writer_settle(parallel_writer *self, uint64_t size);

#endif
