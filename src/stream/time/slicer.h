/* Inputs that are joined by time, as one source whose events are slices. */
#ifndef STREAM_TIME_SLICER_H
#define STREAM_TIME_SLICER_H

#include "stream/source.h"

/* For a source that has `inputs`. */
extern const vsp_source_type slicer_type;

/* Before its source is made: gives a timed section the defaults that suit it. */
void slicer_prepare_section(section *from, const vsp_source_type *type);
/* For a job without timed inputs: refuses keys of slices that don't have their default. */
bool slicer_check_unused_keys(const vsp_job *job, vsp_error **error);
/* Gives a source of that type the job's keys and timed tables. */
bool slicer_attach(vsp_source *self, const vsp_job *job, vsp_error **error);

#endif
