/* Strided views. Every value has one, so that transposing, slicing and most reshaping move no data.
 */
#ifndef LANNER_CPU_VIEW_H
#define LANNER_CPU_VIEW_H

#include "cpu/step.h"

/* The offset and strides count elements. The stride of an axis of size 1 means nothing. */
typedef struct {
    buffer *buffer;
    size_t element_size;
    int64_t offset;
    int rank;
    int64_t shape[MAX_RANK], strides[MAX_RANK];
} view;

/* Axes from the outermost in memory to the innermost. */
typedef struct {
    int axes[MAX_RANK];
} axis_order;

axis_order plain_order(void);
/* The plain order with one axis moved to the end. Axis 1 gives channels-last. */
axis_order order_with_last(int rank, int axis);
/* The order that a view has in memory, with axes of size 1 and broadcast axes first. */
axis_order order_of(const view *source);

/* A view, with no buffer yet, that is dense but for `pitch` elements from one row to the next. */
view laid_out(size_t element_size, int rank, const int64_t *shape, axis_order order, int64_t pitch);

view permuted(const view *source, axis_order order);
view narrowed(const view *source, int axis, int64_t start, int64_t count);
view broadcast(const view *source, int rank, const int64_t *shape);
/* False if strides cannot express the new shape. */
bool reshape_view(const view *source, int rank, const int64_t *shape, view *result);
/* For when they can: the view is dense, or axes are only split, added or dropped. */
view with_shape(view source, int rank, const int64_t *shape);
/* Views the last axis of `order` as contiguous columns, and all the others as evenly spaced rows.
 */
bool as_matrix(const view *source, axis_order order, view *matrix);
bool is_dense(const view *source);

static inline int64_t view_count(const view *source) {
    return shape_product(source->shape, 0, source->rank);
}

/* Drops axes of size 1 among [begin, end) of views that have one shape, and merges those that all
 * of them step through evenly. At least one axis is left in the range. Returns its new end. */
int merge_axes(view *views, size_t count, int begin, int end);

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
