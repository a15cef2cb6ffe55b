/* Values whose axes, in some order, make up a matrix of any shape. */
#ifndef LANNER_CPU_STEPS_FLAT_H
#define LANNER_CPU_STEPS_FLAT_H

#include "cpu/lower.h"

/* A map from each row of a step to the `each` rows that it combines. */
static inline const row_map *map_to_rows(lowering *lower, int64_t each) {
    return keep_map(lower, (row_map){1, each, 1, 1, 1, 1, 0, 0});
}

/* False if the value does not lie so, with contiguous columns. */
bool lies_flat(lowering *lower, const value *tensor, axis_order order, int64_t columns,
               view *matrix);
/* Copies the value if it does not. */
view flat_input(lowering *lower, const value *tensor, axis_order order, int64_t columns);
/* Gives a node's output memory with no gaps. */
view flat_output(lowering *lower, const value *tensor, axis_order order, int64_t columns);

#endif
