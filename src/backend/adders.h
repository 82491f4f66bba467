/* On a device, vsp_atomic_add() finds the folds' lists of spills through the kernel's vsp_i_k, and OpenCL C 1.2 has no
 * variable that a helper function could share with its kernel. Nor can a macro add a parameter to a function that it
 * only precedes, so the text is edited. */
#ifndef BACKEND_ADDERS_H
#define BACKEND_ADDERS_H

#include "base/base.h"

/* Gives vsp_i_k as a first argument to each VSP_FUNCTION that adds, by itself or through
 * macros and other helpers. */
void adders_pass_kernel(GString *text);
/* Whether the text may use what vsp_atomic_add() returns. False only if each call is plainly a statement by itself. */
bool adders_use_results(const char *text);

#endif
