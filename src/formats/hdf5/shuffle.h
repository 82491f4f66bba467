/* Reordering the bytes or bits of `count` values of `width` bytes, so that those of one significance lie together. All
 * are thread-safe. */
#ifndef FORMATS_HDF5_SHUFFLE_H
#define FORMATS_HDF5_SHUFFLE_H

#include <stdbool.h>
#include <stddef.h>

void shuffle_bytes(const char *from, char *to, size_t count, size_t width);
void unshuffle_bytes(const char *from, char *to, size_t count, size_t width);
/* `count` is a multiple of 8. False if memory has run out, or they have 2 GiB. */
bool unshuffle_bits(const char *from, char *to, size_t count, size_t width);

#endif
