/* Giving pointers the address spaces that OpenCL C 1.2 asks for, and that an author needn't write.
 *
 * That language has no pointer to any memory. So a helper is repeated for each choice of memory that it is called with,
 * as overloads of one name, and the compiler picks among them. Other compilers see the text as it was. */
#ifndef BACKEND_ADDRESS_SPACES_H
#define BACKEND_ADDRESS_SPACES_H

#include "base/base.h"

/* `source` comes from flatten_factory(). Every line keeps its number. */
void append_with_address_spaces(GString *to, const char *source);

#endif
