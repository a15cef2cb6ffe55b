/* Reading images at positions that come from data. */
#ifndef LANNER_OPS_SAMPLE_H
#define LANNER_OPS_SAMPLE_H

#include "ops/layer.h"
#include "ops/resize.h"

typedef enum { OUTSIDE_ZEROS, OUTSIDE_BORDER, OUTSIDE_REFLECTION } outside_rule;

/* GridSample. Inputs, both floats: x [batch, channels, spatial...] and a grid [batch, any..., one
 * coordinate for each spatial axis, innermost first]. Gives [batch, channels, any...]. */
typedef struct {
    resize_kernel kernel;
    outside_rule outside;
    bool align_corners;
    bool in_cells; /* coordinates are indices, outermost first, and do not run from -1 to 1 */
} sample_settings;
extern const operator_record sample_operator;
/* What that expands to: the same with channels last. */
extern const operator_record pixel_sample_operator;

/* DeformConv; all inputs must have shapes, and the bias and mask may be NULL. Offsets are [batch,
 * offset groups * taps * spatial axes, output...], and the mask the same without the axes. */
value *emit_deformed_convolution(builder *build, convolution_settings settings,
                                 int64_t offset_groups, value *x, value *weights, value *offsets,
                                 value *bias, value *mask);

typedef enum {
    REGION_AVERAGE,     /* RoiAlign */
    REGION_MAX,         /* RoiAlign: the largest weighted corner of any sample */
    REGION_WHOLE_CELLS, /* MaxRoiPool */
    REGION_BY_POSITION, /* R-FCN: each bin averages whole cells of channels that are its own */
} region_mode;

/* Inputs: x [batch, channels, H, W], regions [R, 4] as left, top, right and bottom, and the integer
 * item of each (0 if absent). Gives [R, channels, height, width]. */
typedef struct {
    region_mode mode;
    int64_t height, width;
    int64_t samples; /* along each axis of a bin; 0 fits them to its size */
    float scale;     /* from the regions' units to cells */
    bool half_pixel; /* else regions are not shifted, and are at least a cell wide */
    bool clips_bins; /* to the image, before their samples are placed: ncnn's first RoiAlign */
} region_settings;
extern const operator_record region_operator;

#endif
