/* The keys of a sink that writes a series of files, or that publishes to an address. Other sinks don't have them. */
#ifndef JOB_DELIVERY_H
#define JOB_DELIVERY_H

#include "job/job.h"

/* Ends with NULL. */
extern const char *const delivery_keys[];

/* After the keys of its type. It adds to `others` those that a message should offer although they aren't declared. */
bool declare_delivery(vsp_params *params, const vsp_sink_type *type, GPtrArray *others, bool *is_series,
                      vsp_error **error);

#endif
