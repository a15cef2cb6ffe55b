/* Keeps activations in 8 bits. They all become unsigned, and each Quantize moves back through what
 * it commutes with, until it meets a layer or a Dequantize. No result changes on the way. */
#include "ops/movement.h"
#include "ops/window.h"
#include "passes/quantized.h"

#include <math.h>

/* A Quantize passes a tensor with several readers only once their Quantize nodes have merged, which
 * takes a sweep. */
#define SWEEPS 3
#define MOST_MOVES 16

value *dequantized(const value *tensor, grid *points) {
    const node *self = made_by(tensor, &dequantize_operator);
    return self && read_grid(self, points) && points->rounding.type == LANNER_UINT8
               ? self->inputs[QUANTIZED_DATA]
               : NULL;
}

static value *flipped(builder *build, value *x) {
    const node *before = made_by(x, &flip_sign_operator);
    return before ? before->inputs[0] : emit(build, &flip_sign_operator, NULL, INPUTS(x));
}

/* How many of the node's first inputs its output only picks elements from; 0 for other nodes. */
static size_t picked_inputs(const node *self) {
    const operator_record *op = self->op;
    if (op == &concat_operator || op == &pad_operator) return self->input_count;
    if (op == &pool_operator) return ((const pool_settings *)self->settings)->is_max;
    return op == &reshape_operator || op == &transpose_operator || op == &slice_operator ||
           op == &gather_operator || op == &expand_operator;
}

/* A copy of the node's inputs, in which a Pad's fill is never absent. */
static value **copy_inputs(builder *build, const node *self) {
    value **inputs = BUILD_NEW(build, value *, self->input_count);
    for (size_t i = 0; inputs && i < self->input_count; i++)
        inputs[i] =
            self->inputs[i] ? self->inputs[i] : scalar_constant(build, self->outputs[0]->type, 0);
    return inputs;
}

static value *make_unsigned(builder *build, const node *self) {
    value *x = input_at(self, 0);
    const bool follows_flip = made_by(x, &flip_sign_operator) != NULL;
    if (self->op == &flip_sign_operator) return follows_flip ? flipped(build, x) : NULL;
    grid points;
    if ((self->op == &quantize_operator || self->op == &dequantize_operator) &&
        read_grid(self, &points) && points.rounding.type == LANNER_INT8) {
        points.rounding.type = LANNER_UINT8;
        points.rounding.low += 128, points.rounding.high += 128, points.zero += 128;
        return self->op == &quantize_operator ? flipped(build, emit_onto_grid(build, &points, x))
                                              : emit_from_grid(build, &points, flipped(build, x));
    }
    if (!follows_flip || x->type != LANNER_INT8 || !picked_inputs(self)) return NULL;
    value **inputs = copy_inputs(build, self);
    if (!inputs) return NULL;
    for (size_t i = 0; i < picked_inputs(self); i++) inputs[i] = flipped(build, inputs[i]);
    return flipped(build, emit_variant(build, self, self->settings, inputs));
}

/* The integers that a uint8 tensor can hold. */
static quantize_settings range_of(const value *q) {
    const node *source = q->producer;
    if (made_by(q, &quantize_operator)) return *(const quantize_settings *)source->settings;
    if (source && is_quantized_layer(source))
        return ((const quantized_settings *)source->settings)->output.rounding;
    return full_range(LANNER_UINT8);
}

static bool changes_nothing(const value *q, const grid *from, const grid *to) {
    const quantize_settings held = range_of(q);
    for (int32_t i = held.low; i <= held.high; i++)
        if (quantize_real(to, dequantize_integer(from, i)) != i) return false;
    return true;
}

static value *requantize_sum(builder *build, const value *sum, const grid *points) {
    value *const *parts = binary_operands(sum, BINARY_ADD), *inputs[2];
    requantize_settings settings = {.output = *points};
    for (int i = 0; i < 2; i++) {
        inputs[i] = parts ? dequantized(parts[i], &settings.inputs[i]) : NULL;
        if (!inputs[i] || !same_shape(inputs[i], sum)) return NULL;
    }
    return emit(build, &requantize_operator, &settings, inputs, 2);
}

static value *quantize_earlier(builder *build, const value *x, grid points, int moves);

static value *quantize_anywhere(builder *build, value *x, grid points, int moves) {
    value *q = quantize_earlier(build, x, points, moves);
    return q ? q : emit_onto_grid(build, &points, x);
}

static value *quantize_before(builder *build, const node *self, grid points, int moves) {
    grid unused;
    /* Only what is already 8-bit is worth quantising whole for the sake of a part. */
    const bool takes_part = self->op == &slice_operator || self->op == &gather_operator;
    if (!picked_inputs(self) || (takes_part && !dequantized(self->inputs[0], &unused))) return NULL;
    value **inputs = copy_inputs(build, self);
    if (!inputs) return NULL;
    for (size_t i = 0; i < picked_inputs(self); i++)
        inputs[i] = quantize_anywhere(build, inputs[i], points, moves);
    return emit_variant(build, self, self->settings, inputs);
}

/* Quantize(x) in a cheaper form, or NULL. */
static value *quantize_earlier(builder *build, const value *x, grid points, int moves) {
    grid from;
    value *q = dequantized(x, &from);
    if (q && changes_nothing(q, &from, &points)) return q;
    value *fused = quantize_in_layer(build, x, &points);
    if (fused) return fused;
    if (q) return emit(build, &requantize_operator, &(requantize_settings){{from}, points}, &q, 1);
    if (!x->producer || x->readers != 1 || !moves) return NULL;
    value *unclipped = unary_argument(x, UNARY_CLIP);
    const unary_settings *clip = x->producer->settings;
    if (unclipped && clip->alpha <= clip->beta && points.scale > 0) {
        const grid whole = points;
        points.rounding.low = quantize_real(&whole, clip->alpha);
        points.rounding.high = quantize_real(&whole, clip->beta);
        return quantize_anywhere(build, unclipped, points, moves - 1);
    }
    fused = requantize_sum(build, x, &points);
    return fused ? fused : quantize_before(build, x->producer, points, moves - 1);
}

static value *narrow_node(builder *build, const node *self) {
    grid points;
    if (self->op != &quantize_operator) return fuse_into_quantized_layer(build, self);
    if (!read_grid(self, &points) || points.rounding.type != LANNER_UINT8) return NULL;
    return quantize_earlier(build, self->inputs[QUANTIZED_DATA], points, MOST_MOVES);
}

static value *keep_node(builder *build, const node *self) {
    (void)build, (void)self;
    return NULL;
}

void narrow_activations(builder *build) {
    bool is_quantized = false;
    for (size_t i = 0; i < build->graph->node_count; i++) {
        const node *self = build->graph->nodes[i];
        is_quantized |= self->op == &quantize_operator || is_quantized_layer(self);
    }
    if (!is_quantized) return;
    rewrite_graph(build, make_unsigned, true);
    for (int sweep = 0; sweep < SWEEPS; sweep++) {
        rewrite_graph(build, narrow_node, false);
        rewrite_graph(build, keep_node, true);
    }
}
