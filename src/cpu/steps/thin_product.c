/* Products of a few rows with matrices that a run supplies, which are not worth packing. The step's
 * rows are the matrices. */
#include "cpu/kernels/thin_product.h"

#include "cpu/steps/steps.h"
#include "ops/layer.h"

/* Each of the step's columns is so many of the product's. */
#define COLUMN_FLOATS 48

enum { OUTPUT = LAYER_INPUT_COUNT };

typedef struct {
    thin_product_kernel *multiply;
    int64_t rows, depth, columns;
} thin_step;

static lanner_status run_thin_product(const task *work) {
    const thin_step *self = work->settings;
    const int64_t first = work->columns.begin * COLUMN_FLOATS,
                  end = MIN(work->columns.end * COLUMN_FLOATS, self->columns);
    const float *bias = work->data[LAYER_BIAS];
    for (int64_t i = work->rows.begin; i < work->rows.end; i++)
        self->multiply(
            (thin_product){(float *)work->data[OUTPUT] + i * self->rows * self->columns + first,
                           (const float *)work->data[LAYER_INPUT] + i * self->rows * self->depth,
                           (const float *)work->data[LAYER_WEIGHTS] +
                               i * self->depth * self->columns + first,
                           bias ? bias + first : NULL, self->depth, end - first, self->columns},
            self->rows);
    return LANNER_OK;
}

static bool is_plain(const node *self) {
    const matmul_settings *settings = self->settings;
    return self->outputs[0]->type == LANNER_FLOAT32 && !settings->transposed_weights &&
           settings->epilogue.activation.function == UNARY_IDENTITY && !self->inputs[LAYER_SCALE] &&
           !self->inputs[LAYER_RESIDUAL];
}

bool thin_product_steps(lowering *lower, const node *self) {
    const value *a = self->inputs[LAYER_INPUT], *b = self->inputs[LAYER_WEIGHTS];
    if (!is_plain(self) || is_constant(b) || !b->count || b->rank < 2) return false;
    const view weights = view_of(lower, b);
    const int64_t depth = a->shape[a->rank - 1], columns = matmul_columns(self),
                  all_rows = (int64_t)self->outputs[0]->count / columns,
                  matrices = (int64_t)b->count / depth / columns, rows = all_rows / matrices;
    /* No axis may be broadcast, unless all share one matrix. */
    const bool pairs_up = (int64_t)a->count == all_rows * depth &&
                          (matrices == 1 || (a->rank > 1 && rows == a->shape[a->rank - 2]));
    if (rows > MOST_THIN_ROWS || columns < lower->target->lanes || !pairs_up || !is_dense(&weights))
        return false;
    thin_step *plan = BUILD_NEW(lower->build, thin_step, 1);
    step *added = add_dense_step(lower, "thin matmul", run_thin_product, plan, matrices);
    if (!added) return true;
    *plan = (thin_step){PICK(multiply_thin, lower->target->isa), rows, depth, columns};
    added->columns = divide_up(columns, COLUMN_FLOATS);
    added->cell_cost = vector_cost(lower, COLUMN_FLOATS, (double)depth * (2 + (double)rows / 2));
    return true;
}
