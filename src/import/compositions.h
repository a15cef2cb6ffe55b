/* Operators that both formats have, each composed of core ones. Where x has no type yet, it is
 * taken to be float32. Those that name axes need x to have a shape. */
#ifndef LANNER_IMPORT_COMPOSITIONS_H
#define LANNER_IMPORT_COMPOSITIONS_H

#include "ops/elementwise.h"

/* Bit i is axis i. */
static inline unsigned axes_from(int first, int rank) {
    return ((1u << rank) - 1) >> first << first;
}

/* function(x, number) */
value *emit_with_number(builder *build, binary_function function, value *x, double number);
value *emit_celu(builder *build, value *x, float alpha);
value *emit_shrink(builder *build, value *x, float bias, float bound);

/* These keep the axes, with size 1. */
value *emit_mean(builder *build, value *x, unsigned axes);
value *emit_mean_square(builder *build, value *x, unsigned axes);
/* (x - mean) / (deviation + epsilon) */
value *emit_standardized(builder *build, value *x, unsigned axes, float epsilon);
/* Normalises each group of channels, and leaves x as [batch, groups, the rest]. */
value *emit_normalized_groups(builder *build, value *x, int64_t groups, float epsilon);

value *emit_reverse(builder *build, value *x, unsigned axes);

/* Trade the channels of [batch, channels, height, width] for square blocks of cells. The sizes must
 * divide. With `side_by_side` a block's cells are neighbouring channels, as in PyTorch. */
value *emit_depth_to_space(builder *build, value *x, int64_t side, bool side_by_side);
value *emit_space_to_depth(builder *build, value *x, int64_t side, bool side_by_side);

/* The spectrum of a real signal of this length, from its first length / 2 + 1 frequencies along the
 * axis. The last axis has the real and the imaginary part. */
value *emit_whole_spectrum(builder *build, value *half, int axis, int64_t length);

/* Turns pairs of x [batch, heads, sequence, depth] by the angles [batch or 1, sequence, pairs]. The
 * two of a pair are neighbours if `interleaved`, and else `pairs` apart. */
value *emit_rotation(builder *build, value *x, value *cosines, value *sines, bool interleaved);

#endif
