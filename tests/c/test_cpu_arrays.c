/* The CPU's steps for other types than float32, for short rows and for samples, against the
 * reference. */
#include "cpu_support.h"

#include "ops/cumulate.h"
#include "ops/quantized_layer.h"
#include "ops/rank.h"
#include "ops/reduce.h"
#include "ops/sample.h"

#define TOLERANCE 1e-5f

static value *as_floats(builder *build, value *x) { return emit_cast(build, x, LANNER_FLOAT32); }

static lanner_type any_type(void) {
    static const lanner_type types[] = {LANNER_UINT8, LANNER_INT8,  LANNER_INT16,  LANNER_UINT32,
                                        LANNER_INT32, LANNER_INT64, LANNER_FLOAT64};
    return types[pick(0, COUNT_OF(types) - 1)];
}

static value *arithmetic(builder *build) {
    const lanner_type type = any_type();
    const int64_t rows = pick(1, 20), columns = pick(1, pick(0, 1) ? 5 : 150);
    value *a = emit_cast(
        build, integer_input(build, LANNER_FLOAT32, -200, 200, SHAPE(rows, columns)), type);
    const int64_t shape[] = {pick(0, 1) ? rows : 1, pick(0, 1) ? columns : 1};
    value *b = integer_input(build, type, 1, 9, 2, shape);
    return as_floats(build,
                     emit_binary(build, (binary_function)pick(BINARY_ADD, BINARY_MIN), a, b));
}

static value *totals(builder *build) {
    const int64_t shape[] = {pick(1, 4), pick(1, 40), pick(1, 70)};
    value *x = integer_input(build, any_type(), 0, 3, 3, shape);
    x = emit(build, &cumulate_operator, &(cumulate_settings){.axis = (int)pick(0, 2)}, INPUTS(x));
    const reduce_function function = (reduce_function)pick(REDUCE_SUM, REDUCE_MIN);
    return as_floats(build, emit_reduce(build, function, x, (unsigned)pick(1, 7), true));
}

static value *wide_product(builder *build) {
    static const lanner_type types[] = {LANNER_INT32, LANNER_INT64, LANNER_FLOAT64};
    const lanner_type type = types[pick(0, 2)];
    const int64_t rows = pick(1, 20), depth = pick(1, 9), columns = pick(1, 60);
    value *a = integer_input(build, type, -9, 9, SHAPE(2, rows, depth));
    value *b = integer_input(build, type, -9, 9, SHAPE(depth, columns));
    return as_floats(build, emit(build, &matmul_operator, NULL, INPUTS(a, b)));
}

static value *byte_product(builder *build) {
    const lanner_type types[] = {pick(0, 1) ? LANNER_UINT8 : LANNER_INT8,
                                 pick(0, 1) ? LANNER_UINT8 : LANNER_INT8};
    const int64_t rows = pick(1, pick(0, 4) ? 20 : 300), depth = pick(1, 70),
                  columns = pick(1, 150);
    const int64_t shapes[2][3] = {{pick(1, 2), rows, depth}, {pick(1, 2), depth, columns}};
    value *inputs[4];
    for (int i = 0; i < 2; i++) {
        inputs[i] = integer_input(build, types[i], 0, 255, 3, shapes[i]);
        inputs[2 + i] = pick(0, 2) ? integer_input(build, types[i], 0, 255, SHAPE(1)) : NULL;
    }
    return as_floats(build, emit_byte_product(build, inputs));
}

static value *short_rows(builder *build) {
    const int64_t rows = pick(1, 90), columns = pick(2, 9), step = pick(1, 4);
    const lanner_type type = pick(0, 1) ? LANNER_UINT8 : LANNER_FLOAT32;
    value *x = integer_input(build, type, 0, 255, SHAPE(rows, columns));
    const slice_settings reversed = {
        {0, columns - 1}, {step, -1}, {divide_up(rows, step), columns}};
    if (pick(0, 1)) x = emit_slice(build, x, &reversed);
    if (pick(0, 1)) x = emit_transpose(build, x, (int[]){1, 0});
    return as_floats(build, emit_reshape(build, x, SHAPE((int64_t)x->count)));
}

static value *short_lists(builder *build) {
    const int64_t rows = pick(1, 70), size = pick(2, 9);
    value *x = random_input(build, SHAPE(rows, size)), *best[2];
    x = emit(build, &softmax_operator, &(softmax_settings){1, pick(0, 1)}, INPUTS(x));
    emit_node(build, &top_operator, &(top_settings){1, 2}, &x, 1, best, 2);
    return best[0];
}

/* Gives the indices, which tell ties apart. Running sums bring ever better elements. */
static value *long_lists(builder *build) {
    const int64_t size = pick(20, pick(0, 1) ? 100 : 3000), spread = pick(0, 1) ? 3 : 9999;
    const int axis = (int)pick(0, 1);
    const top_settings top = {axis, pick(17, MIN(size, 300)), pick(0, 1)};
    value *x = integer_input(build, LANNER_INT32, -spread, spread + 1,
                             SHAPE(axis ? 3 : size, axis ? size : 3)),
          *best[2];
    if (pick(0, 1))
        x = emit(build, &cumulate_operator, &(cumulate_settings){.axis = axis}, INPUTS(x));
    emit_node(build, &top_operator, &top, INPUTS(as_floats(build, x)), best, 2);
    return as_floats(build, best[1]);
}

static value *byte_sums(builder *build) {
    const int64_t shape[] = {pick(1, 2), pick(1, 5), pick(1, 90), pick(8, 200)},
                  least = pick(0, 1) * 255;
    const grid points = {full_range(LANNER_UINT8), 0.25f, (int32_t)pick(0, 255)};
    value *x =
        emit_from_grid(build, &points, integer_input(build, LANNER_UINT8, least, 255, 4, shape));
    return emit_reduce(build, (reduce_function)pick(REDUCE_SUM, REDUCE_MAX), x,
                       (unsigned)pick(11, 15), true);
}

static value *samples(builder *build) {
    const sample_settings settings = {RESIZE_LINEAR, (outside_rule)pick(0, 1), pick(0, 1)};
    const int64_t image[] = {2, pick(1, 20), pick(1, 9), pick(1, 9)}, points = pick(1, 40);
    value *x = random_input(build, 4, image);
    return emit(build, &sample_operator, &settings,
                INPUTS(x, random_input(build, SHAPE(2, 1, points, 2))));
}

static void typed_steps_match(void **state) {
    (void)state;
    expect_tuned(arithmetic, WISH(0), 80, "mixed", 0);
    expect_tuned(totals, WISH(0), 40, NULL, 0);
    expect_tuned(wide_product, WISH(0), 20, "wide matmul", 0);
    expect_tuned(byte_sums, WISH(0), 30, "int8 sum", TOLERANCE);
    expect_tuned(byte_product, WISH(0), 30, "int8 matmul", 0);
}

static void steps_for_odd_shapes_match(void **state) {
    (void)state;
    expect_tuned(short_rows, WISH(0), 80, "copy", 0);
    expect_tuned(short_lists, WISH(0), 20, "softmax", TOLERANCE);
    expect_tuned(long_lists, WISH(0), 60, "sieve", 0);
    expect_tuned(samples, WISH(0), 20, "sample", TOLERANCE);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(typed_steps_match),
                                       cmocka_unit_test(steps_for_odd_shapes_match)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
