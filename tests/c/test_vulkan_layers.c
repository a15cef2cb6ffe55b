/* The GPU's convolutions, products and pools, with every kind of tile, and past its limits. */
#include "vulkan_support.h"

#ifdef LANNER_HAS_VULKAN
#include "ops/attention.h"
#include "ops/layer.h"
#include "ops/reduce.h"

/* What the next recipe should be like. A size of 0 is picked at random. */
static struct wishes {
    const operator_record *op;
    int64_t items, inputs, outputs, groups, side, kernel;
    bool computed_weights;
    bool after_node; /* so that the inputs are stored in halves, if anything is */
} wish;

static int64_t size_or(int64_t wished, int64_t most) { return wished ? wished : pick(1, most); }

static value *operand(builder *build, int rank, const int64_t *shape) {
    value *x = random_input(build, rank, shape);
    return wish.after_node ? emit_unary(build, UNARY_TANH, x) : x;
}

static window random_window(int rank) {
    window frame = {rank};
    for (int axis = 0; axis < rank; axis++) {
        frame.kernel[axis] = size_or(wish.kernel, 4);
        frame.stride[axis] = wish.kernel ? 1 : pick(1, 3);
        frame.dilation[axis] = wish.kernel || pick(0, 2) ? 1 : 2;
        frame.before[axis] = pick(0, frame.kernel[axis] / 2);
        frame.after[axis] = pick(0, (frame.kernel[axis] - 1) / 2);
    }
    return frame;
}

static value *random_image(builder *build, const window *frame, int64_t channels) {
    int64_t shape[4] = {size_or(wish.items, 2), channels};
    for (int axis = 0; axis < frame->rank; axis++)
        shape[axis + 2] = window_extent(frame, axis) - 1 + size_or(wish.side, 9);
    return operand(build, frame->rank + 2, shape);
}

/* Follows a layer with things that the passes fuse into it. */
static value *with_epilogue(builder *build, value *y) {
    const int64_t order = pick(0, 3);
    value *residual = order < 2 ? random_input(build, y->rank, y->shape) : NULL;
    if (order == 0) y = emit_binary(build, BINARY_ADD, y, residual);
    if (order < 3) y = emit_activation(build, (unary_settings){UNARY_LEAKY_RELU, 0.25f}, y);
    return order == 1 ? emit_binary(build, BINARY_ADD, y, residual) : y;
}

static value *convolution(builder *build) {
    const convolution_settings settings = {.window =
                                               random_window(wish.kernel || pick(0, 4) ? 2 : 1),
                                           .groups = size_or(wish.groups, 3)};
    const int64_t *kernel = settings.window.kernel, groups = settings.groups;
    const int64_t inputs = size_or(wish.inputs, 9), outputs = size_or(wish.outputs, 9);
    const bool transposed = wish.op == &deconvolution_operator;
    const int64_t shape[] = {groups * (transposed ? inputs : outputs),
                             transposed ? outputs : inputs, kernel[0], kernel[1]};
    value *x = random_image(build, &settings.window, groups * inputs);
    value *weights =
        (wish.computed_weights ? random_input : random_constant)(build, x->rank, shape);
    value *bias = pick(0, 2) ? random_constant(build, SHAPE(groups * outputs)) : NULL;
    value *scale = pick(0, 1) ? random_constant(build, SHAPE(groups * outputs)) : NULL;
    return with_epilogue(build, emit(build, wish.op ? wish.op : &convolution_operator, &settings,
                                     INPUTS(x, weights, bias, scale)));
}

static value *pool(builder *build) {
    const pool_settings settings = {random_window(pick(0, 4) ? 2 : 1), pick(0, 2) == 0, pick(0, 1),
                                    pick(0, 1)};
    return emit(build, &pool_operator, &settings,
                INPUTS(random_image(build, &settings.window, size_or(wish.inputs, 9))));
}

static value *local_response(builder *build) {
    const local_response_settings settings = {pick(1, 6), 0.7f, 0.75f, 1.5f};
    return emit(build, &local_response_operator, &settings,
                INPUTS(random_input(build, SHAPE(2, 7, 3, 5))));
}

static value *dense(builder *build) {
    const matmul_settings settings = {.transposed_weights = pick(0, 1)};
    const int64_t sizes[] = {size_or(wish.inputs, 70), size_or(wish.outputs, 70)};
    value *x = random_input(build, SHAPE(size_or(wish.items, 3), size_or(wish.side, 5), sizes[0]));
    value *weights = random_constant(
        build, SHAPE(sizes[settings.transposed_weights], sizes[!settings.transposed_weights]));
    return with_epilogue(build, emit(build, &matmul_operator, &settings,
                                     INPUTS(x, weights, random_constant(build, 1, &sizes[1]))));
}

/* Vectors too, and leading axes that broadcast. */
static value *product(builder *build) {
    const matmul_settings settings = {.transposed_weights = pick(0, 1)};
    const int64_t depth = size_or(wish.inputs, 13), stack[] = {2, 3, 2};
    value *sides[2];
    for (int side = 0; side < 2; side++) {
        int64_t shape[5] = {[3] = depth, depth};
        for (int axis = 0; axis < 3; axis++) shape[axis] = pick(0, 2) ? stack[axis] : 1;
        const int rank = (int)pick(wish.side ? 3 : 1, 5);
        if (rank > 1) shape[3 + (side && !settings.transposed_weights)] = size_or(wish.side, 13);
        sides[side] = operand(build, rank, shape + 5 - rank);
    }
    return with_epilogue(build, emit(build, &matmul_operator, &settings, sides, 2));
}

static value *attention(builder *build) {
    const attention_settings settings = {0.6f, pick(0, 1), pick(-2, 3), true};
    const int64_t heads = pick(1, 2), queries = size_or(wish.side, 9), keys = size_or(wish.side, 9),
                  depth = pick(1, 9);
    value *q = random_input(build, SHAPE(2, heads * pick(1, 2), queries, depth));
    value *k = random_input(build, SHAPE(2, heads, keys, depth));
    value *v = random_input(build, SHAPE(2, heads, keys, 5));
    return emit_attention(build, &settings, q, k, v,
                          pick(0, 1) ? random_input(build, SHAPE(2, 1, 1, keys)) : NULL);
}

static void expect(network_recipe *recipe, struct wishes wished, gpu_trial trial) {
    wish = wished;
    expect_same_on_gpu(recipe, trial);
}
#define WISH(...) ((struct wishes){__VA_ARGS__})
#define TRIAL(...) ((gpu_trial){__VA_ARGS__})

static void use_tiles(tiling_style style, int64_t filling_threads) {
    need_gpu();
    gpu->traits.style = style;
    gpu->traits.filling_threads = filling_threads;
}

static void convolutions_match(void **state) {
    (void)state;
    use_tiles(TILING_SOFTWARE, 1);
    expect(convolution, WISH(0), TRIAL(2));
    use_tiles(TILING_MOBILE, 1);
    expect(convolution, WISH(0), TRIAL(3));
    expect(convolution, WISH(.computed_weights = true), TRIAL(1));
    expect(convolution, WISH(.after_node = true, .outputs = 64, .inputs = 8),
           TRIAL(1, .half = true));
    expect(convolution, WISH(&deconvolution_operator), TRIAL(2));
    expect(convolution, WISH(&deconvolution_operator, .computed_weights = true), TRIAL(1));
}

static void tiles_for_large_gpus_match(void **state) {
    (void)state;
    use_tiles(TILING_DESKTOP, 1 << 20);
    expect(convolution, WISH(.inputs = 70), TRIAL(2, .kernel = "sliced product"));
    expect(dense, WISH(.inputs = 531), TRIAL(1, .kernel = "sliced product"));
    use_tiles(TILING_DESKTOP, 1);
    expect(convolution, WISH(.side = 23, .outputs = 29), TRIAL(2, .kernel = "staged product"));
    expect(dense, WISH(.side = 397, .outputs = 253), TRIAL(1, .kernel = "staged product"));
    expect(product, WISH(.side = 53, .inputs = 21), TRIAL(1, .kernel = "staged product"));
}

static void cooperative_matrices_match(void **state) {
    (void)state;
    use_tiles(TILING_DESKTOP, 1);
    if (!gpu->traits.matrix[0]) skip();
    const gpu_trial trial = {1, .half = true, .kernel = "cooperative product"};
    expect(convolution, WISH(.after_node = true, .side = 19, .inputs = 21, .outputs = 70), trial);
    use_tiles(TILING_DESKTOP, 1 << 20);
    expect(product, WISH(.after_node = true, .side = 37, .inputs = 45), trial);
    expect(convolution,
           WISH(.after_node = true, .side = 9, .inputs = 40, .outputs = 33, .kernel = 3), trial);
}

static void winograd_matches(void **state) {
    (void)state;
    use_tiles(TILING_MOBILE, 1);
    expect(convolution, WISH(.inputs = 35, .outputs = 33, .groups = 1, .side = 11, .kernel = 3),
           TRIAL(2, .kernel = "winograd input"));
}

static void windows_match(void **state) {
    (void)state;
    use_tiles(TILING_DESKTOP, 1);
    expect(convolution, WISH(.inputs = 1, .outputs = 1, .groups = 7),
           TRIAL(3, .kernel = "depthwise"));
    expect(convolution,
           WISH(.inputs = 1, .outputs = 1, .groups = 8, .kernel = 17, .after_node = true),
           TRIAL(.half = true));
    expect(convolution, WISH(&deconvolution_operator, .inputs = 1, .outputs = 1, .groups = 5),
           TRIAL(1));
    expect(pool, WISH(0), TRIAL(5));
    expect(local_response, WISH(0), TRIAL(1));
}

static void matrices_match(void **state) {
    (void)state;
    use_tiles(TILING_MOBILE, 1);
    expect(dense, WISH(0), TRIAL(2));
    expect(product, WISH(0), TRIAL(4));
    expect(attention, WISH(0), TRIAL(2));
}

/* Lavapipe cuts long loops short without a word. */
static void the_deepest_product_matches(void **state) {
    (void)state;
    need_gpu();
    expect(dense, WISH(.items = 1, .side = 1, .inputs = 1 << 17, .outputs = 3), TRIAL(0));
    expect(dense, WISH(.items = 1, .side = 1, .inputs = 1 << 19, .outputs = 1),
           TRIAL(.uses_cpu = true));
}

static void work_is_split_to_fit_the_device(void **state) {
    (void)state;
    use_tiles(TILING_MOBILE, 1);
    gpu->traits.buffer_range = 8192;
    expect(dense, WISH(.inputs = 61, .outputs = 70), TRIAL(1, .fewest_steps = 5));
    expect(convolution, WISH(.side = 29, .inputs = 6, .outputs = 7, .groups = 1),
           TRIAL(1, .fewest_steps = 5));
    expect(pool, WISH(.side = 55, .inputs = 3), TRIAL(1));
    expect(attention, WISH(.side = 33), TRIAL(1));
    gpu->traits.buffer_range = 200000;
    expect(convolution, WISH(.inputs = 32, .outputs = 32, .groups = 1, .side = 38, .kernel = 3),
           TRIAL(1, .fewest_steps = 9));
    gpu->traits.most_groups[0] = gpu->traits.most_groups[2] = 2;
    expect(convolution, WISH(.side = 21, .outputs = 4, .groups = 3), TRIAL(1, .fewest_steps = 5));
}

int main(void) {
    const struct CMUnitTest tests[] = {GPU_TEST(convolutions_match),
                                       GPU_TEST(tiles_for_large_gpus_match),
                                       GPU_TEST(cooperative_matrices_match),
                                       GPU_TEST(winograd_matches),
                                       GPU_TEST(windows_match),
                                       GPU_TEST(matrices_match),
                                       GPU_TEST(the_deepest_product_matches),
                                       GPU_TEST(work_is_split_to_fit_the_device)};
    return cmocka_run_group_tests(tests, open_gpu, close_gpu);
}
#else
int main(void) { print_message("SKIPPED: this build has no Vulkan back end\n"); }
#endif
