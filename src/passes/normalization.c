/* Recognises LayerNorm, RMSNorm and GroupNorm where exporters spell them out. */
#include "ops/checks.h"
#include "ops/movement.h"
#include "ops/reduce.h"
#include "passes/rewrite.h"

static const node *as_mean(const value *tensor) {
    const node *reduce = made_by(tensor, &reduce_operator);
    return reduce && ((const reduce_settings *)reduce->settings)->function == REDUCE_MEAN ? reduce
                                                                                          : NULL;
}

/* The first axis that a mean was taken over, if it was taken over all from there on; else -1. */
static int first_of_last_axes(const value *x, const value *mean) {
    int axis = 0;
    while (axis < x->rank && mean->shape[axis] == x->shape[axis]) axis++;
    return axis < x->rank && shape_product(mean->shape, axis, x->rank) == 1 ? axis : -1;
}

/* For x / sqrt(spread). */
static value *recognize_quotient(builder *build, value *x, const value *spread) {
    double epsilon = 0;
    const value *variance = as_mean(spread) ? spread : without_addend(spread, &epsilon);
    if (!as_mean(variance)) return NULL;
    value *const *squared = binary_operands(variance->producer->inputs[0], BINARY_MULTIPLY);
    if (!squared || squared[0] != x || squared[1] != x) return NULL;
    normalize_settings settings = {first_of_last_axes(x, variance), (float)epsilon, true};
    if (settings.first_axis < 0) return NULL;
    value *const *centred = binary_operands(x, BINARY_SUBTRACT);
    if (centred && as_mean(centred[1]) && centred[1]->producer->inputs[0] == centred[0] &&
        same_shape(centred[1], variance)) {
        settings.uncentred = false;
        x = centred[0];
    }
    return emit(build, &normalize_operator, &settings, INPUTS(x));
}

static const value *under_inverse_root(const value *tensor) {
    value *const *power = binary_operands(tensor, BINARY_POWER);
    double exponent;
    if (power && read_scalar(power[1], &exponent) && exponent == -0.5 &&
        same_shape(power[0], tensor))
        return power[0];
    return unary_argument(unary_argument(tensor, UNARY_RECIPROCAL), UNARY_SQRT);
}

/* Makes a constant the scale (slot 1) or the bias (slot 2) of the normalisation before. */
static value *absorb_constant(builder *build, const value *normalized, value *constant,
                              size_t slot) {
    const node *norm = made_by(normalized, &normalize_operator);
    if (!norm || normalized->readers != 1 || !constant->data || norm->inputs[slot] ||
        norm->inputs[2] || !broadcasts_to(constant, normalized))
        return NULL;
    const int first = ((const normalize_settings *)norm->settings)->first_axis;
    const int64_t size = shape_product(normalized->shape, first, normalized->rank);
    const int own_first = MAX(constant->rank - (normalized->rank - first), 0);
    if (constant->count != (size_t)size || shape_product(constant->shape, 0, own_first) != 1)
        return NULL;
    value *inputs[] = {norm->inputs[0], norm->inputs[1], NULL};
    inputs[slot] = constant;
    return emit_variant(build, norm, norm->settings, inputs);
}

/* Groups that were flattened get their channels and pixels back, and can then have any layout. */
static value *unflatten_groups(builder *build, const node *self) {
    const value *flat = self->inputs[0];
    const node *reshape = made_by(flat, &reshape_operator);
    if (!reshape || flat->rank != 3 || !flat->count || self->inputs[1] || self->inputs[2] ||
        ((const normalize_settings *)self->settings)->first_axis != 2)
        return NULL;
    value *x = reshape->inputs[0];
    if (x->rank < 3 || x->rank == MAX_RANK || x->shape[0] != flat->shape[0] ||
        x->shape[1] % flat->shape[1])
        return NULL;
    int64_t shape[MAX_RANK] = {x->shape[0], flat->shape[1], x->shape[1] / flat->shape[1]};
    for (int axis = 2; axis < x->rank; axis++) shape[axis + 1] = x->shape[axis];
    value *y =
        emit(build, self->op, self->settings, INPUTS(emit_reshape(build, x, x->rank + 1, shape)));
    return emit_reshape(build, y, 3, flat->shape);
}

/* PyTorch gives each group a bias of zero, and only then each channel its own. */
static bool adds_nothing_to_groups(const value *x, const value *bias, const value *sum) {
    const node *reshape = made_by(x, &reshape_operator);
    double number;
    return reshape && made_by(reshape->inputs[0], &normalize_operator) && same_shape(x, sum) &&
           read_scalar(bias, &number) && number == 0;
}

value *recognize_normalization(builder *build, const node *self) {
    if (self->op == &normalize_operator) return unflatten_groups(build, self);
    if (self->op != &binary_operator || self->outputs[0]->type != LANNER_FLOAT32) return NULL;
    const binary_function function = ((const binary_settings *)self->settings)->function;
    if (function == BINARY_DIVIDE)
        return recognize_quotient(build, self->inputs[0],
                                  unary_argument(self->inputs[1], UNARY_SQRT));
    value *result = NULL;
    for (int side = 0; side < 2 && !result; side++) {
        value *x = self->inputs[side], *other = self->inputs[!side];
        if (function == BINARY_ADD)
            result = adds_nothing_to_groups(x, other, self->outputs[0])
                         ? x
                         : absorb_constant(build, x, other, 2);
        if (function != BINARY_MULTIPLY) continue;
        result = is_constant(other) ? absorb_constant(build, x, other, 1)
                                    : recognize_quotient(build, x, under_inverse_root(other));
    }
    return result;
}
