/* One panel's way from integer sums to its output, for the kernels that make such sums. */
#ifndef LANNER_CPU_KERNELS_BYTE_PANEL_H
#define LANNER_CPU_KERNELS_BYTE_PANEL_H

#include "base/sizes.h"
#include "cpu/kernels/rounding.h"

typedef vi32 row_sums[4];
typedef struct panel_state panel_state;
typedef void finisher(const panel_state *state, row_sums *sums, int64_t first, int rows);

/* What stays the same for all of a panel's rows. */
struct panel_state {
    vi32 starts[4]; /* of the sums: these take out the input's zero point */
    vf32 scales[4], biases[4];
    vector_rounding first, last;
    const byte_product *job;
    finisher *finish;
};

/* Returns the vectors in the panel. */
int DOT_KERNEL(begin_panel)(const byte_product *job, panel_state *state);

INLINE vi32 less_product(vi32 sums, vi32 a, vi32 b) {
    return (vi32)((vu32)sums - (vu32)a * (vu32)b);
}

INLINE const float *input_row(const panel_product *panel, int64_t row) {
    return panel->input + row_offset(panel->input_rows, panel->input_pitch, row);
}

#endif
