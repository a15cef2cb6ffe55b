/* OpenVX's rules for references, patches, verification and the log. The layers' arithmetic is
 * compared with ONNX Runtime's in test_openvx.py. */
#include <vx_amd_nn.h>
#include <vx_ext_amd.h>

#include <setjmp.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>

#include <cmocka.h>

#define DIMS(...) sizeof((vx_size[]){__VA_ARGS__}) / sizeof(vx_size), ((vx_size[]){__VA_ARGS__})
#define FLOATS(...) ((float[]){__VA_ARGS__})
#define STATUS(object) vxGetStatus((vx_reference)(object))
#define OK(status) assert_int_equal((status), VX_SUCCESS)
#define HOST VX_MEMORY_TYPE_HOST

static vx_context context;
static vx_graph graph;
static char logged[2 * VX_MAX_LOG_MESSAGE_LEN];
static vx_reference logged_about;

static void keep_entry(vx_context from, vx_reference about, vx_status status,
                       const vx_char text[]) {
    assert_ptr_equal(from, context);
    assert_int_not_equal(status, VX_SUCCESS);
    snprintf(logged, sizeof logged, "%s", text);
    logged_about = about;
}

static int begin(void **state) {
    (void)state;
    context = vxCreateContext();
    graph = vxCreateGraph(context);
    vxRegisterLogCallback(context, keep_entry, vx_false_e);
    *logged = '\0';
    return vxLoadKernels(context, "vx_nn");
}

/* The sanitized build sees whatever this fails to free. */
static int end(void **state) {
    (void)state;
    return vxReleaseContext(&context) || context;
}

/* Writes all of a tensor, or checks it. */
static void visit(vx_tensor tensor, const float *numbers, bool writes) {
    vx_size count, dims[4], strides[4];
    vx_map_id map;
    float *data;
    OK(vxQueryTensor(tensor, VX_TENSOR_NUMBER_OF_DIMS, &count, sizeof count));
    OK(vxQueryTensor(tensor, VX_TENSOR_DIMS, dims, sizeof dims));
    OK(vxMapTensorPatch(tensor, count, NULL, NULL, &map, strides, (void **)&data, VX_WRITE_ONLY,
                        HOST, 0));
    for (size_t i = 0; i < dims[count - 1] * strides[count - 1] / sizeof *data; i++) {
        if (writes) data[i] = numbers[i];
        assert_float_equal(data[i], numbers[i], 1e-6f);
    }
    OK(vxUnmapTensorPatch(tensor, map));
}

static vx_tensor tensor(vx_size count, const vx_size *dims, const float *numbers) {
    vx_tensor result = vxCreateTensor(context, count, dims, VX_TYPE_FLOAT32, 0);
    OK(STATUS(result));
    if (numbers) visit(result, numbers, true);
    return result;
}

static void expect_result(vx_tensor output, const float *numbers) {
    if (vxProcessGraph(graph)) fail_msg("%s", logged);
    visit(output, numbers, false);
}

static vx_tensor virtual_pair(vx_graph owner) {
    return vxCreateVirtualTensor(owner, DIMS(2), VX_TYPE_FLOAT32, 0);
}

static vx_node add(vx_tensor a, vx_tensor b, vx_tensor sum) {
    return vxTensorAddNode(graph, a, b, VX_CONVERT_POLICY_SATURATE, sum);
}

static void test_a_graph_keeps_what_it_uses(void **state) {
    (void)state;
    vx_tensor x = tensor(DIMS(2), FLOATS(1, -2)), between = virtual_pair(graph);
    vx_tensor y = tensor(DIMS(2), NULL), stale = x;
    vx_scalar scale = vxCreateScalar(context, VX_TYPE_FLOAT32, FLOATS(0.5f));
    vx_node second = vxTensorMultiplyNode(graph, between, x, scale, 0, 0, y);
    vx_node first = add(x, x, between);
    vx_uint32 handles;
    assert_ptr_equal(vxGetContext((vx_reference)first), context);
    OK(vxRetainReference((vx_reference)x));
    OK(vxQueryReference((vx_reference)x, VX_REFERENCE_COUNT, &handles, sizeof handles));
    assert_int_equal(handles, 2);
    OK(vxReleaseReference(&(vx_reference){(vx_reference)x}));
    assert_int_equal(vxReleaseScalar((vx_scalar *)&x), VX_ERROR_INVALID_REFERENCE);
    OK(vxReleaseTensor(&x) | vxReleaseTensor(&between) | vxReleaseScalar(&scale));
    OK(vxReleaseNode(&first) | vxReleaseNode(&second));
    assert_true(!x && !between && !scale && !first);
    assert_int_equal(vxReleaseTensor(&x), VX_ERROR_INVALID_REFERENCE);
    assert_int_equal(vxReleaseTensor(&stale), VX_ERROR_INVALID_REFERENCE);
    expect_result(y, FLOATS(1, 4));
    OK(vxReleaseGraph(&graph));
    visit(y, FLOATS(1, 4), false);
}

static void test_changes_after_verification_count(void **state) {
    (void)state;
    vx_tensor x = tensor(DIMS(2), FLOATS(1, -2)), weights = tensor(DIMS(2, 1), FLOATS(3, 4));
    vx_tensor product = tensor(DIMS(1), NULL), y = tensor(DIMS(1), NULL);
    vxFullyConnectedLayer(graph, x, weights, NULL, 0, 0, product);
    vx_node line = vxActivationLayer(graph, product, VX_NN_ACTIVATION_LINEAR, 2, 1, y);
    assert_false(vxIsGraphVerified(graph));
    expect_result(y, FLOATS(-9));
    assert_true(vxIsGraphVerified(graph));
    visit(x, FLOATS(1, 1), true);
    expect_result(y, FLOATS(15));
    visit(weights, FLOATS(1, 1), true);
    expect_result(y, FLOATS(5));
    vx_scalar slope = vxCreateScalar(context, VX_TYPE_FLOAT32, FLOATS(3));
    OK(vxSetParameterByIndex(line, 2, (vx_reference)slope));
    expect_result(y, FLOATS(7));
    OK(vxCopyScalar(slope, FLOATS(4), VX_WRITE_ONLY, HOST));
    expect_result(y, FLOATS(9));

    vx_graph other = vxCreateGraph(context);
    vxCopyNode(other, (vx_reference)tensor(DIMS(2), FLOATS(5, 5)), (vx_reference)weights);
    OK(vxScheduleGraph(other));
    assert_int_equal(vxProcessGraph(other), VX_ERROR_GRAPH_SCHEDULED);
    OK(vxWaitGraph(other));
    expect_result(y, FLOATS(41));
    OK(vxRemoveNode(&line));
    visit(x, FLOATS(0, 1), true);
    expect_result(product, FLOATS(5));
    visit(y, FLOATS(41), false);
}

static void test_patches(void **state) {
    (void)state;
    vx_tensor x = tensor(DIMS(3, 2), FLOATS(0, 1, 2, 3, 4, 5));
    const vx_size start[] = {1, 0}, stop[] = {3, 2}, transposed[] = {8, 4};
    float copy[4], *data;
    OK(vxCopyTensorPatch(x, 2, start, stop, transposed, copy, VX_READ_ONLY, HOST));
    assert_memory_equal(copy, FLOATS(1, 4, 2, 5), sizeof copy);
    OK(vxCopyTensorPatch(x, 2, start, stop, (vx_size[]){4, 8}, copy, VX_WRITE_ONLY, HOST));
    visit(x, FLOATS(0, 1, 4, 3, 2, 5), false);
    vx_size strides[2];
    vx_map_id map;
    OK(vxMapTensorPatch(x, 2, start, stop, &map, strides, (void **)&data, VX_READ_ONLY, HOST));
    assert_true(*data == 1 && strides[0] == 4 && strides[1] == 12);
    OK(vxUnmapTensorPatch(x, map));
    assert_int_equal(vxUnmapTensorPatch(x, map), VX_ERROR_INVALID_PARAMETERS);
    assert_int_equal(
        vxCopyTensorPatch(x, 2, start, (vx_size[]){4, 2}, strides, copy, VX_READ_ONLY, HOST),
        VX_ERROR_INVALID_PARAMETERS);
    assert_int_equal(
        vxCopyTensorPatch(virtual_pair(graph), 1, NULL, NULL, strides, copy, VX_READ_ONLY, HOST),
        VX_ERROR_OPTIMIZED_AWAY);
}

/* Two windows of 3 on 7 cells: AMD's stride is 4, where Khronos's would be 3. */
static void test_strides_are_amds(void **state) {
    (void)state;
    vx_tensor y = tensor(DIMS(2, 1, 1), NULL);
    vxPoolingLayer(graph, tensor(DIMS(7, 1, 1), FLOATS(0, 1, 2, 3, 4, 5, 6)), VX_NN_POOLING_MAX, 3,
                   1, 0, 0, VX_ROUND_POLICY_TO_NEAREST_EVEN, y);
    expect_result(y, FLOATS(2, 6));
}

static void test_amds_fused_activations(void **state) {
    (void)state;
    vx_tensor x = tensor(DIMS(2, 1, 1), FLOATS(3, -3)), leaky = tensor(DIMS(2, 1, 1), NULL);
    vx_tensor rectified = tensor(DIMS(2, 1, 1), NULL);
    const vx_nn_convolution_params_t plain = {0};
    OK(vxSetParameterByIndex(vxConvolutionLayer(graph, x, tensor(DIMS(1, 1, 1, 1), FLOATS(2)), NULL,
                                                &plain, sizeof plain, leaky),
                             5,
                             (vx_reference)vxCreateScalar(context, VX_TYPE_FLOAT32, FLOATS(0.5f))));
    OK(vxSetParameterByIndex(vxPoolingLayer(graph, x, VX_NN_POOLING_AVG, 1, 1, 0, 0, 0, rectified),
                             9,
                             (vx_reference)vxCreateScalar(context, VX_TYPE_INT32, &(vx_int32){1})));
    expect_result(leaky, FLOATS(6, -3));
    visit(rectified, FLOATS(3, 0), false);
}

static void test_layers_that_onnx_lacks(void **state) {
    (void)state;
    vx_tensor x = tensor(DIMS(2, 1, 1), FLOATS(3, -3)), two = tensor(DIMS(1), FLOATS(2)), y[5];
    for (size_t i = 0; i < 5; i++) y[i] = tensor(DIMS(2, 1, 1), NULL);
    vxActivationLayer(graph, x, VX_NN_ACTIVATION_SQUARE, 0, 0, y[0]);
    vxScaleLayer(graph, x, two, two, y[1]);
    vxBatchNormalizationLayer(graph, x, two, two, two, NULL, 14, y[2]);
    vxNormalizationLayer(graph, x, VX_NN_NORMALIZATION_SAME_MAP, 3, 1.5f, 1, y[3]);
    vxActivationLayer(graph, x, VX_NN_ACTIVATION_HYPERBOLIC_TAN, 2, 100, y[4]);
    expect_result(y[0], FLOATS(9, 9));
    visit(y[1], FLOATS(8, -4), false);
    visit(y[2], FLOATS(0.5f, -2.5f), false);
    visit(y[3], FLOATS(0.75f, -0.75f), false);
    visit(y[4], FLOATS(2, -2), false);
}

/* Starts a new graph afterwards. */
static void expect_refusal(vx_status status, const char *words) {
    assert_int_equal(vxProcessGraph(graph), status);
    if (!strstr(logged, words)) fail_msg("\"%s\" lacks \"%s\"", logged, words);
    assert_false(vxIsGraphVerified(graph));
    OK(vxReleaseGraph(&graph));
    graph = vxCreateGraph(context);
}

static void test_verification_errors(void **state) {
    (void)state;
    vx_tensor a = tensor(DIMS(2), NULL), b = tensor(DIMS(2), NULL), c = tensor(DIMS(2), NULL);
    vx_tensor image = tensor(DIMS(11, 11, 2), NULL);
    expect_refusal(VX_ERROR_INVALID_GRAPH, "no nodes");
    add(a, a, b), add(a, a, b);
    expect_refusal(VX_ERROR_MULTIPLE_WRITERS, "writes");
    add(a, c, b), add(a, b, c);
    expect_refusal(VX_ERROR_INVALID_GRAPH, "cycle");
    add(a, virtual_pair(graph), b);
    expect_refusal(VX_ERROR_INVALID_GRAPH, "no node writes");
    add(a, a, virtual_pair(vxCreateGraph(context)));
    expect_refusal(VX_ERROR_INVALID_SCOPE, "another graph");
    add(a, vxCreateTensor(context, DIMS(2), VX_TYPE_INT16, 8), b);
    expect_refusal(VX_ERROR_INVALID_TYPE, "found int16");
    OK(vxSetReferenceName((vx_reference)add(a, a, tensor(DIMS(3), NULL)), "sum"));
    expect_refusal(VX_ERROR_INVALID_DIMENSION, "vxTensorAddNode \"sum\": expected parameter 3 to "
                                               "have the dims (1, 1, 2, 1), found (1, 1, 3, 1)");
    vxFullyConnectedLayer(graph, a, tensor(DIMS(3, 2), NULL), NULL, 0, 0, b);
    expect_refusal(VX_ERROR_INVALID_DIMENSION, "parameter 1");
    vxConcatLayer(graph, c, a, b, NULL, NULL, NULL, NULL, NULL, NULL);
    expect_refusal(VX_ERROR_INVALID_DIMENSION, "(1, 1, 4, 1)");
    vxActivationLayer(graph, a, 77, 0, 0, b);
    expect_refusal(VX_ERROR_INVALID_VALUE, "no activation");
    vxPoolingLayer(graph, image, VX_NN_POOLING_MAX, 1, 1, 0, 0, 0, tensor(DIMS(9, 9, 2), NULL));
    expect_refusal(VX_ERROR_INVALID_DIMENSION, "no stride");
    vxPoolingLayer(graph, image, VX_NN_POOLING_MAX, SIZE_MAX, 1, 0, 0, 0, a);
    expect_refusal(VX_ERROR_INVALID_DIMENSION, "no stride");
    add(a, a, virtual_pair(graph));
    OK(vxProcessGraph(graph));
}

static void test_failed_creations(void **state) {
    (void)state;
    vx_tensor a = tensor(DIMS(2), NULL);
    vx_tensor huge = vxCreateTensor(context, DIMS(1 << 30, 1 << 30, 1 << 30), VX_TYPE_FLOAT32, 0);
    assert_int_equal(STATUS(huge), VX_ERROR_INVALID_DIMENSION);
    assert_int_equal(STATUS(vxCreateTensor(context, DIMS(2), 999, 0)), VX_ERROR_INVALID_TYPE);
    assert_int_equal(STATUS(vxCreateGraph(NULL)), VX_ERROR_INVALID_REFERENCE);
    assert_int_equal(STATUS(add(a, huge, a)), VX_ERROR_INVALID_REFERENCE);
    assert_int_equal(STATUS(vxTensorMultiplyNode(graph, a, a, NULL, 0, 0, a)),
                     VX_ERROR_INVALID_REFERENCE);
    vx_node node = add(a, a, a);
    assert_int_equal(vxSetParameterByIndex(node, 2, (vx_reference)a), VX_ERROR_INVALID_TYPE);
    assert_int_equal(vxSetParameterByIndex(node, 4, (vx_reference)a), VX_ERROR_INVALID_PARAMETERS);
    vx_uint32 nodes;
    OK(vxQueryGraph(graph, VX_GRAPH_NUMNODES, &nodes, sizeof nodes));
    assert_int_equal(nodes, 1);
    assert_int_not_equal(vxLoadKernels(context, "vx_opencv"), VX_SUCCESS);
}

static void test_the_log(void **state) {
    (void)state;
    vxAddLogEntry((vx_reference)graph, VX_SUCCESS, "dropped");
    assert_string_equal(logged, "");
    vxAddLogEntry((vx_reference)graph, VX_FAILURE, "%s %d", "entry", 1);
    assert_string_equal(logged, "entry 1");
    assert_ptr_equal(logged_about, graph);
    vxAddLogEntry((vx_reference)context, VX_FAILURE, "%5000d", 1);
    vxRegisterLogCallback(context, NULL, vx_false_e);
    vxAddLogEntry((vx_reference)context, VX_FAILURE, "unheard");
    assert_int_equal(strlen(logged), VX_MAX_LOG_MESSAGE_LEN - 1);
}

#define TEST(function) cmocka_unit_test_setup_teardown(function, begin, end)

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(test_a_graph_keeps_what_it_uses),
        TEST(test_changes_after_verification_count),
        TEST(test_patches),
        TEST(test_strides_are_amds),
        TEST(test_amds_fused_activations),
        TEST(test_layers_that_onnx_lacks),
        TEST(test_verification_errors),
        TEST(test_failed_creations),
        TEST(test_the_log),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
