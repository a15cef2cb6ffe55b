/* What the steps of layers and pools share: their operands, their epilogue and their geometry. */
#ifndef LANNER_CPU_STEPS_LAYER_H
#define LANNER_CPU_STEPS_LAYER_H

#include "cpu/kernels/elementwise.h"
#include "cpu/kernels/product.h"
#include "cpu/weights.h"
#include "ops/layer.h"

enum { STEP_INPUT, STEP_WEIGHTS, STEP_BIAS, STEP_RESIDUAL, STEP_OUTPUT, STEP_OPERAND_COUNT };
/* Steps on bytes have these too. */
enum { STEP_INPUT_ZERO = STEP_OPERAND_COUNT, STEP_INPUT_SCALE, BYTE_STEP_OPERAND_COUNT };

/* Absent views have no buffer. The residual and the output are matrices. */
typedef struct {
    view weights, bias, residual, output;
    weight_layout layout;
    epilogue epilogue;
    const struct byte_plan *bytes; /* NULL for floats */
    view input_zero, input_scale;
} layer_views;

/* Gets all but the input, with the output's channels last in `order`. */
layer_views view_layer(lowering *lower, const node *layer, axis_order order);
/* The same without the weights. */
layer_views view_outputs(lowering *lower, const node *layer, axis_order order);

/* A layer's output, and its epilogue in two parts: what the kernel does before it stores a result,
 * and what finish_rows() does to a block of results while they are in cache. */
typedef struct {
    int64_t pitch, residual_pitch;
    bool kernel_adds;
    clipping clip;
    bool adds_before, adds_after;
    unary_settings activation;
    unary_kernel *unary;
    binary_kernel *binary;
} layer_output;

layer_output plan_output(const lowering *lower, const layer_views *views, bool kernel_can_add);
void finish_rows(const layer_output *output, const task *work, range rows, range columns);
/* Cycles that the epilogue and the store take for so many floats. */
double output_cost(const lowering *lower, const layer_output *output, int64_t floats);

step *add_layer_step(lowering *lower, const char *kernel, step_function *run, const void *settings,
                     operand input, const layer_views *views);

/* A window over three spatial axes; an operator with fewer has the last of them. */
typedef struct {
    int64_t input[3], output[3], kernel[3], stride[3], dilation[3], before[3], after[3];
    int64_t taps;
    bool transposed;
    int first_axis; /* that the operator has */
} geometry;

geometry make_geometry(const window *frame, const value *input, const value *output,
                       bool transposed);
/* The rows of the input that each row of the output reads. */
const row_map *map_geometry(lowering *lower, const geometry *shape);

static inline int64_t pixel_count(const int64_t *sizes) { return sizes[0] * sizes[1] * sizes[2]; }
static inline int64_t kernel_extent(const geometry *shape, int axis) {
    return (shape->kernel[axis] - 1) * shape->dilation[axis] + 1;
}
/* The input cell under the first tap of output cell `at`, for a window that is not transposed. */
static inline int64_t window_origin(const geometry *shape, int axis, int64_t at) {
    return at * shape->stride[axis] - shape->before[axis];
}

/* The part of a line of the output that a range of rows begins with. */
typedef struct {
    int64_t image, at[3], count;
} line_part;
line_part first_line(const geometry *shape, range rows);

/* The parts of lowering a convolution that live in other files. */
bool is_pointwise(const geometry *shape);
/* Direct convolution of an input whose pixels are the rows of `words`. */
void add_word_convolution(lowering *lower, const value *input, const view *words,
                          const geometry *shape, const layer_views *views);
void depthwise_steps(lowering *lower, const node *layer);
/* The share of all windows' taps that tap_steps() would compute. 1 where it returns false. */
double share_inside(const node *layer, const geometry *shape);
bool tap_steps(lowering *lower, const node *layer, const geometry *shape);
/* False, having done nothing, where the direct form would cost less. */
bool winograd_steps(lowering *lower, const node *layer, const geometry *shape);

#endif
