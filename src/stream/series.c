#include "stream/series.h"

#include <inttypes.h>

#include "base/value.h"

enum {
    /* An event's run, block, number and time, and where its rows start in each table. */
    ID_BYTES = 24,
    OFFSET_BYTES = 8
};

static const struct {
    const char *pattern;
    double ns;
} time_units[] = {
    {"^ms$", 1e6},        {"^(s|sec|seconds?)$", 1e9}, {"^(min|minutes?)$", 60e9}, {"^(h|hours?)$", 3600e9},
    {"^days?$", 86400e9},
};

/* Of several limits of one kind, the least holds. */
static bool lower(uint64_t *limit, double value)
{
    *limit = MIN(*limit, (uint64_t)MIN(value, 0x1p62));
    return value >= 1;
}

/* A bare number, or one with "m", could mean several things. */
static bool read_limit(file_series *self, const char *entry)
{
    const size_t digits = strspn(entry, G_CSET_DIGITS ".");
    g_autofree char *unit = g_strstrip(g_ascii_strdown(entry + digits, -1));
    double number;
    uint64_t bytes;

    if (!digits && (g_str_equal(unit, "run") || g_str_equal(unit, "block"))) {
        self->level = MIN(self->level, *unit == 'r' ? VSP_LEVEL_RUN : VSP_LEVEL_BLOCK);
        return true;
    }
    if (value_parse(VSP_DOUBLE, entry, digits, false, &number))
        return false;
    if (g_str_equal(unit, "events") || g_str_equal(unit, "event"))
        return !memchr(entry, '.', digits) && lower(&self->most_events, number);
    for (size_t i = 0; i < G_N_ELEMENTS(time_units); i++) {
        if (g_regex_match_simple(time_units[i].pattern, unit, G_REGEX_RAW, 0))
            return lower(&self->most_ns, number * time_units[i].ns);
    }
    return g_str_has_suffix(unit, "b") && value_parse_bytes(entry, &bytes) && lower(&self->most_bytes, (double)bytes);
}

file_series *series_new(const vsp_params *params, const char *target, vsp_error **error)
{
    const char *name = strrchr(target, '/') + 1, *dot = strrchr(name, '.');
    file_series *self = g_new(file_series, 1);

    dot = dot && dot > name ? dot : strchr(name, 0);
    *self = (file_series){VSP_LEVEL_JOB,
                          UINT64_MAX,
                          UINT64_MAX,
                          UINT64_MAX,
                          g_strndup(target, (size_t)(dot - target)),
                          g_strdup(dot),
                          .number = 1,
                          .due_ns = UINT64_MAX,
                          .in_force = g_ptr_array_new_with_free_func(g_free),
                          .untold = g_ptr_array_new_with_free_func(g_free)};
    for (char **entry = params_find(params, "new_file")->texts; *entry; entry++) {
        if (read_limit(self, *entry))
            continue;
        vsp_param_refuse(params, "new_file", error,
                         "\"%s\" is none of `run`, `block`, a size such as `500 MiB`, a number such as `1000 events` "
                         "and a time such as `10 min`. A list has \";\" between its items.",
                         *entry);
        series_free(self);
        return NULL;
    }
    return self;
}

void series_free(file_series *self)
{
    g_ptr_array_unref(self->in_force);
    g_ptr_array_unref(self->untold);
    g_free(self->stem);
    g_free(self->extension);
    g_free(self);
}

bool series_find_start(file_series *self, const vsp_params *params, vsp_error **error)
{
    g_autofree char *folder = g_path_get_dirname(self->stem), *last_finished = NULL;
    g_autofree char *stem = g_regex_escape_string(strrchr(self->stem, '/') + 1, -1);
    g_autofree char *extension = g_regex_escape_string(self->extension, -1);
    g_autofree char *pattern =
        g_strdup_printf("^%s(\\.unfinished)?-(\\d{6,18})(-run\\d+(-block\\d+)?)?%s$", stem, extension);
    g_autoptr(GRegex) form = g_regex_new(pattern, G_REGEX_RAW, 0, NULL);
    g_autoptr(GDir) listing = g_dir_open(folder, 0, NULL);

    if (!listing)
        return error_from_errno(error, VSP_ERROR_USAGE, "list", folder);
    for (const char *name; (name = g_dir_read_name(listing));) {
        g_autoptr(GMatchInfo) match = NULL;
        g_auto(GStrv) parts = g_regex_match(form, name, 0, &match) ? g_match_info_fetch_all(match) : NULL;
        if (!parts)
            continue;
        self->number = MAX(self->number, g_ascii_strtoull(parts[2], NULL, 10) + 1);
        if (!*parts[1] && g_strcmp0(name, last_finished) > 0) {
            g_free(last_finished);
            last_finished = g_strdup(name);
        }
    }
    return !last_finished || vsp_param_integer(params, "continue_series") ||
           vsp_param_refuse(params, "file", error,
                            "%s has an earlier job's files, up to %s, and this job's would be mixed with them. Name "
                            "other files, remove those, or number on from them with -P %s.continue_series=true.",
                            folder, last_finished, params->section->name);
}

char *series_name(const file_series *self)
{
    GString *name = g_string_new(self->stem);

    g_string_append_printf(name, "-%06" PRIu64, self->number);
    if (self->level <= VSP_LEVEL_RUN)
        g_string_append_printf(name, "-run%u", self->first.run);
    if (self->level == VSP_LEVEL_BLOCK)
        g_string_append_printf(name, "-block%u", self->first.block);
    return g_string_free(g_string_append(name, self->extension), false);
}

char *series_unfinished_name(const file_series *self)
{
    return g_strdup_printf("%s.unfinished-%06" PRIu64 "%s", self->stem, self->number, self->extension);
}

char *series_describe(const file_series *self)
{
    const uint64_t count = self->finished;

    return g_strdup_printf("%" PRIu64 " file%s %s-*%s", count, count == 1 ? "" : "s", self->stem, self->extension);
}

void series_begin_file(file_series *self, const vsp_event_id *first)
{
    self->first = *first;
    self->due_ns = self->most_ns == UINT64_MAX ? UINT64_MAX : now_ns() + self->most_ns;
}

void series_end_file(file_series *self)
{
    self->bytes = self->events = 0;
    self->due_ns = UINT64_MAX;
    self->number++;
    self->finished++;
}

static uint64_t bytes_of_rows(const vsp_table *table, size_t first, size_t end)
{
    const layout *kinds = table->layout;
    uint64_t bytes = 0;

    for (uint32_t c = 0; c < kinds->schema.count; c++) {
        const size_t texts = kinds->columns[c].type == VSP_TEXT ? kinds->columns[c].length : 0;
        const vsp_text *values = texts ? vsp_table_column(table, c) : NULL;
        bytes += (end - first) * kinds->widths[c];
        for (size_t i = first * texts; i < end * texts; i++)
            bytes += values[i].chars ? strlen(values[i].chars) : 0;
    }
    return bytes;
}

/* The values are counted, and not the file, whose size at any moment depends on batches and on the workers' pace. */
static uint64_t bytes_of_events(const vsp_table *const *tables, size_t count, uint32_t from, uint32_t events)
{
    uint64_t bytes = (ID_BYTES + count * OFFSET_BYTES) * events;

    for (size_t i = 0; i < count; i++)
        bytes +=
            bytes_of_rows(tables[i], vsp_table_offsets(tables[i])[from], vsp_table_offsets(tables[i])[from + events]);
    return bytes;
}

uint32_t series_take_events(file_series *self, const vsp_table *const *tables, size_t count, uint32_t from,
                            uint32_t events)
{
    const uint64_t room = self->most_bytes - MIN(self->bytes, self->most_bytes);
    uint32_t fitting = self->events ? 0 : 1, too_many = (uint32_t)MIN(events, self->most_events - self->events);

    if (bytes_of_events(tables, count, from, too_many) <= room)
        fitting = too_many;
    while (too_many - fitting > 1) {
        const uint32_t middle = fitting + (too_many - fitting) / 2;
        *(bytes_of_events(tables, count, from, middle) <= room ? &fitting : &too_many) = middle;
    }
    self->bytes += bytes_of_events(tables, count, from, fitting);
    self->events += fitting;
    return fitting;
}

/* In one block with all its texts, since those of a gap in the input don't last as a condition's names do. */
static vsp_provenance *copy_record(const vsp_provenance *original)
{
    vsp_provenance own = *original;
    const char **const texts[] = {&own.condition, &own.origin, &own.tag, &own.since, &own.until, &own.hash};
    size_t size = sizeof own;

    for (size_t i = 0; i < G_N_ELEMENTS(texts); i++)
        size += strlen(*texts[i]) + 1;

    vsp_provenance *copy = g_malloc(size);
    char *next = (char *)(copy + 1);
    for (size_t i = 0; i < G_N_ELEMENTS(texts); i++) {
        const char *text = *texts[i];
        *texts[i] = next;
        next = g_stpcpy(next, text) + 1;
    }
    *copy = own;
    return copy;
}

void series_note(file_series *self, const vsp_provenance *record)
{
    g_ptr_array_add(self->untold, copy_record(record));
}

static gboolean has_same_condition(const void *a, const void *b)
{
    return g_str_equal(((const vsp_provenance *)a)->condition, ((const vsp_provenance *)b)->condition);
}

static void remove_record(GPtrArray *records, const vsp_provenance *successor)
{
    guint index;

    if (g_ptr_array_find_with_equal_func(records, successor, has_same_condition, &index))
        g_ptr_array_remove_index(records, index);
}

GPtrArray *series_take_notes(file_series *self, bool is_new_file)
{
    GPtrArray *lacking = g_ptr_array_new_with_free_func(g_free);

    for (guint i = 0; i < self->untold->len; i++)
        remove_record(self->in_force, self->untold->pdata[i]);
    for (guint i = 0; is_new_file && i < self->in_force->len; i++)
        g_ptr_array_add(lacking, copy_record(self->in_force->pdata[i]));
    for (guint i = 0; i < self->untold->len; i++) {
        remove_record(self->in_force, self->untold->pdata[i]);
        /* A record without a payload, such as that of a gap in the input, concerns one moment. */
        if (*((const vsp_provenance *)self->untold->pdata[i])->hash)
            g_ptr_array_add(self->in_force, copy_record(self->untold->pdata[i]));
        g_ptr_array_add(lacking, copy_record(self->untold->pdata[i]));
    }
    g_ptr_array_set_size(self->untold, 0);
    return lacking;
}
