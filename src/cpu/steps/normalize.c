/* Normalisation as a step: of rows one by one, or of the channels of channels-last images. */
#include "cpu/kernels/normalize.h"

#include "cpu/steps/steps.h"
#include "ops/movement.h"

enum { INPUT, SCALE, BIAS, OUTPUT, OPERAND_COUNT };

typedef struct {
    normalize_kernel *kernel;
    const normalize_settings *settings;
    row_block block;
} normalize_step;

static lanner_status run_normalize(const task *work) {
    const normalize_step *self = work->settings;
    row_block block = self->block;
    block.input = (const float *)work->data[INPUT] + work->rows.begin * block.input_pitch;
    block.output = (float *)work->data[OUTPUT] + work->rows.begin * block.output_pitch;
    block.rows = range_length(work->rows);
    self->kernel(&block, self->settings, work->data[SCALE], work->data[BIAS]);
    return LANNER_OK;
}

#define COLUMN_FLOATS (CACHE_LINE / (int64_t)sizeof(float))

typedef struct {
    normalize_columns_kernel *kernel;
    const normalize_settings *settings;
    row_block image;
} instance_step;

static lanner_status run_instances(const task *work) {
    const instance_step *self = work->settings;
    const int64_t first = work->columns.begin * COLUMN_FLOATS;
    row_block block = self->image;
    block.columns = MIN(work->columns.end * COLUMN_FLOATS, block.columns) - first;
    for (int64_t image = work->rows.begin; image < work->rows.end; image++) {
        block.input = (const float *)work->data[0] + image * block.rows * block.input_pitch + first;
        block.output = (float *)work->data[1] + image * block.rows * block.output_pitch + first;
        self->kernel(&block, self->settings);
    }
    return LANNER_OK;
}

static bool add_instance_step(lowering *lower, const node *self) {
    const value *x = self->inputs[INPUT];
    const view found = view_of(lower, x);
    if (((const normalize_settings *)self->settings)->first_axis != 2 || self->inputs[SCALE] ||
        self->inputs[BIAS] || x->shape[1] < lower->target->lanes / 2 || found.strides[1] != 1)
        return false;
    const axis_order order = order_with_last(x->rank, 1);
    const view input = matrix_input(lower, x, order);
    const view output = matrix_output(lower, self->outputs[0], order, true);
    instance_step *plan = BUILD_NEW(lower->build, instance_step, 1);
    step *added = add_step(lower, "normalize", run_instances, plan, x->shape[0], 2);
    if (!added) return true;
    const int64_t pixels = input.shape[0] / x->shape[0];
    *plan = (instance_step){PICK(normalize_columns, lower->target->isa),
                            self->settings,
                            {NULL, NULL, output.strides[0], input.strides[0], pixels, x->shape[1]}};
    added->operands[0] = read_all(&input);
    added->operands[1] = write_all(&output);
    added->columns = divide_up(x->shape[1], COLUMN_FLOATS);
    added->cell_cost = vector_cost(lower, COLUMN_FLOATS, 10 * (double)pixels);
    return true;
}

bool normalize_steps(lowering *lower, const node *self) {
    const value *x = self->inputs[INPUT];
    const normalize_settings *settings = self->settings;
    if (x->type != LANNER_FLOAT32) return false;
    if (add_instance_step(lower, self)) return true;
    const int64_t rows = shape_product(x->shape, 0, settings->first_axis);
    const int64_t columns = (int64_t)x->count / rows;
    const bool one_axis = settings->first_axis == x->rank - 1;
    view views[OPERAND_COUNT] = {one_axis ? matrix_input(lower, x, plain_order())
                                          : dense_input(lower, x)};
    for (int i = SCALE; i <= BIAS; i++)
        if (self->inputs[i]) views[i] = dense_input(lower, self->inputs[i]);
    views[OUTPUT] = one_axis ? matrix_output(lower, self->outputs[0], plain_order(), true)
                             : dense_output(lower, self->outputs[0]);
    if (!one_axis) {
        views[INPUT] = with_shape(views[INPUT], SHAPE(rows, columns));
        views[OUTPUT] = with_shape(views[OUTPUT], SHAPE(rows, columns));
    }
    normalize_step *plan = BUILD_NEW(lower->build, normalize_step, 1);
    step *added = add_step(lower, "normalize", run_normalize, plan, rows, OPERAND_COUNT);
    if (!added) return true;
    *plan = (normalize_step){PICK(normalize_rows, lower->target->isa),
                             settings,
                             {.output_pitch = views[OUTPUT].strides[0],
                              .input_pitch = views[INPUT].strides[0],
                              .columns = columns}};
    added->operands[INPUT] = read_rows(lower, &views[INPUT], 1, NULL);
    for (int i = SCALE; i <= BIAS; i++)
        if (self->inputs[i]) added->operands[i] = read_all(&views[i]);
    added->operands[OUTPUT] = write_rows(lower, &views[OUTPUT], 1);
    added->cell_cost = vector_cost(lower, columns, 4) + 60;
    return true;
}
