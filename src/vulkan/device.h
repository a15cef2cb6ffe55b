/* An open device, which all the models on it share, and its buffers and command buffers. */
#ifndef LANNER_VULKAN_DEVICE_H
#define LANNER_VULKAN_DEVICE_H

#include "vulkan/traits.h"

#include <pthread.h>
#include <stdatomic.h>
#include <sys/types.h>

typedef struct {
    vulkan_instance vk;
    VkDevice handle;
    VkPhysicalDeviceProperties properties;
    VkPhysicalDeviceMemoryProperties memory;
    device_traits traits;

    uint32_t queue_family, timestamp_bits;
    VkQueue queue;
    pthread_mutex_t queue_mutex;
    struct pipeline_set *pipelines;

    int index, users;
    pid_t process;
    atomic_bool lost;
} gpu_device;

/* The last user's close_device() destroys it. Nothing is left for the program's exit to do. */
lanner_status open_device(int index, gpu_device **result, lanner_error *error);
void close_device(gpu_device *device);

/* A driver's threads and handles do not survive fork(): a child must leave them alone. */
bool is_inherited(const gpu_device *device);
lanner_status expect_usable(const gpu_device *device, lanner_error *error);

/* Zero is no buffer. */
typedef struct {
    VkBuffer handle;
    VkDeviceMemory memory;
    size_t bytes;
    char *mapped; /* if it is for staging */
} gpu_buffer;

/* Staging buffers are mapped and coherent; the others lie in the device's own memory. */
lanner_status create_buffer(gpu_device *device, size_t bytes, bool staging, gpu_buffer *result,
                            lanner_error *error);
void destroy_buffer(gpu_device *device, gpu_buffer *buffer);

/* A command buffer with a pool and a fence of its own. Zero is none. */
typedef struct {
    VkCommandPool pool;
    VkCommandBuffer handle;
    VkFence fence;
} command_list;

/* Creates the list, or empties it, and records a barrier against all earlier work. */
lanner_status begin_commands(gpu_device *device, command_list *list, lanner_error *error);
/* Later commands see what earlier ones wrote, and wait for their reads. */
void record_barrier(const gpu_device *device, const command_list *list);
/* Also makes what the commands write visible to the host. */
lanner_status end_commands(gpu_device *device, command_list *list, lanner_error *error);
/* Submits the list and waits for it. It may be run again. */
lanner_status run_commands(gpu_device *device, command_list *list, lanner_error *error);
void destroy_commands(gpu_device *device, command_list *list);

#endif
