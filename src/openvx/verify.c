/* Verification: checks how a graph's nodes are joined, and builds a model of them in order. */
#include "translation.h"

#include <stdlib.h>

vx_status status_from(vx_graph graph, const lanner_error *error) {
    vx_status status = VX_FAILURE;
    if (error->status == LANNER_INVALID_SHAPE) status = VX_ERROR_INVALID_DIMENSION;
    if (error->status == LANNER_INVALID_MODEL) status = VX_ERROR_INVALID_PARAMETERS;
    if (error->status == LANNER_UNSUPPORTED) status = VX_ERROR_NOT_SUPPORTED;
    if (error->status == LANNER_LIMIT_EXCEEDED) status = VX_ERROR_NO_RESOURCES;
    if (error->status == LANNER_OUT_OF_MEMORY) status = VX_ERROR_NO_MEMORY;
    return report(graph, status, "%s", error->message);
}

static vx_tensor tensor_in(vx_node node, size_t index) {
    return is_live(node->parameters[index], VX_TYPE_TENSOR) ? (vx_tensor)node->parameters[index]
                                                            : NULL;
}

static void reset_node(vx_node node) {
    node->mark = UNVISITED;
    for (size_t i = 0; i < MAX_PARAMETERS; i++) {
        vx_tensor tensor = tensor_in(node, i);
        node->writes_seen[i] =
            node->parameters[i] && !tensor ? node->parameters[i]->writes : NOT_COPIED;
        if (!tensor) continue;
        tensor->writer = NULL;
        tensor->is_data = tensor->declared = false;
    }
}

static vx_status check_tensor(vx_node node, size_t index, vx_tensor tensor) {
    if (tensor->scope && tensor->scope != node->graph->base.serial)
        return report(node, VX_ERROR_INVALID_SCOPE,
                      "parameter %zu is a virtual tensor of another graph", index);
    if (tensor->type != VX_TYPE_FLOAT32 && tensor->type != VX_TYPE_FLOAT16)
        return report(node, VX_ERROR_INVALID_TYPE,
                      "expected parameter %zu of float32 or float16, found %s", index,
                      lanner_type_name(tensor->array.type));
    if (tensor->type != tensor_in(node, 0)->type)
        return report(node, VX_ERROR_INVALID_TYPE, "parameters 0 and %zu are not of the same type",
                      index);
    tensor->is_data |= role_of(node, index) == 'I';
    if (role_of(node, index) != 'O') return VX_SUCCESS;
    if (tensor->writer)
        return report(node, VX_ERROR_MULTIPLE_WRITERS, "%s writes to its parameter %zu too",
                      tensor->writer->kind->name, index);
    tensor->writer = node;
    return VX_SUCCESS;
}

/* Tells the model of a tensor that comes from the program, or goes to it. */
static vx_status declare_tensor(lanner_builder *builder, vx_node node, size_t index) {
    vx_tensor tensor = tensor_in(node, index);
    vx_graph graph = node->graph;
    if (tensor->scope && !tensor->writer)
        return report(node, VX_ERROR_INVALID_GRAPH,
                      "parameter %zu is a virtual tensor that no node writes", index);
    if (tensor->scope || tensor->declared) return VX_SUCCESS;
    tensor->declared = true;
    if (tensor->writer) {
        graph->outputs[graph->output_count++] = tensor;
    } else if (tensor->is_data) {
        lanner_builder_input(builder, &tensor->array);
        graph->inputs[graph->input_count++] = tensor->array;
    } else {
        lanner_builder_constant(builder, &tensor->array);
        node->writes_seen[index] = tensor->base.writes;
    }
    return VX_SUCCESS;
}

static vx_status translate_node(lanner_builder *builder, vx_node node) {
    for (size_t i = 0; i < MAX_PARAMETERS; i++)
        if (tensor_in(node, i)) TRY(declare_tensor(builder, node, i));
    node->mark = VISITED;
    return node->kind->translate(&(translation){builder, node});
}

static vx_node awaited_writer(vx_node node) {
    for (size_t i = 0; i < MAX_PARAMETERS; i++) {
        vx_tensor tensor = tensor_in(node, i);
        if (tensor && role_of(node, i) != 'O' && tensor->writer && tensor->writer->mark != VISITED)
            return tensor->writer;
    }
    return NULL;
}

/* Translates a node after all those that it depends on. `reader` leads back along the path. */
static vx_status translate_in_order(lanner_builder *builder, vx_node node) {
    node->reader = NULL;
    while (node && node->mark != VISITED) {
        node->mark = VISITING;
        vx_node writer = awaited_writer(node);
        if (!writer) TRY(translate_node(builder, node));
        else if (writer->mark == VISITING)
            return report(node, VX_ERROR_INVALID_GRAPH, "it is part of a cycle");
        else writer->reader = node;
        node = writer ? writer : node->reader;
    }
    return VX_SUCCESS;
}

static vx_status translate_graph(lanner_builder *builder, vx_graph graph) {
    const size_t count = graph->node_count;
    if (!count) return report(graph, VX_ERROR_INVALID_GRAPH, "the graph has no nodes");
    graph->inputs = calloc(count * MAX_PARAMETERS, sizeof *graph->inputs);
    graph->results = calloc(count * MAX_PARAMETERS, sizeof *graph->results);
    graph->outputs = calloc(count * MAX_PARAMETERS, sizeof *graph->outputs);
    if (!graph->inputs || !graph->results || !graph->outputs) return VX_ERROR_NO_MEMORY;
    for (size_t i = 0; i < count; i++) reset_node(graph->nodes[i]);
    for (size_t i = 0; i < count; i++)
        for (size_t j = 0; j < MAX_PARAMETERS; j++)
            if (tensor_in(graph->nodes[i], j))
                TRY(check_tensor(graph->nodes[i], j, tensor_in(graph->nodes[i], j)));
    for (size_t i = 0; i < count; i++) TRY(translate_in_order(builder, graph->nodes[i]));
    for (size_t i = 0; i < graph->output_count; i++)
        lanner_builder_output(builder, graph->outputs[i]->array.name);
    return VX_SUCCESS;
}

static vx_status build_model(vx_graph graph) {
    lanner_builder *builder = lanner_builder_create();
    pthread_mutex_lock(&graph->base.context->lock);
    const vx_status status = translate_graph(builder, graph);
    pthread_mutex_unlock(&graph->base.context->lock);
    lanner_error error;
    lanner_status built = lanner_builder_finish(builder, NULL, &graph->model, &error);
    if (built != LANNER_OK) graph->model = NULL;
    if (status != VX_SUCCESS || !graph->output_count) return status;
    /* Planning finds what is left to find, and spares the first run its cost. */
    if (built == LANNER_OK)
        built = lanner_describe(graph->model, graph->inputs, graph->input_count,
                                &(lanner_summary){0}, NULL, NULL, &error);
    return built == LANNER_OK ? VX_SUCCESS : status_from(graph, &error);
}

vx_status vxVerifyGraph(vx_graph graph) {
    if (!is_live(graph, VX_TYPE_GRAPH)) return VX_ERROR_INVALID_REFERENCE;
    forget_model(graph);
    const vx_status status = build_model(graph);
    if (status == VX_SUCCESS) graph->state = VX_GRAPH_STATE_VERIFIED;
    else forget_model(graph);
    return status;
}
