/* Reductions on blocks of float32 rows, and the operators built on them. Pitches count floats. */
#ifndef LANNER_CPU_KERNELS_REDUCE_H
#define LANNER_CPU_KERNELS_REDUCE_H

#include "base/machine.h"
#include "ops/reduce.h"

typedef struct {
    float *output;
    const float *input;
    int64_t output_pitch, input_pitch;
    int64_t rows, columns;
    bool squares; /* a sum is of the squares of the input */
} row_block;

/* For REDUCE_SUM, REDUCE_MAX and REDUCE_MIN; a sum is multiplied by `factor`. The first gives one
 * row of `columns`, and the second one float for each row, `output_pitch` apart. */
typedef void reduce_kernel(const row_block *block, reduce_function function, float factor);
DECLARE_VARIANTS(reduce_kernel, reduce_down);
DECLARE_VARIANTS(reduce_kernel, reduce_across);

typedef int64_t byte_sum_kernel(const uint8_t *bytes, int64_t count);
DECLARE_VARIANTS(byte_sum_kernel, sum_bytes);

/* Along each row. The output may be the input. */
typedef void softmax_kernel(const row_block *block, bool logarithm);
DECLARE_VARIANTS(softmax_kernel, softmax_rows);

/* `scratch` has room for two rows of columns + size floats. */
typedef void local_response_kernel(const row_block *block, const local_response_settings *settings,
                                   float *scratch);
DECLARE_VARIANTS(local_response_kernel, local_response_rows);

/* Output row i is the sum over t of weights[t] times the row that lies indices[t] * tap_pitch after
 * input row i. Both tables move on by `table_step` from one row to the next. */
typedef struct {
    const int32_t *indices;
    const float *weights; /* NULL copies the one tap exactly */
    int64_t taps, tap_pitch, table_step;
} blend_table;

typedef void blend_kernel(const row_block *block, const blend_table *table);
DECLARE_VARIANTS(blend_kernel, blend_rows);

#endif
