/* Copies a box by runs, by shuffling lanes, by interleaving a few rows, by transposing blocks, or
 * element by element. Vectors hold elements of 4 bytes, or of 1 byte, widened. */
#include "cpu/kernels/copy.h"

#include "base/simd/narrow.h"
#include "base/sizes.h"

#include <stdlib.h>

/* Runs at least this long are worth a call to memcpy. */
#define LONG_RUN 128
/* A shuffle draws on at most so many vectors. */
#define MOST_SHUFFLED 4

/* One plane of a box whose target is contiguous along its columns. Strides count bytes. */
typedef struct {
    char *target;
    const char *source;
    int64_t rows, columns, target_pitch, source_pitch, source_step;
} plane;

INLINE vf32 load_lanes(const char *source, size_t lanes, int64_t size) {
    return size == 1 ? (vf32)vi32_widen_bytes(source, lanes) : vf32_load_partial(source, lanes);
}

INLINE void store_lanes(char *target, vf32 v, size_t lanes, int64_t size) {
    if (size == 1) bytes_store(target, bytes_from_lanes((vi32[4]){(vi32)v}), lanes);
    else vf32_store_partial(target, v, lanes);
}

INLINE void copy_runs(plane p, bool fills, int64_t size) {
    for (int64_t row = 0; row < p.rows; row++) {
        char *target = p.target + row * p.target_pitch;
        const char *source = p.source + row * p.source_pitch;
        int32_t bits = 0;
        if (fills) memcpy(&bits, source, (size_t)size);
        if (size == 1 && fills) memset(target, bits, (size_t)p.columns);
        else if (size == 1) memcpy(target, source, (size_t)p.columns);
        for (int64_t i = 0; size != 1 && i < p.columns; i += VF32_LANES) {
            const size_t lanes = lanes_at(i, p.columns);
            vf32_store_partial(target + i * size,
                               fills ? (vf32)vi32_splat(bits)
                                     : vf32_load_partial(source + i * size, lanes),
                               lanes);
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
INLINE void interleave_rows(plane p, int ways, int64_t size) {
    for (int64_t row = 0; row < p.rows; row += VF32_LANES) {
        const size_t lanes = lanes_at(row, p.rows);
        vf32 vectors[VF32_LANES];
        UNROLL
        for (int i = 0; i < ways; i++)
            vectors[i] = load_lanes(p.source + i * p.source_step + row * size, lanes, size);
        if (ways == 3) interleave_three(vectors);
        else vf32_interleave(vectors, ways);
        UNROLL
        for (int i = 0; i < ways; i++) {
            const int64_t at = row * ways + i * VF32_LANES;
            if (lanes == VF32_LANES)
                store_lanes(p.target + at * size, vectors[i], VF32_LANES, size);
            else if (at < p.rows * ways)
                store_lanes(p.target + at * size, vectors[i], lanes_at(at, p.rows * ways), size);
        }
    }
}

INLINE void transpose_block(const plane *p, int64_t row, int64_t column, int64_t size) {
    const size_t rows = lanes_at(row, p->rows), columns = lanes_at(column, p->columns);
    const int64_t source_step = p->source_step, target_pitch = p->target_pitch;
    const char *source = p->source + column * source_step + row * size;
    char *target = p->target + row * target_pitch + column * size;
    vf32 block[VF32_LANES];
    UNROLL
    for (size_t i = 0; i < VF32_LANES; i++)
        block[i] =
            i < columns ? load_lanes(source + (int64_t)i * source_step, rows, size) : (vf32){0};
    vf32_interleave(block, VF32_LANES);
    UNROLL
    for (size_t i = 0; i < VF32_LANES; i++)
        if (i < rows) store_lanes(target + (int64_t)i * target_pitch, block[i], columns, size);
}

/* Apart from the loops around them, these keep all their addresses in registers. */
static __attribute__((noinline)) void transpose_words(const plane *p, int64_t row, int64_t column) {
    transpose_block(p, row, column, sizeof(float));
}
static __attribute__((noinline)) void transpose_bytes(const plane *p, int64_t row, int64_t column) {
    transpose_block(p, row, column, 1);
}

/* In squares that stay in the first-level cache, so that each line is fetched once. */
INLINE void transpose_plane(const plane *p, int64_t size) {
    enum { SIDE = 64 };
    for (int64_t top = 0; top < p->rows; top += SIDE)
        for (int64_t left = 0; left < p->columns; left += SIDE)
            for (int64_t row = top; row < MIN(top + SIDE, p->rows); row += VF32_LANES)
                for (int64_t column = left; column < MIN(left + SIDE, p->columns);
                     column += VF32_LANES)
                    (size == 1 ? transpose_bytes : transpose_words)(p, row, column);
}

/* A line of the target that is made of `count` units of `width` elements, whose sources are
 * `advance` elements apart and lie close together: single elements, or short rows. */
typedef struct {
    int64_t count, width, advance;
    int64_t lowest, span; /* of the sources of one vector of units */
    vi32 indices;         /* of each lane's, from the lowest */
} shuffle;

/* False if the sources of a vector are too far apart, or the line is too short to gain. */
static bool plan_shuffle(shuffle *how, int64_t count, int64_t width, int64_t advance,
                         int64_t step) {
    const int64_t units = VF32_LANES / width;
    const int64_t across = (units - 1) * advance, within = (width - 1) * step;
    *how = (shuffle){count, width, advance, MIN(across, 0) + MIN(within, 0),
                     llabs(across) + llabs(within) + 1};
    if (units < 2 || count < 2 * units || how->span > MOST_SHUFFLED * VF32_LANES) return false;
    const vi32 lanes = vi32_lane_numbers();
    const vi32 unit = vi32_from_vf32(vf32_from_vi32(lanes) / (float)width);
    how->indices = unit * (int32_t)advance + (lanes - unit * (int32_t)width) * (int32_t)step -
                   (int32_t)how->lowest;
    return true;
}

/* The last vector overlaps the one before it. */
INLINE void shuffle_line(const shuffle *how, char *target, const char *source, int vectors,
                         int64_t size) {
    const int64_t width = how->width, units = VF32_LANES / width, advance = how->advance,
                  last = how->count - units, span = how->span;
    const vi32 indices = how->indices;
    source += how->lowest * size;
    for (int64_t next = 0; next < last + units; next += units) {
        const int64_t unit = MIN(next, last);
        vf32 result = {0};
        UNROLL
        for (int i = 0; i < vectors; i++) {
            const size_t lanes = i + 1 < vectors ? VF32_LANES : (size_t)(span - i * VF32_LANES);
            const vf32 part = load_lanes(source + (unit * advance + i * VF32_LANES) * size, lanes,
                                         size),
                       picked = vf32_permute(part, indices & (VF32_LANES - 1));
            result = i ? vf32_select(indices >= i * VF32_LANES, picked, result) : picked;
        }
        store_lanes(target + unit * width * size, result, (size_t)(units * width), size);
    }
}

INLINE void shuffle_lines(const shuffle *how, plane p, int64_t lines, int64_t size) {
    UNROLL
    for (int vectors = 1; vectors <= MOST_SHUFFLED; vectors++)
        for (int64_t i = 0; vectors == divide_up(how->span, VF32_LANES) && i < lines; i++)
            shuffle_line(how, p.target + i * p.target_pitch, p.source + i * p.source_pitch, vectors,
                         size);
}

/* Where the set has no masked loads of this size, a shuffle is slower than moving each element. */
#ifdef LANNER_ISA_AVX512
#define SHUFFLES(size) true
#elif defined(LANNER_ISA_AVX2)
#define SHUFFLES(size) ((size) != 1)
#else
#define SHUFFLES(size) false
#endif

/* False if the box has no form that suits vectors. */
INLINE bool copy_vectors(const copy_box *box, int64_t size) {
    const int64_t *to = box->target_strides, *from = box->source_strides;
    const int64_t rows = box->shape[1], columns = box->shape[2],
                  ways = to[1] == columns ? columns : 0;
    const bool has_runs = from[2] == 0 || from[2] == 1, transposes = !has_runs && from[1] == 1;
    shuffle how = {0};
    const bool joins_rows =
        SHUFFLES(size) && ways && plan_shuffle(&how, rows, ways, from[1], from[2]);
    const bool shuffles =
        joins_rows || (SHUFFLES(size) && !has_runs && plan_shuffle(&how, columns, 1, from[2], 0));
    if (!shuffles && !has_runs && !transposes) return false;
    for (int64_t i = 0; i < box->shape[0]; i++) {
        const plane p = {(char *)box->target + i * to[0] * size,
                         (const char *)box->source + i * from[0] * size,
                         rows,
                         columns,
                         to[1] * size,
                         from[1] * size,
                         from[2] * size};
        if (shuffles) shuffle_lines(&how, p, joins_rows ? 1 : rows, size);
        else if (from[2] == 1) copy_runs(p, false, size);
        else if (from[2] == 0) copy_runs(p, true, size);
        else if (ways == 2) interleave_rows(p, 2, size);
        else if (ways == 3) interleave_rows(p, 3, size);
        else if (ways == 4) interleave_rows(p, 4, size);
        else transpose_plane(&p, size);
    }
    return true;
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
    const size_t size = box.element_size;
    const bool has_runs = to[2] == 1 && from[2] == 1;
    if (has_runs && to[1] == box.shape[2] && from[1] == box.shape[2]) {
        box.shape[2] *= box.shape[1];
        box.shape[1] = 1;
    }
    if (to[2] == 1 && box.shape[2] > 1 && !(has_runs && box.shape[2] >= LONG_RUN)) {
        if (size == sizeof(float) && copy_vectors(&box, sizeof(float))) return;
        if (size == 1 && copy_vectors(&box, 1)) return;
    }
    if (has_runs) copy_pieces(&box, 1, (size_t)box.shape[2] * size);
    else if (size == 8) copy_pieces(&box, box.shape[2], 8);
    else if (size == 4) copy_pieces(&box, box.shape[2], 4);
    else if (size == 2) copy_pieces(&box, box.shape[2], 2);
    else copy_pieces(&box, box.shape[2], 1);
}
