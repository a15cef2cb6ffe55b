/* Checks that shape rules share. Each failure names the node, the expectation and the finding. */
#ifndef LANNER_OPS_CHECKS_H
#define LANNER_OPS_CHECKS_H

#include "graph/graph.h"

/* `role` names the input in the message: "the bias". An absent input passes. */
lanner_status expect_type(const node *self, const value *input, const char *role, lanner_type type,
                          lanner_error *error);
lanner_status expect_elements(const node *self, const value *input, const char *role, int64_t count,
                              lanner_error *error);

/* These are about the node's first input. */
lanner_status expect_floats(const node *self, lanner_error *error);
lanner_status expect_numbers(const node *self, lanner_error *error);
lanner_status expect_axis(const node *self, int axis, lanner_error *error);

/* The failure of a run that finds an index outside [least, size). */
lanner_status refuse_index(const node *self, int64_t index, int64_t least, int64_t size,
                           lanner_error *error);

/* Widens a shape so that `other` broadcasts to it too; false if the two clash. */
bool broadcast_shapes(int *rank, int64_t *shape, int other_rank, const int64_t *other);
bool broadcasts_to(const value *part, const value *whole);

/* Gives the node's output the type and shape of its first input. */
void keep_shape(node *self);

/* Whether the first input is the node's only one that is not a constant. */
bool only_first_input_varies(const node *self);

#endif
