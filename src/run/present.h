/* The member "now" of a snapshot's summary: what is true of a run at this moment, and is of no use once it is over. */
#ifndef RUN_PRESENT_H
#define RUN_PRESENT_H

#include "run/run.h"

/* The caller has the observer's lock. */
JsonNode *present_describe(vsp_run *run, const recent_window *window);

#endif
