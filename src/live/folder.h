/* A live input whose parts are the files that match a pattern, as another program writes them. */
#ifndef LIVE_FOLDER_H
#define LIVE_FOLDER_H

#include "live/input.h"

live_input *folder_new(const live_options *options, vsp_error **error);

#endif
