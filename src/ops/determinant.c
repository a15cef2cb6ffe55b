/* Gaussian elimination with partial pivoting, in float64. */
#include "ops/determinant.h"

#include "ops/checks.h"
#include "ops/elements.h"

#include <math.h>

static lanner_status determinant_shape(node *self, lanner_error *error) {
    const value *input = self->inputs[0];
    TRY(expect_floats(self, error));
    if (input->rank < 2 || input->shape[input->rank - 1] != input->shape[input->rank - 2])
        return node_error(error, LANNER_INVALID_SHAPE, self,
                          "expected square matrices, found shape %s",
                          format_shape(input->rank, input->shape).text);
    set_shape(self->outputs[0], input->type, input->rank - 2, input->shape);
    return LANNER_OK;
}

static int64_t side_of(const node *self) {
    return self->inputs[0]->shape[self->inputs[0]->rank - 1];
}

static size_t determinant_scratch(const node *self) {
    return self->inputs[0]->count ? (size_t)(side_of(self) * side_of(self)) * sizeof(double) : 0;
}

static double eliminate(double *matrix, int64_t side) {
    double result = 1;
    for (int64_t column = 0; column < side; column++) {
        double *top = matrix + column * side, *pivot = top, *end = matrix + side * side;
        for (double *row = top + side; row < end; row += side)
            if (fabs(row[column]) > fabs(pivot[column])) pivot = row;
        for (int64_t i = column; i < side; i++) {
            const double kept = top[i];
            top[i] = pivot[i], pivot[i] = kept;
        }
        result *= pivot == top ? top[column] : -top[column];
        if (top[column] == 0) break;
        for (double *row = top + side; row < end; row += side) {
            const double factor = row[column] / top[column];
            for (int64_t i = column + 1; i < side; i++) row[i] -= factor * top[i];
        }
    }
    return result;
}

static lanner_status determinant_reference(const operands *call, lanner_error *error) {
    (void)error;
    const value *output = call->node->outputs[0];
    const int64_t side = side_of(call->node);
    double *matrix = call->scratch;
    for (int64_t index = 0; index < (int64_t)output->count; index++) {
        for (int64_t i = 0; i < side * side; i++)
            matrix[i] = real_at(output->type, call->inputs[0], index * side * side + i);
        set_real(output->type, call->outputs[0], index, eliminate(matrix, side));
    }
    return LANNER_OK;
}

const operator_record determinant_operator = {.name = "Det",
                                              .required_inputs = 1,
                                              .shape = determinant_shape,
                                              .reference = determinant_reference,
                                              .scratch_bytes = determinant_scratch};
