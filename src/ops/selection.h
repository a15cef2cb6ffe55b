/* Operators whose number of results depends on their data. Each writes int64 outputs of the largest
 * possible size, and last the count to pass to emit_trim(). */
#ifndef LANNER_OPS_SELECTION_H
#define LANNER_OPS_SELECTION_H

#include "graph/builder.h"

/* Takes booleans, and gives the coordinates of the true ones: [axes, elements]. */
extern const operator_record nonzero_operator;

/* Compares the slices along the first axis. Gives where each distinct one first stands, which of
 * those each slice is (this one is never trimmed), and how often each stands. */
typedef struct {
    bool sorted; /* else in order of first appearance */
} unique_settings;
extern const operator_record unique_operator;

/* ONNX's NonMaxSuppression. Inputs, all float32: boxes [batch, N, 4], scores [batch, classes, N],
 * and the optional thresholds of overlap and of score. Gives rows of item, class and box. */
typedef struct {
    int64_t most; /* for each class of each item */
    bool centred; /* a box is a centre and a size, and not two corners */
} suppression_settings;
extern const operator_record suppression_operator;

#endif
