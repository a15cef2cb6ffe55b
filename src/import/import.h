/* What an importer is given, and what it gives back. */
#ifndef LANNER_IMPORT_IMPORT_H
#define LANNER_IMPORT_IMPORT_H

#include "base/file.h"
#include "graph/builder.h"

typedef struct {
    byte_span model;
    byte_span weights;     /* ncnn's .bin; with NULL bytes, every weight is zero */
    constant_kind storage; /* of both: CONSTANT_MAPPED or CONSTANT_BORROWED */
    const char *folder;    /* of the model's file, for external data; NULL if it came from memory */
    file_set *files;       /* stay mapped until the model has loaded */
    /* Never NULL. The importer honours `outputs`, `inputs` and `operators`. */
    const lanner_options *options;
} import_request;

typedef struct {
    const char *tensor, *axes[LANNER_MAX_RANK];
} axis_names;

/* All of it lives in the builder's arena, names included. */
typedef struct {
    /* General. Its inputs are the file's own and then those of options->inputs, read or not. */
    graph *graph;
    /* As declared, one for each of the graph's. Where the file does not say, the type is
     * LANNER_NO_TYPE, and the rank or a size LANNER_UNKNOWN. */
    lanner_tensor *inputs, *outputs;
    bool shapes_are_hints; /* an input may have any rank and size, after a batch axis */
    bool pads_items;       /* items of a batch may give outputs of unequal size: pad with zeros */
    axis_names *named_axes;
    size_t named_axes_count;
    lanner_property *properties;
    size_t property_count;
    const char **operators; /* the kind of each node in the file */
    size_t operator_count;
} imported_model;

/* Whether this is an ncnn .param.bin. */
bool is_binary_param(byte_span file);

/* A failure is left in the builder. */
void import_onnx(builder *build, const import_request *request, imported_model *model);
void import_ncnn(builder *build, const import_request *request, imported_model *model);

#endif
