/* Writing sources and sinks. docs/sources-and-sinks.md is the manual. */
#ifndef VESPER_IO_H
#define VESPER_IO_H

#include <vesper/conditions.h>

VSP_BEGIN_DECLS

/* The bytes of a file or a pipe, unpacked if they are gzip. */
typedef struct vsp_stream vsp_stream;

/* Reads `size` bytes, or fewer at the end. Returns how many, or -1. */
VSP_API ptrdiff_t vsp_stream_read(vsp_stream *stream, void *buffer, size_t size, vsp_error **error);
/* The same, but returns as soon as it has any, so that events on a slow pipe aren't held up. 0 at the end. */
VSP_API ptrdiff_t vsp_stream_read_some(vsp_stream *stream, void *buffer, size_t size, vsp_error **error);
/* How many bytes have been read. */
VSP_API uint64_t vsp_stream_offset(const vsp_stream *stream);
VSP_API const char *vsp_stream_path(const vsp_stream *stream);

/* A job's source. Its functions are called by one thread at a time. */
typedef struct vsp_source vsp_source;

typedef enum vsp_read_result {
    VSP_READ_FAILED, /* with the error set */
    VSP_READ_MORE,
    VSP_READ_END,
} vsp_read_result;

typedef struct vsp_source_type {
    size_t size; /* sizeof(vsp_source_type) */
    const char *name;
    const vsp_item *items;  /* HELP, PARAM, and EMIT for each table. May be NULL */
    const char *extensions; /* such as ".h5;.hdf5": files that need no `type`. May be NULL */
    bool without_files;     /* a generator, which is opened once with no stream */
    /* Called for each file: for the first while the plan is made, and again in each pass that reads the input.
     * Returns the state, or NULL with the error set. */
    void *(*open)(vsp_source *source, vsp_stream *stream, vsp_error **error);
    /* Gives any number of whole events. */
    vsp_read_result (*read)(vsp_source *source, void *state, vsp_error **error);
    void (*close)(void *state);
    /* For ranks and shards, just after open() of a plain file: makes read() give only the events of the bytes from
     * `from` to just before `until`. Each event must belong to one byte, and a later one never to an earlier byte.
     * False, for any bytes, if this file can't be read so: Vesper then reads all of it and discards others' events, as
     * it does if this is NULL. */
    bool (*divide)(void *state, uint64_t from, uint64_t until);
    /* For `vesper merge`, just after open(): what a sink's attach() has kept in the file, or NULL. The bytes hold until
     * close(). May be NULL. */
    const void *(*attachment)(void *state, size_t *size);
    /* It reads the files of one run that follow each other in the list as one input, and numbers their events on:
     * open() is called for the first, and read() gets the others from vsp_source_next_file(). */
    bool numbers_events;
} vsp_source_type;

VSP_API const vsp_params *vsp_source_params(const vsp_source *source);
/* Which of its files is open, from 0. Files that are joined have a source each. */
VSP_API size_t vsp_source_file(const vsp_source *source);
/* Whether the job has other inputs, which may have the tables that this one is asked for. */
VSP_API bool vsp_source_is_joined(const vsp_source *source);
/* The run that `runs` gives the open file. False if the job doesn't say, and the run is then 0. */
VSP_API bool vsp_source_run(const vsp_source *source, uint32_t *run);

/* In open(), for a source whose tables depend on the file: adds a table named as the schema, which is copied. Returns
 * its index, or -1. Later files must declare the same. */
VSP_API int vsp_source_declare(vsp_source *source, const vsp_schema *schema, vsp_error **error);
/* In open(): says that the index'th table has one row an event, so that expressions may take its columns as values of
 * the event. They check it, and fail an event that has another number of rows. */
VSP_API void vsp_source_declare_single(vsp_source *source, int index);
/* In open(): the columns that factories read of the index'th table that no factory makes, or NULL past the last.
 * `whole` is set if a sink writes it. The name "*" stands for every table. Optional inputs are left out. For a later
 * file these are the tables that the first one declared. */
VSP_API const vsp_schema *vsp_source_wanted(const vsp_source *source, size_t index, bool *whole);
/* In open(), for a table that the file has: the columns that factories read of it, or NULL if the job has no use for
 * it. A source should declare each table that the job has a use for, which may be as an optional input. */
VSP_API const vsp_schema *vsp_source_find_wanted(const vsp_source *source, const char *name);
/* In open(): whether a sink may write that column. A table that is wanted `whole` needs only those columns, and the
 * ones that factories read. */
VSP_API bool vsp_source_is_column_written(const vsp_source *source, const char *table, const char *column);
/* In open(): states a fact about the events, which factories can check with vsp_setup_property(). A later file that
 * gives it another value is refused. */
VSP_API void vsp_source_set_property(vsp_source *source, const char *name, double value);

/* In read() of a type with `numbers_events`, between events: closes the stream, and sets `next` to that of the run's
 * next file. After the run's last, `next` is NULL and the stream stays open. False if the file can't be opened. */
VSP_API bool vsp_source_next_file(vsp_source *source, vsp_stream **next, vsp_error **error);
/* In read(): adds to a count of the open file, such as of words that give no row, for the summary's `counted`. Unless
 * `format` is NULL, it makes a warning the first time that the source counts any `what`. */
VSP_API void vsp_source_count(vsp_source *source, const char *what, uint64_t count, const char *format, ...)
    VSP_PRINTF(4);

/* In read(): starts an event, which lasts until the next one or until read() returns. False when the job wants no more,
 * and read() should then return VSP_READ_END. */
VSP_API bool vsp_source_begin_event(vsp_source *source, vsp_event_id id);
/* The table to vsp_table_append() the event's rows to. Tables count in the order of their declaration. */
VSP_API vsp_table *vsp_source_table(vsp_source *source, int index);

/* A job's sink. Its functions are called by one thread at a time, with the batches in input order. */
typedef struct vsp_sink vsp_sink;

typedef enum vsp_likeness {
    VSP_FILE_FOREIGN, /* no sink of this type has written it */
    VSP_FILE_ALIKE,   /* one may have, but so may another program */
    VSP_FILE_OWN,
} vsp_likeness;

/* Rows of one column, for a sink whose file ranks have filled. */
typedef struct vsp_column_part {
    size_t table;    /* 0 for the events, and then the sink's tables from 1 */
    uint32_t column; /* one past the table's last stands for its offsets: uint64_t, one more than there are events */
    size_t rows;
    const void *values; /* NULL if they are a chunk that lies in the file already, */
    uint64_t address;   /* from this byte on */
} vsp_column_part;

typedef struct vsp_sink_type {
    size_t size; /* sizeof(vsp_sink_type) */
    const char *name;
    const vsp_item *items;  /* HELP and PARAM. May be NULL */
    const char *extensions; /* files that need no `type`. May be NULL */
    bool without_file;
    /* Refuses tables that it can't write, while the plan is made. May be NULL. */
    bool (*check)(vsp_sink *sink, vsp_error **error);
    /* `path` is an empty file, which is held with flock() and gets the final name once the job has succeeded; or a pipe
     * or device; or "-" for standard output. Returns the state, or NULL with the error set. */
    void *(*open)(vsp_sink *sink, const char *path, vsp_error **error);
    /* `events` has the columns of vsp_event. The tables hold until the call returns. */
    bool (*write)(void *state, const vsp_table *events, const vsp_table *const *tables, vsp_error **error);
    /* Called before the first batch that a payload serves. May be NULL. */
    bool (*note)(void *state, const vsp_provenance *provenance, vsp_error **error);
    /* Frees the state. `complete` is false if the job has failed, and nobody will read the file as it is. */
    bool (*close)(void *state, bool complete, vsp_error **error);
    bool closes_last; /* close() itself publishes, so it waits until the sinks that don't have closed well */
    /* For checkpoints, between batches: writes out what it holds, or gives it as the token. That is any bytes, none by
     * default, which hold until the next call. A job can't be resumed if a sink of single events lacks this or
     * resume(). */
    bool (*save)(void *state, const void **token, size_t *size, vsp_error **error);
    /* In place of open(), with the token of the last save() or of the one before. A file that is written through
     * vsp_sink_output() is again as that save() left it. Any other output is the sink's to check and take back. */
    void *(*resume)(vsp_sink *sink, const char *path, const void *token, size_t size, vsp_error **error);
    /* In a shard, just before close(): keeps those bytes in the file. Without it, the files can't be merged. */
    bool (*attach)(void *state, const void *bytes, size_t size, vsp_error **error);
    /* Before open(), for a file that has the final name already. The job is refused if that is foreign, or if it is
     * only alike and lacks Vesper's label. If this is NULL, any file counts as the sink's own. */
    vsp_likeness (*recognise)(vsp_sink *sink, const char *path);
    /* These three let ranks write columns of numbers straight into the file. They are for a format that keeps each
     * column in chunks, of as many rows as fit in `chunk_bytes` and at least one, as they lie in memory. Without them,
     * rank 0 gives the sink all events. */
    size_t chunk_bytes;
    /* In place of open(), once the ranks have ended. The sink must leave the bytes from 65,536 to just before `end`
     * alone. `end` is 0 if there are none. */
    void *(*open_filled)(vsp_sink *sink, const char *path, uint64_t end, vsp_error **error);
    /* In place of write(). Each column's parts come in their order: text and the first chunk as values, and the rest as
     * chunks, of which only the last may have fewer rows than it has room for. A table named "events" is left out. */
    bool (*add_part)(void *state, const vsp_column_part *part, vsp_error **error);
    /* After check(): false if this sink's keys rule those three out, as compression does. May be NULL. */
    bool (*can_fill)(vsp_sink *sink);
} vsp_sink_type;

VSP_API const vsp_params *vsp_sink_params(const vsp_sink *sink);
/* The schema of the index'th of its `tables`, or NULL past the last. */
VSP_API const vsp_schema *vsp_sink_schema(const vsp_sink *sink, size_t index);
/* Whether its events are single ones or the results of folds. */
VSP_API vsp_level vsp_sink_level(const vsp_sink *sink);
/* In open() and later: the whole job with every default filled in, as a job file. */
VSP_API const char *vsp_sink_configuration(const vsp_sink *sink);
/* The source's index'th property, or NULL past the last. Results for each block also have "per_block", which is 1. */
VSP_API const char *vsp_sink_property(const vsp_sink *sink, size_t index, double *value);

/* A sink's file, which Vesper can take back to a checkpoint. */
typedef struct vsp_output vsp_output;

/* In open() or resume(), for a sink that then writes in no other way: the file at `path`, until close() has returned.
 * NULL for a pipe, a device or standard output. */
VSP_API vsp_output *vsp_sink_output(vsp_sink *sink);
/* Writes anywhere, unbuffered. A gap is zeros. Once a write has failed, so do all later ones, even of no bytes. */
VSP_API bool vsp_output_write(vsp_output *output, uint64_t offset, const void *bytes, size_t size, vsp_error **error);
/* Gives zeros past the end. */
VSP_API bool vsp_output_read(vsp_output *output, uint64_t offset, void *bytes, size_t size, vsp_error **error);
VSP_API uint64_t vsp_output_size(const vsp_output *output);

VSP_END_DECLS

#endif
