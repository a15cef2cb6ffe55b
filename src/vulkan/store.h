/* Constants in the device's memory, and their way there. */
#ifndef LANNER_VULKAN_STORE_H
#define LANNER_VULKAN_STORE_H

#include "vulkan/view.h"

/* Blocks that are freed together, cut from a few large buffers. Zero is an empty store. */
typedef struct {
    arena memory;
    struct store_chunk *chunks;
    size_t bytes; /* in blocks */
} block_store;

lanner_status store_block(gpu_device *device, block_store *store, size_t bytes, block **result,
                          lanner_error *error);
void release_store(gpu_device *device, block_store *store);

#define UPLOAD_BYTES ((size_t)4 << 20)

/* Gathers small uploads into few submissions. Zero, with `device` set, is an idle one. */
typedef struct {
    gpu_device *device;
    gpu_buffer staging;
    command_list commands;
    size_t used;
    bool failed; /* blocks that others take to be filled are not */
} uploader;

/* Gives room for up to UPLOAD_BYTES, which the caller fills before its next call. */
lanner_status stage_upload(uploader *uploads, const block *target, size_t offset, size_t bytes,
                           void **room, lanner_error *error);
lanner_status upload_bytes(uploader *uploads, const block *target, const void *data, size_t bytes,
                           lanner_error *error);
/* Returns once all that was staged has arrived. Call it before any target is released. */
lanner_status flush_uploads(uploader *uploads, lanner_error *error);
void release_uploader(uploader *uploads);

#endif
