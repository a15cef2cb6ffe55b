/* Selects the best elements of each row with a heap whose root is the worst kept so far. */
#include "ops/rank.h"

#include "base/simd/simd.h"
#include "ops/checks.h"
#include "ops/elements.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#define SIGN_BIT ((uint64_t)1 << 63)

static inline uint64_t real_key(double x) {
    uint64_t bits;
    x += 0.0; /* so that the two zeros are equal */
    memcpy(&bits, &x, sizeof bits);
    return isnan(x) ? UINT64_MAX : bits ^ ((uint64_t)((int64_t)bits >> 63) | SIGN_BIT);
}

uint64_t order_key(lanner_type type, const void *data, int64_t index) {
    if (type_is_float(type)) return real_key(real_at(type, data, index));
    return (uint64_t)read_integer(type, data, (size_t)index) ^
           (type == LANNER_UINT64 ? 0 : SIGN_BIT);
}

static bool is_worse(ranked a, ranked b) {
    return a.key != b.key ? a.key < b.key : a.index > b.index;
}

static void sift_down(ranked *heap, size_t count, size_t at, ranked entry) {
    for (size_t child; (child = 2 * at + 1) < count; at = child) {
        child += child + 1 < count && is_worse(heap[child + 1], heap[child]);
        if (!is_worse(heap[child], entry)) break;
        heap[at] = heap[child];
    }
    heap[at] = entry;
}

static void make_heap(ranked *heap, size_t count) {
    for (size_t i = count / 2; i-- > 0;) sift_down(heap, count, i, heap[i]);
}

void sort_ranked(ranked *entries, size_t count) {
    make_heap(entries, count);
    while (count-- > 1) {
        const ranked last = entries[count];
        entries[count] = entries[0];
        sift_down(entries, count, 0, last);
    }
}

static lanner_status top_shape(node *self, lanner_error *error) {
    const top_settings *top = self->settings;
    const value *input = self->inputs[0];
    TRY(expect_axis(self, top->axis, error));
    if (top->count < 0 || top->count > input->shape[top->axis])
        return node_error(error, LANNER_INVALID_SHAPE, self,
                          "cannot take %" PRId64 " elements along axis %d of shape %s", top->count,
                          top->axis, format_shape(input->rank, input->shape).text);
    keep_shape(self);
    self->outputs[0]->shape[top->axis] = top->count;
    set_shape(self->outputs[1], LANNER_INT64, input->rank, self->outputs[0]->shape);
    return LANNER_OK;
}

static size_t top_scratch(const node *self) {
    return (size_t)((const top_settings *)self->settings)->count * sizeof(ranked);
}

/* Passes over whole vectors that hold nothing better than the bound, and stops before the end. */
static int64_t skip_worse(const float *row, int64_t at, int64_t size, float bound, bool smallest) {
    for (; size - at > VF32_LANES; at += VF32_LANES) {
        const vf32 x = vf32_load(row + at);
        if (vi32_bits(~(smallest ? x >= bound : x <= bound))) break;
    }
    return at;
}

/* The first best float of each of a vector's worth of neighbouring columns, as in an ArgMax over
 * the classes of every pixel. Returns false, having written nothing, if it meets a NaN. */
static bool select_in_columns(const operands *call, int64_t first, int64_t step, int64_t size,
                              int64_t target) {
    const float *column = (const float *)call->inputs[0] + first;
    const bool smallest = ((const top_settings *)call->node->settings)->smallest;
    vf32 best = vf32_load(column);
    vi32 index = {0}, ordered = best == best;
    for (int32_t i = 1; i < size; i++) {
        const vf32 x = vf32_load(column + i * step);
        const vi32 better = smallest ? x < best : x > best;
        best = vf32_select(better, x, best);
        index = vi32_select(better, vi32_splat(i), index);
        ordered &= x == x;
    }
    if (vi32_bits(~ordered)) return false;
    vf32_store((float *)call->outputs[0] + target, best);
    for (int lane = 0; lane < VF32_LANES; lane++)
        ((int64_t *)call->outputs[1])[target + lane] = index[lane];
    return true;
}

/* Leaves the best of `size` elements, `step` apart, in the scratch. */
static void select_best(const operands *call, int64_t first, int64_t step, int64_t size) {
    const top_settings *top = call->node->settings;
    const lanner_type type = call->node->inputs[0]->type;
    const uint64_t flip = top->smallest ? UINT64_MAX : 0;
    ranked *heap = call->scratch;
    if (top->prefers_last) first += (size - 1) * step, step = -step;
    for (int64_t i = 0; i < top->count; i++)
        heap[i] = (ranked){order_key(type, call->inputs[0], first + i * step) ^ flip, i};
    make_heap(heap, (size_t)top->count);
    const float *floats = type == LANNER_FLOAT32 ? call->inputs[0] : NULL;
    for (int64_t i = top->count; i < size; i++) {
        if (floats && step == 1)
            i = skip_worse(floats + first, i, size, floats[first + heap->index], top->smallest);
        const uint64_t key = order_key(type, call->inputs[0], first + i * step) ^ flip;
        if (key > heap->key) sift_down(heap, (size_t)top->count, 0, (ranked){key, i});
    }
    if (top->count > 1) sort_ranked(heap, (size_t)top->count);
}

static lanner_status top_reference(const operands *call, lanner_error *error) {
    (void)error;
    const top_settings *top = call->node->settings;
    const value *input = call->node->inputs[0];
    const int64_t size = input->shape[top->axis];
    const int64_t inner = shape_product(input->shape, top->axis + 1, input->rank);
    const size_t bytes = lanner_type_size(input->type);
    const ranked *best = call->scratch;
    const bool by_vectors =
        input->type == LANNER_FLOAT32 && top->count == 1 && !top->prefers_last && size <= INT32_MAX;
    for (int64_t outer = 0; outer < shape_product(input->shape, 0, top->axis); outer++)
        for (int64_t column = 0; column < inner; column++) {
            const int64_t first = outer * size * inner + column;
            if (by_vectors && inner - column >= VF32_LANES &&
                select_in_columns(call, first, inner, size, outer * inner + column)) {
                column += VF32_LANES - 1;
                continue;
            }
            select_best(call, first, inner, size);
            for (int64_t i = 0; i < top->count; i++) {
                const int64_t index = top->prefers_last ? size - 1 - best[i].index : best[i].index;
                const size_t target = (size_t)((outer * top->count + i) * inner + column);
                ((int64_t *)call->outputs[1])[target] = index;
                memcpy((char *)call->outputs[0] + target * bytes,
                       (const char *)call->inputs[0] + (size_t)(first + index * inner) * bytes,
                       bytes);
            }
        }
    return LANNER_OK;
}

static bool top_keeps_items(const node *self) {
    return only_first_input_varies(self) && ((const top_settings *)self->settings)->axis != 0;
}

const operator_record top_operator = {.name = "TopK",
                                      .settings_size = sizeof(top_settings),
                                      .required_inputs = 1,
                                      .shape = top_shape,
                                      .reference = top_reference,
                                      .scratch_bytes = top_scratch,
                                      .keeps_items_apart = top_keeps_items};
