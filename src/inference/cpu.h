/* A batch on a CPU worker. */
#ifndef INFERENCE_CPU_H
#define INFERENCE_CPU_H

#include <vesper/factory.h>

/* The step's arguments are the model's bytes, and those of the tables of rows and of events that
 * the network has. */
void infer_on_cpu(vsp_call *call);

#endif
