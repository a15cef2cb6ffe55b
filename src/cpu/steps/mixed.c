/* Elementwise nodes that are not float32 throughout, as a step whose rows are short runs. */
#include "cpu/kernels/mixed.h"

#include "cpu/steps/steps.h"
#include "ops/movement.h"
#include "ops/quantize.h"

/* Below so many elements, lines are worth joining at the cost of a copy. */
#define SHORT_LINE 32

typedef struct {
    mixed_kernel *kernel;
    const node *node;
    view views[MAX_MIXED_OPERANDS]; /* of one shape */
    int64_t runs;                   /* along the last axis */
} mixed_step;

static lanner_status run_mixed(const task *work) {
    const mixed_step *self = work->settings;
    const int last = self->views->rank - 1;
    mixed_run run = {self->node, .scratch = work->scratch};
    for (int64_t row = work->rows.begin; row < work->rows.end; row++) {
        const int64_t line = row / self->runs, first = row % self->runs * MIXED_RUN;
        run.count = MIN(self->views->shape[last] - first, MIXED_RUN);
        for (size_t i = 0; i <= self->node->input_count; i++) {
            const view *array = &self->views[i];
            if (!array->buffer) continue;
            const int64_t start = last ? row_start(array, last, line) : 0;
            run.steps[i] = array->strides[last];
            run.data[i] = (char *)work->data[i] +
                          (start + first * run.steps[i]) * (int64_t)array->element_size;
        }
        self->kernel(&run);
    }
    return LANNER_OK;
}

static bool can_compute(const node *self) {
    const lanner_type from = self->inputs[0]->type, to = self->outputs[0]->type;
    if (self->op == &cast_operator) return from != LANNER_UINT64 && to != LANNER_UINT64;
    if (self->op == &dequantize_operator)
        return lanner_type_size(from) < sizeof(int32_t) ||
               (from == LANNER_INT32 && !self->inputs[QUANTIZED_ZERO]);
    if (self->op == &binary_operator && self->inputs[1]->type != from) return false;
    const bool calculates = self->op == &unary_operator || self->op == &binary_operator;
    return !calculates || !type_is_float(to) || to == LANNER_FLOAT64;
}

static bool is_one_line(view source) { return merge_axes(&source, 1, 0, source.rank) == 1; }

/* Leaves the views with as long a last axis as they allow, and returns its size. */
static int64_t merge_lines(lowering *lower, view *views, size_t inputs) {
    const int rank = merge_axes(views, inputs + 1, 0, views->rank);
    if (views->shape[rank - 1] >= SHORT_LINE || view_count(views) < 8 * views->shape[rank - 1] ||
        !is_one_line(views[inputs]))
        return views->shape[rank - 1];
    for (view *input = views; input < views + inputs; input++) {
        if (is_one_line(*input)) continue;
        const view copy =
            temporary(lower, input->element_size, rank, input->shape, plain_order(), false);
        copy_view(lower, &copy, input);
        *input = copy;
    }
    return views->shape[merge_axes(views, inputs + 1, 0, rank) - 1];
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
        const view source = self->inputs[i] ? view_of(lower, self->inputs[i]) : (view){0};
        views[i] = broadcast(&source, output->rank, output->shape);
        if (source.buffer && same_shape(self->inputs[i], output) && !is_constant(self->inputs[i]))
            order = order_of(&source);
    }
    views[inputs] = ordered_output(lower, output, order, false);
    for (size_t i = 0; i <= inputs; i++)
        views[i] = output->rank ? permuted(&views[i], order) : broadcast(&views[i], SHAPE(1));
    const int64_t columns = merge_lines(lower, views, inputs);
    settings->kernel = PICK(compute_mixed, lower->target->isa);
    settings->node = self;
    settings->runs = divide_up(columns, MIXED_RUN);
    step *added = add_step(lower, "mixed", run_mixed, settings,
                           (int64_t)output->count / columns * settings->runs, inputs + 1);
    if (!added) return true;
    for (size_t i = 0; i < inputs; i++) added->operands[i] = read_all(&views[i]);
    added->operands[inputs] = write_all(&views[inputs]);
    added->cell_cost = vector_cost(lower, columns / settings->runs, 4) + 100;
    added->scratch_bytes = MIXED_SCRATCH_BYTES;
    added->exact_denormals = true;
    return true;
}
