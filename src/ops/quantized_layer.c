/* The records of quantised layers. Each leaves its shapes and its sums to the plain layer, on
 * int32.
 */
#include "ops/quantized_layer.h"

#include "ops/checks.h"
#include "ops/elements.h"
#include "ops/movement.h"

#include <math.h>
#include <string.h>

/* A scale that is repeated for more channels would not fold into a constant. */
#define MOST_CHANNELS (1 << 20)

static int find_channel_axis(const operator_record *op, const void *settings,
                             const value *weights) {
    if (!has_shape(weights) || !weights->count) return -1;
    if (op == &matmul_operator || op == &quantized_matmul_operator)
        return weights->rank == 2 ? !((const matmul_settings *)settings)->transposed_weights : -1;
    if (op != &convolution_operator && op != &quantized_convolution_operator) return -1;
    const int64_t groups = ((const convolution_settings *)settings)->groups;
    return weights->rank > 2 && groups > 0 && weights->shape[0] % groups == 0 ? 0 : -1;
}

int weight_channel_axis(const operator_record *op, const void *settings, const value *weights) {
    const int axis = find_channel_axis(op, settings, weights);
    return axis >= 0 && weights->shape[axis] <= MOST_CHANNELS ? axis : -1;
}

bool varies_by_channel(const value *numbers, const value *weights, int axis) {
    if (!numbers) return true;
    const int own_axis = axis - (weights->rank - numbers->rank);
    return numbers->data &&
           (numbers->count == 1 || (own_axis >= 0 && own_axis < numbers->rank &&
                                    numbers->shape[own_axis] == weights->shape[axis] &&
                                    (int64_t)numbers->count == weights->shape[axis]));
}

value *for_each_channel(builder *build, value *numbers, int64_t channels) {
    if (!numbers) return NULL;
    return emit_expand(build, emit_reshape(build, numbers, SHAPE((int64_t)numbers->count)), 1,
                       &channels);
}

/* A node of the plain operator over int32 tensors of the same shapes. */
typedef struct {
    node layer;
    value input, weights, output;
    value *inputs[LAYER_INPUT_COUNT], *outputs[1];
} plain_twin;

static node *make_twin(const node *self, plain_twin *twin) {
    *twin = (plain_twin){*self,
                         *self->inputs[LAYER_INPUT],
                         *self->inputs[LAYER_WEIGHTS],
                         *self->outputs[0],
                         {&twin->input, &twin->weights},
                         {&twin->output}};
    twin->input.type = twin->weights.type = twin->output.type = LANNER_INT32;
    twin->layer.op =
        self->op == &quantized_convolution_operator ? &convolution_operator : &matmul_operator;
    twin->layer.inputs = twin->inputs;
    twin->layer.input_count = LAYER_INPUT_COUNT;
    twin->layer.outputs = twin->outputs;
    return &twin->layer;
}

static int channel_axis(const node *self) {
    return weight_channel_axis(self->op, self->settings, self->inputs[LAYER_WEIGHTS]);
}

static lanner_status layer_shape(node *self, lanner_error *error) {
    plain_twin twin;
    node *plain = make_twin(self, &twin);
    TRY(plain->op->shape(plain, error));
    value *const *inputs = self->inputs;
    const value *weights = inputs[LAYER_WEIGHTS];
    TRY(expect_type(self, inputs[LAYER_BIAS], "the bias", LANNER_FLOAT32, error));
    if (inputs[LAYER_BIAS])
        TRY(expect_elements(self, inputs[LAYER_BIAS], "the bias",
                            weights->shape[channel_axis(self)], error));
    TRY(expect_type(self, inputs[LAYER_WEIGHT_ZERO], "the weights' zero point", weights->type,
                    error));
    TRY(expect_elements(self, inputs[LAYER_INPUT_ZERO], "the input's zero point", 1, error));
    const bool narrows = has_grid(&((const quantized_settings *)self->settings)->output);
    const lanner_type scaled = narrows ? LANNER_UINT8 : LANNER_FLOAT32;
    set_shape(self->outputs[0], inputs[LAYER_SCALE] ? scaled : LANNER_INT32, twin.output.rank,
              twin.output.shape);
    return LANNER_OK;
}

/* The plain layer's own scratch comes first, which keeps it aligned. */
static size_t layer_scratch(const node *self) {
    plain_twin twin;
    return node_scratch_bytes(make_twin(self, &twin)) +
           (twin.input.count + twin.weights.count + twin.output.count) * sizeof(int32_t);
}

static size_t channel_of(const value *tensor, int axis, size_t index) {
    return index / (size_t)shape_product(tensor->shape, axis + 1, tensor->rank) %
           (size_t)tensor->shape[axis];
}

static void finish_sum(const operands *call, size_t index, size_t channel, int32_t sum) {
    const quantized_settings *settings = call->node->settings;
    const float *scale = call->inputs[LAYER_SCALE], *bias = call->inputs[LAYER_BIAS],
                *input_scale = call->inputs[LAYER_INPUT_SCALE];
    const void *residual = call->inputs[LAYER_RESIDUAL];
    float y = (float)sum * ((input_scale ? *input_scale : 1) * scale[channel]);
    if (bias) y += bias[channel];
    if (has_grid(&settings->rounded))
        y = dequantize_integer(&settings->restored, quantize_real(&settings->rounded, y));
    if (has_grid(&settings->residual))
        y += dequantize_integer(&settings->residual, ((const uint8_t *)residual)[index]);
    else if (residual) y += ((const float *)residual)[index];
    y = (float)apply_unary(&(unary_settings){UNARY_CLIP, settings->low, settings->high}, y);
    if (has_grid(&settings->output))
        ((uint8_t *)call->outputs[0])[index] = (uint8_t)quantize_real(&settings->output, y);
    else ((float *)call->outputs[0])[index] = y;
}

static lanner_status layer_reference(const operands *call, lanner_error *error) {
    const node *self = call->node;
    const value *weights = self->inputs[LAYER_WEIGHTS], *output = self->outputs[0];
    plain_twin twin;
    const node *plain = make_twin(self, &twin);
    int32_t *x = (int32_t *)((char *)call->scratch + node_scratch_bytes(plain)),
            *w = x + twin.input.count, *sums = call->outputs[0];
    if (call->inputs[LAYER_SCALE]) sums = w + weights->count;
    const uint8_t *input = call->inputs[LAYER_INPUT], *input_zero = call->inputs[LAYER_INPUT_ZERO];
    const void *zeros = call->inputs[LAYER_WEIGHT_ZERO];
    const int axis = channel_axis(self);
    for (size_t i = 0; i < twin.input.count; i++) x[i] = input[i] - *input_zero;
    for (size_t i = 0; i < weights->count; i++) {
        w[i] = (int32_t)read_integer(weights->type, call->inputs[LAYER_WEIGHTS], i);
        if (zeros)
            w[i] -= (int32_t)read_integer(weights->type, zeros,
                                          axis < 0 ? 0 : channel_of(weights, axis, i));
    }
    TRY(run_reference(&(operands){plain, (const void *[LAYER_INPUT_COUNT]){x, w}, (void *[]){sums},
                                  call->scratch},
                      error));
    const int output_axis = plain->op == &matmul_operator ? output->rank - 1 : 1;
    for (size_t i = 0; call->inputs[LAYER_SCALE] && i < output->count; i++)
        finish_sum(call, i, channel_of(output, output_axis, i), sums[i]);
    return LANNER_OK;
}

static uint64_t layer_multiply_adds(const node *self) {
    plain_twin twin;
    return node_multiply_adds(make_twin(self, &twin));
}

static bool layer_keeps_items(const node *self) {
    for (int i = 0; i < QUANTIZED_LAYER_INPUT_COUNT; i++)
        if (self->inputs[i] &&
            is_constant(self->inputs[i]) == (i == LAYER_INPUT || i == LAYER_RESIDUAL))
            return false;
    return self->inputs[LAYER_INPUT]->rank > 1;
}

#define QUANTIZED_LAYER(kind)                                                                      \
    {                                                                                              \
        .name = (kind), .settings_size = sizeof(quantized_settings),                               \
        .input_slots = QUANTIZED_LAYER_INPUT_COUNT, .required_inputs = 2, .shape = layer_shape,    \
        .reference = layer_reference, .scratch_bytes = layer_scratch,                              \
        .multiply_adds = layer_multiply_adds, .keeps_items_apart = layer_keeps_items               \
    }
const operator_record quantized_convolution_operator = QUANTIZED_LAYER("QuantizedConvolution");
const operator_record quantized_matmul_operator = QUANTIZED_LAYER("QuantizedMatMul");
const operator_record byte_product_operator = QUANTIZED_LAYER("ByteMatMul");

/* From 8-bit integers and their optional zero point, the same two as uint8. */
static void expand_unsigned(builder *build, const node *self, value **outputs) {
    value *x = self->inputs[0], *zero = self->inputs[1];
    if (!is_byte(x->type) || (zero && zero->type != x->type))
        build_fail(build, LANNER_INVALID_MODEL,
                   "expected an input and zero point both int8 or both uint8, found %s and %s",
                   lanner_type_name(x->type), zero ? lanner_type_name(zero->type) : "none");
    outputs[0] = x;
    outputs[1] = zero ? zero : scalar_constant(build, x->type, 0);
    for (int i = 0; i < 2 && x->type == LANNER_INT8; i++)
        outputs[i] = emit(build, &flip_sign_operator, NULL, &outputs[i], 1);
}

static const operator_record unsigned_operator = {
    .name = "Unsigned", .input_slots = 2, .required_inputs = 1, .expand = expand_unsigned};

value *emit_byte_product(builder *build, value *const inputs[4]) {
    value *shifted[2];
    emit_node(build, &unsigned_operator, NULL, INPUTS(inputs[0], inputs[2]), shifted, 2);
    value *taken[QUANTIZED_LAYER_INPUT_COUNT] = {
        shifted[0], inputs[1], [LAYER_INPUT_ZERO] = shifted[1], [LAYER_WEIGHT_ZERO] = inputs[3]};
    return emit(build, &byte_product_operator, NULL, taken, QUANTIZED_LAYER_INPUT_COUNT);
}

value *emit_quantized_layer(builder *build, const operator_record *op, const void *settings,
                            value *const inputs[QUANTIZED_LAYER_INPUT_COUNT]) {
    quantized_settings quantized = {.low = -INFINITY, .high = INFINITY};
    memcpy(&quantized, settings, op->settings_size);
    quantized.convolution.epilogue = (epilogue){0};
    const value *weights = inputs[LAYER_WEIGHTS];
    const int64_t channels = weights->shape[weight_channel_axis(op, settings, weights)];
    value *taken[QUANTIZED_LAYER_INPUT_COUNT], *shifted[2];
    memcpy(taken, inputs, sizeof taken);
    emit_node(build, &unsigned_operator, NULL,
              INPUTS(inputs[LAYER_INPUT], inputs[LAYER_INPUT_ZERO]), shifted, 2);
    taken[LAYER_INPUT] = shifted[0];
    taken[LAYER_INPUT_ZERO] = shifted[1];
    taken[LAYER_SCALE] = for_each_channel(build, inputs[LAYER_SCALE], channels);
    taken[LAYER_WEIGHT_ZERO] = for_each_channel(build, inputs[LAYER_WEIGHT_ZERO], channels);
    return emit(build,
                op == &matmul_operator ? &quantized_matmul_operator
                                       : &quantized_convolution_operator,
                &quantized, taken, QUANTIZED_LAYER_INPUT_COUNT);
}
