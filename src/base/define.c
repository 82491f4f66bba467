#include "base/define.h"

#include <vesper/define.h>

#include "base/registry.h"

/* Both are guarded by the plugins' lock, so that no job is planned between the two halves of a replacement. */
static GHashTable *latest;  /* descriptors by their kind and name */
static GHashTable *digests; /* by descriptor */

static void replace_by(vsp_kind kind, const descriptor *type)
{
    char *key = g_strdup_printf("%s %s", kind_name(kind), type->name);

    latest = latest ? latest : g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);

    const void *earlier = g_hash_table_lookup(latest, key);
    if (earlier && earlier != type)
        registry_withdraw(kind, earlier);
    g_hash_table_insert(latest, key, (void *)type);
}

void vsp_define(vsp_kind kind, const void *type, const char *digest)
{
    g_autoptr(GRecMutexLocker) held = plugins_lock();

    vsp_register(kind, type);
    replace_by(kind, type);
    digests = digests ? digests : g_hash_table_new_full(NULL, NULL, NULL, g_free);
    g_hash_table_insert(digests, (void *)type, g_strdup(digest));
}

bool vsp_define_plugin(const char *path, vsp_error **error)
{
    g_autoptr(GRecMutexLocker) held = plugins_lock();
    g_autofree char *absolute = g_canonicalize_filename(path, NULL);

    if (!vsp_load_plugin(absolute, NULL, error))
        return false;
    for (vsp_kind kind = VSP_KIND_FACTORY; kind <= VSP_KIND_PREDICATE; kind++) {
        g_autoptr(GPtrArray) types = registry_list(kind);
        for (guint i = 0; i < types->len; i++) {
            g_autofree char *file = code_file(code_object_at(types->pdata[i]));
            if (g_str_equal(file, absolute))
                replace_by(kind, types->pdata[i]);
        }
    }
    return true;
}

char *type_identity(const void *type)
{
    g_autoptr(GRecMutexLocker) held = plugins_lock();
    const char *digest = digests ? g_hash_table_lookup(digests, type) : NULL;

    return digest ? g_strdup(digest) : code_identity(type);
}
