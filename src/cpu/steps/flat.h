/* Values whose axes, in some order, make up a matrix of any shape. */
#ifndef LANNER_CPU_STEPS_FLAT_H
#define LANNER_CPU_STEPS_FLAT_H

#include "cpu/lower.h"

/* The order that a value has in memory, but with one axis moved to the front. */
axis_order order_with_first(lowering *lower, const value *tensor, int axis);

/* False if the value does not lie so, with contiguous columns. */
bool lies_flat(lowering *lower, const value *tensor, axis_order order, int64_t columns,
               view *matrix);
/* Copies the value if it does not. */
view flat_input(lowering *lower, const value *tensor, axis_order order, int64_t columns);
/* Gives a node's output memory with no gaps. */
view flat_output(lowering *lower, const value *tensor, axis_order order, int64_t columns);

#endif
