/* ncnn's convolutions and deconvolutions, of every rank and grouping. */
#include "import/ncnn/quantized.h"

#include "ops/sample.h"

#include <inttypes.h>

/* A variant is the number of spatial axes, with these flags. */
enum { RANK_BITS = 3, GROUPED = 4, TRANSPOSED = 8 };

static int spatial_rank(const layer_call *call) { return call->variant & RANK_BITS; }

static int64_t group_count(const layer_call *call) {
    return call->variant & GROUPED ? key_positive(call, 7, 1) : 1;
}

/* The kernel's size comes from the weights, which may be a blob. */
static window convolution_window(const layer_call *call, const int64_t *kernel) {
    window_keys keys = CONVOLUTION_KEYS;
    keys.kernel = 0;
    window geometry = key_window(call, spatial_rank(call), keys);
    for (int i = 0; i < geometry.rank; i++) geometry.kernel[i] = clamp(kernel[i], 1, MAX_WINDOW);
    return geometry;
}

static bool is_pointwise(const layer_call *call) {
    const int64_t width = key_int(call, 1, 0);
    return call->variant == 2 && width == 1 && key_int(call, 11, width) == 1;
}

/* A blob with too few axes has one channel, but a pointwise layer takes a vector as channels. */
static value *plan_image(layer_call *call) {
    value *x = call->inputs[0];
    const int rank = spatial_rank(call);
    expect_blob_rank(call, x, 1, rank + 1);
    if (x->rank == 2 && is_pointwise(call)) return widen_inside(call->build, x, 4);
    return widen_outside(call->build, x, rank + 2);
}

/* Inputs: the result of a pointwise layer, and the blob that it came from. */
static value *plan_vector_again(layer_call *call) {
    value *y = call->inputs[0];
    return call->inputs[1]->rank == 2 ? flatten_blob(call->build, y) : y;
}

/* Inputs: the image, and the weights if they are a blob. */
static value *plan_filled_padding(layer_call *call) {
    window geometry = call->input_count > 1
                          ? convolution_window(call, call->inputs[1]->shape + 2)
                          : key_window(call, spatial_rank(call), CONVOLUTION_KEYS);
    return pad_for_window(call->build, call->inputs[0], &geometry, key_float(call, 18, 0));
}

static value *convolve(layer_call *call, value *weights, value *bias, blob_scales scales) {
    convolution_settings settings = {.epilogue.activation = fused_activation(call),
                                     .window = convolution_window(call, weights->shape + 2),
                                     .groups = group_count(call)};
    value *x = defer(call, plan_image, call->inputs, 1);
    if (key_float(call, 18, 0) != 0 || has_lopsided_depth(&settings.window)) {
        x = as_int8_blob(call, x, scales); /* an int8 layer's fill is one of its integers */
        x = defer(call, plan_filled_padding, (value *[]){x, weights}, call->weights ? 1 : 2);
        settings.window.rule = PADDING_EXPLICIT;
        for (int i = 0; i < MAX_SPATIAL_RANK; i++)
            settings.window.before[i] = settings.window.after[i] = 0;
    }
    x = quantized_input(call, x, scales);
    value *y = emit(call->build, &convolution_operator, &settings, INPUTS(x, weights, bias));
    y = quantized_output(call, y, scales);
    call->may_be_vector &= is_pointwise(call);
    return call->may_be_vector ? defer(call, plan_vector_again, INPUTS(y, call->inputs[0])) : y;
}

/* The size that a deconvolution asks for along an axis counted from the width; 0 for none. */
static int64_t asked_size(const layer_call *call, int axis) {
    const int key = spatial_rank(call) == 3 ? 25 : 20;
    return key_int(call, key + axis, key_int(call, key, 0));
}

static value *plan_cut_to_size(layer_call *call) {
    value *y = call->inputs[0];
    const bool odd_cell_first = key_int(call, 4, 0) == UNSET - 1;
    for (int i = 0, rank = y->rank; i < spatial_rank(call); i++) {
        const int64_t size = asked_size(call, i), excess = y->shape[rank - 1 - i] - size;
        y = emit_slice_axis(call->build, y, rank - 1 - i, (excess + odd_cell_first) / 2, size);
    }
    return y;
}

/* Without a size to cut to, ncnn takes padding of -233 or -234 as none. */
static value *deconvolve(layer_call *call, value *weights, value *bias) {
    convolution_settings settings = {.epilogue.activation = fused_activation(call),
                                     .window = convolution_window(call, weights->shape + 2),
                                     .groups = group_count(call)};
    window *geometry = &settings.window;
    geometry->rule = PADDING_EXPLICIT;
    bool cuts_to_size = true;
    for (int i = 0; i < geometry->rank; i++) {
        const int axis = geometry->rank - 1 - i;
        cuts_to_size &=
            !geometry->before[axis] && !geometry->after[axis] && asked_size(call, i) > 0;
        geometry->after[axis] -= key_between(call, 18 + i, key_int(call, 18, 0), 0, MAX_WINDOW);
    }
    value *x = defer(call, plan_image, call->inputs, 1);
    value *y = emit(call->build, &deconvolution_operator, &settings, INPUTS(x, weights, bias));
    call->may_be_vector = false;
    return cuts_to_size ? defer(call, plan_cut_to_size, INPUTS(y)) : y;
}

/* Weights from a blob are in the core operator's layout, for a deconvolution too. */
static value *plan_with_blob_weights(layer_call *call) {
    const bool has_bias = key_int(call, 5, 0);
    if (!expect_blob_size(call, "inputs", 2 + has_bias, (int64_t)call->input_count))
        return failed_value();
    value *blob = call->inputs[1], *bias = has_bias ? call->inputs[2] : NULL;
    expect_blob_rank(call, blob, spatial_rank(call) + 2, spatial_rank(call) + 2);
    value *weights = emit_reshape(call->build, blob, blob->rank - 1, blob->shape + 1);
    if (bias) bias = emit_reshape(call->build, bias, SHAPE((int64_t)bias->count));
    return call->variant & TRANSPOSED ? deconvolve(call, weights, bias)
                                      : convolve(call, weights, bias, (blob_scales){0});
}

/* From [outputs, inputs / groups, kernel...] to [inputs, outputs / groups, kernel...]. */
static value *swap_channel_axes(builder *build, value *weights, int64_t groups) {
    lanner_tensor swapped = value_as_tensor(weights, NULL);
    const int64_t outputs = weights->shape[0] / groups, inputs = weights->shape[1];
    const int64_t taps = shape_product(weights->shape, 2, weights->rank);
    swapped.shape[0] = inputs * groups;
    swapped.shape[1] = outputs;
    if (inputs > 1 && outputs > 1) {
        weights = emit_reshape(build, weights, SHAPE(groups, outputs, inputs, taps));
        weights = emit_transpose(build, weights, (int[MAX_RANK]){0, 2, 1, 3});
    }
    return emit_reshape(build, weights, swapped.rank, swapped.shape);
}

static int64_t int8_term(const layer_call *call) {
    return (call->variant & ~GROUPED) == 2 ? key_int(call, 8, 0) : 0;
}

static blob_scales read_int8_scales(layer_call *call, value **weights) {
    const int64_t term = int8_term(call), shared = term % 100 == 2 ? 1 : group_count(call);
    if (!term) return (blob_scales){0};
    return read_scales(call, weights, call->variant & GROUPED ? shared : (*weights)->shape[0],
                       term > 100);
}

static value *read_kernels(layer_call *call) {
    const window geometry = key_window(call, spatial_rank(call), CONVOLUTION_KEYS);
    const int64_t total = key_positive(call, 6, 0), groups = group_count(call);
    int64_t shape[MAX_RANK] = {key_positive(call, 0, 0)};
    size_t for_each_input = (size_t)shape[0];
    for (int i = 0; i < geometry.rank; i++) {
        shape[i + 2] = geometry.kernel[i];
        for_each_input = size_product(for_each_input, (size_t)geometry.kernel[i]);
    }
    shape[1] = (int64_t)((size_t)total / for_each_input);
    if ((size_t)total % for_each_input || shape[0] % groups)
        build_fail(call->build, LANNER_INVALID_MODEL,
                   "%" PRId64 " weights do not make %" PRId64 " kernels of %s in %" PRId64
                   " groups",
                   total, shape[0], format_shape(geometry.rank, geometry.kernel).text, groups);
    return read_weights(call->weights, int8_term(call), geometry.rank + 2, shape);
}

static value *read_bias(layer_call *call, const value *kernels) {
    return key_int(call, 5, 0) ? read_bare(call->weights, 1, kernels->shape) : NULL;
}

static value *load_convolution(layer_call *call) {
    const bool transposed = call->variant & TRANSPOSED;
    if (spatial_rank(call) < 3 && key_int(call, transposed ? 28 : 19, 0))
        return defer(call, plan_with_blob_weights, call->inputs, call->input_count);
    value *weights = read_kernels(call);
    value *bias = read_bias(call, weights);
    const blob_scales scales = read_int8_scales(call, &weights);
    if (!transposed) return convolve(call, weights, bias, scales);
    return deconvolve(call, swap_channel_axes(call->build, weights, group_count(call)), bias);
}

/* Inputs: the image, the weights, the offsets, the bias and the mask. */
static value *plan_deformable(layer_call *call) {
    value *const *in = call->inputs;
    const convolution_settings settings = {.window = key_window(call, 2, CONVOLUTION_KEYS),
                                           .groups = 1};
    value *y =
        emit_deformed_convolution(call->build, settings, 1, in[0], in[1], in[2], in[3], in[4]);
    return emit_activation(call->build, fused_activation(call), y);
}

static value *load_deformable(layer_call *call) {
    value *weights = read_kernels(call), *bias = read_bias(call, weights);
    value *mask = call->input_count > 2 ? call->inputs[2] : NULL;
    return defer(call, plan_deformable,
                 INPUTS(call->inputs[0], weights, call->inputs[1], bias, mask));
}

const layer_type ncnn_convolution_layers[] = {
    {"Convolution", 1, .load = load_convolution, .variant = 2},
    {"ConvolutionDepthWise", 1, .load = load_convolution, .variant = 2 | GROUPED},
    {"Convolution1D", 1, .load = load_convolution, .variant = 1},
    {"Convolution3D", 1, .load = load_convolution, .variant = 3},
    {"ConvolutionDepthWise1D", 1, .load = load_convolution, .variant = 1 | GROUPED},
    {"ConvolutionDepthWise3D", 1, .load = load_convolution, .variant = 3 | GROUPED},
    {"Deconvolution", 1, .load = load_convolution, .variant = 2 | TRANSPOSED},
    {"Deconvolution1D", 1, .load = load_convolution, .variant = 1 | TRANSPOSED},
    {"Deconvolution3D", 1, .load = load_convolution, .variant = 3 | TRANSPOSED},
    {"DeconvolutionDepthWise", 1, .load = load_convolution, .variant = 2 | TRANSPOSED | GROUPED},
    {"DeconvolutionDepthWise1D", 1, .load = load_convolution, .variant = 1 | TRANSPOSED | GROUPED},
    {"DeconvolutionDepthWise3D", 1, .load = load_convolution, .variant = 3 | TRANSPOSED | GROUPED},
    {"DeformableConv2D", 2, .load = load_deformable, .variant = 2},
    {0},
};
