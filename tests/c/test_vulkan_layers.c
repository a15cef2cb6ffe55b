/* The GPU's convolutions, products and pools, with every kind of tile, and past its limits. */
#include "vulkan_support.h"

#ifdef LANNER_HAS_VULKAN
#include "layer_recipes.h"

static void expect(network_recipe *recipe, struct wishes wished, gpu_trial trial) {
    wish = wished;
    expect_same_on_gpu(recipe, trial);
}
#define TRIAL(...) ((gpu_trial){__VA_ARGS__})

static void use_tiles(tiling_style style, int64_t filling_threads) {
    need_gpu();
    gpu->traits.style = style;
    gpu->traits.filling_threads = filling_threads;
}

static void convolutions_match(void **state) {
    (void)state;
    use_tiles(TILING_SOFTWARE, 1);
    expect(random_convolution, WISH(0), TRIAL(2));
    use_tiles(TILING_MOBILE, 1);
    expect(random_convolution, WISH(0), TRIAL(3));
    expect(random_convolution, WISH(.computed_weights = true), TRIAL(1));
    expect(random_convolution, WISH(.after_node = true, .outputs = 64, .inputs = 8),
           TRIAL(1, .half = true));
    expect(random_convolution, WISH(&deconvolution_operator), TRIAL(2));
    expect(random_convolution, WISH(&deconvolution_operator, .computed_weights = true), TRIAL(1));
}

static void tiles_for_large_gpus_match(void **state) {
    (void)state;
    use_tiles(TILING_DESKTOP, 1 << 20);
    expect(random_convolution, WISH(.inputs = 70), TRIAL(2, .kernel = "sliced product"));
    expect(random_dense, WISH(.inputs = 531), TRIAL(1, .kernel = "sliced product"));
    use_tiles(TILING_DESKTOP, 1);
    expect(random_convolution, WISH(.side = 23, .outputs = 29),
           TRIAL(2, .kernel = "staged product"));
    expect(random_dense, WISH(.side = 397, .outputs = 253), TRIAL(1, .kernel = "staged product"));
    expect(random_product, WISH(.side = 53, .inputs = 21), TRIAL(1, .kernel = "staged product"));
}

static void cooperative_matrices_match(void **state) {
    (void)state;
    use_tiles(TILING_DESKTOP, 1);
    if (!gpu->traits.matrix[0]) skip();
    const gpu_trial trial = {1, .half = true, .kernel = "cooperative product"};
    expect(random_convolution, WISH(.after_node = true, .side = 19, .inputs = 21, .outputs = 70),
           trial);
    use_tiles(TILING_DESKTOP, 1 << 20);
    expect(random_product, WISH(.after_node = true, .side = 37, .inputs = 45), trial);
    expect(random_convolution,
           WISH(.after_node = true, .side = 9, .inputs = 40, .outputs = 33, .kernel = 3), trial);
}

static void winograd_matches(void **state) {
    (void)state;
    use_tiles(TILING_MOBILE, 1);
    expect(random_convolution,
           WISH(.inputs = 35, .outputs = 33, .groups = 1, .side = 11, .kernel = 3),
           TRIAL(2, .kernel = "winograd input"));
}

static void windows_match(void **state) {
    (void)state;
    use_tiles(TILING_DESKTOP, 1);
    expect(random_convolution, WISH(.inputs = 1, .outputs = 1, .groups = 7),
           TRIAL(3, .kernel = "depthwise"));
    expect(random_convolution,
           WISH(.inputs = 1, .outputs = 1, .groups = 8, .kernel = 17, .after_node = true),
           TRIAL(.half = true));
    expect(random_convolution,
           WISH(&deconvolution_operator, .inputs = 1, .outputs = 1, .groups = 5), TRIAL(1));
    expect(random_pool, WISH(0), TRIAL(5));
    expect(random_local_response, WISH(0), TRIAL(1));
}

static void matrices_match(void **state) {
    (void)state;
    use_tiles(TILING_MOBILE, 1);
    expect(random_dense, WISH(0), TRIAL(2));
    expect(random_product, WISH(0), TRIAL(4));
    expect(random_attention, WISH(0), TRIAL(2));
}

/* Lavapipe cuts long loops short without a word. */
static void the_deepest_product_matches(void **state) {
    (void)state;
    need_gpu();
    expect(random_dense, WISH(.items = 1, .side = 1, .inputs = 1 << 17, .outputs = 3), TRIAL(0));
    expect(random_dense, WISH(.items = 1, .side = 1, .inputs = 1 << 19, .outputs = 1),
           TRIAL(.uses_cpu = true));
}

static void work_is_split_to_fit_the_device(void **state) {
    (void)state;
    use_tiles(TILING_MOBILE, 1);
    gpu->traits.buffer_range = 8192;
    expect(random_dense, WISH(.inputs = 61, .outputs = 70), TRIAL(1, .fewest_steps = 5));
    expect(random_convolution, WISH(.side = 29, .inputs = 6, .outputs = 7, .groups = 1),
           TRIAL(1, .fewest_steps = 5));
    expect(random_pool, WISH(.side = 55, .inputs = 3), TRIAL(1));
    expect(random_attention, WISH(.side = 33), TRIAL(1));
    gpu->traits.buffer_range = 200000;
    expect(random_convolution,
           WISH(.inputs = 32, .outputs = 32, .groups = 1, .side = 38, .kernel = 3),
           TRIAL(1, .fewest_steps = 9));
    gpu->traits.most_groups[0] = gpu->traits.most_groups[2] = 2;
    expect(random_convolution, WISH(.side = 21, .outputs = 4, .groups = 3),
           TRIAL(1, .fewest_steps = 5));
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
