/* The functions of single elements. Vulkan promises little about tanh, pow, or log near 1, and
 * nothing about min and max of NaN, so those are built here from what it does promise. */

vec4 choose(bvec4 condition, vec4 yes, vec4 no) { return mix(no, yes, condition); }
vec4 if_below(vec4 x, float limit, vec4 yes, vec4 no) {
    return mix(no, yes, lessThan(x, vec4(limit)));
}

vec4 clip(vec4 x, float low, float high) {
    x = if_below(x, low, vec4(low), x);
    return choose(greaterThan(x, vec4(high)), vec4(high), x);
}

vec4 exp_minus_one(vec4 x) {
    const vec4 series =
        x * (1.0 + x * (0.5 + x * (1.0 / 6 + x * (1.0 / 24 + x * (1.0 / 120 + x * (1.0 / 720))))));
    return if_below(abs(x), 0.25, series, exp(x) - 1.0);
}

/* For x from 0 to 1, as twice the inverse hyperbolic tangent of x / (x + 2). */
vec4 log_one_plus(vec4 x) {
    const vec4 z = x / (x + 2.0), square = z * z;
    vec4 series = vec4(0.0);
    [[unroll]] for (int power = 13; power > 0; power -= 2) series = series * square + 2.0 / power;
    return z * series;
}

vec4 sigmoid(vec4 x) {
    const vec4 small = exp(-abs(x));
    return if_below(x, 0.0, small, vec4(1.0)) / (1.0 + small);
}

vec4 hyperbolic_tangent(vec4 x) {
    const vec4 e = exp_minus_one(2.0 * clip(x, -10.0, 10.0));
    return e / (e + 2.0);
}

/* 1 - erf(|x|) to 1.5e-7: Abramowitz and Stegun, 7.1.26. */
vec4 erf_tail(vec4 x) {
    const vec4 t = 1.0 / (1.0 + 0.3275911 * abs(x));
    const vec4 high = 1.421413741 + t * (-1.453152027 + t * 1.061405429);
    return t * (0.254829592 + t * (-0.284496736 + t * high)) * exp(-x * x);
}

vec4 error_function(vec4 x) {
    const vec4 s = x * x;
    const vec4 series = 1.128379167 * x * (1.0 - s * (1.0 / 3 - s * (0.1 - s * (1.0 / 42))));
    return if_below(abs(x), 0.25, series, sign(x) * (1.0 - erf_tail(x)));
}

vec4 gelu(vec4 x) {
    const vec4 tail = 0.5 * erf_tail(0.707106781 * x);
    return x * if_below(x, 0.0, tail, 1.0 - tail);
}

vec4 mish(vec4 x) {
    const vec4 e = exp(min(x, 20.0)), n = e * (e + 2.0);
    return x * (n / (n + 2.0));
}

vec4 not_a_number() { return vec4(uintBitsToFloat(0x7fc00000u)); }

vec4 logarithm(vec4 x) {
    const vec4 outside = choose(equal(x, vec4(0.0)), vec4(-INFINITY), not_a_number());
    return choose(greaterThan(x, vec4(0.0)), log(x), outside);
}

vec4 unary(int code, vec4 x, float alpha, float beta) {
    switch (code) {
    case CODE_CLIP: return clip(x, alpha, beta);
    case CODE_LEAKY_RELU: return if_below(x, 0.0, alpha * x, x);
    case CODE_HARD_SIGMOID: return clip(alpha * x + beta, 0.0, 1.0);
    case CODE_HARD_SWISH: return x * clip(alpha * x + beta, 0.0, 1.0);
    case CODE_SIGMOID: return sigmoid(x);
    case CODE_SWISH: return x * sigmoid(x);
    case CODE_TANH: return hyperbolic_tangent(x);
    case CODE_MISH: return mish(x);
    case CODE_GELU: return gelu(x);
    case CODE_GELU_TANH: return x * sigmoid(x * (1.595769122 + 0.071354816 * x * x));
    case CODE_ELU: return if_below(x, 0.0, alpha * exp_minus_one(x), x);
    case CODE_SOFTPLUS: return clip(x, 0.0, INFINITY) + log_one_plus(exp(-abs(x)));
    case CODE_SOFTSIGN: return x / (1.0 + abs(x));
    case CODE_THRESHOLD: return choose(greaterThan(x, vec4(alpha)), x, vec4(0.0));
    case CODE_AFFINE: return alpha * x + beta;
    case CODE_SCALED_TANH: return alpha * hyperbolic_tangent(beta * x);
    case CODE_EXPM1: return exp_minus_one(x);
    case CODE_ERF: return error_function(x);
    case CODE_EXP: return exp(x);
    case CODE_LOG: return logarithm(x);
    case CODE_SQRT: return if_below(x, 0.0, not_a_number(), sqrt(x));
    case CODE_RECIPROCAL: return 1.0 / x;
    case CODE_NEGATE: return -x;
    case CODE_ABS: return abs(x);
    case CODE_FLOOR: return floor(x);
    case CODE_CEIL: return ceil(x);
    case CODE_ROUND: return roundEven(x);
    case CODE_SIGN: return choose(isnan(x), x, sign(x));
    }
    return x;
}

float power(float a, float b) {
    if (b == 2.0) return a * a;
    if (b == 0.0 || a == 1.0) return 1.0;
    if (isnan(a) || isnan(b)) return a + b;
    const float size = a == 0.0 ? (b > 0.0 ? 0.0 : INFINITY) : exp2(b * log2(abs(a)));
    if (a >= 0.0) return size;
    if (b != floor(b)) return not_a_number().x;
    return 0.5 * b == floor(0.5 * b) ? size : -size;
}

vec4 binary(int code, vec4 a, vec4 b) {
    switch (code) {
    case CODE_ADD: return a + b;
    case CODE_SUBTRACT: return a - b;
    case CODE_MULTIPLY: return a * b;
    case CODE_DIVIDE: return a / b;
    case CODE_MAX: return choose(isnan(b), b, choose(lessThan(a, b), b, a));
    case CODE_MIN: return choose(isnan(b), b, choose(lessThan(b, a), b, a));
    case CODE_PRELU: return if_below(a, 0.0, a * b, a);
    }
    [[unroll]] for (int i = 0; i < 4; i++) a[i] = power(a[i], b[i]);
    return a;
}
