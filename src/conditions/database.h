/* The SQLite file behind a store, for store_read.c and store_write.c. */
#ifndef CONDITIONS_DATABASE_H
#define CONDITIONS_DATABASE_H

#include <sqlite3.h>

#include "conditions/store.h"

enum {
    STORE_APPLICATION = 0x56535043,
    STORE_VERSION = 1,
    CHUNK_BYTES = 1 << 20
};

struct vsp_store {
    char *path;
    sqlite3 *database; /* NULL until the first addition makes the file */
    bool writing;
    char *encoding; /* of the text files that are added, or "" */
    int64_t last;   /* the last addition that is seen */
    GHashTable *statements;
    vsp_error *problem; /* the first since the last database_check() */
    bool is_frozen;
};

bool database_open(vsp_store *self, vsp_error **error);
/* Whether it has Vesper's tables yet. Sets the problem if it is something else. */
bool database_is_made(vsp_store *self);

/* Binds and runs a statement, which must be a literal, up to its first row. `format` has a letter for each value: i for
 * an int64_t, p for a uint64_t position, t for text, b for a pointer and a size_t. Returns the statement if it has a
 * row. Does nothing once there is a problem. */
sqlite3_stmt *query(vsp_store *self, const char *sql, const char *format, ...);
sqlite3_stmt *query_next(vsp_store *self, sqlite3_stmt *row);
/* Ends all statements, so that no read holds up a writer's checkpoint, and passes on any problem. */
bool database_check(vsp_store *self, vsp_error **error);
void database_damaged(vsp_store *self, const char *how);

/* The first column, or 0 for no row. */
int64_t row_integer(sqlite3_stmt *row);
const char *row_text(sqlite3_stmt *row, int column);
uint64_t row_position(sqlite3_stmt *row, int column);

/* How many bits the interval's length has. Additions are indexed by it. */
static inline int64_t span_of(vsp_interval interval)
{
    return interval.until == interval.since ? 0 : g_bit_storage(interval.until - interval.since);
}

/* UTC, in a form that sorts as text. */
char *format_moment(GDateTime *moment);

#endif
