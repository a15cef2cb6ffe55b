/* OpenVX's contexts, references, scalars, tensors and graphs. */
#ifndef LANNER_VX_API_H
#define LANNER_VX_API_H

#include <VX/vx_types.h>

#ifdef __cplusplus
extern "C" {
#endif

/* ---- Contexts and references ----
 * Releasing sets the handle to NULL. An object lives on while a node or graph uses it, and at most
 * as long as its context. */

VX_API_ENTRY vx_context vxCreateContext(void);
VX_API_ENTRY vx_status vxReleaseContext(vx_context *context);
VX_API_ENTRY vx_context vxGetContext(vx_reference reference);
VX_API_ENTRY vx_status vxGetStatus(vx_reference reference);
VX_API_ENTRY vx_status vxRetainReference(vx_reference reference);
VX_API_ENTRY vx_status vxReleaseReference(vx_reference *reference);
VX_API_ENTRY vx_status vxQueryReference(vx_reference reference, vx_enum attribute, void *result,
                                        vx_size size);
/* Names stand in the log's messages. */
VX_API_ENTRY vx_status vxSetReferenceName(vx_reference reference, const vx_char *name);

/* The only module is "vx_nn", whose layers are there from the start. */
VX_API_ENTRY vx_status vxLoadKernels(vx_context context, const vx_char *module);
VX_API_ENTRY vx_status vxUnloadKernels(vx_context context, const vx_char *module);

/* The callback learns why a creation, a verification or a run failed, from one thread at a time. */
VX_API_ENTRY void vxRegisterLogCallback(vx_context context, vx_log_callback_f callback,
                                        vx_bool reentrant);
/* Formats as printf() does. Entries for VX_SUCCESS are dropped. */
VX_API_ENTRY void vxAddLogEntry(vx_reference reference, vx_status status, const char *message, ...);

/* ---- Scalars ---- */

VX_API_ENTRY vx_scalar vxCreateScalar(vx_context context, vx_enum type, const void *value);
VX_API_ENTRY vx_scalar vxCreateScalarWithSize(vx_context context, vx_enum type, const void *value,
                                              vx_size size);
VX_API_ENTRY vx_status vxCopyScalar(vx_scalar scalar, void *value, vx_enum usage,
                                    vx_enum memory_type);
VX_API_ENTRY vx_status vxReleaseScalar(vx_scalar *scalar);

/* ---- Tensors ----
 * One to four dims, the fastest first. Strides are in bytes. A NULL start or end of a patch stands
 * for the tensor's own. */

/* Filled with zeros. */
VX_API_ENTRY vx_tensor vxCreateTensor(vx_context context, vx_size number_of_dims,
                                      const vx_size *dims, vx_enum type,
                                      vx_int8 fixed_point_position);
/* Joins nodes of one graph, and cannot be read or written from outside. */
VX_API_ENTRY vx_tensor vxCreateVirtualTensor(vx_graph graph, vx_size number_of_dims,
                                             const vx_size *dims, vx_enum type,
                                             vx_int8 fixed_point_position);
VX_API_ENTRY vx_status vxQueryTensor(vx_tensor tensor, vx_enum attribute, void *result,
                                     vx_size size);
VX_API_ENTRY vx_status vxCopyTensorPatch(vx_tensor tensor, vx_size number_of_dims,
                                         const vx_size *start, const vx_size *end,
                                         const vx_size *strides, void *data, vx_enum usage,
                                         vx_enum memory_type);
/* Points into the tensor's own dense memory, which may be read whatever the usage. */
VX_API_ENTRY vx_status vxMapTensorPatch(vx_tensor tensor, vx_size number_of_dims,
                                        const vx_size *start, const vx_size *end, vx_map_id *map,
                                        vx_size *strides, void **data, vx_enum usage,
                                        vx_enum memory_type, vx_uint32 flags);
VX_API_ENTRY vx_status vxUnmapTensorPatch(vx_tensor tensor, vx_map_id map);
VX_API_ENTRY vx_status vxReleaseTensor(vx_tensor *tensor);

/* AMD's programs pass the flags and those for OpenVX 1.3 do not, so a call may go either way. */
#define vxMapTensorPatch(...) LANNER_VX_MAP(__VA_ARGS__, 0, 0)
#define LANNER_VX_MAP(a, b, c, d, e, f, g, h, i, flags, ...)                                       \
    (vxMapTensorPatch)(a, b, c, d, e, f, g, h, i, flags)

/* ---- Graphs ---- */

VX_API_ENTRY vx_graph vxCreateGraph(vx_context context);
VX_API_ENTRY vx_status vxVerifyGraph(vx_graph graph);
VX_API_ENTRY vx_bool vxIsGraphVerified(vx_graph graph);
/* Verifies first if the graph, its scalars or its weights have changed. */
VX_API_ENTRY vx_status vxProcessGraph(vx_graph graph);
/* Runs the graph at once; waiting then gives the run's status. */
VX_API_ENTRY vx_status vxScheduleGraph(vx_graph graph);
VX_API_ENTRY vx_status vxWaitGraph(vx_graph graph);
VX_API_ENTRY vx_status vxQueryGraph(vx_graph graph, vx_enum attribute, void *result, vx_size size);
VX_API_ENTRY vx_status vxReleaseGraph(vx_graph *graph);

/* A node's parameters are its function's arguments after the graph, counted from 0. */
VX_API_ENTRY vx_status vxSetParameterByIndex(vx_node node, vx_uint32 index, vx_reference value);
/* Releasing leaves the node in its graph; removing takes it out and releases it. */
VX_API_ENTRY vx_status vxReleaseNode(vx_node *node);
VX_API_ENTRY vx_status vxRemoveNode(vx_node *node);

#ifdef __cplusplus
}
#endif

#endif
