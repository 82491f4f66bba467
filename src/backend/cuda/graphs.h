/* Launches and events for one stream, which are held back and then played as a CUDA graph. A graph is made when the
 * same kernels come in the same order for the second time. From then on only its arguments and grids are updated. One
 * thread at a time may use a recorder, with the stream's device current. */
#ifndef BACKEND_CUDA_GRAPHS_H
#define BACKEND_CUDA_GRAPHS_H

#include "backend/cuda/driver.h"
#include "runtime/device.h"

#ifdef HAVE_CUDA

typedef struct graph_recorder graph_recorder;

graph_recorder *graph_recorder_new(cudaStream_t stream);
void graph_recorder_free(graph_recorder *self);

/* Outside these two, the calls below go straight to the stream. */
void graph_begin(graph_recorder *self);
void graph_end(graph_recorder *self);
/* Gives the stream what has been held back, so that other work can follow it. */
void graph_play(graph_recorder *self);

/* `error` must last until the launch is played. Once one has failed, those up to graph_end() are left out. */
bool graph_launch(graph_recorder *self, CUfunction function, const launch_argument *arguments, size_t count, grid shape,
                  vsp_error **error);
/* Sets `is_recorded` when the event goes to the stream. */
void graph_record_event(graph_recorder *self, cudaEvent_t event, bool *is_recorded);

#endif
#endif
