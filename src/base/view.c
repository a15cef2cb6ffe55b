/* Arithmetic on strides. */
#include "base/view.h"

#include <stdlib.h>

axis_order plain_order(void) {
    axis_order order;
    for (int i = 0; i < MAX_RANK; i++) order.axes[i] = i;
    return order;
}

axis_order order_with_last(int rank, int axis) {
    axis_order order = plain_order();
    for (int i = axis; i < rank; i++) order.axes[i] = i + 1 < rank ? i + 1 : axis;
    return order;
}

static int64_t sort_key(const view *source, int axis) {
    if (source->shape[axis] == 1) return INT64_MAX;
    return source->strides[axis] ? llabs(source->strides[axis]) : INT64_MAX - 1;
}

axis_order order_of(const view *source) {
    axis_order order = plain_order();
    for (int axis = 1; axis < source->rank; axis++) {
        int place = axis;
        for (; place && sort_key(source, order.axes[place - 1]) < sort_key(source, axis); place--)
            order.axes[place] = order.axes[place - 1];
        order.axes[place] = axis;
    }
    return order;
}

view laid_out(size_t element_size, int rank, const int64_t *shape, axis_order order,
              int64_t pitch) {
    view result = {.element_size = element_size, .rank = rank};
    int64_t stride = 1;
    for (int i = rank - 1; i >= 0; i--) {
        const int axis = order.axes[i];
        result.shape[axis] = shape[axis];
        result.strides[axis] = stride;
        stride *= i == rank - 1 ? MAX(pitch, shape[axis]) : shape[axis];
    }
    return result;
}

view permuted(const view *source, axis_order order) {
    view result = *source;
    for (int i = 0; i < source->rank; i++) {
        result.shape[i] = source->shape[order.axes[i]];
        result.strides[i] = source->strides[order.axes[i]];
    }
    return result;
}

view narrowed(const view *source, int axis, int64_t start, int64_t count) {
    view result = *source;
    result.offset += start * source->strides[axis];
    result.shape[axis] = count;
    return result;
}

view stepped(const view *source, int axis, int64_t start, int64_t count, int64_t step) {
    view result = narrowed(source, axis, start, count);
    if (count > 1) result.strides[axis] *= step;
    return result;
}

view broadcast(const view *source, int rank, const int64_t *shape) {
    view result = *source;
    result.rank = rank;
    for (int axis = 0; axis < rank; axis++) {
        const int from = axis - (rank - source->rank);
        result.shape[axis] = shape[axis];
        result.strides[axis] = from >= 0 && source->shape[from] != 1 ? source->strides[from] : 0;
    }
    return result;
}

bool reshape_view(const view *source, int rank, const int64_t *shape, view *result) {
    view runs = *source, made = laid_out(source->element_size, rank, shape, plain_order(), 0);
    made.buffer = source->buffer;
    made.offset = source->offset;
    made.type = source->type;
    /* After merging, each axis of `runs` must be split exactly among some of the new axes. */
    int from = view_count(source) > 1 ? merge_axes(&runs, 1, 0, runs.rank) : 0;
    int64_t left = 1, stride = 1;
    for (int axis = rank - 1; axis >= 0 && (from > 0 || left > 1); axis--) {
        if (shape[axis] == 1) continue;
        if (left == 1) {
            left = runs.shape[--from];
            stride = runs.strides[from];
        }
        if (left % shape[axis]) return false;
        made.strides[axis] = stride;
        stride *= shape[axis];
        left /= shape[axis];
    }
    *result = made;
    return true;
}

view with_shape(view source, int rank, const int64_t *shape) {
    reshape_view(&source, rank, shape, &source);
    return source;
}

bool is_dense(const view *source) {
    int64_t stride = 1;
    for (int axis = source->rank - 1; axis >= 0; stride *= source->shape[axis--])
        if (source->shape[axis] > 1 && source->strides[axis] != stride) return false;
    return true;
}

static bool continues(const view *views, size_t count, int outer, int inner) {
    if (views->shape[outer] == 1) return true;
    for (size_t i = 0; i < count; i++)
        if (views[i].strides[outer] != views[i].strides[inner] * views[i].shape[inner])
            return false;
    return true;
}

int merge_axes(view *views, size_t count, int begin, int end) {
    const int rank = views->rank;
    int kept = begin, new_end = end;
    for (int axis = begin; axis < rank; axis++) {
        const bool may_go = axis > begin && axis < end;
        if (!may_go || views->shape[axis] != 1) {
            const bool merges = may_go && continues(views, count, kept - 1, axis);
            kept -= merges;
            for (size_t i = 0; i < count; i++) {
                views[i].shape[kept] = views[i].shape[axis] * (merges ? views[i].shape[kept] : 1);
                views[i].strides[kept] = views[i].strides[axis];
            }
            kept++;
        }
        if (axis == end - 1) new_end = kept;
    }
    for (size_t i = 0; i < count; i++) views[i].rank = kept;
    return new_end;
}
