/* Selects the best elements of each row with a heap whose root is the worst kept so far. */
#include "ops/rank.h"

#include "base/simd/simd.h"
#include "ops/checks.h"
#include "ops/elements.h"
#include "ops/elementwise.h"
#include "ops/movement.h"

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

INLINE uint64_t key_at(lanner_type type, const void *data, int64_t index) {
    if (type == LANNER_FLOAT32 || type == LANNER_FLOAT64 || type_is_half(type))
        return real_key(real_at(type, data, index));
    return (uint64_t)integer_at(type, data, index) ^ (type == LANNER_UINT64 ? 0 : SIGN_BIT);
}

uint64_t order_key(lanner_type type, const void *data, int64_t index) {
    return key_at(type, data, index);
}

static bool is_worse(ranked a, ranked b) {
    return (a.key < b.key) | ((a.key == b.key) & (a.index > b.index)); /* with no branch to guess */
}

static void sift_down(ranked *heap, size_t count, size_t at, ranked entry) {
    for (size_t child; (child = 2 * at + 1) < count; at = child) {
        child += child + 1 < count && is_worse(heap[child + 1], heap[child]);
        if (!is_worse(heap[child], entry)) break;
        heap[at] = heap[child];
    }
    heap[at] = entry;
}

void make_heap(ranked *heap, size_t count) {
    for (size_t i = count / 2; i-- > 0;) sift_down(heap, count, i, heap[i]);
}

ranked pop_worst(ranked *heap, size_t count) {
    const ranked worst = heap[0];
    sift_down(heap, count - 1, 0, heap[count - 1]);
    return worst;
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

INLINE int64_t skip_worse_integers(lanner_type type, const void *data, int64_t first, int64_t at,
                                   int64_t size, int64_t bound, const top_settings *top) {
    enum { GROUP = 8 };
    const int64_t flip = top->smallest ? -1 : 0,
                  limit = integer_at(type, data, first + bound) ^ flip;
    /* Early on, most groups would hold a better one. */
    for (; at > 2 * GROUP * top->count && size - at > GROUP; at += GROUP) {
        int32_t is_better = 0;
        for (int64_t i = 0; i < GROUP; i++)
            is_better |=
                type == LANNER_INT32
                    ? (int32_t)(integer_at(type, data, first + at + i) ^ flip) > (int32_t)limit
                    : (integer_at(type, data, first + at + i) ^ flip) > limit;
        if (is_better) break;
    }
    while (at + 1 < size && (integer_at(type, data, first + at) ^ flip) <= limit) at++;
    return at;
}

/* Leaves the best of `size` elements, `step` apart, as a heap in the scratch. */
static void select_best(const operands *call, int64_t first, int64_t step, int64_t size) {
    const top_settings *top = call->node->settings;
    const lanner_type type = call->node->inputs[0]->type;
    const uint64_t flip = top->smallest ? UINT64_MAX : 0;
    ranked *heap = call->scratch;
    for (int64_t i = 0; i < top->count; i++)
        heap[i] = (ranked){order_key(type, call->inputs[0], first + i * step) ^ flip, i};
    make_heap(heap, (size_t)top->count);
    const void *x = call->inputs[0];
    for (int64_t i = top->count; i < size; i++) {
        if (step == 1 && type == LANNER_FLOAT32)
            i = skip_worse((const float *)x + first, i, size,
                           ((const float *)x)[first + heap->index], top->smallest);
        else if (step == 1 && type == LANNER_INT64)
            i = skip_worse_integers(LANNER_INT64, x, first, i, size, heap->index, top);
        else if (step == 1 && type == LANNER_INT32)
            i = skip_worse_integers(LANNER_INT32, x, first, i, size, heap->index, top);
        const uint64_t key = key_at(type, x, first + i * step) ^ flip;
        if (key > heap->key) sift_down(heap, (size_t)top->count, 0, (ranked){key, i});
    }
}

static work_split top_split(const node *self) {
    const top_settings *top = self->settings;
    const int64_t size = self->inputs[0]->shape[top->axis];
    return (work_split){(int64_t)self->inputs[0]->count / size,
                        2 * (double)size + 200 * (double)top->count};
}

static lanner_status top_reference(const operands *call, lanner_error *error) {
    (void)error;
    const top_settings *top = call->node->settings;
    const value *input = call->node->inputs[0];
    const int64_t size = input->shape[top->axis];
    const int64_t inner = shape_product(input->shape, top->axis + 1, input->rank);
    const size_t bytes = lanner_type_size(input->type);
    for (int64_t part = call->begin; part < call->end; part++) {
        const int64_t outer = part / inner, column = part % inner,
                      first = outer * size * inner + column;
        select_best(call, first, inner, size);
        for (int64_t i = top->count; i-- > 0;) {
            const int64_t index = pop_worst(call->scratch, (size_t)i + 1).index;
            const size_t target = (size_t)((outer * top->count + i) * inner + column);
            ((int64_t *)call->outputs[1])[target] = index;
            memcpy((char *)call->outputs[0] + target * bytes,
                   (const char *)call->inputs[0] + (size_t)(first + index * inner) * bytes, bytes);
        }
    }
    return LANNER_OK;
}

static bool top_keeps_items(const node *self) {
    return only_first_input_varies(self) && ((const top_settings *)self->settings)->axis != 0;
}

const operator_record first_top_operator = {.name = "TopK",
                                            .settings_size = sizeof(top_settings),
                                            .required_inputs = 1,
                                            .shape = top_shape,
                                            .reference = top_reference,
                                            .scratch_bytes = top_scratch,
                                            .split = top_split,
                                            .keeps_items_apart = top_keeps_items};

/* Float32 has the quickest kernels, and holds every narrower number exactly. */
static void expand_top(builder *build, const node *self, value **outputs) {
    const top_settings *top = self->settings;
    value *x = self->inputs[0];
    if (!build_check(build, expect_axis(self, top->axis, build->error))) return;
    const int64_t last = x->shape[top->axis] - 1;
    if (top->prefers_last) {
        slice_settings reversed = {0};
        for (int axis = 0; axis < x->rank; axis++)
            reversed.count[axis] = x->shape[axis], reversed.step[axis] = 1;
        reversed.start[top->axis] = last, reversed.step[top->axis] = -1;
        x = emit_slice(build, x, &reversed);
    }
    if (lanner_type_size(x->type) < sizeof(float)) x = emit_cast(build, x, LANNER_FLOAT32);
    emit_node(build, &first_top_operator, top, &x, 1, outputs, 2);
    outputs[0] = emit_cast(build, outputs[0], self->inputs[0]->type);
    if (top->prefers_last)
        outputs[1] = emit_binary(build, BINARY_SUBTRACT,
                                 scalar_constant(build, LANNER_INT64, (double)last), outputs[1]);
}

const operator_record top_operator = {.name = "TopK",
                                      .settings_size = sizeof(top_settings),
                                      .required_inputs = 1,
                                      .expand = expand_top};
