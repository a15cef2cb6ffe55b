/* Sums and means of a dequantised tensor, taken on its bytes where those lie in long runs. */
#include "cpu/kernels/reduce.h"
#include "cpu/steps/flat.h"
#include "cpu/steps/steps.h"
#include "ops/quantize.h"

#define LEAST_RUN 32

enum { INPUT, OUTPUT };

typedef struct {
    byte_sum_kernel *sum;
    int64_t pitch, columns, zero;
    double factor;
} byte_sum_step;

static lanner_status run_byte_sums(const task *work) {
    const byte_sum_step *self = work->settings;
    for (int64_t row = work->rows.begin; row < work->rows.end; row++) {
        const int64_t sum =
            self->sum((const uint8_t *)work->data[INPUT] + row * self->pitch, self->columns);
        ((float *)work->data[OUTPUT])[row] =
            (float)((double)(sum - self->zero * self->columns) * self->factor);
    }
    return LANNER_OK;
}

/* Whether the reduction can read the input of this Dequantize instead; if so, as which matrix. */
static bool reads_bytes(lowering *lower, const node *source, const node *reduction, grid *points,
                        view *matrix) {
    if (!source || source->op != &dequantize_operator || !reduction ||
        reduction->op != &reduce_operator || only_reader(source->outputs[0]) != reduction ||
        !read_grid(source, points) || points->rounding.type != LANNER_UINT8)
        return false;
    const reduce_settings *settings = reduction->settings;
    const value *bytes = source->inputs[QUANTIZED_DATA];
    const int first = settings->axes ? __builtin_ctz(settings->axes) : 0;
    const int64_t columns = shape_product(bytes->shape, first, bytes->rank);
    return settings->function <= REDUCE_MEAN && bytes->count && columns >= LEAST_RUN &&
           settings->axes == (1u << bytes->rank) - (1u << first) &&
           lies_flat(lower, bytes, plain_order(), columns, matrix);
}

/* Takes both nodes, and does nothing for the Dequantize. */
bool byte_sum_steps(lowering *lower, const node *self) {
    grid points;
    view matrix;
    if (self->op == &dequantize_operator)
        return reads_bytes(lower, self, only_reader(self->outputs[0]), &points, &matrix);
    if (!reads_bytes(lower, self->inputs[0]->producer, self, &points, &matrix)) return false;
    const view results = flat_output(lower, self->outputs[0], plain_order(), 1);
    byte_sum_step *settings = BUILD_NEW(lower->build, byte_sum_step, 1);
    step *added = add_step(lower, "int8 sum", run_byte_sums, settings, matrix.shape[0], 2);
    if (!added) return true;
    const bool is_mean = ((const reduce_settings *)self->settings)->function == REDUCE_MEAN;
    *settings =
        (byte_sum_step){PICK(sum_bytes, lower->target->isa), matrix.strides[0], matrix.shape[1],
                        points.zero, points.scale / (double)(is_mean ? matrix.shape[1] : 1)};
    added->operands[INPUT] = read_rows(lower, &matrix, 1, NULL);
    added->operands[OUTPUT] = write_rows(lower, &results, 1);
    added->cell_cost = vector_cost(lower, matrix.shape[1], 0.5) + 30;
    return true;
}
