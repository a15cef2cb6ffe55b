/* Recognises attention: a product, scaled and masked, then a softmax and another product. */
#include "ops/attention.h"

#include "ops/layer.h"
#include "ops/movement.h"
#include "ops/reduce.h"
#include "passes/rewrite.h"

#include <math.h>

#define MAX_SCORE_STEPS 8
#define MAX_MASKS 2

typedef struct {
    attention_settings settings;
    const node *product;          /* of queries and keys */
    const node *masks[MAX_MASKS]; /* each an Add or a Where */
    int scores_input[MAX_MASKS];
    size_t mask_count;
} attention_match;

static bool same_matrices(const value *a, const value *b) {
    return a->rank >= 2 && b->rank >= 2 && a->shape[a->rank - 1] == b->shape[b->rank - 1] &&
           a->shape[a->rank - 2] == b->shape[b->rank - 2];
}

/* Looks through a reshape that only regroups the leading axes. */
static value *ungrouped(value *tensor) {
    const node *reshape = made_by(tensor, &reshape_operator);
    return reshape && same_matrices(tensor, reshape->inputs[0]) ? reshape->inputs[0] : tensor;
}

/* A product of two stacks of matrices, with nothing broadcast or fused. */
static bool is_plain_product(const node *self) {
    if (!self || self->op != &matmul_operator || self->prepared) return false;
    const value *a = self->inputs[LAYER_INPUT], *b = self->inputs[LAYER_WEIGHTS];
    if (a->rank < 2 || a->rank > 4 || a->rank != b->rank || !a->count || !b->count) return false;
    for (int axis = 0; axis < a->rank - 2; axis++)
        if (a->shape[axis] != b->shape[axis]) return false;
    for (int i = LAYER_BIAS; i < LAYER_INPUT_COUNT; i++)
        if (self->inputs[i]) return false;
    return ((const epilogue *)self->settings)->activation.function == UNARY_IDENTITY;
}

static bool has_transposed_operand(const node *product) {
    return ((const matmul_settings *)product->settings)->transposed_weights;
}

static bool match_scores(value *scores, int steps, attention_match *match);

static bool match_masked(const node *masking, int input, int steps, attention_match *match) {
    value *scores = masking->inputs[input];
    /* A factor outside a mask would have to scale the mask too. */
    if (match->mask_count == MAX_MASKS || match->settings.scale != 1 || scores->rank > 4 ||
        !same_shape(scores, masking->outputs[0]) ||
        (match->mask_count && !same_shape(scores, match->masks[0]->outputs[0])))
        return false;
    attention_match tried = *match;
    tried.masks[tried.mask_count] = masking;
    tried.settings.mask_selects |= masking->op == &where_operator;
    tried.scores_input[tried.mask_count++] = input;
    if (!match_scores(scores, steps, &tried)) return false;
    *match = tried;
    return true;
}

static bool match_scores(value *scores, int steps, attention_match *match) {
    const node *self = scores->producer;
    if (!self || scores->readers != 1 || !steps--) return false;
    if (is_plain_product(self)) {
        match->product = self;
        return true;
    }
    if (ungrouped(scores) != scores) return match_scores(ungrouped(scores), steps, match);
    double number;
    value *scaled = without_factor(scores, &number);
    if (scaled) {
        match->settings.scale *= (float)number;
        return match_scores(scaled, steps, match);
    }
    value *shifted = without_addend(scores, &number);
    if (shifted && number == 0) return match_scores(shifted, steps, match);
    if (binary_operands(scores, BINARY_ADD))
        return match_masked(self, 0, steps, match) || match_masked(self, 1, steps, match);
    for (int input = 1; self->op == &where_operator && input <= 2; input++)
        if (read_scalar(self->inputs[3 - input], &number) && number <= HIGHEST_SWALLOWING_MASK)
            return match_masked(self, input, steps, match);
    return false;
}

/* The x in where(x != x, 0, x), as PyTorch guards a softmax; else NULL. */
static value *before_clearing_nan(const value *tensor) {
    const node *where = made_by(tensor, &where_operator);
    double zero;
    if (!where || !read_scalar(where->inputs[1], &zero) || zero != 0) return NULL;
    value *const *sides =
        binary_operands(unary_argument(where->inputs[0], UNARY_NOT), BINARY_EQUAL);
    value *x = where->inputs[2];
    return sides && sides[0] == x && sides[1] == x && same_shape(x, tensor) ? x : NULL;
}

static bool match_weights(value *weights, attention_match *match) {
    if (weights->readers != 1) return false;
    weights = ungrouped(weights);
    value *guarded = weights->readers == 1 ? before_clearing_nan(weights) : NULL;
    match->settings.clears_nan = guarded != NULL;
    if (guarded) weights = guarded;
    const node *softmax = made_by(weights, &softmax_operator);
    if (!softmax || weights->readers != (guarded ? 3 : 1)) return false;
    const softmax_settings *settings = softmax->settings;
    return !settings->logarithm && settings->axis == weights->rank - 1 &&
           match_scores(softmax->inputs[0], MAX_SCORE_STEPS, match);
}

/* What the masks, from the innermost out, make of scores that are zero. Their sum would not do:
 * two lowest floats add up to an infinity, where a Where leaves one. */
static value *emit_mask(builder *build, const attention_match *match) {
    value *total = NULL;
    for (size_t i = match->mask_count; i--;) {
        value *const *inputs = match->masks[i]->inputs;
        const int scores = match->scores_input[i];
        if (match->masks[i]->op == &where_operator) {
            value *kept = total ? total : scalar_constant(build, LANNER_FLOAT32, 0);
            total = emit_where(build, inputs[0], scores == 1 ? kept : inputs[1],
                               scores == 2 ? kept : inputs[2]);
        } else {
            value *mask = inputs[!scores];
            total = total ? emit_binary(build, BINARY_ADD, total, mask) : mask;
        }
    }
    return total;
}

static value *take_factor(value *tensor, float *scale) {
    double factor;
    value *inner = without_factor(tensor, &factor);
    if (!inner || !isnormal(*scale * (float)factor)) return tensor;
    *scale *= (float)factor;
    return inner;
}

static value *transpose_matrices(builder *build, value *x) {
    int order[MAX_RANK] = {0};
    for (int axis = 0; axis < x->rank; axis++)
        order[axis] = axis < x->rank - 2 ? axis : 2 * x->rank - 3 - axis;
    return merged_transpose(build, x, order);
}

static value *as_heads(builder *build, value *x, int64_t batch, int64_t heads) {
    return merged_reshape(build, x,
                          SHAPE(batch, heads, x->shape[x->rank - 2], x->shape[x->rank - 1]));
}

/* The tensor whose heads were each repeated to make this one; else NULL. */
static value *before_repeating(value *tensor, int64_t batch) {
    const node *expand = made_by(ungrouped(tensor), &expand_operator);
    if (!expand) return NULL;
    value *source = expand->inputs[0];
    const value *repeated = expand->outputs[0];
    return source->rank == 5 && repeated->rank == 5 && same_matrices(source, repeated) &&
                   source->shape[0] == batch && repeated->shape[0] == batch &&
                   source->shape[1] == repeated->shape[1] && source->shape[2] == 1
               ? source
               : NULL;
}

value *recognize_attention(builder *build, const node *self) {
    const value *output = self->outputs[0];
    attention_match match = {.settings.scale = 1};
    if (!is_plain_product(self) || has_transposed_operand(self) || output->type != LANNER_FLOAT32 ||
        !match_weights(self->inputs[LAYER_INPUT], &match) || !isnormal(match.settings.scale))
        return NULL;
    float *scale = &match.settings.scale;
    value *queries = take_factor(match.product->inputs[LAYER_INPUT], scale);
    value *keys = take_factor(match.product->inputs[LAYER_WEIGHTS], scale);
    if (!has_transposed_operand(match.product)) keys = transpose_matrices(build, keys);
    value *values = self->inputs[LAYER_WEIGHTS];

    /* The leading axes are grouped as the mask needs, or else as they first were. */
    const value *frame = match.mask_count ? match.masks[0]->outputs[0] : ungrouped(queries);
    const int64_t heads = frame->rank > 2 ? frame->shape[frame->rank - 3] : 1;
    const int64_t batch = shape_product(frame->shape, 0, frame->rank - 3);
    int64_t groups = heads;
    value *shared_keys = before_repeating(keys, batch);
    value *shared_values = before_repeating(values, batch);
    if (shared_keys && shared_values && shared_keys->shape[1] == shared_values->shape[1]) {
        keys = shared_keys;
        values = shared_values;
        groups = keys->shape[1];
    }
    queries = as_heads(build, queries, batch, heads);
    keys = as_heads(build, keys, batch, groups);
    values = as_heads(build, values, batch, groups);
    value *result =
        emit_attention(build, &match.settings, queries, keys, values, emit_mask(build, &match));
    return emit_reshape(build, result, output->rank, output->shape);
}
