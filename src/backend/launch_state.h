/* One attempt at a launch list on one device: the sizes of its tables, and where they and its regions lie. */
#ifndef BACKEND_LAUNCH_STATE_H
#define BACKEND_LAUNCH_STATE_H

#include "backend/device_recipe.h"
#include "backend/placed_table.h"
#include "recipe/bounds.h"
#include "recipe/work.h"

enum {
    ARENA_UNIT = 256
};

typedef struct launch launch;
struct launch {
    device_recipe *steps;
    const recipe *recipe;
    const launch_list *list;
    const device *device;
    work *work;
    launch *before; /* the one before it in its task, for as long as they are being enqueued */
    vsp_error *error;

    row_bound *bounds;                                        /* by the recipe's tables */
    placed_table *tables;                                     /* by the list's */
    uint64_t *region_starts;                                  /* each within its zone */
    uint64_t zone_starts[ZONE_COUNT], zone_sizes[ZONE_COUNT]; /* of its share of each */
    uint64_t arena_size;                                      /* that the whole task needs */
    uint32_t rounds;                                          /* that a repeat gets, unless its limit is lower */

    /* From launch_bind() on. */
    void *arena;
    uint32_t pass;     /* the value of OF_PASS */
    uint32_t launches; /* of the whole task so far */
    block *statuses;   /* the host's copy of ZONE_STATUS, which the task's launches share */
    GArray *blocks;    /* of the device's memory, which an adopted codelet is using */
};

/* Works out all sizes, and shares the arena with the launches before it. It touches no table and no device. */
launch *launch_new(device_recipe *steps, const device *on, work *attempt, launch *before);
void launch_free(launch *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(launch, launch_free)

/* On the device's worker: gives the outputs their memory, and each table its address. May set the error. */
void launch_bind(launch *self, void *arena);

/* The bound that an earlier launch of the task has for a table that it makes, or NULL if none makes it. */
const row_bound *launch_made_earlier(const launch *self, const vsp_table *table);

/* Whether a table of the recipe is a port that lies in the arena. */
bool launch_keeps_in_arena(const launch *self, int table);
/* Whether the device lays a table out for its true rows, so that it goes to the host in one piece. */
bool launch_makes_tight(const launch *self, int table);
/* Whether it or one before it has an error. */
bool launch_has_failed(const launch *self);

uint64_t launch_amount(const launch *self, amount wanted);
vsp_address launch_address(const launch *self, location at);
/* The distance of a place in the arena from the header, which is how kernels take offsets. */
uint64_t launch_offset(const launch *self, location at);
/* The host's copy of a place in ZONE_STATUS. */
void *launch_on_host(const launch *self, location at);

static inline uint32_t *launch_header(const launch *self)
{
    return launch_on_host(self, in_header(0).at);
}

/* The threads of one team, and the number of teams. */
uint32_t launch_team(const launch *self, thread_count threads);
uint32_t launch_teams(const launch *self, thread_count threads);

#endif
