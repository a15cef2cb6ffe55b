/* The operators with weights: convolution, its transpose, and matrix products. */
#ifndef LANNER_OPS_LAYER_H
#define LANNER_OPS_LAYER_H

#include "ops/elementwise.h"
#include "ops/window.h"

/* Their inputs, of one type. The bias has one element for each output channel (a product's last
 * axis), and so has the scale, a constant that only the load-time pass sets. The residual has the
 * shape of the output. All but the first two are optional. */
enum { LAYER_INPUT, LAYER_WEIGHTS, LAYER_BIAS, LAYER_SCALE, LAYER_RESIDUAL, LAYER_INPUT_COUNT };

/* With y = sum * scale + bias, the output is activation(y + residual), or with `residual_last`,
 * activation(y) + residual. Every layer's settings start with this. */
typedef struct {
    unary_settings activation;
    bool residual_last;
} epilogue;

/* Weights are [outputs, inputs / groups, kernel...]. The transpose's are [inputs, outputs / groups,
 * kernel...]; its padding is cut from the output, and may be negative to lengthen it. Its SAME
 * rules give input * stride cells, and take `extra` into account. */
typedef struct {
    epilogue epilogue;
    window window;
    int64_t groups;
    int64_t extra[MAX_SPATIAL_RANK]; /* the transpose's output_padding */
} convolution_settings;

/* [..., M, K] x [..., K, N], with leading axes broadcast. As in NumPy, an operand may be a vector.
 */
typedef struct {
    epilogue epilogue;
    bool transposed_weights; /* the second operand is [..., N, K] */
} matmul_settings;

extern const operator_record convolution_operator, deconvolution_operator, matmul_operator;

/* N, for a product whose second operand has a shape; 1 if that is a vector. */
int64_t matmul_columns(const node *self);

static inline bool is_layer(const node *self) {
    return self->op == &convolution_operator || self->op == &deconvolution_operator ||
           self->op == &matmul_operator;
}

#endif
