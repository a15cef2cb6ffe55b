/* Elementary functions on vectors, to a few units in the last place. Each keeps NaN. */
#ifndef LANNER_CPU_KERNELS_MATH_H
#define LANNER_CPU_KERNELS_MATH_H

#include "base/simd/simd.h"

#include <math.h>

INLINE vf32 vf32_clip(vf32 x, vf32 low, vf32 high) { return vf32_min(high, vf32_max(low, x)); }

/* NaN if either is: one of the two orders returns it, and its bits survive the OR. */
INLINE vf32 vf32_max_or_nan(vf32 a, vf32 b) {
    return (vf32)((vi32)vf32_max(a, b) | (vi32)vf32_max(b, a));
}
INLINE vf32 vf32_min_or_nan(vf32 a, vf32 b) {
    return (vf32)((vi32)vf32_min(a, b) | (vi32)vf32_min(b, a));
}

INLINE vf32 vf32_with_sign(vf32 magnitude, vf32 sign) {
    return (vf32)((vi32)vf32_abs(magnitude) | ((vi32)sign & INT32_MIN));
}

INLINE vf32 vf32_floor(vf32 x) {
    return vf32_round(x) - vf32_select(vf32_round(x) > x, vf32_splat(1), (vf32){0});
}

/* Highest power first. */
INLINE vf32 polynomial(vf32 x, const float *coefficients, int count) {
    vf32 sum = vf32_splat(coefficients[0]);
    UNROLL
    for (int i = 1; i < count; i++) sum = vf32_fma(sum, x, vf32_splat(coefficients[i]));
    return sum;
}

/* With x = n ln 2 + r, gives exp(r) - 1 as r times the result. */
INLINE vf32 exponent_ratio(vf32 x, vf32 n, vf32 *r) {
    /* A minimax fit of (exp(r) - 1) / r within ln 2 / 2 of zero. */
    static const float fit[] = {0.0013948592f, 0.00836915593f, 0.0416662405f,
                                0.166665052f,  0.5f,           1};

    /* ln 2 in two parts, the first so short that its product with n is exact. */
    *r = vf32_fma(n, vf32_splat(2.12194440e-4f), vf32_fma(n, vf32_splat(-0.693359375f), x));
    return polynomial(*r, fit, 6);
}

INLINE vf32 reduce_exponent(vf32 x, vf32 *n, vf32 *r) {
    *n = vf32_round(x * 1.44269504f);
    return exponent_ratio(x, *n, r);
}

/* 1 + exp(-x). The sum hides an underflow, and an overflow a little early only loses a reciprocal
 * that would be denormal. So one power of two does. */
INLINE vf32 logistic_divisor(vf32 x) {
    /* Adding this rounds, and leaves the biased exponent in the low bits. */
    const float shift = 0x1.8p23f + 127;
    const vf32 bounded = vf32_clip(-x, vf32_splat(-87), vf32_splat(89)),
               shifted = vf32_fma(bounded, vf32_splat(1.44269504f), vf32_splat(shift));
    vf32 r;
    const vf32 ratio = exponent_ratio(bounded, shifted - shift, &r);
    return vf32_fma(vf32_fma(ratio, r, vf32_splat(1)), (vf32)(((vi32)shifted & 0xff) << 23),
                    vf32_splat(1));
}

INLINE vf32 vf32_exp(vf32 x) {
    vf32 n, r;
    const vf32 ratio = reduce_exponent(vf32_clip(x, vf32_splat(-104), vf32_splat(89)), &n, &r);
    return vf32_scale(vf32_fma(ratio, r, vf32_splat(1)), n);
}

/* For x up to 88. */
INLINE vf32 vf32_expm1(vf32 x) {
    vf32 n, r;
    const vf32 ratio = reduce_exponent(vf32_max(vf32_splat(-30), x), &n, &r);
    const vf32 power = vf32_scale(vf32_splat(1), n);
    return vf32_fma(ratio * r, power, power - 1);
}

INLINE vf32 vf32_log(vf32 x) {
    /* x = m 2^e with m between sqrt(1/2) and sqrt(2); log m = 2 atanh s. */
    static const float series[] = {2.0f / 9, 2.0f / 7, 2.0f / 5, 2.0f / 3, 2};
    const vi32 bits = (vi32)vf32_abs(x), e = (bits - 0x3f3504f3) >> 23;
    const vf32 m = (vf32)(bits - e * (1 << 23)), s = (m - 1) / (m + 1);
    const vf32 result =
        vf32_fma(vf32_from_vi32(e), vf32_splat(0.693147181f), s * polynomial(s * s, series, 5));
    const vf32 special = vf32_select(x == 0, vf32_splat(-INFINITY), vf32_sqrt(x));
    return vf32_select((x > 0) & (x < INFINITY), result, special);
}

INLINE vf32 vf32_log1p(vf32 x) {
    /* The second term makes up for what 1 + x rounded away. */
    const vf32 sum = 1 + x, lost = (x - (sum - 1)) / sum;
    return vf32_log(sum) + vf32_select((sum > 0) & (sum < INFINITY), lost, (vf32){0});
}

#define LARGEST_VECTOR_ANGLE 1e6f

/* sin(x + half_turns * pi), for x up to LARGEST_VECTOR_ANGLE in size. */
INLINE vf32 vf32_sine(vf32 x, float half_turns) {
    typedef double wide __attribute__((vector_size(2 * sizeof(vf32))));
    static const float series[] = {1.0f / 6227020800.0f,
                                   -1.0f / 39916800.0f,
                                   1.0f / 362880,
                                   -1.0f / 5040,
                                   1.0f / 120,
                                   -1.0f / 6,
                                   1};
    const vf32 n = vf32_round(x * (float)M_1_PI + half_turns);
    const wide rest =
        __builtin_convertvector(x, wide) - __builtin_convertvector(n - half_turns, wide) * M_PI;
    const vf32 r = __builtin_convertvector(rest, vf32), y = r * polynomial(r * r, series, 7);
    return vf32_select(vf32_round(n * 0.5f) == n * 0.5f, y, -y);
}

/* The angle of the point (x, y), from -pi to pi. */
INLINE vf32 vf32_atan2(vf32 y, vf32 x) {
    static const float series[] = {-1.0f / 15, 1.0f / 13, -1.0f / 11, 1.0f / 9,
                                   -1.0f / 7,  1.0f / 5,  -1.0f / 3,  1};
    const vf32 a = vf32_abs(x), b = vf32_abs(y), one = vf32_splat(1), zero = {0};
    const vi32 is_steep = b > a;
    /* Equal sizes may be two zeros or two infinities. */
    const vf32 slope = vf32_select(a == b, vf32_select(a > 0, one, zero),
                                   vf32_select(is_steep, a, b) / vf32_select(is_steep, b, a));
    /* Turned back by an eighth, every slope is within tan(pi / 8) of zero. */
    const vi32 is_turned = slope > 0.414213562f;
    const vf32 t = vf32_select(is_turned, (slope - 1) / (slope + 1), slope);
    vf32 angle = vf32_fma(t, polynomial(t * t, series, 8),
                          vf32_select(is_turned, vf32_splat((float)M_PI_4), zero));
    angle = vf32_select(is_steep, (float)M_PI_2 - angle, angle);
    return vf32_with_sign(vf32_select((vi32)x < 0, (float)M_PI - angle, angle), y);
}

/* log(1 + u), for a u that tends to 2 t but may have overflowed on the way. */
INLINE vf32 log1p_of_double(vf32 t, vf32 u) {
    const vi32 is_large = t > 0x1p20f;
    return vf32_log1p(vf32_select(is_large, t, u)) +
           vf32_select(is_large, vf32_splat((float)M_LN2), (vf32){0});
}

INLINE vf32 vf32_sigmoid(vf32 x) { return 1 / logistic_divisor(x); }

INLINE vf32 vf32_tanh(vf32 x) {
    const vf32 t = vf32_expm1(vf32_min(vf32_splat(20), 2 * vf32_abs(x)));
    return vf32_with_sign(t / (t + 2), x);
}

/* log(erfc(u * unit)) * factor + offset for u >= 0, from a minimax fit that holds up to an argument
 * of 4, where erfc is below 2^-25. The constants go into its coefficients. */
INLINE vf32 log_of_erfc(vf32 u, double unit, double factor, float offset) {
    static const float fit[] = {-2.82801058e-5f, 2.96605169e-4f, -0.00103374297f, -4.75123306e-4f,
                                0.0194856673f,   -0.102859554f,  -0.636612125f,   -1.12837927f};
    float scaled[8];
    UNROLL
    for (int i = 7; i >= 0; i--) scaled[i] = (float)(fit[i] * (factor *= unit));
    return vf32_fma(u, polynomial(vf32_min(vf32_splat((float)(4 / unit)), u), scaled, 8),
                    vf32_splat(offset));
}

INLINE vf32 vf32_erf(vf32 x) {
    return vf32_with_sign(vf32_expm1(log_of_erfc(vf32_abs(x), 1, 1, 0)), x);
}

/* For x up to 127. */
INLINE vf32 vf32_exp2(vf32 x) {
    /* A minimax fit within a half of zero. */
    static const float fit[] = {0.00132647274f, 0.00967151297f, 0.0555073375f,
                                0.240222421f,   0.693146978f,   1};
    const vf32 bounded = vf32_max(vf32_splat(-160), x), n = vf32_round(bounded);
    return vf32_scale(polynomial(bounded - n, fit, 6), n);
}

INLINE vf32 vf32_gelu(vf32 x) {
    const vf32 tail = vf32_exp2(log_of_erfc(vf32_abs(x), M_SQRT1_2, M_LOG2E, -1));
    return x * vf32_select(x < 0, tail, 1 - tail);
}

#endif
