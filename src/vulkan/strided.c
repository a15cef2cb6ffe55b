/* Dispatches shaders over strided operands: with as few axes as possible, and in pieces that the
 * device allows. */
#include "vulkan/lowering.h"

#include <stdlib.h>

strided_job new_strided_job(shader_name shader, const char *kernel, int threads) {
    strided_job job = {new_dispatch(shader, kernel, threads)};
    job.call.pipeline.key.constant_count = 4;
    return job;
}

static void reorder_axes(strided_job *job, axis_order order) {
    for (int i = 0; i < job->count; i++) job->views[i] = permuted(&job->views[i], order);
}

/* Puts the axes, but for a row, as they lie in memory, so that neighbouring threads touch
 * neighbouring cells, and merges those that it can. */
static void simplify(strided_job *job) {
    const bool has_rows = job->rows_in_group != 0;
    view guide = job->views[has_rows];
    guide.rank -= has_rows;
    reorder_axes(job, order_of(&guide));
    const int rank = merge_axes(job->views, (size_t)job->count, 0, guide.rank);
    if (has_rows) return;
    /* A thread takes four cells of the last axis, so that one should have as many. */
    const int64_t *shape = job->views[0].shape;
    if (rank > 1 && shape[rank - 1] < 4 && shape[rank - 2] >= 16)
        reorder_axes(job, order_with_last(rank, rank - 2));
    if (rank && !(job->single_cells && job->views[2].strides[rank - 1])) return;
    for (view *x = job->views; x < job->views + job->count; x++) {
        x->shape[rank] = 1;
        x->strides[x->rank++] = 0;
    }
}

static view with_hidden_axis(const strided_job *job, int slot) {
    view x = job->views[slot];
    if (!job->hidden_size[slot]) return x;
    x.shape[x.rank] = job->hidden_size[slot];
    x.strides[x.rank++] = job->hidden_stride[slot];
    return x;
}

static bool try_dispatch(lowering *plan, const strided_job *job) {
    const view *output = &job->views[0];
    const int last = output->rank - 1;
    command call = job->call;
    call.parameter_count = 0;
    call.pipeline.key.constants[2] = (uint32_t)output->rank;
    call.pipeline.key.constants[3] = (uint32_t)job->count;
    for (int axis = 0; axis <= last; axis++) add_parameter(&call, output->shape[axis]);
    for (int slot = 0; slot < job->count; slot++) {
        const view x = with_hidden_axis(job, slot);
        add_parameter(&call, bind_view(plan, &call, slot, &x, job->rows_in_group ? -1 : last));
        for (int axis = 0; axis <= last; axis++) add_parameter(&call, x.strides[axis]);
    }
    for (int i = 0; i < job->call.parameter_count; i++)
        call.parameters[call.parameter_count++] = job->call.parameters[i];
    const int64_t rows = shape_product(output->shape, 0, last);
    call.groups[0] = job->rows_in_group ? divide_up(rows, job->rows_in_group)
                                        : divide_up(rows * divide_up(output->shape[last], 4),
                                                    call.pipeline.key.constants[0]);
    return add_command(plan, &call);
}

/* The axis that spreads widest in an operand that is out of reach, else the outermost; or -1. */
static int axis_to_split(const lowering *plan, const strided_job *job) {
    const view *widest = &job->views[0];
    for (int slot = 0; slot < job->count; slot++) {
        const view x = with_hidden_axis(job, slot);
        if (!is_reachable(plan, &x)) widest = &job->views[slot];
    }
    int best = -1;
    int64_t best_spread = 0;
    for (int axis = 0; axis < widest->rank - (job->rows_in_group != 0); axis++) {
        const int64_t spread = (widest->shape[axis] - 1) * llabs(widest->strides[axis]);
        if (spread > best_spread) best = axis, best_spread = spread;
    }
    return best;
}

static void add_pieces(lowering *plan, const strided_job *job) {
    if (try_dispatch(plan, job)) return;
    const int axis = axis_to_split(plan, job);
    if (axis < 0) {
        fail_too_large(plan);
        return;
    }
    const int64_t size = job->views[0].shape[axis], half = size > 8 ? size / 8 * 4 : size / 2;
    for (int second = 0; second < 2; second++) {
        strided_job piece = *job;
        for (int slot = 0; slot < job->count; slot++)
            piece.views[slot] =
                sliced(job->views[slot], axis, second * half, second ? size - half : half);
        add_pieces(plan, &piece);
    }
}

bool add_strided(lowering *plan, strided_job job) {
    if (!build_ok(plan->build) || !view_count(&job.views[0])) return true;
    simplify(&job);
    const int rank = job.views[0].rank;
    if (rank + job.count * (rank + 1) + job.call.parameter_count > MAX_PARAMETERS) return false;
    add_pieces(plan, &job);
    return true;
}
