/* The types of vesper/define.h, which replace each other by name. Thread-safe. */
#ifndef BASE_DEFINE_H
#define BASE_DEFINE_H

#include "base/base.h"

/* As code_identity(), but a type that vsp_define() was given is known by that call's digest. */
char *type_identity(const void *type);

#endif
