/* The SSD, YOLO and region-proposal heads. */
#include "ops/detection.h"

#include "base/simd/simd.h"
#include "ops/boxes.h"
#include "ops/checks.h"

#include <math.h>
#include <string.h>

#define ROW_LENGTH ((int64_t)(sizeof(scored_box) / sizeof(float)))

static lanner_status give_rows(node *self, size_t most, lanner_error *error) {
    for (size_t i = 0; i < self->input_count; i++)
        TRY(expect_type(self, self->inputs[i], "each input", LANNER_FLOAT32, error));
    set_shape(self->outputs[0], LANNER_FLOAT32, 3, (int64_t[]){1, (int64_t)most, ROW_LENGTH});
    set_shape(self->outputs[1], LANNER_INT64, 1, (int64_t[]){1});
    return LANNER_OK;
}

static lanner_status write_rows(const operands *call, const scored_box *boxes, size_t count) {
    scored_box *rows = call->outputs[0];
    const size_t room = (size_t)call->node->outputs[0]->shape[1];
    if (count) memcpy(rows, boxes, count * sizeof *rows);
    if (room > count) memset(rows + count, 0, (room - count) * sizeof *rows);
    *(int64_t *)call->outputs[1] = (int64_t)count;
    return LANNER_OK;
}

static size_t candidate_bytes(size_t count) {
    return size_sum(size_product(count, sizeof(scored_box)), suppression_scratch_bytes(count));
}

static scored_box centred_box(float label, float score, float x, float y, float width,
                              float height) {
    return (scored_box){
        label, score, x - width * 0.5f, y - height * 0.5f, x + width * 0.5f, y + height * 0.5f};
}

/* `offsets` moves the prior's centre by parts of its size, and scales it by exponentials. */
static scored_box moved_prior(float label, float score, const float *prior, const float *offsets) {
    const float width = prior[2] - prior[0], height = prior[3] - prior[1];
    return centred_box(label, score, offsets[0] * width + (prior[0] + prior[2]) * 0.5f,
                       offsets[1] * height + (prior[1] + prior[3]) * 0.5f, expf(offsets[2]) * width,
                       expf(offsets[3]) * height);
}

enum { SSD_OFFSETS, SSD_SCORES, SSD_PRIORS, SSD_VARIANCES };

/* Room for the survivors of every class, and for one class's candidates after them. */
static size_t ssd_room(const node *self) {
    const ssd_settings *settings = self->settings;
    const int64_t *shape = self->inputs[SSD_SCORES]->shape;
    const size_t priors = (size_t)shape[1];
    return MIN(priors, settings->most_per_class) * (size_t)shape[2] + priors;
}

static lanner_status ssd_shape(node *self, lanner_error *error) {
    const ssd_settings *settings = self->settings;
    const value *variances = self->inputs[SSD_VARIANCES];
    const int64_t numbers = self->inputs[SSD_SCORES]->shape[1] * 4;
    TRY(expect_elements(self, self->inputs[SSD_OFFSETS], "the locations", numbers, error));
    TRY(expect_elements(self, self->inputs[SSD_PRIORS], "the prior boxes", numbers, error));
    if (variances->count != 4)
        TRY(expect_elements(self, variances, "the variances", numbers, error));
    return give_rows(self, MIN(settings->most, ssd_room(self)), error);
}

/* A list of priors, and then the candidates. */
static size_t ssd_scratch(const node *self) {
    return size_sum((size_t)self->inputs[SSD_SCORES]->shape[1] * sizeof(int64_t),
                    candidate_bytes(ssd_room(self)));
}

/* Lists the priors that some class may want: usually few, so that no class need read the others. */
static size_t list_likely_priors(const operands *call, int64_t *priors) {
    const int64_t *shape = call->node->inputs[SSD_SCORES]->shape, classes = shape[2];
    const float threshold = ((const ssd_settings *)call->node->settings)->score_threshold;
    size_t count = 0;
    for (int64_t prior = 0; prior < shape[1]; prior++) {
        const float *scores = (const float *)call->inputs[SSD_SCORES] + prior * classes;
        vi32 above = vi32_splat(classes <= VF32_LANES ? -1 : 0);
        for (int64_t label = 1; classes > VF32_LANES && label < classes; label += VF32_LANES)
            above |= vf32_load(scores + MIN(label, classes - VF32_LANES)) > threshold;
        priors[count] = prior;
        count += vi32_bits(above) != 0;
    }
    return count;
}

/* Until a candidate is decoded, its corners hold the bytes of its prior's index. */
static size_t detect_class(const operands *call, size_t label, size_t likely, scored_box *boxes,
                           void *scratch) {
    const ssd_settings *settings = call->node->settings;
    const int64_t *shape = call->node->inputs[SSD_SCORES]->shape;
    const float *scores = (const float *)call->inputs[SSD_SCORES] + label;
    const float threshold = settings->score_threshold;
    size_t count = 0;
    for (size_t i = 0; i < likely; i++) {
        const int64_t prior = ((const int64_t *)call->scratch)[i];
        boxes[count].score = scores[prior * shape[2]];
        memcpy((char *)&boxes[count] + offsetof(scored_box, left), &prior, sizeof prior);
        count += scores[prior * shape[2]] > threshold;
    }
    count = rank_boxes(boxes, count, settings->most_per_class);
    const bool shares_variances = call->node->inputs[SSD_VARIANCES]->count == 4;
    for (size_t i = 0; i < count; i++) {
        int64_t prior;
        memcpy(&prior, (char *)&boxes[i] + offsetof(scored_box, left), sizeof prior);
        const float *raw = (const float *)call->inputs[SSD_OFFSETS] + 4 * prior;
        const float *variances = call->inputs[SSD_VARIANCES];
        float offsets[4];
        for (int k = 0; k < 4; k++)
            offsets[k] = raw[k] * variances[shares_variances ? k : 4 * prior + k];
        boxes[i] = moved_prior((float)label, boxes[i].score,
                               (const float *)call->inputs[SSD_PRIORS] + 4 * prior, offsets);
    }
    return suppress_overlaps(boxes, count, count, settings->overlap_threshold, scratch);
}

static lanner_status ssd_reference(const operands *call, lanner_error *error) {
    (void)error;
    const ssd_settings *settings = call->node->settings;
    const size_t likely = list_likely_priors(call, call->scratch);
    scored_box *boxes = (scored_box *)((int64_t *)call->scratch + likely);
    size_t count = 0;
    for (size_t label = 1; label < (size_t)call->node->inputs[SSD_SCORES]->shape[2]; label++)
        count += detect_class(call, label, likely, boxes + count, boxes + ssd_room(call->node));
    return write_rows(call, boxes, rank_boxes(boxes, count, settings->most));
}

const operator_record ssd_operator = {.name = "SsdHead",
                                      .settings_size = sizeof(ssd_settings),
                                      .required_inputs = 4,
                                      .shape = ssd_shape,
                                      .reference = ssd_reference,
                                      .scratch_bytes = ssd_scratch};

/* The channels of one anchor. */
enum { YOLO_X, YOLO_Y, YOLO_WIDTH, YOLO_HEIGHT, YOLO_OBJECT, YOLO_CLASSES };

static lanner_status yolo_shape(node *self, lanner_error *error) {
    const int64_t per_anchor = YOLO_CLASSES + ((const yolo_settings *)self->settings)->classes;
    size_t most = 0;
    for (size_t i = 0; i < self->input_count; i += 2) {
        const value *map = self->inputs[i];
        const int64_t channels = self->inputs[i + 1]->shape[0] * per_anchor;
        if (map->rank != 4 || map->shape[0] != 1 || map->shape[1] != channels)
            return node_error(error, LANNER_INVALID_SHAPE, self,
                              "expected a map of %lld channels, found shape %s",
                              (long long)channels, format_shape(map->rank, map->shape).text);
        most += map->count / (size_t)per_anchor;
    }
    return give_rows(self, most, error);
}

static size_t yolo_scratch(const node *self) {
    return candidate_bytes((size_t)self->outputs[0]->shape[1]);
}

static float sigmoid(float x) { return 1 / (1 + expf(-x)); }

/* `cell` points at the anchor's first channel; the others follow `step` apart. */
static float yolo_score(const yolo_settings *settings, const float *cell, int64_t step,
                        int64_t *label) {
    const float *classes = cell + YOLO_CLASSES * step, object = cell[YOLO_OBJECT * step];
    float best = -INFINITY;
    for (int64_t i = 0; i < settings->classes; i++) {
        *label = classes[i * step] > best ? i : *label;
        best = MAX(classes[i * step], best);
    }
    /* Not the product of two sigmoids, as in Darknet, but it is what ncnn computes. */
    if (!settings->uses_softmax) return 1 / (1 + expf(-object) * (1 + expf(-best)));
    /* The total only grows, so it may stop once the score is too low. */
    const float objectness = sigmoid(object), least = settings->score_threshold * 0.999f;
    float total = 0;
    for (int64_t i = 0; i < settings->classes && total * least <= objectness; i++)
        total += expf(classes[i * step] - best);
    return objectness * (1 / total);
}

static size_t detect_anchor(const yolo_settings *settings, const float *cell, int64_t height,
                            int64_t width, const float *anchor, scored_box *boxes) {
    /* No score exceeds the sigmoid of its objectness. The margin is for rounding. */
    const float least = MIN(settings->score_threshold, 0.99f);
    const float hopeless = least > 0 ? logf(least / (1 - least)) - 0.01f : -INFINITY;
    const int64_t step = height * width;
    size_t count = 0;
    for (int64_t y = 0; y < height; y++)
        for (int64_t x = 0; x < width; x++, cell++) {
            if (cell[YOLO_OBJECT * step] < hopeless) continue;
            int64_t label = 0;
            const float score = yolo_score(settings, cell, step, &label);
            if (!(score >= settings->score_threshold)) continue;
            boxes[count++] = centred_box((float)(label + 1), score,
                                         ((float)x + sigmoid(cell[YOLO_X * step])) / (float)width,
                                         ((float)y + sigmoid(cell[YOLO_Y * step])) / (float)height,
                                         expf(cell[YOLO_WIDTH * step]) * anchor[0],
                                         expf(cell[YOLO_HEIGHT * step]) * anchor[1]);
        }
    return count;
}

static lanner_status yolo_reference(const operands *call, lanner_error *error) {
    (void)error;
    const node *self = call->node;
    const yolo_settings *settings = self->settings;
    scored_box *boxes = call->scratch;
    size_t count = 0;
    for (size_t i = 0; i < self->input_count; i += 2) {
        const int64_t height = self->inputs[i]->shape[2], width = self->inputs[i]->shape[3];
        const int64_t per_anchor = (YOLO_CLASSES + settings->classes) * height * width;
        const float *map = call->inputs[i], *anchors = call->inputs[i + 1];
        for (int64_t k = 0; k < self->inputs[i + 1]->shape[0] && per_anchor; k++)
            count += detect_anchor(settings, map + k * per_anchor, height, width, anchors + 2 * k,
                                   boxes + count);
    }
    rank_boxes(boxes, count, count);
    count = suppress_overlaps(boxes, count, count, settings->overlap_threshold, boxes + count);
    return write_rows(call, boxes, count);
}

const operator_record yolo_operator = {.name = "YoloHead",
                                       .settings_size = sizeof(yolo_settings),
                                       .required_inputs = 2,
                                       .shape = yolo_shape,
                                       .reference = yolo_reference,
                                       .scratch_bytes = yolo_scratch};

enum { PROPOSAL_SCORES, PROPOSAL_OFFSETS, PROPOSAL_IMAGE, PROPOSAL_ANCHORS };

static lanner_status proposal_shape(node *self, lanner_error *error) {
    const proposal_settings *settings = self->settings;
    const value *scores = self->inputs[PROPOSAL_SCORES];
    const int64_t count =
        self->inputs[PROPOSAL_ANCHORS]->shape[0] * scores->shape[2] * scores->shape[3];
    TRY(expect_elements(self, scores, "the scores", 2 * count, error));
    TRY(expect_elements(self, self->inputs[PROPOSAL_OFFSETS], "the offsets", 4 * count, error));
    TRY(expect_elements(self, self->inputs[PROPOSAL_IMAGE], "the image's size", 3, error));
    return give_rows(self, MIN(settings->most, (size_t)count), error);
}

static size_t proposal_scratch(const node *self) {
    return candidate_bytes(self->inputs[PROPOSAL_SCORES]->count / 2);
}

static float inside(float position, float size) { return fmaxf(fminf(position, size - 1), 0); }

static lanner_status proposal_reference(const operands *call, lanner_error *error) {
    (void)error;
    const proposal_settings *settings = call->node->settings;
    const value *map = call->node->inputs[PROPOSAL_SCORES];
    const int64_t width = map->shape[3], cells = map->shape[2] * width;
    const int64_t total = (int64_t)map->count / 2;
    const float *scores = call->inputs[PROPOSAL_SCORES], *image = call->inputs[PROPOSAL_IMAGE];
    scored_box *boxes = call->scratch;
    size_t count = 0;
    for (int64_t i = 0; i < total; i++) {
        const int64_t anchor = i / cells, cell = i % cells, place[] = {cell % width, cell / width};
        float prior[4], offsets[4];
        for (int k = 0; k < 4; k++) {
            prior[k] = ((const float *)call->inputs[PROPOSAL_ANCHORS])[4 * anchor + k] +
                       (float)place[k % 2] * settings->stride;
            offsets[k] =
                ((const float *)call->inputs[PROPOSAL_OFFSETS])[(4 * anchor + k) * cells + cell];
        }
        scored_box box = moved_prior(0, scores[total + i], prior, offsets);
        box.left = inside(box.left, image[1]);
        box.top = inside(box.top, image[0]);
        box.right = inside(box.right, image[1]);
        box.bottom = inside(box.bottom, image[0]);
        const float side = MIN(box.right - box.left, box.bottom - box.top) + 1;
        if (side >= settings->smallest_side * image[2] && !isnan(box.score)) boxes[count++] = box;
    }
    count = rank_boxes(boxes, count, settings->most_considered);
    count =
        suppress_overlaps(boxes, count, settings->most, settings->overlap_threshold, boxes + count);
    return write_rows(call, boxes, count);
}

const operator_record proposal_operator = {.name = "ProposalHead",
                                           .settings_size = sizeof(proposal_settings),
                                           .required_inputs = 4,
                                           .shape = proposal_shape,
                                           .reference = proposal_reference,
                                           .scratch_bytes = proposal_scratch};
