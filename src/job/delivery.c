#include "job/delivery.h"

#include "live/outlet.h"

static const vsp_item series_items[] =
    VSP_ITEMS(PARAM_LIST(vsp_text, new_file, "", "when to start the next file: run, block, 1 GiB, 1000 events, 10 min"),
              PARAM(bool, continue_series, false, "whether to number on from an earlier job's files"));
static const vsp_item address_items[] =
    VSP_ITEMS(PARAM(uint16_t, receivers, 0, "how many the first batch waits for"),
              PARAM(vsp_text, on_overload, "hold", "hold or drop: whether a slow or absent receiver is waited for"));

const char *const delivery_keys[] = {"new_file", "continue_series", "receivers", "on_overload", NULL};

static bool declare_address(vsp_params *params, const vsp_sink_type *type, const char *address, vsp_error **error)
{
    if (!type->extensions || !strstr(type->extensions, "tcp://"))
        return vsp_param_refuse(params, "file", error,
                                "a %s sink can't send to %s. Without a `type`, tables are sent as Arrow IPC.",
                                type->name, address);
    if (!params_declare(params, address_items, error))
        return false;

    const char *policy = vsp_param_text(params, "on_overload");
    const int most = strstr(address, "-listen://") ? MOST_RECEIVERS : 1;
    if (g_ascii_strcasecmp(policy, "hold") != 0 && g_ascii_strcasecmp(policy, "drop") != 0)
        return vsp_param_refuse(params, "on_overload", error, "\"%s\" is neither hold nor drop.", policy);
    return vsp_param_integer(params, "receivers") <= most ||
           vsp_param_refuse(params, "receivers", error, "%s has at most %d.", address, most);
}

/* A type may have a key `new_file` for itself. */
static bool declare_series(vsp_params *params, GPtrArray *others, bool *is_series, vsp_error **error)
{
    if (params_find(params, "new_file"))
        return true;
    if (!section_find(params->section, "new_file")) {
        g_ptr_array_add(others, "new_file");
        return true;
    }
    if (!params_declare(params, series_items, error))
        return false;
    *is_series = params_find(params, "new_file")->count > 0;
    return true;
}

bool declare_delivery(vsp_params *params, const vsp_sink_type *type, GPtrArray *others, bool *is_series,
                      vsp_error **error)
{
    const char *path = type->without_file ? NULL : vsp_param_text(params, "file");

    return !path || (declare_series(params, others, is_series, error) &&
                     (!is_address(path) || declare_address(params, type, path, error)));
}
