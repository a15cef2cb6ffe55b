/* Recipes for one layer of each kind, with random sizes and settings. */
#ifndef LANNER_TESTS_LAYER_RECIPES_H
#define LANNER_TESTS_LAYER_RECIPES_H

#include "recipes.h"

#include "ops/layer.h"

/* What the next recipe should be like. A size of 0 is picked at random. */
extern struct wishes {
    const operator_record *op;
    int64_t items, inputs, outputs, groups, side, kernel;
    int64_t stride;   /* of a wished kernel; 0 for 1 */
    int64_t dilation; /* likewise */
    bool pads_fully;  /* by all but one cell of the window */
    bool is_thin;     /* the kernel is 1 along one of two axes */
    int rank;         /* of the window */
    bool computed_weights;
    bool after_relu; /* so that most of the inputs are zero */
    bool after_node; /* so that the inputs are stored in halves, if anything is */
} wish;
#define WISH(...) ((struct wishes){__VA_ARGS__})

network_recipe random_convolution, random_pool, random_local_response, random_dense, random_product,
    random_attention;

/* Follows a layer with things that the passes fuse into it. */
value *with_epilogue(builder *build, value *y);

#endif
