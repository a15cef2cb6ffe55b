/* An ncnn .bin file: buffers of weights, one after another in the order of the layers. */
#ifndef LANNER_IMPORT_NCNN_WEIGHTS_H
#define LANNER_IMPORT_NCNN_WEIGHTS_H

#include "base/file.h"
#include "graph/builder.h"

typedef struct {
    builder *build;
    byte_span file; /* with NULL bytes, every weight is zero */
    constant_kind storage;
    size_t offset;
} weight_file;

/* Each gives the next buffer as a float32 constant. A tag in front says how a layer's main weights
 * are stored; biases and scales are bare float32. */
value *read_tagged(weight_file *weights, int rank, const int64_t *shape);
value *read_bare(weight_file *weights, int rank, const int64_t *shape);
/* As read_tagged(), but the weights of an int8 layer may also come as int8. */
value *read_weights(weight_file *weights, bool is_int8, int rank, const int64_t *shape);

#endif
