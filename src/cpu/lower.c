/* Walks a graph, sending each node to its lowering function or else to its reference kernel. */
#include "cpu/lower.h"

#include "cpu/layout.h"
#include "cpu/steps/steps.h"
#include "ops/layer.h"
#include "ops/movement.h"
#include "ops/reduce.h"

static const struct {
    const operator_record *op;
    lowering_function *lower;
} tuned[] = {
    {&convolution_operator, lower_convolution},
    {&deconvolution_operator, lower_deconvolution},
    {&matmul_operator, lower_matmul},
    {&pool_operator, lower_pool},
    {&unary_operator, lower_formula},
    {&binary_operator, lower_formula},
    {&formula_operator, lower_formula},
    {&reshape_operator, lower_reshape},
    {&transpose_operator, lower_transpose},
    {&slice_operator, lower_slice},
    {&expand_operator, lower_expand},
    {&concat_operator, lower_concat},
    {&pad_operator, lower_pad},
    {&gather_operator, lower_gather},
    {&resample_operator, lower_resample},
    {&reduce_operator, lower_reduce},
    {&softmax_operator, lower_softmax},
    {&local_response_operator, lower_local_response},
};

step *add_step(lowering *lower, const char *kernel, step_function *run, const void *settings,
               int64_t rows, size_t operand_count) {
    builder *build = lower->build;
    step *added = BUILD_NEW(build, step, 1);
    operand *list = BUILD_NEW(build, operand, operand_count);
    step **steps = arena_grow(build->memory, lower->steps, lower->step_count, sizeof(step *));
    if (!steps && build_ok(build)) build_check(build, out_of_memory(build->error));
    if (!steps || !list) return NULL;
    const node *source = lower->node;
    const char *name = source && source->name ? source->name : "";
    *added = (step){.run = run,
                    .settings = settings,
                    .operands = list,
                    .operand_count = operand_count,
                    .rows = rows,
                    .columns = 1,
                    .granule = 1,
                    .quantum = 1,
                    .report = {name, source ? source->kind : "Output", kernel, "cpu"}};
    steps[lower->step_count++] = added;
    lower->steps = steps;
    return added;
}

static lanner_status run_reference_step(const task *work) {
    const node *self = work->settings;
    const operands call = {self, (const void *const *)work->data, work->data + self->input_count,
                           work->scratch};
    return run_reference(&call, work->error);
}

static void lower_to_reference(lowering *lower, const node *self) {
    const size_t count = self->input_count + self->output_count;
    view *views = BUILD_NEW(lower->build, view, count);
    if (!views) return;
    for (size_t i = 0; i < count; i++) {
        if (i >= self->input_count)
            views[i] = dense_output(lower, self->outputs[i - self->input_count]);
        else if (self->inputs[i]) views[i] = dense_input(lower, self->inputs[i]);
    }
    step *added = add_step(lower, "reference", run_reference_step, self, 1, count);
    if (!added) return;
    for (size_t i = 0; i < count; i++) {
        if (!views[i].buffer) continue;
        added->operands[i] = i < self->input_count ? read_all(&views[i]) : write_all(&views[i]);
        added->cell_cost += 2 * (double)view_count(&views[i]);
    }
    added->scratch_bytes = node_scratch_bytes(self);
    added->exact_denormals = true;
}

static void lower_node(lowering *lower, const node *self) {
    size_t written = 0;
    for (size_t i = 0; i < self->output_count; i++) written += self->outputs[i]->count;
    for (size_t i = 0; !written && i < self->output_count; i++)
        dense_output(lower, self->outputs[i]);
    if (!written) return;
    for (size_t i = 0; i < COUNT_OF(tuned); i++)
        if (tuned[i].op == self->op && tuned[i].lower(lower, self)) return;
    lower_to_reference(lower, self);
}

/* The node's arithmetic is credited to the costliest of its steps. */
static void credit_multiply_adds(lowering *lower, const node *self, size_t first_step) {
    step *costliest = NULL;
    double most = -1;
    for (size_t i = first_step; i < lower->step_count; i++) {
        step *next = lower->steps[i];
        const double cost = next->cell_cost * (double)next->rows * (double)next->columns;
        if (cost > most) costliest = next;
        most = MAX(most, cost);
    }
    if (costliest) costliest->report.multiply_adds = node_multiply_adds(self);
}

void lower_graph(lowering *lower) {
    const graph *network = lower->build->graph;
    begin_layout(lower);
    for (size_t i = 0; i < network->node_count && build_ok(lower->build); i++) {
        const size_t first_step = lower->step_count;
        const node *self = lower->node = network->nodes[i];
        lower_node(lower, self);
        credit_multiply_adds(lower, self, first_step);
        for (size_t j = 0; j < self->output_count && build_ok(lower->build); j++)
            deliver_output(lower, self->outputs[j]);
    }
    lower->node = NULL;
    if (build_ok(lower->build)) finish_layout(lower);
}
