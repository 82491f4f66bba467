/* Reading one field of a record batch as a column: where it lies if it can be, and else converted. Nothing that an
 * array says of its lengths and offsets is taken on trust. */
#ifndef ARROW_VALUES_H
#define ARROW_VALUES_H

#include "arrow/fields.h"

/* What is read of it holds until it is cleared, and as long as its array does. One thread uses it at a time. */
typedef struct {
    const arrow_schema *schema;
    const arrow_array *array;
    uint64_t first_row; /* for messages: where it starts in its input */
    GPtrArray *memory;  /* recycled, or NULL */
    /* The members of a list of structs, and the lists of a collection, often have the same offsets. */
    const void *latest_given;
    const uint32_t *latest_offsets;
} record_batch;

void record_batch_clear(record_batch *self);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(record_batch, record_batch_clear)
/* Memory that lasts until then. */
void *record_batch_allocate(record_batch *self, uint64_t count, size_t size, vsp_error **error);

typedef struct {
    const uint32_t *offsets; /* from 0, for each of the batch's rows and its end. NULL unless the field is in a list */
    uint32_t rows;           /* of the column */
    const void *values;
    int64_t unit_ns; /* as leaf_unit_ns() */
} field_values;

/* Finds the field in the batch's own schema. With `type` 0 it gives only the offsets and the rows. `wraps_from` is as
 * for convert_numbers(). The message names the field and the row, but not the file. */
bool field_read(record_batch *batch, const arrow_field *field, vsp_type type, int64_t wraps_from, field_values *found,
                vsp_error **error);

#endif
