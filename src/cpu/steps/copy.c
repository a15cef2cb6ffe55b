/* The strided copy between any two views. */
#include "cpu/kernels/copy.h"

#include "cpu/lower.h"

#include <string.h>

enum { TARGET, SOURCE };

typedef struct {
    view views[2];
    int row_rank;
    /* The axes that are looped over, then the kernel's three. An entry of -1 stands for an axis of
     * size 1. */
    int axes[MAX_RANK + 3], axis_count;
    copy_kernel *copy;
} copy_step;

static void copy_from_axis(const copy_step *self, const int64_t *shape, int level, char *target,
                           const char *source) {
    const view *to = &self->views[TARGET], *from = &self->views[SOURCE];
    const int64_t size = (int64_t)to->element_size;
    if (level + 3 < self->axis_count) {
        const int axis = self->axes[level];
        for (int64_t i = 0; i < shape[axis]; i++)
            copy_from_axis(self, shape, level + 1, target + i * to->strides[axis] * size,
                           source + i * from->strides[axis] * size);
        return;
    }
    copy_box box = {target, source, to->element_size, {1, 1, 1}};
    for (int i = 0; i < 3; i++) {
        const int axis = self->axes[level + i];
        if (axis < 0) continue;
        box.shape[i] = shape[axis];
        box.target_strides[i] = to->strides[axis];
        box.source_strides[i] = from->strides[axis];
    }
    self->copy(&box);
}

/* Cuts the row axes of `box` down to the largest block that starts these rows, and counts its rows.
 */
static int64_t first_block(const copy_step *self, range rows, int64_t *box) {
    int64_t count = 1;
    bool is_whole = true;
    for (int axis = self->row_rank - 1; axis >= 0; axis--) {
        const int64_t size = self->views->shape[axis];
        box[axis] =
            is_whole ? clamp(range_length(rows) / count, 1, size - rows.begin / count % size) : 1;
        is_whole &= box[axis] == size;
        count *= box[axis];
    }
    return count;
}

static lanner_status run_copy(const task *work) {
    const copy_step *self = work->settings;
    const view *to = &self->views[TARGET], *from = &self->views[SOURCE];
    const int64_t size = (int64_t)to->element_size;
    view box = *to;
    for (int64_t row = work->rows.begin, count; row < work->rows.end; row += count) {
        count = first_block(self, (range){row, work->rows.end}, box.shape);
        copy_from_axis(self, box.shape, 0,
                       (char *)work->data[TARGET] + row_start(to, self->row_rank, row) * size,
                       (const char *)work->data[SOURCE] +
                           row_start(from, self->row_rank, row) * size);
    }
    return LANNER_OK;
}

/* Moves the innermost axis along which `side` is contiguous, if any, to `place` in the list. */
static void move_contiguous_axis(copy_step *self, int side, int place) {
    const view *of = &self->views[side];
    for (int i = place; i >= 0; i--) {
        const int axis = self->axes[i];
        if (axis < 0 || of->strides[axis] != 1 || of->shape[axis] == 1) continue;
        for (; i < place; i++) self->axes[i] = self->axes[i + 1];
        self->axes[place] = axis;
        return;
    }
}

static void choose_kernel_axes(copy_step *self) {
    const int rank = self->views->rank, first = self->row_rank - 1;
    for (int i = rank - first; i < 3; i++) self->axes[self->axis_count++] = -1;
    for (int axis = first; axis < rank; axis++) self->axes[self->axis_count++] = axis;
    move_contiguous_axis(self, TARGET, self->axis_count - 1);
    move_contiguous_axis(self, SOURCE, self->axis_count - 2);
    for (int axis = first - 1; axis >= 0; axis--) {
        if (self->axes[0] >= 0)
            memmove(self->axes + 1, self->axes, (size_t)self->axis_count++ * sizeof(int));
        self->axes[0] = axis;
    }
}

/* Whether the rows of `lead` are a poor way to divide a transpose: they are few, or each has only
 * a part of the target's cache lines. */
static bool leads_badly(const view *views, int side) {
    const view *lead = &views[side], *other = &views[!side];
    if (!lead->rank) return false;
    const int along = order_of(lead).axes[lead->rank - 1],
              across = order_of(other).axes[lead->rank - 1];
    return along != across && ((side == SOURCE && other->shape[across] <= 4) ||
                               view_count(lead) <= 16 * lead->shape[along]);
}

/* The rows are those of the side that lies in the workspace, so that the copy can join a chain. */
static void choose_rows(copy_step *self) {
    view *views = self->views;
    const bool source_is_bad = leads_badly(views, SOURCE);
    const bool leads_with_source = source_is_bad != leads_badly(views, TARGET)
                                       ? !source_is_bad
                                       : views[TARGET].buffer->home != IN_WORKSPACE &&
                                             views[SOURCE].buffer->home == IN_WORKSPACE;
    const view *lead = &views[leads_with_source ? SOURCE : TARGET];
    int64_t shape[MAX_RANK] = {1, 1};
    const int rank = (int)clamp(lead->rank + 1, 2, MAX_RANK);
    for (int axis = 0; axis < lead->rank; axis++)
        shape[rank - lead->rank + axis] = lead->shape[axis];
    for (int i = 0; i < 2; i++) views[i] = broadcast(&views[i], rank, shape);
    const axis_order order = order_of(lead);
    for (int i = 0; i < 2; i++) views[i] = permuted(&views[i], order);

    int row_rank = rank - 1;
    const int64_t pitch = (int64_t)(lead->buffer->pitch / lead->element_size);
    while (lead->buffer->home == IN_WORKSPACE && row_rank > 1 &&
           lead->strides[row_rank - 1] < pitch && lead->shape[row_rank - 1] > 1)
        row_rank--;
    merge_axes(views, 2, row_rank, rank);
    self->row_rank = merge_axes(views, 2, 0, row_rank);
}

void copy_view(lowering *lower, const view *target, const view *source) {
    copy_step *self = view_count(target) ? BUILD_NEW(lower->build, copy_step, 1) : NULL;
    if (!self) return;
    *self = (copy_step){{*target, *source}, .copy = PICK(copy_strided, lower->target->isa)};
    choose_rows(self);
    choose_kernel_axes(self);
    const view *to = &self->views[TARGET], *from = &self->views[SOURCE];
    step *added =
        add_step(lower, "copy", run_copy, self, shape_product(to->shape, 0, self->row_rank), 2);
    if (!added) return;
    added->operands[TARGET] = write_rows(lower, to, self->row_rank);
    added->operands[SOURCE] = read_rows(lower, from, self->row_rank, NULL);
    const int64_t floats =
        divide_up(shape_product(to->shape, self->row_rank, to->rank) * (int64_t)to->element_size,
                  sizeof(float));
    added->cell_cost =
        vector_cost(lower, floats, from->strides[self->axes[self->axis_count - 1]] <= 1 ? 2.5 : 5);
}
