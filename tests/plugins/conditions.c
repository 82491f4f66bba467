/* Readers of conditions, derived conditions and a provider. */
#include <vesper.h>

VSP_TABLE(value, (int64_t, value));
VSP_TABLE(field, (float, bz));
VSP_TABLE(position, (float, at, 3));
VSP_TABLE(sample, (float, bz));

VSP_KERNEL(look_up, CONDITION(value, wanted), OUT_EVENT(value, seen))
{
    VSP_FOR_EVENTS(e)
        seen.value[e] = wanted.value[wanted.rows - 1];
}

VSP_KERNEL(combine, CONDITION(value, left), CONDITION(value, right), OUT_LIKE(value, combined, left))
{
    VSP_FOR_ROWS(i, left) {
        if (right.value[0] < 0)
            vsp_fail(0, "it can't be negative.");
        combined.value[i] = (31 * left.value[i] + right.value[0]) % 1000003;
    }
}

VSP_HOST_FACTORY(combine_on_host, CONDITION(value, left), CONDITION(value, right), EMIT(value, combined))
{
    VSP_EMIT(row, combined);
    combined.value[row] = (31 * left.value[0] + right.value[0]) % 1000003;
}

/* Trilinear, at positions that count in cells. */
VSP_KERNEL(interpolate, IN(position, positions), CONDITION(field, field), OUT_LIKE(sample, samples, positions))
{
    VSP_FOR_ROWS(i, positions) {
        samples.bz[i] = 0;
        for (uint32_t corner = 0; corner < 8; corner++) {
            uint32_t cell = 0;
            float weight = 1;
            for (uint32_t axis = 0; axis < vsp_rank(field); axis++) {
                float below = floorf(positions.at[i][axis]), part = positions.at[i][axis] - below;
                cell = cell * vsp_shape(field, axis) + (uint32_t)below + (corner >> axis & 1);
                weight *= corner >> axis & 1 ? part : 1 - part;
            }
            samples.bz[i] += weight * field.bz[cell];
        }
    }
}

#ifndef VSP_DEVICE
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

typedef struct {
    int64_t value;
} thing;

static thing *new_thing(int64_t value)
{
    thing *made = malloc(sizeof *made);

    if (made)
        made->value = value;
    return made;
}

static void destroy_thing(void *object)
{
    printf("destroyed %d\n", (int)((thing *)object)->value);
    free(object);
}

VSP_HOST_FACTORY(make_thing, CONDITION(value, wanted), OUT_OBJECT(thing, made, destroy_thing))
{
    *made = new_thing(-wanted.value[0]);
}

VSP_HOST_FACTORY(look_up_thing, CONDITION_OBJECT(thing, wanted), OUT_EVENT(value, seen))
{
    seen.value[0] = wanted->value;
}

/* Ends only once another call is under way with another payload. */
VSP_HOST_FACTORY(meet, CONDITION(value, wanted), OUT_EVENT(value, seen))
{
    static _Atomic int64_t waiting[2];
    int side = wanted.value[0] % 2 != 0;

    waiting[side] = wanted.value[0];
    for (int tries = 0; !waiting[!side] && tries < 120000; tries++)
        usleep(1000);
    if (!waiting[!side])
        vsp_fail_here("nobody came.");
    seen.value[0] = waiting[!side];
}

/* A new payload every `period` ns, whose value is its number. */
typedef struct {
    int64_t period, rows;
} formula;

static const vsp_item formula_items[] = VSP_ITEMS(PARAM(int64_t, period, 10), PARAM(uint32_t, rows, 1));

static void *open_formula(const vsp_params *params, __attribute__((unused)) const char *name,
                          __attribute__((unused)) vsp_error **error)
{
    formula *self = malloc(sizeof *self);

    if (self)
        *self = (formula){vsp_param_integer(params, "period"), vsp_param_integer(params, "rows")};
    return self;
}

static bool find_formula(void *state, const vsp_event_id *event, vsp_answer *answer,
                         __attribute__((unused)) vsp_error **error)
{
    int64_t period = ((formula *)state)->period, number = event->time / period;
    char key[24];

    snprintf(key, sizeof key, "%lld", (long long)number);
    vsp_answer_found(
        answer,
        (vsp_interval){VSP_AXIS_TIME, VSP_TIME_POSITION(number * period), VSP_TIME_POSITION((number + 1) * period - 1)},
        key);
    return true;
}

static bool load_formula(void *state, const char *key, vsp_payload *payload, vsp_error **error)
{
    int64_t number = strtoll(key, NULL, 10), rows = ((formula *)state)->rows;
    vsp_table *table = vsp_payload_table(payload, 0);
    void *column;

    if (!table)
        return vsp_payload_set_object(payload, "thing", new_thing(number), destroy_thing, sizeof(thing), error);
    if (!vsp_table_append(table, (size_t)rows, &column, error))
        return false;
    for (int64_t i = 0; i < rows; i++)
        ((int64_t *)column)[i] = number;
    return true;
}

static const vsp_provider_type provider = {sizeof provider, "formula",    formula_items, open_formula,
                                           find_formula,    load_formula, free};
VSP_REGISTER(VSP_KIND_PROVIDER, provider);
#endif
