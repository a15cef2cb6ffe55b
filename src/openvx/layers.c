/* The layers that have no window, each as ONNX operators. */
#include "translation.h"

static vx_status fully_connected(translation *step) {
    const int64_t batch = shape_at(step, 0)[N], inputs = count_at(step, 0) / batch;
    const int64_t outputs = shape_at(step, 1)[N], shape[] = {batch, outputs, 1, 1};
    if (count_at(step, 1) / outputs != inputs)
        TRY(check_shape(step, 1, SIZES(outputs, inputs, 1, 1)));
    TRY(check_count(step, 2, outputs));
    const char *product = apply(step, "Gemm",
                                NAMES(reshaped(step, name_at(step, 0), 2, SIZES(batch, inputs)),
                                      reshaped(step, name_at(step, 1), 2, SIZES(outputs, inputs)),
                                      vector_at(step, 2)),
                                ATTRIBUTES(INTEGERS("transB", 1)));
    return give(step, 5, reshaped(step, product, 4, shape), shape);
}

vx_node vxFullyConnectedLayer(vx_graph graph, vx_tensor input, vx_tensor weights, vx_tensor biases,
                              vx_enum overflow_policy, vx_enum rounding_policy, vx_tensor output) {
    static const layer kind = {"vxFullyConnectedLayer", "IWwEEO", fully_connected};
    return add_node(graph, &kind,
                    ARGUMENTS(input, weights, biases, &overflow_policy, &rounding_policy, output));
}

/* NULL if there is no such function. */
static const char *activate(translation *step, vx_enum function, const char *x, float a, float b) {
    switch (function) {
    case VX_NN_ACTIVATION_LOGISTIC: return apply(step, "Sigmoid", NAMES(x), NULL);
    case VX_NN_ACTIVATION_HYPERBOLIC_TAN:
        if (a == 0 && b == 0) a = b = 1;
        return affine(step, apply(step, "Tanh", NAMES(affine(step, x, b, 0)), NULL), a, 0);
    case VX_NN_ACTIVATION_RELU: return apply(step, "Relu", NAMES(x), NULL);
    case VX_NN_ACTIVATION_BRELU:
        return apply(step, "Clip", NAMES(x, number(step, 0), number(step, a)), NULL);
    case VX_NN_ACTIVATION_SOFTRELU: return apply(step, "Softplus", NAMES(x), NULL);
    case VX_NN_ACTIVATION_ABS: return apply(step, "Abs", NAMES(x), NULL);
    case VX_NN_ACTIVATION_SQUARE: return apply(step, "Mul", NAMES(x, x), NULL);
    case VX_NN_ACTIVATION_SQRT: return apply(step, "Sqrt", NAMES(x), NULL);
    case VX_NN_ACTIVATION_LINEAR: return affine(step, x, a, b);
    case VX_NN_ACTIVATION_LEAKY_RELU:
        return apply(step, "LeakyRelu", NAMES(x), ATTRIBUTES(REAL("alpha", a)));
    default: return NULL;
    }
}

static vx_status activation(translation *step) {
    const vx_enum function = scalar_at(step, 1)->value.number;
    const char *result = activate(step, function, name_at(step, 0), scalar_at(step, 2)->value.real,
                                  scalar_at(step, 3)->value.real);
    if (result) return give(step, 4, result, shape_at(step, 0));
    return report(step->node, VX_ERROR_INVALID_VALUE, "there is no activation %#x", function);
}

vx_node vxActivationLayer(vx_graph graph, vx_tensor input, vx_enum function, vx_float32 a,
                          vx_float32 b, vx_tensor output) {
    static const layer kind = {"vxActivationLayer", "IEFFO", activation};
    return add_node(graph, &kind, ARGUMENTS(input, &function, &a, &b, output));
}

static vx_status softmax(translation *step) {
    return give(step, 1,
                apply(step, "Softmax", NAMES(name_at(step, 0)), ATTRIBUTES(INTEGERS("axis", C))),
                shape_at(step, 0));
}

vx_node vxSoftmaxLayer(vx_graph graph, vx_tensor input, vx_tensor output) {
    static const layer kind = {"vxSoftmaxLayer", "IO", softmax};
    return add_node(graph, &kind, ARGUMENTS(input, output));
}

/* Combines x with a tensor that has an element for each channel, unless that is absent. */
static const char *by_channel(translation *step, const char *type, const char *x, size_t index) {
    if (!tensor_at(step, index)) return x;
    return apply(step, type, NAMES(x, reshaped(step, name_at(step, index), 3, SIZES(-1, 1, 1))),
                 NULL);
}

static vx_status batch_normalization(translation *step) {
    for (size_t i = 1; i <= 4; i++) TRY(check_count(step, i, shape_at(step, 0)[C]));
    const char *scale = vector_at(step, 3);
    const char *bias = tensor_at(step, 4) ? vector_at(step, 4) : affine(step, scale, 0, 0);
    const char *result =
        apply(step, "BatchNormalization",
              NAMES(name_at(step, 0), scale, bias, vector_at(step, 1), vector_at(step, 2)),
              ATTRIBUTES(REAL("epsilon", scalar_at(step, 5)->value.real)));
    return give(step, 6, result, shape_at(step, 0));
}

vx_node vxBatchNormalizationLayer(vx_graph graph, vx_tensor input, vx_tensor mean,
                                  vx_tensor variance, vx_tensor scale, vx_tensor bias,
                                  vx_float32 epsilon, vx_tensor output) {
    static const layer kind = {"vxBatchNormalizationLayer", "IWWWwFO", batch_normalization};
    return add_node(graph, &kind, ARGUMENTS(input, mean, variance, scale, bias, &epsilon, output));
}

static vx_status scale_channels(translation *step) {
    for (size_t i = 1; i <= 2; i++) TRY(check_count(step, i, shape_at(step, 0)[C]));
    return give(step, 3, by_channel(step, "Add", by_channel(step, "Mul", name_at(step, 0), 1), 2),
                shape_at(step, 0));
}

vx_node vxScaleLayer(vx_graph graph, vx_tensor input, vx_tensor scale, vx_tensor bias,
                     vx_tensor output) {
    static const layer kind = {"vxScaleLayer", "IWwO", scale_channels};
    return add_node(graph, &kind, ARGUMENTS(input, scale, bias, output));
}

static vx_status arithmetic(translation *step, const char *type, float scale, size_t output) {
    const int64_t *a = shape_at(step, 0), *b = shape_at(step, 1);
    int64_t shape[MAX_DIMS], fitting[MAX_DIMS];
    for (size_t i = 0; i < MAX_DIMS; i++) {
        shape[i] = a[i] == 1 ? b[i] : a[i];
        fitting[i] = b[i] == 1 ? 1 : shape[i];
    }
    TRY(check_shape(step, 1, fitting));
    const char *result = apply(step, type, NAMES(name_at(step, 0), name_at(step, 1)), NULL);
    return give(step, output, affine(step, result, scale, 0), shape);
}

static vx_status add(translation *step) { return arithmetic(step, "Add", 1, 3); }
static vx_status subtract(translation *step) { return arithmetic(step, "Sub", 1, 3); }
static vx_status multiply(translation *step) {
    return arithmetic(step, "Mul", scalar_at(step, 2)->value.real, 5);
}

vx_node vxTensorAddNode(vx_graph graph, vx_tensor input1, vx_tensor input2, vx_enum overflow_policy,
                        vx_tensor output) {
    static const layer kind = {"vxTensorAddNode", "IIEO", add};
    return add_node(graph, &kind, ARGUMENTS(input1, input2, &overflow_policy, output));
}

vx_node vxTensorSubtractNode(vx_graph graph, vx_tensor input1, vx_tensor input2,
                             vx_enum overflow_policy, vx_tensor output) {
    static const layer kind = {"vxTensorSubtractNode", "IIEO", subtract};
    return add_node(graph, &kind, ARGUMENTS(input1, input2, &overflow_policy, output));
}

vx_node vxTensorMultiplyNode(vx_graph graph, vx_tensor input1, vx_tensor input2, vx_scalar scale,
                             vx_enum overflow_policy, vx_enum rounding_policy, vx_tensor output) {
    static const layer kind = {"vxTensorMultiplyNode", "IIFEEO", multiply};
    vx_node node = add_node(
        graph, &kind, ARGUMENTS(input1, input2, NULL, &overflow_policy, &rounding_policy, output));
    if (!is_live(node, VX_TYPE_NODE)) return node;
    const vx_status status = vxSetParameterByIndex(node, 2, (vx_reference)scale);
    if (status == VX_SUCCESS) return node;
    vxRemoveNode(&node);
    return failure(status);
}

/* Parameter 0 is the whole, and the others are its parts. */
static vx_status check_parts(const translation *step) {
    const int64_t *whole = shape_at(step, 0);
    int64_t channels = 0;
    for (size_t i = 1; i < MAX_PARAMETERS; i++) {
        if (!tensor_at(step, i)) continue;
        TRY(check_shape(step, i, SIZES(whole[N], shape_at(step, i)[C], whole[H], whole[W])));
        channels += shape_at(step, i)[C];
    }
    return check_shape(step, 0, SIZES(whole[N], channels, whole[H], whole[W]));
}

static vx_status concat(translation *step) {
    TRY(check_parts(step));
    const char *parts[MAX_PARAMETERS] = {0};
    for (size_t i = 1, count = 0; i < MAX_PARAMETERS; i++)
        if (tensor_at(step, i)) parts[count++] = name_at(step, i);
    return give(step, 0, apply(step, "Concat", parts, ATTRIBUTES(INTEGERS("axis", C))),
                shape_at(step, 0));
}

vx_node vxConcatLayer(vx_graph graph, vx_tensor output, vx_tensor input1, vx_tensor input2,
                      vx_tensor input3, vx_tensor input4, vx_tensor input5, vx_tensor input6,
                      vx_tensor input7, vx_tensor input8) {
    static const layer kind = {"vxConcatLayer", "OIiiiiiii", concat};
    return add_node(
        graph, &kind,
        ARGUMENTS(output, input1, input2, input3, input4, input5, input6, input7, input8));
}

static vx_status slice(translation *step) {
    TRY(check_parts(step));
    int64_t end = 0;
    for (size_t i = 1; i < MAX_PARAMETERS; i++) {
        if (!tensor_at(step, i)) continue;
        const char *start = integer_list(step, 2, SIZES(0, end));
        end += shape_at(step, i)[C];
        const char *stop = integer_list(step, 2, SIZES(shape_at(step, 0)[N], end));
        TRY(give(step, i, apply(step, "Slice", NAMES(name_at(step, 0), start, stop), NULL),
                 shape_at(step, i)));
    }
    return VX_SUCCESS;
}

vx_node vxSliceLayer(vx_graph graph, vx_tensor input, vx_tensor output1, vx_tensor output2,
                     vx_tensor output3, vx_tensor output4, vx_tensor output5, vx_tensor output6,
                     vx_tensor output7, vx_tensor output8) {
    static const layer kind = {"vxSliceLayer", "IOooooooo", slice};
    return add_node(
        graph, &kind,
        ARGUMENTS(input, output1, output2, output3, output4, output5, output6, output7, output8));
}

static vx_status upsample(translation *step) {
    const int64_t *input = shape_at(step, 0), *output = shape_at(step, 1);
    int64_t shape[] = {input[N], input[C], input[H], input[W]};
    for (size_t i = H; i <= W; i++) shape[i] *= (output[i] + input[i] - 1) / input[i];
    return give(
        step, 1,
        apply(step, "Resize", NAMES(name_at(step, 0), "", "", integer_list(step, 4, shape)), NULL),
        shape);
}

vx_node vxUpsampleNearestLayer(vx_graph graph, vx_tensor input, vx_tensor output) {
    static const layer kind = {"vxUpsampleNearestLayer", "IO", upsample};
    return add_node(graph, &kind, ARGUMENTS(input, output));
}

static vx_status reshape(translation *step) {
    TRY(check_count(step, 1, count_at(step, 0)));
    return give(step, 1, reshaped(step, name_at(step, 0), 4, shape_at(step, 1)), shape_at(step, 1));
}

vx_node vxReshapeLayer(vx_graph graph, vx_tensor input, vx_tensor output) {
    static const layer kind = {"vxReshapeLayer", "IO", reshape};
    return add_node(graph, &kind, ARGUMENTS(input, output));
}

static vx_status copy(translation *step) {
    return give(step, 1, name_at(step, 0), shape_at(step, 0));
}

vx_node vxCopyNode(vx_graph graph, vx_reference input, vx_reference output) {
    static const layer kind = {"vxCopyNode", "IO", copy};
    return add_node(graph, &kind, ARGUMENTS(input, output));
}
