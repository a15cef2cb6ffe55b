/* Convolutions and matrix products on 8-bit integers: the one form that every quantised model's
 * layers take. */
#ifndef LANNER_OPS_QUANTIZED_LAYER_H
#define LANNER_OPS_QUANTIZED_LAYER_H

#include "ops/layer.h"
#include "ops/quantize.h"

/* Inputs, after a float layer's. The input is uint8, with one zero point and one optional scale,
 * which a run may supply. The weights are constant int8 or uint8; a product's are a matrix. Their
 * optional zero point and scale are constants too, and like the bias have an element for each
 * output channel. The residual is float32, or uint8 if it has a grid. */
enum {
    LAYER_INPUT_ZERO = LAYER_INPUT_COUNT,
    LAYER_INPUT_SCALE,
    LAYER_WEIGHT_ZERO,
    QUANTIZED_LAYER_INPUT_COUNT
};

/* The sum of (input - its zero) * (weight - its zero) is exact, modulo 2^32. With no scale, that is
 * the output, as int32. Otherwise these follow in turn:
 *
 *   y = sum * input scale * scale + bias
 *   y = Dequantize(Quantize(y)), where the model rounds before it adds or rescales
 *   y = clip(y + residual)
 *   y = Quantize(y), if the output has a grid */
typedef struct {
    union { /* with no epilogue */
        convolution_settings convolution;
        matmul_settings matmul;
    };
    grid rounded, restored, residual, output;
    float low, high;
} quantized_settings;

extern const operator_record quantized_convolution_operator, quantized_matmul_operator;

static inline bool is_quantized_layer(const node *self) {
    return self->op == &quantized_convolution_operator || self->op == &quantized_matmul_operator;
}

/* The axis of these weights that runs over output channels, for a convolution or a product of
 * either kind; -1 if no quantised layer could take them. */
int weight_channel_axis(const operator_record *op, const void *settings, const value *weights);
/* Whether a scale or zero point is absent, or a constant that varies at most along that axis. */
bool varies_by_channel(const value *numbers, const value *weights, int axis);

/* Emits the quantised form of convolution_operator or matmul_operator, whose `settings` these are;
 * the epilogue is ignored. The input may be int8, and its zero point absent. The weights' zero
 * point and scale must pass varies_by_channel(). */
value *emit_quantized_layer(builder *build, const operator_record *op, const void *settings,
                            value *const inputs[QUANTIZED_LAYER_INPUT_COUNT]);

/* The int32 product of two tensors of bytes, of which a run supplies the second. Its inputs are
 * those of a quantised layer, with no scale and one zero point for all the weights. */
extern const operator_record byte_product_operator;
/* From the two operands, and then their optional zero points, each of one element. */
value *emit_byte_product(builder *build, value *const inputs[4]);

/* A vector of `channels` from a constant that has so many elements, or one. */
value *for_each_channel(builder *build, value *numbers, int64_t channels);

#endif
