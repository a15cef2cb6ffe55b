/* Work for the shaders that include sliding.glsl: convolutions, matrix products and pooling. */
#ifndef LANNER_VULKAN_SLIDING_H
#define LANNER_VULKAN_SLIDING_H

#include "vulkan/lowering.h"
#include "vulkan/weights.h"

/* Where the result's items, columns, height and width stand among the parameters. */
#define RESULT_SIZES_PARAMETER 24

/* Images are [items, channels, height, width], and pairs are for the last two. */
typedef struct {
    view result, source, residual;
    view weights; /* [outputs, inputs, kernel...]; if `batched`, [outputs, inputs, items, height] */
    view bias;    /* dense */
    int64_t kernel[2], stride[2], dilation[2], before[2], after[2];
    int64_t groups;
    epilogue epilogue;
    bool batched;
    int window_mode;        /* WINDOW_MAX and so on, where there are no weights */
    packed_weights *packed; /* if `weights` is the whole of it */
} sliding_job;

/* A job of one group and one cell. */
static inline sliding_job plain_sliding_job(void) {
    return (sliding_job){.kernel = {1, 1}, .stride = {1, 1}, .dilation = {1, 1}, .groups = 1};
}

/* Chooses the shaders, and splits the job until the device allows it. */
void add_sliding(lowering *plan, const sliding_job *job);

/* Adds the layer that is being lowered, with its bias, its epilogue and any packed weights. */
void add_layer(lowering *plan, sliding_job job);
/* Narrows all but the source and the weights to some of the output channels. */
sliding_job with_outputs(sliding_job job, int64_t start, int64_t count);

/* Fills in what all these shaders share. */
command sliding_dispatch(lowering *plan, const sliding_job *job, shader_name shader,
                         const char *kernel, int threads);
/* Sets whether the shader checks each cell against the edges of the source. */
void set_padded(command *call, bool padded);

command product_dispatch(lowering *plan, const sliding_job *job);
/* Whether the product would run on cooperative matrices. */
bool uses_matrices(const lowering *plan, const sliding_job *job);

bool suits_winograd(const lowering *plan, const sliding_job *job);
/* False, with nothing added, if the job is too large. */
bool try_winograd(lowering *plan, const sliding_job *job);

#endif
