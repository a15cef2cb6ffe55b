/* Steps that combine along axes: reductions, softmax and local response. */
#include "cpu/kernels/reduce.h"

#include "cpu/steps/flat.h"
#include "cpu/steps/steps.h"
#include "ops/elementwise.h"
#include "ops/movement.h"

/* From this many rows on, each lane first reduces the rows that it owns. */
#define LEAST_STAGED_ROWS 100

enum { INPUT, OUTPUT };

typedef struct {
    int64_t input_pitch, output_pitch, columns;
    int64_t rows_each, lanes; /* of a reduction down the rows */
    reduce_function function;
    float factor;
    const void *settings; /* the node's */
    instruction_set isa;
    bool squares;
} row_step;

static row_block task_block(const task *work) {
    const row_step *self = work->settings;
    return (row_block){(float *)work->data[OUTPUT] + work->rows.begin * self->output_pitch,
                       (const float *)work->data[INPUT] + work->rows.begin * self->input_pitch,
                       self->output_pitch,
                       self->input_pitch,
                       range_length(work->rows),
                       self->columns,
                       self->squares};
}

static lanner_status run_down(const task *work) {
    const row_step *self = work->settings;
    const int64_t first = work->columns.begin * self->lanes,
                  end = MIN(work->columns.end * self->lanes, self->columns);
    for (int64_t row = work->rows.begin; row < work->rows.end; row++) {
        const row_block block = {(float *)work->data[OUTPUT] + (row * self->output_pitch + first),
                                 (const float *)work->data[INPUT] +
                                     (row * self->rows_each * self->input_pitch + first),
                                 0,
                                 self->input_pitch,
                                 self->rows_each,
                                 end - first,
                                 self->squares};
        PICK(reduce_down, self->isa)(&block, self->function, self->factor);
    }
    return LANNER_OK;
}

static lanner_status run_across(const task *work) {
    const row_step *self = work->settings;
    const row_block block = task_block(work);
    PICK(reduce_across, self->isa)(&block, self->function, self->factor);
    return LANNER_OK;
}

static lanner_status run_softmax(const task *work) {
    const row_step *self = work->settings;
    const row_block block = task_block(work);
    PICK(softmax_rows, self->isa)(&block, ((const softmax_settings *)self->settings)->logarithm);
    return LANNER_OK;
}

static lanner_status run_local_response(const task *work) {
    const row_step *self = work->settings;
    const row_block block = task_block(work);
    PICK(local_response_rows, self->isa)(&block, self->settings, work->scratch);
    return LANNER_OK;
}

/* Between two matrices, with `cycles` for each vector of input. */
static step *add_row_step(lowering *lower, const char *kernel, step_function *run, row_step plan,
                          const view *input, const view *output, double cycles) {
    row_step *self = BUILD_NEW(lower->build, row_step, 1);
    step *added = add_step(lower, kernel, run, self, output->shape[0], 2);
    if (!added) return NULL;
    *self = (row_step){input->strides[0],    output->strides[0],
                       input->shape[1],      input->shape[0] / output->shape[0],
                       lower->target->lanes, plan.function,
                       plan.factor,          lower->node->settings,
                       lower->target->isa,   plan.squares};
    const row_map *map = self->rows_each > 1 ? map_to_rows(lower, self->rows_each) : NULL;
    added->operands[INPUT] = read_rows(lower, input, 1, map);
    added->operands[OUTPUT] = write_rows(lower, output, 1);
    added->columns = run == run_down ? divide_up(self->columns, self->lanes) : 1;
    added->cell_cost = vector_cost(lower, self->columns, cycles * (double)self->rows_each) /
                           (double)added->columns +
                       10;
    return added;
}

/* Keeps the order within each of the first `rank` axes: the others, and then the reduced ones. */
static axis_order with_reduced_late(axis_order order, int rank, unsigned axes) {
    axis_order result = order;
    int place = 0;
    for (unsigned reduced = 0; reduced < 2; reduced++)
        for (int i = 0; i < rank; i++)
            if ((axes >> order.axes[i] & 1) == reduced) result.axes[place++] = order.axes[i];
    return result;
}

static void reduce_rows(lowering *lower, const node *self, row_step plan, axis_order order) {
    const value *input = self->inputs[0];
    view matrix = matrix_input(lower, input, order);
    const view output = matrix_output(lower, self->outputs[0], order, false);
    const int64_t rows_each = matrix.shape[0] / output.shape[0],
                  line = input->shape[order.axes[input->rank - 2]];
    if (rows_each >= LEAST_STAGED_ROWS && line > 1 && line < rows_each) {
        const view lines = temporary_matrix(lower, matrix.shape[0] / line, matrix.shape[1]);
        add_row_step(lower, "reduce", run_down,
                     (row_step){.function = plan.function, .factor = 1, .squares = plan.squares},
                     &matrix, &lines, 1.3);
        matrix = lines;
        plan.squares = false;
    }
    add_row_step(lower, "reduce", run_down, plan, &matrix, &output, 1.3);
}

static void reduce_columns(lowering *lower, const node *self, row_step plan, axis_order order) {
    const value *input = self->inputs[0];
    const int64_t rows = (int64_t)self->outputs[0]->count, columns = (int64_t)input->count / rows,
                  line = input->shape[order.axes[input->rank - 1]];
    view matrix;
    if (!lies_flat(lower, input, order, columns, &matrix) && line >= lower->target->lanes &&
        lies_flat(lower, input, order, line, &matrix)) {
        /* Lines with gaps between them are each reduced first. */
        const view lines =
            temporary(lower, sizeof(float), SHAPE(matrix.shape[0], 1), plain_order(), false);
        add_row_step(lower, "reduce", run_across,
                     (row_step){.function = plan.function, .factor = 1, .squares = plan.squares},
                     &matrix, &lines, 1.3);
        matrix = with_shape(lines, SHAPE(rows, columns / line));
        plan.squares = false;
    } else {
        matrix = flat_input(lower, input, order, columns);
    }
    const view results = flat_output(lower, self->outputs[0], order, 1);
    add_row_step(lower, "reduce", run_across, plan, &matrix, &results, 1.3);
}

/* For when several axes lie inside the reduced ones, and make one long row. */
static bool reduce_planes(lowering *lower, const node *self, row_step plan, axis_order order) {
    const value *input = self->inputs[0];
    const unsigned axes = ((const reduce_settings *)self->settings)->axes;
    int outer = input->rank;
    int64_t columns = 1;
    while (!(axes >> order.axes[outer - 1] & 1)) columns *= input->shape[order.axes[--outer]];
    order = with_reduced_late(order, outer, axes);
    view matrix;
    if (columns == input->shape[order.axes[input->rank - 1]] ||
        !lies_flat(lower, input, order, columns, &matrix))
        return false;
    const view results = flat_output(lower, self->outputs[0], order, columns);
    add_row_step(lower, "reduce", run_down, plan, &matrix, &results, 1.3);
    return true;
}

/* Whether the value is x * x, and is only added up. */
static bool is_summed_square(const value *tensor) {
    const node *product = tensor->producer, *sum = only_reader(tensor);
    return product && product->op == &binary_operator && tensor->type == LANNER_FLOAT32 &&
           ((const binary_settings *)product->settings)->function == BINARY_MULTIPLY &&
           product->inputs[0] == product->inputs[1] && sum && sum->op == &reduce_operator &&
           ((const reduce_settings *)sum->settings)->function <= REDUCE_MEAN &&
           sum->outputs[0]->count < tensor->count;
}

/* Such a value gets the view of x, which the sum squares as it reads. */
bool summed_square_steps(lowering *lower, const node *self) {
    if (!is_summed_square(self->outputs[0])) return false;
    set_view(lower, self->outputs[0], view_of(lower, self->inputs[0]));
    return true;
}

bool reduce_steps(lowering *lower, const node *self) {
    const reduce_settings *settings = self->settings;
    const value *input = self->inputs[0];
    const size_t count = input->count / self->outputs[0]->count;
    if (input->type != LANNER_FLOAT32 || settings->function == REDUCE_PRODUCT || count < 2)
        return false;
    const bool is_mean = settings->function == REDUCE_MEAN;
    const row_step plan = {.function = is_mean ? REDUCE_SUM : settings->function,
                           .factor = is_mean ? 1 / (float)count : 1,
                           .squares = is_summed_square(input)};
    const view found = view_of(lower, input);
    const axis_order order = order_of(&found);
    const int last = order.axes[input->rank - 1];
    if (settings->axes >> last & 1)
        reduce_columns(lower, self, plan, with_reduced_late(order, input->rank, settings->axes));
    else if (!reduce_planes(lower, self, plan, order))
        reduce_rows(lower, self, plan, with_reduced_late(order, input->rank - 1, settings->axes));
    return true;
}

/* A step whose rows each run along one axis. */
static step *add_axis_step(lowering *lower, const char *kernel, step_function *run, int axis,
                           double cycles) {
    const node *self = lower->node;
    const view found = view_of(lower, self->inputs[0]);
    const axis_order order = with_reduced_late(order_of(&found), found.rank, 1u << axis);
    const view input = matrix_input(lower, self->inputs[0], order);
    const view output =
        matrix_output(lower, self->outputs[0], order, input.strides[0] != input.shape[1]);
    return add_row_step(lower, kernel, run, (row_step){0}, &input, &output, cycles);
}

bool softmax_steps(lowering *lower, const node *self) {
    const int axis = ((const softmax_settings *)self->settings)->axis;
    if (self->inputs[0]->type != LANNER_FLOAT32) return false;
    step *added = add_axis_step(lower, "softmax", run_softmax, axis, 9);
    if (added) added->cell_cost += 20;
    return true;
}

bool local_response_steps(lowering *lower, const node *self) {
    const int64_t size = ((const local_response_settings *)self->settings)->size,
                  channels = self->inputs[0]->shape[1];
    if (self->inputs[0]->type != LANNER_FLOAT32 || size > 2 * channels) return false;
    step *added = add_axis_step(lower, "local response", run_local_response, 1, 14);
    if (added) added->scratch_bytes = 2 * (size_t)(channels + size) * sizeof(float);
    return true;
}
