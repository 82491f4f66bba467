/* What `vesper build` says of a mistake in one of Vesper's macros. Nothing here is for direct use. */
#ifndef VESPER_EXPLAIN_H
#define VESPER_EXPLAIN_H

#include <vesper/base.h>

VSP_BEGIN_DECLS

/* With these options a preprocessor leaves the macros of factories and kernels as they were written. */
#define VSP_I_KEEP_MACROS "-DVESPER_DECLARE_H -DVESPER_KERNEL_H"

/* Fails at the first wrong use of such a macro. `preprocessed` is a source after those options, and `definitions` is
 * what `cc -E -dM` prints of it without them. */
VSP_API bool vsp_i_check_macros(const char *preprocessed, const char *definitions, vsp_error **error);

VSP_END_DECLS

#endif
