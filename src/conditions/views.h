/* Which additions of a store a condition sees in each block: with `follow` those that were there when the job came to
 * the block, and else those that a list in `as_of` names. The provenance of the first is the list for the second. */
#ifndef CONDITIONS_VIEWS_H
#define CONDITIONS_VIEWS_H

#include "conditions/store.h"

typedef struct store_views store_views;

/* Whether `as_of` is such a list, and not one moment. */
bool views_are_listed(const char *as_of);
/* The series must outlive them. `list` is empty if they follow the store. */
store_views *views_new(store_series *series, const char *list, vsp_error **error);
void views_free(store_views *self);
/* NULL if they are listed. */
vsp_store *views_followed_store(const store_views *self);

/* For those that follow a store which has just been refreshed: its new additions hold from that event's block on. */
bool views_extend(store_views *self, const vsp_event_id *event, vsp_error **error);
/* Has the series show what that event sees. Returns that entry of the list, as an interned text. */
const char *views_choose(store_views *self, const vsp_event_id *event);
/* The whole list so far, for the caller to free. Thread-safe. */
char *views_describe(store_views *self);

#endif
