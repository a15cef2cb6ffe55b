/* What a product step needs beside its usual plan when its input is bytes. */
#ifndef LANNER_CPU_STEPS_BYTES_H
#define LANNER_CPU_STEPS_BYTES_H

#include "cpu/kernels/winograd.h"
#include "cpu/steps/product.h"
#include "ops/quantized_layer.h"

typedef struct byte_plan {
    byte_kernel *multiply;
    const char *kernel;   /* its name in reports */
    int64_t window_taps;  /* if the layer keeps its channels apart; else 0 */
    double vector_cycles; /* for one vector of one row */
    byte_epilogue epilogue;
    const float *scales;
} byte_plan;

byte_rounding rounding_of(const grid *points);

/* The word that padding stands for. */
uint32_t padding_word(const task *work);
/* multiply_block() for bytes. */
void multiply_byte_block(const product_plan *plan, const task *work, const row_set *sets,
                         int set_count, bool fetches);
/* A job for some columns of a layer with one group, that has as yet no rows or weights. */
byte_product describe_columns(const product_plan *plan, const task *work, range columns);

/* False, having done nothing, where the direct form would cost less or this one could overflow. */
bool add_byte_winograd(lowering *lower, const node *layer, const view *words, const geometry *shape,
                       const layer_views *views);

#endif
