/* Adds nodes to a graph, expanding, inferring and folding each as far as its inputs allow. */
#include "graph/builder.h"

#include <stdlib.h>
#include <string.h>

/* Folding may grow constants this much. Anything larger, such as a big Expand, stays a node. */
#define FOLD_FREE_BYTES ((size_t)4 << 20)
#define FOLD_GROWTH 4

/* The node, its values, its lists and its settings come in one allocation. */
static node *new_node(builder *build, const operator_record *op, const void *settings,
                      value *const *inputs, size_t input_count, size_t output_count) {
    if (++build->emitted > MAX_NODES)
        build_fail(build, LANNER_LIMIT_EXCEEDED, "the graph has more than %d nodes", MAX_NODES);
    for (size_t i = 0; i < op->required_inputs; i++)
        if (i >= input_count || !inputs[i])
            build_fail(build, LANNER_INVALID_MODEL, "input %zu is missing", i + 1);
    const size_t slots = MAX(input_count, op->input_slots);
    const size_t bytes = sizeof(node) + output_count * (sizeof(value) + sizeof(value *)) +
                         slots * sizeof(value *) + op->settings_size;
    node *self = build_array(build, 1, bytes);
    if (!self) return NULL;
    value *results = (value *)(self + 1), **lists = (value **)(results + output_count);
    *self = (node){.op = op,
                   .name = build->name,
                   .kind = build->kind ? build->kind : op->name,
                   .settings = op->settings_size ? lists + slots + output_count : (void *)settings,
                   .inputs = lists,
                   .outputs = lists + slots,
                   .input_count = slots,
                   .output_count = output_count};
    if (op->settings_size && settings) memcpy(self->settings, settings, op->settings_size);
    for (size_t i = 0; i < input_count; i++) self->inputs[i] = inputs[i];
    for (size_t i = 0; i < output_count; i++) {
        results[i].rank = LANNER_UNKNOWN;
        self->outputs[i] = &results[i];
    }
    return self;
}

static bool is_ready(const node *self) {
    for (size_t i = 0; i < self->input_count; i++) {
        const value *input = self->inputs[i];
        if (input && (!has_shape(input) || (needs_contents(self, i) && !input->data))) return false;
    }
    return true;
}

void place_node(builder *build, node *self) {
    graph *network = build->graph;
    node **nodes = arena_grow(build->memory, network->nodes, network->node_count, sizeof(node *));
    if (!nodes) {
        build_check(build, out_of_memory(build->error));
        return;
    }
    network->nodes = nodes;
    self->position = network->node_count;
    nodes[network->node_count++] = self;
}

static void append_node(builder *build, node *self) {
    place_node(build, self);
    for (size_t i = 0; i < self->output_count; i++) {
        self->outputs[i]->index = build->graph->value_count++;
        self->outputs[i]->producer = self;
    }
}

static void expand_node(builder *build, node *self) {
    for (size_t i = 0; i < self->input_count; i++)
        if (self->inputs[i] && needs_contents(self, i)) constant_data(build, self->inputs[i]);
    value **results = BUILD_NEW(build, value *, self->output_count);
    if (!enter_nesting(build)) return;
    self->op->expand(build, self, results);
    leave_nesting(build);
    for (size_t i = 0; i < self->output_count; i++)
        if (!results[i]) build_fail(build, LANNER_INVALID_MODEL, "it has no output %zu", i + 1);
    self->outputs = results;
}

static lanner_status infer_shapes(const builder *build, node *self) {
    TRY(self->op->shape(self, build->error));
    for (size_t i = 0; i < self->output_count; i++) {
        value *output = self->outputs[i];
        if (!output->type)
            return node_error(build->error, LANNER_INVALID_MODEL, self, "it has no output %zu",
                              i + 1);
        if (count_elements(output->type, output->rank, output->shape, build->memory_budget,
                           &output->count, build->error))
            return blame_node(build->error, self->kind, self->name);
    }
    return LANNER_OK;
}

static bool should_fold(const node *self) {
    size_t read = 0, written = 0;
    for (size_t i = 0; i < self->input_count; i++) {
        if (!self->inputs[i]) continue;
        if (!self->inputs[i]->data) return false;
        read += value_bytes(self->inputs[i]);
    }
    for (size_t i = 0; i < self->output_count; i++) written += value_bytes(self->outputs[i]);
    return !self->op->never_folds && written <= MAX(FOLD_FREE_BYTES, FOLD_GROWTH * read);
}

static void fold_node(builder *build, node *self) {
    if (self->op->keeps_bytes) {
        const value *input = self->inputs[0], *output = self->outputs[0];
        const constant_kind kind =
            input->constant == CONSTANT_MAPPED ? CONSTANT_MAPPED : CONSTANT_BORROWED;
        self->outputs[0] =
            borrow_constant(build, output->type, output->rank, output->shape, input->data, kind);
        return;
    }
    void **data = BUILD_NEW(build, void *, self->input_count + self->output_count);
    if (!data) return;
    void **results = data + self->input_count;
    for (size_t i = 0; i < self->input_count; i++)
        if (self->inputs[i]) data[i] = (void *)constant_data(build, self->inputs[i]);
    for (size_t i = 0; i < self->output_count; i++) {
        const value *output = self->outputs[i];
        self->outputs[i] =
            new_constant(build, output->type, output->rank, output->shape, &results[i]);
    }
    if (!build_ok(build)) return;
    const size_t scratch_bytes = node_scratch_bytes(self);
    const operands call = {self, (const void *const *)data, results,
                           scratch_bytes ? allocate_aligned(scratch_bytes) : NULL};
    build_check(build, scratch_bytes && !call.scratch ? out_of_memory(build->error)
                                                      : run_reference(&call, build->error));
    free(call.scratch);
}

/* Afterwards the node's outputs are its results, whether or not it joined the graph. */
static void resolve_node(builder *build, node *self) {
    const bool ready = is_ready(self);
    if (ready && self->op->expand) {
        expand_node(build, self);
    } else if (ready && self->op->shape) {
        if (!build_check(build, infer_shapes(build, self))) return;
        if (should_fold(self)) fold_node(build, self);
        else append_node(build, self);
    } else {
        append_node(build, self);
    }
}

void emit_node(builder *build, const operator_record *op, const void *settings,
               value *const *inputs, size_t input_count, value **outputs, size_t output_count) {
    node *self = new_node(build, op, settings, inputs, input_count, output_count);
    if (self) resolve_node(build, self);
    for (size_t i = 0; i < output_count; i++)
        outputs[i] = self && build_ok(build) ? self->outputs[i] : failed_value();
}

value *emit(builder *build, const operator_record *op, const void *settings, value *const *inputs,
            size_t input_count) {
    value *output;
    emit_node(build, op, settings, inputs, input_count, &output, 1);
    return output;
}

void emit_copies(builder *build, node *const *nodes, size_t count, value **copies) {
    const char *name = build->name, *kind = build->kind;
    for (size_t i = 0; i < count && build_ok(build); i++) {
        const node *source = nodes[i];
        build->name = source->name;
        build->kind = source->kind;
        node *self = new_node(build, source->op, source->settings, source->inputs,
                              source->input_count, source->output_count);
        if (!self) break;
        self->prepared = source->prepared;
        for (size_t j = 0; j < self->input_count; j++)
            self->inputs[j] = copy_of(copies, self->inputs[j]);
        resolve_node(build, self);
        for (size_t j = 0; j < self->output_count; j++) {
            value *copy = copies[source->outputs[j]->index] = self->outputs[j];
            if (copy && copy->producer && !copy->name) copy->name = source->outputs[j]->name;
        }
    }
    build->name = name;
    build->kind = kind;
}

void inline_graph(builder *build, const graph *source, value *const *inputs, value **outputs) {
    value **copies = BUILD_NEW(build, value *, source->value_count);
    if (copies) {
        for (size_t i = 0; i < source->input_count; i++)
            copies[source->inputs[i]->index] = inputs[i];
        emit_copies(build, source->nodes, source->node_count, copies);
    }
    for (size_t i = 0; i < source->output_count; i++)
        outputs[i] =
            copies && build_ok(build) ? copy_of(copies, source->outputs[i]) : failed_value();
}
