/* Allocates blocks for constants and copies data into them. */
#include "vulkan/store.h"

#include <string.h>

/* Chunks double between these sizes, since a device may allow only 4096 allocations. */
#define SMALLEST_CHUNK ((size_t)256 << 10)
#define LARGEST_CHUNK ((size_t)32 << 20)

typedef struct store_chunk {
    gpu_buffer buffer;
    size_t used;
    struct store_chunk *next;
} store_chunk;

lanner_status store_block(gpu_device *device, block_store *store, size_t bytes, block **result,
                          lanner_error *error) {
    bytes = (size_t)round_up((int64_t)MAX(bytes, 1), BLOCK_ALIGNMENT);
    store_chunk *chunk = store->chunks;
    while (chunk && chunk->buffer.bytes - chunk->used < bytes) chunk = chunk->next;
    if (!chunk) {
        chunk = ARENA_NEW(&store->memory, store_chunk, 1);
        if (!chunk) return out_of_memory(error);
        const size_t usual = MIN(MAX(store->bytes, SMALLEST_CHUNK), LARGEST_CHUNK);
        TRY(create_buffer(device, MAX(bytes, usual), false, &chunk->buffer, error));
        chunk->next = store->chunks;
        store->chunks = chunk;
    }
    *result = ARENA_NEW(&store->memory, block, 1);
    if (!*result) return out_of_memory(error);
    **result = (block){&chunk->buffer, chunk->used, bytes};
    chunk->used += bytes;
    store->bytes += bytes;
    return LANNER_OK;
}

void release_store(gpu_device *device, block_store *store) {
    for (store_chunk *chunk = store->chunks; chunk && !is_inherited(device); chunk = chunk->next)
        destroy_buffer(device, &chunk->buffer);
    arena_release(&store->memory);
}

lanner_status flush_uploads(uploader *uploads, lanner_error *error) {
    if (uploads->failed)
        return fail(error, LANNER_DEVICE_ERROR,
                    "an earlier upload to the GPU failed; load the model again");
    if (!uploads->used) return LANNER_OK;
    uploads->used = 0;
    uploads->failed = end_commands(uploads->device, &uploads->commands, error) ||
                      run_commands(uploads->device, &uploads->commands, error);
    return uploads->failed ? error->status : LANNER_OK;
}

lanner_status stage_upload(uploader *uploads, const block *target, size_t offset, size_t bytes,
                           void **room, lanner_error *error) {
    gpu_device *device = uploads->device;
    if (!uploads->staging.handle)
        TRY(create_buffer(device, UPLOAD_BYTES, true, &uploads->staging, error));
    if (uploads->failed || uploads->used + bytes > UPLOAD_BYTES) TRY(flush_uploads(uploads, error));
    if (!uploads->used) TRY(begin_commands(device, &uploads->commands, error));
    const VkBufferCopy copy = {uploads->used, target->offset + offset, bytes};
    device->vk.CmdCopyBuffer(uploads->commands.handle, uploads->staging.handle,
                             target->buffer->handle, 1, &copy);
    *room = uploads->staging.mapped + uploads->used;
    uploads->used += (size_t)round_up((int64_t)bytes, CACHE_LINE);
    return LANNER_OK;
}

lanner_status upload_bytes(uploader *uploads, const block *target, const void *data, size_t bytes,
                           lanner_error *error) {
    for (size_t done = 0; done < bytes; done += UPLOAD_BYTES) {
        const size_t part = MIN(bytes - done, UPLOAD_BYTES);
        void *room;
        TRY(stage_upload(uploads, target, done, part, &room, error));
        memcpy(room, (const char *)data + done, part);
    }
    return LANNER_OK;
}

void release_uploader(uploader *uploads) {
    destroy_commands(uploads->device, &uploads->commands);
    destroy_buffer(uploads->device, &uploads->staging);
}
