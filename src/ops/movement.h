/* Operators that move elements of any type and compute nothing. Axes in settings count from 0, and
 * but for emit_concat() and emit_gather() the emit functions need inputs that have shapes. */
#ifndef LANNER_OPS_MOVEMENT_H
#define LANNER_OPS_MOVEMENT_H

#include "graph/builder.h"

/* For Reshape and Expand: the output's shape, in full. */
typedef struct {
    int rank;
    int64_t shape[MAX_RANK];
} shape_settings;

typedef struct {
    int order[MAX_RANK]; /* output axis i is input axis order[i] */
} transpose_settings;

/* Every axis has an entry, and every element named lies inside the input. */
typedef struct {
    int64_t start[MAX_RANK], step[MAX_RANK], count[MAX_RANK];
} slice_settings;

/* For Concat and Gather. */
typedef struct {
    int axis;
} axis_settings;

typedef struct {
    int64_t before[MAX_RANK], after[MAX_RANK]; /* none negative */
} pad_settings;

extern const operator_record reshape_operator, expand_operator, transpose_operator, slice_operator;
extern const operator_record concat_operator;
extern const operator_record pad_operator; /* x, and one element to fill with; zero if absent */
/* x, indices (int32 or int64; negative ones count from the end; any outside is an error) */
extern const operator_record gather_operator;

/* Each returns x itself where nothing would change. */
value *emit_reshape(builder *build, value *x, int rank, const int64_t *shape);
value *emit_expand(builder *build, value *x, int rank, const int64_t *shape);
value *emit_tile(builder *build, value *x, const int64_t *repeats); /* one for each axis */
value *emit_transpose(builder *build, value *x, const int *order);
value *emit_slice(builder *build, value *x, const slice_settings *settings);
value *emit_slice_axis(builder *build, value *x, int axis, int64_t start, int64_t count);
value *emit_concat(builder *build, int axis, value *const *parts, size_t count);
value *emit_pad(builder *build, value *x, const pad_settings *settings, value *fill);
value *emit_gather(builder *build, value *x, int axis, value *indices);

/* emit_reshape(build, x, SHAPE(1, channels, 1, 1)) */
#define SHAPE(...)                                                                                 \
    (int)(sizeof((int64_t[]){__VA_ARGS__}) / sizeof(int64_t)), (int64_t[]) { __VA_ARGS__ }

#endif
