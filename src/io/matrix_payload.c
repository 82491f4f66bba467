/* A condition's 2-D grid from matrices of numbers, one file for each column. */
#include <inttypes.h>

#include "base/text.h"
#include "base/value.h"

static const vsp_item items[] = VSP_ITEMS(
    HELP("lines of numbers with spaces between; column NAME is the file NAME.txt, or one that ends in _NAME.txt"));

typedef struct {
    const vsp_payload_file *file;
    vsp_type type;
    GByteArray *values;
    uint32_t shape[2];
} matrix;

static const char gaps[] = " \t;";

static bool read_line(matrix *self, const char *text, uint64_t line, vsp_error **error)
{
    uint32_t count = 0;

    for (size_t length; *(text += strspn(text, gaps)); text += length, count++) {
        uint64_t value;
        length = strcspn(text, gaps);
        /* "1, 2, 3" has commas between its numbers; "1,5 2,5" has them within. */
        const char *problem =
            value_parse(self->type, text, length - (length > 1 && text[length - 1] == ','), true, &value);
        if (problem) {
            g_autofree char *quoted = slice_quote((slice){text, length});
            return vsp_error_set(error, VSP_ERROR_DATA, "%s:%" PRIu64 ": number %u (%s): %s %s.", self->file->path,
                                 line, count + 1, vsp_type_name(self->type), quoted, problem);
        }
        g_byte_array_append(self->values, (const guint8 *)&value, (guint)vsp_type_size(self->type));
    }
    if (count && self->shape[0] && count != self->shape[1]) {
        return vsp_error_set(error, VSP_ERROR_DATA,
                             "%s:%" PRIu64 ": the line has %u numbers, but those before it have %u.", self->file->path,
                             line, count, self->shape[1]);
    }
    self->shape[0] += count > 0;
    self->shape[1] = MAX(self->shape[1], count);
    return self->values->len < G_MAXINT ||
           vsp_error_set(error, VSP_ERROR_DATA, "%s: a matrix may hold 2 GiB. Use HDF5.", self->file->path);
}

/* Words above the first numbers are a title. */
static bool is_title(const matrix *self, const char *text)
{
    double value;

    text += strspn(text, " \t\"");
    return !self->shape[0] && (g_ascii_isalpha(*text) || *text & 0x80) &&
           value_parse(VSP_DOUBLE, text, strcspn(text, " \t;,"), true, &value);
}

static bool read_matrix(matrix *self, vsp_error **error)
{
    g_autoptr(vsp_stream) stream = stream_from_memory(self->file->path, self->file->bytes, self->file->size);
    g_autoptr(text_reader) text = text_reader_new(stream);
    slice raw;
    int status;

    text_reader_let_go(text);
    while ((status = text_reader_next(text, &raw, error)) > 0) {
        g_autofree char *converted = slice_to_utf8(raw);
        g_autoptr(GString) line = g_string_new_len(converted, (gssize)strcspn(converted, "#"));
        g_string_replace(line, "\xc2\xa0", " ", 0);
        if (!is_title(self, line->str) && !read_line(self, line->str, text_reader_line(text), error))
            return false;
    }
    return status == 0 &&
           (self->shape[0] || vsp_error_set(error, VSP_ERROR_DATA, "%s: the file has no numbers.", self->file->path));
}

static const vsp_payload_file *find_file(const vsp_payload_file *files, size_t count, const char *column,
                                         vsp_error **error)
{
    const vsp_payload_file *found = NULL;

    for (size_t i = 0; i < count; i++) {
        g_autofree char *name = g_path_get_basename(files[i].path);
        if (g_str_has_suffix(name, ".gz"))
            *strrchr(name, '.') = 0;
        size_t stem = strrchr(name, '.') ? (size_t)(strrchr(name, '.') - name) : strlen(name), length = strlen(column);
        if (stem < length || g_ascii_strncasecmp(name + stem - length, column, length) ||
            (stem > length && !strchr("_-. ", name[stem - length - 1])))
            continue;
        if (found) {
            vsp_error_set(error, VSP_ERROR_DATA, "both %s and %s could be column \"%s\".", found->path, files[i].path,
                          column);
            return NULL;
        }
        found = &files[i];
    }
    if (!found)
        vsp_error_set(error, VSP_ERROR_DATA,
                      "the payload has no matrix for column \"%s\". Name its file %s.txt, or end the name in _%s.txt.",
                      column, column, column);
    return found;
}

static bool load_matrices(const vsp_payload_file *files, size_t count, bool only, vsp_table *table, vsp_error **error)
{
    const vsp_schema *schema = vsp_table_schema(table);
    g_autofree void **columns = g_new0(void *, schema->count + 1);
    matrix first = {0};

    for (uint32_t i = 0; i < schema->count; i++) {
        const vsp_column *column = &schema->columns[i];
        g_autoptr(GByteArray) values = g_byte_array_new();
        if (column->length > 1 || column->type > VSP_DOUBLE)
            return vsp_error_set(error, VSP_ERROR_DATA,
                                 "%s: a matrix has one number in each cell, unlike column \"%s\".", files->path,
                                 column->name);
        matrix one = {only && count == 1 && schema->count == 1 ? files : find_file(files, count, column->name, error),
                      column->type, values};
        if (!one.file || !read_matrix(&one, error))
            return false;
        if (!i && !vsp_table_append(table, (size_t)one.shape[0] * one.shape[1], columns, error))
            return false;
        first = i ? first : one;
        if (memcmp(one.shape, first.shape, sizeof one.shape) != 0) {
            return vsp_error_set(error, VSP_ERROR_DATA, "%s has %u lines of %u numbers, but %s has %u of %u.",
                                 one.file->path, one.shape[0], one.shape[1], first.file->path, first.shape[0],
                                 first.shape[1]);
        }
        memcpy(columns[i], values->data, values->len);
    }
    return vsp_table_set_shape(table, 2, first.shape, error);
}

static bool check_matrix(const vsp_payload_file *file, vsp_error **error)
{
    g_autoptr(GByteArray) values = g_byte_array_new();

    return read_matrix(&(matrix){file, VSP_DOUBLE, values}, error);
}

static const vsp_format_type matrix_payload = {sizeof matrix_payload, "matrix",      items,
                                               ".txt;.dat",           load_matrices, check_matrix};
VSP_REGISTER(VSP_KIND_FORMAT, matrix_payload);
