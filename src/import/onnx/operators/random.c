/* Operators that draw random numbers. All are DIRECT, so that each has one stream for all plans. */
#include "ops/random.h"
#include "import/onnx/operators.h"
#include "ops/cumulate.h"

static value *draw(const onnx_call *call, random_settings settings, value *like) {
    settings.seeded = has_attribute(call, "seed");
    settings.seed = float_attribute(call, "seed", 0);
    return emit_random(call->build, &settings, like);
}

static value *uniform_like(const onnx_call *call, value *like) {
    return draw(call, (random_settings){LANNER_FLOAT32, .scale = 1}, like);
}

static value *random_numbers(const onnx_call *call) {
    const bool normal = call->op->variant;
    const float low = float_attribute(call, "low", 0);
    const random_settings settings = {
        has_attribute(call, "dtype") ? type_attribute(call, "dtype", LANNER_FLOAT32)
                                     : LANNER_NO_TYPE,
        normal, normal ? float_attribute(call, "scale", 1) : float_attribute(call, "high", 1) - low,
        normal ? float_attribute(call, "mean", 0) : low};
    if (operand(call, 0)) return draw(call, settings, call->inputs[0]);
    const shape_settings target = shape_from(call, list_attribute(call, "shape"));
    return draw(call, settings, filled(call, LANNER_FLOAT32, 0, target.rank, target.shape));
}

/* The rest of the work needs shapes: a composite whose first input is the uniform noise. */
static value *with_noise(const onnx_call *call, const onnx_operator *rest, value *like) {
    return continue_as(
        call, rest,
        INPUTS(uniform_like(call, like), call->inputs[0], operand(call, 1), operand(call, 2)));
}

static value *compare_with_noise(const onnx_call *call) {
    value *chance = call->inputs[1];
    return cast(call,
                binary(call, BINARY_LESS, call->inputs[0], cast(call, chance, LANNER_FLOAT32)),
                type_attribute(call, "dtype", chance->type));
}

static value *bernoulli(const onnx_call *call) {
    static const onnx_operator rest = OPERATOR("Bernoulli", compare_with_noise, 2);
    return with_noise(call, &rest, call->inputs[0]);
}

static value *drop_with_noise(const onnx_call *call) {
    value *x = call->inputs[1];
    const double ratio = integer_input(call, 3, 0) ? real_input(call, 2, 0.5) : 0;
    if (!expect(call, ratio >= 0 && ratio < 1, "expected a ratio from 0 up to 1, found %g", ratio))
        return NULL;
    value *kept = ratio ? binary(call, BINARY_LESS_OR_EQUAL, number(call, call->inputs[0], ratio),
                                 call->inputs[0])
                        : filled(call, LANNER_BOOL, 1, x->rank, x->shape);
    give(call, 1, call->opset < 10 ? cast(call, kept, x->type) : kept);
    return ratio ? emit_where(call->build, kept, scale_by(call, x, 1 / (1 - ratio)),
                              number(call, x, 0))
                 : x;
}

static value *dropout(const onnx_call *call) {
    static const onnx_operator rest = OPERATOR("Dropout", drop_with_noise, 2, KNOWN_RANGE(2, 3));
    if (!operand(call, 2) && call->output_count == 1) return call->inputs[0];
    return with_noise(call, &rest, call->inputs[0]);
}

static value *sample_shape(const onnx_call *call) {
    const value *x = call->inputs[0];
    return filled(call, LANNER_FLOAT32, 0,
                  SHAPE(x->shape[0], integer_attribute(call, "sample_size", 1), 1));
}

/* A sample's class is the number of running totals of the odds that its noise has passed. */
static value *pick_with_noise(const onnx_call *call) {
    builder *build = call->build;
    if (!expect_rank(call, call->inputs[1], "the input", 2, 2)) return NULL;
    value *odds = emit(build, &softmax_operator, &(softmax_settings){1},
                       INPUTS(cast(call, call->inputs[1], LANNER_FLOAT64)));
    value *totals = emit(build, &cumulate_operator, &(cumulate_settings){.axis = 1}, INPUTS(odds));
    value *passed = binary(call, BINARY_LESS_OR_EQUAL, insert_axis(call, totals, 1),
                           cast(call, call->inputs[0], LANNER_FLOAT64));
    return emit_reduce(build, REDUCE_SUM,
                       cast(call, passed, type_attribute(call, "dtype", LANNER_INT32)), 1 << 2,
                       false);
}

static value *multinomial(const onnx_call *call) {
    static const onnx_operator shape = OPERATOR("Multinomial", sample_shape, 1);
    static const onnx_operator rest = OPERATOR("Multinomial", pick_with_noise, 2);
    return with_noise(call, &rest, emit_stage(call, &shape, call->inputs, 1));
}

const onnx_operator onnx_random_operators[] = {
    OPERATOR("Bernoulli", bernoulli, 1, DIRECT),
    OPERATOR("Dropout", dropout, 1, DIRECT),
    OPERATOR("Multinomial", multinomial, 1, DIRECT),
    OPERATOR("RandomNormal", random_numbers, 0, DIRECT, .variant = true),
    OPERATOR("RandomNormalLike", random_numbers, 1, DIRECT, .variant = true),
    OPERATOR("RandomUniform", random_numbers, 0, DIRECT),
    OPERATOR("RandomUniformLike", random_numbers, 1, DIRECT),
    END_OF_TABLE,
};
