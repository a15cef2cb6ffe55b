/* Float32 elementwise nodes, alone or fused. Each instruction runs over a block that fits in the
 * first-level cache. The output takes the layout of the largest input. */
#include "cpu/kernels/copy.h"
#include "cpu/kernels/elementwise.h"
#include "cpu/steps/steps.h"
#include "ops/movement.h"

#define BLOCK_FLOATS 1024
/* The step's columns are so many floats each. */
#define COLUMN_FLOATS 256

typedef struct {
    formula_settings formula;
    size_t input_count;
    view *views; /* the inputs and then the output, all with one shape; the last axis is the columns
                  */
    unary_kernel *unary;
    binary_kernel *binary;
    copy_kernel *copy;
} formula_step;

typedef struct {
    const float *data;
    int64_t pitch;
} block_operand;

static block_operand fetch_input(const formula_step *self, const task *work, size_t index,
                                 range rows, range columns) {
    const view *input = &self->views[index];
    const int row_rank = input->rank - 1;
    const int64_t pitch = input->strides[row_rank - 1], length = range_length(columns);
    const float *first = (const float *)work->data[index] + row_start(input, row_rank, rows.begin);
    if (input->strides[row_rank] || length == 1)
        return (block_operand){first + columns.begin * input->strides[row_rank], pitch};
    /* One float stands for a whole row. */
    float *spread = (float *)work->scratch + index * BLOCK_FLOATS;
    self->copy(&(copy_box){spread,
                           first,
                           sizeof(float),
                           {1, pitch ? range_length(rows) : 1, length},
                           {0, length, 1},
                           {0, pitch, 0}});
    return (block_operand){spread, pitch ? length : 0};
}

static void run_block(const formula_step *self, const task *work, range rows, range columns) {
    block_operand values[MAX_FORMULA_INPUTS + MAX_FORMULA_LENGTH];
    const size_t count = self->input_count;
    for (size_t i = 0; i < count; i++) values[i] = fetch_input(self, work, i, rows, columns);
    const view *output = &self->views[count];
    for (size_t i = 0; i < self->formula.length; i++) {
        const instruction *next = &self->formula.instructions[i];
        const block_operand a = values[next->a],
                            b = next->is_binary ? values[next->b] : (block_operand){0};
        elementwise_block block = {(float *)work->scratch + (count + i) * BLOCK_FLOATS,
                                   a.data,
                                   b.data,
                                   range_length(columns),
                                   a.pitch,
                                   b.pitch,
                                   range_length(rows),
                                   range_length(columns)};
        if (i + 1 == self->formula.length) {
            block.output = (float *)work->data[count] +
                           (row_start(output, output->rank - 1, rows.begin) + columns.begin);
            block.output_pitch = output->strides[output->rank - 2];
        }
        if (next->is_binary) self->binary(&block, next->binary);
        else self->unary(&block, &next->unary);
        values[count + i] = (block_operand){block.output, block.output_pitch};
    }
}

static lanner_status run_formula(const task *work) {
    const formula_step *self = work->settings;
    const int row_rank = self->views->rank - 1;
    const range columns = {work->columns.begin * COLUMN_FLOATS,
                           MIN(work->columns.end * COLUMN_FLOATS, self->views->shape[row_rank])};
    const int64_t most_rows = MAX(BLOCK_FLOATS / range_length(columns), 1);
    for (int64_t row = work->rows.begin, count; row < work->rows.end; row += count) {
        count = MIN(most_rows, row_run(self->views, row_rank, row, work->rows.end));
        for (int64_t column = columns.begin; column < columns.end; column += BLOCK_FLOATS)
            run_block(self, work, (range){row, row + count},
                      (range){column, MIN(column + BLOCK_FLOATS, columns.end)});
    }
    return LANNER_OK;
}

static formula_settings as_formula(const node *self) {
    if (self->op == &formula_operator) return *(const formula_settings *)self->settings;
    instruction only = {self->op == &binary_operator, 0, 1};
    if (only.is_binary) only.binary = ((const binary_settings *)self->settings)->function;
    else only.unary = *(const unary_settings *)self->settings;
    return (formula_settings){1, {only}};
}

/* The input in the output's shape, contiguous or constant along the innermost axis of `order`. */
static view input_along(lowering *lower, const value *tensor, const value *output,
                        axis_order order) {
    view found = view_of(lower, tensor);
    int64_t shape[MAX_RANK];
    for (int axis = 0, missing = output->rank - found.rank; axis < output->rank; axis++)
        shape[axis] = axis < missing ? 1 : found.shape[axis - missing];
    found = broadcast(&found, output->rank, shape);
    const int64_t stride = output->rank ? found.strides[order.axes[output->rank - 1]] : 0;
    if (stride != 0 && stride != 1) {
        const view copy = temporary(lower, sizeof(float), output->rank, shape, order, false);
        copy_view(lower, &copy, &found);
        found = copy;
    }
    return broadcast(&found, output->rank, output->shape);
}

/* Leaves the views with row axes and then one axis of columns. */
static void arrange_axes(const lowering *lower, view *views, size_t count, axis_order order) {
    for (size_t i = 0; i < count; i++) views[i] = permuted(&views[i], order);
    /* Short rows are joined where they can be, though the step can then be in no chain. */
    const int rank = views->rank;
    if (rank > 0)
        merge_axes(views, count, 0,
                   views->shape[rank - 1] < lower->target->lanes ? rank : MAX(rank - 1, 1));
    const int64_t columns = views->rank ? views->shape[0] : 1;
    for (size_t i = 0; i < count; i++)
        if (views[i].rank < 2) views[i] = broadcast(&views[i], SHAPE(1, columns));
}

bool formula_steps(lowering *lower, const node *self) {
    const value *output = self->outputs[0], *largest = self->inputs[0];
    const size_t count = self->input_count;
    for (size_t i = 0; i < count; i++) {
        const value *input = self->inputs[i];
        if (input->type != LANNER_FLOAT32 || output->type != LANNER_FLOAT32) return false;
        if (input->count > largest->count ||
            (input->count == largest->count && is_constant(largest)))
            largest = input;
    }
    view *views = BUILD_NEW(lower->build, view, count + 1);
    formula_step *settings = BUILD_NEW(lower->build, formula_step, 1);
    if (!settings) return true;
    const view found = view_of(lower, largest),
               lead = broadcast(&found, output->rank, output->shape);
    /* An input that is itself broadcast says nothing about the axes that it lacks. */
    const axis_order order =
        largest->count < output->count && is_dense(&found) ? plain_order() : order_of(&lead);
    view matrix;
    const bool padded = as_matrix(&lead, order, &matrix) && matrix.strides[0] != matrix.shape[1];
    for (size_t i = 0; i < count; i++)
        views[i] = input_along(lower, self->inputs[i], output, order);
    views[count] = ordered_output(lower, output, order, padded);
    arrange_axes(lower, views, count + 1, order);

    const instruction_set isa = lower->target->isa;
    *settings = (formula_step){
        as_formula(self),       count, views, PICK(unary_block, isa), PICK(binary_block, isa),
        PICK(copy_strided, isa)};
    const int row_rank = views->rank - 1;
    step *added = add_step(lower, "elementwise", run_formula, settings,
                           shape_product(views->shape, 0, row_rank), count + 1);
    if (!added) return true;
    for (size_t i = 0; i < count; i++)
        added->operands[i] = read_rows(lower, &views[i], row_rank, NULL);
    added->operands[count] = write_rows(lower, &views[count], row_rank);
    added->columns = divide_up(views->shape[row_rank], COLUMN_FLOATS);
    added->scratch_bytes = (count + settings->formula.length) * BLOCK_FLOATS * sizeof(float);
    added->cell_cost =
        vector_cost(lower, views->shape[row_rank], 3.0 * (double)settings->formula.length) /
        (double)added->columns;
    return true;
}
