/* An ONNX model as its file states it, before any operator is looked at. The public builder makes
 * one too. All of it lives in the builder's arena. */
#ifndef LANNER_IMPORT_ONNX_MODEL_H
#define LANNER_IMPORT_ONNX_MODEL_H

#include "import/import.h"
#include "import/names.h"

#define NEWEST_OPSET 29

typedef struct onnx_graph onnx_graph;

/* What a file's attribute may hold beyond a lanner_attribute. */
typedef struct {
    const onnx_graph *graph;
    const char *reference; /* in a function: the caller's attribute that gives the value */
} attribute_link;

/* A list of strings in an attribute is one text, with a newline after each but the last. */
typedef struct {
    lanner_node plain;
    const attribute_link *links; /* one for each attribute; may be NULL */
    const char *overload;        /* "type:overload", if it names one; else NULL */
    const char **captures;       /* names from outside that its subgraphs read */
    size_t capture_count;
} onnx_node;

/* An initializer or a Constant node's value. It is decoded when something first reads it. */
typedef struct {
    const char *name;
    byte_span message;
    bool is_sparse;
    value *decoded;
} onnx_constant;

typedef struct {
    lanner_tensor tensor;
    const char *foreign; /* what it is, if no tensor that Lanner has: "sequence" */
    const char *axis_names[LANNER_MAX_RANK];
} onnx_declaration;

struct onnx_graph {
    onnx_node *nodes;
    onnx_constant *constants;
    onnx_declaration *inputs, *outputs, *intermediates;
    size_t node_count, constant_count, input_count, output_count, intermediate_count;
};

typedef struct {
    onnx_graph body;
    onnx_node signature; /* its type, overload and the defaults of its attributes */
    int opset;
} onnx_function;

typedef struct {
    onnx_graph graph;
    int opset; /* of the default domain */
    onnx_function *functions;
    size_t function_count;
    const import_request *request;
    name_table *external_files; /* from location to byte_span, so that each is mapped once */
} onnx_model;

static inline void append_text(builder *build, const char ***list, size_t *count,
                               const char *text) {
    const char **grown = arena_grow(build->memory, *list, *count, sizeof *grown);
    if (grown) (*list = grown)[(*count)++] = text;
    else if (build_ok(build)) build_check(build, out_of_memory(build->error));
}

/* Fills in a node's captures from its subgraphs, whose own nodes have theirs. */
void find_captures(builder *build, onnx_node *source);
/* Decodes a TensorProto or SparseTensorProto, borrowing the file's bytes where it can. */
value *read_onnx_tensor(builder *build, const onnx_model *model, byte_span message, bool is_sparse);
/* The name of a type that ONNX has and Lanner lacks; NULL for Lanner's own. */
const char *foreign_type_name(uint64_t type);

/* Makes the graph, inputs and outputs of `result`, whose operators are listed already. */
void import_onnx_model(builder *build, const onnx_model *model, imported_model *result);

#endif
