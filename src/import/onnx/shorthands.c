/* Small compositions of core operators that many translations use. */
#include "import/onnx/operators.h"

value *permute(const onnx_call *call, value *x, size_t count, const int64_t *order) {
    if (!expect(call, count == (size_t)x->rank, "expected an order of %d axes, found %zu", x->rank,
                count))
        return failed_value();
    int axes[MAX_RANK];
    for (size_t i = 0; i < count; i++) axes[i] = axis_within(call, order[i], x->rank);
    return emit_transpose(call->build, x, axes);
}

value *move_axis(const onnx_call *call, value *x, int from, int to) {
    int order[MAX_RANK];
    for (int axis = 0, next = 0; axis < x->rank; axis++) {
        next += next == from;
        order[axis] = axis == to ? from : next++;
    }
    return emit_transpose(call->build, x, order);
}

value *insert_axis(const onnx_call *call, value *x, int axis) {
    int64_t shape[MAX_RANK + 1];
    if (!build_ok(call->build)) return failed_value();
    for (int i = 0; i <= x->rank; i++) shape[i] = i == axis ? 1 : x->shape[i - (i > axis)];
    return reshape(call, x, x->rank + 1, shape);
}

value *remove_axis(const onnx_call *call, value *x, int axis) {
    int64_t shape[MAX_RANK];
    if (!build_ok(call->build)) return failed_value();
    for (int i = 0; i < x->rank - 1; i++) shape[i] = x->shape[i + (i >= axis)];
    return reshape(call, x, x->rank - 1, shape);
}

value *along_axis(const onnx_call *call, value *x, int axis, int rank) {
    if (!x) return NULL;
    const int64_t shape[MAX_RANK] = {(int64_t)x->count, 1, 1, 1, 1, 1, 1, 1};
    return reshape(call, x, rank - axis, shape);
}

value *pad_axis(const onnx_call *call, value *x, int axis, int64_t before, int64_t after,
                value *fill) {
    if (!build_ok(call->build)) return failed_value();
    pad_settings pad = {0};
    pad.before[axis] = before;
    pad.after[axis] = after;
    return emit_pad(call->build, x, &pad, fill);
}

value *matrix_product(const onnx_call *call, value *a, value *b, bool b_is_transposed) {
    return emit(call->build, &matmul_operator,
                &(matmul_settings){.transposed_weights = b_is_transposed}, INPUTS(a, b));
}

value *integer_constant(const onnx_call *call, int64_t x) {
    return copy_constant(call->build, LANNER_INT64, 0, NULL, &x);
}

value *filled(const onnx_call *call, lanner_type type, double x, int rank, const int64_t *shape) {
    return emit_expand(call->build, scalar_constant(call->build, type, x), rank, shape);
}

value *new_indices(const onnx_call *call, int64_t count, int64_t **items) {
    void *data;
    value *indices = new_constant(call->build, LANNER_INT64, 1, &count, &data);
    *items = data;
    return indices;
}

value *counting(const onnx_call *call, int64_t start, int64_t count) {
    int64_t *items;
    value *indices = new_indices(call, count, &items);
    for (int64_t i = 0; items && i < count; i++) items[i] = start + i;
    return indices;
}
