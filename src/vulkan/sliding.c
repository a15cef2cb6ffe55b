/* Dispatches sliding jobs, in pieces that the device allows. */
#include "vulkan/sliding.h"

#define PADDED_CONSTANT 8
#define LONGEST_SPAN 16

static bool reaches_outside(const sliding_job *job) {
    for (int i = 0; i < 2; i++) {
        const int64_t last = (job->result.shape[i + 2] - 1) * job->stride[i] - job->before[i] +
                             (job->kernel[i] - 1) * job->dilation[i];
        if (job->before[i] > 0 || last >= job->source.shape[i + 2]) return true;
    }
    return false;
}

void set_padded(command *call, bool padded) {
    call->pipeline.key.constants[PADDED_CONSTANT] = padded;
}

static void add_operand(lowering *plan, command *call, int slot, const view *x, int axis) {
    add_parameter(call, bind_view(plan, call, slot, x, axis));
    for (int i = 0; i < 4; i++) add_parameter(call, x->strides[i]);
}

command sliding_dispatch(lowering *plan, const sliding_job *job, shader_name shader,
                         const char *kernel, int threads) {
    command call = new_dispatch(shader, kernel, threads);
    const int64_t *pairs[] = {job->kernel, job->stride, job->dilation};
    for (int i = 0; i < 6; i++) add_constant(&call, pairs[i / 2][i % 2]);
    add_constant(&call, reaches_outside(job));
    add_constant(&call, job->bias.home != NULL);
    add_constant(&call, !job->residual.home           ? RESIDUAL_NONE
                        : job->epilogue.residual_last ? RESIDUAL_LAST
                                                      : RESIDUAL_FIRST);
    add_constant(&call, unary_code(job->epilogue.activation.function));
    add_float_constant(&call, job->epilogue.activation.alpha);
    add_float_constant(&call, job->epilogue.activation.beta);

    const int64_t groups = shader == SHADER_WINDOW ? 1 : job->groups;
    const int64_t channels = job->source.shape[1] / groups, columns = job->result.shape[1] / groups;
    const bool quads = shader != SHADER_WINOGRAD;
    const bool aligned_in = quads && (groups == 1 || channels % 4 == 0);
    const bool aligned_out = quads && (groups == 1 || columns % 4 == 0);
    add_operand(plan, &call, 0, &job->result, aligned_out ? 1 : -1);
    add_operand(plan, &call, 1, &job->source, aligned_in ? 1 : -1);
    add_operand(plan, &call, 2, &job->residual, aligned_out ? 1 : -1);
    add_operand(plan, &call, 3, &job->weights, aligned_out ? 0 : -1);
    add_parameter(&call, bind_view(plan, &call, 4, &job->bias, aligned_out ? 0 : -1));
    const int64_t *in = job->source.shape, *out = job->result.shape;
    const int64_t sizes[] = {channels,       in[2],         in[3],        out[0],
                             columns,        out[2],        out[3],       job->before[0],
                             job->before[1], job->after[0], job->after[1]};
    for (size_t i = 0; i < COUNT_OF(sizes); i++) add_parameter(&call, sizes[i]);
    if (job->weights.home)
        call.step.multiply_adds = (uint64_t)(view_count(&job->result) * job->weights.shape[1]) *
                                  (uint64_t)(job->kernel[0] * job->kernel[1]);
    return call;
}

static command window_dispatch(lowering *plan, const sliding_job *job) {
    const int64_t *shape = job->result.shape, lines = shape[0] * divide_up(shape[1], 4) * shape[2];
    const int64_t extent = (job->kernel[1] - 1) * job->dilation[1] + 1;
    const bool software = plan->traits->style == TILING_SOFTWARE;
    int64_t pixels = 4;
    while (pixels > 1 &&
           (pixels > shape[3] || (pixels - 1) * job->stride[1] + extent > LONGEST_SPAN ||
            job->stride[1] >= extent ||
            (!software && lines * shape[3] < pixels * plan->traits->filling_threads)))
        pixels /= 2;
    command call = sliding_dispatch(plan, job, SHADER_WINDOW,
                                    job->weights.home ? "depthwise" : "pool", PLAIN_THREADS);
    set_padded(&call, reaches_outside(job) || shape[3] % pixels);
    add_constant(&call, job->window_mode);
    add_constant(&call, pixels);
    add_constant(&call, extent > LONGEST_SPAN ? 1 : job->kernel[1]);
    call.groups[0] = divide_up(lines * divide_up(shape[3], pixels), PLAIN_THREADS);
    return call;
}

static bool try_sliding(lowering *plan, const sliding_job *job) {
    if (suits_winograd(plan, job)) return try_winograd(plan, job);
    const bool depthwise = job->groups > 1 && job->groups == job->source.shape[1] &&
                           job->groups == job->result.shape[1];
    const command call =
        depthwise || !job->weights.home ? window_dispatch(plan, job) : product_dispatch(plan, job);
    return add_command(plan, &call);
}

/* The job for some of the items, lines or pixels of the result. */
static sliding_job piece_of(sliding_job job, int axis, int64_t start, int64_t count) {
    job.result = sliced(job.result, axis, start, count);
    if (job.residual.home) job.residual = sliced(job.residual, axis, start, count);
    if (job.batched && axis < 3) job.weights = sliced(job.weights, axis ? 3 : 2, start, count);
    if (axis == 0) {
        job.source = sliced(job.source, 0, start, count);
        return job;
    }
    const int i = axis - 2;
    const int64_t size = job.source.shape[axis], first = start * job.stride[i] - job.before[i];
    const int64_t end =
        first + (count - 1) * job.stride[i] + (job.kernel[i] - 1) * job.dilation[i] + 1;
    const int64_t low = clamp(first, 0, size), high = clamp(end, low, size);
    job.source = sliced(job.source, axis, low, high - low);
    job.before[i] = low - first;
    job.after[i] += size - high;
    return job;
}

sliding_job with_outputs(sliding_job job, int64_t start, int64_t count) {
    job.result = sliced(job.result, 1, start, count);
    if (job.residual.home) job.residual = sliced(job.residual, 1, start, count);
    if (job.bias.home) job.bias = sliced(job.bias, 0, start, count);
    return job;
}

static sliding_job groups_of(sliding_job job, int64_t start, int64_t count) {
    const int64_t inputs = job.source.shape[1] / job.groups,
                  outputs = job.result.shape[1] / job.groups;
    job = with_outputs(job, start * outputs, count * outputs);
    job.weights = sliced(job.weights, 0, start * outputs, count * outputs);
    job.source = sliced(job.source, 1, start * inputs, count * inputs);
    job.groups = count;
    job.packed = NULL;
    return job;
}

void add_sliding(lowering *plan, const sliding_job *job) {
    if (!build_ok(plan->build) || !view_count(&job->result) || try_sliding(plan, job)) return;
    const int64_t *shape = job->result.shape;
    const int axis = job->groups > plan->traits->most_groups[2] ? 1
                     : shape[0] > 1                             ? 0
                     : shape[2] > 1                             ? 2
                                                                : 3;
    const int64_t size = axis == 1 ? job->groups : shape[axis];
    if (size == 1) {
        fail_too_large(plan);
        return;
    }
    for (int second = 0; second < 2; second++) {
        const int64_t start = second * (size / 2), count = second ? size - start : size / 2;
        const sliding_job piece =
            axis == 1 ? groups_of(*job, start, count) : piece_of(*job, axis, start, count);
        add_sliding(plan, &piece);
    }
}
