/* Finds the float layers of an imported model that can be quantised, and quantises them. */
#ifndef LANNER_RUNTIME_CALIBRATION_LAYERS_H
#define LANNER_RUNTIME_CALIBRATION_LAYERS_H

#include "graph/builder.h"
#include "runtime/calibration/table.h"

/* Returns a value to stand for the layer's output, or NULL. */
typedef value *layer_rewriter(builder *build, const node *layer, const char *key, void *context);

/* Calls `rewrite` for each such layer of all the builder's graphs, with its batch norm folded. */
void rewrite_layers(builder *build, layer_rewriter *rewrite, void *context);

/* The layer in int8, for an input within the entry's bounds. */
value *emit_calibrated(builder *build, const node *layer, const table_entry *entry);
const char *layer_name(const node *layer);

/* Quantises layers as the table says. The context is a calibration_table. */
layer_rewriter follow_table;

/* Does what options->calibration and a precision of int8 ask, or fails. */
void apply_calibration(builder *build, const lanner_options *options, bool wants_int8);

#endif
