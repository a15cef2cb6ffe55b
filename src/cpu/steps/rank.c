/* ArgMax, ArgMin and TopK of floats, along rows or down a vector of columns at a time. */
#include "cpu/kernels/rank.h"

#include "cpu/steps/flat.h"
#include "cpu/steps/steps.h"

/* Beyond so many results a sieve is faster than a pass for each, unless a pass is at most so many
 * vectors. Beyond so many vectors of results, the reference kernel's heap is faster still. */
#define MOST_PASSES 8
#define SHORT_PASS 24
#define MOST_SIFTED 64
#define SHORT_LIST 12

enum { INPUT, VALUES, INDICES, OPERAND_COUNT };

/* The operands are [outer, along the axis, inner], and a row of the step is a piece of `inner`. */
typedef struct {
    const top_settings *top;
    rank_kernel *select;
    int64_t size, inner, lanes;
    bool gives_values;
    int64_t pitches[OPERAND_COUNT]; /* of the outer axis */
} top_step;

static lanner_status run_top(const task *work) {
    const top_step *self = work->settings;
    const int64_t pieces = divide_up(self->inner, self->lanes);
    int64_t outer = work->rows.begin / pieces, first = work->rows.begin % pieces * self->lanes;
    for (int64_t row = work->rows.begin; row < work->rows.end; row++) {
        const rank_lists lists = {
            (const float *)work->data[INPUT] + (outer * self->pitches[INPUT] + first),
            self->gives_values
                ? (float *)work->data[VALUES] + (outer * self->pitches[VALUES] + first)
                : NULL,
            (int64_t *)work->data[INDICES] + (outer * self->pitches[INDICES] + first),
            self->size,
            self->inner,
            MIN(self->inner - first, self->lanes),
            work->scratch};
        self->select(&lists, self->top);
        first += self->lanes;
        if (first >= self->inner) first = 0, outer++;
    }
    return LANNER_OK;
}

static step *add_rows(lowering *lower, const node *self, top_step *settings, axis_order order) {
    view views[OPERAND_COUNT] = {matrix_input(lower, self->inputs[0], order)};
    for (int i = VALUES; i < OPERAND_COUNT; i++)
        views[i] = matrix_output(lower, self->outputs[i - VALUES], order, false);
    step *added = add_step(lower, "top", run_top, settings, views->shape[0], OPERAND_COUNT);
    if (!added) return NULL;
    for (int i = 0; i < OPERAND_COUNT; i++) {
        settings->pitches[i] = views[i].strides[0];
        added->operands[i] =
            i == INPUT ? read_rows(lower, &views[i], 1, NULL) : write_rows(lower, &views[i], 1);
    }
    added->cell_cost = vector_cost(lower, settings->size, 4) + 40;
    return added;
}

static void add_sieve(lowering *lower, const node *self, top_step *settings, axis_order order) {
    const int64_t count = settings->top->count;
    settings->select = PICK(sift_top, lower->target->isa);
    step *added = add_rows(lower, self, settings, order);
    if (!added) return;
    added->report.kernel = "sieve";
    added->cell_cost += 1000 + vector_cost(lower, count, (double)count);
    added->scratch_bytes = 2 * (size_t)sieve_capacity(count) * sizeof(int32_t);
}

static step *add_columns(lowering *lower, const node *self, top_step *settings, int64_t inner) {
    const int64_t outer = shape_product(self->inputs[0]->shape, 0, settings->top->axis);
    settings->inner = inner;
    for (int i = 0; i < OPERAND_COUNT; i++)
        settings->pitches[i] = (i == INPUT ? settings->size : settings->top->count) * inner;
    step *added =
        add_dense_step(lower, "top", run_top, settings, outer * divide_up(inner, settings->lanes));
    if (added) added->cell_cost = 4 * (double)settings->size + 40;
    return added;
}

/* The order that a value has in memory, but with one axis moved to the front. */
static axis_order order_with_first(lowering *lower, const value *tensor, int axis) {
    const view found = view_of(lower, tensor);
    const axis_order own = order_of(&found);
    axis_order order = {{axis}};
    for (int i = 0, place = 1; i < tensor->rank; i++)
        if (own.axes[i] != axis) order.axes[place++] = own.axes[i];
    return order;
}

/* Lists too short to fill a vector are laid side by side, as the columns of one matrix. */
static step *add_short_lists(lowering *lower, const node *self, top_step *settings) {
    const axis_order order = order_with_first(lower, self->inputs[0], settings->top->axis);
    const int64_t count = (int64_t)self->inputs[0]->count;
    settings->inner = count / settings->size;
    view views[OPERAND_COUNT] = {flat_input(lower, self->inputs[0], order, count)};
    for (int i = VALUES; i < OPERAND_COUNT; i++)
        views[i] = flat_output(lower, self->outputs[i - VALUES], order, 1);
    step *added = add_step(lower, "top", run_top, settings,
                           divide_up(settings->inner, settings->lanes), OPERAND_COUNT);
    if (!added) return NULL;
    for (int i = 0; i < OPERAND_COUNT; i++)
        added->operands[i] = i == INPUT ? read_all(&views[i]) : write_all(&views[i]);
    added->cell_cost = 4 * (double)settings->size + 40;
    return added;
}

bool top_steps(lowering *lower, const node *self) {
    const top_settings *top = self->settings;
    const value *input = self->inputs[0];
    const int64_t size = input->shape[top->axis], lanes = lower->target->lanes,
                  inner = shape_product(input->shape, top->axis + 1, input->rank);
    const bool suits_passes =
        top->count <= MOST_PASSES ||
        (size <= SHORT_PASS * lanes && top->count <= MIN(size / 2, 2 * MOST_PASSES));
    if (input->type != LANNER_FLOAT32 || top->count > MOST_SIFTED * lanes ||
        size > INT32_MAX - lanes)
        return false;
    top_step *settings = BUILD_NEW(lower->build, top_step, 1);
    if (!settings) return true;
    *settings = (top_step){top,   PICK(select_top, lower->target->isa), size, 1,
                           lanes, self->outputs[0]->readers > 0};
    const view found = view_of(lower, input);
    const axis_order order = order_of(&found);
    const bool is_innermost = order.axes[input->rank - 1] == top->axis;
    if (!suits_passes) {
        add_sieve(lower, self, settings,
                  is_innermost ? order : order_with_last(input->rank, top->axis));
        return true;
    }
    const bool is_short = size <= SHORT_LIST && (int64_t)input->count >= size * lanes &&
                          (is_innermost || inner < lanes / 2);
    step *added = is_short       ? add_short_lists(lower, self, settings)
                  : is_innermost ? add_rows(lower, self, settings, order)
                  : inner < lanes / 2
                      ? add_rows(lower, self, settings, order_with_last(input->rank, top->axis))
                      : add_columns(lower, self, settings, inner);
    if (added) added->cell_cost *= (double)top->count;
    return true;
}
