/* The plans of particular jobs. plan_properties.c has what holds for all. */
#include "plan/round.h"
#include "support/test.h"
#include "unit/planning.h"

#define SECTION(name, type, input) "[factory " name "]\ntype = " type "\nin.terms = " input "\n"
#define WRITE(tables) "[sink out]\ntype = nowhere\ntables = " tables "\n"
#define CHAIN SECTION("a", "add", "raw") SECTION("b", "add", "a") SECTION("c", "add", "b")

static void add_names(GString *text, const GPtrArray *tables)
{
    for (guint i = 0; i < tables->len; i++)
        g_string_append_printf(text, "%s%s", i ? "," : "", LISTED(tables, i)->layout->schema.name);
}

/* The segments of the round of events, each as NAME(INPUTS>SCRATCH>OUTPUTS). */
static void expect_segments(const char *job, device_set working, const char *expected)
{
    g_autoptr(planning) made = plan_text(job, working);
    g_autofree bool *have = g_new0(bool, made->plan->tables->len);
    g_auto(pass_plan) pass = pass_choose(made->plan, 0, have);
    round_plan *round = round_new(made->plan, &pass, VSP_LEVEL_EVENT);
    g_autoptr(GString) text = g_string_new(NULL);

    for (guint i = 0; i < round->segments.all->len; i++) {
        g_string_append_printf(text, "%s%s(", i ? " " : "", SEGMENT(round, i)->name);
        add_names(text, SEGMENT(round, i)->inputs);
        add_names(g_string_append_c(text, '>'), SEGMENT(round, i)->scratch);
        add_names(g_string_append_c(text, '>'), SEGMENT(round, i)->outputs);
        g_string_append_c(text, ')');
    }
    g_assert_cmpstr(text->str, ==, expected);
    round_free(round);
}

TEST("/plan/a-chain-that-keeps-to-one-device-is-one-segment")
{
    expect_segments(CHAIN WRITE("c"), ON_CPU, "a+b+c(raw>a,b>c)");
    expect_segments(CHAIN WRITE("c; a"), ON_CPU, "a+b+c(raw>b>a,c)");
    expect_segments("[job]\non = cuda\n" CHAIN WRITE("c"), ON_ALL, "a+b+c(raw>a,b>c)");
}

TEST("/plan/factories-that-may-run-anywhere-are-one-segment")
{
    expect_segments(CHAIN WRITE("c"), ON_ALL, "a+b+c(raw>a,b>c)");
    expect_segments(CHAIN SECTION("d", "add", "a") WRITE("c; d"), ON_ALL, "a+b+c+d(raw>a,b>c,d)");
    expect_segments(CHAIN "on = cuda\n" WRITE("c"), ON_ALL, "a+b(raw>a>b) c(b>>c)");
}

TEST("/plan/without-fusing-each-factory-is-a-segment")
{
    expect_segments("[job]\nfuse = false\n" CHAIN WRITE("c"), ON_ALL, "a(raw>>a) b(a>>b) c(b>>c)");
    expect_segments("[job]\nfuse = false\n" CHAIN WRITE("c"), ON_CPU, "a(raw>>a) b(a>>b) c(b>>c)");
}

TEST("/plan/host-code-and-serial-factories-end-a-segment")
{
    expect_segments("[job]\non = cuda\n" CHAIN SECTION("d", "add_on_host", "c") WRITE("d"), ON_ALL,
                    "a+b+c(raw>a,b>c) d(c>>d)");
    expect_segments(CHAIN "serial = true\n" SECTION("d", "add", "c") WRITE("d"), ON_CPU,
                    "a+b(raw>a>b) c(b>>c) d(c>>d)");
}

TEST("/plan/a-cut-lists-the-tables-that-cross-it")
{
    g_autoptr(planning) made = plan_text(CHAIN SECTION("d", "add", "c; b") WRITE("d"), ON_CPU);
    g_auto(segment_list) segments = segments_find(made->plan, made->plan->order, NULL);
    g_autoptr(GString) text = g_string_new(NULL);

    g_assert_cmpstr(SEGMENT_AT(&segments, 0)->name, ==, "a+b+c+d");
    for (unsigned i = 0; i < 3; i++)
        add_names(g_string_append_c(text, '|'), SEGMENT_AT(&segments, 0)->cuts[i]);
    g_assert_cmpstr(text->str, ==, "|a|b|c,b");
}

TEST("/plan/the-source-is-asked-for-what-needed-factories-read")
{
    g_autoptr(planning) made = plan_text(CHAIN SECTION("idle", "add", "other") WRITE("c"), ON_CPU);
    const wanted_table *raw = wanted_tables_find(made->wanted, "raw");

    g_assert_cmpuint(made->wanted->len, ==, 1);
    g_assert_true(raw->required && !raw->whole);
    g_assert_cmpstr(raw->typed->columns[0].name, ==, "value");
    g_assert_null(planned_factory(made, "idle"));
}

TEST("/plan/a-learned-condition-takes-a-pass-whose-tables-the-next-one-keeps")
{
    g_autoptr(planning) made = plan_text("[condition offset]\nfrom = sum\n" CHAIN SECTION("sum", "total", "c")
                                             SECTION("d", "shift", "b") WRITE("d"),
                                         ON_CPU);
    const factory *b = planned_factory(made, "b"), *d = planned_factory(made, "d"), *sum = planned_factory(made, "sum");
    g_autofree bool *have = g_new0(bool, made->plan->tables->len);
    g_auto(pass_plan) first = pass_choose(made->plan, LEARNED_BIT(0), have);
    g_auto(pass_plan) last = pass_choose(made->plan, 0, first.to_keep);

    g_assert_cmphex(first.learns, ==, LEARNED_BIT(0));
    g_assert_true(first.needs.factories[b->index] && first.needs.factories[sum->index] &&
                  !first.needs.factories[d->index]);
    g_assert_true(first.to_keep[PORT(b, 1)->index] && !first.to_keep[PORT(b, 0)->index]);
    g_assert_cmphex(last.learns, ==, 0);
    g_assert_true(!last.needs.factories[b->index] && !last.needs.factories[sum->index] &&
                  last.needs.factories[d->index]);
}

TEST("/plan/a-fold-with-state-waits-for-the-failures-of-others")
{
    g_autoptr(planning) made = plan_text(SECTION("sum", "total_with_state", "raw") CHAIN
                                         "on_error = skip\n" WRITE("sum") "[sink more]\ntype = nowhere\ntables = c\n",
                                         ON_CPU);
    const factory *sum = planned_factory(made, "sum"), *c = planned_factory(made, "c");

    g_assert_cmpuint(sum->index, >, c->index);
    g_assert_true(g_ptr_array_find(sum->scope->guards, c->guard, NULL));
}

TEST("/plan/validation-repeats-a-factory-on-each-other-device")
{
    g_autoptr(planning) made = plan_text("[job]\nvalidate = true\n" SECTION("a", "widen", "raw") WRITE("a"), ON_ALL);

    g_assert_cmphex(planned_factory(made, "a")->devices.left, ==, ON_CPU);
    g_assert_cmphex(planned_factory(made, "a on cuda0")->devices.left, ==, ON_CUDA_0);
    g_assert_true(planned_factory(made, "compare:a on cuda1")->validates == planned_factory(made, "a"));
    g_assert_null(planned_factory(made, "a on opencl0"));
}

TEST("/plan/mistakes-are-refused-at-their-line")
{
    static const struct {
        const char *job, *message;
    } cases[] = {
        {SECTION("a", "add", "row") WRITE("a"),
         ":3: factory \"a\" reads \"row\", which nothing produces. Did you mean \"raw\"?"},
        {CHAIN WRITE("d"), ":12: sink \"out\" writes \"d\", which nothing produces."},
        {CHAIN "out.self = a\n" WRITE("a"), ":10: factory \"c\" makes \"a\", as a does."},
        {SECTION("a", "add", "a") WRITE("a"), ":1: there is a cycle of factories: a needs a."},
        {CHAIN "require = a\n" WRITE("c"), "factory \"c\" requires \"a\", which is no filter."},
        {CHAIN SECTION("p", "positive", "a") WRITE("c"), ":10: nothing requires the filter \"p\""},
        {SECTION("s", "total", "raw") SECTION("a", "add", "s") WRITE("a"), ":6: factory \"a\" can't read \"s\""},
        {CHAIN SECTION("s", "total", "raw") WRITE("c; s"), ":13: sink \"out\" mixes two levels"},
        {SECTION("a", "shift", "raw") WRITE("a"), "needs the condition \"offset\", and the job has no such section."},
        {SECTION("a", "widen", "raw") "on = opencl\n" WRITE("a"), "opencl0: it needs double precision"},
        {SECTION("a", "add_on_host", "raw") "on = cuda\n" WRITE("a"), "cuda1: it is host code"},
        {CHAIN "per = run\n" WRITE("c"), ":10: c.per: the type \"add\" folds nothing."},
        {CHAIN "ordered = true\nserial = false\n" WRITE("c"), "it can't be false, since the factory is ordered."},
        {"[job]\nonly = 7\n" CHAIN WRITE("c"), ":2: job.only: \"7\" is not RUN:EVENT"},
        {CHAIN WRITE("c; c"), "\"c\" is there twice."},
    };

    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(planning) made = try_planning(cases[i].job, ON_ALL);
        g_assert_null(made->plan);
        g_assert_cmpint(vsp_error_get_code(made->error), ==, VSP_ERROR_USAGE);
        if (!strstr(vsp_error_message(made->error), cases[i].message))
            g_test_fail_printf("\"%s\" lacks \"%s\"", vsp_error_message(made->error), cases[i].message);
    }
}
