/* Running totals: a row of them at once where the axes after the one walked are long enough, and
 * otherwise line by line. */
#include "ops/cumulate.h"

#include "ops/checks.h"
#include "ops/kernels/totals.h"

#include <math.h>

#define SHORTEST_ROW 8
/* A part of the work has at most so many columns. */
#define LONGEST_ROW 1024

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

INLINE double combine_reals(cumulate_function function, double a, double b) {
    if (function == CUMULATE_SUM) return a + b;
    if (function == CUMULATE_PRODUCT) return a * b;
    if (isnan(a) || isnan(b)) return NAN;
    return isinf(fmax(a, b)) ? fmax(a, b) : fmax(a, b) + log1p(exp(-fabs(a - b)));
}

/* The columns of one part, and the way down them. */
typedef struct {
    int64_t first, step, rows, columns;
    accumulator start;
} strip;

static void walk_rows(const operands *call, const strip *part) {
    const cumulate_settings *settings = call->node->settings;
    accumulator totals[LONGEST_ROW];
    const total_run row = {totals, call->node->inputs[0]->type, part->columns};
    const int64_t size = (int64_t)lanner_type_size(row.type);
    const binary_function function =
        settings->function == CUMULATE_SUM ? BINARY_ADD : BINARY_MULTIPLY;
    for (int64_t i = 0; i < row.count; i++) totals[i] = part->start;
    for (int64_t i = 0; i < part->rows; i++) {
        const int64_t at = (part->first + i * part->step) * size;
        if (settings->exclusive) PICK(store_totals, call->isa)(&row, (char *)call->outputs[0] + at);
        PICK(join_totals, call->isa)(&row, (const char *)call->inputs[0] + at, function, false);
        if (!settings->exclusive)
            PICK(store_totals, call->isa)(&row, (char *)call->outputs[0] + at);
    }
}

/* Inlined with constants for the usual cases. */
INLINE void walk_lines(const operands *call, strip part, cumulate_function function, bool is_real,
                       lanner_type type) {
    const bool exclusive = ((const cumulate_settings *)call->node->settings)->exclusive;
    const void *x = call->inputs[0];
    void *y = call->outputs[0];
    for (int64_t column = 0; column < part.columns; column++) {
        double real = part.start.real;
        uint64_t integer = (uint64_t)part.start.integer;
        for (int64_t i = 0, at = part.first + column; i < part.rows; i++, at += part.step)
            if (is_real) {
                const double before = real;
                real = combine_reals(function, real, real_at(type, x, at));
                set_real(type, y, at, exclusive ? before : real);
            } else {
                const uint64_t before = integer, next = (uint64_t)integer_at(type, x, at);
                integer = function == CUMULATE_SUM ? integer + next : integer * next;
                set_integer(type, y, at, (int64_t)(exclusive ? before : integer));
            }
    }
}

static void walk_strip(const operands *call, strip part) {
    const cumulate_function function = ((const cumulate_settings *)call->node->settings)->function;
    const lanner_type type = call->node->inputs[0]->type;
    if (part.columns >= SHORTEST_ROW && function != CUMULATE_LOG_SUM_EXP) walk_rows(call, &part);
    else if (function == CUMULATE_SUM && type == LANNER_FLOAT32)
        walk_lines(call, part, CUMULATE_SUM, true, LANNER_FLOAT32);
    else if (function == CUMULATE_SUM && type == LANNER_INT64)
        walk_lines(call, part, CUMULATE_SUM, false, LANNER_INT64);
    else walk_lines(call, part, function, type_is_float(type), type);
}

static work_split cumulate_split(const node *self) {
    const value *input = self->inputs[0];
    const int64_t parts =
        shape_product(input->shape, 0, ((const cumulate_settings *)self->settings)->axis) *
        divide_up(row_length(self), LONGEST_ROW);
    return (work_split){parts, 2 * (double)input->count / (double)parts};
}

static lanner_status cumulate_reference(const operands *call, lanner_error *error) {
    (void)error;
    static const double identities[] = {0, 1, -INFINITY};
    const cumulate_settings *settings = call->node->settings;
    const value *input = call->node->inputs[0];
    const int64_t size = input->shape[settings->axis], length = row_length(call->node),
                  strips = divide_up(length, LONGEST_ROW);
    const accumulator start =
        type_is_float(input->type)
            ? (accumulator){identities[settings->function]}
            : (accumulator){.integer = settings->function == CUMULATE_PRODUCT};
    for (int64_t part = call->begin; part < call->end; part++) {
        const int64_t row = part / strips * size + (settings->reverse ? size - 1 : 0),
                      column = part % strips * LONGEST_ROW;
        walk_strip(call, (strip){row * length + column, settings->reverse ? -length : length, size,
                                 MIN(length - column, LONGEST_ROW), start});
    }
    return LANNER_OK;
}

const operator_record cumulate_operator = {.name = "Cumulate",
                                           .settings_size = sizeof(cumulate_settings),
                                           .required_inputs = 1,
                                           .shape = cumulate_shape,
                                           .reference = cumulate_reference,
                                           .split = cumulate_split};
