/* The one way that graphs are made, by importers, expansions, passes and plans.
 *
 * emit() does as much as is known. If some input has no shape, it only appends the node. If all
 * have shapes, it expands a composite, or applies a core operator's shape rule. If all are
 * constants too, it runs the reference kernel and returns a constant. So copying a general graph
 * onto inputs with shapes makes it concrete and folds its shape arithmetic.
 *
 * The first failure is kept in `status` and `error`. Every later call does nothing, and those that
 * return a value return a harmless constant scalar. Code may therefore emit several nodes and check
 * once, but must check before it relies on the shape or data of a result. */
#ifndef LANNER_GRAPH_BUILDER_H
#define LANNER_GRAPH_BUILDER_H

#include "graph/graph.h"

struct builder {
    arena *memory;
    lanner_error *error;
    size_t memory_budget; /* for one tensor */
    lanner_status status;

    graph *graph;            /* takes the new nodes; set it back after building a subgraph */
    const char *name, *kind; /* given to new nodes and to failures; must outlive the graph */
    graph *graphs;           /* all that were made, newest first */
    value *constants;        /* the same */
    size_t emitted;          /* nodes so far, folded and expanded ones included */
    int nesting;
};

/* Records a failure of the node named in the builder, unless one is recorded already. */
PRINTF_LIKE(3) void build_fail(builder *build, lanner_status status, const char *format, ...);
/* Keeps a status whose message is in build->error. Returns whether all is still well. */
bool build_check(builder *build, lanner_status status);
static inline bool build_ok(const builder *build) { return build->status == LANNER_OK; }
/* What a function that returns a value returns after a failure. */
value *failed_value(void);

/* A zeroed array that lives as long as the graph; NULL after any failure. */
void *build_array(builder *build, size_t count, size_t size);
#define BUILD_NEW(build, type, count) ((type *)build_array((build), (count), sizeof(type)))

/* Counts a level of recursion. If it returns true, call leave_nesting() afterwards. */
bool enter_nesting(builder *build);
static inline void leave_nesting(builder *build) { build->nesting--; }

/* Starts a graph and makes it build->graph. NULL after any failure. */
graph *begin_graph(builder *build);
value *add_input(builder *build, const char *name);
value *add_shaped_input(builder *build, const lanner_tensor *description);
void add_output(builder *build, value *result);

/* A constant for the caller to fill through `*data`, which is NULL after any failure. */
value *new_constant(builder *build, lanner_type type, int rank, const int64_t *shape, void **data);
value *copy_constant(builder *build, lanner_type type, int rank, const int64_t *shape,
                     const void *data);
/* A constant over bytes that last until the model has loaded. `kind` is CONSTANT_BORROWED or
 * CONSTANT_MAPPED. Small ones are copied at once. */
value *borrow_constant(builder *build, lanner_type type, int rank, const int64_t *shape,
                       const void *data, constant_kind kind);
/* A constant's data, aligned for reading; NULL after any failure, and if it is not a constant. */
const void *constant_data(builder *build, value *tensor);
/* Replaces a borrowed constant's data with a copy. */
void own_constant(builder *build, value *tensor);

/* Adds a node. `inputs` may hold NULL for absent ones; `outputs` receives its results. Pointers
 * inside `settings` must live as long as the graph. */
void emit_node(builder *build, const operator_record *op, const void *settings,
               value *const *inputs, size_t input_count, value **outputs, size_t output_count);
/* The same for one output: emit(build, &softmax_operator, &settings, INPUTS(x)). */
value *emit(builder *build, const operator_record *op, const void *settings, value *const *inputs,
            size_t input_count);
#define INPUTS(...) (value *[]){__VA_ARGS__}, sizeof((value *[]){__VA_ARGS__}) / sizeof(value *)

/* For a pass that rebuilds the list of nodes: puts one of the graph's own at its end. */
void place_node(builder *build, node *self);

/* Emits nodes of another graph again. `copies` maps the index of each value in that graph to its
 * counterpart: it must hold those that the nodes read from elsewhere, and gains their outputs. */
void emit_copies(builder *build, node *const *nodes, size_t count, value **copies);
static inline value *copy_of(value *const *copies, value *original) {
    return !original || is_constant(original) ? original : copies[original->index];
}
/* Emits all of `source` onto `inputs`, one for each of its own, and gives its outputs. */
void inline_graph(builder *build, const graph *source, value *const *inputs, value **outputs);

#endif
