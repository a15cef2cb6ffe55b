/* The second half of an operator whose output size depends on its data. The first half writes an
 * output of the largest possible size, and a count. */
#ifndef LANNER_OPS_TRIM_H
#define LANNER_OPS_TRIM_H

#include "graph/builder.h"

/* The first `count` entries along an axis of x. `count` is one integer; where it comes from a run,
 * the plan ends here. Neither needs a shape yet. */
value *emit_trim(builder *build, value *x, int axis, value *count);

#endif
