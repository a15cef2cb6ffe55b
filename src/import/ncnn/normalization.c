/* ncnn's normalisations, and its scales and biases for each channel. */
#include "import/ncnn/layers.h"

#include "ops/reduce.h"

static value *read_vector(layer_call *call, int size_key) {
    return read_bare(call->weights, SHAPE(key_int(call, size_key, 0)));
}

static value *load_batch_norm(layer_call *call) {
    builder *build = call->build;
    value *slope = read_vector(call, 0), *mean = read_vector(call, 0);
    value *variance = read_vector(call, 0), *bias = read_vector(call, 0);
    variance = scale_and_shift(build, variance, 1, key_float(call, 1, 0));
    value *deviation = emit_unary(build, UNARY_SQRT, variance);
    /* ncnn does the same, so that a network of zero weights stays finite. */
    deviation = emit_where(build, emit_with_number(build, BINARY_EQUAL, deviation, 0),
                           scalar_constant(build, LANNER_FLOAT32, 0.0001), deviation);
    value *scale = emit_binary(build, BINARY_DIVIDE, slope, deviation);
    value *moved = emit_binary(build, BINARY_MULTIPLY, mean, scale);
    return emit_channel_affine(build, call->inputs[0], scale,
                               emit_binary(build, BINARY_SUBTRACT, bias, moved));
}

static value *plan_scale_by_blob(layer_call *call) {
    value *x = call->inputs[0];
    return emit_binary(call->build, BINARY_MULTIPLY, x, along_channels(call, call->inputs[1], x));
}

static value *load_scale(layer_call *call) {
    if (key_int(call, 0, 0) == UNSET) {
        expect_inputs(call, 2);
        return defer(call, plan_scale_by_blob, call->inputs, call->input_count);
    }
    value *scale = read_vector(call, 0);
    value *bias = key_int(call, 1, 0) ? read_vector(call, 0) : NULL;
    return emit_channel_affine(call->build, call->inputs[0], scale, bias);
}

/* Inputs: x, an optional scale and a bias. To Bias and InstanceNorm a blob of one or two axes is a
 * single channel, which takes the first of each. */
static value *plan_image_affine(layer_call *call) {
    value *x = call->inputs[0], *terms[] = {call->inputs[1], call->inputs[2]};
    for (int i = 0; i < 2 && x->rank < 4; i++)
        if (terms[i]) terms[i] = emit_slice_axis(call->build, terms[i], 0, 0, 1);
    return emit_channel_affine(call->build, x, terms[0], terms[1]);
}

static value *load_bias(layer_call *call) {
    return defer(call, plan_image_affine, INPUTS(call->inputs[0], NULL, read_vector(call, 0)));
}

/* Normalises the fewest inner axes that hold as many elements as key 0 says. */
static value *plan_layer_norm(layer_call *call) {
    const value *x = call->inputs[0];
    normalize_settings settings = {x->rank - 1, key_float(call, 1, 0.001f), call->variant};
    while (settings.first_axis > 2 &&
           shape_product(x->shape, settings.first_axis, x->rank) != key_int(call, 0, 0))
        settings.first_axis--;
    return emit(call->build, &normalize_operator, &settings, call->inputs, call->input_count);
}

/* The variant is whether it is RMSNorm. */
static value *load_layer_norm(layer_call *call) {
    const bool is_affine = key_int(call, 2, 1);
    value *scale = is_affine ? read_vector(call, 0) : NULL;
    value *bias = is_affine && !call->variant ? read_vector(call, 0) : NULL;
    return defer(call, plan_layer_norm, INPUTS(call->inputs[0], scale, bias));
}

/* The variant is whether it is GroupNorm, whose keys lie one above InstanceNorm's. */
static value *plan_group_norm(layer_call *call) {
    value *x = call->inputs[0];
    const int64_t groups = call->variant ? key_positive(call, 0, 1) : MAX(blob_size(x, 'c'), 1);
    value *y =
        emit_normalized_groups(call->build, x, groups, key_float(call, 1 + call->variant, 0.001f));
    return emit_reshape(call->build, y, x->rank, x->shape);
}

static value *load_group_norm(layer_call *call) {
    value *y = defer(call, plan_group_norm, call->inputs, 1);
    if (!key_int(call, 2 + call->variant, 1)) return y;
    value *scale = read_vector(call, call->variant), *bias = read_vector(call, call->variant);
    return call->variant ? emit_channel_affine(call->build, y, scale, bias)
                         : defer(call, plan_image_affine, INPUTS(y, scale, bias));
}

static value *squared(builder *build, value *x) {
    return emit_binary(build, BINARY_MULTIPLY, x, x);
}

static unsigned chosen_axes(const value *image, bool channels, bool space) {
    return (channels ? 2u : 0) | (space ? axes_from(2, image->rank) : 0);
}

static value *plan_l2_norm(layer_call *call) {
    enum { CAFFE, PYTORCH, TENSORFLOW };
    builder *build = call->build;
    const value *blob = call->inputs[0];
    value *x = widen_outside(build, call->inputs[0], 4), *scale = call->inputs[1];
    const unsigned axes = chosen_axes(x, key_int(call, 4, 1), key_int(call, 0, 0));
    if (!axes) return call->inputs[0];
    const int64_t style = key_between(call, 9, CAFFE, CAFFE, TENSORFLOW);
    const float epsilon = key_float(call, 2, 0.0001f);
    value *sum = emit_reduce(build, REDUCE_SUM, squared(build, x), axes, true);
    if (style != PYTORCH)
        sum = emit_with_number(build, style == CAFFE ? BINARY_ADD : BINARY_MAX, sum, epsilon);
    value *length = emit_unary(build, UNARY_SQRT, sum);
    if (style == PYTORCH) length = emit_with_number(build, BINARY_MAX, length, epsilon);
    if (key_int(call, 1, 0) || x->shape[1] == 1) scale = emit_slice_axis(build, scale, 0, 0, 1);
    value *y =
        emit_channel_affine(build, emit_binary(build, BINARY_DIVIDE, x, length), scale, NULL);
    return emit_reshape(build, y, blob->rank, blob->shape);
}

static value *load_l2_norm(layer_call *call) {
    return defer(call, plan_l2_norm, INPUTS(call->inputs[0], read_vector(call, 3)));
}

static value *plan_mean_variance(layer_call *call) {
    builder *build = call->build;
    value *x = widen_outside(build, call->inputs[0], 4);
    const unsigned axes = chosen_axes(x, key_int(call, 1, 0), true);
    if (key_int(call, 0, 0)) return emit_standardized(build, x, axes, key_float(call, 2, 0.0001f));
    return emit_binary(build, BINARY_SUBTRACT, x, emit_mean(build, x, axes));
}

/* An even window has its odd cell first, unlike the core operator's. */
static value *plan_local_response(layer_call *call) {
    builder *build = call->build;
    value *x = call->inputs[0];
    if (!expect_blob_rank(call, x, 3, 3)) return failed_value();
    const bool across_channels = key_between(call, 0, 0, 0, 1) == 0;
    const local_response_settings settings = {key_between(call, 1, 5, 1, MAX_WINDOW),
                                              key_float(call, 2, 1), key_float(call, 3, 0.75f),
                                              key_float(call, 4, 1)};
    if (across_channels && settings.size % 2)
        return emit(build, &local_response_operator, &settings, INPUTS(x));
    const int64_t height = settings.size, width = across_channels ? 1 : height;
    const pool_settings area = {.window = {.kernel = {height, width},
                                           .before = {height / 2, width / 2},
                                           .after = {(height - 1) / 2, (width - 1) / 2}},
                                .counts_padding = true};
    value *squares = squared(build, x);
    if (across_channels)
        squares = emit_reshape(build, squares, SHAPE(1, 1, x->shape[1], x->shape[2] * x->shape[3]));
    value *mean =
        emit_reshape(build, emit(build, &pool_operator, &area, INPUTS(squares)), 4, x->shape);
    value *base = scale_and_shift(build, mean, settings.alpha, settings.bias);
    return emit_binary(build, BINARY_MULTIPLY, x,
                       emit_with_number(build, BINARY_POWER, base, -settings.beta));
}

static value *plan_softmax(layer_call *call) {
    value *x = call->inputs[0];
    const int axis = key_axis(call, 0, x);
    return emit(call->build, &softmax_operator, &(softmax_settings){.axis = axis}, INPUTS(x));
}

static value *load_softmax(layer_call *call) {
    if (key_int(call, 0, 0)) expect_fixed_axes(call, 1);
    return defer(call, plan_softmax, call->inputs, 1);
}

const layer_type ncnn_normalization_layers[] = {
    {"BatchNorm", 1, .load = load_batch_norm},
    {"Bias", 1, .load = load_bias},
    {"GroupNorm", 1, .load = load_group_norm, .variant = true},
    {"InstanceNorm", 1, .load = load_group_norm},
    {"LayerNorm", 1, .load = load_layer_norm},
    {"LRN", 1, .plan = plan_local_response},
    {"MVN", 1, .plan = plan_mean_variance},
    {"Normalize", 1, .load = load_l2_norm},
    {"RMSNorm", 1, .load = load_layer_norm, .variant = true},
    {"Scale", 1, .load = load_scale},
    {"Softmax", 1, .load = load_softmax},
    {0},
};
