/* Operators that the caller registers in lanner_options. */
#ifndef LANNER_OPS_CUSTOM_H
#define LANNER_OPS_CUSTOM_H

#include "graph/builder.h"

/* NULL if the caller gave none of that name. */
const lanner_operator *find_custom_operator(const lanner_options *options, const char *name);

/* The attributes, and all that they point to, must live as long as the graph. */
void emit_custom(builder *build, const lanner_operator *custom, const lanner_attribute *attributes,
                 size_t attribute_count, value *const *inputs, size_t input_count, value **outputs,
                 size_t output_count);

#endif
