/* Reductions, softmax, ranking and running totals. */
#include "import/onnx/operators.h"

#include <math.h>

static value *reduce_over(const onnx_call *call, reduce_function function, value *x,
                          unsigned axes) {
    return emit_reduce(call->build, function, x, axes, integer_attribute(call, "keepdims", 1));
}

static unsigned reduced_axes(const onnx_call *call) {
    const int rank = call->inputs[0]->rank;
    const integer_list axes = list_argument(call, 1, "axes");
    if (axes.count) return axis_mask(call, axes, rank);
    return integer_attribute(call, "noop_with_empty_axes", 0) ? 0 : axes_from(0, rank);
}

static value *reduce(const onnx_call *call) {
    return reduce_over(call, (reduce_function)call->op->variant, call->inputs[0],
                       reduced_axes(call));
}

static value *sum(const onnx_call *call, value *x) {
    return reduce_over(call, REDUCE_SUM, x, reduced_axes(call));
}

static value *as_real(const onnx_call *call, value *x) {
    return type_is_float(x->type) ? x : cast(call, x, LANNER_FLOAT64);
}

static value *reduce_l1(const onnx_call *call) {
    return sum(call, unary(call, UNARY_ABS, call->inputs[0]));
}

static value *reduce_sum_square(const onnx_call *call) {
    return sum(call, multiply(call, call->inputs[0], call->inputs[0]));
}

static value *reduce_l2(const onnx_call *call) {
    value *x = as_real(call, call->inputs[0]);
    return cast(call, unary(call, UNARY_SQRT, sum(call, multiply(call, x, x))),
                call->inputs[0]->type);
}

static value *reduce_log_sum(const onnx_call *call) {
    value *x = call->inputs[0];
    return cast(call, unary(call, UNARY_LOG, sum(call, as_real(call, x))), x->type);
}

/* The largest element is taken out, so that nothing overflows; an infinite one would give NaN. */
static value *reduce_log_sum_exp(const onnx_call *call) {
    value *x = as_real(call, call->inputs[0]);
    value *largest = emit_reduce(call->build, REDUCE_MAX, x, reduced_axes(call), true);
    value *is_finite = with_number(call, BINARY_LESS, unary(call, UNARY_ABS, largest), INFINITY);
    value *shift = emit_where(call->build, is_finite, largest, number(call, x, 0));
    value *rest =
        unary(call, UNARY_LOG, sum(call, unary(call, UNARY_EXP, subtract(call, x, shift))));
    return cast(call, add(call, rest, reshape_like(call, shift, rest)), call->inputs[0]->type);
}

/* Before opset 13, Softmax and its kin work over all the axes from `axis` on. */
static value *rows_of(const onnx_call *call, int *axis) {
    value *x = call->inputs[0];
    *axis = axis_attribute(call, call->opset < 13 ? 1 : -1, x->rank);
    if (call->opset >= 13 || shape_product(x->shape, *axis + 1, x->rank) == 1) return x;
    value rows = *x;
    rows.shape[*axis] = shape_product(x->shape, *axis, x->rank);
    return reshape(call, x, *axis + 1, rows.shape);
}

static value *softmax(const onnx_call *call) {
    softmax_settings settings = {.logarithm = call->op->variant};
    value *rows = rows_of(call, &settings.axis);
    return reshape_like(call, emit(call->build, &softmax_operator, &settings, INPUTS(rows)),
                        call->inputs[0]);
}

const onnx_operator onnx_reduction_operators[] = {
    OPERATOR("LogSoftmax", softmax, 1, .variant = true),
    OPERATOR("ReduceL1", reduce_l1, 1, KNOWN(1)),
    OPERATOR("ReduceL2", reduce_l2, 1, KNOWN(1), WIDENS),
    OPERATOR("ReduceLogSum", reduce_log_sum, 1, KNOWN(1), WIDENS),
    OPERATOR("ReduceLogSumExp", reduce_log_sum_exp, 1, KNOWN(1), WIDENS),
    OPERATOR("ReduceMax", reduce, 1, KNOWN(1), .variant = REDUCE_MAX),
    OPERATOR("ReduceMean", reduce, 1, KNOWN(1), .variant = REDUCE_MEAN),
    OPERATOR("ReduceMin", reduce, 1, KNOWN(1), .variant = REDUCE_MIN),
    OPERATOR("ReduceProd", reduce, 1, KNOWN(1), .variant = REDUCE_PRODUCT),
    OPERATOR("ReduceSum", reduce, 1, KNOWN(1), .variant = REDUCE_SUM),
    OPERATOR("ReduceSumSquare", reduce_sum_square, 1, KNOWN(1), WIDENS),
    OPERATOR("Softmax", softmax, 1),
    END_OF_TABLE,
};
