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

#endif
