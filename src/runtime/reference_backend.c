/* The plainest back end: each node's reference kernel in turn, into memory of its own. */
#include "runtime/model.h"

#include <stdlib.h>
#include <string.h>

typedef struct {
    program base;
    const graph *network;
    size_t widest; /* the most inputs and outputs of any node */
} reference_program;

static program *compile(backend *self, builder *build) {
    (void)self;
    const graph *network = build->graph;
    reference_program *code = BUILD_NEW(build, reference_program, 1);
    lanner_step *steps = BUILD_NEW(build, lanner_step, network->node_count);
    if (!steps) return NULL;
    *code = (reference_program){{steps, network->node_count}, network};
    for (size_t i = 0; i < network->node_count; i++) {
        const node *step = network->nodes[i];
        steps[i] = (lanner_step){step->name ? step->name : "", step->kind, "reference", "cpu",
                                 node_multiply_adds(step)};
        if (step->output_count && step->outputs[0]) steps[i].output = step->outputs[0]->name;
        code->widest = MAX(code->widest, step->input_count + step->output_count);
    }
    return &code->base;
}

static const void *data_of(void *const *data, const value *tensor) {
    if (!tensor) return NULL;
    return is_constant(tensor) ? tensor->data : data[tensor->index];
}

/* `data` is indexed by value, and `pointers` has room for the node's operands. */
static lanner_status run_node(const node *self, arena *memory, void **data, void **pointers,
                              lanner_error *error) {
    void **results = pointers + self->input_count;
    for (size_t i = 0; i < self->input_count; i++)
        pointers[i] = (void *)data_of(data, self->inputs[i]);
    for (size_t i = 0; i < self->output_count; i++) {
        results[i] = arena_bytes(memory, value_bytes(self->outputs[i]));
        if (!results[i]) return out_of_memory(error);
        data[self->outputs[i]->index] = results[i];
    }
    const operands call = {self, (const void *const *)pointers, results,
                           arena_bytes(memory, node_scratch_bytes(self))};
    if (!call.scratch) return out_of_memory(error);
    TRY(run_reference(&call, error));
    arena_discard(memory, call.scratch, node_scratch_bytes(self));
    return LANNER_OK;
}

/* `reads` counts, by value, the readers that have run. */
static void discard_spent_inputs(const node *self, arena *memory, void **data, size_t *reads) {
    for (size_t i = 0; i < self->input_count; i++) {
        const value *input = self->inputs[i];
        if (input && !is_constant(input) && input->producer &&
            ++reads[input->index] == input->readers)
            arena_discard(memory, data[input->index], value_bytes(input));
    }
}

static lanner_status run_nodes(const reference_program *code, const program_call *call,
                               arena *memory, lanner_error *error) {
    const graph *network = code->network;
    void **data = ARENA_NEW(memory, void *, network->value_count + code->widest);
    size_t *reads = ARENA_NEW(memory, size_t, network->value_count);
    if (!data || !reads) return out_of_memory(error);
    for (size_t i = 0; i < network->input_count; i++)
        data[network->inputs[i]->index] = (void *)call->inputs[i];
    for (size_t i = 0; i < network->node_count; i++) {
        lanner_step step = code->base.steps[i];
        step.start = clock_seconds() - call->started;
        TRY(run_node(network->nodes[i], memory, data, data + network->value_count, error));
        step.seconds = clock_seconds() - call->started - step.start;
        if (call->profile) call->profile(call->context, &step);
        discard_spent_inputs(network->nodes[i], memory, data, reads);
    }
    for (size_t i = 0; i < network->output_count; i++)
        if (network->outputs[i]->count)
            memcpy(call->outputs[i], data_of(data, network->outputs[i]),
                   value_bytes(network->outputs[i]));
    return LANNER_OK;
}

static lanner_status run(backend *self, program *code, const program_call *call,
                         lanner_error *error) {
    (void)self;
    arena memory = {0};
    const lanner_status status = run_nodes((reference_program *)code, call, &memory, error);
    arena_release(&memory);
    return status;
}

static void destroy(backend *self) { free(self); }

lanner_status create_reference_backend(backend **result, lanner_error *error) {
    *result = malloc(sizeof **result);
    if (!*result) return out_of_memory(error);
    **result = (backend){.compile = compile, .run = run, .destroy = destroy};
    return LANNER_OK;
}
