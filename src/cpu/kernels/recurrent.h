/* Recurrent cells, for a few items side by side. */
#ifndef LANNER_CPU_KERNELS_RECURRENT_H
#define LANNER_CPU_KERNELS_RECURRENT_H

#include "cpu/kernels/thin_product.h"
#include "ops/recurrent.h"

/* Items that share one pass over the weights. */
#define RECURRENT_ITEMS MOST_THIN_ROWS

/* Every array is dense, and starts at the first of these items. */
typedef struct {
    const recurrent_settings *settings;
    bool is_usual; /* its activations are, and its gates are not coupled */
    recurrent_sizes size;
    int64_t items, length;
    const float *gates, *weights;
    const float *bias, *projection, *peepholes; /* may be NULL */
    float *sequence;
    float *hidden, *cell; /* the states, updated in place */
    float *scratch;       /* for each item, room for its gates and one cell's worth more */
} recurrent_items;

typedef void recurrent_kernel(const recurrent_items *work);
DECLARE_VARIANTS(recurrent_kernel, run_cells);

#endif
