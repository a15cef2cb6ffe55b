/* The loops around the matmul tile, for the steps that are products. */
#ifndef LANNER_CPU_STEPS_PRODUCT_H
#define LANNER_CPU_STEPS_PRODUCT_H

#include "cpu/steps/layer.h"

/* The step's columns are the panels of all its groups. */
typedef struct {
    weight_layout layout;
    layer_output output;
    panel_kernel *multiply;
    int64_t block_rows, block_depth;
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
void set_product_costs(const lowering *lower, const product_plan *plan, step *added);

/* The end of the block that starts at `rows.begin`. */
int64_t block_end(const product_plan *plan, range rows);

/* Gives a part that has its depth its place in the output, and its share of the epilogue. */
void aim_product(const product_plan *plan, const task *work, panel_product *part, int64_t row,
                 int64_t column, int64_t first_depth);

/* Computes the task's columns of one block, whose rows are shared out among `sets`. */
void multiply_block(const product_plan *plan, const task *work, const float *weights, range rows,
                    const row_set *sets, int set_count);

/* Adds the step for a product whose input is a matrix with each group's columns in turn. */
void add_matrix_product(lowering *lower, const view *input, const layer_views *views);
/* The same by the paired product. False, having done nothing, where that would not pay. */
bool add_paired_product(lowering *lower, const view *input, const layer_views *views);

#endif
