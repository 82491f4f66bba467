#include "checkpoint/released.h"

#include "base/code.h"
#include "conditions/learned.h"

/* `dimuon` and the folds of `common` mean the same still. Where `timepix` doesn't, the rest of this file finds out. */
static const struct {
    const char *folder, *checksums[2]; /* in formats 1 and 2 */
} changed_plugins[] = {{"codelets/common/", {"11413 bytes, CRC d3f61900", "12128 bytes, CRC e4e4f2f6"}},
                       {"codelets/dimuon/", {"1918 bytes, CRC 25ac53fd"}},
                       {"codelets/timepix/", {"72942 bytes, CRC 6f93525a"}}};

/* As codelets/timepix/released_clock.h has it. */
static const char cause_prefix[] = "unlike 0.1.0: ";

static const char negative_slopes[] = "the energy of pixels with a < 0";

const char *released_checksum(const vsp_factory_type *type, uint64_t format)
{
    g_autofree char *digest = code_identity(type);

    for (size_t i = 0; !digest && i < G_N_ELEMENTS(changed_plugins); i++) {
        if (strstr(type->file, changed_plugins[i].folder))
            return changed_plugins[i].checksums[format > 1];
    }
    return NULL;
}

const char *released_cause(const source_count *count)
{
    return g_str_has_prefix(count->what, cause_prefix) ? count->what + strlen(cause_prefix) : NULL;
}

static bool reads_timepix(const vsp_source *source)
{
    bool reads = false;

    for (guint i = 0; source_input(source, i); i++)
        reads |= g_str_equal(source_input(source, i)->type->name, "tpx3");
    return reads;
}

static const char *source_difference(const vsp_source *source, bool in_all_files)
{
    for (guint i = 0; source_input(source, i); i++) {
        const vsp_source *one = source_input(source, i);
        for (size_t file = one->first_file; file < one->end_file && (in_all_files || file <= one->file); file++) {
            if (source_file_follows(one, file))
                return "the reading of a run in several files";
        }
        for (guint k = 0; k < one->counts->len; k++) {
            if (released_cause(AT(one->counts, source_count, k)))
                return released_cause(AT(one->counts, source_count, k));
        }
    }
    return NULL;
}

/* The energy calibration that the job's pixel map is derived from, or NULL. */
static condition *find_calibration(const vsp_plan *self)
{
    for (guint i = 0; i < self->plan->order->len; i++) {
        const factory *one = FACTORY(self->plan, i);
        if (!g_str_equal(one->declared->type->name, "timepix_pixel_map") || !one->condition || !one->condition->inputs)
            continue;
        for (guint k = 0; k < one->condition->inputs->len; k++) {
            condition *input = one->condition->inputs->pdata[k];
            if (input->provider && input->provider != &learned_provider && input->tables->len &&
                layout_find(CONDITION_TABLE(input, 0)->layout, "a") >= 0)
                return input;
        }
    }
    return NULL;
}

/* A payload that can't be had fails the job itself, when it comes to that event. */
static bool has_negative_slope(const vsp_plan *self, condition *calibration, const vsp_event_id *event, validity *valid)
{
    g_autoptr(vsp_error) problem = NULL;
    vsp_payload *payload = condition_select(self->conditions, calibration, event, valid, &problem)
                               ? condition_payload(self->conditions, calibration, NULL, NULL, &problem)
                               : NULL;
    bool has = false;

    if (payload) {
        const vsp_table *table = payload->tables[0];
        const float *slopes = vsp_table_column(table, (uint32_t)layout_find(table->layout, "a"));
        for (uint32_t row = 0; row < table->rows; row++)
            has |= slopes[row] < 0;
        payload_release(self->conditions, payload);
    }
    condition_forget(calibration);
    return has;
}

const char *released_difference(const vsp_plan *self)
{
    condition *calibration = find_calibration(self);
    g_autoptr(GArray) uses = calibration ? usage_list(calibration->usage) : payload_uses_new();

    for (guint i = 0; i < uses->len; i++) {
        if (has_negative_slope(self, calibration, &AT(uses, payload_use, i)->event, &(validity){0}))
            return negative_slopes;
    }
    return source_difference(self->source, true);
}

/* A reader that keeps no rows. */
typedef struct {
    source_reader source;
    const vsp_plan *plan;
    condition *calibration;
    validity valid; /* of the latest payload of that */
    uint64_t left;
    bool is_done, has_negative_slope;
    vsp_error *error;
} scan;

static bool begin_event(void *data, const vsp_event_id *id)
{
    scan *self = data;

    if (!self->is_done && self->calibration && self->left && !validity_has(&self->valid, id)) {
        self->valid = ALWAYS;
        self->has_negative_slope = has_negative_slope(self->plan, self->calibration, id, &self->valid);
    }
    self->is_done |= !self->left-- || self->has_negative_slope;
    for (guint i = 0; !self->is_done && i < self->plan->source->layouts->len; i++) {
        table_restart_fill(self->source.tables[i]);
        self->is_done = !table_add_event(self->source.tables[i], &self->error);
    }
    return !self->is_done;
}

static bool add_bulk(void *data, const bulk *events)
{
    bool wanted = true;

    for (uint32_t i = 0; wanted && i < events->count; i++) {
        const vsp_event_id id = bulk_id(events, i);
        wanted = begin_event(data, &id);
    }
    return wanted;
}

static void drop_rows(void *data G_GNUC_UNUSED, const late_rows *rows)
{
    rows->fill(NULL, rows->data);
}

static bool go_on(void *data G_GNUC_UNUSED, bool within_event G_GNUC_UNUSED)
{
    return true;
}

static bool read_events(scan *self, vsp_error **error)
{
    vsp_source *source = self->plan->source;
    g_autoptr(GPtrArray) tables = g_ptr_array_new_with_free_func((GDestroyNotify)table_free);
    g_autoptr(vsp_error) problem = NULL;
    vsp_read_result result = VSP_READ_MORE;
    guint begun = 0;

    for (guint i = 0; i < source->layouts->len; i++)
        g_ptr_array_add(tables, table_new(source->layouts->pdata[i], &self->plan->traffic[i + 1]));
    while (begun < tables->len && table_begin_fill(tables->pdata[begun], 0, 1, &self->error))
        begun++;
    self->source = (source_reader){begin_event, add_bulk, drop_rows, go_on, self, (vsp_table **)tables->pdata};
    while (result == VSP_READ_MORE && !self->is_done && !self->error)
        result = source_read(source, &self->source, &problem);
    source->reader = NULL;
    while (begun--)
        table_end_fill(tables->pdata[begun]);
    if (self->error)
        return error_pass(error, self->error);
    return result != VSP_READ_FAILED || self->is_done || error_copy(error, problem);
}

bool released_check(const vsp_plan *self, uint64_t events, const char *path, vsp_error **error)
{
    scan all = {.plan = self, .calibration = find_calibration(self), .valid = NO_EVENTS, .left = events};

    if (!events || !(all.calibration || reads_timepix(self->source)))
        return true;
    if (!source_check_rewinds(self->source, "the work of Vesper 0.1.0 must be checked against the input", error) ||
        !read_events(&all, error))
        return false;

    const char *cause = all.has_negative_slope ? negative_slopes : source_difference(self->source, false);
    if (cause)
        return vsp_error_set(error, VSP_ERROR_USAGE,
                             "%s is of Vesper 0.1.0, and may be wrong in %s, which has been corrected since.", path,
                             cause);
    return source_rewind(self->source, error);
}
