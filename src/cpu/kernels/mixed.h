/* Elementwise operators that a float32 formula cannot hold: casts, comparisons, selection,
 * quantisation by channel, and the arithmetic of booleans, integers and float64. Only casts of
 * uint64 are left out. */
#ifndef LANNER_CPU_KERNELS_MIXED_H
#define LANNER_CPU_KERNELS_MIXED_H

#include "base/machine.h"
#include "ops/elementwise.h"

#define MIXED_RUN 1024
#define MAX_MIXED_OPERANDS 4

/* The node's inputs and then its output, each with at most MIXED_RUN elements, `steps` apart. */
typedef struct {
    const node *node;
    int64_t count;
    void *data[MAX_MIXED_OPERANDS];
    int64_t steps[MAX_MIXED_OPERANDS];
    void *scratch; /* MIXED_SCRATCH_BYTES */
} mixed_run;
#define MIXED_SCRATCH_BYTES (sizeof(double) * MIXED_RUN * (MAX_MIXED_OPERANDS + 1))

typedef void mixed_kernel(const mixed_run *run);
DECLARE_VARIANTS(mixed_kernel, compute_mixed);

#endif
