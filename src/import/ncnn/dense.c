/* ncnn's matrix products and its embedding table. */
#include "import/ncnn/quantized.h"

#include "ops/einsum.h"
#include "ops/layer.h"

#include <string.h>

static value *transposed(builder *build, value *matrix) {
    return emit_transpose(build, matrix, (int[MAX_RANK]){0, 2, 1});
}

static int64_t input_features(const layer_call *call) {
    return key_quotient(call, 2, key_positive(call, 0, 0));
}

/* Rows of the right width are multiplied one by one. Anything else is a single vector. */
static value *plan_features(layer_call *call) {
    value *x = call->inputs[0];
    if (x->rank == 3 && x->shape[2] == input_features(call)) return x;
    expect_blob_size(call, "input elements", input_features(call), (int64_t)x->count);
    return flatten_blob(call->build, x);
}

static value *load_inner_product(layer_call *call) {
    const int64_t outputs = key_positive(call, 0, 0);
    const bool is_int8 = key_int(call, 8, 0);
    value *weights = read_weights(call->weights, is_int8, SHAPE(outputs, input_features(call)));
    value *bias = key_int(call, 1, 0) ? read_bare(call->weights, SHAPE(outputs)) : NULL;
    const matmul_settings settings = {{.activation = fused_activation(call)}, true};
    const blob_scales scales =
        is_int8 ? read_scales(call, &weights, outputs, false) : (blob_scales){0};
    value *x = quantized_input(call, defer(call, plan_features, call->inputs, 1), scales);
    return emit(call->build, &matmul_operator, &settings, INPUTS(x, weights, bias));
}

enum { GEMM_ALPHA, GEMM_BETA, GEMM_TRANSPOSES_A, GEMM_TRANSPOSES_B };
enum { GEMM_HAS_A = 4, GEMM_HAS_B, GEMM_HAS_C, GEMM_M, GEMM_N, GEMM_K, GEMM_C_KIND };
enum { GEMM_GIVES_3D = 11, GEMM_TRANSPOSES_Y = 14 };

/* A 3-D operand has a height of 1. The variant is whether to transpose it. */
static value *plan_operand(layer_call *call) {
    value *x = call->inputs[0];
    const int64_t width = blob_size(x, 'w');
    x = emit_reshape(call->build, x, SHAPE(1, x->rank > 2 ? x->shape[1] : 1, width));
    return call->variant ? transposed(call->build, x) : x;
}

static value *gemm_operand(layer_call call, value *x, bool transposes) {
    call.variant = transposes;
    return defer(&call, plan_operand, INPUTS(x));
}

/* Inputs: the product, and C if it is not in there yet. The variant is whether the product is
 * transposed. */
static value *plan_gemm_result(layer_call *call) {
    builder *build = call->build;
    value *y = call->inputs[0], *c = call->inputs[1];
    if (c) {
        const bool is_column = c->rank == 2 && c->shape[1] != y->shape[call->variant ? 1 : 2];
        c = (is_column ? widen_inside : widen_outside)(build, c, 3);
        if (!expect_blob_rank(call, c, 2, 2)) return failed_value();
        c = scale_and_shift(build, c, key_float(call, GEMM_BETA, 1), 0);
        y = emit_binary(build, BINARY_ADD, y, call->variant ? transposed(build, c) : c);
    }
    y = scale_and_shift(build, y, key_float(call, GEMM_ALPHA, 1), 0);
    if (call->variant != (key_int(call, GEMM_TRANSPOSES_Y, 0) != 0)) y = transposed(build, y);
    if (!key_int(call, GEMM_GIVES_3D, 0)) return y;
    return emit_reshape(build, y, SHAPE(1, y->shape[1], 1, y->shape[2]));
}

static value *read_matrix(layer_call *call, int row_key, int column_key, bool swapped) {
    const int64_t rows = key_int(call, row_key, 0), columns = key_int(call, column_key, 0);
    return read_tagged(call->weights, SHAPE(1, swapped ? columns : rows, swapped ? rows : columns));
}

static value *read_addend(layer_call *call) {
    enum { NONE = -1, SCALAR, COLUMN_1D, COLUMN, MATRIX, ROW };
    const int64_t kind = key_between(call, GEMM_C_KIND, SCALAR, NONE, ROW);
    if (kind == NONE) return NULL;
    const int64_t rows = kind == SCALAR || kind == ROW ? 1 : key_int(call, GEMM_M, 0);
    return read_tagged(call->weights,
                       SHAPE(1, rows, kind >= MATRIX ? key_int(call, GEMM_N, 0) : 1));
}

/* The operand in the file becomes the weights, so with a constant A this computes the transpose. */
static value *load_gemm(layer_call *call) {
    builder *build = call->build;
    const bool flips_a = key_int(call, GEMM_TRANSPOSES_A, 0);
    const bool flips_b = key_int(call, GEMM_TRANSPOSES_B, 0);
    const bool has_a = key_int(call, GEMM_HAS_A, 0), has_b = key_int(call, GEMM_HAS_B, 0);
    if (!expect_inputs(call, 2u - has_a - has_b)) return failed_value();
    size_t next = 0;
    value *a = has_a ? read_matrix(call, GEMM_M, GEMM_K, flips_a) : call->inputs[next++];
    value *b = has_b ? read_matrix(call, GEMM_K, GEMM_N, flips_b) : call->inputs[next++];
    value *c = next < call->input_count ? call->inputs[next] : NULL, *bias = NULL;
    const bool has_c = key_int(call, GEMM_HAS_C, 0), swaps = has_a && !has_b;
    if (has_c) c = read_addend(call);

    const matmul_settings settings = {.transposed_weights = swaps ? !flips_a : flips_b};
    value *x = swaps ? gemm_operand(*call, b, !flips_b) : gemm_operand(*call, a, flips_a);
    value *weights = gemm_operand(*call, swaps ? a : b, false);
    if (is_constant(weights)) weights = emit_reshape(build, weights, 2, weights->shape + 1);
    if (has_c && c && is_constant(weights) && c->shape[swaps ? 2 : 1] == 1 &&
        (int64_t)c->count == weights->shape[!settings.transposed_weights]) {
        bias = emit_reshape(build, c, SHAPE((int64_t)c->count));
        bias = scale_and_shift(build, bias, key_float(call, GEMM_BETA, 1), 0);
        c = NULL;
    }
    value *y = emit(build, &matmul_operator, &settings, INPUTS(x, weights, bias));
    call->variant = swaps;
    call->may_be_vector = false;
    return defer(call, plan_gemm_result, INPUTS(y, c));
}

/* NumPy's rules, on the axes after the batch. */
static value *plan_matmul(layer_call *call) {
    builder *build = call->build;
    value *a = call->inputs[0], *b = call->inputs[1];
    const bool has_rows = a->rank > 2, has_columns = b->rank > 2;
    const int rank = MAX(MAX(a->rank, b->rank), 3);
    const matmul_settings settings = {.transposed_weights = key_int(call, 0, 0) || !has_columns};
    value *y = emit(build, &matmul_operator, &settings,
                    INPUTS(widen_outside(build, a, rank), widen_outside(build, b, rank)));
    lanner_tensor result = value_as_tensor(y, NULL);
    if (!has_rows) result.shape[rank - 2] = result.shape[rank - 1];
    return emit_reshape(build, y, MAX(rank - !has_rows - !has_columns, 2), result.shape);
}

static value *load_matmul(layer_call *call) {
    value *b = call->inputs[1];
    if (!is_constant(b) || b->rank != 3) return defer(call, plan_matmul, call->inputs, 2);
    const matmul_settings settings = {.transposed_weights = key_int(call, 0, 0)};
    return emit(call->build, &matmul_operator, &settings,
                INPUTS(call->inputs[0], emit_reshape(call->build, b, 2, b->shape + 1)));
}

/* One number is a 1-D blob. */
static value *plan_at_least_vector(layer_call *call) {
    value *y = widen_inside(call->build, call->inputs[0], 2);
    expect_blob_rank(call, y, 1, MAX_BLOB_RANK);
    return y;
}

/* The equation is a list of character codes. Each of its terms gains a letter for the batch. */
static value *load_einsum(layer_call *call) {
    const parameter *codes = key_list(call, 0);
    char *equation = BUILD_NEW(call->build, char, 2 * codes->count + sizeof "Z->Z"),
         *end = equation;
    if (!equation) return failed_value();
    *end++ = 'Z';
    for (size_t i = 0; i < codes->count; i++) {
        const int32_t code = codes->items[i];
        if ((code < 'a' || code > 'z') && code != ',' && code != '-' && code != '>')
            build_fail(call->build, LANNER_INVALID_MODEL, "an equation cannot hold character %d",
                       code);
        *end++ = (char)code;
        if (code == ',' || code == '>') *end++ = 'Z';
    }
    if (!strchr(equation, '>')) memcpy(end, "->Z", sizeof "->Z");
    value *y = emit_einsum(call->build, equation, call->inputs, call->input_count);
    return defer(call, plan_at_least_vector, INPUTS(y));
}

/* As in ncnn, an index outside the table takes the nearest row. */
static value *plan_embed(layer_call *call) {
    builder *build = call->build;
    value *words = as_integers(call, call->inputs[0]), *table = call->inputs[1];
    words = emit_slice_axis(build, flatten_blob(build, words), 1, 0, blob_size(words, 'w'));
    words = emit_binary(build, BINARY_MAX, words, scalar_constant(build, LANNER_INT32, 0));
    words = emit_binary(build, BINARY_MIN, words,
                        scalar_constant(build, LANNER_INT32, (double)table->shape[0] - 1));
    return emit_gather(build, table, 0, words);
}

static value *load_embed(layer_call *call) {
    const int64_t width = key_positive(call, 0, 0);
    const bool is_int8 = key_int(call, 18, 0);
    value *table = read_weights(call->weights, is_int8, SHAPE(key_quotient(call, 3, width), width));
    value *bias = key_int(call, 2, 0) ? read_bare(call->weights, SHAPE(width)) : NULL;
    if (is_int8) table = dequantized_weights(call, table, 1);
    value *y = defer(call, plan_embed, INPUTS(call->inputs[0], table));
    call->integer_input = call->inputs[0];
    call->may_be_vector = false;
    return bias ? emit_binary(call->build, BINARY_ADD, y, bias) : y;
}

const layer_type ncnn_dense_layers[] = {
    {"Einsum", 1, .load = load_einsum, .flattens = true},
    {"Embed", 1, .load = load_embed},
    {"Gemm", 0, .load = load_gemm, .int8_key = 18},
    {"InnerProduct", 1, .load = load_inner_product, .flattens = true},
    {"MatMul", 2, .load = load_matmul, .flattens = true},
    {0},
};
