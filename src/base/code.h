/* Knowing a plugin's or a program's code by its content. */
#ifndef BASE_CODE_H
#define BASE_CODE_H

#include "base/base.h"

/* Embedded sources and build records are both pairs of texts, each of which ends in a zero. */
static inline const char *pair_value(const char *key)
{
    return key + strlen(key) + 1;
}

static inline const char *pair_next(const char *key)
{
    return pair_value(pair_value(key));
}

/* Looks in a record that `vesper build` has compiled into a file, whose keys vesper/factory.h lists. Returns NULL if
 * there is no such key, or no record. */
static inline const char *code_record_find(const char *record, const char *key)
{
    for (const char *each = record; each && *each; each = pair_next(each)) {
        if (g_str_equal(each, key))
            return pair_value(each);
    }
    return NULL;
}

/* The loaded plugin, library or program that holds an address. */
typedef const struct link_map *code_object;
code_object code_object_at(const void *address);
/* Its file, or "this program", for the caller to free. */
char *code_file(code_object object);
/* The records of its files, in the order in which they were linked. */
GPtrArray *code_records(code_object object);
/* Whether it is this library or one of the plugins that come with it. */
bool code_is_vespers(code_object object);
/* Whether the process has a library of that name, such as "libm.so.6". */
bool code_is_loaded(const char *name);
/* Whether a plugin's file needs a library that the process hasn't loaded. */
bool code_brings_libraries(const char *path);
/* A digest of the code and data in a plugin's or program's file, without its debugging information. NULL if the file
 * can't be read. */
char *code_digest_of_file(const char *path);

/* A digest of the plugin or program that defines the type, which the caller frees: of its sources, headers and options
 * if `vesper build` made it, and else of its machine code. NULL for Vesper's own types, which must stay the same for
 * every compiler and machine. Thread-safe. */
char *code_identity(const void *type);

#endif
