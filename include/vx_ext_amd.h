/* AMD's additions to OpenVX's constants. */
#ifndef LANNER_VX_EXT_AMD_H
#define LANNER_VX_EXT_AMD_H

#include <VX/vx_khr_nn.h>

#ifdef __cplusplus
#include <string> /* AMD's header brings it in, and programs rely on that */
#endif

/* x < 0 ? a * x : x */
#define VX_NN_ACTIVATION_LEAKY_RELU                                                                \
    (VX_ENUM_BASE(VX_ID_AMD, VX_ENUM_NN_ACTIVATION_FUNCTION_TYPE) + 9)

#endif
