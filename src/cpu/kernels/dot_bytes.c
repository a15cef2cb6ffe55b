/* The integer tile, the integer depthwise window, and the epilogue that they share. */
#include "base/sizes.h"
#include "cpu/kernels/math.h"
#include "cpu/kernels/rounding.h"

#define MOST_ROWS 8
#define MOST_VECTORS (VECTOR_REGISTERS / 8)
/* Without a dot product, each operand takes two registers. */
#ifdef LANNER_DOT
#define MOST_SUMS (VECTOR_REGISTERS * 3 / 4)
#else
#define MOST_SUMS (VECTOR_REGISTERS / 2)
const int64_t KERNEL(byte_tile_vectors) = MOST_VECTORS;
#endif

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

INLINE size_t lanes_in(int64_t columns, int j, int vectors) {
    return j + 1 < vectors ? VF32_LANES : (size_t)columns - (size_t)j * VF32_LANES;
}

INLINE vi32 less_product(vi32 sums, vi32 a, vi32 b) {
    return (vi32)((vu32)sums - (vu32)a * (vu32)b);
}

INLINE vf32 load_residual(const void *residual, bool is_bytes, int64_t at, size_t lanes) {
    return is_bytes ? vf32_from_vi32(vi32_widen_bytes((const uint8_t *)residual + at, lanes))
                    : vf32_load_partial((const float *)residual + at, lanes);
}

/* A plain layer neither adds nor rounds twice. */
INLINE void finish_rows(const panel_state *state, row_sums *sums, int64_t first, int rows,
                        int vectors, byte_result result, bool is_plain) {
    const panel_product *panel = &state->job->panel;
    const byte_epilogue *plan = state->job->epilogue;
    const int64_t columns = panel->columns, pitch = panel->output_pitch,
                  *places = panel->output_rows, residual_pitch = panel->addend_pitch;
    const void *residual = is_plain ? NULL : panel->addend;
    void *output = panel->output;
    const bool rounds = !is_plain && plan->rounds, adds_bytes = plan->residual_is_bytes;
    const vector_rounding early = state->first, last = state->last;
    const vf32 rounded_factor = vf32_splat(plan->rounded_factor), shift = vf32_splat(plan->shift),
               residual_factor = vf32_splat(plan->residual_factor);
    vf32 scales[4], biases[4];
    UNROLL
    for (int j = 0; j < vectors; j++) scales[j] = state->scales[j], biases[j] = state->biases[j];
    for (int i = 0; i < rows; i++) {
        const int64_t row = places ? places[first + i] : first + i;
        vf32 y[4];
        vi32 q[4];
        UNROLL
        for (int j = 0; j < vectors; j++)
            y[j] = vf32_fma(vf32_from_vi32(sums[i][j]), scales[j], biases[j]);
        UNROLL
        for (int j = 0; j < vectors && rounds; j++)
            y[j] = vf32_fma(vf32_round(ready_to_round(y[j], &early)), rounded_factor, shift);
        UNROLL
        for (int j = 0; j < vectors && residual; j++)
            y[j] =
                vf32_fma(load_residual(residual, adds_bytes, row * residual_pitch + j * VF32_LANES,
                                       lanes_in(columns, j, vectors)),
                         residual_factor, y[j]);
        UNROLL
        for (int j = 0; j < 4 && result == BYTES_OUT; j++)
            q[j] = j < vectors ? round_to_grid(y[j], &last) : q[0];
        if (result == BYTES_OUT)
            bytes_store((uint8_t *)output + row * pitch, bytes_from_lanes(q), (size_t)columns);
        UNROLL
        for (int j = 0; j < vectors && result != BYTES_OUT; j++)
            vf32_store_partial((float *)output + row * pitch + j * VF32_LANES,
                               result == SUMS_OUT ? (vf32)sums[i][j]
                                                  : vf32_clip(y[j], last.low, last.high),
                               lanes_in(columns, j, vectors));
    }
}

#define FINISHER(name, vectors, result, is_plain)                                                  \
    static void name##vectors(const panel_state *state, row_sums *sums, int64_t first, int rows) { \
        finish_rows(state, sums, first, rows, vectors, result, is_plain);                          \
    }
#define FINISHERS(vectors)                                                                         \
    FINISHER(to_sums, vectors, SUMS_OUT, true)                                                     \
    FINISHER(to_floats, vectors, FLOATS_OUT, false)                                                \
    FINISHER(to_bytes, vectors, BYTES_OUT, false)                                                  \
    FINISHER(to_plain_bytes, vectors, BYTES_OUT, true)
#define FINISHER_NAMES(vectors)                                                                    \
    { to_sums##vectors, to_floats##vectors, to_bytes##vectors, to_plain_bytes##vectors }
// clang-format off
FINISHERS(1) FINISHERS(2) FINISHERS(3) FINISHERS(4)
static finisher *const finishers[4][4] = {FINISHER_NAMES(1), FINISHER_NAMES(2),
                                          FINISHER_NAMES(3), FINISHER_NAMES(4)};
// clang-format on

static int begin_panel(const byte_product *job, panel_state *state) {
    const byte_epilogue *plan = job->epilogue;
    const int64_t columns = job->panel.columns;
    const int vectors = (int)divide_up(columns, VF32_LANES);
    const bool is_plain = plan->result == BYTES_OUT && !plan->rounds && !job->panel.addend;
    state->job = job;
    state->finish = finishers[vectors - 1][plan->result + is_plain];
    state->first = spread_rounding(&plan->first);
    state->last = spread_rounding(&plan->last);
    for (int j = 0; j < 4; j++) {
        const int64_t at = j < vectors ? j * VF32_LANES : 0;
        const size_t lanes = lanes_at(at, columns);
        const vf32 bias =
                       job->panel.bias ? vf32_load_partial(job->panel.bias + at, lanes) : (vf32){0},
                   scale = job->scales ? vf32_load_partial(job->scales + at, lanes) : (vf32){0};
        state->starts[j] = less_product((vi32){0}, vi32_splat(job->input_zero - DOT_INPUT_SHIFT),
                                        (vi32)vf32_load_partial(job->column_sums + at, lanes));
        state->scales[j] = scale * job->input_scale * plan->factor;
        state->biases[j] = bias * plan->factor + (plan->rounds ? 0 : plan->shift);
    }
    return vectors;
}

/* Takes the weights' zero points out of a row, given the sums of its inputs. */
static void remove_weight_zeros(const byte_product *job, vi32 *sums, const vi32 *input_sums) {
    for (int64_t at = 0, j = 0; at < job->panel.columns; at += VF32_LANES, j++) {
        const vf32 zeros =
            vf32_load_partial(job->weight_zeros + at, lanes_at(at, job->panel.columns));
        sums[j] = less_product(sums[j], (vi32)zeros, input_sums[j]);
    }
}

static void remove_row_sums(const byte_product *job, row_sums *sums, int64_t first, int rows) {
    for (int i = 0; i < rows; i++) {
        const vi32 total = vi32_splat(job->row_sums[first + i]);
        remove_weight_zeros(job, sums[i], (row_sums){total, total, total, total});
    }
}

INLINE const float *input_row(const panel_product *panel, int64_t row) {
    return panel->input + (panel->input_rows ? panel->input_rows[row] : row * panel->input_pitch);
}

/* The hardware does not foresee rows that lie far apart. */
static void fetch_rows(const byte_product *job, int64_t first, int rows) {
    const panel_product *panel = &job->panel;
    const int64_t size = job->epilogue->result == BYTES_OUT ? 1 : WORD_BYTES,
                  added_size = job->epilogue->residual_is_bytes ? 1 : WORD_BYTES;
    for (int64_t i = first; i < first + rows; i++) {
        const int64_t row = panel->output_rows ? panel->output_rows[i] : i;
        for (int64_t at = 0; at < panel->columns * size; at += CACHE_LINE)
            __builtin_prefetch((char *)panel->output + row * panel->output_pitch * size + at, 1);
        for (int64_t at = 0; panel->addend && at < panel->columns * added_size; at += CACHE_LINE)
            __builtin_prefetch((const char *)panel->addend +
                               row * panel->addend_pitch * added_size + at);
    }
}

INLINE void accumulate(row_sums *sums, const float *const *inputs, int64_t at, const float *weights,
                       int rows, int vectors) {
    vi32 w[4];
    UNROLL
    for (int j = 0; j < vectors; j++) w[j] = vi32_load(weights + j * VF32_LANES);
    UNROLL
    for (int i = 0; i < rows; i++) {
        int32_t word;
        memcpy(&word, inputs[i] + at, sizeof word);
        UNROLL
        for (int j = 0; j < vectors; j++)
            sums[i][j] = bytes_dot(sums[i][j], vi32_splat(word), w[j]);
    }
}

INLINE void sum_tile(const panel_state *state, row_sums *results, int64_t first, uintptr_t upcoming,
                     int64_t stride, int rows, int vectors) {
    const panel_product *panel = &state->job->panel;
    const float *inputs[MOST_ROWS], *weights = panel->weights;
    const int64_t *taps = panel->taps, depth = panel->depth;
    row_sums sums[MOST_ROWS];
    UNROLL
    for (int i = 0; i < rows; i++) inputs[i] = input_row(panel, first + i);
    UNROLL
    for (int i = 0; i < rows * vectors; i++)
        sums[i / vectors][i % vectors] = state->starts[i % vectors];
    int64_t k = 0;
    do {
        accumulate(sums, inputs, taps ? taps[k] : k, weights, rows, vectors);
        __builtin_prefetch((const void *)upcoming, 0, 2);
        upcoming += (uintptr_t)stride;
        weights += vectors * VF32_LANES;
    } while (++k < depth);
    UNROLL
    for (int i = 0; i < rows * vectors; i++)
        results[i / vectors][i % vectors] = sums[i / vectors][i % vectors];
}

typedef void tile_function(const panel_state *, row_sums *, int64_t, uintptr_t, int64_t);

/* Sizes beyond this instruction set's come out empty. */
#define TILE(rows, vectors)                                                                        \
    static void tile_##rows##x##vectors(const panel_state *state, row_sums *results,               \
                                        int64_t first, uintptr_t upcoming, int64_t stride) {       \
        if ((rows) * (vectors) <= MOST_SUMS && (vectors) <= MOST_VECTORS)                          \
            sum_tile(state, results, first, upcoming, stride, rows, vectors);                      \
    }
#define TILES(rows) TILE(rows, 1) TILE(rows, 2) TILE(rows, 3) TILE(rows, 4)
#define NAMES(rows)                                                                                \
    { tile_##rows##x1, tile_##rows##x2, tile_##rows##x3, tile_##rows##x4 }
// clang-format off
TILES(1) TILES(2) TILES(3) TILES(4) TILES(5) TILES(6) TILES(7) TILES(8)
static tile_function *const tiles[MOST_ROWS][4] = {NAMES(1), NAMES(2), NAMES(3), NAMES(4),
                                                   NAMES(5), NAMES(6), NAMES(7), NAMES(8)};
// clang-format on

void DOT_KERNEL(multiply_bytes)(const byte_product *job) {
    const panel_product *panel = &job->panel;
    panel_state state;
    const int vectors = begin_panel(job, &state);
    const int64_t count = divide_up(panel->rows, MIN(MOST_SUMS / vectors, MOST_ROWS));
    const int64_t height = panel->rows / count, taller = panel->rows - height * count;
    const int64_t stride = MIN(divide_up(panel->upcoming_bytes, count * panel->depth), CACHE_LINE);
    uintptr_t upcoming = (uintptr_t)(stride ? panel->upcoming : panel->weights);
    for (int64_t tile = 0, first = 0; tile < count; tile++) {
        const int rows = (int)height + (tile < taller);
        row_sums sums[MOST_ROWS];
        if (panel->fetches_output) fetch_rows(job, first, rows);
        tiles[rows - 1][vectors - 1](&state, sums, first, upcoming, stride);
        if (job->row_sums) remove_row_sums(job, sums, first, rows);
        state.finish(&state, sums, first, rows);
        upcoming += (uintptr_t)(panel->depth * stride);
        first += rows;
    }
}

/* Adds up `count` taps of one pixel. Past the last, any bytes do: their weights are zero. With no
 * `width`, each word of weights serves every channel. */
INLINE void sum_taps(vi32 *sums, const float *pixel, const int64_t *taps, int64_t count,
                     const float *weights, int64_t width, size_t channels, int vectors) {
    _Pragma("GCC unroll 3") for (int64_t tap = 0; tap < count; tap += 4) {
        vi32 x[4];
        UNROLL
        for (int i = 0; i < 4; i++)
            x[i] = i && tap + i >= count ? x[0] : bytes_load(pixel + taps[tap + i], channels);
        bytes_interleave(x);
        UNROLL
        for (int j = 0; j < vectors; j++)
            sums[j] =
                bytes_dot(sums[j], x[j],
                          width ? vi32_load(weights + tap / 4 * width + j * VF32_LANES)
                                : vi32_splat(((const int32_t *)weights)[tap / 4 * VF32_LANES]));
    }
}

static void remove_window_sum(const byte_product *job, vi32 *sums, const float *pixel) {
    const panel_product *panel = &job->panel;
    const vi32 start = vi32_splat((DOT_INPUT_SHIFT - job->input_zero) * (int32_t)panel->depth);
    row_sums totals = {start, start, start, start};
    sum_taps(totals, pixel, panel->taps, panel->depth, (const float *)job->ones, 0,
             (size_t)panel->columns, 4);
    remove_weight_zeros(job, sums, totals);
}

INLINE void convolve_pixels(const panel_state *state, int64_t taps, int vectors) {
    const panel_product panel = state->job->panel;
    for (int64_t first = 0; first < panel.rows; first += MOST_ROWS) {
        const int rows = (int)MIN(MOST_ROWS, panel.rows - first);
        row_sums results[MOST_ROWS];
        for (int i = 0; i < rows; i++) {
            row_sums sums;
            UNROLL
            for (int j = 0; j < vectors; j++) sums[j] = state->starts[j];
            sum_taps(sums, input_row(&panel, first + i), panel.taps, taps, panel.weights,
                     (int64_t)vectors * VF32_LANES, (size_t)panel.columns, vectors);
            UNROLL
            for (int j = 0; j < vectors; j++) results[i][j] = sums[j];
        }
        for (int i = 0; state->job->weight_zeros && i < rows; i++)
            remove_window_sum(state->job, results[i], input_row(&panel, first + i));
        state->finish(state, results, first, rows);
    }
}

void DOT_KERNEL(convolve_byte_channels)(const byte_product *job) {
    panel_state state;
    const int count = begin_panel(job, &state);
    UNROLL
    for (int vectors = 1; vectors <= 4; vectors++) {
        if (vectors != count) continue;
        if (job->panel.depth == 9) convolve_pixels(&state, 9, vectors);
        else convolve_pixels(&state, job->panel.depth, vectors);
    }
}
