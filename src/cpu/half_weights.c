/* Keeps weights in 16 bits: packed as floats first, then narrowed two channels to a word. */
#include "cpu/packing.h"
#include "ops/layer.h"

#include <stdlib.h>

/* With fewer channels an input may be read in any layout, so that no two need be neighbours. */
#define LEAST_CHANNELS 8
/* A shallower product spends its time on its outputs, so it would lose accuracy for little speed.
 */
#define LEAST_DEPTH 34
/* Smaller weights stay in cache, where widening them would only cost time. */
#define LEAST_WIDENED_FLOATS 65536

#define WIDE_DILATION 6

/* Some windows have far quicker forms that need floats; see steps/phases.c and steps/taps.c. */
static bool needs_floats(const node *layer, const value *weights) {
    if (layer->op != &convolution_operator || weights->rank != 4) return false;
    const window *frame = &((const convolution_settings *)layer->settings)->window;
    return frame->dilation[0] >= WIDE_DILATION ||
           (frame->stride[0] > 1 && (weights->shape[2] - 1) / 2 >= frame->stride[0]);
}

bool choose_halves(arena *store, packing *job, const node *layer) {
    const cpu_target *target = job->target;
    const value *weights = job->weights;
    weight_layout *layout = &job->layout;
    const int64_t taps =
        layer->op == &convolution_operator ? shape_product(weights->shape, 2, weights->rank) : 1;
    const int64_t channels = layout->depth / taps;
    if (channels % 2 || channels < LEAST_CHANNELS || layout->depth < LEAST_DEPTH ||
        is_depthwise(target, layer) || needs_floats(layer, weights) ||
        (layer->op == &matmul_operator && weights->rank != 2))
        return true;
    layout->taps = taps;
    if (target->halves == BFLOAT_PAIRS) {
        layout->format = BFLOAT_PAIRS;
        layout->depth /= 2;
        return true;
    }
    if (layout->groups * group_floats(layout) < LEAST_WIDENED_FLOATS) return true;
    layout->format = target->halves;
    layout->panel_factors = ARENA_NEW(store, float, (size_t)(layout->groups * layout->panels));
    return layout->panel_factors != NULL;
}

weight_format format_of(const node *layer) {
    return layer->prepared ? ((const packing *)layer->prepared)->layout.format : FLOAT_WEIGHTS;
}

bool has_finite_floats(const node *layer) {
    return layer->prepared && format_of(layer) == FLOAT_WEIGHTS &&
           ((const packing *)layer->prepared)->layout.is_finite;
}

half_panel describe_halves(const weight_layout *layout, const float *packed, int64_t number,
                           range rows, float *floats) {
    const range columns = panel_columns(layout, number % layout->panels);
    const int64_t width = panel_width(layout, columns);
    return (half_panel){
        (float *)packed +
            stored_words(layout, panel_offset(layout, number / layout->panels, columns.begin)) +
            rows.begin * width / 2,
        floats,
        range_length(rows),
        layout->taps * width,
        width,
        layout->format == HALF_WEIGHTS,
        layout->panel_factors ? layout->panel_factors + number : NULL};
}

/* Where a panel would start among floats. */
static int64_t float_offset(const weight_layout *layout, int64_t number) {
    const int64_t offset = panel_offset(layout, number / layout->panels,
                                        panel_columns(layout, number % layout->panels).begin);
    return 2 * stored_words(layout, offset);
}

static void convert_panels(half_kernel *convert, const weight_layout *layout, const float *packed,
                           range panels, float *floats) {
    const range rows = {0, as_floats(*layout).depth};
    for (int64_t i = panels.begin; i < panels.end; i++) {
        const half_panel part = describe_halves(
            layout, packed, i, rows,
            floats + (float_offset(layout, i) - float_offset(layout, panels.begin)));
        convert(&part);
    }
}

bool pack_halves(packing *job, range panels) {
    const weight_layout *layout = &job->layout;
    const int64_t first = float_offset(layout, panels.begin);
    float *floats =
        allocate_aligned((size_t)(float_offset(layout, panels.end) - first) * sizeof(float));
    if (!floats) return false;
    for (int64_t i = panels.begin; i < panels.end; i++)
        if (!pack_floats(job, job->weights->data, floats + (float_offset(layout, i) - first), i,
                         (range){0, job->source.shape[job->source.rank - 2]}))
            job->has_special = true;
    half_kernel *narrow = PICK(narrow_panel, job->target->isa);
    convert_panels(narrow, layout, job->packed, panels, floats);
    if (job->balance.depth_factors) {
        /* The balance holds sums of the weights, so it must be made from the rounded ones. */
        convert_panels(PICK(widen_panel, job->target->isa), layout, job->packed, panels, floats);
        balance_panels(job, floats);
        convert_panels(narrow, layout, job->packed, panels, floats);
    }
    free(floats);
    return true;
}

void widen_panels(const cpu_target *target, const weight_layout *layout, const float *packed,
                  float *floats) {
    convert_panels(PICK(widen_panel, target->isa), layout, packed,
                   (range){0, layout->groups * layout->panels}, floats);
}

weight_layout as_floats(weight_layout layout) {
    if (layout.format == BFLOAT_PAIRS) layout.depth *= 2;
    layout.format = FLOAT_WEIGHTS;
    return layout;
}
