/* Walks a graph, sending each node to its lowering function or else to its reference kernel. */
#include "cpu/lower.h"

#include "cpu/layout.h"
#include "cpu/steps/steps.h"
#include "ops/attention.h"
#include "ops/layer.h"
#include "ops/movement.h"
#include "ops/quantized_layer.h"
#include "ops/rank.h"
#include "ops/recurrent.h"
#include "ops/reduce.h"
#include "ops/rotation.h"
#include "ops/sample.h"

static const struct {
    const operator_record *op;
    lowering_function *lower;
} tuned[] = {
    {&convolution_operator, convolution_steps},
    {&deconvolution_operator, deconvolution_steps},
    {&matmul_operator, matmul_steps},
    {&matmul_operator, wide_product_steps},
    {&pool_operator, pool_steps},
    {&quantized_convolution_operator, quantized_convolution_steps},
    {&quantized_matmul_operator, quantized_matmul_steps},
    {&byte_product_operator, byte_product_steps},
    {&pool_operator, byte_pool_steps},
    {&dequantize_operator, byte_sum_steps},
    {&reduce_operator, byte_sum_steps},
    {&quantize_operator, conversion_steps},
    {&dequantize_operator, conversion_steps},
    {&requantize_operator, conversion_steps},
    {&flip_sign_operator, conversion_steps},
    {&dynamic_range_operator, dynamic_range_steps},
    {&unary_operator, formula_steps},
    {&binary_operator, summed_square_steps},
    {&binary_operator, formula_steps},
    {&formula_operator, formula_steps},
    {&reshape_operator, reshape_steps},
    {&transpose_operator, transpose_steps},
    {&slice_operator, slice_steps},
    {&expand_operator, expand_steps},
    {&concat_operator, concat_steps},
    {&pad_operator, pad_steps},
    {&gather_operator, gather_steps},
    {&resample_operator, resample_steps},
    {&pixel_sample_operator, sample_steps},
    {&reduce_operator, reduce_steps},
    {&softmax_operator, softmax_steps},
    {&local_response_operator, local_response_steps},
    {&attention_operator, attention_steps},
    {&rotation_operator, rotation_steps},
    {&normalize_operator, instance_steps},
    {&normalize_operator, normalize_steps},
    {&recurrent_operator, recurrent_steps},
    {&first_top_operator, top_steps},
    {&unary_operator, mixed_steps},
    {&binary_operator, mixed_steps},
    {&cast_operator, mixed_steps},
    {&where_operator, mixed_steps},
    {&quantize_operator, mixed_steps},
    {&dequantize_operator, mixed_steps},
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

typedef struct {
    const node *node;
    int threads;
    instruction_set isa;
} reference_step;

static lanner_status run_reference_step(const task *work) {
    const reference_step *settings = work->settings;
    const node *self = settings->node;
    const operands call = {self,
                           (const void *const *)work->data,
                           work->data + self->input_count,
                           work->scratch,
                           settings->threads,
                           work->rows.begin,
                           work->rows.end,
                           settings->isa};
    return self->op->reference(&call, work->error);
}

step *add_dense_step(lowering *lower, const char *kernel, step_function *run, const void *settings,
                     int64_t rows) {
    const node *self = lower->node;
    const size_t count = self->input_count + self->output_count;
    view *views = BUILD_NEW(lower->build, view, count);
    if (!views) return NULL;
    for (size_t i = 0; i < count; i++) {
        if (i >= self->input_count)
            views[i] = dense_output(lower, self->outputs[i - self->input_count]);
        else if (self->inputs[i]) views[i] = dense_input(lower, self->inputs[i]);
    }
    step *added = add_step(lower, kernel, run, settings, rows, count);
    for (size_t i = 0; added && i < count; i++) {
        if (!views[i].buffer) continue;
        added->operands[i] = i < self->input_count ? read_all(&views[i]) : write_all(&views[i]);
        added->cell_cost += 2 * (double)view_count(&views[i]) / (double)rows;
    }
    return added;
}

static void lower_to_reference(lowering *lower, const node *self) {
    reference_step *settings = BUILD_NEW(lower->build, reference_step, 1);
    const char *kernel = self->op->kernel ? self->op->kernel : "reference";
    const work_split split = self->op->split ? self->op->split(self) : (work_split){1};
    step *added = add_dense_step(lower, kernel, run_reference_step, settings, split.parts);
    if (!added) return;
    if (self->op->split) added->cell_cost = split.cycles;
    *settings = (reference_step){self, lower->target->threads, lower->target->isa};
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

/* The node's arithmetic and its result are credited to the costliest of its steps. */
static void credit_node(lowering *lower, const node *self, size_t first_step) {
    step *costliest = NULL;
    double most = -1;
    for (size_t i = first_step; i < lower->step_count; i++) {
        step *next = lower->steps[i];
        const double cost = next->cell_cost * (double)next->rows * (double)next->columns;
        if (cost > most) costliest = next;
        most = MAX(most, cost);
    }
    if (!costliest) return;
    costliest->report.multiply_adds = node_multiply_adds(self);
    costliest->report.output = self->outputs[0]->name;
}

void lower_graph(lowering *lower) {
    const graph *network = lower->build->graph;
    begin_layout(lower);
    for (size_t i = 0; i < network->node_count && build_ok(lower->build); i++) {
        const size_t first_step = lower->step_count;
        const node *self = lower->node = network->nodes[i];
        lower_node(lower, self);
        credit_node(lower, self, first_step);
        for (size_t j = 0; j < self->output_count && build_ok(lower->build); j++)
            deliver_output(lower, self->outputs[j]);
    }
    lower->node = NULL;
    if (build_ok(lower->build)) finish_layout(lower);
}
