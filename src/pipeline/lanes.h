/* Which device the next batch is cut for, how large it is, and whether there is room for it yet. Each device has a lane
 * with its own sizer and its own number of batches under way. A lane gets a new batch when one of its own has ended, so
 * devices share the input in proportion to their throughput. Nothing here locks, waits or reads a clock. */
#ifndef PIPELINE_LANES_H
#define PIPELINE_LANES_H

#include "pipeline/batch_sizer.h"
#include "runtime/device.h"

enum {
    ANY_DEVICE = MOST_DEVICES, /* the lane of batches that aren't cut for one device */
    LANES
};

typedef struct {
    batch_sizer sizer;
    unsigned workers;
    unsigned running; /* its batches that are being filled, or have tasks left */
    unsigned held;    /* those, and the ones that wait for the writer */
    unsigned window;  /* the most that it has had to hold to keep its workers busy */

    /* An accelerator is on trial, with one batch at a time, until it has proved useful and its batches have grown. */
    bool has_run, is_proven;
    unsigned failures; /* trials in a row that it has failed */
    uint64_t rests_until_ns;
    double cores_undisturbed; /* the ns that a byte took on a core while this lane last rested, or 0 */
} lane;

typedef struct {
    lane of[LANES]; /* by device */
    unsigned devices;
    unsigned usual;              /* how many batches are under way while none waits for a slow one */
    unsigned most;               /* job.in_flight, or 0 */
    unsigned held;               /* by all lanes */
    uint64_t waiting, allowance; /* the bytes of the batches that wait for the writer, and how many there may be */
} lanes;

typedef struct {
    unsigned in_flight;                  /* or 0 */
    uint64_t host_memory, device_memory; /* the job's own limits, or 0 */
} lane_limits;

/* What the reader has to cut a batch for. */
typedef struct {
    device_set devices; /* where the round's segments may run */
    device_set ready;   /* the accelerators among those that can take one at present */
    bool is_pinned;     /* a segment keeps off the CPU, so every batch goes to an accelerator */
    bool is_sized;      /* the sizers decide how many events it has */
    bool writer_waits;  /* for the oldest batch, which hasn't ended */
    uint64_t now_ns;
} lane_request;

/* A batch's place in a lane. */
typedef struct {
    unsigned lane;
    uint64_t limit; /* the source's bytes at which it closes */
    uint64_t kept_bytes;
} lane_ticket;

void lanes_init(lanes *self, const device *devices, unsigned count, lane_limits limits);
/* Takes a place for the next batch, or returns false if there is none until a batch ends or is written. */
bool lanes_enter(lanes *self, const lane_request *request, lane_ticket *ticket);
/* Whether that would succeed. */
bool lanes_have_room(const lanes *self, const lane_request *request);
/* Whether there is enough room to wake the reader for. Waking costs more than a small batch, so that takes several. */
bool lanes_want_batches(const lanes *self, const lane_request *request);
/* The batch's tasks have ended. Nothing is learned from a load without source bytes. */
void lanes_end(lanes *self, lane_ticket *ticket, const batch_load *load, uint64_t now_ns);
/* It has been written. */
void lanes_leave(lanes *self, const lane_ticket *ticket);

#endif
