#include "job/job.h"

#include "base/value.h"
#include "command/buffer.h"
#include "conditions/providers.h"

static const vsp_item job_items[] =
    VSP_ITEMS(PARAM_LIST(vsp_text, plugins, "", "plugins to load"),
              PARAM(vsp_text, workers, "", "how many of each kind, as in cpu=2,opencl=1"),
              PARAM(vsp_text, scheduler, "", "StarPU's policy"), PARAM(vsp_text, on, "", "the device to prefer"),
              PARAM(uint32_t, batch, 0, "the most events in a batch, or 0 to adapt"),
              PARAM(uint16_t, in_flight, 0, "the most batches under way, or 0 to go by the workers"),
              PARAM(uint64_t, skip, 0, "events to pass over"),
              PARAM(uint64_t, events, 18446744073709551615U, "the most events to process"),
              PARAM(vsp_text, conditions_cache, "256 MiB", "room for payloads that no batch uses"),
              PARAM(vsp_text, wait_for_kernels, "", "whether to compile for devices before the first event"),
              PARAM(uint64_t, seed, 0, "keys every factory's random numbers"),
              PARAM(vsp_text, pass_cache, "1 GiB", "room for tables that later passes read"),
              PARAM(bool, checked, false, "whether to check kernels' indexes on the CPU, and poison recycled memory"),
              PARAM(bool, validate, false, "whether to run each factory on every device too, and compare"),
              PARAM(vsp_text, tolerance, "", "by how much real numbers may then differ, as in 4 ulp or 1e-12"),
              PARAM(vsp_path, trace, "", "a folder to record a trace in"),
              PARAM(vsp_text, trace_window, "", "the seconds to trace, as in 60:70, or none"),
              PARAM(vsp_text, trace_size, "2 GiB", "the most that a trace may take"),
              PARAM(vsp_text, on_error, "stop", "stop, skip, or how many failed events to go on without"),
              PARAM(vsp_text, only, "", "the one event to process, as RUN:EVENT"),
              PARAM(vsp_text, shard, "", "the part of the input to process, as I/N"),
              PARAM(vsp_text, memory, "0", "room on the host for the batches in flight, or 0 for the machine's"),
              PARAM(vsp_text, device_memory, "0", "the same on each device"),
              PARAM(double, checkpoint_seconds, 5, "the time between checkpoints, or 0 for none"),
              PARAM(bool, resume, false, "whether to go on from the last checkpoint"),
              PARAM(double, overdue_seconds, 60, "when a task counts as hung, or 0 for never"),
              PARAM(vsp_text, on_overdue, "warn", "warn, or fail"),
              PARAM(vsp_text, precision, "double", "what expressions compute in: double or single"),
              PARAM(vsp_text, results, "", "when those of blocks and runs leave: early, as each ends, or at_end"),
              PARAM(int64_t, slice_ns, 1000000, "the length of a slice, where inputs are joined by time"),
              PARAM(int64_t, overlap_ns, 10000, "how far such a slice sees beyond each of its ends"),
              PARAM(int64_t, block_ns, 0, "the length of a block of such slices, or 0 for none"),
              PARAM(bool, fuse, true, "whether factories in a row on one device share a task"));

vsp_job *vsp_job_new(void)
{
    vsp_job *self = g_new(vsp_job, 1);

    *self = (vsp_job){NULL, g_ptr_array_new_with_free_func((GDestroyNotify)section_free), g_ptr_array_new(),
                      g_ptr_array_new_with_free_func(g_free), g_ptr_array_new()};
    g_ptr_array_add(self->sections, section_new(SECTION_JOB, "job", "[job]"));
    g_ptr_array_add(self->sections, section_new(SECTION_SOURCE, "source", "[source]"));
    return self;
}

vsp_job *job_copy(const vsp_job *original)
{
    vsp_job *self = vsp_job_new();

    self->path = g_strdup(original->path);
    self->expressions = g_strdup(original->expressions);
    self->merged_sink = g_strdup(original->merged_sink);
    g_ptr_array_set_size(self->sections, 0);
    for (guint i = 0; i < original->sections->len; i++)
        g_ptr_array_add(self->sections, section_copy(JOB_SECTION(original, i)));
    g_ptr_array_extend(self->fed, original->fed, NULL, NULL);
    g_ptr_array_extend(self->pushed, original->pushed, NULL, NULL);
    self->shards = original->shards ? g_ptr_array_ref(original->shards) : NULL;
    for (guint i = 0; i < original->kept->len; i++)
        vsp_job_keep(self, original->kept->pdata[i]);
    return self;
}

void vsp_job_free(vsp_job *job)
{
    if (!job)
        return;
    g_ptr_array_unref(job->sections);
    g_ptr_array_unref(job->fed);
    g_ptr_array_unref(job->kept);
    g_ptr_array_unref(job->pushed);
    g_clear_pointer(&job->shards, g_ptr_array_unref);
    g_free(job->expressions);
    g_free(job->merged_sink);
    g_free(job->path);
    g_free(job);
}

section *job_find(const vsp_job *self, const char *name)
{
    for (guint i = 0; i < self->sections->len; i++) {
        if (g_str_equal(JOB_SECTION(self, i)->name, name))
            return JOB_SECTION(self, i);
    }
    return NULL;
}

bool is_name(const char *text)
{
    return *text && !text[strspn(text, G_CSET_A_2_Z G_CSET_a_2_z G_CSET_DIGITS "_-")];
}

void list_append_quoted(GString *list, const char *value)
{
    char quote = strchr(value, '"') ? '\'' : '"';

    g_string_append_printf(list, "%s%c%s%c", list->len ? ";" : "", quote, value, quote);
}

section *job_add_section(vsp_job *self, const char *kind, const char *name, const char *place, vsp_error **error)
{
    g_autoptr(GPtrArray) kinds = g_ptr_array_new();
    section_kind found = SECTION_JOB;

    name = !*name && !g_ascii_strcasecmp(kind, "define") ? "define" : name;

    const section *other = job_find(self, name);
    for (section_kind each = SECTION_JOB; each < SECTION_KINDS; each++) {
        g_ptr_array_add(kinds, (void *)section_kind_name(each));
        found = g_ascii_strcasecmp(kind, section_kind_name(each)) ? found : each;
    }
    if (found == SECTION_JOB) {
        g_autofree char *hint = suggest(kind, kinds, NULL);
        vsp_error_set(error, VSP_ERROR_USAGE,
                      "%s: the sections are [job], [source], [source NAME], [condition NAME], [define], [filter NAME], "
                      "[table NAME], [factory NAME], [variation NAME] and [sink NAME].%s",
                      place, strstr(hint, kind) ? "" : hint);
    } else if (!is_name(name)) {
        vsp_error_set(error, VSP_ERROR_USAGE,
                      "%s: a %s needs a name of letters, digits, \"_\" and \"-\", as in [%s main].", place,
                      section_kind_name(found), section_kind_name(found));
    } else if (other) {
        vsp_error_set(error, VSP_ERROR_USAGE, "%s: the name \"%s\" is taken, at %s.", place, name, other->place);
    } else {
        g_ptr_array_add(self->sections, section_new(found, name, place));
        return JOB_SECTION(self, self->sections->len - 1);
    }
    return NULL;
}

bool vsp_job_add(vsp_job *job, const char *kind, const char *name, vsp_error **error)
{
    g_autofree char *place = g_strdup_printf("[%s %s]", kind, name);

    return job_add_section(job, kind, name, place, error) != NULL;
}

static bool add_own_table(const vsp_job *job, GPtrArray *to, const layout *columns, vsp_error **error)
{
    if ((to == job->fed ? job->pushed : job->fed)->len)
        return vsp_error_set(error, VSP_ERROR_USAGE,
                             "a job takes either pushed events or submitted batches, not both.");
    for (guint i = 0; i < to->len; i++) {
        if (g_str_equal(((const layout *)to->pdata[i])->schema.name, columns->schema.name))
            return vsp_error_set(error, VSP_ERROR_USAGE, "the job is fed a table \"%s\" already.",
                                 columns->schema.name);
    }
    g_ptr_array_add(to, (layout *)columns);
    return true;
}

bool vsp_job_feed(vsp_job *job, const vsp_schema *schema, vsp_error **error)
{
    const layout *columns = user_layout(schema, error);

    return columns && add_own_table(job, job->fed, columns, error);
}

bool vsp_job_expect(vsp_job *job, const char *name, const vsp_schema *schema, vsp_error **error)
{
    if (!name || !schema)
        return vsp_error_set(error, VSP_ERROR_USAGE, "a table to be pushed needs a name and a schema.");

    g_autoptr(layout) columns = layout_from(name, schema, error);
    return columns && add_own_table(job, job->pushed, layout_intern(columns), error);
}

bool vsp_job_receive(vsp_job *job, const char *name, const char *tables, vsp_receiver receiver, void *data,
                     vsp_error **error)
{
    if (!name || !tables || !receiver)
        return vsp_error_set(error, VSP_ERROR_USAGE, "a receiver needs a name, tables and a function.");
    if (!vsp_job_add(job, "sink", name, error))
        return false;

    section *sink = job_find(job, name);
    sink->receiver = receiver;
    sink->receiver_data = data;
    section_set(sink, &(setting){"tables", (char *)tables, sink->place});
    return true;
}

void vsp_job_keep(vsp_job *job, const char *table)
{
    g_ptr_array_add(job->kept, g_strdup(table));
}

void vsp_job_remove_sinks(vsp_job *job)
{
    for (guint i = job->sections->len; i--;) {
        if (JOB_SECTION(job, i)->kind == SECTION_SINK)
            g_ptr_array_remove_index(job->sections, i);
    }
}

/* Where a condition now comes from elsewhere, the job file's keys for the old origin would only be in the way. One that
 * is learned stays so, and starts from the new origin. */
static void replace_origin(section *to, const char *key)
{
    static const char *const learning_keys[] = {"from", "until", "passes", NULL};
    g_autofree char *lower = g_ascii_strdown(key, -1);
    bool is_learned = section_find(to, "from") && !section_find(to, "type") && !g_str_equal(lower, "type");

    if (to->kind != SECTION_CONDITION || !g_strv_contains(condition_origins, lower) || section_find(to, key))
        return;
    for (guint i = to->settings->len; i--;) {
        const setting *old = to->settings->pdata[i];
        g_autofree char *name = g_ascii_strdown(old->key, -1);
        if (!old->overrides && !(is_learned && g_strv_contains(learning_keys, name)))
            g_ptr_array_remove_index(to->settings, i);
    }
}

bool vsp_job_set(vsp_job *job, const char *key, const char *value, const char *place, vsp_error **error)
{
    const char *dot = strchrnul(key, '.');
    g_autofree char *name = g_strndup(key, (size_t)(dot - key));
    section *to = job_find(job, name);

    place = place ? place : key;
    if (!*dot || !dot[1])
        return vsp_error_set(error, VSP_ERROR_USAGE, "%s: a setting is NAME.KEY=VALUE, as in source.files=a.csv.",
                             place);
    if (job_merges_results(job) && g_str_equal(dot, ".tables"))
        return vsp_error_set(
            error, VSP_ERROR_USAGE,
            "%s: only shards of single events have a choice of tables, and these have results of folds.", place);
    if (!to) {
        g_autoptr(GPtrArray) names = g_ptr_array_new();
        for (guint i = 0; i < job->sections->len; i++)
            g_ptr_array_add(names, JOB_SECTION(job, i)->name);
        g_autofree char *hint = suggest(name, names, "It has");
        return vsp_error_set(error, VSP_ERROR_USAGE, "%s: the job has no section \"%s\".%s", place, name, hint);
    }
    replace_origin(to, dot + 1);
    section_set(to, &(setting){(char *)dot + 1, (char *)value, (char *)place, NULL, true});
    return true;
}

const char *vsp_job_get(const vsp_job *job, const char *key)
{
    const char *dot = strchrnul(key, '.');
    g_autofree char *name = g_strndup(key, (size_t)(dot - key));
    const section *from = *dot ? job_find(job, name) : NULL;
    const setting *found = from ? section_find(from, dot + 1) : NULL;

    return found ? found->value : NULL;
}

bool holds_expressions(const section *self)
{
    return self->kind == SECTION_DEFINE || self->kind == SECTION_FILTER || self->kind == SECTION_TABLE;
}

bool job_has_expressions(const vsp_job *self)
{
    for (guint i = 0; i < self->sections->len; i++) {
        if (holds_expressions(JOB_SECTION(self, i)))
            return true;
    }
    return false;
}

bool job_is_shard(const vsp_job *self)
{
    g_autofree char *text = section_text(JOB_SECTION(self, SECTION_JOB), "shard");

    return text != NULL;
}

bool job_merges_results(const vsp_job *self)
{
    return self->merged_sink != NULL;
}

vsp_params *job_params(const vsp_job *self, vsp_error **error)
{
    g_autoptr(vsp_params) params = params_new(JOB_SECTION(self, SECTION_JOB));

    return params_declare(params, job_items, error) && params_check_keys(params, NULL, error) ? g_steal_pointer(&params)
                                                                                              : NULL;
}

static bool read_size(const vsp_params *params, const char *key, uint64_t *bytes, vsp_error **error)
{
    return value_parse_bytes(vsp_param_text(params, key), bytes) ||
           vsp_param_refuse(params, key, error, "\"%s\" is no size. Write it as 512 MiB or 2 GiB.",
                            vsp_param_text(params, key));
}

static bool read_only(job_options *self, vsp_error **error)
{
    const char *text = vsp_param_text(self->params, "only"), *colon = strchr(text, ':');

    self->has_only = *text;
    return !*text ||
           (colon && !value_parse(VSP_UINT32, text, (size_t)(colon - text), false, &self->only.run) &&
            !value_parse(VSP_UINT64, colon + 1, strlen(colon + 1), false, &self->only.number)) ||
           vsp_param_refuse(self->params, "only", error, "\"%s\" is not RUN:EVENT, as in 2040:77.", text);
}

static bool check_watch(const vsp_params *keys, vsp_error **error)
{
    const char *then = vsp_param_text(keys, "on_overdue");

    if (!(vsp_param_real(keys, "overdue_seconds") >= 0))
        return vsp_param_refuse(keys, "overdue_seconds", error, "it must be a time, or 0 for never.");
    return !g_ascii_strcasecmp(then, "warn") || !g_ascii_strcasecmp(then, "fail") ||
           vsp_param_refuse(keys, "on_overdue", error, "\"%s\" is neither warn nor fail.", then);
}

bool read_tolerance(const vsp_params *keys, uint64_t *tolerated, vsp_error **error)
{
    g_autofree char *text = section_text(keys->section, "on_error");

    if (text && (!g_ascii_strcasecmp(text, "stop") || !g_ascii_strcasecmp(text, "skip")))
        *tolerated = g_ascii_strcasecmp(text, "stop") ? UINT64_MAX : 0;
    else if (text && value_parse(VSP_UINT64, text, strlen(text), false, tolerated))
        return vsp_param_refuse(keys, "on_error", error, "\"%s\" is neither stop, skip nor a number of events.", text);
    return true;
}

static bool read_closeness(job_options *self, vsp_error **error)
{
    const char *text = vsp_param_text(self->params, "tolerance"), *unit = strcasestr(text, "ulp");
    g_autofree char *number = g_strstrip(g_strndup(text, unit ? (size_t)(unit - text) : strlen(text)));
    closeness *to = &self->tolerance;

    if (*text && !self->validates)
        return vsp_param_refuse(self->params, "tolerance", error, "it would have no effect outside `vesper validate`.");
    if (!*text || (unit ? (!unit[3] || g_str_equal(unit + 3, "s")) &&
                              !value_parse(VSP_UINT64, number, strlen(number), false, &to->ulp)
                        : !value_parse(VSP_DOUBLE, number, strlen(number), false, &to->relative) && to->relative >= 0 &&
                              to->relative < 1))
        return true;
    return vsp_param_refuse(self->params, "tolerance", error,
                            "a tolerance is a whole number of units in the last place, as in 4 ulp, or a relative one "
                            "below 1, as in 1e-12, and not \"%s\".",
                            text);
}

bool job_options_read(job_options *self, const vsp_job *job, vsp_error **error)
{
    *self = (job_options){job_params(job, error)};
    if (!self->params)
        return false;

    const char *waits = vsp_param_text(self->params, "wait_for_kernels");
    self->waits_for_kernels = *vsp_param_text(self->params, "on");
    self->loads_kernels_first = !*waits && *vsp_param_text(self->params, "workers");
    if (*waits && value_parse(VSP_BOOL, waits, strlen(waits), false, &self->waits_for_kernels))
        return vsp_param_refuse(self->params, "wait_for_kernels", error, "\"%s\" is neither true nor false.", waits);
    self->validates = vsp_param_integer(self->params, "validate");
    return read_size(self->params, "conditions_cache", &self->conditions_cache, error) &&
           read_size(self->params, "pass_cache", &self->pass_cache, error) &&
           read_size(self->params, "memory", &self->memory, error) &&
           read_size(self->params, "device_memory", &self->device_memory, error) &&
           read_tolerance(self->params, &self->tolerated, error) && read_only(self, error) &&
           read_closeness(self, error) && check_watch(self->params, error);
}

bool vsp_job_load_plugins(const vsp_job *job, vsp_error **error)
{
    const setting *given = section_find(JOB_SECTION(job, SECTION_JOB), "plugins");
    g_auto(GStrv) names = split_list(given ? given->value : "");

    for (char **name = names; given && *name; name++) {
        if (!vsp_load_plugin(*name, given->folder ? given->folder : ".", error))
            return vsp_error_prefix(error, "%s: ", given->place);
    }
    return true;
}
