/* Packs a layer's weights straight into the staging buffer. */
#include "vulkan/weights.h"

#include "base/file.h"
#include "base/half.h"
#include "base/team.h"

#include <string.h>

#define MOST_PHASES 4096
/* A line of a part then fits in one upload, and its tiles in one dispatch. */
#define MOST_PART_COLUMNS (1 << 18)
/* The transposition works on so many outputs at once, so that it writes whole cache lines. */
#define STRIP 16
#define SMALLEST_THREADED_CELLS 65536

/* The sizes of weights as the file has them, and the steps between their elements. */
typedef struct {
    int64_t outputs, inputs, height, width, groups;
    int64_t group_step, output_step, input_step;
} weight_layout;

/* False if the weights make no sense, which the shape rule will report. */
static bool measure_weights(const node *layer, weight_layout *layout) {
    const value *weights = layer->inputs[LAYER_WEIGHTS];
    const int64_t *shape = weights->shape;
    if (layer->op == &matmul_operator) {
        if (weights->rank < 1) return false;
        const bool flipped = ((const matmul_settings *)layer->settings)->transposed_weights;
        const int64_t depth = shape[MAX(weights->rank - (flipped ? 1 : 2), 0)];
        const int64_t columns = matmul_columns(layer);
        *layout =
            (weight_layout){columns, depth, 1, 1, 1, 0, flipped ? depth : 1, flipped ? 1 : columns};
        return true;
    }
    const int64_t groups = ((const convolution_settings *)layer->settings)->groups;
    if (weights->rank < 3 || weights->rank > 4 || groups < 1 || shape[0] % groups) return false;
    const int64_t height = weights->rank == 4 ? shape[2] : 1, width = shape[weights->rank - 1];
    const int64_t taps = height * width, slab = shape[1] * taps, in_group = shape[0] / groups;
    if (layer->op == &convolution_operator)
        *layout =
            (weight_layout){shape[0], shape[1], height, width, groups, in_group * slab, slab, taps};
    else
        *layout = (weight_layout){shape[1] * groups, in_group, height, width, groups,
                                  in_group * slab,   taps,     slab};
    return true;
}

static int64_t line_count(const weight_layout *layout) {
    return layout->height * layout->width * layout->inputs;
}

/* How many outputs' weights a shader can reach. */
static int64_t part_columns(const device_traits *traits, const weight_layout *layout) {
    const int64_t cells = (int64_t)((traits->buffer_range - 2 * BLOCK_ALIGNMENT) / sizeof(float));
    return MIN(cells / line_count(layout), MOST_PART_COLUMNS) / STRIP * STRIP;
}

bool layer_suits_shaders(const device_traits *traits, const node *layer) {
    const value *weights = layer->inputs[LAYER_WEIGHTS];
    weight_layout layout;
    if (!has_shape(weights) || weights->type != LANNER_FLOAT32 || !weights->count ||
        !measure_weights(layer, &layout))
        return false;
    if (layer->op == &deconvolution_operator) {
        const int64_t *stride = ((const convolution_settings *)layer->settings)->window.stride;
        const int64_t down = weights->rank == 4 ? clamp(stride[1], 1, MAX_WINDOW) : 1;
        if (clamp(stride[0], 1, MAX_WINDOW) * down > MOST_PHASES) return false;
    }
    const int64_t taps = layout.height * layout.width;
    return taps <= MOST_TAPS && taps * round_up(layout.inputs, 4) <= MOST_DEPTH &&
           part_columns(traits, &layout) >= (layout.groups == 1 ? 1 : layout.outputs);
}

/* Some lines of one part. */
typedef struct {
    weight_layout layout;
    const char *source, *scale;
    lanner_type type;
    int64_t first_output, outputs, pitch, first_line, lines;
    void *room;
} packing;

static float float_at(const char *data, int64_t index) {
    float x;
    memcpy(&x, data + index * (int64_t)sizeof x, sizeof x);
    return x;
}

static void pack_strip(void *context, size_t strip, int worker) {
    (void)worker;
    const packing *job = context;
    const weight_layout *layout = &job->layout;
    const int64_t first = (int64_t)strip * STRIP, count = MIN(job->pitch - first, STRIP);
    const int64_t in_group = layout->outputs / layout->groups;
    int64_t starts[STRIP];
    float scales[STRIP];
    for (int64_t i = 0; i < STRIP; i++) {
        const int64_t output = job->first_output + MIN(first + i, job->outputs - 1);
        starts[i] =
            output / in_group * layout->group_step + output % in_group * layout->output_step;
        scales[i] = job->scale ? float_at(job->scale, output) : 1;
    }
    int64_t tap = job->first_line / layout->inputs, input = job->first_line % layout->inputs;
    for (int64_t at = first; at < job->lines * job->pitch; at += job->pitch) {
        const int64_t shift = input * layout->input_step + tap;
        for (int64_t i = 0; i < count; i++) {
            const float x = float_at(job->source, starts[i] + shift) * scales[i];
            if (job->type == LANNER_FLOAT32) ((float *)job->room)[at + i] = x;
            else ((uint16_t *)job->room)[at + i] = float_to_half(x);
        }
        if (++input == layout->inputs) input = 0, tap++;
    }
}

static lanner_status pack_part(uploader *uploads, block_store *store, packing job, int threads,
                               view *part, lanner_error *error) {
    const weight_layout *layout = &job.layout;
    job.pitch = round_up(job.outputs, 4);
    const size_t line_bytes = (size_t)job.pitch * lanner_type_size(job.type);
    block *home;
    TRY(store_block(uploads->device, store, (size_t)line_count(layout) * line_bytes, &home, error));
    const int64_t stored[] = {layout->height, layout->width, layout->inputs, job.pitch};
    *part = sliced(transposed(dense_view(home, job.type, 4, stored), (int[]){3, 2, 0, 1}), 0, 0,
                   job.outputs);
    for (; job.first_line < line_count(layout); job.first_line += job.lines) {
        job.lines = MIN(line_count(layout) - job.first_line, (int64_t)(UPLOAD_BYTES / line_bytes));
        TRY(stage_upload(uploads, home, (size_t)job.first_line * line_bytes,
                         (size_t)job.lines * line_bytes, &job.room, error));
        team_for(job.lines * job.pitch < SMALLEST_THREADED_CELLS ? 1 : threads,
                 (size_t)divide_up(job.pitch, STRIP), pack_strip, &job);
    }
    return LANNER_OK;
}

lanner_status pack_weights(uploader *uploads, block_store *store, node *layer, lanner_type type,
                           int threads, lanner_error *error) {
    const value *weights = layer->inputs[LAYER_WEIGHTS], *scale = layer->inputs[LAYER_SCALE];
    packing job = {.source = weights->data, .scale = scale ? scale->data : NULL, .type = type};
    if (!weights->data || (layer->op == &matmul_operator && weights->rank != 2) ||
        !measure_weights(layer, &job.layout))
        return LANNER_OK;
    const int64_t outputs = job.layout.outputs;
    const int64_t columns = part_columns(&uploads->device->traits, &job.layout);
    const size_t count = (size_t)divide_up(outputs, columns);
    packed_weights *packed = ARENA_NEW(&store->memory, packed_weights, 1);
    view *parts = ARENA_NEW(&store->memory, view, count);
    if (!packed || !parts) return out_of_memory(error);
    *packed = (packed_weights){parts, count};
    for (size_t i = 0; i < count; i++, job.first_output += columns) {
        job.outputs = MIN(outputs - job.first_output, columns);
        TRY(pack_part(uploads, store, job, threads, &parts[i], error));
    }
    if (weights->constant == CONSTANT_MAPPED) release_mapped(weights->data, value_bytes(weights));
    layer->prepared = packed;
    return LANNER_OK;
}
