/* Storing a table's numbers in another type. A real number is only ever stored as a real. */
#ifndef INFERENCE_CONVERT_H
#define INFERENCE_CONVERT_H

#include <vesper/define.h>

/* Stores the numbers of `rows` rows from `first` on, with `stride` elements from one row to the next. */
void convert_rows(vsp_type type, void *to, size_t stride, const vsp_numbers *from, size_t first, size_t rows);
/* Stores one number, which the type must be able to hold, `count` times. */
void convert_copies(vsp_type type, void *to, double number, size_t count);

#endif
