/* Emits the operators that ONNX and ncnn have in common. */
#include "import/compositions.h"

#include "ops/movement.h"
#include "ops/reduce.h"
#include "ops/rotation.h"

#include <inttypes.h>

static value *number_like(builder *build, const value *x, double number) {
    return scalar_constant(build, x->type ? x->type : LANNER_FLOAT32, number);
}

value *emit_with_number(builder *build, binary_function function, value *x, double number) {
    return emit_binary(build, function, x, number_like(build, x, number));
}

value *emit_celu(builder *build, value *x, float alpha) {
    value *scaled = emit_with_number(build, BINARY_DIVIDE, x, alpha);
    /* Dividing by a negative alpha turns the signs that ELU goes by. */
    const unary_settings curve = {alpha > 0 ? UNARY_ELU : UNARY_EXPM1, 1};
    value *y =
        emit_with_number(build, BINARY_MULTIPLY, emit_activation(build, curve, scaled), alpha);
    return alpha > 0 ? y : emit_where(build, emit_with_number(build, BINARY_LESS, x, 0), y, x);
}

value *emit_shrink(builder *build, value *x, float bias, float bound) {
    value *is_above = emit_binary(build, BINARY_LESS, number_like(build, x, bound), x);
    value *upper = emit_where(build, is_above, emit_with_number(build, BINARY_SUBTRACT, x, bias),
                              number_like(build, x, 0));
    return emit_where(build, emit_with_number(build, BINARY_LESS, x, -bound),
                      emit_with_number(build, BINARY_ADD, x, bias), upper);
}

value *emit_mean(builder *build, value *x, unsigned axes) {
    return emit_reduce(build, REDUCE_MEAN, x, axes, true);
}

value *emit_mean_square(builder *build, value *x, unsigned axes) {
    return emit_mean(build, emit_binary(build, BINARY_MULTIPLY, x, x), axes);
}

value *emit_standardized(builder *build, value *x, unsigned axes, float epsilon) {
    x = emit_binary(build, BINARY_SUBTRACT, x, emit_mean(build, x, axes));
    value *deviation = emit_unary(build, UNARY_SQRT, emit_mean_square(build, x, axes));
    return emit_binary(build, BINARY_DIVIDE, x,
                       emit_with_number(build, BINARY_ADD, deviation, epsilon));
}

value *emit_normalized_groups(builder *build, value *x, int64_t groups, float epsilon) {
    if (groups < 1 || x->shape[1] % groups) {
        build_fail(build, LANNER_INVALID_SHAPE,
                   "expected channels that divide into %" PRId64 " groups, found %" PRId64, groups,
                   x->shape[1]);
        return failed_value();
    }
    const int64_t size = shape_product(x->shape, 1, x->rank) / groups;
    return emit(build, &normalize_operator, &(normalize_settings){2, epsilon},
                INPUTS(emit_reshape(build, x, SHAPE(x->shape[0], groups, size))));
}

value *emit_reverse(builder *build, value *x, unsigned axes) {
    slice_settings walk = {0};
    for (int axis = 0; axis < x->rank; axis++) {
        const bool flips = axes >> axis & 1 && x->shape[axis];
        walk.start[axis] = flips ? x->shape[axis] - 1 : 0;
        walk.step[axis] = flips ? -1 : 1;
        walk.count[axis] = x->shape[axis];
    }
    return emit_slice(build, x, &walk);
}

/* Once the first reshape has passed its checks, no product of its sizes can overflow. */
value *emit_depth_to_space(builder *build, value *x, int64_t side, bool side_by_side) {
    static const int orders[][MAX_RANK] = {{0, 3, 4, 1, 5, 2}, {0, 1, 4, 2, 5, 3}};
    if (!build_ok(build)) return failed_value();
    const int64_t *size = x->shape, channels = size[1] / side / side;
    x = emit_reshape(build, x,
                     SHAPE(size[0], side_by_side ? channels : side, side,
                           side_by_side ? side : channels, size[2], size[3]));
    if (!build_ok(build)) return failed_value();
    return emit_reshape(build, emit_transpose(build, x, orders[side_by_side]),
                        SHAPE(size[0], channels, size[2] * side, size[3] * side));
}

value *emit_space_to_depth(builder *build, value *x, int64_t side, bool side_by_side) {
    static const int orders[][MAX_RANK] = {{0, 3, 5, 1, 2, 4}, {0, 1, 3, 5, 2, 4}};
    if (!build_ok(build)) return failed_value();
    const int64_t *size = x->shape, height = size[2] / side, width = size[3] / side;
    x = emit_reshape(build, x, SHAPE(size[0], size[1], height, side, width, side));
    if (!build_ok(build)) return failed_value();
    return emit_reshape(build, emit_transpose(build, x, orders[side_by_side]),
                        SHAPE(size[0], size[1] * side * side, height, width));
}

value *emit_whole_spectrum(builder *build, value *half, int axis, int64_t length) {
    value *rest =
        emit_reverse(build, emit_slice_axis(build, half, axis, 1, (length - 1) / 2), 1u << axis);
    value *signs = copy_constant(build, LANNER_FLOAT32, SHAPE(2), (float[]){1, -1});
    rest = emit_binary(build, BINARY_MULTIPLY, rest, emit_cast(build, signs, half->type));
    return emit_concat(build, axis, INPUTS(half, rest));
}

value *emit_rotation(builder *build, value *x, value *cosines, value *sines, bool interleaved) {
    const int64_t depth = x->shape[3], turned = 2 * cosines->shape[2];
    value *y = emit(build, &rotation_operator, &(rotation_settings){interleaved},
                    INPUTS(emit_slice_axis(build, x, 3, 0, turned), cosines, sines));
    if (turned == depth) return y;
    return emit_concat(build, 3, INPUTS(y, emit_slice_axis(build, x, 3, turned, depth - turned)));
}
