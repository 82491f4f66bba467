/* The monitor is a module, so that only a job that has one loads an HTTP library. */
#include <dlfcn.h>

#include <vesper/monitor.h>

#include "base/modules.h"

struct vsp_monitor {
    const struct vsp_i_monitor_module *module;
    void *server;
    const char *url;
};

static const struct vsp_i_monitor_module *load_module(vsp_error **error)
{
    g_autofree char *path = module_path(&(module_type){.module = "monitor"});

    if (!g_file_test(path, G_FILE_TEST_EXISTS)) {
        vsp_error_set(error, VSP_ERROR_USAGE,
                      "the module \"monitor\" isn't installed. Install libmicrohttpd's headers, which Debian has in "
                      "libmicrohttpd-dev, and build Vesper again.");
        return NULL;
    }

    void *module = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    const struct vsp_i_monitor_module *found = module ? dlsym(module, "vsp_i_monitor_module") : NULL;
    if (!found)
        vsp_error_set(error, VSP_ERROR_SYSTEM, "can't load the module \"monitor\": %s.", dlerror());
    return found;
}

vsp_monitor *vsp_monitor_open(const char *address, vsp_error **error)
{
    vsp_monitor made = {load_module(error)};

    made.server = made.module ? made.module->open(address, &made.url, error) : NULL;
    return made.server ? g_memdup2(&made, sizeof made) : NULL;
}

const char *vsp_monitor_url(const vsp_monitor *self)
{
    return self->url;
}

void vsp_monitor_show(vsp_monitor *self, vsp_run *run)
{
    self->module->show(self->server, run);
}

void vsp_monitor_close(vsp_monitor *self)
{
    if (self)
        self->module->close(self->server);
    g_free(self);
}
