/* The best few floats along an axis, with their indices. */
#ifndef LANNER_CPU_KERNELS_RANK_H
#define LANNER_CPU_KERNELS_RANK_H

#include "base/machine.h"
#include "ops/rank.h"

/* A list of `size` floats, `step` apart, whose results are `step` apart too. With a step above 1
 * there are `lists` of them side by side, a vector's worth at most. */
typedef struct {
    const float *input;
    float *values; /* may be NULL */
    int64_t *indices;
    int64_t size, step, lists;
} rank_lists;

typedef void rank_kernel(const rank_lists *lists, const top_settings *top);
DECLARE_VARIANTS(rank_kernel, select_top);

#endif
