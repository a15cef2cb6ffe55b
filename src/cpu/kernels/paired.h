/* The paired inner product (Winograd, 1968), for cores whose adders would otherwise stand idle.
 *
 * (a0 + b1) * (a1 + b0) is a0 b0 + a1 b1, plus a0 a1, which depends only on the row, and b0 b1,
 * which depends only on the column. Pairing two of every three steps gets three products from two
 * multiply-adds and two additions.
 *
 * Its rounding error follows the lengths of the row and the column, where a plain sum's follows
 * their products. The two agree if both operands have one scale and each column's weight is spread
 * over its depth. So weights are balanced by powers of two, along depth and by column, and refused
 * if they are still sparse; each row of input gets the opposite factors along depth, and one of its
 * own. */
#ifndef LANNER_CPU_KERNELS_PAIRED_H
#define LANNER_CPU_KERNELS_PAIRED_H

#include "cpu/kernels/product.h"

/* What goes with balanced weights. Each array is padded with zeros to whole vectors. */
typedef struct {
    float *depth_factors; /* that the input is multiplied by */
    float *pair_factors;  /* at the first step of each pair, the product of its two; else 0 */
    float *column_factors, *column_sums;
} balance;

/* One group's panels, each from column `starts[i]` to `starts[i + 1]`, in whole vectors. */
typedef struct {
    float *weights;
    int64_t depth, columns, panels;
    const int64_t *starts;
} panel_list;

/* Scales the weights and fills `result`, or returns false and leaves the weights as they were. */
typedef bool balance_kernel(const panel_list *packed, const balance *result);
DECLARE_VARIANTS(balance_kernel, balance_weights);

typedef struct {
    float factor, sum;
} row_balance;

typedef struct {
    int64_t rows, depth;
    const float *input;
    int64_t input_pitch;
    const int64_t *input_rows; /* as in panel_product */
    const balance *weights;
    float *scaled; /* rows padded to whole vectors */
    int64_t scaled_pitch;
    row_balance *balances;
} row_balancing;

/* False if some row is too large, too small, too uneven or not finite: the rows must then not be
 * paired. */
typedef bool row_balance_kernel(const row_balancing *job);
DECLARE_VARIANTS(row_balance_kernel, balance_rows);

typedef struct {
    panel_product product; /* of the scaled rows, from a step that 3 divides */
    const row_balance *rows;
    const float *column_factors;
    const float *column_sums; /* NULL if none are to be taken off */
    bool pairs;
} paired_product;

/* Only for an instruction set whose tile_size has paired_rows. */
typedef void paired_kernel(const paired_product *job);
DECLARE_VARIANTS(paired_kernel, multiply_paired);

#endif
