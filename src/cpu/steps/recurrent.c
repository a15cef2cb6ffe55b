/* Recurrent layers as a step whose rows are the items of the batch. */
#include "cpu/kernels/recurrent.h"

#include "cpu/steps/steps.h"

#include <string.h>

enum { SEQUENCE = RECURRENT_INPUT_COUNT, LAST_HIDDEN, LAST_CELL };

typedef struct {
    recurrent_kernel *kernel;
    const node *node;
    bool is_usual;
} recurrent_step;

/* The state is rewritten at every step, so it stays in the lane's own memory until the last. */
static float *start_state(const task *work, float *state, int input, int64_t size, range items) {
    const size_t bytes = (size_t)(range_length(items) * size) * sizeof(float);
    return work->data[input] ? memcpy(state, (float *)work->data[input] + items.begin * size, bytes)
                             : memset(state, 0, bytes);
}

static void finish_state(const task *work, const float *state, int output, int64_t size,
                         range items) {
    memcpy((float *)work->data[output] + items.begin * size, state,
           (size_t)(range_length(items) * size) * sizeof(float));
}

static lanner_status run_items(const task *work, range items) {
    const recurrent_step *self = work->settings;
    const recurrent_sizes size = measure_recurrent(self->node);
    const int64_t first_row = items.begin * size.item_rows;
    float *hidden = (float *)work->scratch + RECURRENT_ITEMS * (size.gates + size.cell);
    recurrent_items cells = {
        .settings = self->node->settings,
        .is_usual = self->is_usual,
        .size = size,
        .items = range_length(items),
        .gates = (const float *)work->data[RECURRENT_GATES] + first_row * size.gates,
        .weights = work->data[RECURRENT_WEIGHTS],
        .bias = work->data[RECURRENT_BIAS],
        .projection = work->data[RECURRENT_PROJECTION],
        .peepholes = work->data[RECURRENT_PEEPHOLES],
        .sequence = (float *)work->data[SEQUENCE] + first_row * size.hidden,
        .hidden = start_state(work, hidden, RECURRENT_HIDDEN, size.hidden, items),
        .scratch = work->scratch};
    if (cells.settings->cell == CELL_LSTM)
        cells.cell = start_state(work, hidden + RECURRENT_ITEMS * size.hidden, RECURRENT_CELL,
                                 size.cell, items);
    TRY(read_sequence_length(self->node, work->data[RECURRENT_LENGTHS], items.begin, &cells.length,
                             work->error));
    self->kernel(&cells);
    finish_state(work, hidden, LAST_HIDDEN, size.hidden, items);
    if (cells.cell) finish_state(work, cells.cell, LAST_CELL, size.cell, items);
    for (int64_t i = cells.length; i < size.steps; i++)
        memset(cells.sequence + i * size.step_rows * size.hidden, 0,
               (size_t)size.hidden * sizeof(float));
    return LANNER_OK;
}

static lanner_status run_recurrent(const task *work) {
    const int64_t together = work->data[RECURRENT_LENGTHS] ? 1 : RECURRENT_ITEMS;
    for (int64_t item = work->rows.begin; item < work->rows.end; item += together)
        TRY(run_items(work, (range){item, MIN(item + together, work->rows.end)}));
    return LANNER_OK;
}

static bool has_usual_gates(const node *self) {
    const recurrent_settings *settings = self->settings;
    for (int i = 0; i <= (int)settings->cell; i++)
        if (settings->activations[i].function != usual_activation(settings->cell, i)) return false;
    return !settings->coupled_gates;
}

bool recurrent_steps(lowering *lower, const node *self) {
    const value *gates = self->inputs[RECURRENT_GATES], *weights = self->inputs[RECURRENT_WEIGHTS];
    if (gates->type != LANNER_FLOAT32 || !gates->count || !weights->count) return false;
    const recurrent_sizes size = measure_recurrent(self);
    recurrent_step *settings = BUILD_NEW(lower->build, recurrent_step, 1);
    step *added = add_dense_step(lower, "recurrent", run_recurrent, settings, size.batch);
    if (!added) return true;
    *settings = (recurrent_step){PICK(run_cells, lower->target->isa), self, has_usual_gates(self)};
    /* Items that run together share one pass over the weights at each step. */
    added->column_cost = vector_cost(lower, (int64_t)weights->count, (double)size.steps);
    added->cell_cost =
        added->column_cost / 2 + vector_cost(lower, size.gates, 20 * (double)size.steps);
    added->scratch_bytes =
        (size_t)(RECURRENT_ITEMS * (size.gates + 2 * size.cell + size.hidden)) * sizeof(float);
    return true;
}
