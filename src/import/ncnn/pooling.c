/* ncnn's pooling and reductions. */
#include "import/ncnn/layers.h"

#include "ops/cumulate.h"
#include "ops/rank.h"
#include "ops/reduce.h"

#include <float.h>

enum { PAD_FULL, PAD_VALID, PAD_SAME_UPPER, PAD_SAME_LOWER };

static bool pools_max(const layer_call *call) { return key_between(call, 0, 0, 0, 1) == 0; }

/* Output i pools the cells from floor(i * in / out) to ceil((i + 1) * in / out). A window with
 * fewer cells than the longest repeats its last, which an average gives no weight. */
static value *pool_adaptive_axis(builder *build, value *x, int axis, int64_t size, bool is_max) {
    const int64_t length = x->shape[axis], taps = divide_up(length, size) + 1;
    if (length == size) return x;
    if (length > INT32_MAX) build_fail(build, LANNER_LIMIT_EXCEEDED, "the blob is too long");
    int32_t *cells;
    float *shares;
    value *indices = new_constant(build, LANNER_INT32, SHAPE(size, taps), (void **)&cells);
    value *weights = new_constant(build, LANNER_FLOAT32, SHAPE(size, taps), (void **)&shares);
    if (!shares) return failed_value();
    for (int64_t i = 0; i < size; i++) {
        const int64_t first = i * length / size, count = divide_up((i + 1) * length, size) - first;
        for (int64_t t = 0; t < taps; t++) {
            *cells++ = (int32_t)(first + MIN(t, count - 1));
            *shares++ = t < count ? 1 / (float)count : 0;
        }
    }
    if (!is_max)
        return emit(build, &resample_operator, &(axis_settings){axis}, INPUTS(x, indices, weights));
    return emit_reduce(build, REDUCE_MAX, emit_gather(build, x, axis, indices), 2u << axis, false);
}

static value *pool_adaptive(const layer_call *call, value *x) {
    const int rank = call->variant;
    pool_settings even = {.window.rank = rank, .is_max = pools_max(call)};
    int64_t sizes[MAX_SPATIAL_RANK] = {0};
    bool is_even = true, is_global = true;
    for (int i = 0; i < rank; i++) {
        const int key = 8 + 10 * (rank - 1 - i);
        const int64_t length = MAX(x->shape[i + 2], 1), width = key_int(call, 8, 0);
        sizes[i] = key_int(call, key, width) == UNSET ? length : key_positive(call, key, width);
        even.window.kernel[i] = even.window.stride[i] = length / sizes[i];
        is_even &= length % sizes[i] == 0;
        is_global &= sizes[i] == 1;
    }
    const reduce_function function = even.is_max ? REDUCE_MAX : REDUCE_MEAN;
    if (is_global) return emit_reduce(call->build, function, x, axes_from(2, x->rank), true);
    if (is_even) return emit(call->build, &pool_operator, &even, INPUTS(x));
    for (int i = 0; i < rank; i++)
        x = pool_adaptive_axis(call->build, x, i + 2, sizes[i], even.is_max);
    return x;
}

static value *pool_windows(const layer_call *call, value *x) {
    const int64_t mode = key_between(call, 5, PAD_FULL, PAD_FULL, PAD_SAME_LOWER);
    pool_settings settings = {.window =
                                  key_window(call, call->variant, (window_keys){1, 0, 2, 3, 14}),
                              .is_max = pools_max(call),
                              .counts_padding = key_int(call, 6, 0) || mode >= PAD_SAME_UPPER};
    window *geometry = &settings.window;
    if (mode == PAD_SAME_UPPER) geometry->rule = PADDING_SAME_UPPER;
    if (mode == PAD_SAME_LOWER) geometry->rule = PADDING_SAME_LOWER;
    bool leaves_the_input = false;
    for (int i = 0; i < geometry->rank && mode <= PAD_VALID; i++) {
        const int64_t padded = x->shape[i + 2] + geometry->before[i] + geometry->after[i];
        const int64_t tail = (padded - geometry->kernel[i]) % geometry->stride[i];
        if (mode == PAD_FULL && tail) geometry->after[i] += geometry->stride[i] - tail;
        leaves_the_input |= MAX(geometry->before[i], geometry->after[i]) >= geometry->kernel[i];
    }
    /* ncnn keeps a window that holds nothing but padding, whose maximum is finite. */
    if ((leaves_the_input && settings.is_max) || has_lopsided_depth(geometry))
        x = pad_for_window(call->build, x, geometry, settings.is_max ? -FLT_MAX : 0);
    return emit(call->build, &pool_operator, &settings, INPUTS(x));
}

static value *plan_pooling(layer_call *call) {
    builder *build = call->build;
    if (!expect_blob_rank(call, call->inputs[0], 1, call->variant + 1)) return failed_value();
    value *x = widen_outside(build, call->inputs[0], call->variant + 2);
    if (!key_int(call, 4, 0)) return (key_int(call, 7, 0) ? pool_adaptive : pool_windows)(call, x);
    const reduce_function function = pools_max(call) ? REDUCE_MAX : REDUCE_MEAN;
    return flatten_blob(build, emit_reduce(build, function, x, axes_from(2, x->rank), true));
}

static value *load_pooling(layer_call *call) {
    call->may_be_vector = key_int(call, 4, 0);
    return defer(call, plan_pooling, call->inputs, 1);
}

/* Caffe's spatial pyramid, as ncnn has it: level p has 2^p by 2^p windows, padded with zeros. */
static value *plan_pyramid(layer_call *call) {
    enum { MOST_LEVELS = 15 };
    builder *build = call->build;
    value *x = call->inputs[0], *levels[MOST_LEVELS];
    if (!expect_blob_rank(call, x, 3, 3)) return failed_value();
    const size_t count = (size_t)key_between(call, 1, 1, 1, MOST_LEVELS);
    for (size_t level = 0; level < count; level++) {
        const int64_t bins = (int64_t)1 << level;
        pool_settings settings = {.window.rank = 2, .is_max = pools_max(call)};
        window *geometry = &settings.window;
        for (int i = 0; i < 2; i++) {
            geometry->kernel[i] = geometry->stride[i] = MAX(divide_up(x->shape[i + 2], bins), 1);
            const int64_t total = geometry->kernel[i] * bins - x->shape[i + 2];
            geometry->before[i] = (total + 1) / 2;
            geometry->after[i] = total / 2;
        }
        value *padded = pad_for_window(build, x, geometry, 0);
        levels[level] = flatten_blob(build, emit(build, &pool_operator, &settings, INPUTS(padded)));
    }
    return emit_concat(build, 1, levels, count);
}

static value *plan_statistics(layer_call *call) {
    builder *build = call->build;
    value *x = widen_outside(build, call->inputs[0], 4);
    value *mean = emit_mean(build, x, axes_from(2, x->rank));
    if (!key_int(call, 0, 0)) return flatten_blob(build, mean);
    value *centred = emit_binary(build, BINARY_SUBTRACT, x, mean);
    value *variance = emit_mean_square(build, centred, axes_from(2, x->rank));
    value *deviation = emit_unary(build, UNARY_SQRT, variance);
    return flatten_blob(build, emit_concat(build, 1, INPUTS(mean, deviation)));
}

static const struct {
    reduce_function function;
    bool squares;
    unary_function before, after;
} reductions[] = {
    {.function = REDUCE_SUM},
    {REDUCE_SUM, .before = UNARY_ABS},
    {REDUCE_SUM, .squares = true},
    {.function = REDUCE_MEAN},
    {.function = REDUCE_MAX},
    {.function = REDUCE_MIN},
    {.function = REDUCE_PRODUCT},
    {REDUCE_SUM, .before = UNARY_ABS},
    {REDUCE_SUM, .squares = true, .after = UNARY_SQRT},
    {REDUCE_SUM, .after = UNARY_LOG},
    {REDUCE_SUM, .before = UNARY_EXP, .after = UNARY_LOG},
};

static value *plan_reduction(layer_call *call) {
    builder *build = call->build;
    value *x = call->inputs[0];
    const int64_t kind = key_between(call, 0, 0, 0, COUNT_OF(reductions) - 1);
    const unsigned axes = key_int(call, 1, 1) || x->rank == 2
                              ? axes_from(1, x->rank)
                              : tensor_axes(call, key_list(call, 3), x->rank - 1);
    if (reductions[kind].squares) x = emit_binary(build, BINARY_MULTIPLY, x, x);
    x = emit_activation(build, (unary_settings){.function = reductions[kind].before}, x);
    x = emit_reduce(build, reductions[kind].function, x, axes, key_int(call, 4, 0));
    x = emit_activation(build, (unary_settings){.function = reductions[kind].after}, x);
    return scale_and_shift(build, widen_inside(build, x, 2), key_float(call, 2, 1), 0);
}

static value *load_reduction(layer_call *call) {
    if (key_list(call, 3)->count) expect_fixed_axes(call, 5);
    return defer(call, plan_reduction, call->inputs, 1);
}

static value *plan_cumulative_sum(layer_call *call) {
    value *x = call->inputs[0];
    const cumulate_settings settings = {CUMULATE_SUM, key_axis(call, 0, x)};
    return emit(call->build, &cumulate_operator, &settings, INPUTS(x));
}

/* A row of indices into the flat blob, with a row of the maxima above it if key 0 is set. */
static value *plan_arg_max(layer_call *call) {
    builder *build = call->build;
    const top_settings settings = {2, key_positive(call, 1, 1), .prefers_last = true};
    value *row = widen_outside(build, flatten_blob(build, call->inputs[0]), 3), *results[2];
    emit_node(build, &top_operator, &settings, INPUTS(row), results, 2);
    results[1] = emit_cast(build, results[1], LANNER_FLOAT32);
    return key_int(call, 0, 0) ? emit_concat(build, 1, results, 2) : results[1];
}

const layer_type ncnn_pooling_layers[] = {
    {"ArgMax", 1, .plan = plan_arg_max},
    {"CumulativeSum", 1, .plan = plan_cumulative_sum},
    {"Pooling", 1, .load = load_pooling, .variant = 2},
    {"Pooling1D", 1, .load = load_pooling, .variant = 1},
    {"Pooling3D", 1, .load = load_pooling, .variant = 3},
    {"Reduction", 1, .load = load_reduction, .flattens = true},
    {"SPP", 1, .plan = plan_pyramid, .flattens = true},
    {"StatisticsPooling", 1, .plan = plan_statistics, .flattens = true},
    {0},
};
