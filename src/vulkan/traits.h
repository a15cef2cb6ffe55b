/* What a device allows and what suits it: all that planning needs to know of it. */
#ifndef LANNER_VULKAN_TRAITS_H
#define LANNER_VULKAN_TRAITS_H

#include "vulkan/instance.h"

typedef enum {
    TILING_SOFTWARE, /* loads are dear and threads few: large tiles in registers */
    TILING_MOBILE,   /* shared memory is no faster than the cache */
    TILING_DESKTOP,  /* tiles staged in shared memory */
} tiling_style;

typedef struct {
    size_t buffer_range, largest_allocation, shared_bytes;
    int64_t most_groups[3];
    int threads;             /* of a large workgroup; a power of two */
    int64_t filling_threads; /* about how many keep the whole device busy */
    tiling_style style;
    bool is_software, half_storage;
    int matrix[3]; /* M, N and K of its half-precision cooperative matrices; 0 without them */
    int subgroup_size;
} device_traits;

lanner_status measure_traits(const vulkan_instance *vk, VkPhysicalDevice device,
                             device_traits *traits, lanner_error *error);

#endif
