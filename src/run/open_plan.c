/* The public vsp_plan: opening a job's source, planning the job, and preparing its conditions and sinks. */
#include <vesper/inspect.h>

#include "backend/cuda/nvrtc.h"
#include "backend/generate.h"
#include "distribute/payloads.h"
#include "distribute/shard.h"
#include "job/file_list.h"
#include "job/variation.h"
#include "job/vary.h"
#include "plan/planner.h"
#include "run/expressions.h"
#include "stream/job_source.h"
#include "stream/unread.h"

G_DEFINE_AUTOPTR_CLEANUP_FUNC(vsp_plan, vsp_plan_free)

/* The job's own copy gets the file names and keys that hold for this run, and is then declared. */
static bool declare(vsp_plan *self, vsp_error **error)
{
    if (!job_options_read(&self->options, self->job, error) || !vsp_job_load_plugins(self->job, error) ||
        !job_list_files(self->job, error) || !plan_read_shard(self, error))
        return false;
    plan_divert_only(self);
    for (guint i = SECTION_SOURCE + 1; self->options.validates && i < self->job->sections->len; i++)
        section_unset(JOB_SECTION(self->job, i), "on");
    self->variants = variants_new(self->job, error);
    for (guint i = 0; self->variants && i <= self->variants->len; i++)
        job_add_file_conditions(i ? VARIANT(self->variants, i - 1)->job : self->job);
    if (!self->variants || !plan_translate_expressions(self, error))
        return false;
    self->conditions->budget = self->options.conditions_cache;
    self->declared = declared_job_new(self->job, &self->options, self->conditions, error);

    const source_description source = self->source ? source_describe(self->source) : (source_description){0};
    return self->declared && declared_job_vary(self->declared, self->variants, &source, error);
}

static bool add_source_and_sinks(vsp_plan *self, vsp_error **error)
{
    for (guint i = 0; i < self->declared->sinks->len; i++) {
        vsp_sink *sink = sink_new(DECLARED_SINK(self->declared, i), error);
        if (!sink)
            return false;
        g_ptr_array_add(self->sinks, sink);
    }
    self->source = self->source ? self->source : source_of_job(self->job, error);
    if (!self->source)
        return false;
    self->source->tolerated = self->options.tolerated;
    if (self->job->kept->len && !self->job->fed->len)
        return vsp_error_set(error, VSP_ERROR_USAGE,
                             "only a job that is fed keeps tables. A sink can call vsp_table_keep().");
    return plan_check_divisible_source(self, error) &&
           (self->sinks->len || self->job->kept->len ||
            section_refuse(self->options.params->section, NULL, error,
                           "the job has no [sink NAME], so nothing would run."));
}

/* A source may choose its tables and columns by what the job wants. */
static bool open_source(vsp_plan *self, vsp_error **error)
{
    if (self->source->settled)
        return true;

    GArray *wanted = plan_find_wanted(self->declared, error);
    if (!wanted)
        return false;
    g_array_unref(self->source->wanted);
    self->source->wanted = wanted;
    return source_open(self->source, error);
}

static void prepare_devices(const factory *of, device_recipe *on_device[KIND_COUNT])
{
    for (device_kind kind = KIND_OPENCL; kind < KIND_COUNT; kind++)
        on_device[kind] = of->recipes[kind] ? device_recipe_new(of->recipes[kind]) : NULL;
}

static bool make_plan(vsp_plan *self, vsp_error **error)
{
    const source_description source = source_describe(self->source);
    const job_plan *plan = self->plan = plan_new(self->declared, &source, self->runtime, error);

    if (!plan)
        return false;
    source_heed_plan(self->source, plan);
    self->traffic = g_new0(traffic, plan->tables->len);
    self->uncompiled = g_new0(device_set, plan->order->len);
    self->on_device = g_malloc0_n(plan->order->len, sizeof *self->on_device);
    for (guint i = 0; i < plan->order->len; i++)
        prepare_devices(FACTORY(plan, i), self->on_device[i]);
    return !plan->learning->len || source_check_rewinds(self->source, NULL, error) ||
           vsp_error_prefix(error, "condition \"%s\" takes several passes: ", LEARNING(plan, 0)->condition->name);
}

static vsp_plan *open_plan(const vsp_job *job, vsp_runtime *runtime, vsp_error **error)
{
    g_autoptr(vsp_plan) self = g_new(vsp_plan, 1);

    *self = (vsp_plan){.job = job_copy(job),
                       .runtime = runtime,
                       .sinks = g_ptr_array_new_with_free_func((GDestroyNotify)sink_free),
                       .conditions = condition_set_new()};
    runtime->plans++;
    self->conditions->exchange = runtime->ranks ? payloads_between_ranks(runtime->ranks->mailbox) : NULL;

    bool opened = declare(self, error) && add_source_and_sinks(self, error) && open_source(self, error) &&
                  make_plan(self, error) && opened_start_conditions(self, error) && opened_prepare_sinks(self, error) &&
                  opened_settle_periods(self, error) && plan_check_divisible(self, error) &&
                  plan_settle_merge(self, error);
    /* An undeclared parameter may be the cause of another error, so it takes that one's place. */
    return plan_check_requests(self, error) && opened ? g_steal_pointer(&self) : NULL;
}

vsp_plan *vsp_plan_new(const vsp_job *job, vsp_runtime *runtime, vsp_error **error)
{
    ranks *all = runtime->ranks;
    vsp_error *problem = NULL;

    if (all && (all->has_plan || job_is_shard(job))) {
        vsp_error_set(error, VSP_ERROR_USAGE, "ranks run one job, which isn't a shard.");
        return NULL;
    }

    vsp_plan *self = open_plan(job, runtime, &problem);
    if (all)
        all->has_plan = true;
    if (all && !self)
        mailbox_fail(all->mailbox, problem);
    if (!self)
        error_pass(error, problem);
    return self;
}

void vsp_plan_free(vsp_plan *plan)
{
    if (!plan || plan->abandoned)
        return;
    for (guint i = 0; plan->plan && i < plan->plan->tables->len; i++)
        tables_wait(&plan->traffic[i]);
    g_ptr_array_unref(plan->sinks);
    condition_set_free(plan->conditions);
    for (guint i = 0; plan->plan && i < plan->plan->order->len; i++) {
        for (device_kind kind = KIND_CPU; kind < KIND_COUNT; kind++)
            device_recipe_free(plan->on_device[i][kind]);
    }
    plan_free((job_plan *)plan->plan);
    declared_job_free(plan->declared);
    g_clear_pointer(&plan->variants, g_ptr_array_unref);
    source_free(plan->source);
    params_free(plan->options.params);
    vsp_job_free(plan->job);
    plan->runtime->plans--;
    g_free(plan->traffic);
    g_free(plan->on_device);
    g_free(plan->uncompiled);
    g_bytes_unref(plan->whole_job);
    g_free(plan);
}

char *vsp_plan_describe(const vsp_plan *plan)
{
    return plan_describe(plan->plan, plan->uncompiled);
}

char *vsp_plan_dot(const vsp_plan *plan)
{
    return plan_dot(plan->plan);
}

static bool compile_factory(vsp_plan *self, const factory *one, vsp_error **error)
{
    device_set wanted = one->devices.left & ~self->uncompiled[one->index] & ~DEVICE_BIT(CPU_DEVICE), failed = 0;
    vsp_error *logs[MOST_DEVICES] = {0};

    for (device_set rest = wanted; rest; rest &= rest - 1) {
        device *on = &self->runtime->devices[__builtin_ctz(rest)];
        if (!device_recipe_compile(self->on_device[one->index][on->kind], on, &logs[on->index]))
            failed |= DEVICE_BIT(on->index);
    }
    if (!factory_report_logs(one, self->runtime, logs, failed && failed == wanted, error))
        return false;
    self->uncompiled[one->index] |= failed;
    return true;
}

bool vsp_plan_compile(vsp_plan *plan, vsp_error **error)
{
    for (guint i = 0; i < plan->plan->order->len; i++) {
        if (!compile_factory(plan, FACTORY(plan->plan, i), error))
            return false;
    }
    return true;
}

static bool makes_cubin(char *source, const char *architecture, vsp_error **error)
{
    g_autofree char *owned = source;
    g_autoptr(GBytes) cubin = nvrtc_compile(owned, architecture, error);

    if (cubin)
        vsp_log(VSP_LOG_VERBOSE, "made a cubin of %zu bytes for %s.", g_bytes_get_size(cubin), architecture);
    return cubin != NULL;
}

bool vsp_plan_compile_cuda(const vsp_plan *plan, const char *architecture, vsp_error **error)
{
    if (!makes_cubin(generate_library(true, VSP_I_LARGEST_TEAM), architecture, error))
        return false;
    for (guint i = 0; i < plan->plan->order->len; i++) {
        const factory *one = FACTORY(plan->plan, i);
        const recipe *steps = one->recipes[KIND_CUDA];
        if (steps && recipe_has_calls(steps) && !makes_cubin(generate_factory(steps, true), architecture, error))
            return vsp_error_prefix(error, "%s \"%s\" doesn't compile for %s: ", factory_word(one), one->name,
                                    architecture);
    }
    return true;
}
