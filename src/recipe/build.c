#include "recipe/build.h"

#include "recipe/builder.h"
#include "recipe/size.h"
#include "recipe/source/plain_adds.h"

static bool is_read(const table_binding *binding)
{
    return binding->item->kind == VSP_ITEM_INPUT || binding->item->kind == VSP_ITEM_CONDITION;
}

/* One of the task's tables, which takes the name. */
static recipe_table given_table(const builder *self, char *name, int port)
{
    return (recipe_table){name, self->request->ports[port], port, .like = NO_TABLE, .over = NO_TABLE};
}

static int add_shaped(builder *self, recipe_table table)
{
    int index = recipe_add_table(self->recipe, table);

    recipe_add_step(self->recipe, (recipe_step){STEP_SHAPE, .table = index});
    return index;
}

static void add_converted(builder *self, const table_binding *one)
{
    const char *name = one->item->name;
    int from = recipe_add_table(self->recipe, given_table(self, g_strconcat(name, ".given", NULL), (int)one->port));
    const column_pick *first = one->picks ? AT(one->picks, column_pick, 0) : &(column_pick){0, 0, 1};
    const column_pick *end = first + (one->picks ? one->picks->len : 1);
    recipe_table made = {g_strdup(name), one->layout, NO_PORT, .made = true, .like = from, .over = NO_TABLE};

    for (const column_pick *pick = first; pick < end; pick++)
        made.scale += pick->count;

    library_step step = {from, add_shaped(self, made), NO_TABLE, .categories = one->categories};
    for (const column_pick *pick = first; pick < end; step.place += pick++->count) {
        step.from_column = pick->column;
        step.element = pick->element;
        step.elements = pick->count;
        recipe_add_step(self->recipe, (recipe_step){STEP_CONVERT, .library = step});
    }
}

static void add_input(builder *self, const table_binding *one)
{
    const vsp_item *item = one->item;
    /* A derived condition is made as one event, so its inputs are tables like any other. */
    recipe_table table = {.layout = one->layout,
                          .port = NO_PORT,
                          .like = NO_TABLE,
                          .over = NO_TABLE,
                          .above = item->flags & VSP_ITEM_IS_PARENT,
                          .keyed = item->flags & VSP_ITEM_IS_RANDOM,
                          .whole = item->kind == VSP_ITEM_CONDITION && !self->request->derives_condition};

    for (unsigned k = 0; k < one->count; k++) {
        table.name = item->flags & VSP_ITEM_IS_LIST ? g_strdup_printf("%s[%u]", item->name, k) : g_strdup(item->name);
        table.port = (int)(one->port + k);
        table.layout = self->request->ports[table.port];
        recipe_add_table(self->recipe, table);
    }
    if (!one->count && !(item->flags & VSP_ITEM_IS_LIST)) {
        table.name = g_strdup(item->name);
        table.made = table.absent = true;
        add_shaped(self, table);
    }
}

/* Adds the tables that are the same whichever code the recipe runs. */
static void add_common_tables(builder *self)
{
    const recipe_request *request = self->request;

    if (request->map_port != NO_PORT)
        self->recipe->map = recipe_add_table(self->recipe, given_table(self, g_strdup("."), request->map_port));
    for (size_t i = 0; i < request->binding_count; i++) {
        const table_binding *one = &request->bindings[i];
        if (one->item->flags & VSP_ITEM_IS_COLUMN && one->count)
            add_converted(self, one);
        else if (is_read(one))
            add_input(self, one);
    }
    if (request->guard_port != NO_PORT) {
        recipe_table guard = given_table(self, g_strdup(".ok"), request->guard_port);
        guard.made = true;
        add_shaped(self, guard);
    }
}

static recipe_table made_table(const table_binding *declared)
{
    return (recipe_table){g_strdup(declared->item->name),
                          declared->layout,
                          declared->count ? (int)declared->port : NO_PORT,
                          .made = true,
                          .like = NO_TABLE,
                          .over = NO_TABLE};
}

static bool add_sized(builder *self, const vsp_item *item)
{
    const char *text = item->flags & VSP_ITEM_IS_OBJECT ? "0" : item->detail;
    size_form form;
    const char *problem = size_parse(text, self->recipe, &form);
    bool folds = item->flags & VSP_ITEM_IS_FOLD;

    if (!problem && form.scale && (folds || TABLE_OF(self->recipe, form.table)->above))
        problem = folds ? "names a table, which that of a fold can't" : "names a table of the level above";
    if (problem)
        return builder_refuse(self, "the size of \"%s\", %s, %s.", item->name, text, problem);
    if (form.scale && builder_find_filled(self, TABLE_OF(self->recipe, form.table)->name) == NO_TABLE)
        return false;

    recipe_table table = made_table(builder_binding(self, item->name));
    table.like = form.scale ? form.table : NO_TABLE;
    table.scale = (uint32_t)form.scale;
    table.extra = (uint32_t)form.extra;
    table.whole = folds;

    int index = add_shaped(self, table);
    if (folds)
        recipe_add_step(self->recipe, (recipe_step){STEP_ZERO, .table = index});
    return true;
}

static bool set_loop(builder *self, const vsp_item *item, int index)
{
    int over = NO_TABLE;

    if (!g_str_equal(item->detail, "events") && (over = builder_find_filled(self, item->detail)) == NO_TABLE)
        return false;
    if (over != NO_TABLE && !recipe_table_has_events(TABLE_OF(self->recipe, over)))
        return builder_refuse(self, "\"%s\" is emitted over \"%s\", whose rows aren't those of its events.", item->name,
                              item->detail);
    TABLE_OF(self->recipe, index)->over = over;
    return true;
}

/* Brings a table that the item makes into the recipe. */
static bool add_made(builder *self, const vsp_item *item)
{
    if (item->kind != VSP_ITEM_SIZED && item->kind != VSP_ITEM_EMITTED)
        return true;
    if (item->flags & VSP_ITEM_IS_FOLD && recipe_find(self->recipe, item->name) != NO_TABLE)
        return true;
    if (self->repeating)
        return builder_refuse(self, "a repeated step makes \"%s\". Make it earlier, and UPDATE it.", item->name);
    if (recipe_find(self->recipe, item->name) != NO_TABLE)
        return builder_refuse(self, "\"%s\" is made twice. Later steps take it as IN or UPDATE.", item->name);
    if (item->kind == VSP_ITEM_SIZED)
        return add_sized(self, item);
    recipe_add_table(self->recipe, made_table(builder_binding(self, item->name)));
    g_ptr_array_add(self->unfilled, (void *)item->name);
    return true;
}

static bool find_tables(builder *self, const vsp_step *code, argument *given)
{
    const vsp_item *item = given->item;
    bool is_per_event = code && code->kind == VSP_STEP_PER_EVENT;
    g_autofree char *first = g_strconcat(item->name, "[0]", NULL);

    if (item->kind == VSP_ITEM_INPUT && item->flags & VSP_ITEM_IS_OBJECT && !is_per_event)
        return builder_refuse(self, "only a VSP_HOST_FACTORY can read the object \"%s\".", item->name);
    given->count = item->flags & VSP_ITEM_IS_LIST ? builder_binding(self, item->name)->count : 1;
    if (item->flags & VSP_ITEM_IS_LIST) {
        given->table = recipe_find(self->recipe, first);
        return true;
    }
    if (item->kind != VSP_ITEM_EMITTED)
        return (given->table = builder_find_filled(self, item->name)) != NO_TABLE;
    given->table = recipe_find(self->recipe, item->name);
    return is_per_event || set_loop(self, item, given->table);
}

static void clear_argument(void *data)
{
    g_free(((argument *)data)->before);
}

/* Binds the items up to that kind. `code` is NULL for a codelet. Returns NULL if one can't be bound. */
static GArray *bind_arguments(builder *self, const vsp_step *code, const vsp_item *items, vsp_item_kind last)
{
    g_autoptr(GArray) arguments = g_array_new(false, false, sizeof(argument));

    g_array_set_clear_func(arguments, clear_argument);
    for (const vsp_item *item = items; item->kind; item++) {
        argument given = {item};
        if (item->kind > last)
            continue;
        if (item->kind == VSP_ITEM_PARAM)
            given.param = params_find(self->recipe->params, item->name);
        if (item->kind <= VSP_ITEM_UPDATE && !find_tables(self, code, &given))
            return NULL;

        uint32_t columns = item->schema ? item->schema->count : 0;
        given.before = g_new(uint32_t, (size_t)given.count * columns + 1);
        for (uint32_t k = 0; k < given.count; k++) {
            const layout *actual = TABLE_OF(self->recipe, given.table + (int)k)->layout;
            for (uint32_t i = 0; i < columns; i++) {
                /* A column that the set-up has dropped is never touched, so it may point anywhere. */
                int found = layout_find(actual, item->schema->columns[i].name);
                given.before[k * columns + i] = found < 0 ? 0 : actual->before[found];
            }
        }
        g_array_append_val(arguments, given);
    }
    return g_steal_pointer(&arguments);
}

static bool add_call(builder *self, const vsp_step *code)
{
    recipe_step step = {STEP_CALL, self->repeating ? REPEATS : 0, .call = {code}};

    for (const vsp_item *item = code->items; item->kind; item++) {
        if (item->kind > VSP_ITEM_SETUP && item->kind < VSP_ITEM_CPU)
            return builder_refuse(self, "steps, repeats and the library go in a VSP_FACTORY, not in \"%s\".",
                                  code->name);
        if (!add_made(self, item))
            return false;
    }
    step.call.arguments = bind_arguments(self, code, code->items, VSP_ITEM_LOCAL);
    if (!step.call.arguments)
        return false;
    for (const vsp_item *item = code->items; item->kind; item++) {
        step.call.together |= item->kind == VSP_ITEM_TEAM || item->kind == VSP_ITEM_LOCAL;
        step.call.team = item->kind == VSP_ITEM_TEAM ? item->count : step.call.team;
        if (item->kind == VSP_ITEM_EMITTED)
            builder_fill(self, item->name);
    }
    if (code->kind != VSP_STEP_PORTABLE)
        step.call.plain_terms = plain_adds_find_terms(self->recipe->type, code);
    else if (self->request->has_device_only_code)
        step.effects |= MAY_FAIL;
    recipe_add_step(self->recipe, step);
    return true;
}

static bool add_repeat(builder *self, const vsp_item *item)
{
    size_form form;
    const char *problem = size_parse(item->detail, self->recipe, &form);
    uint32_t length = 0;

    if (problem || form.scale)
        return builder_refuse(self, "the limit %s %s.", item->detail, problem ? problem : "names a table");
    while (item[length + 1].kind == VSP_ITEM_STEP)
        length++;
    recipe_add_step(self->recipe, (recipe_step){STEP_REPEAT, .repeat = {(uint32_t)form.extra, length}});
    return true;
}

static bool add_steps(builder *self)
{
    for (const vsp_item *item = self->recipe->type->items; item->kind; item++) {
        if (item->kind == VSP_ITEM_REPEAT || item->kind == VSP_ITEM_END_REPEAT)
            self->repeating = item->kind == VSP_ITEM_REPEAT;
        if (!add_made(self, item) || (item->kind == VSP_ITEM_STEP && !add_call(self, item->step)) ||
            (item->kind == VSP_ITEM_REPEAT && !add_repeat(self, item)) ||
            (item->kind == VSP_ITEM_LIBRARY && !builder_add_library(self, item)))
            return false;
    }
    return true;
}

/* Whether the type's scratch belongs to its steps, so that native code has no use for it. */
static bool runs_steps(const vsp_factory_type *type)
{
    bool found = false;

    for (const vsp_item *item = type->items; item->kind; item++) {
        if (item->kind == VSP_ITEM_CODELET)
            return false;
        found |= item->kind == VSP_ITEM_STEP || item->kind == VSP_ITEM_LIBRARY;
    }
    return found;
}

/* An output whose size follows from the inputs gets its offsets. The function writes those of the others. */
static bool add_native(builder *self, const vsp_item *item)
{
    for (size_t i = 0; i < self->request->binding_count; i++) {
        const table_binding *one = &self->request->bindings[i];
        size_form form = {NO_TABLE, 0, 0};
        if (is_read(one) || (one->item->flags & VSP_ITEM_IS_SCRATCH && runs_steps(self->recipe->type)))
            continue;
        if (one->item->kind == VSP_ITEM_SIZED && !size_parse(one->item->detail, self->recipe, &form) &&
            (!form.scale || !TABLE_OF(self->recipe, form.table)->made)) {
            if (!add_sized(self, one->item))
                return false;
            continue;
        }

        recipe_table table = made_table(one);
        table.over = one->item->kind == VSP_ITEM_EMITTED ? recipe_find(self->recipe, one->item->detail) : NO_TABLE;
        recipe_add_table(self->recipe, table);
    }
    recipe_add_step(self->recipe, (recipe_step){STEP_NATIVE, .native = (vsp_native_function)item->function});
    return true;
}

static bool check_modes(builder *self, const struct starpu_codelet *codelet, const GArray *arguments)
{
    int count = 0;

    for (guint i = 0; i < arguments->len; i++) {
        const vsp_item *item = ARGUMENT_OF(arguments, i)->item;
        for (uint32_t k = 0; item->schema && k < item->schema->count; k++, count++) {
            bool known = count < codelet->nbuffers && (codelet->dyn_modes || count < STARPU_NMAXBUFS);
            if (known && item->kind != VSP_ITEM_SIZED && STARPU_CODELET_GET_MODE(codelet, count) & STARPU_W)
                return builder_refuse(self, "its codelet writes buffer %d, which is the input %s.%s.", count,
                                      item->name, item->schema->columns[k].name);
        }
    }
    return codelet->nbuffers == STARPU_VARIABLE_NBUFFERS || codelet->nbuffers == count ||
           builder_refuse(self, "its codelet has %d buffers, and its tables %d columns.", codelet->nbuffers, count);
}

static bool add_codelet(builder *self, const vsp_item *adopted)
{
    const vsp_item *items = self->recipe->type->items;

    for (const vsp_item *item = items; item->kind; item++) {
        if (item->kind == VSP_ITEM_EMITTED || item->kind == VSP_ITEM_STEP || item->kind == VSP_ITEM_LIBRARY ||
            item->flags & VSP_ITEM_IS_OBJECT || (item->schema && item->flags & VSP_ITEM_IS_LIST))
            return builder_refuse(self,
                                  "a StarPU codelet goes with no steps, emitted tables, lists of inputs or objects.");
        if (!add_made(self, item))
            return false;
    }

    codelet_step codelet = {(const struct starpu_codelet *)adopted->function,
                            bind_arguments(self, NULL, items, VSP_ITEM_PARAM)};
    if (!codelet.arguments)
        return false;
    recipe_add_step(self->recipe, (recipe_step){STEP_CODELET, .codelet = codelet});
    return check_modes(self, codelet.code, codelet.arguments);
}

static bool check_complete(builder *self)
{
    for (size_t i = 0; i < self->request->binding_count; i++) {
        const table_binding *one = &self->request->bindings[i];
        if (one->is_output && recipe_find(self->recipe, one->item->name) == NO_TABLE)
            g_ptr_array_add(self->unfilled, (void *)one->item->name);
    }
    return !self->unfilled->len || builder_refuse(self, "nothing makes \"%s\" on one of its back ends.",
                                                  (const char *)self->unfilled->pdata[0]);
}

/* The first eight bytes of the SHA-256 of "SEED:NAME", as two big-endian words. */
static void make_key(const recipe_request *of, uint32_t key[2])
{
    g_autofree char *text = g_strdup_printf("%" G_GUINT64_FORMAT ":%s", of->seed, of->name);
    g_autofree char *hash = g_compute_checksum_for_string(G_CHECKSUM_SHA256, text, -1);

    hash[16] = 0;
    uint64_t bits = g_ascii_strtoull(hash, NULL, 16);
    key[0] = (uint32_t)(bits >> 32);
    key[1] = (uint32_t)bits;
}

recipe *recipe_build(const recipe_request *request, const vsp_item *code, vsp_error **error)
{
    g_autoptr(GPtrArray) unfilled = g_ptr_array_new();
    g_autoptr(recipe) made = recipe_new(request->type, request->params);
    builder self = {request, made, unfilled, false, error};

    made->state = request->state;
    made->checked = request->checked;
    made->tolerant = request->guard_port != NO_PORT;
    make_key(request, made->key);
    add_common_tables(&self);

    bool added = !code                           ? add_steps(&self)
                 : code->kind == VSP_ITEM_CPU    ? add_call(&self, code->step)
                 : code->kind == VSP_ITEM_NATIVE ? add_native(&self, code)
                                                 : add_codelet(&self, code);
    return added && check_complete(&self) ? g_steal_pointer(&made) : NULL;
}
