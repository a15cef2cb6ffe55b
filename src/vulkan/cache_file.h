/* Keeps Vulkan's pipeline cache on disk. A file that cannot be read or written costs only time. */
#ifndef LANNER_VULKAN_CACHE_FILE_H
#define LANNER_VULKAN_CACHE_FILE_H

#include "vulkan/device.h"

/* `saved_bytes` is the size of the cache as it stands on disk. */
lanner_status open_pipeline_cache(const gpu_device *device, VkPipelineCache *cache,
                                  size_t *saved_bytes, lanner_error *error);
/* Writes the cache if it has grown. */
void save_pipeline_cache(const gpu_device *device, VkPipelineCache cache, size_t *saved_bytes);

#endif
