/* Tables to and from Apache Arrow's C interfaces. vesper.h doesn't include this. docs/embedding.md is the manual.
 *
 * A call that "takes" one of Arrow's structures moves it, even if the call fails: the caller's is then marked as
 * released. Vesper may call the release() of what it has taken on any thread, and that must not wait for Vesper. What
 * Vesper gives is the caller's to release, on any thread. */
#ifndef VESPER_ARROW_H
#define VESPER_ARROW_H

#include <vesper/arrow_abi.h>
#include <vesper/io.h>
#include <vesper/job.h>

VSP_BEGIN_DECLS

/* Makes a stream of record batches the input of the job's source of that name, which is added if need be. It takes the
 * stream, which only one run can read, once. The fields become tables as those of a file do: see columnar.h. The
 * section loses its keys, but for `out.TABLE` and VSP_COLUMNAR_KEYS. The stream is called by one thread at a time,
 * which is no worker. */
VSP_API bool vsp_job_read_arrow(vsp_job *job, const char *source, struct ArrowArrayStream *stream, vsp_error **error);

/* Gives the next record batch with its schema, or with `from_start` the first. At the end it leaves `batch` released,
 * and sets `schema` if there was no batch at all. */
typedef bool (*vsp_arrow_reader)(void *data, bool from_start, struct ArrowSchema *schema, struct ArrowArray *batch,
                                 vsp_error **error);
/* The same for batches that differ in their fields' order and types. The first settles the tables. If it `rewinds`,
 * passes and later runs can read it again. `data` must outlast the job's runs. */
VSP_API bool vsp_job_pull_arrow(vsp_job *job, const char *source, vsp_arrow_reader read, void *data, bool rewinds,
                                vsp_error **error);

/* Gives the condition of that name, which is added if need be, one table of a payload, in place of its file, store or
 * provider. It takes `count` schemas and record batches, which are as for vsp_table_append_arrow(). `table` is NULL for
 * an only table, and `interval` for all events. Further calls add other tables and other intervals, which must not
 * overlap, or replace the table of that name and interval. */
VSP_API bool vsp_job_give_condition(vsp_job *job, const char *condition, const char *table,
                                    const vsp_interval *interval, struct ArrowSchema *schemas, struct ArrowArray *rows,
                                    size_t count, vsp_error **error);

/* For formats and providers: like vsp_table_append(), with the values of a record batch, which stays the caller's. Each
 * of the table's columns comes from the field of its name, or an only column from an only field. A value is converted
 * unless that would change it. Lists of fixed size make the table a grid, but for the innermost of an array column. So
 * does the schema's metadata VSP_ARROW_SHAPE, such as "256,256". */
VSP_API bool vsp_table_append_arrow(vsp_table *table, const struct ArrowSchema *schema, const struct ArrowArray *rows,
                                    vsp_error **error);
#define VSP_ARROW_SHAPE "vesper.shape"

/* How a batch becomes a record batch. No field has nulls. Text is a string, an array a list of fixed size, a reference
 * a uint32, and a range two of those. The schema's metadata, whose keys start with "vesper.", has what else a source
 * needs to give the same tables again. */
typedef enum vsp_arrow_shape {
    /* A row for each event: `run`, `luminosityBlock`, `event` and `event_time`, and then for each table a list of
     * structs, or its number of rows if it has no columns. The table "events" is left out. Nothing is lost. */
    VSP_ARROW_EVENTS = 1,
    /* For one table, a row for each of its rows: `run`, for results of blocks `luminosityBlock`, `event`, and then its
     * columns. Where a column has one of those names, the event's gets "event_" in front. */
    VSP_ARROW_ROWS,
} vsp_arrow_shape;

/* The sink of that name, which lasts as long as the plan, or NULL. */
VSP_API const vsp_sink *vsp_plan_sink(const vsp_plan *plan, const char *name);
/* From a sink's check() on: the schema of its batches. `table` is an index into its tables, for VSP_ARROW_ROWS. */
VSP_API bool vsp_sink_arrow_schema(const vsp_sink *sink, vsp_arrow_shape shape, size_t table,
                                   struct ArrowSchema *schema, vsp_error **error);
/* In the sink's write() or receiver: the batch that it was given, with that schema. The array stays valid until it is
 * released, even once the run has ended and the runtime has stopped. Columns of numbers aren't copied, unless they lie
 * in memory that is pinned for a GPU. */
VSP_API bool vsp_sink_arrow_batch(const vsp_sink *sink, vsp_arrow_shape shape, size_t table, const vsp_table *events,
                                  const vsp_table *const *tables, struct ArrowArray *batch, vsp_error **error);

/* Adds a sink whose batches come out of `stream`, for one run. `tables` is a list as in a job file. The stream has its
 * schema once the plan is made. Its get_next() waits for the run, and fails if that does. The run in turn waits while a
 * batch hasn't been taken, and ends with VSP_ERROR_STOPPED if the stream is released before its end. */
VSP_API bool vsp_job_receive_arrow(vsp_job *job, const char *name, const char *tables, vsp_arrow_shape shape,
                                   struct ArrowArrayStream *stream, vsp_error **error);

/* Secondary: a table that can only be read, for commands and vsp_run_submit(). The array is a list of structs with an
 * element for each event, and the schema names the table. It takes the array, and waits for its event. On the host the
 * table borrows the columns. On one of the runtime's devices they are copied within that device, since kernels need a
 * table in one block. From any other CUDA device or OpenCL context they are copied to the host. Only on the host can
 * there be text, bits or dictionaries. */
VSP_API vsp_table *vsp_table_from_arrow(vsp_runtime *runtime, const struct ArrowSchema *schema,
                                        struct ArrowDeviceArray *array, vsp_error **error);
/* Secondary: gives one of the caller's tables in that form, on one device or VSP_HOST, without a copy if it lies there.
 * It waits for `after` and for commands that write the table, so the array has no event. Until it is released, later
 * writes wait and the runtime can't stop. On OpenCL each buffer is a cl_mem, with the place in the array's offset.
 */
VSP_API bool vsp_table_to_arrow(const vsp_table *table, vsp_devices on, vsp_wait_list after, struct ArrowSchema *schema,
                                struct ArrowDeviceArray *array, vsp_error **error);

/* The rest is for code without an Arrow library, to make and read Arrow's structures. */

/* Arrow's format for a column's type, such as "f" or "u". NULL if it has none. */
VSP_API const char *vsp_arrow_format(vsp_type type);
/* Starts the schema of a record batch, with no fields. */
VSP_API void vsp_arrow_schema_init(struct ArrowSchema *schema);
/* Adds a child to a schema that these calls have made, and returns it. The texts are copied. */
VSP_API struct ArrowSchema *vsp_arrow_add_field(struct ArrowSchema *parent, const char *name, const char *format);
VSP_API void vsp_arrow_add_metadata(struct ArrowSchema *schema, const char *key, const char *value);
/* Gives the index'th pair of any schema's metadata, for the caller to vsp_free(). False past the last. */
VSP_API bool vsp_arrow_get_metadata(const struct ArrowSchema *schema, size_t index, char **key, char **value);

/* Starts an array without nulls. Its one buffer so far is the absent validity bitmap, which is all that a struct has.
 */
VSP_API void vsp_arrow_array_init(struct ArrowArray *array, int64_t length);
/* Adds such a child to an array that these calls have made, and returns it. */
VSP_API struct ArrowArray *vsp_arrow_add_child(struct ArrowArray *parent, int64_t length);
/* Adds the array's next buffer, of at most three. Releasing the array calls `release`, unless that is NULL. */
VSP_API void vsp_arrow_add_buffer(struct ArrowArray *array, const void *buffer, void (*release)(void *owner),
                                  void *owner);
/* Adds a buffer of recycled memory, which isn't cleared, and returns it. NULL if there is no memory. Thread-safe. */
VSP_API void *vsp_arrow_allocate_buffer(struct ArrowArray *array, uint64_t size, vsp_error **error);

VSP_END_DECLS

#endif
