/* What lets a source or a sink keep up with many workers. A source adds rows with vsp_source_begin_event() and
 * vsp_table_append(). The secondary calls here give the same result, and are only for one that has been measured to
 * hold its job up. docs/sources-and-sinks.md is the manual. */
#ifndef VESPER_BULK_H
#define VESPER_BULK_H

#include <vesper/io.h>

VSP_BEGIN_DECLS

/* One table's rows for many events. Event e has those from offsets[e] to just before offsets[e + 1] of each column.
 * With `offsets` NULL it has just row e. */
typedef struct vsp_bulk_rows {
    const uint32_t *offsets;
    const void *const *columns;
} vsp_bulk_rows;

/* Secondary, in read(): copies whole events, with their text. `tables` has an entry for each of the source's. False
 * when the job wants no more, and read() should then return VSP_READ_END. */
VSP_API bool vsp_source_add_events(vsp_source *source, const vsp_event_id *ids, uint32_t count,
                                   const vsp_bulk_rows *tables);
/* Secondary: the same for events that differ from the first only in their numbers, which count on. */
VSP_API bool vsp_source_add_counted(vsp_source *source, vsp_event_id first, uint32_t count,
                                    const vsp_bulk_rows *tables);

/* Writes rows, to columns[c] for each column. `columns` is NULL if they aren't wanted after all. */
typedef void (*vsp_row_filler)(void *const *columns, void *data);

/* Secondary: like vsp_table_append() on the open event's index'th table, which has no text, but leaves the values to a
 * worker. `fill` is called exactly once, even if this fails: on any thread, and perhaps after the source has been
 * closed. */
VSP_API bool vsp_source_append_later(vsp_source *source, int index, size_t rows, vsp_row_filler fill, void *data,
                                     vsp_error **error);

/* Work that a source or a sink hands to a CPU worker. */
typedef struct vsp_chore vsp_chore;

/* While a job runs. `work` must not wait for other work. Each chore must be finished. */
VSP_API vsp_chore *vsp_chore_start(void (*work)(void *data), void *data);
/* Does the work itself if no worker has begun it, and else waits for that. Frees the chore, which may be NULL. */
VSP_API void vsp_chore_finish(vsp_chore *chore);
/* The same, but work that hasn't begun is never done. */
VSP_API void vsp_chore_cancel(vsp_chore *chore);
/* How many chores to keep under way, so that every worker can have one. */
VSP_API unsigned vsp_chore_count(void);

/* Secondary, in write(): has a worker call `work`, which may go on after write() has returned and must not wait for
 * other work. It may read the offsets and the columns of numbers of that call's tables, through pointers that write()
 * has taken, but neither their text nor the tables themselves. `done` follows it exactly once, even if the job fails:
 * in the order in which the work was deferred, never beside another function of the sink, and at the latest before
 * save() or close(). This call may itself run the `done` of earlier work, or wait for that. Neither function may defer
 * or finish work. In the sink's open(), resume() and close(), it calls both at once. */
VSP_API void vsp_sink_defer(vsp_sink *sink, void (*work)(void *data), void (*done)(void *data), void *data);
/* In a function of the sink: waits for all the work that it has deferred, and calls each `done`. */
VSP_API void vsp_sink_finish_deferred(vsp_sink *sink);
/* Secondary: like vsp_output_write() for bytes that have never been written, and lie beyond what the file had at the
 * last save(). Thread-safe, so that deferred work can call it, if nothing else reads or writes those bytes meanwhile.
 * vsp_output_size() includes them once it has returned. A failure is reported by the next vsp_output_write(), or else
 * by the next checkpoint or the job's end. */
VSP_API void vsp_output_fill(vsp_output *output, uint64_t offset, const void *bytes, size_t size);

/* The length of a plain file that isn't packed. For any other stream it is -1, and the next two can't be used. */
VSP_API int64_t vsp_stream_size(const vsp_stream *stream);
/* Like vsp_stream_read(), from that byte on, and the stream stays where it is. Thread-safe. */
VSP_API ptrdiff_t vsp_stream_read_at(const vsp_stream *stream, uint64_t offset, void *buffer, size_t size,
                                     vsp_error **error);
VSP_API bool vsp_stream_seek(vsp_stream *stream, uint64_t offset, vsp_error **error);

VSP_END_DECLS

#endif
