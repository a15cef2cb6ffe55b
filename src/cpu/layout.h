/* The part of choosing layouts that only the graph walk and the joining operators use. */
#ifndef LANNER_CPU_LAYOUT_H
#define LANNER_CPU_LAYOUT_H

#include "cpu/lower.h"

/* Gives the graph's inputs their views, and notes where each value is headed. */
void begin_layout(lowering *lower);
/* If the graph returns this value, copies it out now, while it is in cache. */
void deliver_output(lowering *lower, const value *tensor);
/* Fills the outputs that are left: inputs, constants and repeats. */
void finish_layout(lowering *lower);

/* The output of a Concat or Pad: as its inputs' producers have already placed it, or else new. */
view joined_output(lowering *lower, const node *join, axis_order order);
/* The part of `whole` that input `index` of a Concat or Pad fills. `start` is where it begins along
 * a Concat's axis. */
view part_of_join(const node *join, const view *whole, size_t index, int64_t start);

#endif
