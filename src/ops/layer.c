/* The records of convolution, its transpose, and the matrix product. */
#include "ops/layer.h"

#include "ops/checks.h"
#include "ops/elements.h"
#include "ops/walk.h"

#include <inttypes.h>
#include <string.h>

/* Evenly spaced elements of an array. */
typedef struct {
    const void *data;
    int64_t offset, step;
} sequence;

/* Adds a[i] * b[i] to sums[i * step]. */
static void add_products(lanner_type type, accumulator *sums, int64_t step, sequence a, sequence b,
                         int64_t count) {
    if (type == LANNER_FLOAT32 && a.step == 0 && count > 0) {
        const double factor = ((const float *)a.data)[a.offset];
        const float *source = (const float *)b.data + b.offset;
        for (int64_t i = 0; i < count; i++) sums[i * step].real += factor * source[i * b.step];
    } else if (type_is_float(type)) {
        for (int64_t i = 0; i < count; i++)
            sums[i * step].real += real_at(type, a.data, a.offset + i * a.step) *
                                   real_at(type, b.data, b.offset + i * b.step);
    } else {
        for (int64_t i = 0; i < count; i++) {
            const uint64_t product =
                (uint64_t)read_integer(type, a.data, (size_t)(a.offset + i * a.step)) *
                (uint64_t)read_integer(type, b.data, (size_t)(b.offset + i * b.step));
            sums[i * step].integer = (int64_t)((uint64_t)sums[i * step].integer + product);
        }
    }
}

/* Applies the epilogue to a sum and writes it. */
static void finish_element(const operands *call, int64_t index, int64_t channel, accumulator sum) {
    const epilogue *last = call->node->settings;
    const lanner_type type = call->node->outputs[0]->type;
    const void *bias = call->inputs[LAYER_BIAS], *scale = call->inputs[LAYER_SCALE];
    const void *residual = call->inputs[LAYER_RESIDUAL];
    if (!type_is_float(type)) {
        const int64_t added = bias ? read_integer(type, bias, (size_t)channel) : 0;
        write_integer(type, call->outputs[0], (size_t)index,
                      (int64_t)((uint64_t)sum.integer + (uint64_t)added));
        return;
    }
    double y = sum.real;
    if (scale) y *= real_at(type, scale, channel);
    if (bias) y += real_at(type, bias, channel);
    if (residual && !last->residual_last) y += real_at(type, residual, index);
    y = apply_unary(&last->activation, y);
    if (residual && last->residual_last) y += real_at(type, residual, index);
    set_real(type, call->outputs[0], index, y);
}

/* For a node whose output has its shape. */
static lanner_status check_layer_inputs(const node *self, int64_t channels, lanner_error *error) {
    static const char *const roles[] = {"the input", "the weights", "the bias", "the scale",
                                        "the residual"};
    const value *output = self->outputs[0], *residual = self->inputs[LAYER_RESIDUAL];
    const bool fused = residual || self->inputs[LAYER_SCALE] ||
                       ((const epilogue *)self->settings)->activation.function != UNARY_IDENTITY;
    TRY(fused ? expect_floats(self, error) : expect_numbers(self, error));
    for (int i = LAYER_WEIGHTS; i < LAYER_INPUT_COUNT; i++)
        TRY(expect_type(self, self->inputs[i], roles[i], output->type, error));
    for (int i = LAYER_BIAS; i <= LAYER_SCALE; i++)
        TRY(expect_elements(self, self->inputs[i], roles[i], channels, error));
    if (!residual || same_shape(residual, output)) return LANNER_OK;
    return node_error(error, LANNER_INVALID_SHAPE, self,
                      "expected a residual of shape %s, found %s",
                      format_shape(output->rank, output->shape).text,
                      format_shape(residual->rank, residual->shape).text);
}

static bool epilogue_keeps_items(const node *self) {
    for (int i = LAYER_BIAS; i < LAYER_INPUT_COUNT; i++)
        if (self->inputs[i] && is_constant(self->inputs[i]) == (i == LAYER_RESIDUAL)) return false;
    return true;
}

/* What a convolution and its transpose check alike. Sets all of the output but its spatial sizes.
 */
static lanner_status check_convolution(node *self, lanner_error *error) {
    convolution_settings *settings = self->settings;
    const value *input = self->inputs[LAYER_INPUT], *weights = self->inputs[LAYER_WEIGHTS];
    const bool transposed = self->op == &deconvolution_operator;
    if (weights->rank != input->rank)
        return node_error(error, LANNER_INVALID_SHAPE, self,
                          "expected an input with %d axes, as the weights have, found shape %s",
                          weights->rank, format_shape(input->rank, input->shape).text);
    for (int axis = 0; axis < MIN(weights->rank - 2, MAX_SPATIAL_RANK); axis++) {
        int64_t *kernel = &settings->window.kernel[axis];
        if (*kernel && *kernel != weights->shape[axis + 2])
            return node_error(error, LANNER_INVALID_MODEL, self,
                              "expected a kernel size of %" PRId64 ", found weights of shape %s",
                              *kernel, format_shape(weights->rank, weights->shape).text);
        *kernel = weights->shape[axis + 2];
    }
    TRY(check_window(self, &settings->window, transposed ? -MAX_WINDOW : 0, error));
    const int64_t groups = settings->groups;
    if (groups < 1 || groups > MAX(weights->shape[0], 1) || weights->shape[0] % groups)
        return node_error(error, LANNER_INVALID_MODEL, self,
                          "expected a number of groups that divides %" PRId64
                          " channels, found %" PRId64,
                          weights->shape[0], groups);
    const int64_t grouped = weights->shape[1] * groups;
    const int64_t input_channels = transposed ? weights->shape[0] : grouped;
    if (input->shape[1] != input_channels)
        return node_error(error, LANNER_INVALID_SHAPE, self,
                          "expected %" PRId64 " input channels, found %" PRId64, input_channels,
                          input->shape[1]);
    keep_shape(self);
    self->outputs[0]->shape[1] = transposed ? grouped : weights->shape[0];
    return LANNER_OK;
}

static lanner_status convolution_shape(node *self, lanner_error *error) {
    convolution_settings *settings = self->settings;
    value *output = self->outputs[0];
    TRY(check_convolution(self, error));
    TRY(slide_window(self, &settings->window, false, output->shape + 2, error));
    return check_layer_inputs(self, output->shape[1], error);
}

static lanner_status deconvolution_shape(node *self, lanner_error *error) {
    convolution_settings *settings = self->settings;
    window *frame = &settings->window;
    value *output = self->outputs[0];
    TRY(check_convolution(self, error));
    for (int axis = 0; axis < frame->rank; axis++) {
        const int64_t size = spatial_size(self->inputs[LAYER_INPUT], axis);
        const int64_t stride = frame->stride[axis], extra = settings->extra[axis];
        if (extra < 0 || extra > MAX_WINDOW)
            return node_error(error, LANNER_INVALID_MODEL, self,
                              "expected output padding from 0 to %" PRId64 ", found %" PRId64,
                              MAX_WINDOW, extra);
        const int64_t spread = (int64_t)MIN(size_product((size_t)size, (size_t)stride),
                                            2 * MAX_TENSOR_BYTES); /* refused by the builder */
        const int64_t overlap = window_extent(frame, axis) + extra - stride;
        if (frame->rule != PADDING_EXPLICIT) share_padding(frame, axis, overlap);
        const int64_t padding = frame->before[axis] + frame->after[axis];
        if (padding >= spread + overlap)
            return node_error(error, LANNER_INVALID_SHAPE, self,
                              "expected less than %" PRId64
                              " cells of padding on axis %d, found %" PRId64,
                              spread + overlap, axis + 2, padding);
        output->shape[axis + 2] = spread + overlap - padding;
    }
    frame->rule = PADDING_EXPLICIT;
    return check_layer_inputs(self, output->shape[1], error);
}

static int64_t map_size(const value *tensor) {
    return shape_product(tensor->shape, 2, tensor->rank);
}

/* Adds one weight times one input map to the sums of one output map. Each cell of the "near" map
 * (a convolution's output, the transpose's input) meets one cell of the "far" map. */
static void add_tap(const operands *call, int64_t input_map, int64_t weight, const int64_t *tap) {
    const node *self = call->node;
    const window *frame = &((const convolution_settings *)self->settings)->window;
    const value *input = self->inputs[LAYER_INPUT], *output = self->outputs[0];
    const bool transposed = self->op == &deconvolution_operator;
    const value *near = transposed ? input : output, *far = transposed ? output : input;
    placement cells[2] = {dense_placement(frame->rank, near->shape + 2),
                          dense_placement(frame->rank, far->shape + 2)};
    int64_t counts[MAX_SPATIAL_RANK] = {0};
    for (int axis = 0; axis < frame->rank; axis++) {
        const int64_t origin = tap[axis] * frame->dilation[axis] - frame->before[axis];
        const index_range met = indices_inside(origin, frame->stride[axis], near->shape[axis + 2],
                                               far->shape[axis + 2]);
        counts[axis] = met.end - met.begin;
        if (!counts[axis]) return;
        cells[0].offset += met.begin * cells[0].strides[axis];
        cells[1].offset += (origin + met.begin * frame->stride[axis]) * cells[1].strides[axis];
        cells[1].strides[axis] *= counts[axis] > 1 ? frame->stride[axis] : 0;
    }
    const int to = transposed, from = !transposed;
    cells[from].offset += input_map * map_size(input);
    walker walk;
    for (bool more = first_run(&walk, frame->rank, counts, cells, 2); more; more = next_run(&walk))
        add_products(input->type, (accumulator *)call->scratch + walk.offset[to], walk.step[to],
                     (sequence){call->inputs[LAYER_WEIGHTS], weight, 0},
                     (sequence){call->inputs[LAYER_INPUT], walk.offset[from], walk.step[from]},
                     walk.length);
}

static void add_filter(const operands *call, int64_t input_map, int64_t filter) {
    const int64_t *kernel = ((const convolution_settings *)call->node->settings)->window.kernel;
    int64_t weight = filter * kernel[0] * kernel[1] * kernel[2];
    for (int64_t i = 0; i < kernel[0]; i++)
        for (int64_t j = 0; j < kernel[1]; j++)
            for (int64_t k = 0; k < kernel[2]; k++)
                add_tap(call, input_map, weight++, (int64_t[]){i, j, k});
}

static size_t convolution_scratch(const node *self) {
    return self->outputs[0]->count ? (size_t)map_size(self->outputs[0]) * sizeof(accumulator) : 0;
}

static lanner_status convolution_reference(const operands *call, lanner_error *error) {
    (void)error;
    const node *self = call->node;
    const value *input = self->inputs[LAYER_INPUT], *output = self->outputs[0];
    const int64_t groups = ((const convolution_settings *)self->settings)->groups;
    const int64_t inputs = input->shape[1] / groups, outputs = output->shape[1] / groups;
    const int64_t cells = map_size(output);
    accumulator *sums = call->scratch;
    for (int64_t map = 0; map < output->shape[0] * output->shape[1]; map++) {
        const int64_t channel = map % output->shape[1], first = channel / outputs * inputs;
        memset(sums, 0, convolution_scratch(self));
        for (int64_t i = 0; i < inputs; i++)
            add_filter(call, map / outputs * inputs + i,
                       self->op == &convolution_operator
                           ? channel * inputs + i
                           : (first + i) * outputs + channel % outputs);
        for (int64_t i = 0; i < cells; i++) finish_element(call, map * cells + i, channel, sums[i]);
    }
    return LANNER_OK;
}

static uint64_t convolution_multiply_adds(const node *self) {
    const value *near =
        self->op == &convolution_operator ? self->outputs[0] : self->inputs[LAYER_INPUT];
    return size_product((size_t)(near->shape[0] * map_size(near)),
                        self->inputs[LAYER_WEIGHTS]->count);
}

static bool convolution_keeps_items(const node *self) {
    return !is_constant(self->inputs[LAYER_INPUT]) && is_constant(self->inputs[LAYER_WEIGHTS]) &&
           epilogue_keeps_items(self);
}

const operator_record convolution_operator = {.name = "Convolution",
                                              .settings_size = sizeof(convolution_settings),
                                              .input_slots = LAYER_INPUT_COUNT,
                                              .required_inputs = 2,
                                              .shape = convolution_shape,
                                              .reference = convolution_reference,
                                              .scratch_bytes = convolution_scratch,
                                              .multiply_adds = convolution_multiply_adds,
                                              .keeps_items_apart = convolution_keeps_items};

const operator_record deconvolution_operator = {.name = "Deconvolution",
                                                .settings_size = sizeof(convolution_settings),
                                                .input_slots = LAYER_INPUT_COUNT,
                                                .required_inputs = 2,
                                                .shape = deconvolution_shape,
                                                .reference = convolution_reference,
                                                .scratch_bytes = convolution_scratch,
                                                .multiply_adds = convolution_multiply_adds,
                                                .keeps_items_apart = convolution_keeps_items};

static bool has_transposed_weights(const node *self) {
    return ((const matmul_settings *)self->settings)->transposed_weights;
}

static int batch_rank(const value *operand) { return MAX(operand->rank - 2, 0); }

int64_t matmul_columns(const node *self) {
    const value *b = self->inputs[LAYER_WEIGHTS];
    return b->rank < 2 ? 1 : b->shape[b->rank - (has_transposed_weights(self) ? 2 : 1)];
}

static lanner_status refuse_operands(const node *self, const char *expectation,
                                     lanner_error *error) {
    const value *a = self->inputs[LAYER_INPUT], *b = self->inputs[LAYER_WEIGHTS];
    return node_error(error, LANNER_INVALID_SHAPE, self, "expected %s, found %s and %s%s",
                      expectation, format_shape(a->rank, a->shape).text,
                      format_shape(b->rank, b->shape).text,
                      has_transposed_weights(self) ? " transposed" : "");
}

static lanner_status matmul_shape(node *self, lanner_error *error) {
    const value *a = self->inputs[LAYER_INPUT], *b = self->inputs[LAYER_WEIGHTS];
    value *output = self->outputs[0];
    if (!a->rank || !b->rank) return refuse_operands(self, "vectors or matrices", error);
    const int depth_axis = has_transposed_weights(self) ? b->rank - 1 : batch_rank(b);
    if (a->shape[a->rank - 1] != b->shape[depth_axis])
        return refuse_operands(self, "matrices whose inner sizes agree", error);
    set_shape(output, a->type, batch_rank(a), a->shape);
    if (!broadcast_shapes(&output->rank, output->shape, batch_rank(b), b->shape))
        return refuse_operands(self, "leading axes that broadcast", error);
    if (a->rank > 1) output->shape[output->rank++] = a->shape[a->rank - 2];
    if (b->rank > 1) output->shape[output->rank++] = matmul_columns(self);
    return check_layer_inputs(self, matmul_columns(self), error);
}

static size_t matmul_scratch(const node *self) {
    return self->outputs[0]->count ? (size_t)matmul_columns(self) * sizeof(accumulator) : 0;
}

/* Multiplies row `row` of the first operand by matrix `matrix` of the second. */
static void multiply_row(const operands *call, int64_t row, int64_t matrix, int64_t output_row) {
    const value *input = call->node->inputs[LAYER_INPUT];
    const int64_t depth = input->shape[input->rank - 1], columns = matmul_columns(call->node);
    const int64_t start = matrix * depth * columns;
    const void *a = call->inputs[LAYER_INPUT], *b = call->inputs[LAYER_WEIGHTS];
    accumulator *sums = memset(call->scratch, 0, matmul_scratch(call->node));
    if (has_transposed_weights(call->node))
        for (int64_t n = 0; n < columns; n++)
            add_products(input->type, sums + n, 0, (sequence){a, row * depth, 1},
                         (sequence){b, start + n * depth, 1}, depth);
    else
        for (int64_t k = 0; k < depth; k++)
            add_products(input->type, sums, 1, (sequence){a, row * depth + k, 0},
                         (sequence){b, start + k * columns, 1}, columns);
    for (int64_t n = 0; n < columns; n++)
        finish_element(call, output_row * columns + n, n, sums[n]);
}

static lanner_status matmul_reference(const operands *call, lanner_error *error) {
    (void)error;
    const value *a = call->node->inputs[LAYER_INPUT], *b = call->node->inputs[LAYER_WEIGHTS];
    const int rank = MAX(batch_rank(a), batch_rank(b));
    const int64_t rows = a->rank > 1 ? a->shape[a->rank - 2] : 1;
    const placement matrices[] = {broadcast_placement(batch_rank(a), a->shape, rank),
                                  broadcast_placement(batch_rank(b), b->shape, rank)};
    int64_t output_row = 0;
    walker walk;
    for (bool more = first_run(&walk, rank, call->node->outputs[0]->shape, matrices, 2); more;
         more = next_run(&walk))
        for (int64_t i = 0; i < walk.length; i++)
            for (int64_t row = 0; row < rows; row++)
                multiply_row(call, (walk.offset[0] + i * walk.step[0]) * rows + row,
                             walk.offset[1] + i * walk.step[1], output_row++);
    return LANNER_OK;
}

static uint64_t matmul_multiply_adds(const node *self) {
    const value *a = self->inputs[LAYER_INPUT];
    return size_product(self->outputs[0]->count, (size_t)a->shape[a->rank - 1]);
}

/* The first axis of each operand that varies must become the output's first, and not be summed. */
static bool matmul_keeps_items(const node *self) {
    const value *a = self->inputs[LAYER_INPUT], *b = self->inputs[LAYER_WEIGHTS];
    if (is_constant(a) && is_constant(b)) return false;
    return (is_constant(a) || a->rank >= MAX(b->rank, 2)) &&
           (is_constant(b) || b->rank >= MAX(a->rank, 3)) && epilogue_keeps_items(self);
}

const operator_record matmul_operator = {.name = "MatMul",
                                         .settings_size = sizeof(matmul_settings),
                                         .input_slots = LAYER_INPUT_COUNT,
                                         .required_inputs = 2,
                                         .shape = matmul_shape,
                                         .reference = matmul_reference,
                                         .scratch_bytes = matmul_scratch,
                                         .multiply_adds = matmul_multiply_adds,
                                         .keeps_items_apart = matmul_keeps_items};
