/* Questions about values and nodes, and the bookkeeping of who reads what. */
#include "graph/graph.h"

#include <string.h>

bool same_shape(const value *a, const value *b) {
    return a->rank == b->rank && memcmp(a->shape, b->shape, (size_t)a->rank * sizeof(int64_t)) == 0;
}

void set_shape(value *tensor, lanner_type type, int rank, const int64_t *shape) {
    tensor->type = type;
    tensor->rank = rank;
    for (int axis = 0; axis < MIN(rank, MAX_RANK); axis++) tensor->shape[axis] = shape[axis];
}

lanner_tensor value_as_tensor(const value *tensor, const void *data) {
    lanner_tensor result = {tensor->name, tensor->type, tensor->rank, .data = (void *)data};
    memcpy(result.shape, tensor->shape, sizeof result.shape);
    return result;
}

static void forget_readers(value *const *values, size_t count) {
    for (size_t i = 0; i < count; i++) {
        if (!values[i] || is_constant(values[i])) continue;
        values[i]->readers = 0;
        values[i]->reader = NULL;
    }
}

static void add_readers(value *const *values, size_t count, node *reader) {
    for (size_t i = 0; i < count; i++) {
        if (!values[i] || is_constant(values[i])) continue;
        values[i]->readers++;
        if (!values[i]->reader) values[i]->reader = reader;
    }
}

static bool is_read(const node *self) {
    for (size_t i = 0; i < self->output_count; i++)
        if (self->outputs[i]->readers) return true;
    return false;
}

void tidy_graph(graph *network) {
    node **nodes = network->nodes;
    forget_readers(network->inputs, network->input_count);
    for (size_t i = 0; i < network->node_count; i++)
        if (nodes[i]) forget_readers(nodes[i]->outputs, nodes[i]->output_count);
    add_readers(network->outputs, network->output_count, NULL);
    for (size_t i = network->node_count; i-- > 0;) {
        if (nodes[i] && is_read(nodes[i]))
            add_readers(nodes[i]->inputs, nodes[i]->input_count, nodes[i]);
        else nodes[i] = NULL;
    }
    size_t kept = 0;
    for (size_t i = 0; i < network->node_count; i++) {
        node *self = nodes[i];
        if (!self) continue;
        for (size_t j = 0; j < self->output_count; j++) self->outputs[j]->producer = self;
        self->position = kept;
        nodes[kept++] = self;
    }
    network->node_count = kept;
}

lanner_status blame_node(lanner_error *error, const char *kind, const char *name) {
    if (name && *name) return prefix_error(error, "%.60s \"%.200s\": ", kind, name);
    return prefix_error(error, "%.60s: ", kind);
}

lanner_status node_error(lanner_error *error, lanner_status status, const node *self,
                         const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    fail_with_list(error, status, format, arguments);
    va_end(arguments);
    return blame_node(error, self->kind, self->name);
}

uint64_t node_multiply_adds(const node *self) {
    return self->op->multiply_adds ? self->op->multiply_adds(self) : 0;
}

size_t node_scratch_bytes(const node *self) {
    return self->op->scratch_bytes ? self->op->scratch_bytes(self) : 0;
}

lanner_status run_reference(const operands *call, lanner_error *error) {
    const node *self = call->node;
    for (size_t i = 0; i < self->output_count; i++) {
        if (!self->outputs[i]->count) continue;
        operands whole = *call;
        if (self->op->split) whole.end = self->op->split(self).parts;
        return self->op->reference(&whole, error);
    }
    return LANNER_OK;
}
