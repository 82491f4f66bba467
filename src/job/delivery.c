#include "job/delivery.h"

#include "live/outlet.h"

static const vsp_item series_items[] =
    VSP_ITEMS(PARAM_LIST(vsp_text, new_file, "", "when to start the next file: run, block, 1 GiB, 1000 events, 10 min"),
              PARAM(bool, continue_series, false, "whether to number on from an earlier job's files"));
static const vsp_item address_items[] =
    VSP_ITEMS(PARAM(uint16_t, receivers, 0, "how many the first batch waits for"),
              PARAM(vsp_text, on_overload, "hold", "hold or drop: whether a slow or absent receiver is waited for"));

const char *const delivery_keys[] = {"new_file", "continue_series", "receivers", "on_overload", NULL};

static bool declare_address(declared_sink *self, const char *address, vsp_error **error)
{
    if (!self->type->extensions || !strstr(self->type->extensions, "tcp://"))
        return vsp_param_refuse(self->params, "file", error,
                                "a %s sink can't send to %s. Without a `type`, tables are sent as Arrow IPC.",
                                self->type->name, address);
    if (!params_declare(self->params, address_items, error))
        return false;

    const char *policy = vsp_param_text(self->params, "on_overload");
    const int most = strstr(address, "-listen://") ? MOST_RECEIVERS : 1;
    if (g_ascii_strcasecmp(policy, "hold") != 0 && g_ascii_strcasecmp(policy, "drop") != 0)
        return vsp_param_refuse(self->params, "on_overload", error, "\"%s\" is neither hold nor drop.", policy);
    return vsp_param_integer(self->params, "receivers") <= most ||
           vsp_param_refuse(self->params, "receivers", error, "%s has at most %d.", address, most);
}

/* A type may have a key `new_file` for itself. */
static bool declare_series(declared_sink *self, GPtrArray *others, vsp_error **error)
{
    if (params_find(self->params, "new_file"))
        return true;
    if (!section_find(self->params->section, "new_file")) {
        g_ptr_array_add(others, "new_file");
        return true;
    }
    if (!params_declare(self->params, series_items, error))
        return false;
    self->is_series = params_find(self->params, "new_file")->count > 0;
    return true;
}

bool declare_delivery(declared_sink *self, GPtrArray *others, vsp_error **error)
{
    const char *path = self->type->without_file ? NULL : vsp_param_text(self->params, "file");

    return !path || (declare_series(self, others, error) && (!is_address(path) || declare_address(self, path, error)));
}
