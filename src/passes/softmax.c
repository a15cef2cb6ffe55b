/* Recognises a softmax, or its logarithm, where exporters spell it out. */
#include "ops/reduce.h"
#include "passes/rewrite.h"

/* The tensor that `reduced` is this function of, along one axis; else NULL. */
static value *reduced_from(const value *reduced, reduce_function function, int *axis) {
    const node *reduce = made_by(reduced, &reduce_operator);
    const reduce_settings *settings = reduce ? reduce->settings : NULL;
    if (!settings || settings->function != function || __builtin_popcount(settings->axes) != 1)
        return NULL;
    *axis = __builtin_ctz(settings->axes);
    return reduce->inputs[0];
}

/* With s = x - max(x), these are exp(s) / sum(exp(s)) and s - log(sum(exp(s))). */
value *recognize_softmax(builder *build, const node *self) {
    if (self->op != &binary_operator) return NULL;
    const binary_function function = ((const binary_settings *)self->settings)->function;
    softmax_settings settings = {.logarithm = function == BINARY_SUBTRACT};
    if (!settings.logarithm && function != BINARY_DIVIDE) return NULL;
    const value *total =
        settings.logarithm ? unary_argument(self->inputs[1], UNARY_LOG) : self->inputs[1];
    const value *powers = reduced_from(total, REDUCE_SUM, &settings.axis);
    const value *shifted = unary_argument(powers, UNARY_EXP);
    value *const *parts = binary_operands(shifted, BINARY_SUBTRACT);
    int axis = -1;
    if (!parts || self->inputs[0] != (settings.logarithm ? shifted : powers) ||
        reduced_from(parts[1], REDUCE_MAX, &axis) != parts[0] || axis != settings.axis)
        return NULL;
    return emit(build, &softmax_operator, &settings, parts, 1);
}
