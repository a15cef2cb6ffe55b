/* Operators that slide a window over the spatial axes of [batch, channels, spatial...]. */
#ifndef LANNER_OPS_WINDOW_H
#define LANNER_OPS_WINDOW_H

#include "graph/builder.h"

#define MAX_SPATIAL_RANK 3

typedef enum {
    PADDING_EXPLICIT,
    PADDING_SAME_UPPER, /* output = ceil(input / stride), with the odd cell of padding last */
    PADDING_SAME_LOWER,
} padding_rule;

/* One entry for each spatial axis, outermost first. A stride or dilation of 0 stands for 1. The
 * shape rule fills in `rank`, a convolution's `kernel` and the padding, so a concrete node's window
 * is explicit throughout. */
typedef struct {
    int rank;
    padding_rule rule;
    int64_t kernel[MAX_SPATIAL_RANK], stride[MAX_SPATIAL_RANK], dilation[MAX_SPATIAL_RANK];
    int64_t before[MAX_SPATIAL_RANK], after[MAX_SPATIAL_RANK];
} window;

typedef struct {
    window window;
    bool is_max;    /* else the average */
    bool rounds_up; /* keeps a last window that overhangs, if it starts before the input ends */
    bool counts_padding; /* an average counts padded cells, though never those of the overhang */
} pool_settings;

extern const operator_record pool_operator;
/* Each part is one map of the output. */
work_split split_maps(const node *self);

/* For shape rules. Checks the window against the node's first input and fills in its defaults.
 * Entries past its rank become those of a window of one cell. */
lanner_status check_window(const node *self, window *frame, int64_t least_padding,
                           lanner_error *error);
/* Makes a checked window explicit, and writes the spatial sizes of the output. */
lanner_status slide_window(const node *self, window *frame, bool rounds_up, int64_t *sizes,
                           lanner_error *error);
/* Shares `total` cells of padding between the ends of an axis, by the window's SAME rule. */
void share_padding(window *frame, int axis, int64_t total);

static inline int64_t window_extent(const window *frame, int axis) {
    return (frame->kernel[axis] - 1) * frame->dilation[axis] + 1;
}
/* 1 past the value's last axis. */
static inline int64_t spatial_size(const value *tensor, int axis) {
    return axis + 2 < tensor->rank ? tensor->shape[axis + 2] : 1;
}

/* The i below `count` for which origin + i * step lies in 0..size - 1. */
typedef struct {
    int64_t begin, end;
} index_range;
index_range indices_inside(int64_t origin, int64_t step, int64_t count, int64_t size);

/* A window's taps inside the image, as offsets within a map. */
typedef struct {
    int64_t first, counts[MAX_SPATIAL_RANK], steps[MAX_SPATIAL_RANK];
} placed_window;

/* For the window at `index` in a map of `windows`. False if it holds only padding. */
bool place_window(const window *frame, const value *image, const value *windows, int64_t index,
                  placed_window *placed);

#endif
