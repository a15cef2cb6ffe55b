/* The part of OpenVX 1.2 that Lanner implements: tensors, and graphs of neural-network layers.
 * Names and values are the standard's. Link with -lopenvx -lvx_nn.
 *
 * A call that creates an object always returns a reference: ask vxGetStatus() whether it failed.
 * Threads may share a context, but a graph belongs to one at a time, and nothing may write to a
 * tensor while a graph that uses it is running. */
#ifndef LANNER_VX_H
#define LANNER_VX_H

#define VX_VERSION_MAJOR(x) (((x)&0xFF) << 8)
#define VX_VERSION_MINOR(x) ((x)&0xFF)
#define VX_VERSION_1_0 (VX_VERSION_MAJOR(1) | VX_VERSION_MINOR(0))
#define VX_VERSION_1_1 (VX_VERSION_MAJOR(1) | VX_VERSION_MINOR(1))
#define VX_VERSION_1_2 (VX_VERSION_MAJOR(1) | VX_VERSION_MINOR(2))
#define VX_VERSION VX_VERSION_1_2

#include <VX/vx_api.h>
#include <VX/vx_kernels.h>
#include <VX/vx_nodes.h>
#include <VX/vx_types.h>
#include <VX/vx_vendors.h>

#endif
