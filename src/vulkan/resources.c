/* A device's buffers and command buffers. */
#include "vulkan/device.h"

#define WORK_STAGES (VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT | VK_PIPELINE_STAGE_TRANSFER_BIT)
#define WORK_WRITES (VK_ACCESS_SHADER_WRITE_BIT | VK_ACCESS_TRANSFER_WRITE_BIT)
#define WORK_READS (VK_ACCESS_SHADER_READ_BIT | VK_ACCESS_TRANSFER_READ_BIT)

/* Vulkan lists the plainest type first. -1 if none has the flags. */
static int find_memory_type(const gpu_device *device, uint32_t allowed,
                            VkMemoryPropertyFlags flags) {
    for (uint32_t i = 0; i < device->memory.memoryTypeCount; i++)
        if ((allowed >> i & 1) && (device->memory.memoryTypes[i].propertyFlags & flags) == flags)
            return (int)i;
    return -1;
}

static VkResult fill_buffer(gpu_device *device, bool staging, gpu_buffer *buffer) {
    const vulkan_instance *vk = &device->vk;
    if (buffer->bytes > device->traits.largest_allocation) return VK_ERROR_OUT_OF_DEVICE_MEMORY;
    const VkBufferCreateInfo info = {VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO, .size = buffer->bytes,
                                     .usage = VK_BUFFER_USAGE_TRANSFER_SRC_BIT |
                                              VK_BUFFER_USAGE_TRANSFER_DST_BIT |
                                              (staging ? 0 : VK_BUFFER_USAGE_STORAGE_BUFFER_BIT)};
    VkResult result = vk->CreateBuffer(device->handle, &info, NULL, &buffer->handle);
    if (result != VK_SUCCESS) return result;

    VkMemoryRequirements needs;
    vk->GetBufferMemoryRequirements(device->handle, buffer->handle, &needs);
    const VkMemoryPropertyFlags required =
        staging ? VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT : 0;
    const VkMemoryPropertyFlags preferred =
        staging ? VK_MEMORY_PROPERTY_HOST_CACHED_BIT : VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT;
    int type = find_memory_type(device, needs.memoryTypeBits, required | preferred);
    if (type < 0) type = find_memory_type(device, needs.memoryTypeBits, required);
    if (needs.size > device->memory.memoryHeaps[device->memory.memoryTypes[type].heapIndex].size)
        return VK_ERROR_OUT_OF_DEVICE_MEMORY;
    const VkMemoryAllocateInfo allocation = {VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO,
                                             .allocationSize = needs.size,
                                             .memoryTypeIndex = (uint32_t)type};
    VkDeviceMemory memory;
    result = vk->AllocateMemory(device->handle, &allocation, NULL, &memory);
    if (result != VK_SUCCESS) return result;
    buffer->memory = memory;
    result = vk->BindBufferMemory(device->handle, buffer->handle, memory, 0);
    if (result != VK_SUCCESS || !staging) return result;
    return vk->MapMemory(device->handle, memory, 0, VK_WHOLE_SIZE, 0, (void **)&buffer->mapped);
}

lanner_status create_buffer(gpu_device *device, size_t bytes, bool staging, gpu_buffer *result,
                            lanner_error *error) {
    *result = (gpu_buffer){.bytes = bytes};
    if (!check_vulkan(fill_buffer(device, staging, result), "allocate a buffer", error))
        return LANNER_OK;
    destroy_buffer(device, result);
    return append_error(error, " (%zu bytes were asked for)", bytes);
}

void destroy_buffer(gpu_device *device, gpu_buffer *buffer) {
    device->vk.DestroyBuffer(device->handle, buffer->handle, NULL);
    device->vk.FreeMemory(device->handle, buffer->memory, NULL);
    *buffer = (gpu_buffer){0};
}

static VkResult create_commands(gpu_device *device, command_list *list) {
    const vulkan_instance *vk = &device->vk;
    const VkCommandPoolCreateInfo pool = {VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO,
                                          .flags = VK_COMMAND_POOL_CREATE_RESET_COMMAND_BUFFER_BIT,
                                          .queueFamilyIndex = device->queue_family};
    const VkFenceCreateInfo fence = {VK_STRUCTURE_TYPE_FENCE_CREATE_INFO};
    VkResult result = vk->CreateCommandPool(device->handle, &pool, NULL, &list->pool);
    if (result == VK_SUCCESS) result = vk->CreateFence(device->handle, &fence, NULL, &list->fence);
    const VkCommandBufferAllocateInfo buffer = {VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO,
                                                .commandPool = list->pool, .commandBufferCount = 1};
    if (result == VK_SUCCESS)
        result = vk->AllocateCommandBuffers(device->handle, &buffer, &list->handle);
    if (result != VK_SUCCESS) destroy_commands(device, list);
    return result;
}

lanner_status begin_commands(gpu_device *device, command_list *list, lanner_error *error) {
    const VkCommandBufferBeginInfo info = {VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO};
    if (!list->handle) TRY(check_vulkan(create_commands(device, list), "record commands", error));
    TRY(check_vulkan(device->vk.BeginCommandBuffer(list->handle, &info), "record commands", error));
    record_barrier(device, list);
    return LANNER_OK;
}

static void record_barrier_to(const gpu_device *device, const command_list *list,
                              VkPipelineStageFlags stages, VkAccessFlags accesses) {
    const VkMemoryBarrier barrier = {VK_STRUCTURE_TYPE_MEMORY_BARRIER, NULL, WORK_WRITES, accesses};
    device->vk.CmdPipelineBarrier(list->handle, WORK_STAGES, stages, 0, 1, &barrier, 0, NULL, 0,
                                  NULL);
}

void record_barrier(const gpu_device *device, const command_list *list) {
    record_barrier_to(device, list, WORK_STAGES, WORK_READS | WORK_WRITES);
}

lanner_status end_commands(gpu_device *device, command_list *list, lanner_error *error) {
    record_barrier_to(device, list, VK_PIPELINE_STAGE_HOST_BIT, VK_ACCESS_HOST_READ_BIT);
    return check_vulkan(device->vk.EndCommandBuffer(list->handle), "record commands", error);
}

lanner_status run_commands(gpu_device *device, command_list *list, lanner_error *error) {
    const vulkan_instance *vk = &device->vk;
    const VkSubmitInfo info = {VK_STRUCTURE_TYPE_SUBMIT_INFO, .commandBufferCount = 1,
                               .pCommandBuffers = &list->handle};
    TRY(check_vulkan(vk->ResetFences(device->handle, 1, &list->fence), "run", error));
    pthread_mutex_lock(&device->queue_mutex);
    VkResult result = vk->QueueSubmit(device->queue, 1, &info, list->fence);
    pthread_mutex_unlock(&device->queue_mutex);
    if (result == VK_SUCCESS)
        result = vk->WaitForFences(device->handle, 1, &list->fence, VK_TRUE, UINT64_MAX);
    if (result == VK_ERROR_DEVICE_LOST) device->lost = true;
    return check_vulkan(result, "run", error);
}

void destroy_commands(gpu_device *device, command_list *list) {
    device->vk.DestroyFence(device->handle, list->fence, NULL);
    device->vk.DestroyCommandPool(device->handle, list->pool, NULL);
    *list = (command_list){0};
}
