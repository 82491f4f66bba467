#include "backend/device_recipe.h"

#include "backend/generate.h"

enum {
    FIRST_ROUNDS = 16
};

device_recipe *device_recipe_new(const recipe *steps)
{
    device_recipe *self = g_new0(device_recipe, 1);

    self->recipe = steps;
    self->list = translate_recipe(steps);
    self->rounds = FIRST_ROUNDS;
    self->yields = g_malloc_n(steps->tables->len + 1, sizeof *self->yields);
    self->learned = g_malloc0_n(steps->tables->len + 1, sizeof *self->learned);
    for (guint i = 0; i < steps->tables->len; i++)
        self->yields[i] = 1;
    return self;
}

void device_recipe_free(device_recipe *self)
{
    if (!self)
        return;
    launch_list_free(self->list);
    g_free((void *)self->yields);
    g_free((void *)self->learned);
    g_free(self);
}

bool device_recipe_compile(device_recipe *self, device *on, vsp_error **error)
{
    g_autofree char *library = generate_library(on->has_double, on->team);

    self->library[on->index] = program_get(on, library, error);
    if (!self->library[on->index] || !recipe_has_calls(self->recipe))
        return self->library[on->index] != NULL;

    g_autofree char *source = generate_factory(self->recipe, on->has_double);
    self->kernels[on->index] = program_get(on, source, error);
    return self->kernels[on->index] != NULL;
}

bool device_recipe_is_cached(const device_recipe *self, const device *on)
{
    g_autofree char *library = generate_library(on->has_double, on->team);
    g_autofree char *source = recipe_has_calls(self->recipe) ? generate_factory(self->recipe, on->has_double) : NULL;

    return program_is_cached(on, library) && (!source || program_is_cached(on, source));
}
