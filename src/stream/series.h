/* The files of a sink that has the key `new_file`: their names, where each ends, and the provenance that each needs. */
#ifndef STREAM_SERIES_H
#define STREAM_SERIES_H

#include "conditions/condition.h"

typedef struct {
    /* A file has no more than this. */
    vsp_level level;
    uint64_t most_bytes, most_events, most_ns;

    char *stem, *extension; /* the first has the folder too */
    uint64_t number;        /* of the next file to get its name */
    atomic_uint_fast64_t finished;
    bool is_broken; /* the open file can't be completed */

    /* The open file, if it has any events. */
    vsp_event_id first;
    uint64_t bytes, events, due_ns;

    GPtrArray *in_force; /* the last record of each condition that a file has been given */
    GPtrArray *untold;   /* those that have come since */
} file_series;

/* Reads the sink's key. `target` is the path that the names are made from. */
file_series *series_new(const vsp_params *params, const char *target, vsp_error **error);
void series_free(file_series *self);

/* Refuses if the folder has files of the series, unless the sink is to number on from them. */
bool series_find_start(file_series *self, const vsp_params *params, vsp_error **error);
/* The final name of the open file, and a name for one that was never finished. The caller frees them. */
char *series_name(const file_series *self);
char *series_unfinished_name(const file_series *self);
/* How many files it has completed, and their pattern, for the caller to free. */
char *series_describe(const file_series *self);

void series_begin_file(file_series *self, const vsp_event_id *first);
void series_end_file(file_series *self);
/* Counts as many of the events from `from` on into the open file as it has room for, and returns their number. A file
 * has room for its first event, however large. */
uint32_t series_take_events(file_series *self, const vsp_table *const *tables, size_t count, uint32_t from,
                            uint32_t events);

/* Copies it. */
void series_note(file_series *self, const vsp_provenance *record);
/* The records that the open file lacks, which for a new one include those that are still in force. The caller frees the
 * array. */
GPtrArray *series_take_notes(file_series *self, bool is_new_file);

#endif
