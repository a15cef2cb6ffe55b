/* Plans: a general graph made concrete for one set of inputs, and compiled.
 *
 * Whatever can be resolved from shapes alone becomes the plan's program. Loops whose inputs are
 * then at hand come next. Nodes that wait for the contents of a tensor, and those after them, are
 * left as a smaller general graph, which gets plans of its own once the contents are known. */
#ifndef LANNER_RUNTIME_PLAN_H
#define LANNER_RUNTIME_PLAN_H

#include "runtime/model.h"

typedef struct {
    const graph *source;
    const lanner_tensor *inputs;
    const bool *known; /* for each input, whether its contents are part of the key; may be NULL */
    int64_t batch;     /* above 1: `inputs` describes one item, and the plan is for so many */
    plan *parent;      /* which keeps `source` alive; NULL if the model does */
} plan_key;

/* Where a tensor is found while a plan runs. The slots are the plan's inputs, then its program's
 * outputs, then its loops' outputs. */
typedef struct {
    const value *constant;
    size_t slot; /* if there is no constant; NO_SLOT for an absent input */
} tensor_source;
#define NO_SLOT SIZE_MAX

typedef struct {
    const node *node;
    tensor_source *inputs;
    size_t first_output; /* slot */
} planned_loop;

struct plan {
    arena memory; /* holds this struct too */
    plan_key key;
    uint64_t hash;
    size_t references;
    size_t depth; /* the plans that it follows from, and their loops */
    plan *next_in_bucket, *newer, *older;

    program *code;           /* NULL if nothing can run yet */
    lanner_tensor *products; /* the program's outputs */
    size_t product_count;
    planned_loop *loops;
    size_t loop_count, slot_count;

    const graph *rest; /* NULL if nothing is left */
    const bool *rest_known;
    tensor_source *results; /* the inputs of `rest`, or else the outputs */
    size_t result_count;
    bool widens; /* it provably keeps the items of a batch apart */
};

/* Stands in for an input that nothing reads. */
extern const lanner_tensor unused_input;
lanner_status unknown_input(const imported_model *source, const char *name, lanner_error *error);

/* Copies `source` onto inputs of these shapes, as a new build->graph. NULL after a failure. */
graph *specialize(builder *build, const graph *source, const lanner_tensor *inputs,
                  const bool *known);

/* Fills in a plan whose key is set. */
lanner_status make_plan(lanner_model *model, plan *result, lanner_error *error);

/* Finds or makes a plan, which stays valid until it is given back. */
lanner_status borrow_plan(lanner_model *model, const plan_key *key, plan **result,
                          lanner_error *error);
void return_plan(lanner_model *model, plan *borrowed);
void forget_plans(lanner_model *model);

#endif
