/* Quantised operators. Those that scale are spelt as Dequantize, the float operator and Quantize,
 * which is also how the passes find the ones that a model spells so itself. */
#include "import/onnx/operators.h"
#include "ops/quantized_layer.h"

#include <inttypes.h>
#include <string.h>

/* Sums of so many products of 8-bit differences are exact in float32. */
#define EXACT_FLOAT_DEPTH 256

/* Emits a standard operator with this node's attributes. */
static value *standard(const onnx_call *call, const char *name, value *const *inputs,
                       size_t count) {
    for (const onnx_operator *const *table = onnx_operator_tables; *table; table++)
        for (const onnx_operator *op = *table; op->translate; op++)
            if (strcmp(op->record.name, name) == 0) {
                onnx_call newest = *call;
                newest.opset = MAX(call->opset, 13);
                return emit_stage(&newest, op, inputs, count);
            }
    return unsupported(call, name);
}

static bool is_single(const value *x) { return !x || (has_shape(x) && x->count == 1); }

static value *as_scalar(const onnx_call *call, value *x) {
    return x && is_single(x) ? reshape(call, x, 0, x->shape) : x;
}

/* A scale or zero point in a shape that broadcasts over x. */
static value *spread(const onnx_call *call, value *numbers, const value *x) {
    if (is_single(numbers)) return as_scalar(call, numbers);
    const int axis = axis_attribute(call, 1, x->rank);
    const int64_t block = integer_attribute(call, "block_size", 0), size = x->shape[axis];
    if (block <= 0) return along_axis(call, numbers, axis, x->rank);
    if (!expect_rank(call, numbers, "the scale and zero point", x->rank, x->rank) ||
        !expect(call, numbers->shape[axis] == divide_up(size, block),
                "expected %" PRId64 " blocks, found %" PRId64, divide_up(size, block),
                numbers->shape[axis]))
        return numbers;
    int64_t *blocks;
    value *indices = new_indices(call, size, &blocks);
    for (int64_t i = 0; blocks && i < size; i++) blocks[i] = i / block;
    return emit_gather(call->build, numbers, axis, indices);
}

static bool waits_for_shapes(const onnx_call *call) {
    return !(is_single(call->inputs[1]) && is_single(operand(call, 2))) && deferred(call);
}

static value *quantize_linear(const onnx_call *call) {
    if (waits_for_shapes(call)) return call->outputs[0];
    value *x = call->inputs[0];
    value *scale = spread(call, call->inputs[1], x), *zero = spread(call, operand(call, 2), x);
    lanner_type type = zero ? zero->type : LANNER_UINT8, division = scale->type;
    if (integer_attribute(call, "output_dtype", 0))
        type = type_attribute(call, "output_dtype", type);
    if (integer_attribute(call, "precision", 0))
        division = type_attribute(call, "precision", division);
    if (division != LANNER_FLOAT32 && type_is_float(division)) {
        x = divide(call, cast(call, x, division), cast(call, scale, division));
        scale = scalar_constant(call->build, LANNER_FLOAT32, 1);
    }
    return emit_quantize(call->build, full_range(type), cast(call, x, LANNER_FLOAT32),
                         cast(call, scale, LANNER_FLOAT32), zero);
}

static value *dequantize_linear(const onnx_call *call) {
    if (waits_for_shapes(call)) return call->outputs[0];
    value *q = call->inputs[0], *scale = call->inputs[1];
    lanner_type type = scale->type;
    if (integer_attribute(call, "output_dtype", 0))
        type = type_attribute(call, "output_dtype", type);
    value *y = emit_dequantize(call->build, q, spread(call, cast(call, scale, LANNER_FLOAT32), q),
                               spread(call, operand(call, 2), q));
    return type == LANNER_FLOAT32 ? y : cast(call, y, type);
}

static value *quantize_dynamically(const onnx_call *call, value *x, value **range) {
    emit_node(call->build, &dynamic_range_operator, NULL, &x, 1, range, 2);
    return emit_quantize(call->build, full_range(LANNER_UINT8), x, range[0], range[1]);
}

static value *dynamic_quantize_linear(const onnx_call *call) {
    value *range[2], *q = quantize_dynamically(call, call->inputs[0], range);
    give(call, 1, range[0]);
    give(call, 2, range[1]);
    return q;
}

/* ---- Operators on integers, which come each with its scale and zero point ---- */

/* Whether the node is emitted again once shapes are known, for want of its parameters'. */
static bool waits_for_parameters(const onnx_call *call, size_t weights) {
    for (size_t i = 1; i < call->input_count; i++)
        if (call->inputs[i] && !has_shape(call->inputs[i])) return deferred(call);
    return !is_constant(call->inputs[weights]) && deferred(call);
}

/* A vector of numbers lies along the axis that has `after` more behind it. */
static value *before_axes(const onnx_call *call, value *numbers, int after) {
    if (is_single(numbers)) return as_scalar(call, numbers);
    return numbers->rank == 1 ? along_axis(call, numbers, 0, MAX(after, 0) + 1) : numbers;
}

static value *real_input_at(const onnx_call *call, size_t index, int after) {
    if (!expect(call, operand(call, index) && operand(call, index + 1),
                "input %zu or its scale is missing", index + 1))
        return failed_value();
    return emit_dequantize(
        call->build, call->inputs[index],
        before_axes(call, cast(call, call->inputs[index + 1], LANNER_FLOAT32), after),
        before_axes(call, operand(call, index + 2), after));
}

/* The scale is at `index`, and then the zero point; without that the type is that of `like`. */
static value *quantized_output(const onnx_call *call, value *y, size_t index, const value *like) {
    value *scale = operand(call, index), *zero = operand(call, index + 1);
    if (!expect(call, scale != NULL, "the output's scale is missing")) return NULL;
    return emit_quantize(call->build, full_range(zero ? zero->type : like->type), y,
                         before_axes(call, cast(call, scale, LANNER_FLOAT32), 1),
                         before_axes(call, zero, 1));
}

/* An int32 bias has the product of the two operands' scales. */
static value *real_bias(const onnx_call *call, size_t index) {
    if (!operand(call, index)) return NULL;
    value *scale =
        multiply(call, as_scalar(call, call->inputs[1]), as_scalar(call, call->inputs[4]));
    return multiply(call, cast(call, call->inputs[index], LANNER_FLOAT32),
                    cast(call, scale, LANNER_FLOAT32));
}

static value *linear_convolution(const onnx_call *call) {
    if (waits_for_parameters(call, 3)) return call->outputs[0];
    value *x = real_input_at(call, 0, 0),
          *weights = real_input_at(call, 3, call->inputs[3]->rank - 1);
    if (integer_attribute(call, "channels_last", 0)) return unsupported(call, "channels_last");
    return quantized_output(call, standard(call, "Conv", INPUTS(x, weights, real_bias(call, 8))), 6,
                            call->inputs[7]);
}

static value *linear_matmul(const onnx_call *call) {
    if (waits_for_parameters(call, 3)) return call->outputs[0];
    value *a = real_input_at(call, 0, 1), *b = real_input_at(call, 3, 0);
    return quantized_output(call, matrix_product(call, a, b, false), 6, call->inputs[7]);
}

static value *linear_gemm(const onnx_call *call) {
    if (waits_for_parameters(call, 3)) return call->outputs[0];
    value *a = real_input_at(call, 0, 0), *bias = real_bias(call, 6);
    value *b = real_input_at(call, 3, integer_attribute(call, "transB", 0) != 0);
    if (bias) bias = scale_by(call, bias, float_attribute(call, "alpha", 1));
    value *y = standard(call, "Gemm", INPUTS(a, b, bias));
    return operand(call, 7) ? quantized_output(call, y, 7, call->inputs[2]) : y;
}

static value *linear_elementwise(const onnx_call *call) {
    const size_t count = (size_t)call->op->variant;
    value *inputs[] = {real_input_at(call, 0, 0), count > 1 ? real_input_at(call, 3, 0) : NULL};
    const char *name = call->op->record.name + strlen("com.microsoft.QLinear");
    const bool is_last = integer_attribute(call, "channels_last", 0) && inputs[0]->rank > 2;
    if (is_last) inputs[0] = move_axis(call, inputs[0], inputs[0]->rank - 1, 1);
    value *y = standard(call, name, inputs, count);
    if (is_last && y && y->rank > 2) y = move_axis(call, y, 1, y->rank - 1);
    return y ? quantized_output(call, y, 3 * count, call->inputs[0]) : NULL;
}

/* Before opset 13, softmax runs over all the axes from the given one on. */
static value *linear_softmax(const onnx_call *call) {
    value *x = real_input_at(call, 0, 0);
    int axis = axis_attribute(call, -1, x->rank);
    if (integer_attribute(call, "opset", 13) < 13) {
        x = reshape(
            call, x,
            SHAPE(shape_product(x->shape, 0, axis), shape_product(x->shape, axis, x->rank)));
        axis = 1;
    }
    value *y = emit(call->build, &softmax_operator, &(softmax_settings){axis}, INPUTS(x));
    return quantized_output(call, reshape_like(call, y, call->inputs[0]), 3, call->inputs[0]);
}

static value *linear_concat(const onnx_call *call) {
    const size_t count = call->input_count / 3;
    value **parts = BUILD_NEW(call->build, value *, count);
    for (size_t i = 0; parts && i < count; i++) parts[i] = real_input_at(call, 2 + 3 * i, 0);
    if (!build_ok(call->build)) return NULL;
    return quantized_output(call, standard(call, "Concat", parts, count), 0, call->inputs[2]);
}

static value *linear_where(const onnx_call *call) {
    value *yes = real_input_at(call, 1, 0), *no = real_input_at(call, 4, 0);
    return quantized_output(call, emit_where(call->build, call->inputs[0], yes, no), 7,
                            call->inputs[1]);
}

/* ---- Operators that give the sums themselves ---- */

/* The inputs are x, the weights and their zero points. NULL if no quantised layer takes them. */
static value *integer_layer(const onnx_call *call, const operator_record *op, const void *settings,
                            value *const *inputs) {
    value *weights = inputs[1], *zero = inputs[2];
    const int axis = weights->data ? weight_channel_axis(op, settings, weights) : -1;
    const bool is_dynamic = zero && zero->producer && zero->producer->op == &dynamic_range_operator;
    if (axis < 0 || !is_byte(weights->type) || !(is_single(zero) || is_dynamic) ||
        (inputs[3] && !inputs[3]->data))
        return NULL;
    value *weight_zero = before_axes(call, inputs[3], weights->rank - 1 - axis);
    if (!varies_by_channel(weight_zero, weights, axis)) return NULL;
    return emit_quantized_layer(call->build, op, settings,
                                (value *[]){[LAYER_INPUT] = inputs[0],
                                            [LAYER_WEIGHTS] = weights,
                                            [LAYER_INPUT_ZERO] = zero,
                                            [LAYER_WEIGHT_ZERO] = weight_zero});
}

static value *less_zero(const onnx_call *call, value *q, value *zero, int after, lanner_type type) {
    expect(call, is_byte(q->type), "expected int8 or uint8, found %s", lanner_type_name(q->type));
    value *x = cast(call, q, type);
    return zero ? subtract(call, x, cast(call, before_axes(call, zero, after), type)) : x;
}

static value *integer_convolution(const onnx_call *call) {
    const convolution_settings settings = convolution_attributes(call);
    value *inputs[] = {call->inputs[0], call->inputs[1], operand(call, 2), operand(call, 3)};
    value *sums = integer_layer(call, &convolution_operator, &settings, inputs);
    if (sums || deferred(call)) return sums ? sums : call->outputs[0];
    value *x = less_zero(call, inputs[0], inputs[2], 0, LANNER_INT32);
    value *weights = less_zero(call, inputs[1], inputs[3], inputs[1]->rank - 1, LANNER_INT32);
    return emit(call->build, &convolution_operator, &settings, INPUTS(x, weights));
}

/* For operands that have shapes: float products, each too short to round. */
static value *exact_product(const onnx_call *call, value *const *inputs) {
    value *a = less_zero(call, inputs[0], inputs[2], 1, LANNER_FLOAT32), *sums = NULL;
    value *b = less_zero(call, inputs[1], inputs[3], 0, LANNER_FLOAT32);
    const int a_axis = a->rank - 1, b_axis = MAX(b->rank - 2, 0);
    if (!a->rank || !b->rank || !a->count || a->shape[a_axis] != b->shape[b_axis])
        return cast(call, matrix_product(call, a, b, false), LANNER_INT32);
    for (int64_t k = 0; k < a->shape[a_axis] && build_ok(call->build); k += EXACT_FLOAT_DEPTH) {
        const int64_t count = MIN(EXACT_FLOAT_DEPTH, a->shape[a_axis] - k);
        value *part = matrix_product(call, emit_slice_axis(call->build, a, a_axis, k, count),
                                     emit_slice_axis(call->build, b, b_axis, k, count), false);
        sums = add(call, cast(call, part, LANNER_INT32), sums);
    }
    return sums;
}

/* NULL if the node has been deferred. */
static value *integer_product(const onnx_call *call, value *const *inputs) {
    value *sums = integer_layer(call, &matmul_operator, &(matmul_settings){0}, inputs);
    if (sums || deferred(call)) return sums;
    const bool is_supplied = !is_constant(inputs[1]) && is_byte(inputs[1]->type) &&
                             is_single(inputs[2]) && is_single(inputs[3]);
    return is_supplied ? emit_byte_product(call->build, inputs) : exact_product(call, inputs);
}

static value *integer_matmul(const onnx_call *call) {
    value *sums = integer_product(
        call, (value *[]){call->inputs[0], call->inputs[1], operand(call, 2), operand(call, 3)});
    return sums ? sums : call->outputs[0];
}

static value *scaled_product(const onnx_call *call, value *const *inputs, value *a_scale,
                             value *b_scale, value *bias) {
    value *sums = integer_product(call, inputs);
    if (!sums) return call->outputs[0];
    value *y = cast(call, sums, LANNER_FLOAT32);
    return add(call, multiply(call, y, multiply(call, a_scale, b_scale)), bias);
}

static value *matmul_to_float(const onnx_call *call) {
    return scaled_product(
        call, (value *[]){call->inputs[0], call->inputs[1], operand(call, 4), operand(call, 5)},
        call->inputs[2], call->inputs[3], operand(call, 6));
}

static value *dynamic_matmul(const onnx_call *call) {
    value *range[2], *q = quantize_dynamically(call, call->inputs[0], range);
    return scaled_product(call, (value *[]){q, call->inputs[1], range[1], operand(call, 3)},
                          range[0], call->inputs[2], operand(call, 4));
}

const onnx_operator onnx_quantized_operators[] = {
    OPERATOR("ConvInteger", integer_convolution, 2, DIRECT),
    OPERATOR("DequantizeLinear", dequantize_linear, 2, DIRECT),
    OPERATOR("DynamicQuantizeLinear", dynamic_quantize_linear, 1, DIRECT),
    OPERATOR("MatMulInteger", integer_matmul, 2, DIRECT),
    OPERATOR("QLinearConv", linear_convolution, 8, DIRECT),
    OPERATOR("QLinearMatMul", linear_matmul, 8, DIRECT),
    OPERATOR("QuantizeLinear", quantize_linear, 2, DIRECT),
    OPERATOR("com.microsoft.DequantizeLinear", dequantize_linear, 2, DIRECT),
    OPERATOR("com.microsoft.DynamicQuantizeMatMul", dynamic_matmul, 3, DIRECT),
    OPERATOR("com.microsoft.MatMulIntegerToFloat", matmul_to_float, 4, DIRECT),
    OPERATOR("com.microsoft.QGemm", linear_gemm, 6, DIRECT),
    OPERATOR("com.microsoft.QLinearAdd", linear_elementwise, 2, .variant = 2),
    OPERATOR("com.microsoft.QLinearAveragePool", linear_elementwise, 2, .variant = 1),
    OPERATOR("com.microsoft.QLinearConcat", linear_concat, 4),
    OPERATOR("com.microsoft.QLinearConv", linear_convolution, 8, DIRECT),
    OPERATOR("com.microsoft.QLinearGlobalAveragePool", linear_elementwise, 2, .variant = 1),
    OPERATOR("com.microsoft.QLinearLeakyRelu", linear_elementwise, 2, .variant = 1),
    OPERATOR("com.microsoft.QLinearMul", linear_elementwise, 2, .variant = 2),
    OPERATOR("com.microsoft.QLinearSigmoid", linear_elementwise, 2, .variant = 1),
    OPERATOR("com.microsoft.QLinearSoftmax", linear_softmax, 2),
    OPERATOR("com.microsoft.QLinearWhere", linear_where, 3),
    OPERATOR("com.microsoft.QuantizeLinear", quantize_linear, 2, DIRECT),
    END_OF_TABLE,
};
