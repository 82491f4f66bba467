/* What a recipe's steps need of its tables, by which a back end can leave work out. */
#ifndef RECIPE_USES_H
#define RECIPE_USES_H

#include "recipe/size.h"

/* Whether any step after this one reads or writes the table, or takes its size from it. */
bool recipe_uses_later(const recipe *self, const recipe_step *step, int table);
/* Whether anything but a call goes by the table's offsets. */
bool recipe_needs_offsets(const recipe *self, int table);
/* The size of a shaped table, in terms of a condition, a fold or a table that isn't shaped. `table` is NO_TABLE where
 * `scale` is 0. */
size_form recipe_shape_from_root(const recipe *self, int table);

#endif
