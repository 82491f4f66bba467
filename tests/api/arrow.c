/* Arrow's streams as a job's source and sink, and its arrays as conditions. */
#include <errno.h>
#include <stdatomic.h>
#include <string.h>

#include <vesper.h>
#include <vesper/arrow.h>

#include "support/test.h"

enum {
    EVENTS = 5000, /* of a batch. Event e has e % 3 rows, whose values count on */
    ROWS = EVENTS / 3 * 3 + 1
};

static vsp_runtime *runtime;
static vsp_error *problem;

typedef struct {
    const char *format;
    int given, count, fails_at;
    atomic_int living, most_living;
    const void *first_values;
} producer;

static int get_schema(struct ArrowArrayStream *stream, struct ArrowSchema *out)
{
    vsp_arrow_schema_init(out);
    vsp_arrow_add_field(out, "run", "i");
    vsp_arrow_add_field(vsp_arrow_add_field(out, "in_n", "+l"), "item", ((producer *)stream->private_data)->format);
    vsp_arrow_add_field(out, "in_blob", "z");
    return 0;
}

static void count_release(void *owner)
{
    ((producer *)owner)->living--;
}

/* Batch b is of run b + 1. The field that can't be a column has no buffers, so touching it would crash. */
static int get_next(struct ArrowArrayStream *stream, struct ArrowArray *out)
{
    static int32_t offsets[EVENTS + 1];
    producer *self = stream->private_data;

    out->release = NULL;
    if (self->given == self->count || self->given + 1 == self->fails_at)
        return self->given == self->count ? 0 : EIO;
    for (int e = 0; !offsets[EVENTS] && e < EVENTS; e++)
        offsets[e + 1] = offsets[e] + e % 3;
    vsp_arrow_array_init(out, EVENTS);

    int32_t *runs = vsp_arrow_allocate_buffer(vsp_arrow_add_child(out, EVENTS), EVENTS * sizeof *runs, NULL);
    struct ArrowArray *list = vsp_arrow_add_child(out, EVENTS);
    int64_t *values = vsp_arrow_allocate_buffer(vsp_arrow_add_child(list, ROWS), ROWS * sizeof *values, NULL);
    vsp_arrow_add_buffer(list, offsets, count_release, self);
    vsp_arrow_add_child(out, EVENTS);
    for (int e = 0; e < EVENTS; e++)
        runs[e] = self->given + 1;
    for (int i = 0; i < ROWS; i++) {
        if (*self->format == 'l')
            values[i] = (int64_t)self->given * ROWS + i;
        else
            ((double *)values)[i] = i / 4 + (i == 7) * 0.5; /* NOLINT(bugprone-integer-division) */
    }
    self->first_values = self->given++ ? self->first_values : values;
    self->most_living = MAX(self->most_living, self->living + 1);
    self->living++;
    return 0;
}

static const char *get_last_error(struct ArrowArrayStream *stream G_GNUC_UNUSED)
{
    return "the tape is torn";
}

static void release_stream(struct ArrowArrayStream *stream)
{
    stream->release = NULL;
}

static vsp_job *job_of(const char *text, producer *from)
{
    struct ArrowArrayStream stream = {get_schema, get_next, get_last_error, release_stream, from};
    g_autofree char *whole = g_strconcat("[job]\nworkers = cpu=2\nplugins = commanded; conditions\n", text, NULL);
    vsp_job *job = vsp_job_parse(whole, NULL);

    g_assert_true(vsp_job_read_arrow(job, "source", &stream, NULL));
    g_assert_null(stream.release);
    runtime = runtime ? runtime : vsp_runtime_start(job, NULL);
    return job;
}

typedef struct {
    vsp_job *job;
    vsp_plan *plan;
    vsp_run *run;
    struct ArrowArrayStream results;
} running;

static running start(vsp_job *job, const char *tables, vsp_arrow_shape shape)
{
    running self = {job};

    g_assert_true(vsp_job_receive_arrow(job, "back", tables, shape, &self.results, NULL));
    self.plan = vsp_plan_new(job, runtime, &problem);
    self.run = self.plan ? vsp_run_start(self.plan, &problem) : NULL;
    g_assert_cmpstr(problem ? vsp_error_message(problem) : NULL, ==, NULL);
    return self;
}

/* `words` are those of the error, or NULL if there is to be none. */
static void finish(running *self, const char *words)
{
    self->results.release(&self->results);
    vsp_run_finish(self->run, &problem);

    const char *message = problem ? vsp_error_message(problem) : NULL;
    g_assert_cmpstr(words && message && strstr(message, words) ? words : message, ==, words);
    g_clear_pointer(&problem, vsp_error_free);
    vsp_run_free(self->run);
    vsp_plan_free(self->plan);
    vsp_job_free(self->job);
}

static bool next(running *self, struct ArrowArray *batch)
{
    return self->results.get_next(&self->results, batch) == 0 && batch->release;
}

static void drain(running *self)
{
    for (struct ArrowArray batch; next(self, &batch);)
        batch.release(&batch);
}

static const int64_t *values_of(const struct ArrowArray *list)
{
    return list->children[0]->children[0]->buffers[1];
}

TEST("/arrow/batches-pass-through-uncopied-and-outlive-the-runtime")
{
    producer from = {"l", .count = 4};
    running job = start(job_of("batch = 5000\n[source]\nfiles = replaced.csv\n[factory affine]\nscale = 10\n", &from),
                        "in; out", VSP_ARROW_EVENTS);
    struct ArrowArray batches[5];
    int count = 0;

    while (next(&job, &batches[count]))
        count++;
    finish(&job, NULL);
    g_assert_true(vsp_runtime_stop(g_steal_pointer(&runtime), NULL));
    g_assert_cmpint(count, ==, 4);
    g_assert_cmpint(from.living, ==, 4);
    g_assert_true(values_of(batches[0].children[4]) == from.first_values);
    for (int b = 0; b < count; b++) {
        struct ArrowArray scaled = *batches[b].children[5];
        g_assert_cmpuint(((const uint32_t *)batches[b].children[0]->buffers[1])[9], ==, b + 1);
        g_assert_cmpuint(((const uint64_t *)batches[b].children[2]->buffers[1])[9], ==, b * EVENTS + 9);
        /* A child that is moved out keeps its memory. */
        batches[b].children[5]->release = NULL;
        batches[b].release(&batches[b]);
        g_assert_cmpint(((const int32_t *)scaled.buffers[1])[EVENTS], ==, ROWS);
        for (int i = 0; i < ROWS; i++)
            g_assert_cmpint(values_of(&scaled)[i], ==, 10 * (b * ROWS + i));
        scaled.release(&scaled);
    }
    g_assert_cmpint(from.living, ==, 0);
}

TEST("/arrow/a-long-stream-takes-constant-memory-in-batches-of-any-size")
{
    static const char *const keys[] = {"in_flight = 4\nbatch = 5000\n", "batch = 777\n", ""};

    for (size_t k = 0; k < G_N_ELEMENTS(keys); k++) {
        g_autofree char *text = g_strconcat(keys[k], "[factory affine]\n", NULL);
        producer from = {"l", .count = 60};
        running job = start(job_of(text, &from), "out", VSP_ARROW_ROWS);
        int64_t row = 0;
        for (struct ArrowArray batch; next(&job, &batch); batch.release(&batch)) {
            for (int64_t i = 0; i < batch.length; i++, row++) {
                const int64_t within = row % ROWS;
                g_assert_cmpint(((const int64_t *)batch.children[2]->buffers[1])[i], ==, row);
                g_assert_cmpint(((const int64_t *)batch.children[1]->buffers[1])[i], ==,
                                row / ROWS * EVENTS + within / 3 * 3 + (within % 3 ? 2 : 1));
            }
        }
        finish(&job, NULL);
        g_assert_cmpint(row, ==, 60 * ROWS);
        g_assert_true(k || from.most_living < 10);
    }
}

TEST("/arrow/failures-and-stops-reach-the-other-end")
{
    producer torn = {"l", .count = 9, .fails_at = 3}, fraction = {"g", .count = 1}, endless = {"l", .count = -1};
    running job = start(job_of("[factory affine]\n", &torn), "out", VSP_ARROW_EVENTS);
    struct ArrowArray batch;

    drain(&job);
    g_assert_cmpint(job.results.get_next(&job.results, &batch), ==, EIO);
    g_assert_null(vsp_plan_new(job.job, runtime, &problem));
    g_assert_nonnull(strstr(vsp_error_message(problem), "come only once"));
    g_clear_pointer(&problem, vsp_error_free);
    finish(&job, "the tape is torn");

    job = start(job_of("[factory affine]\n", &fraction), "out", VSP_ARROW_EVENTS);
    drain(&job);
    finish(&job, "\"in_n\" has 1.5 in row 8, which would change as the int64");

    job = start(job_of("[factory affine]\n", &endless), "out", VSP_ARROW_EVENTS);
    finish(&job, "takes no more of its stream");

    job = start(job_of("[factory affine]\n", &endless), "out", VSP_ARROW_EVENTS);
    vsp_run_cancel(job.run);
    vsp_run_wait(job.run, -1);
    finish(&job, "was stopped");
}

static bool give_shift(vsp_job *job, const char *since, const char *until, const int16_t *value)
{
    struct ArrowSchema schema;
    struct ArrowArray rows;
    vsp_interval interval;

    g_assert_true(vsp_interval_parse(since, until, &interval, NULL));
    vsp_arrow_schema_init(&schema);
    vsp_arrow_add_field(&schema, "n", "s");
    vsp_arrow_array_init(&rows, 1);
    vsp_arrow_add_buffer(vsp_arrow_add_child(&rows, 1), value, NULL, NULL);
    return vsp_job_give_condition(job, "shift", NULL, &interval, &schema, &rows, 1, &problem);
}

TEST("/arrow/arrays-are-a-condition-with-intervals")
{
    static const int16_t shifts[] = {-5, 1, 700};
    producer from = {"l", .count = 4};
    vsp_job *described = job_of("[condition shift]\nfile = replaced.csv\n[factory affine]\nscale = 0\n", &from);

    g_assert_true(give_shift(described, "1", "2", &shifts[1]) && give_shift(described, "3", "3", &shifts[2]) &&
                  give_shift(described, "1", "2", &shifts[0]));
    g_assert_false(give_shift(described, "2", "9", shifts));
    g_clear_pointer(&problem, vsp_error_free);

    running job = start(described, "out", VSP_ARROW_ROWS);
    int64_t rows = 0;
    for (struct ArrowArray batch; next(&job, &batch); batch.release(&batch)) {
        for (int64_t i = 0; i < batch.length; i++, rows++)
            g_assert_cmpint(((const int64_t *)batch.children[2]->buffers[1])[i], ==, rows < 2 * ROWS ? -5 : 700);
    }
    g_assert_cmpint(rows, ==, 3 * ROWS);
    finish(&job, "run 4, event 15000");
}

int main(int argc, char **argv)
{
    const int status = run_tests(argc, argv);

    return runtime && !vsp_runtime_stop(runtime, NULL) ? 1 : status;
}
