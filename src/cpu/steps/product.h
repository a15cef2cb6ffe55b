/* The loops around the matmul tile, for the steps that are products. */
#ifndef LANNER_CPU_STEPS_PRODUCT_H
#define LANNER_CPU_STEPS_PRODUCT_H

#include "cpu/kernels/folded.h"
#include "cpu/kernels/sparse.h"
#include "cpu/steps/layer.h"

/* How a product passes over zeros. Its depth is `channels` neighbouring inputs at each tap. */
typedef struct {
    double most_density; /* of the inputs that it is worth doing for; 0 for none */
    bool lists;          /* it has a lone row */
    int64_t taps, channels, most_vectors, tile_vectors;
    size_t widened, sums, marks, steps; /* where they lie in the scratch memory */
    marking_kernel *mark;
    sparse_kernel *multiply;
} sparse_plan;

/* Only a group's first panel and its last can be narrow. */
typedef struct {
    int64_t taps, channels, panel_columns;
    folded_kernel *multiply;
    bool folds_first, folds_last;
    const float *weights; /* each panel where the plain one lies; NULL if neither is folded */
} folded_plan;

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
    int64_t block_rows, block_depth, paired_depth;

    sparse_plan sparse;
    folded_plan folded;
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
    const float *upcoming; /* input for the next block that is not in the cache */
    int64_t upcoming_floats;
} row_set;
#define MOST_ROW_SETS 2

product_plan plan_product(const lowering *lower, const layer_views *views);
/* Also adds the plan's scratch memory. */
void set_product_costs(const lowering *lower, const product_plan *plan, step *added);

/* The end of the block that starts at `rows.begin`. */
int64_t block_end(const product_plan *plan, range rows);

/* Computes the task's columns of one block, whose rows are shared out among `sets`. */
void multiply_block(const product_plan *plan, const task *work, const float *weights, range rows,
                    const row_set *sets, int set_count);

/* A set's output from `column` on, and the residual as its addend. */
panel_product place_output(const product_plan *plan, const task *work, const row_set *set,
                           int64_t column);

/* Makes a product add to what an earlier part of the depth left in its output. */
static inline void continue_output(panel_product *part) {
    part->bias = NULL;
    part->addend = part->output;
    part->addend_pitch = part->output_pitch;
}

/* The output's columns that these of a step's make. */
range columns_of(const weight_layout *layout, range panels);

/* A group's input from step `first` of the depth on. */
void place_input(panel_product *part, const row_set *set, int64_t group, int64_t first);

/* Of rows that are scaled for balanced weights. It is an odd number of cache lines, so that a
 * tile's rows fall in different sets. */
static inline int64_t scaled_pitch(const weight_layout *layout) {
    return round_up(layout->depth + 16, 32) - 16;
}

/* Lets a plan whose blocks are settled use the tiles that need each tap's channels to be neighbours
 * in memory. */
void plan_neighbours(lowering *lower, const layer_views *views, int64_t taps, int64_t rows,
                     product_plan *plan);

void plan_folded(lowering *lower, const layer_views *views, int64_t taps, product_plan *plan);
/* False, having done nothing, if the panel is not folded. */
bool multiply_folded_panel(const product_plan *plan, const task *work, int64_t group, range columns,
                           const row_set *sets, int set_count);

/* Returns the scratch bytes that it adds. */
size_t plan_sparse(const cpu_target *target, int64_t taps, int64_t rows, product_plan *product);
/* As multiply_block(), but for the epilogue's second part. False, having done nothing, if too few
 * inputs are zero. */
bool multiply_sparse_block(const product_plan *product, const task *work, const float *weights,
                           const row_set *sets, int set_count, bool fetches);

/* Adds the step for a product whose input is a matrix with each group's columns in turn. */
void add_matrix_product(lowering *lower, const view *input, const layer_views *views);

#endif
