/* ncnn's short-time Fourier transform and its inverse, as convolutions with windowed waves. */
#include "import/ncnn/layers.h"

#include "ops/layer.h"
#include "ops/reduce.h"

#include <math.h>

/* The waves take memory in proportion to its square. */
#define LONGEST_FRAME 16384

enum { KEY_FRAME, KEY_RESULT, KEY_HOP, KEY_WINDOW_LENGTH, KEY_WINDOW, KEY_CENTRED };
enum { KEY_BORDER = 6, KEY_NORMALIZED, KEY_ONE_SIDED };

static int64_t frame_size(const layer_call *call) {
    return key_between(call, KEY_FRAME, 0, 1, LONGEST_FRAME);
}

static int64_t hop_size(const layer_call *call) {
    return key_between(call, KEY_HOP, frame_size(call) / 4, 1, MAX_WINDOW);
}

static int64_t margin(const layer_call *call) {
    return key_int(call, KEY_CENTRED, 1) ? frame_size(call) / 2 : 0;
}

/* Flat, Hann or Hamming, in the middle of the frame. NULL after any failure. */
static const double *make_window(const layer_call *call) {
    static const double dips[] = {0, 0.5, 0.46};
    const int64_t size = frame_size(call);
    const int64_t length = key_between(call, KEY_WINDOW_LENGTH, size, 1, size);
    const double dip = dips[key_between(call, KEY_WINDOW, 0, 0, COUNT_OF(dips) - 1)];
    double *heights = BUILD_NEW(call->build, double, (size_t)size);
    for (int64_t i = 0; heights && i < length; i++)
        heights[(size - length) / 2 + i] =
            1 - dip - dip * cos(2 * M_PI * (double)i / (double)length);
    return heights;
}

/* What the transform divides by. */
static double normalizer(const layer_call *call, const double *heights) {
    const int64_t kind = key_between(call, KEY_NORMALIZED, 0, 0, 2);
    double energy = 0;
    for (int64_t i = 0; i < frame_size(call); i++)
        energy += kind == 1 ? 1 : heights[i] * heights[i];
    return kind ? sqrt(energy) : 1;
}

/* [2 * frequencies, phases, frame]: for each frequency its cosine, then minus its sine. Each phase,
 * from `first_phase` on, lies a quarter turn further back. */
static value *make_waves(const layer_call *call, int64_t frequencies, int64_t first_phase,
                         int64_t phases, bool is_inverse) {
    const int64_t size = frame_size(call), turn = 4 * size;
    const double *heights = make_window(call);
    double *cosines = BUILD_NEW(call->build, double, (size_t)turn);
    float *samples;
    value *waves = new_constant(call->build, LANNER_FLOAT32, SHAPE(2 * frequencies, phases, size),
                                (void **)&samples);
    if (!samples) return waves;
    const double divisor = normalizer(call, heights);
    const double gain = is_inverse ? divisor / (double)size : 1 / divisor;
    for (int64_t i = 0; i < turn; i++) cosines[i] = gain * cos(2 * M_PI * (double)i / (double)turn);
    for (int64_t row = 0; row < 2 * frequencies; row++)
        for (int64_t phase = first_phase; phase < first_phase + phases; phase++)
            for (int64_t i = 0; i < size; i++)
                *samples++ =
                    (float)(heights[i] *
                            cosines[(row / 2 * 4 * i + (row % 2 + 4 - phase) * size) % turn]);
    return waves;
}

static value *plan_signal(layer_call *call) {
    if (!expect_blob_rank(call, call->inputs[0], 1, 1)) return failed_value();
    const pad_settings margins = {{0, 0, margin(call)}, {0, 0, margin(call)}};
    return pad_blob(call->build, widen_outside(call->build, call->inputs[0], 3), &margins,
                    key_between(call, KEY_BORDER, PADDED_WITH_MIRROR, 0, PADDED_WITH_MIRROR), 0);
}

static value *plan_spectrum(layer_call *call) {
    enum { COMPLEX, MAGNITUDE, POWER };
    builder *build = call->build;
    value *y = call->inputs[0];
    y = emit_reshape(build, y, SHAPE(1, y->shape[1] / 2, 2, y->shape[2]));
    const int64_t result = key_between(call, KEY_RESULT, COMPLEX, COMPLEX, POWER);
    if (result == COMPLEX) return emit_transpose(build, y, (int[MAX_RANK]){0, 1, 3, 2});
    value *power =
        emit_reduce(build, REDUCE_SUM, emit_binary(build, BINARY_MULTIPLY, y, y), 1 << 2, false);
    return result == POWER ? power : emit_unary(build, UNARY_SQRT, power);
}

static value *load_spectrogram(layer_call *call) {
    const int64_t size = frame_size(call);
    value *waves =
        make_waves(call, key_int(call, KEY_ONE_SIDED, 1) ? size / 2 + 1 : size, 0, 1, false);
    const convolution_settings settings = {.window.stride = {hop_size(call)}, .groups = 1};
    value *signal = defer(call, plan_signal, call->inputs, 1);
    value *y = emit(call->build, &convolution_operator, &settings, INPUTS(signal, waves));
    return defer(call, plan_spectrum, INPUTS(y));
}

/* From [frequencies, frames, 2] to [2 * frame size, frames]. A one-sided spectrum gains the
 * conjugates of its frequencies. */
static value *plan_both_sides(layer_call *call) {
    builder *build = call->build;
    value *x = call->inputs[0];
    if (!expect_blob_rank(call, x, 3, 3)) return failed_value();
    const int64_t size = frame_size(call), frames = x->shape[2];
    if (x->shape[1] != size && expect_blob_size(call, "frequencies", size / 2 + 1, x->shape[1]))
        x = emit_whole_spectrum(build, x, 1, size);
    x = emit_transpose(build, x, (int[MAX_RANK]){0, 1, 3, 2});
    return emit_reshape(build, x, SHAPE(1, 2 * size, frames));
}

/* Divides each sample by the squares of the windows that overlap there. */
static value *plan_samples(layer_call *call) {
    builder *build = call->build;
    value *y = call->inputs[0];
    const int64_t size = frame_size(call), hop = hop_size(call), length = y->shape[2];
    const double *heights = make_window(call);
    float *sums;
    value *overlap = new_constant(build, LANNER_FLOAT32, SHAPE(length), (void **)&sums);
    for (int64_t i = 0; sums && i < length; i++) {
        double sum = 0;
        const int64_t last = MIN(i, length - size) / hop * hop;
        for (int64_t start = last; start >= 0 && i - start < size; start -= hop)
            sum += heights[i - start] * heights[i - start];
        sums[i] = (float)sum > 0 ? (float)sum : 1;
    }
    y = emit_binary(build, BINARY_DIVIDE, y, overlap);
    y = emit_slice_axis(build, y, 2, margin(call), length - 2 * margin(call));
    return y->shape[1] == 1 ? flatten_blob(build, y)
                            : emit_transpose(build, y, (int[MAX_RANK]){0, 2, 1});
}

static value *load_inverse_spectrogram(layer_call *call) {
    enum { COMPLEX, REAL, IMAGINARY };
    const int64_t result = key_between(call, KEY_RESULT, COMPLEX, COMPLEX, IMAGINARY);
    value *waves =
        make_waves(call, frame_size(call), result == IMAGINARY, 1 + (result == COMPLEX), true);
    const convolution_settings settings = {.window.stride = {hop_size(call)}, .groups = 1};
    value *spectrum = defer(call, plan_both_sides, call->inputs, 1);
    value *y = emit(call->build, &deconvolution_operator, &settings, INPUTS(spectrum, waves));
    return defer(call, plan_samples, INPUTS(y));
}

const layer_type ncnn_spectrum_layers[] = {
    {"InverseSpectrogram", 1, .load = load_inverse_spectrogram, .flattens = true},
    {"Spectrogram", 1, .load = load_spectrogram},
    {0},
};
