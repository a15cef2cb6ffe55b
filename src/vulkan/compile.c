/* Compiles a graph into segments: commands for the device, and programs for the host between. */
#include "ops/layer.h"
#include "passes/passes.h"
#include "passes/rewrite.h"
#include "vulkan/lowering.h"
#include "vulkan/weights.h"

#include <stdlib.h>
#include <string.h>

/* A layer whose weights are on the device must stay there, whatever was fused into it. */
static value *unfuse_activation(builder *build, const node *self) {
    if (!is_layer(self)) return NULL;
    const epilogue fused = *(const epilogue *)self->settings;
    if (unary_code(fused.activation.function)) return NULL;
    convolution_settings settings;
    value *inputs[LAYER_INPUT_COUNT], *residual = self->inputs[LAYER_RESIDUAL];
    memcpy(&settings, self->settings, self->op->settings_size);
    memcpy(inputs, self->inputs, sizeof inputs);
    settings.epilogue = (epilogue){0};
    if (fused.residual_last) inputs[LAYER_RESIDUAL] = NULL;
    value *y =
        emit_activation(build, fused.activation, emit_variant(build, self, &settings, inputs));
    return fused.residual_last && residual ? emit_binary(build, BINARY_ADD, y, residual) : y;
}

static int by_level(const void *a, const void *b) {
    const command *x = *(command *const *)a, *y = *(command *const *)b;
    if (x->level != y->level) return x->level < y->level ? -1 : 1;
    return x->serial < y->serial ? -1 : 1;
}

static void compile_device_segment(lowering *plan, node *const *nodes, size_t count) {
    plan->first_level = plan->last_level + 1;
    for (size_t i = 0; i < count && build_ok(plan->build); i++) lower_node(plan, nodes[i]);
    segment *part = plan->current;
    if (part->command_count)
        qsort(part->commands, part->command_count, sizeof(command *), by_level);
}

/* The state of making a graph of one phase's nodes. Both tables are by value index. */
typedef struct {
    value **copies;
    size_t *reads; /* by the nodes of the phase that makes it */
} extraction;

static void stage_value(lowering *plan, const value *tensor) {
    segment *part = plan->current;
    part->values[part->input_count + part->output_count] =
        (staged_value){tensor, staging_offset(plan, tensor)};
}

static void add_host_inputs(lowering *plan, const node *self, const extraction *state) {
    for (size_t i = 0; i < self->input_count; i++) {
        const value *input = self->inputs[i];
        if (!input || is_constant(input)) continue;
        if (input->producer &&
            plan->phases[input->producer->position] == plan->phases[self->position]) {
            state->reads[input->index]++;
        } else if (!state->copies[input->index]) {
            const lanner_tensor description = value_as_tensor(input, NULL);
            state->copies[input->index] = add_shaped_input(plan->build, &description);
            stage_value(plan, input);
            plan->current->input_count++;
        }
    }
}

/* Not emit_copies(): in a plan for a batch, the shape rules would give the shapes for one item. */
static void copy_node(builder *build, const node *source, value **copies) {
    node *copy = BUILD_NEW(build, node, 1);
    value **lists = BUILD_NEW(build, value *, source->input_count + source->output_count);
    value *outputs = BUILD_NEW(build, value, source->output_count);
    if (!outputs) return;
    *copy = *source;
    copy->inputs = lists;
    copy->outputs = lists + source->input_count;
    for (size_t i = 0; i < source->input_count; i++) lists[i] = copy_of(copies, source->inputs[i]);
    for (size_t i = 0; i < source->output_count; i++) {
        outputs[i] = *source->outputs[i];
        copy->outputs[i] = copies[outputs[i].index] = &outputs[i];
        outputs[i].index = build->graph->value_count++;
    }
    place_node(build, copy);
}

static void compile_host_segment(lowering *plan, node *const *nodes, size_t count,
                                 const extraction *state) {
    builder *build = plan->build;
    segment *part = plan->current;
    graph *whole = build->graph;
    size_t most = 0;
    for (size_t i = 0; i < count; i++) most += nodes[i]->input_count + nodes[i]->output_count;
    part->values = BUILD_NEW(build, staged_value, most);
    part->pointers = BUILD_NEW(build, void *, most);
    if (!begin_graph(build)) return;
    for (size_t i = 0; i < count; i++) add_host_inputs(plan, nodes[i], state);
    for (size_t i = 0; i < count; i++) copy_node(build, nodes[i], state->copies);
    for (size_t i = 0; i < count && build_ok(build); i++)
        for (size_t j = 0; j < nodes[i]->output_count; j++) {
            const value *output = nodes[i]->outputs[j];
            if (state->reads[output->index] == output->readers) continue;
            add_output(build, state->copies[output->index]);
            stage_value(plan, output);
            part->output_count++;
        }
    for (size_t i = 0; i < part->input_count + part->output_count; i++)
        state->copies[part->values[i].tensor->index] = NULL;
    if (build_ok(build)) {
        tidy_graph(build->graph);
        part->hosted = plan->owner->host->compile(plan->owner->host, build);
    }
    build->graph = whole;
}

static void compile_segments(lowering *plan, size_t phase_count) {
    builder *build = plan->build;
    const graph *network = build->graph;
    gpu_program *code = plan->code;
    const extraction state = {BUILD_NEW(build, value *, network->value_count),
                              BUILD_NEW(build, size_t, network->value_count)};
    size_t *ends = BUILD_NEW(build, size_t, phase_count + 1);
    node **sorted = BUILD_NEW(build, node *, network->node_count);
    code->segments = BUILD_NEW(build, segment, phase_count);
    if (!build_ok(build)) return;
    for (size_t i = 0; i < network->node_count; i++) ends[plan->phases[i] + 1]++;
    for (size_t phase = 1; phase < phase_count; phase++) ends[phase] += ends[phase - 1];
    for (size_t i = 0; i < network->node_count; i++)
        sorted[ends[plan->phases[i]]++] = network->nodes[i];
    for (size_t phase = 0, first = 0; phase < phase_count && build_ok(build);
         first = ends[phase++]) {
        if (first == ends[phase]) continue;
        plan->current = &code->segments[code->segment_count++];
        if (phase % 2) compile_host_segment(plan, sorted + first, ends[phase] - first, &state);
        else compile_device_segment(plan, sorted + first, ends[phase] - first);
    }
}

static size_t count_steps(const segment *part) {
    return part->hosted ? part->hosted->step_count : part->command_count;
}

static void list_steps(builder *build, gpu_program *code) {
    size_t count = 0;
    for (size_t i = 0; i < code->segment_count; i++) count += count_steps(&code->segments[i]);
    lanner_step *steps = code->base.steps = BUILD_NEW(build, lanner_step, count);
    for (size_t i = 0; steps && i < code->segment_count; i++) {
        const segment *part = &code->segments[i];
        for (size_t j = 0; j < count_steps(part); j++)
            steps[code->base.step_count++] =
                part->hosted ? part->hosted->steps[j] : part->commands[j]->step;
    }
}

static void summarize(const vulkan_backend *owner, gpu_program *code) {
    size_t dispatches = 0, barriers = 0, submissions = 0, host_steps = 0, host_bytes = 0;
    for (size_t i = 0; i < code->segment_count; i++) {
        const segment *part = &code->segments[i];
        for (size_t j = 0; j < part->command_count; j++) {
            dispatches += part->commands[j]->kind == COMMAND_DISPATCH;
            barriers += !j || part->commands[j]->level != part->commands[j - 1]->level;
        }
        submissions += part->command_count > 0;
        host_steps += part->hosted ? part->hosted->step_count : 0;
        host_bytes = MAX(host_bytes, part->hosted ? part->hosted->workspace_bytes : 0);
    }
    code->base.workspace_bytes = code->workspace_bytes + code->staging_bytes + host_bytes;
    log_message(
        &owner->settings.log, LANNER_LOG_INFO,
        "planned %zu dispatches, %zu barriers and %zu submissions on %s, and %zu steps on the CPU",
        dispatches, barriers + submissions, submissions, owner->name, host_steps);
}

program *compile_for_vulkan(backend *self, builder *build) {
    vulkan_backend *owner = (vulkan_backend *)self;
    if (!build_check(build, expect_usable(owner->device, build->error))) return NULL;
    const graph *network = build->graph;
    gpu_program *code = BUILD_NEW(build, gpu_program, 1);
    if (!code) return NULL;
    spell_out_rotations(build);
    rewrite_graph(build, unfuse_activation, false);
    code->network = network;
    code->staged = BUILD_NEW(build, size_t, network->value_count);
    lowering plan = {build,
                     owner,
                     &owner->device->traits,
                     code,
                     .phases = BUILD_NEW(build, size_t, network->node_count),
                     .views = BUILD_NEW(build, view, network->value_count),
                     .leaves = BUILD_NEW(build, bool, network->value_count),
                     .feeds_windows = BUILD_NEW(build, bool, network->value_count)};
    if (build_ok(build)) compile_segments(&plan, place_nodes(&plan));
    lanner_error later;
    build_check(build, flush_uploads(&owner->uploads, build_ok(build) ? build->error : &later));
    if (build_ok(build)) list_steps(build, code);
    if (!build_ok(build)) {
        release_vulkan_program(self, &code->base);
        return NULL;
    }
    code->workspace_bytes = lay_out_workspace(&plan);
    summarize(owner, code);
    return &code->base;
}
