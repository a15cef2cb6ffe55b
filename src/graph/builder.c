/* Makes graphs, values and constants, and keeps the first failure. */
#include "graph/builder.h"

#include <string.h>

/* Below this a constant is copied, which also aligns it. */
#define SMALLEST_BORROWED_BYTES 1024

void build_fail(builder *build, lanner_status status, const char *format, ...) {
    if (!build_ok(build)) return;
    va_list arguments;
    va_start(arguments, format);
    build->status = fail_with_list(build->error, status, format, arguments);
    va_end(arguments);
    if (build->kind) blame_node(build->error, build->kind, build->name);
}

bool build_check(builder *build, lanner_status status) {
    if (build_ok(build)) build->status = status;
    return build_ok(build);
}

value *failed_value(void) {
    /* Sizes of 1 and a datum keep a careless reader from dividing by zero or following NULL. */
    static const int64_t zero;
    static _Thread_local value failed;
    failed = (value){.type = LANNER_FLOAT32,
                     .shape = {1, 1, 1, 1, 1, 1, 1, 1},
                     .count = 1,
                     .constant = CONSTANT_OWNED,
                     .data = &zero};
    return &failed;
}

static void *checked(builder *build, void *allocation) {
    if (!allocation && build_ok(build)) build->status = out_of_memory(build->error);
    return allocation;
}

void *build_array(builder *build, size_t count, size_t size) {
    return build_ok(build) ? checked(build, arena_array(build->memory, count, size)) : NULL;
}

bool enter_nesting(builder *build) {
    if (build->nesting == MAX_NESTING)
        build_fail(build, LANNER_LIMIT_EXCEEDED, "graphs or functions are nested more than %d deep",
                   MAX_NESTING);
    build->nesting += build_ok(build);
    return build_ok(build);
}

graph *begin_graph(builder *build) {
    graph *network = BUILD_NEW(build, graph, 1);
    if (!network) return NULL;
    network->next = build->graphs;
    return build->graph = build->graphs = network;
}

static void append_value(builder *build, value ***list, size_t *count, value *tensor) {
    value **grown = checked(build, arena_grow(build->memory, *list, *count, sizeof(value *)));
    if (!grown) return;
    grown[(*count)++] = tensor;
    *list = grown;
}

value *add_input(builder *build, const char *name) {
    value *input = BUILD_NEW(build, value, 1);
    if (!input) return failed_value();
    *input = (value){.name = name, .rank = LANNER_UNKNOWN, .index = build->graph->value_count++};
    append_value(build, &build->graph->inputs, &build->graph->input_count, input);
    return input;
}

static bool give_shape(builder *build, value *tensor, lanner_type type, int rank,
                       const int64_t *shape) {
    if (!build_ok(build)) return false;
    build->status =
        count_elements(type, rank, shape, build->memory_budget, &tensor->count, build->error);
    if (build_ok(build)) set_shape(tensor, type, rank, shape);
    else if (build->kind) blame_node(build->error, build->kind, build->name);
    return build_ok(build);
}

value *add_shaped_input(builder *build, const lanner_tensor *description) {
    value *input = add_input(build, description->name);
    return give_shape(build, input, description->type, description->rank, description->shape)
               ? input
               : failed_value();
}

void add_output(builder *build, value *result) {
    if (build_ok(build))
        append_value(build, &build->graph->outputs, &build->graph->output_count, result);
}

static value *constant_without_data(builder *build, lanner_type type, int rank,
                                    const int64_t *shape) {
    value *constant = BUILD_NEW(build, value, 1);
    if (!give_shape(build, constant, type, rank, shape)) return NULL;
    constant->constant = CONSTANT_BORROWED;
    constant->next_constant = build->constants;
    return build->constants = constant;
}

static void *allocate_data(builder *build, value *constant) {
    void *data = checked(build, arena_bytes(build->memory, value_bytes(constant)));
    if (!data) return NULL;
    constant->constant = CONSTANT_OWNED;
    constant->data = data;
    return data;
}

value *new_constant(builder *build, lanner_type type, int rank, const int64_t *shape, void **data) {
    value *constant = constant_without_data(build, type, rank, shape);
    *data = constant ? allocate_data(build, constant) : NULL;
    return *data ? constant : failed_value();
}

void own_constant(builder *build, value *tensor) {
    if (tensor->constant != CONSTANT_BORROWED && tensor->constant != CONSTANT_MAPPED) return;
    const void *source = tensor->data;
    void *copy = build_ok(build) ? allocate_data(build, tensor) : NULL;
    if (copy && tensor->count) memcpy(copy, source, value_bytes(tensor));
}

value *borrow_constant(builder *build, lanner_type type, int rank, const int64_t *shape,
                       const void *data, constant_kind kind) {
    value *constant = constant_without_data(build, type, rank, shape);
    if (!constant) return failed_value();
    constant->constant = kind;
    constant->data = data;
    if (value_bytes(constant) < SMALLEST_BORROWED_BYTES) own_constant(build, constant);
    return build_ok(build) ? constant : failed_value();
}

value *copy_constant(builder *build, lanner_type type, int rank, const int64_t *shape,
                     const void *data) {
    value *constant = borrow_constant(build, type, rank, shape, data, CONSTANT_BORROWED);
    own_constant(build, constant);
    return build_ok(build) ? constant : failed_value();
}

const void *constant_data(builder *build, value *tensor) {
    if (!tensor->data) return NULL;
    if ((uintptr_t)tensor->data % lanner_type_size(tensor->type)) own_constant(build, tensor);
    return build_ok(build) ? tensor->data : NULL;
}
