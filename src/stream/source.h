/* A source at run time, over all its files. job_source.h makes one. */
#ifndef STREAM_SOURCE_H
#define STREAM_SOURCE_H

#include "job/job.h"
#include "job/source.h"
#include "table/bulk.h"
#include "text/stream.h"

/* Rows whose values are yet to be written. */
typedef struct {
    vsp_table *table;
    uint32_t first;
    vsp_row_filler fill;
    void *data;
} late_rows;

/* Calls its function, which then lets go of its data. It is thread-safe once table_place_rows() has been called. */
void late_rows_fill(const late_rows *self, bool wanted);

/* Where a source's events go. */
typedef struct {
    bool (*begin_event)(void *data, const vsp_event_id *id);
    bool (*add_bulk)(void *data, const bulk *events);
    /* If this is NULL, such rows are filled at once. */
    void (*fill_later)(void *data, const late_rows *rows);
    /* A pipe has had nothing for a moment. False stops the read. */
    bool (*waiting)(void *data, bool within_event);
    void *data;
    vsp_table **tables;
    /* As source_drop_events(). May be NULL. */
    bool (*drop_events)(void *data, uint64_t count);
    /* Takes back the event that was begun last, and returns whether it could. May be NULL. */
    bool (*retract_event)(void *data);
    /* As vsp_source_reach_time(). May be NULL. */
    bool (*reach_time)(void *data, double time);
} source_reader;

/* The property of events that are results for each block. */
#define PER_BLOCK "per_block"

/* What vsp_source_count() has added up. */
typedef struct {
    char *what, *path;
    size_t file;
    /* A file is read again in later passes and by shards, so what counts is the reading that got furthest. */
    uint64_t this_reading, most;
} source_count;

struct vsp_source {
    const vsp_source_type *type;
    vsp_params *params;
    GPtrArray *layouts;     /* of the tables that it has declared */
    GArray *wanted;         /* of wanted_table */
    GHashTable *properties; /* a name to a double */
    GPtrArray *property_names;
    GArray *sections;     /* for source_describe() */
    bool settled;         /* it has been opened, so its tables are known */
    bool is_program;      /* the program gives the events, so they come only once */
    bool program_rewinds; /* unless it can give them again for a pass */
    const char *encoding; /* of its text files, or NULL if its type has a key of that name for itself */
    uint64_t event_limit; /* in bytes, or 0 */
    /* The plan has these two set. */
    uint64_t read_ahead_bytes; /* or 0 for as much as suits the workers */
    bool ids_are_unseen;       /* see unread.h */

    /* Its files. It reads those from `first_file` to before `end_file`. */
    char **files; /* all that its section lists, or NULL */
    size_t first_file, file, end_file;
    GPtrArray *digests; /* of the files that it reads */
    vsp_error *changed; /* tells of a file that has changed while it was read */
    vsp_stream *stream;
    void *state;  /* its type's, for the open file */
    void *shared; /* what a built-in type keeps from file to file */
    GDestroyNotify free_shared;
    GQueue opened_ahead;  /* the files that follow the open one: see source_open_ahead() */
    bool reads_on;        /* it goes from file to file by itself, and reads each whole */
    vsp_error *conflict;  /* tells of a property that a later file gives another value */
    bool lacks_runs;      /* its run is 0 only because nothing gives one */
    bool lacks_blocks;    /* the same for its block */
    bool has_unread_runs; /* the job gives `runs`, and its type hasn't asked for them */

    source_reader *reader;
    bool within_event;

    struct live_input *live; /* NULL unless its one file is a live input: see live_source.h */
    uint64_t opened_at;      /* the byte of its stream at which the type last opened that */
    /* These two are the job's source's, which may be a join. */
    const atomic_uint_fast64_t *events_read; /* the run's count, or NULL before it has one */
    atomic_uint_fast64_t dropped;            /* the events that shedding.h has left out */

    /* A join is a source whose inputs are sources. */
    GPtrArray *inputs;  /* NULL unless it is a join */
    GPtrArray *stems;   /* in a join, each table's name without its number */
    vsp_source *whole;  /* the join that it is an input of, or NULL */
    bool joined;        /* that join has other inputs too */
    bool numbered;      /* it reads one file of a section with the key `join` */
    bool joins_by_time; /* it is a join whose inputs are read by threads that run by themselves */
    /* These two are for an input of such a join. */
    bool tells_time;   /* it calls vsp_source_reach_time() */
    GHashTable *units; /* from "TABLE.COLUMN" to the int64_t ns that its file states for 1. Otherwise NULL */

    /* What it has skipped in the latest reading from the start. A join counts for its inputs. */
    uint64_t tolerated; /* how many damaged ranges it may skip */
    uint64_t damaged, damaged_bytes;
    uint64_t damage_end; /* where the latest such range of the open file ends, or 0 */
    unsigned warned;
    GArray *counts; /* of source_count */
};

#define INPUT(source, index) ((vsp_source *)(source)->inputs->pdata[index])

/* What it reads: the inputs of a join, or else itself. NULL past the last. */
static inline const vsp_source *source_input(const vsp_source *self, guint index)
{
    return self->inputs ? (index < self->inputs->len ? INPUT(self, index) : NULL) : index ? NULL : self;
}

/* Whether it is an input of a join by time. */
static inline bool source_is_timed(const vsp_source *self)
{
    return self->whole && self->whole->joins_by_time;
}

/* Whether it has a live input. */
bool source_is_live(const vsp_source *self);

GArray *source_counts_new(void);
/* Before a file is read from its start. */
void source_counts_restart(GArray *counts, size_t file);

/* The section must outlive it. */
vsp_source *source_alloc(const vsp_source_type *type, const section *from);
/* Checks its keys, and that its files can be read. */
bool source_read_keys(vsp_source *self, vsp_error **error);
void source_free(vsp_source *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(vsp_source, source_free)
/* The table that a key `out.TABLE` renames, or NULL for another key. */
const char *source_key_renames(const setting *given);
/* The first input that the index'th of the job's source sections has, or NULL past the last. */
const vsp_source *source_of_section(const vsp_source *self, guint index);
/* Once it is open, what planning needs to know of it. */
source_description source_describe(vsp_source *self);

/* Whether a sink takes that table. */
bool source_is_written(const vsp_source *self, const char *name);
/* Refuses another value than the one that it has. */
bool source_check_property(const vsp_source *self, const char *origin, const char *name, double value,
                           vsp_error **error);
/* Opens the first file, which settles the tables. */
bool source_open(vsp_source *self, vsp_error **error);

/* Goes on to the next file where one ends. */
vsp_read_result source_read(vsp_source *self, source_reader *reader, vsp_error **error);
/* Stays with the open file. This and the next two are for a source of files that is no join. */
vsp_read_result source_read_file(vsp_source *self, source_reader *reader, vsp_error **error);
/* Whether that file is read on from the one before it, and so has no events of its own. */
bool source_file_follows(const vsp_source *self, size_t file);
/* Opens that file afresh. */
bool source_go_to(vsp_source *self, size_t file, vsp_error **error);
/* In read(): has its type open and close another of its files. */
bool source_glance_at(vsp_source *self, size_t file, vsp_error **error);
/* In read(): opens the first file that isn't open yet, and keeps it for its turn. False if there is none that is sure
 * to be read whole, or if it can't be opened, which is then reported in its turn. */
bool source_open_ahead(vsp_source *self);
/* In open(): for an address, fails unless its content has that fingerprint each time. Does nothing for a file. */
bool source_check_fingerprint(vsp_source *self, const char *fingerprint, vsp_error **error);
/* Calls its type's divide(). False if that has none, or the file has no size. */
bool source_divide(vsp_source *self, uint64_t from, uint64_t until);
/* After the last read: stops the inputs of a join by time, which may still be reading ahead. */
void source_stop_threads(vsp_source *self);
/* After the last read: fails if a file has changed while it was read. */
bool source_check_unchanged(vsp_source *self, vsp_error **error);
/* Refuses an input that can be read only once. `why` starts the message, and is NULL for passes. */
bool source_check_rewinds(const vsp_source *self, const char *why, vsp_error **error);
/* The next read starts from the first event again, with the same tables. */
bool source_rewind(vsp_source *self, vsp_error **error);

/* As vsp_source_run(), but not on its type's behalf. */
bool source_given_run(const vsp_source *source, uint32_t *run);
/* As vsp_source_add_events(). */
bool source_add_bulk(vsp_source *source, const bulk *events);
/* In read(): if the job has no use for any of so many next events, counts them as given. Returns whether it has. */
bool source_drop_events(vsp_source *source, uint64_t count);
/* In read(), between events: lets the events so far leave. False if the job has stopped. */
bool source_pause(vsp_source *self);
/* Its open file, or else its type, for messages. */
const char *source_origin(const vsp_source *self);

/* For a source whose one file is a live input, source.c calls these of live_source.c. */

/* Declares the keys of live inputs, if the section has such an input or such a key. */
bool live_declare_keys(vsp_source *self, vsp_error **error);
/* Whether Vesper reads that address as a live input, and doesn't leave it to the source's type. */
bool is_live_file(const vsp_source *self, const char *path);
/* Checks the keys and makes `live`. Nothing is connected to yet. */
bool live_attach(vsp_source *self, vsp_error **error);

/* Opens the next part with the source's type. VSP_READ_END if there is none, which is a failure for the first. */
vsp_read_result live_open(vsp_source *self, vsp_error **error);
/* As source_read(). */
vsp_read_result live_read(vsp_source *self, vsp_error **error);
/* As vsp_source_next_file(). */
bool live_next_stream(vsp_source *self, vsp_stream **next, vsp_error **error);

/* The rest is for live_source.c. */

/* Whether its type opens such addresses itself. */
bool source_takes_scheme(const vsp_source *self, const char *address);
/* What its streams call while they have nothing. */
bool source_wait(void *source);
/* Frees its stream, and takes that one, which may be NULL. */
void source_use_stream(vsp_source *self, vsp_stream *stream);
/* Calls its type's open() on its stream. */
bool source_open_type(vsp_source *self, vsp_error **error);
/* Sets the error, if its type has failed without doing so. Returns false. */
bool source_blame(const vsp_source *self, vsp_error **error);

#endif
