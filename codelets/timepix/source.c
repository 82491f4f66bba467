/* The source of a camera's hits. The files of one run are one stream of them. */
#include "hit_list.h"
#include "raw_file.h"

static const vsp_item items[] = VSP_ITEMS(
    HELP("the hits of a Timepix3 camera, as raw words"), EMIT(tpx_word, words),
    PARAM(bool, triggers, true, "start an event at each trigger"),
    PARAM(vsp_text, trigger, "", "tdc1-rise, tdc1-fall, tdc2-rise or tdc2-fall; else the only kind, or tdc1-rise"),
    PARAM(bool, list_triggers, false, "also give the table `triggers`"),
    PARAM(double, slice_ns, 2.5e8, "start one after this long without a trigger"),
    PARAM(double, block_ns, 0, "the length of a block, or 0 to have all events in block 0"),
    PARAM(double, gap_ns, 200, "move each cut to the next gap between hits that is longer than this"),
    PARAM(double, late_ns, 2e7, "how long after later ones a hit may come in the file"),
    PARAM(vsp_text, on_jump, "stop", "stop, pause or reset: what a jump back in time is, if no word tells"));

typedef struct {
    framer events;
    timeline times;
    page_pool *pages;
    raw_file *words; /* NULL if the files are lists */
    hit_list list;
    bool reads_lists;
    GStringChunk *paths; /* hits are told of after their file has been closed */
} state;

static void close_run(void *data)
{
    state *self = data;

    raw_file_free(self->words);
    hit_list_close(&self->list);
    timeline_clear(&self->times);
    framer_clear(&self->events);
    page_pool_release(self->pages);
    g_string_chunk_free(self->paths);
    g_free(self);
}

static bool is_named_as_list(const char *path)
{
    g_autofree char *name = g_ascii_strdown(path, -1);

    return g_str_has_suffix(name, ".t3pa") || g_str_has_suffix(name, ".t3pa.gz");
}

static bool open_file(state *self, vsp_stream *stream, vsp_error **error)
{
    const char *path = g_string_chunk_insert(self->paths, vsp_stream_path(stream));

    if (self->reads_lists)
        return hit_list_open(&self->list, stream, path, error);
    if (is_named_as_list(path))
        return vsp_error_set(error, VSP_ERROR_DATA,
                             "%s is a list of hits, in a run of raw words. Give it a run of its own in source.runs.",
                             path);
    self->words = raw_file_open(&self->times, self->pages, stream, path, error);
    return self->words != NULL;
}

static void *open_run(vsp_source *source, vsp_stream *stream, bool reads_lists, vsp_error **error)
{
    state *self = g_new0(state, 1);

    self->paths = g_string_chunk_new(256);
    self->pages = page_pool_new(STRETCH_PAGE_WORDS);
    self->reads_lists = reads_lists;
    self->list.events = &self->events;
    if (framer_init(&self->events, source, error) && timeline_init(&self->times, &self->events, error) &&
        open_file(self, stream, error))
        return self;
    close_run(self);
    return NULL;
}

/* For a job none of whose files has raw words. */
static bool check_keys_of_lists(const vsp_params *params, vsp_error **error)
{
    if (*vsp_param_text(params, "trigger"))
        return vsp_param_refuse(params, "trigger", error,
                                "it would have no effect, since a list of hits has no triggers. Remove it.");
    return !g_ascii_strcasecmp(vsp_param_text(params, "on_jump"), "stop") ||
           vsp_param_refuse(params, "on_jump", error,
                            "it would have no effect on a list of hits, whose rows tell where a measurement starts. "
                            "Remove it.");
}

/* The file's name tells its format, so that one job file serves all cameras. */
static void *open_by_name(vsp_source *source, vsp_stream *stream, vsp_error **error)
{
    const vsp_params *params = vsp_source_params(source);
    size_t count, lists = 0;
    const char *const *files = vsp_param_list(params, "files", &count);

    while (lists < count && is_named_as_list(files[lists]))
        lists++;
    return lists < count || check_keys_of_lists(params, error)
               ? open_run(source, stream, is_named_as_list(vsp_stream_path(stream)), error)
               : NULL;
}

static void *open_lists(vsp_source *source, vsp_stream *stream, vsp_error **error)
{
    return check_keys_of_lists(vsp_source_params(source), error) ? open_run(source, stream, true, error) : NULL;
}

static vsp_read_result end_file(vsp_source *source, state *self, vsp_error **error)
{
    vsp_stream *next;

    g_clear_pointer(&self->words, raw_file_free);
    hit_list_close(&self->list);
    if (!vsp_source_next_file(source, &next, error))
        return VSP_READ_FAILED;
    if (next) {
        timeline_next_file(&self->times);
        return open_file(self, next, error) ? VSP_READ_MORE : VSP_READ_FAILED;
    }

    vsp_read_result result = timeline_finish(&self->times, error);
    result = result == VSP_READ_MORE ? framer_finish(&self->events, error) : result;
    return result == VSP_READ_MORE ? VSP_READ_END : result;
}

static vsp_read_result read_run(vsp_source *source, void *data, vsp_error **error)
{
    state *self = data;
    bool has_ended = false;
    vsp_read_result result = self->reads_lists ? hit_list_read(&self->list, &has_ended, error)
                                               : raw_file_read(self->words, &has_ended, error);

    return result == VSP_READ_MORE && has_ended ? end_file(source, self, error) : result;
}

static const vsp_source_type tpx3 = {sizeof tpx3,  "tpx3",   items,     ".tpx3;.raw",          false,
                                     open_by_name, read_run, close_run, .numbers_events = true};
VSP_REGISTER(VSP_KIND_SOURCE, tpx3);

static const vsp_source_type t3pa = {
    sizeof t3pa, "t3pa", items, ".t3pa", false, open_lists, read_run, close_run, .numbers_events = true};
VSP_REGISTER(VSP_KIND_SOURCE, t3pa);
