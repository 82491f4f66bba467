/* Writing a source for a format that keeps columns in groups of rows, as ROOT and Parquet do. The source describes a
 * file and reads the fields that it is asked for. Vesper makes tables and events of them, converts and checks values,
 * reads ahead on the workers and divides the file. vesper.h doesn't include this. docs/sources-and-sinks.md is the
 * manual, and docs/formats.md says which tables a file's fields become. */
#ifndef VESPER_COLUMNAR_H
#define VESPER_COLUMNAR_H

#include <vesper/arrow.h>

VSP_BEGIN_DECLS

/* The keys that such a source's VSP_ITEMS() must have. */
#define VSP_COLUMNAR_KEYS                                                                                              \
    PARAM(vsp_text, table, "", "a name for the table of a flat file, or of the fields that are in no collection"),     \
        PARAM(vsp_text, run_column, "run", "the field of runs; without one they are 0"),                               \
        PARAM(vsp_text, block_column, "luminosityBlock", "the field of blocks; without one they are 0"),               \
        PARAM(vsp_text, event_column, "event", "the field of event numbers; without one, rows are numbered events"),   \
        PARAM(vsp_text, time_column, "", "the field of event times, in whole ns or as timestamps")

/* Metadata of a field that exists but can't be a column, whatever its format. The value says why, to follow the field's
 * name: "is a std::map<int,float>". Vesper finds that out itself for Arrow's types, such as lists of lists. */
#define VSP_FIELD_UNUSABLE "vesper.unusable"
/* Metadata, with any value, of a field that is read only if the job names it, as one that repeats others is. */
#define VSP_FIELD_HIDDEN "vesper.hidden"
/* Metadata of the whole schema: the name that a flat file's table has unless the job gives another. */
#define VSP_FILE_TABLE "vesper.table"
/* The same for the default of the key `time_column`. Those of the other three are named alike. */
#define VSP_FILE_TIME_COLUMN "vesper.time_column"

/* What to read. A leaf is a field without children, and a schema's leaves count depth first, as Parquet's columns do.
 */
typedef struct vsp_group_request {
    size_t group;
    uint64_t first_row, rows;         /* in the file: that group's, or those of a slice of it */
    uint64_t rows_before;             /* in the group's earlier slices */
    const struct ArrowSchema *schema; /* the file's, with only the chosen leaves and their parents */
    const int *fields;                /* for each child of `schema`, its index in the file's */
    const int *leaves;                /* the chosen leaves' indices in the file's schema, ascending */
    size_t leaf_count;
    /* Where read() may keep what isn't thread-safe, such as an open reader. It is NULL at first, and no two calls use
     * it at once. All calls for one open file ask for the same fields. */
    void **local;
} vsp_group_request;

typedef struct vsp_columnar_file {
    size_t size; /* sizeof(vsp_columnar_file) */
    /* A struct of all the file's fields, with the metadata that a sink has kept. vsp_columnar_open() takes it. */
    struct ArrowSchema schema;
    /* The rows of each group: whatever is read at once, and best some MiB. They are copied. */
    const uint64_t *group_rows;
    size_t groups;
    /* Sets `batch` to a struct of the group's rows. If that isn't laid out as the request's schema, it sets `schema`
     * too, and fields are found by name. Lists may share their offsets. It is called by several threads at once, most
     * of them workers, and must not wait for other work. The batch must stay valid after close(), since tables borrow
     * its buffers. Vesper checks its offsets, and puts the file's name and the rows in front of the error. */
    bool (*read)(void *data, const vsp_group_request *request, struct ArrowArray *batch, struct ArrowSchema *schema,
                 vsp_error **error);
    /* How many bytes the file claims that read() will need, so that an absurd number is refused first. May be NULL. */
    uint64_t (*measure)(void *data, const vsp_group_request *request);
    void (*free_local)(void *local); /* called before close(), for each that isn't NULL. May be NULL */
    void (*close)(void *data);       /* called exactly once, even if vsp_columnar_open() fails. May be NULL */
    void *data;
    /* For an address, which Vesper can't read itself: text that changes if the content does, such as the file's UUID
     * and size. It is NULL for a file. */
    const char *fingerprint;
    /* For a group whose chosen fields are too large to read at once: how many rows a slice of it should have. read()
     * gets its slices in order, one at a time and with the same `local`, and perhaps not the last ones. May be NULL. */
    uint64_t (*slice)(void *data, const vsp_group_request *request);
    /* It has no groups, and can be read only from start to end, as a pipe can. read() is then called on the source's
     * thread, and gives a batch of any length, or leaves it released at the end. */
    bool is_sequential;
} vsp_columnar_file;

/* In a source's open(), as its result: declares the tables that the job has a use for, and returns the state for the
 * next four, which are the source type's functions. It calls no read(). From within vsp_columnar_read(), open() may be
 * called for a later file, which is read ahead, or for an earlier one, which is only counted.
 *
 * A type whose `extensions` have a scheme, as in ".root;root://;https://", opens such addresses itself. Its stream is
 * then empty, and vsp_stream_path() is the address. */
VSP_API void *vsp_columnar_open(vsp_source *source, vsp_columnar_file *file, vsp_error **error);
VSP_API vsp_read_result vsp_columnar_read(vsp_source *source, void *state, vsp_error **error);
VSP_API void vsp_columnar_close(void *state);
VSP_API bool vsp_columnar_divide(void *state, uint64_t from, uint64_t until);
/* The file's `data`, for the type's attachment(). */
VSP_API void *vsp_columnar_data(void *state);

/* For the sink of such a format, in close(), if its type has attach() but no note(): the records that note() would have
 * been given, also before a checkpoint, as a JSON array of objects with the members of vsp_provenance. */
VSP_API const char *vsp_sink_provenance(const vsp_sink *sink);
/* From a sink's check() on: whether its table of that name has one row an event, because the source has made it of
 * fields that are no lists. A later file may still have lists there. */
VSP_API bool vsp_sink_is_single(const vsp_sink *sink, const char *table);

VSP_END_DECLS

#endif
