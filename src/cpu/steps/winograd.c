/* Runs Winograd convolution. For each block of tiles: transforms the input, multiplies at each
 * position, and transforms back. */
#include "cpu/steps/winograd.h"

/* Floats ahead of the stored weights in use, which covers the time that memory takes. */
#define FETCH_DISTANCE 2048

typedef struct {
    winograd_tile tiles[MOST_BLOCK_TILES];
    int64_t count;
    float *weights, *products, *inputs;
} tile_block;

static int64_t positions(const winograd_step *self) {
    return position_count(self->side, self->is_linear);
}

/* A linear tile is described as a column, even where it lies along a line. */
static bool lies_flat(const winograd_step *self) { return self->shape.kernel[1] == 1; }

static cell_steps steps_in(const winograd_step *self, const int64_t *size) {
    const int64_t *dilation = self->shape.dilation;
    return (cell_steps){lies_flat(self) ? dilation[2] : dilation[1] * size[2], dilation[2]};
}

static winograd_block describe_block(const winograd_step *self, const tile_block *block) {
    return (winograd_block){self->side, self->kernel, self->is_linear, block->tiles, block->count};
}

static float *chunk_inputs(const winograd_step *self, const tile_block *block, int64_t channel) {
    return block->inputs + channel / self->chunk * positions(self) * self->input_position;
}

static void transform_group(const winograd_step *self, const task *work, const tile_block *block,
                            int64_t group) {
    winograd_block job = describe_block(self, block);
    job.position_pitch = self->input_position;
    job.tile_pitch = self->chunk;
    job.pixel_pitch = self->input_pitch;
    job.steps = steps_in(self, self->shape.input);
    for (int64_t channel = 0; channel < self->channels; channel += self->chunk) {
        job.channels = MIN(self->chunk, self->channels - channel);
        job.input = (const float *)work->data[STEP_INPUT] + (group * self->channels + channel);
        job.transformed = chunk_inputs(self, block, channel);
        self->transform_inputs(&job);
    }
}

static winograd_weights chunk_weights(const winograd_step *self, const float *panel, int64_t width,
                                      int64_t channel) {
    return (winograd_weights){self->side,
                              self->kernel,
                              self->is_linear,
                              0,
                              panel + channel * self->shape.taps * width,
                              MIN(self->chunk, self->channels - channel),
                              width};
}

/* Transformed weights lie as the packed ones do, but with [position][channel] within each chunk. */
static int64_t transformed_offset(const winograd_step *self, int64_t packed_offset) {
    return packed_offset / self->shape.taps * positions(self);
}

void transform_panel(void *context, size_t number, int worker) {
    (void)worker;
    const winograd_transform *job = context;
    const winograd_step *self = job->step;
    const range columns = panel_columns(&self->layout, (int64_t)number % self->layout.panels);
    const float *panel =
        job->packed +
        panel_offset(&self->layout, (int64_t)number / self->layout.panels, columns.begin);
    for (int64_t channel = 0; channel < self->channels; channel += self->chunk) {
        winograd_weights weights =
            chunk_weights(self, panel, panel_width(&self->layout, columns), channel);
        weights.position_pitch = weights.depth * weights.width;
        weights.transformed =
            job->transformed + transformed_offset(self, weights.weights - job->packed);
        for (; weights.row < positions(self) / self->side;
             weights.row++, weights.transformed += self->side * weights.position_pitch)
            self->transform_weights(&weights);
    }
}

static void multiply_in_registers(const winograd_step *self, const tile_block *block,
                                  const winograd_weights *weights, int64_t channel,
                                  const float *following) {
    const int64_t passes = self->side * divide_up(block->count, DIRECT_SUMS / self->side);
    const int64_t bytes = self->shape.taps * self->layout.lanes * (int64_t)sizeof(float);
    self->multiply_untransformed(&(winograd_product){
        self->side, block->count, weights->depth, weights->width, weights->weights,
        chunk_inputs(self, block, channel), block->products, self->product_position, channel > 0,
        divide_up(bytes, (self->widen ? 4 : 2) * passes), following});
}

/* Points `weights` at floats. Returns what follows them in the packed weights. */
static const float *take_chunk(const winograd_step *self, const task *work, int64_t panel,
                               int64_t channel, winograd_weights *weights) {
    const int64_t taps = self->shape.taps, floats = weights->depth * taps * weights->width;
    if (!self->widen) return weights->weights + floats;
    const half_panel part =
        describe_halves(&self->halves, work->data[STEP_WEIGHTS], panel,
                        (range){channel * taps, (channel + weights->depth) * taps},
                        (float *)((char *)work->scratch + self->widened_scratch));
    self->widen(&part);
    weights->weights = part.floats;
    return part.words + floats / 2;
}

/* `offset` is that of the panel in the packed weights, as floats. */
static void multiply_chunk(const winograd_step *self, const task *work, const tile_block *block,
                           int64_t panel, int64_t offset, int64_t width, int64_t channel) {
    const int side = self->side;
    const float *packed = work->data[STEP_WEIGHTS];
    winograd_weights weights = chunk_weights(self, packed + offset, width, channel);
    const float *following = take_chunk(self, work, panel, channel, &weights);
    if (self->source == IN_REGISTERS) {
        multiply_in_registers(self, block, &weights, channel, following);
        return;
    }
    const bool is_stored = self->source == STORED;
    const int64_t floats = weights.depth * width, chunk_floats = floats * self->shape.taps;
    const float *inputs = chunk_inputs(self, block, channel);
    const float *stored =
        is_stored ? self->transformed + transformed_offset(self, weights.weights - packed) : NULL;
    weights.transformed = block->weights;
    weights.position_pitch = self->weight_position;
    panel_product part = {.rows = block->count,
                          .depth = weights.depth,
                          .columns = width,
                          .input_pitch = self->chunk,
                          .output_pitch = width,
                          .addend_pitch = width,
                          .fetches_output = true};
    const int64_t share =
        is_stored ? floats : divide_up(chunk_floats / (self->widen ? 2 : 1), positions(self));
    const float *upcoming = is_stored ? stored + MAX(floats, FETCH_DISTANCE) : following;
    part.upcoming_bytes = share * (int64_t)sizeof(float);
    for (int position = 0; position < positions(self); weights.row++) {
        if (!is_stored) self->transform_weights(&weights);
        for (int column = 0; column < side; column++, position++) {
            part.input = inputs + position * self->input_position;
            part.weights = is_stored ? stored + position * floats
                                     : block->weights + column * self->weight_position;
            part.output = block->products + position * self->product_position;
            part.addend = channel ? part.output : NULL;
            part.upcoming = upcoming + position * share;
            self->multiply(&part);
        }
    }
}

static void finish_panel(const winograd_step *self, const task *work, const tile_block *block,
                         const winograd_source *source, int64_t column, int64_t count,
                         int64_t width) {
    const float *bias = work->data[STEP_BIAS];
    winograd_block job = describe_block(self, block);
    job.channels = count;
    job.transformed = block->products;
    job.position_pitch = self->product_position;
    job.tile_pitch = width;
    job.pixel_pitch = self->output.pitch;
    job.steps = steps_in(self, self->shape.output);
    job.output = (float *)work->data[STEP_OUTPUT] + column;
    job.bias = bias ? bias + column : NULL;
    job.addend =
        self->output.kernel_adds ? (const float *)work->data[STEP_RESIDUAL] + column : NULL;
    job.addend_pitch = self->output.residual_pitch;
    job.clip = self->output.clip;
    job.source = source;
    self->transform_outputs(&job);
}

/* Returns the output's columns that it wrote. */
static range run_block(const winograd_step *self, const task *work, const tile_block *block) {
    const weight_layout *layout = &self->layout;
    range written = {-1, 0};
    if (self->run_other_block) {
        self->run_other_block(work, block->tiles, block->count);
        return written;
    }
    for (int64_t panel = work->columns.begin; panel < work->columns.end; panel++) {
        const int64_t group = panel / layout->panels;
        const range columns = panel_columns(layout, panel % layout->panels);
        const int64_t column = group * layout->columns + columns.begin,
                      width = panel_width(layout, columns);
        if (written.begin < 0 || columns.begin == 0) transform_group(self, work, block, group);

        const int64_t offset = panel_offset(layout, group, columns.begin);
        for (int64_t channel = 0; channel < self->channels; channel += self->chunk)
            multiply_chunk(self, work, block, panel, offset, width, channel);
        const winograd_source source = {(const float *)work->data[STEP_INPUT] +
                                            group * self->channels,
                                        (const float *)work->data[STEP_WEIGHTS] + offset,
                                        self->channels,
                                        self->input_pitch,
                                        steps_in(self, self->shape.input),
                                        self->stride,
                                        self->extent};
        finish_panel(self, work, block, &source, column, range_length(columns), width);
        written =
            (range){written.begin < 0 ? column : written.begin, column + range_length(columns)};
    }
    return written;
}

/* The lines that a band of tiles covers, when it starts at `line` of all the images'. */
static int64_t band_height(const winograd_step *self, int64_t line, int64_t end) {
    const int64_t height = self->shape.output[1];
    return MIN(MIN(tile_reach(&self->shape, self->side, 1), end - line), height - line % height);
}

/* A tile along one axis. */
typedef struct {
    int64_t origin;
    int outputs, first, end; /* the last two: its cells that are not padding */
} tile_extent;

static int64_t cells_within(int64_t length, int64_t dilation) {
    return dilation == 1 ? length : divide_up(MAX(length, 0), dilation);
}

/* The tile whose first output is `at`, among the `length` from there on that its band has. */
static tile_extent measure_tile(const geometry *shape, int axis, int64_t at, int64_t length) {
    const int64_t dilation = shape->dilation[axis], origin = window_origin(shape, axis, at),
                  outputs = cells_within(length, dilation);
    /* Cells that serve no output count as padding: they may be rows that this task cannot see. */
    const int64_t cells = outputs + shape->kernel[axis] - 1;
    return (tile_extent){origin, (int)outputs,
                         (int)clamp(cells_within(-origin, dilation), 0, cells),
                         (int)clamp(cells_within(shape->input[axis] - origin, dilation), 0, cells)};
}

static winograd_tile make_tile(const winograd_step *self, range lines, range columns) {
    const geometry *shape = &self->shape;
    const int64_t image = lines.begin / shape->output[1];
    tile_extent y = measure_tile(shape, 1, lines.begin - image * shape->output[1],
                                 range_length(lines)),
                x = measure_tile(shape, 2, columns.begin, range_length(columns));
    const int64_t input =
        ((image * shape->input[1] + y.origin) * shape->input[2] + x.origin) * self->input_pitch;
    if (lies_flat(self)) {
        const tile_extent line = y;
        y = x;
        x = line;
    }
    if (x.first >= x.end) y.end = 0;
    return (winograd_tile){input,     y.first,  y.end,
                           x.first,   x.end,    lines.begin * shape->output[2] + columns.begin,
                           y.outputs, x.outputs};
}

typedef struct {
    tile_block block;
    int64_t left;     /* tiles, with those in the block */
    int64_t finished; /* lines */
} task_progress;

/* `complete` is the first line that will still lack something after this tile. */
static void add_tile(const task *work, task_progress *state, winograd_tile tile, int64_t complete) {
    const winograd_step *self = work->settings;
    tile_block *block = &state->block;
    block->tiles[block->count++] = tile;
    if (block->count < divide_up(state->left, divide_up(state->left, self->block_tiles))) return;
    const int64_t width = self->shape.output[2];
    const range columns = run_block(self, work, block);
    finish_rows(&self->output, work, (range){state->finished * width, complete * width}, columns);
    state->finished = complete;
    state->left -= block->count;
    block->count = 0;
}

static void add_band(const task *work, task_progress *state, range lines) {
    const winograd_step *self = work->settings;
    const geometry *shape = &self->shape;
    const int64_t width = shape->output[2], reach = tile_reach(shape, self->side, 2),
                  down = MIN(range_length(lines), shape->dilation[1]);
    int64_t left = down * tiles_along(shape, self->side, 2);
    for (int64_t line = lines.begin; line < lines.begin + down; line++) {
        for (int64_t start = 0; start < width; start += reach) {
            const int64_t end = MIN(start + reach, width);
            for (int64_t x = start; x < MIN(start + shape->dilation[2], end); x++)
                add_tile(work, state, make_tile(self, (range){line, lines.end}, (range){x, end}),
                         --left ? lines.begin : lines.end);
        }
    }
}

lanner_status run_winograd(const task *work) {
    const winograd_step *self = work->settings;
    const int64_t width = self->shape.output[2], first = work->rows.begin / width,
                  end = work->rows.end / width, across = tiles_along(&self->shape, self->side, 2);
    task_progress state;
    state.left = state.block.count = 0;
    state.finished = first;
    for (int64_t line = first, height; line < end; line += height) {
        height = band_height(self, line, end);
        state.left += MIN(height, self->shape.dilation[1]) * across;
    }
    tile_block *block = &state.block;
    block->weights = work->scratch;
    block->products = block->weights + self->side * self->weight_position;
    block->inputs = block->products + positions(self) * self->product_position;
    for (int64_t line = first, height; line < end; line += height) {
        height = band_height(self, line, end);
        add_band(work, &state, (range){line, line + height});
    }
    return LANNER_OK;
}
