/* Computes on 16-bit floats in float32, and rounds only where a result leaves that region. */
#include "ops/attention.h"
#include "ops/layer.h"
#include "ops/movement.h"
#include "ops/reduce.h"
#include "ops/rotation.h"
#include "passes/rewrite.h"

static value *emit_narrowing(builder *build, value *x, lanner_type type) {
    return emit(build, &cast_operator, &(cast_settings){type, .is_optional = true}, INPUTS(x));
}

static value *before_narrowing(const value *tensor) {
    const node *cast = made_by(tensor, &cast_operator);
    return cast && ((const cast_settings *)cast->settings)->is_optional ? cast->inputs[0] : NULL;
}

static value *widened(builder *build, value *x) {
    value *wide = before_narrowing(x);
    return wide ? wide : emit_cast(build, x, LANNER_FLOAT32);
}

value *widen_half_weights(builder *build, const node *self) {
    if (!is_layer(self)) return NULL;
    const value *weights = self->inputs[LAYER_WEIGHTS];
    if (!weights->data || !type_is_half(weights->type)) return NULL;
    value *inputs[LAYER_INPUT_COUNT] = {0};
    for (int i = 0; i < LAYER_INPUT_COUNT; i++)
        if (self->inputs[i]) inputs[i] = widened(build, self->inputs[i]);
    return emit_narrowing(build, emit_variant(build, self, self->settings, inputs), weights->type);
}

static bool is_among(const operator_record *op, const operator_record *const *list, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (list[i] == op) return true;
    return false;
}

/* Nodes that only move elements follow their inputs, so a table of halves is never widened whole.
 */
static bool should_widen(const node *self) {
    static const operator_record *const computing[] = {
        &unary_operator,       &binary_operator,         &matmul_operator,   &pool_operator,
        &convolution_operator, &deconvolution_operator,  &reduce_operator,   &softmax_operator,
        &normalize_operator,   &local_response_operator, &resample_operator, &attention_operator,
        &rotation_operator};
    static const operator_record *const moving[] = {
        &reshape_operator, &transpose_operator, &slice_operator,  &concat_operator,
        &expand_operator,  &pad_operator,       &gather_operator, &where_operator};
    if (self->prepared || !type_is_half(self->outputs[0]->type)) return false;
    if (is_among(self->op, computing, COUNT_OF(computing))) return true;
    for (size_t i = 0; i < self->input_count; i++)
        if (before_narrowing(self->inputs[i])) return is_among(self->op, moving, COUNT_OF(moving));
    return false;
}

value *widen_halves(builder *build, const node *self) {
    if (self->op == &cast_operator && self->outputs[0]->type == LANNER_FLOAT32)
        return before_narrowing(self->inputs[0]);
    if (!should_widen(self)) return NULL;
    value **inputs = BUILD_NEW(build, value *, self->input_count);
    if (!inputs) return NULL;
    for (size_t i = 0; i < self->input_count; i++) {
        value *input = self->inputs[i];
        inputs[i] = input && type_is_half(input->type) ? widened(build, input) : input;
    }
    return emit_narrowing(build, emit_variant(build, self, self->settings, inputs),
                          self->outputs[0]->type);
}
