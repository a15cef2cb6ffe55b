/* Batch, layer, group and other normalisations. */
#include "import/onnx/operators.h"

static float epsilon_attribute(const onnx_call *call) {
    return float_attribute(call, "epsilon", 1e-5f);
}

static value *deviation(const onnx_call *call, value *variance, float epsilon) {
    return unary(call, UNARY_SQRT, with_number(call, BINARY_ADD, variance, epsilon));
}

/* The scale and the shift are worked out in float64, where they are constants at no cost. */
static value *normalise_channels(const onnx_call *call, value *mean, value *variance) {
    const lanner_type wide = LANNER_FLOAT64;
    value *scale = divide(call, cast(call, call->inputs[1], wide),
                          deviation(call, cast(call, variance, wide), epsilon_attribute(call)));
    value *shift = subtract(call, cast(call, call->inputs[2], wide),
                            multiply(call, cast(call, mean, wide), scale));
    if (scale->rank > 1) /* spatial=0, before opset 9 */
        return add(call, multiply(call, call->inputs[0], cast(call, scale, mean->type)),
                   cast(call, shift, mean->type));
    return emit_channel_affine(call->build, call->inputs[0], scale, shift);
}

static value *moving_average(const onnx_call *call, value *old, value *found) {
    const float momentum = float_attribute(call, "momentum", 0.9f);
    return add(call, scale_by(call, old, momentum),
               scale_by(call, cast(call, found, old->type), 1 - momentum));
}

static value *batch_norm(const onnx_call *call) {
    value *x = call->inputs[0], *mean = call->inputs[3], *variance = call->inputs[4];
    const bool trains =
        call->opset < 14 ? call->output_count > 1 : integer_attribute(call, "training_mode", 0);
    if ((trains || !has_shape(mean) || !has_shape(variance)) && deferred(call))
        return call->outputs[0];
    if (!trains) return normalise_channels(call, mean, variance);
    const unsigned axes = axes_from(0, x->rank) & ~2u;
    value *centre = emit_mean(call->build, x, axes);
    value *spread = flatten(call, emit_mean_square(call->build, subtract(call, x, centre), axes));
    centre = flatten(call, centre);
    give(call, 1, moving_average(call, mean, centre));
    give(call, 2, moving_average(call, variance, spread));
    give(call, 3, centre);
    give(call, 4, spread);
    return normalise_channels(call, centre, spread);
}

/* Whether a scale or bias has just the normalised axes, so that the core operator can apply it. */
static bool spans_axes(const value *factors, const value *x, int first_axis) {
    if (!factors) return true;
    const int skipped = x->rank - factors->rank;
    for (int axis = first_axis; axis < x->rank; axis++)
        if (x->shape[axis] != (axis < skipped ? 1 : factors->shape[axis - skipped])) return false;
    return skipped >= 0 && (int64_t)factors->count == shape_product(x->shape, first_axis, x->rank);
}

static value *layer_norm(const onnx_call *call, value *x, value *scale, value *bias,
                         normalize_settings settings) {
    if (scale)
        x = cast(call, x,
                 scale->type == LANNER_FLOAT32 && x->type != LANNER_FLOAT64 ? scale->type
                                                                            : x->type);
    scale = cast(call, scale, x->type), bias = cast(call, bias, x->type);
    if (spans_axes(scale, x, settings.first_axis) && spans_axes(bias, x, settings.first_axis))
        return emit(call->build, &normalize_operator, &settings, INPUTS(x, scale, bias));
    return add(call,
               multiply(call, emit(call->build, &normalize_operator, &settings, INPUTS(x)), scale),
               bias);
}

/* Gives the mean and the reciprocal of the deviation, if the node has those outputs. */
static void give_statistics(const onnx_call *call, value *x, normalize_settings settings,
                            size_t mean_output, size_t spread_output) {
    if (call->output_count <= MIN(mean_output, spread_output)) return;
    const unsigned axes = axes_from(settings.first_axis, x->rank);
    x = cast(call, x, LANNER_FLOAT32);
    value *mean = emit_mean(call->build, x, axes);
    value *variance =
        emit_mean_square(call->build, settings.uncentred ? x : subtract(call, x, mean), axes);
    give(call, mean_output, mean);
    give(call, spread_output,
         unary(call, UNARY_RECIPROCAL, deviation(call, variance, settings.epsilon)));
}

static value *layer_normalization(const onnx_call *call) {
    value *x = call->inputs[0], *scale = call->inputs[1];
    const normalize_settings settings = {axis_attribute(call, -1, x->rank), epsilon_attribute(call),
                                         call->op->variant};
    give_statistics(call, x, settings, 1, settings.uncentred ? 1 : 2);
    return cast(call, layer_norm(call, x, scale, operand(call, 2), settings),
                settings.uncentred ? scale->type : x->type);
}

/* Microsoft's. Inputs: x, skip, scale, the shift unless uncentred, and a bias for the sum. */
static value *skip_layer_normalization(const onnx_call *call) {
    const bool uncentred = call->op->variant;
    value *sum =
        add(call, add(call, call->inputs[0], operand(call, uncentred ? 3 : 4)), call->inputs[1]);
    const normalize_settings settings = {axis_within(call, -1, sum->rank),
                                         float_attribute(call, "epsilon", 1e-12f), uncentred};
    give_statistics(call, sum, settings, 1, 2);
    give(call, 3, sum);
    return layer_norm(call, sum, call->inputs[2], uncentred ? NULL : operand(call, 3), settings);
}

/* Microsoft's. Inputs: words, segments, the three tables, scale, shift, mask and positions. */
static value *embed_layer_normalization(const onnx_call *call) {
    value *words = call->inputs[0], *segments = operand(call, 1), *mask = operand(call, 7),
          *positions = operand(call, 8);
    if (!expect_rank(call, words, "the input ids", 2, 2) ||
        !expect_rank(call, mask, "the mask", 2, 2))
        return NULL;
    builder *build = call->build;
    value *sum = add(call, emit_gather(build, operand(call, 2), 0, words),
                     emit_gather(build, operand(call, 3), 0,
                                 positions ? positions : counting(call, 0, words->shape[1])));
    if (segments) sum = add(call, sum, emit_gather(build, operand(call, 4), 0, segments));
    give(call, 1,
         mask ? emit_reduce(build, REDUCE_SUM,
                            cast(call, with_number(call, BINARY_EQUAL, mask, 1), LANNER_INT32),
                            1 << 1, false)
              : filled(call, LANNER_INT32, 0, 1, words->shape));
    give(call, 2, sum);
    return layer_norm(call, sum, operand(call, 5), operand(call, 6),
                      (normalize_settings){2, float_attribute(call, "epsilon", 1e-12f)});
}

static value *instance_norm(const onnx_call *call) {
    value *x = call->inputs[0];
    if (!expect_rank(call, x, "the input", 3, MAX_RANK)) return NULL;
    x = emit(call->build, &normalize_operator, &(normalize_settings){2, epsilon_attribute(call)},
             INPUTS(x));
    return emit_channel_affine(call->build, x, call->inputs[1], call->inputs[2]);
}

/* Before opset 21 the scale and bias have an element for each group, and not each channel. */
static value *group_norm(const onnx_call *call) {
    value *x = call->inputs[0], *scale = call->inputs[1], *bias = call->inputs[2];
    const int64_t groups = required_integer(call, "num_groups");
    if (!expect_rank(call, x, "the input", 2, MAX_RANK)) return NULL;
    value *y = emit_normalized_groups(call->build, x, groups, epsilon_attribute(call));
    if (call->opset < 21 && (int64_t)scale->count == groups)
        return reshape_like(call, emit_channel_affine(call->build, y, scale, bias), x);
    return emit_channel_affine(call->build, reshape_like(call, y, x), scale, bias);
}

static value *mean_variance_norm(const onnx_call *call) {
    value *x = call->inputs[0];
    integer_list listed = list_attribute(call, "axes");
    static const int64_t all_but_channels[] = {0, 2, 3};
    if (!has_attribute(call, "axes")) listed = (integer_list){all_but_channels, 3};
    const unsigned axes = listed.count ? axis_mask(call, listed, x->rank) : axes_from(0, x->rank);
    return emit_standardized(call->build, x, axes, float_attribute(call, "epsilon", 1e-9f));
}

static value *lp_norm(const onnx_call *call) {
    value *x = call->inputs[0];
    const int64_t order = integer_attribute(call, "p", 2);
    if (!expect(call, order == 1 || order == 2, "expected p to be 1 or 2")) return NULL;
    value *norm = emit_reduce(call->build, REDUCE_SUM,
                              order == 1 ? unary(call, UNARY_ABS, x) : multiply(call, x, x),
                              1u << axis_attribute(call, -1, x->rank), true);
    if (order == 2) norm = unary(call, UNARY_SQRT, norm);
    return divide(call, x,
                  emit_where(call->build, with_number(call, BINARY_EQUAL, norm, 0),
                             number(call, x, 1), norm));
}

static value *local_response(const onnx_call *call) {
    const local_response_settings settings = {
        required_integer(call, "size"), float_attribute(call, "alpha", 1e-4f),
        float_attribute(call, "beta", 0.75f), float_attribute(call, "bias", 1)};
    return emit(call->build, &local_response_operator, &settings, INPUTS(call->inputs[0]));
}

const onnx_operator onnx_normalization_operators[] = {
    OPERATOR("BatchNormalization", batch_norm, 5, DIRECT),
    OPERATOR("GroupNormalization", group_norm, 3, WIDENS),
    OPERATOR("InstanceNormalization", instance_norm, 3, WIDENS),
    OPERATOR("LRN", local_response, 1, DIRECT),
    OPERATOR("LayerNormalization", layer_normalization, 2),
    OPERATOR("LpNormalization", lp_norm, 1, WIDENS),
    OPERATOR("MeanVarianceNormalization", mean_variance_norm, 1, WIDENS),
    OPERATOR("RMSNormalization", layer_normalization, 2, .variant = true),
    OPERATOR("SimplifiedLayerNormalization", layer_normalization, 2, .variant = true),
    OPERATOR("com.microsoft.EmbedLayerNormalization", embed_layer_normalization, 1),
    OPERATOR("com.microsoft.SkipLayerNormalization", skip_layer_normalization, 3),
    OPERATOR("com.microsoft.SkipSimplifiedLayerNormalization", skip_layer_normalization, 3,
             .variant = true),
    END_OF_TABLE,
};
