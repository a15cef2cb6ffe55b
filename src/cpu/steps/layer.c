/* Operands, epilogues and geometry for the steps of layers. */
#include "cpu/steps/layer.h"

#include "cpu/steps/bytes.h"
#include "ops/movement.h"

layer_views view_outputs(lowering *lower, const node *layer, axis_order order) {
    layer_views views = {.epilogue = *(const epilogue *)layer->settings};

    const value *bias = layer->inputs[LAYER_BIAS], *residual = layer->inputs[LAYER_RESIDUAL];
    if (bias) views.bias = with_shape(dense_input(lower, bias), SHAPE((int64_t)bias->count));
    if (layer->inputs[LAYER_WEIGHTS]->rank > 1) {
        if (residual) views.residual = matrix_input(lower, residual, order);
        views.output = matrix_output(lower, layer->outputs[0], order, true);
        return views;
    }
    /* A vector of weights gives one column, which is not among the output's axes. */
    const int64_t rows = (int64_t)layer->outputs[0]->count;
    if (residual) views.residual = with_shape(dense_input(lower, residual), SHAPE(rows, 1));
    views.output = with_shape(dense_output(lower, layer->outputs[0]), SHAPE(rows, 1));
    return views;
}

layer_views view_layer(lowering *lower, const node *layer, axis_order order) {
    weight_layout layout;
    const view weights = layer_weights(lower, layer, &layout);
    layer_views views = view_outputs(lower, layer, order);
    views.weights = weights;
    views.layout = layout;
    return views;
}

layer_output plan_output(const lowering *lower, const layer_views *views, bool kernel_can_add) {
    const unary_settings activation = views->epilogue.activation;
    const bool adds = views->residual.buffer != NULL;
    layer_output output = {.pitch = views->output.strides[0],
                           .residual_pitch = views->residual.strides[0],
                           .activation = activation,
                           .unary = PICK(unary_block, lower->target->isa),
                           .binary = PICK(binary_block, lower->target->isa)};
    output.adds_after =
        adds && views->epilogue.residual_last && activation.function != UNARY_IDENTITY;
    output.kernel_adds = adds && !output.adds_after && kernel_can_add;
    output.adds_before = adds && !output.adds_after && !kernel_can_add;
    if (activation.function == UNARY_CLIP && !output.adds_before) {
        output.clip = (clipping){true, activation.alpha, activation.beta};
        output.activation.function = UNARY_IDENTITY;
    }
    return output;
}

void finish_rows(const layer_output *output, const task *work, range rows, range columns) {
    const bool adds = output->adds_before || output->adds_after;
    if (!adds && output->activation.function == UNARY_IDENTITY) return;
    float *results =
        (float *)work->data[STEP_OUTPUT] + (rows.begin * output->pitch + columns.begin);
    elementwise_block block = {results,
                               results,
                               NULL,
                               output->pitch,
                               output->pitch,
                               output->residual_pitch,
                               range_length(rows),
                               range_length(columns)};
    if (adds)
        block.b = (const float *)work->data[STEP_RESIDUAL] +
                  (rows.begin * output->residual_pitch + columns.begin);
    if (output->adds_before) output->binary(&block, BINARY_ADD);
    if (output->activation.function != UNARY_IDENTITY) output->unary(&block, &output->activation);
    if (output->adds_after) output->binary(&block, BINARY_ADD);
}

double output_cost(const lowering *lower, const layer_output *output, int64_t floats) {
    const unary_function function = output->activation.function;
    const double activation = function == UNARY_IDENTITY ? 0 : function < UNARY_SIGMOID ? 2 : 7;
    return vector_cost(lower, floats,
                       1.5 + activation + 2 * (output->adds_before || output->adds_after));
}

step *add_layer_step(lowering *lower, const char *kernel, step_function *run, const void *settings,
                     operand input, const layer_views *views) {
    if (views->bytes) kernel = views->bytes->kernel;
    step *added = add_step(lower, kernel, run, settings, views->output.shape[0],
                           views->bytes ? BYTE_STEP_OPERAND_COUNT : STEP_OPERAND_COUNT);
    if (!added) return NULL;
    if (views->input_zero.buffer) added->operands[STEP_INPUT_ZERO] = read_all(&views->input_zero);
    if (views->input_scale.buffer)
        added->operands[STEP_INPUT_SCALE] = read_all(&views->input_scale);
    added->operands[STEP_INPUT] = input;
    if (views->weights.buffer) added->operands[STEP_WEIGHTS] = read_all(&views->weights);
    if (views->bias.buffer) added->operands[STEP_BIAS] = read_all(&views->bias);
    if (views->residual.buffer)
        added->operands[STEP_RESIDUAL] = read_rows(lower, &views->residual, 1, NULL);
    added->operands[STEP_OUTPUT] = write_rows(lower, &views->output, 1);
    added->weight_bytes = added->operands[STEP_WEIGHTS].width;
    return added;
}

geometry make_geometry(const window *frame, const value *input, const value *output,
                       bool transposed) {
    geometry shape = {.taps = 1, .transposed = transposed, .first_axis = 3 - frame->rank};
    for (int axis = 0; axis < 3; axis++) {
        const int from = axis - shape.first_axis;
        shape.input[axis] = from < 0 ? 1 : input->shape[2 + from];
        shape.output[axis] = from < 0 ? 1 : output->shape[2 + from];
        shape.kernel[axis] = from < 0 ? 1 : frame->kernel[from];
        shape.stride[axis] = from < 0 ? 1 : frame->stride[from];
        shape.dilation[axis] = from < 0 ? 1 : frame->dilation[from];
        shape.before[axis] = from < 0 ? 0 : frame->before[from];
        shape.after[axis] = from < 0 ? 0 : frame->after[from];
        shape.taps *= shape.kernel[axis];
    }
    return shape;
}

const row_map *map_geometry(lowering *lower, const geometry *shape) {
    const int axis = shape->first_axis;
    const int64_t stride = shape->stride[axis], before = shape->before[axis];
    const int64_t reach = kernel_extent(shape, axis) - 1;
    return keep_map(lower, (row_map){.input_height = shape->input[axis],
                                     .input_width = shape_product(shape->input, axis + 1, 3),
                                     .output_height = shape->output[axis],
                                     .output_width = shape_product(shape->output, axis + 1, 3),
                                     .scale = shape->transposed ? 1 : stride,
                                     .divisor = shape->transposed ? stride : 1,
                                     .low = shape->transposed ? before - reach : -before,
                                     .high = shape->transposed ? before : reach - before});
}

line_part first_line(const geometry *shape, range rows) {
    line_part part = {rows.begin};
    for (int axis = 2; axis >= 0; axis--) {
        part.at[axis] = part.image % shape->output[axis];
        part.image /= shape->output[axis];
    }
    part.count = MIN(shape->output[2] - part.at[2], range_length(rows));
    return part;
}
