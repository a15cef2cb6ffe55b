/* The plain tile on pairs of bfloat16, where the instruction set multiplies those. */
#include "base/simd/narrow.h"
#include "cpu/kernels/halves.h"

#ifdef HAS_BFLOAT_DOT
#define TILE_MULTIPLY(x, w, sums) bfloats_dot(sums, x, w)
#include "cpu/kernels/plain_tile.h"

static void multiply(const panel_product *product) {
    run_panel(product, TILE_ROWS, product->depth);
}

static void narrow_rows(const row_narrowing *given) {
    const row_narrowing job = *given;
    for (int64_t row = 0; row < job.rows; row++) {
        const float *input = job.input + row_offset(job.input_rows, job.input_pitch, row);
        float *output = job.output + row * job.output_pitch;
        int64_t at = 0;
        for (; at + VF32_LANES <= job.words; at += VF32_LANES)
            vi32_store(output + at, bfloats_from_lanes(vf32_load(input + 2 * at),
                                                       vf32_load(input + 2 * at + VF32_LANES)));
        if (at == job.words) continue;
        const size_t left = 2 * (size_t)(job.words - at), first = MIN(left, VF32_LANES);
        const vi32 pairs =
            bfloats_from_lanes(vf32_load_partial(input + 2 * at, first),
                               vf32_load_partial(input + 2 * at + first, left - first));
        vf32_store_partial(output + at, (vf32)pairs, left / 2);
    }
}

const bfloat_kernels DOT_KERNEL(bfloat_kernels) = {narrow_rows, multiply};
#endif
