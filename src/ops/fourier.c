/* A radix-2 transform in float64. Other lengths become a convolution of such a length with a chirp
 * (Bluestein's method), so every length takes N log N. */
#include "ops/fourier.h"

#include "ops/checks.h"
#include "ops/elements.h"

#include <math.h>
#include <string.h>

typedef struct {
    double real, imaginary;
} pair;

static pair product(pair a, pair b) {
    return (pair){a.real * b.real - a.imaginary * b.imaginary,
                  a.real * b.imaginary + a.imaginary * b.real};
}

static pair conjugate(pair a) { return (pair){a.real, -a.imaginary}; }

/* exp(-2 pi i * part / whole) */
static pair turn(int64_t part, int64_t whole) {
    const double angle = -2 * M_PI * (double)part / (double)whole;
    return (pair){cos(angle), sin(angle)};
}

static int64_t signal_length(const node *self) {
    return self->inputs[0]->shape[self->inputs[0]->rank - 2];
}

static int64_t working_length(int64_t length) {
    if (!(length & (length - 1))) return length;
    int64_t power = 1;
    while (power < 2 * length - 1) power *= 2;
    return power;
}

/* Leaves the result in bit-reversed order. */
static void transform_scrambled(pair *x, const pair *turns, int64_t size) {
    for (int64_t half = size / 2, step = 1; half; half /= 2, step *= 2)
        for (pair *block = x; block < x + size; block += 2 * half)
            for (int64_t i = 0; i < half; i++) {
                const pair a = block[i], b = block[i + half];
                block[i] = (pair){a.real + b.real, a.imaginary + b.imaginary};
                block[i + half] =
                    product((pair){a.real - b.real, a.imaginary - b.imaginary}, turns[i * step]);
            }
}

static void transform(pair *x, const pair *turns, int64_t size) {
    transform_scrambled(x, turns, size);
    for (int64_t i = 1, reversed = 0; i < size; i++) {
        for (int64_t bit = size / 2; !((reversed ^= bit) & bit);) bit /= 2;
        if (i >= reversed) continue;
        const pair kept = x[i];
        x[i] = x[reversed], x[reversed] = kept;
    }
}

typedef struct {
    int64_t length, size;
    pair *x, *turns, *chirp, *spectrum; /* the last is that of the conjugate chirp, over `size` */
} workspace;

static workspace prepare(const operands *call) {
    const int64_t length = signal_length(call->node), size = working_length(length);
    pair *x = call->scratch;
    const workspace work = {length, size, x, x + size, x + 2 * size, x + 3 * size};
    for (int64_t i = 0; i < size / 2; i++) work.turns[i] = turn(i, size);
    if (size == length) return work;
    memset(work.spectrum, 0, (size_t)size * sizeof(pair));
    for (int64_t i = 0, square = 0; i < length; square = (square + 2 * i++ + 1) % (2 * length)) {
        work.chirp[i] = turn(square, 2 * length);
        work.spectrum[i] = work.spectrum[(size - i) % size] =
            product(conjugate(work.chirp[i]), (pair){1 / (double)size, 0});
    }
    transform(work.spectrum, work.turns, size);
    return work;
}

static void transform_any(const workspace *work) {
    pair *x = work->x;
    if (work->size == work->length) {
        transform(x, work->turns, work->size);
        return;
    }
    for (int64_t i = 0; i < work->size; i++)
        x[i] = i < work->length ? product(x[i], work->chirp[i]) : (pair){0, 0};
    transform(x, work->turns, work->size);
    for (int64_t i = 0; i < work->size; i++) x[i] = conjugate(product(x[i], work->spectrum[i]));
    transform(x, work->turns, work->size);
    for (int64_t i = 0; i < work->length; i++) x[i] = product(conjugate(x[i]), work->chirp[i]);
}

static lanner_status fourier_shape(node *self, lanner_error *error) {
    const value *input = self->inputs[0];
    TRY(expect_floats(self, error));
    if (input->rank < 2 || input->shape[input->rank - 1] < 1 || input->shape[input->rank - 1] > 2)
        return node_error(error, LANNER_INVALID_SHAPE, self,
                          "expected a last axis of 1 or 2 after the signal's, found shape %s",
                          format_shape(input->rank, input->shape).text);
    keep_shape(self);
    self->outputs[0]->shape[input->rank - 1] = 2;
    return LANNER_OK;
}

static size_t fourier_scratch(const node *self) {
    return self->inputs[0]->count ? 4 * (size_t)working_length(signal_length(self)) * sizeof(pair)
                                  : 0;
}

/* The inverse is the conjugate of the transform of the conjugate. */
static lanner_status fourier_reference(const operands *call, lanner_error *error) {
    (void)error;
    const value *input = call->node->inputs[0];
    const lanner_type type = input->type;
    const int64_t parts = input->shape[input->rank - 1];
    const workspace work = prepare(call);
    const bool inverse = ((const fourier_settings *)call->node->settings)->inverse;
    const double sign = inverse ? -1 : 1, scale = inverse ? 1 / (double)work.length : 1;
    for (int64_t first = 0; first < (int64_t)input->count / parts; first += work.length) {
        for (int64_t i = 0, at = first * parts; i < work.length; i++, at += parts)
            work.x[i] = (pair){real_at(type, call->inputs[0], at),
                               parts == 2 ? sign * real_at(type, call->inputs[0], at + 1) : 0};
        transform_any(&work);
        for (int64_t i = 0, at = first * 2; i < work.length; i++, at += 2) {
            set_real(type, call->outputs[0], at, scale * work.x[i].real);
            set_real(type, call->outputs[0], at + 1, sign * scale * work.x[i].imaginary);
        }
    }
    return LANNER_OK;
}

const operator_record fourier_operator = {.name = "DFT",
                                          .settings_size = sizeof(fourier_settings),
                                          .required_inputs = 1,
                                          .shape = fourier_shape,
                                          .reference = fourier_reference,
                                          .scratch_bytes = fourier_scratch};
