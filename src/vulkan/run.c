/* Runs a program: its inputs into staging, each segment in turn, and its outputs out again. */
#include "vulkan/program.h"

#include <stdlib.h>
#include <string.h>

/* Timed steps wait here, so that the caller's function is never called with the lock held. */
typedef struct {
    lanner_step *steps;
    size_t count, capacity;
    uint64_t *ticks;
} timings;

static void keep_step(void *context, const lanner_step *step) {
    timings *timed = context;
    if (timed->count < timed->capacity) timed->steps[timed->count++] = *step;
}

static lanner_status run_hosted(vulkan_backend *owner, const segment *part,
                                const program_call *call, timings *timed, lanner_error *error) {
    for (size_t i = 0; i < part->input_count + part->output_count; i++)
        part->pointers[i] = owner->staging.mapped + part->values[i].offset;
    const program_call inner = {(const void *const *)part->pointers,
                                part->pointers + part->input_count,
                                call->profile ? keep_step : NULL, timed, call->started};
    return owner->host->run(owner->host, part->hosted, &inner, error);
}

static lanner_status profile_segment(vulkan_backend *owner, const segment *part, double started,
                                     timings *timed, lanner_error *error) {
    const gpu_device *device = owner->device;
    double start = clock_seconds() - started;
    TRY(time_segment(owner, part, timed->ticks, error));
    for (size_t i = 0; i < part->command_count; i++) {
        const uint64_t ticks =
            (timed->ticks[i + 1] - timed->ticks[i]) & (UINT64_MAX >> (64 - device->timestamp_bits));
        lanner_step step = part->commands[i]->step;
        step.start = start;
        step.seconds = (double)ticks * device->properties.limits.timestampPeriod * 1e-9;
        start += step.seconds;
        keep_step(timed, &step);
    }
    return LANNER_OK;
}

static lanner_status run_check(const input_check *check, const char *staging, lanner_error *error) {
    const void *inputs[MAX_CHECKED_INPUTS];
    for (size_t i = 0; i < MAX_CHECKED_INPUTS; i++) {
        const value *input = input_at(check->node, i);
        inputs[i] = check->staged[i] ? staging + check->staged[i] - 1 : input ? input->data : NULL;
    }
    return check->test(check->node, inputs, error);
}

static lanner_status run_segment(vulkan_backend *owner, segment *part, const program_call *call,
                                 timings *timed, lanner_error *error) {
    if (part->hosted) return run_hosted(owner, part, call, timed, error);
    for (const input_check *check = part->checks; check; check = check->next)
        TRY(run_check(check, owner->staging.mapped, error));
    if (!part->command_count) return LANNER_OK;
    if (call->profile) return profile_segment(owner, part, call->started, timed, error);
    return run_commands(owner->device, &part->recorded, error);
}

static lanner_status run_locked(vulkan_backend *owner, gpu_program *code, const program_call *call,
                                timings *timed, lanner_error *error) {
    const graph *network = code->network;
    TRY(ready_program(owner, code, error));
    for (size_t i = 0; i < network->input_count; i++) {
        const value *input = network->inputs[i];
        if (code->staged[input->index] && input->count)
            memcpy(owner->staging.mapped + code->staged[input->index] - 1, call->inputs[i],
                   value_bytes(input));
    }
    for (size_t i = 0; i < code->segment_count; i++)
        TRY(run_segment(owner, &code->segments[i], call, timed, error));
    for (size_t i = 0; i < network->output_count; i++) {
        const value *output = network->outputs[i];
        const void *data = is_constant(output)
                               ? output->data
                               : owner->staging.mapped + code->staged[output->index] - 1;
        if (output->count) memcpy(call->outputs[i], data, value_bytes(output));
    }
    return LANNER_OK;
}

lanner_status run_on_vulkan(backend *self, program *code, const program_call *call,
                            lanner_error *error) {
    vulkan_backend *owner = (vulkan_backend *)self;
    TRY(expect_usable(owner->device, error));
    timings timed = {.capacity = code->step_count};
    if (call->profile) {
        timed.steps = malloc((code->step_count + 1) * (sizeof *timed.steps + sizeof *timed.ticks));
        if (!timed.steps) return out_of_memory(error);
        timed.ticks = (uint64_t *)(timed.steps + code->step_count);
    }
    pthread_mutex_lock(&owner->run_mutex);
    const lanner_status status = run_locked(owner, (gpu_program *)code, call, &timed, error);
    pthread_mutex_unlock(&owner->run_mutex);
    for (size_t i = 0; i < timed.count; i++) call->profile(call->context, &timed.steps[i]);
    free(timed.steps);
    return status;
}

void release_vulkan_program(backend *self, program *code) {
    vulkan_backend *owner = (vulkan_backend *)self;
    gpu_program *own = (gpu_program *)code;
    gpu_device *device = owner->device;
    for (size_t i = 0; i < own->segment_count; i++) {
        segment *part = &own->segments[i];
        if (part->hosted && owner->host->release) owner->host->release(owner->host, part->hosted);
        if (!is_inherited(device)) destroy_commands(device, &part->recorded);
    }
    if (!is_inherited(device))
        device->vk.DestroyDescriptorPool(device->handle, own->descriptors, NULL);
    release_store(device, &own->constants);
}
