/* Pads each axis by joining slices of it, or for wide borders by gathering along it. */
#include "ops/border.h"

static int64_t source_cell(int64_t position, int64_t size, border_kind kind) {
    if (kind == BORDER_EDGE || size == 1) return clamp(position, 0, size - 1);
    const int64_t period = kind == BORDER_WRAP ? size : 2 * (size - 1);
    const int64_t phase = (position % period + period) % period;
    return phase < size ? phase : period - phase;
}

static value *gathered(builder *build, value *x, int axis, int64_t before, int64_t after,
                       border_kind kind) {
    const int64_t size = x->shape[axis];
    const int64_t count =
        size + (int64_t)MIN(size_sum((size_t)before, (size_t)after), MAX_TENSOR_BYTES);
    void *cells;
    value *table = new_constant(build, LANNER_INT64, 1, &count, &cells);
    for (int64_t i = 0; cells && i < count; i++)
        ((int64_t *)cells)[i] = source_cell(i - before, size, kind);
    return emit_gather(build, x, axis, table);
}

/* The `count` cells from `position` on, which must not pass a second edge. */
static value *margin(builder *build, value *x, int axis, int64_t position, int64_t count,
                     border_kind kind) {
    slice_settings cut = {0};
    for (int i = 0; i < x->rank; i++) cut.step[i] = 1, cut.count[i] = x->shape[i];
    cut.start[axis] = source_cell(position, x->shape[axis], kind);
    cut.step[axis] = kind == BORDER_REFLECT ? -1 : 1;
    cut.count[axis] = kind == BORDER_EDGE ? 1 : count;
    value *cells = emit_slice(build, x, &cut);
    cut.count[axis] = count;
    return emit_expand(build, cells, x->rank, cut.count);
}

static value *joined(builder *build, value *x, int axis, int64_t before, int64_t after,
                     border_kind kind) {
    value *parts[3];
    size_t count = 0;
    if (before) parts[count++] = margin(build, x, axis, -before, before, kind);
    parts[count++] = x;
    if (after) parts[count++] = margin(build, x, axis, x->shape[axis], after, kind);
    return emit_concat(build, axis, parts, count);
}

value *emit_border(builder *build, value *x, const pad_settings *margins, border_kind kind) {
    for (int axis = 0; axis < x->rank; axis++) {
        const int64_t size = x->shape[axis], before = margins->before[axis],
                      after = margins->after[axis];
        if (!before && !after) continue;
        if (!size) build_fail(build, LANNER_INVALID_SHAPE, "axis %d has nothing to pad with", axis);
        x = (MAX(before, after) < size ? joined : gathered)(build, x, axis, before, after, kind);
    }
    return x;
}
