/* A Winograd step, as the file that plans it and the file that runs it share it. */
#ifndef LANNER_CPU_STEPS_WINOGRAD_H
#define LANNER_CPU_STEPS_WINOGRAD_H

#include "cpu/kernels/winograd.h"
#include "cpu/steps/layer.h"

/* Such a block may outgrow a core's own cache, which costs less than streaming the weights more
 * often. */
#define MOST_BLOCK_TILES 56

/* Where transformed weights come from. They are up to seven times as large as the packed ones, so
 * for a few tiles streaming them would cost more than the arithmetic that they save. */
typedef enum {
    STORED,      /* made once, and shared by all plans */
    IN_CACHE,    /* made from the packed weights for each block of tiles */
    IN_REGISTERS /* made for every few tiles */
} weight_source;

typedef struct {
    geometry shape;
    weight_layout layout;
    layer_output output;
    int side, kernel;
    bool is_linear;
    int64_t stride, extent; /* as in winograd_source */
    weight_source source;
    const float *transformed;
    int64_t input_pitch, channels; /* the second in each group */
    int64_t block_tiles, chunk;    /* the second: channels that are multiplied at a time */
    /* Floats from one position to the next, in the three parts of the scratch memory. */
    int64_t input_position, weight_position, product_position;
    panel_kernel *multiply;
    winograd_product_kernel *multiply_untransformed;
    winograd_kernel *transform_inputs, *transform_outputs;
    winograd_weight_kernel *transform_weights;
    /* For 16-bit weights, unless transformed ones are stored: each chunk is widened first. */
    half_kernel *widen;
    weight_layout halves;
    size_t widened_scratch; /* where to, in bytes */
    /* If set, this computes each block in place of the float kernels. */
    void (*run_other_block)(const task *work, const winograd_tile *tiles, int64_t count);
} winograd_step;

static inline int64_t position_count(int side, bool is_linear) {
    return is_linear ? side : side * side;
}

static inline int64_t tile_outputs(const geometry *shape, int side, int axis) {
    return shape->kernel[axis] == 1 ? 1 : side - shape->kernel[axis] + 1;
}
/* Under dilation, so many tiles interleave. Together they cover this many outputs along an axis. */
static inline int64_t tile_reach(const geometry *shape, int side, int axis) {
    return tile_outputs(shape, side, axis) * shape->dilation[axis];
}
static inline int64_t tiles_along(const geometry *shape, int side, int axis) {
    const int64_t reach = tile_reach(shape, side, axis), dilation = shape->dilation[axis];
    return shape->output[axis] / reach * dilation + MIN(shape->output[axis] % reach, dilation);
}

/* ---- A strided layer as one of stride 1 ---- */

geometry phased_geometry(const geometry *shape);
/* For one pixel of the phased input. */
double phasing_cycles(int64_t channels, int64_t stride);
/* Adds the step that makes it, as a matrix. */
view phased_input(lowering *lower, const value *input, const geometry *shape);
/* For a prepared layer of one group, whose weights are floats. */
void phase_weights(lowering *lower, const node *layer, const geometry *shape, layer_views *views);

step_function run_winograd;

typedef struct {
    const winograd_step *step;
    const float *packed;
    float *transformed;
} winograd_transform;

/* Fills in the stored weights of one panel among all groups'. The context is a winograd_transform.
 */
void transform_panel(void *context, size_t number, int worker);

#endif
