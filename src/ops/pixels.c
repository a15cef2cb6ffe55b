/* Moves channels last and back, and blends pixels. */
#include "ops/pixels.h"

#include "base/simd/simd.h"
#include "ops/elements.h"
#include "ops/elementwise.h"
#include "ops/movement.h"

value *emit_on_pixels(builder *build, const operator_record *kernel, const node *self) {
    value *x = self->inputs[0];
    int order[MAX_RANK] = {0};
    for (int axis = 1; axis < x->rank; axis++) order[axis] = axis + 1 < x->rank ? axis + 1 : 1;
    value *wide = x->type == LANNER_FLOAT64 ? x : emit_cast(build, x, LANNER_FLOAT32);
    value *y = emit(build, kernel, self->settings,
                    INPUTS(emit_transpose(build, wide, order), self->inputs[1], input_at(self, 2)));
    for (int axis = 1; axis < y->rank; axis++) order[axis] = axis > 1 ? axis - 1 : y->rank - 1;
    return emit_cast(build, emit_transpose(build, y, order), x->type);
}

/* Returns how many channels it has done. */
static int64_t add_vectors(float *sums, const float *image, const tap_list *taps,
                           int64_t channels) {
    enum { VECTORS = 4, BLOCK = VECTORS * VF32_LANES };
    int64_t done = 0;
    for (; channels - done >= BLOCK; done += BLOCK) {
        vf32 block[VECTORS];
        UNROLL
        for (int64_t i = 0; i < VECTORS; i++) block[i] = vf32_load(sums + done + i * VF32_LANES);
        for (int tap = 0; tap < taps->count; tap++) {
            const float *pixel = image + taps->pixels[tap] * channels + done;
            const vf32 weight = vf32_splat((float)taps->weights[tap]);
            UNROLL
            for (int64_t i = 0; i < VECTORS; i++)
                block[i] += weight * vf32_load(pixel + i * VF32_LANES);
        }
        UNROLL
        for (int64_t i = 0; i < VECTORS; i++) vf32_store(sums + done + i * VF32_LANES, block[i]);
    }
    return done;
}

void add_taps(const operands *call, const tap_list *taps, int64_t target) {
    const value *x = call->node->inputs[0];
    const int64_t channels = x->shape[x->rank - 1], first = target * channels;
    int64_t channel = x->type == LANNER_FLOAT32 ? add_vectors((float *)call->outputs[0] + first,
                                                              call->inputs[0], taps, channels)
                                                : 0;
    for (; channel < channels; channel++) {
        double sum = real_at(x->type, call->outputs[0], first + channel);
        for (int tap = 0; tap < taps->count; tap++)
            sum += taps->weights[tap] *
                   real_at(x->type, call->inputs[0], taps->pixels[tap] * channels + channel);
        set_real(x->type, call->outputs[0], first + channel, sum);
    }
}
