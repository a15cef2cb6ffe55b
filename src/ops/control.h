/* Operators with subgraphs. The outer values that a subgraph reads are the node's last inputs, and
 * the subgraph's last inputs too. */
#ifndef LANNER_OPS_CONTROL_H
#define LANNER_OPS_CONTROL_H

#include "graph/builder.h"

/* Inputs: the condition, then the outer values that either branch reads. Both branches have all of
 * those as inputs. The chosen branch is inlined, so it costs nothing at run time. */
typedef struct {
    const graph *then_branch, *else_branch;
} if_settings;

/* ONNX's Loop. Inputs: trip count and condition (each optional), carried values, outer values. The
 * body takes the iteration, the condition, the carried and the outer values. It gives the
 * condition, the carried values and the scanned ones, which the node stacks along a new first axis.
 */
typedef struct {
    const graph *body;
    size_t carried_count;
    const lanner_tensor *scanned; /* as declared, for a loop that never runs; may be NULL */
} loop_settings;

extern const operator_record if_operator, loop_operator;

#endif
