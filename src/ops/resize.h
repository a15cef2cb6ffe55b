/* Resizing one axis, as a Gather or a Resample over tables made from the positions to read. */
#ifndef LANNER_OPS_RESIZE_H
#define LANNER_OPS_RESIZE_H

#include "graph/builder.h"

typedef enum { RESIZE_NEAREST, RESIZE_LINEAR, RESIZE_CUBIC } resize_kernel;

typedef struct {
    resize_kernel kernel;
    double cubic_coefficient; /* usually -0.75 */
    double stretch;           /* above 1, widens the kernel so many times, against aliasing */
    bool excludes_outside;    /* taps beyond the ends get no weight; else they read the end cell */
} resize_settings;

/* Output i along the axis is x read at positions[i], in cells; the nearest kernel takes the floor.
 * x must have a shape. Returns x itself where nothing would change. */
value *emit_resize_axis(builder *build, value *x, int axis, const double *positions, int64_t count,
                        const resize_settings *settings);

/* The linear or cubic kernel at a distance, in cells, from its centre. */
double resize_weight(const resize_settings *settings, double distance);

/* Room for `count` positions, within the memory budget; NULL after any failure. */
double *new_positions(builder *build, int64_t count);

#endif
