/* Lowers matrix products and attention. A matrix is a line of pixels, one for each row. */
#include "ops/attention.h"
#include "ops/movement.h"
#include "vulkan/sliding.h"

#include <math.h>

/* [..., rows, columns] as an image, with the last of the leading axes for its height. */
static view as_lines(lowering *plan, view x) {
    if (!x.home) return x;
    const int64_t *end = x.shape + x.rank, height = x.rank > 2 ? end[-3] : 1;
    const view stack =
        reshaped(plan, x, SHAPE(shape_product(x.shape, 0, x.rank - 3), height, end[-2], end[-1]));
    return transposed(stack, (int[]){0, 3, 1, 2});
}

/* All have the same leading axes. `result` must reshape freely. */
static sliding_job batched_job(lowering *plan, view result, view a, view b) {
    sliding_job job = plain_sliding_job();
    job.batched = true;
    job.result = as_lines(plan, result);
    job.source = as_lines(plan, a);
    job.weights = transposed(as_lines(plan, b), (int[]){1, 3, 0, 2});
    return job;
}

/* The second operand as [..., depth, columns], times the scale. */
static view right_matrix(lowering *plan) {
    view b = made_reachable(plan, input_view(plan, LAYER_WEIGHTS));
    int order[MAX_RANK] = {0, 1, 2, 3, 4, 5, 6, 7};
    if (b.rank == 1) {
        b = reshaped(plan, b, SHAPE(b.shape[0], 1));
    } else if (((const matmul_settings *)plan->node->settings)->transposed_weights) {
        order[b.rank - 2]++;
        order[b.rank - 1]--;
        b = transposed(b, order);
    }
    if (!plan->node->inputs[LAYER_SCALE]) return b;
    const view scaled = new_view(plan, b.type, b.rank, b.shape, false);
    add_binary(plan, BINARY_MULTIPLY, scaled, b,
               reshaped(plan, input_view(plan, LAYER_SCALE), 1, &b.shape[b.rank - 1]));
    return scaled;
}

/* Gives a matrix the leading axes of `shape`. */
static view stacked(view x, int rank, const int64_t *shape) {
    int64_t whole[MAX_RANK];
    for (int axis = 0; axis < rank; axis++)
        whole[axis] = axis < rank - 2 ? shape[axis] : x.shape[axis - rank + x.rank];
    return stretched(x, rank, whole);
}

void lower_matmul(lowering *plan) {
    const node *self = plan->node;
    const value *output = self->outputs[0];
    const int weights_rank = self->inputs[LAYER_WEIGHTS]->rank;
    const int64_t columns = matmul_columns(self);
    view a = input_view(plan, LAYER_INPUT);
    const int64_t depth = a.shape[a.rank - 1];
    if (depth > 1 && a.strides[a.rank - 1] != 1) a = copied(plan, a, false);

    /* With one matrix of weights, all the rows make one product. */
    const bool batched = weights_rank > 2;
    const int rank = batched ? MAX(a.rank, weights_rank) : 2;
    int64_t shape[MAX_RANK];
    for (int axis = 0; axis < rank - 2; axis++) shape[axis] = output->shape[axis];
    shape[rank - 2] = (int64_t)output->count / (columns * shape_product(shape, 0, rank - 2));
    shape[rank - 1] = columns;
    if (!batched || a.rank == 1) a = reshaped(plan, a, SHAPE(shape[rank - 2], depth));

    view result =
        set_result(plan, new_view(plan, result_type(plan), output->rank, output->shape, false));
    result = reshaped(plan, result, rank, shape);
    sliding_job job = plain_sliding_job();
    if (self->prepared) {
        job.result = as_lines(plan, result);
        job.source = as_lines(plan, a);
    } else {
        job = batched_job(plan, result, stacked(a, rank, shape),
                          stacked(right_matrix(plan), rank, shape));
    }
    job.residual = as_lines(plan, reshaped(plan, input_view(plan, LAYER_RESIDUAL), rank, shape));
    add_layer(plan, job);
}

/* Repeats each head of keys or values for the queries that it serves. */
static view for_each_head(lowering *plan, size_t input, int64_t heads) {
    const view x = made_reachable(plan, input_view(plan, input));
    const int64_t *shape = x.shape;
    const view apart = reshaped(plan, x, SHAPE(shape[0], shape[1], 1, shape[2], shape[3]));
    return reshaped(
        plan, stretched(apart, SHAPE(shape[0], shape[1], heads / shape[1], shape[2], shape[3])),
        SHAPE(shape[0], heads, shape[2], shape[3]));
}

/* Each query's line of the mask is the one before, shifted by a key, so one long line holds all. */
static view causal_mask(lowering *plan, int64_t queries, int64_t keys) {
    const int64_t length = queries + keys - 1;
    const int64_t seen = visible_keys(plan->node->settings, queries - 1, length);
    float *line = BUILD_NEW(plan->build, float, (size_t)length);
    for (int64_t i = seen; line && i < length; i++) line[i] = -INFINITY;
    view mask = stretched(sliced(uploaded_view(plan, line, 1, &length), 0, queries - 1, keys),
                          SHAPE(queries, keys));
    mask.strides[0] = queries > 1 ? -1 : 0;
    return mask;
}

/* What to add to the scaled scores. */
static view attention_bias(lowering *plan, const view *scores) {
    const view mask = input_view(plan, ATTENTION_MASK);
    if (!((const attention_settings *)plan->node->settings)->causal)
        return mask.home ? mask : scalar_view(plan, 0);
    const view causal = causal_mask(plan, scores->shape[2], scores->shape[3]);
    if (!mask.home) return causal;
    const view both = new_view(plan, LANNER_FLOAT32, 4, scores->shape, false);
    add_binary(plan, BINARY_ADD, both, mask, causal);
    return both;
}

void lower_attention(lowering *plan) {
    const attention_settings *settings = plan->node->settings;
    const int64_t *shape = plan->node->outputs[0]->shape;
    const int64_t square[] = {shape[0], shape[1], shape[2],
                              plan->node->inputs[ATTENTION_KEYS]->shape[2]};
    const view scores = new_view(plan, LANNER_FLOAT32, 4, square, false);
    const view weights = new_view(plan, plan->owner->storage_type, 4, square, false);
    const view keys =
        transposed(for_each_head(plan, ATTENTION_KEYS, shape[1]), (int[]){0, 1, 3, 2});
    sliding_job job = batched_job(plan, scores, input_view(plan, ATTENTION_QUERIES), keys);
    add_sliding(plan, &job);

    add_masked_softmax(plan, settings, weights, scores, attention_bias(plan, &scores));

    /* With the heads side by side, the usual transpose and reshape that follow are free. */
    const view joined =
        new_view(plan, result_type(plan), SHAPE(shape[0], shape[2], shape[1], shape[3]), false);
    const view result = set_result(plan, transposed(joined, (int[]){0, 2, 1, 3}));
    job = batched_job(plan, result, weights, for_each_head(plan, ATTENTION_VALUES, shape[1]));
    add_sliding(plan, &job);
}
