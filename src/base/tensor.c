/* Facts about element types, and checked sizes of tensors. */
#include "base/tensor.h"

#include "base/sizes.h"
#include "base/spares.h"

#include <inttypes.h>
#include <stdio.h>

static const struct {
    const char *name;
    size_t size;
} types[] = {
    [LANNER_FLOAT32] = {"float32", 4},   [LANNER_UINT8] = {"uint8", 1},
    [LANNER_INT8] = {"int8", 1},         [LANNER_UINT16] = {"uint16", 2},
    [LANNER_INT16] = {"int16", 2},       [LANNER_INT32] = {"int32", 4},
    [LANNER_INT64] = {"int64", 8},       [LANNER_BOOL] = {"bool", 1},
    [LANNER_FLOAT16] = {"float16", 2},   [LANNER_FLOAT64] = {"float64", 8},
    [LANNER_UINT32] = {"uint32", 4},     [LANNER_UINT64] = {"uint64", 8},
    [LANNER_BFLOAT16] = {"bfloat16", 2},
};

size_t lanner_type_size(lanner_type type) {
    return (size_t)type < COUNT_OF(types) ? types[type].size : 0;
}

const char *lanner_type_name(lanner_type type) {
    return lanner_type_size(type) ? types[type].name : "unknown";
}

bool type_is_float(lanner_type type) {
    return type == LANNER_FLOAT32 || type == LANNER_FLOAT64 || type == LANNER_FLOAT16 ||
           type == LANNER_BFLOAT16;
}

size_t lanner_tensor_count(const lanner_tensor *tensor) {
    return (size_t)shape_product(tensor->shape, 0, tensor->rank);
}

void lanner_tensor_free(lanner_tensor *tensor) {
    /* The caller may have changed the shape, so it is not trusted. */
    size_t bytes = lanner_type_size(tensor->type);
    for (int axis = 0; tensor->data && axis < MIN(tensor->rank, MAX_RANK); axis++)
        bytes = size_product(bytes, (size_t)tensor->shape[axis]);
    free_result(tensor->data, bytes);
    tensor->data = NULL;
}

lanner_status count_elements(lanner_type type, int rank, const int64_t *shape, size_t most_bytes,
                             size_t *count, lanner_error *error) {
    if (!lanner_type_size(type))
        return fail(error, LANNER_UNSUPPORTED, "element type %d is not supported", (int)type);
    if (rank < 0 || rank > MAX_RANK)
        return fail(error, LANNER_LIMIT_EXCEEDED, "expected at most %d axes, found %d", MAX_RANK,
                    rank);
    /* The other axes of an empty tensor are bounded too, as strides are made from them. */
    size_t bytes = lanner_type_size(type);
    bool empty = false;
    for (int axis = 0; axis < rank; axis++) {
        if (shape[axis] < 0)
            return fail(error, LANNER_INVALID_SHAPE, "the size of axis %d is negative: %" PRId64,
                        axis, shape[axis]);
        empty |= shape[axis] == 0;
        bytes = size_product(bytes, (size_t)MAX(shape[axis], 1));
    }
    const size_t limit = empty ? MAX_TENSOR_BYTES : MIN(most_bytes, MAX_TENSOR_BYTES);
    if (bytes > limit)
        return fail(error, LANNER_LIMIT_EXCEEDED,
                    "a %s tensor of shape %s is over the memory limit of %zu bytes",
                    lanner_type_name(type), format_shape(rank, shape).text, limit);
    *count = (size_t)shape_product(shape, 0, rank);
    return LANNER_OK;
}

shape_text format_shape(int rank, const int64_t *shape) {
    if (rank < 0) return (shape_text){"[...]"};
    shape_text result = {"["};
    char *end = result.text + 1;
    for (int axis = 0; axis < MIN(rank, MAX_RANK); axis++) {
        const size_t room = sizeof result.text - (size_t)(end - result.text);
        const char *separator = axis ? ", " : "";
        end += shape[axis] == LANNER_UNKNOWN
                   ? snprintf(end, room, "%s?", separator)
                   : snprintf(end, room, "%s%" PRId64, separator, shape[axis]);
    }
    *end = ']';
    return result;
}
