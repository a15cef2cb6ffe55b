/* The CPU's steps for sequence models, and its elementwise and reducing ones, against the
 * reference. */
#include "cpu_support.h"

#include "ops/attention.h"
#include "ops/recurrent.h"
#include "ops/reduce.h"
#include "ops/rotation.h"

#define TOLERANCE 1e-5f

static value *attention(builder *build) {
    const int64_t batch = pick(1, 2), groups = pick(1, 2), heads = groups * pick(1, 2);
    const int64_t queries = pick(1, pick(0, 1) ? 4 : 55), keys = pick(1, 150), depth = pick(1, 20);
    attention_settings settings = {.scale = 1.5f, .causal = pick(0, 1), .clears_nan = pick(0, 1)};
    settings.causal_offset = pick(-2, keys);
    value *q = random_input(build, SHAPE(batch, heads, queries, depth));
    value *k = random_input(build, SHAPE(batch, groups, keys, depth));
    value *v = random_input(build, SHAPE(batch, groups, keys, pick(1, 20)));
    const int64_t mask_rows = pick(0, 1) ? queries : 1;
    value *mask = pick(0, 1) ? random_constant(build, SHAPE(batch, 1, mask_rows, keys)) : NULL;
    return emit_attention(build, &settings, q, k, v, mask);
}

static value *rotation(builder *build) {
    static const int orders[][4] = {{0, 1, 2, 3}, {0, 2, 1, 3}, {0, 1, 3, 2}};
    const int *order = orders[pick(0, 2)];
    const int64_t size[] = {pick(1, 3), pick(1, 4), pick(1, 40), 2 * pick(1, 37)};
    const int64_t angles[] = {pick(0, 1) ? size[0] : 1, pick(0, 3) ? size[2] : 1, size[3] / 2};
    value *x = random_input(build, SHAPE(size[0], size[order[1]], size[order[2]], size[order[3]]));
    value *cosines = random_input(build, 3, angles), *sines = random_constant(build, 3, angles);
    x = emit_transpose(build, emit_unary(build, UNARY_NEGATE, x), order);
    return emit(build, &rotation_operator, &(rotation_settings){pick(0, 1)},
                INPUTS(x, cosines, sines));
}

static value *small_weights(builder *build, int64_t rows, int64_t columns) {
    return emit_binary(build, BINARY_MULTIPLY, random_constant(build, SHAPE(rows, columns)),
                       scalar_constant(build, LANNER_FLOAT32, 0.3));
}

static value *cells(builder *build) {
    static const int64_t gate_counts[] = {[CELL_PLAIN] = 1, [CELL_GRU] = 3, [CELL_LSTM] = 4};
    recurrent_settings settings = {(cell_kind)pick(CELL_PLAIN, CELL_LSTM), pick(0, 1), false,
                                   pick(0, 1)};
    const bool projects = settings.cell == CELL_LSTM && pick(0, 1);
    const int64_t steps = pick(1, 4), batch = pick(1, 6), size = pick(1, 37);
    const int64_t gates = gate_counts[settings.cell] * size, hidden = projects ? pick(1, 19) : size;
    recurrent_inputs inputs = {random_input(build, SHAPE(steps, batch, 3))};
    inputs.input_weights = small_weights(build, gates, 3);
    inputs.state_weights = small_weights(build, gates, hidden);
    if (projects) inputs.projection = small_weights(build, hidden, size);
    if (pick(0, 1)) inputs.state_bias = random_constant(build, SHAPE(gates));
    if (pick(0, 1)) inputs.hidden = random_input(build, SHAPE(batch, hidden));
    if (!pick(0, 2)) inputs.lengths = integer_input(build, LANNER_INT32, 0, steps, SHAPE(batch));
    if (pick(0, 1)) {
        static const unary_settings unusual[] = {
            {UNARY_HARD_SIGMOID, 0.2f, 0.5f}, {UNARY_SOFTSIGN}, {UNARY_TANH}};
        for (int i = 0; i < 3; i++) settings.activations[i] = unusual[pick(0, 2)];
        settings.coupled_gates = pick(0, 1);
    }
    settings.clip = 0.7f * (float)pick(0, 1);
    if (settings.cell == CELL_LSTM && pick(0, 1))
        inputs.peepholes = random_constant(build, SHAPE(3 * size));
    value *outputs[3];
    emit_recurrent(build, &settings, &inputs, outputs);
    return emit_binary(build, BINARY_ADD, outputs[0], outputs[1]);
}

/* [batch, channels, pixels], lying channels-last or not. */
static value *image(builder *build) {
    const int64_t batch = pick(1, 2), channels = pick(2, 40), pixels = pick(2, 140);
    if (pick(0, 1)) return random_input(build, SHAPE(batch, channels, pixels));
    return emit_transpose(build, random_input(build, SHAPE(batch, pixels, channels)),
                          (int[]){0, 2, 1});
}

static value *normalisation(builder *build) {
    value *x = image(build);
    const normalize_settings settings = {(int)pick(1, 2), 1e-2f, pick(0, 1)};
    const int64_t size = shape_product(x->shape, settings.first_axis, x->rank);
    value *scale = pick(0, 2) ? NULL : random_constant(build, SHAPE(size));
    return emit(build, &normalize_operator, &settings, INPUTS(x, scale, scale));
}

static value *reduction(builder *build) {
    value *x = emit(build, &softmax_operator, &(softmax_settings){(int)pick(1, 2), pick(0, 1)},
                    INPUTS(image(build)));
    const reduce_function function = (reduce_function)pick(REDUCE_SUM, REDUCE_MIN);
    return emit_reduce(build, function, x, (unsigned)pick(2, 7), true);
}

/* The sum reads x itself, which must outlive the node that could overwrite it. */
static value *sum_of_squares(builder *build) {
    value *x = emit_unary(build, UNARY_TANH, image(build));
    if (pick(0, 1)) x = emit_slice_axis(build, x, 2, 1, x->shape[2] - 1);
    value *squares = emit_binary(build, BINARY_MULTIPLY, x, x),
          *other = emit_unary(build, UNARY_EXP, x);
    const reduce_function function = (reduce_function)pick(REDUCE_SUM, REDUCE_MAX);
    return emit_binary(build, BINARY_ADD, other,
                       emit_reduce(build, function, squares, (unsigned)pick(1, 7), true));
}

/* The wish's kernel is the function. */
static value *one_function(builder *build) {
    const unary_settings settings = {(unary_function)wish.kernel, 0.3f, 0.8f};
    return emit_activation(build, settings, random_input(build, SHAPE(3, pick(1, 70))));
}

static value *selection(builder *build) {
    static const lanner_type types[] = {LANNER_INT8, LANNER_UINT16, LANNER_INT32, LANNER_INT64,
                                        LANNER_FLOAT16};
    const lanner_type type = types[pick(0, COUNT_OF(types) - 1)];
    const int64_t count = pick(1, 300);
    value *indices = integer_input(build, LANNER_INT64, 0, 6, SHAPE(count));
    value *x = emit_gather(build, random_constant(build, SHAPE(3, 7)), 1, indices);
    value *limits = integer_input(build, LANNER_INT32, 0, 6, SHAPE(3, 1));
    value *below = emit_binary(build, BINARY_LESS, emit_cast(build, indices, type),
                               emit_cast(build, limits, type));
    return emit_where(build, below, x, emit_cast(build, indices, LANNER_FLOAT32));
}

static void sequence_steps_match(void **state) {
    (void)state;
    expect_tuned(attention, WISH(0), 24, "attention", TOLERANCE);
    expect_tuned(rotation, WISH(0), 40, "rotation", TOLERANCE);
    expect_tuned(cells, WISH(0), 80, "recurrent", TOLERANCE);
    expect_tuned(normalisation, WISH(0), 24, "normalize", TOLERANCE);
}

static void array_steps_match(void **state) {
    (void)state;
    expect_tuned(reduction, WISH(0), 24, "reduce", TOLERANCE);
    expect_tuned(sum_of_squares, WISH(0), 80, "reduce", TOLERANCE);
    expect_tuned(selection, WISH(0), 20, "mixed", 0);
    for (int64_t function = UNARY_CLIP; function < UNARY_NOT; function++)
        expect_tuned(one_function, WISH(.kernel = function), 1, "elementwise", TOLERANCE);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(sequence_steps_match),
                                       cmocka_unit_test(array_steps_match)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
