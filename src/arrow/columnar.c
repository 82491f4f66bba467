/* The source that every columnar format shares: which groups of a file it reads, and how their events are numbered. */
#include <inttypes.h>

#include "arrow/giver.h"
#include "arrow/read_ahead.h"
#include "stream/unread.h"

#define UNCOUNTED UINT64_MAX

/* A sequential file that has taken this long to give a batch may be waiting for its input. */
static const uint64_t slow_batch_ns = 2000000;

typedef struct {
    uint64_t rows, first_number; /* each may be UNCOUNTED */
} file_counts;

/* What the source keeps from file to file. */
typedef struct {
    settled_mapping settled;
    GArray *counts; /* of file_counts, by vsp_source_file() */
    bool is_counting;
    reading_load load;
    GQueue open;          /* the files that are open to be read, in their order */
    uint64_t closed_rows; /* which number the events of a live input, whose parts all count as one file */
} file_list;

typedef struct {
    vsp_columnar_file file;
    file_list *among;
    size_t index; /* in the section's list */
    mapping fields;
    GArray *groups; /* of row_group */
    uint64_t rows, size;
    guint first, end; /* its own groups */
    event_giver giver;
    read_ahead *ahead; /* NULL until the first read */
    bool is_slow;
    bool stops_looking_ahead; /* a later file has turned out not to allow it */
} columnar;

static void file_list_free(void *data)
{
    file_list *self = data;

    settled_mapping_clear(&self->settled);
    g_array_unref(self->counts);
    g_free(self);
}

static file_list *file_list_of(vsp_source *source)
{
    if (!source->shared) {
        source->shared =
            g_memdup2(&(file_list){.counts = g_array_new(false, false, sizeof(file_counts))}, sizeof(file_list));
        source->free_shared = file_list_free;
    }
    return source->shared;
}

/* It holds until the next call. */
static file_counts *counts_of(const vsp_source *source, size_t file)
{
    GArray *all = ((const file_list *)source->shared)->counts;

    while (all->len <= file - source->first_file)
        g_array_append_vals(all, &(file_counts){UNCOUNTED, UNCOUNTED}, 1);
    return AT(all, file_counts, file - source->first_file);
}

static bool list_groups(columnar *self, const vsp_source *source, vsp_error **error)
{
    for (size_t i = 0; i < self->file.groups; i++) {
        const row_group one = {i, self->rows, self->file.group_rows[i]};
        if (one.rows > VSP_MAX_ROWS)
            return vsp_error_set(error, VSP_ERROR_DATA,
                                 "%s claims to have %" PRIu64
                                 " rows in one group, past the limit of %u. Is it damaged?",
                                 source_origin(source), one.rows, VSP_MAX_ROWS);
        if (one.rows)
            g_array_append_val(self->groups, one);
        self->rows += one.rows;
    }
    self->end = self->groups->len;
    self->file.group_rows = NULL;
    return true;
}

static bool start_file(columnar *self, vsp_source *source, vsp_error **error)
{
    if (!list_groups(self, source, error))
        return false;
    if (!self->file.is_sequential)
        counts_of(source, self->index)->rows = self->rows;
    if (self->among->is_counting)
        return true;
    g_queue_push_tail(&self->among->open, self);
    return source_check_fingerprint(source, self->file.fingerprint, error) &&
           mapping_init(&self->fields, source, &self->file.schema, !self->rows && !self->file.is_sequential,
                        &self->among->settled, error);
}

void *vsp_columnar_open(vsp_source *source, vsp_columnar_file *file, vsp_error **error)
{
    columnar *self = g_new(columnar, 1);

    *self =
        (columnar){*file, file_list_of(source), source->file, .groups = g_array_new(false, false, sizeof(row_group)),
                   .size = source->stream ? (uint64_t)MAX(vsp_stream_size(source->stream), 0) : 0};
    file->schema.release = NULL;
    giver_init(&self->giver, source, &self->fields);
    if (start_file(self, source, error))
        return self;
    vsp_columnar_close(self);
    return NULL;
}

void vsp_columnar_close(void *state)
{
    columnar *self = state;

    g_queue_remove(&self->among->open, self);
    self->among->closed_rows += self->rows;
    read_ahead_free(self->ahead);
    giver_clear(&self->giver);
    mapping_clear(&self->fields);
    arrow_schema_clear(&self->file.schema);
    if (self->file.close)
        self->file.close(self->file.data);
    g_array_unref(self->groups);
    g_free(self);
}

void *vsp_columnar_data(void *state)
{
    return ((columnar *)state)->file.data;
}

/* A group belongs to the byte that is as far into the file as its first row is. */
static guint first_group_from(const columnar *self, uint64_t byte)
{
    guint found = 0;

    while (found < self->groups->len &&
           (__uint128_t)AT(self->groups, row_group, found)->first_row * self->size / self->rows < byte)
        found++;
    return found;
}

/* Only the rows before a group's first could tell whether an event starts there. So that event is the earlier part's,
 * which reads on into the group. */
bool vsp_columnar_divide(void *state, uint64_t from, uint64_t until)
{
    columnar *self = state;

    if (self->file.is_sequential || !self->size)
        return false;
    self->first = first_group_from(self, from);
    self->end = MAX(first_group_from(self, until), self->first);
    if (self->first && self->first < self->groups->len)
        self->giver.least_start = AT(self->groups, row_group, self->first)->first_row + 1;
    if (self->end < self->groups->len)
        self->giver.most_start = AT(self->groups, row_group, self->end)->first_row;
    return true;
}

static uint32_t given_run(const vsp_source *source, size_t file)
{
    size_t count = 0;
    const uint32_t *runs = source->files ? vsp_param_list(source->params, "runs", &count) : NULL;

    return count ? runs[count > 1 ? file : 0] : 0;
}

/* A shard or a rank may not have opened an earlier file. */
static bool count_rows(const columnar *self, vsp_source *source, size_t earlier, vsp_error **error)
{
    self->among->is_counting = true;

    const bool is_asked = counts_of(source, earlier)->rows != UNCOUNTED || source_glance_at(source, earlier, error);
    self->among->is_counting = false;
    return is_asked &&
           (counts_of(source, earlier)->rows != UNCOUNTED ||
            vsp_error_set(error, VSP_ERROR_DATA,
                          "%s has no event numbers, and the events of %s before it can't be counted "
                          "without reading them. Give each file its own run in %s.runs.",
                          source->files[self->index], source->files[earlier], source->params->section->name));
}

/* Events are numbered on through the files of one run. */
static bool find_first_number(const columnar *self, vsp_source *source, uint64_t *number, vsp_error **error)
{
    if (source->live)
        *number += self->among->closed_rows;
    for (size_t file = self->index; file-- > source->first_file;) {
        if (given_run(source, file) != given_run(source, self->index))
            continue;
        if (!count_rows(self, source, file, error))
            return false;

        const file_counts *earlier = counts_of(source, file);
        *number += earlier->rows;
        if (earlier->first_number != UNCOUNTED) {
            *number += earlier->first_number;
            break;
        }
    }
    counts_of(source, self->index)->first_number = *number;
    return true;
}

/* Decompressing the fields that name events may cost more than all else that a job does. */
static bool can_leave_ids_unread(const columnar *self, const vsp_source *source)
{
    const mapping *fields = &self->fields;

    return source->ids_are_unseen && fields->ids[ID_EVENT] && !fields->ids[ID_TIME] && !mapping_groups_rows(fields) &&
           !fields->may_split_events && !self->file.is_sequential;
}

static bool name_first_event(columnar *self, vsp_source *source, vsp_event_id *usual, vsp_error **error)
{
    if (can_leave_ids_unread(self, source)) {
        memset(self->fields.ids, 0, sizeof self->fields.ids);
        *usual = unread_event_id(self->index, 0);
        return true;
    }
    *usual = (vsp_event_id){given_run(source, self->index), .time = VSP_NO_TIME};
    return self->fields.ids[ID_EVENT] || find_first_number(self, source, &usual->number, error);
}

static bool start_reading(columnar *self, vsp_source *source, vsp_error **error)
{
    const row_group *groups = (const row_group *)self->groups->data;
    const bool reads_on = mapping_groups_rows(&self->fields);
    reading_plan plan = {&self->file,
                         &self->fields,
                         .first = groups + self->first,
                         .likely_end = groups + MIN(self->end + reads_on, self->groups->len),
                         .end = groups + (reads_on ? self->groups->len : self->end),
                         .load = &self->among->load};

    plan.load->room = source->read_ahead_bytes;
    if (!name_first_event(self, source, &plan.usual, error))
        return false;
    self->ahead = read_ahead_new(&plan, error);
    return self->ahead || vsp_error_prefix(error, "%s: ", source_origin(source));
}

/* Once all its own groups are under way, the workers go on to the next files, since a file may have few groups. What is
 * wrong with one of those is reported in its turn. */
static void look_ahead(columnar *self, vsp_source *source)
{
    file_list *files = self->among;
    bool is_all_started = read_ahead_start(self->ahead);

    for (const GList *link = files->open.head; link && is_all_started && !self->stops_looking_ahead;
         link = link->next) {
        if (!reading_load_has_room(&files->load) || (!link->next && files->open.length > vsp_chore_count()))
            return;

        columnar *later = link->next || (source_open_ahead(source) && link->next) ? link->next->data : NULL;
        self->stops_looking_ahead = !later || later->file.is_sequential ||
                                    (later->rows && !later->ahead && !start_reading(later, source, NULL));
        if (self->stops_looking_ahead)
            return;
        is_all_started = !later->rows || read_ahead_start(later->ahead);
    }
}

static void drop_unwanted_groups(columnar *self, vsp_source *source)
{
    while (self->first < self->end && !mapping_groups_rows(&self->fields) &&
           source_drop_events(source, AT(self->groups, row_group, self->first)->rows))
        self->first++;
}

/* A program's batch with more fields than its first is checked as a later file is, so that no sink loses a column. */
static bool check_added_fields(const columnar *self, vsp_source *source, const event_group *next, vsp_error **error)
{
    g_autoptr(GPtrArray) fields = source->is_program ? fields_of(&next->schema, NULL) : NULL;
    mapping again = {0};
    const bool is_fit = !fields || fields->len <= self->fields.fields->len ||
                        mapping_init(&again, source, &next->schema, false, &self->among->settled, error);

    mapping_clear(&again);
    return is_fit;
}

vsp_read_result vsp_columnar_read(vsp_source *source, void *state, vsp_error **error)
{
    columnar *self = state;
    g_autoptr(event_group) next = NULL;

    if (!self->ahead)
        drop_unwanted_groups(self, source);
    if ((self->first == self->end && !self->file.is_sequential) || (self->is_slow && !source_pause(source)))
        return VSP_READ_END;
    if (!self->ahead && !start_reading(self, source, error))
        return VSP_READ_FAILED;
    look_ahead(self, source);

    const uint64_t began = now_ns();
    if (!read_ahead_next(self->ahead, &next, error)) {
        vsp_source_count(source, "events_cut_short", source->live && self->giver.pieces->len, NULL);
        vsp_error_prefix(error, "%s: ", source_origin(source));
        return VSP_READ_FAILED;
    }
    if (!next) {
        counts_of(source, self->index)->rows = self->rows;
        return giver_finish(&self->giver, error);
    }
    if (self->file.is_sequential) {
        self->is_slow = now_ns() - began > slow_batch_ns;
        self->rows += (uint64_t)next->array.length;
    }
    return check_added_fields(self, source, next, error) ? giver_take(&self->giver, next, error) : VSP_READ_FAILED;
}
