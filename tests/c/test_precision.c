/* Integer layers and 16-bit weights against the reference, with and without dot products. */
#include "recipes.h"

#include "ops/quantized_layer.h"

#include <stdio.h>
#include <stdlib.h>

/* Float32 numbers that 16 bits hold exactly, or any bytes. */
static value *whole_numbers(builder *build, lanner_type type, int rank, const int64_t *shape) {
    void *data;
    value *numbers = new_constant(build, type, rank, shape, &data);
    for (size_t i = 0; data && i < numbers->count; i++)
        if (type == LANNER_FLOAT32) ((float *)data)[i] = (float)pick(-100, 100);
        else ((uint8_t *)data)[i] = (uint8_t)pick(0, 255);
    return numbers;
}

static value *integer_convolution(builder *build, int64_t inputs, int64_t outputs, int64_t groups,
                                  int64_t kernel, int64_t stride) {
    const lanner_type type = pick(0, 2) ? LANNER_INT8 : LANNER_UINT8;
    const convolution_settings settings = {
        .window = {.stride = {stride, stride}, .before = {1, pick(0, 1)}, .after = {pick(0, 1), 1}},
        .groups = groups};
    const int64_t shape[] = {1, inputs * groups, pick(kernel, 12), pick(kernel, 12)};
    value *parts[QUANTIZED_LAYER_INPUT_COUNT] = {
        integer_input(build, LANNER_UINT8, 0, 255, 4, shape)};
    parts[LAYER_WEIGHTS] =
        whole_numbers(build, type, SHAPE(outputs * groups, inputs, kernel, kernel));
    parts[LAYER_INPUT_ZERO] = whole_numbers(build, LANNER_UINT8, SHAPE(1));
    if (type == LANNER_UINT8) parts[LAYER_WEIGHT_ZERO] = whole_numbers(build, type, SHAPE(1));
    return emit_quantized_layer(build, &convolution_operator, &settings, parts);
}

static value *any_convolution(builder *build) {
    const int64_t sizes[] = {pick(1, 20), pick(1, 70), pick(1, 2), pick(1, 3), pick(1, 2)};
    return integer_convolution(build, sizes[0], sizes[1], sizes[2], sizes[3], sizes[4]);
}

static value *depthwise_convolution(builder *build) {
    const int64_t sizes[] = {pick(2, 90), pick(2, 4), pick(1, 2)};
    return integer_convolution(build, 1, 1, sizes[0], sizes[1], sizes[2]);
}

/* Scales that are powers of two leave nothing to round but what the model rounds. */
static value *rounded(builder *build, value *x, float scale) {
    grid points = {full_range(LANNER_UINT8), scale, (int32_t)pick(100, 150)}, inverse = points;
    inverse.rounding.rule = MULTIPLY_AWAY;
    inverse.scale = 1 / scale;
    return emit_from_grid(build, &points,
                          emit_onto_grid(build, pick(0, 1) ? &points : &inverse, x));
}

static value *residual_block(builder *build) {
    const int64_t channels = pick(2, 70);
    value *x = rounded(build, random_input(build, SHAPE(1, channels, 5, 6)), 0x1p-6f);
    value *weights =
        emit_dequantize(build, whole_numbers(build, LANNER_INT8, SHAPE(channels, channels, 1, 1)),
                        scalar_constant(build, LANNER_FLOAT32, 0x1p-8), NULL);
    value *y = emit(build, &convolution_operator, &(convolution_settings){.groups = 1},
                    INPUTS(x, weights));
    y = rounded(build, emit_binary(build, BINARY_ADD, rounded(build, y, 0x1p-5f), x), 0x1p-4f);
    const pool_settings pool = {{.rank = 2, .kernel = {2, 3}, .before = {1, 1}}, .is_max = true};
    return rounded(build, emit(build, &pool_operator, &pool, INPUTS(y)), 0x1p-3f);
}

static value *wide_product(builder *build) {
    const int64_t rows = pick(1, 12), depth = 2 * pick(130, 150), columns = pick(255, 280);
    value *x = emit_cast(build, integer_input(build, LANNER_INT8, -9, 9, SHAPE(rows, depth)),
                         LANNER_FLOAT32);
    return emit(build, &matmul_operator, NULL,
                INPUTS(x, whole_numbers(build, LANNER_FLOAT32, SHAPE(depth, columns))));
}

static void expect_everywhere(network_recipe *recipe, const char *precision, const char *kernel,
                              uint64_t rounds) {
    static const char *const caps[] = {"portable", "asimd",    "neon",  "avx2",
                                       "avxvnni",  "avx512bw", "avx512"};
    step_census census = {kernel};
    for (uint64_t seed = 1; seed <= rounds; seed++) {
        lanner_tensor expected, found;
        lanner_error error;
        expect_ok(
            run_recipe(recipe, seed, (lanner_options){.reference = true}, NULL, &expected, &error),
            &error);
        for (size_t i = 0; i < COUNT_OF(caps); i++) {
            setenv("LANNER_ISA", caps[i], true);
            const lanner_options options = {.threads = 1 + (int)(seed % 3), .precision = precision};
            expect_ok(run_recipe(recipe, seed, options, &census, &found, &error), &error);
            char label[64];
            snprintf(label, sizeof label, "seed %d, %s", (int)seed, caps[i]);
            if (precision)
                expect_close(label, expected.data, found.data, lanner_tensor_count(&found), 1e-5f);
            else assert_memory_equal(expected.data, found.data, tensor_bytes(&expected));
            lanner_tensor_free(&found);
        }
        lanner_tensor_free(&expected);
    }
    forget_inputs();
    assert_true(census.has_wanted);
}

static void integer_sums_are_equal(void **state) {
    (void)state;
    expect_everywhere(any_convolution, NULL, "int8 product", 24);
    expect_everywhere(depthwise_convolution, NULL, "int8 depthwise", 24);
}

static void epilogues_round_as_written(void **state) {
    (void)state;
    expect_everywhere(residual_block, NULL, "int8 product", 16);
}

static void halves_lose_nothing_that_they_can_hold(void **state) {
    (void)state;
    expect_everywhere(wide_product, "bf16", "matmul", 2);
    expect_everywhere(wide_product, "fp16", "matmul", 2);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(integer_sums_are_equal),
        cmocka_unit_test(epilogues_round_as_written),
        cmocka_unit_test(halves_lose_nothing_that_they_can_hold),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
