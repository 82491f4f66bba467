#include "job/factory_type.h"

const char *type_needs_events(const vsp_factory_type *type)
{
    static const struct {
        uint32_t flag;
        const char *word;
    } flags[] = {{VSP_ITEM_IS_UNFOLD, "UNFOLD"},
                 {VSP_ITEM_IS_FOLD, "FOLD"},
                 {VSP_ITEM_IS_PARENT, "PARENT"},
                 {VSP_ITEM_IS_COLUMN, "COLUMN"},
                 {VSP_ITEM_IS_RANDOM, "RANDOM"}};
    const char *word = NULL;

    FOR_EACH_ITEM(item, type) {
        for (size_t i = 0; i < G_N_ELEMENTS(flags); i++)
            word = item->flags & flags[i].flag ? flags[i].word : word;
        if (item->kind == VSP_ITEM_BEGIN_CALL || item->kind == VSP_ITEM_END_CALL)
            return "a begin or end call";
        if (item->kind == VSP_ITEM_PREPARE || item->kind == VSP_ITEM_FINISH)
            return "a companion";
        if (item->kind == VSP_ITEM_TAILOR)
            return "a TAILOR";
        if (word)
            break;
    }
    return word;
}

bool type_folds(const vsp_factory_type *type)
{
    FOR_EACH_ITEM(item, type) {
        if (item->flags & VSP_ITEM_IS_FOLD)
            return true;
    }
    return false;
}

bool type_refuse(const vsp_factory_type *type, const section *from, vsp_error **error, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    g_autofree char *message = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    return section_refuse(from, "type", error, "type \"%s\" (%s): %s", type->name, type->file, message);
}

const char *level_word(vsp_level level)
{
    static const char *const words[] = {"event", "block", "run", "job"};

    return words[level];
}
