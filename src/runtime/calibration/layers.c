/* Turns float layers into quantised ones: weights symmetric in each channel, inputs on one grid. */
#include "runtime/calibration/layers.h"

#include "base/hash.h"
#include "ops/movement.h"
#include "ops/quantized_layer.h"
#include "passes/passes.h"
#include "passes/rewrite.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

/* Sums of more products than this could pass 2^31. */
#define MOST_DEPTH 65536

const char *layer_name(const node *layer) {
    if (layer->name && *layer->name) return layer->name;
    return layer->outputs[0]->name ? layer->outputs[0]->name : layer->kind;
}

static int channel_axis(const node *layer) {
    return weight_channel_axis(layer->op, layer->settings, layer->inputs[LAYER_WEIGHTS]);
}

static bool can_quantize(const node *self) {
    if (!is_layer(self)) return false;
    const value *weights = self->inputs[LAYER_WEIGHTS];
    return weights->data && weights->type == LANNER_FLOAT32 && channel_axis(self) >= 0 &&
           (int64_t)weights->count / weights->shape[channel_axis(self)] <= MOST_DEPTH;
}

/* A rule has no context but its builder. */
typedef struct {
    builder build;
    layer_rewriter *rewrite;
    void *context;
    const value *newest; /* what the rewriter last gave, which it must not be shown again */
} layer_sweep;

static value *visit_layer(builder *build, const node *self) {
    layer_sweep *sweep = (layer_sweep *)build;
    if (!can_quantize(self) || self->outputs[0] == sweep->newest) return NULL;
    const value *weights = self->inputs[LAYER_WEIGHTS];
    uint64_t hash = hash_bytes(1, weights->shape, (size_t)weights->rank * sizeof(int64_t));
    if (self->name) hash = hash_bytes(hash, self->name, strlen(self->name));
    char key[KEY_DIGITS + 1];
    snprintf(key, sizeof key, "%016" PRIx64, hash_bytes(hash, weights->data, value_bytes(weights)));
    value *result = sweep->rewrite(build, self, key, sweep->context);
    sweep->newest = result;
    return result;
}

void rewrite_layers(builder *build, layer_rewriter *rewrite, void *context) {
    layer_sweep sweep = {*build, rewrite, context};
    for (graph *network = build->graphs; network && build_ok(&sweep.build);
         network = network->next) {
        tidy_graph(network);
        fold_into_weights(&sweep.build, network);
        if (build_ok(&sweep.build)) rewrite_graph(&sweep.build, visit_layer, false);
    }
    *build = sweep.build;
}

/* The weights as [outer][channels][inner]. They may be unaligned. */
typedef struct {
    const char *data;
    int64_t outer, channels, inner;
} channel_walk;

static float weight_at(const channel_walk *walk, int64_t index) {
    float weight;
    memcpy(&weight, walk->data + index * (int64_t)sizeof weight, sizeof weight);
    return weight;
}

/* False if a weight is not finite. */
static bool find_steps(const channel_walk *walk, float *steps) {
    bool is_finite = true;
    for (int64_t c = 0; c < walk->channels; c++) steps[c] = 127 * FLT_MIN;
    for (int64_t run = 0, index = 0; run < walk->outer; run++) {
        for (int64_t c = 0; c < walk->channels; c++) {
            float most = steps[c];
            for (int64_t i = 0; i < walk->inner; i++) {
                const float size = fabsf(weight_at(walk, index++));
                most = MAX(size, most);
                is_finite &= size < INFINITY;
            }
            steps[c] = most;
        }
    }
    for (int64_t c = 0; c < walk->channels; c++) steps[c] /= 127;
    return is_finite;
}

/* Inputs are seldom centred and neighbours are alike, so errors in the weights hurt least if they
 * cancel. Each rounding therefore makes up for half of its channel's errors so far. */
static void round_weights(const channel_walk *walk, const float *steps, float *errors,
                          int8_t *integers) {
    for (int64_t run = 0, index = 0; run < walk->outer; run++) {
        for (int64_t c = 0; c < walk->channels; c++) {
            float error = errors[c];
            for (int64_t i = 0; i < walk->inner; i++, index++) {
                const float exact = weight_at(walk, index) / steps[c];
                const int64_t q = exact == 0 ? 0 : clamp(lrintf(exact - error / 2), -127, 127);
                integers[index] = (int8_t)q;
                error += (float)q - exact;
            }
            errors[c] = error;
        }
    }
}

value *emit_calibrated(builder *build, const node *layer, const table_entry *entry) {
    const value *weights = layer->inputs[LAYER_WEIGHTS];
    const int axis = channel_axis(layer);
    const channel_walk walk = {weights->data, shape_product(weights->shape, 0, axis),
                               weights->shape[axis],
                               shape_product(weights->shape, axis + 1, weights->rank)};
    int8_t *integers;
    float *steps;
    value *inputs[QUANTIZED_LAYER_INPUT_COUNT] = {[LAYER_BIAS] = layer->inputs[LAYER_BIAS]};
    inputs[LAYER_WEIGHTS] =
        new_constant(build, LANNER_INT8, weights->rank, weights->shape, (void **)&integers);
    inputs[LAYER_SCALE] =
        new_constant(build, LANNER_FLOAT32, SHAPE(walk.channels), (void **)&steps);
    if (steps && !find_steps(&walk, steps))
        build_fail(build, LANNER_INVALID_MODEL, "weights that are not finite cannot be quantised");
    float *errors = BUILD_NEW(build, float, (size_t)walk.channels);
    if (!steps || !errors) return failed_value();
    round_weights(&walk, steps, errors, integers);
    if (weights->constant == CONSTANT_MAPPED) release_mapped(weights->data, value_bytes(weights));
    if (layer->inputs[LAYER_SCALE])
        inputs[LAYER_SCALE] =
            emit_binary(build, BINARY_MULTIPLY, inputs[LAYER_SCALE], layer->inputs[LAYER_SCALE]);

    const grid points = spanning_grid(entry->low, entry->high);
    inputs[LAYER_INPUT] = emit_onto_grid(build, &points, layer->inputs[LAYER_INPUT]);
    inputs[LAYER_INPUT_SCALE] = scalar_constant(build, LANNER_FLOAT32, points.scale);
    inputs[LAYER_INPUT_ZERO] = scalar_constant(build, LANNER_UINT8, points.zero);
    return emit_activation(build, ((const epilogue *)layer->settings)->activation,
                           emit_quantized_layer(build, layer->op, layer->settings, inputs));
}

value *follow_table(builder *build, const node *layer, const char *key, void *context) {
    table_entry *entry = find_name(&((calibration_table *)context)->by_key, key);
    if (!entry) {
        build_fail(build, LANNER_INVALID_ARGUMENT,
                   "the calibration table was made for another model: it lacks these weights");
        return NULL;
    }
    entry->is_used = true;
    return entry->is_int8 ? emit_calibrated(build, layer, entry) : NULL;
}

static bool has_quantized_nodes(const builder *build) {
    for (const graph *network = build->graphs; network; network = network->next)
        for (size_t i = 0; i < network->node_count; i++)
            if (is_quantized_layer(network->nodes[i]) ||
                network->nodes[i]->op == &quantized_weights_operator ||
                network->nodes[i]->op == &dequantize_operator)
                return true;
    return false;
}

void apply_calibration(builder *build, const lanner_options *options, bool wants_int8) {
    if (!options->calibration) {
        if (wants_int8 && !has_quantized_nodes(build))
            build_fail(build, LANNER_INVALID_ARGUMENT,
                       "a float model needs a calibration table to run in int8; make one with "
                       "`lanner calibrate`");
        return;
    }
    calibration_table table = {0};
    if (build_check(build, read_table(options->calibration, &table, build->error)))
        rewrite_layers(build, follow_table, &table);
    size_t used = 0;
    for (size_t i = 0; i < table.count; i++) used += table.entries[i]->is_used;
    /* A part of a model has only some of its layers. */
    if (used < table.count && !options->output_count && !options->input_count)
        build_fail(
            build, LANNER_INVALID_ARGUMENT,
            "the calibration table was made for another model: %zu of its layers are not here",
            table.count - used);
    arena_release(&table.memory);
}
