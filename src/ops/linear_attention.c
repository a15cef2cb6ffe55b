/* The record of linear attention. */
#include "ops/linear_attention.h"

#include "ops/checks.h"
#include "ops/movement.h"

#include <string.h>

static bool fits_state(const value *x, size_t role, const value *queries, const value *state) {
    if (x->rank != 4 || x->shape[0] != state->shape[0] || x->shape[1] != queries->shape[1] ||
        !x->shape[2])
        return false;
    const int64_t heads = x->shape[2], depth = x->shape[3];
    if (role == LINEAR_VALUES) return heads == state->shape[1] && depth == state->shape[3];
    if (state->shape[1] % heads && (role != LINEAR_QUERIES || heads % state->shape[1]))
        return false;
    return (depth == state->shape[2] && role != LINEAR_RATE) ||
           (depth == 1 && role >= LINEAR_DECAY);
}

static lanner_status linear_attention_shape(node *self, lanner_error *error) {
    const value *queries = self->inputs[LINEAR_QUERIES], *state = self->inputs[LINEAR_STATE];
    for (size_t i = 0; i < LINEAR_INPUT_COUNT; i++) {
        const value *x = self->inputs[i];
        TRY(expect_type(self, x, "each input", LANNER_FLOAT32, error));
        if (x && i != LINEAR_STATE &&
            (state->rank != 4 || !state->shape[1] || !fits_state(x, i, queries, state)))
            return node_error(error, LANNER_INVALID_SHAPE, self,
                              "input %zu, of shape %s by heads, does not fit a state of %s", i + 1,
                              format_shape(x->rank, x->shape).text,
                              format_shape(state->rank, state->shape).text);
    }
    const int64_t *size = state->shape, tokens = queries->shape[1];
    set_shape(self->outputs[0], LANNER_FLOAT32,
              SHAPE(size[0], tokens, MAX(queries->shape[2], size[1]), size[3]));
    set_shape(self->outputs[1], LANNER_FLOAT32, 4, size);
    if (self->output_count > 2)
        set_shape(self->outputs[2], LANNER_FLOAT32,
                  SHAPE(size[0], tokens, size[1], size[2], size[3]));
    return LANNER_OK;
}

/* The vector of a sequence that serves one of `heads`, for a token counted through the batch. */
static const float *head_vector(const operands *call, size_t role, int64_t token, int64_t head,
                                int64_t heads) {
    const value *x = call->node->inputs[role];
    if (!x) return NULL;
    return (const float *)call->inputs[role] +
           (token * x->shape[2] + head / (heads / x->shape[2])) * x->shape[3];
}

/* sums = vector x matrix */
static void read_state(float *restrict sums, const float *vector, const float *restrict matrix,
                       int64_t depth, int64_t width) {
    memset(sums, 0, (size_t)width * sizeof *sums);
    for (int64_t k = 0; k < depth; k++)
        for (int64_t i = 0; i < width; i++) sums[i] += vector[k] * matrix[k * width + i];
}

static void update_state(const operands *call, float *restrict matrix, int64_t token,
                         int64_t head) {
    const int64_t *size = call->node->inputs[LINEAR_STATE]->shape, depth = size[2], width = size[3];
    const float *key = head_vector(call, LINEAR_KEYS, token, head, size[1]),
                *update = head_vector(call, LINEAR_VALUES, token, head, size[1]);
    const float *decay = head_vector(call, LINEAR_DECAY, token, head, size[1]),
                *rate = head_vector(call, LINEAR_RATE, token, head, size[1]);
    for (int64_t k = 0; decay && k < depth; k++) {
        const float factor = decay[k % call->node->inputs[LINEAR_DECAY]->shape[3]];
        for (int64_t i = 0; i < width; i++) matrix[k * width + i] *= factor;
    }
    if (rate) {
        float *errors = call->scratch;
        read_state(errors, key, matrix, depth, width);
        for (int64_t i = 0; i < width; i++) errors[i] = *rate * (update[i] - errors[i]);
        update = errors;
    }
    for (int64_t k = 0; k < depth; k++)
        for (int64_t i = 0; i < width; i++) matrix[k * width + i] += key[k] * update[i];
}

static lanner_status linear_attention_reference(const operands *call, lanner_error *error) {
    (void)error;
    const value *state = call->node->inputs[LINEAR_STATE], *output = call->node->outputs[0];
    const int64_t heads = state->shape[1], depth = state->shape[2], width = state->shape[3];
    const int64_t tokens = output->shape[1], readers = output->shape[2] / heads;
    memcpy(call->outputs[1], call->inputs[LINEAR_STATE], value_bytes(state));
    for (int64_t lot = 0; lot < state->shape[0] * heads; lot++) {
        const int64_t head = lot % heads, first = lot / heads * tokens;
        float *matrix = (float *)call->outputs[1] + lot * depth * width;
        for (int64_t token = first; token < first + tokens; token++) {
            update_state(call, matrix, token, head);
            for (int64_t reader = head * readers; reader < (head + 1) * readers; reader++)
                read_state((float *)call->outputs[0] + (token * output->shape[2] + reader) * width,
                           head_vector(call, LINEAR_QUERIES, token, reader, output->shape[2]),
                           matrix, depth, width);
            if (call->node->output_count > 2)
                memcpy((float *)call->outputs[2] + (token * heads + head) * depth * width, matrix,
                       (size_t)(depth * width) * sizeof(float));
        }
    }
    return LANNER_OK;
}

static size_t linear_attention_scratch(const node *self) {
    return (size_t)self->inputs[LINEAR_STATE]->shape[3] * sizeof(float);
}

const operator_record linear_attention_operator = {.name = "LinearAttention",
                                                   .input_slots = LINEAR_INPUT_COUNT,
                                                   .required_inputs = LINEAR_STATE + 1,
                                                   .shape = linear_attention_shape,
                                                   .reference = linear_attention_reference,
                                                   .scratch_bytes = linear_attention_scratch};
