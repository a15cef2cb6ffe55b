/* The weights of layers on the device. All kinds are packed alike, as [tap][input][output]: the
 * input counts within its group, and the layer's scale is multiplied in. */
#ifndef LANNER_VULKAN_WEIGHTS_H
#define LANNER_VULKAN_WEIGHTS_H

#include "ops/layer.h"
#include "vulkan/store.h"

/* Lavapipe ends a thread's loops after 65535 turns in all, and a real GPU resets if a thread takes
 * seconds. Nodes that would come near either are left to the CPU. */
#define MOST_TAPS 4096
#define MOST_DEPTH (1 << 17)
#define LONGEST_ROW (1 << 21)

typedef struct {
    /* Each is [outputs, inputs, kernel height, kernel width]. There are several, each with the next
     * outputs, where the whole is more than a shader can reach. */
    view *parts;
    size_t part_count;
    block *transformed; /* for Winograd's method, once some plan wants it */
    bool is_transformed;
} packed_weights;

static inline bool within_range(const device_traits *traits, size_t bytes) {
    return bytes <= traits->buffer_range - 2 * BLOCK_ALIGNMENT;
}

/* Judged from the weights and settings alone, which need not have been checked. If this holds,
 * `prepared` is a packed_weights or NULL; if not, it is the host's. */
bool layer_suits_shaders(const device_traits *traits, const node *layer);

/* For a layer that suits the shaders. Sets `prepared` if the weights are a constant of the right
 * rank. `type` is the one to store. */
lanner_status pack_weights(uploader *uploads, block_store *store, node *layer, lanner_type type,
                           int threads, lanner_error *error);

#endif
