/* Einstein summation, as NumPy writes it. */
#ifndef LANNER_OPS_EINSUM_H
#define LANNER_OPS_EINSUM_H

#include "graph/builder.h"

/* The inputs need no shapes yet. The equation must live as long as the graph. */
value *emit_einsum(builder *build, const char *equation, value *const *inputs, size_t count);

#endif
