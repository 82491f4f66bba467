/* Hits into time order. */
#include "timepix.h"

VSP_FACTORY(timepix_order, HELP("orders each event's hits by time, and equal times as in the file"), IN(tpx_hit, hits),
            OUT_LIKE(tpx_ordered, ordered, hits), SORT(hits.ticks, ordered));
