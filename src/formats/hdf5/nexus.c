#include "formats/hdf5/nexus.h"

#include <inttypes.h>

#define INDEX "event_index"

enum {
    PULSES_AT_ONCE = 1 << 16
};

static char *attribute_of(hid_t group, const char *name, const char *attribute)
{
    g_auto(h5_id) dataset = h5_open(group, name, H5I_DATASET);
    g_autofree char *text = dataset < 0 ? NULL : h5_get_text(dataset, attribute);

    return text && *g_strstrip(text) ? g_utf8_make_valid(text, -1) : NULL;
}

double nexus_unit_ns(hid_t group, const char *name)
{
    static const struct {
        const char *pattern;
        double ns;
    } units[] = {{"^(s|sec(ond)?s?)$", 1e9},
                 {"^(ms|millisec(ond)?s?)$", 1e6},
                 {"^([uµμ]s|microsec(ond)?s?)$", 1e3},
                 {"^(ns|nanosec(ond)?s?)$", 1},
                 {"^(ps|picosec(ond)?s?)$", 1e-3}};
    g_autofree char *unit = attribute_of(group, name, "units");

    for (size_t i = 0; unit && i < G_N_ELEMENTS(units); i++) {
        if (g_regex_match_simple(units[i].pattern, unit, G_REGEX_CASELESS, 0))
            return units[i].ns;
    }
    return 0;
}

/* GLib keeps only microseconds of an ISO 8601 time, so the fraction is read apart. */
static bool parse_start(const char *text, int64_t *ns)
{
    const char *point = strchrnul(text, '.');
    const size_t digits = *point ? strspn(point + 1, G_CSET_DIGITS) : 0;
    g_autofree char *whole = g_strdup_printf("%.*s%s", (int)(point - text), text, *point ? point + 1 + digits : "");
    g_autoptr(GTimeZone) utc = g_time_zone_new_utc();
    g_autoptr(GDateTime) time = g_date_time_new_from_iso8601(whole, utc);

    *ns = time ? g_date_time_to_unix(time) : 0;
    for (size_t i = 0; i < 9; i++) {
        if (__builtin_mul_overflow(*ns, 10, ns) || __builtin_add_overflow(*ns, i < digits ? point[i + 1] - '0' : 0, ns))
            return false;
    }
    return time != NULL;
}

/* The manual calls the attribute `offset`, and some facilities `start`. */
static void study_times(nexus_pulses *self, hid_t group, h5_column *times)
{
    g_autofree char *unit = attribute_of(group, PULSE_TIMES, "units");
    g_autofree char *start = attribute_of(group, PULSE_TIMES, "offset");

    start = start ? start : attribute_of(group, PULSE_TIMES, "start");
    self->unit_ns = (int64_t)nexus_unit_ns(group, PULSE_TIMES);
    if (!unit)
        return;
    if (!self->unit_ns)
        self->timeless = g_strdup_printf("has the unit \"%s\", and not s, ms, us or ns", unit);
    else if (start && !parse_start(start, &self->start_ns))
        self->timeless = g_strdup_printf("counts from \"%s\", which is no time as ISO 8601 writes it", start);
    else if (times->unusable || times->rank != 1 || times->type == VSP_TEXT)
        self->timeless = g_strdup(times->unusable ? times->unusable : "isn't one number for each pulse");
    else
        self->times = times;
    times->format = self->times ? "tsn:" : NULL;
}

/* The cues are an index for readers that search by time. */
static void sort_columns(nexus_pulses *self, GPtrArray *columns)
{
    for (guint i = 0; i < columns->len;) {
        h5_column *one = H5_COLUMN(columns, i);
        const bool is_named = g_str_equal(one->name, PULSE_TIMES) || one == self->index;
        if (g_str_has_prefix(one->name, "cue_")) {
            g_ptr_array_remove_index(columns, i);
        } else if (is_named || (one->rank && *one->shape == self->count && self->count != self->hits)) {
            one->is_hidden = true;
            g_ptr_array_add(self->columns, g_ptr_array_steal_index(columns, i));
        } else {
            i++;
        }
    }
}

/* Some writers end the index with the number of hits. */
static bool count_pulses(nexus_pulses *self, const h5_column *times, vsp_error **error)
{
    int64_t last[2] = {0};

    self->count = *self->index->shape;
    if (times && times->rank && *times->shape + 1 == self->count) {
        if (!nexus_read_index(self, self->count - 1, 1, last, error))
            return false;
        self->count -= (uint64_t)*last == self->hits;
    }
    if (times && times->rank && *times->shape != self->count)
        return vsp_error_set(error, VSP_ERROR_DATA, INDEX " has %" PRIu64 " pulses, and " PULSE_TIMES " %" PRIu64 ".",
                             self->count, (uint64_t)*times->shape);
    return self->count || !self->hits ||
           vsp_error_set(error, VSP_ERROR_DATA, INDEX " is empty, so the hits are of no pulse.");
}

bool nexus_open(nexus_pulses *self, hid_t group, GPtrArray *columns, vsp_error **error)
{
    static const char *const hit_names[] = {"event_id", "event_time_offset", "event_pixel_id", "event_time_of_flight"};
    h5_column *times = h5_columns_find(columns, PULSE_TIMES);
    const h5_column *hits = NULL;

    *self = (nexus_pulses){h5_columns_new(), .index = h5_columns_find(columns, INDEX)};
    for (size_t i = 0; !hits && i < G_N_ELEMENTS(hit_names); i++)
        hits = h5_columns_find(columns, hit_names[i]);
    if (!hits)
        return vsp_error_set(error, VSP_ERROR_DATA, "it has neither event_id nor event_time_offset.");
    if (hits->unusable)
        return vsp_error_set(error, VSP_ERROR_DATA, "%s %s.", hits->name, hits->unusable);
    if (!self->index || self->index->unusable || self->index->rank != 1)
        return vsp_error_set(error, VSP_ERROR_DATA, INDEX " %s.",
                             self->index && self->index->unusable ? self->index->unusable : "isn't a list of numbers");
    self->hits = *hits->shape;
    if (!count_pulses(self, times, error))
        return false;
    if (times)
        study_times(self, group, times);
    sort_columns(self, columns);
    return true;
}

void nexus_clear(nexus_pulses *self)
{
    g_clear_pointer(&self->columns, g_ptr_array_unref);
    g_clear_pointer(&self->timeless, g_free);
}

bool nexus_read_index(const nexus_pulses *self, uint64_t first, uint64_t count, int64_t *to, vsp_error **error)
{
    to[count] = (int64_t)self->hits;
    if (!h5_column_read(self->index, VSP_INT64, first, MIN(count + 1, self->count - first), to, NULL, error))
        return vsp_error_prefix(error, INDEX " can't be read: ");
    if (!first && *to)
        return vsp_error_set(error, VSP_ERROR_DATA, INDEX " must start at 0, or the first hits are of no pulse.");
    for (uint64_t i = 0; i < count; i++) {
        if (to[i] < 0 || to[i] > to[i + 1] || (uint64_t)to[i + 1] > self->hits)
            return vsp_error_set(error, VSP_ERROR_DATA,
                                 INDEX " doesn't ascend within the %" PRIu64 " hits, at pulse %" PRIu64 ".", self->hits,
                                 first + i);
    }
    return true;
}

bool nexus_divide(const nexus_pulses *self, uint64_t usual, GArray *pulses, GArray *first_hits, vsp_error **error)
{
    g_autofree int64_t *index = g_new(int64_t, PULSES_AT_ONCE + 1);
    uint64_t *latest = NULL, latest_hit = 0;

    for (uint64_t first = 0, count; first < self->count; first += count) {
        count = MIN(self->count - first, PULSES_AT_ONCE);
        if (!nexus_read_index(self, first, count, index, error))
            return false;
        for (uint64_t i = 0; i < count; i++) {
            if (!latest || *latest == usual || (uint64_t)index[i + 1] - latest_hit > usual) {
                latest_hit = (uint64_t)index[i];
                g_array_append_val(first_hits, latest_hit);
                g_array_append_vals(pulses, &(uint64_t){0}, 1);
                latest = &g_array_index(pulses, uint64_t, pulses->len - 1);
            }
            ++*latest;
        }
    }
    return true;
}

/* A double has too few digits for the ns since 1970, so whole units and their fraction are scaled apart. */
static bool scale_time(const nexus_pulses *self, bool is_real, int64_t *value)
{
    int64_t rest = 0;

    if (is_real) {
        double real;
        memcpy(&real, value, sizeof real);
        if (!(fabs(real) < 0x1p63))
            return false;
        *value = (int64_t)real;
        rest = llround((real - trunc(real)) * (double)self->unit_ns);
    }
    return !__builtin_mul_overflow(*value, self->unit_ns, value) && !__builtin_add_overflow(*value, rest, value) &&
           !__builtin_add_overflow(*value, self->start_ns, value);
}

bool nexus_read_times(const nexus_pulses *self, uint64_t first, uint64_t count, int64_t *to, vsp_error **error)
{
    const bool is_real = self->times->type == VSP_FLOAT || self->times->type == VSP_DOUBLE;

    if (!h5_column_read(self->times, is_real ? VSP_DOUBLE : VSP_INT64, first, count, to, NULL, error))
        return false;
    for (uint64_t i = 0; i < count; i++) {
        if (!scale_time(self, is_real, &to[i]))
            return vsp_error_set(error, VSP_ERROR_DATA, "pulse %" PRIu64 " has no time that 64 bits of ns can hold.",
                                 first + i);
    }
    return true;
}
