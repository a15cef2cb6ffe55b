/* A device's pipelines: the embedded shaders, specialised by constants. */
#ifndef LANNER_VULKAN_PIPELINES_H
#define LANNER_VULKAN_PIPELINES_H

#include "vulkan/device.h"

#define MAX_SHADER_CONSTANTS 42

typedef enum {
    SHADER_FORMULA,
    SHADER_GATHER,
    SHADER_ROWS,
    SHADER_WINDOW,
    SHADER_PRODUCT,
    SHADER_WINOGRAD,
    SHADER_FURTHEST,
    SHADER_COOPERATIVE,
    SHADER_COUNT
} shader_name;

/* Constant i has the id i. Unused ones are zero. */
typedef struct {
    shader_name shader;
    uint32_t half; /* whether some operand is stored in halves */
    uint32_t constant_count, constants[MAX_SHADER_CONSTANTS];
} pipeline_key;

typedef struct {
    pipeline_key key;
    VkPipeline handle; /* set by make_pipelines(); lives as long as the device */
} pipeline_request;

/* All pipelines have one layout: MAX_SLOTS storage buffers and MAX_PARAMETERS words. */
typedef struct {
    VkDescriptorSetLayout slots;
    VkPipelineLayout whole;
} pipeline_layouts;

lanner_status create_pipeline_set(gpu_device *device, lanner_error *error);
void destroy_pipeline_set(gpu_device *device);
const pipeline_layouts *layouts_of(const gpu_device *device);

/* Compiles those that the device does not have yet, on up to `threads` threads. */
lanner_status make_pipelines(gpu_device *device, pipeline_request *const *requests, size_t count,
                             int threads, lanner_error *error);

#endif
