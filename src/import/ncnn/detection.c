/* ncnn's detection heads, and the prior boxes that they start from. */
#include "import/ncnn/layers.h"

#include "ops/detection.h"
#include "ops/trim.h"

#include <math.h>

static value *emit_head(builder *build, const operator_record *op, const void *settings,
                        value *const *inputs, size_t count) {
    value *results[2];
    emit_node(build, op, settings, inputs, count, results, 2);
    return emit_trim(build, results[0], 1, results[1]);
}

static size_t key_limit(const layer_call *call, int key, int64_t absent) {
    const int64_t limit = key_int(call, key, absent);
    return limit < 0 ? SIZE_MAX : (size_t)limit;
}

/* Four numbers from consecutive keys. */
static value *key_variances(const layer_call *call, int key) {
    float variances[4] = {0.1f, 0.1f, 0.2f, 0.2f};
    for (int i = 0; i < 4; i++) variances[i] = key_float(call, key + i, variances[i]);
    return copy_constant(call->build, LANNER_FLOAT32, SHAPE(4), variances);
}

/* What PriorBox repeats in every cell. Index 0 is across, 1 is down. */
typedef struct {
    float image[2], step[2], first_centre[2];
    float (*sizes)[2];
    size_t count;
} prior_pattern;

static void add_size(prior_pattern *pattern, float width, float height) {
    pattern->sizes[pattern->count][0] = width;
    pattern->sizes[pattern->count++][1] = height;
}

static void add_caffe_sizes(const layer_call *call, prior_pattern *pattern) {
    const parameter *small = key_list(call, 0), *large = key_list(call, 1);
    const parameter *ratios = key_list(call, 2);
    for (size_t i = 0; i < small->count; i++) {
        const float side = float_item(small, i, 0), mean = sqrtf(side * float_item(large, i, 0));
        add_size(pattern, side, side);
        if (i < large->count) add_size(pattern, mean, mean);
        for (size_t j = 0; j < ratios->count; j++) {
            const float root = sqrtf(float_item(ratios, j, 0));
            add_size(pattern, side * root, side / root);
            if (key_int(call, 7, 1)) add_size(pattern, side / root, side * root);
        }
    }
}

static void add_mxnet_sizes(const layer_call *call, prior_pattern *pattern, float squeeze) {
    const parameter *sides = key_list(call, 0), *ratios = key_list(call, 2);
    for (size_t i = 0; i < sides->count; i++)
        add_size(pattern, float_item(sides, i, 0) * squeeze, float_item(sides, i, 0));
    for (size_t j = 1; j < ratios->count && sides->count; j++) {
        const float side = float_item(sides, 0, 0), root = sqrtf(float_item(ratios, j, 0));
        add_size(pattern, side * squeeze * root, side / root);
    }
}

/* MXNet's sizes are fractions already, so its image is 1 by 1. */
static prior_pattern find_pattern(const layer_call *call, bool is_mxnet) {
    prior_pattern pattern = {0};
    const value *map = call->inputs[0];
    for (int i = 0; i < 2; i++) {
        int64_t image = is_mxnet ? 1 : key_int(call, 9 + i, 0);
        if (image == UNSET && expect_inputs(call, 2)) image = blob_size(call->inputs[1], "wh"[i]);
        float step = key_float(call, 11 + i, UNSET);
        if (step == UNSET) {
            step = (float)image / (float)blob_size(map, "wh"[i]);
            if (key_int(call, 14, 0) && !is_mxnet) step = ceilf(step);
        }
        pattern.image[i] = (float)image;
        pattern.step[i] = step;
        pattern.first_centre[i] =
            key_float(call, 13, 0) * (key_int(call, 15, 0) && !is_mxnet ? step - 1 : step);
    }
    const size_t most = size_product(key_list(call, 0)->count, 2 + 2 * key_list(call, 2)->count);
    int64_t shape[] = {(int64_t)most, 2};
    new_constant(call->build, LANNER_FLOAT32, 2, shape, (void **)&pattern.sizes);
    if (!pattern.sizes) return pattern;
    if (!is_mxnet) add_caffe_sizes(call, &pattern);
    else add_mxnet_sizes(call, &pattern, (float)blob_size(map, 'h') / (float)blob_size(map, 'w'));
    return pattern;
}

static float *fill_cell(const prior_pattern *pattern, const int64_t *cell, float *corners) {
    for (size_t box = 0; box < pattern->count; box++)
        for (int k = 0; k < 4; k++) {
            const int i = k % 2;
            const float centre = pattern->first_centre[i] + (float)cell[i] * pattern->step[i];
            const float reach = pattern->sizes[box][i] * (k < 2 ? -0.5f : 0.5f);
            *corners++ = (centre + reach) / pattern->image[i];
        }
    return corners;
}

static value *plan_prior_boxes(layer_call *call) {
    builder *build = call->build;
    const bool is_mxnet = call->input_count == 1 && key_int(call, 9, 0) == UNSET &&
                          key_int(call, 10, 0) == UNSET && !key_list(call, 1)->count;
    const prior_pattern pattern = find_pattern(call, is_mxnet);
    const int64_t height = blob_size(call->inputs[0], 'h'), width = blob_size(call->inputs[0], 'w');
    float *corners;
    value *boxes = new_constant(build, LANNER_FLOAT32,
                                SHAPE(height, width, (int64_t)pattern.count, 4), (void **)&corners);
    for (int64_t i = 0; corners && pattern.count && i < height * width; i++)
        corners = fill_cell(&pattern, (int64_t[]){i % width, i / width}, corners);
    if (key_int(call, 8, 0))
        boxes = emit_activation(build, (unary_settings){UNARY_CLIP, 0, 1}, boxes);
    if (is_mxnet) return flatten_blob(build, boxes);
    value *variances = emit_expand(build, key_variances(call, 3), boxes->rank, boxes->shape);
    value *both = emit_concat(build, 0, INPUTS(boxes, variances));
    return emit_reshape(build, both, SHAPE(1, 2, (int64_t)boxes->count));
}

/* MXNet's scores are [classes, priors], and its priors have no variances. */
static value *plan_ssd(layer_call *call) {
    builder *build = call->build;
    const ssd_settings settings = {key_float(call, 4, 0.5f), key_float(call, 1, 0.05f),
                                   key_limit(call, 2, 300), key_limit(call, 3, 100)};
    value *scores = call->inputs[1], *priors = call->inputs[2], *variances;
    if (key_int(call, 0, 0) == UNSET) {
        if (!expect_blob_rank(call, scores, 2, 2)) return failed_value();
        scores = emit_transpose(build, scores, (int[MAX_RANK]){0, 2, 1});
        variances = key_variances(call, 5);
    } else {
        const int64_t numbers = blob_size(priors, 'w');
        scores = emit_reshape(build, scores, SHAPE(1, numbers / 4, key_positive(call, 0, 0)));
        priors = emit_reshape(build, priors, SHAPE(2, numbers));
        variances = emit_slice_axis(build, priors, 0, 1, 1);
        priors = emit_slice_axis(build, priors, 0, 0, 1);
    }
    return emit_head(build, &ssd_operator, &settings,
                     INPUTS(call->inputs[0], scores, priors, variances));
}

/* YOLOv2's anchors are in cells. YOLOv3's are in pixels, and a mask picks some for each scale. */
static value *yolo_anchors(const layer_call *call, size_t scale) {
    const parameter *sizes = key_list(call, 4);
    const size_t count = (size_t)key_between(call, 1, 5, 1, MAX((int64_t)sizes->count / 2, 1));
    const int64_t channels = (int64_t)count * (5 + key_positive(call, 0, 20));
    expect_blob_size(call, "channels", channels, blob_size(call->inputs[scale], 'c'));
    const float cell = call->variant == 2 ? 1 : float_item(key_list(call, 6), scale, NAN);
    float *anchors;
    value *table =
        new_constant(call->build, LANNER_FLOAT32, SHAPE((int64_t)count, 2), (void **)&anchors);
    for (size_t i = 0; i < count && build_ok(call->build); i++) {
        const float index =
            call->variant == 2 ? (float)i : float_item(key_list(call, 5), scale * count + i, NAN);
        if (!(index >= 0 && 2 * floorf(index) + 1 < (float)sizes->count) || isnan(cell))
            build_fail(call->build, LANNER_INVALID_MODEL, "input %zu has no anchor %zu", scale + 1,
                       i + 1);
        for (size_t k = 0; k < 2 && build_ok(call->build); k++)
            anchors[2 * i + k] = float_item(sizes, 2 * (size_t)index + k, 0) /
                                 truncf(cell * (float)blob_size(call->inputs[scale], "wh"[k]));
    }
    return table;
}

static value *plan_yolo(layer_call *call) {
    const yolo_settings settings = {key_float(call, 2, 0.01f), key_float(call, 3, 0.45f),
                                    key_positive(call, 0, 20), call->variant == 2};
    value **inputs = BUILD_NEW(call->build, value *, 2 * call->input_count);
    if (!inputs) return failed_value();
    for (size_t i = 0; i < call->input_count; i++) {
        inputs[2 * i] = call->inputs[i];
        inputs[2 * i + 1] = yolo_anchors(call, i);
    }
    return emit_head(call->build, &yolo_operator, &settings, inputs, 2 * call->input_count);
}

/* Three shapes at three scales, about the middle of the first cell. */
static value *proposal_anchors(const layer_call *call) {
    const float base = (float)key_int(call, 1, 16);
    float corners[3][3][4];
    for (int shape = 0; shape < 3; shape++) {
        const float ratio = 0.5f * (float)(1 << shape), width = roundf(base / sqrtf(ratio));
        const float sides[] = {width, roundf(width * ratio)};
        for (int scale = 0; scale < 3; scale++)
            for (int k = 0; k < 4; k++)
                corners[shape][scale][k] =
                    (base + sides[k % 2] * (float)(8 << scale) * (k < 2 ? -1.0f : 1.0f)) / 2;
    }
    return copy_constant(call->build, LANNER_FLOAT32, SHAPE(9, 4), corners);
}

static value *plan_regions_and_scores(layer_call *call) {
    value *rows = call->inputs[0];
    rows = emit_reshape(call->build, rows, SHAPE(1, rows->shape[1], 1, rows->shape[2]));
    if (call->output_count > 1) call->outputs[1] = emit_slice_axis(call->build, rows, 3, 1, 1);
    return emit_slice_axis(call->build, rows, 3, 2, 4);
}

static value *plan_proposal(layer_call *call) {
    const int64_t considered = key_int(call, 2, 6000);
    const proposal_settings settings = {
        (float)key_int(call, 0, 16), (float)key_int(call, 5, 16), key_float(call, 4, 0.7f),
        considered > 0 ? (size_t)considered : SIZE_MAX, key_limit(call, 3, 300)};
    value *const *blobs = call->inputs;
    expect_blob_rank(call, blobs[0], 3, 3);
    value *rows = emit_head(call->build, &proposal_operator, &settings,
                            INPUTS(blobs[0], blobs[1], blobs[2], proposal_anchors(call)));
    return defer_layer(call, plan_regions_and_scores, INPUTS(rows));
}

const layer_type ncnn_detection_layers[] = {
    {"DetectionOutput", 3, .plan = plan_ssd},
    {"PriorBox", 1, .plan = plan_prior_boxes, .flattens = true},
    {"Proposal", 3, .plan = plan_proposal},
    {"YoloDetectionOutput", 1, .plan = plan_yolo, .variant = 2},
    {"Yolov3DetectionOutput", 1, .plan = plan_yolo, .variant = 3},
    {0},
};
