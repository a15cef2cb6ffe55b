/* Normalisation of rows, one by one. */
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

bool normalize_steps(lowering *lower, const node *self) {
    const value *x = self->inputs[INPUT];
    const normalize_settings *settings = self->settings;
    if (x->type != LANNER_FLOAT32) return false;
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
