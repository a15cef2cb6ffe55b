/* Packs 8-bit weights as signed bytes, four channels to a word. */
#include "cpu/packing.h"
#include "ops/elements.h"
#include "ops/movement.h"
#include "ops/quantized_layer.h"

#include <stdlib.h>
#include <string.h>

/* Rows of a panel that are filled together, so that they stay in cache. */
#define BLOCK_WORDS 64

bool keeps_byte_channels(const node *layer) {
    const value *weights = layer->inputs[LAYER_WEIGHTS];
    return layer->op == &quantized_convolution_operator && weights->shape[0] > 1 &&
           weights->shape[1] == 1 &&
           ((const convolution_settings *)layer->settings)->groups == weights->shape[0];
}

weight_layout lay_out_bytes(const cpu_target *target, bool keeps_channels, int64_t groups,
                            int64_t depth, int64_t columns) {
    cpu_target wider = *target;
    wider.panel_columns =
        target->lanes * (keeps_channels ? WORD_BYTES : *PICK(byte_tile_vectors, target->isa));
    weight_layout layout = lay_out_weights(&wider, groups, depth, columns);
    if (keeps_channels) layout.panels = divide_up(layout.vectors, WORD_BYTES);
    layout.format = BYTE_WEIGHTS;
    return layout;
}

bool slides_over_bytes(const node *layer) {
    const value *weights = layer->inputs[LAYER_WEIGHTS];
    return keeps_byte_channels(layer) && weights->rank == 4 && weights->shape[2] == 3 &&
           weights->shape[3] == 3;
}

/* A depthwise layer's taps take the place of channels; if it slides, the rows of its kernel do. */
packing describe_bytes(const cpu_target *target, const node *layer) {
    const value *weights = layer->inputs[LAYER_WEIGHTS];
    const int axis = weight_channel_axis(layer->op, layer->settings, weights);
    const bool keeps_channels = keeps_byte_channels(layer),
               is_spatial = layer->op == &quantized_convolution_operator && !keeps_channels;
    const int64_t groups = is_spatial ? ((const convolution_settings *)layer->settings)->groups : 1,
                  taps = is_spatial ? shape_product(weights->shape, 2, weights->rank)
                         : slides_over_bytes(layer) ? 3
                                                    : 1,
                  columns = weights->shape[axis] / groups,
                  depth = (int64_t)weights->count / weights->shape[axis];
    packing job = {target,
                   lay_out_bytes(target, keeps_channels, groups,
                                 divide_up(depth / taps, WORD_BYTES) * taps, columns),
                   laid_out(1, SHAPE(groups, depth, columns), order_with_last(3, 1 + axis), 0),
                   .weights = weights, .zeros = layer->inputs[LAYER_WEIGHT_ZERO]};
    job.layout.taps = taps;
    return job;
}

/* Unsigned weights are made signed by taking 128 from them and from their zero points. */
static int32_t signed_zero(const packing *job, int64_t channel) {
    const lanner_type type = job->weights->type;
    const int64_t zero = job->zeros ? read_integer(type, job->zeros->data, (size_t)channel) : 0;
    return (int32_t)zero - (type == LANNER_UINT8 ? 128 : 0);
}

bool reserve_byte_sums(arena *store, packing *job) {
    weight_layout *layout = &job->layout;
    const int64_t count = layout->groups * layout->columns,
                  channels = job->source.shape[1] / layout->taps;
    layout->column_sums = arena_pages(store, 2 * (size_t)count * sizeof(int32_t));
    layout->column_sizes = layout->column_sums ? (uint32_t *)layout->column_sums + count : NULL;
    bool has_zeros = false;
    for (int64_t i = 0; i < count; i++) has_zeros |= signed_zero(job, i) != 0;
    if (!has_zeros || !layout->column_sums) return layout->column_sums != NULL;

    int32_t *zeros = ARENA_NEW(store, int32_t, (size_t)count);
    int32_t *ones = arena_pages(store, (size_t)(layout->depth * layout->lanes) * sizeof(int32_t));
    if (!zeros || !ones) return false;
    for (int64_t i = 0; i < count; i++) zeros[i] = signed_zero(job, i);
    for (int64_t k = 0; k < layout->depth; k++)
        memset(ones + k * layout->lanes, 1,
               (size_t)MIN(channels - k / layout->taps * WORD_BYTES, WORD_BYTES));
    layout->weight_zeros = zeros;
    layout->ones = ones;
    layout->one_count = (int32_t)(channels * layout->taps);
    return true;
}

/* Packs some words of one column, returns the sum of its weights, and adds up their sizes. */
static uint32_t pack_column(const packing *job, const uint8_t *source, int8_t *target,
                            int64_t width, range words, uint32_t *size) {
    const int64_t taps = job->layout.taps, channels = job->source.shape[1] / taps,
                  stride = job->source.strides[1];
    const uint8_t flip = job->weights->type == LANNER_UINT8 ? 0x80 : 0;
    int64_t channel = words.begin / taps * WORD_BYTES, tap = words.begin % taps;
    uint32_t sum = 0, total = *size;
    for (int64_t k = words.begin; k < words.end; k++) {
        const uint8_t *first = source + (channel * taps + tap) * stride;
        int8_t word[WORD_BYTES] = {0};
        if (channel + WORD_BYTES <= channels && taps * stride == 1 && !flip)
            memcpy(word, first, sizeof word);
        else
            for (int64_t i = 0; i < MIN(channels - channel, WORD_BYTES); i++)
                word[i] = (int8_t)(first[i * taps * stride] ^ flip);
        memcpy(target + k * width * WORD_BYTES, word, sizeof word);
        sum += (uint32_t)(word[0] + word[1] + word[2] + word[3]);
        if (taps > 1)
            total += (uint32_t)(abs(word[0]) + abs(word[1]) + abs(word[2]) + abs(word[3]));
        if (++tap == taps) tap = 0, channel += WORD_BYTES;
    }
    *size = total;
    return sum;
}

void pack_bytes(const packing *job, range panels) {
    const weight_layout *layout = &job->layout;
    for (int64_t number = panels.begin; number < panels.end; number++) {
        const int64_t group = number / layout->panels, *strides = job->source.strides;
        const range columns = panel_columns(layout, number % layout->panels);
        int8_t *panel = (int8_t *)(job->packed + panel_offset(layout, group, columns.begin));
        uint32_t *sums = (uint32_t *)layout->column_sums + group * layout->columns;
        for (int64_t k = 0; k < layout->depth; k += BLOCK_WORDS)
            for (int64_t j = columns.begin; j < columns.end; j++)
                sums[j] += pack_column(
                    job, (const uint8_t *)job->weights->data + group * strides[0] + j * strides[2],
                    panel + (j - columns.begin) * WORD_BYTES, panel_width(layout, columns),
                    (range){k, MIN(k + BLOCK_WORDS, layout->depth)},
                    layout->column_sizes + group * layout->columns + j);
    }
}
