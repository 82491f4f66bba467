/* A map is a buffer acquired in one device's memory, and an unmap its release. */
#ifndef COMMAND_MAP_H
#define COMMAND_MAP_H

#include "command/event.h"

/* As vsp_cmd_map(), on that device of the runtime. Until the unmap, span_address() tells where its spans are. */
vsp_cmd_event *map_on(unsigned device_index, vsp_span span, vsp_access access, vsp_wait_list after, vsp_error **error);

#endif
