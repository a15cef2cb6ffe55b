/* What the importer needs to know of sequences; see operators/sequences.c. */
#ifndef LANNER_IMPORT_ONNX_SEQUENCES_H
#define LANNER_IMPORT_ONNX_SEQUENCES_H

#include "import/onnx/operators.h"

/* SequenceMap, as a Loop. `inputs` are the node's own and then the body's outer values. Returns a
 * sequence for each output of the body, or NULL after a failure. */
value **emit_sequence_map(const onnx_call *call, const graph *body, value_list inputs);

/* False also for a sequence that comes out of a subgraph, until it has a shape. */
bool is_sequence(const value *x);

#endif
