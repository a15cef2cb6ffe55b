/* Attention and RotaryEmbedding. */
#include "import/onnx/attention.h"
#include "ops/linear_attention.h"

#include <math.h>

value *split_heads(const onnx_call *call, value *x, int64_t heads) {
    if (!expect(call, x, "an input is missing") || !expect_rank(call, x, "each input", 3, 4))
        return failed_value();
    if (x->rank == 4) return x;
    const int64_t depth = divide_evenly(call, x->shape[2], heads, "channels");
    return permute(call, reshape(call, x, SHAPE(x->shape[0], x->shape[1], heads, depth)),
                   ORDER(0, 2, 1, 3));
}

value *join_heads(const onnx_call *call, value *x) {
    return reshape(call, permute(call, x, ORDER(0, 2, 1, 3)),
                   SHAPE(x->shape[0], x->shape[2], x->shape[1] * x->shape[3]));
}

value *after_past(const onnx_call *call, value *past, value *x) {
    return past && past->count ? emit_concat(call->build, 2, INPUTS(past, x)) : x;
}

void restrict_keys(const onnx_call *call, attention_form *form, value *allowed, double penalty) {
    value *bias = emit_where(call->build, allowed, number(call, form->queries, 0),
                             number(call, form->queries, penalty));
    form->bias = add(call, bias, form->bias);
}

value *key_distances(const onnx_call *call, const attention_form *form) {
    return subtract(call, counting(call, 0, form->keys->shape[2]),
                    along_axis(call, counting(call, 0, form->queries->shape[2]), 0, 2));
}

value *keys_before(const onnx_call *call, const attention_form *form, value *lengths) {
    return binary(call, BINARY_LESS, counting(call, 0, form->keys->shape[2]),
                  along_axis(call, cast(call, lengths, LANNER_INT64), 0, 4));
}

/* a x b, where each head of b serves a run of the heads of a. */
static value *grouped_product(const onnx_call *call, value *a, value *b, bool b_is_transposed) {
    const int64_t *size = a->shape, run = divide_evenly(call, size[1], b->shape[1], "query heads");
    value *product =
        matrix_product(call, reshape(call, a, SHAPE(size[0], b->shape[1], run * size[2], size[3])),
                       b, b_is_transposed);
    return reshape(call, product, SHAPE(size[0], size[1], size[2], product->shape[3]));
}

/* Step by step, for what the core operator does not offer. */
static value *attend_in_steps(const onnx_call *call, attention_form form) {
    value *stages[FINAL_WEIGHTS + 1] = {NULL};
    value *scores = stages[RAW_SCORES] =
        scale_by(call, grouped_product(call, form.queries, form.keys, true), form.settings.scale);
    if (form.softcap > 0)
        scores = emit_activation(
            call->build, (unary_settings){UNARY_SCALED_TANH, form.softcap, 1 / form.softcap},
            scores);
    stages[CAPPED_SCORES] = scores;
    if (form.settings.causal)
        restrict_keys(call, &form,
                      with_number(call, BINARY_LESS_OR_EQUAL, key_distances(call, &form),
                                  (double)form.settings.causal_offset),
                      -INFINITY);
    stages[BIASED_SCORES] = scores = add(call, scores, form.bias);
    value *weights = emit(call->build, &softmax_operator, &(softmax_settings){3}, INPUTS(scores));
    if (form.settings.clears_nan)
        weights = emit_where(call->build, binary(call, BINARY_EQUAL, weights, weights), weights,
                             number(call, weights, 0));
    stages[FINAL_WEIGHTS] = weights;
    give(call, 3, stages[form.returned]);
    return grouped_product(call, weights, form.values, false);
}

value *attend(const onnx_call *call, attention_form form) {
    if (!build_ok(call->build)) return failed_value();
    if (form.settings.scale == 0) form.settings.scale = 1 / sqrtf((float)form.queries->shape[3]);
    if (form.softcap > 0 || form.returned) return attend_in_steps(call, form);
    return emit_attention(call->build, &form.settings, form.queries, form.keys, form.values,
                          form.bias);
}

/* A mask may be shorter than the keys, and then hides the rest. */
static void apply_mask(const onnx_call *call, attention_form *form, value *mask) {
    if (!mask || !expect_rank(call, mask, "the mask", 1, 4)) return;
    if (mask->type == LANNER_BOOL) restrict_keys(call, form, mask, -INFINITY);
    else form->bias = cast(call, mask, form->queries->type);
    const int last = mask->rank - 1;
    form->bias =
        pad_axis(call, form->bias, last, 0, MAX(form->keys->shape[2] - mask->shape[last], 0),
                 number(call, form->queries, -INFINITY));
}

/* Query i stands at position i + offset among the keys, and sees a window around that. */
static void apply_windows(const onnx_call *call, attention_form *form, value *lengths) {
    const int64_t left = integer_attribute(call, "left_window_size", -1);
    int64_t right = integer_attribute(call, "right_window_size", -1);
    value *offset = integer_constant(call, form->settings.causal_offset);
    if (lengths) {
        restrict_keys(call, form, keys_before(call, form, lengths), -INFINITY);
        offset = subtract(call, along_axis(call, lengths, 0, 4),
                          integer_constant(call, form->queries->shape[2]));
        if (form->settings.causal) right = 0;
        form->settings.causal = false;
    }
    if (left < 0 && right < 0) return;
    value *distances = subtract(call, key_distances(call, form), offset);
    if (left >= 0)
        restrict_keys(call, form,
                      binary(call, BINARY_LESS_OR_EQUAL, integer_constant(call, -left), distances),
                      -INFINITY);
    if (right >= 0)
        restrict_keys(call, form,
                      binary(call, BINARY_LESS_OR_EQUAL, distances, integer_constant(call, right)),
                      -INFINITY);
}

static value *attention(const onnx_call *call) {
    enum { QUERIES, KEYS, VALUES, MASK, PAST_KEYS, PAST_VALUES, LENGTHS };
    const int64_t key_heads = integer_attribute(call, "kv_num_heads", 0);
    value *new_keys = split_heads(call, call->inputs[KEYS], key_heads);
    attention_form form = {
        split_heads(call, call->inputs[QUERIES], integer_attribute(call, "q_num_heads", 0)),
        after_past(call, operand(call, PAST_KEYS), new_keys),
        after_past(call, operand(call, PAST_VALUES),
                   split_heads(call, call->inputs[VALUES], key_heads)),
        .settings = {float_attribute(call, "scale", 0),
                     integer_attribute(call, "is_causal", 0) != 0, .clears_nan = true},
        .softcap = float_attribute(call, "softcap", 0)};
    form.settings.causal_offset = form.keys->shape[2] - new_keys->shape[2];
    if (call->output_count > 3)
        form.returned =
            RAW_SCORES + (int)clamp(integer_attribute(call, "qk_matmul_output_mode", 0), 0, 3);
    apply_mask(call, &form, operand(call, MASK));
    apply_windows(call, &form, operand(call, LENGTHS));
    give(call, 1, form.keys);
    give(call, 2, form.values);
    value *y = attend(call, form);
    return call->inputs[QUERIES]->rank == 3 ? join_heads(call, y) : y;
}

value *rotate(const onnx_call *call, value *x, value *cosines, value *sines, bool interleaved) {
    if (!expect_rank(call, cosines, "the angles of each position", 3, 3) ||
        !expect(call, same_shape(cosines, sines), "expected cosines and sines of one shape"))
        return failed_value();
    return emit_rotation(call->build, x, cosines, sines, interleaved);
}

/* Microsoft's takes the positions second, and may be given just the first of them. */
static value *rotary_embedding(const onnx_call *call) {
    const bool is_microsoft = call->op->variant;
    value *x = call->inputs[0], *positions = operand(call, is_microsoft ? 1 : 3);
    value *angles[2] = {call->inputs[1 + is_microsoft], call->inputs[2 + is_microsoft]};
    int64_t heads = integer_attribute(call, "num_heads", 0);
    if (is_microsoft && !heads && x->rank == 3 && angles[0]->rank == 2)
        heads = divide_evenly(call, x->shape[2], 2 * angles[0]->shape[1], "channels");
    value *split = split_heads(call, x, heads);
    if (is_microsoft && positions->rank < 2)
        positions = insert_axis(call, add(call, counting(call, 0, split->shape[2]), positions), 0);
    const int64_t turned = integer_attribute(call, "rotary_embedding_dim", 0);
    for (int i = 0; i < 2; i++) {
        if (positions) angles[i] = emit_gather(call->build, angles[i], 0, positions);
        angles[i] = emit_slice_axis(call->build, angles[i], 2, 0,
                                    turned         ? turned / 2
                                    : is_microsoft ? angles[i]->shape[2]
                                                   : split->shape[3] / 2);
    }
    value *y = rotate(call, split, angles[0], angles[1], integer_attribute(call, "interleaved", 0));
    return x->rank == 3 ? join_heads(call, y) : y;
}

static value *by_heads(const onnx_call *call, value *x, int64_t heads) {
    if (!x) return NULL;
    expect_rank(call, x, "each sequence", 3, 3);
    return reshape(call, cast(call, x, LANNER_FLOAT32),
                   SHAPE(x->shape[0], x->shape[1], heads,
                         divide_evenly(call, x->shape[2], heads, "channels")));
}

static value *linear_attention(const onnx_call *call) {
    enum { NO_DECAY = 1, NO_RATE = 2 };
    const int rule = choice_attribute(call, "update_rule", "gated_delta|delta|gated|linear");
    const int64_t key_heads = required_integer(call, "kv_num_heads"),
                  stated = integer_attribute(call, "v_num_heads", 0),
                  heads = stated ? stated : key_heads;
    value *past = operand(call, LINEAR_STATE), *decay = operand(call, LINEAR_DECAY),
          *rate = operand(call, LINEAR_RATE);
    expect(call, rule == (decay ? 0 : NO_DECAY) + (rate ? 0 : NO_RATE),
           "expected just the decay and beta that the update rule reads");
    value *queries =
        by_heads(call, call->inputs[LINEAR_QUERIES], required_integer(call, "q_num_heads"));
    value *values = by_heads(call, call->inputs[LINEAR_VALUES], heads), *results[3];
    value *state =
        past ? cast(call, past, LANNER_FLOAT32)
             : filled(call, LANNER_FLOAT32, 0,
                      SHAPE(values->shape[0], heads, queries->shape[3], values->shape[3]));
    emit_node(call->build, &linear_attention_operator, NULL,
              INPUTS(queries, by_heads(call, call->inputs[LINEAR_KEYS], key_heads), values, state,
                     decay ? unary(call, UNARY_EXP, by_heads(call, decay, heads)) : NULL,
                     by_heads(call, rate, rate && rate->shape[2] == 1 ? 1 : heads)),
              results, call->output_count > 2 ? 3 : 2);
    const lanner_type type = call->inputs[0]->type;
    for (size_t i = 1; i < MIN(call->output_count, 3); i++)
        give(call, i, cast(call, results[i], past ? past->type : type));
    const float scale = float_attribute(call, "scale", 0);
    const int64_t *size = results[0]->shape;
    value *y = scale_by(call, results[0], scale != 0 ? scale : 1 / sqrt((double)queries->shape[3]));
    return cast(call, reshape(call, y, SHAPE(size[0], size[1], size[2] * size[3])), type);
}

const onnx_operator onnx_attention_operators[] = {
    OPERATOR("Attention", attention, 3, WIDENS),
    OPERATOR("LinearAttention", linear_attention, 3),
    OPERATOR("RotaryEmbedding", rotary_embedding, 3, WIDENS),
    OPERATOR("com.microsoft.RotaryEmbedding", rotary_embedding, 4, WIDENS, .variant = true),
    END_OF_TABLE,
};
