/* The Vulkan loader, opened at run time, and the devices that it offers. */
#ifndef LANNER_VULKAN_INSTANCE_H
#define LANNER_VULKAN_INSTANCE_H

#include "base/status.h"

#define VK_NO_PROTOTYPES
#include <vulkan/vulkan_core.h>

#define MAX_DEVICES 64
/* Storage buffers that one shader may use. */
#define MAX_SLOTS 7

/* clang-format off */
#define VULKAN_FUNCTIONS(X)                                                                        \
    X(DestroyInstance) X(EnumeratePhysicalDevices) X(EnumerateDeviceExtensionProperties)           \
    X(GetPhysicalDeviceProperties) X(GetPhysicalDeviceProperties2) X(GetPhysicalDeviceFeatures2)   \
    X(GetPhysicalDeviceMemoryProperties) X(GetPhysicalDeviceQueueFamilyProperties)                 \
    X(CreateDevice) X(DestroyDevice) X(GetDeviceQueue) X(QueueSubmit)                              \
    X(CreateBuffer) X(DestroyBuffer) X(GetBufferMemoryRequirements) X(BindBufferMemory)            \
    X(AllocateMemory) X(FreeMemory) X(MapMemory)                                                   \
    X(CreateShaderModule) X(DestroyShaderModule) X(CreateComputePipelines) X(DestroyPipeline)      \
    X(CreatePipelineLayout) X(DestroyPipelineLayout)                                               \
    X(CreatePipelineCache) X(DestroyPipelineCache) X(GetPipelineCacheData)                         \
    X(CreateDescriptorSetLayout) X(DestroyDescriptorSetLayout) X(CreateDescriptorPool)             \
    X(DestroyDescriptorPool) X(AllocateDescriptorSets) X(UpdateDescriptorSets)                     \
    X(CreateCommandPool) X(DestroyCommandPool) X(AllocateCommandBuffers)                           \
    X(BeginCommandBuffer) X(EndCommandBuffer)                                                      \
    X(CreateFence) X(DestroyFence) X(WaitForFences) X(ResetFences)                                 \
    X(CreateQueryPool) X(DestroyQueryPool) X(GetQueryPoolResults)                                  \
    X(CmdBindPipeline) X(CmdBindDescriptorSets) X(CmdPushConstants) X(CmdDispatch)                 \
    X(CmdCopyBuffer) X(CmdPipelineBarrier) X(CmdResetQueryPool) X(CmdWriteTimestamp)
/* clang-format on */

typedef struct {
    VkInstance handle;
    PFN_vkGetInstanceProcAddr GetInstanceProcAddr;
#define DECLARE_FUNCTION(name) PFN_vk##name name;
    VULKAN_FUNCTIONS(DECLARE_FUNCTION)
#undef DECLARE_FUNCTION
    VkPhysicalDevice devices[MAX_DEVICES]; /* those that Lanner can use, the best kind first */
    size_t device_count;
} vulkan_instance;

/* Without a loader or a driver this is LANNER_DEVICE_ERROR. Close it whatever the status. */
lanner_status open_instance(vulkan_instance *vk, lanner_error *error);
void close_instance(vulkan_instance *vk);

/* `action` completes "could not": "allocate memory". */
lanner_status check_vulkan(VkResult result, const char *action, lanner_error *error);

/* The family of the queue to use, or -1 if none computes. */
int find_queue_family(const vulkan_instance *vk, VkPhysicalDevice device,
                      VkQueueFamilyProperties *family);
bool offers_extension(const vulkan_instance *vk, VkPhysicalDevice device, const char *name);

#endif
