/* RNN, GRU and LSTM. Each direction is emitted at import if its weights are constants; the states
 * are cut and joined by composites, as they have no shapes yet. */
#include "ops/recurrent.h"
#include "import/onnx/operators.h"

#include <string.h>

enum { X, INPUT_WEIGHTS, STATE_WEIGHTS, BIASES, LENGTHS, HIDDEN, CELL, PEEPHOLES };
enum { FORWARD, REVERSE, BIDIRECTIONAL };

static int direction_attribute(const onnx_call *call) {
    return choice_attribute(call, "direction", "forward|reverse|bidirectional");
}
static int64_t direction_count(const onnx_call *call) {
    return direction_attribute(call) == BIDIRECTIONAL ? 2 : 1;
}
static bool is_batch_first(const onnx_call *call) {
    return integer_attribute(call, "layout", 0) != 0;
}

/* The next parameter from the list that all of a node's activations share. */
static float next_parameter(const onnx_call *call, const char *name, size_t *used, float fallback) {
    const lanner_attribute *list = find_attribute(call->attributes, name);
    return list && list->floats && *used < list->count ? list->floats[(*used)++] : fallback;
}

/* Reads the activations of the directions up to this one, whose own are left in the settings. */
static void read_activations(const onnx_call *call, int64_t direction,
                             recurrent_settings *settings) {
    const char *names = text_attribute(call, "activations", "");
    const int64_t each = (int64_t)settings->cell + 1;
    size_t alphas = 0, betas = 0;
    settings->has_activations = *names;
    for (int64_t i = 0; settings->has_activations && i < (direction + 1) * each; i++) {
        const size_t length = strcspn(names, "\n");
        unary_settings *chosen = &settings->activations[i % each];
        const int parameters = named_activation(call, names, length, chosen);
        if (parameters > 0)
            chosen->alpha = next_parameter(call, "activation_alpha", &alphas, chosen->alpha);
        if (parameters > 1)
            chosen->beta = next_parameter(call, "activation_beta", &betas, chosen->beta);
        names += length + (names[length] != '\0');
    }
}

static value *one_direction(const onnx_call *call, value *x, int rank, int axis,
                            int64_t direction) {
    if (!x) return NULL;
    if (!expect_rank(call, x, "each weight and state", rank, rank) ||
        !expect(call, x->shape[axis] == direction_count(call),
                "expected weights and states for each direction"))
        return failed_value();
    return remove_axis(call, emit_slice_axis(call->build, x, axis, direction, 1), axis);
}

static value *cut_state(const onnx_call *call) {
    return one_direction(call, call->inputs[0], 3, is_batch_first(call), call->op->variant);
}

/* Stacks the directions' sequences, or with fewer axes their last states. */
static value *join_directions(const onnx_call *call) {
    const int axis = call->inputs[0]->rank - 2 + is_batch_first(call);
    value *parts[2];
    for (size_t i = 0; i < call->input_count; i++)
        parts[i] = insert_axis(call, call->inputs[i], axis);
    return emit_concat(call->build, axis, parts, call->input_count);
}

static void emit_direction(const onnx_call *call, int64_t direction, value **results) {
    static const onnx_operator cut[] = {OPERATOR("State", cut_state, 1),
                                        OPERATOR("State", cut_state, 1, .variant = 1)};
    recurrent_settings settings = {(cell_kind)call->op->variant,
                                   .reverse = direction || direction_attribute(call) == REVERSE,
                                   .batch_first = is_batch_first(call),
                                   .linear_before_reset =
                                       integer_attribute(call, "linear_before_reset", 0) != 0,
                                   .coupled_gates = integer_attribute(call, "input_forget", 0) != 0,
                                   .clip = float_attribute(call, "clip", 0)};
    read_activations(call, direction, &settings);
    value *biases = one_direction(call, operand(call, BIASES), 2, 0, direction);
    const int64_t gates = biases ? biases->shape[0] / 2 : 0;
    value *hidden = operand(call, HIDDEN), *cell = operand(call, CELL);
    const recurrent_inputs inputs = {
        .x = call->inputs[X],
        .input_weights = one_direction(call, call->inputs[INPUT_WEIGHTS], 3, 0, direction),
        .state_weights = one_direction(call, call->inputs[STATE_WEIGHTS], 3, 0, direction),
        .input_bias = biases ? emit_slice_axis(call->build, biases, 0, 0, gates) : NULL,
        .state_bias = biases
                          ? emit_slice_axis(call->build, biases, 0, gates, biases->shape[0] - gates)
                          : NULL,
        .lengths = operand(call, LENGTHS),
        .hidden = hidden ? emit_stage(call, &cut[direction], INPUTS(hidden)) : NULL,
        .cell = cell ? emit_stage(call, &cut[direction], INPUTS(cell)) : NULL,
        .peepholes = one_direction(call, operand(call, PEEPHOLES), 2, 0, direction)};
    if (build_ok(call->build)) emit_recurrent(call->build, &settings, &inputs, results);
}

static value *recurrent(const onnx_call *call) {
    static const onnx_operator join = OPERATOR("Directions", join_directions, 1);
    static const size_t weights[] = {INPUT_WEIGHTS, STATE_WEIGHTS, BIASES, PEEPHOLES};
    for (size_t i = 0; i < COUNT_OF(weights); i++)
        if (operand(call, weights[i]) && !has_shape(call->inputs[weights[i]]) && deferred(call))
            return call->outputs[0];
    value *results[2][3] = {{NULL}};
    const int64_t directions = direction_count(call);
    for (int64_t direction = 0; direction < directions; direction++)
        emit_direction(call, direction, results[direction]);
    for (size_t i = 0; i < MIN(call->output_count, call->op->variant == CELL_LSTM ? 3 : 2); i++)
        give(
            call, i,
            emit_stage(call, &join, (value *[]){results[0][i], results[1][i]}, (size_t)directions));
    return call->outputs[0];
}

const onnx_operator onnx_recurrent_operators[] = {
    OPERATOR("GRU", recurrent, 3, DIRECT, .variant = CELL_GRU),
    OPERATOR("LSTM", recurrent, 3, DIRECT, .variant = CELL_LSTM),
    OPERATOR("RNN", recurrent, 3, DIRECT, .variant = CELL_PLAIN),
    END_OF_TABLE,
};
