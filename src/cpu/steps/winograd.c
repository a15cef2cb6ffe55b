/* Winograd convolution. For each block of tiles: transform the input, multiply at each position,
 * and transform back, all within one core's cache.
 *
 * The weights are transformed as they are used, from the same panels that direct convolution reads.
 * Stored transformed they would be up to seven times as large, and on small maps streaming that
 * would cost more than the arithmetic it saves. */
#include "cpu/kernels/winograd.h"
#include "cpu/steps/layer.h"
#include <stdlib.h>
static double knob(const char *name, double usual) {
    const char *text = getenv(name);
    return text ? atof(text) : usual;
}

#define LEAST_BLOCK_TILES ((int64_t)knob("K_LEAST", 32))
#define MOST_BLOCK_TILES 64
#define MOST_CHUNK ((int64_t)knob("K_CHUNK", 64))

typedef struct {
    geometry shape;
    weight_layout layout;
    layer_output output;
    int side, kernel;
    int64_t input_pitch, channels; /* the second in each group */
    int64_t block_tiles, chunk;    /* the channels that are multiplied at a time */
    /* Floats from one position to the next, in the three parts of the scratch memory. */
    int64_t input_position, weight_position, product_position;
    panel_kernel *multiply;
    winograd_kernel *transform_inputs, *transform_outputs;
    winograd_weight_kernel *transform_weights;
} winograd_step;

typedef struct {
    winograd_tile tiles[MOST_BLOCK_TILES];
    int64_t count;
    float *weights, *products, *inputs;
} tile_block;

static int64_t tile_outputs(const winograd_step *self) { return self->side - self->kernel + 1; }

static winograd_block describe_block(const winograd_step *self, const tile_block *block) {
    return (winograd_block){self->side, self->kernel, block->tiles, block->count};
}

static float *chunk_inputs(const winograd_step *self, const tile_block *block, int64_t channel) {
    return block->inputs + channel / self->chunk * self->side * self->side * self->input_position;
}

static void transform_group(const winograd_step *self, const task *work, const tile_block *block,
                            int64_t group) {
    winograd_block job = describe_block(self, block);
    job.position_pitch = self->input_position;
    job.tile_pitch = self->chunk;
    job.pixel_pitch = self->input_pitch;
    job.line_pixels = self->shape.input[2];
    for (int64_t channel = 0; channel < self->channels; channel += self->chunk) {
        job.channels = MIN(self->chunk, self->channels - channel);
        job.input = (const float *)work->data[STEP_INPUT] + (group * self->channels + channel);
        job.transformed = chunk_inputs(self, block, channel);
        self->transform_inputs(&job);
    }
}

static void multiply_chunk(const winograd_step *self, const tile_block *block, const float *panel,
                           int64_t width, int64_t channel) {
    const int side = self->side;
    const int64_t depth = MIN(self->chunk, self->channels - channel),
                  floats = self->shape.taps * width;
    winograd_weights weights = {
        side,           self->kernel,         0, panel + channel * floats, depth, width,
        block->weights, self->weight_position};
    const float *inputs = chunk_inputs(self, block, channel);
    panel_product part = {
        .rows = block->count,
        .depth = depth,
        .columns = width,
        .input_pitch = self->chunk,
        .output_pitch = width,
        .addend_pitch = width,
        .upcoming_bytes = divide_up(depth * floats * (int64_t)sizeof(float), (int64_t)side * side)};
    for (int position = 0; position < side * side; weights.row++) {
        self->transform_weights(&weights);
        for (int column = 0; column < side; column++, position++) {
            part.input = inputs + position * self->input_position;
            part.weights = block->weights + column * self->weight_position;
            part.output = block->products + position * self->product_position;
            part.addend = channel ? part.output : NULL;
            part.upcoming =
                (const char *)(weights.weights + depth * floats) + position * part.upcoming_bytes;
            self->multiply(&part);
        }
    }
}

static void finish_panel(const winograd_step *self, const task *work, const tile_block *block,
                         int64_t column, int64_t count, int64_t width) {
    const float *bias = work->data[STEP_BIAS];
    winograd_block job = describe_block(self, block);
    job.channels = count;
    job.transformed = block->products;
    job.position_pitch = self->product_position;
    job.tile_pitch = width;
    job.pixel_pitch = self->output.pitch;
    job.line_pixels = self->shape.output[2];
    job.output = (float *)work->data[STEP_OUTPUT] + column;
    job.bias = bias ? bias + column : NULL;
    job.addend =
        self->output.kernel_adds ? (const float *)work->data[STEP_RESIDUAL] + column : NULL;
    job.addend_pitch = self->output.residual_pitch;
    job.clip = self->output.clip;
    self->transform_outputs(&job);
}

/* Returns the output's columns that it wrote. */
static range run_block(const winograd_step *self, const task *work, const tile_block *block) {
    const weight_layout *layout = &self->layout;
    range written = {-1, 0};
    for (int64_t panel = work->columns.begin; panel < work->columns.end; panel++) {
        const int64_t group = panel / layout->panels;
        const range columns = panel_columns(layout, panel % layout->panels);
        const int64_t column = group * layout->columns + columns.begin,
                      width = panel_width(layout, columns);
        if (written.begin < 0 || columns.begin == 0) transform_group(self, work, block, group);
        const float *weights =
            (const float *)work->data[STEP_WEIGHTS] + panel_offset(layout, group, columns.begin);
        for (int64_t channel = 0; channel < self->channels; channel += self->chunk)
            multiply_chunk(self, block, weights, width, channel);
        finish_panel(self, work, block, column, range_length(columns), width);
        written =
            (range){written.begin < 0 ? column : written.begin, column + range_length(columns)};
    }
    return written;
}

/* The lines that a row of tiles covers, when it starts at `line` of all the images'. */
static int64_t tile_height(const winograd_step *self, int64_t line, int64_t end) {
    const int64_t height = self->shape.output[1];
    return MIN(MIN(tile_outputs(self), end - line), height - line % height);
}

static winograd_tile make_tile(const winograd_step *self, int64_t line, int64_t height, int64_t x) {
    const geometry *shape = &self->shape;
    const int64_t image = line / shape->output[1],
                  width = MIN(tile_outputs(self), shape->output[2] - x);
    const int64_t top = window_origin(shape, 1, line % shape->output[1]),
                  left = window_origin(shape, 2, x);
    /* Cells that serve no output count as padding: they may be rows that this task cannot see. */
    const int64_t rows = height + self->kernel - 1, columns = width + self->kernel - 1;
    return (winograd_tile){((image * shape->input[1] + top) * shape->input[2] + left) *
                               self->input_pitch,
                           (int)clamp(-top, 0, rows),
                           (int)clamp(shape->input[1] - top, 0, rows),
                           (int)clamp(-left, 0, columns),
                           (int)clamp(shape->input[2] - left, 0, columns),
                           line * shape->output[2] + x,
                           (int)height,
                           (int)width};
}

static lanner_status run_winograd(const task *work) {
    const winograd_step *self = work->settings;
    const int64_t width = self->shape.output[2], first = work->rows.begin / width,
                  end = work->rows.end / width;
    int64_t left = 0;
    for (int64_t line = first; line < end; line += tile_height(self, line, end))
        left += divide_up(width, tile_outputs(self));

    tile_block block;
    block.count = 0;
    block.weights = work->scratch;
    block.products = block.weights + self->side * self->weight_position;
    block.inputs = block.products + (int64_t)self->side * self->side * self->product_position;
    int64_t finished = first;
    for (int64_t line = first, height; line < end; line += height) {
        height = tile_height(self, line, end);
        for (int64_t x = 0; x < width; x += tile_outputs(self)) {
            block.tiles[block.count++] = make_tile(self, line, height, x);
            if (block.count < divide_up(left, divide_up(left, self->block_tiles))) continue;
            const range columns = run_block(self, work, &block);
            const int64_t complete = x + tile_outputs(self) < width ? line : line + height;
            finish_rows(&self->output, work, (range){finished * width, complete * width}, columns);
            finished = complete;
            left -= block.count;
            block.count = 0;
        }
    }
    return LANNER_OK;
}

/* Cycles for one group. */
typedef struct {
    double input, product, output; /* for each tile */
    double weights;                /* for each block */
} winograd_costs;

static winograd_costs estimate(const lowering *lower, int side, int64_t channels, int64_t columns) {
    const double positions = side * side;
    const double vectors = vector_cost(lower, columns, 1);
    return (winograd_costs){vector_cost(lower, channels, 3.5 * positions),
                            positions * vectors * ((double)channels / 2 + 1.5),
                            2.5 * positions * vectors,
                            1.8 * positions * vectors * (double)channels};
}

static int64_t choose_block_tiles(const lowering *lower, int side, int64_t channels) {
    const int64_t tile_bytes =
        (int64_t)side * side * (channels + lower->target->panel_columns) * (int64_t)sizeof(float);
    return clamp((int64_t)(lower->target->cache_bytes * knob("K_WSHARE", 0.6)) / tile_bytes,
                 LEAST_BLOCK_TILES, MOST_BLOCK_TILES);
}

/* The side that costs least, or 0 if direct convolution does. */
static int choose_side(const lowering *lower, const geometry *shape, int64_t batch,
                       int64_t channels, int64_t columns) {
    const int64_t kernel = shape->kernel[2];
    double least = 0.9 * (double)(batch * pixel_count(shape->output) * shape->taps) *
                   vector_cost(lower, columns, (double)channels / 2);
    int best = 0;
    for (int side = 4; side <= MAX_WINOGRAD_SIDE; side++) {
        if (!has_winograd(side, kernel)) continue;
        const int64_t outputs = side - kernel + 1;
        const int64_t tiles =
            batch * divide_up(shape->output[1], outputs) * divide_up(shape->output[2], outputs);
        const winograd_costs each = estimate(lower, side, channels, columns);
        const double cost =
            (double)tiles * (each.input + each.product + each.output) +
            (double)divide_up(tiles, choose_block_tiles(lower, side, channels)) * each.weights;
        if (cost < least) best = side;
        least = MIN(least, cost);
    }
    if (getenv("K_SIDE")) return (int)knob("K_SIDE", 0);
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

static void set_costs(const lowering *lower, const winograd_step *self, step *added) {
    const weight_layout *layout = &self->layout;
    const winograd_costs each = estimate(lower, self->side, self->channels, layout->columns);
    const int64_t outputs = tile_outputs(self), width = self->shape.output[2],
                  height = self->shape.output[1];
    added->granule = width;
    /* Whole small images cost their own tiles, whatever the rows of a tile. */
    added->quantum = MIN(outputs, height) * width;
    const double tiles_per_row = (double)divide_up(width, outputs) / (double)added->quantum,
                 panels = (double)layout->panels;
    added->columns = layout->groups * layout->panels;
    added->cell_cost = tiles_per_row *
                       (each.product + each.output + each.weights / (double)self->block_tiles / 2) /
                       panels;
    added->column_cost = each.weights / panels;
    if (layout->groups == 1) added->row_cost = tiles_per_row * each.input;
    else added->cell_cost += tiles_per_row * each.input / panels;
}

bool winograd_steps(lowering *lower, const node *layer, const geometry *shape) {
    const value *input = layer->inputs[LAYER_INPUT], *weights = layer->inputs[LAYER_WEIGHTS];
    const int64_t channels = weights->shape[1],
                  columns = weights->shape[0] / (input->shape[1] / channels);
    const int side =
        suits_winograd(shape) ? choose_side(lower, shape, input->shape[0], channels, columns) : 0;
    if (!side) return false;

    static const char *const names[] = {
        [4] = "winograd 4x4", [6] = "winograd 6x6", "winograd 7x7", "winograd 8x8"};
    const cpu_target *target = lower->target;
    const axis_order order = order_with_last(input->rank, 1);
    const view matrix = matrix_input(lower, input, order);
    const layer_views views = view_layer(lower, layer, order);
    winograd_step *self = BUILD_NEW(lower->build, winograd_step, 1);
    step *added = add_layer_step(lower, names[side], run_winograd, self,
                                 read_rows(lower, &matrix, 1, map_geometry(lower, shape)), &views);
    if (!added) return true;
    const int64_t outputs = side - shape->kernel[2] + 1;
    const int64_t tiles = MIN(choose_block_tiles(lower, side, channels),
                              input->shape[0] * divide_up(shape->output[1], outputs) *
                                  divide_up(shape->output[2], outputs));
    const int64_t chunk =
        round_up(divide_up(channels, divide_up(channels, MOST_CHUNK)), target->lanes);
    const int64_t width = divide_up(views.layout.vectors, views.layout.panels) * target->lanes;
    *self = (winograd_step){*shape,
                            views.layout,
                            plan_output(lower, &views, true),
                            side,
                            (int)shape->kernel[2],
                            matrix.strides[0],
                            channels,
                            tiles,
                            chunk,
                            position_pitch(tiles * chunk),
                            position_pitch(chunk * width),
                            position_pitch(tiles * width),
                            PICK(multiply_panel, target->isa),
                            PICK(transform_inputs, target->isa),
                            PICK(transform_outputs, target->isa),
                            PICK(transform_weights, target->isa)};
    added->scratch_bytes =
        sizeof(float) *
        (size_t)(side * (self->weight_position +
                         side * (self->product_position +
                                 divide_up(channels, chunk) * self->input_position)));
    set_costs(lower, self, added);
    return true;
}
