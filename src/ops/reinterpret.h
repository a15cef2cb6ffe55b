/* The bytes of one tensor, read as another. */
#ifndef LANNER_OPS_REINTERPRET_H
#define LANNER_OPS_REINTERPRET_H

#include "graph/builder.h"

/* x must have a shape, and as many bytes as the result. Any byte but zero reads as a true bool. */
value *emit_reinterpret(builder *build, value *x, lanner_type type, int rank, const int64_t *shape);

#endif
