/* Makes pipelines from the embedded SPIR-V, and keeps them for the life of the device. */
#include "vulkan/pipelines.h"

#include "base/memory.h"
#include "base/sizes.h"
#include "base/team.h"
#include "vulkan/cache_file.h"
#include "vulkan/shaders/codes.h"

#include <stdlib.h>
#include <string.h>

/* The build makes this: an array named after each shader, and another with _half added. */
#include "spirv.h"

typedef struct {
    const uint8_t *bytes; /* as cmake/shorten_words.cmake writes them */
    size_t count;
} spirv;

#define SPIRV(name)                                                                                \
    { name, sizeof(name) }
static const spirv shaders[SHADER_COUNT][2] = {
    [SHADER_FORMULA] = {SPIRV(formula), SPIRV(formula_half)},
    [SHADER_GATHER] = {SPIRV(gather), SPIRV(gather_half)},
    [SHADER_ROWS] = {SPIRV(rows), SPIRV(rows_half)},
    [SHADER_WINDOW] = {SPIRV(window), SPIRV(window_half)},
    [SHADER_PRODUCT] = {SPIRV(product), SPIRV(product_half)},
    [SHADER_WINOGRAD] = {SPIRV(winograd), SPIRV(winograd_half)},
    [SHADER_FURTHEST] = {SPIRV(furthest)},
#ifdef LANNER_COOPERATIVE
    [SHADER_COOPERATIVE] = {[1] = SPIRV(cooperative_half)},
#endif
};

typedef struct {
    pipeline_key key;
    VkPipeline handle;
    VkResult result;
} pipeline;

typedef struct pipeline_set {
    pthread_mutex_t mutex;
    pipeline_layouts layouts;
    VkShaderModule modules[SHADER_COUNT][2];
    VkPipelineCache cache;
    size_t saved_bytes;
    arena memory;
    pipeline *all;
    size_t count, compiled; /* those from `compiled` on are being compiled */
} pipeline_set;

const pipeline_layouts *layouts_of(const gpu_device *device) { return &device->pipelines->layouts; }

static VkResult create_layouts(gpu_device *device, pipeline_layouts *layouts) {
    VkDescriptorSetLayoutBinding bindings[MAX_SLOTS];
    for (uint32_t slot = 0; slot < MAX_SLOTS; slot++)
        bindings[slot] = (VkDescriptorSetLayoutBinding){slot, VK_DESCRIPTOR_TYPE_STORAGE_BUFFER, 1,
                                                        VK_SHADER_STAGE_COMPUTE_BIT};
    const VkDescriptorSetLayoutCreateInfo slots = {
        VK_STRUCTURE_TYPE_DESCRIPTOR_SET_LAYOUT_CREATE_INFO, .bindingCount = MAX_SLOTS,
        .pBindings = bindings};
    const VkResult result =
        device->vk.CreateDescriptorSetLayout(device->handle, &slots, NULL, &layouts->slots);
    if (result != VK_SUCCESS) return result;
    const VkPushConstantRange parameters = {VK_SHADER_STAGE_COMPUTE_BIT, 0, 4 * MAX_PARAMETERS};
    const VkPipelineLayoutCreateInfo whole = {VK_STRUCTURE_TYPE_PIPELINE_LAYOUT_CREATE_INFO,
                                              .setLayoutCount = 1, .pSetLayouts = &layouts->slots,
                                              .pushConstantRangeCount = 1,
                                              .pPushConstantRanges = &parameters};
    return device->vk.CreatePipelineLayout(device->handle, &whole, NULL, &layouts->whole);
}

lanner_status create_pipeline_set(gpu_device *device, lanner_error *error) {
    pipeline_set *set = device->pipelines = calloc(1, sizeof *set);
    if (!set) return out_of_memory(error);
    pthread_mutex_init(&set->mutex, NULL);
    TRY(check_vulkan(create_layouts(device, &set->layouts), "open the GPU", error));
    return open_pipeline_cache(device, &set->cache, &set->saved_bytes, error);
}

void destroy_pipeline_set(gpu_device *device) {
    const vulkan_instance *vk = &device->vk;
    pipeline_set *set = device->pipelines;
    if (!set) return;
    for (size_t i = 0; i < set->count; i++)
        vk->DestroyPipeline(device->handle, set->all[i].handle, NULL);
    for (int i = 0; i < 2 * SHADER_COUNT; i++)
        vk->DestroyShaderModule(device->handle, set->modules[i / 2][i % 2], NULL);
    vk->DestroyPipelineCache(device->handle, set->cache, NULL);
    vk->DestroyPipelineLayout(device->handle, set->layouts.whole, NULL);
    vk->DestroyDescriptorSetLayout(device->handle, set->layouts.slots, NULL);
    pthread_mutex_destroy(&set->mutex);
    arena_release(&set->memory);
    free(set);
}

static pipeline *find_pipeline(const pipeline_set *set, const pipeline_key *key) {
    for (size_t i = 0; i < set->count; i++)
        if (memcmp(&set->all[i].key, key, sizeof *key) == 0) return &set->all[i];
    return NULL;
}

static lanner_status load_shader(gpu_device *device, const spirv *code, VkShaderModule *module,
                                 lanner_error *error) {
    uint32_t *words = malloc(code->count * sizeof *words);
    if (!words) return out_of_memory(error);
    size_t count = 0;
    for (size_t at = 0; at < code->count; count++) {
        const uint8_t first = code->bytes[at++];
        words[count] = first < 0x80 ? first : first & 15;
        for (int more = (first >> 4) - 8; more > 0; more--)
            words[count] = words[count] << 8 | code->bytes[at++];
    }
    const VkShaderModuleCreateInfo info = {VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO,
                                           .codeSize = count * sizeof *words, .pCode = words};
    const VkResult result = device->vk.CreateShaderModule(device->handle, &info, NULL, module);
    free(words);
    return check_vulkan(result, "load a shader", error);
}

static lanner_status add_pipeline(gpu_device *device, const pipeline_key *key,
                                  lanner_error *error) {
    pipeline_set *set = device->pipelines;
    if (find_pipeline(set, key)) return LANNER_OK;
    VkShaderModule *module = &set->modules[key->shader][key->half];
    if (!*module) TRY(load_shader(device, &shaders[key->shader][key->half], module, error));
    pipeline *grown = arena_grow(&set->memory, set->all, set->count, sizeof *grown);
    if (!grown) return out_of_memory(error);
    set->all = grown;
    grown[set->count++] = (pipeline){*key};
    return LANNER_OK;
}

static void compile_pipeline(void *context, size_t index, int worker) {
    (void)worker;
    const gpu_device *device = context;
    const pipeline_set *set = device->pipelines;
    pipeline *entry = &set->all[set->compiled + index];
    const pipeline_key *key = &entry->key;
    VkSpecializationMapEntry map[MAX_SHADER_CONSTANTS];
    for (uint32_t i = 0; i < key->constant_count; i++)
        map[i] = (VkSpecializationMapEntry){i, 4 * i, 4};
    const VkSpecializationInfo constants = {key->constant_count, map, 4 * key->constant_count,
                                            key->constants};
    VkComputePipelineCreateInfo info = {
        VK_STRUCTURE_TYPE_COMPUTE_PIPELINE_CREATE_INFO, .layout = set->layouts.whole,
        .stage = {VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_CREATE_INFO,
                  .stage = VK_SHADER_STAGE_COMPUTE_BIT,
                  .module = set->modules[key->shader][key->half], .pName = "main",
                  .pSpecializationInfo = &constants}};
    const VkPipelineShaderStageRequiredSubgroupSizeCreateInfo subgroup = {
        VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_REQUIRED_SUBGROUP_SIZE_CREATE_INFO,
        .requiredSubgroupSize = (uint32_t)device->traits.subgroup_size};
    if (key->shader == SHADER_COOPERATIVE) {
        info.stage.pNext = &subgroup;
        info.stage.flags = VK_PIPELINE_SHADER_STAGE_CREATE_REQUIRE_FULL_SUBGROUPS_BIT;
    }
    entry->result = device->vk.CreateComputePipelines(device->handle, set->cache, 1, &info, NULL,
                                                      &entry->handle);
}

/* Forgets those that fail, so that a later call tries them again. */
static VkResult compile_added(gpu_device *device, int threads) {
    pipeline_set *set = device->pipelines;
    if (set->compiled == set->count) return VK_SUCCESS;
    team_for(threads, set->count - set->compiled, compile_pipeline, device);
    VkResult result = VK_SUCCESS;
    for (size_t i = set->compiled; i < set->count; i++) {
        if (set->all[i].result == VK_SUCCESS) set->all[set->compiled++] = set->all[i];
        else result = set->all[i].result;
    }
    set->count = set->compiled;
    save_pipeline_cache(device, set->cache, &set->saved_bytes);
    return result;
}

lanner_status make_pipelines(gpu_device *device, pipeline_request *const *requests, size_t count,
                             int threads, lanner_error *error) {
    pipeline_set *set = device->pipelines;
    pthread_mutex_lock(&set->mutex);
    lanner_status status = LANNER_OK;
    for (size_t i = 0; i < count && !status; i++)
        status = add_pipeline(device, &requests[i]->key, error);
    if (status) set->count = set->compiled;
    else status = check_vulkan(compile_added(device, threads), "compile a shader", error);
    for (size_t i = 0; i < count && !status; i++)
        requests[i]->handle = find_pipeline(set, &requests[i]->key)->handle;
    pthread_mutex_unlock(&set->mutex);
    return status;
}
