/* Recognises activations that exporters spell out, whatever the order of their factors. */
#include "passes/rewrite.h"

#include <math.h>

#define MAX_DEGREE 3
#define MAX_POLYNOMIAL_DEPTH 5
#define MAX_PRODUCT_DEPTH 2

typedef struct {
    double terms[MAX_DEGREE + 1]; /* lowest degree first */
} polynomial;

/* Constants are written with six digits or more. */
static bool is_near(double found, double expected) {
    return fabs(found - expected) <= 4e-6 * fabs(expected);
}

static bool multiply_polynomials(const polynomial *a, const polynomial *b, polynomial *product) {
    for (int i = 0; i <= MAX_DEGREE; i++)
        for (int j = 0; j <= MAX_DEGREE; j++) {
            if (i + j <= MAX_DEGREE) product->terms[i + j] += a->terms[i] * b->terms[j];
            else if (a->terms[i] != 0 && b->terms[j] != 0) return false;
        }
    return true;
}

/* Whether `tensor` is built from x and scalars by adding and multiplying. */
static bool as_polynomial(const value *tensor, const value *x, int depth, polynomial *result) {
    *result = (polynomial){{0, tensor == x}};
    if (tensor == x || read_scalar(tensor, &result->terms[0])) return true;
    if (!depth) return false;
    polynomial a, b = {0};
    const value *scaled = without_factor(tensor, &b.terms[0]);
    if (scaled)
        return as_polynomial(scaled, x, depth - 1, &a) && multiply_polynomials(&a, &b, result);
    value *const *sum = binary_operands(tensor, BINARY_ADD);
    value *const *sides = sum ? sum : binary_operands(tensor, BINARY_MULTIPLY);
    if (!sides || !as_polynomial(sides[0], x, depth - 1, &a) ||
        !as_polynomial(sides[1], x, depth - 1, &b))
        return false;
    if (!sum) return multiply_polynomials(&a, &b, result);
    for (int i = 0; i <= MAX_DEGREE; i++) result->terms[i] = a.terms[i] + b.terms[i];
    return true;
}

static bool equals_polynomial(const value *tensor, const value *x, polynomial expected) {
    polynomial found;
    if (!tensor || !as_polynomial(tensor, x, MAX_POLYNOMIAL_DEPTH, &found)) return false;
    for (int i = 0; i <= MAX_DEGREE; i++)
        if (!is_near(found.terms[i], expected.terms[i])) return false;
    return true;
}

/* Whether tensor = height * hard_sigmoid(x) for some x, and that x. Sets alpha and beta. */
static value *as_ramp(const value *tensor, unary_settings *ramp, double *height) {
    value *x = unary_argument(tensor, UNARY_CLIP);
    if (!x) return NULL;
    const unary_settings *clip = tensor->producer->settings;
    double addend, factor;
    value *shifted = without_addend(x, &addend);
    if (clip->alpha != 0 || !isnormal(clip->beta) || clip->beta < 0) return NULL;
    value *scaled = without_factor(shifted, &factor);
    *height = clip->beta;
    ramp->alpha = (float)((scaled ? factor : 1) / *height);
    ramp->beta = (float)((shifted ? addend : 0) / *height);
    if (!isnormal(ramp->alpha) || !isfinite(ramp->beta)) return NULL;
    if (shifted) return scaled ? scaled : shifted;
    return *height == 1 ? NULL : x; /* the addend may have gone into a layer's bias */
}

static bool is_softplus(const value *tensor, const value *x) {
    double one;
    const value *power = without_addend(unary_argument(tensor, UNARY_LOG), &one);
    return unary_argument(tensor, UNARY_SOFTPLUS) == x ||
           (unary_argument(power, UNARY_EXP) == x && one == 1);
}

/* The activation f for which x * gate = height * f(x), or none. */
static unary_settings as_gate(const value *gate, const value *x, double *height) {
    unary_settings swish = {UNARY_HARD_SWISH};
    if (as_ramp(gate, &swish, height) == x) return swish;
    *height = 1;
    if (unary_argument(gate, UNARY_HARD_SIGMOID) == x) {
        swish = *(const unary_settings *)gate->producer->settings;
        swish.function = UNARY_HARD_SWISH;
        return swish;
    }
    if (unary_argument(gate, UNARY_SIGMOID) == x) return (unary_settings){UNARY_SWISH};
    if (is_softplus(unary_argument(gate, UNARY_TANH), x)) return (unary_settings){UNARY_MISH};
    double one;
    const value *curve = without_addend(gate, &one);
    if (!curve || one != 1) return (unary_settings){0};
    *height = 2;
    if (equals_polynomial(unary_argument(curve, UNARY_ERF), x, (polynomial){{0, M_SQRT1_2}}))
        return (unary_settings){UNARY_GELU};
    const double slope = M_2_SQRTPI * M_SQRT1_2;
    if (equals_polynomial(unary_argument(curve, UNARY_TANH), x,
                          (polynomial){{0, slope, 0, 0.044715 * slope}}))
        return (unary_settings){UNARY_GELU_TANH};
    return (unary_settings){0};
}

/* Takes off the scalar factors, and multiplies `*factor` by them. */
static value *strip_factors(value *tensor, double *factor) {
    for (int depth = 0; depth < MAX_PRODUCT_DEPTH; depth++) {
        double number;
        value *inner = without_factor(tensor, &number);
        if (!inner) break;
        *factor *= number;
        tensor = inner;
    }
    return tensor;
}

/* For the product of `factor`, a multiple of some x and a multiple of its gate. */
static value *recognize_gated(builder *build, value *multiple, value *gate, double factor) {
    gate = strip_factors(gate, &factor);
    value *x = multiple;
    for (int depth = 0; x && depth <= MAX_PRODUCT_DEPTH; depth++) {
        double height, number = 1;
        const unary_settings found = as_gate(gate, x, &height);
        if (found.function != UNARY_IDENTITY && is_near(factor * height, 1) && same_shape(x, gate))
            return emit_activation(build, found, x);
        x = without_factor(x, &number);
        factor *= number;
    }
    return NULL;
}

value *recognize_activation(builder *build, const node *self) {
    value *output = self->outputs[0];
    if (output->type != LANNER_FLOAT32) return NULL;
    double factor = 1, height;
    const value *core = strip_factors(output, &factor);
    unary_settings ramp = {UNARY_HARD_SIGMOID};
    value *x = as_ramp(core, &ramp, &height);
    if (x && is_near(factor * height, 1)) return emit_activation(build, ramp, x);
    value *const *sides = binary_operands(core, BINARY_MULTIPLY);
    if (!sides) return NULL;
    value *result = recognize_gated(build, sides[0], sides[1], factor);
    return result ? result : recognize_gated(build, sides[1], sides[0], factor);
}
