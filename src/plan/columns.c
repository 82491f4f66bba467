#include "plan/columns.h"

#include "base/value.h"
#include "recipe/request.h"

/* A source may leave out the single numbers that no factory names, so only the arrays are sure to be all there. */
static bool refuse_missing_array(const layout *columns, const char *name, vsp_error **error)
{
    g_autoptr(GPtrArray) arrays = g_ptr_array_new();

    for (uint32_t i = 0; i < columns->schema.count; i++) {
        if (columns->columns[i].length > 1)
            g_ptr_array_add(arrays, (char *)columns->columns[i].name);
    }

    g_autofree char *hint = suggest(name, arrays, "Its arrays are");
    return vsp_error_set(error, VSP_ERROR_USAGE, "\"%s\" has no array \"%s\", and only an array takes an index.%s",
                         columns->schema.name, name, hint);
}

static bool find_column(declaration *read, const char *text, const layout *columns, vsp_error **error)
{
    const char *bracket = strchrnul(text, '[');
    g_autofree char *name = g_strstrip(g_strndup(text, (size_t)(bracket - text)));
    int index = vsp_schema_find(&columns->schema, name);
    char *end = NULL;
    uint64_t element = *bracket ? g_ascii_strtoull(bracket + 1, &end, 10) : 0;

    if (index < 0 && *bracket)
        return refuse_missing_array(columns, name, error);
    if (index < 0)
        return schema_satisfies(&columns->schema, &(vsp_schema){NULL, &(vsp_column){name}, 1}, error);

    const vsp_column *column = &columns->columns[index];
    const bool takes_several = read->item->flags & VSP_ITEM_IS_SEVERAL;
    if (!type_is_integer(column->type) && !type_is_real(column->type) && (column->type != VSP_TEXT || takes_several))
        return vsp_error_set(error, VSP_ERROR_USAGE, "column \"%s\" holds no numbers.", name);
    if (*bracket && column->length == 1)
        return vsp_error_set(error, VSP_ERROR_USAGE,
                             "column \"%s\" is no array, so it takes no index. Without one it stands for all the rows "
                             "of an event. To take just some of those, make a table of them in a factory.",
                             name);
    if (*bracket ? end == bracket + 1 || !g_str_equal(end, "]") || element >= column->length
                 : column->length > 1 && !takes_several)
        return vsp_error_set(error, VSP_ERROR_USAGE, "name one of %s[0] to %s[%u].", name, name, column->length - 1);

    const column_pick pick = {(uint32_t)index, (uint32_t)element, *bracket ? 1 : column->length};
    g_array_append_val(read->picks, pick);
    if (column->type == VSP_TEXT)
        read->categories = g_new0(char *, 1);
    for (uint32_t i = pick.element; i < pick.element + pick.count; i++)
        g_ptr_array_add(read->given, column->length > 1 ? g_strdup_printf("%s.%s[%u]", read->bound[0], name, i)
                                                        : g_strconcat(read->bound[0], ".", name, NULL));
    return true;
}

bool columns_find(declaration *read, const layout *columns, vsp_error **error)
{
    read->picks = g_array_new(false, false, sizeof(column_pick));
    for (char **text = read->columns; *text; text++) {
        if (!find_column(read, *text, columns, error))
            return false;
    }
    return true;
}

bool columns_check_text(const factory *reader, vsp_error **error)
{
    for (guint i = 0; i < reader->declared->declarations->len; i++) {
        const declaration *read = DECLARATION(reader->declared, i);
        if (read->categories && !*read->categories)
            return declaration_refuse(read, reader->declared, error,
                                      "can't read \"%s\": column \"%s\" holds no numbers.", read->bound[0],
                                      read->columns[0]);
    }
    return true;
}
