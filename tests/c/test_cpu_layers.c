/* The CPU's layers and schedules against the reference, on every instruction set that is at hand.
 */
#include "cpu_support.h"

#include "ops/reduce.h"
#include "ops/resize.h"

#include <math.h>

#define TOLERANCE 5e-6f
/* The transforms of an 8x8 tile magnify rounding about tenfold. The paired product is held to the
 * same. */
#define WINOGRAD_TOLERANCE 5e-5f

static void direct_convolutions_match(void **state) {
    (void)state;
    expect_tuned(random_convolution, WISH(0), 60, "convolution", WINOGRAD_TOLERANCE);
    expect_tuned(random_convolution, WISH(.rank = 3, .side = 3), 8, "convolution", TOLERANCE);
    expect_tuned(random_convolution, WISH(.computed_weights = true, .rank = 1), 8, "pack",
                 TOLERANCE);
    expect_tuned(
        random_convolution,
        WISH(.inputs = 3, .outputs = 33, .groups = 1, .side = 41, .kernel = 3, .stride = 2), 2,
        "convolution", TOLERANCE);
    expect_tuned(random_convolution,
                 WISH(.inputs = 70, .outputs = 50, .groups = 1, .kernel = 3, .stride = 2), 3,
                 "convolution", TOLERANCE);
    expect_tuned(random_convolution,
                 WISH(.inputs = 130, .outputs = 131, .groups = 1, .kernel = 1, .stride = 2), 3,
                 "convolution", TOLERANCE);
}

static void winograd_convolutions_match(void **state) {
    (void)state;
    const struct {
        int64_t kernel, side, inputs, outputs, groups;
        bool computed;
        const char *name;
    } cases[] = {{3, 2, 40, 70, 1, true, NULL},
                 {3, 7, 130, 50, 1, false, "winograd 6x6"},
                 {3, 4, 67, 35, 2, true, NULL},
                 {3, 13, 35, 49, 1, true, "winograd 7x7"},
                 {3, 46, 17, 18, 1, false, "winograd 8x8"},
                 {5, 11, 19, 33, 2, false, "winograd 8x8"},
                 {5, 10, 20, 20, 1, true, NULL}};
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        expect_tuned(random_convolution,
                     WISH(.kernel = cases[i].kernel, .side = cases[i].side,
                          .inputs = cases[i].inputs, .outputs = cases[i].outputs,
                          .groups = cases[i].groups, .computed_weights = cases[i].computed),
                     3, cases[i].name, WINOGRAD_TOLERANCE);
}

static void winograd_takes_other_windows(void **state) {
    (void)state;
    for (int64_t kernel = 3; kernel <= 7; kernel += 2) {
        struct wishes wished = {.inputs = 41,
                                .outputs = 50,
                                .groups = 1,
                                .kernel = kernel,
                                .dilation = kernel / 2,
                                .side = 100,
                                .rank = 1};
        expect_tuned(random_convolution, wished, 2, "winograd line", WINOGRAD_TOLERANCE);
        wished.rank = 2;
        wished.side = 11;
        wished.is_thin = true;
        expect_tuned(random_convolution, wished, 3, "winograd line", WINOGRAD_TOLERANCE);
    }
    for (int64_t dilation = 2; dilation <= 3; dilation++)
        expect_tuned(random_convolution,
                     WISH(.inputs = 20, .outputs = 33, .groups = 1, .kernel = 3,
                          .dilation = dilation, .side = 10 * dilation + 2),
                     2, "winograd 8x8", WINOGRAD_TOLERANCE);
    const int64_t strided[][3] = {{3, 7, 2},  {3, 6, 2}, {9, 5, 2},
                                  {2, 11, 4}, {4, 9, 2}, {5, 10, 3}};
    for (size_t i = 0; i < COUNT_OF(strided); i++)
        expect_tuned(random_convolution,
                     WISH(.inputs = strided[i][0], .outputs = 60, .groups = 1,
                          .kernel = strided[i][1], .stride = strided[i][2],
                          .side = 17 * strided[i][2]),
                     2, "phases", WINOGRAD_TOLERANCE);
}

static void windows_over_much_padding_match(void **state) {
    (void)state;
    for (int rank = 1; rank <= 3; rank++)
        expect_tuned(random_convolution,
                     WISH(.inputs = rank == 1 ? 530 : 65, .outputs = 51, .groups = 1, .kernel = 3,
                          .stride = 2, .dilation = rank == 1 ? 70 : 8 - rank, .side = 1,
                          .rank = rank, .pads_fully = true),
                     3, "taps", WINOGRAD_TOLERANCE);
}

static void narrow_groups_match(void **state) {
    (void)state;
    for (int64_t kernel = 3; kernel <= 7; kernel += 2)
        for (int64_t stride = 1; stride <= 2; stride++)
            expect_tuned(
                random_convolution,
                WISH(.inputs = 1, .outputs = 1, .groups = 37, .kernel = kernel, .stride = stride),
                6, "depthwise", TOLERANCE);
    expect_tuned(random_convolution, WISH(.inputs = 1, .groups = 19), 20, "depthwise", TOLERANCE);
    expect_tuned(random_convolution, WISH(.outputs = 1, .groups = 21), 8, "depthwise", TOLERANCE);
    expect_tuned(random_convolution, WISH(.inputs = 2, .outputs = 2, .groups = 11), 8,
                 "small groups", TOLERANCE);
    expect_tuned(random_convolution, WISH(.inputs = 4, .outputs = 4, .groups = 5), 8, NULL,
                 TOLERANCE);
    expect_tuned(random_convolution, WISH(.inputs = 8, .outputs = 8, .groups = 3), 8, NULL,
                 WINOGRAD_TOLERANCE);
}

static void deconvolutions_match(void **state) {
    (void)state;
    expect_tuned(random_convolution, WISH(&deconvolution_operator), 30, "overlap", TOLERANCE);
    expect_tuned(random_convolution, WISH(&deconvolution_operator, .rank = 3, .side = 2), 3,
                 "overlap", TOLERANCE);
    expect_tuned(random_convolution, WISH(&deconvolution_operator, .computed_weights = true), 4,
                 "pack", TOLERANCE);
    expect_tuned(random_convolution, WISH(&deconvolution_operator, .outputs = 1, .groups = 18), 10,
                 "depthwise", TOLERANCE);
}

static void products_match(void **state) {
    (void)state;
    expect_tuned(random_dense, WISH(0), 60, "matmul", TOLERANCE);
    expect_tuned(random_dense, WISH(.inputs = 1100, .outputs = 101, .side = 11), 2, NULL,
                 WINOGRAD_TOLERANCE);
    expect_tuned(random_product, WISH(0), 80, "pack", TOLERANCE);
    expect_tuned(random_product, WISH(.side = 16), 12, "unpacked matmul", TOLERANCE);
}

/* Deep enough that the folded tile takes the last vectors, and with every number of columns. */
static void narrow_products_match(void **state) {
    (void)state;
    for (int64_t outputs = 1; outputs <= 42; outputs++) {
        expect_tuned(random_dense,
                     WISH(.inputs = 60 + outputs % 3 * 2, .outputs = outputs, .side = 19), 1,
                     "matmul", TOLERANCE);
        if (outputs % 3 == 0)
            expect_tuned(random_convolution,
                         WISH(.inputs = 8 + outputs % 4 * 2, .outputs = outputs,
                              .groups = 1 + outputs / 30, .kernel = 3, .stride = 2),
                         1, "convolution", TOLERANCE);
    }
}

static void products_of_many_zeros_match(void **state) {
    (void)state;
    for (int64_t outputs = 33; outputs < 400; outputs += 19) {
        const int64_t inputs = 32 + outputs * 7 % 170;
        expect_tuned(random_dense,
                     WISH(.inputs = inputs, .outputs = outputs, .side = 13, .after_relu = true), 1,
                     NULL, TOLERANCE);
        expect_tuned(random_convolution,
                     WISH(.inputs = inputs, .outputs = outputs, .groups = 1, .side = 8,
                          .kernel = 1 + outputs % 3 / 2 * 2, .stride = 2, .after_relu = true),
                     1, "convolution", TOLERANCE);
    }
    expect_tuned(random_dense,
                 WISH(.items = 1, .side = 1, .inputs = 3001, .outputs = 701, .after_relu = true), 2,
                 NULL, TOLERANCE);
}

static void pools_match(void **state) {
    (void)state;
    expect_tuned(random_pool, WISH(.inputs = 19), 60, "pool", TOLERANCE);
    for (int rank = 2; rank <= 3; rank++)
        expect_tuned(random_pool,
                     WISH(.rank = rank, .inputs = 5 - rank, .side = 33, .after_node = rank == 2),
                     60 / rank, "planar pool", TOLERANCE);
    expect_tuned(random_pool, WISH(.rank = 3), 10, "pool", TOLERANCE);
    expect_tuned(random_local_response, WISH(0), 6, "local response", TOLERANCE);
}

/* ---- Whole networks, which the scheduler chains, bands and shares among lanes ---- */

static value *layer(builder *build, value *x, int64_t outputs, int64_t groups, int64_t kernel,
                    int64_t stride) {
    const int64_t inputs = x->shape[1] / groups, before = (kernel - 1) / 2;
    const convolution_settings settings = {.window = {.stride = {stride, stride},
                                                      .before = {before, before},
                                                      .after = {kernel / 2, kernel / 2}},
                                           .groups = groups};
    value *weights = emit_binary(
        build, BINARY_MULTIPLY, random_constant(build, SHAPE(outputs, inputs, kernel, kernel)),
        scalar_constant(build, LANNER_FLOAT32, 2 / sqrt((double)inputs) / (double)kernel));
    return emit(build, &convolution_operator, &settings,
                INPUTS(x, weights, random_constant(build, SHAPE(outputs))));
}

static value *activated(builder *build, value *x) {
    static const unary_settings choices[] = {
        {UNARY_CLIP, 0, 6}, {UNARY_SWISH}, {UNARY_CLIP, 0, INFINITY}};
    return emit_activation(build, choices[pick(0, 2)], x);
}

static value *inverted_block(builder *build, value *x) {
    const int64_t wide = x->shape[1] * pick(1, 4), stride = pick(0, 4) ? 1 : 2;
    value *y = activated(build, layer(build, x, wide, 1, 1, 1));
    y = activated(build, layer(build, y, wide, wide, pick(2, 5), stride));
    if (!pick(0, 2)) {
        value *mean = emit_reduce(build, REDUCE_MEAN, y, 12, true);
        y = emit_binary(build, BINARY_MULTIPLY, y,
                        emit_unary(build, UNARY_SIGMOID, layer(build, mean, wide, 1, 1, 1)));
    }
    y = layer(build, y, x->shape[1], 1, 1, 1);
    return stride == 1 ? emit_binary(build, BINARY_ADD, y, x) : y;
}

static value *shuffled_block(builder *build, value *x) {
    const int64_t *shape = x->shape, half = (shape[1] + 1) / 2;
    value *kept = emit_slice_axis(build, x, 1, 0, half);
    value *made =
        layer(build, emit_slice_axis(build, x, 1, shape[1] - half, half), half, 1, pick(1, 3), 1);
    value *both = emit_concat(build, 1, INPUTS(kept, activated(build, made)));
    both = emit_reshape(build, both, SHAPE(shape[0], 2, half, shape[2], shape[3]));
    return emit_reshape(build, emit_transpose(build, both, (int[]){0, 2, 1, 3, 4}),
                        SHAPE(shape[0], 2 * half, shape[2], shape[3]));
}

static value *resized(builder *build, value *x, int axis) {
    const int64_t count = x->shape[axis] * pick(3, 6) / 4 + 1;
    double *positions = new_positions(build, count);
    for (int64_t i = 0; i < count; i++) positions[i] = (double)(i * x->shape[axis]) / (double)count;
    return emit_resize_axis(
        build, x, axis, positions, count,
        &(resize_settings){pick(0, 1) ? RESIZE_LINEAR : RESIZE_NEAREST, .stretch = 1});
}

static value *any_block(builder *build, value *x) {
    const pool_settings pooling = {{2, PADDING_SAME_UPPER, {3, 3}, {pick(1, 2), 1}}, pick(0, 1)};
    const convolution_settings doubling = {.window = {.stride = {2, 1}}, .groups = 1};
    switch (pick(0, 8)) {
    case 0: return shuffled_block(build, x);
    case 1: return emit(build, &pool_operator, &pooling, INPUTS(x));
    case 2: return resized(build, resized(build, x, 2), 3);
    case 3:
        return emit_concat(
            build, 1, INPUTS(layer(build, x, pick(3, 17), 1, 1, 1), layer(build, x, 8, 1, 3, 1)));
    case 4:
        return activated(build, emit_binary(build, BINARY_ADD,
                                            layer(build, x, x->shape[1], 1, pick(1, 3), 1), x));
    case 5:
        return emit_pad(build, x,
                        &(pad_settings){{0, pick(0, 3), pick(0, 1)}, {0, 1, 0, pick(0, 1)}}, NULL);
    case 6:
        return emit(build, &deconvolution_operator, &doubling,
                    INPUTS(x, random_constant(build, SHAPE(x->shape[1], 6, 3, 1))));
    default: return inverted_block(build, x);
    }
}

static value *network(builder *build) {
    value *x = random_input(build, SHAPE(pick(1, 2), 3, pick(wish.side / 2, wish.side),
                                         pick(wish.side / 2, wish.side)));
    x = activated(build, layer(build, x, pick(5, 20), 1, 3, 1));
    for (int64_t blocks = pick(2, 4); blocks > 0; blocks--) x = any_block(build, x);
    return wish.side > 100 ? inverted_block(build, x) : any_block(build, x);
}

static void networks_match(void **state) {
    (void)state;
    expect_tuned(network, WISH(.side = 20), 24, "copy", WINOGRAD_TOLERANCE);
}

/* These outgrow a core's cache, so their chains run in bands. */
static void large_networks_match(void **state) {
    (void)state;
    expect_tuned(network, WISH(.side = 130), 4, "depthwise", WINOGRAD_TOLERANCE);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(direct_convolutions_match),
        cmocka_unit_test(winograd_convolutions_match),
        cmocka_unit_test(winograd_takes_other_windows),
        cmocka_unit_test(windows_over_much_padding_match),
        cmocka_unit_test(narrow_groups_match),
        cmocka_unit_test(deconvolutions_match),
        cmocka_unit_test(products_match),
        cmocka_unit_test(narrow_products_match),
        cmocka_unit_test(products_of_many_zeros_match),
        cmocka_unit_test(pools_match),
        cmocka_unit_test(networks_match),
        cmocka_unit_test(large_networks_match),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
