/* Decides at load which panels of weights can be paired without losing accuracy. */
#include "cpu/pairing.h"

#include "ops/layer.h"

#include <math.h>
#include <stdlib.h>

/* Below these, preparing the rows costs what pairing saves. */
#define LEAST_DEPTH 96
#define LEAST_COLUMNS 96
/* A sum loses about as many times its accuracy as its column differs in size from the usual one.
 * These bounds on that ratio keep the error within Winograd convolution's. */
#define LEAST_SIZE (1.0f / 24)
#define MOST_SIZE 8.0f
/* A column's mean magnitude over its size. Sparse ones, such as a permutation's, stay exact. */
#define LEAST_DENSITY 0.25f
/* Within this range no scale or square overflows. */
#define MOST_MEAN_SQUARE 1e20f

bool reserve_pairing(const cpu_target *target, arena *store, const node *layer,
                     weight_layout *layout) {
    const bool has_taps = layer->op == &convolution_operator &&
                          layer->inputs[LAYER_WEIGHTS]->shape[1] != layout->depth;
    if (!target->pairs || has_taps || is_depthwise(layer) || layout->groups != 1 ||
        layout->depth < LEAST_DEPTH || layout->columns < LEAST_COLUMNS)
        return true;
    const int64_t terms = layout->vectors * layout->lanes * chunk_count(layout->depth);
    pairing *made = ARENA_NEW(store, pairing, 1);
    if (!made) return false;
    *made = (pairing){.kernels = PICK(paired_product, target->isa),
                      .row_shares = ARENA_NEW(store, float, (size_t)layout->depth),
                      .column_terms = arena_pages(store, (size_t)terms * sizeof(float)),
                      .is_even = ARENA_NEW(store, bool, (size_t)layout->panels)};
    layout->pairing = made;
    return made->row_shares && made->column_terms && made->is_even;
}

static bool is_even(const weight_layout *layout, range columns, const float *squares,
                    const float *magnitudes) {
    const float depth = (float)layout->depth, usual = sqrtf(layout->pairing->mean_square);
    for (int64_t j = columns.begin; j < columns.end; j++) {
        const float size = sqrtf(squares[j] / depth);
        if (size < LEAST_SIZE * usual || size > MOST_SIZE * usual ||
            magnitudes[j] / depth < LEAST_DENSITY * size)
            return false;
    }
    return range_length(columns) > layout->lanes;
}

static void judge_weights(const weight_layout *layout, const float *row_squares,
                          const float *squares, const float *magnitudes) {
    pairing *found = layout->pairing;
    double total = 0;
    for (int64_t j = 0; j < layout->columns; j++) total += squares[j];
    found->mean_square = (float)(total / (double)(layout->depth * layout->columns));
    if (!(found->mean_square < MOST_MEAN_SQUARE && found->mean_square > 1 / MOST_MEAN_SQUARE))
        return;
    for (int64_t k = 0; k < layout->depth; k++) {
        float sum = 0;
        for (int64_t i = 0; i < layout->lanes; i++) sum += row_squares[k * layout->lanes + i];
        found->row_shares[k] = sum / (float)layout->columns / found->mean_square;
    }
    for (int64_t panel = 0; panel < layout->panels; panel++) {
        found->is_even[panel] = is_even(layout, panel_columns(layout, panel), squares, magnitudes);
        found->is_useful |= found->is_even[panel];
    }
}

void survey_weights(const weight_layout *layout, const float *packed) {
    if (!layout->pairing) return;
    const int64_t width = layout->vectors * layout->lanes;
    /* Without this memory the layer is merely not paired. */
    float *squares = calloc((size_t)(2 * width + layout->depth * layout->lanes), sizeof(float));
    if (!squares) return;
    float *magnitudes = squares + width, *row_squares = magnitudes + width;
    for (int64_t panel = 0; panel < layout->panels; panel++) {
        const range columns = panel_columns(layout, panel);
        layout->pairing->kernels->survey(
            &(panel_survey){packed + panel_offset(layout, 0, columns.begin), layout->depth,
                            panel_width(layout, columns), terms_of_panel(layout, columns),
                            row_squares, squares + columns.begin, magnitudes + columns.begin});
    }
    judge_weights(layout, row_squares, squares, magnitudes);
    free(squares);
}
