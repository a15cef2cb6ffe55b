/* The loops around the matmul tile, for the steps that are products. */
#ifndef LANNER_CPU_STEPS_PRODUCT_H
#define LANNER_CPU_STEPS_PRODUCT_H

#include "cpu/steps/layer.h"

/* The step's columns are the panels of all its groups. */
typedef struct {
    weight_layout layout;
    layer_output output;
    panel_kernel *multiply;
    paired_kernel *multiply_paired;
    row_balance_kernel *balance_rows;
    half_kernel *widen;
    half_row_kernel *multiply_half_row;
    const struct byte_plan *bytes; /* NULL for floats */
    size_t weight_scratch;         /* where widened weights lie in the scratch memory */
    size_t scratch_bytes;          /* at the start of the step's own */
    int64_t block_rows, block_depth;
    int64_t tile_rows; /* a multiple of the height of each tile that it may use */

    bool streams; /* the weights are too large to stay in cache between blocks */
} product_plan;

/* Rows of the input, as the tile reads them; see panel_product. */
typedef struct {
    int64_t count;
    const float *input;
    int64_t pitch, group_step;
    const int64_t *starts, *taps;
    int64_t first_output; /* row, if `outputs` is NULL */
    const int64_t *outputs;
} row_set;

product_plan plan_product(const lowering *lower, const layer_views *views);
/* Also adds the plan's scratch memory. */
void set_product_costs(const lowering *lower, const product_plan *plan, step *added);

/* The end of the block that starts at `rows.begin`. */
int64_t block_end(const product_plan *plan, range rows);

/* Computes the task's columns of one block, whose rows are shared out among `sets`. */
void multiply_block(const product_plan *plan, const task *work, const float *weights, range rows,
                    const row_set *sets, int set_count);

/* Adds the step for a product whose input is a matrix with each group's columns in turn. */
void add_matrix_product(lowering *lower, const view *input, const layer_views *views);

#endif
