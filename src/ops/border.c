/* Pads each axis by gathering along it. */
#include "ops/border.h"

static int64_t source_cell(int64_t position, int64_t size, border_kind kind) {
    if (kind == BORDER_EDGE || size == 1) return clamp(position, 0, size - 1);
    const int64_t period = kind == BORDER_WRAP ? size : 2 * (size - 1);
    const int64_t phase = (position % period + period) % period;
    return phase < size ? phase : period - phase;
}

value *emit_border(builder *build, value *x, const pad_settings *margins, border_kind kind) {
    for (int axis = 0; axis < x->rank; axis++) {
        const int64_t size = x->shape[axis], before = margins->before[axis];
        if (!before && !margins->after[axis]) continue;
        if (!size) build_fail(build, LANNER_INVALID_SHAPE, "axis %d has nothing to pad with", axis);
        const size_t added = size_sum((size_t)before, (size_t)margins->after[axis]);
        const int64_t count = size + (int64_t)MIN(added, MAX_TENSOR_BYTES);
        void *cells;
        value *table = new_constant(build, LANNER_INT64, 1, &count, &cells);
        for (int64_t i = 0; cells && i < count; i++)
            ((int64_t *)cells)[i] = source_cell(i - before, size, kind);
        x = emit_gather(build, x, axis, table);
    }
    return x;
}
