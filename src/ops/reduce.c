/* The records of the operators that combine elements along axes. */
#include "ops/reduce.h"

#include "ops/checks.h"
#include "ops/elements.h"
#include "ops/functions.h"
#include "ops/kernels/totals.h"
#include "ops/movement.h"
#include "ops/walk.h"

#include <inttypes.h>
#include <math.h>

/* A tensor seen as [outer, size, inner] around one axis. */
typedef struct {
    int64_t outer, size, inner;
} axis_split;

static axis_split split_at(const value *tensor, int axis) {
    return (axis_split){shape_product(tensor->shape, 0, axis), tensor->shape[axis],
                        shape_product(tensor->shape, axis + 1, tensor->rank)};
}

INLINE double input_element(const operands *call, size_t input, int64_t index) {
    return real_at(call->node->inputs[input]->type, call->inputs[input], index);
}

INLINE void set_output(const operands *call, int64_t index, double number) {
    set_real(call->node->outputs[0]->type, call->outputs[0], index, number);
}

static lanner_status reduce_shape(node *self, lanner_error *error) {
    const reduce_settings *settings = self->settings;
    if (settings->function != REDUCE_MAX && settings->function != REDUCE_MIN)
        TRY(expect_numbers(self, error));
    keep_shape(self);
    for (unsigned axes = settings->axes; axes; axes &= axes - 1) {
        const int axis = __builtin_ctz(axes);
        TRY(expect_axis(self, axis, error));
        self->outputs[0]->shape[axis] = 1;
    }
    return LANNER_OK;
}

static size_t reduce_scratch(const node *self) {
    return self->outputs[0]->count * sizeof(accumulator);
}

static const struct {
    binary_function step;
    double identity;
} reductions[] = {[REDUCE_SUM] = {BINARY_ADD, 0},
                  [REDUCE_MEAN] = {BINARY_ADD, 0},
                  [REDUCE_MAX] = {BINARY_MAX, -INFINITY},
                  [REDUCE_MIN] = {BINARY_MIN, INFINITY},
                  [REDUCE_PRODUCT] = {BINARY_MULTIPLY, 1}};

static accumulator identity_of(reduce_function function, lanner_type type) {
    const double identity = reductions[function].identity;
    if (type_is_float(type)) return (accumulator){.real = identity};
    return (accumulator){.integer = type == LANNER_BOOL ? identity > 0 : saturate(type, identity)};
}

/* The parts are the indices along this axis: the first that the output keeps, if there is one. */
static int divided_axis(const value *output) {
    int axis = 0;
    while (axis < output->rank && output->shape[axis] == 1) axis++;
    return axis;
}

static work_split reduce_split(const node *self) {
    const value *output = self->outputs[0];
    const int axis = divided_axis(output);
    const int64_t parts = axis < output->rank ? output->shape[axis] : 1;
    return (work_split){parts, 0.5 * (double)self->inputs[0]->count / (double)parts + 10};
}

static void divide_totals(const total_run *run, int64_t divisor) {
    for (accumulator *total = run->totals; total < run->totals + run->count; total++)
        if (type_is_float(run->type)) total->real /= (double)divisor;
        else total->integer = integer_division(BINARY_DIVIDE, run->type, total->integer, divisor);
}

static lanner_status reduce_reference(const operands *call, lanner_error *error) {
    (void)error;
    const reduce_function function = ((const reduce_settings *)call->node->settings)->function;
    const value *output = call->node->outputs[0];
    value part = *call->node->inputs[0];
    placement arrays[] = {dense_placement(part.rank, part.shape),
                          broadcast_placement(output->rank, output->shape, part.rank)};
    const int axis = divided_axis(output);
    if (axis < part.rank) {
        part.shape[axis] = call->end - call->begin;
        arrays[0].offset = call->begin * arrays[0].strides[axis];
    }
    const int64_t size = (int64_t)lanner_type_size(part.type),
                  each = shape_product(output->shape, axis + 1, output->rank);
    const total_run all = {call->scratch, part.type, (call->end - call->begin) * each};
    const accumulator identity = identity_of(function, part.type);
    for (int64_t i = 0; i < all.count; i++) all.totals[i] = identity;
    join_kernel *const join = PICK(join_totals, call->isa);
    walker walk;
    for (bool more = first_run(&walk, part.rank, part.shape, arrays, 2); more;
         more = next_run(&walk)) {
        /* A part that is one column wide is walked down that column. */
        const int64_t length = walk.step[0] == 1 ? walk.length : 1;
        for (int64_t i = 0; i < walk.length; i += length)
            join(&(total_run){all.totals + walk.offset[1] + i * walk.step[1], part.type, length},
                 (const char *)call->inputs[0] + (walk.offset[0] + i * walk.step[0]) * size,
                 reductions[function].step, walk.step[1] == 0);
    }
    if (function == REDUCE_MEAN) divide_totals(&all, (int64_t)(part.count / output->count));
    PICK(store_totals, call->isa)(&all, (char *)call->outputs[0] + call->begin * each * size);
    return LANNER_OK;
}

static bool reduce_keeps_items(const node *self) {
    return only_first_input_varies(self) && !(((const reduce_settings *)self->settings)->axes & 1);
}

const operator_record reduce_operator = {.name = "Reduce",
                                         .settings_size = sizeof(reduce_settings),
                                         .required_inputs = 1,
                                         .shape = reduce_shape,
                                         .reference = reduce_reference,
                                         .scratch_bytes = reduce_scratch,
                                         .split = reduce_split,
                                         .keeps_items_apart = reduce_keeps_items};

value *emit_reduce(builder *build, reduce_function function, value *x, unsigned axes, bool keep) {
    if (!axes) return x;
    value *reduced = emit(build, &reduce_operator, &(reduce_settings){function, axes}, INPUTS(x));
    if (keep) return reduced;
    int64_t shape[MAX_RANK];
    int rank = 0;
    for (int axis = 0; axis < x->rank; axis++)
        if (!(axes >> axis & 1)) shape[rank++] = x->shape[axis];
    return emit_reshape(build, reduced, rank, shape);
}

/* For an operator on floats that keeps their shape and needs them to have this axis. */
static lanner_status floats_along(node *self, int axis, lanner_error *error) {
    TRY(expect_floats(self, error));
    TRY(expect_axis(self, axis, error));
    keep_shape(self);
    return LANNER_OK;
}

static lanner_status softmax_shape(node *self, lanner_error *error) {
    return floats_along(self, ((const softmax_settings *)self->settings)->axis, error);
}

static void softmax_line(const operands *call, int64_t begin, int64_t end, int64_t step) {
    const bool logarithm = ((const softmax_settings *)call->node->settings)->logarithm;
    double largest = -INFINITY, peaks = 0, rest = 0;
    for (int64_t i = begin; i < end; i += step) largest = MAX(input_element(call, 0, i), largest);
    double *powers = call->scratch;
    /* The sum is kept less one, so that the logarithm of a near certainty keeps its digits. */
    for (int64_t i = begin; i < end; i += step) {
        const double power = exp(input_element(call, 0, i) - largest);
        *powers++ = power;
        peaks += power == 1;
        rest += power == 1 ? 0 : power;
    }
    rest += peaks - 1;
    const double shift = logarithm ? log1p(rest) : 0;
    powers = call->scratch;
    for (int64_t i = begin; i < end; i += step)
        set_output(call, i,
                   logarithm ? input_element(call, 0, i) - largest - shift
                             : *powers++ / (1 + rest));
}

static axis_split softmax_lines(const node *self) {
    return split_at(self->inputs[0], ((const softmax_settings *)self->settings)->axis);
}

static size_t softmax_scratch(const node *self) {
    return self->inputs[0]->count ? (size_t)softmax_lines(self).size * sizeof(double) : 0;
}

static work_split softmax_split(const node *self) {
    const axis_split x = softmax_lines(self);
    return (work_split){x.outer * x.inner, 20 * (double)x.size};
}

static lanner_status softmax_reference(const operands *call, lanner_error *error) {
    (void)error;
    const axis_split x = softmax_lines(call->node);
    const int64_t block = x.size * x.inner;
    for (int64_t line = call->begin; line < call->end; line++)
        softmax_line(call, line / x.inner * block + line % x.inner, (line / x.inner + 1) * block,
                     x.inner);
    return LANNER_OK;
}

static bool softmax_keeps_items(const node *self) {
    return only_first_input_varies(self) && ((const softmax_settings *)self->settings)->axis != 0;
}

const operator_record softmax_operator = {.name = "Softmax",
                                          .settings_size = sizeof(softmax_settings),
                                          .required_inputs = 1,
                                          .shape = softmax_shape,
                                          .reference = softmax_reference,
                                          .scratch_bytes = softmax_scratch,
                                          .split = softmax_split,
                                          .keeps_items_apart = softmax_keeps_items};

static int first_normalised_axis(const node *self) {
    return ((const normalize_settings *)self->settings)->first_axis;
}

static lanner_status normalize_shape(node *self, lanner_error *error) {
    const value *input = self->inputs[0];
    TRY(floats_along(self, first_normalised_axis(self), error));
    const int64_t size = shape_product(input->shape, first_normalised_axis(self), input->rank);
    for (size_t i = 1; i <= 2; i++) {
        const char *role = i == 1 ? "the scale" : "the bias";
        TRY(expect_type(self, self->inputs[i], role, input->type, error));
        TRY(expect_elements(self, self->inputs[i], role, size, error));
    }
    return LANNER_OK;
}

static work_split normalize_split(const node *self) {
    const value *input = self->inputs[0];
    const int64_t rows = shape_product(input->shape, 0, first_normalised_axis(self));
    return (work_split){rows, 10 * (double)input->count / (double)rows};
}

static lanner_status normalize_reference(const operands *call, lanner_error *error) {
    (void)error;
    const normalize_settings *settings = call->node->settings;
    const value *input = call->node->inputs[0];
    const int64_t size = shape_product(input->shape, settings->first_axis, input->rank);
    for (int64_t row = call->begin * size; row < call->end * size; row += size) {
        double mean = 0, squares = 0;
        for (int64_t i = 0; i < size && !settings->uncentred; i++)
            mean += input_element(call, 0, row + i);
        mean /= (double)size;
        for (int64_t i = 0; i < size; i++)
            squares += pow(input_element(call, 0, row + i) - mean, 2);
        const double deviation = sqrt(squares / (double)size + settings->epsilon);
        for (int64_t i = 0; i < size; i++) {
            double y = (input_element(call, 0, row + i) - mean) / deviation;
            if (call->inputs[1]) y *= input_element(call, 1, i);
            if (call->inputs[2]) y += input_element(call, 2, i);
            set_output(call, row + i, y);
        }
    }
    return LANNER_OK;
}

static bool normalize_keeps_items(const node *self) {
    return only_first_input_varies(self) && first_normalised_axis(self) != 0;
}

const operator_record normalize_operator = {.name = "Normalize",
                                            .settings_size = sizeof(normalize_settings),
                                            .input_slots = 3,
                                            .required_inputs = 1,
                                            .shape = normalize_shape,
                                            .reference = normalize_reference,
                                            .split = normalize_split,
                                            .keeps_items_apart = normalize_keeps_items};

static lanner_status local_response_shape(node *self, lanner_error *error) {
    const int64_t size = ((const local_response_settings *)self->settings)->size;
    if (size < 1 || size > MAX_WINDOW)
        return node_error(error, LANNER_INVALID_MODEL, self,
                          "expected a size from 1 to %" PRId64 ", found %" PRId64, MAX_WINDOW,
                          size);
    return floats_along(self, 1, error);
}

static lanner_status local_response_reference(const operands *call, lanner_error *error) {
    (void)error;
    const local_response_settings *settings = call->node->settings;
    const axis_split x = split_at(call->node->inputs[0], 1);
    const double alpha = settings->alpha / (double)settings->size;
    for (int64_t map = 0; map < x.outer * x.size; map++) {
        const int64_t before = MIN((settings->size - 1) / 2, map % x.size);
        const int64_t after = MIN(settings->size / 2, x.size - 1 - map % x.size);
        for (int64_t i = map * x.inner; i < (map + 1) * x.inner; i++) {
            double squares = 0;
            for (int64_t near = -before; near <= after; near++)
                squares += pow(input_element(call, 0, i + near * x.inner), 2);
            const double divisor = pow(settings->bias + alpha * squares, settings->beta);
            set_output(call, i, input_element(call, 0, i) / divisor);
        }
    }
    return LANNER_OK;
}

const operator_record local_response_operator = {.name = "LocalResponse",
                                                 .settings_size = sizeof(local_response_settings),
                                                 .required_inputs = 1,
                                                 .shape = local_response_shape,
                                                 .reference = local_response_reference,
                                                 .keeps_items_apart = only_first_input_varies};

static int resampled_axis(const node *self) {
    return ((const axis_settings *)self->settings)->axis;
}

static lanner_status resample_shape(node *self, lanner_error *error) {
    const int axis = resampled_axis(self);
    const value *indices = self->inputs[1], *weights = self->inputs[2];
    TRY(expect_axis(self, axis, error));
    TRY(expect_type(self, indices, "the indices", LANNER_INT32, error));
    TRY(expect_type(self, weights, "the weights", LANNER_FLOAT32, error));
    if (indices->rank != 2 || !same_shape(indices, weights) || !indices->data || !weights->data)
        return node_error(error, LANNER_INVALID_SHAPE, self,
                          "expected two constant matrices of one shape, found %s and %s",
                          format_shape(indices->rank, indices->shape).text,
                          format_shape(weights->rank, weights->shape).text);
    const int64_t size = self->inputs[0]->shape[axis];
    for (size_t i = 0; i < indices->count; i++) {
        const int32_t index = ((const int32_t *)indices->data)[i];
        if (index < 0 || index >= size)
            return node_error(error, LANNER_INVALID_SHAPE, self,
                              "expected indices from 0 to %" PRId64 ", found %d", size - 1, index);
    }
    keep_shape(self);
    self->outputs[0]->shape[axis] = indices->shape[0];
    return LANNER_OK;
}

static lanner_status resample_reference(const operands *call, lanner_error *error) {
    (void)error;
    const node *self = call->node;
    const axis_split x = split_at(self->inputs[0], resampled_axis(self));
    const int64_t size = self->inputs[1]->shape[0], taps = self->inputs[1]->shape[1];
    for (int64_t line = 0; line < x.outer * size; line++) {
        const int32_t *indices = (const int32_t *)call->inputs[1] + line % size * taps;
        const float *weights = (const float *)call->inputs[2] + line % size * taps;
        const int64_t first = line / size * x.size;
        for (int64_t inner = 0; inner < x.inner; inner++) {
            double sum = 0;
            for (int64_t t = 0; t < taps; t++)
                sum += weights[t] * input_element(call, 0, (first + indices[t]) * x.inner + inner);
            set_output(call, line * x.inner + inner, sum);
        }
    }
    return LANNER_OK;
}

static bool resample_keeps_items(const node *self) {
    return only_first_input_varies(self) && resampled_axis(self) != 0;
}

const operator_record resample_operator = {.name = "Resample",
                                           .settings_size = sizeof(axis_settings),
                                           .required_inputs = 3,
                                           .shape = resample_shape,
                                           .reference = resample_reference,
                                           .keeps_items_apart = resample_keeps_items};
