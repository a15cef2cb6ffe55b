/* Views seen as rows, which is how steps are cut into tasks. */
#ifndef LANNER_CPU_VIEW_H
#define LANNER_CPU_VIEW_H

#include "base/view.h"
#include "cpu/step.h"

/* Views the last axis of `order` as contiguous columns, and all the others as evenly spaced rows.
 */
bool as_matrix(const view *source, axis_order order, view *matrix);

/* The element at which row `row` of the first `rank` axes starts, counted from the view's first. */
static inline int64_t row_start(const view *source, int rank, int64_t row) {
    int64_t offset = 0;
    for (int axis = rank - 1; axis > 0; row /= source->shape[axis--])
        offset += row % source->shape[axis] * source->strides[axis];
    return offset + row * source->strides[0];
}

/* How many rows from `row` on, below `end`, differ only along the last of the first `rank` axes. */
static inline int64_t row_run(const view *source, int rank, int64_t row, int64_t end) {
    return rank == 1 ? end - row
                     : MIN(end - row, source->shape[rank - 1] - row % source->shape[rank - 1]);
}

#endif
