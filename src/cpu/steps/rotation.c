/* Rotary embedding, as a step whose rows are the heads of each token, in the order that they have.
 */
#include "cpu/kernels/rotation.h"

#include "cpu/steps/steps.h"
#include "ops/movement.h"

typedef struct {
    rotation_kernel *rotate;
    bool interleaved;
    view views[ROTATION_OPERAND_COUNT]; /* alike but for the last axis */
} rotation_step;

static lanner_status run_rotation(const task *work) {
    const rotation_step *self = work->settings;
    const int row_rank = self->views->rank - 1;
    rotated_rows block = {0, self->views[COSINES].shape[row_rank], self->interleaved};
    for (int64_t row = work->rows.begin; row < work->rows.end; row += block.rows) {
        block.rows = row_run(self->views, row_rank, row, work->rows.end);
        for (int i = 0; i < ROTATION_OPERAND_COUNT; i++) {
            block.data[i] = (float *)work->data[i] + row_start(&self->views[i], row_rank, row);
            block.pitches[i] = self->views[i].strides[row_rank - 1];
        }
        self->rotate(&block);
    }
    return LANNER_OK;
}

static view with_whole_rows(lowering *lower, const value *tensor) {
    const view found = view_of(lower, tensor);
    return found.strides[found.rank - 1] == 1 ? found : dense_input(lower, tensor);
}

bool rotation_steps(lowering *lower, const node *self) {
    const value *x = self->inputs[ROTATED];
    if (x->type != LANNER_FLOAT32) return false;
    rotation_step *settings = BUILD_NEW(lower->build, rotation_step, 1);
    if (!settings) return true;
    *settings = (rotation_step){PICK(rotate_rows, lower->target->isa),
                                ((const rotation_settings *)self->settings)->interleaved};
    view *views = settings->views;
    for (int i = 0; i < ROTATION_INPUT_COUNT; i++)
        views[i] = with_whole_rows(lower, self->inputs[i]);
    for (view *angles = &views[COSINES]; angles <= &views[SINES]; angles++) {
        const int64_t *size = angles->shape;
        const view for_one_head = with_shape(*angles, SHAPE(size[0], 1, size[1], size[2]));
        *angles = broadcast(&for_one_head, SHAPE(x->shape[0], x->shape[1], x->shape[2], size[2]));
    }
    const axis_order order =
        views->strides[1] < views->strides[2] ? (axis_order){{0, 2, 1, 3}} : plain_order();
    views[ROTATION_OUTPUT] = ordered_output(lower, self->outputs[0], order, false);
    for (int i = 0; i < ROTATION_OPERAND_COUNT; i++) views[i] = permuted(&views[i], order);
    const int row_rank = merge_axes(views, ROTATION_OPERAND_COUNT, 0, 3);
    step *added = add_step(lower, "rotation", run_rotation, settings, shape_product(x->shape, 0, 3),
                           ROTATION_OPERAND_COUNT);
    if (!added) return true;
    for (int i = 0; i < ROTATION_INPUT_COUNT; i++)
        added->operands[i] = read_rows(lower, &views[i], row_rank, NULL);
    added->operands[ROTATION_OUTPUT] = write_rows(lower, &views[ROTATION_OUTPUT], row_rank);
    added->cell_cost = vector_cost(lower, x->shape[3], 5) + 5;
    return true;
}
