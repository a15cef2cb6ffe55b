/* Winograd transforms, derived from their points rather than written out.
 *
 * The points are one to three pairs +p and -p, infinity, and zero if the side is even; positions
 * come in that order. With Q the product of (x^2 - p^2) over the pairs, and M = Q or x Q, a point's
 * input row is the coefficients of M / (x - point), its weight row its powers over M'(point), and
 * its output column its powers. The compiler folds all of that into constants. */
#include "cpu/kernels/winograd.h"

#include "base/sizes.h"
#include "cpu/kernels/math.h"

/* Leaves the second half of the output transform room below overflow. */
#define LARGEST_TRANSFORMED 1e34f

INLINE int pair_count(int side) { return (side - 1) / 2; }
INLINE int has_zero(int side) { return 1 - side % 2; }

/* Points near 1 and near each other's reciprocals keep the rounding error low. */
INLINE float point(int side, int pair) {
    static const float points[3][3] = {{1}, {0.625f, 1.5f}, {1, 2, 0.5f}};
    return points[pair_count(side) - 1][pair];
}

INLINE float power_of(float base, int exponent) {
    float result = 1;
    UNROLL
    for (int i = 0; i < exponent; i++) result *= base;
    return result;
}

/* Q(x) without one pair's factor, or with all of them if `skipped` is -1. */
INLINE float factors_at(int side, int skipped, float x) {
    float result = 1;
    UNROLL
    for (int pair = 0; pair < pair_count(side); pair++)
        if (pair != skipped) result *= x * x - point(side, pair) * point(side, pair);
    return result;
}

INLINE vf32 add_times(vf32 sum, float factor, vf32 x) {
    return factor == 1 ? sum + x : factor == -1 ? sum - x : vf32_fma(x, vf32_splat(factor), sum);
}

INLINE void transform_input_line(const vf32 *cells, vf32 *result, int side) {
    const int pairs = pair_count(side), zero = has_zero(side);
    UNROLL
    for (int pair = 0; pair < pairs; pair++) {
        /* Applies the other pairs' factors, with x as a shift by one cell. */
        vf32 d[MAX_WINOGRAD_SIDE];
        UNROLL
        for (int i = 0; i < side; i++) d[i] = cells[i];
        UNROLL
        for (int other = 0; other < pairs; other++) {
            UNROLL
            for (int i = 0; i + 2 < side; i++)
                if (other != pair)
                    d[i] = add_times(d[i + 2], -power_of(point(side, other), 2), d[i]);
        }
        const float p = point(side, pair);
        result[2 * pair] = add_times(d[zero + 1], p, d[zero]);
        result[2 * pair + 1] = add_times(d[zero + 1], -p, d[zero]);
        if (pair + 1 < pairs) continue;
        result[2 * pairs] = add_times(d[zero + 2], -p * p, d[zero]);
        if (zero) result[2 * pairs + 1] = add_times(d[2], -p * p, d[0]);
    }
}

/* Leaves out the division by M'(point), which the output transform makes. */
INLINE vf32 transform_weight(const vf32 *taps, int position, int side, int kernel) {
    const int pairs = pair_count(side);
    if (position >= 2 * pairs) return taps[position == 2 * pairs ? kernel - 1 : 0];
    const float p = point(side, position / 2);
    vf32 sums[2]; /* of the even powers and of the odd */
    UNROLL
    for (int i = kernel - 1; i >= 0; i--)
        sums[i % 2] = i + 2 < kernel ? add_times(taps[i], p * p, sums[i % 2]) : taps[i];
    return add_times(sums[0], position % 2 ? -p : p, sums[1]);
}

INLINE void transform_output_line(const vf32 *products, vf32 *result, int side, int outputs) {
    const int pairs = pair_count(side), zero = has_zero(side);
    UNROLL
    for (int i = 0; i < outputs; i++) {
        vf32 sum = products[2 * pairs];
        UNROLL
        for (int pair = 0; pair < pairs; pair++) {
            /* M'(-p) is M'(p) when zero is a point, and its negative when not. */
            const float p = point(side, pair);
            const float factor =
                power_of(p, i) / (2 * power_of(p, 1 + zero) * factors_at(side, pair, p));
            const vf32 plus = products[2 * pair], minus = products[2 * pair + 1];
            const vf32 both = (i + zero) % 2 ? plus + minus : plus - minus;
            sum = pair == 0 && i + 1 < outputs ? both * factor : add_times(sum, factor, both);
        }
        result[i] = i == 0 && zero
                        ? add_times(sum, 1 / factors_at(side, -1, 0), products[2 * pairs + 1])
                        : sum;
    }
}

INLINE void transform_input_tile(const winograd_block *block, const winograd_tile *tile,
                                 int64_t channel, float *transformed, int side, bool is_whole) {
    const size_t lanes = lanes_at(channel, block->channels);
    const int64_t pixel = block->pixel_pitch * block->steps.across,
                  line = block->pixel_pitch * block->steps.down;
    const int64_t position = block->position_pitch;
    vf32 halfway[MAX_WINOGRAD_SIDE][MAX_WINOGRAD_SIDE], cells[MAX_WINOGRAD_SIDE],
        result[MAX_WINOGRAD_SIDE];
    for (int y = 0; y < side; y++) {
        const int64_t start = tile->input + channel + y * line;
        const bool is_inside = y >= tile->top && y < tile->bottom;
        UNROLL
        for (int x = 2; x < side; x++) /* for the next tile along */
            __builtin_prefetch((const char *)block->input +
                               (start + (x + side - 2) * pixel) * (int64_t)sizeof(float));
        UNROLL
        for (int x = 0; x < side; x++)
            cells[x] = is_whole || (is_inside && x >= tile->left && x < tile->right)
                           ? vf32_load_partial(block->input + (start + x * pixel), lanes)
                           : (vf32){0};
        transform_input_line(cells, result, side);
        UNROLL
        for (int x = 0; x < side; x++) halfway[x][y] = result[x];
    }
    for (int x = 0; x < side; x++) {
        transform_input_line(halfway[x], result, side);
        UNROLL
        for (int y = 0; y < side; y++) {
            float *target = transformed + (y * side + x) * position;
            vf32_store(target, result[y]);
            /* These are more streams than the hardware follows, and each store would wait its turn.
             */
            __builtin_prefetch(target + VF32_LANES, 1);
        }
    }
}

INLINE void transform_input_block(const winograd_block *given, int side) {
    const winograd_block block = *given;
    for (int64_t i = 0; i < block.tile_count; i++) {
        const winograd_tile tile = block.tiles[i];
        const bool is_whole =
            tile.top == 0 && tile.left == 0 && tile.bottom == side && tile.right == side;
        for (int64_t channel = 0; channel < block.channels; channel += VF32_LANES) {
            float *transformed = block.transformed + i * block.tile_pitch + channel;
            if (is_whole) transform_input_tile(&block, &tile, channel, transformed, side, true);
            else transform_input_tile(&block, &tile, channel, transformed, side, false);
        }
    }
}

INLINE void transform_linear_inputs(const winograd_block *given, int side) {
    const winograd_block block = *given;
    const int64_t line = block.pixel_pitch * block.steps.down;
    for (int64_t i = 0; i < block.tile_count; i++) {
        const winograd_tile tile = block.tiles[i];
        for (int64_t channel = 0; channel < block.channels; channel += VF32_LANES) {
            const size_t lanes = lanes_at(channel, block.channels);
            vf32 cells[MAX_WINOGRAD_SIDE], result[MAX_WINOGRAD_SIDE];
            UNROLL
            for (int y = 0; y < side; y++)
                cells[y] =
                    y >= tile.top && y < tile.bottom
                        ? vf32_load_partial(block.input + (tile.input + y * line + channel), lanes)
                        : (vf32){0};
            transform_input_line(cells, result, side);
            UNROLL
            for (int y = 0; y < side; y++)
                vf32_store(block.transformed + y * block.position_pitch + i * block.tile_pitch +
                               channel,
                           result[y]);
        }
    }
}

void KERNEL(transform_inputs)(const winograd_block *block) {
    if (block->is_linear && block->side == 6) transform_linear_inputs(block, 6);
    else if (block->is_linear) transform_linear_inputs(block, 8);
    else if (block->side == 4) transform_input_block(block, 4);
    else if (block->side == 6) transform_input_block(block, 6);
    else if (block->side == 7) transform_input_block(block, 7);
    else transform_input_block(block, 8);
}

INLINE int64_t cell_at(cell_steps steps, int y, int x) { return y * steps.down + x * steps.across; }

/* Finishes a sum and stores it. The block's clipping always applies. */
INLINE void store_output(const winograd_block *block, int64_t pixel, int64_t channel, vf32 sum) {
    const size_t lanes = lanes_at(channel, block->channels);
    if (block->bias) sum += vf32_load_partial(block->bias + channel, lanes);
    if (block->addend)
        sum += vf32_load_partial(block->addend + pixel * block->addend_pitch + channel, lanes);
    vf32_store_partial(block->output + pixel * block->pixel_pitch + channel,
                       vf32_clip(sum, vf32_splat(block->clip.low), vf32_splat(block->clip.high)),
                       lanes);
}

/* The transforms would spread an infinity or a NaN over its whole tile, so such a tile gets plain
 * sums. */
static void convolve_tile(winograd_block block, winograd_tile tile, int64_t channel) {
    const winograd_source *source = block.source;
    const int across = block.is_linear ? 1 : block.kernel, taps = block.kernel * across;
    const int64_t stride = source->stride, channels = source->depth / (stride * stride);
    for (int i = 0; i < tile.height * tile.width; i++) {
        const int top = i / tile.width, left = i % tile.width;
        vf32 sum = {0};
        for (int tap = 0; tap < taps; tap++) {
            const int y = top + tap / across, x = left + tap % across;
            if (y < tile.top || y >= tile.bottom || x < tile.left || x >= tile.right) continue;
            const float *cell =
                source->input + (tile.input + cell_at(source->steps, y, x) * source->pixel_pitch);
            for (int64_t phase = 0; phase < stride * stride; phase++) {
                if (MAX(tap / across * stride + phase / stride,
                        tap % across * stride + phase % stride) >= source->extent)
                    continue;
                for (int64_t k = phase * channels; k < (phase + 1) * channels; k++) {
                    const float *weights = source->panel + (k * taps + tap) * block.tile_pitch;
                    sum = vf32_fma(vf32_splat(cell[k]), vf32_load(weights + channel), sum);
                }
            }
        }
        store_output(&block, tile.pixel + cell_at(block.steps, top, left), channel, sum);
    }
}

INLINE void transform_output_tile(const winograd_block *block, const winograd_tile *tile,
                                  int64_t channel, const float *transformed, int side,
                                  int outputs) {
    vf32 halfway[MAX_WINOGRAD_SIDE][MAX_WINOGRAD_SIDE], products[MAX_WINOGRAD_SIDE],
        result[MAX_WINOGRAD_SIDE], everything = {0};
    for (int x = 0; x < side; x++) {
        UNROLL
        for (int y = 0; y < side; y++) {
            const float *source = transformed + (y * side + x) * block->position_pitch;
            products[y] = vf32_load(source);
            __builtin_prefetch(source + VF32_LANES);
        }
        transform_output_line(products, result, side, outputs);
        UNROLL
        for (int y = 0; y < outputs; y++) halfway[y][x] = result[y];
        /* Each product has a part in the first output or the last. */
        everything += vf32_abs(result[0]) + vf32_abs(result[outputs - 1]);
    }
    if (vi32_bits(~(everything < LARGEST_TRANSFORMED))) {
        convolve_tile(*block, *tile, channel);
        return;
    }
    for (int y = 0; y < tile->height; y++) {
        transform_output_line(halfway[y], result, side, outputs);
        UNROLL
        for (int x = 0; x < outputs; x++) {
            if (x >= tile->width) break;
            const int64_t pixel = tile->pixel + cell_at(block->steps, y, x),
                          ahead = pixel + outputs * block->steps.across;
            __builtin_prefetch(block->output + ahead * block->pixel_pitch + channel, 1);
            if (block->addend)
                __builtin_prefetch(block->addend + ahead * block->addend_pitch + channel);
            store_output(block, pixel, channel, result[x]);
        }
    }
}

INLINE void transform_linear_output(const winograd_block *block, const winograd_tile *tile,
                                    int64_t channel, const float *transformed, int side,
                                    int outputs) {
    vf32 products[MAX_WINOGRAD_SIDE], result[MAX_WINOGRAD_SIDE];
    UNROLL
    for (int y = 0; y < side; y++) products[y] = vf32_load(transformed + y * block->position_pitch);
    transform_output_line(products, result, side, outputs);
    if (vi32_bits(~(vf32_abs(result[0]) + vf32_abs(result[outputs - 1]) < LARGEST_TRANSFORMED))) {
        convolve_tile(*block, *tile, channel);
        return;
    }
    UNROLL
    for (int y = 0; y < outputs; y++)
        if (y < tile->height)
            store_output(block, tile->pixel + cell_at(block->steps, y, 0), channel, result[y]);
}

INLINE void transform_output_block(const winograd_block *given, int side, int kernel,
                                   bool is_linear) {
    winograd_block block = *given;
    if (!block.clip.applies) block.clip = (clipping){true, -INFINITY, INFINITY};
    for (int64_t i = 0; i < block.tile_count; i++) {
        const winograd_tile tile = block.tiles[i];
        for (int64_t channel = 0; channel < block.channels; channel += VF32_LANES) {
            const float *products = block.transformed + i * block.tile_pitch + channel;
            if (is_linear)
                transform_linear_output(&block, &tile, channel, products, side, side - kernel + 1);
            else transform_output_tile(&block, &tile, channel, products, side, side - kernel + 1);
        }
    }
}

void KERNEL(transform_outputs)(const winograd_block *block) {
    UNROLL
    for (int i = 0; i < FORM_COUNT; i++)
        if (is_form(i, block->side, block->kernel, block->is_linear))
            transform_output_block(block, forms[i].side, forms[i].kernel, forms[i].is_linear);
}

/* A row of positions, as the weights see it. That of zero or infinity is one row of the kernel. */
typedef struct {
    bool is_edge;
    int last; /* the kernel's row that is read first */
    vf32 point;
} weight_row;

INLINE weight_row find_row(int side, int kernel, int row) {
    const int pairs = pair_count(side);
    const float p = row < 2 * pairs ? point(side, row / 2) : 0;
    return (weight_row){row >= 2 * pairs, row == 2 * pairs + 1 ? 0 : kernel - 1,
                        vf32_splat(row % 2 ? -p : p)};
}

/* Transforms one channel's kernel, whose taps lie `width` floats apart, down its columns. */
INLINE void transform_columns(const float *weights, int64_t width, weight_row row, vf32 *taps,
                              int kernel, bool is_edge) {
    UNROLL
    for (int i = 0; i < kernel; i++) {
        taps[i] = vf32_load(weights + ((is_edge ? row.last : kernel - 1) * kernel + i) * width);
        UNROLL
        for (int y = kernel - 2; y >= 0; y--)
            if (!is_edge)
                taps[i] =
                    vf32_fma(taps[i], row.point, vf32_load(weights + (y * kernel + i) * width));
    }
}

INLINE void transform_weight_row(const winograd_weights *given, int side, int kernel,
                                 bool is_linear) {
    const winograd_weights job = *given;
    const weight_row row = find_row(side, kernel, job.row);
    for (int64_t k = 0; k < job.depth; k++) {
        for (int64_t j = 0; j < job.width; j += VF32_LANES) {
            const float *weights =
                job.weights + k * kernel * (is_linear ? 1 : kernel) * job.width + j;
            vf32 taps[MAX_WINOGRAD_SIDE];
            if (is_linear)
                transform_columns(weights, job.width, (weight_row){0}, taps, kernel, true);
            else if (row.is_edge) transform_columns(weights, job.width, row, taps, kernel, true);
            else transform_columns(weights, job.width, row, taps, kernel, false);
            UNROLL
            for (int i = 0; i < side; i++)
                vf32_store(job.transformed + i * job.position_pitch + k * job.width + j,
                           transform_weight(taps, i, side, kernel));
        }
    }
}

void KERNEL(transform_weights)(const winograd_weights *job) {
    UNROLL
    for (int i = 0; i < FORM_COUNT; i++)
        if (is_form(i, job->side, job->kernel, job->is_linear))
            transform_weight_row(job, forms[i].side, forms[i].kernel, forms[i].is_linear);
}

/* One vector of columns, one row of positions and a few tiles, all in registers. */
INLINE void multiply_row(const winograd_product *job, int64_t column, int number, int64_t first,
                         uintptr_t *upcoming, int side, int tiles, bool is_edge) {
    const weight_row row = find_row(side, 3, number);
    const int64_t width = job->width;
    const float *inputs = job->inputs + number * side * DIRECT_POSITION + first * DIRECT_CHUNK;
    const float *weights = job->weights + column;
    float *products =
        job->products + number * side * job->product_position + first * width + column;
    vf32 sums[MAX_WINOGRAD_SIDE][DIRECT_SUMS / 6];
    UNROLL
    for (int i = 0; i < side * tiles; i++)
        sums[i / tiles][i % tiles] =
            job->accumulates
                ? vf32_load(products + i / tiles * job->product_position + i % tiles * width)
                : (vf32){0};
    uintptr_t next = *upcoming;
    const uintptr_t stride = (uintptr_t)job->upcoming_stride;
    for (const float *end = inputs + job->depth; inputs < end; inputs++, weights += 9 * width) {
        vf32 taps[3];
        transform_columns(weights, width, row, taps, 3, is_edge);
        UNROLL
        for (int i = 0; i < side; i++) {
            const vf32 weight = transform_weight(taps, i, side, 3);
            UNROLL
            for (int j = 0; j < tiles; j++)
                sums[i][j] = vf32_fma(vf32_splat(inputs[i * DIRECT_POSITION + j * DIRECT_CHUNK]),
                                      weight, sums[i][j]);
        }
        __builtin_prefetch((const void *)next, 0, 2);
        __builtin_prefetch((const void *)(next + stride), 0, 2);
        next += 2 * stride;
    }
    *upcoming = next;
    UNROLL
    for (int i = 0; i < side * tiles; i++)
        vf32_store(products + i / tiles * job->product_position + i % tiles * width,
                   sums[i / tiles][i % tiles]);
}

INLINE void multiply_rows(const winograd_product *job, int side) {
    const int tiles = DIRECT_SUMS / side;
    uintptr_t upcoming = (uintptr_t)job->upcoming;
    for (int64_t column = 0; column < job->width; column += VF32_LANES) {
        for (int64_t first = 0; first < job->tile_count; first += tiles) {
            for (int row = 0; row < 2 * pair_count(side); row++)
                multiply_row(job, column, row, first, &upcoming, side, tiles, false);
            for (int row = 2 * pair_count(side); row < side; row++)
                multiply_row(job, column, row, first, &upcoming, side, tiles, true);
        }
    }
}

void KERNEL(multiply_untransformed)(const winograd_product *job) {
    if (VECTOR_REGISTERS < 32) return;
    if (job->side == 6) multiply_rows(job, 6);
    else if (job->side == 7) multiply_rows(job, 7);
    else multiply_rows(job, 8);
}
