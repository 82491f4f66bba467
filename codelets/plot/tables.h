/* What a table shows, which its columns' names tell. */
#ifndef PLOT_TABLES_H
#define PLOT_TABLES_H

#include "panel.h"

enum {
    MOST_RESULTS = 100 /* in a plot, and images of one result */
};

/* False, with the error set, if it is nothing that can be drawn. */
bool table_check(const vsp_schema *schema, vsp_error **error);
/* Adds the panels of one event's rows, which are several only if they are images, and counts those beyond the limit. */
bool table_panels(const vsp_table *table, uint32_t event, bool is_stacked, GPtrArray *panels, uint64_t *left_out,
                  vsp_error **error);

#endif
