/* Vesper's tables as Arrow's schemas and arrays. */
#ifndef ARROW_EXPORT_H
#define ARROW_EXPORT_H

#include "arrow/structs.h"

/* Adds a field for each column, and says in the metadata of `root` what references and ranges point into. */
bool export_fields(arrow_schema *root, arrow_schema *parent, const vsp_schema *table, vsp_error **error);
/* Adds the array for that many rows of a column, and returns the one that is to get the values' buffer. */
arrow_array *export_leaf(arrow_array *parent, const vsp_column *column, uint32_t rows);
/* Adds the array of a column of text. */
bool export_text(arrow_array *parent, const vsp_table *table, uint32_t column, vsp_error **error);

#endif
