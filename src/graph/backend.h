/* What the runtime asks of a back end: take weights at load, compile concrete graphs, run them. */
#ifndef LANNER_GRAPH_BACKEND_H
#define LANNER_GRAPH_BACKEND_H

#include "base/machine.h"
#include "graph/builder.h"

typedef enum { PRECISION_FP32, PRECISION_BF16, PRECISION_FP16, PRECISION_INT8 } precision;

typedef struct {
    int threads;
    instruction_set isa;
    precision precision;
    size_t memory_budget;
    logger log;
} backend_settings;

/* A compiled graph. A back end's own struct starts with this one. */
typedef struct {
    lanner_step *steps; /* untimed */
    size_t step_count;
    size_t workspace_bytes;
} program;

typedef struct {
    const void *const *inputs;     /* dense arrays, one for each input of the graph */
    void *const *outputs;          /* the same for each output, allocated by the caller */
    lanner_step_function *profile; /* if set, gets each step with its time */
    void *context;
    double started; /* clock_seconds() when the run began */
} program_call;

/* A back end's own struct starts with this one. Only `run` and `release` may be called from several
 * threads at once. */
typedef struct backend backend;
struct backend {
    /* Optional. Called at load for each node of the general graphs. The back end may take the
     * constant in `inputs[LAYER_WEIGHTS]` into a form of its own and set `prepared`. It must then
     * compile that node for any shapes without the constant's data, which is dropped. The data may
     * be unaligned. */
    lanner_status (*prepare)(backend *self, node *layer, lanner_error *error);
    /* Optional. Called after the last `prepare`, while all the constants still have their data. */
    lanner_status (*finish_preparing)(backend *self, lanner_error *error);
    /* Compiles build->graph: concrete, optimised and tidy, and the back end's to rewrite. The
     * program may live in build->memory. A failure is left in the builder. */
    program *(*compile)(backend *self, builder *build);
    lanner_status (*run)(backend *self, program *code, const program_call *call,
                         lanner_error *error);
    /* Optional. Frees what a program holds outside its arena. */
    void (*release)(backend *self, program *code);
    void (*destroy)(backend *self);
    size_t weight_bytes; /* that it holds */
    size_t batch_bytes;  /* if set, a batch runs in parts whose workspace is about this large */
};

#endif
