/* The inner loops of reductions, running totals and overlapping sums. */
#ifndef LANNER_OPS_KERNELS_TOTALS_H
#define LANNER_OPS_KERNELS_TOTALS_H

#include "base/machine.h"
#include "ops/elements.h"
#include "ops/elementwise.h"

/* Elements, and the totals that they join or are made from. */
typedef struct {
    accumulator *totals;
    lanner_type type;
    int64_t count;
} total_run;

/* For BINARY_ADD, _MULTIPLY, _MAX and _MIN. With `into_one` all join the first total. */
typedef void join_kernel(const total_run *run, const void *elements, binary_function function,
                         bool into_one);
DECLARE_VARIANTS(join_kernel, join_totals);

typedef void store_kernel(const total_run *run, void *elements);
DECLARE_VARIANTS(store_kernel, store_totals);

/* Adds rows of numbers to others. Only the target's columns may have gaps. */
typedef struct {
    lanner_type type;
    void *target;
    const void *source;
    int64_t rows, columns, target_pitch, target_step, source_pitch;
} added_rows;

typedef void addition_kernel(const added_rows *block);
DECLARE_VARIANTS(addition_kernel, add_rows);

#endif
