/* Factories that fail, and types with their author's mistakes. */
#include "model.h"

VSP_KERNEL(fail_kernel, IN(vsp_event, events), OUT_EVENT(number, out), PARAM(uint64_t, from, 0))
{
    VSP_FOR_EVENTS(e) {
        if (events.event[e] == from)
            vsp_fail(e, "the first bad event");
        else if (events.event[e] > from)
            vsp_fail(e, "a later bad event");
        out.n[e] = 1;
    }
}

VSP_HOST_FACTORY(fail_host, IN(vsp_event, events), OUT_EVENT(number, out), PARAM(uint64_t, from, 0))
{
    if (events.event[0] >= from)
        vsp_fail_here("%d is bad", (int)events.event[0]);
    out.n[0] = 1;
}

VSP_KERNEL(add_one, IN(number, in), OUT_LIKE(number, out, in))
{
    VSP_FOR_ROWS(i, in)
        out.n[i] = in.n[i] + 1;
}

VSP_KERNEL(hungry, IN(vsp_event, events), SCRATCH(number, room, rows), OUT_EVENT(number, out), PARAM(uint32_t, rows, 1))
{
    VSP_FOR_EVENTS(e) {
        room.n[vsp_end(room, e) - 1] = (int64_t)events.event[e];
        out.n[e] = room.n[vsp_end(room, e) - 1];
    }
}

VSP_KERNEL(emits_outside, IN(vsp_event, events), EMIT(number, out))
{
    for (int pass = 0; pass < 2; pass++) {
        VSP_FOR_EVENTS(e) {
            VSP_EMIT(row, out);
            out.n[row] = 0;
        }
    }
}

VSP_FACTORY(bad_size, IN(vsp_event, events), OUT(number, out, events *events), ZERO(out));
VSP_FACTORY(bad_scan, IN(vsp_event, events), OUT(number, out, 2), SCAN(events.run, out.n));
VSP_FACTORY(never_filled, EMIT(number, out), SCRATCH(number, other, 1), ZERO(other));
