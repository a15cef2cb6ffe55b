/* Reductions, softmax, ranking and running totals. */
#include "import/onnx/operators.h"
#include "ops/cumulate.h"
#include "ops/rank.h"
#include "ops/scatter.h"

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

static value *best_index(const onnx_call *call, value *x, top_settings settings) {
    value *found[2];
    emit_node(call->build, &top_operator, &settings, INPUTS(x), found, 2);
    return found[1];
}

static value *hardmax(const onnx_call *call) {
    int axis;
    value *rows = rows_of(call, &axis);
    if (!rows->count) return call->inputs[0];
    value *hot = binary(call, BINARY_EQUAL, best_index(call, rows, (top_settings){axis, 1}),
                        along_axis(call, counting(call, 0, rows->shape[axis]), axis, rows->rank));
    return reshape_like(call, cast(call, hot, rows->type), call->inputs[0]);
}

static value *arg_extreme(const onnx_call *call) {
    value *x = call->inputs[0];
    const int axis = axis_attribute(call, 0, x->rank);
    value *index = best_index(call, x,
                              (top_settings){axis, 1, call->op->variant,
                                             integer_attribute(call, "select_last_index", 0) != 0});
    return integer_attribute(call, "keepdims", 1) ? index : remove_axis(call, index, axis);
}

static value *top_k(const onnx_call *call) {
    value *x = call->inputs[0], *found[2];
    const top_settings settings = {axis_attribute(call, -1, x->rank),
                                   operand(call, 1) ? integer_input(call, 1, 0)
                                                    : required_integer(call, "k"),
                                   !integer_attribute(call, "largest", 1)};
    emit_node(call->build, &top_operator, &settings, INPUTS(x), found, 2);
    give(call, 1, found[1]);
    return found[0];
}

static value *cumulate(const onnx_call *call) {
    value *x = call->inputs[0];
    const cumulate_settings settings = {
        (cumulate_function)call->op->variant,
        axis_within(call, integer_input(call, 1, integer_attribute(call, "axis", 0)), x->rank),
        integer_attribute(call, "exclusive", 0) != 0, integer_attribute(call, "reverse", 0) != 0};
    return emit(call->build, &cumulate_operator, &settings, INPUTS(x));
}

/* NegativeLogLikelihoodLoss, and after a softmax SoftmaxCrossEntropyLoss. */
static value *likelihood_loss(const onnx_call *call) {
    enum { MEAN, SUM, NONE };
    builder *build = call->build;
    value *x = call->inputs[0], *target = cast(call, call->inputs[1], LANNER_INT64),
          *zero = number(call, x, 0);
    if (call->op->variant)
        give(call, 1, x = emit(build, &softmax_operator, &(softmax_settings){1, true}, INPUTS(x)));
    value *ignored =
        binary(call, BINARY_EQUAL, target,
               integer_constant(call, integer_attribute(call, "ignore_index", INT64_MIN)));
    target = emit_where(build, ignored, integer_constant(call, 0), target);
    value *weights = emit_where(build, ignored, zero,
                                operand(call, 2) ? emit_gather(build, call->inputs[2], 0, target)
                                                 : number(call, x, 1));
    value *chosen =
        reshape_like(call, emit_gather_elements(build, x, 1, insert_axis(call, target, 1)), target);
    value *losses = multiply(
        call, emit_where(build, ignored, zero, unary(call, UNARY_NEGATE, chosen)), weights);
    const int reduction = choice_attribute(call, "reduction", "mean|sum|none");
    if (reduction == NONE) return losses;
    value *total = emit_reduce(build, REDUCE_SUM, flatten(call, losses), 1, false);
    return reduction == SUM
               ? total
               : divide(call, total,
                        emit_reduce(build, REDUCE_SUM, flatten(call, weights), 1, false));
}

const onnx_operator onnx_reduction_operators[] = {
    OPERATOR("ArgMax", arg_extreme, 1),
    OPERATOR("ArgMin", arg_extreme, 1, .variant = true),
    OPERATOR("CumProd", cumulate, 2, KNOWN(1), .variant = CUMULATE_PRODUCT),
    OPERATOR("CumSum", cumulate, 2, KNOWN(1), .variant = CUMULATE_SUM),
    OPERATOR("Hardmax", hardmax, 1),
    OPERATOR("LogCumSumExp", cumulate, 1, KNOWN(1), .variant = CUMULATE_LOG_SUM_EXP),
    OPERATOR("LogSoftmax", softmax, 1, .variant = true),
    OPERATOR("NegativeLogLikelihoodLoss", likelihood_loss, 2, WIDENS),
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
    OPERATOR("SoftmaxCrossEntropyLoss", likelihood_loss, 2, WIDENS, .variant = true),
    OPERATOR("TopK", top_k, 1, KNOWN(1)),
    END_OF_TABLE,
};
