/* Windows that keep channels apart, on channels-last images: depthwise convolution and pooling.
 * Steps and pitches count floats. Weights are packed in panels of one vector:
 * [channels][taps][lanes]. */
#ifndef LANNER_CPU_KERNELS_WINDOW_H
#define LANNER_CPU_KERNELS_WINDOW_H

#include "cpu/kernels/product.h"

/* A rectangle of a depthwise convolution's output in which every line uses the same kernel rows. */
typedef struct {
    int64_t height, width, channels;
    int64_t kernel_rows; /* those that fall inside the image: 1 to kernel_width */
    int64_t kernel_width, stride;

    const float *input;              /* the start of the line under the first of those rows */
    int64_t input_pixel, input_line; /* the second is from one output line's input to the next's */
    int64_t kernel_line;             /* from one kernel row's line to the next's */
    int64_t input_width;
    int64_t first_column; /* under the first output's first tap; may be negative */

    const float *weights; /* at the first of those rows */
    int64_t taps;
    const float *bias; /* may be NULL */
    clipping clip;
    float *output;
    int64_t output_pixel, output_line;
} sliding_window;

static inline bool can_slide(int64_t kernel_height, int64_t kernel_width, int64_t stride) {
    return kernel_height <= kernel_width && stride <= 2 &&
           (kernel_width == 3 || kernel_width == 5 || kernel_width == 7);
}

typedef void sliding_kernel(const sliding_window *area);
DECLARE_VARIANTS(sliding_kernel, slide_depthwise);
DECLARE_VARIANTS(const int, widest_slide); /* of the kernels that this set has it for */

typedef enum { TAPS_WEIGHTED, TAPS_SUM, TAPS_MAX } tap_rule;

/* Any window: evenly spaced pixels that each combine the same list of taps. */
typedef struct {
    tap_rule rule;
    int64_t pixels, channels;
    const float *input;
    int64_t input_step;
    const int64_t *offsets; /* of each tap in the input */
    const int64_t *numbers; /* of each tap in the weights */
    int64_t count;
    const float *weights;
    int64_t taps;
    float factor;      /* for a sum */
    const float *bias; /* may be NULL */
    clipping clip;
    float *output;
    int64_t output_step;
    int64_t group_size;
} tap_run;

typedef void tap_kernel(const tap_run *run);
DECLARE_VARIANTS(tap_kernel, combine_taps);
/* Weighted taps within groups of `group_size` channels, a power of two below a vector's lanes. For
 * each vector of channels and each tap, weight r of lane i leads from input i to output i ^ r. */
DECLARE_VARIANTS(tap_kernel, combine_groups);

#endif
