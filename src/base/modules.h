/* Modules: the plugins whose libraries take long to load. They lie apart from the other plugins, and this
 * knows their types, so that only a job that uses one loads it. Thread-safe. */
#ifndef BASE_MODULES_H
#define BASE_MODULES_H

#include "base/base.h"

/* A type that a module has: a format of payloads, and either a source and a sink, or a factory. */
typedef struct {
    const char *name, *extensions;
    const char *module;
    const char *files; /* what they are called */
    bool is_factory;
} module_type;

/* NULL past the last. */
const module_type *module_type_at(size_t index);
/* Where its module is installed, if it is. The caller frees it. */
char *module_path(const module_type *type);
/* Where the installed plugins are: beside the library, so that an installation can be moved. The caller frees it. */
char *installed_folder(void);

/* Where the modules' own library of that name is, if they have one. The caller frees it. */
char *modules_library_path(const char *name);
/* A process gets only one library of each name, and the modules need newer ones of some than the system has. These load
 * the newer ones, if modules are installed, and must come before anything that would bring the system's. */
void modules_preload_cxx(void);
void modules_preload_all(void);

#endif
