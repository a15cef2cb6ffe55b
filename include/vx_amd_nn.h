/* AMD's additions to OpenVX's neural-network layers. */
#ifndef LANNER_VX_AMD_NN_H
#define LANNER_VX_AMD_NN_H

#include <VX/vx.h>

#ifdef __cplusplus
extern "C" {
#endif

/* In these two, the other tensors have one element for each channel, and the bias may be NULL. */
VX_API_ENTRY vx_node vxBatchNormalizationLayer(vx_graph graph, vx_tensor input, vx_tensor mean,
                                               vx_tensor variance, vx_tensor scale, vx_tensor bias,
                                               vx_float32 epsilon, vx_tensor output);
VX_API_ENTRY vx_node vxScaleLayer(vx_graph graph, vx_tensor input, vx_tensor scale, vx_tensor bias,
                                  vx_tensor output);

/* These two work along C. The parts that are not needed are NULL. */
VX_API_ENTRY vx_node vxConcatLayer(vx_graph graph, vx_tensor output, vx_tensor input1,
                                   vx_tensor input2, vx_tensor input3, vx_tensor input4,
                                   vx_tensor input5, vx_tensor input6, vx_tensor input7,
                                   vx_tensor input8);
VX_API_ENTRY vx_node vxSliceLayer(vx_graph graph, vx_tensor input, vx_tensor output1,
                                  vx_tensor output2, vx_tensor output3, vx_tensor output4,
                                  vx_tensor output5, vx_tensor output6, vx_tensor output7,
                                  vx_tensor output8);

/* The output's W and H are whole multiples of the input's. */
VX_API_ENTRY vx_node vxUpsampleNearestLayer(vx_graph graph, vx_tensor input, vx_tensor output);
VX_API_ENTRY vx_node vxReshapeLayer(vx_graph graph, vx_tensor input, vx_tensor output);

#ifdef __cplusplus
}
#endif

#endif
