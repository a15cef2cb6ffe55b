/* The arithmetic of views. */
#include "vulkan/view.h"

view dense_view(block *home, lanner_type type, int rank, const int64_t *shape) {
    view x = {home, type, rank};
    int64_t stride = 1;
    for (int axis = rank - 1; axis >= 0; axis--) {
        x.shape[axis] = shape[axis];
        x.stride[axis] = shape[axis] > 1 ? stride : 0;
        stride *= shape[axis];
    }
    return x;
}

view channels_last_view(block *home, lanner_type type, int rank, const int64_t *shape) {
    int64_t stored[MAX_RANK] = {shape[0]};
    int order[MAX_RANK] = {0, rank - 1};
    for (int axis = 2; axis < rank; axis++) {
        stored[axis - 1] = shape[axis];
        order[axis] = axis - 1;
    }
    stored[rank - 1] = shape[1] > 2 ? round_up(shape[1], 4) : shape[1];
    return sliced(transposed(dense_view(home, type, rank, stored), order), 1, 0, shape[1]);
}

bool is_contiguous(const view *x) {
    view line = *x;
    const int64_t count = view_count(x);
    return count <= 1 || (try_reshape(&line, 1, &count) && line.stride[0] == 1);
}

byte_range view_range(const view *x) {
    const int64_t size = (int64_t)lanner_type_size(x->type), quad = 4 * MAX(size, 4);
    if (!view_count(x)) return (byte_range){0, (size_t)quad};
    int64_t lowest = x->offset, highest = x->offset;
    for (int axis = 0; axis < x->rank; axis++)
        *(x->stride[axis] < 0 ? &lowest : &highest) += (x->shape[axis] - 1) * x->stride[axis];
    const int64_t start = lowest * size / BLOCK_ALIGNMENT * BLOCK_ALIGNMENT;
    return (byte_range){(size_t)start, (size_t)(round_up((highest + 1) * size, quad) - start)};
}

view stepped(view x, int axis, int64_t start, int64_t count, int64_t step) {
    x.offset += start * x.stride[axis];
    x.shape[axis] = count;
    x.stride[axis] *= count > 1 ? step : 0;
    return x;
}

view sliced(view x, int axis, int64_t start, int64_t count) {
    return stepped(x, axis, start, count, 1);
}

view transposed(view x, const int *order) {
    view y = x;
    for (int axis = 0; axis < x.rank; axis++) {
        y.shape[axis] = x.shape[order[axis]];
        y.stride[axis] = x.stride[order[axis]];
    }
    return y;
}

view stretched(view x, int rank, const int64_t *shape) {
    view y = {x.home, x.type, rank, x.offset};
    for (int axis = 0; axis < rank; axis++) {
        const int own = axis - (rank - x.rank);
        y.shape[axis] = shape[axis];
        y.stride[axis] = own >= 0 ? x.stride[own] : 0;
    }
    return y;
}

/* From the innermost axis out, cuts each new axis from a run of evenly spaced elements, and
 * lengthens the run by an old axis whenever it does not divide. */
bool try_reshape(view *x, int rank, const int64_t *shape) {
    view y = dense_view(x->home, x->type, rank, shape);
    y.offset = x->offset;
    int old = x->rank;
    int64_t run = 1, stride = 0;
    for (int axis = view_count(x) ? rank - 1 : -1; axis >= 0; axis--) {
        while (run % shape[axis]) {
            if (x->shape[--old] == 1) continue;
            if (run == 1) stride = x->stride[old];
            else if (x->stride[old] != stride * run) return false;
            run *= x->shape[old];
        }
        y.stride[axis] = shape[axis] > 1 ? stride : 0;
        stride *= shape[axis];
        run /= shape[axis];
    }
    *x = y;
    return true;
}
