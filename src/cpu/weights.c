/* The layout of packed weights, and their packing when planning or in a run. */
#include "cpu/packing.h"

#include "cpu/kernels/product.h"
#include "ops/movement.h"
#include "ops/quantized_layer.h"

#include <math.h>
#include <string.h>

weight_layout lay_out_weights(const cpu_target *target, int64_t groups, int64_t depth,
                              int64_t columns) {
    const int64_t vectors = divide_up(columns, target->lanes);
    int64_t panels = divide_up(vectors * target->lanes, target->panel_columns);
    /* An even number of panels lets two threads take equal shares, unless that makes one a single
     * vector. */
    if (vectors % 2 == 0 && panels > 1 && vectors >= 2 * round_up(panels, 2))
        panels = round_up(panels, 2);
    return (weight_layout){groups, depth, columns, target->lanes, vectors, panels};
}

double product_cycles(const weight_layout *layout, bool paired) {
    return (double)layout->vectors *
           (paired ? (double)layout->depth * 0.36 + 3 : (double)layout->depth / 2);
}

double balancing_cycles(const weight_layout *layout) {
    return 3.5 * (double)divide_up(layout->depth, layout->lanes) + 6;
}

bool has_small_groups(const cpu_target *target, const node *layer) {
    if (layer->op != &convolution_operator) return false;
    const int64_t groups = ((const convolution_settings *)layer->settings)->groups;
    const int64_t *shape = layer->inputs[LAYER_WEIGHTS]->shape, size = shape[1];
    return groups > 1 && shape[0] / groups == size && size > 1 && size < target->lanes &&
           (size & (size - 1)) == 0;
}

bool is_depthwise(const cpu_target *target, const node *layer) {
    if (layer->op == &matmul_operator) return false;
    const int64_t groups = ((const convolution_settings *)layer->settings)->groups;
    const int64_t *shape = layer->inputs[LAYER_WEIGHTS]->shape;
    if (layer->op == &deconvolution_operator) return groups > 1 && shape[1] == 1;
    return groups > 1 && (shape[1] == 1 || 4 * (shape[0] / groups) <= target->lanes ||
                          has_small_groups(target, layer));
}

static view with_last_axes_swapped(const view *source) {
    return permuted(source, order_with_last(source->rank, source->rank - 2));
}

static view matmul_source(const node *layer, view weights) {
    if (weights.rank == 1) reshape_view(&weights, SHAPE(weights.shape[0], 1), &weights);
    else if (((const matmul_settings *)layer->settings)->transposed_weights)
        weights = with_last_axes_swapped(&weights);
    return weights.rank > 2 ? weights
                            : broadcast(&weights, SHAPE(1, weights.shape[0], weights.shape[1]));
}

packing describe_packing(const cpu_target *target, const node *layer, view weights) {
    if (is_quantized_layer(layer)) return describe_bytes(target, layer);
    packing job = {target, .taps = 1, .weights = layer->inputs[LAYER_WEIGHTS],
                   .scale = layer->inputs[LAYER_SCALE]};
    const bool depthwise = is_depthwise(target, layer);
    if (layer->op == &matmul_operator) {
        job.source = matmul_source(layer, weights);
    } else {
        const int64_t stated_groups = ((const convolution_settings *)layer->settings)->groups;
        const int64_t groups = depthwise ? 1 : stated_groups;
        /* A depthwise deconvolution has one output for each group. */
        const int64_t rows =
            depthwise && layer->op == &deconvolution_operator ? stated_groups : weights.shape[0];
        if (layer->op == &deconvolution_operator && !depthwise)
            job.taps = shape_product(weights.shape, 2, weights.rank);
        reshape_view(&weights, SHAPE(groups, rows / groups, view_count(&weights) / rows),
                     &job.source);
        if (layer->op == &convolution_operator || depthwise)
            job.source = with_last_axes_swapped(&job.source);
    }
    const int64_t *shape = job.source.shape, depth_axis = job.source.rank - 2;
    job.layout = lay_out_weights(target, shape_product(shape, 0, (int)depth_axis),
                                 shape[depth_axis], shape[depth_axis + 1]);
    if (depthwise) job.layout.panels = job.layout.vectors;
    return job;
}

size_t packed_bytes(const weight_layout *layout) {
    return size_product((size_t)stored_words(layout, group_floats(layout)) * sizeof(float),
                        (size_t)layout->groups);
}

static bool pack_taps_apart(const packing *job, const panel_packing *part, const float *scale,
                            range columns) {
    const int64_t channels = job->layout.columns / job->taps,
                  width = panel_width(&job->layout, columns);
    bool is_finite = true;
    memset(part->panel, 0, (size_t)(part->depth * width) * sizeof(float));
    for (int64_t column = columns.begin; column < columns.end; column++) {
        const int64_t channel = column % channels,
                      from = channel * job->taps + column / channels - columns.begin;
        for (int64_t k = 0; k < part->depth; k++) {
            float weight;
            memcpy(&weight,
                   (const char *)part->source +
                       (k * part->depth_stride + from) * (int64_t)sizeof weight,
                   sizeof weight);
            if (scale) weight *= scale[channel];
            part->panel[k * width + column - columns.begin] = weight;
            is_finite &= isfinite(weight) != 0;
        }
    }
    return is_finite;
}

const char *first_source(const packing *job, const void *source, int64_t panel, int64_t row) {
    const int64_t *strides = job->source.strides + job->source.rank - 2;
    const int64_t first =
        row_start(&job->source, job->source.rank - 2, panel / job->layout.panels) +
        row * strides[0] +
        panel_columns(&job->layout, panel % job->layout.panels).begin * strides[1];
    return (const char *)source + first * (int64_t)job->source.element_size;
}

bool pack_floats(const packing *job, const void *source, float *panel, int64_t number, range rows) {
    const weight_layout *layout = &job->layout;
    const int64_t group = number / layout->panels,
                  *strides = job->source.strides + job->source.rank - 2;
    const range columns = panel_columns(layout, number % layout->panels);
    /* The matrices of a batched product share one scale. */
    const float *scale = job->scale ? job->scale->data : NULL;
    if (scale) scale += group * (layout->columns / job->taps) % (int64_t)job->scale->count;
    panel_packing part = {panel + rows.begin * panel_width(layout, columns),
                          first_source(job, source, number, rows.begin),
                          range_length(rows),
                          range_length(columns),
                          strides[0],
                          strides[1]};
    if (job->taps > 1) return pack_taps_apart(job, &part, scale, columns);
    part.scale = scale ? scale + columns.begin : NULL;
    return PICK(pack_panel, job->target->isa)(&part);
}

bool pack_part(const packing *job, const void *source, float *packed, int64_t number, range rows) {
    const weight_layout *layout = &job->layout;
    const int64_t column = panel_columns(layout, number % layout->panels).begin;
    return pack_floats(job, source, packed + panel_offset(layout, number / layout->panels, column),
                       number, rows);
}

static lanner_status run_packing(const task *work) {
    const packing *job = work->settings;
    for (int64_t group = work->rows.begin; group < work->rows.end; group++)
        for (int64_t panel = work->columns.begin; panel < work->columns.end; panel++)
            pack_part(job, work->data[0], work->data[1], group * job->layout.panels + panel,
                      (range){0, job->layout.depth});
    return LANNER_OK;
}

static view add_packing_step(lowering *lower, const packing *job) {
    const weight_layout *layout = &job->layout;
    const view packed = temporary(lower, sizeof(float), SHAPE(layout->groups, group_floats(layout)),
                                  plain_order(), false);
    step *added = add_step(lower, "pack", run_packing, job, layout->groups, 2);
    if (!added) return packed;
    added->operands[0] = read_all(&job->source);
    added->operands[1] = write_rows(lower, &packed, 1);
    added->columns = layout->panels;
    added->cell_cost = vector_cost(lower, group_floats(layout) / layout->panels, 3);
    return packed;
}

/* A product's weights can be packed from any view that is contiguous along depth or columns. */
static view packable_view(lowering *lower, const node *layer) {
    const value *weights = layer->inputs[LAYER_WEIGHTS];
    const view found = view_of(lower, weights);
    if (layer->op == &matmul_operator && found.rank >= 2) {
        const int64_t *shape = found.shape + found.rank - 2,
                      *strides = found.strides + found.rank - 2;
        if (shape[0] > 1 && shape[1] > 1 && (strides[0] == 1 || strides[1] == 1)) return found;
    }
    return dense_input(lower, weights);
}

view layer_weights(lowering *lower, const node *layer, weight_layout *layout) {
    const packing *ready = layer->prepared;
    if (!ready) {
        const packing described =
            describe_packing(lower->target, layer, packable_view(lower, layer));
        *layout = described.layout;
        packing *job = BUILD_NEW(lower->build, packing, 1);
        if (!job) return constant_view(lower, NULL, sizeof(float), 0);
        *job = described;
        if (!job->weights->data) return add_packing_step(lower, job);
        job->packed = build_array(lower->build, 1, size_sum(packed_bytes(layout), CACHE_LINE));
        if (job->packed) job->packed += -(uintptr_t)job->packed % CACHE_LINE / sizeof(float);
        const range panels = {0, job->packed ? layout->groups * layout->panels : 0};
        if (layout->format == BYTE_WEIGHTS && reserve_byte_sums(lower->build->memory, job))
            pack_bytes(job, panels);
        else if (layout->format == BYTE_WEIGHTS)
            build_check(lower->build, out_of_memory(lower->build->error));
        for (int64_t i = 0; layout->format == FLOAT_WEIGHTS && i < panels.end; i++)
            pack_part(job, job->weights->data, job->packed, i, (range){0, layout->depth});
        ready = job;
    }
    *layout = ready->layout;
    return constant_view(lower, ready->packed, sizeof(float),
                         stored_words(layout, layout->groups * group_floats(layout)));
}

float *derived_weights(lowering *lower, const node *layer, int form, int64_t floats, bool *is_new) {
    packing *ready = layer->prepared;
    if (!ready || !build_ok(lower->build)) return NULL;
    *is_new = !ready->derived[form];
    if (*is_new) ready->derived[form] = arena_pages(ready->store, (size_t)floats * sizeof(float));
    arena_fill_pages(ready->store, lower->target->threads);
    if (!ready->derived[form]) build_check(lower->build, out_of_memory(lower->build->error));
    return ready->derived[form];
}
