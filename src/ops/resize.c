/* Builds the index and weight tables of a resized axis. */
#include "ops/resize.h"

#include "ops/elementwise.h"
#include "ops/movement.h"
#include "ops/reduce.h"

#include <math.h>

double *new_positions(builder *build, int64_t count) {
    void *data;
    new_constant(build, LANNER_FLOAT64, 1, &count, &data);
    return data;
}

static int32_t cell_inside(double position, int64_t size) {
    return (int32_t)fmin(fmax(position, 0), (double)(size - 1));
}

double resize_weight(const resize_settings *settings, double distance) {
    const double a = settings->cubic_coefficient, d = fabs(distance);
    if (settings->kernel == RESIZE_LINEAR) return fmax(1 - d, 0);
    if (d <= 1) return ((a + 2) * d - (a + 3)) * d * d + 1;
    return d < 2 ? a * (((d - 5) * d + 8) * d - 4) : 0;
}

static void fill_taps(const resize_settings *settings, double stretch, double position,
                      int64_t size, int64_t taps, int32_t *indices, float *weights) {
    const int64_t before = taps / 2 - 1;
    const double first = floor(position) - (double)before;
    double total = 0;
    for (int64_t tap = 0; tap < taps; tap++) {
        const double cell = first + (double)tap;
        indices[tap] = cell_inside(cell, size);
        const bool dropped = settings->excludes_outside && indices[tap] != cell;
        weights[tap] = dropped ? 0 : (float)resize_weight(settings, (cell - position) / stretch);
        total += weights[tap];
    }
    if ((stretch > 1 || settings->excludes_outside) && total != 0)
        for (int64_t tap = 0; tap < taps; tap++) weights[tap] = (float)(weights[tap] / total);
}

static value *emit_nearest(builder *build, value *x, int axis, const double *positions,
                           int64_t count) {
    void *indices;
    value *table = new_constant(build, LANNER_INT32, 1, &count, &indices);
    for (int64_t i = 0; indices && i < count; i++)
        ((int32_t *)indices)[i] = cell_inside(positions[i], x->shape[axis]);
    return emit_gather(build, x, axis, table);
}

value *emit_resize_axis(builder *build, value *x, int axis, const double *positions, int64_t count,
                        const resize_settings *settings) {
    if (!build_ok(build)) return failed_value();
    const int64_t size = x->shape[axis];
    const double stretch = fmax(settings->stretch, 1);
    bool unchanged = count == size && stretch == 1;
    for (int64_t i = 0; unchanged && i < count; i++) unchanged = positions[i] == (double)i;
    if (unchanged) return x;
    if (size > INT32_MAX || stretch > (double)MAX_WINDOW || (size == 0 && count > 0)) {
        build_fail(build, LANNER_INVALID_SHAPE, "cannot resize axis %d of %s to %lld", axis,
                   format_shape(x->rank, x->shape).text, (long long)count);
        return failed_value();
    }
    if (settings->kernel == RESIZE_NEAREST || count == 0)
        return emit_nearest(build, x, axis, positions, count);

    const int64_t taps = 2 * (int64_t)ceil(stretch * (settings->kernel == RESIZE_CUBIC ? 2 : 1));
    void *indices, *weights;
    value *index_table = new_constant(build, LANNER_INT32, SHAPE(count, taps), &indices);
    value *weight_table = new_constant(build, LANNER_FLOAT32, SHAPE(count, taps), &weights);
    for (int64_t i = 0; weights && i < count; i++)
        fill_taps(settings, stretch, positions[i], size, taps, (int32_t *)indices + i * taps,
                  (float *)weights + i * taps);
    return emit(build, &resample_operator, &(axis_settings){axis},
                INPUTS(x, index_table, weight_table));
}
