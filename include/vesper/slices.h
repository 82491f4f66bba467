/* Inputs that are joined by time, as factories and sources see them. docs/time.md is the manual. */
#ifndef VESPER_SLICES_H
#define VESPER_SLICES_H

#ifndef VSP_DEVICE
#include <vesper.h>

VSP_BEGIN_DECLS

/* In open(): whether the source is joined by time. Its events then only carry rows, and say their run. */
VSP_API bool vsp_source_is_timed(const vsp_source *source);
/* For such a source that knows how far its clock has got, whether or not it has rows. Call it in open(), with
 * -INFINITY, and the key `late_ns` is left to the source. In read() it ends the open event, and promises that no later
 * row has an earlier time than this, in the unit of its column. False when the job wants no more. */
VSP_API bool vsp_source_reach_time(vsp_source *source, double time);

VSP_END_DECLS
#endif

/* IN_LIST(vsp_timed, name) is all the job's timed tables, with their overlap. Each ascends in time within a slice. */
VSP_TABLE(vsp_timed, (int64_t, aligned_ns));
/* The table `slice_starts` has a row for each of those: how many of the run's rows come before its first. */
VSP_TABLE(vsp_slice_start, (uint64_t, rows_before));

#endif
