/* Bilinear samples of one channels-last float32 image. */
#ifndef LANNER_CPU_KERNELS_SAMPLE_H
#define LANNER_CPU_KERNELS_SAMPLE_H

#include "base/machine.h"
#include "ops/sample.h"

/* The image has at most INT32_MAX pixels. Pitches count floats. */
typedef struct {
    const sample_settings *settings; /* with no reflection */
    const float *image, *grid;
    float *output;
    int64_t height, width, channels, image_pitch, output_pitch, points;
} sampled_points;

typedef void sample_kernel(const sampled_points *work);
DECLARE_VARIANTS(sample_kernel, sample_bilinear);

#endif
