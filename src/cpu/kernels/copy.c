/* Copies a box by runs, by interleaving a few rows, by transposing blocks, or element by element.
 */
#include "cpu/kernels/copy.h"

#include "base/simd/simd.h"
#include "base/sizes.h"

/* Runs at least this long are worth a call to memcpy. */
#define LONG_RUN 128

/* One plane of a box of 4-byte elements. */
typedef struct {
    float *target;
    const float *source;
    int64_t rows, columns, target_pitch;
    int64_t source_pitch; /* along whichever axis is not contiguous */
} plane;

INLINE void copy_runs(plane p, bool fills) {
    for (int64_t row = 0; row < p.rows;
         row++, p.target += p.target_pitch, p.source += p.source_pitch) {
        int32_t bits = 0;
        if (fills) memcpy(&bits, p.source, sizeof bits);
        for (int64_t i = 0; i < p.columns; i += VF32_LANES) {
            const size_t lanes = lanes_at(i, p.columns);
            vf32_store_partial(
                p.target + i,
                fills ? (vf32)vi32_splat(bits) : vf32_load_partial(p.source + i, lanes), lanes);
        }
    }
}

/* The same as vf32_interleave(), for three. */
INLINE void interleave_three(vf32 *vectors) {
    const vf32 a = vectors[0], b = vectors[1], c = vectors[2];
    UNROLL
    for (int i = 0; i < 3; i++) {
        const vi32 place = vi32_lane_numbers() + i * VF32_LANES, lane = place / 3, from = place % 3;
        vectors[i] =
            vf32_select(from == 0, vf32_permute(a, lane),
                        vf32_select(from == 1, vf32_permute(b, lane), vf32_permute(c, lane)));
    }
}

/* A transpose whose target has `ways` columns and no gaps. */
INLINE void interleave_rows(plane p, int ways) {
    for (int64_t row = 0; row < p.rows; row += VF32_LANES) {
        const size_t lanes = lanes_at(row, p.rows);
        vf32 vectors[VF32_LANES];
        UNROLL
        for (int i = 0; i < ways; i++)
            vectors[i] = vf32_load_partial(p.source + i * p.source_pitch + row, lanes);
        if (ways == 3) interleave_three(vectors);
        else vf32_interleave(vectors, ways);
        UNROLL
        for (int i = 0; i < ways; i++) {
            const int64_t at = row * ways + i * VF32_LANES;
            if (lanes == VF32_LANES) vf32_store(p.target + at, vectors[i]);
            else if (at < p.rows * ways)
                vf32_store_partial(p.target + at, vectors[i], lanes_at(at, p.rows * ways));
        }
    }
}

static void transpose_block(const plane *p, int64_t row, int64_t column) {
    const size_t rows = lanes_at(row, p->rows), columns = lanes_at(column, p->columns);
    const int64_t source_pitch = p->source_pitch, target_pitch = p->target_pitch;
    const float *source = p->source + column * source_pitch + row;
    float *target = p->target + row * target_pitch + column;
    vf32 block[VF32_LANES];
    UNROLL
    for (size_t i = 0; i < VF32_LANES; i++)
        block[i] =
            i < columns ? vf32_load_partial(source + (int64_t)i * source_pitch, rows) : (vf32){0};
    vf32_interleave(block, VF32_LANES);
    UNROLL
    for (size_t i = 0; i < VF32_LANES; i++)
        if (i < rows) vf32_store_partial(target + (int64_t)i * target_pitch, block[i], columns);
}

/* In squares that stay in the first-level cache, so that each line is fetched once. */
static void transpose_plane(const plane *p) {
    enum { SIDE = 64 };
    for (int64_t top = 0; top < p->rows; top += SIDE)
        for (int64_t left = 0; left < p->columns; left += SIDE)
            for (int64_t row = top; row < MIN(top + SIDE, p->rows); row += VF32_LANES)
                for (int64_t column = left; column < MIN(left + SIDE, p->columns);
                     column += VF32_LANES)
                    transpose_block(p, row, column);
}

static void copy_words(const copy_box *box) {
    const int64_t inner = box->source_strides[2];
    plane p = {box->target,
               box->source,
               box->shape[1],
               box->shape[2],
               box->target_strides[1],
               inner == 0 || inner == 1 ? box->source_strides[1] : inner};
    const int64_t ways = p.target_pitch == p.columns ? p.columns : 0;
    for (int64_t i = 0; i < box->shape[0]; i++) {
        p.target = (float *)box->target + i * box->target_strides[0];
        p.source = (const float *)box->source + i * box->source_strides[0];
        if (inner == 1) copy_runs(p, false);
        else if (inner == 0) copy_runs(p, true);
        else if (ways == 2) interleave_rows(p, 2);
        else if (ways == 3) interleave_rows(p, 3);
        else if (ways == 4) interleave_rows(p, 4);
        else transpose_plane(&p);
    }
}

/* `size` bytes at a time: an element, or a whole run. */
INLINE void copy_pieces(const copy_box *box, int64_t count, size_t size) {
    const int64_t unit = (int64_t)box->element_size, *to = box->target_strides,
                  *from = box->source_strides;
    const int64_t target_step = to[2] * unit, source_step = from[2] * unit;
    for (int64_t i = 0; i < box->shape[0]; i++) {
        for (int64_t j = 0; j < box->shape[1]; j++) {
            char *target = (char *)box->target + (i * to[0] + j * to[1]) * unit;
            const char *source = (const char *)box->source + (i * from[0] + j * from[1]) * unit;
            for (int64_t k = 0; k < count; k++)
                memcpy(target + k * target_step, source + k * source_step, size);
        }
    }
}

void KERNEL(copy_strided)(const copy_box *given) {
    copy_box box = *given;
    const int64_t *to = box.target_strides, *from = box.source_strides;
    const bool has_runs = to[2] == 1 && from[2] == 1;
    if (has_runs && to[1] == box.shape[2] && from[1] == box.shape[2]) {
        box.shape[2] *= box.shape[1];
        box.shape[1] = 1;
    }
    const bool has_words = box.element_size == sizeof(float) && to[2] == 1 && box.shape[2] > 1;
    if (has_runs && (!has_words || box.shape[2] >= LONG_RUN))
        copy_pieces(&box, 1, (size_t)box.shape[2] * box.element_size);
    else if (has_words && (from[2] == 0 || from[2] == 1 || from[1] == 1)) copy_words(&box);
    else if (box.element_size == 8) copy_pieces(&box, box.shape[2], 8);
    else if (box.element_size == 4) copy_pieces(&box, box.shape[2], 4);
    else if (box.element_size == 2) copy_pieces(&box, box.shape[2], 2);
    else copy_pieces(&box, box.shape[2], 1);
}
