/* A kernel that PoCL's compiler refuses, and any other takes. */
#include <vesper.h>

#ifdef POCL_DEVICE_ADDRESS_BITS
#error this is not for PoCL
#endif

VSP_TABLE(number, (int64_t, n));

VSP_KERNEL(choosy, IN(number, in), OUT_LIKE(number, out, in))
{
    VSP_FOR_ROWS(i, in)
        out.n[i] = in.n[i] + 1;
}
