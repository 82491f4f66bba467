/* A source whose one file is a live input. source.c calls these in the place of going from file to file. */
#ifndef STREAM_LIVE_SOURCE_H
#define STREAM_LIVE_SOURCE_H

#include "live/input.h"
#include "stream/source.h"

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

/* The rest take a job's source, which may be a join, and may have no live input. */

/* Thread-safe: has each input end with what has arrived. It does nothing, and returns false, unless all are live and
 * none is a replay. */
bool source_stop_live(vsp_source *self);
/* After the last read: lets go of the senders, and finishes the recordings. */
void source_finish_live(vsp_source *self);
/* After that: what has ended an input before its time, or NULL. */
const vsp_error *source_live_failure(const vsp_source *self);
/* Thread-safe: adds the member `live` to the summary. */
void source_summarise_live(const vsp_source *self, JsonBuilder *json);

#endif
