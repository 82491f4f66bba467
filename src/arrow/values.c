#include "arrow/values.h"

#include <inttypes.h>

#include "arrow/convert.h"
#include "arrow/recycled.h"
#include "base/value.h"

enum {
    /* A string view has its length, and then either its text or a prefix, a buffer and an offset. */
    VIEW_BYTES = 16,
    LONGEST_INLINE_VIEW = 12
};

/* The elements of one array that belong to the batch's rows. */
typedef struct {
    record_batch *batch;
    const arrow_field *field;
    const arrow_schema *schema;
    const arrow_array *array;
    uint64_t first, count;   /* `first` includes the array's offset */
    const uint32_t *offsets; /* of the list that it is in, or NULL */
    uint64_t per_row;        /* how many elements a row of the column has */
    vsp_error **error;
} cursor;

void record_batch_clear(record_batch *self)
{
    g_clear_pointer(&self->memory, g_ptr_array_unref);
}

void *record_batch_allocate(record_batch *self, uint64_t count, size_t size, vsp_error **error)
{
    uint64_t bytes;
    void *memory = recycled_take(g_uint64_checked_mul(&bytes, count, size) ? bytes : UINT64_MAX, error);

    if (!self->memory)
        self->memory = g_ptr_array_new_with_free_func(recycled_give);
    if (memory)
        g_ptr_array_add(self->memory, memory);
    return memory;
}

static void *allocate(const cursor *self, uint64_t count, size_t size)
{
    return record_batch_allocate(self->batch, count, size, self->error);
}

static bool refuse(const cursor *self, const char *problem)
{
    vsp_error_set(self->error, VSP_ERROR_DATA, "the field \"%s\" %s.", self->field->label, problem);
    return false;
}

static bool refuse_element(const cursor *self, uint64_t element, const char *what, const char *rest)
{
    uint64_t row = element / self->per_row;

    if (self->offsets) {
        const uint64_t within = row;
        for (row = 0; self->offsets[row + 1] <= within;)
            row++;
    }
    return vsp_error_set(self->error, VSP_ERROR_DATA, "the field \"%s\" has %s in row %" PRIu64 "%s.",
                         self->field->label, what, self->batch->first_row + row, rest);
}

static bool bit_at(const void *bits, uint64_t index)
{
    return ((const uint8_t *)bits)[index / 8] >> index % 8 & 1;
}

static const uint8_t *validity_of(const arrow_array *array)
{
    return array->null_count && array->n_buffers ? array->buffers[0] : NULL;
}

static bool check_no_nulls(const cursor *self)
{
    const uint8_t *valid = validity_of(self->array);

    if (self->count && g_str_equal(self->schema->format, "n"))
        return refuse_element(self, 0, "a null", "");
    for (uint64_t i = 0; valid && i < self->count; i++) {
        const uint64_t bit = self->first + i;
        if (bit % 8 == 0 && valid[bit / 8] == UINT8_MAX)
            i += 7;
        else if (!bit_at(valid, bit))
            return refuse_element(self, i, "a null", "");
    }
    return true;
}

static bool point_at(cursor *self, const arrow_schema *schema, const arrow_array *array, uint64_t first, uint64_t count)
{
    if (!array || array->n_children != schema->n_children || array->length < 0 || array->offset < 0)
        return refuse(self, "isn't laid out as its schema says");
    if (count > (uint64_t)array->length || first > (uint64_t)array->length - count)
        return refuse(self, "has fewer values than its rows need");
    self->schema = schema;
    self->array = array;
    self->first = first + (uint64_t)array->offset;
    self->count = count;
    return true;
}

static bool descend(cursor *self, int64_t child, uint64_t first, uint64_t count)
{
    return point_at(self, self->schema->children[child], self->array->children[child], first, count) &&
           check_no_nulls(self);
}

static const char *buffer_of(const cursor *self, int64_t index)
{
    const char *found = index < self->array->n_buffers ? self->array->buffers[index] : NULL;

    if (!found)
        refuse(self, "lacks a buffer");
    return found;
}

/* `count` elements of the array's second buffer, from the cursor's first on. */
static const void *aligned_elements(const cursor *self, uint64_t count, size_t size)
{
    const char *start = buffer_of(self, 1);

    if (!start || (uintptr_t)start % size == 0)
        return start ? start + self->first * size : NULL;

    void *copy = allocate(self, count, size);
    return copy ? memcpy(copy, start + self->first * size, count * size) : NULL;
}

static int64_t offset_at(const void *offsets, bool is_wide, uint64_t index)
{
    return is_wide ? ((const int64_t *)offsets)[index] : ((const int32_t *)offsets)[index];
}

VECTORS static bool narrow_offsets_ascend(const int32_t *offsets, size_t count)
{
    uint32_t descents = 0;

    for (size_t i = 0; i < count; i++)
        descents |= offsets[i] > offsets[i + 1];
    return !descents;
}

VECTORS static bool rebase_offsets(uint32_t *restrict to, const void *offsets, bool is_wide, size_t count)
{
    const int64_t *wide = offsets;
    const uint32_t *narrow = offsets;
    uint64_t descents = 0;

    if (!is_wide) {
        for (size_t i = 0; i <= count; i++)
            to[i] = narrow[i] - narrow[0];
        return narrow_offsets_ascend(offsets, count);
    }
    for (size_t i = 0; i < count; i++) {
        descents |= wide[i] > wide[i + 1];
        to[i + 1] = (uint32_t)wide[i + 1] - (uint32_t)wide[0];
    }
    to[0] = 0;
    return !descents;
}

static const uint32_t *offsets_from_zero(const cursor *self, const void *given, bool is_wide)
{
    record_batch *batch = self->batch;

    if (given == batch->latest_given)
        return batch->latest_offsets;

    const bool is_fit = !is_wide && !offset_at(given, false, 0);
    uint32_t *own = is_fit ? NULL : allocate(self, self->count + 1, sizeof *own);
    if (!is_fit && !own)
        return NULL;
    if (!(is_fit ? narrow_offsets_ascend(given, self->count) : rebase_offsets(own, given, is_wide, self->count))) {
        refuse(self, "has offsets that descend");
        return NULL;
    }
    batch->latest_given = given;
    return batch->latest_offsets = is_fit ? given : own;
}

static bool enter_list(cursor *self)
{
    static const int64_t no_rows;
    const bool is_wide = self->schema->format[1] == 'L';
    const void *given =
        self->count ? aligned_elements(self, self->count + 1, is_wide ? sizeof(int64_t) : sizeof(int32_t)) : &no_rows;

    if (!given)
        return false;

    const int64_t first = offset_at(given, is_wide, 0), end = offset_at(given, is_wide, self->count);
    if (first < 0 || end < first)
        return refuse(self, "has offsets that descend");
    if (end - first > VSP_MAX_ROWS)
        return refuse(self, "has more values in one group of rows than a table can hold");
    self->offsets = offsets_from_zero(self, given, is_wide);
    return self->offsets && descend(self, 0, (uint64_t)first, (uint64_t)(end - first));
}

static bool enter_member(cursor *self, const char *name)
{
    for (int64_t i = 0; name && i < self->schema->n_children; i++) {
        const char *own = self->schema->children[i]->name;
        if (g_str_equal(own ? own : "", name))
            return descend(self, i, self->first, self->count);
    }
    return refuse(self, "is missing");
}

static bool find_leaf(cursor *self)
{
    const record_batch *batch = self->batch;
    const arrow_field *field = self->field;
    char *const *path = field->path;
    bool fine = point_at(self, batch->schema, batch->array, 0, (uint64_t)batch->array->length) && check_no_nulls(self);

    while (fine && self->schema->n_children) {
        const char *format = self->schema->format;
        const int64_t size = fixed_list_size(format);
        uint64_t first, count;
        if (is_struct(format)) {
            fine = enter_member(self, *path);
            path += fine;
        } else if (is_list(format) && !self->offsets && self->per_row == 1) {
            fine = enter_list(self);
        } else if (size > 0 && g_uint64_checked_mul(&first, self->first, (uint64_t)size) &&
                   g_uint64_checked_mul(&count, self->count, (uint64_t)size)) {
            self->per_row *= (uint64_t)size;
            fine = descend(self, 0, first, count);
        } else {
            break;
        }
    }

    const uint64_t per_row = (uint64_t)field->natural.length * (field->natural.type == VSP_RANGE ? 2 : 1);
    return fine && ((!*path && !self->schema->n_children && self->per_row == per_row &&
                     (self->offsets != NULL) == (field->in_list && !field->is_count)) ||
                    refuse(self, "has another shape than it had at first"));
}

/* The numbers of an array without a dictionary, as its leaf_type(). */
static const void *plain_numbers(const cursor *self)
{
    if (g_str_equal(self->schema->format, "b")) {
        const char *bits = buffer_of(self, 1);
        uint8_t *bytes = bits ? allocate(self, self->count, 1) : NULL;
        for (uint64_t i = 0; bytes && i < self->count; i++)
            bytes[i] = bit_at(bits, self->first + i);
        return bytes;
    }
    if (g_str_equal(self->schema->format, "e")) {
        const uint16_t *halves = aligned_elements(self, self->count, sizeof *halves);
        float *floats = halves ? allocate(self, self->count, sizeof *floats) : NULL;
        for (uint64_t i = 0; floats && i < self->count; i++)
            floats[i] = half_to_float(halves[i]);
        return floats;
    }
    return aligned_elements(self, self->count, vsp_type_size(leaf_type(self->schema)));
}

/* Returns the start of a string, or NULL if the array is broken. */
static const char *view_at(const cursor *self, const char *views, uint64_t index, size_t *length)
{
    const char *at = views + (self->first + index) * VIEW_BYTES;
    const int64_t buffers = self->array->n_buffers - 3;
    int32_t view[VIEW_BYTES / sizeof(int32_t)];

    memcpy(view, at, sizeof view);
    *length = (uint32_t)view[0];
    if (*length <= LONGEST_INLINE_VIEW)
        return at + sizeof *view;
    if (view[0] < 0 || view[2] < 0 || view[2] >= buffers || view[3] < 0 ||
        (int64_t)view[3] + view[0] > ((const int64_t *)self->array->buffers[2 + buffers])[view[2]])
        return NULL;
    return (const char *)self->array->buffers[2 + view[2]] + view[3];
}

static const char *string_at(const cursor *self, const void *index_buffer, uint64_t index, size_t *length)
{
    const bool is_wide = *self->schema->format == 'U';

    if (*self->schema->format == 'v')
        return view_at(self, index_buffer, index, length);

    const int64_t start = offset_at(index_buffer, is_wide, index), end = offset_at(index_buffer, is_wide, index + 1);
    const char *chars = self->array->n_buffers > 2 ? self->array->buffers[2] : NULL;
    if (start < 0 || end < start)
        return NULL;
    *length = (size_t)(end - start);
    return !*length ? "" : chars ? chars + start : NULL;
}

/* Each text gets a zero at its end. One that is a null, or isn't fit to be text, has no `chars`. */
static const vsp_text *plain_texts(const cursor *self)
{
    const char kind = *self->schema->format;
    const void *index_buffer =
        kind == 'v' ? buffer_of(self, 1)
                    : aligned_elements(self, self->count + 1, kind == 'U' ? sizeof(int64_t) : sizeof(int32_t));
    const uint8_t *valid = validity_of(self->array);
    vsp_text *texts = index_buffer ? allocate(self, self->count, sizeof *texts) : NULL;
    uint64_t bytes = self->count;
    size_t length = 0;

    for (uint64_t i = 0; texts && i < self->count; i++) {
        texts[i].chars = NULL;
        if (valid && !bit_at(valid, self->first + i))
            continue;
        if (!(texts[i].chars = string_at(self, index_buffer, i, &length))) {
            refuse(self, "has a text whose place makes no sense");
            return NULL;
        }
        bytes += length;
    }

    char *next = texts ? allocate(self, bytes, 1) : NULL;
    for (uint64_t i = 0; next && i < self->count; i++) {
        const char *chars = texts[i].chars ? string_at(self, index_buffer, i, &length) : NULL;
        texts[i].chars = chars && g_utf8_validate_len(chars, length, NULL) ? memcpy(next, chars, length) : NULL;
        next += texts[i].chars ? length : 0;
        *next++ = 0;
    }
    return next ? texts : NULL;
}

static const void *plain_values(const cursor *self)
{
    return leaf_type(self->schema) == VSP_TEXT ? plain_texts(self) : plain_numbers(self);
}

static const void *look_up(const cursor *self)
{
    const vsp_type index_type = arrow_number_type(self->schema->format);
    const size_t size = vsp_type_size(leaf_type(self->schema));
    const arrow_array *dictionary = self->array->dictionary;
    const void *given = aligned_elements(self, self->count, vsp_type_size(index_type));
    uint64_t *indices = given ? allocate(self, self->count, sizeof *indices) : NULL;
    char *values = indices ? allocate(self, self->count, size) : NULL;
    cursor words = *self;

    if (!values || !point_at(&words, self->schema->dictionary, dictionary, 0, dictionary ? dictionary->length : 0))
        return NULL;

    const char *known = words.count ? plain_values(&words) : "";
    const uint8_t *valid = validity_of(words.array);
    const size_t whole = convert_numbers(indices, VSP_UINT64, given, index_type, self->count, 0);
    for (uint64_t i = 0; known && i < self->count; i++) {
        const bool is_known = i < whole && indices[i] < words.count;
        if (!is_known || (valid && !bit_at(valid, words.first + indices[i]))) {
            refuse_element(self, i, is_known ? "a null" : "an index beyond its dictionary", "");
            return NULL;
        }
        memcpy(values + i * size, known + indices[i] * size, size);
    }
    return known ? values : NULL;
}

static const void *convert(const cursor *self, const void *values, vsp_type from, vsp_type to, int64_t wraps_from)
{
    void *converted = allocate(self, self->count, vsp_type_size(to));
    const size_t wrong = converted ? convert_numbers(converted, to, values, from, self->count, wraps_from) : 0;
    char number[VALUE_TEXT_MAX + 1] = "";

    if (!converted || wrong == self->count)
        return converted;
    *value_format(number, from, (const char *)values + wrong * vsp_type_size(from)) = 0;

    g_autofree char *rest = g_strconcat(", which would change as the ", vsp_type_name(to), " that the job reads", NULL);
    refuse_element(self, wrong, number, rest);
    return NULL;
}

static const void *read_values(const cursor *self, vsp_type type, int64_t wraps_from)
{
    static const uint64_t none;
    const vsp_type own = leaf_type(self->schema);

    if (!self->count)
        return &none;
    if (!own || (own == VSP_TEXT) != (type == VSP_TEXT)) {
        refuse(self, type == VSP_TEXT ? "holds no text" : "holds no numbers");
        return NULL;
    }

    const void *values = self->schema->dictionary ? look_up(self) : plain_values(self);
    for (uint64_t i = 0; values && type == VSP_TEXT && i < self->count; i++) {
        if (!((const vsp_text *)values)[i].chars) {
            refuse_element(self, i, "text that isn't UTF-8, or that has a zero byte,", "");
            return NULL;
        }
    }
    return !values || own == type ? values : convert(self, values, own, type, wraps_from);
}

static bool add_up_counts(cursor *self)
{
    const uint32_t *counts = read_values(self, VSP_UINT32, 0);
    uint32_t *offsets = counts ? allocate(self, self->count + 1, sizeof *offsets) : NULL;
    uint64_t rows = 0;

    if (!offsets)
        return false;
    offsets[0] = 0;
    for (uint64_t i = 0; i < self->count; i++)
        offsets[i + 1] = (uint32_t)(rows += counts[i]);
    self->offsets = offsets;
    self->count = rows;
    return rows <= VSP_MAX_ROWS || refuse(self, "counts more rows in one group than a table can hold");
}

bool field_read(record_batch *batch, const arrow_field *field, vsp_type type, int64_t wraps_from, field_values *found,
                vsp_error **error)
{
    cursor self = {batch, field, .per_row = 1, .error = error};

    if (!find_leaf(&self) || (field->is_count && !add_up_counts(&self)))
        return false;
    *found = (field_values){self.offsets, (uint32_t)(self.count / self.per_row), .unit_ns = leaf_unit_ns(self.schema)};
    if (!type)
        return true;
    /* Other programs refer to no row with -1. */
    found->values = read_values(&self, type == VSP_REFERENCE || type == VSP_RANGE ? VSP_UINT32 : type,
                                type == VSP_REFERENCE ? -1 : wraps_from);
    return found->values != NULL;
}
