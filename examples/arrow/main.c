/* Hands a job its muons as an Arrow record batch, and takes a histogram back as an Arrow stream.
 *
 *     cc main.c $(pkg-config --cflags --libs vesper) && ./a.out
 *
 * A program with an Arrow library exports a stream from that, and gives it to vsp_job_read_arrow(). */
#include <inttypes.h>
#include <stdio.h>

#include <vesper/arrow.h>

static const char job_text[] = "[job]\n"
                               "plugins = common\n"
                               "[factory spectrum]\n"
                               "type = histogram\n"
                               "x = Muon.pt\n"
                               "bins = 2\n"
                               "low = 0\n"
                               "high = 100\n";

/* One batch of three events, with two muons, none and one. The job reads the arrays where they lie. */
static bool give_batch(__attribute__((unused)) void *data, bool from_start, struct ArrowSchema *schema,
                       struct ArrowArray *batch, __attribute__((unused)) vsp_error **error)
{
    static const int32_t offsets[] = {0, 2, 2, 3};
    static const float pt[] = {45.5F, 61, 12.25F};

    if (!from_start)
        return true;
    vsp_arrow_schema_init(schema);
    vsp_arrow_add_field(vsp_arrow_add_field(schema, "Muon_pt", "+l"), "item", "f");
    vsp_arrow_array_init(batch, 3);

    struct ArrowArray *list = vsp_arrow_add_child(batch, 3);
    vsp_arrow_add_buffer(list, offsets, NULL, NULL);
    vsp_arrow_add_buffer(vsp_arrow_add_child(list, 3), pt, NULL, NULL);
    return true;
}

/* Its fields are run, event, low, high and count. */
static void print_rows(const struct ArrowArray *rows)
{
    const double *low = rows->children[2]->buffers[1], *high = rows->children[3]->buffers[1];
    const uint64_t *count = rows->children[4]->buffers[1];

    for (int64_t i = 0; i < rows->length; i++) {
        if (count[i])
            printf("%g to %g: %" PRIu64 "\n", low[i], high[i], count[i]);
    }
}

int main(void)
{
    vsp_error *error = NULL;
    struct ArrowArrayStream results = {0};
    vsp_job *job = vsp_job_parse(job_text, &error);
    const bool is_described = job && vsp_job_pull_arrow(job, "source", give_batch, NULL, true, &error) &&
                              vsp_job_receive_arrow(job, "back", "spectrum", VSP_ARROW_ROWS, &results, &error);
    vsp_runtime *runtime = is_described ? vsp_runtime_start(job, &error) : NULL;
    vsp_plan *plan = runtime ? vsp_plan_new(job, runtime, &error) : NULL;
    vsp_run *run = plan ? vsp_run_start(plan, &error) : NULL;

    for (struct ArrowArray rows; run && results.get_next(&results, &rows) == 0 && rows.release; rows.release(&rows))
        print_rows(&rows);
    if (results.release)
        results.release(&results);

    const bool succeeded = run && vsp_run_finish(run, &error);
    if (!succeeded)
        fprintf(stderr, "%s\n", vsp_error_message(error));
    vsp_error_free(error);
    vsp_run_free(run);
    vsp_plan_free(plan);
    vsp_job_free(job);
    if (runtime)
        vsp_runtime_stop(runtime, NULL);
    return !succeeded;
}
