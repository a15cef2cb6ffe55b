/* ncnn's attention and recurrent layers. */
#include "import/ncnn/layers.h"

#include "ops/attention.h"
#include "ops/layer.h"
#include "ops/recurrent.h"

#include <math.h>

enum { KEY_HAS_MASK = 5, KEY_SCALE, KEY_HAS_CACHE };
enum { PAST_KEYS = ATTENTION_INPUT_COUNT, PAST_VALUES, INPUTS_WITH_CACHE };

static value *plan_sequence(layer_call *call) {
    expect_blob_rank(call, call->inputs[0], 1, 2);
    return widen_outside(call->build, call->inputs[0], 3);
}

static size_t extra_inputs(const layer_call *call) {
    return (key_int(call, KEY_HAS_MASK, 0) ? 1 : 0) + (key_int(call, KEY_HAS_CACHE, 0) ? 2 : 0);
}

/* The mask and the cache are the layer's last inputs. */
static void place_extra_inputs(const layer_call *call, value **slots) {
    value *const *extra = call->inputs + call->input_count - extra_inputs(call);
    if (key_int(call, KEY_HAS_MASK, 0)) slots[ATTENTION_MASK] = *extra++;
    if (!key_int(call, KEY_HAS_CACHE, 0)) return;
    slots[PAST_KEYS] = extra[0];
    slots[PAST_VALUES] = extra[1];
}

static bool is_filled(const value *cache) { return cache && cache->count; }

static value *attend(layer_call *call, value *const *heads, float scale) {
    value *mask = call->inputs[ATTENTION_MASK];
    return emit_attention(call->build, &(attention_settings){.scale = scale}, heads[0], heads[1],
                          heads[2], mask ? widen_outside(call->build, mask, 4) : NULL);
}

static value *plan_scaled_dot_product(layer_call *call) {
    value *heads[3];
    for (size_t i = 0; i < 3; i++) {
        expect_blob_rank(call, call->inputs[i], 2, 3);
        heads[i] = widen_outside(call->build, call->inputs[i], 4);
        if (i == 0 || !call->inputs[PAST_KEYS]) continue;
        value *past = widen_outside(call->build, call->inputs[PAST_KEYS + i - 1], 4);
        if (is_filled(past)) heads[i] = emit_concat(call->build, 2, INPUTS(past, heads[i]));
        if (i < call->output_count) call->outputs[i] = heads[i];
    }
    const float scale = key_float(call, KEY_SCALE, 0);
    return attend(call, heads, scale != 0 ? scale : 1 / sqrtf((float)heads[0]->shape[3]));
}

static value *load_scaled_dot_product(layer_call *call) {
    if (!expect_inputs(call, 3 + extra_inputs(call))) return failed_value();
    value *slots[INPUTS_WITH_CACHE] = {call->inputs[0], call->inputs[1], call->inputs[2]};
    place_extra_inputs(call, slots);
    return defer_layer(call, plan_scaled_dot_product, slots, INPUTS_WITH_CACHE);
}

/* The inputs are projected already. The variant is whether it is self-attention, which adds to its
 * cache; cross-attention fills the cache once. */
static value *plan_heads(layer_call *call) {
    static const int heads_first[MAX_RANK] = {0, 2, 1, 3};
    builder *build = call->build;
    const int64_t count = key_positive(call, 1, 1), depth = key_quotient(call, 0, count);
    value *heads[3];
    for (size_t i = 0; i < 3; i++) {
        value *x = call->inputs[i], *past = i ? call->inputs[PAST_KEYS + i - 1] : NULL;
        x = emit_reshape(build, x, SHAPE(1, x->shape[1], count, depth));
        x = emit_transpose(build, x, heads_first);
        if (is_filled(past)) x = call->variant ? emit_concat(build, 2, INPUTS(past, x)) : past;
        if (past && i < call->output_count) call->outputs[i] = x;
        heads[i] = x;
    }
    value *y = attend(call, heads, key_float(call, KEY_SCALE, 1 / sqrtf((float)depth)));
    y = emit_transpose(build, y, heads_first);
    return emit_reshape(build, y, SHAPE(1, y->shape[1], count * depth));
}

static value *project(layer_call *call, value *x, int64_t outputs, int64_t inputs) {
    value *weights = read_tagged(call->weights, SHAPE(outputs, inputs));
    value *bias = read_bare(call->weights, SHAPE(outputs));
    return emit(call->build, &matmul_operator, &(matmul_settings){.transposed_weights = true},
                INPUTS(x, weights, bias));
}

/* Of queries, keys and values, the last that is given stands for those that follow. */
static value *load_multi_head(layer_call *call) {
    if (!expect_inputs(call, 1 + extra_inputs(call))) return failed_value();
    const size_t given = call->input_count - extra_inputs(call);
    const int64_t width = key_positive(call, 0, 0);
    const int64_t sizes[] = {key_quotient(call, 2, width), key_int(call, 3, width),
                             key_int(call, 4, width)};
    value *slots[INPUTS_WITH_CACHE] = {0};
    for (size_t i = 0; i < 3; i++) {
        value *x = defer(call, plan_sequence, &call->inputs[MIN(i, given - 1)], 1);
        slots[i] = project(call, x, width, sizes[i]);
    }
    place_extra_inputs(call, slots);
    call->variant = given == 1;
    return project(call, defer_layer(call, plan_heads, slots, INPUTS_WITH_CACHE), sizes[0], width);
}

/* Pairs are neighbours if key 0 is set, and else half a row apart. */
static value *plan_rotary(layer_call *call) {
    builder *build = call->build;
    value *x = call->inputs[0], *turns[2];
    if (!expect_blob_rank(call, x, 1, 3)) return failed_value();
    for (int i = 0; i < 2; i++) {
        value *table = call->inputs[1 + i];
        table = emit_reshape(build, table, SHAPE(1, blob_size(table, 'h'), blob_size(table, 'w')));
        table = emit_slice_axis(build, table, 1, 0, blob_size(x, 'h'));
        turns[i] = emit_slice_axis(build, table, 2, 0, blob_size(x, 'w') / 2);
    }
    value *y =
        emit_rotation(build, widen_outside(build, x, 4), turns[0], turns[1], key_int(call, 0, 0));
    return emit_reshape(build, y, x->rank, x->shape);
}

enum { FORWARD, REVERSE, BOTH_WAYS };

/* The file's blocks of rows, in the order in which the core operator wants its gates. A GRU has a
 * fourth block of biases, for its candidate's state. */
static const struct {
    int64_t gates, biases;
    int32_t order[4];
} cells[] = {
    [CELL_PLAIN] = {1, 1, {0}}, [CELL_GRU] = {3, 4, {1, 0, 2}}, [CELL_LSTM] = {4, 4, {0, 2, 1, 3}}};

static int64_t direction_count(const layer_call *call) {
    return key_between(call, 2, FORWARD, FORWARD, BOTH_WAYS) == BOTH_WAYS ? 2 : 1;
}

/* From [directions, blocks, size, columns] to [gates * size, columns]. */
static value *ordered_gates(const layer_call *call, value *all, int64_t direction) {
    builder *build = call->build;
    const int64_t gates = cells[call->variant].gates;
    value *order = copy_constant(build, LANNER_INT32, SHAPE(gates), cells[call->variant].order);
    value *ordered = emit_gather(build, emit_slice_axis(build, all, 0, direction, 1), 1, order);
    return emit_reshape(build, ordered, SHAPE(gates * all->shape[2], all->shape[3]));
}

static value *candidate_bias(builder *build, value *biases, int64_t direction) {
    value *own = emit_slice_axis(build, emit_slice_axis(build, biases, 0, direction, 1), 1, 3, 1);
    return emit_pad(build, own, &(pad_settings){.before = {0, 2}}, NULL);
}

/* A state blob has a row for each direction. The variant says which. */
static value *plan_state_row(layer_call *call) {
    value *rows = plan_sequence(call);
    return flatten_blob(call->build, emit_slice_axis(call->build, rows, 1, call->variant, 1));
}

static value *first_state(layer_call call, size_t input, int direction) {
    call.variant = direction;
    return input < call.input_count ? defer(&call, plan_state_row, &call.inputs[input], 1) : NULL;
}

static value *plan_state_blob(layer_call *call) {
    value *joined = emit_concat(call->build, 1, call->inputs, call->input_count);
    return emit_reshape(call->build, joined,
                        SHAPE(1, (int64_t)call->input_count, call->inputs[0]->shape[1]));
}

/* Each has a first axis of directions. */
typedef struct {
    value *input, *biases, *state, *projection;
} recurrent_weights;

static recurrent_weights read_recurrent(layer_call *call) {
    const int64_t ways = direction_count(call), gates = cells[call->variant].gates;
    const int64_t outputs = key_positive(call, 0, 0);
    const int64_t size = call->variant == CELL_LSTM ? key_positive(call, 3, outputs) : outputs;
    const int64_t inputs = key_quotient(call, 1, ways * gates * size);
    recurrent_weights all = {.input = read_tagged(call->weights, SHAPE(ways, gates, size, inputs))};
    all.biases = read_tagged(call->weights, SHAPE(ways, cells[call->variant].biases, size, 1));
    all.state = read_tagged(call->weights, SHAPE(ways, gates, size, outputs));
    if (size != outputs) all.projection = read_tagged(call->weights, SHAPE(ways, outputs, size));
    return all;
}

static void run_one_way(const layer_call *call, const recurrent_weights *all, int direction,
                        value **results) {
    builder *build = call->build;
    const recurrent_settings settings = {.cell = (cell_kind)call->variant,
                                         .reverse = direction || key_int(call, 2, 0) == REVERSE,
                                         .batch_first = true,
                                         .linear_before_reset = true};
    recurrent_inputs inputs = {.x = defer(call, plan_sequence, call->inputs, 1)};
    inputs.input_weights = ordered_gates(call, all->input, direction);
    inputs.state_weights = ordered_gates(call, all->state, direction);
    inputs.input_bias = ordered_gates(call, all->biases, direction);
    inputs.input_bias = emit_reshape(build, inputs.input_bias, 1, inputs.input_bias->shape);
    inputs.hidden = first_state(*call, 1, direction);
    if (settings.cell == CELL_LSTM) inputs.cell = first_state(*call, 2, direction);
    if (settings.cell == CELL_GRU)
        inputs.state_bias = candidate_bias(build, all->biases, direction);
    if (all->projection) {
        value *own = emit_slice_axis(build, all->projection, 0, direction, 1);
        inputs.projection = emit_reshape(build, own, 2, own->shape + 1);
    }
    emit_recurrent(build, &settings, &inputs, results);
}

static value *load_recurrent(layer_call *call) {
    const recurrent_weights all = read_recurrent(call);
    const size_t ways = (size_t)direction_count(call), states = call->variant == CELL_LSTM ? 2 : 1;
    value *results[2][3] = {0};
    for (size_t i = 0; i < ways; i++) run_one_way(call, &all, (int)i, results[i]);
    for (size_t i = 1; i <= states && i < call->output_count; i++)
        call->outputs[i] =
            defer(call, plan_state_blob, (value *[]){results[0][i], results[1][i]}, ways);
    return emit_concat(call->build, 2, (value *[]){results[0][0], results[1][0]}, ways);
}

const layer_type ncnn_sequence_layers[] = {
    {"GRU", 1, .load = load_recurrent, .variant = CELL_GRU, .int8_key = 8},
    {"LSTM", 1, .load = load_recurrent, .variant = CELL_LSTM, .int8_key = 8},
    {"MultiHeadAttention", 1, .load = load_multi_head, .int8_key = 18},
    {"RNN", 1, .load = load_recurrent, .variant = CELL_PLAIN, .int8_key = 8},
    {"RotaryEmbed", 3, .plan = plan_rotary},
    {"SDPA", 3, .load = load_scaled_dot_product, .int8_key = 18},
    {0},
};
