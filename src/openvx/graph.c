/* Graphs, their nodes, and running them. */
#include "objects.h"

#include <stdlib.h>

void forget_model(vx_graph graph) {
    lanner_model_free(graph->model);
    free(graph->inputs);
    free(graph->results);
    free(graph->outputs);
    graph->model = NULL;
    graph->inputs = graph->results = NULL;
    graph->outputs = NULL;
    graph->input_count = graph->output_count = 0;
    graph->state = VX_GRAPH_STATE_UNVERIFIED;
}

static void remove_node(vx_graph graph, size_t position) {
    vx_node node = graph->nodes[position];
    graph->nodes[position] = graph->nodes[--graph->node_count];
    node->graph = NULL;
    stop_using(node);
    forget_model(graph);
}

static void clear_graph(vx_reference object) {
    vx_graph graph = (vx_graph)object;
    while (graph->node_count) remove_node(graph, 0);
    free(graph->nodes);
    graph->nodes = NULL;
}

vx_graph vxCreateGraph(vx_context context) {
    if (!is_live(context, VX_TYPE_CONTEXT)) return failure(VX_ERROR_INVALID_REFERENCE);
    vx_graph graph = new_object(context, VX_TYPE_GRAPH, sizeof *graph, clear_graph);
    if (!graph) return failure(VX_ERROR_NO_MEMORY);
    graph->state = VX_GRAPH_STATE_UNVERIFIED;
    return graph;
}

vx_status vxReleaseGraph(vx_graph *graph) { return release_handle(graph, VX_TYPE_GRAPH); }

vx_status vxQueryGraph(vx_graph graph, vx_enum attribute, void *result, vx_size size) {
    if (!is_live(graph, VX_TYPE_GRAPH)) return VX_ERROR_INVALID_REFERENCE;
    const vx_uint32 nodes = (vx_uint32)graph->node_count;
    if (attribute == VX_GRAPH_NUMNODES) return answer(result, size, &nodes, sizeof nodes);
    if (attribute == VX_GRAPH_STATE) return answer(result, size, &graph->state, sizeof(vx_enum));
    return VX_ERROR_NOT_SUPPORTED;
}

/* ---- Nodes ---- */

char role_of(vx_node node, size_t index) {
    if (index >= strlen(node->kind->signature)) return 0;
    return (char)(node->kind->signature[index] & ~('a' - 'A'));
}

static vx_enum type_for(char role) {
    switch (role) {
    case 'E': return VX_TYPE_ENUM;
    case 'N': return VX_TYPE_INT32;
    case 'S': return VX_TYPE_SIZE;
    case 'F': return VX_TYPE_FLOAT32;
    case 'C': return VX_TYPE_NN_CONVOLUTION_PARAMS;
    case 'D': return VX_TYPE_NN_DECONVOLUTION_PARAMS;
    default: return VX_TYPE_TENSOR;
    }
}

static vx_status check_parameter(vx_node node, vx_uint32 index, vx_reference value) {
    const char role = role_of(node, index);
    if (!role) return report(node, VX_ERROR_INVALID_PARAMETERS, "it has no parameter %u", index);
    if (!value && role != node->kind->signature[index]) return VX_SUCCESS;
    if (vxGetContext(value) != node->base.context)
        return report(node, VX_ERROR_INVALID_REFERENCE,
                      "parameter %u is not an object of this context", index);
    const vx_enum type = value->type == VX_TYPE_SCALAR ? ((vx_scalar)value)->type : value->type;
    if (type == type_for(role)) return VX_SUCCESS;
    return report(node, VX_ERROR_INVALID_TYPE, "expected parameter %u of type %#x, found %#x",
                  index, type_for(role), type);
}

vx_status vxSetParameterByIndex(vx_node node, vx_uint32 index, vx_reference value) {
    if (!is_live(node, VX_TYPE_NODE)) return VX_ERROR_INVALID_REFERENCE;
    TRY(check_parameter(node, index, value));
    start_using(value);
    stop_using(node->parameters[index]);
    node->parameters[index] = value;
    if (node->graph) forget_model(node->graph);
    return VX_SUCCESS;
}

static vx_status set_argument(vx_node node, vx_uint32 index, const void *argument) {
    const vx_enum type = type_for(role_of(node, index));
    if (type == VX_TYPE_TENSOR) return vxSetParameterByIndex(node, index, (vx_reference)argument);
    if (!argument) return VX_SUCCESS;
    vx_scalar scalar = vxCreateScalar(node->base.context, type, argument);
    TRY(vxGetStatus((vx_reference)scalar));
    vxSetParameterByIndex(node, index, &scalar->base);
    return vxReleaseScalar(&scalar);
}

static vx_status join_graph(vx_graph graph, vx_node node, const void *const *arguments) {
    for (vx_uint32 i = 0; role_of(node, i); i++) TRY(set_argument(node, i, arguments[i]));
    vx_node *nodes = realloc(graph->nodes, (graph->node_count + 1) * sizeof *nodes);
    if (!nodes) return VX_ERROR_NO_MEMORY;
    graph->nodes = nodes;
    nodes[graph->node_count++] = node;
    node->graph = graph;
    start_using(node);
    forget_model(graph);
    return VX_SUCCESS;
}

static void clear_node(vx_reference object) {
    vx_node node = (vx_node)object;
    for (size_t i = 0; i < MAX_PARAMETERS; i++) stop_using(node->parameters[i]);
    memset(node->parameters, 0, sizeof node->parameters);
}

vx_node add_node(vx_graph graph, const layer *kind, const void *const arguments[MAX_PARAMETERS]) {
    if (!is_live(graph, VX_TYPE_GRAPH)) return failure(VX_ERROR_INVALID_REFERENCE);
    vx_node node = new_object(graph->base.context, VX_TYPE_NODE, sizeof *node, clear_node);
    if (!node) return failure(VX_ERROR_NO_MEMORY);
    node->kind = kind;
    const vx_status status = join_graph(graph, node, arguments);
    if (status == VX_SUCCESS) return node;
    vxReleaseNode(&node);
    return failure(status);
}

vx_status vxReleaseNode(vx_node *node) { return release_handle(node, VX_TYPE_NODE); }

vx_status vxRemoveNode(vx_node *node) {
    if (!node || !is_live(*node, VX_TYPE_NODE) || !(*node)->base.handles)
        return VX_ERROR_INVALID_REFERENCE;
    vx_graph graph = (*node)->graph;
    for (size_t i = 0; graph && i < graph->node_count; i++)
        if (graph->nodes[i] == *node) remove_node(graph, i);
    return vxReleaseNode(node);
}

/* ---- Running ---- */

vx_bool vxIsGraphVerified(vx_graph graph) {
    return is_live(graph, VX_TYPE_GRAPH) && graph->state != VX_GRAPH_STATE_UNVERIFIED;
}

/* The model holds copies of the scalars and weights. */
static bool is_current(vx_graph graph) {
    for (size_t i = 0; i < graph->node_count; i++) {
        const struct _vx_node *node = graph->nodes[i];
        for (size_t j = 0; j < MAX_PARAMETERS; j++)
            if (node->writes_seen[j] != NOT_COPIED && node->parameters[j] &&
                node->writes_seen[j] != node->parameters[j]->writes)
                return false;
    }
    return true;
}

static vx_status ensure_verified(vx_graph graph) {
    return vxIsGraphVerified(graph) && is_current(graph) ? VX_SUCCESS : vxVerifyGraph(graph);
}

static vx_status run_graph(vx_graph graph) {
    lanner_error error;
    graph->state = VX_GRAPH_STATE_ABANDONED;
    if (graph->output_count && lanner_run(graph->model, graph->inputs, graph->input_count,
                                          graph->results, NULL, &error) != LANNER_OK)
        return status_from(graph, &error);
    for (size_t i = 0; i < graph->output_count; i++) {
        const lanner_tensor *array = &graph->outputs[i]->array;
        memcpy(array->data, graph->results[i].data,
               lanner_tensor_count(array) * lanner_type_size(array->type));
        graph->outputs[i]->base.writes++;
        lanner_tensor_free(&graph->results[i]);
    }
    graph->state = VX_GRAPH_STATE_COMPLETED;
    return VX_SUCCESS;
}

vx_status vxScheduleGraph(vx_graph graph) {
    if (is_live(graph, VX_TYPE_GRAPH) && graph->scheduled) return VX_ERROR_GRAPH_SCHEDULED;
    TRY(ensure_verified(graph));
    graph->scheduled = true;
    graph->scheduled_status = run_graph(graph);
    return VX_SUCCESS;
}

vx_status vxWaitGraph(vx_graph graph) {
    if (!is_live(graph, VX_TYPE_GRAPH)) return VX_ERROR_INVALID_REFERENCE;
    if (!graph->scheduled) return VX_FAILURE;
    graph->scheduled = false;
    return graph->scheduled_status;
}

vx_status vxProcessGraph(vx_graph graph) {
    TRY(vxScheduleGraph(graph));
    return vxWaitGraph(graph);
}
