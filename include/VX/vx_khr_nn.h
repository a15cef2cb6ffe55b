/* OpenVX's neural-network extension, on float32 and float16 tensors.
 *
 * Dims are (W, H, C, N), (W, H, C), (C, N) or (C). Biases have one element for each output channel,
 * and may be NULL. A stride is not given: it is the distance that the window travels over the steps
 * that the output's size asks for, rounded to the nearest. */
#ifndef LANNER_VX_KHR_NN_H
#define LANNER_VX_KHR_NN_H

#include <VX/vx.h>

#ifdef __cplusplus
extern "C" {
#endif

#define OPENVX_KHR_NN "vx_khr_nn"

enum vx_nn_enum_e {
    VX_ENUM_NN_ROUNDING_TYPE = 0x1A,
    VX_ENUM_NN_POOLING_TYPE,
    VX_ENUM_NN_NORMALIZATION_TYPE,
    VX_ENUM_NN_ACTIVATION_FUNCTION_TYPE,
};

enum vx_nn_type_e { VX_TYPE_NN_CONVOLUTION_PARAMS = 0x025, VX_TYPE_NN_DECONVOLUTION_PARAMS };

enum vx_nn_rounding_type_e {
    VX_NN_DS_SIZE_ROUNDING_FLOOR = VX_ENUM_BASE(VX_ID_KHRONOS, VX_ENUM_NN_ROUNDING_TYPE),
    VX_NN_DS_SIZE_ROUNDING_CEILING,
};

enum vx_nn_pooling_type_e {
    VX_NN_POOLING_MAX = VX_ENUM_BASE(VX_ID_KHRONOS, VX_ENUM_NN_POOLING_TYPE),
    VX_NN_POOLING_AVG,
};

enum vx_nn_norm_type_e {
    VX_NN_NORMALIZATION_SAME_MAP = VX_ENUM_BASE(VX_ID_KHRONOS, VX_ENUM_NN_NORMALIZATION_TYPE),
    VX_NN_NORMALIZATION_ACROSS_MAPS,
};

enum vx_nn_activation_function_e {
    VX_NN_ACTIVATION_LOGISTIC = VX_ENUM_BASE(VX_ID_KHRONOS, VX_ENUM_NN_ACTIVATION_FUNCTION_TYPE),
    VX_NN_ACTIVATION_HYPERBOLIC_TAN, /* a * tanh(b * x); tanh(x) if both are 0 */
    VX_NN_ACTIVATION_RELU,
    VX_NN_ACTIVATION_BRELU,    /* min(a, max(0, x)) */
    VX_NN_ACTIVATION_SOFTRELU, /* log(1 + exp(x)) */
    VX_NN_ACTIVATION_ABS,
    VX_NN_ACTIVATION_SQUARE,
    VX_NN_ACTIVATION_SQRT,
    VX_NN_ACTIVATION_LINEAR, /* a * x + b */
};

typedef struct _vx_nn_convolution_params_t {
    vx_size padding_x, padding_y;
    vx_enum overflow_policy, rounding_policy, down_scale_size_rounding;
    vx_size dilation_x, dilation_y; /* zeros between the kernel's cells */
} vx_nn_convolution_params_t;

typedef struct _vx_nn_deconvolution_params_t {
    vx_size padding_x, padding_y;
    vx_enum overflow_policy, rounding_policy;
    vx_size a_x, a_y; /* as AMD has it: the zeros that dilate the kernel, in all */
} vx_nn_deconvolution_params_t;

/* Weights are (kernel W, kernel H, inputs / groups, outputs). AMD's optional parameter 5, a
 * float32, is the slope of a leaky ReLU that follows, and 6, an int32, is the count of groups. */
VX_API_ENTRY vx_node vxConvolutionLayer(vx_graph graph, vx_tensor input, vx_tensor weights,
                                        vx_tensor biases,
                                        const vx_nn_convolution_params_t *parameters,
                                        vx_size size_of_parameters, vx_tensor output);

/* Weights are declared as (kernel W, kernel H, inputs, outputs), but as AMD has it, their elements
 * lie with the inputs outermost. */
VX_API_ENTRY vx_node vxDeconvolutionLayer(vx_graph graph, vx_tensor input, vx_tensor weights,
                                          vx_tensor biases,
                                          const vx_nn_deconvolution_params_t *parameters,
                                          vx_size size_of_parameters, vx_tensor output);

/* Weights are (W, H, C, outputs) or (W * H * C, outputs). */
VX_API_ENTRY vx_node vxFullyConnectedLayer(vx_graph graph, vx_tensor input, vx_tensor weights,
                                           vx_tensor biases, vx_enum overflow_policy,
                                           vx_enum rounding_policy, vx_tensor output);

/* The output's size settles the rounding. AMD's optional parameter 8, an enum, is 0 if an average
 * counts the padding and 1 if not. 9, an int32, is 1 if a ReLU follows. */
VX_API_ENTRY vx_node vxPoolingLayer(vx_graph graph, vx_tensor input, vx_enum pooling_type,
                                    vx_size size_x, vx_size size_y, vx_size padding_x,
                                    vx_size padding_y, vx_enum rounding, vx_tensor output);

VX_API_ENTRY vx_node vxActivationLayer(vx_graph graph, vx_tensor input, vx_enum function,
                                       vx_float32 a, vx_float32 b, vx_tensor output);

/* Over C. */
VX_API_ENTRY vx_node vxSoftmaxLayer(vx_graph graph, vx_tensor input, vx_tensor output);

/* x / (1 + alpha * the window's mean square)^beta. AMD's optional parameter 6, a float32, takes the
 * place of the 1. */
VX_API_ENTRY vx_node vxNormalizationLayer(vx_graph graph, vx_tensor input, vx_enum type,
                                          vx_size size, vx_float32 alpha, vx_float32 beta,
                                          vx_tensor output);

#ifdef __cplusplus
}
#endif

#endif
