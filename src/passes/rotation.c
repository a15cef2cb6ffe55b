/* Writes rotary embedding in simpler operators, for a back end that has no kernel for it. */
#include "ops/rotation.h"

#include "ops/movement.h"
#include "passes/passes.h"
#include "passes/rewrite.h"

/* As x * cos + swapped(x) * (-sin, sin), which is one formula over whole rows. */
static value *spell_out(builder *build, const node *self) {
    if (self->op != &rotation_operator) return NULL;
    value *x = self->inputs[ROTATED];
    const int64_t *size = x->shape, pairs = size[3] / 2;
    /* The axis along which the two of a pair lie. */
    const int axis = ((const rotation_settings *)self->settings)->interleaved ? 4 : 3;
    slice_settings swap = {.step = {1, 1, 1, 1, 1},
                           .count = {size[0], size[1], size[2], pairs, pairs}};
    swap.start[axis] = 1, swap.step[axis] = -1, swap.count[axis] = 2;
    value *swapped = emit_slice(build, emit_reshape(build, x, 5, swap.count), &swap);
    value *terms[] = {x, emit_reshape(build, swapped, 4, size)};
    for (int i = 0; i < 2; i++) {
        value *table = self->inputs[COSINES + i];
        int64_t angles[] = {table->shape[0], 1, table->shape[1], pairs, pairs};
        angles[axis] = 1;
        value *second = emit_reshape(build, table, 5, angles);
        value *first = i ? emit_unary(build, UNARY_NEGATE, second) : second;
        value *factors = emit_reshape(build, emit_concat(build, axis, INPUTS(first, second)),
                                      SHAPE(angles[0], 1, angles[2], 2 * pairs));
        terms[i] = emit_binary(build, BINARY_MULTIPLY, terms[i], factors);
    }
    return emit_binary(build, BINARY_ADD, terms[0], terms[1]);
}

void spell_out_rotations(builder *build) {
    bool has_any = false;
    for (size_t i = 0; i < build->graph->node_count; i++)
        has_any |= build->graph->nodes[i]->op == &rotation_operator;
    if (!has_any) return;
    rewrite_graph(build, spell_out, true);
    rewrite_graph(build, fuse_formula, false);
}
