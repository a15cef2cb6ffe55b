/* Lowers elementwise nodes and copies to the formula shader. */
#include "vulkan/lowering.h"

/* Trigonometry is missing because Vulkan allows it errors of 2^-11. */
int unary_code(unary_function function) {
    static const uint8_t codes[] = {[UNARY_IDENTITY] = CODE_IDENTITY,
                                    [UNARY_CLIP] = CODE_CLIP,
                                    [UNARY_LEAKY_RELU] = CODE_LEAKY_RELU,
                                    [UNARY_HARD_SIGMOID] = CODE_HARD_SIGMOID,
                                    [UNARY_HARD_SWISH] = CODE_HARD_SWISH,
                                    [UNARY_SIGMOID] = CODE_SIGMOID,
                                    [UNARY_SWISH] = CODE_SWISH,
                                    [UNARY_TANH] = CODE_TANH,
                                    [UNARY_MISH] = CODE_MISH,
                                    [UNARY_GELU] = CODE_GELU,
                                    [UNARY_GELU_TANH] = CODE_GELU_TANH,
                                    [UNARY_ELU] = CODE_ELU,
                                    [UNARY_SOFTPLUS] = CODE_SOFTPLUS,
                                    [UNARY_ERF] = CODE_ERF,
                                    [UNARY_EXP] = CODE_EXP,
                                    [UNARY_LOG] = CODE_LOG,
                                    [UNARY_SQRT] = CODE_SQRT,
                                    [UNARY_RECIPROCAL] = CODE_RECIPROCAL,
                                    [UNARY_NEGATE] = CODE_NEGATE,
                                    [UNARY_ABS] = CODE_ABS,
                                    [UNARY_FLOOR] = CODE_FLOOR,
                                    [UNARY_CEIL] = CODE_CEIL,
                                    [UNARY_ROUND] = CODE_ROUND,
                                    [UNARY_SIGN] = CODE_SIGN,
                                    [UNARY_SOFTSIGN] = CODE_SOFTSIGN,
                                    [UNARY_THRESHOLD] = CODE_THRESHOLD,
                                    [UNARY_AFFINE] = CODE_AFFINE,
                                    [UNARY_SCALED_TANH] = CODE_SCALED_TANH,
                                    [UNARY_EXPM1] = CODE_EXPM1};
    return function < COUNT_OF(codes) ? codes[function] : 0;
}

int binary_code(binary_function function) {
    static const uint8_t codes[] = {
        [BINARY_ADD] = CODE_ADD,           [BINARY_SUBTRACT] = CODE_SUBTRACT,
        [BINARY_MULTIPLY] = CODE_MULTIPLY, [BINARY_DIVIDE] = CODE_DIVIDE,
        [BINARY_MAX] = CODE_MAX,           [BINARY_MIN] = CODE_MIN,
        [BINARY_PRELU] = CODE_PRELU,       [BINARY_POWER] = CODE_POWER};
    return function < COUNT_OF(codes) ? codes[function] : 0;
}

int integers_code(lanner_type type) {
    switch (type) {
    case LANNER_BOOL:
    case LANNER_UINT8: return INTEGERS_UINT8;
    case LANNER_INT8: return INTEGERS_INT8;
    case LANNER_INT32: return INTEGERS_INT32;
    case LANNER_INT64: return INTEGERS_INT64;
    default: return INTEGERS_NONE;
    }
}

_Static_assert(MAX_FORMULA_INPUTS < MAX_SLOTS && 6 + 3 * MAX_FORMULA_LENGTH <= MAX_SHADER_CONSTANTS,
               "formula.comp must have room for any formula");

static bool try_formula(lowering *plan, view output, const view *inputs, int count,
                        const formula_settings *formula) {
    strided_job job =
        new_strided_job(SHADER_FORMULA, formula->length ? "formula" : "copy", PLAIN_THREADS);
    job.views[job.count++] = output;
    for (int i = 0; i < count; i++)
        job.views[job.count++] = stretched(inputs[i], output.rank, output.shape);
    add_constant(&job.call, integers_code(inputs[0].type));
    add_constant(&job.call, (int64_t)formula->length);
    for (size_t i = 0; i < formula->length; i++) {
        const instruction *next = &formula->instructions[i];
        const int code = next->is_binary ? binary_code(next->binary) | next->b << 16
                                         : unary_code(next->unary.function);
        add_constant(&job.call, code | next->a << 8);
        add_float_constant(&job.call, next->is_binary ? 0 : next->unary.alpha);
        add_float_constant(&job.call, next->is_binary ? 0 : next->unary.beta);
    }
    return add_strided(plan, job);
}

void add_copy(lowering *plan, view output, view input) {
    try_formula(plan, output, &input, 1, &(formula_settings){0});
}

/* Any copy has few enough axes, and dense operands have only one. */
void add_formula(lowering *plan, view output, const view *inputs, int count,
                 const formula_settings *formula) {
    if (try_formula(plan, output, inputs, count, formula)) return;
    view spread[MAX_FORMULA_INPUTS];
    for (int i = 0; i < count; i++)
        spread[i] = made_dense(plan, stretched(inputs[i], output.rank, output.shape));
    const view result =
        is_dense(&output) ? output : new_view(plan, output.type, output.rank, output.shape, false);
    try_formula(plan, result, spread, count, formula);
    if (result.home != output.home) add_copy(plan, output, result);
}

void add_binary(lowering *plan, binary_function function, view output, view a, view b) {
    add_formula(plan, output, (view[]){a, b}, 2, &(formula_settings){1, {{true, 0, 1, function}}});
}

void lower_elementwise(lowering *plan) {
    const node *self = plan->node;
    formula_settings formula = {0};
    if (self->op == &formula_operator) formula = *(const formula_settings *)self->settings;
    if (self->op == &unary_operator)
        formula = (formula_settings){1, {{.unary = *(const unary_settings *)self->settings}}};
    if (self->op == &binary_operator)
        formula = (formula_settings){
            1, {{true, 0, 1, ((const binary_settings *)self->settings)->function}}};

    view inputs[MAX_FORMULA_INPUTS];
    bool channels_last = false;
    for (size_t i = 0; i < self->input_count; i++) {
        inputs[i] = input_view(plan, i);
        channels_last |=
            same_shape(self->inputs[i], self->outputs[0]) && is_channels_last(&inputs[i]);
    }
    /* Halves would round large integers, such as ids and counts, before anything has used them. */
    const value *output = self->outputs[0];
    const view result =
        self->op == &cast_operator
            ? set_result(plan, new_view(plan, LANNER_FLOAT32, output->rank, output->shape, false))
            : result_view(plan, channels_last);
    add_formula(plan, result, inputs, (int)self->input_count, &formula);
}
