/* Creates the back end, and takes a model's weights onto the device. */
#include "vulkan/backend.h"

#include "vulkan/program.h"
#include "vulkan/weights.h"

#include <stdio.h>
#include <stdlib.h>

/* Smaller constants, such as biases, go with each plan. */
#define SMALLEST_RESIDENT_BYTES 32768
/* A larger batch runs in parts: by then it has long filled the device. */
#define BATCH_BYTES ((size_t)512 << 20)

static lanner_status note_constants(vulkan_backend *owner, const node *self, lanner_error *error) {
    for (size_t i = 0; i < self->input_count; i++) {
        const value *input = self->inputs[i];
        if (!input || !is_constant(input) || value_bytes(input) < SMALLEST_RESIDENT_BYTES ||
            (self->prepared && i == LAYER_WEIGHTS))
            continue;
        resident *entry = ARENA_NEW(&owner->weights.memory, resident, 1);
        if (!entry) return out_of_memory(error);
        *entry = (resident){input, NULL, owner->residents};
        owner->residents = entry;
    }
    return LANNER_OK;
}

static lanner_status prepare(backend *self, node *layer, lanner_error *error) {
    vulkan_backend *owner = (vulkan_backend *)self;
    if (is_layer(layer) && layer_suits_shaders(&owner->device->traits, layer))
        TRY(pack_weights(&owner->uploads, &owner->weights, layer, owner->storage_type,
                         owner->settings.threads, error));
    else if (owner->host->prepare && (is_layer(layer) || !may_have_shader(layer)))
        TRY(owner->host->prepare(owner->host, layer, error));
    return note_constants(owner, layer, error);
}

static lanner_status finish_preparing(backend *self, lanner_error *error) {
    vulkan_backend *owner = (vulkan_backend *)self;
    if (owner->host->finish_preparing) TRY(owner->host->finish_preparing(owner->host, error));
    self->weight_bytes = owner->weights.bytes + owner->host->weight_bytes;
    return flush_uploads(&owner->uploads, error);
}

static void destroy(backend *self) {
    vulkan_backend *owner = (vulkan_backend *)self;
    gpu_device *device = owner->device;
    if (device && !is_inherited(device)) {
        release_uploader(&owner->uploads);
        destroy_buffer(device, &owner->workspace);
        destroy_buffer(device, &owner->staging);
        pthread_mutex_destroy(&owner->run_mutex);
    }
    release_store(device, &owner->weights);
    close_device(device);
    owner->host->destroy(owner->host);
    free(owner);
}

static lanner_status start(vulkan_backend *owner, int index, lanner_error *error) {
    const precision asked = owner->settings.precision;
    if (asked != PRECISION_FP32 && asked != PRECISION_FP16)
        return fail(error, LANNER_UNSUPPORTED, "on a GPU, expected the precision fp32 or fp16");
    TRY(open_device(index, &owner->device, error));
    pthread_mutex_init(&owner->run_mutex, NULL);
    const gpu_device *device = owner->uploads.device = owner->device;
    const char *name = device->properties.deviceName;
    if (asked == PRECISION_FP16 && !device->traits.half_storage)
        return fail(error, LANNER_UNSUPPORTED,
                    "the precision fp16 needs 16-bit storage, which %s lacks", name);
    owner->storage_type = asked == PRECISION_FP16 ? LANNER_FLOAT16 : LANNER_FLOAT32;
    snprintf(owner->name, sizeof owner->name, "vulkan:%d", index);
    if (device->traits.is_software)
        log_message(&owner->settings.log, LANNER_LOG_WARNING,
                    "%s is %s, which emulates a GPU on the CPU; the device cpu is much faster",
                    owner->name, name);
    else log_message(&owner->settings.log, LANNER_LOG_INFO, "%s is %s", owner->name, name);
    return LANNER_OK;
}

lanner_status create_vulkan_backend(int device_index, const backend_settings *settings,
                                    backend *host, backend **result, lanner_error *error) {
    vulkan_backend *owner = malloc(sizeof *owner);
    if (!owner) {
        host->destroy(host);
        return out_of_memory(error);
    }
    *owner = (vulkan_backend){{prepare, finish_preparing, compile_for_vulkan, run_on_vulkan,
                               release_vulkan_program, destroy, .batch_bytes = BATCH_BYTES},
                              host,
                              *settings};
    const lanner_status status = start(owner, device_index, error);
    if (status == LANNER_OK) *result = &owner->base;
    else destroy(&owner->base);
    return status;
}
