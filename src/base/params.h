/* A section's keys, parsed by the PARAM items that declare them. */
#ifndef BASE_PARAMS_H
#define BASE_PARAMS_H

#include "base/section.h"

typedef struct {
    const vsp_item *item;
    uint32_t count;
    void *values;
    char **texts; /* each value as it was written, with paths resolved */
} param;

struct vsp_params {
    const section *section;
    GPtrArray *list;
};

/* The section must outlive them. */
vsp_params *params_new(const section *from);
void params_free(vsp_params *self);

/* Parses each PARAM among the items, which may be NULL. */
bool params_declare(vsp_params *self, const vsp_item *items, vsp_error **error);
const param *params_find(const vsp_params *self, const char *name);
/* Copies the values of a computed parameter. False if it has none of that name and shape. */
bool params_compute(vsp_params *self, const char *name, const void *values, size_t count);
/* Refuses a key that is neither declared nor among `others`, which may be NULL. */
bool params_check_keys(const vsp_params *self, GPtrArray *others, vsp_error **error);
/* The vsp_param_*() calls can't return an error, so a request for a parameter that wasn't declared, or as the wrong
 * kind, is noted in its section. This fails if there has been one. It replaces an error that is set already, since the
 * missing value is likely to have caused that. Thread-safe, and cheap enough for each batch. */
bool params_check_requests(const section *of, vsp_error **error);
/* Appends a line of a job file for each key, defaults included. */
void params_write(const vsp_params *self, GString *to);

/* Whether a factory's set-up gives the parameter its values, so that it is no key. */
bool item_is_computed(const vsp_item *item);
/* The default as a job file would spell it, or NULL if the parameter is required. */
char *item_default(const vsp_item *item);

#endif
