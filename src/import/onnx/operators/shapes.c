/* Operators that read or change a shape, and those that make a tensor from one. */
#include "import/onnx/operators.h"

#include <inttypes.h>
#include <math.h>

static value *identity(const onnx_call *call) { return operand(call, 0); }

/* An optional value is its tensor, or absent. */
static value *has_element(const onnx_call *call) {
    return scalar_constant(call->build, LANNER_BOOL, operand(call, 0) != NULL);
}

static value *tensor_constant(const onnx_call *call, const lanner_tensor *tensor) {
    return copy_constant(call->build, tensor->type, tensor->rank, tensor->shape, tensor->data);
}

static value *constant(const onnx_call *call) {
    if (!expect(call, call->attributes.count == 1, "expected one attribute")) return NULL;
    const lanner_attribute *given = call->attributes.items;
    if (given->tensor) return tensor_constant(call, given->tensor);
    if (!given->integers && !given->floats) return unsupported(call, "a constant of strings");
    const bool is_list = has_attribute(call, "value_ints") || has_attribute(call, "value_floats");
    const int64_t count = (int64_t)given->count;
    return copy_constant(call->build, given->floats ? LANNER_FLOAT32 : LANNER_INT64,
                         is_list || count != 1, &count,
                         given->floats ? (const void *)given->floats : given->integers);
}

static value *constant_of_shape(const onnx_call *call) {
    const lanner_attribute *given = find_attribute(call->attributes, "value");
    const shape_settings target = shape_from(call, list_input(call, 0));
    value *fill = given && given->tensor
                      ? reshape(call, tensor_constant(call, given->tensor), 0, NULL)
                      : scalar_constant(call->build, LANNER_FLOAT32, 0);
    return emit_expand(call->build, fill, target.rank, target.shape);
}

static int64_t clamped_axis(int64_t axis, int rank) {
    return clamp(axis < 0 ? axis + rank : axis, 0, rank);
}

static value *shape_of(const onnx_call *call) {
    const value *x = call->inputs[0];
    const int64_t start = clamped_axis(integer_attribute(call, "start", 0), x->rank);
    const int64_t end = clamped_axis(integer_attribute(call, "end", x->rank), x->rank);
    return copy_constant(call->build, LANNER_INT64, SHAPE(MAX(end - start, 0)), x->shape + start);
}

static value *size_of(const onnx_call *call) {
    return integer_constant(call, (int64_t)call->inputs[0]->count);
}

static value *reshape_to(const onnx_call *call) {
    value *x = call->inputs[0];
    shape_settings target = shape_from(call, list_argument(call, 1, "shape"));
    const bool copies_zeros = !integer_attribute(call, "allowzero", 0);
    int64_t *inferred = NULL, known = 1, known_beside_zeros = 1, count_beside_zeros = 1;
    for (int axis = 0; axis < target.rank; axis++) {
        int64_t *size = &target.shape[axis];
        if (*size == 0 && copies_zeros) *size = x->shape[axis_within(call, axis, x->rank)];
        if (*size == -1 && !inferred) {
            inferred = size;
            continue;
        }
        known = times(known, *size);
        known_beside_zeros = times(known_beside_zeros, MAX(*size, 1));
    }
    /* Of an empty tensor, any size would do: take the one that the other axes would have given. */
    for (int axis = 0; axis < x->rank; axis++) count_beside_zeros *= MAX(x->shape[axis], 1);
    if (inferred && known && (int64_t)x->count % known == 0) *inferred = (int64_t)x->count / known;
    else if (inferred && !known) *inferred = count_beside_zeros / known_beside_zeros;
    else if (inferred)
        expect(call, false, "cannot give a tensor of shape %s the shape %s",
               format_shape(x->rank, x->shape).text, format_shape(target.rank, target.shape).text);
    return reshape(call, x, target.rank, target.shape);
}

static value *flatten_at(const onnx_call *call) {
    value *x = call->inputs[0];
    const int64_t given = integer_attribute(call, "axis", 1);
    const int axis = given == x->rank ? x->rank : axis_within(call, given, x->rank);
    return reshape(call, x,
                   SHAPE(shape_product(x->shape, 0, axis), shape_product(x->shape, axis, x->rank)));
}

static value *squeeze(const onnx_call *call) {
    value *x = call->inputs[0];
    const integer_list axes = list_argument(call, 1, "axes");
    const unsigned mask = axis_mask(call, axes, x->rank);
    shape_settings kept = {0};
    for (int axis = 0; axis < x->rank; axis++) {
        const bool listed = mask >> axis & 1;
        if (listed && x->shape[axis] != 1)
            expect(call, false, "expected a size of 1 along axis %d, found shape %s", axis,
                   format_shape(x->rank, x->shape).text);
        if (axes.count ? !listed : x->shape[axis] != 1) kept.shape[kept.rank++] = x->shape[axis];
    }
    return reshape(call, x, kept.rank, kept.shape);
}

static value *unsqueeze(const onnx_call *call) {
    value *x = call->inputs[0];
    const integer_list axes = list_argument(call, 1, "axes");
    if (!expect(call, axes.items && axes.count <= (size_t)(MAX_RANK - x->rank),
                "expected axes for a result of at most %d", MAX_RANK))
        return NULL;
    const int rank = x->rank + (int)axes.count;
    const unsigned mask = axis_mask(call, axes, rank);
    if (!expect(call, (size_t)__builtin_popcount(mask) == axes.count, "expected each axis once"))
        return NULL;
    int64_t shape[MAX_RANK];
    for (int axis = 0, next = 0; axis < rank; axis++)
        shape[axis] = mask >> axis & 1 ? 1 : x->shape[next++];
    return reshape(call, x, rank, shape);
}

static value *integer_range(const onnx_call *call) {
    const int64_t start = integer_input(call, 0, 0), limit = integer_input(call, 1, 0);
    const int64_t step = integer_input(call, 2, 1);
    const uint64_t span =
        step > 0 ? (uint64_t)limit - (uint64_t)start : (uint64_t)start - (uint64_t)limit;
    const uint64_t stride = step > 0 ? (uint64_t)step : -(uint64_t)step;
    const uint64_t count = (step > 0 ? start < limit : start > limit) ? (span - 1) / stride + 1 : 0;
    int64_t *items;
    value *result = new_indices(call, (int64_t)MIN(count, INT64_MAX), &items);
    for (uint64_t i = 0; items && i < count; i++)
        items[i] = (int64_t)((uint64_t)start + i * (uint64_t)step);
    return cast(call, result, call->inputs[0]->type);
}

static value *range(const onnx_call *call) {
    const lanner_type type = call->inputs[0]->type;
    const double start = real_input(call, 0, 0), step = real_input(call, 2, 1);
    if (!expect(call, step != 0, "expected a step other than 0")) return NULL;
    if (!type_is_float(type)) return integer_range(call);
    const double steps = ceil((real_input(call, 1, 0) - start) / step);
    const int64_t count = (int64_t)fmin(fmax(steps, 0), (double)MAX_TENSOR_BYTES + 1);
    void *data;
    value *result = new_constant(call->build, type, 1, &count, &data);
    for (int64_t i = 0; data && i < count; i++) set_real(type, data, i, start + (double)i * step);
    return result;
}

/* Compares each row's number, moved by `shift`, with each column's. */
static value *compare_with_diagonal(const onnx_call *call, binary_function function, bool row_first,
                                    const value *x, int64_t shift) {
    const int64_t rows = x->shape[x->rank - 2], columns = x->shape[x->rank - 1];
    value *row = along_axis(call, counting(call, clamp(shift, -rows - 1, columns + 1), rows), 0, 2);
    value *column = counting(call, 0, columns);
    return binary(call, function, row_first ? row : column, row_first ? column : row);
}

static value *eye_like(const onnx_call *call) {
    const value *x = call->inputs[0];
    if (!expect_rank(call, x, "the input", 2, 2)) return NULL;
    return cast(call,
                compare_with_diagonal(call, BINARY_EQUAL, true, x, integer_attribute(call, "k", 0)),
                type_attribute(call, "dtype", x->type));
}

static value *triangle(const onnx_call *call) {
    value *x = call->inputs[0];
    if (!expect_rank(call, x, "the input", 2, MAX_RANK)) return NULL;
    value *kept =
        compare_with_diagonal(call, BINARY_LESS_OR_EQUAL, integer_attribute(call, "upper", 1), x,
                              integer_input(call, 1, 0));
    return emit_where(call->build, kept, x, number(call, x, 0));
}

static value *one_hot(const onnx_call *call) {
    value *indices = cast(call, call->inputs[0], LANNER_INT64),
          *values = flatten(call, call->inputs[2]);
    const int axis = axis_attribute(call, -1, indices->rank + 1), rank = indices->rank + 1;
    const int64_t depth = integer_input(call, 1, 0);
    if (!expect(call, depth > 0 && values->count == 2, "expected a positive depth and two values"))
        return NULL;
    indices = insert_axis(call, indices, axis);
    value *hot =
        binary(call, BINARY_EQUAL, indices, along_axis(call, counting(call, 0, depth), axis, rank));
    if (call->opset >= 11)
        hot = binary(call, BINARY_OR, hot,
                     binary(call, BINARY_EQUAL, indices,
                            along_axis(call, counting(call, -depth, depth), axis, rank)));
    return emit_where(call->build, hot, emit_slice_axis(call->build, values, 0, 1, 1),
                      emit_slice_axis(call->build, values, 0, 0, 1));
}

const onnx_operator onnx_shape_operators[] = {
    OPERATOR("Constant", constant, 0, DIRECT),
    OPERATOR("ConstantOfShape", constant_of_shape, 1, KNOWN(0)),
    OPERATOR("EyeLike", eye_like, 1),
    OPERATOR("Flatten", flatten_at, 1),
    OPERATOR("Identity", identity, 0, DIRECT),
    OPERATOR("OneHot", one_hot, 3, KNOWN(1)),
    OPERATOR("Optional", identity, 0, DIRECT),
    OPERATOR("OptionalGetElement", identity, 1, DIRECT),
    OPERATOR("OptionalHasElement", has_element, 0, DIRECT),
    OPERATOR("Range", range, 3, KNOWN_RANGE(0, 2)),
    OPERATOR("Reshape", reshape_to, 1, KNOWN(1)),
    OPERATOR("Shape", shape_of, 1),
    OPERATOR("Size", size_of, 1),
    OPERATOR("Squeeze", squeeze, 1, KNOWN(1)),
    OPERATOR("Trilu", triangle, 1, KNOWN(1)),
    OPERATOR("Unsqueeze", unsqueeze, 1, KNOWN(1)),
    END_OF_TABLE,
};
