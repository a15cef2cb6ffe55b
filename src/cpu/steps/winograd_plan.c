/* Chooses, from estimates of their cycles, whether and how a layer runs as Winograd convolution. */
#include "base/team.h"
#include "cpu/steps/winograd.h"

#include <stdlib.h>

/* The most memory that one layer's stored weights may take: for each tile that uses them, and in
 * all. */
#define STORED_BYTES_PER_TILE 4e5
#define MOST_STORED_BYTES 18e6
/* With fewer, most lanes of the input's transform are idle. */
#define LEAST_CHANNELS 8
/* Bytes a cycle at which stored weights stream. */
#define STREAM_RATE 11.0

typedef struct {
    const cpu_target *target;
    geometry shape; /* of stride 1, on two axes */
    int kernel;
    bool is_linear;
    int64_t batch, groups, channels, columns; /* the last two in each group */
    bool may_store;
    double direct_cycles; /* that a method must beat, for one group */
} problem;

typedef struct {
    int side; /* 0 for direct convolution */
    weight_source source;
    int64_t block_tiles, chunk;
    /* Cycles for one group: for each tile, and for each block. */
    double input_cycles, tile_cycles, block_cycles;
    double cycles;
} method;

static int64_t tile_count(const problem *layer, int side) {
    return layer->batch * tiles_along(&layer->shape, side, 1) * tiles_along(&layer->shape, side, 2);
}

static method estimate(const problem *layer, int side, weight_source source) {
    const int64_t lanes = layer->target->lanes, channels = layer->channels,
                  at_once = DIRECT_SUMS / side;
    const double positions = (double)position_count(side, layer->is_linear),
                 vectors = (double)divide_up(layer->columns, lanes);
    const double weight_vectors = positions * vectors * (double)channels;
    const int64_t most_chunk = source == STORED ? 128 : 96;
    method result = {side,
                     source,
                     MOST_BLOCK_TILES,
                     round_up(divide_up(channels, divide_up(channels, most_chunk)), lanes),
                     .input_cycles = 5 * positions * (double)divide_up(channels, lanes),
                     .tile_cycles = 0.53 * weight_vectors + 5 * positions * vectors,
                     .block_cycles = 25 * positions * vectors};
    /* Threads beyond the panels divide the tiles, and each of them needs all the weights. */
    const int64_t panels = layer->groups * divide_up(layer->columns, layer->target->panel_columns),
                  parts = MIN(divide_up(layer->target->threads, panels),
                              layer->batch * tiles_along(&layer->shape, side, 1));
    int64_t tiles = tile_count(layer, side);
    if (source == IN_CACHE) result.block_cycles += weight_vectors * (double)lanes / 4;
    if (source == IN_REGISTERS) {
        tiles = round_up(tiles, at_once * parts);
        result.block_tiles = MOST_DIRECT_TILES;
        result.chunk = DIRECT_CHUNK;
        result.tile_cycles += weight_vectors * (double)(side + 7) / 2 / (double)(at_once * side);
        result.block_cycles = 0;
    }
    result.block_tiles = MIN(result.block_tiles, tiles);
    const double blocks = (double)MAX(divide_up(tiles, result.block_tiles), parts);
    const double stored_bytes = weight_vectors * (double)lanes * sizeof(float);
    const double streaming = stored_bytes * (double)parts / STREAM_RATE;
    result.cycles =
        (double)tiles * (result.input_cycles + result.tile_cycles) + blocks * result.block_cycles;
    if (source == STORED) result.cycles = MAX(result.cycles, streaming) + streaming / 4;
    const bool is_possible =
        source == STORED
            ? layer->may_store && stored_bytes * (double)layer->groups <=
                                      MIN((double)tiles * STORED_BYTES_PER_TILE, MOST_STORED_BYTES)
            : source == IN_CACHE || (layer->target->registers >= 32 && side >= 6 &&
                                     layer->kernel == 3 && !layer->is_linear);
    if (!is_possible) result.side = 0;
    return result;
}

static method choose_method(const problem *layer) {
    method best = {.cycles = layer->direct_cycles};
    for (int i = 0; i < FORM_COUNT; i++) {
        if (!is_form(i, forms[i].side, layer->kernel, layer->is_linear)) continue;
        for (weight_source source = STORED; source <= IN_REGISTERS; source++) {
            const method next = estimate(layer, forms[i].side, source);
            if (next.side && next.cycles < best.cycles) best = next;
        }
    }
    return best;
}

/* A sequence is an image one pixel wide. */
static geometry upright(const geometry *shape) {
    geometry turned = *shape;
    int64_t *const sizes[] = {turned.input,    turned.output, turned.kernel, turned.stride,
                              turned.dilation, turned.before, turned.after};
    for (size_t i = 0; shape->first_axis == 2 && i < COUNT_OF(sizes); i++) {
        sizes[i][1] = sizes[i][2];
        sizes[i][2] = sizes[i][0];
    }
    turned.first_axis = 1;
    return turned;
}

static bool can_phase(const node *layer, const geometry *shape) {
    return shape->first_axis == 1 && shape->stride[1] == shape->stride[2] &&
           shape->kernel[1] == shape->kernel[2] && shape->stride[1] < shape->kernel[1] &&
           shape->dilation[1] == 1 && shape->dilation[2] == 1 && has_finite_floats(layer) &&
           layer->inputs[LAYER_INPUT]->shape[1] == layer->inputs[LAYER_WEIGHTS]->shape[1];
}

/* Its kernel is 0 if Winograd's method does not apply. */
static problem describe_problem(const cpu_target *target, const node *layer,
                                const geometry *shape) {
    const value *input = layer->inputs[LAYER_INPUT], *weights = layer->inputs[LAYER_WEIGHTS];
    const int64_t channels = weights->shape[1], groups = input->shape[1] / channels;
    problem found = {target,
                     upright(shape),
                     .batch = input->shape[0],
                     groups,
                     channels,
                     weights->shape[0] / groups,
                     layer->prepared != NULL};
    found.direct_cycles = (format_of(layer) == BFLOAT_PAIRS ? 0.25 : 0.52) *
                          share_inside(layer, shape) *
                          (double)(found.batch * pixel_count(shape->output)) * (double)shape->taps *
                          (double)channels * (double)divide_up(found.columns, target->lanes);
    if (shape->first_axis == 0 || !input->count) return found;
    if (pixel_count(shape->stride) > 1) {
        if (!can_phase(layer, shape)) return found;
        found.shape = phased_geometry(shape);
        found.channels *= pixel_count(shape->stride);
        found.direct_cycles -= (double)(found.batch * pixel_count(found.shape.input)) *
                               phasing_cycles(channels, shape->stride[1]);
    }
    const int64_t *kernel = found.shape.kernel, longest = MAX(kernel[1], kernel[2]);
    found.is_linear = MIN(kernel[1], kernel[2]) == 1;
    for (int axis = 1; axis < 3; axis++)
        if (kernel[axis] == 1) found.shape.dilation[axis] = 1;
    if ((found.is_linear || kernel[1] == kernel[2]) && longest < MAX_WINOGRAD_SIDE &&
        found.channels >= LEAST_CHANNELS)
        found.kernel = (int)longest;
    return found;
}

/* An odd number of cache lines keeps the positions in different sets of the cache. */
static int64_t position_pitch(int64_t floats) { return round_up(floats, 32) + 16; }

static void set_costs(const winograd_step *self, const method *chosen, step *added) {
    const weight_layout *layout = &self->layout;
    const int64_t outputs = tile_reach(&self->shape, self->side, 1), width = self->shape.output[2];
    added->operands[STEP_RESIDUAL].may_be_overwritten = self->output.kernel_adds;
    added->granule = width;
    /* An image that is lower than a tile still takes a whole one. */
    added->quantum = MIN(outputs, self->shape.output[1]) * width;
    const double tiles_per_row = (double)(tiles_along(&self->shape, self->side, 2) *
                                          MIN(self->shape.dilation[1], self->shape.output[1])) /
                                 (double)added->quantum,
                 panels = (double)layout->panels;
    /* So many tiles cost no more than one. */
    const int64_t together = self->source == IN_REGISTERS ? DIRECT_SUMS / self->side : 1;
    added->quantum *= divide_up(together, tiles_along(&self->shape, self->side, 2));
    added->columns = layout->groups * layout->panels;
    added->cell_cost =
        tiles_per_row *
        (chosen->tile_cycles + chosen->block_cycles / (double)self->block_tiles / 2) / panels;
    added->column_cost = chosen->block_cycles / panels;
    if (layout->groups == 1) added->row_cost = tiles_per_row * chosen->input_cycles;
    else added->cell_cost += tiles_per_row * chosen->input_cycles / panels;
}

static void store_weights(lowering *lower, const node *layer, winograd_step *self, step *added) {
    const weight_layout *layout = &self->layout;
    const int64_t floats = layout->groups * group_floats(layout) / self->shape.taps *
                           position_count(self->side, self->is_linear);
    winograd_transform job = {self, (const float *)added->operands[STEP_WEIGHTS].buffer->offset};
    const bool widens = self->halves.format != FLOAT_WEIGHTS;
    /* Its pages cost nothing unless they are used. It comes first, since a new form must be filled.
     */
    float *widened =
        widens ? allocate_aligned((size_t)(layout->groups * group_floats(layout)) * sizeof(float))
               : NULL;
    if (widens && !widened) build_check(lower->build, out_of_memory(lower->build->error));
    bool is_new = false;
    job.transformed = derived_weights(lower, layer, self->side, floats, &is_new);
    if (job.transformed && is_new) {
        if (widens) widen_panels(lower->target, &self->halves, job.packed, widened);
        if (widens) job.packed = widened;
        team_for(lower->target->threads, (size_t)(layout->groups * layout->panels), transform_panel,
                 &job);
    }
    free(widened);
    self->transformed = job.transformed;
    added->weight_bytes = (size_t)floats * sizeof(float);
}

bool winograd_steps(lowering *lower, const node *layer, const geometry *stated) {
    const cpu_target *target = lower->target;
    const problem found = describe_problem(target, layer, stated);
    const method chosen = choose_method(&found);
    if (!chosen.side) return false;

    static const char *const names[] = {[1] = "winograd line",
                                        [4] = "winograd 4x4",
                                        [6] = "winograd 6x6",
                                        "winograd 7x7",
                                        "winograd 8x8"};
    const value *input = layer->inputs[LAYER_INPUT];
    const geometry *shape = &found.shape;
    const int64_t channels = found.channels, stride = stated->stride[2];
    const axis_order order = order_with_last(input->rank, 1);
    const view matrix =
        stride > 1 ? phased_input(lower, input, stated) : matrix_input(lower, input, order);
    layer_views views = view_layer(lower, layer, order);
    if (stride > 1) phase_weights(lower, layer, stated, &views);
    winograd_step *self = BUILD_NEW(lower->build, winograd_step, 1);
    step *added =
        add_layer_step(lower, names[found.is_linear ? 1 : chosen.side], run_winograd, self,
                       read_rows(lower, &matrix, 1, map_geometry(lower, shape)), &views);
    if (!added) return true;
    const int64_t width = divide_up(views.layout.vectors, views.layout.panels) * target->lanes;
    *self = (winograd_step){
        .shape = *shape,
        .layout = as_floats(views.layout),
        .halves = views.layout,
        .output = plan_output(lower, &views, true),
        .side = chosen.side,
        .kernel = found.kernel,
        .is_linear = found.is_linear,
        .stride = stride,
        .extent = MAX(stated->kernel[1], stated->kernel[2]),
        .source = chosen.source,
        .input_pitch = matrix.strides[0],
        .channels = channels,
        .block_tiles = chosen.block_tiles,
        .chunk = chosen.chunk,
        .input_position = chosen.source == IN_REGISTERS
                              ? DIRECT_POSITION
                              : position_pitch(chosen.block_tiles * chosen.chunk),
        .weight_position = chosen.source == IN_CACHE ? position_pitch(chosen.chunk * width) : 0,
        .product_position = position_pitch(chosen.block_tiles * width),
        .multiply = PICK(multiply_panel, target->isa),
        .multiply_untransformed = PICK(multiply_untransformed, target->isa),
        .transform_inputs = PICK(transform_inputs, target->isa),
        .transform_outputs = PICK(transform_outputs, target->isa),
        .transform_weights = PICK(transform_weights, target->isa)};
    const int64_t position_floats =
        self->product_position + divide_up(channels, self->chunk) * self->input_position;
    added->scratch_bytes = (size_t)(self->side * self->weight_position +
                                    position_count(self->side, self->is_linear) * position_floats) *
                           sizeof(float);
    if (chosen.source == STORED) {
        store_weights(lower, layer, self, added);
    } else if (views.layout.format != FLOAT_WEIGHTS) {
        self->widen = PICK(widen_panel, target->isa);
        self->widened_scratch = added->scratch_bytes;
        added->weight_bytes *= 2; /* as many floats pass through the cache */
        added->scratch_bytes += (size_t)(self->chunk * shape->taps * width) * sizeof(float);
    }
    set_costs(self, &chosen, added);
    return true;
}
