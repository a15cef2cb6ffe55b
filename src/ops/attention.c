/* The record of the attention operator. */
#include "ops/attention.h"

#include "ops/checks.h"
#include "ops/elements.h"
#include "ops/walk.h"

#include <math.h>

static bool shapes_agree(const value *queries, const value *keys, const value *values) {
    if (queries->rank != 4 || keys->rank != 4 || values->rank != 4) return false;
    for (int axis = 0; axis < 3; axis++)
        if (keys->shape[axis] != values->shape[axis]) return false;
    return queries->shape[0] == keys->shape[0] && queries->shape[3] == keys->shape[3] &&
           keys->shape[1] > 0 && queries->shape[1] % keys->shape[1] == 0;
}

static lanner_status attention_shape(node *self, lanner_error *error) {
    attention_settings *settings = self->settings;
    const value *queries = self->inputs[ATTENTION_QUERIES], *keys = self->inputs[ATTENTION_KEYS];
    const value *values = self->inputs[ATTENTION_VALUES], *mask = self->inputs[ATTENTION_MASK];
    TRY(expect_floats(self, error));
    for (int i = ATTENTION_KEYS; i < ATTENTION_INPUT_COUNT; i++)
        TRY(expect_type(self, self->inputs[i], "each input", queries->type, error));
    if (!shapes_agree(queries, keys, values))
        return node_error(error, LANNER_INVALID_SHAPE, self,
                          "expected queries, keys and values that agree as [batch, heads, "
                          "sequence, depth], found %s, %s and %s",
                          format_shape(queries->rank, queries->shape).text,
                          format_shape(keys->rank, keys->shape).text,
                          format_shape(values->rank, values->shape).text);
    value scores = *queries;
    scores.shape[3] = keys->shape[2];
    if (mask && !broadcasts_to(mask, &scores))
        return node_error(
            error, LANNER_INVALID_SHAPE, self, "expected a mask that broadcasts to %s, found %s",
            format_shape(4, scores.shape).text, format_shape(mask->rank, mask->shape).text);
    settings->causal_offset = clamp(settings->causal_offset, -queries->shape[2], keys->shape[2]);
    keep_shape(self);
    self->outputs[0]->shape[3] = values->shape[3];
    return LANNER_OK;
}

static size_t attention_scratch(const node *self) {
    return (size_t)self->inputs[ATTENTION_KEYS]->shape[2] * sizeof(double);
}

/* `row` counts the queries of all heads, and `first_key` the keys. */
static void attend(const operands *call, int64_t row, int64_t first_key, const placement *mask) {
    const attention_settings *settings = call->node->settings;
    const value *queries = call->node->inputs[ATTENTION_QUERIES];
    const lanner_type type = queries->type;
    const int64_t depth = queries->shape[3], width = call->node->outputs[0]->shape[3];
    const int64_t keys = call->node->inputs[ATTENTION_KEYS]->shape[2];
    const int64_t seen = visible_keys(settings, row % queries->shape[2], keys);
    double *weights = call->scratch, largest = -INFINITY, sum = 0;
    for (int64_t key = 0; key < keys; key++) {
        double score = 0;
        for (int64_t i = 0; i < depth; i++)
            score += real_at(type, call->inputs[ATTENTION_QUERIES], row * depth + i) *
                     real_at(type, call->inputs[ATTENTION_KEYS], (first_key + key) * depth + i);
        score *= settings->scale;
        if (call->inputs[ATTENTION_MASK])
            score = masked_score(
                settings, score,
                real_at(type, call->inputs[ATTENTION_MASK], mask->offset + key * mask->strides[3]));
        /* Rounded as exported graphs round it, where a mask of -FLT_MAX swallows the score. */
        if (type != LANNER_FLOAT64) score = (float)score;
        weights[key] = key < seen ? score : -INFINITY;
        largest = fmax(largest, weights[key]);
    }
    for (int64_t key = 0; key < keys; key++) sum += weights[key] = exp(weights[key] - largest);
    for (int64_t key = 0; key < keys; key++)
        weights[key] = settings->clears_nan && isnan(sum) ? 0 : weights[key] / sum;
    for (int64_t i = 0; i < width; i++) {
        double y = 0;
        for (int64_t key = 0; key < keys; key++)
            y += weights[key] *
                 real_at(type, call->inputs[ATTENTION_VALUES], (first_key + key) * width + i);
        set_real(type, call->outputs[0], row * width + i, y);
    }
}

static lanner_status attention_reference(const operands *call, lanner_error *error) {
    (void)error;
    const int64_t *shape = call->node->inputs[ATTENTION_QUERIES]->shape;
    const value *keys = call->node->inputs[ATTENTION_KEYS];
    const value *mask = call->node->inputs[ATTENTION_MASK];
    placement masks = mask ? broadcast_placement(mask->rank, mask->shape, 4) : (placement){0};
    for (int64_t head = 0; head < shape[0] * shape[1]; head++)
        for (int64_t query = 0; query < shape[2]; query++) {
            masks.offset = head / shape[1] * masks.strides[0] + head % shape[1] * masks.strides[1] +
                           query * masks.strides[2];
            attend(call, head * shape[2] + query,
                   head / (shape[1] / keys->shape[1]) * keys->shape[2], &masks);
        }
    return LANNER_OK;
}

static uint64_t attention_multiply_adds(const node *self) {
    return size_product(self->inputs[ATTENTION_QUERIES]->count + self->outputs[0]->count,
                        (size_t)self->inputs[ATTENTION_KEYS]->shape[2]);
}

static bool attention_keeps_items(const node *self) {
    const value *mask = self->inputs[ATTENTION_MASK];
    for (int i = ATTENTION_QUERIES; i < ATTENTION_MASK; i++)
        if (is_constant(self->inputs[i])) return false;
    return !mask || is_constant(mask) || mask->rank == 4;
}

const operator_record attention_operator = {.name = "Attention",
                                            .settings_size = sizeof(attention_settings),
                                            .input_slots = ATTENTION_INPUT_COUNT,
                                            .required_inputs = 3,
                                            .shape = attention_shape,
                                            .reference = attention_reference,
                                            .scratch_bytes = attention_scratch,
                                            .multiply_adds = attention_multiply_adds,
                                            .keeps_items_apart = attention_keeps_items};

value *emit_attention(builder *build, const attention_settings *settings, value *queries,
                      value *keys, value *values, value *mask) {
    return emit(build, &attention_operator, settings, INPUTS(queries, keys, values, mask));
}
