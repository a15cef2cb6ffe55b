/* Convolution whose windows lie largely over padding, as those of wide dilations and tiny maps do.
 * Each tap is a product of its own, over just the pixels for which it falls inside the input. */
#include "cpu/steps/product.h"
#include "ops/movement.h"

/* Each tap adds to the output in memory, which many channels repay. */
#define LEAST_CHANNELS 64
#define MOST_INSIDE 0.72
/* With fewer pixels the weights' way from memory decides, and a tap's lie apart from each other. */
#define FEW_PIXELS 64
#define MOST_INSIDE_OF_FEW 0.2
#define BLOCK_ROWS 192

typedef struct {
    product_plan plan;
    geometry shape;
    int64_t input_pitch;
} tap_convolution;

double share_inside(const node *layer, const geometry *shape) {
    const value *weights = layer->inputs[LAYER_WEIGHTS];
    if (weights->shape[1] < LEAST_CHANNELS ||
        weights->shape[1] != layer->inputs[LAYER_INPUT]->shape[1] || shape->taps == 1 ||
        !has_finite_floats(layer))
        return 1;
    double share = 1;
    for (int axis = 0; axis < 3; axis++) {
        int64_t count = 0;
        for (int64_t tap = 0; tap < shape->kernel[axis]; tap++) {
            const index_range inside =
                indices_inside(tap * shape->dilation[axis] - shape->before[axis],
                               shape->stride[axis], shape->output[axis], shape->input[axis]);
            count += MAX(inside.end - inside.begin, 0);
        }
        share *= (double)count / (double)shape->kernel[axis] / (double)shape->output[axis];
    }
    const bool are_few = layer->outputs[0]->shape[0] * pixel_count(shape->output) < FEW_PIXELS;
    return share <= (are_few ? MOST_INSIDE_OF_FEW : MOST_INSIDE) ? share : 1;
}

/* Lists the rows that have this tap, and where its input is for each. */
static int64_t list_rows(const tap_convolution *self, range rows, int64_t tap, int64_t *starts,
                         int64_t *outputs) {
    const geometry *shape = &self->shape;
    const int64_t *kernel = shape->kernel, place[] = {tap / (kernel[1] * kernel[2]),
                                                      tap / kernel[2] % kernel[1], tap % kernel[2]};
    int64_t count = 0;
    while (rows.begin < rows.end) {
        const line_part line = first_line(shape, rows);
        int64_t cell[3];
        for (int axis = 0; axis < 3; axis++)
            cell[axis] =
                window_origin(shape, axis, line.at[axis]) + place[axis] * shape->dilation[axis];
        const bool exists =
            cell[0] >= 0 && cell[0] < shape->input[0] && cell[1] >= 0 && cell[1] < shape->input[1];
        const index_range inside =
            indices_inside(cell[2], shape->stride[2], line.count, shape->input[2]);
        for (int64_t x = inside.begin; exists && x < inside.end; x++, count++) {
            const int64_t input_line =
                (line.image * shape->input[0] + cell[0]) * shape->input[1] + cell[1];
            starts[count] =
                (input_line * shape->input[2] + cell[2] + x * shape->stride[2]) * self->input_pitch;
            outputs[count] = rows.begin + x;
        }
        rows.begin += line.count;
    }
    return count;
}

/* Adds `steps` of the channels, at one tap, to the set's output in each of the task's panels. */
static void add_tap(const product_plan *plan, const task *work, const row_set *set, int64_t tap,
                    int64_t taps, range steps) {
    const weight_layout *layout = &plan->layout;
    for (int64_t panel = work->columns.begin; panel < work->columns.end; panel++) {
        const range columns = panel_columns(layout, panel);
        const int64_t width = panel_width(layout, columns);
        panel_product part = place_output(plan, work, set, columns.begin);
        place_input(&part, set, 0, steps.begin);
        continue_output(&part);
        part.clip.applies = false;
        part.depth = range_length(steps);
        part.columns = range_length(columns);
        part.weights = (const float *)work->data[STEP_WEIGHTS] +
                       panel_offset(layout, 0, columns.begin) + (steps.begin * taps + tap) * width;
        part.weight_gap = (taps - 1) * width;
        plan->multiply(&part);
    }
}

/* A product of no depth starts the output from the bias and the residual, or else clips it. */
static void pass_over_output(const product_plan *plan, const task *work, range rows, bool starts) {
    const row_set all = {range_length(rows), work->data[STEP_INPUT], .first_output = rows.begin};
    for (int64_t panel = work->columns.begin; panel < work->columns.end; panel++) {
        const range columns = panel_columns(&plan->layout, panel);
        panel_product part = place_output(plan, work, &all, columns.begin);
        place_input(&part, &all, 0, 0);
        part.columns = range_length(columns);
        part.clip.applies &= !starts;
        if (!starts) continue_output(&part);
        plan->multiply(&part);
    }
}

static lanner_status run_taps(const task *work) {
    const tap_convolution *self = work->settings;
    const product_plan *plan = &self->plan;
    const int64_t taps = self->shape.taps, channels = plan->layout.depth / taps;
    int64_t *starts = work->scratch, *outputs = starts + plan->block_rows;
    for (range left = work->rows; left.begin < left.end;) {
        const range rows = {left.begin, block_end(plan, left)};
        pass_over_output(plan, work, rows, true);
        for (int64_t k = 0; k < channels; k += plan->block_depth) {
            for (int64_t tap = 0; tap < taps; tap++) {
                const row_set set = {list_rows(self, rows, tap, starts, outputs),
                                     work->data[STEP_INPUT], .starts = starts, .outputs = outputs};
                if (set.count)
                    add_tap(plan, work, &set, tap, taps,
                            (range){k, MIN(k + plan->block_depth, channels)});
            }
        }
        if (plan->output.clip.applies) pass_over_output(plan, work, rows, false);
        finish_rows(&plan->output, work, rows, columns_of(&plan->layout, work->columns));
        left.begin = rows.end;
    }
    return LANNER_OK;
}

bool tap_steps(lowering *lower, const node *layer, const geometry *shape) {
    const double share = share_inside(layer, shape);
    if (share == 1) return false;
    const value *input = layer->inputs[LAYER_INPUT];
    const axis_order order = order_with_last(input->rank, 1);
    const view matrix = matrix_input(lower, input, order);
    const layer_views views = view_layer(lower, layer, order);
    tap_convolution *self = BUILD_NEW(lower->build, tap_convolution, 1);
    step *added = add_layer_step(lower, "taps", run_taps, self,
                                 read_rows(lower, &matrix, 1, map_geometry(lower, shape)), &views);
    if (!added) return true;
    *self = (tap_convolution){plan_product(lower, &views), *shape, matrix.strides[0]};
    self->plan.block_rows = BLOCK_ROWS;
    added->scratch_bytes = 2 * BLOCK_ROWS * sizeof(int64_t);
    set_product_costs(lower, &self->plan, added);
    added->cell_cost *= share;
    return true;
}
