/* The records of Quantize, Dequantize and the small operators around them. */
#include "ops/quantize.h"

#include "ops/checks.h"
#include "ops/elements.h"
#include "ops/elementwise.h"
#include "ops/walk.h"

#include <math.h>

quantize_settings full_range(lanner_type type) {
    const int32_t count = lanner_type_size(type) == 1 ? 1 << 8 : 1 << 16;
    const int32_t low = type == LANNER_INT8 || type == LANNER_INT16 ? -count / 2 : 0;
    return (quantize_settings){type, DIVIDE_TO_EVEN, low, low + count - 1};
}

int32_t quantize_real(const grid *points, float x) {
    const quantize_settings *rounding = &points->rounding;
    const float steps =
        rounding->rule == MULTIPLY_AWAY ? roundf(x * points->scale) : nearbyintf(x / points->scale);
    const float q = steps + (float)points->zero;
    return q > (float)rounding->low ? (int32_t)MIN(q, (float)rounding->high) : rounding->low;
}

static lanner_status check_parameters(node *self, lanner_type integers, lanner_error *error) {
    const value *data = self->inputs[QUANTIZED_DATA];
    TRY(expect_type(self, self->inputs[QUANTIZED_SCALE], "the scale", LANNER_FLOAT32, error));
    TRY(expect_type(self, self->inputs[QUANTIZED_ZERO], "the zero point", integers, error));
    for (int i = QUANTIZED_SCALE; i <= QUANTIZED_ZERO; i++) {
        const value *part = self->inputs[i];
        if (part && !broadcasts_to(part, data))
            return node_error(error, LANNER_INVALID_SHAPE, self,
                              "expected a scale and zero point that suit shape %s, found %s",
                              format_shape(data->rank, data->shape).text,
                              format_shape(part->rank, part->shape).text);
    }
    keep_shape(self);
    return LANNER_OK;
}

static lanner_status quantize_shape(node *self, lanner_error *error) {
    const lanner_type type = ((const quantize_settings *)self->settings)->type;
    if (!is_byte(type) && type != LANNER_INT16 && type != LANNER_UINT16)
        return node_error(error, LANNER_UNSUPPORTED, self,
                          "expected to quantise to 8- or 16-bit integers, found %s",
                          lanner_type_name(type));
    TRY(expect_type(self, self->inputs[QUANTIZED_DATA], "the input", LANNER_FLOAT32, error));
    TRY(check_parameters(self, type, error));
    self->outputs[0]->type = type;
    return LANNER_OK;
}

static lanner_status dequantize_shape(node *self, lanner_error *error) {
    const lanner_type type = self->inputs[QUANTIZED_DATA]->type;
    if (type_is_float(type) || type == LANNER_BOOL || lanner_type_size(type) > sizeof(int32_t))
        return node_error(error, LANNER_INVALID_MODEL, self,
                          "expected integers of up to 32 bits, found %s", lanner_type_name(type));
    TRY(check_parameters(self, type, error));
    self->outputs[0]->type = LANNER_FLOAT32;
    return LANNER_OK;
}

static void convert_element(const operands *call, size_t index, float scale, int64_t zero) {
    const node *self = call->node;
    if (self->op == &quantize_operator) {
        const grid points = {*(const quantize_settings *)self->settings, scale, (int32_t)zero};
        write_integer(points.rounding.type, call->outputs[0], index,
                      quantize_real(&points, ((const float *)call->inputs[0])[index]));
    } else {
        const int64_t q = read_integer(self->inputs[0]->type, call->inputs[0], index);
        ((float *)call->outputs[0])[index] = (float)(q - zero) * scale;
    }
}

static lanner_status convert_reference(const operands *call, lanner_error *error) {
    (void)error;
    const value *output = call->node->outputs[0], *scale = call->node->inputs[QUANTIZED_SCALE],
                *zero = call->node->inputs[QUANTIZED_ZERO];
    const placement places[] = {
        broadcast_placement(scale->rank, scale->shape, output->rank),
        broadcast_placement(zero ? zero->rank : 0, zero ? zero->shape : NULL, output->rank)};
    const float *scales = call->inputs[QUANTIZED_SCALE];
    size_t index = 0;
    walker walk;
    for (bool more = first_run(&walk, output->rank, output->shape, places, 2); more;
         more = next_run(&walk))
        for (int64_t i = 0; i < walk.length; i++)
            convert_element(call, index++, scales[walk.offset[0] + i * walk.step[0]],
                            zero ? read_integer(zero->type, call->inputs[QUANTIZED_ZERO],
                                                (size_t)(walk.offset[1] + i * walk.step[1]))
                                 : 0);
    return LANNER_OK;
}

const operator_record quantize_operator = {.name = "Quantize",
                                           .settings_size = sizeof(quantize_settings),
                                           .input_slots = 3,
                                           .required_inputs = 2,
                                           .shape = quantize_shape,
                                           .reference = convert_reference,
                                           .keeps_items_apart = only_first_input_varies};

const operator_record dequantize_operator = {.name = "Dequantize",
                                             .input_slots = 3,
                                             .required_inputs = 2,
                                             .shape = dequantize_shape,
                                             .reference = convert_reference,
                                             .keeps_items_apart = only_first_input_varies};

const operator_record quantized_weights_operator = {.name = "Dequantize",
                                                    .input_slots = 3,
                                                    .required_inputs = 2,
                                                    .shape = dequantize_shape,
                                                    .reference = convert_reference,
                                                    .never_folds = true};

value *emit_quantize(builder *build, quantize_settings settings, value *x, value *scale,
                     value *zero) {
    return emit(build, &quantize_operator, &settings, INPUTS(x, scale, zero));
}

value *emit_dequantize(builder *build, value *q, value *scale, value *zero) {
    const bool are_weights =
        q->data && q->rank > 1 && is_byte(q->type) && scale->data && (!zero || zero->data);
    return emit(build, are_weights ? &quantized_weights_operator : &dequantize_operator, NULL,
                INPUTS(q, scale, zero));
}

bool read_grid(const node *self, grid *points) {
    const value *scale = self->inputs[QUANTIZED_SCALE], *zero = self->inputs[QUANTIZED_ZERO];
    if (!scale->data || scale->count != 1 || scale->type != LANNER_FLOAT32) return false;
    if (zero && (!zero->data || zero->count != 1)) return false;
    *points = (grid){self->op == &quantize_operator
                         ? *(const quantize_settings *)self->settings
                         : full_range(zero ? zero->type : self->inputs[QUANTIZED_DATA]->type),
                     *(const float *)scale->data,
                     zero ? (int32_t)read_integer(zero->type, zero->data, 0) : 0};
    const bool divides = self->op == &quantize_operator && points->rounding.rule == DIVIDE_TO_EVEN;
    return is_byte(points->rounding.type) && points->scale >= 0 &&
           (isnormal(points->scale) || (points->scale == 0 && !divides));
}

grid spanning_grid(float low, float high) {
    grid points = {full_range(LANNER_UINT8), (MAX(high, 0) - MIN(low, 0)) / 255};
    if (points.scale == 0) points.scale = 1;
    points.zero = quantize_real(&points, -MIN(low, 0));
    return points;
}

value *emit_onto_grid(builder *build, const grid *points, value *x) {
    return emit_quantize(build, points->rounding, x,
                         scalar_constant(build, LANNER_FLOAT32, points->scale),
                         scalar_constant(build, points->rounding.type, points->zero));
}

value *emit_from_grid(builder *build, const grid *points, value *q) {
    return emit_dequantize(build, q, scalar_constant(build, LANNER_FLOAT32, points->scale),
                           scalar_constant(build, points->rounding.type, points->zero));
}

static lanner_status flip_sign_shape(node *self, lanner_error *error) {
    const lanner_type type = self->inputs[0]->type;
    if (!is_byte(type))
        return node_error(error, LANNER_INVALID_MODEL, self, "expected int8 or uint8, found %s",
                          lanner_type_name(type));
    keep_shape(self);
    self->outputs[0]->type = type == LANNER_INT8 ? LANNER_UINT8 : LANNER_INT8;
    return LANNER_OK;
}

static lanner_status flip_sign_reference(const operands *call, lanner_error *error) {
    (void)error;
    for (size_t i = 0; i < call->node->outputs[0]->count; i++)
        ((uint8_t *)call->outputs[0])[i] = ((const uint8_t *)call->inputs[0])[i] ^ 0x80;
    return LANNER_OK;
}

const operator_record flip_sign_operator = {.name = "FlipSign",
                                            .required_inputs = 1,
                                            .shape = flip_sign_shape,
                                            .reference = flip_sign_reference,
                                            .keeps_items_apart = only_first_input_varies};

static lanner_status dynamic_range_shape(node *self, lanner_error *error) {
    set_shape(self->outputs[0], LANNER_FLOAT32, 0, self->inputs[0]->shape);
    set_shape(self->outputs[1], LANNER_UINT8, 0, self->inputs[0]->shape);
    return expect_type(self, self->inputs[0], "the input", LANNER_FLOAT32, error);
}

static lanner_status dynamic_range_reference(const operands *call, lanner_error *error) {
    (void)error;
    const float *x = call->inputs[0];
    float low = 0, high = 0;
    for (size_t i = 0; i < call->node->inputs[0]->count; i++) {
        low = MIN(x[i], low);
        high = MAX(x[i], high);
    }
    const grid points = spanning_grid(low, high);
    *(float *)call->outputs[0] = points.scale;
    *(uint8_t *)call->outputs[1] = (uint8_t)points.zero;
    return LANNER_OK;
}

const operator_record dynamic_range_operator = {.name = "DynamicRange",
                                                .required_inputs = 1,
                                                .shape = dynamic_range_shape,
                                                .reference = dynamic_range_reference};

static lanner_status requantize_shape(node *self, lanner_error *error) {
    (void)error; /* only passes emit it */
    keep_shape(self);
    return LANNER_OK;
}

static lanner_status requantize_reference(const operands *call, lanner_error *error) {
    (void)error;
    const requantize_settings *settings = call->node->settings;
    const uint8_t *a = call->inputs[0], *b = call->inputs[1];
    for (size_t i = 0; i < call->node->outputs[0]->count; i++) {
        const float sum = dequantize_integer(&settings->inputs[0], a[i]) +
                          (b ? dequantize_integer(&settings->inputs[1], b[i]) : 0);
        ((uint8_t *)call->outputs[0])[i] = (uint8_t)quantize_real(&settings->output, sum);
    }
    return LANNER_OK;
}

static bool requantize_keeps_items(const node *self) {
    return !is_constant(self->inputs[0]) && !(self->inputs[1] && is_constant(self->inputs[1]));
}

const operator_record requantize_operator = {.name = "Requantize",
                                             .settings_size = sizeof(requantize_settings),
                                             .input_slots = 2,
                                             .required_inputs = 1,
                                             .shape = requantize_shape,
                                             .reference = requantize_reference,
                                             .keeps_items_apart = requantize_keeps_items};
