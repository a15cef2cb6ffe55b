/* Products of float64 and of integers, as a step whose rows are those of the output and whose
 * columns are panels. */
#include "cpu/kernels/wide_product.h"

#include "cpu/steps/steps.h"
#include "ops/layer.h"
#include "ops/movement.h"

enum { A, B, BIAS, OUTPUT, OPERAND_COUNT };

/* So many rows share one packing of a panel, and stay in cache for the next. */
#define MOST_ROWS 256

typedef struct {
    wide_product_kernel *multiply;
    lanner_type type;
    view a, b; /* with the output's leading axes, and then two of their own */
    int64_t panel_columns;
} wide_step;

static lanner_status run_wide_product(const task *work) {
    const wide_step *self = work->settings;
    const view *a = &self->a, *b = &self->b;
    const int leading = a->rank - 2;
    const int64_t size = (int64_t)a->element_size, columns = b->shape[leading + 1];
    wide_product p = {self->type,
                      .depth = b->shape[leading],
                      .a_strides = {a->strides[leading], a->strides[leading + 1]},
                      .b_strides = {b->strides[leading], b->strides[leading + 1]},
                      .output_pitch = columns,
                      .panel = work->scratch};
    for (int64_t row = work->rows.begin; row < work->rows.end; row += p.rows) {
        const int64_t matrix = leading ? row_start(b, leading, row / a->shape[leading]) : 0;
        p.rows = MIN(row_run(a, leading + 1, row, work->rows.end), MOST_ROWS);
        p.a = (const char *)work->data[A] + row_start(a, leading + 1, row) * size;
        for (int64_t panel = work->columns.begin; panel < work->columns.end; panel++) {
            const int64_t first = panel * self->panel_columns;
            p.columns = MIN(columns - first, self->panel_columns);
            p.b = (const char *)work->data[B] + (matrix + first * p.b_strides[1]) * size;
            p.bias = work->data[BIAS] ? (const char *)work->data[BIAS] + first * size : NULL;
            p.output = (char *)work->data[OUTPUT] + (row * columns + first) * size;
            self->multiply(&p);
        }
    }
    return LANNER_OK;
}

static view as_matrices(view matrices, const value *output, int leading, int64_t rows,
                        int64_t columns) {
    int64_t shape[MAX_RANK];
    for (int axis = 0; axis < leading; axis++) shape[axis] = output->shape[axis];
    shape[leading] = rows;
    shape[leading + 1] = columns;
    return broadcast(&matrices, leading + 2, shape);
}

bool wide_product_steps(lowering *lower, const node *self) {
    const matmul_settings *settings = self->settings;
    const value *a = self->inputs[LAYER_INPUT], *b = self->inputs[LAYER_WEIGHTS],
                *output = self->outputs[0];
    if ((a->type != LANNER_FLOAT64 && a->type != LANNER_INT64 && a->type != LANNER_INT32) ||
        !b->count || settings->epilogue.activation.function != UNARY_IDENTITY ||
        self->inputs[LAYER_SCALE] || self->inputs[LAYER_RESIDUAL])
        return false;
    const int leading = output->rank - (a->rank > 1) - (b->rank > 1);
    const int64_t depth = a->shape[a->rank - 1], columns = matmul_columns(self);
    view views[OPERAND_COUNT] = {view_of(lower, a), view_of(lower, b)};
    if (b->rank == 1) views[B] = with_shape(views[B], SHAPE(depth, 1));
    else if (settings->transposed_weights)
        views[B] = permuted(&views[B], order_with_last(b->rank, b->rank - 2));
    if (self->inputs[LAYER_BIAS]) views[BIAS] = dense_input(lower, self->inputs[LAYER_BIAS]);
    views[OUTPUT] = dense_output(lower, output);
    wide_step *plan = BUILD_NEW(lower->build, wide_step, 1);
    step *added = add_step(lower, "wide matmul", run_wide_product, plan,
                           (int64_t)output->count / columns, OPERAND_COUNT);
    if (!added) return true;
    *plan = (wide_step){
        PICK(multiply_wide, lower->target->isa), a->type,
        as_matrices(views[A], output, leading, a->rank > 1 ? a->shape[a->rank - 2] : 1, depth),
        as_matrices(views[B], output, leading, depth, columns), lower->target->panel_columns / 2};
    for (int i = A; i < OUTPUT; i++)
        if (views[i].buffer) added->operands[i] = read_all(&views[i]);
    added->operands[OUTPUT] = write_all(&views[OUTPUT]);
    added->columns = divide_up(columns, plan->panel_columns);
    added->cell_cost = vector_cost(lower, 2 * plan->panel_columns, 0.5 * (double)depth + 2);
    added->column_cost = 4 * (double)depth;
    added->scratch_bytes = (size_t)((depth + 1) * plan->panel_columns) * sizeof(int64_t);
    return true;
}
