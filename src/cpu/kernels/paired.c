/* The tiles of the paired product, and the preparation of their operands. */
#include "cpu/kernels/paired.h"

#include "base/half.h"
#include "cpu/kernels/tile.h"

#if defined(LANNER_ISA_AVX512)
/* With two rows of a panel and two of a row's floats, these sums fill the registers. */
#define PAIRED_ROWS 7
#define ROW_TERM (PAIRED_PITCH - 2)
#define ROW_INVERSE (PAIRED_PITCH - 1)
/* Pairing rounds as if every weight were of the usual size. A row must meet weights whose mean
 * square is at least this share of that. */
#define LEAST_SHARE (1.0f / 16)
/* A row's own term, in mean squares, is larger only where two outliers meet in a pair. */
#define MOST_ROW_TERM (2 * PAIRED_TRIPLES)
/* Below this, squares may have been flushed to zero. */
#define LEAST_SQUARES 1e-30f

static void add_to(float *sums, vf32 v) { vf32_store(sums, vf32_load(sums) + v); }

static void survey(const panel_survey *panel) {
    const int64_t width = panel->width;
    for (int64_t chunk = 0; chunk < chunk_count(panel->depth); chunk++) {
        const int64_t first = chunk_start(panel->depth, chunk);
        const int64_t depth = chunk_start(panel->depth, chunk + 1) - first;
        for (int64_t j = 0; j < width; j += VF32_LANES) {
            const float *weights = panel->weights + first * width + j;
            vf32 term = {0}, squares = {0}, magnitudes = {0};
            for (int64_t k = 0; k < depth; k++) {
                const vf32 w = vf32_load(weights + k * width);
                squares += w * w;
                magnitudes += vf32_abs(w);
                add_to(panel->row_squares + (first + k) * VF32_LANES, w * w);
            }
            for (int64_t k = 0; k + 3 <= depth; k += 3)
                term += vf32_load(weights + k * width) * vf32_load(weights + (k + 1) * width);
            add_to(panel->column_terms + chunk * width + j, term);
            add_to(panel->column_squares + j, squares);
            add_to(panel->column_magnitudes + j, magnitudes);
        }
    }
}

static bool is_all_zeros(const float *row, int64_t count) {
    vi32 any = {0};
    for (int64_t k = 0; k < count; k += VF32_LANES)
        any |= vf32_load_partial(row + k, lanes_at(k, count)) != 0;
    return !vi32_bits(any);
}

/* The power of two for a row: 0 if it is all zeros, and negative if it is not to be paired. */
static float choose_scale(const float *row, const float *shares, int64_t count, float target,
                          uintptr_t upcoming) {
    vf32 plain = {0}, weighted = {0};
    for (int64_t k = 0; k < count; k += VF32_LANES) {
        const size_t lanes = lanes_at(k, count);
        const vf32 x = vf32_load_partial(row + k, lanes), square = x * x;
        plain += square;
        __builtin_prefetch((const void *)(upcoming + (uintptr_t)k * sizeof(float)));
        weighted += square * vf32_load_partial(shares + k, lanes);
    }
    const float squares = vf32_sum_of_lanes(plain);
    if (squares < LEAST_SQUARES) return is_all_zeros(row, count) ? 0 : -1;
    if (!(squares < 1 / LEAST_SQUARES && vf32_sum_of_lanes(weighted) >= squares * LEAST_SHARE))
        return -1;
    const float ratio = sqrtf(target) / sqrtf(squares);
    return float_from_bits(float_bits(ratio * (float)M_SQRT2) & float_bits(INFINITY));
}

static void prepare_chunk(float *prepared, const float *row, int64_t depth, float scale) {
    vf32 term = {0};
    int64_t k = 0;
    for (; k + 3 * VF32_LANES <= depth; k += 3 * VF32_LANES) {
        UNROLL
        for (int j = 0; j < 3; j++) {
            const float *source = row + k + j * VF32_LANES;
            const vf32 x = vf32_load(source) * scale;
            const vf32 next = vf32_load_partial(source + 1, VF32_LANES - (j == 2)) * scale;
            const vi32 leads = (vi32_lane_numbers() + j * VF32_LANES) % 3 == 0;
            term += (vf32)((vi32)(x * next) & leads);
            vf32_store(prepared + k + j * VF32_LANES, x);
        }
    }
    for (int64_t i = k; i < depth; i += VF32_LANES)
        vf32_store(prepared + i, vf32_load_partial(row + i, lanes_at(i, depth)) * scale);
    float rest = 0;
    for (; k + 3 <= depth; k += 3) rest += row[k] * scale * (row[k + 1] * scale);
    prepared[ROW_TERM] = -(vf32_sum_of_lanes(term) + rest);
    prepared[ROW_INVERSE] = scale == 0 ? 0 : 1 / scale;
}

/* `starts` holds where each chunk of the slab starts, and where the last ends. */
static bool prepare_row(const paired_rows *rows, const int64_t *starts, const float *input,
                        int64_t place) {
    const int64_t chunks = rows->end_chunk - rows->first_chunk, count = starts[chunks] - starts[0];
    const uintptr_t upcoming =
        (uintptr_t)(input + starts[0]) + 2 * (uintptr_t)rows->pitch * sizeof(float);
    const float scale = choose_scale(input + starts[0], rows->row_shares + starts[0], count,
                                     rows->weight_square * (float)count, upcoming);
    if (scale < 0) return false;
    for (int64_t i = 0; i < chunks; i++) {
        float *prepared = rows->prepared + (i * rows->rows + place) * PAIRED_PITCH;
        prepare_chunk(prepared, input + starts[i], starts[i + 1] - starts[i], scale);
        if (fabsf(prepared[ROW_TERM]) > MOST_ROW_TERM * rows->weight_square) return false;
    }
    return true;
}

static int64_t prepare(const paired_rows *rows, int64_t *order) {
    int64_t starts[PAIRED_SLAB + 1] = {0}, taken = 0, refused = 0;
    for (int64_t chunk = rows->first_chunk; chunk <= rows->end_chunk; chunk++)
        starts[chunk - rows->first_chunk] = chunk_start(rows->depth, chunk);
    for (int64_t row = 0; row < rows->rows; row++) {
        if (prepare_row(rows, starts, rows->input + row * rows->pitch, taken)) order[taken++] = row;
        else order[rows->rows - ++refused] = row;
    }
    return taken;
}

/* Left to itself, the compiler moves the sums from register to register. */
INLINE void add_product(vf32 *sum, vf32 a, vf32 b) {
    vf32 result = *sum;
    __asm__ volatile("vfmadd231ps %2, %1, %0" : "+v"(result) : "v"(a), "v"(b));
    *sum = result;
}

INLINE void add_pair(tile_sums sums, const float *x, const float *w, int rows, int vectors) {
    UNROLL
    for (int i = 0; i < rows; i++) {
        const vf32 a0 = vf32_splat(x[i * PAIRED_PITCH]), a1 = vf32_splat(x[i * PAIRED_PITCH + 1]);
        UNROLL
        for (int j = 0; j < vectors; j++)
            add_product(&sums[i][j], a0 + vf32_load(w + (vectors + j) * VF32_LANES),
                        a1 + vf32_load(w + j * VF32_LANES));
    }
}

INLINE void add_step(tile_sums sums, const float *x, const float *w, int rows, int vectors) {
    UNROLL
    for (int i = 0; i < rows * vectors; i++)
        add_product(&sums[i / vectors][i % vectors], vf32_splat(x[i / vectors * PAIRED_PITCH]),
                    vf32_load(w + i % vectors * VF32_LANES));
}

INLINE void undo_scales(const panel_product *product, tile_sums sums, const float *x, size_t tail,
                        int rows, int vectors) {
    UNROLL
    for (int j = 0; j < vectors; j++) {
        const vf32 bias = product->bias ? load_column(product->bias, j, vectors, tail) : (vf32){0};
        UNROLL
        for (int i = 0; i < rows; i++)
            sums[i][j] = vf32_fma(sums[i][j], vf32_splat(x[i * PAIRED_PITCH + ROW_INVERSE]), bias);
    }
}

/* A run of tiles of one size. Each step asks for the next `stride` bytes of what is upcoming. */
typedef struct {
    const panel_product *product;
    const float *column_terms;
    int64_t first, count, stride;
    uintptr_t upcoming;
} tile_run;

INLINE void run_paired_tiles(tile_run *run, int rows, int vectors) {
    const panel_product *product = run->product;
    const int64_t depth = product->depth, paired = depth / 3 * 3, width = vectors * VF32_LANES;
    const int64_t stride = run->stride;
    const size_t tail = (size_t)(product->columns - width + VF32_LANES);
    uintptr_t upcoming = run->upcoming;
    for (; run->count > 0; run->count--, run->first += rows) {
        const float *x = product->input + run->first * PAIRED_PITCH, *w = product->weights;
        tile_sums sums;
        UNROLL
        for (int i = 0; i < rows * vectors; i++)
            sums[i / vectors][i % vectors] =
                x[i / vectors * PAIRED_PITCH + ROW_TERM] -
                vf32_load(run->column_terms + i % vectors * VF32_LANES);
        for (const float *end = x + paired; x < end; x += 3, w += 3 * width) {
            add_pair(sums, x, w, rows, vectors);
            add_step(sums, x + 2, w + 2 * width, rows, vectors);
            UNROLL
            for (int i = 0; i < 3; i++, upcoming += (uintptr_t)stride)
                __builtin_prefetch((const void *)upcoming, 0, 2);
        }
        for (int64_t k = paired; k < depth; k++, x++, w += width)
            add_step(sums, x, w, rows, vectors);
        undo_scales(product, sums, x - depth, tail, rows, vectors);
        store_tile(product, sums, run->first, tail, rows, vectors);
    }
    run->upcoming = upcoming;
}

#define PAIRED(rows, vectors)                                                                      \
    static void paired_##rows##x##vectors(tile_run *run) { run_paired_tiles(run, rows, vectors); }
#define EACH_WIDTH(rows) PAIRED(rows, 2) PAIRED(rows, 3)
// clang-format off
EACH_WIDTH(4) EACH_WIDTH(5) EACH_WIDTH(6) EACH_WIDTH(7)
static void (*const tiles[][2])(tile_run *) = {
    {paired_4x2, paired_4x3}, {paired_5x2, paired_5x3}, {paired_6x2, paired_6x3}, {paired_7x2, paired_7x3}};
// clang-format on

static void multiply(const panel_product *product, const float *column_terms) {
    const int64_t count = divide_up(product->rows, PAIRED_ROWS), height = product->rows / count;
    const int64_t taller = product->rows - height * count, wide = product->columns > 2 * VF32_LANES;
    const int64_t stride = divide_up(product->upcoming_bytes, count * product->depth);
    tile_run run = {
        product, column_terms, 0, taller, MIN(stride, CACHE_LINE), (uintptr_t)product->upcoming};
    if (taller) tiles[height + 1 - LEAST_PAIRED_ROWS][wide](&run);
    run.count = count - taller;
    tiles[height - LEAST_PAIRED_ROWS][wide](&run);
}

const paired_kernels KERNEL(paired_product) = {survey, prepare, multiply};
#else
const paired_kernels KERNEL(paired_product) = {0};
#endif
