/* Looking up and reading in a conditions store. docs/conditions.md has its format. */
#ifndef CONDITIONS_STORE_H
#define CONDITIONS_STORE_H

#include "conditions/files.h"

enum {
    SPANS = 65
};

/* The additions under one name and tag. */
typedef struct {
    vsp_store *store;
    int64_t id;
    vsp_axis axis;
    bool spans[SPANS];    /* whether any has a length of that many bits */
    const char *encoding; /* that the condition's key names for the payloads */
    int64_t last;         /* later additions are hidden, as well as those that the store hides */
} store_series;

typedef struct {
    int64_t id;            /* 0 if nothing is valid */
    vsp_interval interval; /* where it is the latest; or else the nearest, whose axis is 0 if there is none */
    char hash[65];
    char added[32];
} store_match;

const char *store_path(const vsp_store *self);
/* The last addition that is seen. */
int64_t store_last(const vsp_store *self);
/* When that was made, which tells one store from another. The caller frees it. Empty if there is none. */
char *store_last_added(vsp_store *self);
/* For the caller to g_free(). */
store_series *store_open_series(vsp_store *self, const char *name, const char *tag, vsp_error **error);
/* For a store that is read: has it show all that has been added since. */
bool store_refresh(vsp_store *self, vsp_error **error);
/* Whether it can be read only as it was when it was opened, since the job can't write to its folder. */
bool store_is_frozen(const vsp_store *self);
/* Sets `last` to the series' latest addition after that one, or to 0, and readies the series for those. */
bool store_find_news(store_series *series, int64_t after, int64_t *last, vsp_error **error);
bool store_find(const store_series *series, uint64_t position, store_match *match, vsp_error **error);
payload_files *store_read_payload(vsp_store *self, const char *hash, vsp_error **error);

#endif
