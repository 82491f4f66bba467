/* The maths functions in float. */
#define CONSTANTS "backend/kernels/maths_float.h"
#define EXPORTED(name) vsp_i_##name##f
#define LANES_16 4
#define LANES_32 8
#define LANES_64 16
#define PACKED(intrinsic) intrinsic##_ps

#include "backend/cpu/maths.h"
