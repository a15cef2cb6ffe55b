/* What a layer uses to put its node into a Lanner model. Names join the model's nodes. */
#ifndef LANNER_OPENVX_TRANSLATION_H
#define LANNER_OPENVX_TRANSLATION_H

#include "objects.h"

#define MAX_TEMPORARIES 16

struct translation {
    lanner_builder *builder;
    vx_node node;
    char names[MAX_TEMPORARIES][48];
    size_t name_count;
};

/* NULL for an optional parameter that is absent. */
static inline vx_tensor tensor_at(const translation *step, size_t index) {
    return (vx_tensor)step->node->parameters[index];
}
static inline vx_scalar scalar_at(const translation *step, size_t index) {
    return (vx_scalar)step->node->parameters[index];
}
static inline const int64_t *shape_at(const translation *step, size_t index) {
    return tensor_at(step, index)->array.shape;
}
static inline const char *name_at(const translation *step, size_t index) {
    return tensor_at(step, index) ? tensor_at(step, index)->array.name : "";
}
static inline int64_t count_at(const translation *step, size_t index) {
    return (int64_t)lanner_tensor_count(&tensor_at(step, index)->array);
}

/* `shape` is [N, C, H, W]. An absent tensor passes both. */
vx_status check_shape(const translation *step, size_t index, const int64_t *shape);
vx_status check_count(const translation *step, size_t index, int64_t count);

#define NAMES(...) ((const char *[]){__VA_ARGS__, NULL})
#define SIZES(...) ((int64_t[]){__VA_ARGS__})
#define ATTRIBUTES(...) ((lanner_attribute[]){__VA_ARGS__, {0}})
#define INTEGERS(name, ...)                                                                        \
    { (name), sizeof SIZES(__VA_ARGS__) / sizeof(int64_t), .integers = SIZES(__VA_ARGS__) }
#define REAL(name, number)                                                                         \
    {                                                                                              \
        (name), 1, .floats = &(float) { number }                                                   \
    }

/* Each of these adds to the model, and returns the name of the result. `attributes` may be NULL. */
const char *apply(translation *step, const char *type, const char *const *inputs,
                  const lanner_attribute *attributes);
const char *integer_list(translation *step, size_t count, const int64_t *integers);
/* Of the type of the node's first tensor. */
const char *number(translation *step, float x);
/* x * scale + shift */
const char *affine(translation *step, const char *x, float scale, float shift);
const char *reshaped(translation *step, const char *x, size_t rank, const int64_t *shape);
/* A tensor with one axis, or "" if it is absent. */
const char *vector_at(translation *step, size_t index);

/* Makes x the output in this parameter, whose shape must be the given one. */
vx_status give(translation *step, size_t index, const char *x, const int64_t *shape);

#endif
