/* The three transforms of Winograd convolution, vectorised over channels. A tile of `side` by
 * `side` inputs gives side - kernel + 1 outputs each way. A linear tile, for a kernel along one
 * axis, is a single column of them. Pitches count floats. */
#ifndef LANNER_CPU_KERNELS_WINOGRAD_H
#define LANNER_CPU_KERNELS_WINOGRAD_H

#include "cpu/kernels/product.h"

#define MAX_WINOGRAD_SIDE 8

/* The forms that there are transforms for. Along one axis, a side of 8 would save a kernel of 3
 * little, and round twice as badly. */
typedef struct {
    int side, kernel;
    bool is_linear;
} winograd_form;
#define FORM_COUNT 10
static const winograd_form forms[FORM_COUNT] = {{4, 3},       {6, 3},      {7, 3}, {8, 3},
                                                {8, 4},       {6, 5},      {8, 5}, {6, 3, true},
                                                {8, 5, true}, {8, 7, true}};

static inline bool is_form(int i, int side, int64_t kernel, bool is_linear) {
    return forms[i].side == side && forms[i].kernel == kernel && forms[i].is_linear == is_linear;
}

typedef struct {
    int64_t input;                /* where its first cell lies, or would if it is padding */
    int top, bottom, left, right; /* the cells that are not padding */
    int64_t pixel;                /* its first output */
    int height, width;            /* of the outputs that exist */
} winograd_tile;

/* Pixels from one of a tile's cells to the next. */
typedef struct {
    int64_t down, across;
} cell_steps;

/* What a block of products was made from. */
typedef struct {
    const float *input, *panel;
    int64_t depth, pixel_pitch;
    cell_steps steps;
    int64_t stride, extent; /* of the kernel as the layer has it; see phases.c */
} winograd_source;

/* A block of tiles, and an image that it is read from or written to. The transformed block is a
 * matrix for each of the positions, with a row for each tile. */
typedef struct {
    int side, kernel;
    bool is_linear;
    const winograd_tile *tiles;
    int64_t tile_count, channels;
    float *transformed;
    int64_t position_pitch, tile_pitch;
    int64_t pixel_pitch;
    cell_steps steps;

    const float *input;
    float *output;
    const float *bias, *addend; /* may be NULL */
    int64_t addend_pitch;
    clipping clip;
    const winograd_source *source;
} winograd_block;

typedef void winograd_kernel(const winograd_block *block);
DECLARE_VARIANTS(winograd_kernel, transform_inputs);
DECLARE_VARIANTS(winograd_kernel, transform_outputs);

/* Makes panels for one row of positions from `depth` channels of a packed panel. */
typedef struct {
    int side, kernel;
    bool is_linear;
    int row;
    const float *weights; /* [depth][taps][width] */
    int64_t depth, width;
    float *transformed; /* for each position in the row, [depth][width] */
    int64_t position_pitch;
} winograd_weights;

typedef void winograd_weight_kernel(const winograd_weights *job);
DECLARE_VARIANTS(winograd_weight_kernel, transform_weights);

/* The products at all positions, for a 3x3 kernel and a side of 6 or more, with each weight
 * transformed in registers every time it is used. It needs 32 of them, and works on DIRECT_SUMS /
 * side tiles at once: the inputs and products must have room for a multiple of that. */
#define DIRECT_SUMS 24
#define DIRECT_CHUNK 32
#define MOST_DIRECT_TILES 12
/* From one position's inputs to the next's. A constant spares the kernel a register for each. */
#define DIRECT_POSITION (MOST_DIRECT_TILES * DIRECT_CHUNK + 16)
typedef struct {
    int side;
    int64_t tile_count, depth, width;
    const float *weights; /* as in winograd_weights */
    const float *inputs;  /* for each position, [tiles][DIRECT_CHUNK] */
    float *products;      /* for each position, [tiles][width] */
    int64_t product_position;
    bool accumulates;
    int64_t upcoming_stride; /* each step fetches twice so many bytes of the weights that follow */
    const float *upcoming;   /* those */
} winograd_product;

typedef void winograd_product_kernel(const winograd_product *job);
DECLARE_VARIANTS(winograd_product_kernel, multiply_untransformed);

#endif
