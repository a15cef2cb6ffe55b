/* Elementwise operators on other types than float32 alone: casts, comparisons, selection, and the
 * arithmetic of integers and booleans. They take every type but float64 and uint64. */
#ifndef LANNER_CPU_KERNELS_MIXED_H
#define LANNER_CPU_KERNELS_MIXED_H

#include "base/machine.h"
#include "ops/elementwise.h"

#define MIXED_RUN 256
#define MAX_MIXED_OPERANDS 4

/* The node's inputs and then its output, each with at most MIXED_RUN elements, `steps` apart. */
typedef struct {
    const node *node;
    int64_t count;
    void *data[MAX_MIXED_OPERANDS];
    int64_t steps[MAX_MIXED_OPERANDS];
} mixed_run;

typedef void mixed_kernel(const mixed_run *run);
DECLARE_VARIANTS(mixed_kernel, compute_mixed);

#endif
