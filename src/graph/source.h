/* A job's source, over all its files. */
#ifndef GRAPH_SOURCE_H
#define GRAPH_SOURCE_H

#include "base/params.h"
#include "base/stream.h"
#include "table/table.h"

/* The engine's side of it. */
typedef struct {
    bool (*begin_event)(void *data, const vsp_event_id *id);
    /* A pipe has had nothing for a moment. False stops the read. */
    bool (*waiting)(void *data, bool within_event);
    void *data;
    vsp_table **tables;
} source_reader;

typedef struct {
    layout *layout;
    bool whole;
} wanted_table;

struct vsp_source {
    const vsp_source_type *type;
    vsp_params *params;
    GPtrArray *layouts;
    GArray *wanted;
    GHashTable *properties; /* a name to a double */
    GPtrArray *property_names;
    char **files;
    size_t file;
    vsp_stream *stream;
    void *state;
    source_reader *reader;
    bool within_event;
};

/* Checks its keys and its files. The section must outlive it. If `fed` has layouts, it only declares those. */
vsp_source *source_new(const section *from, const GPtrArray *fed, vsp_error **error);
void source_free(vsp_source *self);
/* Notes that something reads this table. `columns` is NULL for a sink, which takes all that there are. */
void source_want(vsp_source *self, const char *name, const vsp_schema *columns);
/* Opens the first file, which settles the tables. */
bool source_open(vsp_source *self, vsp_error **error);
/* Goes on to the next file where one ends. */
vsp_read_result source_read(vsp_source *self, source_reader *reader, vsp_error **error);

#endif
