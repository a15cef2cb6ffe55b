/* Draws numbers by hashing a counter (SplitMix64), so that concurrent runs need no lock. */
#include "ops/random.h"

#include "base/half.h"
#include "base/machine.h"
#include "ops/elements.h"

#include <math.h>
#include <stdatomic.h>

typedef struct {
    random_settings settings;
    _Atomic uint64_t *counter;
    lanner_tensor output;
} draw_settings;

static lanner_status draw_shape(node *self, lanner_error *error) {
    const lanner_tensor *output = &((const draw_settings *)self->settings)->output;
    if (!type_is_float(output->type))
        return node_error(error, LANNER_INVALID_MODEL, self, "expected a float type, found %s",
                          lanner_type_name(output->type));
    set_shape(self->outputs[0], output->type, output->rank, output->shape);
    return LANNER_OK;
}

static lanner_status draw_reference(const operands *call, lanner_error *error) {
    (void)error;
    const draw_settings *draw = call->node->settings;
    const value *output = call->node->outputs[0];
    const uint64_t first = atomic_fetch_add(draw->counter, output->count);
    for (size_t i = 0; i < output->count; i += 2) {
        const uint64_t bits = scramble_bits(first + i);
        float pair[2] = {(float)(bits >> 40) * 0x1p-24f, (float)(bits & 0xffffff) * 0x1p-24f};
        if (draw->settings.normal) { /* Box and Muller's transform */
            const float radius = sqrtf(-2 * logf(1 - pair[0])), angle = 2 * (float)M_PI * pair[1];
            pair[0] = radius * cosf(angle), pair[1] = radius * sinf(angle);
        }
        for (size_t j = i; j < MIN(i + 2, output->count); j++)
            set_real(output->type, call->outputs[0], (int64_t)j,
                     pair[j - i] * draw->settings.scale + draw->settings.shift);
    }
    return LANNER_OK;
}

static const operator_record draw_operator = {.name = "Random",
                                              .settings_size = sizeof(draw_settings),
                                              .shape = draw_shape,
                                              .reference = draw_reference,
                                              .never_folds = true};

static void expand_random(builder *build, const node *self, value **outputs) {
    draw_settings draw = *(const draw_settings *)self->settings;
    draw.output = value_as_tensor(self->inputs[0], NULL);
    if (draw.settings.type) draw.output.type = draw.settings.type;
    outputs[0] = emit(build, &draw_operator, &draw, NULL, 0);
}

static const operator_record random_like_operator = {.name = "RandomLike",
                                                     .settings_size = sizeof(draw_settings),
                                                     .required_inputs = 1,
                                                     .expand = expand_random};

value *emit_random(builder *build, const random_settings *settings, value *like) {
    _Atomic uint64_t *counter = build_array(build, 1, sizeof *counter);
    const uint64_t seed =
        settings->seeded ? float_bits(settings->seed)
                         : (uint64_t)(clock_seconds() * 1e9) ^ scramble_bits((uintptr_t)counter);
    if (counter) atomic_init(counter, scramble_bits(seed));
    return emit(build, &random_like_operator, &(draw_settings){*settings, counter}, INPUTS(like));
}
