/* Reading a recorded trace, which may be cut short or damaged. */
#include "trace/trace.h"

#include <inttypes.h>
#include <sys/stat.h>
#include <zlib.h>

enum {
    MOST_WORKERS = 4096
};

/* Later times, of over a century, are refused, so that sums of times can't overflow. */
static const uint64_t latest = (uint64_t)1 << 62;

/* The state of reading one rank's file. */
typedef struct {
    vsp_trace *trace;
    unsigned rank;
    GHashTable *text_numbers;            /* a text to its number in the trace, which is the same for all ranks */
    GArray *texts;                       /* the trace's number for each of the file's texts */
    GHashTable *track_by_key, *memories; /* the second gives a memory node's device */
    GArray *worker_tracks;
    bool complete;
} loader;

const char *record_word(record_kind kind)
{
    static const char *const words[RECORD_KINDS] = {
        [RECORD_SOURCE] = "source",       [RECORD_FACTORY] = "factory",
        [RECORD_CONDITION] = "condition", [RECORD_SINK] = "sink",
        [RECORD_TASK] = "task",           [RECORD_FAILED] = "failed",
        [RECORD_COMMAND] = "command",     [RECORD_TRANSFER] = "transfer",
        [RECORD_KERNELS] = "wait",        [RECORD_READ] = "read",
        [RECORD_SUBMIT] = "submit",       [RECORD_LOAD] = "load",
        [RECORD_WRITE] = "write",         [RECORD_COMPILE] = "compile",
        [RECORD_MARK] = "mark",           [RECORD_SKIPPED] = "skipped",
        [RECORD_CALLS] = "calls",         [RECORD_MERGE] = "merge",
        [RECORD_CHORE] = "chore",         [RECORD_LAUNCH] = "launch",
        [RECORD_ALLOCATE] = "allocate",   [RECORD_CHECKPOINT] = "checkpoint"};

    return words[kind];
}

const char *span_suffix(const span *self)
{
    return self->kind == RECORD_FAILED    ? ":failed"
           : self->kind == RECORD_SKIPPED ? ":skipped"
           : self->kind == RECORD_CALLS   ? ":calls"
           : self->kind == RECORD_CHORE   ? ":chore"
                                          : "";
}

const char *trace_fact(const vsp_trace *self, const char *name)
{
    const char *value = g_hash_table_lookup(self->facts, name);

    return value ? value : "";
}

/* The kind of node whose work a span is, or 0. */
static const record_kind doers[RECORD_KINDS] = {
    [RECORD_TASK] = RECORD_FACTORY,    [RECORD_FAILED] = RECORD_FACTORY, [RECORD_COMMAND] = RECORD_COMMAND,
    [RECORD_READ] = RECORD_SOURCE,     [RECORD_LOAD] = RECORD_CONDITION, [RECORD_WRITE] = RECORD_SINK,
    [RECORD_SKIPPED] = RECORD_FACTORY, [RECORD_CALLS] = RECORD_FACTORY};

node *node_of(const vsp_trace *self, const span *one)
{
    return doers[one->kind] ? self->node_by_name->pdata[one->name] : NULL;
}

bool has_text(const GArray *numbers, uint32_t number)
{
    for (guint i = 0; i < numbers->len; i++) {
        if (*AT(numbers, uint32_t, i) == number)
            return true;
    }
    return false;
}

static void add_once(GArray *numbers, uint32_t number)
{
    if (!has_text(numbers, number))
        g_array_append_val(numbers, number);
}

static node *find_node(vsp_trace *self, uint32_t name, record_kind kind)
{
    node *found = self->node_by_name->pdata[name];

    if (found)
        return found;
    found = self->node_by_name->pdata[name] = g_new(node, 1);
    *found = (node){TEXT(self, name),
                    "",
                    kind,
                    g_array_new(false, false, sizeof(uint32_t)),
                    g_array_new(false, false, sizeof(uint32_t)),
                    g_array_new(false, false, sizeof(uint32_t)),
                    g_ptr_array_new()};
    g_ptr_array_add(self->nodes, found);
    return found;
}

static void add_maker(node *reader, node *maker)
{
    if (maker != reader && !g_ptr_array_find(reader->makers, maker, NULL))
        g_ptr_array_add(reader->makers, maker);
}

static void node_free(void *data)
{
    node *self = data;

    g_array_unref(self->reads);
    g_array_unref(self->makes);
    g_array_unref(self->holds);
    g_ptr_array_unref(self->makers);
    g_free(self);
}

static void device_free(void *data)
{
    g_array_unref(((traced_device *)data)->use);
    g_free(data);
}

static void track_free(void *data)
{
    g_free(((track *)data)->name);
    g_free(data);
}

static traced_device *find_device(const vsp_trace *self, uint32_t name)
{
    for (guint i = 0; i < self->devices->len; i++) {
        if (DEVICE(self, i)->name == TEXT(self, name))
            return DEVICE(self, i);
    }
    return NULL;
}

/* A host with several NUMA nodes has memory nodes that no device names. */
static traced_device *device_of_memory(const loader *self, uint64_t memory_node)
{
    traced_device *found = g_hash_table_lookup(self->memories, GSIZE_TO_POINTER(memory_node));

    return found || !self->trace->devices->len ? found : DEVICE(self->trace, 0);
}

static bool add_device(loader *loading, const record *from)
{
    vsp_trace *self = loading->trace;
    traced_device *made = find_device(self, from->name);

    if (!made && self->devices->len == MOST_TRACED_DEVICES)
        return false;
    if (!made) {
        made = g_new(traced_device, 1);
        *made = (traced_device){TEXT(self, from->name), TEXT(self, from->other), self->devices->len,
                                .memory = from->amount, .use = g_array_new(false, false, sizeof(point))};
        g_ptr_array_add(self->devices, made);
    }
    g_hash_table_insert(loading->memories, GSIZE_TO_POINTER(from->place), made);
    return true;
}

static guint add_track(loader *self, track made)
{
    g_autofree char *bare = self->trace->ranks > 1 ? made.name : NULL;

    made.name = bare ? g_strdup_printf("rank %u: %s", self->rank, bare) : made.name;
    made.rank = self->rank;
    g_ptr_array_add(self->trace->tracks, g_memdup2(&made, sizeof made));
    return self->trace->tracks->len - 1;
}

static bool add_worker(loader *self, const record *from)
{
    traced_device *of = find_device(self->trace, from->name);
    track *first = NULL;
    unsigned number = 0;

    if (!of || from->place != self->worker_tracks->len || from->place == MOST_WORKERS)
        return false;
    for (guint i = 0; i < self->worker_tracks->len; i++) {
        track *earlier = TRACK(self->trace, *AT(self->worker_tracks, guint, i));
        if (earlier->device == of && !number++)
            first = earlier;
    }
    of->workers += from->amount != 0;
    /* An accelerator's workers are numbered only if it has several. */
    if (of->index && number == 1) {
        g_autofree char *bare = first->name;
        first->name = g_strconcat(bare, "_0", NULL);
    }

    char *name =
        of->index && !number ? g_strdup(of->name) : g_strdup_printf("%s%s%u", of->name, of->index ? "_" : "", number);
    guint index = add_track(self, (track){name, TRACK_WORKER, of, .spare = !from->amount});
    g_array_append_val(self->worker_tracks, index);
    return true;
}

static guint find_track(loader *self, track_kind kind, traced_device *device, traced_device *to)
{
    static const char *const names[TRACK_KINDS] = {[TRACK_SOURCE] = "source",
                                                   [TRACK_CONDITIONS] = "conditions",
                                                   [TRACK_COMMANDS] = "host copies",
                                                   [TRACK_SINKS] = "sinks",
                                                   [TRACK_MARKS] = "marks"};
    void *key = GUINT_TO_POINTER(kind << 16 | (device ? device->index << 8 : 0) | (to ? to->index : 0)), *found;

    if (g_hash_table_lookup_extended(self->track_by_key, key, NULL, &found))
        return GPOINTER_TO_UINT(found);

    char *name = !device                  ? g_strdup(names[kind])
                 : to                     ? g_strdup_printf("%s → %s", memory_name(device), memory_name(to))
                 : kind == TRACK_COMPILER ? g_strdup_printf("compile %s", device->name)
                                          : g_strdup_printf("allocate %s", memory_name(device));
    guint index = add_track(self, (track){name, kind, device, to});
    g_hash_table_insert(self->track_by_key, key, GUINT_TO_POINTER(index));
    return index;
}

static guint find_launch_track(loader *self, uint32_t worker)
{
    void *key = GUINT_TO_POINTER(TRACK_LAUNCHES << 16 | worker), *found;
    const track *of = TRACK(self->trace, *AT(self->worker_tracks, guint, worker));

    if (g_hash_table_lookup_extended(self->track_by_key, key, NULL, &found))
        return GPOINTER_TO_UINT(found);

    g_ptr_array_add(self->trace->tracks, g_memdup2(&(track){g_strconcat(of->name, " launches", NULL), TRACK_LAUNCHES,
                                                            of->device, .rank = self->rank},
                                                   sizeof(track)));
    g_hash_table_insert(self->track_by_key, key, GUINT_TO_POINTER(self->trace->tracks->len - 1));
    return self->trace->tracks->len - 1;
}

/* The record's track, or NO_SPAN if it names no known worker or memory. */
static guint track_for(loader *self, const record *from)
{
    traced_device *device, *to;

    switch (from->kind) {
    case RECORD_TRANSFER:
        device = device_of_memory(self, from->place);
        to = device_of_memory(self, from->detail);
        return device && to ? find_track(self, TRACK_LINK, device, to) : NO_SPAN;
    case RECORD_COMPILE:
        device = find_device(self->trace, from->name);
        return device ? find_track(self, TRACK_COMPILER, device, NULL) : NO_SPAN;
    case RECORD_ALLOCATE:
        device = device_of_memory(self, from->place);
        return device ? find_track(self, TRACK_ALLOCATIONS, device, NULL) : NO_SPAN;
    case RECORD_LAUNCH:
        return from->place < self->worker_tracks->len ? find_launch_track(self, from->place) : NO_SPAN;
    case RECORD_KERNELS:
    case RECORD_READ:
    case RECORD_SUBMIT:
        return find_track(self, TRACK_SOURCE, NULL, NULL);
    case RECORD_LOAD:
        return find_track(self, TRACK_CONDITIONS, NULL, NULL);
    case RECORD_WRITE:
    case RECORD_MERGE:
    case RECORD_CHECKPOINT:
        return find_track(self, TRACK_SINKS, NULL, NULL);
    case RECORD_MARK:
        return find_track(self, TRACK_MARKS, NULL, NULL);
    default:
        if (from->kind == RECORD_COMMAND && from->place == RECORD_NO_WORKER)
            return find_track(self, TRACK_COMMANDS, NULL, NULL);
        return from->place < self->worker_tracks->len ? *AT(self->worker_tracks, guint, from->place) : NO_SPAN;
    }
}

static bool add_span(loader *self, const record *from)
{
    guint index = track_for(self, from);

    if (index > UINT16_MAX || self->trace->spans->len == G_MAXINT)
        return false;

    track *on = TRACK(self->trace, index);
    span made = {from->begin, from->end, from->batch,     from->amount,       from->detail,
                 from->name,  NO_SPAN,   (uint16_t)index, (uint8_t)from->kind};
    /* These come in the order of their ends, and begin when they were queued. */
    if (on->kind == TRACK_LINK || on->kind == TRACK_COMMANDS || (on->kind == TRACK_WORKER && on->device->index)) {
        made.begin = MAX(from->begin, on->free_at);
        made.end = MAX(made.begin, from->end);
        on->free_at = made.end;
    }
    if (doers[from->kind])
        find_node(self->trace, from->name, doers[from->kind]);
    g_array_append_val(self->trace->spans, made);
    return true;
}

/* Replaces the file's numbers for a record's texts and batch by the trace's. */
static bool translate(const loader *self, record *one)
{
    if (one->kind >= RECORD_KINDS || one->name >= self->texts->len || one->other >= self->texts->len ||
        one->begin > one->end || one->end >= latest)
        return false;
    one->name = *AT(self->texts, uint32_t, one->name);
    one->other = *AT(self->texts, uint32_t, one->other);
    if (one->batch != RECORD_NO_BATCH)
        one->batch = one->batch * self->trace->ranks + self->rank;
    return true;
}

static bool take_fact(const loader *loading, char *name, char *value)
{
    vsp_trace *self = loading->trace;
    guint64 count = 1;

    if (!loading->rank || !*trace_fact(self, name))
        g_hash_table_insert(self->facts, name, value);
    if (loading->rank || !g_str_equal(name, "ranks"))
        return true;
    if (!g_ascii_string_to_unsigned(value, 10, 1, UINT16_MAX, &count, NULL))
        return false;
    self->ranks = (unsigned)count;
    return true;
}

static bool take(loader *loading, const record *from)
{
    vsp_trace *self = loading->trace;
    traced_device *device;

    /* The windows and the memory in use are rank 0's. */
    if (loading->rank && (from->kind == RECORD_ON || from->kind == RECORD_OFF || from->kind == RECORD_MEMORY)) {
        self->cut |= from->kind == RECORD_OFF;
        return true;
    }
    switch (from->kind) {
    case RECORD_FACT:
        return take_fact(loading, self->texts->pdata[from->name], self->texts->pdata[from->other]);
    case RECORD_DEVICE:
        return add_device(loading, from);
    case RECORD_WORKER:
        return add_worker(loading, from);
    case RECORD_SOURCE:
    case RECORD_FACTORY:
    case RECORD_CONDITION:
    case RECORD_SINK:
        find_node(self, from->name, from->kind)->type = TEXT(self, from->other);
        return true;
    case RECORD_READS:
        add_once(find_node(self, from->name, RECORD_FACTORY)->reads, from->other);
        return true;
    case RECORD_MAKES:
        add_once(find_node(self, from->name, RECORD_FACTORY)->makes, from->other);
        return true;
    case RECORD_FOLLOWS:
        add_maker(find_node(self, from->name, RECORD_FACTORY), find_node(self, from->other, RECORD_CONDITION));
        return true;
    case RECORD_HOLDS:
        add_once(find_node(self, from->name, RECORD_FACTORY)->holds, from->other);
        return true;
    case RECORD_ON:
        self->cut |= from->amount != 0;
        g_array_append_vals(self->windows, &(point){from->begin, latest}, 1);
        return true;
    case RECORD_OFF:
        self->cut = true;
        if (self->windows->len)
            AT(self->windows, point, self->windows->len - 1)->value = from->begin;
        return self->windows->len > 0;
    case RECORD_DRAIN:
        g_array_append_vals(self->drains, &(point){from->end, loading->rank}, 1);
        return true;
    case RECORD_END:
        return loading->complete = true;
    case RECORD_BATCH:
        g_array_append_vals(self->batches, from, 1);
        return true;
    case RECORD_MEMORY:
        if ((device = g_hash_table_lookup(loading->memories, GSIZE_TO_POINTER(from->place))))
            g_array_append_vals(device->use, &(point){from->end, from->amount}, 1);
        return true;
    default:
        return add_span(loading, from);
    }
}

static void keep_text(loader *loading, const char *bytes, size_t length)
{
    vsp_trace *self = loading->trace;
    g_autofree char *text = g_utf8_make_valid(bytes, (gssize)length);
    void *known;

    /* Control characters would act on a terminal. */
    for (char *each = text; *each; each++)
        *each = g_ascii_iscntrl(*each) && *each != '\n' ? ' ' : *each;
    if (!g_hash_table_lookup_extended(loading->text_numbers, text, NULL, &known)) {
        g_hash_table_insert(loading->text_numbers, text, known = GUINT_TO_POINTER(self->texts->len));
        g_ptr_array_add(self->texts, g_steal_pointer(&text));
        g_ptr_array_add(self->node_by_name, NULL);
    }
    g_array_append_vals(loading->texts, &(uint32_t){GPOINTER_TO_UINT(known)}, 1);
}

static bool take_chunk(loader *self, const char *bytes, size_t size)
{
    record one;

    while (size >= sizeof one) {
        memcpy(&one, bytes, sizeof one);
        bytes += sizeof one;
        size -= sizeof one;
        if (one.kind == RECORD_TEXT ? one.amount > size : !translate(self, &one) || !take(self, &one))
            return false;
        if (one.kind == RECORD_TEXT) {
            keep_text(self, bytes, one.amount);
            bytes += one.amount;
            size -= one.amount;
        }
    }
    return !size;
}

static bool read_chunks(loader *self, FILE *file, const char *path, vsp_error **error)
{
    g_autoptr(GByteArray) bytes = g_byte_array_new();
    record_header header;
    record_chunk chunk;
    struct stat facts;

    if (fstat(fileno(file), &facts) != 0 || !fread(&header, sizeof header, 1, file) ||
        memcmp(header.magic, RECORD_MAGIC, sizeof header.magic) != 0)
        return vsp_error_set(error, VSP_ERROR_DATA, "%s is empty, or is no trace of Vesper's. Record it again.", path);
    if (!header.format || header.format > RECORD_FORMAT) {
        return vsp_error_set(error, VSP_ERROR_DATA, "%s has format %u, and this Vesper reads up to %d.", path,
                             header.format, RECORD_FORMAT);
    }
    for (off_t at = sizeof header; fread(&chunk, sizeof chunk, 1, file); at += (off_t)sizeof chunk + chunk.size) {
        if (at + (off_t)sizeof chunk + chunk.size > facts.st_size)
            break;
        g_byte_array_set_size(bytes, chunk.size);
        if (!fread(bytes->data, chunk.size, 1, file) || crc32_z(0, bytes->data, chunk.size) != chunk.checksum ||
            !take_chunk(self, (const char *)bytes->data, chunk.size))
            return vsp_error_set(error, VSP_ERROR_DATA, "%s is damaged after byte %jd. Record it again.", path,
                                 (intmax_t)at);
    }
    if (ferror(file))
        return error_from_errno(error, VSP_ERROR_SYSTEM, "read", path);
    return self->trace->devices->len ||
           vsp_error_set(error, VSP_ERROR_DATA, "%s is damaged or was cut off at its start. Record it again.", path);
}

static bool read_rank(vsp_trace *self, unsigned rank, GHashTable *text_numbers, const char *path, vsp_error **error)
{
    FILE *file = fopen(path, "rbe");

    if (!file)
        return error_from_errno(error, VSP_ERROR_SYSTEM, "read", path);

    g_autoptr(GHashTable) tracks = g_hash_table_new(NULL, NULL), memories = g_hash_table_new(NULL, NULL);
    g_autoptr(GArray) workers = g_array_new(false, false, sizeof(guint)),
                      texts = g_array_new(false, false, sizeof(uint32_t));
    loader loading = {self, rank, text_numbers, texts, tracks, memories, workers};
    keep_text(&loading, "", 0);

    bool read = read_chunks(&loading, file, path, error);
    self->complete = loading.complete && (!rank || self->complete);
    fclose(file);
    return read;
}

static bool read_folder(vsp_trace *self, vsp_error **error)
{
    g_autofree char *path = g_build_filename(self->folder, RECORD_FILE, NULL);

    if (!g_file_test(self->folder, G_FILE_TEST_IS_DIR) || !g_file_test(path, G_FILE_TEST_EXISTS)) {
        return vsp_error_set(error, VSP_ERROR_USAGE, "%s %s. Record one with `vesper run JOB --trace DIR`.",
                             self->folder,
                             g_file_test(self->folder, G_FILE_TEST_IS_DIR) ? "holds no trace: it has no " RECORD_FILE
                                                                           : "is no folder with a trace");
    }

    g_autoptr(GHashTable) text_numbers = g_hash_table_new(g_str_hash, g_str_equal);
    bool read = read_rank(self, 0, text_numbers, path, error);
    for (unsigned rank = 1; read && rank < self->ranks; rank++) {
        g_autofree char *its = g_strdup_printf("%s/" RANK_FOLDER "/" RECORD_FILE, self->folder, rank);
        read = read_rank(self, rank, text_numbers, its, error);
    }
    return read;
}

static void note_what_is_missing(vsp_trace *self)
{
    const char *limit = trace_fact(self, "cut"), *without_fxt = trace_fact(self, "without_fxt");
    g_autofree char *fxt = g_build_filename(self->folder, FXT_FILE, NULL);

    if (!self->complete)
        g_ptr_array_add(self->notes, g_strdup("The trace has no end: its job was killed or still runs, or the file is "
                                              "cut short. This is what it has."));
    if (*limit)
        g_ptr_array_add(self->notes, g_strdup_printf("The trace ends early, at its size of %s.", limit));
    if (!*without_fxt && !self->complete)
        without_fxt = "FxT finishes its file only when the runtime stops";
    if (!*without_fxt && !g_file_test(fxt, G_FILE_TEST_EXISTS))
        without_fxt = FXT_FILE " is missing";
    if (*without_fxt) {
        g_hash_table_insert(self->facts, "without_fxt", (char *)without_fxt);
        g_ptr_array_add(self->notes, g_strdup_printf(WITHOUT_PAJE "%s.", without_fxt));
    }
}

vsp_trace *vsp_trace_open(const char *folder, vsp_error **error)
{
    vsp_trace *self = g_new(vsp_trace, 1);

    *self = (vsp_trace){g_strdup(folder),
                        .ranks = 1,
                        .texts = g_ptr_array_new_with_free_func(g_free),
                        .notes = g_ptr_array_new_with_free_func(g_free),
                        .facts = g_hash_table_new(g_str_hash, g_str_equal),
                        .devices = g_ptr_array_new_with_free_func(device_free),
                        .tracks = g_ptr_array_new_with_free_func(track_free),
                        .nodes = g_ptr_array_new_with_free_func(node_free),
                        .node_by_name = g_ptr_array_new(),
                        .spans = g_array_new(false, false, sizeof(span)),
                        .batches = g_array_new(false, false, sizeof(record)),
                        .drains = g_array_new(false, false, sizeof(point)),
                        .windows = g_array_new(false, false, sizeof(point)),
                        .in_flight = g_array_new(false, false, sizeof(point)),
                        .traffic = g_ptr_array_new_with_free_func(g_free),
                        .findings = g_ptr_array_new_with_free_func(finding_free)};
    if (!read_folder(self, error)) {
        vsp_trace_free(self);
        return NULL;
    }
    note_what_is_missing(self);
    add_up(self);
    find_critical_path(self);
    account_for_idle(self);
    diagnose(self);
    return self;
}

void vsp_trace_free(vsp_trace *trace)
{
    if (!trace)
        return;
    GPtrArray *lists[] = {trace->texts, trace->notes,        trace->devices, trace->tracks,
                          trace->nodes, trace->node_by_name, trace->traffic, trace->findings};
    GArray *arrays[] = {trace->spans, trace->batches, trace->drains, trace->windows, trace->in_flight};

    for (size_t i = 0; i < G_N_ELEMENTS(lists); i++)
        g_ptr_array_unref(lists[i]);
    for (size_t i = 0; i < G_N_ELEMENTS(arrays); i++)
        g_array_unref(arrays[i]);
    g_hash_table_unref(trace->facts);
    g_free(trace->last_spans);
    g_free(trace->verdict);
    g_free(trace->folder);
    g_free(trace);
}
