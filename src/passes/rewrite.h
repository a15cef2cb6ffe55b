/* What the passes share: a sweep that applies rules, and questions that rules ask of values. */
#ifndef LANNER_PASSES_REWRITE_H
#define LANNER_PASSES_REWRITE_H

#include "ops/elementwise.h"

/* A rule looks at a node and at those before it, and changes none of them. It returns NULL, or a
 * value to stand for the node's first output, which it may emit. Nodes that it no longer reads are
 * dropped unless something else does, so a rule cannot lose a value. Counts of readers are never
 * too low during a sweep, but `reader` is stale. */
typedef value *rewrite_rule(builder *build, const node *self);

/* Applies a rule to each node of the tidy build->graph, in order, and then to its result. With
 * `merges_twins`, a node that repeats an earlier one gives way to it. */
void rewrite_graph(builder *build, rewrite_rule *rule, bool merges_twins);

rewrite_rule simplify_node, recognize_activation, recognize_normalization, recognize_attention;
rewrite_rule recognize_softmax, rewrite_pool;
rewrite_rule widen_halves, widen_half_weights, fold_channel_constants, fuse_epilogue, fuse_formula;

/* The value's producer if it is this operator, else NULL. `tensor` may be NULL in all of these. */
static inline const node *made_by(const value *tensor, const operator_record *op) {
    return tensor && tensor->producer && tensor->producer->op == op ? tensor->producer : NULL;
}
static inline bool made_after(const value *tensor, const value *other) {
    return tensor->producer &&
           tensor->producer->position > (other->producer ? other->producer->position : 0);
}
/* The argument of the function that made the value, or NULL if another did. */
value *unary_argument(const value *tensor, unary_function function);
/* The two operands, likewise. */
value *const *binary_operands(const value *tensor, binary_function function);

/* Whether the value is a constant of one element, and that element. */
bool read_scalar(const value *tensor, double *number);
/* For x + c or c * x and the like, with c a finite scalar: x, and c. Else NULL. */
value *without_addend(const value *tensor, double *addend);
value *without_factor(const value *tensor, double *factor);

/* As emit_reshape() and emit_transpose(), but merging with a node of the same kind before. */
value *merged_reshape(builder *build, value *x, int rank, const int64_t *shape);
value *merged_transpose(builder *build, value *x, const int *order);

/* Emits a node like `original`, which keeps its name and prepared weights, with these settings and
 * inputs. */
value *emit_variant(builder *build, const node *original, const void *settings,
                    value *const *inputs);

#endif
