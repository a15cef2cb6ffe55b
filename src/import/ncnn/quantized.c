/* The scales of ncnn's int8 layers, and Quantize, Dequantize and Requantize. */
#include "import/ncnn/quantized.h"

#include "ops/quantize.h"

/* A scale of zero stands for weights of zero. */
static value *reciprocals(builder *build, value *scales) {
    const float *given = constant_data(build, scales);
    float *inverted;
    value *result =
        new_constant(build, LANNER_FLOAT32, scales->rank, scales->shape, (void **)&inverted);
    for (size_t i = 0; inverted && i < scales->count; i++)
        inverted[i] = given[i] == 0 ? 0 : 1 / given[i];
    return result;
}

static value *read_scalar_scale(layer_call *call) {
    return emit_reshape(call->build, read_bare(call->weights, SHAPE(1)), 0, (int64_t[]){0});
}

value *dequantized_weights(layer_call *call, value *weights, int64_t count) {
    builder *build = call->build;
    value *scales = read_bare(call->weights, SHAPE(count, 1));
    if (!build_ok(build)) return failed_value();
    scales = emit_expand(build, scales, SHAPE(count, weights->shape[0] / count));
    int64_t shape[MAX_RANK];
    for (int axis = 0; axis < weights->rank; axis++) shape[axis] = axis ? 1 : weights->shape[0];
    scales = emit_reshape(build, scales, weights->rank, shape);
    if (weights->type != LANNER_INT8)
        weights = emit_quantize(build, (quantize_settings){LANNER_INT8, MULTIPLY_AWAY, -127, 127},
                                weights, scales, NULL);
    return emit_dequantize(build, weights, reciprocals(build, scales), NULL);
}

blob_scales read_scales(layer_call *call, value **weights, int64_t count, bool has_output_scale) {
    *weights = dequantized_weights(call, *weights, count);
    value *input = read_scalar_scale(call);
    return (blob_scales){input, has_output_scale ? read_scalar_scale(call) : NULL};
}

/* round(x * scale) * step */
static value *rounded(builder *build, value *x, value *scale, value *step) {
    value *zero = scalar_constant(build, LANNER_UINT8, 128);
    value *q = emit_quantize(build, (quantize_settings){LANNER_UINT8, MULTIPLY_AWAY, 1, 255}, x,
                             scale, zero);
    return emit_dequantize(build, q, step, zero);
}

static value *one(builder *build) { return scalar_constant(build, LANNER_FLOAT32, 1); }

value *quantized_input(layer_call *call, value *x, blob_scales scales) {
    builder *build = call->build;
    if (scales.input)
        x = rounded(build, x, call->holds_int8 ? one(build) : scales.input,
                    reciprocals(build, scales.input));
    call->holds_int8 = scales.output != NULL;
    return x;
}

value *quantized_output(const layer_call *call, value *y, blob_scales scales) {
    return scales.output ? rounded(call->build, y, scales.output, one(call->build)) : y;
}

value *as_int8_blob(layer_call *call, value *x, blob_scales scales) {
    if (!scales.input || call->holds_int8) return x;
    call->holds_int8 = true;
    return rounded(call->build, x, scales.input, one(call->build));
}

static value *read_numbers(layer_call *call, int key, int64_t absent) {
    const int64_t count = key_between(call, key, absent, absent, INT32_MAX);
    return count ? read_bare(call->weights, SHAPE(count)) : NULL;
}

static value *plan_quantize(layer_call *call) {
    value *x = call->inputs[0];
    return rounded(call->build, x, along_channels(call, call->inputs[1], x), one(call->build));
}

static value *load_quantize(layer_call *call) {
    call->holds_int8 = true;
    return defer(call, plan_quantize, INPUTS(call->inputs[0], read_numbers(call, 0, 1)));
}

/* Inputs: int32 sums, scales and an optional bias. */
static value *plan_dequantize(layer_call *call) {
    value *x = emit_cast(call->build, as_integers(call, call->inputs[0]), LANNER_FLOAT32);
    return emit_channel_affine(call->build, x, call->inputs[1], call->inputs[2]);
}

static value *scale_sums(layer_call *call, value *scales, int bias_key) {
    call->integer_input = call->inputs[0];
    return defer(call, plan_dequantize,
                 INPUTS(call->inputs[0], scales, read_numbers(call, bias_key, 0)));
}

static value *load_dequantize(layer_call *call) {
    call->holds_int8 = false;
    return scale_sums(call, read_numbers(call, 0, 1), 1);
}

static value *load_requantize(layer_call *call) {
    value *input_scales = read_numbers(call, 0, 1), *output_scales = read_numbers(call, 1, 1);
    value *y =
        emit_activation(call->build, activation_at(call, 3), scale_sums(call, input_scales, 2));
    call->holds_int8 = true;
    return defer(call, plan_quantize, INPUTS(y, output_scales));
}

const layer_type ncnn_quantized_layers[] = {
    {"Dequantize", 1, .load = load_dequantize},
    {"Quantize", 1, .load = load_quantize},
    {"Requantize", 1, .load = load_requantize},
    {0},
};
