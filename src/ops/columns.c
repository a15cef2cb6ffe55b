/* The records of Col2Im and of MaxPool's indices. */
#include "ops/columns.h"

#include "base/simd/simd.h"
#include "ops/checks.h"
#include "ops/kernels/totals.h"

#include <string.h>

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
    /* From the last real axis back, they make the columns, the rows and the planes. */
    int64_t source = row, target = map, counts[MAX_SPATIAL_RANK] = {1, 1, 1};
    int64_t from[MAX_SPATIAL_RANK] = {0}, to[MAX_SPATIAL_RANK] = {0};
    for (int axis = 0; axis < frame->rank; axis++) {
        const int back = frame->rank - 1 - axis;
        counts[back] = inside[axis].end - inside[axis].begin;
        if (!counts[back]) return;
        source = source * windows->shape[axis + 2] + inside[axis].begin;
        target = target * image->shape[axis + 2] + origin[axis] +
                 inside[axis].begin * frame->stride[axis];
        from[back] = shape_product(windows->shape, axis + 3, image->rank);
        to[back] = shape_product(image->shape, axis + 3, image->rank) *
                   (counts[back] > 1 ? frame->stride[axis] : 1);
    }
    const int64_t size = (int64_t)lanner_type_size(image->type);
    addition_kernel *const add = PICK(add_rows, call->isa);
    for (int64_t plane = 0; plane < counts[2]; plane++)
        add(&(added_rows){image->type, (char *)call->outputs[0] + (target + plane * to[2]) * size,
                          (const char *)call->inputs[0] + (source + plane * from[2]) * size,
                          counts[1], counts[0], to[1], to[0], from[1]});
}

static lanner_status fold_reference(const operands *call, lanner_error *error) {
    window frame = ((const fold_settings *)call->node->settings)->window;
    const value *image = call->node->outputs[0];
    value windows;
    TRY(arrange_windows(call->node, &frame, &windows, error));
    const int64_t taps = shape_product(frame.kernel, 0, frame.rank);
    const size_t bytes =
        (size_t)shape_product(image->shape, 2, image->rank) * lanner_type_size(image->type);
    for (int64_t map = call->begin; map < call->end; map++) {
        memset((char *)call->outputs[0] + (size_t)map * bytes, 0, bytes);
        for (int64_t tap = 0; tap < taps; tap++)
            add_column_row(call, &frame, &windows, map * taps + tap);
    }
    return LANNER_OK;
}

const operator_record fold_operator = {.name = "Col2Im",
                                       .settings_size = sizeof(fold_settings),
                                       .required_inputs = 1,
                                       .shape = fold_shape,
                                       .reference = fold_reference,
                                       .split = split_maps,
                                       .keeps_items_apart = only_first_input_varies};

static lanner_status pool_index_shape(node *self, lanner_error *error) {
    TRY(pool_operator.shape(self, error));
    self->outputs[0]->type = LANNER_INT64;
    return LANNER_OK;
}

/* The first of the largest cells. `map` is the offset of the map. */
INLINE int64_t best_cell(lanner_type type, const void *x, int64_t map,
                         const placed_window *placed) {
    const int64_t *counts = placed->counts, *steps = placed->steps;
    int64_t best = map + placed->first;
    double largest = real_at(type, x, best);
    for (int64_t k = 0; k < counts[0]; k++)
        for (int64_t j = 0; j < counts[1]; j++)
            for (int64_t i = 0; i < counts[2]; i++) {
                const int64_t cell =
                    map + placed->first + k * steps[0] + j * steps[1] + i * steps[2];
                const double next = real_at(type, x, cell);
                best += (cell - best) & -(int64_t)(next > largest); /* with no branch to guess */
                largest = MAX(next, largest);
            }
    return best - map;
}

/* The same for a vector's worth of float32 maps, `area` apart. */
static vi32 best_cells(const float *x, int64_t area, const placed_window *placed) {
    const int64_t *counts = placed->counts, *steps = placed->steps;
    vi32 best = vi32_splat((int32_t)placed->first);
    vf32 largest = {0};
    UNROLL
    for (int map = 0; map < VF32_LANES; map++) largest[map] = x[map * area + placed->first];
    for (int64_t k = 0; k < counts[0]; k++)
        for (int64_t j = 0; j < counts[1]; j++)
            for (int64_t i = 0; i < counts[2]; i++) {
                const int64_t cell = placed->first + k * steps[0] + j * steps[1] + i * steps[2];
                vf32 next = {0};
                UNROLL
                for (int map = 0; map < VF32_LANES; map++) next[map] = x[map * area + cell];
                best = vi32_select(next > largest, vi32_splat((int32_t)cell), best);
                largest = vf32_select(next > largest, next, largest);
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
    const bool suits_vectors =
        input->type == LANNER_FLOAT32 && area <= INT32_MAX && !settings->column_major;
    for (int64_t i = 0; i < count; i++) {
        placed_window placed;
        const bool has_cells = place_window(&settings->pool.window, input, output, i, &placed);
        int64_t map = call->begin, *indices = (int64_t *)call->outputs[0] + i;
        for (; has_cells && suits_vectors && map + VF32_LANES <= call->end; map += VF32_LANES) {
            const vi32 cells =
                best_cells((const float *)call->inputs[0] + map * area, area, &placed);
            UNROLL
            for (int j = 0; j < VF32_LANES; j++)
                indices[(map + j) * count] = (map + j) * area + cells[j];
        }
        for (; map < call->end; map++) {
            int64_t cell = !has_cells ? -1
                           : input->type == LANNER_FLOAT32
                               ? best_cell(LANNER_FLOAT32, call->inputs[0], map * area, &placed)
                               : best_cell(input->type, call->inputs[0], map * area, &placed);
            if (settings->column_major && cell >= 0) cell = column_major_cell(input, cell);
            indices[map * count] = cell < 0 ? -1 : map * area + cell;
        }
    }
    return LANNER_OK;
}

const operator_record pool_index_operator = {.name = "MaxPoolIndices",
                                             .settings_size = sizeof(pool_index_settings),
                                             .required_inputs = 1,
                                             .shape = pool_index_shape,
                                             .reference = pool_index_reference,
                                             .split = split_maps};
