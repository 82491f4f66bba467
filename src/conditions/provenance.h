/* A record of provenance as JSON, for the summary and for sinks alike. condition.h has the other calls on records. */
#ifndef CONDITIONS_PROVENANCE_H
#define CONDITIONS_PROVENANCE_H

#include "base/json.h"

/* Adds all its members but the condition's name to the open object. */
void provenance_add_members(const vsp_provenance *self, JsonBuilder *json);

#endif
