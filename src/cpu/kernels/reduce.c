/* Sums and extremes down and across rows, softmax, local response, and blends of rows. */
#include "cpu/kernels/reduce.h"

#include "base/simd/narrow.h"
#include "cpu/kernels/math.h"

/* Sums are taken in pieces of so many terms, which keeps their rounding error near a tree's. */
#define PIECE 256
#define CHAINS 4
/* The rows that a softmax takes together fit the first-level cache. */
#define SOFTMAX_FLOATS 3072

INLINE vf32 identity_of(reduce_function function) {
    return vf32_splat(function == REDUCE_SUM ? 0 : function == REDUCE_MAX ? -INFINITY : INFINITY);
}

INLINE vf32 combine(reduce_function function, vf32 a, vf32 b) {
    if (function == REDUCE_SUM) return a + b;
    return function == REDUCE_MAX ? vf32_max_or_nan(a, b) : vf32_min_or_nan(a, b);
}

/* Lanes beyond `lanes` hold `filler`. */
INLINE vf32 load_or(const float *source, size_t lanes, vf32 filler) {
    return vf32_select(vi32_lane_numbers() < (int32_t)lanes, vf32_load_partial(source, lanes),
                       filler);
}

INLINE vf32 term_of(vf32 x, bool squares) { return squares ? x * x : x; }

/* Combines `count` vectors that lie `step` floats apart. */
INLINE vf32 combine_vectors(reduce_function function, bool squares, const float *input,
                            int64_t step, int64_t count, size_t lanes) {
    vf32 total = identity_of(function);
    for (int64_t begin = 0; begin < count; begin += PIECE) {
        const int64_t end = MIN(begin + PIECE, count);
        vf32 chains[CHAINS];
        UNROLL
        for (int j = 0; j < CHAINS; j++) chains[j] = identity_of(function);
        int64_t i = begin;
        for (; i + CHAINS <= end; i += CHAINS) {
            UNROLL
            for (int j = 0; j < CHAINS; j++)
                chains[j] =
                    combine(function, chains[j],
                            term_of(vf32_load_partial(input + (i + j) * step, lanes), squares));
        }
        for (; i < end; i++)
            chains[0] = combine(function, chains[0],
                                term_of(vf32_load_partial(input + i * step, lanes), squares));
        total = combine(function, total,
                        combine(function, combine(function, chains[0], chains[1]),
                                combine(function, chains[2], chains[3])));
    }
    return total;
}

INLINE float combine_row(reduce_function function, bool squares, const float *row, int64_t count) {
    const int64_t whole = count / VF32_LANES;
    vf32 total = term_of(
        load_or(row + whole * VF32_LANES, (size_t)(count % VF32_LANES), identity_of(function)),
        squares);
    if (whole)
        total = combine(function, total,
                        combine_vectors(function, squares, row, VF32_LANES, whole, VF32_LANES));
    UNROLL
    for (int distance = VF32_LANES / 2; distance; distance /= 2)
        total = combine(function, total, vf32_swap(total, distance));
    return total[0];
}

INLINE void reduce_block(const row_block *block, reduce_function function, bool squares,
                         float factor, bool down) {
    for (int64_t i = 0; down && i < block->columns; i += VF32_LANES) {
        const size_t lanes = lanes_at(i, block->columns);
        const vf32 total = combine_vectors(function, squares, block->input + i, block->input_pitch,
                                           block->rows, lanes);
        vf32_store_partial(block->output + i, total * factor, lanes);
    }
    for (int64_t row = 0; !down && row < block->rows; row++)
        block->output[row * block->output_pitch] =
            combine_row(function, squares, block->input + row * block->input_pitch,
                        block->columns) *
            factor;
}

INLINE void reduce_either(const row_block *block, reduce_function function, float factor,
                          bool down) {
    if (block->squares) reduce_block(block, REDUCE_SUM, true, factor, down);
    else if (function == REDUCE_SUM) reduce_block(block, REDUCE_SUM, false, factor, down);
    else if (function == REDUCE_MAX) reduce_block(block, REDUCE_MAX, false, 1, down);
    else reduce_block(block, REDUCE_MIN, false, 1, down);
}

void KERNEL(reduce_down)(const row_block *block, reduce_function function, float factor) {
    reduce_either(block, function, factor, true);
}

void KERNEL(reduce_across)(const row_block *block, reduce_function function, float factor) {
    reduce_either(block, function, factor, false);
}

/* A NaN may be missed here: it reaches the sum of the powers anyway. */
INLINE float largest_of(const float *row, int64_t count) {
    const int64_t whole = count - count % VF32_LANES;
    vf32 a = load_or(row + whole, (size_t)(count - whole), vf32_splat(-INFINITY)), b = a;
    for (int64_t i = 0; i < whole; i += 2 * VF32_LANES) {
        a = vf32_max(a, vf32_load(row + i));
        b = vf32_max(b, vf32_load(row + MIN(i + VF32_LANES, whole - VF32_LANES)));
    }
    return vf32_max_of_lanes(vf32_max(a, b));
}

/* The logarithm of a near certainty keeps its digits only if the powers of 1 are summed apart. */
typedef struct {
    vf32 peaks, rest;
} power_sums;

INLINE void add_power(power_sums *total, vf32 power, bool logarithm) {
    const vi32 is_peak = logarithm ? power == 1 : (vi32){0};
    total->peaks += vf32_select(is_peak, power, (vf32){0});
    total->rest += vf32_select(is_peak, (vf32){0}, power);
}

/* Without `logarithm`, stores the powers. With it, the sum is one less. */
INLINE float sum_powers(float *output, const float *input, int64_t count, float largest,
                        bool logarithm) {
    power_sums total = {0};
    for (int64_t i = 0; i < count; i += VF32_LANES) {
        const bool is_whole = count - i >= VF32_LANES;
        const vf32 x = is_whole ? vf32_load(input + i)
                                : load_or(input + i, (size_t)(count - i), vf32_splat(-INFINITY));
        const vf32 power = vf32_exp(x - largest);
        add_power(&total, power, logarithm);
        if (!logarithm)
            vf32_store_partial(output + i, power, is_whole ? VF32_LANES : (size_t)(count - i));
    }
    return vf32_sum_of_lanes(total.rest) + (logarithm ? vf32_sum_of_lanes(total.peaks) - 1 : 0);
}

/* Each of the three passes takes all the rows, whose sums across lanes then overlap. */
INLINE void softmax_group(row_block block, bool logarithm) {
    float largest[VF32_LANES], sums[VF32_LANES] = {0};
    for (int64_t row = 0; row < block.rows; row++)
        largest[row] = largest_of(block.input + row * block.input_pitch, block.columns);
    for (int64_t row = 0; row < block.rows; row++)
        sums[row] = sum_powers(block.output + row * block.output_pitch,
                               block.input + row * block.input_pitch, block.columns, largest[row],
                               logarithm);
    vf32_store(sums, logarithm ? vf32_log1p(vf32_load(sums)) : 1 / vf32_load(sums));
    for (int64_t row = 0; row < block.rows; row++) {
        const float *input = block.input + row * block.input_pitch;
        float *output = block.output + row * block.output_pitch;
        for (int64_t i = 0; i < block.columns; i += VF32_LANES) {
            const size_t lanes = lanes_at(i, block.columns);
            vf32_store_partial(output + i,
                               logarithm
                                   ? vf32_load_partial(input + i, lanes) - largest[row] - sums[row]
                                   : vf32_load_partial(output + i, lanes) * sums[row],
                               lanes);
        }
    }
}

/* Rows of at most a vector are transposed, so that each has a lane and nothing crosses lanes. */
static void softmax_short_rows(row_block block, bool logarithm) {
    vf32 terms[VF32_LANES];
    UNROLL
    for (int64_t row = 0; row < VF32_LANES; row++)
        terms[row] = vf32_load_partial(block.input + MIN(row, block.rows - 1) * block.input_pitch,
                                       (size_t)block.columns);
    vf32_interleave(terms, VF32_LANES);
    vf32 largest = terms[0];
    for (int64_t i = 1; i < block.columns; i++) largest = vf32_max(largest, terms[i]);
    power_sums total = {0};
    for (int64_t i = 0; i < block.columns; i++) {
        const vf32 power = vf32_exp(terms[i] - largest);
        add_power(&total, power, logarithm);
        terms[i] = logarithm ? terms[i] - largest : power;
    }
    const vf32 sum = logarithm ? vf32_log1p(total.rest + (total.peaks - 1)) : 1 / total.rest;
    for (int64_t i = 0; i < block.columns; i++)
        terms[i] = logarithm ? terms[i] - sum : terms[i] * sum;
    vf32_interleave(terms, VF32_LANES);
    for (int64_t row = 0; row < block.rows; row++)
        vf32_store_partial(block.output + row * block.output_pitch, terms[row],
                           (size_t)block.columns);
}

void KERNEL(softmax_rows)(const row_block *block, bool logarithm) {
    const int64_t most = clamp(SOFTMAX_FLOATS / block->columns, 1, VF32_LANES);
    for (int64_t row = 0; row < block->rows; row += most) {
        row_block group = *block;
        group.input += row * group.input_pitch;
        group.output += row * group.output_pitch;
        group.rows = MIN(block->rows - row, most);
        if (group.columns <= VF32_LANES) softmax_short_rows(group, logarithm);
        else if (logarithm) softmax_group(group, true);
        else softmax_group(group, false);
    }
}

static void square_row(float *squares, const float *input, int64_t count) {
    for (int64_t i = 0; i < count; i += VF32_LANES) {
        const vf32 x = vf32_load_partial(input + i, lanes_at(i, count));
        vf32_store_partial(squares + i, x * x, lanes_at(i, count));
    }
}

void KERNEL(local_response_rows)(const row_block *given, const local_response_settings *settings,
                                 float *scratch) {
    const row_block block = *given;
    const int64_t size = settings->size, length = block.columns + size, before = (size - 1) / 2;
    const vf32 alpha = vf32_splat(settings->alpha / (float)size), bias = vf32_splat(settings->bias);
    const float beta = settings->beta;
    memset(scratch, 0, 2 * (size_t)length * sizeof *scratch);
    square_row(scratch + before, block.input, block.columns);
    for (int64_t row = 0; row < block.rows; row++) {
        const float *input = block.input + row * block.input_pitch,
                    *squares = scratch + row % 2 * length;
        /* One row ahead, since shifted loads of floats just stored would stall. */
        if (row + 1 < block.rows)
            square_row(scratch + (row + 1) % 2 * length + before, input + block.input_pitch,
                       block.columns);
        for (int64_t i = 0; i < block.columns; i += VF32_LANES) {
            const size_t lanes = lanes_at(i, block.columns);
            vf32 sum = {0};
            for (int64_t j = 0; j < size; j++) sum += vf32_load_partial(squares + i + j, lanes);
            const vf32 base = vf32_fma(sum, alpha, bias), root = vf32_sqrt(base);
            const vf32 divisor =
                beta == 0.75f ? root * vf32_sqrt(root) : vf32_exp(beta * vf32_log(base));
            vf32_store_partial(block.output + row * block.output_pitch + i,
                               vf32_load_partial(input + i, lanes) / divisor, lanes);
        }
    }
}

void KERNEL(blend_rows)(const row_block *given, const blend_table *given_table) {
    const row_block block = *given;
    const blend_table table = *given_table;
    for (int64_t row = 0, first = 0; row < block.rows; row++, first += table.table_step) {
        const float *input = block.input + row * block.input_pitch;
        for (int64_t i = 0; i < block.columns; i += VF32_LANES) {
            const size_t lanes = lanes_at(i, block.columns);
            vf32 sum = vf32_load_partial(input + table.indices[first] * table.tap_pitch + i, lanes);
            if (table.weights) sum *= table.weights[first];
            for (int64_t t = first + 1; t < first + table.taps; t++)
                sum = vf32_fma(
                    vf32_load_partial(input + table.indices[t] * table.tap_pitch + i, lanes),
                    vf32_splat(table.weights[t]), sum);
            vf32_store_partial(block.output + row * block.output_pitch + i, sum, lanes);
        }
    }
}

int64_t KERNEL(sum_bytes)(const uint8_t *bytes, int64_t count) {
    enum { MOST_BYTES = UINT16_MAX / (2 * UINT8_MAX) * VECTOR_BYTES }; /* for sums of 16 bits */
    int64_t total = 0;
    for (int64_t at = 0; at < count;) {
        vu16 sums = {0};
        for (const int64_t end = MIN(at + MOST_BYTES, count); at < end; at += VECTOR_BYTES) {
            const vi32 next = end - at >= VECTOR_BYTES ? vi32_load(bytes + at)
                                                       : bytes_load(bytes + at, (size_t)(end - at));
            sums += (vu16)(even_unsigned(next) + odd_unsigned(next));
        }
        total += (int64_t)vf32_sum_of_lanes(
            vf32_from_vi32((vi32)(((vu32)sums & UINT16_MAX) + ((vu32)sums >> 16))));
    }
    return total;
}
