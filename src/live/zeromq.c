#include "live/zeromq.h"

#include <dlfcn.h>

#include "base/modules.h"
#include "live/tcp.h"

static const zeromq_module *_Atomic loaded;

const zeromq_module *zeromq_load(const char *address, vsp_error **error)
{
    g_autofree char *folder = installed_folder(), *path = g_build_filename(folder, ZEROMQ_FILE, NULL);

    if (loaded)
        return loaded;
    if (!g_file_test(path, G_FILE_TEST_EXISTS)) {
        vsp_error_set(error, VSP_ERROR_USAGE,
                      "%s needs the module \"zmq\", which isn't installed. Install ZeroMQ with its headers, which is "
                      "libzmq3-dev on Debian, and build Vesper again.",
                      address);
        return NULL;
    }
    modules_preload_all();

    void *handle = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    const zeromq_module *found = handle ? dlsym(handle, ZEROMQ_SYMBOL) : NULL;
    if (!found)
        vsp_error_set(error, VSP_ERROR_USAGE, "%s: can't load the module \"zmq\": %s", address, dlerror());
    loaded = found;
    return found;
}

vsp_zmq *zeromq_open_sender(const char *address, const char *purpose, unsigned queued, vsp_error **error)
{
    g_autofree char *endpoint = address_in_numbers(address, error), *bound = NULL;
    const zeromq_module *module = endpoint ? zeromq_load(address, error) : NULL;
    const zeromq_options options = {address, endpoint, g_str_has_prefix(address, "zmq+pub"),
                                    strstr(address, "-listen://") != NULL, queued};
    vsp_zmq *self = module ? module->open_sender(&options, &bound, error) : NULL;
    if (bound)
        announce_listening(bound, purpose);
    return self;
}
