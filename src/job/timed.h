/* What a job says of its inputs that are joined by time: their keys, and the names of the tables that come of them.
 * Those follow from the job alone, so factories can be ordered before any input is open. */
#ifndef JOB_TIMED_H
#define JOB_TIMED_H

#include "job/factory.h"
#include "job/job.h"

#define ALIGNED_COLUMN "aligned_ns"
#define SLICE_STARTS "slice_starts"

/* Its names are interned. */
typedef struct {
    const section *section;
    size_t file;                  /* which of the section's it is of, if those are joined. Otherwise 0 */
    const char *own;              /* what its source is asked for */
    bool is_named;                /* the key `join_time` gives that name */
    const char *column;           /* of its times */
    const char *name, *stem;      /* in the job, with and without the file's number */
    const char *wide, *wide_stem; /* the same for its rows with those of the overlap */
} timed_table;

bool section_is_timed(const section *from);
/* Adds the keys of such a section, other than those that its type has. */
bool timed_declare_keys(vsp_params *params, vsp_error **error);
/* An array of timed_table, in the order of the inputs. */
GArray *job_timed_tables(const vsp_job *job);

/* The factory's list of all timed tables, or NULL if it has none. */
declaration *factory_timed_list(const declared_factory *of);
/* Gives that list its names. */
bool factory_bind_timed(declared_factory *self, const vsp_job *job, vsp_error **error);

/* The rows of a timed table within the window of each event that a factory unfolds. Its names are interned. */
typedef struct {
    const char *name, *stem;
    const char *wide, *wide_stem; /* of the table that they are taken from */
} window_table;

/* An array of those that come with the output: one for each timed table, or none. */
GArray *factory_windows(const declared_factory *maker, const declaration *made, const vsp_job *job);

#endif
