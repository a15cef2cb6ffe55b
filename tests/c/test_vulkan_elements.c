/* The GPU's formulas, copies, gathers, rows and sampling, its turns with the CPU, and failures. */
#include "vulkan_support.h"

#ifdef LANNER_HAS_VULKAN
#include "ops/elements.h"
#include "ops/layer.h"
#include "ops/points.h"
#include "ops/reduce.h"
#include "vulkan/lowering.h"

#include <math.h>
#include <string.h>

#define TRIAL(...) ((gpu_trial){__VA_ARGS__})

static int function;

static value *random_tensor(builder *build, int least_rank, int most_rank) {
    int64_t shape[MAX_RANK];
    const int rank = (int)pick(least_rank, most_rank);
    for (int axis = 0; axis < rank; axis++) shape[axis] = pick(1, rank > 5 ? 3 : 7);
    return random_input(build, rank, shape);
}

static value *shuffled(builder *build, value *x) {
    int order[MAX_RANK] = {0};
    for (int axis = 1; axis < x->rank; axis++) {
        const int64_t other = pick(0, axis);
        order[axis] = order[other];
        order[other] = axis;
    }
    return emit_transpose(build, x, order);
}

static value *sliced_anyhow(builder *build, value *x) {
    slice_settings settings;
    for (int axis = 0; axis < x->rank; axis++) {
        const int64_t step = pick(1, 2), skipped = pick(0, x->shape[axis] / 3);
        const bool backwards = pick(0, 3) == 0;
        settings.start[axis] = backwards ? x->shape[axis] - 1 - skipped : skipped;
        settings.step[axis] = backwards ? -step : step;
        settings.count[axis] = divide_up(x->shape[axis] - skipped, step);
    }
    return emit_slice(build, x, &settings);
}

static value *padded(builder *build, value *x) {
    pad_settings settings = {0};
    for (int i = 0; i < 2; i++)
        (i ? settings.after : settings.before)[pick(0, x->rank - 1)] = pick(1, 3);
    return emit_pad(build, x, &settings,
                    pick(0, 1) ? scalar_constant(build, LANNER_FLOAT32, 0.5) : NULL);
}

static value *joined(builder *build, value *x) {
    const int axis = (int)pick(0, x->rank - 1);
    value *negated = emit_unary(build, UNARY_NEGATE, x);
    return emit_concat(build, axis, INPUTS(negated, x, negated));
}

static value *regrouped(builder *build, value *x) {
    const int64_t first = shape_product(x->shape, 0, (int)pick(0, x->rank)),
                  rest = (int64_t)x->count / first;
    const int64_t last = rest % 2 ? 1 : 2;
    return emit_reshape(build, x, SHAPE(first, rest / last, last));
}

static value *gathered(builder *build, value *x) {
    const int axis = (int)pick(0, x->rank - 1),
              rank = x->rank > 1 && x->rank < 6 ? (int)pick(0, 2) : 1;
    const lanner_type type = pick(0, 1) ? LANNER_INT32 : LANNER_INT64;
    return emit_gather(
        build, x, axis,
        integer_input(build, type, -x->shape[axis], x->shape[axis] - 1, rank, (int64_t[]){5, 2}));
}

static value *resampled(builder *build, value *x) {
    const axis_settings settings = {(int)pick(0, x->rank - 1)};
    int32_t indices[7 * 3];
    for (size_t i = 0; i < COUNT_OF(indices); i++)
        indices[i] = (int32_t)pick(0, x->shape[settings.axis] - 1);
    return emit(build, &resample_operator, &settings,
                INPUTS(x, copy_constant(build, LANNER_INT32, SHAPE(7, 3), indices),
                       random_constant(build, SHAPE(7, 3))));
}

static value *moves(builder *build) {
    static value *(*const steps[])(builder *, value *) = {
        shuffled, sliced_anyhow, padded, joined, regrouped, gathered, resampled};
    value *x =
        steps[function % COUNT_OF(steps)](build, shuffled(build, random_tensor(build, 1, 6)));
    return steps[pick(0, COUNT_OF(steps) - 1)](build, x);
}

static value *rows(builder *build) {
    value *x = shuffled(build, random_tensor(build, 1, 6));
    const int axis = (int)pick(0, x->rank - 1), kind = function % 9;
    if (kind <= REDUCE_PRODUCT)
        return emit_reduce(build, kind, x, (unsigned)pick(1, (1 << x->rank) - 1), true);
    if (kind < 7)
        return emit(build, &softmax_operator, &(softmax_settings){axis, kind == 6}, INPUTS(x));
    value *scale = pick(0, 1) ? random_constant(build, x->rank - axis, x->shape + axis) : NULL;
    value *bias = pick(0, 1) ? random_constant(build, x->rank - axis, x->shape + axis) : NULL;
    return emit(build, &normalize_operator, &(normalize_settings){axis, 0.01f, kind == 8},
                INPUTS(x, scale, bias));
}

static value *global_pool(builder *build) {
    value *x = emit_transpose(build, random_input(build, SHAPE(2, 45, 33, 5)), (int[]){0, 3, 1, 2});
    return emit_reduce(build, REDUCE_MEAN, x, 12, true);
}

static value *longest_row(builder *build) {
    return emit(build, &softmax_operator, &(softmax_settings){0, true},
                INPUTS(random_input(build, SHAPE(1 << 21))));
}

/* With many axes, its operands' strides do not all fit in the parameters. */
static value *broadcasts(builder *build) {
    value *y = shuffled(build, random_tensor(build, 0, 7));
    const value whole = *y;
    for (int i = 0; i < 4; i++) {
        int64_t shape[MAX_RANK];
        for (int axis = 0; axis < whole.rank; axis++)
            shape[axis] = pick(0, 1) ? whole.shape[axis] : 1;
        y = emit_binary(build, i % 2 ? BINARY_MULTIPLY : BINARY_SUBTRACT,
                        random_input(build, whole.rank, shape), y);
    }
    return y;
}

static const float hard_numbers[] = {0,     1e-6f, -1e-4f, 0.01f, -0.2f, 0.26f, 0.5f, -0.5f,
                                     1,     -1,    1.5f,   2,     -2,    2.5f,  -3,   7,
                                     -9.5f, 21,    -30,    80,    -100,  NAN};
#define HARD_COUNT ((int64_t)COUNT_OF(hard_numbers))

static value *one_function(builder *build) {
    return emit(build, &unary_operator, &(unary_settings){function, 0.3f, 0.6f},
                INPUTS(given_input(build, hard_numbers, SHAPE(HARD_COUNT))));
}

static value *function_of_two(builder *build) {
    static const float others[] = {0, 1, -1, 2, 3, 0.5f, -2.5f, NAN};
    value *a = given_input(build, hard_numbers, SHAPE(HARD_COUNT, 1));
    return emit_binary(build, function, a, given_input(build, others, SHAPE(COUNT_OF(others))));
}

static value *cast(builder *build) {
    const int64_t most = function == LANNER_INT64  ? (int64_t)1 << 29
                         : function == LANNER_BOOL ? 1
                                                   : 255;
    value *x =
        integer_input(build, function, function == LANNER_BOOL ? 0 : -most, most, SHAPE(3, 7));
    return emit_cast(build, emit_reshape(build, x, SHAPE(7, 3)), LANNER_FLOAT32);
}

static void functions_match(void **state) {
    (void)state;
    need_gpu();
    for (function = UNARY_CLIP; function < UNARY_NOT; function++)
        if (unary_code(function)) expect_same_on_gpu(one_function, TRIAL(.each_element = true));
    for (function = 0; binary_code(function); function++)
        expect_same_on_gpu(function_of_two, TRIAL(.each_element = true));
    for (function = LANNER_UINT8; function <= LANNER_BOOL; function++)
        if (integers_code(function)) expect_same_on_gpu(cast, TRIAL(.each_element = true));
    expect_same_on_gpu(broadcasts, TRIAL(4));
    expect_same_on_gpu(broadcasts, TRIAL(1, .half = true));
}

static void moves_match(void **state) {
    (void)state;
    need_gpu();
    for (function = 0; function < 14; function++)
        expect_same_on_gpu(moves, TRIAL(1, .half = function > 10));
}

static void rows_match(void **state) {
    (void)state;
    need_gpu();
    gpu->traits.style = TILING_DESKTOP;
    for (function = 0; function < 9; function++) expect_same_on_gpu(rows, TRIAL(1));
    expect_same_on_gpu(global_pool, TRIAL(.fewest_steps = 4));
    gpu->traits.style = TILING_SOFTWARE;
    expect_same_on_gpu(longest_row, TRIAL(0));
}

static value *large_softmax(builder *build) {
    value *x = emit_transpose(build, random_input(build, SHAPE(19, 45, 23)), (int[]){2, 0, 1});
    return emit(build, &softmax_operator, &(softmax_settings){(int)pick(0, 2)},
                INPUTS(padded(build, x)));
}

static void work_is_split_to_fit_the_device(void **state) {
    (void)state;
    need_gpu();
    gpu->traits.buffer_range = 8192;
    gpu->traits.most_groups[0] = 5;
    expect_same_on_gpu(large_softmax, TRIAL(2, .fewest_steps = 30));
}

/* Points on a coarse grid tie often. The picks go on to be indices. */
static value *sampling(builder *build) {
    const int64_t count = pick(150, 300);
    value *grid = emit_cast(build, integer_input(build, LANNER_INT8, -3, 3, SHAPE(3, 3, count)),
                            LANNER_FLOAT32);
    value *inputs[3] = {function ? emit_transpose(build, grid, (int[]){0, 2, 1})
                                 : random_input(build, SHAPE(3, count, 3))};
    if (function) inputs[1] = integer_input(build, LANNER_INT64, 0, 20, SHAPE(3));
    if (function) inputs[2] = integer_input(build, LANNER_INT32, 21, count, 0, NULL);
    value *picks;
    emit_points(build, &sampling_points, &(point_settings){.count = function ? 50 : 900}, inputs, 3,
                &picks);
    return function ? emit_gather(build, random_input(build, SHAPE(count)), 0, picks) : picks;
}

static void sampling_picks_what_the_cpu_picks(void **state) {
    (void)state;
    need_gpu();
    for (function = 0; function < 2; function++) {
        gpu->traits.style = function ? TILING_DESKTOP : TILING_SOFTWARE;
        if (function) gpu->traits.most_groups[0] = 2;
        expect_same_on_gpu(sampling,
                           TRIAL(1, .kernel = "furthest points", .each_element = function));
    }
}

/* The sine is fused into a layer whose weights only the device has. */
static value *mixed(builder *build) {
    value *x = random_input(build, SHAPE(3, 8)), *y = x;
    for (int i = 0; i < 2; i++) {
        value *sum = emit(build, &matmul_operator, &(matmul_settings){0},
                          INPUTS(y, random_constant(build, SHAPE(8, 8))));
        y = emit_binary(build, BINARY_ADD, emit_unary(build, UNARY_SIN, sum), y);
    }
    return emit_where(build, emit_binary(build, BINARY_LESS, x, y), x,
                      emit_unary(build, UNARY_EXP, y));
}

static value *empty(builder *build) {
    return emit(build, &matmul_operator, &(matmul_settings){0},
                INPUTS(random_input(build, SHAPE(0, 8)), random_constant(build, SHAPE(8, 8))));
}

static void the_cpu_takes_what_has_no_shader(void **state) {
    (void)state;
    need_gpu();
    expect_same_on_gpu(mixed, TRIAL(.uses_cpu = true, .kernel = "product"));
    expect_same_on_gpu(empty, TRIAL(0));
}

static void expect_failure(network_recipe *recipe, lanner_status status, const char *text) {
    lanner_tensor output;
    lanner_error error;
    assert_int_equal(try_on_gpu(recipe, &output, &error), status);
    if (!strstr(error.message, text)) fail_test("expected \"%s\" in \"%s\"", text, error.message);
}

static value *bad_index(builder *build) {
    value *index = integer_input(build, LANNER_INT64, (int64_t)1 << 32, (int64_t)1 << 32, SHAPE(1));
    return emit_gather(build, random_constant(build, SHAPE(4, 4)), 0,
                       emit_reshape(build, index, SHAPE(1, 1)));
}

static value *bad_point(builder *build) {
    value *points =
              emit_unary(build, UNARY_NEGATE, given_input(build, hard_numbers + 1, SHAPE(1, 7, 3))),
          *picks;
    emit_points(build, &sampling_points, &(point_settings){.count = 3}, &points, 1, &picks);
    return picks;
}

static void bad_data_is_an_error(void **state) {
    (void)state;
    need_gpu();
    expect_failure(bad_index, LANNER_INVALID_ARGUMENT,
                   "expected indices from -4 to 3, found 4294967296");
    expect_failure(bad_point, LANNER_INVALID_ARGUMENT, "finite");
}

static vulkan_instance real;
static int calls_left;

static VkResult allocate_or_fail(VkDevice device, const VkMemoryAllocateInfo *info,
                                 const VkAllocationCallbacks *allocator, VkDeviceMemory *memory) {
    return calls_left-- ? real.AllocateMemory(device, info, allocator, memory)
                        : VK_ERROR_OUT_OF_DEVICE_MEMORY;
}

static VkResult submit_or_fail(VkQueue queue, uint32_t count, const VkSubmitInfo *info,
                               VkFence fence) {
    return calls_left-- ? real.QueueSubmit(queue, count, info, fence) : VK_ERROR_DEVICE_LOST;
}

/* Fails call 0, 1, 2... until a run completes. */
static void fail_each_call(lanner_status status, const char *text) {
    for (int allowed = 0;; allowed++) {
        lanner_tensor output;
        lanner_error error;
        calls_left = allowed;
        gpu->lost = false;
        if (try_on_gpu(mixed, &output, &error) == LANNER_OK) {
            assert_true(allowed > 2 && calls_left >= 0);
            lanner_tensor_free(&output);
            return;
        }
        assert_int_equal(error.status, status);
        assert_non_null(strstr(error.message, text));
    }
}

static void a_full_or_lost_device_is_an_error(void **state) {
    (void)state;
    need_gpu();
    real = gpu->vk;
    gpu->vk.AllocateMemory = allocate_or_fail;
    fail_each_call(LANNER_OUT_OF_MEMORY, "the GPU is out of memory");
    gpu->vk = real;
    gpu->vk.QueueSubmit = submit_or_fail;
    fail_each_call(LANNER_DEVICE_ERROR, "the GPU was lost");
}

int main(void) {
    const struct CMUnitTest tests[] = {GPU_TEST(functions_match),
                                       GPU_TEST(moves_match),
                                       GPU_TEST(rows_match),
                                       GPU_TEST(work_is_split_to_fit_the_device),
                                       GPU_TEST(sampling_picks_what_the_cpu_picks),
                                       GPU_TEST(the_cpu_takes_what_has_no_shader),
                                       GPU_TEST(bad_data_is_an_error),
                                       GPU_TEST(a_full_or_lost_device_is_an_error)};
    return cmocka_run_group_tests(tests, open_gpu, close_gpu);
}
#else
int main(void) { print_message("SKIPPED: this build has no Vulkan back end\n"); }
#endif
