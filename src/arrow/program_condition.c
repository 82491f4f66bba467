/* A program's arrays as the payloads of a condition. */
#include "arrow/given.h"
#include "arrow/values.h"
#include "conditions/interval.h"

typedef struct {
    arrow_schema schema;
    arrow_array rows;
} given_batch;

/* One table of one payload. Copies of a job share it, and it never changes. */
typedef struct {
    vsp_interval interval;
    char *name; /* "" for an only table */
    GArray *batches;
} given_table;

#define GIVEN(tables, index) ((const given_table *)(tables)->pdata[index])

typedef struct {
    const GPtrArray *tables;
    vsp_interval found; /* by the latest find() */
    GHashTable *keys;   /* by the first table of each payload that has been found */
} provider_state;

static void batch_clear(void *data)
{
    arrow_array_clear(&((given_batch *)data)->rows);
    arrow_schema_clear(&((given_batch *)data)->schema);
}

static void given_table_clear(void *data)
{
    g_free(((given_table *)data)->name);
    g_array_unref(((given_table *)data)->batches);
}

static void given_table_release(void *data)
{
    g_atomic_rc_box_release_full(data, given_table_clear);
}

G_DEFINE_AUTOPTR_CLEANUP_FUNC(given_table, given_table_release)

static bool is_same(vsp_interval one, vsp_interval other)
{
    return one.axis == other.axis && one.since == other.since && one.until == other.until;
}

static void add_bytes(GChecksum *sum, const void *bytes, size_t size)
{
    g_checksum_update(sum, bytes, (gssize)size);
}

static void add_text(GChecksum *sum, const char *text)
{
    add_bytes(sum, text, strlen(text) + 1);
}

/* A field that can't be read counts for nothing here. Loading refuses it if the job wants it. */
static void add_batch(GChecksum *sum, const given_batch *given)
{
    g_autoptr(GPtrArray) fields = fields_of(&given->schema, NULL);
    g_autofree char *shape = arrow_metadata(&given->schema, VSP_ARROW_SHAPE);

    add_text(sum, shape ? shape : "");
    for (guint i = 0; i < fields->len; i++) {
        const arrow_field *field = FIELD(fields, i);
        const vsp_type type = field->natural.type;
        g_auto(record_batch) batch = {&given->schema, &given->rows};
        field_values found;
        if (field->unusable || !field_read(&batch, field, type, 0, &found, NULL))
            continue;

        const size_t count = (size_t)found.rows * field->natural.length;
        add_text(sum, field->label);
        add_text(sum, vsp_type_name(type));
        add_bytes(sum, &found.rows, sizeof found.rows);
        add_bytes(sum, field->sizes, sizeof field->sizes);
        if (type != VSP_TEXT)
            add_bytes(sum, found.values, count * vsp_type_size(type));
        for (size_t k = 0; type == VSP_TEXT && k < count; k++)
            add_text(sum, ((const vsp_text *)found.values)[k].chars);
    }
}

static char *hash_payload(const provider_state *self)
{
    g_autoptr(GChecksum) sum = g_checksum_new(G_CHECKSUM_SHA256);

    for (guint i = 0; i < self->tables->len; i++) {
        const given_table *one = GIVEN(self->tables, i);
        if (!is_same(one->interval, self->found))
            continue;
        add_text(sum, one->name);
        for (guint k = 0; k < one->batches->len; k++)
            add_batch(sum, AT(one->batches, given_batch, k));
    }
    return g_strdup(g_checksum_get_string(sum));
}

static void *open_given(const vsp_params *params, const char *name G_GNUC_UNUSED, vsp_error **error G_GNUC_UNUSED)
{
    const provider_state made = {given_data(params->section), .keys = g_hash_table_new_full(NULL, NULL, NULL, g_free)};

    return g_memdup2(&made, sizeof made);
}

static bool find_given(void *state, const vsp_event_id *event, vsp_answer *answer, vsp_error **error G_GNUC_UNUSED)
{
    provider_state *self = state;
    const uint64_t position = event_position(event, GIVEN(self->tables, 0)->interval.axis);
    const vsp_interval *below = NULL, *above = NULL;

    for (guint i = 0; i < self->tables->len; i++) {
        const given_table *one = GIVEN(self->tables, i);
        if (interval_has(one->interval, event)) {
            self->found = one->interval;
            if (!g_hash_table_contains(self->keys, one))
                g_hash_table_insert(self->keys, (void *)one, hash_payload(self));
            vsp_answer_found(answer, one->interval, g_hash_table_lookup(self->keys, one));
            return true;
        }
        if (one->interval.until < position && (!below || one->interval.until > below->until))
            below = &one->interval;
        if (one->interval.since > position && (!above || one->interval.since < above->since))
            above = &one->interval;
    }
    vsp_answer_nearest(answer, *interval_nearer(below, above, position));
    return true;
}

/* Where the job reads one table and there is one, their names needn't match. */
static const given_table *find_table(const provider_state *self, const char *name, bool is_only)
{
    const given_table *other = NULL;
    unsigned count = 0;

    for (guint i = 0; i < self->tables->len; i++) {
        const given_table *one = GIVEN(self->tables, i);
        if (!is_same(one->interval, self->found))
            continue;
        if (g_str_equal(one->name, name))
            return one;
        other = one;
        count++;
    }
    return is_only && count == 1 ? other : NULL;
}

static bool load_given(void *state, const char *key G_GNUC_UNUSED, vsp_payload *payload, vsp_error **error)
{
    vsp_table *table;

    for (size_t i = 0; (table = vsp_payload_table(payload, i)); i++) {
        const char *name = vsp_table_schema(table)->name;
        const given_table *from = find_table(state, name, !vsp_payload_table(payload, 1));
        if (!from)
            return vsp_error_set(error, VSP_ERROR_DATA, "the program has given it no table \"%s\".", name);
        for (guint k = 0; k < from->batches->len; k++) {
            const given_batch *batch = AT(from->batches, given_batch, k);
            if (!vsp_table_append_arrow(table, &batch->schema, &batch->rows, error))
                return false;
        }
    }
    return true;
}

static void close_given(void *state)
{
    g_hash_table_unref(((provider_state *)state)->keys);
    g_free(state);
}

static const vsp_provider_type given_provider = {
    sizeof given_provider, "program", NULL, open_given, find_given, load_given, close_given};

static given_table *take_table(const char *name, const vsp_interval *interval, arrow_schema *schemas, arrow_array *rows,
                               size_t count)
{
    given_table *self = g_atomic_rc_box_new(given_table);

    *self = (given_table){interval ? *interval : ALWAYS.runs, g_strdup(name ? name : ""),
                          g_array_new(false, false, sizeof(given_batch))};
    g_array_set_clear_func(self->batches, batch_clear);
    for (size_t i = 0; i < count; i++)
        g_array_append_vals(self->batches, &(given_batch){arrow_schema_move(&schemas[i]), arrow_array_move(&rows[i])},
                            1);
    return self;
}

static bool check_table(const given_table *self, const GPtrArray *earlier, vsp_error **error)
{
    const vsp_interval own = self->interval;

    if ((own.axis != VSP_AXIS_RUN && own.axis != VSP_AXIS_TIME) || own.since > own.until)
        return vsp_error_set(error, VSP_ERROR_USAGE, "its interval has no axis, or ends before it starts.");
    for (guint i = 0; i < self->batches->len; i++) {
        const given_batch *batch = AT(self->batches, given_batch, i);
        g_autoptr(GPtrArray) fields = fields_of(&batch->schema, error);
        if (!fields || !batch->rows.release)
            return vsp_error_set(error, VSP_ERROR_USAGE, "its array has been released.");
    }
    for (guint i = 0; earlier && i < earlier->len; i++) {
        const vsp_interval other = GIVEN(earlier, i)->interval;
        if (is_same(own, other) || (own.axis == other.axis && (own.until < other.since || other.until < own.since)))
            continue;
        g_autofree char *first = interval_describe(other), *second = interval_describe(own);
        return vsp_error_set(error, VSP_ERROR_USAGE, "it has a payload for %s, so it can't have one for %s.", first,
                             second);
    }
    return true;
}

/* Plans that exist keep the list that they have, so a new one is made. A learned condition starts from the arrays. */
bool vsp_job_give_condition(vsp_job *job, const char *condition, const char *table, const vsp_interval *interval,
                            arrow_schema *schemas, arrow_array *rows, size_t count, vsp_error **error)
{
    static const char *const learning_keys[] = {"from", "until", "passes", NULL};
    g_autoptr(given_table) added = take_table(table, interval, schemas, rows, count);
    const section *known = condition ? job_find(job, condition) : NULL;
    const GPtrArray *earlier = known && known->given_type == &given_provider ? given_data(known) : NULL;

    if (!check_table(added, earlier, error))
        return vsp_error_prefix(error, "condition \"%s\": ", condition ? condition : "");

    section *to = given_section(job, SECTION_CONDITION, condition, error);
    if (!to)
        return false;

    GPtrArray *all = g_ptr_array_new_with_free_func(given_table_release);
    for (guint i = 0; earlier && i < earlier->len; i++) {
        if (!is_same(GIVEN(earlier, i)->interval, added->interval) ||
            !g_str_equal(GIVEN(earlier, i)->name, added->name))
            g_ptr_array_add(all, g_atomic_rc_box_acquire(earlier->pdata[i]));
    }
    g_ptr_array_add(all, g_steal_pointer(&added));
    given_set(to, &given_provider, all, (GDestroyNotify)g_ptr_array_unref,
              section_find(to, "type") ? learning_keys + 3 : learning_keys);
    return true;
}
