/* Stands for this whole folder in a build without Vulkan. */
#include "vulkan/backend.h"

lanner_status lanner_devices(lanner_device *devices, size_t capacity, size_t *count,
                             lanner_error *error) {
    (void)devices, (void)capacity, (void)error;
    *count = 0;
    return LANNER_OK;
}

lanner_status create_vulkan_backend(int device_index, const backend_settings *settings,
                                    backend *host, backend **result, lanner_error *error) {
    (void)device_index, (void)settings, (void)result;
    host->destroy(host);
    return fail(error, LANNER_DEVICE_ERROR, "no GPU: this build of Lanner has no Vulkan back end");
}
