/* The geometry of sliding windows, and pooling. */
#include "ops/window.h"

#include "ops/checks.h"
#include "ops/elements.h"

#include <inttypes.h>
#include <math.h>

static lanner_status expect_between(const node *self, const char *what, int64_t found, int64_t low,
                                    lanner_error *error) {
    if (found >= low && found <= MAX_WINDOW) return LANNER_OK;
    return node_error(error, LANNER_INVALID_MODEL, self,
                      "expected %s from %" PRId64 " to %" PRId64 ", found %" PRId64, what, low,
                      MAX_WINDOW, found);
}

lanner_status check_window(const node *self, window *frame, int64_t least_padding,
                           lanner_error *error) {
    const value *input = self->inputs[0];
    const int rank = input->rank - 2;
    if (frame->rank && frame->rank != rank)
        return node_error(error, LANNER_INVALID_SHAPE, self,
                          "expected an input with %d axes, found shape %s", frame->rank + 2,
                          format_shape(input->rank, input->shape).text);
    if (rank < 1 || rank > MAX_SPATIAL_RANK)
        return node_error(error, LANNER_INVALID_SHAPE, self,
                          "expected an input with 3 to %d axes, found shape %s",
                          MAX_SPATIAL_RANK + 2, format_shape(input->rank, input->shape).text);
    frame->rank = rank;
    for (int axis = 0; axis < MAX_SPATIAL_RANK; axis++) {
        if (axis >= rank) {
            frame->kernel[axis] = 1;
            frame->before[axis] = frame->after[axis] = 0;
        }
        if (axis >= rank || !frame->stride[axis]) frame->stride[axis] = 1;
        if (axis >= rank || !frame->dilation[axis]) frame->dilation[axis] = 1;
        TRY(expect_between(self, "a kernel size", frame->kernel[axis], 1, error));
        TRY(expect_between(self, "a stride", frame->stride[axis], 1, error));
        TRY(expect_between(self, "a dilation", frame->dilation[axis], 1, error));
        TRY(expect_between(self, "a window's extent", window_extent(frame, axis), 1, error));
        if (frame->rule != PADDING_EXPLICIT) continue;
        TRY(expect_between(self, "padding", frame->before[axis], least_padding, error));
        TRY(expect_between(self, "padding", frame->after[axis], least_padding, error));
    }
    return LANNER_OK;
}

void share_padding(window *frame, int axis, int64_t total) {
    frame->before[axis] = frame->rule == PADDING_SAME_UPPER ? total / 2 : total - total / 2;
    frame->after[axis] = total - frame->before[axis];
}

lanner_status slide_window(const node *self, window *frame, bool rounds_up, int64_t *sizes,
                           lanner_error *error) {
    const value *input = self->inputs[0];
    for (int axis = 0; axis < frame->rank; axis++) {
        const int64_t size = spatial_size(input, axis), stride = frame->stride[axis];
        const int64_t extent = window_extent(frame, axis);
        if (frame->rule != PADDING_EXPLICIT)
            share_padding(frame, axis,
                          MAX((divide_up(size, stride) - 1) * stride + extent - size, 0));
        const int64_t padded = size + frame->before[axis] + frame->after[axis];
        const int64_t whole = padded < extent ? 0 : (padded - extent) / stride + 1;
        const bool overhangs =
            (whole - 1) * stride + extent < padded && whole * stride < size + frame->before[axis];
        sizes[axis] = whole + (rounds_up && overhangs);
        if (!sizes[axis])
            return node_error(error, LANNER_INVALID_SHAPE, self,
                              "expected axis %d to hold a window of %" PRId64
                              " cells, found %" PRId64 " with padding, in shape %s",
                              axis + 2, extent, padded,
                              format_shape(input->rank, input->shape).text);
    }
    frame->rule = PADDING_EXPLICIT;
    return LANNER_OK;
}

index_range indices_inside(int64_t origin, int64_t step, int64_t count, int64_t size) {
    const int64_t end = origin < size ? MIN(divide_up(size - origin, step), count) : 0;
    return (index_range){origin < 0 ? MIN(divide_up(-origin, step), end) : 0, end};
}

static lanner_status pool_shape(node *self, lanner_error *error) {
    pool_settings *pool = self->settings;
    TRY(pool->is_max ? expect_numbers(self, error) : expect_floats(self, error));
    TRY(check_window(self, &pool->window, 0, error));
    if (pool->window.rule != PADDING_EXPLICIT) pool->rounds_up = false;
    keep_shape(self);
    return slide_window(self, &pool->window, pool->rounds_up, self->outputs[0]->shape + 2, error);
}

bool place_window(const window *frame, const value *image, const value *windows, int64_t index,
                  placed_window *placed) {
    placed->first = 0;
    int64_t pitch = 1;
    for (int axis = MAX_SPATIAL_RANK - 1; axis >= 0; index /= spatial_size(windows, axis--)) {
        const int64_t origin =
            index % spatial_size(windows, axis) * frame->stride[axis] - frame->before[axis];
        const index_range taps = indices_inside(origin, frame->dilation[axis], frame->kernel[axis],
                                                spatial_size(image, axis));
        placed->counts[axis] = taps.end - taps.begin;
        if (!placed->counts[axis]) return false;
        placed->first += (origin + taps.begin * frame->dilation[axis]) * pitch;
        placed->steps[axis] = placed->counts[axis] > 1 ? frame->dilation[axis] * pitch : 0;
        pitch *= spatial_size(image, axis);
    }
    return true;
}

/* What an average divides by. */
static double count_cells(const node *self, const placed_window *placed, int64_t index) {
    const pool_settings *pool = self->settings;
    const window *frame = &pool->window;
    double cells = 1;
    for (int axis = MAX_SPATIAL_RANK - 1; axis >= 0;
         index /= spatial_size(self->outputs[0], axis--)) {
        const int64_t start = index % spatial_size(self->outputs[0], axis) * frame->stride[axis],
                      padded = spatial_size(self->inputs[0], axis) + frame->before[axis] +
                               frame->after[axis];
        const index_range counted =
            indices_inside(start, frame->dilation[axis], frame->kernel[axis], padded);
        cells *=
            (double)(pool->counts_padding ? counted.end - counted.begin : placed->counts[axis]);
    }
    return cells;
}

/* The maximum or the sum. `map` is the offset of the map. */
INLINE double pool_window(lanner_type type, const void *x, int64_t map, const placed_window *placed,
                          bool is_max) {
    const int64_t *counts = placed->counts, *steps = placed->steps;
    double largest = -INFINITY, sum = 0;
    bool has_nan = false;
    for (int64_t k = 0; k < counts[0]; k++)
        for (int64_t j = 0; j < counts[1]; j++)
            for (int64_t i = 0; i < counts[2]; i++) {
                const double next = real_at(
                    type, x, map + placed->first + k * steps[0] + j * steps[1] + i * steps[2]);
                largest = MAX(next, largest);
                has_nan |= isnan(next) != 0;
                sum += next;
            }
    return is_max && !has_nan ? largest : sum;
}

work_split split_maps(const node *self) {
    const int64_t maps = shape_product(self->outputs[0]->shape, 0, 2);
    return (work_split){maps, 2 * (double)self->inputs[0]->count / (double)maps};
}

/* A window that holds only padding gives the lowest number, or an average of zero. */
static lanner_status pool_reference(const operands *call, lanner_error *error) {
    (void)error;
    const pool_settings *pool = call->node->settings;
    const value *x = call->node->inputs[0], *y = call->node->outputs[0];
    const int64_t count = shape_product(y->shape, 2, y->rank),
                  area = shape_product(x->shape, 2, x->rank);
    for (int64_t i = 0; i < count; i++) {
        placed_window placed;
        const bool has_cells = place_window(&pool->window, x, y, i, &placed);
        const double cells = has_cells && !pool->is_max ? count_cells(call->node, &placed, i) : 1;
        for (int64_t map = call->begin; map < call->end; map++) {
            const double result =
                !has_cells ? (pool->is_max ? -INFINITY : 0)
                : x->type == LANNER_FLOAT64
                    ? pool_window(LANNER_FLOAT64, call->inputs[0], map * area, &placed,
                                  pool->is_max)
                    : pool_window(x->type, call->inputs[0], map * area, &placed, pool->is_max);
            set_real(y->type, call->outputs[0], map * count + i, result / cells);
        }
    }
    return LANNER_OK;
}

const operator_record pool_operator = {.name = "Pool",
                                       .settings_size = sizeof(pool_settings),
                                       .required_inputs = 1,
                                       .shape = pool_shape,
                                       .reference = pool_reference,
                                       .split = split_maps,
                                       .keeps_items_apart = only_first_input_varies};
