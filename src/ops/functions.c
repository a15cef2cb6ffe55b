/* What each unary and binary function gives for single floats and integers. */
#include "ops/functions.h"

#include "ops/elements.h"

static double clip(double x, double low, double high) {
    const double raised = x < low ? low : x;
    return raised > high ? high : raised;
}

static double sigmoid(double x) { return 1 / (1 + exp(-x)); }
static double softplus(double x) { return x > 0 ? x + log1p(exp(-x)) : log1p(exp(x)); }

double apply_unary(const unary_settings *settings, double x) {
    const double alpha = settings->alpha, beta = settings->beta;
    switch (settings->function) {
    case UNARY_CLIP: return clip(x, alpha, beta);
    case UNARY_LEAKY_RELU: return x < 0 ? alpha * x : x;
    case UNARY_HARD_SIGMOID: return clip(alpha * x + beta, 0, 1);
    case UNARY_HARD_SWISH: return x * clip(alpha * x + beta, 0, 1);
    case UNARY_SIGMOID: return sigmoid(x);
    case UNARY_SWISH: return x * sigmoid(x);
    case UNARY_TANH: return tanh(x);
    case UNARY_MISH: return x * tanh(softplus(x));
    case UNARY_GELU: return x * erfc(-x * M_SQRT1_2) / 2;
    case UNARY_GELU_TANH: return x * sigmoid(M_2_SQRTPI * M_SQRT2 * (x + 0.044715 * x * x * x));
    case UNARY_ELU: return x < 0 ? alpha * expm1(x) : x;
    case UNARY_SOFTPLUS: return softplus(x);
    case UNARY_SOFTSIGN: return x / (1 + fabs(x));
    case UNARY_THRESHOLD: return x > alpha ? x : 0;
    case UNARY_AFFINE: return alpha * x + beta;
    case UNARY_SCALED_TANH: return alpha * tanh(beta * x);
    case UNARY_ERF: return erf(x);
    case UNARY_EXP: return exp(x);
    case UNARY_LOG: return log(x);
    case UNARY_EXPM1: return expm1(x);
    case UNARY_LOG1P: return log1p(x);
    case UNARY_RECIPROCAL: return 1 / x;
    case UNARY_FLOOR: return floor(x);
    case UNARY_CEIL: return ceil(x);
    case UNARY_ROUND: return nearbyint(x);
    case UNARY_SIGN: return x == 0 || isnan(x) ? x : copysign(1, x);
    case UNARY_SIN: return sin(x);
    case UNARY_COS: return cos(x);
    case UNARY_TAN: return tan(x);
    case UNARY_ASIN: return asin(x);
    case UNARY_ACOS: return acos(x);
    case UNARY_ATAN: return atan(x);
    case UNARY_SINH: return sinh(x);
    case UNARY_COSH: return cosh(x);
    case UNARY_ASINH: return asinh(x);
    case UNARY_ACOSH: return acosh(x);
    case UNARY_ATANH: return atanh(x);
    default: return simple_unary(settings->function, x);
    }
}

static double modulo(double a, double b) {
    const double rest = fmod(a, b);
    if (rest == 0) return copysign(0, b);
    return (rest < 0) != (b < 0) ? rest + b : rest;
}

double apply_binary(binary_function function, double a, double b) {
    switch (function) {
    case BINARY_PRELU: return a < 0 ? a * b : a;
    case BINARY_POWER: return pow(a, b);
    case BINARY_MODULO: return modulo(a, b);
    case BINARY_REMAINDER: return fmod(a, b);
    case BINARY_ATAN2: return atan2(a, b);
    default: return simple_binary(function, a, b);
    }
}

int64_t apply_integer_unary(const unary_settings *settings, lanner_type type, int64_t x) {
    const unary_function function = settings->function;
    if (function == UNARY_NEGATE || function == UNARY_ABS || function == UNARY_NOT ||
        function == UNARY_SIGN)
        return simple_integer_unary(function, type, x);
    /* A result that equals the argument keeps the digits that a double has no room for. */
    const double real = type == LANNER_UINT64 ? (double)(uint64_t)x : (double)x;
    const double result = apply_unary(settings, real);
    return result == real ? x : saturate(type, result);
}

static int64_t integer_power(lanner_type type, int64_t base, int64_t exponent) {
    if (is_less(type, exponent, 0) && base != 1 && base != -1) return 0;
    uint64_t result = 1, factor = (uint64_t)base;
    for (uint64_t bits = (uint64_t)exponent; bits; bits >>= 1, factor *= factor)
        if (bits & 1) result *= factor;
    return (int64_t)result;
}

int64_t apply_integer_binary(binary_function function, lanner_type type, int64_t a, int64_t b) {
    switch (function) {
    case BINARY_PRELU: return is_less(type, a, 0) ? (int64_t)((uint64_t)a * (uint64_t)b) : a;
    case BINARY_POWER: return integer_power(type, a, b);
    default: return simple_integer_binary(function, type, a, b);
    }
}
