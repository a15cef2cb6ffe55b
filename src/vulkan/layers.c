/* Lowers the nodes that slide a window: convolution, its transpose, pooling and local response. */
#include "ops/movement.h"
#include "ops/reduce.h"
#include "vulkan/sliding.h"

/* A line becomes an image of height 1. */
static view as_image(view x) {
    if (x.home && x.rank == 3) try_reshape(&x, SHAPE(x.shape[0], x.shape[1], 1, x.shape[2]));
    return x;
}

/* An image of a few planes, as most networks are given, is read as it lies. */
static view source_image(lowering *plan) {
    view x = input_view(plan, 0);
    const bool planes_will_do = x.shape[1] <= 4 && is_reachable(plan, &x);
    if (x.shape[1] > 1 && !is_channels_last(&x) && !planes_will_do) {
        x = copied(plan, x, true);
        if (!is_constant(plan->node->inputs[0])) plan->views[plan->node->inputs[0]->index] = x;
    }
    return as_image(x);
}

static sliding_job window_job(lowering *plan, const window *frame) {
    sliding_job job = plain_sliding_job();
    job.source = source_image(plan);
    job.result = as_image(result_view(plan, true));
    for (int axis = 0; axis < frame->rank; axis++) {
        const int i = axis + 2 - frame->rank;
        job.kernel[i] = frame->kernel[axis];
        job.stride[i] = frame->stride[axis];
        job.dilation[i] = frame->dilation[axis];
        job.before[i] = frame->before[axis];
        job.after[i] = frame->after[axis];
    }
    return job;
}

void lower_pool(lowering *plan) {
    const pool_settings *settings = plan->node->settings;
    sliding_job job = window_job(plan, &settings->window);
    job.window_mode = settings->is_max           ? WINDOW_MAX
                      : settings->counts_padding ? WINDOW_PADDED_AVERAGE
                                                 : WINDOW_AVERAGE;
    add_sliding(plan, &job);
}

/* The outputs of a transposed convolution that lie a stride apart meet the same taps, so they make
 * an ordinary convolution. This gives that one for the outputs from `phase` on, along one axis. */
static sliding_job phase_of(sliding_job job, int i, int64_t phase) {
    const int64_t stride = job.stride[i], dilation = job.dilation[i],
                  origin = phase + job.before[i];
    const int64_t count = divide_up(job.result.shape[i + 2] - phase, stride);
    job.result = sliced_by(job.result, i + 2, phase, count, stride);
    if (job.residual.home) job.residual = sliced_by(job.residual, i + 2, phase, count, stride);
    int64_t taps = 0, last = 0, step = 0;
    for (int64_t tap = 0; tap < job.kernel[i]; tap++) {
        if ((origin - tap * dilation) % stride) continue;
        step = taps++ ? tap - last : 0;
        last = tap;
    }
    if (!taps) job.source = sliced(job.source, i + 2, 0, 0);
    job.kernel[i] = MAX(taps, 1);
    job.weights = sliced_by(job.weights, i + 2, last, job.kernel[i], -step);
    job.before[i] = taps ? (last * dilation - origin) / stride : 0;
    job.dilation[i] = MAX(step * dilation / stride, 1);
    job.stride[i] = 1;
    job.packed = NULL;
    return job;
}

static void add_phases(lowering *plan, const sliding_job *job) {
    for (int64_t y = 0; y < MIN(job->stride[0], job->result.shape[2]); y++)
        for (int64_t x = 0; x < MIN(job->stride[1], job->result.shape[3]); x++) {
            const sliding_job phase = phase_of(phase_of(*job, 0, y), 1, x);
            add_sliding(plan, &phase);
        }
}

void add_layer(lowering *plan, sliding_job job) {
    const node *self = plan->node;
    packed_weights *packed = self->prepared;
    const size_t part_count = packed ? packed->part_count : 1;
    job.epilogue = *(const epilogue *)self->settings;
    job.bias =
        made_dense(plan, reshaped(plan, input_view(plan, LAYER_BIAS), 1, &job.result.shape[1]));
    int64_t first = 0;
    for (size_t i = 0; i < part_count; i++) {
        sliding_job part = job;
        if (packed) part.weights = packed->parts[i];
        if (part_count == 1) part.packed = packed;
        else part = with_outputs(part, first, part.weights.shape[0]);
        first += part.weights.shape[0];
        if (self->op == &deconvolution_operator) add_phases(plan, &part);
        else add_sliding(plan, &part);
    }
}

/* Packs weights that were not constant when the model loaded, on every run. */
static view computed_weights(lowering *plan, int64_t groups) {
    view given = as_image(input_view(plan, LAYER_WEIGHTS));
    const int64_t *shape = given.shape;
    given = reshaped(plan, given, SHAPE(groups, shape[0] / groups, shape[1], shape[2], shape[3]));
    if (plan->node->op == &deconvolution_operator)
        given = transposed(given, (int[]){0, 2, 1, 3, 4});
    const view stored =
        new_view(plan, given.type, SHAPE(shape[3], shape[4], shape[2], groups, shape[1]), false);
    const view packed = transposed(stored, (int[]){3, 4, 2, 0, 1});
    const view scale =
        reshaped(plan, input_view(plan, LAYER_SCALE), SHAPE(groups, shape[1], 1, 1, 1));
    if (scale.home) add_binary(plan, BINARY_MULTIPLY, packed, given, scale);
    else add_copy(plan, packed, given);
    return reshaped(plan, packed, SHAPE(groups * shape[1], shape[2], shape[3], shape[4]));
}

void lower_convolution(lowering *plan) {
    const convolution_settings *settings = plan->node->settings;
    sliding_job job = window_job(plan, &settings->window);
    job.groups = settings->groups;
    job.residual = as_image(input_view(plan, LAYER_RESIDUAL));
    if (!plan->node->prepared) job.weights = computed_weights(plan, job.groups);
    add_layer(plan, job);
}

/* The mean of the neighbours' squares is a pooling along the channels. */
void lower_local_response(lowering *plan) {
    const local_response_settings *settings = plan->node->settings;
    const view x = input_view(plan, 0);
    const int64_t shape[] = {x.shape[0], x.shape[1], 1, shape_product(x.shape, 2, x.rank)};
    const view squares = new_view(plan, LANNER_FLOAT32, 4, shape, true);
    const view means = new_view(plan, LANNER_FLOAT32, 4, shape, true);
    add_binary(plan, BINARY_MULTIPLY, reshaped(plan, squares, x.rank, x.shape), x, x);

    sliding_job job = plain_sliding_job();
    job.source = transposed(squares, (int[]){0, 2, 3, 1});
    job.result = transposed(means, (int[]){0, 2, 3, 1});
    job.kernel[1] = settings->size;
    job.before[1] = (settings->size - 1) / 2;
    job.after[1] = settings->size / 2;
    job.window_mode = WINDOW_PADDED_AVERAGE;
    add_sliding(plan, &job);

    static const formula_settings quotient = {4,
                                              {{true, 1, 2, BINARY_MULTIPLY},
                                               {true, 5, 3, BINARY_ADD},
                                               {true, 6, 4, BINARY_POWER},
                                               {true, 0, 7, BINARY_DIVIDE}}};
    const view inputs[] = {x, reshaped(plan, means, x.rank, x.shape),
                           scalar_view(plan, settings->alpha), scalar_view(plan, settings->bias),
                           scalar_view(plan, settings->beta)};
    add_formula(plan, result_view(plan, true), inputs, COUNT_OF(inputs), &quotient);
}
