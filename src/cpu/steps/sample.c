/* Bilinear GridSample of images, as a step whose rows are the points. */
#include "cpu/kernels/sample.h"

#include "cpu/steps/steps.h"
#include "ops/movement.h"

enum { IMAGES, GRID, OUTPUT, OPERAND_COUNT };

/* Up to here a float32 position is exact to a thousandth of a cell. */
#define LONGEST_SIDE (1 << 14)

typedef struct {
    sample_kernel *sample;
    sampled_points item;
} sample_step;

static lanner_status run_sample(const task *work) {
    const sample_step *self = work->settings;
    sampled_points part = self->item;
    for (int64_t row = work->rows.begin; row < work->rows.end; row += part.points) {
        const int64_t item = row / self->item.points;
        part.points = MIN((item + 1) * self->item.points, work->rows.end) - row;
        part.image =
            (const float *)work->data[IMAGES] + item * part.height * part.width * part.image_pitch;
        part.grid = (const float *)work->data[GRID] + 2 * row;
        part.output = (float *)work->data[OUTPUT] + row * part.output_pitch;
        self->sample(&part);
    }
    return LANNER_OK;
}

bool sample_steps(lowering *lower, const node *self) {
    const sample_settings *settings = self->settings;
    const value *x = self->inputs[IMAGES];
    if (x->rank != 4 || !x->count || MAX(x->shape[1], x->shape[2]) > LONGEST_SIDE ||
        x->type != LANNER_FLOAT32 || self->inputs[GRID]->type != LANNER_FLOAT32 ||
        settings->kernel != RESIZE_LINEAR || settings->outside == OUTSIDE_REFLECTION)
        return false;
    const view images = matrix_input(lower, x, plain_order()),
               grid = dense_input(lower, self->inputs[GRID]),
               output = matrix_output(lower, self->outputs[0], plain_order(), false);
    sample_step *plan = BUILD_NEW(lower->build, sample_step, 1);
    step *added = add_step(lower, "sample", run_sample, plan, output.shape[0], OPERAND_COUNT);
    if (!added) return true;
    *plan = (sample_step){PICK(sample_bilinear, lower->target->isa),
                          {settings, .height = x->shape[1], x->shape[2], x->shape[3],
                           images.strides[0], output.strides[0], output.shape[0] / x->shape[0]}};
    added->operands[IMAGES] = read_all(&images);
    added->operands[GRID] = read_all(&grid);
    added->operands[OUTPUT] = write_rows(lower, &output, 1);
    added->cell_cost = vector_cost(lower, x->shape[3], 10) + 10;
    return true;
}
