#include "distribute/filling.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/files.h"
#include "distribute/filler.h"

enum {
    HELD_BYTES = 256 << 20,
    /* Writing a whole range at once would keep the writer from the batches in flight, until the workers had none. */
    BLOCKS_PER_BATCH = 2
};

static const archive_kind rows_kind = {"VESPERRW", 1};

struct filling {
    vsp_plan *opened;
    mailbox *mail;
    char *folder;
    bool saves;
    GPtrArray *sinks; /* by file */
    GArray *tables;   /* by column: the plan's index of its table */
    column_values *values;
    uint64_t *inodes; /* by file, as rank 0 sees them */
    filled_output output;
    filler *filler; /* from the start of the round */

    /* These are rank 0's. While the round runs, only place_ranges() touches the last four. */
    GPtrArray *written; /* by earlier starts of the job, and at the end by all ranks */
    GPtrArray *spilled; /* by earlier starts, and not written */
    chunk_map *map;
    GTree *waiting; /* the ranges that lie after a gap. Their owners are the ranks to tell */
    input_range placed;
    unsigned drained; /* the ranks that have no more ranges */
};

static void add_table(filling *self, const vsp_sink *sink, size_t number, const plan_table *table)
{
    const vsp_schema *schema = &table->layout->schema;

    for (uint32_t i = 0; i < schema->count + (number > 0); i++) {
        filled_column made = {COLUMN_OFFSETS, self->sinks->len, sizeof(uint64_t), 1, .table = number, .column = i};
        if (i < schema->count) {
            made.kind = schema->columns[i].type == VSP_TEXT ? COLUMN_TEXT : COLUMN_NUMBERS;
            made.length = schema->columns[i].length;
            made.width = vsp_type_size(schema->columns[i].type) * made.length;
        }
        made.chunk_rows = MAX(sink->type->chunk_bytes / made.width, 1);
        g_array_append_val(self->output.columns, made);
        g_array_append_vals(self->tables, &(guint){table->index}, 1);
    }
}

static void add_sink(filling *self, vsp_sink *sink, const plan_table *events)
{
    add_table(self, sink, 0, events);
    for (guint i = 0; i < sink->tables->len; i++) {
        if (!g_str_equal(vsp_sink_schema(sink, i)->name, "events"))
            add_table(self, sink, i + 1, LISTED(sink->tables, i));
    }
    sink->is_filled = true;
    g_ptr_array_add(self->sinks, sink);
}

static int compare_ranges(const void *a, const void *b, void *data G_GNUC_UNUSED)
{
    return input_range_compare(a, b);
}

filling *filling_new(vsp_plan *opened, mailbox *mail, const char *folder, uint64_t generation, bool saves)
{
    filling *self = g_new(filling, 1);

    *self = (filling){opened,
                      mail,
                      g_strdup(folder),
                      saves,
                      g_ptr_array_new(),
                      g_array_new(false, false, sizeof(guint)),
                      .output.columns = g_array_new(false, false, sizeof(filled_column)),
                      .written = g_ptr_array_new_with_free_func(range_rows_free),
                      .spilled = g_ptr_array_new_with_free_func(range_rows_free),
                      .waiting = g_tree_new_full(compare_ranges, NULL, range_rows_free, NULL)};
    for (guint i = 0; i < opened->sinks->len; i++) {
        vsp_sink *sink = SINK(opened, i);
        if (sink->level == VSP_LEVEL_EVENT && sink->file && sink->type->open_filled &&
            (!sink->type->can_fill || sink->type->can_fill(sink)))
            add_sink(self, sink, SINK_SCOPE(opened->plan, i)->events);
    }
    self->values = g_new(column_values, self->tables->len);
    self->inodes = g_new0(uint64_t, self->sinks->len);
    self->map = chunk_map_new(self->output.columns, self->sinks->len);
    self->output.journal =
        journal_new(folder, ROWS_ENDING, rows_kind, (journal_owner){generation, mailbox_place(mail)->rank});
    self->output.files = g_new(filled_file, self->sinks->len);
    for (; self->output.count < self->sinks->len; self->output.count++)
        self->output.files[self->output.count] = (filled_file){NULL, -1};
    if (self->sinks->len)
        return self;
    filling_free(self);
    return NULL;
}

static void close_files(filling *self)
{
    for (filled_file *one = self->output.files; one < self->output.files + self->output.count; one++) {
        if (one->descriptor >= 0)
            close(one->descriptor);
        g_free(one->path);
        *one = (filled_file){NULL, -1};
    }
}

void filling_free(filling *self)
{
    mailbox_handle(self->mail, MESSAGE_ROWS, NULL, NULL, NULL);
    for (guint i = 0; i < self->sinks->len; i++)
        ((vsp_sink *)self->sinks->pdata[i])->is_filled = false;
    close_files(self);
    g_clear_pointer(&self->filler, filler_free);
    journal_free(self->output.journal, self->saves);
    chunk_map_free(self->map);
    g_tree_unref(self->waiting);
    g_ptr_array_unref(self->written);
    g_ptr_array_unref(self->spilled);
    g_ptr_array_unref(self->sinks);
    g_array_unref(self->output.columns);
    g_array_unref(self->tables);
    g_free(self->output.files);
    g_free(self->inodes);
    g_free(self->values);
    g_free(self->folder);
    g_free(self);
}

/* Reading appends new ones. */
static void archive_ranges(const filling *self, GPtrArray *ranges, archive *file)
{
    const guint first = archive_reads(file) ? ranges->len : 0, end = first + archive_count(file, ranges->len);

    for (guint i = first; i < end && !file->broken; i++) {
        if (archive_reads(file))
            g_ptr_array_add(ranges, range_rows_new(self->output.columns));
        range_rows_archive(ranges->pdata[i], self->output.columns, file);
    }
}

static GBytes *pack_range(const filling *self, range_rows *rows)
{
    archive file = archive_new();

    range_rows_archive(rows, self->output.columns, &file);
    return archive_finish(&file);
}

static range_rows *unpack_range(const filling *self, GBytes *bytes)
{
    range_rows *rows = range_rows_new(self->output.columns);
    archive file = archive_open(bytes);

    range_rows_archive(rows, self->output.columns, &file);
    return rows;
}

static range_rows *copy_range(const filling *self, range_rows *rows)
{
    g_autoptr(GBytes) bytes = pack_range(self, rows);

    return unpack_range(self, bytes);
}

/* This rank's ranges, and the inodes of the files that they are in. */
static GBytes *pack_state(const filling *self)
{
    g_autoptr(GPtrArray) ranges = self->filler ? filler_ranges(self->filler) : g_ptr_array_new();
    archive file = archive_new();

    for (guint i = 0; i < self->sinks->len; i++)
        archive_number(&file, self->inodes[i]);
    archive_ranges(self, ranges, &file);
    return archive_finish(&file);
}

/* A job that was killed at its very end has given the file its final name, and then the inode tells it from an older
 * output. */
static bool unpack_state(filling *self, GBytes *state, GPtrArray *ranges, vsp_error **error)
{
    archive file = archive_open(state);
    struct stat status;

    for (guint i = 0; i < self->sinks->len; i++) {
        const uint64_t inode = archive_number(&file, 0);
        if (!self->filler && lstat(((vsp_sink *)self->sinks->pdata[i])->target, &status) == 0 && status.st_ino == inode)
            self->inodes[i] = inode;
    }
    archive_ranges(self, ranges, &file);
    return archive_is_spent(&file) || vsp_error_set(error, VSP_ERROR_DATA, "a rank's state is of another job.");
}

static bool open_to_check(filling *self, unsigned index, vsp_error **error)
{
    vsp_sink *sink = self->sinks->pdata[index];
    filled_file *file = &self->output.files[index];
    const bool is_published = !g_file_test(sink->file->path, G_FILE_TEST_EXISTS);

    if (is_published && !self->inodes[index])
        return vsp_error_set(error, VSP_ERROR_USAGE, "%s, which has the output so far, is gone.", sink->file->path);
    sink->resumes_filling = true;
    sink->filled_inode = self->inodes[index];
    file->path = g_strdup(is_published ? sink->target : sink->file->path);
    file->descriptor = open(file->path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    return file->descriptor >= 0 || error_from_errno(error, VSP_ERROR_USAGE, "read", file->path);
}

/* A range that one start has spilled and a later one has written is in the states of both. */
static void sort_out(filling *self, GPtrArray *ranges)
{
    sort_by_range(ranges);
    for (guint i = 0, end; i < ranges->len; i = end) {
        range_rows *best = ranges->pdata[i];
        for (end = i + 1; end < ranges->len && !input_range_compare(&best->range, ranges->pdata[end]); end++)
            best = best->is_placed ? best : ranges->pdata[end];
        g_ptr_array_add(best->is_placed ? self->written : self->spilled, copy_range(self, best));
    }
}

bool filling_restore(filling *self, const GPtrArray *saved, vsp_error **error)
{
    g_autoptr(GPtrArray) ranges = g_ptr_array_new_with_free_func(range_rows_free);
    bool fine = true;

    for (guint i = 0; i < saved->len; i++) {
        if (!unpack_state(self, saved->pdata[i], ranges, error))
            return false;
    }
    sort_out(self, ranges);
    for (guint i = 0; i < self->written->len; i++) {
        range_rows *copy = copy_range(self, self->written->pdata[i]);
        chunk_map_reserve(self->map, copy);
        g_tree_insert(self->waiting, copy, copy);
    }
    for (unsigned i = 0; fine && i < self->output.count; i++)
        fine = !self->map->ends[i] || open_to_check(self, i, error);
    for (guint i = 0; fine && i < self->written->len; i++)
        fine = receipts_check(&self->output, self->written->pdata[i], error);
    close_files(self);
    return fine;
}

static bool is_empty(const range_rows *rows)
{
    return !rows->columns[0].rows;
}

static void place_waiting(filling *self)
{
    for (GTreeNode *node; (node = g_tree_node_first(self->waiting));) {
        range_rows *next = g_tree_node_key(node);
        const bool is_written = next->is_placed;
        if (!input_prefix_extend(&self->placed, &next->range, is_empty(next)))
            return;
        if (!chunk_map_place(self->map, next)) {
            g_autoptr(vsp_error) error = NULL;
            vsp_error_set(&error, VSP_ERROR_DATA, NOT_THE_INPUT_ONCE, self->folder);
            mailbox_fail(self->mail, error);
            return;
        }
        if (!is_written)
            mailbox_send(self->mail, (unsigned)next->owner.rank, MESSAGE_PLACEMENT, pack_range(self, next));
        g_tree_remove(self->waiting, next);
    }
}

/* An empty message says that a rank has no more ranges, and an empty answer that no more will be placed. */
static void place_ranges(void *data, unsigned from, GBytes *content)
{
    filling *self = data;
    const unsigned ranks = mailbox_place(self->mail)->count;

    if (g_bytes_get_size(content)) {
        range_rows *counted = unpack_range(self, content);
        counted->owner.rank = from;
        g_array_set_size(counted->records, 0);
        g_tree_insert(self->waiting, counted, counted);
    } else {
        self->drained++;
    }
    place_waiting(self);
    for (unsigned to = 0; self->drained == ranks && to < ranks; to++)
        mailbox_send(self->mail, to, MESSAGE_PLACEMENT, g_bytes_new(NULL, 0));
}

/* What lies after the last slot is of no saved range. The file starts with the generation until the sink is opened, so
 * that a rank can tell it from another file of that name on its own machine. */
static bool prepare_file(filling *self, unsigned index, vsp_error **error)
{
    unfinished *its = ((vsp_sink *)self->sinks->pdata[index])->file;
    filled_file *file = &self->output.files[index];
    const uint64_t generation = journal_own(self->output.journal).generation;
    unfinished_state state;

    *file = (filled_file){g_strdup(its->path), fcntl(its->file, F_DUPFD_CLOEXEC, 0)};
    if (file->descriptor < 0 || ftruncate(file->descriptor, (off_t)self->map->ends[index]) != 0)
        return error_from_errno(error, VSP_ERROR_SYSTEM, "write", file->path);
    if (!filled_file_write(file, 0, &generation, sizeof generation, error) || !unfinished_save(its, &state, error))
        return false;
    self->inodes[index] = state.inode;
    return true;
}

static bool join_file(filling *self, filled_file *file, vsp_error **error)
{
    uint64_t generation = 0;

    file->descriptor = open(file->path, O_RDWR | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (file->descriptor < 0 || pread(file->descriptor, &generation, sizeof generation, 0) < 0)
        error_from_errno(error, VSP_ERROR_SYSTEM, "write", file->path);
    else if (generation != journal_own(self->output.journal).generation)
        vsp_error_set(error, VSP_ERROR_SYSTEM, "finds another file than rank 0 at %s.", file->path);
    else
        return true;
    return vsp_error_prefix(error, "all ranks must reach the output's folder, but this one ");
}

static void archive_start(filling *self, uint64_t *page, archive *file)
{
    ARCHIVE(file, *page);
    for (unsigned i = 0; i < self->output.count; i++) {
        archive_text(file, &self->output.files[i].path);
        ARCHIVE(file, self->inodes[i]);
    }
    archive_ranges(self, self->spilled, file);
}

static void tell_rows(filling *self, range_rows *rows)
{
    mailbox_send(self->mail, 0, MESSAGE_ROWS, pack_range(self, rows));
}

/* Rank 0 writes the bytes that the others leave, so no rank may count with smaller pages than it has. */
static void start_filler(filling *self, uint64_t leaders_page)
{
    const transport_place *place = mailbox_place(self->mail);
    const uint64_t page = place->local_count == place->count ? 1 : MAX(leaders_page, (uint64_t)getpagesize());

    self->filler = filler_new(&self->output, (filler_options){page, HELD_BYTES, self->saves});
    for (guint i = place->rank; i < self->spilled->len; i += place->count) {
        filler_adopt(self->filler, copy_range(self, self->spilled->pdata[i]));
        tell_rows(self, self->spilled->pdata[i]);
    }
}

bool filling_begin_round(filling *self, vsp_error **error)
{
    const bool leads = mailbox_leads(self->mail);
    uint64_t page = (uint64_t)getpagesize();
    g_autoptr(GBytes) start = NULL;

    for (unsigned i = 0; leads && i < self->output.count; i++) {
        if (!prepare_file(self, i, error))
            return false;
    }
    if (leads) {
        archive file = archive_new();
        archive_start(self, &page, &file);
        start = archive_finish(&file);
        mailbox_handle(self->mail, MESSAGE_ROWS, place_ranges, self, NULL);
    }
    if (!(start = mailbox_broadcast(self->mail, start, error)))
        return false;
    if (!leads) {
        archive file = archive_open(start);
        archive_start(self, &page, &file);
    }
    for (unsigned i = 0; !leads && i < self->output.count; i++) {
        if (!join_file(self, &self->output.files[i], error))
            return false;
    }
    start_filler(self, page);
    return true;
}

static void take_placement(filling *self, GBytes *taken)
{
    g_autoptr(GBytes) placement = taken;

    filler_place(self->filler, unpack_range(self, placement));
}

bool filling_add(filling *self, const batch *next, atomic_uint_fast64_t *bytes, vsp_error **error)
{
    uint64_t added = 0;

    for (GBytes *placement; (placement = mailbox_poll(self->mail, 0, MESSAGE_PLACEMENT));)
        take_placement(self, placement);
    for (guint i = 0; i < self->tables->len; i++) {
        const filled_column *column = AT(self->output.columns, filled_column, i);
        const vsp_table *table = next->tables[*AT(self->tables, guint, i)];
        self->values[i] = column->kind == COLUMN_OFFSETS
                              ? (column_values){vsp_table_offsets(table), vsp_table_events(table)}
                              : (column_values){vsp_table_column(table, column->column), vsp_table_rows(table)};
        added += self->values[i].rows * column->width;
    }
    *bytes += added;
    return filler_write(self->filler, BLOCKS_PER_BATCH, error) && filler_add(self->filler, self->values, error);
}

void filling_end_range(filling *self, input_range range)
{
    tell_rows(self, filler_end_range(self->filler, range));
}

GBytes *filling_save(filling *self, vsp_error **error)
{
    return !self->filler || (filler_spill(self->filler, error) && filler_sync(self->filler, error) &&
                             journal_sync(self->output.journal, error))
               ? pack_state(self)
               : NULL;
}

bool filling_drain(filling *self, vsp_error **error)
{
    mailbox_send(self->mail, 0, MESSAGE_ROWS, g_bytes_new(NULL, 0));
    while (filler_write(self->filler, UINT_MAX, error)) {
        g_autoptr(GBytes) placement = mailbox_receive(self->mail, 0, MESSAGE_PLACEMENT, error);
        if (!placement || !g_bytes_get_size(placement))
            return placement && filler_sync(self->filler, error);
        take_placement(self, g_steal_pointer(&placement));
    }
    return false;
}

bool filling_end_round(filling *self, vsp_error **error)
{
    if (!journal_close(self->output.journal, error))
        return false;
    mailbox_send(self->mail, 0, MESSAGE_REPORT, pack_state(self));
    if (!mailbox_leads(self->mail)) {
        close_files(self);
        return true;
    }
    for (unsigned from = 0; from < mailbox_place(self->mail)->count; from++) {
        g_autoptr(GBytes) state = mailbox_receive(self->mail, from, MESSAGE_REPORT, error);
        if (!state || !unpack_state(self, state, self->written, error))
            return false;
    }
    mailbox_handle(self->mail, MESSAGE_ROWS, NULL, NULL, NULL);
    return true;
}

static bool give_part(void *data, unsigned file, const vsp_column_part *part, vsp_error **error)
{
    const vsp_sink *sink = ((filling *)data)->sinks->pdata[file];

    return sink->type->add_part(sink->state, part, error) || sink_blame(sink, error);
}

bool filling_finish(filling *self, guint ranges, vsp_error **error)
{
    bool fine = (self->written->len == ranges && !g_tree_nnodes(self->waiting)) ||
                vsp_error_set(error, VSP_ERROR_DATA, NOT_THE_INPUT_ONCE, self->folder);

    sort_by_range(self->written);
    for (unsigned i = 0; fine && i < self->output.count; i++)
        fine = sink_open_filled(self->sinks->pdata[i], self->map->ends[i], error);
    return fine && receipts_finish(&self->output, self->map, self->written, give_part, self, error);
}
