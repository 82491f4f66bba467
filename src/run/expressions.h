#ifndef RUN_EXPRESSIONS_H
#define RUN_EXPRESSIONS_H

#include "stream/opened.h"

/* Before the job is declared: puts factories in the place of its expressions. Those depend on the columns that the
 * source has, so a job with any gets its source here, and has that open. */
bool plan_translate_expressions(vsp_plan *self, vsp_error **error);

#endif
