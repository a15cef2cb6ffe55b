/* The geometry of sliding windows, and pooling. */
#include "ops/window.h"

#include "ops/checks.h"
#include "ops/elements.h"
#include "ops/functions.h"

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

/* A window that holds only padding gives the lowest number, or an average of zero. */
static double pool_window(const operands *call, int64_t map, const int64_t *position) {
    const pool_settings *pool = call->node->settings;
    const window *frame = &pool->window;
    const value *input = call->node->inputs[0];
    index_range taps[MAX_SPATIAL_RANK];
    int64_t origin[MAX_SPATIAL_RANK], sizes[MAX_SPATIAL_RANK];
    double cells = 1, result = pool->is_max ? -INFINITY : 0;
    for (int axis = 0; axis < MAX_SPATIAL_RANK; axis++) {
        const int64_t start = position[axis] * frame->stride[axis], step = frame->dilation[axis];
        sizes[axis] = spatial_size(input, axis);
        origin[axis] = start - frame->before[axis];
        taps[axis] = indices_inside(origin[axis], step, frame->kernel[axis], sizes[axis]);
        const int64_t padded = sizes[axis] + frame->before[axis] + frame->after[axis];
        const index_range counted = pool->counts_padding
                                        ? indices_inside(start, step, frame->kernel[axis], padded)
                                        : taps[axis];
        cells *= (double)(counted.end - counted.begin);
    }
    for (int64_t i = taps[0].begin; i < taps[0].end; i++)
        for (int64_t j = taps[1].begin; j < taps[1].end; j++)
            for (int64_t k = taps[2].begin; k < taps[2].end; k++) {
                int64_t index = map * sizes[0] + origin[0] + i * frame->dilation[0];
                index = index * sizes[1] + origin[1] + j * frame->dilation[1];
                index = index * sizes[2] + origin[2] + k * frame->dilation[2];
                const double x = real_at(input->type, call->inputs[0], index);
                result = pool->is_max ? apply_binary(BINARY_MAX, result, x) : result + x;
            }
    return pool->is_max ? result : result / MAX(cells, 1);
}

static lanner_status pool_reference(const operands *call, lanner_error *error) {
    (void)error;
    const value *output = call->node->outputs[0];
    int64_t index = 0;
    for (int64_t map = 0; map < output->shape[0] * output->shape[1]; map++)
        for (int64_t i = 0; i < spatial_size(output, 0); i++)
            for (int64_t j = 0; j < spatial_size(output, 1); j++)
                for (int64_t k = 0; k < spatial_size(output, 2); k++)
                    set_real(output->type, call->outputs[0], index++,
                             pool_window(call, map, (int64_t[]){i, j, k}));
    return LANNER_OK;
}

const operator_record pool_operator = {.name = "Pool",
                                       .settings_size = sizeof(pool_settings),
                                       .required_inputs = 1,
                                       .shape = pool_shape,
                                       .reference = pool_reference,
                                       .keeps_items_apart = only_first_input_varies};
