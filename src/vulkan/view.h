/* Views over blocks of the device's memory. Those made here have a stride of 0 on each axis of size
 * 1, so that their strides alone tell a shader how to reach them. */
#ifndef LANNER_VULKAN_VIEW_H
#define LANNER_VULKAN_VIEW_H

#include "base/view.h"
#include "graph/graph.h"
#include "vulkan/device.h"

/* No device asks more of a binding's offset. Blocks start on it and are padded to it. */
#define BLOCK_ALIGNMENT 256

typedef struct block {
    const gpu_buffer *buffer;
    size_t offset, bytes;
    /* In the workspace: the levels of its first use, its last write and its last use; 0 if none. */
    size_t first, written, last;
    struct block *next_live; /* while the workspace is laid out */
} block;

view dense_view(block *home, lanner_type type, int rank, const int64_t *shape);
/* Axis 1 is innermost, and padded so that every pixel starts on four elements. */
view channels_last_view(block *home, lanner_type type, int rank, const int64_t *shape);

static inline bool is_channels_last(const view *x) {
    return (x->rank == 3 || x->rank == 4) && x->strides[1] == 1;
}

/* The part of its block that a shader needs in order to read the view, four elements at a time. */
typedef struct {
    size_t offset, bytes;
} byte_range;
byte_range view_range(const view *x);

view sliced(view x, int axis, int64_t start, int64_t count);
view sliced_by(view x, int axis, int64_t start, int64_t count, int64_t step);
view transposed(view x, const int *axes);
view stretched(view x, int rank, const int64_t *shape);
/* False, with `x` unchanged, if the new shape would need a copy. */
bool try_reshape(view *x, int rank, const int64_t *shape);

#endif
