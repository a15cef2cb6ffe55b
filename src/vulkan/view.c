/* Makes and measures the device's views. */
#include "vulkan/view.h"

#include <string.h>

static view settled(view x) {
    for (int axis = 0; axis < x.rank; axis++)
        if (x.shape[axis] <= 1) x.strides[axis] = 0;
    return x;
}

static view placed(block *home, lanner_type type, view x) {
    x.home = home;
    x.type = type;
    return settled(x);
}

view dense_view(block *home, lanner_type type, int rank, const int64_t *shape) {
    return placed(home, type, laid_out(lanner_type_size(type), rank, shape, plain_order(), 0));
}

view channels_last_view(block *home, lanner_type type, int rank, const int64_t *shape) {
    const int64_t pitch = shape[1] > 2 ? round_up(shape[1], 4) : shape[1];
    return placed(home, type,
                  laid_out(lanner_type_size(type), rank, shape, order_with_last(rank, 1), pitch));
}

byte_range view_range(const view *x) {
    const int64_t size = (int64_t)x->element_size, quad = 4 * MAX(size, 4);
    if (!view_count(x)) return (byte_range){0, (size_t)quad};
    int64_t lowest = x->offset, highest = x->offset;
    for (int axis = 0; axis < x->rank; axis++)
        *(x->strides[axis] < 0 ? &lowest : &highest) += (x->shape[axis] - 1) * x->strides[axis];
    const int64_t start = lowest * size / BLOCK_ALIGNMENT * BLOCK_ALIGNMENT;
    return (byte_range){(size_t)start, (size_t)(round_up((highest + 1) * size, quad) - start)};
}

view sliced_by(view x, int axis, int64_t start, int64_t count, int64_t step) {
    return settled(stepped(&x, axis, start, count, step));
}

view sliced(view x, int axis, int64_t start, int64_t count) {
    return sliced_by(x, axis, start, count, 1);
}

view transposed(view x, const int *axes) {
    axis_order order = plain_order();
    memcpy(order.axes, axes, (size_t)x.rank * sizeof *axes);
    return permuted(&x, order);
}

view stretched(view x, int rank, const int64_t *shape) { return broadcast(&x, rank, shape); }

bool try_reshape(view *x, int rank, const int64_t *shape) {
    if (!reshape_view(x, rank, shape, x)) return false;
    *x = settled(*x);
    return true;
}
