/* OpenVX's arithmetic on tensors. Dims of 1 stretch. The policies mean nothing for floats. */
#ifndef LANNER_VX_NODES_H
#define LANNER_VX_NODES_H

#include <VX/vx_types.h>

#ifdef __cplusplus
extern "C" {
#endif

VX_API_ENTRY vx_node vxTensorAddNode(vx_graph graph, vx_tensor input1, vx_tensor input2,
                                     vx_enum overflow_policy, vx_tensor output);
VX_API_ENTRY vx_node vxTensorSubtractNode(vx_graph graph, vx_tensor input1, vx_tensor input2,
                                          vx_enum overflow_policy, vx_tensor output);
/* input1 * input2 * scale, which is a float32. */
VX_API_ENTRY vx_node vxTensorMultiplyNode(vx_graph graph, vx_tensor input1, vx_tensor input2,
                                          vx_scalar scale, vx_enum overflow_policy,
                                          vx_enum rounding_policy, vx_tensor output);
/* For tensors. */
VX_API_ENTRY vx_node vxCopyNode(vx_graph graph, vx_reference input, vx_reference output);

#ifdef __cplusplus
}
#endif

#endif
