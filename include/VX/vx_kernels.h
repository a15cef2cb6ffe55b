/* The standard's numbers for the kernels of vx_nodes.h. */
#ifndef LANNER_VX_KERNELS_H
#define LANNER_VX_KERNELS_H

enum vx_library_e { VX_LIBRARY_KHR_BASE = 0x0 };

enum vx_kernel_e {
    VX_KERNEL_TENSOR_MULTIPLY = 0x30,
    VX_KERNEL_TENSOR_ADD = 0x31,
    VX_KERNEL_TENSOR_SUBTRACT = 0x32,
    VX_KERNEL_COPY = 0x37,
};

#endif
