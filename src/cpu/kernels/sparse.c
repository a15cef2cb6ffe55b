/* Finds the inputs that are not zero, and multiplies by those alone. */
#include "cpu/kernels/sparse.h"

#include "cpu/kernels/tile.h"

#define LINE_FLOATS (CACHE_LINE / (int64_t)sizeof(float))

/* Enough to cover the time that memory takes; more lets the hardware join in. */
#define STEPS_AHEAD 8

INLINE const float *row_at(const input_rows *rows, int64_t i) {
    return rows->first + row_offset(rows->starts, rows->pitch, i);
}

INLINE span_mark mark_span(const row_marking *job, const float *row, float *scaled, int64_t first,
                           bool is_whole) {
    span_mark mark = 0;
    UNROLL
    for (int k = 0; k < SPAN; k += VF32_LANES) {
        if (!is_whole && first + k >= job->depth) break;
        vf32 x = is_whole ? vf32_load(row + first + k)
                          : vf32_load_partial(row + first + k, lanes_at(first + k, job->depth));
        if (scaled) vf32_store(scaled + first + k, x *= vf32_load(job->factors + first + k));
        mark |= (span_mark)vf32_nonzero_bits(x) << k;
    }
    return mark;
}

INLINE int64_t mark_all(const row_marking *job, bool scales) {
    int64_t count = 0;
    for (int64_t i = 0; i < job->rows.count; i++) {
        const float *row = row_at(&job->rows, i);
        float *scaled = scales ? job->scaled + i * job->scaled_pitch : NULL;
        span_mark *mark = job->marks + i;
        for (int64_t k = 0; k < job->depth; k += SPAN, mark += job->rows.count) {
            *mark = k + SPAN <= job->depth ? mark_span(job, row, scaled, k, true)
                                           : mark_span(job, row, scaled, k, false);
            count += __builtin_popcountll(*mark);
        }
    }
    return count;
}

int64_t KERNEL(mark_rows)(const row_marking *given) {
    const row_marking job = *given;
    return job.factors ? mark_all(&job, true) : mark_all(&job, false);
}

/* Vector j of a group is vector `place` of this panel. */
INLINE int panel_of(int j, int wide, int *place) {
    const int past_wide = j - wide * TILE_VECTORS;
    *place = past_wide < 0 ? j % TILE_VECTORS : past_wide % (TILE_VECTORS - 1);
    return past_wide < 0 ? j / TILE_VECTORS : wide + past_wide / (TILE_VECTORS - 1);
}

INLINE int panel_vectors(int panel, int wide) { return TILE_VECTORS - (panel >= wide); }

/* Finishes one panel's part of a row. */
INLINE void store_sums(const panel_product *product, int64_t row, int64_t column, vf32 *sums,
                       const float *factors, int vectors) {
    const size_t tail = lanes_at(column + (vectors - 1) * VF32_LANES, product->columns);
    float *output = product->output + row * product->output_pitch + column;
    UNROLL
    for (int j = 0; j < vectors; j++) {
        if (factors) sums[j] *= vf32_load(factors + column + j * VF32_LANES);
        if (product->bias) sums[j] += load_column(product->bias + column, j, vectors, tail);
        if (product->addend)
            sums[j] += load_column(product->addend + row * product->addend_pitch + column, j,
                                   vectors, tail);
        sums[j] = vf32_clip(sums[j], low_bound(product->clip), high_bound(product->clip));
        store_column(output, j, vectors, tail, sums[j]);
    }
}

typedef const char *panel_starts[MOST_SPARSE_PANELS];

/* Adds the products of input k, or with `only_fetches` asks for its weights. */
INLINE void take_step(const sparse_product *job, const panel_starts weights, const float *input,
                      uint64_t k, vf32 *sums, int wide, int vectors, bool only_fetches) {
    const uint64_t offsets[] = {k * job->narrow_step, k * job->wide_step};
    const char *w = NULL;
    UNROLL
    for (int j = 0, place; j < vectors; j++) {
        const int panel = panel_of(j, wide, &place);
        if (!place) w = opaque(weights[panel] + offsets[panel < wide]);
        const size_t at = (size_t)place * sizeof(vf32);
        if (!only_fetches) sums[j] = vf32_fma(vf32_splat(input[k]), vf32_load(w + at), sums[j]);
        else if (at % CACHE_LINE == 0) __builtin_prefetch(w + at);
    }
}

INLINE void multiply_group(const sparse_product *job, int wide, int narrow, bool finishes) {
    const int vectors = wide * TILE_VECTORS + narrow * (TILE_VECTORS - 1);
    const input_rows rows = job->rows;
    const panel_product product = finishes ? *job->output : (panel_product){0};
    panel_starts weights;
    UNROLL
    for (int i = 0; i < wide + narrow; i++)
        weights[i] =
            opaque(job->group->weights[i] + job->first_step * panel_vectors(i, wide) * VF32_LANES);
    const int64_t fetched = round_up(divide_up(job->upcoming_bytes, rows.count), CACHE_LINE);
    uintptr_t upcoming = (uintptr_t)job->upcoming;
    float *kept = job->sums;
    for (int64_t i = 0; i < rows.count; i++, kept += vectors * VF32_LANES) {
        const float *input = opaque(row_at(&rows, i)),
                    *next = row_at(&rows, MIN(i + 2, rows.count - 1));
        const int64_t number = job->first_output + i,
                      row = product.output_rows ? product.output_rows[number] : number;
        vf32 sums[MOST_SPARSE_VECTORS];
        UNROLL
        for (int j = 0; j < vectors; j++)
            sums[j] = job->continues ? vf32_load(kept + j * VF32_LANES) : (vf32){0};
        UNROLL
        for (int k = 0; k < SPAN; k += LINE_FLOATS)
            __builtin_prefetch((const void *)((uintptr_t)next + k * sizeof(float)));
        for (const uintptr_t end = upcoming + (uintptr_t)fetched; upcoming < end;
             upcoming += CACHE_LINE)
            __builtin_prefetch((const void *)upcoming, 0, 2);
        if (finishes) fetch_tile(&product, number, 1, vectors);
        for (span_mark left = job->marks[i]; left; left &= left - 1)
            take_step(job, weights, input, (uint64_t)__builtin_ctzll(left), sums, wide, vectors,
                      false);
        for (int64_t n = 0; finishes && n < job->step_count; n++) {
            take_step(job, weights, input, job->steps[MIN(n + STEPS_AHEAD, job->step_count - 1)],
                      sums, wide, vectors, true);
            take_step(job, weights, input, job->steps[n], sums, wide, vectors, false);
        }
        UNROLL
        for (int j = 0, place; j < vectors; j++) {
            const int panel = panel_of(j, wide, &place);
            if (!finishes) vf32_store(kept + j * VF32_LANES, sums[j]);
            else if (!place)
                store_sums(&product, row, job->group->columns[panel], sums + j, job->column_factors,
                           panel_vectors(panel, wide));
        }
    }
}

INLINE void run_group(const sparse_product *job, int wide, int narrow) {
    if (job->output) multiply_group(job, wide, narrow, true);
    else multiply_group(job, wide, narrow, false);
}

/* As with tiles, each size is a function of its own, and sizes that cannot occur come out empty. */
#define GROUP(wide, narrow)                                                                        \
    static void group_##wide##_##narrow(const sparse_product *job) {                               \
        if ((wide)*TILE_VECTORS + (narrow) * (TILE_VECTORS - 1) <= SPARSE_VECTORS &&               \
            (wide) + (narrow) <= MOST_SPARSE_PANELS && ((narrow) < 2 || TILE_VECTORS > 2))         \
            run_group(job, wide, narrow);                                                          \
    }
#define GROUPS(w) GROUP(w, 0) GROUP(w, 1) GROUP(w, 2) GROUP(w, 3) GROUP(w, 4) GROUP(w, 5)
#define NAMES(w)                                                                                   \
    { group_##w##_0, group_##w##_1, group_##w##_2, group_##w##_3, group_##w##_4, group_##w##_5 }
// clang-format off
GROUPS(0) GROUPS(1) GROUPS(2) GROUPS(3) GROUPS(4) GROUPS(5) GROUPS(6)
static sparse_kernel *const groups[7][6] = {NAMES(0), NAMES(1), NAMES(2), NAMES(3),
                                            NAMES(4), NAMES(5), NAMES(6)};
// clang-format on

void KERNEL(multiply_sparse)(const sparse_product *job) {
    if (job->rows.count) groups[job->group->wide][job->group->narrow](job);
}
