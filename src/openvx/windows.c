/* The layers that slide a window, whose strides follow from the sizes of their outputs. */
#include "translation.h"

#include <inttypes.h>

/* Along one axis. The caller sets the first three. */
typedef struct {
    int64_t kernel, padding, dilation;
    int64_t stride, overhang; /* how far the last window reaches past the padding */
} sweep;

/* Sizes beyond any tensor's all act alike, so they need not overflow. */
static int64_t bounded(vx_size size) { return size < INT32_MAX ? (int64_t)size : INT32_MAX; }

/* Fits `positions` windows to `length` cells, by AMD's rule. */
static vx_status fit(const translation *step, sweep *axis, int64_t length, int64_t positions) {
    const int64_t extent = (axis->kernel - 1) * axis->dilation + 1, steps = positions - 1;
    const int64_t travel = length + 2 * axis->padding - extent;
    axis->stride = steps ? (travel + steps / 2) / steps : travel + 1;
    axis->overhang = steps * axis->stride - travel;
    if (axis->kernel > 0 && travel >= 0 && axis->overhang > -axis->stride &&
        axis->overhang < (axis->stride > extent ? axis->stride : extent))
        return VX_SUCCESS;
    return report(step->node, VX_ERROR_INVALID_DIMENSION,
                  "no stride puts %" PRId64 " windows of %" PRId64 " on %" PRId64
                  " cells padded by %" PRId64,
                  positions, extent, length, axis->padding);
}

static vx_status fit_both(const translation *step, sweep *y, sweep *x, const int64_t *cells,
                          const int64_t *positions) {
    TRY(fit(step, y, cells[H], positions[H]));
    return fit(step, x, cells[W], positions[W]);
}

static int64_t positive(int64_t x) { return x > 0 ? x : 0; }

enum { INPUT, WEIGHTS, BIASES, SETTINGS, OUTPUT, SLOPE, GROUPS };

static vx_status check_weights(const translation *step, int64_t groups) {
    const int64_t *weights = shape_at(step, WEIGHTS), channels = shape_at(step, INPUT)[C];
    if (groups < 1 || channels % groups || weights[N] % groups)
        return report(step->node, VX_ERROR_INVALID_DIMENSION,
                      "its channels do not divide into %" PRId64 " groups", groups);
    TRY(check_shape(step, WEIGHTS, SIZES(weights[N], channels / groups, weights[H], weights[W])));
    return check_count(step, BIASES, weights[N]);
}

static vx_status give_filtered(translation *step, const char *result) {
    const int64_t *output = shape_at(step, OUTPUT);
    return give(step, OUTPUT, result,
                SIZES(shape_at(step, INPUT)[N], shape_at(step, WEIGHTS)[N], output[H], output[W]));
}

static vx_status convolution(translation *step) {
    const vx_nn_convolution_params_t *given = &scalar_at(step, SETTINGS)->value.convolution;
    const int64_t *weights = shape_at(step, WEIGHTS);
    const int64_t groups = scalar_at(step, GROUPS) ? scalar_at(step, GROUPS)->value.number : 1;
    sweep y = {weights[H], bounded(given->padding_y), bounded(given->dilation_y) + 1};
    sweep x = {weights[W], bounded(given->padding_x), bounded(given->dilation_x) + 1};
    TRY(check_weights(step, groups));
    TRY(fit_both(step, &y, &x, shape_at(step, INPUT), shape_at(step, OUTPUT)));
    const char *result = apply(
        step, "Conv", NAMES(name_at(step, INPUT), name_at(step, WEIGHTS), vector_at(step, BIASES)),
        ATTRIBUTES(INTEGERS("group", groups), INTEGERS("strides", y.stride, x.stride),
                   INTEGERS("dilations", y.dilation, x.dilation),
                   INTEGERS("pads", y.padding, x.padding, y.padding + positive(y.overhang),
                            x.padding + positive(x.overhang))));
    if (scalar_at(step, SLOPE)) {
        const float slope = scalar_at(step, SLOPE)->value.real;
        if (!(slope >= 0 && slope <= 1))
            return report(step->node, VX_ERROR_INVALID_VALUE,
                          "expected a slope from 0 to 1, found %g", slope);
        result = slope ? apply(step, "LeakyRelu", NAMES(result), ATTRIBUTES(REAL("alpha", slope)))
                       : apply(step, "Relu", NAMES(result), NULL);
    }
    return give_filtered(step, result);
}

vx_node vxConvolutionLayer(vx_graph graph, vx_tensor input, vx_tensor weights, vx_tensor biases,
                           const vx_nn_convolution_params_t *parameters, vx_size size_of_parameters,
                           vx_tensor output) {
    static const layer kind = {"vxConvolutionLayer", "IWwCOfn", convolution};
    if (!parameters || size_of_parameters != sizeof *parameters)
        return failure(VX_ERROR_INVALID_PARAMETERS);
    return add_node(graph, &kind, ARGUMENTS(input, weights, biases, parameters, output));
}

static sweep dilated_by_zeros(int64_t kernel, vx_size padding, vx_size zeros) {
    return (sweep){kernel, bounded(padding), kernel > 2 ? bounded(zeros) / (kernel - 1) + 1 : 1};
}

/* A convolution from the output to the input, transposed. */
static vx_status deconvolution(translation *step) {
    const vx_nn_deconvolution_params_t *given = &scalar_at(step, SETTINGS)->value.deconvolution;
    const int64_t *weights = shape_at(step, WEIGHTS);
    sweep y = dilated_by_zeros(weights[H], given->padding_y, given->a_y);
    sweep x = dilated_by_zeros(weights[W], given->padding_x, given->a_x);
    TRY(check_weights(step, 1));
    TRY(fit_both(step, &y, &x, shape_at(step, OUTPUT), shape_at(step, INPUT)));
    const char *kernels = reshaped(step, name_at(step, WEIGHTS), 4,
                                   SIZES(weights[C], weights[N], weights[H], weights[W]));
    return give_filtered(
        step,
        apply(step, "ConvTranspose", NAMES(name_at(step, INPUT), kernels, vector_at(step, BIASES)),
              ATTRIBUTES(INTEGERS("strides", y.stride, x.stride),
                         INTEGERS("dilations", y.dilation, x.dilation),
                         INTEGERS("output_padding", positive(-y.overhang), positive(-x.overhang)),
                         INTEGERS("pads", y.padding, x.padding, y.padding + positive(y.overhang),
                                  x.padding + positive(x.overhang)))));
}

vx_node vxDeconvolutionLayer(vx_graph graph, vx_tensor input, vx_tensor weights, vx_tensor biases,
                             const vx_nn_deconvolution_params_t *parameters,
                             vx_size size_of_parameters, vx_tensor output) {
    static const layer kind = {"vxDeconvolutionLayer", "IWwDO", deconvolution};
    if (!parameters || size_of_parameters != sizeof *parameters)
        return failure(VX_ERROR_INVALID_PARAMETERS);
    return add_node(graph, &kind, ARGUMENTS(input, weights, biases, parameters, output));
}

enum { POOL_TYPE = 1, SIZE_X, SIZE_Y, PADDING_X, PADDING_Y, POOLED = 7, SKIPS_PADDING, RECTIFIES };

static vx_status read_switch(const translation *step, size_t index, bool *on) {
    const vx_enum number = scalar_at(step, index) ? scalar_at(step, index)->value.number : 0;
    *on = number == 1;
    if (number == 0 || number == 1) return VX_SUCCESS;
    return report(step->node, VX_ERROR_INVALID_VALUE,
                  "expected parameter %zu to be 0 or 1, found %d", index, number);
}

static sweep pool_sweep(const translation *step, size_t size, size_t padding) {
    return (sweep){bounded(scalar_at(step, size)->value.size),
                   bounded(scalar_at(step, padding)->value.size), 1};
}

/* Rounding up gives one more window along an axis, if that starts before the input ends. */
static bool can_round_up(const sweep *axis) {
    return axis->overhang <= 0 ||
           (axis->overhang < axis->stride && axis->overhang + axis->padding < axis->kernel);
}

static vx_status pooling(translation *step) {
    const vx_enum type = scalar_at(step, POOL_TYPE)->value.number;
    if (type != VX_NN_POOLING_MAX && type != VX_NN_POOLING_AVG)
        return report(step->node, VX_ERROR_INVALID_VALUE, "there is no pooling type %#x", type);
    bool skips_padding, rectifies;
    TRY(read_switch(step, SKIPS_PADDING, &skips_padding));
    TRY(read_switch(step, RECTIFIES, &rectifies));
    const int64_t *input = shape_at(step, INPUT), *output = shape_at(step, POOLED);
    sweep y = pool_sweep(step, SIZE_Y, PADDING_Y), x = pool_sweep(step, SIZE_X, PADDING_X);
    TRY(fit_both(step, &y, &x, input, output));
    if (!can_round_up(&y) || !can_round_up(&x))
        return report(step->node, VX_ERROR_INVALID_DIMENSION, "its output is too large");
    const bool rounds_up = y.overhang > 0 || x.overhang > 0, is_max = type == VX_NN_POOLING_MAX;
    const char *result =
        apply(step, is_max ? "MaxPool" : "AveragePool", NAMES(name_at(step, INPUT)),
              ATTRIBUTES(INTEGERS("kernel_shape", y.kernel, x.kernel),
                         INTEGERS("strides", y.stride, x.stride),
                         INTEGERS("pads", y.padding, x.padding, y.padding, x.padding),
                         INTEGERS("ceil_mode", rounds_up),
                         INTEGERS(is_max ? NULL : "count_include_pad", !skips_padding)));
    if (rounds_up) /* perhaps along one axis only */
        result = apply(
            step, "Slice",
            NAMES(result, integer_list(step, 4, SIZES(0, 0, 0, 0)), integer_list(step, 4, output)),
            NULL);
    if (rectifies) result = apply(step, "Relu", NAMES(result), NULL);
    return give(step, POOLED, result, SIZES(input[N], input[C], output[H], output[W]));
}

vx_node vxPoolingLayer(vx_graph graph, vx_tensor input, vx_enum pooling_type, vx_size size_x,
                       vx_size size_y, vx_size padding_x, vx_size padding_y, vx_enum rounding,
                       vx_tensor output) {
    static const layer kind = {"vxPoolingLayer", "IESSSSEOen", pooling};
    return add_node(graph, &kind,
                    ARGUMENTS(input, &pooling_type, &size_x, &size_y, &padding_x, &padding_y,
                              &rounding, output));
}

static vx_status normalization(translation *step) {
    const vx_enum type = scalar_at(step, 1)->value.number;
    const int64_t size = bounded(scalar_at(step, 2)->value.size), before = (size - 1) / 2;
    const float alpha = scalar_at(step, 3)->value.real, beta = scalar_at(step, 4)->value.real;
    const float bias = scalar_at(step, 6) ? scalar_at(step, 6)->value.real : 1;
    const char *x = name_at(step, 0);
    if (type == VX_NN_NORMALIZATION_ACROSS_MAPS)
        return give(step, 5,
                    apply(step, "LRN", NAMES(x),
                          ATTRIBUTES(INTEGERS("size", size), REAL("alpha", alpha),
                                     REAL("beta", beta), REAL("bias", bias))),
                    shape_at(step, 0));
    if (type != VX_NN_NORMALIZATION_SAME_MAP)
        return report(step->node, VX_ERROR_INVALID_VALUE, "there is no normalization %#x", type);
    const char *energy =
        apply(step, "AveragePool", NAMES(apply(step, "Mul", NAMES(x, x), NULL)),
              ATTRIBUTES(INTEGERS("kernel_shape", size, size), INTEGERS("count_include_pad", 1),
                         INTEGERS("pads", before, before, size / 2, size / 2)));
    const char *factor =
        apply(step, "Pow", NAMES(affine(step, energy, alpha, bias), number(step, -beta)), NULL);
    return give(step, 5, apply(step, "Mul", NAMES(x, factor), NULL), shape_at(step, 0));
}

vx_node vxNormalizationLayer(vx_graph graph, vx_tensor input, vx_enum type, vx_size size,
                             vx_float32 alpha, vx_float32 beta, vx_tensor output) {
    static const layer kind = {"vxNormalizationLayer", "IESFFOf", normalization};
    return add_node(graph, &kind, ARGUMENTS(input, &type, &size, &alpha, &beta, output));
}
