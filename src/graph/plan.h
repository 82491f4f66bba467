/* A job, checked and wired. */
#ifndef GRAPH_PLAN_H
#define GRAPH_PLAN_H

#include "device/runtime.h"
#include "graph/job.h"
#include "graph/sink.h"

/* A batch's first table. The source's tables follow it. */
enum {
    EVENTS_TABLE
};

struct vsp_plan {
    vsp_job *job;
    vsp_params *params;
    vsp_runtime *runtime;
    vsp_source *source;
    GPtrArray *sinks;
    condition_set *conditions;
    GPtrArray *factories;        /* all that the job has, those that derive conditions too */
    GPtrArray *order;            /* those that a sink needs, each after its inputs */
    GPtrArray *tables;           /* of a batch */
    GPtrArray *condition_tables; /* likewise plan_table */
    layout *events;
    char *configuration;
    bool waits_for_kernels, loads_kernels_first, has_run;
};

#define FACTORY(plan, index) ((factory *)(plan)->order->pdata[index])
#define SINK(plan, index) ((vsp_sink *)(plan)->sinks->pdata[index])
#define TABLE(plan, index) ((plan_table *)(plan)->tables->pdata[index])
#define CONDITION(plan, index) ((condition *)(plan)->conditions->list->pdata[index])

/* Orders the factories that the sinks need, opens the source, and gives every input its table. */
bool plan_wire(vsp_plan *self, vsp_error **error);

#endif
