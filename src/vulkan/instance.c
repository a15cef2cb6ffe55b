/* Opens the Vulkan loader and finds the devices that can run Lanner's shaders. */
#include "vulkan/instance.h"

#include "base/sizes.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

#ifdef __APPLE__
#define LOADER "libvulkan.1.dylib"
#elif defined(__ANDROID__)
#define LOADER "libvulkan.so"
#else
#define LOADER "libvulkan.so.1"
#endif

#define MAX_EXTENSIONS 1024
#define MAX_QUEUE_FAMILIES 16

lanner_status check_vulkan(VkResult result, const char *action, lanner_error *error) {
    switch (result) {
    case VK_SUCCESS:
    case VK_INCOMPLETE: return LANNER_OK;
    case VK_ERROR_OUT_OF_HOST_MEMORY: return out_of_memory(error);
    case VK_ERROR_OUT_OF_DEVICE_MEMORY:
        return fail(error, LANNER_OUT_OF_MEMORY, "could not %s: the GPU is out of memory", action);
    case VK_ERROR_DEVICE_LOST:
        return fail(error, LANNER_DEVICE_ERROR,
                    "could not %s: the GPU was lost; load the model again", action);
    case VK_ERROR_INCOMPATIBLE_DRIVER:
        return fail(error, LANNER_DEVICE_ERROR, "no GPU: no Vulkan driver is installed");
    default: return fail(error, LANNER_DEVICE_ERROR, "could not %s: VkResult %d", action, result);
    }
}

/* With no device, asks about the instance through `list_instance`. */
static bool lists_extension(const vulkan_instance *vk, VkPhysicalDevice device,
                            PFN_vkEnumerateInstanceExtensionProperties list_instance,
                            const char *name) {
    uint32_t count = MAX_EXTENSIONS;
    VkExtensionProperties *list = malloc(count * sizeof *list);
    if (!list) return false;
    const VkResult result = device
                                ? vk->EnumerateDeviceExtensionProperties(device, NULL, &count, list)
                                : list_instance(NULL, &count, list);
    bool found = false;
    for (uint32_t i = 0; result >= 0 && i < count; i++)
        found |= strcmp(list[i].extensionName, name) == 0;
    free(list);
    return found;
}

bool offers_extension(const vulkan_instance *vk, VkPhysicalDevice device, const char *name) {
    return lists_extension(vk, device, NULL, name);
}

int find_queue_family(const vulkan_instance *vk, VkPhysicalDevice device,
                      VkQueueFamilyProperties *family) {
    VkQueueFamilyProperties families[MAX_QUEUE_FAMILIES];
    uint32_t count = MAX_QUEUE_FAMILIES;
    vk->GetPhysicalDeviceQueueFamilyProperties(device, &count, families);
    for (uint32_t i = 0; i < count; i++) {
        *family = families[i];
        if (family->queueFlags & VK_QUEUE_COMPUTE_BIT) return (int)i;
    }
    return -1;
}

static lanner_status list_devices(vulkan_instance *vk, lanner_error *error) {
    static const VkPhysicalDeviceType best_first[] = {
        VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU, VK_PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU,
        VK_PHYSICAL_DEVICE_TYPE_VIRTUAL_GPU, VK_PHYSICAL_DEVICE_TYPE_OTHER,
        VK_PHYSICAL_DEVICE_TYPE_CPU};
    VkPhysicalDevice found[MAX_DEVICES];
    uint32_t count = MAX_DEVICES;
    const VkResult result = vk->EnumeratePhysicalDevices(vk->handle, &count, found);
    /* This is how the loader says that its drivers found no hardware. */
    if (result == VK_ERROR_INITIALIZATION_FAILED) return LANNER_OK;
    TRY(check_vulkan(result, "list the GPUs", error));
    for (size_t kind = 0; kind < COUNT_OF(best_first); kind++)
        for (uint32_t i = 0; i < count; i++) {
            VkPhysicalDeviceProperties properties;
            VkQueueFamilyProperties family;
            vk->GetPhysicalDeviceProperties(found[i], &properties);
            if (properties.deviceType == best_first[kind] &&
                properties.apiVersion >= VK_API_VERSION_1_1 &&
                properties.limits.maxPerStageDescriptorStorageBuffers >= MAX_SLOTS &&
                find_queue_family(vk, found[i], &family) >= 0)
                vk->devices[vk->device_count++] = found[i];
        }
    return LANNER_OK;
}

#define FIND_FUNCTION(name) ((PFN_vk##name)vk->GetInstanceProcAddr(vk->handle, "vk" #name))

static lanner_status create_instance(vulkan_instance *vk, lanner_error *error) {
    if (!FIND_FUNCTION(EnumerateInstanceVersion))
        return fail(error, LANNER_DEVICE_ERROR, "no GPU: expected Vulkan 1.1 or later, found 1.0");
    /* Drivers over another API, such as MoltenVK, stay hidden unless they are asked for. */
    const char *portability = VK_KHR_PORTABILITY_ENUMERATION_EXTENSION_NAME;
    const bool portable = lists_extension(
        vk, VK_NULL_HANDLE, FIND_FUNCTION(EnumerateInstanceExtensionProperties), portability);
    const VkApplicationInfo application = {VK_STRUCTURE_TYPE_APPLICATION_INFO,
                                           .pEngineName = "Lanner",
                                           .apiVersion = VK_API_VERSION_1_3};
    const VkInstanceCreateInfo info = {
        VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO,
        .flags = portable ? VK_INSTANCE_CREATE_ENUMERATE_PORTABILITY_BIT_KHR : 0,
        .pApplicationInfo = &application, .enabledExtensionCount = portable,
        .ppEnabledExtensionNames = &portability};
    VkInstance handle;
    TRY(check_vulkan(FIND_FUNCTION(CreateInstance)(&info, NULL, &handle), "start Vulkan", error));
    vk->handle = handle;
    return LANNER_OK;
}

lanner_status open_instance(vulkan_instance *vk, lanner_error *error) {
    *vk = (vulkan_instance){0};
    /* Never closed: drivers leave threads and exit handlers behind that need their code. */
    void *loader = dlopen(LOADER, RTLD_NOW | RTLD_LOCAL);
    if (loader)
        vk->GetInstanceProcAddr = (PFN_vkGetInstanceProcAddr)dlsym(loader, "vkGetInstanceProcAddr");
    if (!vk->GetInstanceProcAddr)
        return fail(error, LANNER_DEVICE_ERROR, "no GPU: could not open the Vulkan loader, %s",
                    LOADER);
    TRY(create_instance(vk, error));
#define LOAD_FUNCTION(name) vk->name = FIND_FUNCTION(name);
    VULKAN_FUNCTIONS(LOAD_FUNCTION)
    return list_devices(vk, error);
}

void close_instance(vulkan_instance *vk) {
    if (vk->handle) vk->DestroyInstance(vk->handle, NULL);
}
