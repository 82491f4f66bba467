/* A kernel that calls what no device has. */
#include <stdlib.h>

#include <vesper.h>

VSP_TABLE(number, (int64_t, n));

VSP_KERNEL(calls_libc, OUT_EVENT(number, out))
{
    VSP_FOR_EVENTS(e)
        out.n[e] = strtol("42", NULL, 10);
}
