/* Looking through a condition's payloads before any event asks for one. */
#ifndef CONDITIONS_SURVEY_H
#define CONDITIONS_SURVEY_H

#include <vesper/define.h>

#include "base/section.h"

/* Opens the condition of that section apart from its job, and does what vsp_tailor_visit() promises. `table` names the
 * payloads' table, and has the columns to load. */
bool condition_survey(const section *from, const vsp_schema *table, vsp_payload_visitor visit, void *data,
                      vsp_error **error);

#endif
