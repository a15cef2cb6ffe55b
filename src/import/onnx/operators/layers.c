/* Convolutions, matrix products and pooling. */
#include "import/onnx/operators.h"

#include <inttypes.h>
#include <math.h>

static convolution_settings convolution_attributes(const onnx_call *call) {
    return (convolution_settings){.window = window_attributes(call),
                                  .groups = integer_attribute(call, "group", 1)};
}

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
    if ((swaps_a || !is_constant(b)) && deferred(call)) return call->outputs[0];
    if (swaps_a) a = swap_last_axes(call, a);
    c = c && beta != 0 ? scaled(call, c, b->type, beta) : NULL;
    const bool is_bias =
        c && alpha == 1 && c->rank == 1 && b->rank == 2 && c->shape[0] == b->shape[!swaps_b];
    value *y =
        emit(call->build, &matmul_operator, &(matmul_settings){.transposed_weights = swaps_b},
             INPUTS(a, b, is_bias ? c : NULL));
    return is_bias ? y : add(call, scaled(call, y, b->type, alpha), c);
}

static value *pool(const onnx_call *call, value *x, bool is_max) {
    const pool_settings settings = {window_attributes(call), is_max,
                                    integer_attribute(call, "ceil_mode", 0) != 0,
                                    integer_attribute(call, "count_include_pad", 0) != 0};
    return emit(call->build, &pool_operator, &settings, INPUTS(x));
}

static value *average_pool(const onnx_call *call) { return pool(call, call->inputs[0], false); }

static value *max_pool(const onnx_call *call) { return pool(call, call->inputs[0], true); }

static value *global_pool(const onnx_call *call) {
    value *x = call->inputs[0];
    if (!expect_rank(call, x, "the input", 2, MAX_RANK)) return NULL;
    return emit_reduce(call->build, (reduce_function)call->op->variant, x, axes_from(2, x->rank),
                       true);
}

const onnx_operator onnx_layer_operators[] = {
    OPERATOR("AveragePool", average_pool, 1, DIRECT),
    OPERATOR("Conv", convolution, 2, DIRECT),
    OPERATOR("ConvTranspose", transposed_convolution, 2, DIRECT),
    OPERATOR("Gemm", gemm, 2, DIRECT),
    OPERATOR("GlobalAveragePool", global_pool, 1, .variant = REDUCE_MEAN),
    OPERATOR("GlobalMaxPool", global_pool, 1, .variant = REDUCE_MAX),
    OPERATOR("MatMul", matmul, 2, DIRECT),
    OPERATOR("MaxPool", max_pool, 1, DIRECT),
    OPERATOR("com.microsoft.FusedMatMul", gemm, 2, DIRECT),
    END_OF_TABLE,
};
