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
    void *scratch;
} rank_lists;

typedef void rank_kernel(const rank_lists *lists, const top_settings *top);
DECLARE_VARIANTS(rank_kernel, select_top);

/* For many results of one list, whose step is 1. It holds so many candidates at most, and its
 * scratch has an int32 key and index for each. */
DECLARE_VARIANTS(rank_kernel, sift_top);
static inline int64_t sieve_capacity(int64_t count) { return round_up(4 * count + 256, 16); }

#endif
