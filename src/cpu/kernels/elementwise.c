/* One loop for each function. Rare functions go through their scalar definitions. */
#include "cpu/kernels/elementwise.h"

#include "cpu/kernels/math.h"
#include "ops/functions.h"

/* Gives the lanes that a vector form does not cover their scalar definition: that of the sine,
 * cosine or tangent of a, or else of a to the power b. */
INLINE vf32 mend_lanes(vf32 result, vi32 uncovered, unary_function function, vf32 a, vf32 b) {
    for (unsigned lanes = vi32_bits(uncovered); lanes; lanes &= lanes - 1) {
        const int i = __builtin_ctz(lanes);
        result[i] = function == UNARY_SIN   ? sinf(a[i])
                    : function == UNARY_COS ? cosf(a[i])
                    : function == UNARY_TAN ? tanf(a[i])
                                            : powf(a[i], b[i]);
    }
    return result;
}

/* The error of exp(b log a) grows with that product and with b. */
INLINE vf32 vf32_power(vf32 a, vf32 b) {
    const vf32 logarithm = b * vf32_log(a);
    return mend_lanes(vf32_exp(logarithm), ~((vf32_abs(logarithm) < 8) & (vf32_abs(b) < 8)),
                      UNARY_IDENTITY, a, b);
}

/* These share one loop. */
static vf32 rare_vector(unary_function function, vf32 x) {
    const vf32 size = vf32_abs(x), one = vf32_splat(1);
    switch (function) {
    case UNARY_TAN:
        return mend_lanes(vf32_sine(x, 0) / vf32_sine(x, 0.5f), size > LARGEST_VECTOR_ANGLE,
                          function, x, x);
    case UNARY_ATAN: return vf32_atan2(x, one);
    case UNARY_ASIN: return vf32_atan2(x, vf32_sqrt((1 - x) * (1 + x)));
    case UNARY_ACOS: return vf32_atan2(vf32_sqrt((1 - x) * (1 + x)), x);
    case UNARY_SINH:
    case UNARY_COSH: {
        /* By the half angle, whose exponential overflows only after the result does. */
        const vf32 t = vf32_expm1(vf32_min(vf32_splat(60), size / 2)), half = (t + t / (t + 1)) / 2;
        return function == UNARY_COSH ? 1 + 2 * half * half
                                      : vf32_with_sign(half * (t + 1 + 1 / (t + 1)), x);
    }
    case UNARY_ASINH:
        return vf32_with_sign(log1p_of_double(size, size + x * x / (1 + vf32_sqrt(1 + x * x))), x);
    case UNARY_ACOSH: return log1p_of_double(x - 1, x - 1 + vf32_sqrt(x - 1) * vf32_sqrt(x + 1));
    default: return vf32_with_sign(vf32_log1p(2 * size / (1 - size)) / 2, x);
    }
}

INLINE vf32 unary_vector(unary_function function, vf32 x, vf32 alpha, vf32 beta) {
    const vf32 zero = {0}, one = vf32_splat(1);
    switch (function) {
    case UNARY_CLIP: return vf32_clip(x, alpha, beta);
    case UNARY_LEAKY_RELU: return vf32_select(x < 0, x * alpha, x);
    case UNARY_HARD_SIGMOID: return vf32_clip(vf32_fma(x, alpha, beta), zero, one);
    case UNARY_HARD_SWISH: return x * vf32_clip(vf32_fma(x, alpha, beta), zero, one);
    case UNARY_SIGMOID: return vf32_sigmoid(x);
    case UNARY_SWISH: return x / logistic_divisor(x);
    case UNARY_TANH: return vf32_tanh(x);
    case UNARY_MISH: {
        /* tanh(log(1 + e)) = n / (n + 2), with n = e (e + 2). */
        const vf32 e = vf32_exp(vf32_min(vf32_splat(20), x)), n = e * (e + 2);
        return x * (n / (n + 2));
    }
    case UNARY_GELU: return vf32_gelu(x);
    case UNARY_GELU_TANH: /* (1 + tanh u) / 2 = sigmoid(2 u) */
        return x / logistic_divisor(
                       x * vf32_fma(x * x, vf32_splat(0.0713548163f), vf32_splat(1.59576912f)));
    case UNARY_ELU: return vf32_select(x < 0, alpha * vf32_expm1(vf32_min(zero, x)), x);
    case UNARY_SOFTPLUS: return vf32_max(zero, x) + vf32_log1p(vf32_exp(-vf32_abs(x)));
    case UNARY_SOFTSIGN: return x / (1 + vf32_abs(x));
    case UNARY_THRESHOLD: return vf32_select(x > alpha, x, zero);
    case UNARY_AFFINE: return vf32_fma(x, alpha, beta);
    case UNARY_SCALED_TANH: return alpha * vf32_tanh(beta * x);
    case UNARY_EXPM1:
        return vf32_select(x > 80, vf32_exp(x), vf32_expm1(vf32_min(vf32_splat(80), x)));
    case UNARY_LOG1P: return vf32_log1p(x);
    case UNARY_SIGN: return vf32_select(vf32_abs(x) > 0, vf32_with_sign(one, x), x);
    case UNARY_SIN:
    case UNARY_COS:
        return mend_lanes(vf32_sine(x, function == UNARY_COS ? 0.5f : 0),
                          vf32_abs(x) > LARGEST_VECTOR_ANGLE, function, x, x);
    case UNARY_ERF: return vf32_erf(x);
    case UNARY_EXP: return vf32_exp(x);
    case UNARY_LOG: return vf32_log(x);
    case UNARY_SQRT: return vf32_sqrt(x);
    case UNARY_RECIPROCAL: return 1 / x;
    case UNARY_NEGATE: return -x;
    case UNARY_ABS: return vf32_abs(x);
    case UNARY_ROUND: return vf32_round(x);
    case UNARY_FLOOR: return vf32_floor(x);
    case UNARY_CEIL: return -vf32_floor(-x);
    case UNARY_IDENTITY: return x;
    default: return rare_vector(function, x);
    }
}

INLINE vf32 binary_vector(binary_function function, vf32 a, vf32 b) {
    switch (function) {
    case BINARY_ADD: return a + b;
    case BINARY_SUBTRACT: return a - b;
    case BINARY_MULTIPLY: return a * b;
    case BINARY_DIVIDE: return a / b;
    case BINARY_MAX: return vf32_max_or_nan(a, b);
    case BINARY_MIN: return vf32_min_or_nan(a, b);
    case BINARY_POWER: return vf32_power(a, b);
    case BINARY_ATAN2: return vf32_atan2(a, b);
    default: return vf32_select(a < 0, a * b, a);
    }
}

/* Rows that follow one another without a gap are one long row. */
INLINE elementwise_block joined(const elementwise_block *block) {
    elementwise_block result = *block;
    if (block->output_pitch == block->columns && block->a_pitch == block->columns &&
        (!block->b || block->b_pitch == block->columns)) {
        result.columns *= block->rows;
        result.rows = 1;
    }
    return result;
}

/* The activations that networks spend time in get a loop without masks. */
INLINE bool is_common(unary_function function) {
    return function == UNARY_CLIP || function == UNARY_LEAKY_RELU || function == UNARY_HARD_SWISH ||
           function == UNARY_SWISH || function == UNARY_GELU;
}

INLINE void unary_rows(const elementwise_block *given, const unary_settings *settings,
                       unary_function function) {
    const elementwise_block block = joined(given);
    const vf32 alpha = vf32_splat(settings->alpha), beta = vf32_splat(settings->beta);
    for (int64_t row = 0; row < block.rows; row++) {
        const float *input = block.a + row * block.a_pitch;
        float *output = block.output + row * block.output_pitch;
        int64_t i = 0;
        for (; is_common(function) && i + VF32_LANES <= block.columns; i += VF32_LANES)
            vf32_store(output + i, unary_vector(function, vf32_load(input + i), alpha, beta));
        for (; i < block.columns; i += VF32_LANES) {
            const size_t lanes = lanes_at(i, block.columns);
            const vf32 x = vf32_load_partial(input + i, lanes);
            vf32_store_partial(output + i, unary_vector(function, x, alpha, beta), lanes);
        }
    }
}

INLINE void binary_rows(const elementwise_block *given, binary_function function) {
    const elementwise_block block = joined(given);
    for (int64_t row = 0; row < block.rows; row++) {
        const float *a = block.a + row * block.a_pitch, *b = block.b + row * block.b_pitch;
        float *output = block.output + row * block.output_pitch;
        int64_t i = 0;
        for (; i + VF32_LANES <= block.columns; i += VF32_LANES)
            vf32_store(output + i, binary_vector(function, vf32_load(a + i), vf32_load(b + i)));
        if (i == block.columns) continue;
        const size_t lanes = (size_t)(block.columns - i);
        const vf32 tail = binary_vector(function, vf32_load_partial(a + i, lanes),
                                        vf32_load_partial(b + i, lanes));
        vf32_store_partial(output + i, tail, lanes);
    }
}

static void rare_rows(const elementwise_block *block, const unary_settings *settings) {
    if (settings->function < UNARY_TAN) __builtin_unreachable();
    unary_rows(block, settings, settings->function);
}

static void scalar_rows(const elementwise_block *block, binary_function function) {
    for (int64_t row = 0; row < block->rows; row++)
        for (int64_t i = 0; i < block->columns; i++)
            block->output[row * block->output_pitch + i] = (float)apply_binary(
                function, block->a[row * block->a_pitch + i], block->b[row * block->b_pitch + i]);
}

void KERNEL(unary_block)(const elementwise_block *block, const unary_settings *settings) {
    switch (settings->function) {
    case UNARY_IDENTITY: unary_rows(block, settings, UNARY_IDENTITY); break;
    case UNARY_CLIP: unary_rows(block, settings, UNARY_CLIP); break;
    case UNARY_LEAKY_RELU: unary_rows(block, settings, UNARY_LEAKY_RELU); break;
    case UNARY_HARD_SIGMOID: unary_rows(block, settings, UNARY_HARD_SIGMOID); break;
    case UNARY_HARD_SWISH: unary_rows(block, settings, UNARY_HARD_SWISH); break;
    case UNARY_SIGMOID: unary_rows(block, settings, UNARY_SIGMOID); break;
    case UNARY_SWISH: unary_rows(block, settings, UNARY_SWISH); break;
    case UNARY_TANH: unary_rows(block, settings, UNARY_TANH); break;
    case UNARY_MISH: unary_rows(block, settings, UNARY_MISH); break;
    case UNARY_GELU: unary_rows(block, settings, UNARY_GELU); break;
    case UNARY_GELU_TANH: unary_rows(block, settings, UNARY_GELU_TANH); break;
    case UNARY_ELU: unary_rows(block, settings, UNARY_ELU); break;
    case UNARY_SOFTPLUS: unary_rows(block, settings, UNARY_SOFTPLUS); break;
    case UNARY_SOFTSIGN: unary_rows(block, settings, UNARY_SOFTSIGN); break;
    case UNARY_THRESHOLD: unary_rows(block, settings, UNARY_THRESHOLD); break;
    case UNARY_AFFINE: unary_rows(block, settings, UNARY_AFFINE); break;
    case UNARY_SCALED_TANH: unary_rows(block, settings, UNARY_SCALED_TANH); break;
    case UNARY_EXPM1: unary_rows(block, settings, UNARY_EXPM1); break;
    case UNARY_LOG1P: unary_rows(block, settings, UNARY_LOG1P); break;
    case UNARY_SIGN: unary_rows(block, settings, UNARY_SIGN); break;
    case UNARY_SIN: unary_rows(block, settings, UNARY_SIN); break;
    case UNARY_COS: unary_rows(block, settings, UNARY_COS); break;
    case UNARY_ERF: unary_rows(block, settings, UNARY_ERF); break;
    case UNARY_EXP: unary_rows(block, settings, UNARY_EXP); break;
    case UNARY_LOG: unary_rows(block, settings, UNARY_LOG); break;
    case UNARY_SQRT: unary_rows(block, settings, UNARY_SQRT); break;
    case UNARY_RECIPROCAL: unary_rows(block, settings, UNARY_RECIPROCAL); break;
    case UNARY_NEGATE: unary_rows(block, settings, UNARY_NEGATE); break;
    case UNARY_ABS: unary_rows(block, settings, UNARY_ABS); break;
    case UNARY_ROUND: unary_rows(block, settings, UNARY_ROUND); break;
    case UNARY_FLOOR: unary_rows(block, settings, UNARY_FLOOR); break;
    case UNARY_CEIL: unary_rows(block, settings, UNARY_CEIL); break;
    default: rare_rows(block, settings);
    }
}

void KERNEL(binary_block)(const elementwise_block *block, binary_function function) {
    switch (function) {
    case BINARY_ADD: binary_rows(block, BINARY_ADD); break;
    case BINARY_SUBTRACT: binary_rows(block, BINARY_SUBTRACT); break;
    case BINARY_MULTIPLY: binary_rows(block, BINARY_MULTIPLY); break;
    case BINARY_DIVIDE: binary_rows(block, BINARY_DIVIDE); break;
    case BINARY_MAX: binary_rows(block, BINARY_MAX); break;
    case BINARY_MIN: binary_rows(block, BINARY_MIN); break;
    case BINARY_PRELU: binary_rows(block, BINARY_PRELU); break;
    case BINARY_POWER: binary_rows(block, BINARY_POWER); break;
    case BINARY_ATAN2: binary_rows(block, BINARY_ATAN2); break;
    default: scalar_rows(block, function);
    }
}
