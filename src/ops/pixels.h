/* What the operators that sample images share. Their kernels take and give channels last, in
 * float32 or float64, so that a pixel is a vector. */
#ifndef LANNER_OPS_PIXELS_H
#define LANNER_OPS_PIXELS_H

#include "graph/builder.h"

/* Emits `kernel` in place of a composite node whose first input and result have their channels on
 * axis 1. It gets the node's settings and its other two inputs. */
value *emit_on_pixels(builder *build, const operator_record *kernel, const node *self);

#define MAX_TAPS 64 /* cubic, in three dimensions */

typedef struct {
    int count;
    int64_t pixels[MAX_TAPS];
    double weights[MAX_TAPS];
} tap_list;

/* Adds the weighted pixels of the first input to one of the output. Pixels count through items. */
void add_taps(const operands *call, const tap_list *taps, int64_t target);

#endif
