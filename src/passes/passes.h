/* Rewrites that hold on any device. Each leaves its graph tidy, and a failure in the builder. */
#ifndef LANNER_PASSES_PASSES_H
#define LANNER_PASSES_PASSES_H

#include "graph/builder.h"

/* At load, on a general graph, before back ends take the weights: folds the batch norms, scales and
 * biases that follow a layer into its scale and bias. */
void fold_into_weights(builder *build, graph *network);

/* On the concrete build->graph, which it may replace by another with the same inputs and outputs:
 * recognises patterns and fuses nodes. */
void optimize_graph(builder *build);

/* After that, for a back end that has no kernel for rotary embedding. */
void spell_out_rotations(builder *build);

#endif
