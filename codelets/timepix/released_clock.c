#include "released_clock.h"

enum {
    WIDEST_CLOCK_BITS = 52,
    HITS_TO_SETTLE = 1 << 20
};

void released_clock_differs(released_clock *self, vsp_source *source)
{
    if (!self->differs)
        vsp_source_count(source, UNLIKE_RELEASE("the times after a pause, a reset or a clock word that it ignored"), 1,
                         NULL);
    self->differs = true;
}

void released_clock_end(released_clock *self, vsp_source *source)
{
    if (self->bits && !self->has_epoch && self->first >> self->bits > 0)
        released_clock_differs(self, source);
    self->has_epoch = true;
}

static bool is_far(const released_clock *self, period times, int bits)
{
    return MAX(times.last - self->now, self->now - times.first) >= ((int64_t)1 << bits) / 2;
}

bool released_clock_is_steady(const released_clock *self, period times)
{
    return self->bits && self->has_epoch && (self->differs || !is_far(self, times, TPX_HIT_CLOCK_BITS));
}

void released_clock_add(released_clock *self, vsp_source *source, period times, uint32_t hits, int bits)
{
    if (!self->bits)
        self->first = self->now = times.first;
    if (!self->has_epoch) {
        self->bits = MAX(self->bits, bits);
        self->hits += hits;
        if (bits == WIDEST_CLOCK_BITS || self->hits >= HITS_TO_SETTLE || times.first - self->first >= 2 * SECOND)
            released_clock_end(self, source);
    }
    if (is_far(self, times, bits))
        released_clock_differs(self, source);
    self->now = MAX(self->now, times.last);
}
