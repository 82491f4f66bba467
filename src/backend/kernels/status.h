/* The start of a factory's header in a device task's arena, in 32-bit words. The host writes all the task's headers
 * before its first kernel, and reads them after its last. */
#ifndef KERNELS_STATUS_H
#define KERNELS_STATUS_H

#ifndef VSP_DEVICE
#include <stdint.h>
#endif

enum {
    /* Two words, of which the whole task uses those of its first header. A launch reads the one of its parity and sets
     * the other, so its threads all see the same. */
    VSP_I_HALT = 0,
    VSP_I_EVENTS = 2,
    VSP_I_FAILED,   /* the first event that a kernel failed */
    VSP_I_REPORT,   /* the event whose message is wanted */
    VSP_I_REPORTED, /* set by the thread that writes it */
    VSP_I_PROBLEMS,
    VSP_I_SITE, /* tells which vsp_fail() has written the message */
    VSP_I_MESSAGE = 8,
    VSP_I_STATUS_WORDS = 64,
    VSP_I_MESSAGE_BYTES = 4 * (VSP_I_STATUS_WORDS - VSP_I_MESSAGE),
};

enum {
    VSP_I_WANTS_ROUNDS = 1,
    VSP_I_EMITTED_OUTSIDE = 2,
    VSP_I_HALTED = 4 /* by this factory or an earlier one */
};

enum {
    /* A kernel's argument `launch` is its header's place in words, which is a multiple of this, plus the remainder of
     * its number within the task. */
    VSP_I_LAUNCH_NUMBERS = 64,
    /* OpenCL promises 1 KiB for a kernel's arguments. */
    VSP_I_MOST_SPARSE_WORDS = 160
};

/* The words of a task's headers that aren't 0. */
typedef struct {
    unsigned count, values[VSP_I_MOST_SPARSE_WORDS];
    unsigned short places[VSP_I_MOST_SPARSE_WORDS];
} vsp_i_sparse_words;

/* A tolerant task has a mark for each event: VSP_I_LOST if it has failed in an earlier attempt, or a hash of the
 * message, called its site, if it has failed in this one. */
enum {
    VSP_I_LOST = 1,
    VSP_I_FIRST_SITE
};

/* The words of a fold, which tell of its list of spills. */
enum {
    VSP_I_SPILL_COUNT,
    VSP_I_SPILL_ROOM,
    VSP_I_SPILL_LIST /* the list's offset in the arena, counted in spills of two 64-bit words */
};

enum {
    VSP_I_LARGEST_TEAM = 256,
    VSP_I_MIRROR_WORDS = 6144, /* see folds.h */
    VSP_I_MOST_MIRRORS = 8,
    VSP_I_LEAST_TILE = 2048, /* on CUDA, where each has a state: see tiles.h */
    VSP_I_TILE_STATE_BYTES = 16,
    VSP_I_MOST_PASSES = 32, /* of a sort */
    VSP_I_MOST_MOVED = 24   /* columns in one launch */
};

/* What tells compact() how many rows a row gives. */
enum {
    VSP_I_BY_COUNT,
    VSP_I_BY_FLAG,
    VSP_I_BY_KEY
};

/* The words that tell where an emitted row has come from. */
enum {
    VSP_I_TAG_ITERATION,
    VSP_I_TAG_ORDINAL,  /* among the rows of that iteration */
    VSP_I_TAG_POSITION, /* in the loops of a team */
    VSP_I_TAG_WORDS
};

/* A column that a kernel moves. `from` and `to` are the bytes of a row that are stored before it, and a row has
 * `length` values of `size` bytes. With a size of 0 it has that many words, and the first refers to the row's origin.
 */
typedef struct {
    uint32_t from, to, size, length;
} vsp_i_column;

typedef struct {
    uint32_t count, has_origins;
    uint32_t row_bytes; /* of the table that they go to */
    vsp_i_column each[VSP_I_MOST_MOVED];
} vsp_i_columns;

/* As the host's capacity_for(). */
#define VSP_I_CAPACITY_FOR(rows) ((((rows) / 64 + 1) | 1) * 64)

#define VSP_I_RANGE_OUTSIDE "its range goes past the rows of its parent."
#define VSP_I_OVERFLOWS(operation)                                                                                     \
    "a " operation " overflows the type of its result. Give that column a wider or a signed type, or subtract an "     \
    "offset from the terms."

#endif
