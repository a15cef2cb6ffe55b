/* Chooses the panels of a product that the folded tile does sooner, and runs them in pieces. */
#include "cpu/steps/product.h"

#define FOLDED_FORM 1
/* The folded form is kept beside the plain one, so it must be small. */
#define MOST_FOLDED_FLOATS ((int64_t)128 << 10)

typedef struct {
    int64_t columns, vectors;
    int fold;
} piece;

/* The first piece of so many columns. */
static piece first_piece(const product_plan *plan, int64_t columns) {
    const int64_t lanes = plan->layout.lanes, room = plan->folded.panel_columns;
    const int fold = 4 * columns <= room && plan->folded.channels % 4 == 0 ? 4 : 2;
    columns = MIN(columns, room / fold);
    return (piece){columns, divide_up(columns * fold, lanes), fold};
}

/* Cycles for a row at one step. One vector has a load for each multiply-add, and few sums. */
static double step_cycles(int64_t vectors) { return vectors > 1 ? (double)vectors / 2 : 0.68; }

static bool gains_by_folding(const product_plan *plan, int64_t columns) {
    const double depth = (double)plan->layout.depth;
    double gain = depth * step_cycles(divide_up(columns, plan->layout.lanes));
    for (piece next; columns > 0; columns -= next.columns) {
        next = first_piece(plan, columns);
        gain -= depth / next.fold * step_cycles(next.vectors) + 1.5 * (double)next.vectors + 1;
    }
    return gain > 0;
}

static void fold_panel(const product_plan *plan, const float *panel, range columns, float *folded) {
    const folded_plan *self = &plan->folded;
    const int64_t width = panel_width(&plan->layout, columns);
    piece next;
    for (int64_t first = 0; first < range_length(columns); first += next.columns) {
        next = first_piece(plan, range_length(columns) - first);
        for (int64_t tap = 0; tap < self->taps; tap++) {
            for (int64_t k = 0; k < self->channels; k += next.fold) {
                for (int64_t i = 0; i < next.columns * next.fold; i++)
                    folded[i] = panel[((k + i % next.fold) * self->taps + tap) * width + first +
                                      i / next.fold];
                folded += next.vectors * plan->layout.lanes;
            }
        }
    }
}

void plan_folded(lowering *lower, const layer_views *views, int64_t taps, product_plan *plan) {
    const weight_layout *layout = &plan->layout;
    folded_plan *self = &plan->folded;
    const int64_t floats = layout->groups * group_floats(layout);
    if (layout->format != FLOAT_WEIGHTS || layout->balance || floats > MOST_FOLDED_FLOATS ||
        layout->depth / taps % 2 || views->weights.shape[0] != floats)
        return;
    *self = (folded_plan){taps, layout->depth / taps, lower->target->panel_columns,
                          PICK(multiply_folded, lower->target->isa)};
    self->folds_first = gains_by_folding(plan, range_length(panel_columns(layout, 0)));
    self->folds_last =
        gains_by_folding(plan, range_length(panel_columns(layout, layout->panels - 1)));
    bool is_new = false;
    float *folded = self->folds_first || self->folds_last
                        ? derived_weights(lower, lower->node, FOLDED_FORM, floats, &is_new)
                        : NULL;
    for (int64_t i = 0; folded && is_new && i < layout->groups * layout->panels; i++) {
        const range columns = panel_columns(layout, i % layout->panels);
        const int64_t offset = panel_offset(layout, i / layout->panels, columns.begin);
        fold_panel(plan, (const float *)views->weights.buffer->offset + offset, columns,
                   folded + offset);
    }
    self->weights = folded;
}

bool multiply_folded_panel(const product_plan *plan, const task *work, int64_t group, range columns,
                           const row_set *sets, int set_count) {
    const folded_plan *self = &plan->folded;
    const weight_layout *layout = &plan->layout;
    if (!self->weights ||
        !(columns.end == layout->columns ? self->folds_last : !columns.begin && self->folds_first))
        return false;
    const float *weights = self->weights + panel_offset(layout, group, columns.begin);
    for (piece next; columns.begin < columns.end; columns.begin += next.columns) {
        next = first_piece(plan, range_length(columns));
        for (const row_set *set = sets; set < sets + set_count; set++) {
            folded_product job = {
                place_output(plan, work, set, group * layout->columns + columns.begin), self->taps,
                next.fold};
            job.product.depth = self->channels;
            job.product.columns = next.columns;
            job.product.weights = weights;
            place_input(&job.product, set, group, 0);
            self->multiply(&job);
        }
        weights += layout->depth / next.fold * next.vectors * layout->lanes;
    }
    return true;
}
