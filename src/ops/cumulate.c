/* Keeps a row of running totals, one for each position of the axes after the one walked. */
#include "ops/cumulate.h"

#include "ops/checks.h"
#include "ops/elements.h"

#include <math.h>

static lanner_status cumulate_shape(node *self, lanner_error *error) {
    const cumulate_settings *settings = self->settings;
    TRY((settings->function == CUMULATE_LOG_SUM_EXP ? expect_floats : expect_numbers)(self, error));
    TRY(expect_axis(self, settings->axis, error));
    keep_shape(self);
    return LANNER_OK;
}

static int64_t row_length(const node *self) {
    const value *input = self->inputs[0];
    const int axis = ((const cumulate_settings *)self->settings)->axis;
    return input->count ? shape_product(input->shape, axis + 1, input->rank) : 0;
}

static size_t cumulate_scratch(const node *self) {
    return (size_t)row_length(self) * sizeof(accumulator);
}

static double combine_reals(cumulate_function function, double a, double b) {
    if (function == CUMULATE_SUM) return a + b;
    if (function == CUMULATE_PRODUCT) return a * b;
    if (isnan(a) || isnan(b)) return NAN;
    return isinf(fmax(a, b)) ? fmax(a, b) : fmax(a, b) + log1p(exp(-fabs(a - b)));
}

static void add_row(const operands *call, int64_t first, int64_t length) {
    const cumulate_settings *settings = call->node->settings;
    const lanner_type type = call->node->inputs[0]->type;
    accumulator *totals = call->scratch;
    const bool is_float = type_is_float(type);
    for (int64_t i = 0, at = first; i < length; i++, at++) {
        const accumulator before = totals[i];
        if (is_float) {
            totals[i].real =
                combine_reals(settings->function, before.real, real_at(type, call->inputs[0], at));
            set_real(type, call->outputs[0], at,
                     settings->exclusive ? before.real : totals[i].real);
            continue;
        }
        const uint64_t a = (uint64_t)before.integer,
                       b = (uint64_t)read_integer(type, call->inputs[0], (size_t)at);
        totals[i].integer = (int64_t)(settings->function == CUMULATE_SUM ? a + b : a * b);
        write_integer(type, call->outputs[0], (size_t)at,
                      settings->exclusive ? before.integer : totals[i].integer);
    }
}

/* The usual case, whose one total stays in a register. */
static void sum_floats(const float *input, float *output, int64_t count) {
    double total = 0;
    for (int64_t i = 0; i < count; i++) output[i] = (float)(total += input[i]);
}

static work_split cumulate_split(const node *self) {
    const value *input = self->inputs[0];
    const int64_t blocks =
        shape_product(input->shape, 0, ((const cumulate_settings *)self->settings)->axis);
    return (work_split){blocks, 3 * (double)input->count / (double)blocks};
}

static lanner_status cumulate_reference(const operands *call, lanner_error *error) {
    (void)error;
    static const double identities[] = {0, 1, -INFINITY};
    const cumulate_settings *settings = call->node->settings;
    const value *input = call->node->inputs[0];
    const int64_t size = input->shape[settings->axis], length = row_length(call->node);
    const accumulator start =
        type_is_float(input->type)
            ? (accumulator){identities[settings->function]}
            : (accumulator){.integer = settings->function == CUMULATE_PRODUCT};
    const bool is_plain_sum = input->type == LANNER_FLOAT32 && settings->function == CUMULATE_SUM &&
                              length == 1 && !settings->exclusive && !settings->reverse;
    for (int64_t part = call->begin; part < call->end; part++) {
        const int64_t block = part * size * length;
        if (is_plain_sum) {
            sum_floats((const float *)call->inputs[0] + block, (float *)call->outputs[0] + block,
                       size);
            continue;
        }
        for (int64_t i = 0; i < length; i++) ((accumulator *)call->scratch)[i] = start;
        for (int64_t row = 0; row < size; row++)
            add_row(call, block + (settings->reverse ? size - 1 - row : row) * length, length);
    }
    return LANNER_OK;
}

const operator_record cumulate_operator = {.name = "Cumulate",
                                           .settings_size = sizeof(cumulate_settings),
                                           .required_inputs = 1,
                                           .shape = cumulate_shape,
                                           .reference = cumulate_reference,
                                           .scratch_bytes = cumulate_scratch,
                                           .split = cumulate_split};
