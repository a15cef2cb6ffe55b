/* The back end for GPUs. */
#ifndef LANNER_VULKAN_BACKEND_H
#define LANNER_VULKAN_BACKEND_H

#include "graph/backend.h"

/* `device_index` counts as lanner_devices() does. `host` runs the nodes that have no shader; it
 * belongs to the new back end, and is destroyed at once if this fails. */
lanner_status create_vulkan_backend(int device_index, const backend_settings *settings,
                                    backend *host, backend **result, lanner_error *error);

#endif
