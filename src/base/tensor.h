/* Element types and shapes. */
#ifndef LANNER_BASE_TENSOR_H
#define LANNER_BASE_TENSOR_H

#include "base/limits.h"
#include "base/status.h"

bool type_is_float(lanner_type type);
static inline bool type_is_half(lanner_type type) {
    return type == LANNER_FLOAT16 || type == LANNER_BFLOAT16;
}

/* Counts the elements of a tensor, after checking its type, rank, sizes and `most_bytes`. */
lanner_status count_elements(lanner_type type, int rank, const int64_t *shape, size_t most_bytes,
                             size_t *count, lanner_error *error);

/* The product of shape[begin..end), for a shape that has been checked. */
static inline int64_t shape_product(const int64_t *shape, int begin, int end) {
    int64_t product = 1;
    for (int axis = begin; axis < end; axis++) product *= shape[axis];
    return product;
}

static inline size_t tensor_bytes(const lanner_tensor *tensor) {
    return lanner_tensor_count(tensor) * lanner_type_size(tensor->type);
}

/* "[1, 3, ?, ?]", for messages: pass `format_shape(rank, shape).text`. */
typedef struct {
    char text[MAX_RANK * 22 + 3];
} shape_text;
shape_text format_shape(int rank, const int64_t *shape);

#endif
