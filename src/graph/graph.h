/* Graphs of values and nodes.
 *
 * A model's graph is general: its values have no shapes. For one set of input shapes the builder
 * copies it into a concrete graph, which has only core operators and a shape on every value. Passes
 * and back ends work on that. */
#ifndef LANNER_GRAPH_GRAPH_H
#define LANNER_GRAPH_GRAPH_H

#include "base/machine.h"
#include "base/memory.h"
#include "base/sizes.h"
#include "base/tensor.h"

typedef struct node node;
typedef struct graph graph;
typedef struct builder builder;

typedef enum {
    NOT_CONSTANT,
    CONSTANT_OWNED,    /* data came from arena_bytes() */
    CONSTANT_BORROWED, /* data is someone else's, and may be unaligned while the model loads */
    CONSTANT_MAPPED,   /* the same, in a mapped file */
    CONSTANT_PACKED,   /* data is NULL: only the back end's prepared form is left */
} constant_kind;

/* A tensor in a graph. Constants belong to no graph: the model's graphs and all its plans share
 * them, so nothing writes to one once the model has loaded. */
typedef struct value {
    const char *name; /* may be NULL */
    lanner_type type;
    int rank; /* LANNER_UNKNOWN until it has a shape; then the type and count are known too */
    int64_t shape[MAX_RANK];
    size_t count;

    constant_kind constant;
    const void *data;
    struct value *next_constant; /* among those that the same builder made */
    bool needed;                 /* the loader's mark on constants whose plain data must stay */

    /* Not for constants: */
    size_t index;   /* below its graph's value_count, for tables kept beside the graph */
    node *producer; /* NULL for an input of the graph */
    size_t readers; /* node inputs and graph outputs that name it, as of tidy_graph() */
    node *reader;   /* the last of those nodes */
} value;

/* What a reference kernel is given: dense, aligned arrays, none of which overlaps an output. */
typedef struct {
    const node *node;
    const void *const *inputs; /* NULL where the input is absent */
    void *const *outputs;
    void *scratch;       /* of the size that the operator asked for */
    int threads;         /* for a kernel that shares out its own work; 0 stands for 1 */
    int64_t begin, end;  /* the parts to do, of an operator that has `split` */
    instruction_set isa; /* for inner loops under kernels/ */
} operands;

/* Parts of a node's work that threads may do in any order, each thread with its own scratch. */
typedef struct {
    int64_t parts;
    double cycles; /* of each, roughly */
} work_split;

/* What an operator means. A core operator has `shape` and `reference`. A composite has `expand`
 * alone, and is gone from concrete graphs. Loop has neither: the runtime runs it. */
typedef struct {
    const char *name;
    size_t settings_size;   /* of the struct that each node keeps a copy of; 0 shares the pointer */
    size_t input_slots;     /* nodes have at least this many inputs, the absent ones NULL */
    size_t required_inputs; /* the builder checks that the first so many are present */

    /* Checks the inputs and sets each output's type, rank and shape, which the builder then checks
     * against the limits. May rewrite the node's settings into explicit form. */
    lanner_status (*shape)(node *self, lanner_error *error);
    /* The plain loop that defines the result. It takes sizes from the node's values, never from its
     * settings. Not called when every output is empty. Fails only on bad data. */
    lanner_status (*reference)(const operands *call, lanner_error *error);
    const char *kernel; /* optional: what profiles call `reference`, where that is tuned already */
    size_t (*scratch_bytes)(const node *self);   /* optional */
    uint64_t (*multiply_adds)(const node *self); /* optional */
    work_split (*split)(const node *self); /* optional; not called when every output is empty */
    /* Optional. Given that each of its non-constant inputs and its outputs has a first axis of 1:
     * would the node treat every index of that axis apart, were it N in all of them? */
    bool (*keeps_items_apart)(const node *self);
    bool never_folds; /* stays a node even when all its inputs are constants */
    bool keeps_bytes; /* its output is its first input under another shape */

    /* Emits other nodes and sets each of `outputs`. Called once all inputs have shapes. */
    void (*expand)(builder *build, const node *self, value **outputs);
    /* Bit i: `expand` reads the contents of input i, so it waits until that is a constant. Where
     * the contents come from a run, the plan ends here and another is made for those contents. */
    uint32_t known_inputs;
} operator_record;

struct node {
    const operator_record *op;
    const char *name, *kind; /* of the node in the file that this came from: "stem", "Conv" */
    void *settings;
    value **inputs, **outputs;
    size_t input_count, output_count;
    size_t position; /* in its graph's list of nodes */
    void *prepared;  /* the back end's form of the node's weights, made at load; else NULL */
};

/* Nodes stand in an order in which they can run. An output may be an input or a constant, and may
 * stand twice. A subgraph reads no outer value but constants: the others are among its inputs. */
struct graph {
    node **nodes;
    value **inputs, **outputs;
    size_t node_count, input_count, output_count, value_count;
    graph *next; /* among those that the same builder made */
};

static inline bool has_shape(const value *tensor) { return tensor->rank != LANNER_UNKNOWN; }
static inline bool is_constant(const value *tensor) { return tensor->constant != NOT_CONSTANT; }
static inline size_t value_bytes(const value *tensor) {
    return tensor->count * lanner_type_size(tensor->type);
}
/* NULL if the input is absent. */
static inline value *input_at(const node *self, size_t index) {
    return index < self->input_count ? self->inputs[index] : NULL;
}
/* The node that alone reads this value, once; NULL if the graph returns it or others read it. */
static inline node *only_reader(const value *tensor) {
    return tensor->readers == 1 ? tensor->reader : NULL;
}

bool same_shape(const value *a, const value *b);
void set_shape(value *tensor, lanner_type type, int rank, const int64_t *shape);
lanner_tensor value_as_tensor(const value *tensor, const void *data);

/* Whether the contents of this input must be known before the node can expand. */
static inline bool needs_contents(const node *self, size_t index) {
    return index < 32 && (self->op->known_inputs >> index & 1);
}

/* Drops nodes that no output depends on and entries that a pass has set to NULL. Then brings every
 * position, producer, reader and count of readers up to date. */
void tidy_graph(graph *network);

/* Records a failure as `Conv "stem": ...`. */
PRINTF_LIKE(4)
lanner_status node_error(lanner_error *error, lanner_status status, const node *self,
                         const char *format, ...);
lanner_status blame_node(lanner_error *error, const char *kind, const char *name);

uint64_t node_multiply_adds(const node *self);
size_t node_scratch_bytes(const node *self);
/* Runs all of the reference kernel, unless there is nothing to write. */
lanner_status run_reference(const operands *call, lanner_error *error);

#endif
