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

static inline int64_t tile_outputs(const winograd_step *self) {
    return self->side - self->kernel + 1;
}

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
