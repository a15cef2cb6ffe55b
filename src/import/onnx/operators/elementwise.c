/* Arithmetic, logic, activations and casts. */
#include "import/onnx/operators.h"
#include "ops/reinterpret.h"

#include <math.h>
#include <string.h>

static value *plain_unary(const onnx_call *call) {
    return unary(call, (unary_function)call->op->variant, call->inputs[0]);
}

/* The operator is named as the activation is, and its attributes are alpha and beta. */
static value *activation(const onnx_call *call) {
    const char *name = call->op->record.name;
    unary_settings settings = {0};
    const int parameters = named_activation(call, name, strlen(name), &settings);
    if (parameters > 0) settings.alpha = float_attribute(call, "alpha", settings.alpha);
    if (parameters > 1) settings.beta = float_attribute(call, "beta", settings.beta);
    return emit_activation(call->build, settings, call->inputs[0]);
}

/* With a second input, these two are the gated units GeGLU and SwiGLU. */
static value *gelu(const onnx_call *call) {
    const bool by_tanh = choice_attribute(call, "approximate", "none|tanh");
    return multiply(call, unary(call, by_tanh ? UNARY_GELU_TANH : UNARY_GELU, call->inputs[0]),
                    operand(call, 1));
}

static value *swish(const onnx_call *call) {
    value *x = call->inputs[0];
    const float alpha = float_attribute(call, "alpha", call->op->variant ? 1.702f : 1);
    x = alpha == 1 ? unary(call, UNARY_SWISH, x)
                   : multiply(call, x, unary(call, UNARY_SIGMOID, scale_by(call, x, alpha)));
    return multiply(call, x, operand(call, 1));
}

/* Microsoft's, with an optional bias. */
static value *biased_gelu(const onnx_call *call) {
    return unary(call, (unary_function)call->op->variant,
                 add(call, call->inputs[0], operand(call, 1)));
}

static value *selu(const onnx_call *call) {
    const unary_settings elu = {UNARY_ELU, float_attribute(call, "alpha", 1.67326319f)};
    return scale_by(call, emit_activation(call->build, elu, call->inputs[0]),
                    float_attribute(call, "gamma", 1.05070102f));
}

static value *celu(const onnx_call *call) {
    return emit_celu(call->build, call->inputs[0], float_attribute(call, "alpha", 1));
}

static value *shrink(const onnx_call *call) {
    const lanner_type type = call->inputs[0]->type;
    value *x = cast(call, call->inputs[0], type_is_float(type) ? type : LANNER_FLOAT64);
    x = emit_shrink(call->build, x, float_attribute(call, "bias", 0),
                    float_attribute(call, "lambd", 0.5f));
    return cast(call, x, type);
}

/* Whether the bound is absent, or a constant that the settings of an activation can hold. */
static bool read_bound(const onnx_call *call, value *bound, float *limit) {
    if (!bound) return true;
    if (!type_is_float(bound->type) || bound->type == LANNER_FLOAT64 || bound->count != 1 ||
        !constant_data(call->build, bound))
        return false;
    *limit = (float)read_real(bound->type, bound->data, 0);
    return true;
}

static value *clip(const onnx_call *call) {
    float low = float_attribute(call, "min", -INFINITY),
          high = float_attribute(call, "max", INFINITY);
    value *x = call->inputs[0], *least = operand(call, 1), *most = operand(call, 2);
    if (read_bound(call, least, &low) && read_bound(call, most, &high))
        return isinf(low) && low < 0 && isinf(high) && high > 0
                   ? x
                   : emit_activation(call->build, (unary_settings){UNARY_CLIP, low, high}, x);
    if (deferred(call)) return call->outputs[0];
    if (least && least->count) x = binary(call, BINARY_MAX, x, reshape(call, least, 0, NULL));
    return most && most->count ? binary(call, BINARY_MIN, x, reshape(call, most, 0, NULL)) : x;
}

/* Takes any number of inputs, from left to right. */
static value *plain_binary(const onnx_call *call) {
    value *result = call->inputs[0];
    for (size_t i = 1; i < call->input_count; i++)
        result = binary(call, (binary_function)call->op->variant, result, call->inputs[i]);
    return result;
}

static value *swapped_binary(const onnx_call *call) {
    return binary(call, (binary_function)call->op->variant, call->inputs[1], call->inputs[0]);
}

static value *mean(const onnx_call *call) {
    return with_number(call, BINARY_DIVIDE, plain_binary(call), (double)call->input_count);
}

/* Before opset 7 the slope lay along the channels. */
static value *prelu(const onnx_call *call) {
    value *x = call->inputs[0], *slope = call->inputs[1];
    if (call->opset < 7 && deferred(call)) return call->outputs[0];
    if (call->opset < 7 && slope->rank == 1 && x->rank > 1)
        slope = along_axis(call, slope, 1, x->rank);
    return binary(call, BINARY_PRELU, x, slope);
}

static value *modulo(const onnx_call *call) {
    return binary(call, integer_attribute(call, "fmod", 0) ? BINARY_REMAINDER : BINARY_MODULO,
                  call->inputs[0], call->inputs[1]);
}

static value *bit_shift(const onnx_call *call) {
    const bool right = choice_attribute(call, "direction", "LEFT|RIGHT");
    return binary(call, right ? BINARY_SHIFT_RIGHT : BINARY_SHIFT_LEFT, call->inputs[0],
                  call->inputs[1]);
}

static value *is_nan(const onnx_call *call) {
    return unary(call, UNARY_NOT, binary(call, BINARY_EQUAL, call->inputs[0], call->inputs[0]));
}

static value *is_infinite(const onnx_call *call) {
    const bool positive = integer_attribute(call, "detect_positive", 1);
    const bool negative = integer_attribute(call, "detect_negative", 1);
    value *x = positive && negative ? unary(call, UNARY_ABS, call->inputs[0]) : call->inputs[0];
    return with_number(call, BINARY_EQUAL, x, positive ? INFINITY : negative ? -INFINITY : NAN);
}

static value *where(const onnx_call *call) {
    return emit_where(call->build, call->inputs[0], call->inputs[1], call->inputs[2]);
}

static value *cast_to(const onnx_call *call) {
    return cast(call, call->inputs[0], type_attribute(call, "to", LANNER_NO_TYPE));
}

static value *cast_like(const onnx_call *call) {
    return cast(call, call->inputs[0], call->inputs[1]->type);
}

static value *bit_cast(const onnx_call *call) {
    value *x = call->inputs[0];
    return emit_reinterpret(call->build, x, type_attribute(call, "to", LANNER_NO_TYPE), x->rank,
                            x->shape);
}

#define UNARY(type, function) OPERATOR(type, plain_unary, 1, DIRECT, .variant = (function))
#define BINARY(type, function, required)                                                           \
    OPERATOR(type, plain_binary, required, DIRECT, VARIADIC, .variant = (function))

const onnx_operator onnx_elementwise_operators[] = {
    UNARY("Abs", UNARY_ABS),
    UNARY("Acos", UNARY_ACOS),
    UNARY("Acosh", UNARY_ACOSH),
    UNARY("Asin", UNARY_ASIN),
    UNARY("Asinh", UNARY_ASINH),
    UNARY("Atan", UNARY_ATAN),
    UNARY("Atanh", UNARY_ATANH),
    UNARY("BitwiseNot", UNARY_NOT),
    UNARY("Ceil", UNARY_CEIL),
    UNARY("Cos", UNARY_COS),
    UNARY("Cosh", UNARY_COSH),
    UNARY("Erf", UNARY_ERF),
    UNARY("Exp", UNARY_EXP),
    UNARY("Expm1", UNARY_EXPM1),
    UNARY("Floor", UNARY_FLOOR),
    UNARY("Log", UNARY_LOG),
    UNARY("Log1p", UNARY_LOG1P),
    UNARY("Mish", UNARY_MISH),
    UNARY("Neg", UNARY_NEGATE),
    UNARY("Not", UNARY_NOT),
    UNARY("Reciprocal", UNARY_RECIPROCAL),
    UNARY("Round", UNARY_ROUND),
    UNARY("Sigmoid", UNARY_SIGMOID),
    UNARY("Sign", UNARY_SIGN),
    UNARY("Sin", UNARY_SIN),
    UNARY("Sinh", UNARY_SINH),
    UNARY("Softplus", UNARY_SOFTPLUS),
    UNARY("Softsign", UNARY_SOFTSIGN),
    UNARY("Sqrt", UNARY_SQRT),
    UNARY("Tan", UNARY_TAN),
    UNARY("Tanh", UNARY_TANH),
    BINARY("Add", BINARY_ADD, 2),
    BINARY("And", BINARY_AND, 2),
    BINARY("BitwiseAnd", BINARY_AND, 2),
    BINARY("BitwiseOr", BINARY_OR, 2),
    BINARY("BitwiseXor", BINARY_XOR, 2),
    BINARY("Div", BINARY_DIVIDE, 2),
    BINARY("Equal", BINARY_EQUAL, 2),
    BINARY("Less", BINARY_LESS, 2),
    BINARY("LessOrEqual", BINARY_LESS_OR_EQUAL, 2),
    BINARY("Max", BINARY_MAX, 1),
    BINARY("Min", BINARY_MIN, 1),
    BINARY("Mul", BINARY_MULTIPLY, 2),
    BINARY("Or", BINARY_OR, 2),
    BINARY("Pow", BINARY_POWER, 2),
    BINARY("Sub", BINARY_SUBTRACT, 2),
    BINARY("Sum", BINARY_ADD, 1),
    BINARY("Xor", BINARY_XOR, 2),
    OPERATOR("BitCast", bit_cast, 1),
    OPERATOR("BitShift", bit_shift, 2, DIRECT),
    OPERATOR("Cast", cast_to, 1),
    OPERATOR("CastLike", cast_like, 2),
    OPERATOR("Celu", celu, 1, WIDENS),
    OPERATOR("Clip", clip, 1, DIRECT),
    OPERATOR("Elu", activation, 1, DIRECT),
    OPERATOR("GeGLU", gelu, 2, WIDENS),
    OPERATOR("Gelu", gelu, 1, DIRECT),
    OPERATOR("Greater", swapped_binary, 2, DIRECT, .variant = BINARY_LESS),
    OPERATOR("GreaterOrEqual", swapped_binary, 2, DIRECT, .variant = BINARY_LESS_OR_EQUAL),
    OPERATOR("HardSigmoid", activation, 1, DIRECT),
    OPERATOR("HardSwish", activation, 1, DIRECT),
    OPERATOR("IsInf", is_infinite, 1),
    OPERATOR("IsNaN", is_nan, 1, DIRECT),
    OPERATOR("LeakyRelu", activation, 1, DIRECT),
    OPERATOR("Mean", mean, 1, VARIADIC, WIDENS, .variant = BINARY_ADD),
    OPERATOR("Mod", modulo, 2, DIRECT),
    OPERATOR("PRelu", prelu, 2, DIRECT),
    OPERATOR("Relu", activation, 1, DIRECT),
    OPERATOR("Selu", selu, 1, WIDENS),
    OPERATOR("Shrink", shrink, 1, WIDENS),
    OPERATOR("SwiGLU", swish, 2, WIDENS),
    OPERATOR("Swish", swish, 1, WIDENS),
    OPERATOR("ThresholdedRelu", activation, 1, DIRECT),
    OPERATOR("Where", where, 3, DIRECT),
    OPERATOR("com.microsoft.BiasGelu", biased_gelu, 2, DIRECT, .variant = UNARY_GELU),
    OPERATOR("com.microsoft.FastGelu", biased_gelu, 1, DIRECT, .variant = UNARY_GELU_TANH),
    OPERATOR("com.microsoft.QuickGelu", swish, 1, WIDENS, .variant = true),
    UNARY("com.microsoft.Gelu", UNARY_GELU),
    END_OF_TABLE,
};
