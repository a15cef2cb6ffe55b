/* Views values as matrices whose columns span several axes. */
#include "cpu/steps/flat.h"

#include "ops/movement.h"

static bool flatten(const view *source, axis_order order, int64_t columns, view *matrix) {
    const view ordered = permuted(source, order);
    return reshape_view(&ordered, SHAPE(view_count(source) / columns, columns), matrix) &&
           (matrix->strides[1] == 1 || columns == 1);
}

static view without_gaps(lowering *lower, const value *tensor, axis_order order) {
    return temporary(lower, lanner_type_size(tensor->type), tensor->rank, tensor->shape, order,
                     false);
}

bool lies_flat(lowering *lower, const value *tensor, axis_order order, int64_t columns,
               view *matrix) {
    const view found = view_of(lower, tensor);
    return flatten(&found, order, columns, matrix);
}

view flat_input(lowering *lower, const value *tensor, axis_order order, int64_t columns) {
    view matrix;
    if (lies_flat(lower, tensor, order, columns, &matrix)) return matrix;
    const view found = view_of(lower, tensor), copy = without_gaps(lower, tensor, order);
    copy_view(lower, &copy, &found);
    flatten(&copy, order, columns, &matrix);
    return matrix;
}

view flat_output(lowering *lower, const value *tensor, axis_order order, int64_t columns) {
    view matrix = without_gaps(lower, tensor, order);
    set_view(lower, tensor, matrix);
    flatten(&matrix, order, columns, &matrix);
    return matrix;
}
