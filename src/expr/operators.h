/* What the operators, the conditional and subscripts mean. Each may replace the values that it is given. */
#ifndef EXPR_OPERATORS_H
#define EXPR_OPERATORS_H

#include "expr/rows.h"

/* `count` is 1 or 2. */
const value *apply_operator(const checker *self, const char *word, const value **operands, unsigned count);
/* The value, the condition, and if `count` is 3 the other value. */
const value *apply_conditional(const checker *self, const value **operands, unsigned count);
/* What is subscripted, and then each index. Only an index that is `from_end` counts back if it is negative. */
const value *apply_subscript(const checker *self, const value **operands, unsigned count, bool from_end);
/* What is sliced, the start and the end. Those two may be NULL. */
const value *apply_slice(const checker *self, const value **operands);

#endif
