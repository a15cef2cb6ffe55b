/* Shorthands over Lanner's builder. */
#include "translation.h"

#include <inttypes.h>
#include <stdio.h>

vx_status check_shape(const translation *step, size_t index, const int64_t *shape) {
    if (!tensor_at(step, index)) return VX_SUCCESS;
    const int64_t *found = shape_at(step, index);
    if (memcmp(found, shape, MAX_DIMS * sizeof *shape) == 0) return VX_SUCCESS;
#define DIMS "(%" PRId64 ", %" PRId64 ", %" PRId64 ", %" PRId64 ")"
    return report(step->node, VX_ERROR_INVALID_DIMENSION,
                  "expected parameter %zu to have the dims " DIMS ", found " DIMS, index, shape[W],
                  shape[H], shape[C], shape[N], found[W], found[H], found[C], found[N]);
}

vx_status check_count(const translation *step, size_t index, int64_t count) {
    if (!tensor_at(step, index) || count_at(step, index) == count) return VX_SUCCESS;
    return report(step->node, VX_ERROR_INVALID_DIMENSION,
                  "expected parameter %zu to have %" PRId64 " elements, found %" PRId64, index,
                  count, count_at(step, index));
}

/* The room for names goes round, as none is used long after it was made. */
static const char *new_name(translation *step) {
    char *name = step->names[step->name_count % MAX_TEMPORARIES];
    snprintf(name, sizeof *step->names, "node %zu.%zu", step->node->base.serial,
             step->name_count++);
    return name;
}

static void add_model_node(translation *step, const char *type, const char *const *inputs,
                           const lanner_attribute *attributes, const char *output) {
    const char *name = *step->node->base.name ? step->node->base.name : step->node->kind->name;
    lanner_node node = {type, name, inputs, 0, &output, 1, attributes};
    while (inputs[node.input_count]) node.input_count++;
    while (attributes && attributes[node.attribute_count].name) node.attribute_count++;
    lanner_builder_node(step->builder, &node);
}

const char *apply(translation *step, const char *type, const char *const *inputs,
                  const lanner_attribute *attributes) {
    const char *output = new_name(step);
    add_model_node(step, type, inputs, attributes, output);
    return output;
}

const char *integer_list(translation *step, size_t count, const int64_t *integers) {
    const lanner_tensor list = {
        new_name(step), LANNER_INT64, 1, {(int64_t)count}, (void *)integers};
    lanner_builder_constant(step->builder, &list);
    return list.name;
}

const char *number(translation *step, float x) {
    const lanner_tensor scalar = {new_name(step), LANNER_FLOAT32, .data = &x};
    lanner_builder_constant(step->builder, &scalar);
    return apply(step, "Cast", NAMES(scalar.name),
                 ATTRIBUTES(INTEGERS("to", tensor_at(step, 0)->array.type)));
}

const char *affine(translation *step, const char *x, float scale, float shift) {
    if (scale != 1) x = apply(step, "Mul", NAMES(x, number(step, scale)), NULL);
    return shift == 0 ? x : apply(step, "Add", NAMES(x, number(step, shift)), NULL);
}

const char *reshaped(translation *step, const char *x, size_t rank, const int64_t *shape) {
    return apply(step, "Reshape", NAMES(x, integer_list(step, rank, shape)), NULL);
}

const char *vector_at(translation *step, size_t index) {
    return tensor_at(step, index) ? reshaped(step, name_at(step, index), 1, SIZES(-1)) : "";
}

vx_status give(translation *step, size_t index, const char *x, const int64_t *shape) {
    TRY(check_shape(step, index, shape));
    add_model_node(step, "Identity", NAMES(x), NULL, name_at(step, index));
    return VX_SUCCESS;
}
