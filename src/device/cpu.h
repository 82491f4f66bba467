/* Running a recipe on a CPU worker. */
#ifndef DEVICE_CPU_H
#define DEVICE_CPU_H

#include "device/recipe.h"

/* Leaves the outputs filled, or the work's error set. */
void cpu_run(const recipe *steps, work *attempt, unsigned node);
/* The vector instructions that kernels use here: "AVX-512", "AVX2" or "baseline". */
const char *cpu_vectors(void);

/* Between cpu.c and cpu_library.c. */

typedef struct temporary temporary;

typedef struct {
    vsp_call call;
    const recipe *recipe;
    work *work;
    unsigned node;
    replica **replicas; /* by the recipe's tables */
    temporary *temporaries;
} cpu_task;

static inline uint32_t *cpu_offsets(const replica *self)
{
    return replica_at(self, replica_offsets(self));
}

static inline void *cpu_column(const replica *self, uint32_t column)
{
    return replica_at(self, replica_column(self, column));
}

/* Gives a table that the task makes its memory. False if the task has failed. */
bool cpu_prepare(cpu_task *task, int table, uint64_t rows);
void cpu_library(cpu_task *task, const operation *op);

#endif
