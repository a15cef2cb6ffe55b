/* Draws layers as the wishes say. */
#include "layer_recipes.h"

#include "ops/attention.h"
#include "ops/reduce.h"

struct wishes wish;

static int64_t size_or(int64_t wished, int64_t most) { return wished ? wished : pick(1, most); }

static value *operand(builder *build, int rank, const int64_t *shape) {
    value *x = random_input(build, rank, shape);
    if (wish.after_relu)
        x = emit_activation(
            build, (unary_settings){UNARY_CLIP, 0, INFINITY},
            emit_binary(build, BINARY_SUBTRACT, x, scalar_constant(build, LANNER_FLOAT32, 0.5)));
    return wish.after_node ? emit_unary(build, UNARY_TANH, x) : x;
}

static window random_window(int rank) {
    if (wish.rank) rank = wish.rank;
    window frame = {rank};
    const int64_t thin_axis = wish.is_thin ? pick(0, 1) : -1;
    for (int axis = 0; axis < rank; axis++) {
        frame.kernel[axis] = axis == thin_axis ? 1 : size_or(wish.kernel, 4);
        frame.stride[axis] = wish.kernel ? MAX(wish.stride, 1) : pick(1, 3);
        frame.dilation[axis] = wish.kernel ? MAX(wish.dilation, 1) : pick(0, 2) ? 1 : 2;
        frame.before[axis] = pick(0, frame.kernel[axis] / 2 * MAX(wish.dilation, 1) + wish.is_thin);
        frame.after[axis] = pick(0, (frame.kernel[axis] - 1) / 2);
        if (wish.pads_fully)
            frame.before[axis] = frame.after[axis] = window_extent(&frame, axis) - 1;
    }
    return frame;
}

static value *random_image(builder *build, const window *frame, int64_t channels) {
    int64_t shape[5] = {size_or(wish.items, 2), channels};
    for (int axis = 0; axis < frame->rank; axis++)
        shape[axis + 2] = window_extent(frame, axis) - 1 + size_or(wish.side, 9);
    return operand(build, frame->rank + 2, shape);
}

value *with_epilogue(builder *build, value *y) {
    const int64_t order = pick(0, 3);
    value *residual = order < 2 ? random_input(build, y->rank, y->shape) : NULL;
    if (order == 0) y = emit_binary(build, BINARY_ADD, y, residual);
    static const unary_settings activations[] = {{UNARY_LEAKY_RELU, 0.25f}, {UNARY_CLIP, -0.5f, 3}};
    if (order < 3) y = emit_activation(build, activations[pick(0, 1)], y);
    return order == 1 ? emit_binary(build, BINARY_ADD, y, residual) : y;
}

value *random_convolution(builder *build) {
    const convolution_settings settings = {.window =
                                               random_window(wish.kernel || pick(0, 4) ? 2 : 1),
                                           .groups = size_or(wish.groups, 3)};
    const int64_t *kernel = settings.window.kernel, groups = settings.groups;
    const int64_t inputs = size_or(wish.inputs, 9), outputs = size_or(wish.outputs, 9);
    const bool transposed = wish.op == &deconvolution_operator;
    const int64_t shape[] = {groups * (transposed ? inputs : outputs),
                             transposed ? outputs : inputs, kernel[0], kernel[1], kernel[2]};
    value *x = random_image(build, &settings.window, groups * inputs);
    value *weights =
        (wish.computed_weights ? random_input : random_constant)(build, x->rank, shape);
    /* Errors are judged beside the largest result, so a clip must not hide how large the sums are.
     */
    const double depth = (double)weights->count / (double)(groups * outputs);
    if (depth > 100)
        weights = emit_binary(build, BINARY_MULTIPLY, weights,
                              scalar_constant(build, LANNER_FLOAT32, 0.25));
    value *bias = pick(0, 2) ? random_constant(build, SHAPE(groups * outputs)) : NULL;
    value *scale = pick(0, 1) ? random_constant(build, SHAPE(groups * outputs)) : NULL;
    return with_epilogue(build, emit(build, wish.op ? wish.op : &convolution_operator, &settings,
                                     INPUTS(x, weights, bias, scale)));
}

value *random_pool(builder *build) {
    const pool_settings settings = {random_window(pick(0, 4) ? 2 : 1), pick(0, 2) == 0, pick(0, 1),
                                    pick(0, 1)};
    return emit(build, &pool_operator, &settings,
                INPUTS(random_image(build, &settings.window, size_or(wish.inputs, 9))));
}

value *random_local_response(builder *build) {
    const local_response_settings settings = {pick(1, 6), 0.7f, 0.75f, 1.5f};
    return emit(build, &local_response_operator, &settings,
                INPUTS(random_input(build, SHAPE(2, 7, 3, 5))));
}

value *random_dense(builder *build) {
    const matmul_settings settings = {.transposed_weights = pick(0, 1)};
    const int64_t sizes[] = {size_or(wish.inputs, 70), size_or(wish.outputs, 70)};
    value *x = operand(build, SHAPE(size_or(wish.items, 3), size_or(wish.side, 5), sizes[0]));
    value *weights = random_constant(
        build, SHAPE(sizes[settings.transposed_weights], sizes[!settings.transposed_weights]));
    return with_epilogue(build, emit(build, &matmul_operator, &settings,
                                     INPUTS(x, weights, random_constant(build, 1, &sizes[1]))));
}

/* Vectors too, and leading axes that broadcast. */
value *random_product(builder *build) {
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

value *random_attention(builder *build) {
    const attention_settings settings = {0.6f, pick(0, 1), pick(-2, 3), true};
    const int64_t heads = pick(1, 2), queries = size_or(wish.side, 9), keys = size_or(wish.side, 9),
                  depth = pick(1, 9);
    value *q = random_input(build, SHAPE(2, heads * pick(1, 2), queries, depth));
    value *k = random_input(build, SHAPE(2, heads, keys, depth));
    value *v = random_input(build, SHAPE(2, heads, keys, 5));
    return emit_attention(build, &settings, q, k, v,
                          pick(0, 1) ? random_input(build, SHAPE(2, 1, 1, keys)) : NULL);
}
