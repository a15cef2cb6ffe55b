/* The records of the elementwise operators. */
#include "ops/elementwise.h"

#include "base/half.h"
#include "ops/checks.h"
#include "ops/elements.h"
#include "ops/functions.h"
#include "ops/movement.h"
#include "ops/walk.h"

#include <inttypes.h>
#include <string.h>

_Static_assert(MAX_FORMULA_INPUTS < MAX_WALKED_ARRAYS, "a formula's arrays are walked together");

static lanner_status broadcast_inputs(node *self, lanner_type type, lanner_error *error) {
    value *output = self->outputs[0];
    set_shape(output, type, 0, NULL);
    for (size_t i = 0; i < self->input_count; i++) {
        const value *input = self->inputs[i], before = *output;
        if (!broadcast_shapes(&output->rank, output->shape, input->rank, input->shape))
            return node_error(error, LANNER_INVALID_SHAPE, self,
                              "expected shapes that broadcast, found %s and %s",
                              format_shape(before.rank, before.shape).text,
                              format_shape(input->rank, input->shape).text);
    }
    return LANNER_OK;
}

/* A lower rank would line an input's first axis up with a later one of the output. */
static bool ranks_match(const node *self) {
    for (size_t i = 0; i < self->input_count; i++)
        if (!is_constant(self->inputs[i]) && self->inputs[i]->rank != self->outputs[0]->rank)
            return false;
    return true;
}

static lanner_status expect_integers(const node *self, lanner_error *error) {
    const lanner_type type = self->inputs[0]->type;
    if (!type_is_float(type)) return LANNER_OK;
    return node_error(error, LANNER_INVALID_MODEL, self, "expected integers or booleans, found %s",
                      lanner_type_name(type));
}

static lanner_status unary_shape(node *self, lanner_error *error) {
    const unary_settings *settings = self->settings;
    if (settings->function == UNARY_NOT) TRY(expect_integers(self, error));
    else if (settings->function != UNARY_IDENTITY) TRY(expect_numbers(self, error));
    keep_shape(self);
    return LANNER_OK;
}

static lanner_status unary_reference(const operands *call, lanner_error *error) {
    (void)error;
    const unary_settings *settings = call->node->settings;
    const lanner_type type = call->node->inputs[0]->type;
    const size_t count = call->node->outputs[0]->count;
    const void *x = call->inputs[0];
    void *y = call->outputs[0];
    if (type_is_float(type))
        for (int64_t i = 0; i < (int64_t)count; i++)
            set_real(type, y, i, apply_unary(settings, real_at(type, x, i)));
    else
        for (size_t i = 0; i < count; i++)
            write_integer(type, y, i,
                          apply_integer_unary(settings, type, read_integer(type, x, i)));
    return LANNER_OK;
}

const operator_record unary_operator = {.name = "Unary",
                                        .settings_size = sizeof(unary_settings),
                                        .required_inputs = 1,
                                        .shape = unary_shape,
                                        .reference = unary_reference,
                                        .keeps_items_apart = ranks_match};

static lanner_status binary_shape(node *self, lanner_error *error) {
    const binary_function function = ((const binary_settings *)self->settings)->function;
    const lanner_type type = self->inputs[0]->type;
    if (function != BINARY_POWER)
        TRY(expect_type(self, self->inputs[1], "the second input", type, error));
    if (function == BINARY_ATAN2) TRY(expect_floats(self, error));
    if (function >= BINARY_AND && function <= BINARY_SHIFT_RIGHT) TRY(expect_integers(self, error));
    return broadcast_inputs(self, function >= BINARY_EQUAL ? LANNER_BOOL : type, error);
}

/* The arithmetic that folds large constants. False if the function is another. */
static bool combine_floats(binary_function function, const operands *call, const walker *walk) {
    const float *a = (const float *)call->inputs[0] + walk->offset[0];
    const float *b = (const float *)call->inputs[1] + walk->offset[1];
    const int64_t length = walk->length, a_step = walk->step[0], b_step = walk->step[1];
    if (function > BINARY_DIVIDE) return false;
    float *y = (float *)call->outputs[0] + walk->offset[2];
    for (int64_t i = 0; i < length; i++) {
        const float left = a[i * a_step], right = b[i * b_step];
        if (function == BINARY_ADD) y[i] = left + right;
        else if (function == BINARY_SUBTRACT) y[i] = left - right;
        else y[i] = function == BINARY_MULTIPLY ? left * right : left / right;
    }
    return true;
}

static void combine_run(const operands *call, const walker *walk) {
    const node *self = call->node;
    const binary_function function = ((const binary_settings *)self->settings)->function;
    const lanner_type type = self->inputs[0]->type, b_type = self->inputs[1]->type;
    const lanner_type result = self->outputs[0]->type;
    if (type == LANNER_FLOAT32 && b_type == type && combine_floats(function, call, walk)) return;
    const bool real = type_is_float(type) || type_is_float(b_type);
    for (int64_t i = 0; i < walk->length; i++) {
        const int64_t a = walk->offset[0] + i * walk->step[0];
        const int64_t b = walk->offset[1] + i * walk->step[1], y = walk->offset[2] + i;
        if (real)
            set_real(result, call->outputs[0], y,
                     apply_binary(function, real_at(type, call->inputs[0], a),
                                  real_at(b_type, call->inputs[1], b)));
        else
            write_integer(result, call->outputs[0], (size_t)y,
                          apply_integer_binary(function, type,
                                               read_integer(type, call->inputs[0], (size_t)a),
                                               read_integer(b_type, call->inputs[1], (size_t)b)));
    }
}

static lanner_status binary_reference(const operands *call, lanner_error *error) {
    (void)error;
    walker walk;
    for (bool more = first_broadcast_run(&walk, call->node); more; more = next_run(&walk))
        combine_run(call, &walk);
    return LANNER_OK;
}

const operator_record binary_operator = {.name = "Binary",
                                         .settings_size = sizeof(binary_settings),
                                         .required_inputs = 2,
                                         .shape = binary_shape,
                                         .reference = binary_reference,
                                         .keeps_items_apart = ranks_match};

static lanner_status cast_shape(node *self, lanner_error *error) {
    const lanner_type type = ((const cast_settings *)self->settings)->type;
    if (!lanner_type_size(type))
        return node_error(error, LANNER_UNSUPPORTED, self, "element type %d is not supported",
                          (int)type);
    keep_shape(self);
    self->outputs[0]->type = type;
    return LANNER_OK;
}

static lanner_status cast_reference(const operands *call, lanner_error *error) {
    (void)error;
    const lanner_type from = call->node->inputs[0]->type, to = call->node->outputs[0]->type;
    const size_t count = call->node->outputs[0]->count;
    const void *x = call->inputs[0];
    void *y = call->outputs[0];
    if (from == LANNER_FLOAT16 && to == LANNER_FLOAT32)
        for (size_t i = 0; i < count; i++)
            ((float *)y)[i] = half_to_float(((const uint16_t *)x)[i]);
    else if (type_is_float(from) || type_is_float(to))
        for (int64_t i = 0; i < (int64_t)count; i++) set_real(to, y, i, real_at(from, x, i));
    else
        for (size_t i = 0; i < count; i++) write_integer(to, y, i, read_integer(from, x, i));
    return LANNER_OK;
}

const operator_record cast_operator = {.name = "Cast",
                                       .settings_size = sizeof(cast_settings),
                                       .required_inputs = 1,
                                       .shape = cast_shape,
                                       .reference = cast_reference,
                                       .keeps_items_apart = ranks_match};

static lanner_status where_shape(node *self, lanner_error *error) {
    const lanner_type type = self->inputs[1]->type;
    TRY(expect_type(self, self->inputs[0], "the condition", LANNER_BOOL, error));
    TRY(expect_type(self, self->inputs[2], "the third input", type, error));
    return broadcast_inputs(self, type, error);
}

static lanner_status where_reference(const operands *call, lanner_error *error) {
    (void)error;
    const uint8_t *condition = call->inputs[0];
    const size_t size = lanner_type_size(call->node->outputs[0]->type);
    char *output = call->outputs[0];
    walker walk;
    for (bool more = first_broadcast_run(&walk, call->node); more; more = next_run(&walk))
        for (int64_t i = 0; i < walk.length; i++, output += size) {
            const int chosen = condition[walk.offset[0] + i * walk.step[0]] ? 1 : 2;
            const int64_t index = walk.offset[chosen] + i * walk.step[chosen];
            const char *source = (const char *)call->inputs[chosen] + (size_t)index * size;
            if (size == sizeof(float)) memcpy(output, source, sizeof(float));
            else memcpy(output, source, size);
        }
    return LANNER_OK;
}

const operator_record where_operator = {.name = "Where",
                                        .required_inputs = 3,
                                        .shape = where_shape,
                                        .reference = where_reference,
                                        .keeps_items_apart = ranks_match};

static lanner_status formula_shape(node *self, lanner_error *error) {
    for (size_t i = 0; i < self->input_count; i++)
        TRY(expect_type(self, self->inputs[i], "each input", LANNER_FLOAT32, error));
    return broadcast_inputs(self, LANNER_FLOAT32, error);
}

static float evaluate_formula(const formula_settings *formula, float *slots, size_t inputs) {
    for (size_t i = 0; i < formula->length; i++) {
        const instruction *step = &formula->instructions[i];
        slots[inputs + i] =
            (float)(step->is_binary ? apply_binary(step->binary, slots[step->a], slots[step->b])
                                    : apply_unary(&step->unary, slots[step->a]));
    }
    return slots[inputs + formula->length - 1];
}

static lanner_status formula_reference(const operands *call, lanner_error *error) {
    (void)error;
    const node *self = call->node;
    float slots[MAX_FORMULA_INPUTS + MAX_FORMULA_LENGTH] = {0}, *output = call->outputs[0];
    walker walk;
    for (bool more = first_broadcast_run(&walk, self); more; more = next_run(&walk))
        for (int64_t i = 0; i < walk.length; i++) {
            for (size_t a = 0; a < self->input_count; a++)
                slots[a] = ((const float *)call->inputs[a])[walk.offset[a] + i * walk.step[a]];
            *output++ = evaluate_formula(self->settings, slots, self->input_count);
        }
    return LANNER_OK;
}

const operator_record formula_operator = {.name = "Formula",
                                          .settings_size = sizeof(formula_settings),
                                          .required_inputs = 1,
                                          .shape = formula_shape,
                                          .reference = formula_reference,
                                          .keeps_items_apart = ranks_match};

static value *combine_channels(builder *build, binary_function function, value *x, value *factors) {
    if (!factors) return x;
    const int64_t channels = x->rank > 1 ? x->shape[1] : 1, count = (int64_t)factors->count;
    if (count != 1 && count != channels)
        build_fail(build, LANNER_INVALID_SHAPE, "expected %" PRId64 " channels, found shape %s",
                   count, format_shape(x->rank, x->shape).text);
    const int64_t shape[MAX_RANK] = {count, 1, 1, 1, 1, 1, 1, 1};
    factors = emit_reshape(build, emit_cast(build, factors, x->type), MAX(x->rank - 1, 0), shape);
    return emit_binary(build, function, x, factors);
}

static void expand_channel_affine(builder *build, const node *self, value **outputs) {
    value *scaled = combine_channels(build, BINARY_MULTIPLY, self->inputs[0], self->inputs[1]);
    outputs[0] = combine_channels(build, BINARY_ADD, scaled, self->inputs[2]);
}

const operator_record channel_affine_operator = {.name = "ChannelAffine",
                                                 .input_slots = 3,
                                                 .required_inputs = 1,
                                                 .expand = expand_channel_affine};

value *emit_channel_affine(builder *build, value *x, value *scale, value *bias) {
    return emit(build, &channel_affine_operator, NULL, INPUTS(x, scale, bias));
}

value *emit_unary(builder *build, unary_function function, value *x) {
    return emit_activation(build, (unary_settings){.function = function}, x);
}

value *emit_activation(builder *build, unary_settings activation, value *x) {
    if (x && activation.function == UNARY_IDENTITY) return x;
    return emit(build, &unary_operator, &activation, INPUTS(x));
}

value *emit_binary(builder *build, binary_function function, value *a, value *b) {
    return emit(build, &binary_operator, &(binary_settings){function}, INPUTS(a, b));
}

value *emit_where(builder *build, value *condition, value *yes, value *no) {
    return emit(build, &where_operator, NULL, INPUTS(condition, yes, no));
}

value *emit_cast(builder *build, value *x, lanner_type type) {
    if (x && has_shape(x) && x->type == type) return x;
    return emit(build, &cast_operator, &(cast_settings){type}, INPUTS(x));
}

value *scalar_constant(builder *build, lanner_type type, double number) {
    void *data;
    value *constant = new_constant(build, type, 0, NULL, &data);
    if (data) write_real(type, data, 0, number);
    return constant;
}
