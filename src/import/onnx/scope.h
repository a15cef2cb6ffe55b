/* Turning an onnx_graph into nodes: what its names stand for while that is under way. */
#ifndef LANNER_IMPORT_ONNX_SCOPE_H
#define LANNER_IMPORT_ONNX_SCOPE_H

#include "import/onnx/model.h"
#include "import/onnx/operators.h"

typedef struct {
    builder *build;
    const onnx_model *model;
    const imported_model *result;
    arena memory;                    /* of the tables */
    name_table operators, functions; /* by type */
    size_t work;                     /* names looked at so far, which calls of functions multiply */
} onnx_importer;

/* Where a node stands: in the model's graph or in a call of a function, at any depth. */
typedef struct {
    onnx_importer *importer;
    int opset;
    attribute_list given, defaults; /* of the function */
} onnx_context;

/* The names of one graph. Zero but for the context is an empty scope. */
typedef struct {
    const onnx_context *context;
    arena memory;
    name_table names;
} onnx_scope;

/* Gives a name its value ahead of import_nodes(), whatever the graph says of it. NULL is an absent
 * value. */
void bind_name(onnx_scope *scope, const char *name, value *tensor);
/* The same for a name from outside, which the graph may define anew. */
void bind_outer_name(onnx_scope *scope, const char *name, value *tensor);

/* Emits the nodes that the `wanted` names depend on, and releases the scope. */
void import_nodes(onnx_scope *scope, const onnx_graph *source, const onnx_declaration *wanted,
                  size_t count, value **results);

/* Emits one node. The call's inputs are followed by the values of the node's captures. */
void import_node(const onnx_context *context, const onnx_node *source, onnx_call *call);

/* Operators with subgraphs. */
typedef void control_function(const onnx_context *context, const onnx_node *source,
                              const onnx_call *call);
/* NULL for any other type. */
control_function *find_control_operator(const char *type);

#endif
