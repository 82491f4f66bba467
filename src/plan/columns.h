/* Which numbers of its table a COLUMN reads. For this folder alone. */
#ifndef PLAN_COLUMNS_H
#define PLAN_COLUMNS_H

#include "plan/factory.h"

/* Fills in the declaration's picks and their names, and gives text an empty list of categories. The message names no
 * place. */
bool columns_find(declaration *read, const layout *columns, vsp_error **error);
/* After the factory's set-up, refuses a column of text for which that has given no categories. */
bool columns_check_text(const factory *reader, vsp_error **error);

#endif
