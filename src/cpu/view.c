/* Finds the rows of a view. */
#include "cpu/view.h"

bool as_matrix(const view *source, axis_order order, view *matrix) {
    const view ordered = permuted(source, order);
    const int row_rank = MAX(ordered.rank - 1, 0);
    const int64_t shape[] = {shape_product(ordered.shape, 0, row_rank),
                             shape_product(ordered.shape, row_rank, ordered.rank)};
    if (!reshape_view(&ordered, 2, shape, matrix)) return false;
    if (shape[0] == 1) matrix->strides[0] = shape[1];
    if (shape[1] == 1) matrix->strides[1] = 1;
    return matrix->strides[1] == 1 && matrix->strides[0] >= 0;
}
