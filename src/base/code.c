#include "base/code.h"

#include <dlfcn.h>
#include <link.h>

static GMutex lock;
static GPtrArray *records;
static GHashTable *identities; /* by object. A file may be replaced while its old code is still loaded */

void vsp_i_register_build(const char *record)
{
    g_autoptr(GMutexLocker) held = g_mutex_locker_new(&lock);

    records = records ? records : g_ptr_array_new();
    g_ptr_array_add(records, (void *)record);
}

code_object code_object_at(const void *address)
{
    Dl_info unused;
    void *object = NULL;

    return dladdr1(address, &unused, &object, RTLD_DL_LINKMAP) ? object : NULL;
}

char *code_file(code_object object)
{
    return object && *object->l_name ? g_canonicalize_filename(object->l_name, NULL) : g_strdup("this program");
}

GPtrArray *code_records(code_object object)
{
    GPtrArray *found = g_ptr_array_new();

    /* Constructors take this lock while they hold the loader's, so the loader is asked outside it. */
    g_mutex_lock(&lock);
    if (records)
        g_ptr_array_extend(found, records, NULL, NULL);
    g_mutex_unlock(&lock);
    for (guint i = found->len; i--;) {
        if (code_object_at(found->pdata[i]) != object)
            g_ptr_array_remove_index(found, i);
    }
    return found;
}

bool code_is_vespers(code_object object)
{
    if (object == code_object_at(&lock))
        return true;

    /* The Makefile has the linker define this symbol in them. */
    void *handle = *object->l_name ? dlopen(object->l_name, RTLD_LAZY | RTLD_NOLOAD) : NULL;
    bool is_marked = handle && dlsym(handle, "vsp_i_comes_with_vesper");
    if (handle)
        dlclose(handle);
    return is_marked;
}

bool code_is_loaded(const char *name)
{
    void *handle = dlopen(name, RTLD_LAZY | RTLD_NOLOAD);

    return handle && dlclose(handle) == 0;
}

/* NULL unless the file has all of that section. */
static const ElfW(Shdr) * find_section(const char *bytes, size_t size, size_t index)
{
    const ElfW(Ehdr) *header = (const void *)bytes;

    if (size < sizeof *header || header->e_shoff > size || header->e_shoff % sizeof header->e_shoff ||
        index >= MIN(header->e_shnum, (size - header->e_shoff) / sizeof(ElfW(Shdr))))
        return NULL;

    const ElfW(Shdr) *found = (const ElfW(Shdr) *)(bytes + header->e_shoff) + index;
    return found->sh_offset <= size && found->sh_size <= size - found->sh_offset ? found : NULL;
}

bool code_brings_libraries(const char *path)
{
    g_autoptr(GMappedFile) file = g_mapped_file_new(path, false, NULL);
    const size_t size = file ? g_mapped_file_get_length(file) : 0;
    const char *bytes = file ? g_mapped_file_get_contents(file) : NULL;
    const ElfW(Shdr) * entries;

    for (size_t i = 0; (entries = find_section(bytes, size, i)) && entries->sh_type != SHT_DYNAMIC; i++)
        continue;

    const ElfW(Shdr) *names = entries ? find_section(bytes, size, entries->sh_link) : NULL;
    for (size_t i = 0; names && i < entries->sh_size / sizeof(ElfW(Dyn)); i++) {
        ElfW(Dyn) entry;
        memcpy(&entry, bytes + entries->sh_offset + i * sizeof entry, sizeof entry);
        if (entry.d_tag != DT_NEEDED || entry.d_un.d_val >= names->sh_size)
            continue;
        g_autofree char *name =
            g_strndup(bytes + names->sh_offset + entry.d_un.d_val, names->sh_size - entry.d_un.d_val);
        if (!code_is_loaded(name))
            return true;
    }
    return !names;
}

char *code_digest_of_file(const char *path)
{
    g_autoptr(GMappedFile) file = g_mapped_file_new(path, false, NULL);
    size_t size = file ? g_mapped_file_get_length(file) : 0;
    const guchar *bytes = file ? (const guchar *)g_mapped_file_get_contents(file) : NULL;
    const ElfW(Ehdr) *header = (const void *)bytes;

    if (size < sizeof *header || header->e_phoff > size ||
        header->e_phnum > (size - header->e_phoff) / sizeof(ElfW(Phdr)))
        return NULL;

    g_autoptr(GChecksum) sum = g_checksum_new(G_CHECKSUM_SHA256);
    const ElfW(Phdr) *first = (const void *)(bytes + header->e_phoff), *end = first + header->e_phnum;
    size_t start = header->e_phoff + header->e_phnum * sizeof *first;
    /* The headers and the notes that follow them tell of the debugging information, which has the build's folder. */
    for (const ElfW(Phdr) *part = first; part < end; part++) {
        if ((part->p_type == PT_NOTE || part->p_type == PT_INTERP) && part->p_offset <= ROUND_UP(start, 8))
            start = MAX(start, part->p_offset + part->p_filesz);
    }
    for (const ElfW(Phdr) *part = first; part < end; part++) {
        size_t from = MAX(part->p_offset, start), until = MIN(part->p_offset + part->p_filesz, size);
        if (part->p_type == PT_LOAD && from < until)
            g_checksum_update(sum, bytes + from, (gssize)(until - from));
    }
    return g_strdup(g_checksum_get_string(sum));
}

static char *identify(code_object object)
{
    g_autoptr(GPtrArray) own = code_records(object);
    g_autoptr(GString) digests = g_string_new(NULL);

    for (guint i = 0; i < own->len; i++) {
        const char *digest = code_record_find(own->pdata[i], "digest");
        g_string_append(digests, digest ? digest : "");
    }
    if (digests->len)
        return g_compute_checksum_for_string(G_CHECKSUM_SHA256, digests->str, -1);
    return code_digest_of_file(*object->l_name ? object->l_name : "/proc/self/exe");
}

char *code_identity(const void *type)
{
    code_object object = code_object_at(type);

    if (!object || code_is_vespers(object))
        return NULL;

    g_mutex_lock(&lock);
    identities = identities ? identities : g_hash_table_new(NULL, NULL);
    char *known = g_strdup(g_hash_table_lookup(identities, object));
    g_mutex_unlock(&lock);
    if (known)
        return known;

    char *found = identify(object);
    g_autoptr(GMutexLocker) held = g_mutex_locker_new(&lock);
    if (!g_hash_table_contains(identities, object))
        g_hash_table_insert(identities, (void *)object, g_strdup(found));
    return found;
}
