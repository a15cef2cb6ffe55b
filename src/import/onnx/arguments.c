/* Reads and checks what a node is given: attributes, lists, axes and windows. */
#include "import/onnx/model.h"
#include "import/onnx/operators.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>
#include <strings.h>

bool expect(const onnx_call *call, bool condition, const char *format, ...) {
    if (condition || !build_ok(call->build)) return condition && build_ok(call->build);
    lanner_error cause;
    va_list arguments;
    va_start(arguments, format);
    fail_with_list(&cause, LANNER_INVALID_SHAPE, format, arguments);
    va_end(arguments);
    build_fail(call->build, cause.status, "%s", cause.message);
    return false;
}

bool expect_rank(const onnx_call *call, const value *x, const char *role, int least, int most) {
    if (!x || (x->rank >= least && x->rank <= most)) return build_ok(call->build);
    const shape_text found = format_shape(x->rank, x->shape);
    if (least == most)
        return expect(call, false, "expected %s to have %d axes, found shape %s", role, least,
                      found.text);
    return expect(call, false, "expected %s to have %d to %d axes, found shape %s", role, least,
                  most, found.text);
}

value *unsupported(const onnx_call *call, const char *feature) {
    build_fail(call->build, LANNER_UNSUPPORTED, "%s is not supported", feature);
    return NULL;
}

const lanner_attribute *find_attribute(attribute_list attributes, const char *name) {
    for (size_t i = 0; i < attributes.count; i++)
        if (strcmp(attributes.items[i].name, name) == 0) return &attributes.items[i];
    return NULL;
}

bool has_attribute(const onnx_call *call, const char *name) {
    return find_attribute(call->attributes, name) != NULL;
}

static void refuse_attribute(const onnx_call *call, const char *name, const char *expected) {
    build_fail(call->build, LANNER_INVALID_MODEL, "expected the attribute \"%s\" to be %s", name,
               expected);
}

int64_t integer_attribute(const onnx_call *call, const char *name, int64_t fallback) {
    const lanner_attribute *found = find_attribute(call->attributes, name);
    if (found && found->integers && found->count == 1) return found->integers[0];
    if (found) refuse_attribute(call, name, "an integer");
    return fallback;
}

int64_t required_integer(const onnx_call *call, const char *name) {
    if (!has_attribute(call, name)) refuse_attribute(call, name, "given");
    return integer_attribute(call, name, 1);
}

float float_attribute(const onnx_call *call, const char *name, float fallback) {
    const lanner_attribute *found = find_attribute(call->attributes, name);
    if (found && found->count == 1 && found->floats) return found->floats[0];
    if (found && found->count == 1 && found->integers) return (float)found->integers[0];
    if (found) refuse_attribute(call, name, "a number");
    return fallback;
}

const char *text_attribute(const onnx_call *call, const char *name, const char *fallback) {
    const lanner_attribute *found = find_attribute(call->attributes, name);
    if (found && !found->text) refuse_attribute(call, name, "text");
    return found && found->text ? found->text : fallback;
}

int choice_attribute(const onnx_call *call, const char *name, const char *choices) {
    const char *text = text_attribute(call, name, "");
    const size_t length = strlen(text);
    int position = 0;
    for (const char *choice = choices; length; position++) {
        const size_t span = strcspn(choice, "|");
        if (span == length && strncmp(choice, text, length) == 0) return position;
        if (!choice[span]) break;
        choice += span + 1;
    }
    if (length)
        build_fail(call->build, LANNER_UNSUPPORTED, "expected %s to be one of %s, found \"%.80s\"",
                   name, choices, text);
    return 0;
}

lanner_type type_attribute(const onnx_call *call, const char *name, lanner_type fallback) {
    const uint64_t type = (uint64_t)integer_attribute(call, name, fallback);
    if (!foreign_type_name(type)) return (lanner_type)type;
    build_fail(call->build, LANNER_UNSUPPORTED, "the type %s is not supported",
               foreign_type_name(type));
    return LANNER_FLOAT32;
}

integer_list list_attribute(const onnx_call *call, const char *name) {
    const lanner_attribute *found = find_attribute(call->attributes, name);
    if (found && found->integers) return (integer_list){found->integers, found->count};
    if (found && (found->count || found->text)) refuse_attribute(call, name, "a list of integers");
    return (integer_list){0};
}

integer_list list_input(const onnx_call *call, size_t index) {
    const value *x = operand(call, index);
    if (!x) return (integer_list){0};
    if (x->type == LANNER_INT64) return (integer_list){x->data, x->count};
    int64_t *items = BUILD_NEW(call->build, int64_t, x->count);
    for (size_t i = 0; items && i < x->count; i++) items[i] = read_integer(x->type, x->data, i);
    return (integer_list){items, items ? x->count : 0};
}

/* Exporters write an empty tensor for an input that is absent. */
static const value *scalar_input(const onnx_call *call, size_t index) {
    const value *x = operand(call, index);
    return x && x->count &&
                   expect(call, x->count == 1, "expected input %zu to be one number, found %zu",
                          index + 1, x->count)
               ? x
               : NULL;
}

int64_t integer_input(const onnx_call *call, size_t index, int64_t fallback) {
    const value *x = scalar_input(call, index);
    return x ? read_integer(x->type, x->data, 0) : fallback;
}

double real_input(const onnx_call *call, size_t index, double fallback) {
    const value *x = scalar_input(call, index);
    return x ? read_real(x->type, x->data, 0) : fallback;
}

integer_list list_argument(const onnx_call *call, size_t index, const char *name) {
    return operand(call, index) ? list_input(call, index) : list_attribute(call, name);
}

int axis_within(const onnx_call *call, int64_t axis, int rank) {
    if (axis >= -rank && axis < rank) return (int)(axis < 0 ? axis + rank : axis);
    expect(call, false, "expected one of %d axes, found axis %" PRId64, rank, axis);
    return 0;
}

int axis_attribute(const onnx_call *call, int64_t fallback, int rank) {
    return axis_within(call, integer_attribute(call, "axis", fallback), rank);
}

unsigned axis_mask(const onnx_call *call, integer_list axes, int rank) {
    unsigned mask = 0;
    for (size_t i = 0; i < axes.count; i++) mask |= 1u << axis_within(call, axes.items[i], rank);
    return mask;
}

size_t listed_axes(const onnx_call *call, integer_list axes, int rank, int *result) {
    const size_t count = axes.items ? axes.count : (size_t)rank;
    if (axes.items &&
        !expect(call, (size_t)__builtin_popcount(axis_mask(call, axes, rank)) == count,
                "expected each axis at most once"))
        return 0;
    for (size_t i = 0; i < count; i++)
        result[i] = axes.items ? axis_within(call, axes.items[i], rank) : (int)i;
    return count;
}

shape_settings shape_from(const onnx_call *call, integer_list sizes) {
    shape_settings result = {0};
    if (sizes.count > MAX_RANK)
        build_fail(call->build, LANNER_LIMIT_EXCEEDED, "expected at most %d axes, found %zu",
                   MAX_RANK, sizes.count);
    else
        for (size_t i = 0; i < sizes.count; i++) result.shape[result.rank++] = sizes.items[i];
    return result;
}

int64_t divide_evenly(const onnx_call *call, int64_t size, int64_t parts, const char *what) {
    const bool divides = parts > 0 && size % parts == 0;
    expect(call, divides, "expected %s that divide by %" PRId64 ", found %" PRId64, what, parts,
           size);
    return divides ? size / parts : 1;
}

/* Copies a list of one or two entries for each spatial axis, and learns the rank from it. */
static void window_list(const onnx_call *call, window *frame, const char *name, int64_t *first,
                        int64_t *second) {
    const integer_list list = list_attribute(call, name);
    const size_t rank = second ? list.count / 2 : list.count;
    if (!list.count) return;
    if (rank > MAX_SPATIAL_RANK) unsupported(call, "a window over more than 3 axes");
    if (!expect(call,
                (!frame->rank || (size_t)frame->rank == rank) && (!second || list.count % 2 == 0),
                "expected %s for each spatial axis, found %zu numbers", name, list.count))
        return;
    frame->rank = (int)rank;
    for (size_t i = 0; i < list.count; i++) {
        expect(call, list.items[i] >= !second && list.items[i] <= MAX_WINDOW,
               "expected %s from %d to %" PRId64 ", found %" PRId64, name, !second, MAX_WINDOW,
               list.items[i]);
        if (build_ok(call->build)) (i < rank ? first : second)[i % rank] = list.items[i];
    }
}

window window_attributes(const onnx_call *call) {
    enum { NOT_SET, SAME_UPPER, SAME_LOWER, VALID };
    const int padding = choice_attribute(call, "auto_pad", "NOTSET|SAME_UPPER|SAME_LOWER|VALID");
    window frame = {.rule = padding == SAME_UPPER   ? PADDING_SAME_UPPER
                            : padding == SAME_LOWER ? PADDING_SAME_LOWER
                                                    : PADDING_EXPLICIT,
                    .stride = {1, 1, 1},
                    .dilation = {1, 1, 1}};
    window_list(call, &frame, "kernel_shape", frame.kernel, NULL);
    window_list(call, &frame, "strides", frame.stride, NULL);
    window_list(call, &frame, "dilations", frame.dilation, NULL);
    if (padding == NOT_SET) window_list(call, &frame, "pads", frame.before, frame.after);
    return frame;
}

convolution_settings convolution_attributes(const onnx_call *call) {
    return (convolution_settings){.window = window_attributes(call),
                                  .groups = integer_attribute(call, "group", 1)};
}

int named_activation(const onnx_call *call, const char *name, size_t length,
                     unary_settings *result) {
    static const struct {
        const char *name;
        int parameters;
        unary_settings defaults;
    } known[] = {{"Affine", 2, {UNARY_AFFINE, 1, 0}},
                 {"Clip", 2, {UNARY_CLIP, -INFINITY, INFINITY}},
                 {"Elu", 1, {UNARY_ELU, 1}},
                 {"HardSigmoid", 2, {UNARY_HARD_SIGMOID, 0.2f, 0.5f}},
                 {"HardSwish", 0, {UNARY_HARD_SWISH, 1.0f / 6, 0.5f}},
                 {"LeakyRelu", 1, {UNARY_LEAKY_RELU, 0.01f}},
                 {"Relu", 0, {UNARY_CLIP, 0, INFINITY}},
                 {"ScaledTanh", 2, {UNARY_SCALED_TANH, 1, 1}},
                 {"Sigmoid", 0, {UNARY_SIGMOID}},
                 {"Softplus", 0, {UNARY_SOFTPLUS}},
                 {"Softsign", 0, {UNARY_SOFTSIGN}},
                 {"Tanh", 0, {UNARY_TANH}},
                 {"ThresholdedRelu", 1, {UNARY_THRESHOLD, 1}}};
    for (size_t i = 0; i < COUNT_OF(known); i++) {
        if (strlen(known[i].name) != length || strncasecmp(name, known[i].name, length) != 0)
            continue;
        *result = known[i].defaults;
        return known[i].parameters;
    }
    build_fail(call->build, LANNER_UNSUPPORTED, "the activation \"%.*s\" is not supported",
               (int)MIN(length, 80), name);
    return 0;
}
