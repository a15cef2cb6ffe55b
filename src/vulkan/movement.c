/* Lowers the nodes that move elements: to views where that is enough, else to copies and gathers.
 * Sizes come from the values, since a plan for a batch leaves the settings as they were for one. */
#include "ops/movement.h"
#include "ops/checks.h"
#include "ops/elements.h"
#include "vulkan/lowering.h"

void lower_reshape(lowering *plan) {
    const value *output = plan->node->outputs[0];
    const view x = input_view(plan, 0);
    view result = x;
    if (try_reshape(&result, output->rank, output->shape)) {
        set_result(plan, result);
        return;
    }
    /* The copy can usually go straight to the layout that the readers want. */
    const bool wanted = plan->feeds_windows[output->index];
    result = new_view(plan, result_type(plan), output->rank, output->shape, wanted);
    view target = result;
    if (build_ok(plan->build) && try_reshape(&target, x.rank, x.shape)) add_copy(plan, target, x);
    else result = reshaped(plan, x, output->rank, output->shape);
    set_result(plan, result);
}

void lower_expand(lowering *plan) {
    const value *output = plan->node->outputs[0];
    set_result(plan, stretched(input_view(plan, 0), output->rank, output->shape));
}

void lower_transpose(lowering *plan) {
    const transpose_settings *settings = plan->node->settings;
    set_result(plan, transposed(input_view(plan, 0), settings->order));
}

void lower_slice(lowering *plan) {
    const slice_settings *settings = plan->node->settings;
    const value *output = plan->node->outputs[0];
    view x = input_view(plan, 0);
    for (int axis = 0; axis < x.rank; axis++)
        x = sliced_by(x, axis, settings->start[axis], output->shape[axis], settings->step[axis]);
    set_result(plan, x);
}

static bool same_view(const view *a, const view *b) {
    for (int axis = 0; axis < a->rank; axis++)
        if (a->strides[axis] != b->strides[axis]) return false;
    return a->home == b->home && a->offset == b->offset;
}

void lower_concat(lowering *plan) {
    const node *self = plan->node;
    const int axis = ((const axis_settings *)self->settings)->axis;
    const view first = input_view(plan, 0), whole = result_view(plan, is_channels_last(&first));
    int64_t start = 0;
    for (size_t i = 0; i < self->input_count; i++) {
        const view part = i ? input_view(plan, i) : first;
        const view place = sliced(whole, axis, start, part.shape[axis]);
        if (!same_view(&place, &part)) add_copy(plan, place, part);
        start += part.shape[axis];
    }
}

void lower_pad(lowering *plan) {
    const pad_settings *settings = plan->node->settings;
    const view x = input_view(plan, 0);
    view fill = input_at(plan->node, 1) ? input_view(plan, 1) : scalar_view(plan, 0);
    fill.rank = 0;
    view inside = result_view(plan, is_channels_last(&x));
    for (int axis = 0; axis < x.rank; axis++) {
        const int64_t before = settings->before[axis], end = before + x.shape[axis];
        add_copy(plan, sliced(inside, axis, 0, before), fill);
        add_copy(plan, sliced(inside, axis, end, inside.shape[axis] - end), fill);
        inside = sliced(inside, axis, before, x.shape[axis]);
    }
    add_copy(plan, inside, x);
}

lanner_status check_indices(const node *gather, const void *const *inputs, lanner_error *error) {
    const value *list = gather->inputs[1];
    const int64_t size = gather->inputs[0]->shape[((const axis_settings *)gather->settings)->axis];
    for (size_t i = 0; i < list->count; i++) {
        const int64_t index = read_integer(list->type, inputs[1], i);
        if (index < -size || index >= size) return refuse_index(gather, index, -size, size, error);
    }
    return LANNER_OK;
}

/* Spreads [count, taps] over the output's shape, with `count` along the axis. */
static void add_table(strided_job *job, view table, int axis) {
    const int slot = job->count++;
    view *x = &job->views[slot];
    view first = table;
    first.rank = 0;
    *x = stretched(first, job->views[0].rank, job->views[0].shape);
    x->strides[axis] = table.strides[0];
    job->hidden_size[slot] = table.shape[1];
    job->hidden_stride[slot] = table.strides[1];
}

/* The indices, and the weights if there are any, are [count, taps]. */
static void add_gather(lowering *plan, view indices, view weights) {
    const value *output = plan->node->outputs[0];
    int axis = ((const axis_settings *)plan->node->settings)->axis;
    view x = made_reachable(plan, input_view(plan, 0)), result;
    if (x.rank == output->rank && x.rank <= 4) {
        result = result_view(plan, is_channels_last(&x));
    } else {
        const int64_t outer = shape_product(x.shape, 0, axis);
        const int64_t inner = shape_product(x.shape, axis + 1, x.rank);
        result =
            set_result(plan, new_view(plan, result_type(plan), output->rank, output->shape, false));
        result = reshaped(plan, result, SHAPE(outer, indices.shape[0], inner));
        x = reshaped(plan, x, SHAPE(outer, x.shape[axis], inner));
        axis = 1;
    }
    strided_job job = new_strided_job(SHADER_GATHER, "gather", PLAIN_THREADS);
    add_constant(&job.call, indices.type == LANNER_INT64 ? 2 : 1);
    add_parameter(&job.call, job.hidden_size[1] = x.shape[axis]);
    add_parameter(&job.call, job.hidden_stride[1] = x.strides[axis]);
    add_parameter(&job.call, indices.shape[1]);
    job.single_cells = true;
    job.views[job.count++] = result;
    job.views[job.count++] = stretched(sliced(x, axis, 0, 1), result.rank, result.shape);
    add_table(&job, indices, axis);
    if (weights.home) add_table(&job, weights, axis);
    add_strided(plan, job);
}

void lower_resample(lowering *plan) {
    const view indices = input_view(plan, 1);
    add_gather(plan, indices, input_view(plan, 2));
}

void lower_gather(lowering *plan) {
    const value *indices = plan->node->inputs[1];
    add_gather(plan, reshaped(plan, input_view(plan, 1), SHAPE((int64_t)indices->count, 1)),
               (view){0});
    if (!is_constant(indices)) add_check(plan, check_indices, 1 << 1);
}
