/* The table `raw_hits` of a camera that is joined by time. It has each word with the time that the join needs. */
#ifndef TIMEPIX_RAW_HITS_H
#define TIMEPIX_RAW_HITS_H

#include "timepix.h"

/* In open(): returns the table's index, or -1. */
int raw_hits_declare(vsp_source *source, vsp_error **error);
/* Adds the open event's words, which lie near that time. */
bool raw_hits_list(vsp_source *source, int index, int64_t near_ticks, vsp_error **error);

#endif
