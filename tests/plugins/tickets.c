/* A file of its own, since one use of an atomic addition's result changes how all of a file's folds are added up. */
#include <vesper.h>

VSP_TABLE(queue, (uint64_t, next), (uint64_t, sum));

VSP_KERNEL(take_tickets, IN(vsp_event, events), FOLD(queue, self, 1))
{
    VSP_FOR_ROWS(i, events) {
        uint64_t ticket = vsp_atomic_add(&self.next[0], 1);
        vsp_atomic_add(&self.sum[0], ticket);
    }
}
