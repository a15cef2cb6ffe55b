/* Padding with a tensor's own elements. */
#ifndef LANNER_OPS_BORDER_H
#define LANNER_OPS_BORDER_H

#include "ops/movement.h"

/* For 1 2 3, two cells on the left are 1 1, 3 2 and 2 3. */
typedef enum { BORDER_EDGE, BORDER_REFLECT, BORDER_WRAP } border_kind;

/* x must have a shape. A border may be wider than the tensor. */
value *emit_border(builder *build, value *x, const pad_settings *margins, border_kind kind);

#endif
