/* A slice is given once every input has passed the end of its overlap. So its rows follow from the inputs' rows alone,
 * and not from when those have come. */
#include "stream/time/slicer.h"

#include "stream/live_source.h"
#include "stream/time/track.h"

enum {
    SLICES_AT_ONCE = 64,
    FIRST_WAIT_US = 2000,
    LONGEST_WAIT_US = 50000
};

/* What the job says, which lasts from pass to pass. */
typedef struct {
    GArray *tables; /* of timed_table */
    int64_t length, overlap, block_length;
} slicing;

typedef struct {
    const slicing *keys;
    time_exchange exchange;
    time_track *tracks; /* for each timed table */
    int starts_table;   /* or -1 */

    instant known;          /* the tracks have all earlier rows */
    instant given;          /* the end of the last slice's overlap */
    vsp_event_id id;        /* of that slice */
    int64_t stuck_since_us; /* when it began to wait with `known` as it is, or 0 */
    bool has_started;

    guint count;
    time_input inputs[];
} slicer;

#define FOR_INPUTS(one, self) for (time_input *one = (self)->inputs; one < (self)->inputs + (self)->count; one++)

/* The job has no use for the inputs' own events, so a file needn't have any, and a column "event" is like any other. */
void slicer_prepare_section(section *from, const vsp_source_type *type)
{
    for (const vsp_item *item = type->items; item && item->kind; item++) {
        if (item->kind == VSP_ITEM_PARAM && g_str_equal(item->name, "event_column") && !section_find(from, item->name))
            section_set(from, &(setting){"event_column", "", from->place});
    }
}

bool slicer_check_unused_keys(const vsp_job *job, vsp_error **error)
{
    g_autoptr(vsp_params) params = job_params(job, error);

    for (const char *const *key = (const char *const[]){"slice_ns", "overlap_ns", "block_ns", NULL}; params && *key;
         key++) {
        const param *given = params_find(params, *key);
        g_autofree char *usual = item_default(given->item);
        if (!g_str_equal(given->texts[0], usual))
            return vsp_param_refuse(params, *key, error, "it would have no effect, since no source has `join_time`.");
    }
    return params != NULL;
}

static void slicing_free(void *data)
{
    g_array_unref(((slicing *)data)->tables);
    g_free(data);
}

static bool check_names(const GArray *tables, vsp_error **error)
{
    g_autoptr(GHashTable) owners = g_hash_table_new(NULL, NULL);

    for (guint i = 0; i < tables->len; i++) {
        const timed_table *one = AT(tables, timed_table, i);
        for (const char *const *name = (const char *const[]){one->name, one->wide, NULL}; *name; name++) {
            const section *other = g_hash_table_lookup(owners, *name);
            if (other)
                return section_refuse(one->section, "join_time", error,
                                      "\"%s\" has a table \"%s\", as \"%s\" does. Rename one with `out.%s = NAME`.",
                                      one->section->name, *name, other->name, one->own);
            g_hash_table_insert(owners, (char *)*name, (section *)one->section);
        }
    }
    return true;
}

static bool check_input(const vsp_source *input, const GArray *tables, vsp_error **error)
{
    const section *from = input->params->section;

    if (!section_is_timed(from))
        return section_refuse(from, NULL, error,
                              "\"%s\" needs the key `join_time`, since the job's other inputs are joined by time.",
                              from->name);
    if (input->live && input->live->options.drops)
        return vsp_param_refuse(input->params, "on_overload", error,
                                "an input that is joined by time can't drop, since its events aren't known yet.");
    for (guint i = 0; i < from->settings->len; i++) {
        const setting *given = from->settings->pdata[i];
        bool has_effect = !source_key_renames(given);
        for (guint k = 0; !has_effect && k < tables->len; k++)
            has_effect = AT(tables, timed_table, k)->section == from &&
                         !g_ascii_strcasecmp(AT(tables, timed_table, k)->own, source_key_renames(given));
        if (!has_effect)
            return section_refuse(from, given->key, error, "`join_time` gives no table \"%s\" to rename.",
                                  source_key_renames(given));
    }
    return params_find(input->params, "join_time")->count ||
           vsp_param_refuse(input->params, "join_time", error, "it names no column.");
}

bool slicer_attach(vsp_source *self, const vsp_job *job, vsp_error **error)
{
    g_autoptr(vsp_params) params = job_params(job, error);

    if (!params)
        return false;

    slicing *keys = self->shared = g_new(slicing, 1);
    *keys = (slicing){job_timed_tables(job), vsp_param_integer(params, "slice_ns"),
                      vsp_param_integer(params, "overlap_ns"), vsp_param_integer(params, "block_ns")};
    self->free_shared = slicing_free;
    self->joins_by_time = true;
    if (keys->length < 1 || (double)keys->length > LONGEST_NS)
        return vsp_param_refuse(params, "slice_ns", error, "it must be from 1 to %g.", LONGEST_NS);
    if (keys->overlap < 0 || (double)keys->overlap > LONGEST_NS)
        return vsp_param_refuse(params, "overlap_ns", error, "it must be from 0 to %g.", LONGEST_NS);
    if (keys->block_length < 0 || keys->block_length % keys->length)
        return vsp_param_refuse(params, "block_ns", error,
                                "it must be a multiple of job.slice_ns, or 0 for no blocks.");
    for (guint i = 0; i < self->inputs->len; i++) {
        vsp_source *input = INPUT(self, i);
        input->read_ahead_bytes = 1;
        input->units = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
        if (!check_input(input, keys->tables, error))
            return false;
    }
    return check_names(keys->tables, error);
}

static void close_slicer(void *data)
{
    slicer *self = data;

    /* All stop at once, since each may take a moment to notice. */
    g_mutex_lock(&self->exchange.lock);
    FOR_INPUTS(one, self)
    one->stops = true;
    g_mutex_unlock(&self->exchange.lock);
    for (guint i = 0; i < self->keys->tables->len; i++)
        track_clear(&self->tracks[i]);
    FOR_INPUTS(one, self)
    time_input_clear(one);
    g_free(self->tracks);
    g_free(self);
}

static bool refuse_silence(const slicer *self, const time_input *silent, vsp_error **error)
{
    const char *section = silent->source->params->section->name;
    g_autofree char *advice = NULL;

    for (const time_input *one = self->inputs; !advice && one < self->inputs + self->count; one++) {
        if (one->is_live && one != silent && one->held >= one->ahead_limit)
            advice = g_strdup_printf(
                " Its sender may be waiting for \"%s\", which is further ahead than %s.ahead_limit allows.",
                AT(one->tables, timed_table, 0)->name, one->source->params->section->name);
    }
    return vsp_error_set(error, VSP_ERROR_DATA, "input \"%s\" (%s) has been silent for %g s (%s.silence_seconds)%s.%s",
                         AT(silent->tables, timed_table, 0)->name, time_input_origin(silent),
                         (double)silent->silence_us / G_USEC_PER_SEC, section,
                         silent->is_open ? "" : ", before it has shown its columns", advice ? advice : "");
}

static bool await_opening(slicer *self, vsp_error **error)
{
    g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&self->exchange.lock);

    for (;;) {
        bool all_are_open = true;
        FOR_INPUTS(one, self)
        {
            if (!one->is_open && one->has_ended)
                return error_copy(error, one->error);
            if (!one->is_open && time_input_is_silent(one, 0))
                return refuse_silence(self, one, error);
            all_are_open &= one->is_open;
        }
        if (all_are_open)
            return true;
        g_cond_wait_until(&self->exchange.news, &self->exchange.lock, g_get_monotonic_time() + LONGEST_WAIT_US);
    }
}

static bool start_inputs(slicer *self, const vsp_source *source, vsp_error **error)
{
    const GArray *all = self->keys->tables;

    for (guint next = 0; self->count < source->inputs->len;) {
        vsp_source *input = INPUT(source, self->count);
        const guint count = params_find(input->params, "join_time")->count;
        GArray *own =
            g_array_append_vals(g_array_new(false, false, sizeof(timed_table)), AT(all, timed_table, next), count);
        next += count;
        if (!time_input_init(&self->inputs[self->count++], input, own, &self->exchange, error))
            return false;
    }
    FOR_INPUTS(one, self)
    {
        if (!time_input_start(one, error))
            return false;
    }
    return await_opening(self, error);
}

/* Sets `index` if the job has a use for the table. */
static bool declare_table(vsp_source *source, const vsp_schema *columns, const char *name, const char *stem,
                          bool always, int *index, vsp_error **error)
{
    if (!always && !wanted_tables_find(source->wanted, name) && !wanted_tables_find(source->wanted, stem))
        return true;
    *index = vsp_source_declare(source, &(vsp_schema){name, columns->columns, columns->count}, error);
    if (*index >= (int)source->stems->len)
        g_ptr_array_add(source->stems, g_strdup(stem));
    return *index >= 0;
}

/* Whether the job asks for "*", or for a table that there isn't, so that planning should be able to list them. */
static bool wants_any(const vsp_source *source, const GArray *tables)
{
    for (guint i = 0; i < source->wanted->len; i++) {
        const wanted_table *wanted = AT(source->wanted, wanted_table, i);
        const char *name = g_intern_string(wanted->layout->schema.name);
        bool is_known = !wanted->required || g_str_equal(name, SLICE_STARTS);
        for (const timed_table *one = AT(tables, timed_table, 0); one < AT(tables, timed_table, tables->len); one++)
            is_known |= name == one->name || name == one->stem || name == one->wide || name == one->wide_stem;
        if (!is_known)
            return true;
    }
    return false;
}

static bool declare_tables(slicer *self, vsp_source *source, vsp_error **error)
{
    static const vsp_column rows_before = {"rows_before", VSP_UINT64, 1};
    const bool all = wants_any(source, self->keys->tables);
    time_track *track = self->tracks;

    FOR_INPUTS(one, self)
    {
        for (const time_lane *lane = one->lanes; lane < one->lanes + one->lane_count; lane++, track++) {
            const timed_table *table = &lane->table;
            const vsp_schema *columns = &lane->layout->schema;
            if (!declare_table(source, columns, table->name, table->stem, all, &track->own_table, error) ||
                !declare_table(source, columns, table->wide, table->wide_stem, false, &track->wide_table, error))
                return false;
        }
    }
    vsp_source_set_property(source, "slice_ns", (double)self->keys->length);
    vsp_source_set_property(source, "overlap_ns", (double)self->keys->overlap);
    return declare_table(source, &(vsp_schema){NULL, &rows_before, 1}, SLICE_STARTS, SLICE_STARTS, false,
                         &self->starts_table, error);
}

static void *open_slicer(vsp_source *source, G_GNUC_UNUSED vsp_stream *stream, vsp_error **error)
{
    const slicing *keys = source->shared;
    slicer *self = g_malloc0(sizeof *self + source->inputs->len * sizeof(time_input));

    *self = (slicer){keys, .tracks = g_new(time_track, keys->tables->len), .starts_table = -1, .known = BEFORE_ALL,
                     .given = BEFORE_ALL};
    for (guint i = 0; i < keys->tables->len; i++)
        track_init(&self->tracks[i]);
    if (start_inputs(self, source, error) && declare_tables(self, source, error))
        return self;
    close_slicer(self);
    return NULL;
}

/* With the lock. Takes what the inputs have handed over, and returns the one that is furthest behind, or NULL if none
 * is waited for. */
static time_input *collect(slicer *self, vsp_source *source)
{
    time_track *track = self->tracks;
    time_input *last = NULL;

    FOR_INPUTS(one, self)
    {
        for (guint i = 0; i < one->lane_count; i++, track++) {
            for (time_block *block; (block = g_queue_pop_head(&one->ready[i]));)
                vsp_source_count(
                    source, "rows_after_silence", track_take(track, block, self->given),
                    "\"%s\" has rows for slices that have gone on without it. They are left out, and counted.",
                    one->lanes[i].table.name);
            time_input_relieve(one, track->freed_bytes);
            track->freed_bytes = 0;
        }
        if (!one->is_left_out && is_before(one->reached, last ? last->reached : AFTER_ALL))
            last = one;
        if (!self->has_started) {
            one->may_read = true;
            g_cond_signal(&one->resumed);
        }
    }
    self->has_started = true;
    if (last && is_before(self->known, last->reached))
        self->stuck_since_us = 0;
    self->known = last ? last->reached : AFTER_ALL;
    return last;
}

static int64_t round_down(int64_t time, int64_t step)
{
    return time - (time % step + step) % step;
}

/* Finds the next slice that has rows of its own. False if there is none, or if more of an input is needed first. */
static bool find_slice(const slicer *self, instant *start)
{
    const int64_t length = self->keys->length;

    *start = AFTER_ALL;
    for (guint i = 0; i < self->keys->tables->len; i++) {
        const instant next = track_next(&self->tracks[i]);
        *start = is_before(next, *start) ? next : *start;
    }
    start->time = round_down(start->time, length);
    return start->run != AFTER_ALL.run &&
           !is_before(self->known, (instant){start->run, start->time + length + self->keys->overlap});
}

/* With the lock, before the first slice. An input that doesn't say its run would meet none of the others' rows. */
static bool check_runs(const slicer *self, vsp_error **error)
{
    const time_input *without = NULL;
    int64_t run = 0;

    for (const time_input *one = self->inputs; one < self->inputs + self->count; one++) {
        without = !one->first_run && one->lacks_runs ? one : without;
        run = MAX(run, one->first_run);
    }
    return !without || !run ||
           vsp_error_set(error, VSP_ERROR_DATA,
                         "%s has run 0, and is joined with an input of run %u. Give its run in %s.runs.",
                         time_input_origin(without), (uint32_t)run, without->source->params->section->name);
}

/* Numbers and blocks count from 0 in each run, and leave out what has no rows. */
static void name_slice(slicer *self, instant start)
{
    const int64_t step = self->keys->block_length;
    const bool starts_block = step && round_down(start.time, step) != round_down(self->id.time, step);

    self->id = start.run != self->given.run
                   ? (vsp_event_id){(uint32_t)start.run, 0, 0, start.time}
                   : (vsp_event_id){self->id.run, self->id.block + starts_block, self->id.number + 1, start.time};
}

static vsp_read_result give_slice(slicer *self, vsp_source *source, instant start, vsp_error **error)
{
    const slicing *keys = self->keys;
    void *rows_before = NULL;

    name_slice(self, start);
    if (!vsp_source_begin_event(source, self->id))
        return VSP_READ_END;
    if (self->starts_table >= 0 &&
        !vsp_table_append(vsp_source_table(source, self->starts_table), keys->tables->len, &rows_before, error))
        return VSP_READ_FAILED;
    for (guint i = 0; i < keys->tables->len; i++) {
        if (!track_cut(&self->tracks[i], source, start, keys->length, keys->overlap, error))
            return VSP_READ_FAILED;
        if (rows_before)
            ((uint64_t *)rows_before)[i] = self->tracks[i].rows_before;
    }
    self->given = (instant){start.run, start.time + keys->length + keys->overlap};
    return VSP_READ_MORE;
}

/* With the lock. An input's failure is reported when its rows are needed, or at once while a live one keeps the job
 * waiting. */
static bool check_progress(slicer *self, time_input *last, vsp_error **error)
{
    FOR_INPUTS(one, self)
    {
        if (one->error && (one == last || !last || last->quiet_since))
            return error_copy(error, one->error);
    }
    if (!last || !time_input_is_silent(last, self->stuck_since_us))
        return true;
    last->is_given_up = last->skips_silence;
    return last->skips_silence || refuse_silence(self, last, error);
}

/* With the lock, once no input is waited for. Those that are left out don't keep a job whose others have ended. */
static bool has_ended(const slicer *self)
{
    for (guint i = 0; i < self->count; i++) {
        if (self->inputs[i].has_ended)
            return true;
    }
    return false;
}

/* Returns VSP_READ_MORE once there is a slice to give. The slices so far leave as a batch whenever a live input has
 * nothing, or any takes long. */
static vsp_read_result await_slice(slicer *self, vsp_source *source, vsp_error **error)
{
    g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&self->exchange.lock);
    int64_t wait = FIRST_WAIT_US, pause_at = g_get_monotonic_time() + wait;

    for (bool has_paused = false;;) {
        time_input *last = collect(self, source);
        if (find_slice(self, &(instant){0}))
            return self->given.run >= 0 || check_runs(self, error) ? VSP_READ_MORE : VSP_READ_FAILED;

        const int64_t now = g_get_monotonic_time();
        self->stuck_since_us = self->stuck_since_us ? self->stuck_since_us : now;
        if (!check_progress(self, last, error))
            return VSP_READ_FAILED;
        if (!last && has_ended(self))
            return VSP_READ_END;
        if (last) {
            last->is_awaited = true;
            g_cond_signal(&last->resumed);
        }
        if (now < pause_at && (has_paused || (last && !last->quiet_since))) {
            g_cond_wait_until(&self->exchange.news, &self->exchange.lock, pause_at);
            continue;
        }
        g_mutex_unlock(&self->exchange.lock);
        has_paused = source_pause(source);
        g_mutex_lock(&self->exchange.lock);
        if (!has_paused) {
            vsp_error_set(error, VSP_ERROR_STOPPED, "stopped while waiting for %s.",
                          last ? time_input_origin(last) : "its inputs");
            return VSP_READ_FAILED;
        }
        wait = MIN(2 * wait, LONGEST_WAIT_US);
        pause_at = g_get_monotonic_time() + wait;
    }
}

static vsp_read_result read_slicer(vsp_source *source, void *data, vsp_error **error)
{
    slicer *self = data;
    vsp_read_result result = await_slice(self, source, error);
    instant start;

    for (int i = 0; result == VSP_READ_MORE && i < SLICES_AT_ONCE && find_slice(self, &start); i++)
        result = give_slice(self, source, start, error);
    return result;
}

const vsp_source_type slicer_type = {sizeof slicer_type, "slices",    NULL,        NULL, true,
                                     open_slicer,        read_slicer, close_slicer};
