#include "checkpoint/identity.h"

#include <inttypes.h>
#include <libdeflate.h>
#include <sys/stat.h>

#include "base/code.h"
#include "base/define.h"
#include "checkpoint/released.h"
#include "conditions/providers.h"
#include "job/variation.h"
#include "text/released.h"

enum {
    SAMPLES = 64,
    SAMPLE_BYTES = LARGEST_CHECKED / SAMPLES
};

/* What a file larger than LARGEST_CHECKED is known by, besides its size. */
typedef enum {
    BY_SIZE,
    BY_TIME,
    BY_SAMPLES, /* from its start to its end */
    BY_CONTENT
} file_measure;

static char *describe_content(size_t size, uint32_t crc)
{
    return g_strdup_printf("%zu bytes, CRC %08x", size, crc);
}

static char *checksum(const char *bytes, size_t size)
{
    uint32_t crc = size && size <= LARGEST_CHECKED ? libdeflate_crc32(0, bytes, size) : 0;

    for (size_t i = 0; size > LARGEST_CHECKED && i < SAMPLES; i++)
        crc = libdeflate_crc32(crc, bytes + (size - SAMPLE_BYTES) * i / (SAMPLES - 1), SAMPLE_BYTES);
    return describe_content(size, crc);
}

static char *identify_file(const char *path, file_measure measure)
{
    struct stat status;

    if (stat(path, &status) != 0 || !S_ISREG(status.st_mode))
        return g_strdup("no file");

    bool is_large = status.st_size > LARGEST_CHECKED;
    g_autoptr(GBytes) bytes = !is_large || measure >= BY_SAMPLES ? read_file(path, NULL) : NULL;
    size_t size = 0;
    const char *content = bytes ? g_bytes_get_data(bytes, &size) : NULL;
    if (bytes)
        return is_large && measure == BY_CONTENT ? describe_content(size, libdeflate_crc32(0, content, size))
                                                 : checksum(content, size);
    if (measure == BY_SIZE)
        return g_strdup_printf("%" PRId64 " bytes", (int64_t)status.st_size);
    return g_strdup_printf("%" PRId64 " bytes, of %" PRId64 ".%09ld", (int64_t)status.st_size,
                           (int64_t)status.st_mtim.tv_sec, status.st_mtim.tv_nsec);
}

typedef struct {
    GPtrArray *texts;
    bool is_portable;
    uint64_t format;
    unsigned files;
    const section *section; /* the one in hand */
    const char *encoding;   /* of its files, if that counts only where format 1 has read them otherwise. Else NULL */
} listing;

/* Takes both. */
static void add(listing *to, char *name, char *value)
{
    g_ptr_array_add(to->texts, name);
    g_ptr_array_add(to->texts, value);
}

static char *file_name(const char *path)
{
    g_autofree char *name = g_path_get_basename(path);

    return g_strconcat("the file ", name, NULL);
}

static char *key_name(const section *from, const char *key)
{
    g_autofree char *lower = g_ascii_strdown(key, -1);

    return g_strconcat("the key ", from->name, ".", lower, NULL);
}

/* The content of one that Vesper reads itself is in the run's evidence, as far as it is read. */
static void add_file(listing *to, const char *path, bool has_evidence)
{
    file_measure measure = to->is_portable ? BY_SAMPLES : to->format == 1 ? BY_TIME : BY_SIZE;
    g_autofree char *content = identify_file(path, has_evidence || to->format == 1 ? measure : BY_CONTENT);

    /* With its place in the list, since files of one name may be in several folders. */
    add(to, file_name(path), g_strdup_printf("%u: %s", to->files++, content));
    /* Every shard asks this of all the job's files, so it looks at their starts only. */
    if (to->encoding && *to->encoding &&
        !released_text_is_alike(path, to->encoding, to->is_portable ? LARGEST_CHECKED : UINT64_MAX))
        add(to, key_name(to->section, "encoding"), g_strdup(g_steal_pointer(&to->encoding)));
}

/* Folders are left out, so that a job can be moved. A store may grow, and a sink's files are yet to be written. */
static void add_param(listing *to, const section *from, const param *one)
{
    bool is_input = from->kind != SECTION_SINK && !g_str_equal(one->item->name, "store");
    bool has_evidence = (from->kind == SECTION_SOURCE && g_str_equal(one->item->name, "files")) ||
                        (from->kind == SECTION_CONDITION && g_str_equal(one->item->name, "file"));

    /* So that a later version may add keys. */
    if (!section_find(from, one->item->name) || (one->count == 1 && !g_strcmp0(*one->texts, one->item->detail)))
        return;

    GString *value = g_string_new(NULL);
    for (char **text = one->texts; *text; text++) {
        g_autofree char *short_text = one->item->type == VSP_PATH ? g_path_get_basename(*text) : g_strdup(*text);
        g_string_append_printf(value, "%s\n", short_text);
    }
    add(to, key_name(from, one->item->name), g_string_free(value, false));
    for (char **path = one->texts; one->item->type == VSP_PATH && is_input && *path; path++)
        add_file(to, *path, has_evidence);
}

/* `encoding` is the value of Vesper's key of that name, or NULL if the section has none. Format 1 comes from before
 * that key, when encodings were guessed. */
static void add_section(listing *to, const vsp_params *keys, const char *encoding)
{
    const section *from = to->section = keys->section;
    const param *guessed = encoding && to->format == 1 ? params_find(keys, "encoding") : NULL;

    to->encoding = guessed ? encoding : NULL;
    for (guint i = 0; i < keys->list->len; i++) {
        if (keys->list->pdata[i] != guessed)
            add_param(to, from, keys->list->pdata[i]);
    }
    for (guint i = 0; i < from->settings->len; i++) {
        const setting *given = from->settings->pdata[i];
        if (!params_find(keys, given->key) && g_ascii_strcasecmp(given->key, "on") &&
            g_ascii_strcasecmp(given->key, "needs"))
            add(to, key_name(from, given->key), g_strdup(given->value));
    }
}

static void add_code(listing *to, const factory *of)
{
    const char *released = released_checksum(of->declared->type, to->format);
    GString *texts = g_string_new(NULL);

    for (const char *name = of->declared->type->sources, *text; name < of->declared->type->sources_end;
         name = strchr(text, 0) + 1)
        g_string_append(texts, text = strchr(name, 0) + 1);
    add(to, g_strdup_printf("the code of %s \"%s\"", factory_word(of), of->name),
        released ? g_strdup(released) : checksum(texts->str, texts->len));
    g_string_free(texts, true);
}

/* Embedded sources are all that format 1 knows. They lack other headers and -D, and plugins without factories. */
static void add_plugin(listing *to, const void *type, const section *user)
{
    char *digest = type && to->format > 1 ? type_identity(type) : NULL;

    if (digest)
        add(to, g_strdup_printf("the code of the plugin of %s \"%s\"", section_kind_name(user->kind), user->name),
            digest);
}

static void add_plugins(listing *to, const vsp_plan *plan)
{
    const vsp_source *input;

    for (guint i = 0; (input = source_input(plan->source, i)); i++)
        add_plugin(to, input->type, input->params->section);
    for (guint i = 0; i < plan->conditions->list->len; i++)
        add_plugin(to, CONDITION(plan, i)->provider, CONDITION(plan, i)->params->section);
    for (guint i = 0; i < plan->plan->order->len; i++) {
        const declared_factory *one = FACTORY(plan->plan, i)->declared;
        add_plugin(to, one->tailored ? one->tailored->original : one->type, one->section);
    }
    for (guint i = 0; !to->is_portable && i < plan->sinks->len; i++)
        add_plugin(to, SINK(plan, i)->type, SINK(plan, i)->params->section);
}

/* Shards' files differ in name, and perhaps in format. */
static void add_selection(listing *to, const vsp_params *keys)
{
    const setting *required = section_find(keys->section, "require");

    add_param(to, keys->section, params_find(keys, "tables"));
    if (params_find(keys, "columns")->item->type == VSP_TEXT)
        add_param(to, keys->section, params_find(keys, "columns"));
    add(to, key_name(keys->section, "require"), g_strdup(required ? required->value : ""));
    if (section_find(keys->section, "variation"))
        add(to, key_name(keys->section, "variation"), section_text(keys->section, "variation"));
}

/* What they change is in the sections that they add. Their order is that of the folds. */
static void add_variants(listing *to, const GPtrArray *variants)
{
    for (guint i = 0; i < variants->len; i++)
        add(to, g_strdup_printf("the variation \"%s\"", VARIANT(variants, i)->label), g_strdup_printf("%u", i));
}

GPtrArray *plan_identify(const vsp_plan *self, bool is_portable, uint64_t format)
{
    static const char *const job_keys[] = {"skip", "events", "seed", "on_error", "only"};
    listing all = {g_ptr_array_new_with_free_func(g_free), is_portable, format};
    const vsp_source *source;

    for (size_t i = 0; i < G_N_ELEMENTS(job_keys); i++)
        add_param(&all, self->plan->params->section, params_find(self->plan->params, job_keys[i]));
    if (!is_portable)
        add_param(&all, self->plan->params->section, params_find(self->plan->params, "shard"));
    for (guint i = 0; (source = source_of_section(self->source, i)); i++)
        add_section(&all, source->params, source->encoding);
    for (guint i = 0; i < self->conditions->list->len; i++) {
        if (CONDITION(self, i)->provider)
            add_section(&all, CONDITION(self, i)->params, provider_encoding(CONDITION(self, i)));
        g_autoptr(GPtrArray) listed = provider_listed_files(CONDITION(self, i));
        for (guint k = 0; k < listed->len; k++)
            add_file(&all, listed->pdata[k], true);
    }
    for (guint i = 0; i < self->plan->order->len; i++) {
        if (FACTORY(self->plan, i)->role == ROLE_MAIN)
            add_section(&all, FACTORY(self->plan, i)->declared->params, NULL);
        if (FACTORY(self->plan, i)->declared->type->sources != FACTORY(self->plan, i)->declared->type->sources_end &&
            !FACTORY(self->plan, i)->repeats)
            add_code(&all, FACTORY(self->plan, i));
    }
    for (guint i = 0; i < self->sinks->len; i++) {
        if (is_portable)
            add_selection(&all, SINK(self, i)->params);
        else
            add_section(&all, SINK(self, i)->params, NULL);
    }
    add_variants(&all, self->declared->variants);
    add_plugins(&all, self);
    return all.texts;
}

static const char *missing_from(const GPtrArray *one, const GPtrArray *other)
{
    g_autoptr(GHashTable) known = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);

    for (guint i = 0; i + 1 < other->len; i += 2)
        g_hash_table_add(known, g_strjoin("\n", other->pdata[i], other->pdata[i + 1], NULL));
    for (guint i = 0; i + 1 < one->len; i += 2) {
        g_autofree char *pair = g_strjoin("\n", one->pdata[i], one->pdata[i + 1], NULL);
        if (!g_hash_table_contains(known, pair))
            return one->pdata[i];
    }
    return NULL;
}

const char *identity_difference(const GPtrArray *one, const GPtrArray *other)
{
    const char *found = missing_from(one, other);

    return found ? found : missing_from(other, one);
}

bool identity_has_file(const GPtrArray *self, const char *path)
{
    g_autofree char *name = file_name(path), *content = NULL;

    for (guint i = 0; i + 1 < self->len && g_file_test(path, G_FILE_TEST_IS_REGULAR); i += 2) {
        const char *after_place = strchr(self->pdata[i + 1], ' ');
        if (!after_place || !g_str_equal(self->pdata[i], name))
            continue;
        content = content ? content : identify_file(path, BY_SAMPLES);
        if (g_str_equal(after_place + 1, content))
            return true;
    }
    return false;
}

static const char *value_of(const GPtrArray *self, const char *name)
{
    for (guint i = 0; i + 1 < self->len; i += 2) {
        if (g_str_equal(self->pdata[i], name))
            return self->pdata[i + 1];
    }
    return NULL;
}

bool identity_has_events_of(const GPtrArray *self, const vsp_plan *plan)
{
    static const char *const keys[] = {"skip", "events", "only"};
    g_autoptr(GPtrArray) own = g_ptr_array_new_with_free_func(g_free);
    bool same = true;

    for (size_t i = 0; i < G_N_ELEMENTS(keys); i++) {
        g_autofree char *name = key_name(plan->plan->params->section, keys[i]);
        add_param(&(listing){own}, plan->plan->params->section, params_find(plan->plan->params, keys[i]));
        same &= !g_strcmp0(value_of(self, name), value_of(own, name));
    }
    return same;
}
