/* The point-cloud operators as nodes. src/points holds their rules and their only kernels. */
#ifndef LANNER_OPS_POINTS_H
#define LANNER_OPS_POINTS_H

#include "graph/builder.h"
#include "points/points.h"

extern const operator_record points_operator;
/* NULL for a node of another operator. */
const point_operator *point_operator_of(const node *self);

/* Sets op->output_count outputs. `settings->mode` must live as long as the graph. */
void emit_points(builder *build, const point_operator *op, const point_settings *settings,
                 value *const *inputs, size_t input_count, value **outputs);

#endif
