#include "pipeline/pipeline.h"

#include "pipeline/writer.h"
#include "runtime/background.h"

pipeline *pipeline_new(executor *exec)
{
    pipeline *self = g_new(pipeline, 1);

    *self = (pipeline){exec, slots_new(exec)};
    self->reader = (reader){exec, self->slots};
    return self;
}

void pipeline_free(pipeline *self)
{
    slots_free(self->slots);
    g_free(self);
}

void pipeline_fail(pipeline *self, vsp_error *error)
{
    reader_fail(&self->reader, error);
}

typedef struct {
    pipeline *pipeline;
    batch_source source;
} reading;

static void *read_round(void *data)
{
    const reading *self = data;

    reader_run(&self->pipeline->reader, self->source);
    self->pipeline->reader_ns += thread_own_ns();
    slots_close(self->pipeline->slots);
    return NULL;
}

static void read_and_write(pipeline *self, batch_source source, const GArray *consumers)
{
    const uint64_t background_before = background_ns();
    reading work = {self, source};
    GThread *thread = g_thread_new("vesper-read", read_round, &work);
    const uint64_t began = thread_own_ns();

    writer_run(self->slots, consumers);
    self->background_ns += background_ns() - background_before;
    self->writer_ns += thread_own_ns() - began;
    g_thread_join(thread);
    slots_end_round(self->slots);
}

void pipeline_run_round(pipeline *self, const round_plan *round, round_start start, batch_source source,
                        const GArray *consumers)
{
    vsp_error *error = NULL;

    executor_begin_round(self->exec, round, &error);
    pipeline_fail(self, error);
    reader_begin_round(&self->reader, start, consumers);
    read_and_write(self, source, consumers);
    executor_end_round(self->exec);
}
