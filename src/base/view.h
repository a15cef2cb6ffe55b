/* Strided views. Each back end gives every value one, so that transposing, slicing, broadcasting
 * and most reshaping move no data. */
#ifndef LANNER_BASE_VIEW_H
#define LANNER_BASE_VIEW_H

#include "base/sizes.h"
#include "base/tensor.h"

/* The offset and strides count elements. The stride of an axis of size 1 means nothing. */
typedef struct {
    size_t element_size;
    union {                    /* the back end's record of the memory; NULL for an absent operand */
        struct buffer *buffer; /* on the CPU */
        struct block *home;    /* on a GPU */
    };
    int64_t offset;
    lanner_type type; /* set only on a GPU, which may store a value in another type than its own */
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

/* A view, with no memory yet, that is dense but for `pitch` elements from one row to the next. */
view laid_out(size_t element_size, int rank, const int64_t *shape, axis_order order, int64_t pitch);

view permuted(const view *source, axis_order order);
view narrowed(const view *source, int axis, int64_t start, int64_t count);
/* `count` elements along the axis, `step` apart. */
view stepped(const view *source, int axis, int64_t start, int64_t count, int64_t step);
view broadcast(const view *source, int rank, const int64_t *shape);
/* False if strides cannot express the new shape. */
bool reshape_view(const view *source, int rank, const int64_t *shape, view *result);
/* For when they can: the view is dense, or axes are only split, added or dropped. */
view with_shape(view source, int rank, const int64_t *shape);
bool is_dense(const view *source);

static inline int64_t view_count(const view *source) {
    return shape_product(source->shape, 0, source->rank);
}

/* Drops axes of size 1 among [begin, end) of views that have one shape, and merges those that all
 * of them step through evenly. At least one axis is left in the range. Returns its new end. */
int merge_axes(view *views, size_t count, int begin, int end);

#endif
