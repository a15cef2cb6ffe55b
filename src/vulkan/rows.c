/* Lowers reductions, softmax and normalisation to the rows shader. */
#include "base/half.h"
#include "ops/reduce.h"
#include "vulkan/lowering.h"

#include <string.h>

/* Axes that the parameters have room for, besides the row. */
#define MOST_OUTER_AXES 4
#define MOST_CELLS_IN_LANE 16384
#define ADJACENT_ROWS 16
#define FEWEST_CELLS_IN_PIECE 256

/* How many threads should share a row. */
static int count_lanes(const device_traits *traits, int64_t rows, int64_t length, bool across) {
    const bool software = traits->style == TILING_SOFTWARE;
    const int most = across ? traits->threads / ADJACENT_ROWS : traits->threads;
    const int64_t wanted = software ? 8 : traits->filling_threads;
    int lanes = 1;
    while (lanes < most && 4 * lanes <= length &&
           (rows * lanes < wanted || (!across && !software && lanes < 32)))
        lanes *= 2;
    while (length > (int64_t)lanes * MOST_CELLS_IN_LANE) lanes *= 2;
    return lanes;
}

/* The operands are the output, x, and perhaps a scale and a bias; all but x are broadcast.
 * `number` is a normalisation's epsilon, or the highest bias that hides a score from a softmax. */
static void add_rows(lowering *plan, int mode, bool clears_nan, float number, const view *views,
                     int count) {
    const view *x = &views[1];
    const int64_t length = x->shape[x->rank - 1], rows = shape_product(x->shape, 0, x->rank - 1);
    const bool across = x->strides[x->rank - 1] != 1;
    const int lanes = count_lanes(plan->traits, rows, length, across);
    const int threads = MAX(across && lanes > 1 ? plan->traits->threads : PLAIN_THREADS, lanes);
    const char *kernel = mode >= ROWS_NORMALIZE ? "normalize"
                         : mode >= ROWS_SOFTMAX ? "softmax"
                                                : "reduce";
    strided_job job = new_strided_job(SHADER_ROWS, kernel, threads);
    add_constant(&job.call, mode);
    add_constant(&job.call, lanes);
    add_constant(&job.call, across);
    add_constant(&job.call, clears_nan);
    job.call.parameters[job.call.parameter_count++] = (int32_t)float_bits(number);
    job.rows_in_group = threads / lanes;
    for (; job.count < count; job.count++)
        job.views[job.count] = stretched(views[job.count], x->rank, x->shape);
    add_strided(plan, job);
}

void add_masked_softmax(lowering *plan, const attention_settings *settings, view output, view x,
                        view mask) {
    add_rows(plan, ROWS_SOFTMAX, settings->clears_nan, highest_hiding_mask(settings),
             (view[]){output, x, scalar_view(plan, settings->scale), mask}, 4);
}

/* How to see a tensor as rows: its axes with the chosen ones last, and those merged into one. */
typedef struct {
    int order[MAX_RANK], rank;
    int64_t shape[MAX_RANK + 1];
} row_form;

static row_form form_rows(const value *tensor, unsigned axes) {
    row_form form = {0};
    int placed = 0;
    int64_t length = 1;
    for (int axis = 0; axis < tensor->rank; axis++) {
        if (axes >> axis & 1) continue;
        form.order[placed++] = axis;
        if (form.rank < MOST_OUTER_AXES) form.shape[form.rank++] = tensor->shape[axis];
        else form.shape[form.rank - 1] *= tensor->shape[axis];
    }
    for (int axis = 0; axis < tensor->rank; axis++) {
        if (!(axes >> axis & 1)) continue;
        form.order[placed++] = axis;
        length *= tensor->shape[axis];
    }
    form.shape[form.rank++] = length;
    return form;
}

static bool has_reachable_rows(const lowering *plan, view rows) {
    for (int axis = 0; axis < rows.rank - 1; axis++) rows = sliced(rows, axis, 0, 1);
    return view_range(&rows).bytes + BLOCK_ALIGNMENT <= plan->traits->buffer_range;
}

static view input_rows(lowering *plan, const row_form *form) {
    const view rows =
        reshaped(plan, transposed(input_view(plan, 0), form->order), form->rank, form->shape);
    return has_reachable_rows(plan, rows) ? rows : made_dense(plan, rows);
}

/* Gives the output a view, in the layout of the input if its rows allow, and returns the rows. */
static view output_rows(lowering *plan, const row_form *form) {
    const value *output = plan->node->outputs[0];
    const view x = input_view(plan, 0);
    view result =
        new_view(plan, result_type(plan), output->rank, output->shape, is_channels_last(&x));
    view rows = transposed(set_result(plan, result), form->order);
    if (!build_ok(plan->build) ||
        (try_reshape(&rows, form->rank, form->shape) && has_reachable_rows(plan, rows)))
        return rows;
    int back[MAX_RANK];
    for (int axis = 0; axis < output->rank; axis++) back[form->order[axis]] = axis;
    result =
        new_view(plan, result.type, output->rank, transposed(result, form->order).shape, false);
    set_result(plan, transposed(result, back));
    return reshaped(plan, result, form->rank, form->shape);
}

/* A few long rows would leave a GPU idle, so equal pieces of them are reduced first. */
static view reduce_pieces(lowering *plan, int mode, view x) {
    const device_traits *traits = plan->traits;
    const int64_t length = x.shape[x.rank - 1], rows = view_count(&x) / length;
    int64_t pieces =
        MIN(length / FEWEST_CELLS_IN_PIECE, traits->filling_threads / (ADJACENT_ROWS * rows));
    while (pieces > 1 && length % pieces) pieces--;
    if (pieces < 4 || x.rank > MOST_OUTER_AXES || traits->style == TILING_SOFTWARE) return x;
    view cut = x;
    cut.shape[x.rank - 1] = pieces;
    const view partial = new_view(plan, LANNER_FLOAT32, x.rank, cut.shape, false);
    cut.shape[x.rank] = 1;
    const view ends = reshaped(plan, partial, x.rank + 1, cut.shape);
    cut.shape[x.rank] = length / pieces;
    add_rows(plan, mode, false, 0, (view[]){ends, reshaped(plan, x, x.rank + 1, cut.shape)}, 2);
    return partial;
}

void lower_reduce(lowering *plan) {
    static const int modes[] = {[REDUCE_SUM] = ROWS_SUM,
                                [REDUCE_MEAN] = ROWS_MEAN,
                                [REDUCE_MAX] = ROWS_MAX,
                                [REDUCE_MIN] = ROWS_MIN,
                                [REDUCE_PRODUCT] = ROWS_PRODUCT};
    const reduce_settings *settings = plan->node->settings;
    const value *output = plan->node->outputs[0];
    row_form form = form_rows(plan->node->inputs[0], settings->axes);
    const view x = reduce_pieces(plan, modes[settings->function], input_rows(plan, &form));
    /* Sums are few, and soon pass the range of halves. */
    const view result =
        set_result(plan, new_view(plan, LANNER_FLOAT32, output->rank, output->shape, false));
    form.shape[form.rank - 1] = 1;
    add_rows(plan, modes[settings->function], false, 0,
             (view[]){reshaped(plan, result, form.rank, form.shape), x}, 2);
}

void lower_softmax(lowering *plan) {
    const softmax_settings *settings = plan->node->settings;
    const row_form form = form_rows(plan->node->inputs[0], 1u << settings->axis);
    const view x = input_rows(plan, &form);
    add_rows(plan, settings->logarithm ? ROWS_LOG_SOFTMAX : ROWS_SOFTMAX, false, 0,
             (view[]){output_rows(plan, &form), x}, 2);
}

void lower_normalize(lowering *plan) {
    const normalize_settings *settings = plan->node->settings;
    const row_form form = form_rows(plan->node->inputs[0], ~0u << settings->first_axis);
    view views[4] = {[1] = input_rows(plan, &form)};
    views[0] = output_rows(plan, &form);
    for (int i = 1; i <= 2; i++)
        views[i + 1] = plan->node->inputs[i] ? reshaped(plan, input_view(plan, (size_t)i), 1,
                                                        &form.shape[form.rank - 1])
                                             : scalar_view(plan, i == 1);
    add_rows(plan, settings->uncentred ? ROWS_NORMALIZE_UNCENTRED : ROWS_NORMALIZE, false,
             settings->epsilon, views, 4);
}
