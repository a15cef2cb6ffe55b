/* Lowers 3 by 3 convolutions to Winograd's F(4x4, 3x3): two transforms around 36 products, which
 * together have a quarter of the multiplications. The transformed tensors are always floats. */
#include "ops/movement.h"
#include "vulkan/sliding.h"

#define POINTS 36
#define FEWEST_CHANNELS 32
/* The least count of workgroups that Vulkan allows, with a thread for each filter. */
#define MOST_FILTERS (65535 * PLAIN_THREADS)
/* Larger jobs are split, which bounds the workspace. */
#define LARGEST_TRANSFORM ((size_t)256 << 20)

static int64_t count_tiles(const sliding_job *job) {
    const int64_t *shape = job->result.shape;
    return shape[0] * divide_up(shape[2], 4) * divide_up(shape[3], 4);
}

/* [points, channels, 1, count], as winograd.comp has it. */
static view points_view(block *home, int64_t channels, int64_t count) {
    return channels_last_view(home, LANNER_FLOAT32, SHAPE(POINTS, channels, 1, count));
}

static size_t points_bytes(int64_t channels, int64_t count) {
    const view points = points_view(NULL, channels, count);
    return view_range(&points).bytes;
}

bool suits_winograd(const lowering *plan, const sliding_job *job) {
    if (!job->packed || job->groups != 1 || uses_matrices(plan, job)) return false;
    for (int i = 0; i < 2; i++)
        if (job->kernel[i] != 3 || job->stride[i] != 1 || job->dilation[i] != 1) return false;
    const int64_t outputs = job->weights.shape[0], inputs = job->weights.shape[1];
    /* With few tiles, a GPU takes longer to read four times the weights than to do the sums. */
    const int64_t tiles = count_tiles(job),
                  fewest = plan->traits->style == TILING_DESKTOP ? 48 : 16;
    return MIN(inputs, outputs) >= FEWEST_CHANNELS && inputs * outputs <= MOST_FILTERS &&
           tiles >= fewest && 2 * view_count(&job->result) >= 16 * tiles * outputs &&
           within_range(plan->traits, points_bytes(outputs, inputs));
}

/* `tiled` is the image whose tiles the threads take. */
static command transform_dispatch(lowering *plan, const sliding_job *job, int mode,
                                  const char *kernel, const view *tiled, int64_t channels) {
    command call = sliding_dispatch(plan, job, SHADER_WINOGRAD, kernel, PLAIN_THREADS);
    set_padded(&call, mode == WINOGRAD_INPUT);
    add_constant(&call, mode);
    const int64_t *shape = tiled->shape, sizes[] = {shape[0], channels, shape[2], shape[3]};
    for (int i = 0; i < 4; i++) call.parameters[RESULT_SIZES_PARAMETER + i] = (int32_t)sizes[i];
    const int64_t tiles = shape[0] * divide_up(shape[2], 4) * divide_up(shape[3], 4);
    call.groups[0] = divide_up(tiles * channels, PLAIN_THREADS);
    return call;
}

/* As a batched product takes them. The device makes them from the packed ones, on the first run. */
static view transformed_weights(lowering *plan, const sliding_job *job) {
    packed_weights *packed = job->packed;
    const int64_t outputs = job->weights.shape[0], inputs = job->weights.shape[1];
    if (!packed->transformed && build_ok(plan->build))
        build_check(plan->build, store_block(plan->owner->device, &plan->owner->weights,
                                             points_bytes(outputs, inputs), &packed->transformed,
                                             plan->build->error));
    sliding_job setup = plain_sliding_job();
    setup.source = transposed(job->weights, (int[]){1, 0, 2, 3});
    setup.result = points_view(packed->transformed, outputs, inputs);
    command call = transform_dispatch(plan, &setup, WINOGRAD_WEIGHTS, "", &setup.source, outputs);
    call.done = &packed->is_transformed;
    if (!add_command(plan, &call)) fail_too_large(plan);
    return transposed(setup.result, (int[]){1, 3, 0, 2});
}

bool try_winograd(lowering *plan, const sliding_job *job) {
    const int64_t tiles = count_tiles(job), outputs = job->result.shape[1],
                  inputs = job->source.shape[1];
    const size_t bytes = points_bytes(MAX(inputs, outputs), tiles);
    if (bytes > LARGEST_TRANSFORM || !within_range(plan->traits, bytes) ||
        !is_reachable(plan, &job->source) || !is_reachable(plan, &job->result) ||
        (job->residual.home && !is_reachable(plan, &job->residual)) ||
        divide_up(tiles * MAX(inputs, outputs), PLAIN_THREADS) > plan->traits->most_groups[0])
        return false;
    sliding_job product = plain_sliding_job(), first = product, last = product;
    product.batched = true;
    product.weights = transformed_weights(plan, job);
    product.source = new_view(plan, LANNER_FLOAT32, SHAPE(POINTS, inputs, 1, tiles), true);
    product.result = new_view(plan, LANNER_FLOAT32, SHAPE(POINTS, outputs, 1, tiles), true);
    first.source = job->source;
    first.result = product.source;
    for (int i = 0; i < 2; i++) first.before[i] = job->before[i];
    last.source = product.result;
    last.result = job->result;
    last.residual = job->residual;
    last.bias = job->bias;
    last.epilogue = job->epilogue;

    command calls[] = {
        transform_dispatch(plan, &first, WINOGRAD_INPUT, "winograd input", &job->result, inputs),
        product_dispatch(plan, &product),
        transform_dispatch(plan, &last, WINOGRAD_OUTPUT, "winograd output", &job->result, outputs)};
    calls[1].step.multiply_adds = (uint64_t)(view_count(&job->result) * inputs * 9);
    for (size_t i = 0; i < COUNT_OF(calls); i++)
        if (!add_command(plan, &calls[i])) fail_too_large(plan);
    return true;
}
