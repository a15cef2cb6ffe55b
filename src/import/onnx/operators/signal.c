/* Fourier transforms, windows and mel filters. */
#include "import/onnx/operators.h"
#include "ops/fourier.h"

#include <math.h>

static value *resized(const onnx_call *call, value *x, int axis, int64_t length) {
    if (length <= x->shape[axis]) return emit_slice_axis(call->build, x, axis, 0, length);
    return pad_axis(call, x, axis, 0, length - x->shape[axis], NULL);
}

static value *fourier(const onnx_call *call) {
    value *x = call->inputs[0];
    if (!expect_rank(call, x, "the signal", 2, MAX_RANK)) return NULL;
    const int last = x->rank - 2;
    const int axis = call->opset < 20 ? axis_attribute(call, 1, x->rank)
                                      : axis_within(call, integer_input(call, 2, -2), x->rank);
    const bool inverse = integer_attribute(call, "inverse", 0),
               one_sided = integer_attribute(call, "onesided", 0);
    const int64_t length =
        integer_input(call, 1, inverse && one_sided ? 2 * (x->shape[axis] - 1) : x->shape[axis]);
    if (!expect(call, axis <= last && length > 0,
                "expected an axis before the last, and a positive length"))
        return NULL;
    x = move_axis(call, x, axis, last);
    const bool mirrors = inverse && one_sided;
    x = resized(call, x, last, mirrors ? length / 2 + 1 : length);
    if (mirrors) x = emit_whole_spectrum(call->build, resized(call, x, last + 1, 2), last, length);
    x = emit(call->build, &fourier_operator, &(fourier_settings){inverse}, INPUTS(x));
    if (one_sided)
        x = inverse ? resized(call, x, last + 1, 1) : resized(call, x, last, length / 2 + 1);
    return move_axis(call, x, last, axis);
}

static value *short_time_fourier(const onnx_call *call) {
    value *x = call->inputs[0], *shaping = operand(call, 2);
    if (x->rank == 2) x = insert_axis(call, x, 2);
    if (!expect_rank(call, x, "the signal", 3, 3)) return NULL;
    const int64_t step = integer_input(call, 1, 0), size = x->shape[1];
    const int64_t length = integer_input(call, 3, shaping ? (int64_t)shaping->count : size);
    if (!expect(call, step > 0 && length > 0 && length <= size,
                "expected a positive step, and frames no longer than the signal"))
        return NULL;
    value *starts =
        multiply(call, counting(call, 0, (size - length) / step + 1), integer_constant(call, step));
    x = emit_gather(call->build, x, 1,
                    add(call, along_axis(call, starts, 0, 2), counting(call, 0, length)));
    x = emit(call->build, &fourier_operator, NULL,
             INPUTS(multiply(call, x, along_axis(call, shaping, 0, 2))));
    return integer_attribute(call, "onesided", 1) ? resized(call, x, 2, length / 2 + 1) : x;
}

enum { HANN, HAMMING, BLACKMAN };

static value *cosine_window(const onnx_call *call) {
    double terms[][3] = {
        [HANN] = {0.5, 0.5}, [HAMMING] = {25.0 / 46, 21.0 / 46}, [BLACKMAN] = {0.42, 0.5, 0.08}};
    if (call->opset >= 29) {
        terms[HAMMING][0] = float_attribute(call, "alpha", 0.54f);
        terms[HAMMING][1] = float_attribute(call, "beta", 0.46f);
    }
    const double *term = terms[call->op->variant];
    const int64_t size = integer_input(call, 0, 0);
    const double period = (double)size - !integer_attribute(call, "periodic", 1);
    void *data;
    value *result = new_constant(
        call->build, type_attribute(call, "output_datatype", LANNER_FLOAT32), 1, &size, &data);
    for (int64_t i = 0; data && i < size; i++) {
        const double angle = period > 0 ? 2 * M_PI * (double)i / period : M_PI;
        set_real(result->type, data, i, term[0] - term[1] * cos(angle) + term[2] * cos(2 * angle));
    }
    return result;
}

/* A triangle for each band, over corners that are evenly spaced in mels and rounded to bins. */
static value *mel_weights(const onnx_call *call) {
    const int64_t bands = integer_input(call, 0, 0), length = integer_input(call, 1, 0),
                  bins = length / 2 + 1;
    const double low = log1p(real_input(call, 3, 0) / 700),
                 high = log1p(real_input(call, 4, 0) / 700);
    const double rate = real_input(call, 2, 1);
    void *data;
    value *result =
        new_constant(call->build, type_attribute(call, "output_datatype", LANNER_FLOAT32),
                     SHAPE(bins, bands), &data);
    for (int64_t band = 0; data && result->count && band < bands; band++) {
        double corners[3];
        for (int i = 0; i < 3; i++)
            corners[i] =
                floor(((double)length + 1) * 700 *
                      expm1(low + (high - low) * (double)(band + i) / (double)(bands + 2)) / rate);
        for (int64_t bin = 0; bin < bins; bin++) {
            const double foot = corners[(double)bin < corners[1] ? 0 : 2];
            const double weight = (double)bin == corners[1] ? 1
                                  : foot == corners[1]      ? 0
                                                       : ((double)bin - foot) / (corners[1] - foot);
            set_real(result->type, data, bin * bands + band, fmax(weight, 0));
        }
    }
    return result;
}

const onnx_operator onnx_signal_operators[] = {
    OPERATOR("BlackmanWindow", cosine_window, 1, KNOWN(0), .variant = BLACKMAN),
    OPERATOR("DFT", fourier, 1, KNOWN_RANGE(1, 2)),
    OPERATOR("HammingWindow", cosine_window, 1, KNOWN(0), .variant = HAMMING),
    OPERATOR("HannWindow", cosine_window, 1, KNOWN(0), .variant = HANN),
    OPERATOR("MelWeightMatrix", mel_weights, 5, KNOWN_RANGE(0, 4)),
    OPERATOR("STFT", short_time_fourier, 2, WIDENS, .record.known_inputs = 1 << 1 | 1 << 3),
    END_OF_TABLE,
};
