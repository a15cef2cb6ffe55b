/* An ncnn .param file, as text or binary: a list of layers, each with numbered parameters. */
#ifndef LANNER_IMPORT_NCNN_PARAM_H
#define LANNER_IMPORT_NCNN_PARAM_H

#include "base/file.h"
#include "graph/builder.h"

#define KEY_COUNT 32
#define SHAPE_HINTS_KEY 30
#define OLD_ARRAY_KEY (-23300) /* minus the key; the list then starts with its length */
#define UNSET (-233)           /* ncnn's mark for a size or bound that is left open */

/* A single number is a list of one. Each can be read as an integer and as a float. */
typedef struct parameter {
    int key;
    bool is_float; /* some item is written as one */
    size_t count;
    const int32_t *items;
    const float *floats;
    const char *text; /* NULL unless it is a string */
    struct parameter *next;
} parameter;

typedef struct {
    const char *kind, *name;
    const char *unit; /* "line" in text; a binary file has none, and counts "layer"s from 0 */
    size_t place;
    const char **inputs, **outputs; /* names of blobs */
    size_t input_count, output_count;
    parameter *parameters;
} ncnn_layer;

/* The result lives in the builder's arena. After a failure, `count` is 0. */
ncnn_layer *read_text_layers(builder *build, byte_span file, size_t *count);
ncnn_layer *read_binary_layers(builder *build, byte_span bytes, size_t *count);

/* For those two. Room for the declared layers, or for as many as the file could hold. */
ncnn_layer *new_layers(builder *build, size_t declared, byte_span file);
/* An empty entry for the key: one that is given twice takes its last value. NULL after a failure.
 */
parameter *cleared_parameter(builder *build, ncnn_layer *layer, int key);

/* An absent key gives an empty list. */
const parameter *find_parameter(const ncnn_layer *layer, int key);

#endif
