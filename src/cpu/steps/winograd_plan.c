/* Chooses, from estimates of their cycles, whether and how a layer runs as Winograd convolution. */
#include "base/team.h"
#include "cpu/steps/winograd.h"

#include <stdlib.h>

/* The most memory that one layer's stored weights may take: for each tile that uses them, and in
 * all. */
#define STORED_BYTES_PER_TILE 4e5
#define MOST_STORED_BYTES 18e6
/* Bytes a cycle at which stored weights stream. */
#define STREAM_RATE 12.0

typedef struct {
    const cpu_target *target;
    const geometry *shape;
    int64_t batch, groups, channels, columns; /* the last two in each group */
    bool may_store;
    bool has_pairs; /* direct convolution would multiply bfloat16 */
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
    const int64_t outputs = side - layer->shape->kernel[2] + 1, *size = layer->shape->output;
    return layer->batch * divide_up(size[1], outputs) * divide_up(size[2], outputs);
}

static method estimate(const problem *layer, int side, weight_source source) {
    const int64_t lanes = layer->target->lanes, channels = layer->channels,
                  at_once = DIRECT_SUMS / side;
    const double positions = side * side, vectors = (double)divide_up(layer->columns, lanes);
    const double weight_vectors = positions * vectors * (double)channels;
    const int64_t most_chunk = source == STORED ? 128 : 96;
    method result = {side,
                     source,
                     MOST_BLOCK_TILES,
                     round_up(divide_up(channels, divide_up(channels, most_chunk)), lanes),
                     .input_cycles = 5 * positions * (double)divide_up(channels, lanes),
                     .tile_cycles = 0.53 * weight_vectors + 5 * positions * vectors,
                     .block_cycles = 25 * positions * vectors};
    int64_t tiles = tile_count(layer, side);
    if (source == IN_CACHE) result.block_cycles += weight_vectors * (double)lanes / 4;
    if (source == IN_REGISTERS) {
        tiles = round_up(tiles, at_once);
        result.block_tiles = MOST_DIRECT_TILES;
        result.chunk = DIRECT_CHUNK;
        result.tile_cycles += weight_vectors * (double)(side + 7) / 2 / (double)(at_once * side);
        result.block_cycles = 0;
    }
    result.block_tiles = MIN(result.block_tiles, tiles);
    const double blocks = (double)divide_up(tiles, result.block_tiles);
    const double stored_bytes = weight_vectors * (double)lanes * sizeof(float);
    result.cycles =
        (double)tiles * (result.input_cycles + result.tile_cycles) + blocks * result.block_cycles;
    if (source == STORED)
        result.cycles =
            MAX(result.cycles, stored_bytes / STREAM_RATE) + stored_bytes / STREAM_RATE / 4;
    const bool is_possible =
        source == STORED
            ? layer->may_store && stored_bytes * (double)layer->groups <=
                                      MIN((double)tiles * STORED_BYTES_PER_TILE, MOST_STORED_BYTES)
            : source == IN_CACHE ||
                  (layer->target->registers >= 32 && side >= 6 && layer->shape->kernel[2] == 3);
    if (!is_possible) result.side = 0;
    return result;
}

static method choose_method(const problem *layer) {
    const geometry *shape = layer->shape;
    const double products =
        (double)(layer->batch * pixel_count(shape->output) * shape->taps) * (double)layer->channels;
    method best = {.cycles = (layer->has_pairs ? 0.25 : 0.52) * products *
                             (double)divide_up(layer->columns, layer->target->lanes)};
    for (int side = 4; side <= MAX_WINOGRAD_SIDE; side++) {
        for (weight_source source = STORED;
             source <= IN_REGISTERS && has_winograd(side, shape->kernel[2]); source++) {

            const method next = estimate(layer, side, source);
            if (next.side && next.cycles < best.cycles) best = next;
        }
    }
    return best;
}

static bool suits_winograd(const geometry *shape) {
    for (int axis = 1; axis < 3; axis++)
        if (shape->stride[axis] != 1 || shape->dilation[axis] != 1) return false;
    return shape->first_axis == 1 && shape->kernel[1] == shape->kernel[2] &&
           pixel_count(shape->input) > 0;
}

/* An odd number of cache lines keeps the positions in different sets of the cache. */
static int64_t position_pitch(int64_t floats) { return round_up(floats, 32) + 16; }

static void set_costs(const winograd_step *self, const method *chosen, step *added) {
    const weight_layout *layout = &self->layout;
    const int64_t outputs = tile_outputs(self), width = self->shape.output[2];
    added->operands[STEP_RESIDUAL].may_be_overwritten = self->output.kernel_adds;
    added->granule = width;
    /* An image that is lower than a tile still takes a whole one. */
    added->quantum = MIN(outputs, self->shape.output[1]) * width;
    const double tiles_per_row = (double)divide_up(width, outputs) / (double)added->quantum,
                 panels = (double)layout->panels;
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
    const int64_t floats =
        layout->groups * group_floats(layout) / self->shape.taps * self->side * self->side;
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

bool winograd_steps(lowering *lower, const node *layer, const geometry *shape) {
    const cpu_target *target = lower->target;
    const value *input = layer->inputs[LAYER_INPUT], *weights = layer->inputs[LAYER_WEIGHTS];
    const int64_t channels = weights->shape[1], groups = input->shape[1] / channels;
    if (!suits_winograd(shape)) return false;
    const method chosen = choose_method(
        &(problem){target, shape, input->shape[0], groups, channels, weights->shape[0] / groups,
                   layer->prepared != NULL, format_of(layer) == BFLOAT_PAIRS});
    if (!chosen.side) return false;

    static const char *const names[] = {
        [4] = "winograd 4x4", [6] = "winograd 6x6", "winograd 7x7", "winograd 8x8"};
    const axis_order order = order_with_last(input->rank, 1);
    const view matrix = matrix_input(lower, input, order);
    const layer_views views = view_layer(lower, layer, order);
    winograd_step *self = BUILD_NEW(lower->build, winograd_step, 1);
    step *added = add_layer_step(lower, names[chosen.side], run_winograd, self,
                                 read_rows(lower, &matrix, 1, map_geometry(lower, shape)), &views);
    if (!added) return true;
    const int64_t width = divide_up(views.layout.vectors, views.layout.panels) * target->lanes;
    *self = (winograd_step){
        .shape = *shape,
        .layout = as_floats(views.layout),
        .halves = views.layout,
        .output = plan_output(lower, &views, true),
        .side = chosen.side,
        .kernel = (int)shape->kernel[2],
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
    added->scratch_bytes =
        (size_t)(self->side * (self->weight_position + self->side * position_floats)) *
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
