/* A live input whose parts are a sender's connections, or those of a recording. */
#ifndef LIVE_CONNECTIONS_H
#define LIVE_CONNECTIONS_H

#include "live/input.h"

bool is_connection_address(const char *address);
live_input *connections_new(const live_options *options, vsp_error **error);

/* The rest take a live input of any kind, and may be called while another thread reads it. */

/* For one that drops: takes in what has arrived, so that the sender isn't held back. True if its buffer is full. */
bool connections_are_behind(live_input *input);
/* Puts those events into its recording, if it has one. */
bool connections_record_drop(live_input *input, uint64_t first, uint64_t count, vsp_error **error);
/* For a replay: whether the recorded job dropped that event. Events must be asked for in order. */
bool connections_have_dropped(live_input *input, uint64_t event);

#endif
