/* This folder owns conditions: intervals, their providers and the store, and the cache of payloads. The plan, the
 * pipeline and checkpoints call it, and it knows nothing of batches or of how ranks talk.
 *
 * This header has a job's conditions: which payload holds for an event, and the payloads in memory. One thread uses
 * them at a time. */
#ifndef CONDITIONS_CONDITION_H
#define CONDITIONS_CONDITION_H

#include "base/archive.h"
#include "base/params.h"
#include "conditions/usage.h"
#include "table/table.h"

typedef struct condition condition;

/* One table of each of a condition's payloads. */
typedef struct {
    layout *layout;
    traffic traffic;
} condition_table;

struct vsp_payload {
    condition *of;
    char *key;
    vsp_table **tables;
    GPtrArray *kept; /* payloads that its text points into */
    unsigned users;
    GList unused; /* its link, while it has no users */
    size_t bytes;
    bool sent; /* it has been sent to the devices that are known to need it */
};

/* What a round has selected of a condition. */
typedef struct {
    validity valid;
    char *key;
    const char *view;
    bool changed;
} condition_selection;

struct condition {
    const char *name;
    unsigned index;
    vsp_params *params;
    GPtrArray *tables;
    const vsp_provider_type *provider; /* NULL if it is derived, or not set */
    void *state;
    char *origin;
    const char *tag;
    GPtrArray *inputs; /* the conditions that it is derived from, or NULL */
    char *recipe;      /* its factory's type and parameters, which go into its key with those of the inputs */
    bool used;

    validity valid; /* the last answer, unless `key` is NULL */
    char *key;
    bool changed; /* the answer is new, and condition_note() hasn't recorded it yet */
    vsp_payload *current;
    GHashTable *payloads;
    uint64_t loads;
    vsp_interval answered; /* the provider's last interval */
    condition_usage *usage;

    struct store_views *views; /* NULL unless it sees other additions of a store in each block */
    const char *view;          /* which of those the last answer is from, or NULL */
    const char *next_view;     /* and which the next will be from */
    bool is_stale;             /* it must ask again even within `valid`, though the answer may be the same */
    vsp_level asked_in;        /* the phase of the round that has last asked */
    condition_selection set_aside[VSP_LEVEL_JOB + 1]; /* for the rounds of other phases */
};

/* Lets the processes of one job load each payload only once. One thread calls the two functions, in turn. */
typedef struct {
    void *data;
    /* Sets `content` to the packed payload, or leaves it NULL if this process has to load that. */
    bool (*fetch)(void *data, const char *key, GBytes **content, vsp_error **error);
    /* Keeps it for the others, among `budget` bytes of the latest ones. `content` is NULL if loading has failed. */
    void (*offer)(void *data, GBytes *content, uint64_t budget);
} payload_exchange;

typedef struct {
    GPtrArray *list;
    GHashTable *stores; /* by path, so that all conditions see a store at the same moment */
    GQueue unused;      /* payloads, the longest unused first */
    uint64_t unused_bytes, budget;
    const payload_exchange *exchange; /* NULL if this process loads every payload itself */
    vsp_level phase;                  /* of the round whose selections the conditions have, where rounds take turns */
    bool has_views;                   /* some condition has */
    bool has_entered;                 /* any block */
    uint64_t furthest;                /* the position of the highest block so far */
} condition_set;

condition_set *condition_set_new(void);
void condition_set_free(condition_set *self);
/* The section must outlive it. */
condition *condition_add(condition_set *set, const section *from);
/* NULL if there is none of that name. */
condition *condition_find(const condition_set *set, const char *name);
/* Takes the layout. */
void condition_add_table(condition *self, layout *columns);
#define CONDITION_TABLE(condition, index) ((condition_table *)(condition)->tables->pdata[index])

/* Finds what holds for the event, and narrows `valid` to where that stays so. */
bool condition_select(condition_set *set, condition *self, const vsp_event_id *event, validity *valid,
                      vsp_error **error);
/* Before the selections for a batch, all of whose events are in that one's block: takes what has been added to the
 * stores that are followed, if the block is the highest so far, and has each condition see what it should there. */
bool conditions_enter_block(condition_set *set, const vsp_event_id *event, vsp_error **error);
/* Where rounds take turns: sets the selections aside, and brings back those of the round of that phase. */
void conditions_turn_to(condition_set *set, vsp_level phase);
/* Makes the next selection ask again. */
void condition_forget(condition *self);
/* Notes that the selected payloads have served the events within `extent`. `event` is any one of those. */
void conditions_note_use(condition_set *set, const validity *extent, const vsp_event_id *event);
/* Sets `same` to whether a provider gives that use's payload at every position that it has served. If not, `where` is
 * an event that would get another. */
bool use_compare(const payload_use *use, const vsp_provider_type *provider, void *state, bool *same,
                 vsp_event_id *where, vsp_error **error);
/* Logs and describes the selected payload. The caller frees the record with provenance_free(). */
vsp_provenance *condition_note(condition *self, const vsp_event_id *event, uint64_t position);
void provenance_free(void *record);
vsp_provenance *provenance_copy(const vsp_provenance *original);
/* Writes one and returns it, or reads one. */
vsp_provenance *provenance_archive(vsp_provenance *self, archive *file);
/* `latest` maps each condition's name to its latest record, and gets this one. Returns whether the interval differs
 * from that of the record before. */
bool provenance_is_news(GHashTable *latest, const vsp_provenance *self);

/* Starts to fill a derived payload from one payload of each input, which stay until payload_release(). */
typedef void (*payload_builder)(void *data, vsp_payload *made, vsp_payload **inputs);

/* The selected payload, loaded or built if need be, for the caller to release. */
vsp_payload *condition_payload(condition_set *set, condition *self, payload_builder build, void *data,
                               vsp_error **error);
void payload_release(condition_set *set, vsp_payload *self);

#endif
