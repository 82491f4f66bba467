/* The registered types, for people to read. */
#include "base/params.h"
#include "base/registry.h"
#include "job/factory_type.h"
#include "table/layout.h"

typedef struct {
    GString *help, *lines;
    GHashTable *seen;
} listing;

static void list_param(const listing *self, const vsp_item *item)
{
    g_autofree char *fallback = item_default(item);

    g_string_append_printf(self->lines, "    %-9s %s: %s%s", "parameter", item->name,
                           item->flags & VSP_ITEM_IS_LIST ? "list of " : "", vsp_type_name(item->type));
    if (!fallback || *fallback)
        g_string_append_printf(self->lines, fallback ? " = %s" : ", %s", fallback ? fallback : "required");
    g_string_append_printf(self->lines, "%s%s\n", item->help ? "  # " : "", item->help ? item->help : "");
}

/* NOLINTNEXTLINE(misc-no-recursion): it lists the items of companions too */
static void list_item(const listing *self, const vsp_item *item)
{
    static const char *const words[] = {[VSP_ITEM_INPUT] = "input",
                                        [VSP_ITEM_CONDITION] = "condition",
                                        [VSP_ITEM_SIZED] = "output",
                                        [VSP_ITEM_EMITTED] = "output"};

    if (item->kind == VSP_ITEM_HELP)
        g_string_append_printf(self->help, "%s %s", self->help->len ? "" : ":", item->detail);
    if (item->kind == VSP_ITEM_NEEDS)
        g_string_append_printf(self->lines, "    %-9s %s\n", "needs", item->detail);
    if (item->kind == VSP_ITEM_PREPARE || item->kind == VSP_ITEM_FINISH) {
        g_string_append_printf(self->lines, "    %s\n",
                               item->kind == VSP_ITEM_PREPARE ? "prepared with:" : "finished with:");
        FOR_EACH_ITEM(inner, (const vsp_factory_type *)item->function)
            list_item(self, inner);
    }
    if (item->kind == VSP_ITEM_SERIAL || item->kind == VSP_ITEM_RESOURCE)
        g_string_append_printf(self->lines, "    %-9s %s\n", item->detail ? "resource" : "serial",
                               item->detail  ? item->detail
                               : item->count ? "in order"
                                             : "in any order");
    if (item->kind > VSP_ITEM_PARAM || item->flags & VSP_ITEM_IS_RANDOM || item_is_computed(item) ||
        !g_hash_table_add(self->seen, (char *)item->name) || item->flags & VSP_ITEM_IS_SCRATCH)
        return;
    if (item->kind == VSP_ITEM_PARAM) {
        list_param(self, item);
    } else if (item->flags & VSP_ITEM_MAY_BE_FILE) {
        g_string_append_printf(self->lines, "    %-9s %s: FILE or CONDITION\n", "condition", item->name);
    } else if (item->flags & VSP_ITEM_IS_COLUMN) {
        g_string_append_printf(self->lines, "    %-9s %s: TABLE.COLUMN%s%s\n", "column", item->name,
                               item->flags & VSP_ITEM_IS_SEVERAL ? "; ..." : "",
                               item->flags & VSP_ITEM_IS_OPTIONAL ? ", optional" : "");
    } else if (item->kind != VSP_ITEM_UPDATE) {
        const char *word = item->flags & VSP_ITEM_IS_FILTER   ? "filter"
                           : item->flags & VSP_ITEM_IS_FOLD   ? "fold"
                           : item->flags & VSP_ITEM_IS_UNFOLD ? "unfolds"
                           : item->flags & VSP_ITEM_IS_PARENT ? "parent"
                                                              : words[item->kind];
        g_autofree char *columns = item->schema ? schema_describe(item->schema) : g_strdup(item->detail);
        g_string_append_printf(self->lines, "    %-9s %s (%s)%s%s\n", word, item->name, columns,
                               item->flags & VSP_ITEM_IS_LIST ? ", a list" : "",
                               item->flags & VSP_ITEM_IS_OPTIONAL ? ", optional" : "");
    }
}

static void list_type(GString *text, vsp_kind kind, const descriptor *type)
{
    g_autoptr(GString) help = g_string_new(NULL), lines = g_string_new(NULL);
    g_autoptr(GHashTable) seen = g_hash_table_new(g_str_hash, g_str_equal);

    if (type->items) {
        FOR_EACH_ITEM(item, type)
            list_item(&(listing){help, lines, seen}, item);
    }
    g_string_append_printf(text, "%s%s %s%s\n%s", text->len ? "\n" : "", kind_name(kind), type->name, help->str,
                           lines->str);
    if (kind != VSP_KIND_FACTORY && kind != VSP_KIND_PROVIDER && kind != VSP_KIND_PREDICATE && type->extensions)
        g_string_append_printf(text, "    %-9s %s\n", "files", type->extensions);
}

/* Tells of the types of modules that aren't loaded, and adds them to the names. */
static void list_module_types(GString *text, GPtrArray *names)
{
    const module_type *type;

    for (size_t i = 0; (type = module_type_at(i)); i++) {
        g_autofree char *path = module_path(type);
        if (g_ptr_array_find_with_equal_func(names, type->name, g_str_equal, NULL))
            continue;
        g_ptr_array_add(names, (char *)type->name);
        g_string_append_printf(text, "\n%s %s: %s\n    %-9s %s\n    %-9s %s, ",
                               type->is_factory ? "factory" : "source and sink", type->name, type->files, "files",
                               type->extensions, "module", type->module);
        if (g_file_test(path, G_FILE_TEST_EXISTS))
            g_string_append_printf(text, "which loads on use. `vesper list %s` shows the keys\n", type->name);
        else
            g_string_append(text, "which isn't installed. `./quickstart extras` builds it\n");
    }
}

char *vsp_describe_types(const char *name, vsp_error **error)
{
    g_autoptr(GPtrArray) names = g_ptr_array_new();
    g_autoptr(GString) text = g_string_new(NULL), modules = g_string_new(NULL);
    g_autoptr(vsp_error) missing = NULL;

    registry_load_installed();
    for (size_t i = 0; name && module_type_at(i); i++) {
        if (g_str_equal(name, module_type_at(i)->name))
            plugin_load_module(module_type_at(i), &missing);
    }
    for (vsp_kind kind = VSP_KIND_FACTORY; kind <= VSP_KIND_PREDICATE; kind++) {
        g_autoptr(GPtrArray) types = registry_list(kind);
        for (guint i = 0; i < types->len; i++) {
            const descriptor *type = types->pdata[i];
            g_ptr_array_add(names, (char *)type->name);
            if (!name || g_str_equal(name, type->name))
                list_type(text, kind, type);
        }
    }
    list_module_types(name ? modules : text, names);
    if (text->len)
        return g_string_free(g_steal_pointer(&text), false);

    g_autofree char *hint = suggest(name, names, NULL);
    if (missing)
        error_copy(error, missing);
    vsp_error_set(error, VSP_ERROR_USAGE, "there is no type \"%s\".%s", name, hint);
    return NULL;
}
