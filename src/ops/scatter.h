/* Reading and writing at indices that have several coordinates. Each becomes one checked offset,
 * for Gather or for Scatter. All inputs must have shapes. */
#ifndef LANNER_OPS_SCATTER_H
#define LANNER_OPS_SCATTER_H

#include "ops/elementwise.h"

/* For each index, the offset in x of the element at its own position but for `axis`. */
value *emit_element_offsets(builder *build, const value *x, int axis, value *indices);
/* The elements at those offsets. */
value *emit_gather_elements(builder *build, value *x, int axis, value *indices);

/* The last axis of `indices` holds coordinates along the axes of x that follow the `shared` first
 * ones, which both have. Gives offsets in x flattened up to the last of those axes. */
value *emit_tuple_offsets(builder *build, const value *x, int shared, value *indices);

typedef struct {
    bool combines;            /* else a later update replaces an earlier one */
    binary_function function; /* BINARY_ADD, _MULTIPLY, _MAX or _MIN */
    int64_t zeros;            /* if x is a scalar, it stands for a vector of so many zeros */
} scatter_settings;

/* Inputs: x, int64 indices along its first axis, and a row of updates for each index. */
extern const operator_record scatter_operator;

/* The same integers, but a run fails unless each is from 0 to `most`. */
value *emit_checked_lengths(builder *build, value *lengths, int64_t most);

#endif
