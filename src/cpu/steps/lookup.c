/* Gathering by indices that only a run knows, as a step with one row for each slice that it copies.
 */
#include "cpu/steps/steps.h"
#include "ops/movement.h"

static lanner_status run_lookup(const task *work) {
    const operands call = {work->settings, (const void *const *)work->data, work->data + 2};
    return gather_slices(&call, work->rows.begin, work->rows.end, work->error);
}

bool lookup_steps(lowering *lower, const node *self) {
    const value *table = self->inputs[0];
    const int axis = ((const axis_settings *)self->settings)->axis;
    const int64_t rows = shape_product(table->shape, 0, axis) * (int64_t)self->inputs[1]->count;
    step *added = add_dense_step(lower, "lookup", run_lookup, self, rows);
    if (added)
        added->cell_cost = vector_cost(lower, (int64_t)self->outputs[0]->count / rows, 6) + 6;
    return true;
}
