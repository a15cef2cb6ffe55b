/* Resampling, and gathering by constant indices, along one axis. Both blend whole rows. */
#include "cpu/kernels/reduce.h"
#include "cpu/steps/steps.h"
#include "ops/elements.h"
#include "ops/movement.h"

typedef struct {
    blend_table table;
    /* The rows are [outer, along the axis, inner]. */
    int64_t input_size, output_size, inner;
    int64_t input_pitch, output_pitch, columns;
    blend_kernel *blend;
} resample_step;

static lanner_status run_resample(const task *work) {
    const resample_step *self = work->settings;
    for (int64_t row = work->rows.begin, count; row < work->rows.end; row += count) {
        const int64_t line = row / self->inner, at = line % self->output_size,
                      within = row % self->inner;
        const bool moves_along = self->inner == 1;
        count =
            MIN(work->rows.end - row, moves_along ? self->output_size - at : self->inner - within);
        blend_table table = self->table;
        table.indices += at * table.taps;
        if (table.weights) table.weights += at * table.taps;
        const int64_t first = line / self->output_size * self->input_size * self->inner + within;
        row_block block = {(float *)work->data[1] + row * self->output_pitch,
                           (const float *)work->data[0] + first * self->input_pitch,
                           self->output_pitch,
                           moves_along ? 0 : self->input_pitch,
                           count,
                           self->columns};
        if (!moves_along && self->input_pitch == self->columns &&
            self->output_pitch == self->columns) {
            block.columns *= block.rows;
            block.rows = 1;
        }
        self->blend(&block, &table);
    }
    return LANNER_OK;
}

/* The narrowest band about the diagonal that holds every index. */
static row_map map_indices(const resample_step *self) {
    row_map map = {self->input_size, self->inner,       self->output_size, self->inner,
                   self->input_size, self->output_size, INT64_MAX,         INT64_MIN};
    for (int64_t i = 0; i < self->output_size * self->table.taps; i++) {
        const int64_t shift =
            self->table.indices[i] * map.divisor - i / self->table.taps * map.scale;
        map.low = MIN(map.low, shift);
        map.high = MAX(map.high, shift);
    }
    return map;
}

/* The axis to make the columns when `axis` cannot be: the channels, unless they are few. */
static int other_axis(const lowering *lower, const value *tensor, int axis) {
    int best = axis == 1 ? 0 : 1;
    for (int i = 0; i < tensor->rank; i++)
        if (i != axis && tensor->shape[best] < lower->target->lanes / 2 &&
            tensor->shape[i] > tensor->shape[best])
            best = i;
    return best;
}

static bool add_resample_step(lowering *lower, const node *self, blend_table table) {
    const value *tensor = self->inputs[0];
    const int axis = ((const axis_settings *)self->settings)->axis, rank = tensor->rank;
    const view found = view_of(lower, tensor);
    axis_order order = order_of(&found);
    if (order.axes[rank - 1] == axis)
        order = order_with_last(rank, other_axis(lower, tensor, axis));
    const view input = matrix_input(lower, tensor, order),
               output = matrix_output(lower, self->outputs[0], order, true);
    resample_step *settings = BUILD_NEW(lower->build, resample_step, 1);
    step *added = add_step(lower, "resample", run_resample, settings, output.shape[0], 2);
    if (!added) return true;
    int64_t inner = 1;
    for (int i = rank - 2; order.axes[i] != axis; i--) inner *= tensor->shape[order.axes[i]];
    table.tap_pitch = inner * input.strides[0];
    table.table_step = inner == 1 ? table.taps : 0;
    *settings = (resample_step){table,
                                tensor->shape[axis],
                                self->outputs[0]->shape[axis],
                                inner,
                                input.strides[0],
                                output.strides[0],
                                input.shape[1],
                                PICK(blend_rows, lower->target->isa)};
    added->operands[0] = read_rows(lower, &input, 1, keep_map(lower, map_indices(settings)));
    added->operands[1] = write_rows(lower, &output, 1);
    added->cell_cost = vector_cost(lower, input.shape[1], 2 + (double)table.taps);
    return true;
}

/* The indices as int32, counted from the start; NULL if one is outside the axis. */
static const int32_t *checked_indices(lowering *lower, const node *self) {
    const value *given = self->inputs[1];
    const int64_t size = self->inputs[0]->shape[((const axis_settings *)self->settings)->axis];
    if (!given->data || size > INT32_MAX || given->count > INT32_MAX) return NULL;
    int32_t *indices = BUILD_NEW(lower->build, int32_t, given->count);
    for (size_t i = 0; indices && i < given->count; i++) {
        const int64_t index = read_integer(given->type, given->data, i);
        if (index < -size || index >= size) return NULL;
        indices[i] = (int32_t)(index < 0 ? index + size : index);
    }
    return indices;
}

bool resample_steps(lowering *lower, const node *self) {
    const value *input = self->inputs[0], *weights = self->inputs[2];
    if (input->type != LANNER_FLOAT32 || input->rank < 2 || !weights->data || !weights->count)
        return false;
    const int32_t *indices = checked_indices(lower, self);
    return indices &&
           add_resample_step(lower, self, (blend_table){indices, weights->data, weights->shape[1]});
}

bool gather_steps(lowering *lower, const node *self) {
    const value *input = self->inputs[0], *output = self->outputs[0];
    const int32_t *indices = checked_indices(lower, self);
    if (!indices) return false;
    if (self->inputs[1]->count == 1) {
        const view whole = view_of(lower, input);
        const view part =
            narrowed(&whole, ((const axis_settings *)self->settings)->axis, indices[0], 1);
        set_view(lower, output, with_shape(part, output->rank, output->shape));
        return true;
    }
    return input->type == LANNER_FLOAT32 && input->rank >= 2 && self->inputs[1]->rank == 1 &&
           add_resample_step(lower, self, (blend_table){indices, NULL, 1});
}
