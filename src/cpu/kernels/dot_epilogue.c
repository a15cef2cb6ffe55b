/* The epilogue of integer layers. */
#include "cpu/kernels/byte_panel.h"
#include "cpu/kernels/math.h"

INLINE size_t lanes_in(int64_t columns, int j, int vectors) {
    return j + 1 < vectors ? VF32_LANES : (size_t)columns - (size_t)j * VF32_LANES;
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

int DOT_KERNEL(begin_panel)(const byte_product *job, panel_state *state) {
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
