/* The paired tile, and the scaling of its two operands. */
#include "cpu/kernels/paired.h"

#include "cpu/kernels/tile_sizes.h"

/* A column's density is (mean |w|)^2 / mean w^2: 0.64 for normal weights, and 1 / n if one weight
 * in n is not zero. Where the input misses a column's few large weights, the error grows by the
 * root of that n. Trained layers have an odd column near 1 / 70. */
#define LEAST_DENSITY 0.01f
#define LEAST_MEAN_DENSITY 0.2f
#define SHALLOW 208

/* Three steps of the depth. Each row's plain products follow another row's paired ones, which keeps
 * the adders and the multipliers busy together. */
INLINE void accumulate_three(tile_sums sums, const float *const *inputs, int64_t at,
                             const float *weights, int rows, int vectors) {
    vf32 w[3][TILE_VECTORS];
    UNROLL
    for (int j = 0; j < 3 * vectors; j++)
        w[j % 3][j / 3] = vf32_held(vf32_load(weights + (j % 3 * vectors + j / 3) * VF32_LANES));
    UNROLL
    for (int i = 0; i < rows; i++) {
        const int other = (i + rows / 2) % rows;
        const vf32 x = vf32_splat(inputs[i][at]), y = vf32_splat(inputs[i][at + 1]);
        UNROLL
        for (int j = 0; j < vectors; j++)
            sums[i][j] = vf32_fma(x + w[1][j], y + w[0][j], sums[i][j]);
        const vf32 z = vf32_splat(inputs[other][at + 2]);
        UNROLL
        for (int j = 0; j < vectors; j++) sums[other][j] = vf32_fma(z, w[2][j], sums[other][j]);
    }
}

INLINE void run_tiles(const panel_product *product, int64_t first, int64_t count,
                      uintptr_t upcoming, int64_t stride, int rows, int vectors) {
    if (rows > PAIRED_TILE_ROWS + 2 * (PAIRED_TILE_ROWS && vectors < TILE_VECTORS)) return;
    const paired_product *job = (const paired_product *)product;
    const size_t tail = (size_t)(product->columns - (vectors - 1) * VF32_LANES);
    const int64_t depth = product->depth, paired_depth = job->pairs ? depth - depth % 3 : 0;
    for (; count > 0; count--, first += rows) {
        const float *inputs[TILE_ROWS];
        tile_sums sums;
        fetch_tile(product, first, rows, vectors);
        find_inputs(product, first, inputs, rows);
        UNROLL
        for (int j = 0; j < vectors; j++) {
            const vf32 start =
                job->column_sums ? -vf32_load(job->column_sums + j * VF32_LANES) : (vf32){0};
            UNROLL
            for (int i = 0; i < rows; i++) sums[i][j] = start - job->rows[first + i].sum;
        }
        const float *weights = product->weights;
        int64_t k = 0;
        for (; k < paired_depth; k += 3, weights += 3 * vectors * VF32_LANES) {
            accumulate_three(sums, inputs, k, weights, rows, vectors);
            __builtin_prefetch((const void *)upcoming, 0, 2);
            __builtin_prefetch((const void *)(upcoming + (uintptr_t)stride), 0, 2);
            upcoming += 2 * (uintptr_t)stride;
        }
        for (; k < depth; k++, weights += vectors * VF32_LANES)
            accumulate(sums, inputs, k, weights, rows, vectors);
        UNROLL
        for (int j = 0; j < vectors; j++) {
            const vf32 factor = vf32_load(job->column_factors + j * VF32_LANES);
            const vf32 bias =
                product->bias ? load_column(product->bias, j, vectors, tail) : (vf32){0};
            UNROLL
            for (int i = 0; i < rows; i++)
                sums[i][j] = vf32_fma(sums[i][j] * job->rows[first + i].factor, factor, bias);
        }
        store_tile(product, sums, first, tail, rows, vectors);
    }
}

void KERNEL(multiply_paired)(const paired_product *job) {
    const panel_product *product = &job->product;
    const bool is_narrow = product->columns <= (TILE_VECTORS - 1) * VF32_LANES;
    /* Lower tiles run a little faster, if their weights come from the first-level cache. */
    const int rows = PAIRED_TILE_ROWS + 2 * is_narrow - (product->depth <= SHALLOW);
    if (PAIRED_TILE_ROWS) run_panel(product, rows, product->depth / 3 * 2 + 1);
}

/* Rows are measured so many at a time, which makes a vector of their sums. */
#define AT_ONCE (VF32_LANES / 2)

/* Lane i is the sum of the lanes of vector i. */
INLINE vf32 sum_each(vf32 *vectors) {
    UNROLL
    for (int i = VF32_LANES - 1; i > 0; i--) {
        const int partner = i - (i >= 8 ? 8 : i >= 4 ? 4 : i >= 2 ? 2 : 1);
        vectors[partner] = vf32_zip_low(vectors[partner], vectors[i]) +
                           vf32_zip_high(vectors[partner], vectors[i]);
    }
    return vectors[0];
}

/* For each row in turn, the sum of its squares and of its pairs, after the factors along depth. */
INLINE vf32 measure_rows(const balance *weights, const float *const *rows, int64_t depth) {
    vf32 sums[VF32_LANES];
    UNROLL
    for (int i = 0; i < VF32_LANES; i++) sums[i] = (vf32){0};
    for (int64_t k = 0; k < depth; k += VF32_LANES) {
        const size_t lanes = lanes_at(k, depth), next_lanes = lanes_at(k + 1, depth);
        const vf32 factors = vf32_load(weights->depth_factors + k),
                   pair_factors = vf32_load(weights->pair_factors + k);
        UNROLL
        for (int i = 0; i < AT_ONCE; i++) {
            const vf32 x = vf32_load_partial(rows[i] + k, lanes), scaled = x * factors;
            sums[2 * i] = vf32_fma(scaled, scaled, sums[2 * i]);
            sums[2 * i + 1] = vf32_fma(
                x * pair_factors, vf32_load_partial(rows[i] + k + 1, next_lanes), sums[2 * i + 1]);
        }
    }
    return sum_each(sums);
}

/* Returns whether the rows can be paired. Unless `pairs`, they get no factor of their own. */
INLINE bool balance_some(const row_balancing *job, int64_t first, bool pairs) {
    const int64_t count = MIN(job->rows - first, AT_ONCE);
    const float *rows[AT_ONCE];
    UNROLL
    for (int i = 0; i < AT_ONCE; i++) {
        const int64_t row = first + MIN(i, count - 1);
        rows[i] = job->input + row_offset(job->input_rows, job->input_pitch, row);
    }
    const vi32 is_factor = (vi32_lane_numbers() & 1) == 0;
    const vf32 sums = pairs ? measure_rows(job->weights, rows, job->depth) : (vf32){0};
    const vf32 squares = vf32_permute(sums, vi32_lane_numbers() & ~1);
    if (pairs && vi32_bits(~((squares > 0x1p-80f) & (squares < 0x1p80f)))) return false;
    /* Halving the exponent gives a power of two near the root of the mean square. */
    const vi32 exponent =
        pairs ? (((vi32)(squares * (2 / (float)job->depth)) >> 23) + 127) >> 1 : vi32_splat(127);
    const vf32 inverse = (vf32)((254 - exponent) << 23);
    /* Two outliers in one pair would swamp the sum that they are taken off again. */
    const vf32 pair_sums = sums * inverse * inverse;
    if (vi32_bits(~is_factor & (vf32_abs(pair_sums) > 32 + (float)job->depth / 8))) return false;
    vf32_store_partial(job->balances + first,
                       vf32_select(is_factor, (vf32)(exponent << 23), pair_sums),
                       2 * (size_t)count);
    const float *const depth_factors = job->weights->depth_factors;
    for (int64_t k = 0; k < job->depth; k += VF32_LANES) {
        const size_t lanes = lanes_at(k, job->depth);
        const vf32 factors = vf32_load(depth_factors + k);
        UNROLL
        for (int i = 0; i < AT_ONCE; i++)
            if (i < count)
                vf32_store(job->scaled + (first + i) * job->scaled_pitch + k,
                           vf32_load_partial(rows[i] + k, lanes) * factors * inverse[2 * i]);
    }
    return true;
}

bool KERNEL(balance_rows)(const row_balancing *given) {
    const row_balancing job = *given;
    bool pairs = true;
    for (int64_t first = 0; first < job.rows && pairs; first += AT_ONCE)
        pairs = balance_some(&job, first, true);
    for (int64_t first = 0; first < job.rows && !pairs; first += AT_ONCE)
        balance_some(&job, first, false);
    return pairs;
}

/* The nearest power of two, kept so far inside the range that its reciprocal is normal too. */
INLINE vf32 nearest_power(vf32 x) {
    const vf32 bounded = vf32_clip(x * 1.41421356f, vf32_splat(0x1p-100f), vf32_splat(0x1p100f));
    return (vf32)((vi32)bounded & 0x7f800000);
}

/* A vector of columns within the panels. */
typedef struct {
    float *weights;
    int64_t pitch;
} strip;

static strip strip_at(const panel_list *packed, int64_t column, int64_t *panel) {
    if (column >= packed->starts[*panel + 1]) ++*panel;
    const int64_t start = packed->starts[*panel];
    return (strip){packed->weights + start * packed->depth + (column - start),
                   packed->starts[*panel + 1] - start};
}

/* Gives each column its mean magnitude as a factor, and then each step the mean of what is left. */
static void measure_columns(const panel_list *packed, const balance *result) {
    for (int64_t column = 0, panel = 0; column < packed->columns; column += VF32_LANES) {
        const strip part = strip_at(packed, column, &panel);
        vf32 total = {0};
        for (int64_t k = 0; k < packed->depth; k++)
            total += vf32_abs(vf32_load(part.weights + k * part.pitch));
        const vf32 factor = nearest_power(total / (float)packed->depth);
        vf32_store(result->column_factors + column, factor);
        vf32_store(result->column_sums + column, 1 / factor);
    }
    for (int64_t k = 0; k < packed->depth; k++) {
        vf32 total = {0};
        for (int64_t column = 0, panel = 0; column < packed->columns; column += VF32_LANES) {
            const strip part = strip_at(packed, column, &panel);
            total = vf32_fma(vf32_abs(vf32_load(part.weights + k * part.pitch)),
                             vf32_load(result->column_sums + column), total);
        }
        const float mean = vf32_sum_of_lanes(total) / (float)packed->columns;
        /* Inputs are often all positive. Alternate signs keep the sum of their pairs small. */
        const float factor =
            nearest_power(vf32_splat(MAX(mean, 0x1p-40f)))[0] * (k % 6 ? 1.0f : -1.0f);
        result->depth_factors[k] = mean == 0 ? 0 : factor;
        result->pair_factors[k] = 1 / factor;
    }
}

/* Here `pair_factors` and `column_sums` hold the reciprocals of the factors. */
static bool settle_columns(const panel_list *packed, const balance *result) {
    vf32 surplus = {0};
    for (int64_t column = 0, panel = 0; column < packed->columns; column += VF32_LANES) {
        const strip part = strip_at(packed, column, &panel);
        const vf32 inverse = vf32_load(result->column_sums + column);
        vf32 mean = {0}, square = {0};
        for (int64_t k = 0; k < packed->depth; k++) {
            const vf32 w =
                vf32_load(part.weights + k * part.pitch) * inverse * result->pair_factors[k];
            mean += vf32_abs(w);
            square = vf32_fma(w, w, square);
        }
        mean /= (float)packed->depth;
        square /= (float)packed->depth;
        const vi32 is_sound =
            (mean * mean >= LEAST_DENSITY * square) & (square > 0x1p-30f) & (square < 0x1p30f);
        if (vi32_bits(~is_sound & (mean != 0))) return false;
        surplus += vf32_select(mean == 0, mean, mean * mean / square - LEAST_MEAN_DENSITY);
        const vf32 size = nearest_power(vf32_sqrt(square)),
                   factor = vf32_load(result->column_factors + column);
        vf32_store(result->column_factors + column, vf32_select(mean == 0, mean, factor * size));
        vf32_store(result->column_sums + column, vf32_select(mean == 0, mean, inverse / size));
    }
    return vf32_sum_of_lanes(surplus) > 0;
}

bool KERNEL(balance_weights)(const panel_list *packed, const balance *result) {
    measure_columns(packed, result);
    if (!settle_columns(packed, result)) return false;
    for (int64_t column = 0, panel = 0; column < packed->columns; column += VF32_LANES) {
        const strip part = strip_at(packed, column, &panel);
        const vf32 inverse = vf32_load(result->column_sums + column);
        vf32 sum = {0}, previous = {0};
        for (int64_t k = 0, place = 0; k < packed->depth; k++, place = place == 2 ? 0 : place + 1) {
            const vf32 w =
                vf32_load(part.weights + k * part.pitch) * inverse * result->pair_factors[k];
            vf32_store(part.weights + k * part.pitch, w);
            if (place == 1 && k + 1 < packed->depth) sum = vf32_fma(previous, w, sum);
            previous = w;
        }
        vf32_store(result->column_sums + column, sum);
    }
    const float *factors = result->depth_factors;
    for (int64_t k = 0; k < packed->depth; k++)
        result->pair_factors[k] =
            k % 3 == 0 && k + 2 < packed->depth ? factors[k] * factors[k + 1] : 0;
    return true;
}
