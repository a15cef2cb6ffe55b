/* Casts, comparisons, selection and integer arithmetic, as a step whose rows are short runs. */
#include "cpu/kernels/mixed.h"

#include "cpu/steps/steps.h"
#include "ops/movement.h"

typedef struct {
    mixed_kernel *kernel;
    const node *node;
    view views[MAX_MIXED_OPERANDS]; /* of one shape */
    int64_t runs;                   /* along the last axis */
} mixed_step;

static lanner_status run_mixed(const task *work) {
    const mixed_step *self = work->settings;
    const int last = self->views->rank - 1;
    mixed_run run = {self->node};
    for (int64_t row = work->rows.begin; row < work->rows.end; row++) {
        const int64_t line = row / self->runs, first = row % self->runs * MIXED_RUN;
        run.count = MIN(self->views->shape[last] - first, MIXED_RUN);
        for (size_t i = 0; i <= self->node->input_count; i++) {
            const view *array = &self->views[i];
            const int64_t start = last ? row_start(array, last, line) : 0;
            run.steps[i] = array->strides[last];
            run.data[i] = (char *)work->data[i] +
                          (start + first * run.steps[i]) * (int64_t)array->element_size;
        }
        self->kernel(&run);
    }
    return LANNER_OK;
}

static bool is_too_wide(const value *tensor) {
    return tensor->type == LANNER_FLOAT64 || tensor->type == LANNER_UINT64;
}

static bool can_compute(const node *self) {
    bool reads_floats = false;
    for (size_t i = 0; i < self->input_count; i++) {
        if (is_too_wide(self->inputs[i])) return false;
        reads_floats |= type_is_float(self->inputs[i]->type);
    }
    const value *output = self->outputs[0];
    const bool calculates = self->op == &unary_operator || self->op == &binary_operator;
    return !is_too_wide(output) && !(calculates && reads_floats && output->type != LANNER_BOOL);
}

bool mixed_steps(lowering *lower, const node *self) {
    if (!can_compute(self)) return false;
    mixed_step *settings = BUILD_NEW(lower->build, mixed_step, 1);
    if (!settings) return true;
    const value *output = self->outputs[0];
    const size_t inputs = self->input_count;
    view *views = settings->views;
    axis_order order = plain_order();
    for (size_t i = inputs; i-- > 0;) {
        const view source = view_of(lower, self->inputs[i]);
        views[i] = broadcast(&source, output->rank, output->shape);
        if (same_shape(self->inputs[i], output) && !is_constant(self->inputs[i]))
            order = order_of(&source);
    }
    views[inputs] = ordered_output(lower, output, order, false);
    for (size_t i = 0; i <= inputs; i++)
        views[i] = output->rank ? permuted(&views[i], order) : broadcast(&views[i], SHAPE(1));
    const int64_t columns = views->shape[merge_axes(views, inputs + 1, 0, views->rank) - 1];
    settings->kernel = PICK(compute_mixed, lower->target->isa);
    settings->node = self;
    settings->runs = divide_up(columns, MIXED_RUN);
    step *added = add_step(lower, "mixed", run_mixed, settings,
                           (int64_t)output->count / columns * settings->runs, inputs + 1);
    if (!added) return true;
    for (size_t i = 0; i < inputs; i++) added->operands[i] = read_all(&views[i]);
    added->operands[inputs] = write_all(&views[inputs]);
    added->cell_cost = vector_cost(lower, columns / settings->runs, 8) + 100;
    added->exact_denormals = true;
    return true;
}
