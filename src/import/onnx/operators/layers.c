/* Convolutions, matrix products and pooling. */
#include "import/onnx/operators.h"
#include "ops/columns.h"
#include "ops/determinant.h"
#include "ops/einsum.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

static value *emit_layer(const onnx_call *call, const operator_record *op, const void *settings) {
    return emit(call->build, op, settings,
                INPUTS(call->inputs[0], call->inputs[1], operand(call, 2)));
}

static value *convolution(const onnx_call *call) {
    const convolution_settings settings = convolution_attributes(call);
    return emit_layer(call, &convolution_operator, &settings);
}

/* Sets the padding that gives the stated output. The odd cell goes first, but for SAME_UPPER. */
static void pad_to_output(const onnx_call *call, convolution_settings *settings,
                          integer_list sizes) {
    const value *x = call->inputs[0], *weights = call->inputs[1];
    if (!expect_rank(call, x, "the input", 3, 5) ||
        !expect_rank(call, weights, "the weights", x->rank, x->rank))
        return;
    window *frame = &settings->window;
    const size_t rank = (size_t)x->rank - 2;
    if (!expect(call, sizes.count == rank || sizes.count == rank + 2,
                "expected an output_shape of %zu sizes, found %zu", rank, sizes.count))
        return;
    for (size_t i = 0; i < rank; i++) {
        const int64_t size = sizes.items[sizes.count - rank + i];
        const double total = (double)frame->stride[i] * (double)(x->shape[i + 2] - 1) +
                             (double)frame->dilation[i] * (double)(weights->shape[i + 2] - 1) + 1 +
                             (double)settings->extra[i] - (double)size;
        if (!expect(call, fabs(total) <= (double)MAX_WINDOW,
                    "cannot make an output of size %" PRId64, size))
            return;
        const int64_t cut = MAX((int64_t)total, 0);
        frame->before[i] = frame->rule == PADDING_SAME_UPPER ? cut / 2 : cut - cut / 2;
        frame->after[i] = (int64_t)total - frame->before[i];
    }
    frame->rule = PADDING_EXPLICIT;
}

static value *transposed_convolution(const onnx_call *call) {
    convolution_settings settings = convolution_attributes(call);
    const integer_list extra = list_attribute(call, "output_padding");
    const integer_list sizes = list_attribute(call, "output_shape");
    for (size_t i = 0; i < MAX_SPATIAL_RANK; i++) settings.extra[i] = item_or(extra, i, 0);
    if (sizes.count && deferred(call)) return call->outputs[0];
    if (sizes.count) pad_to_output(call, &settings, sizes);
    return emit_layer(call, &deconvolution_operator, &settings);
}

static value *matmul(const onnx_call *call) {
    return matrix_product(call, call->inputs[0], call->inputs[1], false);
}

static value *swap_last_axes(const onnx_call *call, value *x) {
    return x->rank < 2 ? x : move_axis(call, x, x->rank - 1, x->rank - 2);
}

/* Integers are scaled as real numbers. */
static value *scaled(const onnx_call *call, value *x, lanner_type type, float factor) {
    if (factor == 1) return x;
    const lanner_type wide = type_is_float(type) ? type : LANNER_FLOAT64;
    value *product = multiply(call, wide == type ? x : cast(call, x, wide),
                              scalar_constant(call->build, wide, factor));
    return wide == type ? product : cast(call, product, type);
}

/* Also Microsoft's FusedMatMul, which has no C and takes batches. */
static value *gemm(const onnx_call *call) {
    value *a = call->inputs[0], *b = call->inputs[1], *c = operand(call, 2);
    const float alpha = float_attribute(call, "alpha", 1), beta = float_attribute(call, "beta", 1);
    const bool swaps_a = integer_attribute(call, "transA", 0),
               swaps_b = integer_attribute(call, "transB", 0);
    if (integer_attribute(call, "transBatchA", 0) || integer_attribute(call, "transBatchB", 0))
        return unsupported(call, "transposing a batch");
    if ((swaps_a || !has_shape(b)) && deferred(call)) return call->outputs[0];
    if (swaps_a) a = swap_last_axes(call, a);
    c = c && beta != 0 ? scaled(call, c, b->type, beta) : NULL;
    const bool is_bias =
        c && alpha == 1 && c->rank == 1 && b->rank == 2 && c->shape[0] == b->shape[!swaps_b];
    value *y =
        emit(call->build, &matmul_operator, &(matmul_settings){.transposed_weights = swaps_b},
             INPUTS(a, b, is_bias ? c : NULL));
    return is_bias ? y : add(call, scaled(call, y, b->type, alpha), c);
}

/* FusedConv lists its activation's parameters, and FusedGemm names them. */
static value *fused_activation(const onnx_call *call, value *x) {
    const char *name = text_attribute(call, "activation", "");
    const lanner_attribute *listed = find_attribute(call->attributes, "activation_params");
    const size_t count = listed && listed->floats ? listed->count : 0;
    unary_settings settings = {0};
    const int parameters = *name ? named_activation(call, name, strlen(name), &settings) : 0;
    if (parameters > 0)
        settings.alpha = count > 0 ? listed->floats[0]
                                   : float_attribute(call, "activation_alpha", settings.alpha);
    if (parameters > 1)
        settings.beta =
            count > 1 ? listed->floats[1] : float_attribute(call, "activation_beta", settings.beta);
    return emit_activation(call->build, settings, x);
}

static value *fused_convolution(const onnx_call *call) {
    return fused_activation(call, add(call, convolution(call), operand(call, 3)));
}

static value *fused_gemm(const onnx_call *call) {
    static const onnx_operator plain = OPERATOR("Gemm", gemm, 2, DIRECT);
    return fused_activation(call, emit_stage(call, &plain, call->inputs, call->input_count));
}

static value *einsum(const onnx_call *call) {
    return emit_einsum(call->build, text_attribute(call, "equation", "?"), call->inputs,
                       call->input_count);
}

static value *determinant(const onnx_call *call) {
    return emit(call->build, &determinant_operator, NULL, call->inputs, 1);
}

/* Each row is multiplied by the weights of the groups that its indices name. */
static value *grouped_matmul(const onnx_call *call) {
    value *x = call->inputs[0], *indices = call->inputs[2], *bias = operand(call, 3);
    if (!expect_rank(call, x, "the input", 2, 2) ||
        !expect_rank(call, call->inputs[1], "the weights", 3, 3) ||
        !expect_rank(call, indices, "the indices", 2, 2))
        return NULL;
    const bool transposed = integer_attribute(call, "transB", 0);
    const int64_t groups = call->inputs[1]->shape[0],
                  columns = call->inputs[1]->shape[transposed ? 1 : 2];
    /* Few rows fetch their weights. Many take the product with every group, and choose from that.
     */
    value *y;
    if ((int64_t)indices->count <= groups) {
        y = matrix_product(call, reshape(call, x, SHAPE(x->shape[0], 1, 1, x->shape[1])),
                           emit_gather(call->build, call->inputs[1], 0, indices), transposed);
    } else {
        value *rows =
            add(call, scale_by(call, cast(call, indices, LANNER_INT64), (double)x->shape[0]),
                along_axis(call, counting(call, 0, x->shape[0]), 0, 2));
        y = matrix_product(call, x, call->inputs[1], transposed);
        y = emit_gather(call->build, reshape(call, y, SHAPE(times(groups, x->shape[0]), columns)),
                        0, rows);
    }
    y = reshape(call, y, SHAPE(indices->shape[0], indices->shape[1], columns));
    return bias ? add(call, y, emit_gather(call->build, bias, 0, indices)) : y;
}

static value *causal_convolution(const onnx_call *call) {
    value *x = call->inputs[0], *weights = call->inputs[1], *past = operand(call, 3);
    if (!expect_rank(call, x, "the input", 3, 3) ||
        !expect_rank(call, weights, "the weights", 3, 3))
        return NULL;
    const int64_t dilation = integer_attribute(call, "dilation", 1),
                  history = times(weights->shape[2] - 1, dilation);
    expect(call, !past || (past->rank == 3 && past->shape[2] == history),
           "expected a state of %" PRId64 " samples", history);
    value *joined = past ? emit_concat(call->build, 2, INPUTS(past, x))
                         : pad_axis(call, x, 2, history, 0, NULL);
    give(call, 1, emit_slice_axis(call->build, joined, 2, x->shape[2], history));
    if (!x->count) return x;
    const convolution_settings settings = {.window.dilation = {dilation}, .groups = x->shape[1]};
    value *y = emit(call->build, &convolution_operator, &settings,
                    INPUTS(joined, weights, operand(call, 2)));
    return choice_attribute(call, "activation", "none|silu|swish") ? unary(call, UNARY_SWISH, y)
                                                                   : y;
}

static pool_settings pool_attributes(const onnx_call *call, bool is_max) {
    return (pool_settings){window_attributes(call), is_max,
                           integer_attribute(call, "ceil_mode", 0) != 0,
                           integer_attribute(call, "count_include_pad", 0) != 0};
}

static value *pool(const onnx_call *call) {
    const pool_index_settings settings = {pool_attributes(call, call->op->variant),
                                          integer_attribute(call, "storage_order", 0) != 0};
    if (settings.pool.is_max && call->output_count > 1)
        give(call, 1, emit(call->build, &pool_index_operator, &settings, call->inputs, 1));
    return emit(call->build, &pool_operator, &settings.pool, call->inputs, 1);
}

/* Also GlobalLpPool. The sum is an average over windows that are padded so that none overhangs. */
static value *lp_pool(const onnx_call *call) {
    const double order = float_attribute(call, "p", 2);
    value *x = with_number(call, BINARY_POWER, unary(call, UNARY_ABS, call->inputs[0]), order);
    if (!expect_rank(call, x, "the input", 2, MAX_RANK)) return NULL;
    if (call->op->variant)
        return with_number(call, BINARY_POWER,
                           emit_reduce(call->build, REDUCE_SUM, x, axes_from(2, x->rank), true),
                           1 / order);
    pool_settings settings = pool_attributes(call, false);
    window *frame = &settings.window;
    const value *plain = emit(call->build, &pool_operator, &settings, INPUTS(x));
    double cells = 1;
    for (int axis = 0; axis < frame->rank && build_ok(call->build); axis++) {
        const int64_t reach =
            (plain->shape[axis + 2] - 1) * frame->stride[axis] + window_extent(frame, axis);
        frame->after[axis] = MAX(reach - frame->before[axis] - x->shape[axis + 2], 0);
        cells *= (double)frame->kernel[axis];
    }
    settings.counts_padding = true, settings.rounds_up = false;
    return with_number(
        call, BINARY_POWER,
        scale_by(call, emit(call->build, &pool_operator, &settings, INPUTS(x)), cells), 1 / order);
}

static value *global_pool(const onnx_call *call) {
    value *x = call->inputs[0];
    if (!expect_rank(call, x, "the input", 2, MAX_RANK)) return NULL;
    return emit_reduce(call->build, (reduce_function)call->op->variant, x, axes_from(2, x->rank),
                       true);
}

const onnx_operator onnx_layer_operators[] = {
    OPERATOR("AveragePool", pool, 1, DIRECT),
    OPERATOR("CausalConvWithState", causal_convolution, 2, WIDENS),
    OPERATOR("Conv", convolution, 2, DIRECT),
    OPERATOR("ConvTranspose", transposed_convolution, 2, DIRECT),
    OPERATOR("Det", determinant, 1, DIRECT),
    OPERATOR("Einsum", einsum, 1, DIRECT, VARIADIC),
    OPERATOR("Gemm", gemm, 2, DIRECT),
    OPERATOR("GlobalAveragePool", global_pool, 1, .variant = REDUCE_MEAN),
    OPERATOR("GlobalLpPool", lp_pool, 1, WIDENS, .variant = true),
    OPERATOR("GlobalMaxPool", global_pool, 1, .variant = REDUCE_MAX),
    OPERATOR("GroupedMatMul", grouped_matmul, 3, WIDENS),
    OPERATOR("LpPool", lp_pool, 1, WIDENS),
    OPERATOR("MatMul", matmul, 2, DIRECT),
    OPERATOR("MaxPool", pool, 1, DIRECT, .variant = true),
    OPERATOR("com.microsoft.FusedConv", fused_convolution, 2, DIRECT),
    OPERATOR("com.microsoft.FusedGemm", fused_gemm, 2, DIRECT),
    OPERATOR("com.microsoft.FusedMatMul", gemm, 2, DIRECT),
    END_OF_TABLE,
};
