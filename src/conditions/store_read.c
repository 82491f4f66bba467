/* Reading a store. Additions are never changed, so ignoring those past `last` gives a view that stays as it is. */
#include "conditions/database.h"

#include <libdeflate.h>

#include "base/value.h"
#include "conditions/interval.h"

int64_t store_last(const vsp_store *self)
{
    return self->last;
}

bool vsp_store_rewind(vsp_store *store, const char *as_of, vsp_error **error)
{
    g_autoptr(GTimeZone) utc = g_time_zone_new_utc();
    g_autofree char *whole = g_strconcat(as_of, strpbrk(as_of, "T ") ? "" : "T00:00:00", NULL);
    g_autoptr(GDateTime) moment = g_date_time_new_from_iso8601(whole, utc);
    int64_t id = 0;

    if (moment) {
        g_autofree char *text = format_moment(moment);
        id = store->last ? row_integer(query(
                               store, "SELECT id FROM additions WHERE added <= ?1 ORDER BY id DESC LIMIT 1", "t", text))
                         : 0;
    } else if (*as_of != '#' || value_parse(VSP_INT64, as_of + 1, strlen(as_of + 1), false, &id)) {
        return vsp_error_set(error, VSP_ERROR_USAGE,
                             "\"%s\" is neither a time, such as 2026-03-01T12:00:00Z, nor an addition, such as #12.",
                             as_of);
    }
    store->last = MIN(store->last, id);
    return database_check(store, error);
}

static void refuse_series(vsp_store *self, const char *name, const char *tag)
{
    g_autoptr(GPtrArray) names = g_ptr_array_new_with_free_func(g_free), tags = g_ptr_array_new_with_free_func(g_free);

    for (sqlite3_stmt *row = query(self, "SELECT DISTINCT name FROM series ORDER BY name", ""); row;
         row = query_next(self, row))
        g_ptr_array_add(names, g_strdup(row_text(row, 0)));
    for (sqlite3_stmt *row = query(self, "SELECT tag FROM series WHERE name = ?1 ORDER BY tag", "t", name); row;
         row = query_next(self, row))
        g_ptr_array_add(tags, g_strdup(row_text(row, 0)));

    g_autofree char *hint = tags->len ? suggest(tag, tags, "It has") : suggest(name, names, "It has");
    if (tags->len)
        vsp_error_set(&self->problem, VSP_ERROR_USAGE, "%s has no tag \"%s\" for \"%s\".%s", self->path, tag, name,
                      hint);
    else
        vsp_error_set(&self->problem, VSP_ERROR_USAGE, "%s has no condition \"%s\".%s", self->path, name, hint);
}

static void find_spans(store_series *series)
{
    for (int64_t span = 0; span < SPANS; span++)
        series->spans[span] = query(series->store, "SELECT 1 FROM additions WHERE series = ?1 AND span = ?2", "ii",
                                    series->id, span) != NULL;
}

store_series *store_open_series(vsp_store *self, const char *name, const char *tag, vsp_error **error)
{
    sqlite3_stmt *row = query(self, "SELECT id, axis FROM series WHERE name = ?1 AND tag = ?2", "tt", name, tag);
    store_series series = {self, row_integer(row),
                           row && g_str_equal(row_text(row, 1), "time") ? VSP_AXIS_TIME : VSP_AXIS_RUN,
                           .last = INT64_MAX};

    if (!row)
        refuse_series(self, name, tag);
    find_spans(&series);
    return database_check(self, error) ? g_memdup2(&series, sizeof series) : NULL;
}

bool store_find_news(store_series *series, int64_t after, int64_t *last, vsp_error **error)
{
    *last = row_integer(query(series->store,
                              "SELECT id FROM additions NOT INDEXED WHERE id > ?1 AND id <= ?2 AND series = ?3 "
                              "ORDER BY id DESC LIMIT 1",
                              "iii", after, series->store->last, series->id));
    if (*last)
        find_spans(series);
    return database_check(series->store, error);
}

static int64_t last_seen(const store_series *series)
{
    return MIN(series->last, series->store->last);
}

static vsp_interval row_interval(const store_series *series, sqlite3_stmt *row)
{
    return (vsp_interval){series->axis, row_position(row, 1), row_position(row, 2)};
}

/* An interval of a given span that holds the position starts less than 2^span before it, which an index can find. */
static void find_latest(const store_series *series, uint64_t position, store_match *match)
{
    for (int64_t span = 0; span < SPANS; span++) {
        uint64_t reach = span < 64 ? ((uint64_t)1 << span) - 1 : UINT64_MAX;
        sqlite3_stmt *row =
            !series->spans[span]
                ? NULL
                : query(
                      series->store,
                      "SELECT max(id), since, until FROM additions INDEXED BY by_start WHERE series = ?1 AND span = ?2 "
                      "AND since BETWEEN ?3 AND ?4 AND until >= ?4 AND id <= ?5",
                      "iippi", series->id, span, position - MIN(reach, position), position, last_seen(series));
        if (row_integer(row) > match->id) {
            match->id = row_integer(row);
            match->interval = row_interval(series, row);
        }
    }
}

/* Of the additions later than `id`, the one that ends last between `from` and the position. */
static bool find_below(const store_series *series, int64_t id, uint64_t from, uint64_t position, vsp_interval *found)
{
    sqlite3_stmt *row =
        query(series->store,
              "SELECT id, since, until FROM additions INDEXED BY by_end WHERE series = ?1 AND until >= ?2 "
              "AND until < ?3 AND id > ?4 AND id <= ?5 ORDER BY until DESC LIMIT 1",
              "ippii", series->id, from, position, id, last_seen(series));

    if (row)
        *found = row_interval(series, row);
    return row != NULL;
}

/* And the one that starts first between the position and `to`. */
static bool find_above(const store_series *series, int64_t id, uint64_t position, uint64_t to, vsp_interval *found)
{
    bool any = false;

    for (int64_t span = 0; span < SPANS; span++) {
        sqlite3_stmt *row =
            !series->spans[span]
                ? NULL
                : query(series->store,
                        "SELECT id, since, until FROM additions INDEXED BY by_start WHERE series = ?1 AND span = ?2 "
                        "AND since > ?3 AND since <= ?4 AND id > ?5 AND id <= ?6 ORDER BY since LIMIT 1",
                        "iippii", series->id, span, position, to, id, last_seen(series));
        if (row) {
            *found = row_interval(series, row);
            to = found->since;
            any = true;
        }
    }
    return any;
}

bool store_find(const store_series *series, uint64_t position, store_match *match, vsp_error **error)
{
    vsp_interval below, above;

    *match = (store_match){.interval.until = VSP_OPEN};
    find_latest(series, position, match);
    bool has_below = find_below(series, match->id, match->interval.since, position, &below);
    bool has_above = find_above(series, match->id, position, match->interval.until, &above);
    if (!match->id) {
        const vsp_interval *nearest = interval_nearer(has_below ? &below : NULL, has_above ? &above : NULL, position);
        match->interval = nearest ? *nearest : match->interval;
        return database_check(series->store, error);
    }
    if (has_below)
        match->interval.since = below.until + 1;
    if (has_above)
        match->interval.until = above.since - 1;

    sqlite3_stmt *row =
        query(series->store,
              "SELECT hash, added FROM additions JOIN payloads ON payloads.id = payload WHERE additions.id = ?1", "i",
              match->id);
    if (row) {
        g_strlcpy(match->hash, row_text(row, 0), sizeof match->hash);
        g_strlcpy(match->added, row_text(row, 1), sizeof match->added);
    } else {
        database_damaged(series->store, "an addition has no payload");
    }
    return database_check(series->store, error);
}

/* Straight into its place, which a query would copy twice. Returns its length, or -1. */
static int read_chunk(vsp_store *self, int64_t id, char *to, int64_t room)
{
    sqlite3_blob *chunk = NULL;
    int length = sqlite3_blob_open(self->database, "main", "chunks", "bytes", id, 0, &chunk) == SQLITE_OK
                     ? sqlite3_blob_bytes(chunk)
                     : -1;
    bool read = length >= 0 && length <= room && sqlite3_blob_read(chunk, to, length, 0) == SQLITE_OK;

    sqlite3_blob_close(chunk);
    return read ? length : -1;
}

static GBytes *read_blob(vsp_store *self, int64_t blob, int64_t size)
{
    g_autofree char *bytes = size >= 0 ? g_try_malloc((size_t)size + 1) : NULL;
    int64_t filled = 0;

    for (sqlite3_stmt *row =
             bytes ? query(self, "SELECT crc, rowid FROM chunks WHERE blob = ?1 ORDER BY position", "i", blob) : NULL;
         row; row = query_next(self, row)) {
        int length = read_chunk(self, sqlite3_column_int64(row, 1), bytes + filled, size - filled);
        if (length < 0 || row_integer(row) != (int64_t)libdeflate_crc32(0, bytes + filled, (size_t)length))
            break;
        filled += length;
    }
    if (bytes && filled == size)
        return g_bytes_new_take(g_steal_pointer(&bytes), (size_t)size);
    database_damaged(self, bytes ? "a payload doesn't match its checksum" : "a payload is larger than memory");
    return NULL;
}

/* Every later release lists what it adds in a table that 0.1.0 neither makes nor reads. */
static bool is_of_first_release(vsp_store *self, const char *hash)
{
    return !query(self, "SELECT 1 FROM sqlite_master WHERE name = 'strict_payloads'", "") ||
           !query(self, "SELECT 1 FROM strict_payloads JOIN payloads ON payloads.id = payload WHERE hash = ?1", "t",
                  hash);
}

payload_files *store_read_payload(vsp_store *self, const char *hash, vsp_error **error)
{
    g_autoptr(payload_files) files = payload_files_new();
    sqlite3_stmt *row = query(self,
                              "SELECT blob, size, name FROM payloads JOIN files ON payload = payloads.id "
                              "LEFT JOIN blobs ON blobs.id = blob WHERE payloads.hash = ?1 ORDER BY position",
                              "t", hash);

    if (!row)
        vsp_error_set(&self->problem, VSP_ERROR_DATA, "%s has no payload %s.", self->path, hash);
    for (; row; row = query_next(self, row)) {
        g_autofree char *name = g_path_get_basename(row_text(row, 2));
        GBytes *bytes = read_blob(self, row_integer(row), sqlite3_column_int64(row, 1));
        if (bytes)
            payload_files_add(files, name, bytes);
    }
    files->is_of_first_release = is_of_first_release(self, hash);
    return database_check(self, error) ? g_steal_pointer(&files) : NULL;
}

bool vsp_store_files(vsp_store *store, const char *hash, vsp_store_file_visitor visit, void *data, vsp_error **error)
{
    g_autoptr(payload_files) files = store_read_payload(store, hash, error);

    for (guint i = 0; files && i < files->files->len; i++) {
        if (!visit(AT(files->files, vsp_payload_file, i), data, error))
            return false;
    }
    return files != NULL;
}

/* One row at a time, since the visitor may use the store. */
bool vsp_store_history(vsp_store *store, const char *name, const char *tag, vsp_store_entry_visitor visit, void *data,
                       vsp_error **error)
{
    for (int64_t id = 0; id < store->last;) {
        sqlite3_stmt *row =
            query(store,
                  "SELECT additions.id, since, until, name, tag, hash, added, axis FROM additions NOT INDEXED "
                  "CROSS JOIN series ON series.id = series CROSS JOIN payloads ON payloads.id = payload "
                  "WHERE additions.id > ?1 AND additions.id <= ?2 AND name = coalesce(?3, name) "
                  "AND tag = coalesce(?4, tag) ORDER BY additions.id",
                  "iitt", id, store->last, name, tag);
        if (!row)
            break;
        g_autofree char *its_name = g_strdup(row_text(row, 3)), *its_tag = g_strdup(row_text(row, 4));
        g_autofree char *hash = g_strdup(row_text(row, 5)), *added = g_strdup(row_text(row, 6));
        store_series series = {.axis = g_str_equal(row_text(row, 7), "time") ? VSP_AXIS_TIME : VSP_AXIS_RUN};
        id = row_integer(row);
        if (!visit(&(vsp_store_entry){id, its_name, its_tag, row_interval(&series, row), hash, added}, data, error)) {
            database_check(store, NULL);
            return false;
        }
    }
    return database_check(store, error);
}

bool vsp_store_intervals(vsp_store *store, const char *name, const char *tag, vsp_store_entry_visitor visit, void *data,
                         vsp_error **error)
{
    tag = tag ? tag : "default";
    g_autofree store_series *series = store_open_series(store, name, tag, error);
    store_match match;
    vsp_interval next;

    for (uint64_t position = 0; series && store_find(series, position, &match, error);) {
        if (match.id &&
            !visit(&(vsp_store_entry){match.id, name, tag, match.interval, match.hash, match.added}, data, error))
            return false;
        if (match.id ? match.interval.until == VSP_OPEN : !find_above(series, 0, position, VSP_OPEN, &next))
            return database_check(store, error);
        position = match.id ? match.interval.until + 1 : next.since;
    }
    return false;
}
