/* Choosing which of a factory's code each kind of device runs, and having its recipes built. */
#include "plan/factory.h"

#include "backend/backend.h"
#include "recipe/build.h"
#include "recipe/source/check.h"

/* What a type has to offer each back end. */
typedef struct {
    bool has_steps, has_kernel, has_host_step, has_host_data;
    const vsp_item *natives[KIND_COUNT], *codelet;
} survey;

static void look_at(survey *self, const vsp_item *item)
{
    device_kind kind;

    self->has_steps |= item->kind == VSP_ITEM_STEP || item->kind == VSP_ITEM_LIBRARY;
    self->has_kernel |= item->kind == VSP_ITEM_STEP && item->step->kind == VSP_STEP_PORTABLE;
    self->has_host_step |= item->kind == VSP_ITEM_STEP && item->step->kind != VSP_STEP_PORTABLE;
    self->has_host_data |= item->flags & VSP_ITEM_IS_OBJECT || item->kind == VSP_ITEM_STATE ||
                           (item->schema && schema_has_text(item->schema));
    if (item->kind == VSP_ITEM_CODELET)
        self->codelet = item;
    if (item->kind == VSP_ITEM_CPU)
        self->natives[KIND_CPU] = item;
    if (item->kind == VSP_ITEM_NATIVE && device_kind_find(item->name, &kind, NULL))
        self->natives[kind] = item;
}

static table_binding *list_bindings(const declared_factory *of)
{
    table_binding *bindings = g_new(table_binding, of->declarations->len + 1);

    for (guint i = 0; i < of->declarations->len; i++) {
        const declaration *one = DECLARATION(of, i);
        bindings[i] = (table_binding){one->item,
                                      one->layout,
                                      one->port,
                                      one->count,
                                      one->picks,
                                      (const char *const *)one->categories,
                                      declaration_is_output(one)};
    }
    return bindings;
}

/* Wiring needs the rows of each fold, which the recipe has worked out from its declared size. */
static void note_fold_rows(const declared_factory *of, const recipe *made)
{
    for (guint i = 0; i < of->declarations->len; i++) {
        declaration *one = DECLARATION(of, i);
        int table = one->item->flags & VSP_ITEM_IS_FOLD ? recipe_find(made, one->item->name) : NO_TABLE;
        if (table != NO_TABLE && TABLE_OF(made, table)->shaped)
            one->rows = TABLE_OF(made, table)->extra;
    }
}

/* `code` is as for recipe_build(). */
static recipe *build_for(const factory *self, const source_facts *source, const vsp_item *code, vsp_error **error)
{
    const declared_factory *declared = self->declared;
    g_autofree table_binding *bindings = list_bindings(declared);
    g_autofree const layout **ports = g_new(const layout *, self->ports->len + 1);
    g_autoptr(vsp_error) problem = NULL;

    for (guint i = 0; i < self->ports->len; i++)
        ports[i] = PORT(self, i)->layout;

    recipe_request request = {.type = declared->type,
                              .params = declared->params,
                              .state = self->state,
                              .name = nominal_name(self->name),
                              .seed = self->seed,
                              .bindings = bindings,
                              .binding_count = declared->declarations->len,
                              .ports = ports,
                              .map_port = self->map_port,
                              .guard_port = self->guard ? (int)self->ports->len - 1 : NO_PORT,
                              .checked = self->checked,
                              .derives_condition = self->condition != NULL,
                              .has_device_only_code = source->has_device_only_code};
    recipe *made = recipe_build(&request, code, &problem);
    if (made)
        note_fold_rows(declared, made);
    else
        factory_refuse(self, error, "%s", vsp_error_message(problem));
    return made;
}

/* The code of its own that the type has for that kind of device, in place of its steps, or NULL. */
static const vsp_item *own_code(const survey *has, device_kind kind)
{
    if (kind != KIND_CPU && has->has_host_data)
        return NULL;
    if (has->natives[kind] || !has->codelet || !backends[kind])
        return has->natives[kind];
    return backends[kind]->function_of((const struct starpu_codelet *)has->codelet->function) ? has->codelet : NULL;
}

bool factory_write_recipes(factory *self, vsp_error **error)
{
    survey has = {0};
    source_facts source = {0};

    FOR_EACH_ITEM(item, self->declared->type)
        look_at(&has, item);
    for (guint i = 0; i < self->declared->declarations->len; i++)
        has.has_host_data |= DECLARATION(self->declared, i)->categories != NULL;
    if (has.has_kernel && !source_check(self->declared->type, &source, error))
        return false;
    if (source.nests_loops)
        self->host_only = "a kernel of its file has one parallel loop within another, in place of VSP_FOR_RANGE";
    if (has.has_host_step || has.has_host_data)
        self->host_only = has.has_host_step ? "it is host code" : "it uses text, a host object or STATE";

    /* The steps are checked even if every kind of device has code of its own. */
    recipe *portable = NULL;
    if (has.has_steps && !has.codelet && !(portable = build_for(self, &source, NULL, error)))
        return false;

    bool built = true, is_used = false;
    for (device_kind kind = KIND_CPU; kind < KIND_COUNT && built; kind++) {
        if (own_code(&has, kind)) {
            built = (self->recipes[kind] = build_for(self, &source, own_code(&has, kind), error)) != NULL;
        } else if (kind == KIND_CPU || !self->host_only) {
            self->recipes[kind] = portable;
            is_used = true;
        }
    }
    if (!is_used)
        recipe_free(portable);
    return built;
}
