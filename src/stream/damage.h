/* What a source has skipped or counted, for a thread that isn't reading it. */
#ifndef STREAM_DAMAGE_H
#define STREAM_DAMAGE_H

#include "base/base.h"

/* While it is held, no source's `counts`, `damaged` or `damaged_bytes` grow. */
GMutexLocker *damage_lock(void);

#endif
