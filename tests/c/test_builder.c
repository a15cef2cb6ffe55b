/* The public builder and custom operators. */
#include "support.h"

#include <string.h>

#define NAMES(...)                                                                                 \
    (const char *[]){__VA_ARGS__}, sizeof((const char *[]){__VA_ARGS__}) / sizeof(char *)
#define INTEGERS(name, ...)                                                                        \
    {                                                                                              \
        name, sizeof((int64_t[]){__VA_ARGS__}) / sizeof(int64_t), .integers = (int64_t[]) {        \
            __VA_ARGS__                                                                            \
        }                                                                                          \
    }

/* Finishes a model with the output "y", and runs it on x. */
static lanner_status run_built(lanner_builder *builder, const lanner_options *options,
                               const lanner_tensor *x, lanner_tensor *y, lanner_error *error) {
    lanner_builder_input(builder, x);
    lanner_builder_output(builder, "y");
    lanner_model *model;
    lanner_status status = lanner_builder_finish(builder, options, &model, error);
    if (status == LANNER_OK) status = lanner_run(model, x, 1, y, NULL, error);
    lanner_model_free(model);
    return status;
}

static void expect_result(lanner_builder *builder, const lanner_options *options,
                          const lanner_tensor *x, const lanner_tensor *expected) {
    lanner_tensor y;
    lanner_error error;
    expect_ok(run_built(builder, options, x, &y, &error), &error);
    assert_int_equal(y.type, LANNER_FLOAT32);
    assert_int_equal(y.rank, expected->rank);
    assert_memory_equal(y.shape, expected->shape, (size_t)y.rank * sizeof(int64_t));
    expect_close("y", expected->data, y.data, lanner_tensor_count(&y), 1e-6f);
    lanner_tensor_free(&y);
}

static lanner_tensor counted_block(void) {
    static float numbers[24];
    for (int i = 0; i < 24; i++) numbers[i] = (float)i;
    return (lanner_tensor){"x", LANNER_FLOAT32, 3, {2, 3, 4}, numbers};
}

static void reshapes(void **state) {
    (void)state;
    const lanner_tensor x = counted_block();
    lanner_builder *builder = lanner_builder_create();
    lanner_builder_constant(builder,
                            &(lanner_tensor){"shape", LANNER_INT64, 1, {1}, (int64_t[]){-1}});
    lanner_builder_node(builder, &(lanner_node){"Reshape", NULL, NAMES("x", "shape"), NAMES("y")});
    expect_result(builder, NULL, &x, &(lanner_tensor){.rank = 1, {24}, x.data});
}

static void transposes(void **state) {
    (void)state;
    const lanner_tensor x = counted_block();
    float expected[24];
    for (size_t i = 0; i < 12; i++) expected[2 * i] = (float)i, expected[2 * i + 1] = (float)i + 12;
    lanner_builder *builder = lanner_builder_create();
    const lanner_attribute order = INTEGERS("perm", 1, 2, 0);
    lanner_builder_node(builder,
                        &(lanner_node){"Transpose", NULL, NAMES("x"), NAMES("y"), &order, 1});
    expect_result(builder, NULL, &x, &(lanner_tensor){.rank = 3, {3, 4, 2}, expected});
}

/* max((convolution + bias) * scale + shift, 0), on pixels whose channels lie last. */
static void convolves_scales_and_rectifies(void **state) {
    (void)state;
    float pixels[9 * 4], ones[4 * 4 * 9], expected[4 * 4];
    for (int i = 0; i < 9 * 4; i++) pixels[i] = (float)(i % 4 + 1);
    for (int i = 0; i < 4 * 4 * 9; i++) ones[i] = 1;
    for (int i = 0; i < 4 * 4; i++) expected[i] = i % 4 == 3 ? 141 : 42;
    lanner_builder *builder = lanner_builder_create();
    lanner_builder_constant(builder,
                            &(lanner_tensor){"filters", LANNER_FLOAT32, 4, {4, 4, 3, 3}, ones});
    lanner_builder_constant(
        builder, &(lanner_tensor){"bias", LANNER_FLOAT32, 1, {4}, (float[]){1, 1, 1, 100}});
    lanner_builder_constant(builder, &(lanner_tensor){"one", LANNER_FLOAT32, 3, {4, 1, 1}, ones});
    memset(ones, 0, sizeof ones); /* the builder has its own copy */
    const lanner_attribute window[] = {INTEGERS("pads", 1, 1, 1, 1), INTEGERS("strides", 2, 2)};
    const lanner_attribute orders[] = {INTEGERS("perm", 0, 3, 1, 2), INTEGERS("perm", 0, 2, 3, 1)};
    const lanner_node nodes[] = {
        {"Transpose", NULL, NAMES("x"), NAMES("planes"), &orders[0], 1},
        {"Conv", "stem", NAMES("planes", "filters", "bias"), NAMES("sums"), window, 2},
        {"Mul", NULL, NAMES("sums", "one"), NAMES("scaled")},
        {"Add", NULL, NAMES("scaled", "one"), NAMES("shifted")},
        {"Relu", NULL, NAMES("shifted"), NAMES("rectified")},
        {"Transpose", NULL, NAMES("rectified"), NAMES("y"), &orders[1], 1},
    };
    for (size_t i = sizeof nodes / sizeof *nodes; i-- > 0;) lanner_builder_node(builder, &nodes[i]);
    expect_result(builder, NULL, &(lanner_tensor){"x", LANNER_FLOAT32, 4, {1, 3, 3, 4}, pixels},
                  &(lanner_tensor){.rank = 4, {1, 2, 2, 4}, expected});
}

static void expect_refusal(lanner_builder *builder, const lanner_options *options,
                           lanner_status status, const char *words) {
    const lanner_tensor x = counted_block();
    lanner_tensor y;
    lanner_error error;
    assert_int_equal(run_built(builder, options, &x, &y, &error), status);
    if (!strstr(error.message, words)) fail_test("\"%s\" lacks \"%s\"", error.message, words);
}

static void keeps_the_first_mistake(void **state) {
    (void)state;
    const lanner_attribute two_kinds = {"alpha", 1, (int64_t[]){1}, (float[]){1}};
    const struct {
        lanner_node node;
        lanner_status status;
        const char *words;
    } mistakes[] = {
        {{"Frobnicate", NULL, NAMES("x"), NAMES("y")}, LANNER_UNSUPPORTED, "Frobnicate"},
        {{"Add", "sum", NAMES("x", "z"), NAMES("y")},
         LANNER_INVALID_MODEL,
         "Add \"sum\": nothing defines the tensor \"z\""},
        {{"Add", NULL, NAMES("x"), NAMES("y")}, LANNER_INVALID_MODEL, "input 2 is missing"},
        {{"Add", NULL, NAMES("x", "y"), NAMES("y")}, LANNER_INVALID_MODEL, "cycle"},
        {{"Relu", NULL, NULL, 1, NAMES("y")}, LANNER_INVALID_ARGUMENT, "NULL"},
        {{NULL, NULL, NAMES("x"), NAMES("y")}, LANNER_INVALID_ARGUMENT, "NULL"},
        {{"Elu", NULL, NAMES("x"), NAMES("y"), &two_kinds, 1}, LANNER_INVALID_ARGUMENT, "alpha"},
        {{"If", NULL, NAMES("x"), NAMES("y")}, LANNER_INVALID_MODEL, "branch"},
        {{"MatMul", NULL, NAMES("x", "x"), NAMES("y")}, LANNER_INVALID_SHAPE, "[2, 3, 4]"},
    };
    for (size_t i = 0; i < sizeof mistakes / sizeof *mistakes; i++) {
        lanner_builder *builder = lanner_builder_create();
        lanner_builder_node(builder, &mistakes[i].node);
        expect_refusal(builder, NULL, mistakes[i].status, mistakes[i].words);
    }
    lanner_builder *builder = lanner_builder_create();
    lanner_builder_constant(builder, &(lanner_tensor){"w", LANNER_FLOAT32, 1, {-3}, (float[]){0}});
    lanner_builder_constant(builder, &(lanner_tensor){"later", LANNER_FLOAT32, 1, {3}});
    expect_refusal(builder, NULL, LANNER_INVALID_SHAPE, "constant \"w\"");
    expect_refusal(NULL, NULL, LANNER_OUT_OF_MEMORY, "memory");
}

/* The first `count` elements, a constant input, plus the attribute and the context's number. */
static lanner_status head_shape(void *context, const lanner_operands *call, lanner_error *error) {
    (void)context;
    assert_null(call->inputs[0].data);
    const int64_t count = *(const int64_t *)call->inputs[1].data;
    call->outputs[0] = (lanner_tensor){.type = LANNER_FLOAT32, 1, {count}};
    if (count <= (int64_t)lanner_tensor_count(&call->inputs[0])) return LANNER_OK;
    *error = (lanner_error){LANNER_INVALID_SHAPE, "too few elements"};
    return error->status;
}

static lanner_status head_run(void *context, const lanner_operands *call, lanner_error *error) {
    (void)error;
    for (int64_t i = 0; i < call->outputs[0].shape[0]; i++)
        ((float *)call->outputs[0].data)[i] = ((const float *)call->inputs[0].data)[i] +
                                              call->attributes[0].floats[0] + *(float *)context;
    return LANNER_OK;
}

static lanner_builder *head_of(int64_t count) {
    lanner_builder *builder = lanner_builder_create();
    const lanner_attribute shift = {"shift", 1, .floats = (float[]){10}};
    lanner_builder_constant(builder, &(lanner_tensor){"count", LANNER_INT64, .data = &count});
    lanner_builder_node(
        builder, &(lanner_node){"my.Head", "first", NAMES("x", "count"), NAMES("y"), &shift, 1});
    return builder;
}

static void calls_custom_operators(void **state) {
    (void)state;
    const lanner_tensor x = counted_block();
    lanner_operator head = {"my.Head", head_shape, head_run, (float[]){100}};
    const lanner_options options = {.operators = &head, .operator_count = 1};
    expect_result(head_of(3), &options, &x,
                  &(lanner_tensor){.rank = 1, {3}, (float[]){110, 111, 112}});
    expect_refusal(head_of(25), &options, LANNER_INVALID_SHAPE,
                   "my.Head \"first\": too few elements");
    expect_refusal(head_of(-1), &options, LANNER_INVALID_SHAPE, "negative");
    expect_refusal(head_of(3), NULL, LANNER_UNSUPPORTED, "my.Head");
    head.run = NULL;
    expect_refusal(head_of(3), &options, LANNER_INVALID_ARGUMENT, "kernel");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(reshapes),
        cmocka_unit_test(transposes),
        cmocka_unit_test(convolves_scales_and_rectifies),
        cmocka_unit_test(keeps_the_first_mistake),
        cmocka_unit_test(calls_custom_operators),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
