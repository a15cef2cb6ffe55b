/* Conversions to and from bytes, and their maximum over a window. */
#include "base/sizes.h"
#include "cpu/kernels/rounding.h"

void KERNEL(pool_bytes)(const byte_product *job) {
    const panel_product panel = job->panel;
    const size_t channels = (size_t)panel.columns;
    for (int64_t i = 0; i < panel.rows; i++) {
        const float *pixel = panel.input + row_offset(panel.input_rows, panel.input_pitch, i);
        vi32 most = {0};
        for (int64_t tap = 0; tap < panel.depth; tap++)
            most = bytes_max(most, bytes_load(pixel + panel.taps[tap], channels));
        bytes_store((uint8_t *)panel.output + panel.output_rows[i] * panel.output_pitch, most,
                    channels);
    }
}

INLINE vf32 load_reals(const converted_side *side, bool is_bytes, int64_t row, int64_t column,
                       size_t lanes) {
    const int64_t at = row * side->pitch + column;
    if (!is_bytes) return vf32_load_partial((const float *)side->data + at, lanes);
    return vf32_from_vi32(vi32_widen_bytes((const uint8_t *)side->data + at, lanes) - side->zero) *
           side->scale;
}

INLINE vi32 quantize(const byte_conversion *job, const vector_rounding *rounding, vf32 x) {
    vf32 steps = job->divides ? x / job->output.scale : x * job->output.scale;
#ifdef LANNER_ISA_NEON
    steps = vf32_select(steps >= rounding->low, steps, rounding->low); /* its maximum keeps NaN */
#endif
    return round_to_grid(steps, rounding);
}

INLINE void quantize_run(const byte_conversion *job, const vector_rounding *rounding,
                         bool from_bytes, int64_t row, int64_t column, int64_t count) {
    vi32 q[4] = {0};
    UNROLL
    for (int64_t j = 0; j < 4; j++) {
        if (j * VF32_LANES >= count) break;
        const int64_t at = column + j * VF32_LANES;
        const size_t lanes = lanes_at(j * VF32_LANES, count);
        vf32 x = load_reals(&job->inputs[0], from_bytes, row, at, lanes);
        if (from_bytes && job->inputs[1].data)
            x += load_reals(&job->inputs[1], true, row, at, lanes);
        q[j] = quantize(job, rounding, x);
    }
    bytes_store((uint8_t *)job->output.data + row * job->output.pitch + column, bytes_from_lanes(q),
                (size_t)count);
}

INLINE void quantize_rows(const byte_conversion *job, bool from_bytes) {
    const vector_rounding rounding = spread_rounding(&job->rounding);
    for (int64_t row = 0; row < job->rows; row++) {
        int64_t column = 0;
        for (; column + VECTOR_BYTES <= job->columns; column += VECTOR_BYTES)
            quantize_run(job, &rounding, from_bytes, row, column, VECTOR_BYTES);
        if (column < job->columns)
            quantize_run(job, &rounding, from_bytes, row, column, job->columns - column);
    }
}

INLINE void dequantize_rows(const byte_conversion *job) {
    for (int64_t row = 0; row < job->rows; row++) {
        for (int64_t column = 0; column < job->columns; column += VF32_LANES) {
            const size_t lanes = lanes_at(column, job->columns);
            vf32_store_partial((float *)job->output.data + row * job->output.pitch + column,
                               load_reals(&job->inputs[0], true, row, column, lanes), lanes);
        }
    }
}

void KERNEL(convert_bytes)(const byte_conversion *given) {
    const byte_conversion job = *given;
    if (!job.output.is_bytes) dequantize_rows(&job);
    else if (job.inputs[0].is_bytes) quantize_rows(&job, true);
    else quantize_rows(&job, false);
}

void KERNEL(quantize_planes)(const byte_conversion *given) {
    const byte_conversion job = *given;
    const vector_rounding rounding = spread_rounding(&job.rounding);
    for (int64_t column = 0; column < job.columns; column += VF32_LANES) {
        const size_t lanes = lanes_at(column, job.columns);
        vu32 words = {0};
        for (int64_t plane = job.rows - 1; plane >= 0; plane--)
            words =
                words << 8 | (vu32)quantize(&job, &rounding,
                                            load_reals(job.inputs, false, plane, column, lanes));
        vf32_store_partial((float *)job.output.data + column, (vf32)words, lanes);
    }
}

void KERNEL(flip_bytes)(const byte_conversion *given) {
    const byte_conversion job = *given;
    for (int64_t row = 0; row < job.rows; row++) {
        const uint8_t *input = (const uint8_t *)job.inputs[0].data + row * job.inputs[0].pitch;
        uint8_t *output = (uint8_t *)job.output.data + row * job.output.pitch;
        for (int64_t column = 0; column < job.columns; column += VECTOR_BYTES) {
            const size_t count = (size_t)MIN(job.columns - column, VECTOR_BYTES);
            bytes_store(output + column, bytes_load(input + column, count) ^ (int32_t)0x80808080,
                        count);
        }
    }
}

void KERNEL(find_row_ranges)(const byte_conversion *job) {
    for (int64_t row = 0; row < job->rows; row++) {
        vf32 least = {0}, most = {0};
        for (int64_t column = 0; column < job->columns; column += VF32_LANES) {
            const vf32 x =
                load_reals(job->inputs, false, row, column, lanes_at(column, job->columns));
            least = vf32_min(x, least);
            most = vf32_max(x, most);
        }
        float *bounds = (float *)job->output.data + row * job->output.pitch;
        bounds[0] = -vf32_max_of_lanes(-least);
        bounds[1] = vf32_max_of_lanes(most);
    }
}

void KERNEL(pack_byte_panel)(const byte_packing *job) {
    const int64_t vectors = divide_up(job->columns, VF32_LANES);
    const int32_t flip = job->is_unsigned ? (int32_t)0x80808080 : 0;
    int32_t *panel = job->panel;
    vi32 sums[WORD_BYTES] = {0};
    for (int64_t k = 0; k < job->depth; k += WORD_BYTES) {
        vi32 words[WORD_BYTES] = {0};
        for (int64_t i = 0; i < MIN(job->depth - k, WORD_BYTES); i++)
            words[i] = bytes_load(job->source + (k + i) * job->pitch, (size_t)job->columns) ^ flip;
        bytes_interleave(words);
        for (int64_t j = 0; j < vectors; j++, panel += VF32_LANES) {
            const vi32 pairs = (vi32)(even_signed(words[j]) + odd_signed(words[j]));
            sums[j] =
                (vi32)((vu32)sums[j] + (vu32)(((vi32)((vu32)pairs << 16) >> 16) + (pairs >> 16)));
            vi32_store(panel, words[j]);
        }
    }
    memcpy(job->column_sums, sums, (size_t)vectors * sizeof *sums);
}
