/* Opens devices, and shares each among the models that use it. */
#include "vulkan/device.h"

#include "base/lock.h"
#include "vulkan/pipelines.h"

#include <stdlib.h>
#include <unistd.h>

static pthread_mutex_t sharing = PTHREAD_MUTEX_INITIALIZER;
static gpu_device *open_devices[MAX_DEVICES];

bool is_inherited(const gpu_device *device) { return device->process != getpid(); }

lanner_status expect_usable(const gpu_device *device, lanner_error *error) {
    if (is_inherited(device))
        return fail(error, LANNER_DEVICE_ERROR,
                    "a model on a GPU cannot be used after fork(); spawn the process instead");
    return device->lost ? check_vulkan(VK_ERROR_DEVICE_LOST, "run", error) : LANNER_OK;
}

static lanner_status create_logical_device(gpu_device *device, VkPhysicalDevice physical,
                                           lanner_error *error) {
    const char *extensions[2] = {"VK_KHR_portability_subset"};
    uint32_t extension_count = offers_extension(&device->vk, physical, extensions[0]);
    VkPhysicalDevice16BitStorageFeatures features = {
        VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_16BIT_STORAGE_FEATURES,
        .storageBuffer16BitAccess = device->traits.half_storage};
#ifdef LANNER_COOPERATIVE
    VkPhysicalDeviceCooperativeMatrixFeaturesKHR matrices = {
        VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_COOPERATIVE_MATRIX_FEATURES_KHR,
        .cooperativeMatrix = VK_TRUE};
    VkPhysicalDeviceVulkan13Features subgroups = {
        VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_3_FEATURES, &matrices,
        .subgroupSizeControl = VK_TRUE, .computeFullSubgroups = VK_TRUE};
    VkPhysicalDeviceVulkan12Features arithmetic = {
        VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_FEATURES, &subgroups, .shaderFloat16 = VK_TRUE,
        .vulkanMemoryModel = VK_TRUE};
    if (device->traits.matrix[0]) {
        features.pNext = &arithmetic;
        extensions[extension_count++] = VK_KHR_COOPERATIVE_MATRIX_EXTENSION_NAME;
    }
#endif
    const VkDeviceQueueCreateInfo queue = {VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO,
                                           .queueFamilyIndex = device->queue_family,
                                           .queueCount = 1, .pQueuePriorities = &(float){1}};
    const VkDeviceCreateInfo info = {VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO,
                                     &features,
                                     .queueCreateInfoCount = 1,
                                     .pQueueCreateInfos = &queue,
                                     .enabledExtensionCount = extension_count,
                                     .ppEnabledExtensionNames = extensions};
    VkDevice handle;
    TRY(check_vulkan(device->vk.CreateDevice(physical, &info, NULL, &handle), "open the GPU",
                     error));
    device->handle = handle;
    device->vk.GetDeviceQueue(handle, device->queue_family, 0, &device->queue);
    return LANNER_OK;
}

static lanner_status fill_device(gpu_device *device, lanner_error *error) {
    vulkan_instance *vk = &device->vk;
    TRY(open_instance(vk, error));
    if (!vk->device_count)
        return fail(error, LANNER_DEVICE_ERROR, "no GPU: found no device with Vulkan 1.1 or later");
    if ((size_t)device->index >= vk->device_count)
        return fail(error, LANNER_DEVICE_ERROR, "no GPU vulkan:%d: the last is vulkan:%zu",
                    device->index, vk->device_count - 1);
    VkPhysicalDevice physical = vk->devices[device->index];
    vk->GetPhysicalDeviceProperties(physical, &device->properties);
    vk->GetPhysicalDeviceMemoryProperties(physical, &device->memory);
    TRY(measure_traits(vk, physical, &device->traits, error));
    VkQueueFamilyProperties family;
    device->queue_family = (uint32_t)find_queue_family(vk, physical, &family);
    device->timestamp_bits = family.timestampValidBits;
    TRY(create_logical_device(device, physical, error));
    return create_pipeline_set(device, error);
}

static void destroy_device(gpu_device *device) {
    destroy_pipeline_set(device);
    if (device->handle) device->vk.DestroyDevice(device->handle, NULL);
    close_instance(&device->vk);
    pthread_mutex_destroy(&device->queue_mutex);
    free(device);
}

static lanner_status find_or_open(int index, gpu_device **result, lanner_error *error) {
    gpu_device *device = index < MAX_DEVICES ? open_devices[index] : NULL;
    if (device && is_inherited(device)) return expect_usable(device, error);
    if (!device || device->lost) {
        device = calloc(1, sizeof *device);
        if (!device) return out_of_memory(error);
        device->index = index;
        device->process = getpid();
        pthread_mutex_init(&device->queue_mutex, NULL);
        if (fill_device(device, error)) {
            destroy_device(device);
            return error->status;
        }
    }
    device->users++;
    *result = open_devices[index] = device;
    return LANNER_OK;
}

lanner_status open_device(int index, gpu_device **result, lanner_error *error) {
    lock(&sharing);
    const lanner_status status = find_or_open(index, result, error);
    unlock(&sharing);
    return status;
}

void close_device(gpu_device *device) {
    if (!device || is_inherited(device)) return;
    lock(&sharing);
    if (--device->users == 0) {
        if (open_devices[device->index] == device) open_devices[device->index] = NULL;
        destroy_device(device);
    }
    unlock(&sharing);
}
