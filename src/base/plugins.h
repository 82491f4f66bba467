/* Finding, loading, replacing and unloading plugins. A plugin's code is never unmapped, since plans, kernels and kept
 * tables may point into it: one that is replaced or unloaded is only hidden from the registry. Thread-safe. */
#ifndef BASE_PLUGINS_H
#define BASE_PLUGINS_H

#include "base/code.h"
#include "base/modules.h"

/* Holds off other threads' loading, during which a plugin's old and new types are both registered. */
GRecMutexLocker *plugins_lock(void);

/* The names of those in VESPER_PLUGIN_PATH and of the installed ones, sorted. */
GPtrArray *plugins_available(void);
/* Loads one of those in search of a type, and warns if that fails. */
void plugin_load_unasked(const char *name);
/* Loads the module that has the type, as if in search of it. If it isn't installed, the error says how to get it. */
bool plugin_load_module(const module_type *type, vsp_error **error);

/* The rest take any loaded object. The program and Vesper itself are no plugins, and are never hidden. */
bool plugin_is_hidden(code_object object);
/* Whether it was loaded only by plugin_load_unasked(). */
bool plugin_is_unasked(code_object object);
/* Called from the object's constructors, if its headers had another VSP_INTERFACE. */
void plugin_note_incompatible(code_object object);
bool plugin_is_incompatible(code_object object);
/* Refuses one that is incompatible, or older than its file or its sources. */
bool plugin_check(code_object object, vsp_error **error);

#endif
