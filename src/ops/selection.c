/* The records of NonZero, Unique and NonMaxSuppression. */
#include "ops/selection.h"

#include "base/simd/simd.h"
#include "ops/boxes.h"
#include "ops/checks.h"
#include "ops/movement.h"
#include "ops/random.h"
#include "ops/rank.h"

#include <stdlib.h>
#include <string.h>

/* Gives every output but the last this shape, and makes the last a count. */
static lanner_status give_shapes(node *self, int rank, const int64_t *shape) {
    for (size_t i = 0; i < self->output_count; i++)
        set_shape(self->outputs[i], LANNER_INT64, i + 1 < self->output_count ? rank : 0, shape);
    return LANNER_OK;
}

static lanner_status nonzero_shape(node *self, lanner_error *error) {
    const value *input = self->inputs[0];
    TRY(expect_type(self, input, "the condition", LANNER_BOOL, error));
    return give_shapes(self, SHAPE(input->rank, (int64_t)input->count));
}

static lanner_status nonzero_reference(const operands *call, lanner_error *error) {
    (void)error;
    const value *input = call->node->inputs[0];
    int64_t position[MAX_RANK] = {0}, *coordinates = call->outputs[0];
    size_t found = 0;
    for (size_t i = 0; i < input->count; i++) {
        for (int axis = 0; axis < input->rank; axis++)
            coordinates[(size_t)axis * input->count + found] = position[axis];
        found += ((const uint8_t *)call->inputs[0])[i] != 0;
        for (int axis = input->rank - 1; axis >= 0 && ++position[axis] == input->shape[axis];
             axis--)
            position[axis] = 0;
    }
    *(int64_t *)call->outputs[1] = (int64_t)found;
    return LANNER_OK;
}

const operator_record nonzero_operator = {.name = "NonZero",
                                          .required_inputs = 1,
                                          .shape = nonzero_shape,
                                          .reference = nonzero_reference};

static lanner_status unique_shape(node *self, lanner_error *error) {
    TRY(expect_axis(self, 0, error));
    return give_shapes(self, 1, self->inputs[0]->shape);
}

static int compare_slices(const operands *call, int64_t a, int64_t b) {
    const value *input = call->node->inputs[0];
    const int64_t length = shape_product(input->shape, 1, input->rank);
    for (int64_t i = 0; i < length; i++) {
        const uint64_t x = order_key(input->type, call->inputs[0], a * length + i);
        const uint64_t y = order_key(input->type, call->inputs[0], b * length + i);
        if (x != y) return x < y ? -1 : 1;
    }
    return 0;
}

/* A distinct slice, and its place in the order of first appearance. */
typedef struct {
    const operands *call;
    int64_t first, count, number;
} distinct_slice;

static int compare_distinct(const void *left, const void *right) {
    const distinct_slice *a = left, *b = right;
    return compare_slices(a->call, a->first, b->first);
}

/* The slices, and a hash table of their numbers that is at most half full. */
static size_t unique_scratch(const node *self) {
    return (size_t)MAX(self->inputs[0]->shape[0], 1) *
           (sizeof(distinct_slice) + 2 * sizeof(int64_t));
}

/* Seeding it with an address keeps data from being chosen to collide. */
static uint64_t hash_slice(const operands *call, int64_t row) {
    const value *input = call->node->inputs[0];
    const int64_t length = shape_product(input->shape, 1, input->rank);
    uint64_t hash = (uintptr_t)call->scratch;
    for (int64_t i = 0; i < length; i++)
        hash = scramble_bits(hash ^ order_key(input->type, call->inputs[0], row * length + i));
    return hash;
}

static lanner_status unique_reference(const operands *call, lanner_error *error) {
    (void)error;
    const int64_t rows = call->node->inputs[0]->shape[0];
    distinct_slice *slices = call->scratch;
    int64_t *table = memset(slices + rows, -1, 2 * (size_t)rows * sizeof *table);
    int64_t *inverse = call->outputs[1], found = 0;
    for (int64_t row = 0; row < rows; row++) {
        int64_t slot = (int64_t)(hash_slice(call, row) % (2 * (uint64_t)rows));
        while (table[slot] >= 0 && compare_slices(call, slices[table[slot]].first, row))
            slot = (slot + 1) % (2 * rows);
        if (table[slot] < 0)
            slices[found] = (distinct_slice){call, row, 0, found}, table[slot] = found++;
        slices[inverse[row] = table[slot]].count++;
    }
    if (((const unique_settings *)call->node->settings)->sorted)
        qsort(slices, (size_t)found, sizeof *slices, compare_distinct);
    for (int64_t i = 0; i < found; i++) {
        ((int64_t *)call->outputs[0])[i] = slices[i].first;
        ((int64_t *)call->outputs[2])[i] = slices[i].count;
        table[slices[i].number] = i;
    }
    for (int64_t row = 0; row < rows; row++) inverse[row] = table[inverse[row]];
    *(int64_t *)call->outputs[3] = found;
    return LANNER_OK;
}

const operator_record unique_operator = {.name = "Unique",
                                         .settings_size = sizeof(unique_settings),
                                         .required_inputs = 1,
                                         .shape = unique_shape,
                                         .reference = unique_reference,
                                         .scratch_bytes = unique_scratch};

static lanner_status suppression_shape(node *self, lanner_error *error) {
    suppression_settings *settings = self->settings;
    const value *boxes = self->inputs[0], *scores = self->inputs[1];
    for (size_t i = 0; i < 4; i++)
        TRY(expect_type(self, self->inputs[i], "each input", LANNER_FLOAT32, error));
    for (size_t i = 2; i < 4; i++)
        TRY(expect_elements(self, self->inputs[i], "a threshold", 1, error));
    if (boxes->rank != 3 || scores->rank != 3 || boxes->shape[2] != 4 ||
        boxes->shape[0] != scores->shape[0] || boxes->shape[1] != scores->shape[2])
        return node_error(
            error, LANNER_INVALID_SHAPE, self,
            "expected boxes [batch, N, 4] and scores [batch, classes, N], found %s and %s",
            format_shape(boxes->rank, boxes->shape).text,
            format_shape(scores->rank, scores->shape).text);
    settings->most = clamp(settings->most, 0, boxes->shape[1]);
    return give_shapes(self, SHAPE(scores->shape[0] * scores->shape[1] * settings->most, 3));
}

static size_t candidate_bytes(size_t count) {
    return (size_t)round_up((int64_t)(count * sizeof(ranked)), CACHE_LINE);
}

static size_t suppression_scratch(const node *self) {
    const size_t count = (size_t)self->inputs[0]->shape[1];
    return candidate_bytes(count) + suppression_scratch_bytes(count);
}

static scored_box read_box(const float *box, bool centred) {
    if (centred)
        return (scored_box){0,
                            0,
                            box[0] - box[2] / 2,
                            box[1] - box[3] / 2,
                            box[0] + box[2] / 2,
                            box[1] + box[3] / 2};
    return (scored_box){
        0, 0, MIN(box[1], box[3]), MIN(box[0], box[2]), MAX(box[1], box[3]), MAX(box[0], box[2])};
}

/* Inverted, so that the best box is the heap's root. Only those that are looked at get sorted. */
static size_t list_candidates(const float *scores, int64_t count, const float *least,
                              ranked *heap) {
    size_t found = 0;
    for (int64_t at = 0; at < count; at += VF32_LANES) {
        const size_t lanes = lanes_at(at, count);
        unsigned bits = (1u << lanes) - 1;
        if (least) bits &= vi32_bits(vf32_load_partial(scores + at, lanes) > *least);
        for (; bits; bits &= bits - 1) {
            const int64_t i = at + __builtin_ctz(bits);
            heap[found++] = (ranked){~order_key(LANNER_FLOAT32, scores, i), -i};
        }
    }
    return found;
}

static lanner_status suppression_reference(const operands *call, lanner_error *error) {
    (void)error;
    const suppression_settings *settings = call->node->settings;
    const int64_t *shape = call->node->inputs[1]->shape, count = shape[2];
    const float *overlap = call->inputs[2], *least = call->inputs[3];
    int64_t *rows = call->outputs[0], found = 0;
    ranked *heap = call->scratch;
    void *kept_boxes = (char *)heap + candidate_bytes((size_t)count);
    for (int64_t list = 0; settings->most && list < shape[0] * shape[1]; list++) {
        const int64_t item = list / shape[1];
        const float *scores = (const float *)call->inputs[1] + list * count;
        const float *boxes = (const float *)call->inputs[0] + item * count * 4;
        size_t left = list_candidates(scores, count, least, heap), kept = 0;
        make_heap(heap, left);
        while (left && kept < (size_t)settings->most) {
            const int64_t index = -pop_worst(heap, left--).index;
            if (!keep_box(read_box(boxes + index * 4, settings->centred), kept,
                          overlap ? *overlap : 0, kept_boxes))
                continue;
            memcpy(rows + found++ * 3, (int64_t[]){item, list % shape[1], index}, 3 * sizeof *rows);
            kept++;
        }
    }
    *(int64_t *)call->outputs[1] = found;
    return LANNER_OK;
}

const operator_record suppression_operator = {.name = "NonMaxSuppression",
                                              .settings_size = sizeof(suppression_settings),
                                              .input_slots = 4,
                                              .required_inputs = 2,
                                              .shape = suppression_shape,
                                              .reference = suppression_reference,
                                              .scratch_bytes = suppression_scratch};
