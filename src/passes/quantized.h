/* The rules for quantised graphs. */
#ifndef LANNER_PASSES_QUANTIZED_H
#define LANNER_PASSES_QUANTIZED_H

#include "ops/quantized_layer.h"
#include "passes/rewrite.h"

/* At load. The second turns the weights that no layer took as integers into floats. */
rewrite_rule quantize_layer, fold_quantized_weights;
/* On the concrete build->graph, if it has anything quantised. */
void narrow_activations(builder *build);

rewrite_rule fuse_into_quantized_layer;
/* Quantize(x) as the output of the layer that makes x; NULL if there is none to take it. */
value *quantize_in_layer(builder *build, const value *x, const grid *points);
/* The uint8 tensor that this one is dequantised from, and its grid; else NULL. */
value *dequantized(const value *tensor, grid *points);

#endif
