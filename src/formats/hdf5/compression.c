#include "formats/hdf5/compression.h"

#include <blosc.h>

static const struct {
    const char *name;
    H5Z_filter_t filter;
    unsigned usual, highest; /* levels, which start at 1 */
} choices[] = {{"none", H5Z_FILTER_NONE},
               {"gzip", H5Z_FILTER_DEFLATE, 4, 9},
               {"zstd", FILTER_ZSTD, 3, 22},
               {"lz4", FILTER_LZ4},
               {"blosc", FILTER_BLOSC, 5, 9}};

bool compression_parse(compression *self, const vsp_params *params, vsp_error **error)
{
    const char *text = vsp_param_text(params, "compression");
    const size_t length = strcspn(text, " :");
    const char *given = text + length + strspn(text + length, " :");

    for (size_t i = 0; i < G_N_ELEMENTS(choices); i++) {
        const char *name = choices[i].name;
        guint64 level = choices[i].usual;
        if (length != strlen(name) || g_ascii_strncasecmp(text, name, length))
            continue;
        if (*given && !choices[i].highest)
            return vsp_param_refuse(params, "compression", error, "%s has no levels.", name);
        if (*given && !g_ascii_string_to_unsigned(given, 10, 1, choices[i].highest, &level, NULL))
            return vsp_param_refuse(params, "compression", error, "the levels of %s are 1 to %u.", name,
                                    choices[i].highest);
        *self = (compression){choices[i].filter, (unsigned)level};
        return true;
    }
    return vsp_param_refuse(params, "compression", error,
                            "for HDF5 it is none, gzip, zstd, lz4 or blosc, perhaps with a level, as in \"zstd 9\".");
}

/* Blosc shuffles by itself. Its settings start with the versions of the filter and of the format. */
filter_chain compression_filters(compression self, size_t width, size_t chunk_bytes)
{
    const filter_step shuffle = {H5Z_FILTER_SHUFFLE, 1, {(unsigned)width}}, pack = {self.filter, 1, {self.level}};

    if (self.filter == FILTER_BLOSC)
        return (filter_chain){1,
                              {{FILTER_BLOSC,
                                7,
                                {2, BLOSC_VERSION_FORMAT, (unsigned)width, (unsigned)chunk_bytes, self.level,
                                 BLOSC_SHUFFLE, BLOSC_LZ4}}}};
    return self.filter == H5Z_FILTER_NONE ? (filter_chain){0} : (filter_chain){2, {shuffle, pack}};
}
