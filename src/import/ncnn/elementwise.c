/* ncnn's activations and arithmetic. */
#include "import/ncnn/layers.h"

#include <float.h>
#include <math.h>

static value *activate(layer_call *call, unary_function function, float alpha, float beta) {
    return emit_activation(call->build, (unary_settings){function, alpha, beta}, call->inputs[0]);
}

static value *load_plain(layer_call *call) {
    return activate(call, (unary_function)call->variant, 0, 0);
}

static value *load_relu(layer_call *call) {
    const float slope = key_float(call, 0, 0);
    return slope != 0 ? activate(call, UNARY_LEAKY_RELU, slope, 0)
                      : activate(call, UNARY_CLIP, 0, INFINITY);
}

static value *load_clip(layer_call *call) {
    return activate(call, UNARY_CLIP, key_float(call, 0, -FLT_MAX), key_float(call, 1, FLT_MAX));
}

static value *load_hard(layer_call *call) {
    return activate(call, (unary_function)call->variant, key_float(call, 0, 0.2f),
                    key_float(call, 1, 0.5f));
}

static value *load_gelu(layer_call *call) {
    return activate(call, key_int(call, 0, 0) ? UNARY_GELU_TANH : UNARY_GELU, 0, 0);
}

static value *load_elu(layer_call *call) {
    return activate(call, UNARY_ELU, key_float(call, 0, 0.1f), 0);
}

static value *load_selu(layer_call *call) {
    value *y = activate(call, UNARY_ELU, key_float(call, 0, 1.67326324f), 0);
    return scale_and_shift(call->build, y, key_float(call, 1, 1.050700987f), 0);
}

static value *load_celu(layer_call *call) {
    return emit_celu(call->build, call->inputs[0], key_float(call, 0, 1));
}

static value *exceeds(builder *build, value *x, float bound) {
    return emit_binary(build, BINARY_LESS, scalar_constant(build, LANNER_FLOAT32, bound), x);
}

static value *load_threshold(layer_call *call) {
    return emit_cast(call->build, exceeds(call->build, call->inputs[0], key_float(call, 0, 0)),
                     LANNER_FLOAT32);
}

static value *load_shrink(layer_call *call) {
    return emit_shrink(call->build, call->inputs[0], key_float(call, 0, 0),
                       key_float(call, 1, 0.5f));
}

static value *load_dropout(layer_call *call) {
    return scale_and_shift(call->build, call->inputs[0], key_float(call, 0, 1), 0);
}

/* What Exp, Log and Power apply their function to. */
static value *inner_term(layer_call *call) {
    return scale_and_shift(call->build, call->inputs[0], key_float(call, 1, 1),
                           key_float(call, 2, 0));
}

/* Of key 0, where -1 stands for e. */
static float log_of_base(const layer_call *call) {
    const float base = key_float(call, 0, -1);
    return base == -1 ? 1 : logf(base);
}

static value *load_exp(layer_call *call) {
    value *exponent = scale_and_shift(call->build, inner_term(call), log_of_base(call), 0);
    return emit_unary(call->build, UNARY_EXP, exponent);
}

static value *load_log(layer_call *call) {
    value *natural = emit_unary(call->build, UNARY_LOG, inner_term(call));
    return scale_and_shift(call->build, natural, 1 / log_of_base(call), 0);
}

static value *load_power(layer_call *call) {
    const float power = key_float(call, 0, 1);
    value *base = inner_term(call);
    return power == 1 ? base : emit_with_number(call->build, BINARY_POWER, base, power);
}

static value *load_unary(layer_call *call) {
    enum { SQUARE = 4, RSQRT = 6, LOG10 = 17, TRUNC = 19 };
    static const unary_function functions[] = {
        UNARY_ABS,   UNARY_NEGATE, UNARY_FLOOR, UNARY_CEIL,       UNARY_IDENTITY, UNARY_SQRT,
        UNARY_SQRT,  UNARY_EXP,    UNARY_LOG,   UNARY_SIN,        UNARY_COS,      UNARY_TAN,
        UNARY_ASIN,  UNARY_ACOS,   UNARY_ATAN,  UNARY_RECIPROCAL, UNARY_TANH,     UNARY_LOG,
        UNARY_ROUND, UNARY_FLOOR,  UNARY_SIGN,  UNARY_EXPM1,      UNARY_SINH,     UNARY_ASINH,
        UNARY_COSH,  UNARY_ACOSH,  UNARY_ATANH, UNARY_LOG1P};
    builder *build = call->build;
    const int64_t kind = key_between(call, 0, 0, 0, COUNT_OF(functions) - 1);
    value *x = call->inputs[0], *y = activate(call, functions[kind], 0, 0);
    switch (kind) {
    case SQUARE: return emit_binary(build, BINARY_MULTIPLY, x, x);
    case RSQRT: return emit_unary(build, UNARY_RECIPROCAL, y);
    case LOG10: return emit_with_number(build, BINARY_MULTIPLY, y, (float)M_LOG10E);
    case TRUNC: return emit_where(build, exceeds(build, x, 0), y, activate(call, UNARY_CEIL, 0, 0));
    default: return y;
    }
}

static value *log_add_exp(builder *build, value *a, value *b) {
    value *larger = emit_binary(build, BINARY_MAX, a, b);
    value *gap = emit_binary(build, BINARY_SUBTRACT, emit_binary(build, BINARY_MIN, a, b), larger);
    return emit_binary(build, BINARY_ADD, larger, emit_unary(build, UNARY_SOFTPLUS, gap));
}

static value *combine(const layer_call *call, value *a, value *b) {
    enum { LOG_ADD_EXP = 14, FLOOR_DIVIDE = 15, NEAREST_REMAINDER = 17 };
    static const binary_function functions[] = {BINARY_ADD,
                                                BINARY_SUBTRACT,
                                                BINARY_MULTIPLY,
                                                BINARY_DIVIDE,
                                                BINARY_MAX,
                                                BINARY_MIN,
                                                BINARY_POWER,
                                                [10] = BINARY_ATAN2,
                                                [12] = BINARY_REMAINDER,
                                                [FLOOR_DIVIDE] = BINARY_DIVIDE,
                                                [NEAREST_REMAINDER] = BINARY_DIVIDE};
    /* Each of these is an earlier operation with its operands swapped. */
    static const uint8_t reverses[] = {
        [7] = 1, [8] = 3, [9] = 6, [11] = 10, [13] = 12, [16] = 15, [18] = 17};
    builder *build = call->build;
    const int64_t given = key_between(call, 0, 0, 0, COUNT_OF(reverses) - 1);
    const int64_t kind = reverses[given] ? reverses[given] : given;
    value *left = kind == given ? a : b, *right = kind == given ? b : a;
    if (kind == LOG_ADD_EXP) return log_add_exp(build, a, b);
    value *y = emit_binary(build, functions[kind], left, right);
    if (kind == FLOOR_DIVIDE) return emit_unary(build, UNARY_FLOOR, y);
    if (kind != NEAREST_REMAINDER) return y;
    value *multiple = emit_binary(build, BINARY_MULTIPLY, emit_unary(build, UNARY_ROUND, y), right);
    return emit_binary(build, BINARY_SUBTRACT, left, multiple);
}

/* Unlike in NumPy, a lower rank lines up with the outer axes, unless it is a vector that does not
 * fit there. */
static value *line_up(builder *build, value *x, const value *other) {
    const bool is_row = x->rank == 2 && x->shape[1] != other->shape[1];
    return (is_row ? widen_outside : widen_inside)(build, x, other->rank);
}

static value *plan_binary(layer_call *call) {
    value *a = call->inputs[0], *b = call->inputs[1];
    return combine(call, line_up(call->build, a, b), line_up(call->build, b, a));
}

static value *load_binary(layer_call *call) {
    if (key_int(call, 1, 0))
        return combine(call, call->inputs[0],
                       scalar_constant(call->build, LANNER_FLOAT32, key_float(call, 2, 0)));
    expect_inputs(call, 2);
    return defer(call, plan_binary, call->inputs, call->input_count);
}

/* ncnn reads every operand in the shape of the first. */
static value *plan_eltwise(layer_call *call) {
    static const binary_function functions[] = {BINARY_MULTIPLY, BINARY_ADD, BINARY_MAX};
    const binary_function function = functions[key_between(call, 0, 0, 0, 2)];
    const value *first = call->inputs[0];
    value *result = NULL;
    for (size_t i = 0; i < call->input_count; i++) {
        value *x = call->inputs[i];
        if (x->count == first->count) x = emit_reshape(call->build, x, first->rank, first->shape);
        else
            build_fail(call->build, LANNER_INVALID_SHAPE, "expected blobs of %s, found %s",
                       format_shape(first->rank, first->shape).text,
                       format_shape(x->rank, x->shape).text);
        if (function == BINARY_ADD)
            x = scale_and_shift(call->build, x, float_item(key_list(call, 1), i, 1), 0);
        result = result ? emit_binary(call->build, function, result, x) : x;
    }
    return result;
}

static value *plan_prelu(layer_call *call) {
    value *x = call->inputs[0];
    return emit_binary(call->build, BINARY_PRELU, x, along_channels(call, call->inputs[1], x));
}

static value *load_prelu(layer_call *call) {
    value *slopes = read_bare(call->weights, SHAPE(key_int(call, 0, 0)));
    const float *slope = slopes->count == 1 ? constant_data(call->build, slopes) : NULL;
    if (slope) return activate(call, UNARY_LEAKY_RELU, *slope, 0);
    return defer(call, plan_prelu, INPUTS(call->inputs[0], slopes));
}

static value *plan_glu(layer_call *call) {
    builder *build = call->build;
    value *x = call->inputs[0];
    const int axis = key_axis(call, 0, x);
    const int64_t half = x->shape[axis] / 2;
    value *gate = emit_unary(build, UNARY_SIGMOID, emit_slice_axis(build, x, axis, half, half));
    return emit_binary(build, BINARY_MULTIPLY, emit_slice_axis(build, x, axis, 0, half), gate);
}

/* Blobs stay float32, with the values that the narrower type would hold. */
static value *load_cast(layer_call *call) {
    static const lanner_type types[] = {LANNER_FLOAT32, LANNER_FLOAT32, LANNER_FLOAT16, LANNER_INT8,
                                        LANNER_BFLOAT16};
    const lanner_type type = types[key_between(call, 1, 0, 0, COUNT_OF(types) - 1)];
    return emit_cast(call->build, emit_cast(call->build, call->inputs[0], type), LANNER_FLOAT32);
}

const layer_type ncnn_elementwise_layers[] = {
    {"AbsVal", 1, .load = load_plain, .variant = UNARY_ABS},
    {"BinaryOp", 1, .load = load_binary},
    {"BNLL", 1, .load = load_plain, .variant = UNARY_SOFTPLUS},
    {"Cast", 1, .load = load_cast},
    {"CELU", 1, .load = load_celu},
    {"Clip", 1, .load = load_clip},
    {"DeepCopy", 1, .load = load_plain, .variant = UNARY_IDENTITY},
    {"Dropout", 1, .load = load_dropout},
    {"Eltwise", 2, .plan = plan_eltwise},
    {"ELU", 1, .load = load_elu},
    {"Erf", 1, .load = load_plain, .variant = UNARY_ERF},
    {"Exp", 1, .load = load_exp},
    {"GELU", 1, .load = load_gelu},
    {"GLU", 1, .plan = plan_glu},
    {"HardSigmoid", 1, .load = load_hard, .variant = UNARY_HARD_SIGMOID},
    {"HardSwish", 1, .load = load_hard, .variant = UNARY_HARD_SWISH},
    {"Log", 1, .load = load_log},
    {"Mish", 1, .load = load_plain, .variant = UNARY_MISH},
    {"Packing", 1, .load = load_plain, .variant = UNARY_IDENTITY},
    {"Power", 1, .load = load_power},
    {"PReLU", 1, .load = load_prelu},
    {"ReLU", 1, .load = load_relu},
    {"SELU", 1, .load = load_selu},
    {"Shrink", 1, .load = load_shrink},
    {"Sigmoid", 1, .load = load_plain, .variant = UNARY_SIGMOID},
    {"Softplus", 1, .load = load_plain, .variant = UNARY_SOFTPLUS},
    {"Swish", 1, .load = load_plain, .variant = UNARY_SWISH},
    {"TanH", 1, .load = load_plain, .variant = UNARY_TANH},
    {"Threshold", 1, .load = load_threshold},
    {"UnaryOp", 1, .load = load_unary},
    {0},
};
