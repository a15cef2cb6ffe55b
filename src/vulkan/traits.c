/* Reads the properties of devices, for planning and for the public list. */
#include "vulkan/traits.h"

#include "base/sizes.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Shaders count elements in 32 bits, with room to step outside an image. */
#define LARGEST_RANGE ((size_t)1 << 30)
#define MAX_MATRIX_SHAPES 128

enum { VENDOR_IMAGINATION = 0x1010, VENDOR_ARM = 0x13b5, VENDOR_QUALCOMM = 0x5143 };

#ifdef LANNER_COOPERATIVE
static bool suits_shader(const VkCooperativeMatrixPropertiesKHR *shape) {
    const bool sized = (shape->MSize == 8 || shape->MSize == 16) &&
                       (shape->NSize == 8 || shape->NSize == 16) &&
                       (shape->KSize == 8 || shape->KSize == 16);
    return sized && shape->scope == VK_SCOPE_SUBGROUP_KHR && !shape->saturatingAccumulation &&
           shape->AType == VK_COMPONENT_TYPE_FLOAT16_KHR &&
           shape->BType == VK_COMPONENT_TYPE_FLOAT16_KHR &&
           shape->CType == VK_COMPONENT_TYPE_FLOAT32_KHR &&
           shape->ResultType == VK_COMPONENT_TYPE_FLOAT32_KHR;
}

static bool has_cooperative_features(const vulkan_instance *vk, VkPhysicalDevice device) {
    VkPhysicalDeviceCooperativeMatrixFeaturesKHR matrices = {
        VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_COOPERATIVE_MATRIX_FEATURES_KHR};
    VkPhysicalDeviceShaderFloat16Int8Features halves = {
        VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_FLOAT16_INT8_FEATURES, &matrices};
    VkPhysicalDeviceFeatures2 features = {VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FEATURES_2, &halves};
    vk->GetPhysicalDeviceFeatures2(device, &features);
    return matrices.cooperativeMatrix && halves.shaderFloat16;
}

/* For a device of Vulkan 1.3, which has the other features that the shader needs. */
static void find_matrices(const vulkan_instance *vk, VkPhysicalDevice device,
                          device_traits *traits) {
    if (!offers_extension(vk, device, VK_KHR_COOPERATIVE_MATRIX_EXTENSION_NAME) ||
        !has_cooperative_features(vk, device))
        return;
    VkPhysicalDeviceSubgroupSizeControlProperties sizes = {
        VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_SIZE_CONTROL_PROPERTIES};
    VkPhysicalDeviceProperties2 properties = {VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2,
                                              &sizes};
    vk->GetPhysicalDeviceProperties2(device, &properties);
    traits->subgroup_size = (int)clamp(32, sizes.minSubgroupSize, sizes.maxSubgroupSize);
    if (!(sizes.requiredSubgroupSizeStages & VK_SHADER_STAGE_COMPUTE_BIT) ||
        traits->subgroup_size < 8 || 4 * traits->subgroup_size > traits->threads ||
        sizes.maxComputeWorkgroupSubgroups < 4 || traits->shared_bytes < 32768)
        return;

    VkCooperativeMatrixPropertiesKHR shapes[MAX_MATRIX_SHAPES] = {0};
    uint32_t count = MAX_MATRIX_SHAPES;
    for (uint32_t i = 0; i < count; i++)
        shapes[i].sType = VK_STRUCTURE_TYPE_COOPERATIVE_MATRIX_PROPERTIES_KHR;
    const PFN_vkVoidFunction list =
        vk->GetInstanceProcAddr(vk->handle, "vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR");
    if (((PFN_vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR)list)(device, &count, shapes) < 0)
        return;
    for (uint32_t i = 0; i < count; i++) {
        const int size[3] = {(int)shapes[i].MSize, (int)shapes[i].NSize, (int)shapes[i].KSize};
        const int *best = traits->matrix;
        if (suits_shader(&shapes[i]) && size[0] * size[1] * size[2] > best[0] * best[1] * best[2])
            memcpy(traits->matrix, size, sizeof size);
    }
}
#endif

static lanner_status choose_style(const VkPhysicalDeviceProperties *properties,
                                  device_traits *traits, lanner_error *error) {
    static const char *const names[] = {"software", "mobile", "desktop"};
    const uint32_t vendor = properties->vendorID;
    const bool mobile =
        vendor == VENDOR_ARM || vendor == VENDOR_QUALCOMM || vendor == VENDOR_IMAGINATION;
    traits->style = traits->is_software ? TILING_SOFTWARE : mobile ? TILING_MOBILE : TILING_DESKTOP;
    const char *asked = getenv("LANNER_GPU_TILING");
    if (!asked || !*asked) return LANNER_OK;
    for (traits->style = TILING_SOFTWARE; traits->style < COUNT_OF(names); traits->style++)
        if (strcmp(asked, names[traits->style]) == 0) return LANNER_OK;
    return fail(error, LANNER_INVALID_ARGUMENT,
                "expected LANNER_GPU_TILING to be software, mobile or desktop, found \"%s\"",
                asked);
}

lanner_status measure_traits(const vulkan_instance *vk, VkPhysicalDevice device,
                             device_traits *traits, lanner_error *error) {
    VkPhysicalDeviceMaintenance3Properties allocations = {
        VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MAINTENANCE_3_PROPERTIES};
    VkPhysicalDeviceProperties2 all = {VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2,
                                       &allocations};
    vk->GetPhysicalDeviceProperties2(device, &all);
    VkPhysicalDevice16BitStorageFeatures halves = {
        VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_16BIT_STORAGE_FEATURES};
    VkPhysicalDeviceFeatures2 features = {VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FEATURES_2, &halves};
    vk->GetPhysicalDeviceFeatures2(device, &features);

    const VkPhysicalDeviceLimits *limits = &all.properties.limits;
    const uint32_t *groups = limits->maxComputeWorkGroupCount;
    const uint32_t threads =
        MIN(limits->maxComputeWorkGroupInvocations, limits->maxComputeWorkGroupSize[0]);
    /* Vulkan does not tell how many cores a device has. A discrete one has from 20 to 170, and
     * each wants several hundred threads. */
    const bool discrete = all.properties.deviceType == VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU;
    *traits = (device_traits){
        .buffer_range = MIN(limits->maxStorageBufferRange, LARGEST_RANGE),
        .largest_allocation = (size_t)MIN(allocations.maxMemoryAllocationSize, SIZE_MAX),
        .shared_bytes = limits->maxComputeSharedMemorySize,
        .most_groups = {groups[0], groups[1], groups[2]},
        .threads = threads >= 256 ? 256 : 128,
        .filling_threads = discrete ? 49152 : 8192,
        .is_software = all.properties.deviceType == VK_PHYSICAL_DEVICE_TYPE_CPU,
        .half_storage = halves.storageBuffer16BitAccess};
#ifdef LANNER_COOPERATIVE
    if (traits->half_storage && all.properties.apiVersion >= VK_API_VERSION_1_3)
        find_matrices(vk, device, traits);
#endif
    return choose_style(&all.properties, traits, error);
}

static lanner_status describe_device(const vulkan_instance *vk, size_t index, lanner_device *entry,
                                     lanner_error *error) {
    static const char *const kinds[] = {"other", "integrated", "discrete", "virtual", "software"};
    device_traits traits;
    TRY(measure_traits(vk, vk->devices[index], &traits, error));
    VkPhysicalDeviceProperties properties;
    VkPhysicalDeviceMemoryProperties memory;
    vk->GetPhysicalDeviceProperties(vk->devices[index], &properties);
    vk->GetPhysicalDeviceMemoryProperties(vk->devices[index], &memory);
    *entry = (lanner_device){.kind = kinds[properties.deviceType],
                             .fp16 = traits.half_storage,
                             .cooperative_matrices = traits.matrix[0] != 0};
    snprintf(entry->device, sizeof entry->device, "vulkan:%d", (int)index);
    snprintf(entry->name, sizeof entry->name, "%s", properties.deviceName);
    for (uint32_t i = 0; i < memory.memoryHeapCount; i++)
        if (memory.memoryHeaps[i].flags & VK_MEMORY_HEAP_DEVICE_LOCAL_BIT)
            entry->memory_bytes = MAX(entry->memory_bytes, memory.memoryHeaps[i].size);
    return LANNER_OK;
}

lanner_status lanner_devices(lanner_device *devices, size_t capacity, size_t *count,
                             lanner_error *error) {
    lanner_error unwanted;
    if (!error) error = &unwanted;
    vulkan_instance vk;
    lanner_status status = open_instance(&vk, error);
    if (status == LANNER_DEVICE_ERROR) status = LANNER_OK;
    *count = vk.device_count;
    for (size_t i = 0; i < MIN(capacity, *count) && status == LANNER_OK; i++)
        status = describe_device(&vk, i, &devices[i], error);
    close_instance(&vk);
    return status;
}
