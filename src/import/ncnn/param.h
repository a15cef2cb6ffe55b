/* The text of an ncnn .param file: a list of layers, each with numbered parameters. */
#ifndef LANNER_IMPORT_NCNN_PARAM_H
#define LANNER_IMPORT_NCNN_PARAM_H

#include "base/file.h"
#include "graph/builder.h"

#define KEY_COUNT 32
#define SHAPE_HINTS_KEY 30
#define UNSET (-233) /* ncnn's mark for a size or bound that is left open */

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
    size_t line;
    const char **inputs, **outputs; /* names of blobs */
    size_t input_count, output_count;
    parameter *parameters;
} ncnn_layer;

/* The result lives in the builder's arena. After a failure, `count` is 0. */
ncnn_layer *read_ncnn_layers(builder *build, byte_span file, size_t *count);

/* An absent key gives an empty list. */
const parameter *find_parameter(const ncnn_layer *layer, int key);

#endif
