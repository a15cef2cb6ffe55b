/* The attention operators that ONNX Runtime's transformer optimiser and model builder write. */
#include "import/onnx/attention.h"

#include <math.h>

static void refuse_flag(const onnx_call *call, const char *name) {
    if (integer_attribute(call, name, 0) > 0) unsupported(call, name);
}

static void refuse_inputs_from(const onnx_call *call, size_t first) {
    for (size_t i = first; i < call->input_count; i++)
        if (call->inputs[i])
            build_fail(call->build, LANNER_UNSUPPORTED, "input %zu is not supported", i + 1);
}

/* Cuts the last axis into queries, keys and values. */
static void split_packed(const onnx_call *call, value *packed, const int64_t *sizes,
                         value **parts) {
    int64_t start = 0;
    for (int i = 0; i < 3 && build_ok(call->build); i++) {
        parts[i] = emit_slice_axis(call->build, packed, packed->rank - 1, start, sizes[i]);
        if (build_ok(call->build)) start += sizes[i];
    }
}

/* The mask has each item's length, or its end and then its start, or a flag for each key. */
static void apply_padding(const onnx_call *call, attention_form *form, value *mask) {
    if (!mask || !expect_rank(call, mask, "the mask", 1, 3)) return;
    const int64_t batch = form->queries->shape[0];
    value *allowed;
    if (mask->rank > 1) {
        allowed = insert_axis(call, binary(call, BINARY_LESS, number(call, mask, 0), mask), 1);
        if (mask->rank == 2) allowed = insert_axis(call, allowed, 1);
    } else {
        allowed = keys_before(call, form, emit_slice_axis(call->build, mask, 0, 0, batch));
        if (mask->shape[0] == 2 * batch)
            allowed =
                binary(call, BINARY_AND, allowed,
                       unary(call, UNARY_NOT,
                             keys_before(call, form,
                                         emit_slice_axis(call->build, mask, 0, batch, batch))));
    }
    restrict_keys(call, form, allowed, float_attribute(call, "mask_filter_value", -10000));
}

/* `parts` are the new queries, keys and values, and `past` the earlier keys and values. */
static attention_form masked_form(const onnx_call *call, value *const *parts, value *const *past,
                                  value *mask, value *bias) {
    const int64_t heads = required_integer(call, "num_heads");
    value *new_keys = split_heads(call, parts[1], heads);
    attention_form form = {
        split_heads(call, parts[0], heads),
        after_past(call, past[0], new_keys),
        after_past(call, past[1], split_heads(call, parts[2], heads)),
        bias,
        {float_attribute(call, "scale", 0), integer_attribute(call, "unidirectional", 0) != 0}};
    form.settings.causal &= form.queries->shape[2] > 1;
    form.settings.causal_offset = form.keys->shape[2] - new_keys->shape[2];
    apply_padding(call, &form, mask);
    return form;
}

/* Inputs: the packed projection, the mask, the past [2, ...] and a bias. */
static value *attend_to_projection(const onnx_call *call) {
    value *packed = call->inputs[0], *past = operand(call, 2), *parts[3] = {NULL},
          *earlier[2] = {NULL};
    if (!expect_rank(call, packed, "the input", 3, 3) || !expect_rank(call, past, "the past", 5, 5))
        return NULL;
    const integer_list listed = list_attribute(call, "qkv_hidden_sizes");
    const int64_t third = packed->shape[2] / 3;
    split_packed(call, packed, listed.count == 3 ? listed.items : (int64_t[]){third, third, third},
                 parts);
    for (int i = 0; past && i < 2; i++)
        earlier[i] = emit_gather(call->build, past, 0, integer_constant(call, i));
    const attention_form form =
        masked_form(call, parts, earlier, operand(call, 1), operand(call, 3));
    if (call->output_count > 1)
        give(call, 1,
             emit_concat(
                 call->build, 0,
                 INPUTS(insert_axis(call, form.keys, 0), insert_axis(call, form.values, 0))));
    return join_heads(call, attend(call, form));
}

static value *projected_attention(const onnx_call *call) {
    static const onnx_operator rest = OPERATOR("Attention", attend_to_projection, 1, WIDENS);
    refuse_flag(call, "do_rotary");
    refuse_flag(call, "past_present_share_buffer");
    value *packed = emit(call->build, &matmul_operator, NULL,
                         INPUTS(call->inputs[0], call->inputs[1], operand(call, 2)));
    return continue_as(call, &rest,
                       INPUTS(packed, operand(call, 3), operand(call, 4), operand(call, 5)));
}

/* Part `index` of [batch, sequence, heads, parts, depth], as [batch, sequence, heads * depth]. */
static value *unpack_part(const onnx_call *call, value *packed, int index) {
    const int64_t *size = packed->shape;
    return reshape(call, emit_slice_axis(call->build, packed, 3, index, 1),
                   SHAPE(size[0], size[1], size[2] * size[4]));
}

static value *multi_head_attention(const onnx_call *call) {
    enum { BIAS = 3, MASK, SCORE_BIAS, PAST_KEYS, PAST_VALUES };
    value *parts[3] = {call->inputs[0], operand(call, 1), operand(call, 2)},
          *bias = operand(call, BIAS);
    refuse_inputs_from(call, PAST_VALUES + 1);
    for (int first = 0; first < 2; first++) {
        value *packed = parts[first];
        for (int i = first; packed && packed->rank == 5 && i < 3; i++)
            parts[i] = unpack_part(call, packed, i - first);
    }
    if (!expect(call, parts[1] && parts[2], "expected keys and values")) return NULL;
    /* Keys and values that are split into heads have their bias already. */
    const int64_t width = parts[0]->shape[2];
    value *biases[3] = {NULL};
    if (bias)
        split_packed(call, bias, (int64_t[]){width, width, (int64_t)bias->count - 2 * width},
                     biases);
    for (int i = 0; i < 3; i++)
        if (parts[i]->rank == 3) parts[i] = add(call, parts[i], biases[i]);
    attention_form form =
        masked_form(call, parts, (value *[]){operand(call, PAST_KEYS), operand(call, PAST_VALUES)},
                    operand(call, MASK), operand(call, SCORE_BIAS));
    if (call->output_count > 3) form.returned = BIASED_SCORES;
    give(call, 1, form.keys);
    give(call, 2, form.values);
    return join_heads(call, attend(call, form));
}

/* ---- GroupQueryAttention ---- */

enum {
    QUERIES,
    KEYS,
    VALUES,
    PAST_KEYS,
    PAST_VALUES,
    LAST_INDICES,
    TOTAL,
    COSINES,
    SINES,
    POSITIONS,
    SCORE_BIAS
};

/* Items `first` to `first + count` of the batch, which all have `past` earlier tokens. */
typedef struct {
    int64_t first, count, past;
} item_run;

static value *items_of(const onnx_call *call, value *x, item_run run) {
    return x && x->shape[0] > 1 ? emit_slice_axis(call->build, x, 0, run.first, run.count) : x;
}

/* Writes the run's output, and its keys and values padded to the size of the cache. */
static void attend_run(const onnx_call *call, value *const *parts, item_run run, int64_t cache_size,
                       value **results) {
    builder *build = call->build;
    const int64_t steps = parts[QUERIES]->shape[2],
                  window_size = integer_attribute(call, "local_window_size", -1);
    value *own[3], *positions = items_of(call, operand(call, POSITIONS), run);
    if (!positions) positions = insert_axis(call, counting(call, run.past, steps), 0);
    for (size_t i = QUERIES; i <= VALUES; i++) {
        own[i] = items_of(call, parts[i], run);
        if (i != VALUES && integer_attribute(call, "do_rotary", 0))
            own[i] = rotate(call, own[i], emit_gather(build, operand(call, COSINES), 0, positions),
                            emit_gather(build, operand(call, SINES), 0, positions),
                            integer_attribute(call, "rotary_interleaved", 0));
        if (i == QUERIES) continue;
        if (run.past)
            own[i] = after_past(
                call,
                emit_slice_axis(build, items_of(call, call->inputs[i + 2], run), 2, 0, run.past),
                own[i]);
        results[i] = pad_axis(call, own[i], 2, 0, cache_size - own[i]->shape[2], NULL);
    }
    value *bias = items_of(call, operand(call, SCORE_BIAS), run);
    attention_form form = {own[QUERIES],
                           own[KEYS],
                           own[VALUES],
                           bias ? emit_slice_axis(build, bias, 3, 0, run.past + steps) : NULL,
                           {float_attribute(call, "scale", 0), true, run.past},
                           float_attribute(call, "softcap", 0)};
    if (window_size > 0 && window_size < run.past + steps)
        restrict_keys(call, &form,
                      binary(call, BINARY_LESS, integer_constant(call, run.past - window_size),
                             key_distances(call, &form)),
                      -INFINITY);
    results[0] = join_heads(call, attend(call, form));
}

static void grouped_parts(const onnx_call *call, value **parts) {
    const int64_t heads = required_integer(call, "num_heads"),
                  key_heads = required_integer(call, "kv_num_heads");
    for (size_t i = QUERIES; i <= VALUES; i++) parts[i] = operand(call, i);
    if (!expect_rank(call, parts[QUERIES], "the queries", 3, 3) ||
        !expect(call, heads > 0 && key_heads > 0 && MAX(heads, key_heads) <= MAX_WINDOW,
                "expected positive numbers of heads"))
        return;
    if (!parts[KEYS]) {
        const int64_t depth =
            divide_evenly(call, parts[QUERIES]->shape[2], heads + 2 * key_heads, "channels");
        split_packed(call, parts[QUERIES],
                     (int64_t[]){heads * depth, key_heads * depth, key_heads * depth}, parts);
    }
    for (size_t i = QUERIES; i <= VALUES; i++)
        parts[i] = split_heads(call, parts[i], i == QUERIES ? heads : key_heads);
}

static value *group_query_attention(const onnx_call *call) {
    refuse_flag(call, "smooth_softmax");
    refuse_flag(call, "qk_output");
    refuse_inputs_from(call, SCORE_BIAS + 1);
    value *parts[3];
    grouped_parts(call, parts);
    const integer_list last = list_input(call, LAST_INDICES);
    const value *past = operand(call, PAST_VALUES) ? operand(call, PAST_KEYS) : NULL;
    const int64_t steps = parts[QUERIES]->shape[2], total = integer_input(call, TOTAL, 0),
                  stored = past ? past->shape[2] : 0;
    value **lists = BUILD_NEW(call->build, value *, 3 * last.count);
    if (!expect(call,
                last.count && (int64_t)last.count == parts[QUERIES]->shape[0] && total >= steps,
                "expected a length for each item, and a total of at least the new tokens"))
        return NULL;
    size_t runs = 0;
    for (size_t first = 0, end = 0; first < last.count; first = end, runs++) {
        /* A prompt has no past, however much of it is padding. */
        while (end < last.count && (total == steps || last.items[end] == last.items[first])) end++;
        const item_run run = {(int64_t)first, (int64_t)(end - first),
                              total == steps ? 0
                                             : clamp(last.items[first], -1, total - 1) + 1 - steps};
        if (!expect(call, run.past >= 0 && run.past <= stored,
                    "expected lengths that fit the past and the new tokens"))
            return NULL;
        value *results[3];
        attend_run(call, parts, run, MAX(total, stored), results);
        for (size_t i = 0; i < 3; i++) lists[i * last.count + runs] = results[i];
    }
    for (size_t i = 0; i < 3; i++)
        give(call, i, emit_concat(call->build, 0, lists + i * last.count, runs));
    return call->outputs[0];
}

const onnx_operator onnx_microsoft_attention_operators[] = {
    OPERATOR("com.microsoft.Attention", projected_attention, 2, DIRECT),
    OPERATOR("com.microsoft.GroupQueryAttention", group_query_attention, 1,
             KNOWN_RANGE(LAST_INDICES, TOTAL), WIDENS),
    OPERATOR("com.microsoft.MultiHeadAttention", multi_head_attention, 1, WIDENS),
    END_OF_TABLE,
};
