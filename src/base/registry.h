/* The types that plugins, the program and the library have registered. A descriptor that was found stays valid for
 * good, even once its plugin has been replaced or unloaded. Thread-safe. */
#ifndef BASE_REGISTRY_H
#define BASE_REGISTRY_H

#include "base/plugins.h"

/* How every descriptor starts. Sources, sinks and formats go on with their extensions. */
typedef struct {
    size_t size;
    const char *name;
    const vsp_item *items;
    const char *extensions;
} descriptor;

const char *kind_name(vsp_kind kind);
/* Whether the path ends in one of its extensions. */
bool descriptor_takes_file(const descriptor *type, const char *path);

/* Whether the path has the extension of a format that is in a module, and whose files can be shards. */
bool is_shard_format_of_module(const char *path);

/* Both load the module that has the type, and try the installed plugins before they give up. */
const void *registry_find(vsp_kind kind, const char *name, vsp_error **error);
const void *registry_find_for_file(vsp_kind kind, const char *path, vsp_error **error);

/* Descriptors in the order of their names. */
GPtrArray *registry_list(vsp_kind kind);
void registry_load_installed(void);
/* Takes a type out again. Plans that have it keep it. */
void registry_withdraw(vsp_kind kind, const void *type);

#endif
