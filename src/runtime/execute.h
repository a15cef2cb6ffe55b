/* Running graphs, plan after plan. */
#ifndef LANNER_RUNTIME_EXECUTE_H
#define LANNER_RUNTIME_EXECUTE_H

#include "runtime/plan.h"

/* One call of lanner_run(). */
typedef struct {
    lanner_model *model;
    lanner_run_options options;
    double started;
    lanner_error *error;
} execution;

/* Bytes on the stack for a run's lists, which spares usual models any allocation. */
#define RUN_SCRATCH_BYTES 4096

lanner_status check_cancelled(const execution *run);

/* Gives a described tensor uninitialised data. */
lanner_status allocate_tensor(const execution *run, lanner_tensor *tensor);
void free_tensors(lanner_tensor *tensors, size_t count);

/* Runs key->source on `inputs`: key->inputs, but for a wide batch. The outputs' data is the
 * caller's to free; after a failure it is NULL. */
lanner_status run_graph(const execution *run, const plan_key *key, const lanner_tensor *inputs,
                        lanner_tensor *outputs);

/* The same for a Loop node of `owner`. An absent input has no type. */
lanner_status run_loop(const execution *run, plan *owner, const node *loop,
                       const lanner_tensor *inputs, lanner_tensor *outputs);

#endif
