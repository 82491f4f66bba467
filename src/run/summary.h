/* What a run did, in JSON. */
#ifndef RUN_SUMMARY_H
#define RUN_SUMMARY_H

#include "base/json.h"
#include "run/run.h"

/* The summary of this process alone, whose rounds are over. */
JsonNode *summary_of_own(vsp_run *run);
/* Waits for the run's end. On rank 0 it has the other ranks' figures too. */
JsonNode *summary_of_all(vsp_run *run);

/* The figures between rounds, when so many events are finished. */
run_figures summary_figures(const vsp_run *run, uint64_t finished);
/* That of this process while it runs. Another thread than the writer's must have the observer's lock. */
JsonNode *summary_so_far(const vsp_run *run, run_figures figures);
/* Gives it to the run's observer, if there is one. For the writer's thread, between rounds. */
void summary_freeze(vsp_run *run);
#endif
