/* What must hold for the plan of any job, tried on random graphs. Each graph has a model that knows nothing of plans.
 */
#include "plan/round.h"
#include "support/test.h"
#include "unit/planning.h"

enum {
    GRAPHS = 1000,
    MOST_NODES = 14
};

typedef enum {
    ADD,
    WIDEN,
    ADD_ON_HOST,
    FILTER,
    FOLD,
    NODE_TYPES
} node_type;

/* Node i is the factory "fI", and reads only earlier ones. */
typedef struct {
    node_type type;
    uint32_t inputs; /* a bit for each node. With none it reads the source */
    int
        requires;   /* a filter, or -1 */
    device_set pin; /* or 0 */
    bool serial, tolerant;
} node;

typedef struct {
    node nodes[MOST_NODES];
    int count;
    uint32_t written; /* a bit for each node that has a sink */
    device_set working, preferred;
    bool fuses;
} graph;

static bool one_in(int count)
{
    return !g_test_rand_int_range(0, count);
}

static device_set able_devices(const graph *self, const node *one)
{
    device_set has_code = one->type == ADD_ON_HOST ? ON_CPU : one->type == WIDEN ? ON_CPU | ON_CUDA : ON_ALL;

    return self->working & has_code & (one->pin ? one->pin : ON_ALL);
}

static device_set random_kind(void)
{
    return (const device_set[]){ON_CPU, ON_OPENCL, ON_CUDA, ON_CUDA_1}[g_test_rand_int_range(0, 4)];
}

static const char *device_word(device_set devices)
{
    return devices == ON_CPU ? "cpu" : devices == ON_OPENCL ? "opencl" : devices == ON_CUDA ? "cuda" : "cuda1";
}

static void add_random_node(graph *self)
{
    node *one = &self->nodes[self->count];

    *one = (node){one_in(2) ? ADD : (node_type)g_test_rand_int_range(0, NODE_TYPES), .requires = -1};
    /* Mostly the latest table, since chains are what gets fused. */
    for (int i = self->count; i--;) {
        const bool has_room = !one->inputs || one->type < FILTER;
        if (self->nodes[i].type < FILTER && has_room && (one->inputs ? one_in(8) : !one_in(4)))
            one->inputs |= 1U << i;
        if (self->nodes[i].type == FILTER && one_in(5))
        one->
            requires
        = i;
    }
    one->pin = one_in(5) ? random_kind() : 0;
    one->pin = able_devices(self, one) ? one->pin : 0;
    one->serial = one_in(12);
    one->tolerant = one_in(12);
    /* A filter that nothing names would be refused. */
    if (one->type >= FILTER || one_in(5))
        self->written |= 1U << self->count;
    self->count++;
}

static graph random_graph(void)
{
    graph self = {.working = one_in(3) ? ON_CPU : ON_CPU | (device_set)g_test_rand_int_range(0, ON_ALL + 1),
                  .fuses = !one_in(8)};

    self.preferred = one_in(4) ? 0 : random_kind();
    self.preferred = self.preferred & self.working ? self.preferred : 0;
    for (int count = g_test_rand_int_range(1, MOST_NODES + 1); self.count < count;)
        add_random_node(&self);
    self.written |= 1U << g_test_rand_int_range(self.count / 2, self.count);
    return self;
}

static void write_node(GString *text, const node *one, int index)
{
    static const char *const types[] = {"add", "widen", "add_on_host", "positive", "total"};

    g_string_append_printf(text, "[factory f%d]\ntype = %s\nin.terms = %s", index, types[one->type],
                           one->inputs ? "" : "raw");
    for (uint32_t rest = one->inputs; rest; rest &= rest - 1)
        g_string_append_printf(text, "f%d%s", __builtin_ctz(rest), rest & (rest - 1) ? "; " : "");
    if (one->requires >= 0)
        g_string_append_printf(text, "\nrequire = f%d", one->requires);
    if (one->pin)
        g_string_append_printf(text, "\non = %s", device_word(one->pin));
    g_string_append_printf(text, "%s%s\n", one->serial ? "\nserial = true" : "",
                           one->tolerant ? "\non_error = skip" : "");
}

/* The factories' sections come in a random order. */
static char *write_job(const graph *self)
{
    GString *text = g_string_new(NULL);

    g_string_append_printf(text, "[job]\nfuse = %s\n", self->fuses ? "true" : "false");
    if (self->preferred)
        g_string_append_printf(text, "on = %s\n", device_word(self->preferred));
    for (uint32_t left = (1U << self->count) - 1; left;) {
        int i = g_test_rand_int_range(0, self->count);
        if (left >> i & 1)
            write_node(text, &self->nodes[i], i);
        left &= ~(1U << i);
    }
    for (int i = 0; i < self->count; i++) {
        if (self->written >> i & 1)
            g_string_append_printf(text, "[sink s%d]\ntype = nowhere\ntables = f%d\n", i, i);
    }
    return g_string_free(text, false);
}

static uint32_t needed_nodes(const graph *self)
{
    uint32_t needed = self->written;

    for (int i = self->count; i--;) {
        if (needed >> i & 1)
            needed |= self->nodes[i].inputs | (self->nodes[i].requires < 0 ? 0 : 1U << self->nodes[i].requires);
    }
    return needed;
}

static const factory *factory_of_node(const planning *made, int index)
{
    g_autofree char *name = g_strdup_printf("f%d", index);

    return planned_factory(made, name);
}

static void for_random_plans(void (*check)(const graph *model, const planning *made))
{
    for (int i = 0; i < GRAPHS; i++) {
        const graph model = random_graph();
        g_autofree char *text = write_job(&model);
        g_autoptr(planning) made = plan_text(text, model.working);
        g_test_message("%s", text);
        check(&model, made);
    }
}

static void check_order(const graph *model, const planning *made)
{
    for (int i = 0; i < model->count; i++) {
        const factory *one = factory_of_node(made, i);
        g_assert_cmpint(one != NULL, ==, needed_nodes(model) >> i & 1);
        for (uint32_t rest = one ? model->nodes[i].inputs : 0; rest; rest &= rest - 1)
            g_assert_cmpuint(factory_of_node(made, __builtin_ctz(rest))->index, <, one->index);
        if (one && model->nodes[i].requires >= 0)
            g_assert_cmpuint(factory_of_node(made, model->nodes[i].requires)->index, <, one->index);
    }
    for (guint i = 0; i < made->plan->order->len; i++) {
        const factory *one = FACTORY(made->plan, i);
        g_assert_cmpuint(one->index, ==, i);
        for (unsigned k = 0; k < one->inputs; k++)
            g_assert_true(!PORT(one, k)->producer || PORT(one, k)->producer->index < i);
    }
}

TEST("/plan/just-the-needed-factories-run-each-after-its-inputs")
{
    for_random_plans(check_order);
}

static void check_inputs(const graph *model, const planning *made)
{
    for (int i = 0; i < model->count; i++) {
        const factory *one = factory_of_node(made, i);
        uint32_t rest = model->nodes[i].inputs;
        for (unsigned k = 0; one && (rest || !k); k++, rest &= rest - 1) {
            const plan_table *table = PORT(one, k);
            g_assert_true(table->scope == one->scope);
            while (table->copy_of)
                table = table->copy_of;
            g_assert_true(table->producer == (rest ? factory_of_node(made, __builtin_ctz(rest)) : NULL));
        }
    }
}

TEST("/plan/each-input-is-the-named-table-in-its-readers-scope")
{
    for_random_plans(check_inputs);
}

static void check_devices(const graph *model, const planning *made)
{
    for (int i = 0; i < model->count; i++) {
        const factory *one = factory_of_node(made, i);
        const device_set able = able_devices(model, &model->nodes[i]);
        const device_set liked = model->nodes[i].pin ? 0 : able & model->preferred;
        if (!one)
            continue;
        g_assert_cmphex(one->devices.left, ==, able);
        g_assert_cmphex(factory_places(one), ==, liked ? liked : able);
    }
}

TEST("/plan/factories-may-run-just-where-they-have-code-and-are-allowed")
{
    for_random_plans(check_devices);
}

static void for_each_round(const graph *model, const planning *made, void (*check)(const graph *, const round_plan *))
{
    g_autofree bool *have = g_new0(bool, made->plan->tables->len);
    g_auto(pass_plan) pass = pass_choose(made->plan, 0, have);
    int rounds = 0;

    for (vsp_level phase = VSP_LEVEL_EVENT; phase <= VSP_LEVEL_JOB; phase++) {
        round_plan *round = round_new(made->plan, &pass, phase);
        if (!round)
            continue;
        check(model, round);
        round_free(round);
        rounds++;
    }
    g_assert_cmpint(rounds, >, 0);
}

static unsigned fused_on_cpu, fused_on_devices;

static void check_partition(const graph *model, const round_plan *round)
{
    guint next = 0;

    for (guint i = 0; i < round->segments.all->len; i++) {
        const segment *one = SEGMENT(round, i);
        g_assert_true(one->count == 1 || model->fuses);
        for (unsigned k = 0; k < one->count; k++) {
            const factory *member = one->factories[k];
            g_assert_true(next < round->factories->len && member == round->factories->pdata[next++]);
            g_assert_true(round->segments.of[member->index] == one && member->scope == one->scope);
            g_assert_cmphex(factory_places(member), ==, one->devices);
            g_assert_true(one->count == 1 || !member->declared->concurrency.serial);
            g_assert_true(!(one->devices & ON_CPU) || one->factories[k]->recipes[KIND_CPU]);
            g_assert_true(!(one->devices & ON_OPENCL) || one->factories[k]->recipes[KIND_OPENCL]);
            g_assert_true(!(one->devices & ON_CUDA) || one->factories[k]->recipes[KIND_CUDA]);
        }
        *(one->devices == ON_CPU ? &fused_on_cpu : &fused_on_devices) += one->count > 1;
    }
    g_assert_cmpuint(next, ==, round->factories->len);
}

static void check_partitions(const graph *model, const planning *made)
{
    for_each_round(model, made, check_partition);
}

TEST("/plan/segments-partition-a-round-and-keep-to-placement")
{
    for_random_plans(check_partitions);
    g_assert_cmpuint(fused_on_cpu, >, 0);
    g_assert_cmpuint(fused_on_devices, >, 0);
}

static bool has(const GPtrArray *tables, const plan_table *one)
{
    return g_ptr_array_find((GPtrArray *)tables, one, NULL);
}

/* Plays a batch through the round, with only the segments' outputs surviving them. */
static void check_flow(const graph *model G_GNUC_UNUSED, const round_plan *round)
{
    g_autoptr(GPtrArray) at_hand = g_ptr_array_copy(round->given, NULL, NULL);

    for (guint i = 0; i < round->segments.all->len; i++) {
        const segment *one = SEGMENT(round, i);
        g_autoptr(GPtrArray) inside = g_ptr_array_new();
        for (guint k = 0; k < one->inputs->len; k++)
            g_assert_true(has(at_hand, LISTED(one->inputs, k)));
        for (unsigned k = 0; k < one->count; k++) {
            const factory *member = one->factories[k];
            for (unsigned p = 0; p < member->inputs; p++)
                g_assert_true(has(one->inputs, PORT(member, p)) || (k && has(one->cuts[k - 1], PORT(member, p))));
            for (guint p = member->inputs; p < member->ports->len; p++) {
                g_assert_true(has(one->outputs, PORT(member, p)) != has(one->scratch, PORT(member, p)));
                g_assert_true(has(one->scratch, PORT(member, p)) ==
                              segment_is_scratch(&round->segments, PORT(member, p)));
                g_assert_true(segment_ends_use(&round->segments, PORT(member, p), member) ==
                              (has(one->scratch, PORT(member, p)) &&
                               (k + 1 == one->count || !has(one->cuts[k], PORT(member, p)))));
                list_add(inside, PORT(member, p));
            }
            for (guint p = 0; k + 1 < one->count && p < one->cuts[k]->len; p++)
                g_assert_true(has(inside, LISTED(one->cuts[k], p)));
        }
        g_assert_cmpuint(inside->len, ==, one->outputs->len + one->scratch->len);
        g_ptr_array_extend(at_hand, one->outputs, NULL, NULL);
    }
    for (guint i = 0; i < round->held->len; i++)
        g_assert_true(has(at_hand, LISTED(round->held, i)));
}

static void check_flows(const graph *model, const planning *made)
{
    for_each_round(model, made, check_flow);
}

TEST("/plan/nothing-outside-a-segment-needs-its-scratch")
{
    for_random_plans(check_flows);
}

static char *describe(const job_plan *plan)
{
    g_autofree device_set *none = g_new0(device_set, plan->order->len + 1);
    g_autofree char *text = plan_describe(plan, none), *drawing = plan_dot(plan);

    return g_strconcat(text, drawing, plan->configuration, NULL);
}

TEST("/plan/planning-twice-gives-the-same")
{
    for (int i = 0; i < GRAPHS / 2; i++) {
        const graph model = random_graph();
        g_autofree char *text = write_job(&model);
        g_autoptr(planning) first = plan_text(text, model.working), second = plan_text(text, model.working);
        g_autofree char *one = describe(first->plan), *other = describe(second->plan);
        g_assert_cmpstr(one, ==, other);
    }
}

static GByteArray *copy_bytes(const job_plan *plan)
{
    GByteArray *bytes = g_byte_array_append(g_byte_array_new(), (const void *)plan, sizeof *plan);

    for (guint i = 0; i < plan->order->len; i++)
        g_byte_array_append(bytes, plan->order->pdata[i], sizeof(factory));
    for (guint i = 0; i < plan->tables->len; i++)
        g_byte_array_append(bytes, plan->tables->pdata[i], sizeof(plan_table));
    for (guint i = 0; i < plan->scopes->len; i++)
        g_byte_array_append(bytes, plan->scopes->pdata[i], sizeof(scope));
    return bytes;
}

static void check_constant(const graph *model, const planning *made)
{
    g_autoptr(GByteArray) before = copy_bytes(made->plan);

    check_flows(model, made);
    g_free(describe(made->plan));

    g_autoptr(GByteArray) after = copy_bytes(made->plan);
    g_assert_cmpmem(before->data, before->len, after->data, after->len);
}

TEST("/plan/rounds-leave-the-plan-as-it-is")
{
    for_random_plans(check_constant);
}

TEST("/plan/a-cycle-in-any-graph-is-refused")
{
    for (int tried = 0; tried < GRAPHS / 2;) {
        graph model = random_graph();
        const int last = g_test_rand_int_range(0, model.count);
        int first = last;
        while (model.nodes[first].inputs && !one_in(4))
            first = __builtin_ctz(model.nodes[first].inputs);
        if (!(needed_nodes(&model) >> last & 1) || model.nodes[last].type >= FILTER)
            continue;
        model.nodes[first].inputs |= 1U << last;

        g_autofree char *text = write_job(&model);
        g_autoptr(planning) made = try_planning(text, model.working);
        g_assert_null(made->plan);
        g_assert_nonnull(strstr(vsp_error_message(made->error), "there is a cycle of factories"));
        tried++;
    }
}
