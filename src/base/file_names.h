/* Names that stand for several files. */
#ifndef BASE_FILE_NAMES_H
#define BASE_FILE_NAMES_H

#include "base/base.h"

#define FOLLOW_SCHEME "follow://"

/* As strcmp(), but runs of digits count by their value. The order is the same in every locale. */
int compare_naturally(const char *first, const char *second);
/* The pattern of the files that a follow:// address stands for, from a folder that may be NULL. The caller frees it. */
char *followed_pattern(const char *folder, const char *address);

#endif
