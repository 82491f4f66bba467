/* The maths functions in double. */
#define CONSTANTS "backend/kernels/maths_double.h"
#define EXPORTED(name) vsp_i_##name
#define LANES_16 2
#define LANES_32 4
#define LANES_64 8
#define PACKED(intrinsic) intrinsic##_pd

#include "backend/cpu/maths.h"
