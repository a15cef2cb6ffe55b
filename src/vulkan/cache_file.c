/* The file holds a checksum and then the driver's data. Drivers check whose data it is, but many
 * crash if it is damaged. */
#include "vulkan/cache_file.h"

#include "base/file.h"
#include "base/hash.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

/* A larger cache starts afresh, which sheds the pipelines of old models and old versions. */
#define LARGEST_CACHE_BYTES ((size_t)64 << 20)

static uint64_t checksum(const void *bytes, size_t size) {
    return hash_bytes(size + 1, bytes, size);
}

/* False if there is to be no file. */
static bool find_path(const gpu_device *device, char path[PATH_MAX]) {
    const char *folder = getenv("LANNER_CACHE_DIR"), *beneath = "";
    if (!folder) {
        const char *caches = getenv("XDG_CACHE_HOME");
        folder = caches && *caches ? caches : getenv("HOME");
        beneath = folder == caches ? "/lanner" : "/.cache/lanner";
    }
    return folder && *folder &&
           snprintf(path, PATH_MAX, "%s%s/vulkan-%04x-%04x.cache", folder, beneath,
                    device->properties.vendorID, device->properties.deviceID) < PATH_MAX;
}

static bool is_intact(const gpu_device *device, byte_span file) {
    struct {
        uint64_t checksum;
        VkPipelineCacheHeaderVersionOne driver;
    } header;
    if (file.size < sizeof header || file.size > LARGEST_CACHE_BYTES) return false;
    memcpy(&header, file.bytes, sizeof header);
    return header.checksum ==
               checksum(file.bytes + sizeof(uint64_t), file.size - sizeof(uint64_t)) &&
           memcmp(header.driver.pipelineCacheUUID, device->properties.pipelineCacheUUID,
                  VK_UUID_SIZE) == 0;
}

lanner_status open_pipeline_cache(const gpu_device *device, VkPipelineCache *cache,
                                  size_t *saved_bytes, lanner_error *error) {
    VkPipelineCacheCreateInfo info = {VK_STRUCTURE_TYPE_PIPELINE_CACHE_CREATE_INFO};
    char path[PATH_MAX];
    file_set files = {0};
    byte_span file;
    lanner_error ignored;
    if (find_path(device, path) && !map_file(&files, path, &file, &ignored) &&
        is_intact(device, file)) {
        info.pInitialData = file.bytes + sizeof(uint64_t);
        info.initialDataSize = file.size - sizeof(uint64_t);
    }
    *saved_bytes = info.initialDataSize;
    const VkResult result = device->vk.CreatePipelineCache(device->handle, &info, NULL, cache);
    close_files(&files);
    return check_vulkan(result, "open the pipeline cache", error);
}

static void make_folders(char *path) {
    for (char *slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        mkdir(path, 0700);
        *slash = '/';
    }
}

void save_pipeline_cache(const gpu_device *device, VkPipelineCache cache, size_t *saved_bytes) {
    char path[PATH_MAX];
    size_t size = 0;
    if (!find_path(device, path) ||
        device->vk.GetPipelineCacheData(device->handle, cache, &size, NULL) != VK_SUCCESS ||
        size <= *saved_bytes)
        return;
    uint64_t *file = calloc(1, sizeof *file + size);
    if (file &&
        device->vk.GetPipelineCacheData(device->handle, cache, &size, file + 1) == VK_SUCCESS) {
        *file = checksum(file + 1, size);
        const byte_span contents = {(const uint8_t *)file, sizeof *file + size};
        lanner_error ignored;
        make_folders(path);
        if (!replace_whole_file(path, contents, &ignored)) *saved_bytes = size;
    }
    free(file);
}
