/* The records of Col2Im and of MaxPool's indices. */
#include "ops/columns.h"

#include "base/simd/simd.h"
#include "ops/checks.h"
#include "ops/elements.h"

#include <string.h>

/* The position of a window among `counts` of them, and of its taps that lie inside the image. */
typedef struct {
    int64_t origin[MAX_SPATIAL_RANK];
    index_range taps[MAX_SPATIAL_RANK];
} placed_window;

static placed_window place_window(const window *frame, const value *image, const value *windows,
                                  int64_t index) {
    placed_window placed;
    for (int axis = MAX_SPATIAL_RANK - 1; axis >= 0; index /= spatial_size(windows, axis--)) {
        placed.origin[axis] =
            index % spatial_size(windows, axis) * frame->stride[axis] - frame->before[axis];
        placed.taps[axis] = indices_inside(placed.origin[axis], frame->dilation[axis],
                                           frame->kernel[axis], spatial_size(image, axis));
    }
    return placed;
}

/* Slides the window over the node's output, which gives the arrangement of the columns. */
static lanner_status arrange_windows(const node *self, window *frame, value *windows,
                                     lanner_error *error) {
    node reversed = *self;
    reversed.inputs = self->outputs;
    *windows = *self->outputs[0];
    TRY(check_window(&reversed, frame, 0, error));
    return slide_window(&reversed, frame, false, windows->shape + 2, error);
}

static size_t checked_product(const int64_t *sizes, int count) {
    size_t product = 1;
    for (int i = 0; i < count; i++) product = size_product(product, (size_t)sizes[i]);
    return product;
}

static lanner_status fold_shape(node *self, lanner_error *error) {
    fold_settings *fold = self->settings;
    const value *input = self->inputs[0];
    value *output = self->outputs[0], windows;
    TRY(expect_numbers(self, error));
    TRY(expect_axis(self, 2, error));
    set_shape(output, input->type, 2, input->shape);
    for (int axis = 0; axis < fold->window.rank; axis++)
        output->shape[output->rank++] = clamp(fold->sizes[axis], 0, (int64_t)MAX_TENSOR_BYTES + 1);
    TRY(arrange_windows(self, &fold->window, &windows, error));
    const size_t taps = checked_product(fold->window.kernel, fold->window.rank);
    const size_t count = checked_product(windows.shape + 2, fold->window.rank);
    if (input->rank != 3 || (size_t)input->shape[1] % taps || (size_t)input->shape[2] != count)
        return node_error(error, LANNER_INVALID_SHAPE, self,
                          "expected columns [batch, channels * %zu, %zu], found %s", taps, count,
                          format_shape(input->rank, input->shape).text);
    output->shape[1] /= (int64_t)taps;
    return LANNER_OK;
}

static void add_run(const operands *call, int64_t target, int64_t step, int64_t source,
                    int64_t count) {
    const lanner_type type = call->node->inputs[0]->type;
    int64_t i = 0;
    for (; type == LANNER_FLOAT32 && step == 1 && count - i >= VF32_LANES; i += VF32_LANES) {
        float *sums = (float *)call->outputs[0] + target + i;
        vf32_store(sums, vf32_load(sums) + vf32_load((const float *)call->inputs[0] + source + i));
    }
    for (; i < count; i++)
        set_real(type, call->outputs[0], target + i * step,
                 real_at(type, call->outputs[0], target + i * step) +
                     real_at(type, call->inputs[0], source + i));
}

/* Adds one tap of every window, a row of the input, to its image. */
static void add_column_row(const operands *call, const window *frame, const value *windows,
                           int64_t row) {
    const value *image = call->node->outputs[0];
    int64_t origin[MAX_SPATIAL_RANK], map = row;
    index_range inside[MAX_SPATIAL_RANK];
    for (int axis = MAX_SPATIAL_RANK - 1; axis >= 0; map /= frame->kernel[axis--]) {
        origin[axis] = map % frame->kernel[axis] * frame->dilation[axis] - frame->before[axis];
        inside[axis] = indices_inside(origin[axis], frame->stride[axis],
                                      spatial_size(windows, axis), spatial_size(image, axis));
    }
    /* The last real axis makes the runs. */
    const int last = frame->rank - 1;
    const int64_t count = inside[last].end - inside[last].begin;
    inside[last].end = inside[last].begin + 1;
    for (int64_t i = inside[0].begin; i < inside[0].end; i++)
        for (int64_t j = inside[1].begin; j < inside[1].end; j++) {
            const int64_t position[MAX_SPATIAL_RANK] = {i, j, inside[2].begin};
            int64_t source = row, target = map;
            for (int axis = 0; axis <= last; axis++) {
                source = source * windows->shape[axis + 2] + position[axis];
                target = target * image->shape[axis + 2] + origin[axis] +
                         position[axis] * frame->stride[axis];
            }
            add_run(call, target, frame->stride[last], source, count);
        }
}

static lanner_status fold_reference(const operands *call, lanner_error *error) {
    window frame = ((const fold_settings *)call->node->settings)->window;
    const value *input = call->node->inputs[0];
    value windows;
    TRY(arrange_windows(call->node, &frame, &windows, error));
    memset(call->outputs[0], 0, value_bytes(call->node->outputs[0]));
    for (int64_t row = 0; row < input->shape[0] * input->shape[1]; row++)
        add_column_row(call, &frame, &windows, row);
    return LANNER_OK;
}

const operator_record fold_operator = {.name = "Col2Im",
                                       .settings_size = sizeof(fold_settings),
                                       .required_inputs = 1,
                                       .shape = fold_shape,
                                       .reference = fold_reference,
                                       .keeps_items_apart = only_first_input_varies};

static lanner_status pool_index_shape(node *self, lanner_error *error) {
    TRY(pool_operator.shape(self, error));
    self->outputs[0]->type = LANNER_INT64;
    return LANNER_OK;
}

/* Within the map that starts at `first`; -1 if the window holds only padding. */
static int64_t best_cell(const operands *call, const placed_window *placed, int64_t first) {
    const window *frame = &((const pool_settings *)call->node->settings)->window;
    const value *image = call->node->inputs[0];
    int64_t best = -1;
    double largest = 0;
    for (int64_t i = placed->taps[0].begin; i < placed->taps[0].end; i++)
        for (int64_t j = placed->taps[1].begin; j < placed->taps[1].end; j++)
            for (int64_t k = placed->taps[2].begin; k < placed->taps[2].end; k++) {
                int64_t cell = placed->origin[0] + i * frame->dilation[0];
                cell = cell * spatial_size(image, 1) + placed->origin[1] + j * frame->dilation[1];
                cell = cell * spatial_size(image, 2) + placed->origin[2] + k * frame->dilation[2];
                const double x = real_at(image->type, call->inputs[0], first + cell);
                if (best < 0 || x > largest) best = cell, largest = x;
            }
    return best;
}

static int64_t column_major_cell(const value *image, int64_t cell) {
    int64_t turned = 0;
    for (int axis = image->rank - 1; axis >= 2; cell /= image->shape[axis--])
        turned = turned * image->shape[axis] + cell % image->shape[axis];
    return turned;
}

static lanner_status pool_index_reference(const operands *call, lanner_error *error) {
    (void)error;
    const pool_index_settings *settings = call->node->settings;
    const value *input = call->node->inputs[0], *output = call->node->outputs[0];
    const int64_t count = shape_product(output->shape, 2, output->rank),
                  area = shape_product(input->shape, 2, input->rank);
    for (int64_t i = 0; i < count; i++) {
        const placed_window placed = place_window(&settings->pool.window, input, output, i);
        for (int64_t map = 0; map < output->shape[0] * output->shape[1]; map++) {
            int64_t cell = best_cell(call, &placed, map * area);
            if (settings->column_major && cell >= 0) cell = column_major_cell(input, cell);
            ((int64_t *)call->outputs[0])[map * count + i] = cell < 0 ? -1 : map * area + cell;
        }
    }
    return LANNER_OK;
}

const operator_record pool_index_operator = {.name = "MaxPoolIndices",
                                             .settings_size = sizeof(pool_index_settings),
                                             .required_inputs = 1,
                                             .shape = pool_index_shape,
                                             .reference = pool_index_reference};
