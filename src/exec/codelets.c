#include "exec/codelets.h"

#include "runtime/tasks.h"

static uint32_t footprint(struct starpu_task *of)
{
    return ((const task *)of->cl_arg)->size_class;
}

/* Times are kept for each type with each set of parameters, and for each sequence of those that shares a task. */
static struct starpu_perfmodel *model_for(vsp_runtime *runtime, const factory *const *factories, unsigned count)
{
    guint hash = 0;

    for (unsigned k = 0; k < count; k++) {
        const factory *of = factories[k];
        hash = 31 * hash + g_str_hash(of->role == ROLE_INSERTED ? of->name : of->declared->type->name);
        for (guint i = 0; i < of->declared->params->list->len; i++) {
            for (char **text = ((const param *)of->declared->params->list->pdata[i])->texts; *text; text++)
                hash = 31 * hash + g_str_hash(*text);
        }
    }
    g_autofree char *name = g_strdup_printf("%.100s-%08x", factories[0]->declared->type->name, hash);
    return runtime_model(runtime, name, footprint);
}

/* StarPU looks at a codelet after its task's last callback, when the run may be gone. Waiting for StarPU to let go of
 * it would mean waiting for the tasks of every other job too. So codelets are never freed, and equal ones are shared.
 */
static struct starpu_codelet *intern(const char *kind, struct starpu_codelet codelet)
{
    static GMutex lock;
    static GHashTable *all;
    g_autofree char *key = g_strdup_printf("%s %p %s", kind, (void *)codelet.model, codelet.name);
    g_autoptr(GMutexLocker) held = g_mutex_locker_new(&lock);

    all = all ? all : g_hash_table_new(g_str_hash, g_str_equal);
    if (!g_hash_table_contains(all, key)) {
        codelet.name = g_intern_string(codelet.name);
        g_hash_table_insert(all, g_strdup(key), g_memdup2(&codelet, sizeof codelet));
    }
    return g_hash_table_lookup(all, key);
}

static subsegment *subsegment_new(const executor *exec, const member *first, unsigned count)
{
    const factory *factories[MOST_FUSED] = {first->stage->factory};
    g_autoptr(GString) name = g_string_new(NULL);

    for (unsigned i = 0; i < count; i++) {
        factories[i] = first[i].stage->factory;
        g_string_append_printf(name, "%s%s", i ? "+" : "", factories[i]->name);
    }

    struct starpu_codelet on_cpu = codelet_of(name->str, exec->functions.on_cpu, NULL);
    struct starpu_codelet attempt = codelet_of(name->str, exec->functions.on_cpu, exec->functions.on_device);
    subsegment *self = g_new(subsegment, 1);
    attempt.can_execute = exec->functions.may_run;
    on_cpu.model = attempt.model = model_for(exec->opened->runtime, factories, count);
    *self = (subsegment){intern("cpu", on_cpu), intern("attempt", attempt), {attempt.model, now_ns()}};
    return self;
}

subsegment *subsegment_find(const task *of, unsigned first, unsigned count)
{
    subsegment *_Atomic *known = &of->members[first].stage->subsegments[count - 1];

    if (!*known) {
        subsegment *made = subsegment_new(of->batch->exec, of->members + first, count), *none = NULL;
        if (!atomic_compare_exchange_strong(known, &none, made))
            g_free(made);
    }
    return *known;
}

struct starpu_codelet *factory_placeholder(const executor *exec, const factory *first)
{
    return intern("placeholder", codelet_of(first->name, exec->functions.on_cpu, exec->functions.on_device));
}
