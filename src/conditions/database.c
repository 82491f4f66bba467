#include "conditions/database.h"

#include <inttypes.h>
#include <unistd.h>

#include "text/stream.h"

enum {
    PATIENCE_MS = 120000
};

/* SQLite's integers are signed. */
static const uint64_t position_bias = (uint64_t)1 << 63;

static void note_failure(vsp_store *self)
{
    int code = sqlite3_errcode(self->database);

    if (code == SQLITE_NOTADB)
        vsp_error_set(&self->problem, VSP_ERROR_DATA, "%s is not a conditions store, or it is damaged.", self->path);
    else if (code == SQLITE_CORRUPT || code == SQLITE_ERROR)
        database_damaged(self, sqlite3_errmsg(self->database));
    else
        vsp_error_set(&self->problem, VSP_ERROR_SYSTEM, "store %s: %s.", self->path, sqlite3_errmsg(self->database));
}

void database_damaged(vsp_store *self, const char *how)
{
    vsp_error_set(&self->problem, VSP_ERROR_DATA, "the store %s is damaged: %s.", self->path, how);
}

sqlite3_stmt *query_next(vsp_store *self, sqlite3_stmt *row)
{
    int status = self->problem ? SQLITE_DONE : sqlite3_step(row);

    if (status != SQLITE_ROW && status != SQLITE_DONE)
        note_failure(self);
    return status == SQLITE_ROW ? row : NULL;
}

sqlite3_stmt *query(vsp_store *self, const char *sql, const char *format, ...)
{
    sqlite3_stmt *statement = g_hash_table_lookup(self->statements, sql);
    va_list values;

    if (self->problem || !self->database)
        return NULL;
    if (!statement) {
        if (sqlite3_prepare_v3(self->database, sql, -1, SQLITE_PREPARE_PERSISTENT, &statement, NULL) != SQLITE_OK) {
            note_failure(self);
            return NULL;
        }
        g_hash_table_insert(self->statements, (void *)sql, statement);
    }
    sqlite3_reset(statement);
    va_start(values, format);
    for (int i = 1; *format; format++, i++) {
        if (*format == 'i') {
            sqlite3_bind_int64(statement, i, va_arg(values, int64_t));
        } else if (*format == 'p') {
            sqlite3_bind_int64(statement, i, (int64_t)(va_arg(values, uint64_t) ^ position_bias));
        } else if (*format == 't') {
            sqlite3_bind_text(statement, i, va_arg(values, const char *), -1, SQLITE_STATIC);
        } else {
            const void *bytes = va_arg(values, const void *);
            sqlite3_bind_blob64(statement, i, bytes, va_arg(values, size_t), SQLITE_STATIC);
        }
    }
    va_end(values);
    return query_next(self, statement);
}

bool database_check(vsp_store *self, vsp_error **error)
{
    for (sqlite3_stmt *each = NULL; self->database && (each = sqlite3_next_stmt(self->database, each));)
        sqlite3_reset(each);
    return !self->problem || error_pass(error, g_steal_pointer(&self->problem));
}

int64_t row_integer(sqlite3_stmt *row)
{
    return row ? sqlite3_column_int64(row, 0) : 0;
}

const char *row_text(sqlite3_stmt *row, int column)
{
    const unsigned char *text = sqlite3_column_text(row, column);

    return text ? (const char *)text : "";
}

uint64_t row_position(sqlite3_stmt *row, int column)
{
    return (uint64_t)sqlite3_column_int64(row, column) ^ position_bias;
}

char *format_moment(GDateTime *moment)
{
    g_autoptr(GDateTime) utc = g_date_time_to_utc(moment);

    return g_date_time_format(utc, "%Y-%m-%dT%H:%M:%S.%fZ");
}

bool database_is_made(vsp_store *self)
{
    int64_t application = row_integer(query(self, "PRAGMA application_id", ""));
    int64_t version = row_integer(query(self, "PRAGMA user_version", ""));

    if (application != STORE_APPLICATION &&
        (application || !self->writing || query(self, "SELECT 1 FROM sqlite_master", ""))) {
        vsp_error_set(&self->problem, VSP_ERROR_DATA, "%s is not a conditions store.", self->path);
    } else if (version > STORE_VERSION) {
        vsp_error_set(&self->problem, VSP_ERROR_DATA,
                      "the store %s has format %" PRId64 ", which is newer than this Vesper's %d. Upgrade Vesper.",
                      self->path, version, STORE_VERSION);
    }
    return !self->problem && application == STORE_APPLICATION;
}

bool database_open(vsp_store *self, vsp_error **error)
{
    g_autofree char *absolute = g_canonicalize_filename(self->path, NULL), *folder = g_path_get_dirname(absolute);
    g_autofree char *log = g_strconcat(absolute, "-wal", NULL), *escaped = g_uri_escape_string(absolute, "/", false);
    /* Without its log nobody is writing, and where we can't make one SQLite has to be told so. */
    self->is_frozen = !self->writing && access(folder, W_OK) != 0 && access(log, F_OK) != 0;
    g_autofree char *uri = g_strconcat("file:", escaped, self->is_frozen ? "?immutable=1" : "", NULL);
    /* A reader opens it for writing too where it may, so that the last to leave removes the log. */
    int flags = SQLITE_OPEN_URI | SQLITE_OPEN_READWRITE | (self->writing ? SQLITE_OPEN_CREATE : 0);

    if (sqlite3_open_v2(uri, &self->database, flags, NULL) != SQLITE_OK) {
        vsp_error_set(error, VSP_ERROR_USAGE, "can't open the store %s: %s.", self->path,
                      g_strerror(sqlite3_system_errno(self->database)));
        sqlite3_close(g_steal_pointer(&self->database));
        return false;
    }
    sqlite3_busy_timeout(self->database, PATIENCE_MS);
    sqlite3_db_config(self->database, SQLITE_DBCONFIG_TRUSTED_SCHEMA, 0, NULL);
    /* Whatever SQLite was built with, an addition is on the disk once it is committed. */
    sqlite3_exec(self->database, "PRAGMA synchronous = FULL", NULL, NULL, NULL);
    return database_is_made(self) ? store_refresh(self, error) : database_check(self, error);
}

bool store_refresh(vsp_store *self, vsp_error **error)
{
    self->last = row_integer(query(self, "SELECT max(id) FROM additions", ""));
    return database_check(self, error);
}

bool store_is_frozen(const vsp_store *self)
{
    return self->is_frozen;
}

static void finalize(void *statement)
{
    sqlite3_finalize(statement);
}

vsp_store *vsp_store_open(const char *path, bool writing, vsp_error **error)
{
    vsp_store *self = g_new(vsp_store, 1);

    *self = (vsp_store){g_strdup(path), .writing = writing, .encoding = g_strdup(""),
                        .statements = g_hash_table_new_full(NULL, NULL, NULL, finalize)};
    if ((writing && !g_file_test(path, G_FILE_TEST_EXISTS)) ||
        (check_readable(path, error) && database_open(self, error)))
        return self;
    vsp_store_close(self);
    return NULL;
}

void vsp_store_close(vsp_store *store)
{
    if (!store)
        return;
    g_hash_table_unref(store->statements);
    sqlite3_close(store->database);
    g_free(store->encoding);
    g_free(store->path);
    g_free(store);
}

char *store_last_added(vsp_store *self)
{
    sqlite3_stmt *row = query(self, "SELECT added FROM additions WHERE id = ?1", "i", self->last);
    char *added = g_strdup(row ? row_text(row, 0) : "");

    database_check(self, NULL);
    return added;
}

const char *store_path(const vsp_store *self)
{
    return self->path;
}
