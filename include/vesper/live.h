/* What a source can do about a sender that goes in the middle of a record. It needs none of this: a source that fails
 * at the end of a connection is taken to have met such a record, unless it has `numbers_events`. docs/live.md is the
 * manual. */
#ifndef VESPER_LIVE_H
#define VESPER_LIVE_H

#include <vesper/io.h>

VSP_BEGIN_DECLS

/* Whether its bytes come as a sender writes them, and so may stop anywhere. A file of a followed folder is live until
 * it has turned out to be whole. Reading a live stream in open() keeps the job from starting until a sender has come.
 */
VSP_API bool vsp_stream_is_live(const vsp_stream *stream);
/* At the end of a live stream: says that its last `size` bytes are only a part of a record, and are left out. The
 * source then ends as usual, and Vesper notes the gap or fails the job. */
VSP_API void vsp_stream_cut_short(vsp_stream *stream, uint64_t size);

/* For a format whose messages state their size, before taking the memory: refuses one that is larger than the key
 * `message_limit`. Any size passes on a stream that isn't a connection. */
VSP_API bool vsp_stream_check_message(const vsp_stream *stream, uint64_t size, vsp_error **error);

VSP_END_DECLS

#endif
