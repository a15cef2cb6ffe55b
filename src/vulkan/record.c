/* Records a program's commands, on its first run and again if the shared buffers have moved. */
#include "vulkan/program.h"

#include <stdlib.h>

static lanner_status grow_buffer(vulkan_backend *owner, gpu_buffer *buffer, size_t bytes,
                                 lanner_error *error) {
    if (buffer->handle && buffer->bytes >= bytes) return LANNER_OK;
    owner->generation++;
    destroy_buffer(owner->device, buffer);
    return create_buffer(owner->device, MAX(bytes, BLOCK_ALIGNMENT), buffer == &owner->staging,
                         buffer, error);
}

static const segment *segment_at(const gpu_program *code, size_t index) {
    return index < code->segment_count ? &code->segments[index] : &code->setup;
}

/* Slots that a shader's constants leave unused must still hold something that may be read. */
static lanner_status describe_slots(const gpu_device *device, VkDescriptorPool pool, command *call,
                                    lanner_error *error) {
    const VkDescriptorSetAllocateInfo info = {VK_STRUCTURE_TYPE_DESCRIPTOR_SET_ALLOCATE_INFO, NULL,
                                              pool, 1, &layouts_of(device)->slots};
    TRY(check_vulkan(device->vk.AllocateDescriptorSets(device->handle, &info, &call->descriptors),
                     "record commands", error));
    VkDescriptorBufferInfo buffers[MAX_SLOTS];
    VkWriteDescriptorSet writes[MAX_SLOTS];
    for (uint32_t slot = 0; slot < MAX_SLOTS; slot++) {
        const binding *bound = &call->slots[call->slots[slot].home ? slot : 1];
        buffers[slot] =
            (VkDescriptorBufferInfo){bound->home->buffer->handle,
                                     bound->home->offset + bound->range.offset, bound->range.bytes};
        writes[slot] = (VkWriteDescriptorSet){VK_STRUCTURE_TYPE_WRITE_DESCRIPTOR_SET,
                                              .dstSet = call->descriptors,
                                              .dstBinding = slot,
                                              .descriptorCount = 1,
                                              .descriptorType = VK_DESCRIPTOR_TYPE_STORAGE_BUFFER,
                                              .pBufferInfo = &buffers[slot]};
    }
    device->vk.UpdateDescriptorSets(device->handle, MAX_SLOTS, writes, 0, NULL);
    return LANNER_OK;
}

/* `requests` has room for a pointer for each command. */
static lanner_status ready_dispatches(vulkan_backend *owner, gpu_program *code, size_t count,
                                      pipeline_request **requests, lanner_error *error) {
    gpu_device *device = owner->device;
    const VkDescriptorPoolSize size = {VK_DESCRIPTOR_TYPE_STORAGE_BUFFER,
                                       (uint32_t)count * MAX_SLOTS};
    const VkDescriptorPoolCreateInfo info = {VK_STRUCTURE_TYPE_DESCRIPTOR_POOL_CREATE_INFO,
                                             .maxSets = (uint32_t)count, .poolSizeCount = 1,
                                             .pPoolSizes = &size};
    device->vk.DestroyDescriptorPool(device->handle, code->descriptors, NULL);
    code->descriptors = VK_NULL_HANDLE;
    TRY(check_vulkan(
        device->vk.CreateDescriptorPool(device->handle, &info, NULL, &code->descriptors),
        "record commands", error));
    size_t requested = 0;
    for (size_t i = 0; i <= code->segment_count; i++)
        for (size_t j = 0; j < segment_at(code, i)->command_count; j++) {
            command *call = segment_at(code, i)->commands[j];
            if (call->kind != COMMAND_DISPATCH) continue;
            requests[requested++] = &call->pipeline;
            TRY(describe_slots(device, code->descriptors, call, error));
        }
    return make_pipelines(device, requests, requested, owner->settings.threads, error);
}

static void record_command(const vulkan_backend *owner, VkCommandBuffer list, const command *call) {
    const vulkan_instance *vk = &owner->device->vk;
    if (call->kind == COMMAND_DISPATCH) {
        VkPipelineLayout layout = layouts_of(owner->device)->whole;
        vk->CmdBindPipeline(list, VK_PIPELINE_BIND_POINT_COMPUTE, call->pipeline.handle);
        vk->CmdBindDescriptorSets(list, VK_PIPELINE_BIND_POINT_COMPUTE, layout, 0, 1,
                                  &call->descriptors, 0, NULL);
        vk->CmdPushConstants(list, layout, VK_SHADER_STAGE_COMPUTE_BIT, 0, sizeof call->parameters,
                             call->parameters);
        vk->CmdDispatch(list, (uint32_t)call->groups[0], (uint32_t)call->groups[1],
                        (uint32_t)call->groups[2]);
        return;
    }
    const bool down = call->kind == COMMAND_DOWNLOAD;
    const binding *bound = &call->slots[down];
    VkBuffer buffers[] = {owner->staging.handle, bound->home->buffer->handle};
    const size_t offsets[] = {call->staging_offset, bound->home->offset + bound->range.offset};
    const VkBufferCopy copy = {offsets[down], offsets[!down], bound->range.bytes};
    vk->CmdCopyBuffer(list, buffers[down], buffers[!down], 1, &copy);
}

static lanner_status record_segment(vulkan_backend *owner, segment *part, lanner_error *error) {
    if (!part->command_count) return LANNER_OK;
    TRY(begin_commands(owner->device, &part->recorded, error));
    for (size_t i = 0; i < part->command_count; i++) {
        if (i && part->commands[i]->level != part->commands[i - 1]->level)
            record_barrier(owner->device, &part->recorded);
        record_command(owner, part->recorded.handle, part->commands[i]);
    }
    return end_commands(owner->device, &part->recorded, error);
}

/* Keeps one command for each set of weights that no plan has made yet, and runs those. */
static lanner_status run_setup(vulkan_backend *owner, segment *setup, lanner_error *error) {
    size_t kept = 0;
    for (size_t i = 0; i < setup->command_count; i++) {
        if (!*setup->commands[i]->done) setup->commands[kept++] = setup->commands[i];
        *setup->commands[i]->done = true;
    }
    setup->command_count = kept;
    if (!kept) return LANNER_OK;
    const bool failed =
        record_segment(owner, setup, error) || run_commands(owner->device, &setup->recorded, error);
    for (size_t i = 0; i < kept; i++) *setup->commands[i]->done = !failed;
    destroy_commands(owner->device, &setup->recorded);
    return failed ? error->status : LANNER_OK;
}

lanner_status ready_program(vulkan_backend *owner, gpu_program *code, lanner_error *error) {
    TRY(grow_buffer(owner, &owner->workspace, code->workspace_bytes, error));
    TRY(grow_buffer(owner, &owner->staging, code->staging_bytes, error));
    if (code->generation == owner->generation) return LANNER_OK;
    size_t count = 1;
    for (size_t i = 0; i <= code->segment_count; i++) count += segment_at(code, i)->command_count;
    pipeline_request **requests = malloc(count * sizeof *requests);
    if (!requests) return out_of_memory(error);
    const lanner_status status = ready_dispatches(owner, code, count, requests, error);
    free(requests);
    TRY(status);
    TRY(run_setup(owner, &code->setup, error));
    for (size_t i = 0; i < code->segment_count; i++)
        TRY(record_segment(owner, &code->segments[i], error));
    code->generation = owner->generation;
    return LANNER_OK;
}

static lanner_status run_timed(vulkan_backend *owner, const segment *part, command_list *list,
                               VkQueryPool queries, uint64_t *ticks, lanner_error *error) {
    gpu_device *device = owner->device;
    const uint32_t count = (uint32_t)part->command_count + 1;
    TRY(begin_commands(device, list, error));
    device->vk.CmdResetQueryPool(list->handle, queries, 0, count);
    for (uint32_t i = 0; i < count; i++) {
        device->vk.CmdWriteTimestamp(list->handle, VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT, queries,
                                     i);
        record_barrier(device, list);
        if (i < part->command_count) record_command(owner, list->handle, part->commands[i]);
    }
    TRY(end_commands(device, list, error));
    TRY(run_commands(device, list, error));
    return check_vulkan(device->vk.GetQueryPoolResults(
                            device->handle, queries, 0, count, count * sizeof *ticks, ticks,
                            sizeof *ticks, VK_QUERY_RESULT_64_BIT | VK_QUERY_RESULT_WAIT_BIT),
                        "read timestamps", error);
}

lanner_status time_segment(vulkan_backend *owner, const segment *part, uint64_t *ticks,
                           lanner_error *error) {
    gpu_device *device = owner->device;
    if (!device->timestamp_bits)
        return fail(error, LANNER_UNSUPPORTED, "cannot profile: this GPU has no timestamps");
    const VkQueryPoolCreateInfo info = {VK_STRUCTURE_TYPE_QUERY_POOL_CREATE_INFO,
                                        .queryType = VK_QUERY_TYPE_TIMESTAMP,
                                        .queryCount = (uint32_t)part->command_count + 1};
    VkQueryPool queries;
    TRY(check_vulkan(device->vk.CreateQueryPool(device->handle, &info, NULL, &queries), "profile",
                     error));
    command_list list = {0};
    const lanner_status status = run_timed(owner, part, &list, queries, ticks, error);
    destroy_commands(device, &list);
    device->vk.DestroyQueryPool(device->handle, queries, NULL);
    return status;
}
