/* Plans Winograd convolution of bytes, which takes its tiles from the float form's loop. */
#include "cpu/kernels/byte_winograd.h"

#include "cpu/steps/bytes.h"
#include "cpu/steps/winograd.h"

/* Transformed weights are so many times as large, and so many bytes of them stream in a cycle. */
#define GROWTH 8
#define STREAM_RATE 5.0
/* In a block, so that each fetch of the weights serves several register tiles. */
#define LEAST_TILES 18
#define MOST_TILES 30

typedef struct {
    winograd_step loop;
    product_plan plan;
    byte_tiles block; /* but for what a task has */
    const byte_winograd_kernels *kernels;
} byte_winograd_step;

static void run_block(const task *work, const winograd_tile *tiles, int64_t count) {
    const byte_winograd_step *self = work->settings;
    byte_tiles block = self->block;
    block.tiles = tiles;
    block.tile_count = count;
    block.input = work->data[STEP_INPUT];
    block.padding = padding_word(work);
    block.inputs = work->scratch;
    block.products = block.inputs + BYTE_POSITIONS * block.position_pitch;
    self->kernels->transform_inputs(&block);
    for (int64_t panel = work->columns.begin; panel < work->columns.end; panel++) {
        const range columns = panel_columns(&self->plan.layout, panel);
        byte_product job = describe_columns(&self->plan, work, columns);
        job.panel.weights =
            self->loop.transformed + GROWTH * panel_offset(&self->plan.layout, 0, columns.begin);
        self->kernels->convolve(&block, &job);
    }
}

static bool is_exact(const geometry *shape, const weight_layout *layout) {
    if (shape->first_axis != 1 || layout->groups > 1 || layout->weight_zeros ||
        layout->depth > MOST_COLUMN_SIZE)
        return false;
    for (int axis = 1; axis < 3; axis++)
        if (shape->kernel[axis] != 3 || shape->stride[axis] != 1 || shape->dilation[axis] != 1)
            return false;
    for (int64_t j = 0; j < layout->columns; j++)
        if (layout->column_sizes[j] > MOST_COLUMN_SIZE) return false;
    return true;
}

static const float *store_weights(lowering *lower, const node *layer, const layer_views *views,
                                  const byte_winograd_kernels *kernels) {
    const weight_layout *layout = &views->layout;
    bool is_new = false;
    float *stored =
        derived_weights(lower, layer, BYTE_SIDE, GROWTH * group_floats(layout), &is_new);
    for (int64_t panel = 0; stored && is_new && panel < layout->panels; panel++) {
        const range columns = panel_columns(layout, panel);
        const int64_t offset = panel_offset(layout, 0, columns.begin);
        kernels->transform_weights((const float *)views->weights.buffer->offset + offset,
                                   layout->depth / 9, panel_width(layout, columns),
                                   stored + GROWTH * offset);
    }
    return stored;
}

bool add_byte_winograd(lowering *lower, const node *layer, const view *words, const geometry *shape,
                       const layer_views *views) {
    const cpu_target *target = lower->target;
    const weight_layout *layout = &views->layout;
    const byte_winograd_kernels *kernels = PICK_DOT(byte_winograd, target);
    if (!layer->prepared || !kernels->convolve || !is_exact(shape, layout)) return false;
    const int64_t across = divide_up(shape->output[2], 4), depth = 2 * words->shape[1];
    const double tiles = (double)(layer->outputs[0]->shape[0] * divide_up(shape->output[1], 4) *
                                  across),
                 bytes = (double)(GROWTH * group_floats(layout) * WORD_BYTES),
                 input_cycles = vector_cost(lower, words->shape[1], 220),
                 tile_cycles =
                     (double)layout->vectors * (BYTE_POSITIONS * 0.55 * (double)depth + 170);
    const double direct =
        (double)(views->output.shape[0] * layout->vectors) * views->bytes->vector_cycles;
    if (MAX(tiles * (input_cycles + tile_cycles), bytes / STREAM_RATE) + bytes / STREAM_RATE / 4 >
        direct)
        return false;

    byte_winograd_step *self = BUILD_NEW(lower->build, byte_winograd_step, 1);
    step *added = add_layer_step(lower, NULL, run_winograd, self,
                                 read_rows(lower, words, 1, map_geometry(lower, shape)), views);
    if (!added) return true;
    /* Odd numbers of cache lines keep tiles and positions in different sets of the cache. */
    const int64_t pitch = round_up(depth + 16, 32) - 16,
                  tile_words = BYTE_POSITIONS * (pitch + 4 * target->lanes);
    const int64_t count = clamp((int64_t)target->cache_bytes / 2 / WORD_BYTES / tile_words / 6 * 6,
                                LEAST_TILES, MOST_TILES);
    *self = (byte_winograd_step){{*shape, .side = BYTE_SIDE, .kernel = 3,
                                  .input_pitch = words->strides[0], .block_tiles = count,
                                  .run_other_block = run_block},
                                 plan_product(lower, views),
                                 {.words = words->shape[1],
                                  .pixel_pitch = words->strides[0],
                                  .input_width = shape->input[2],
                                  .output_width = shape->output[2],
                                  .position_pitch = (count | 1) * pitch,
                                  .tile_pitch = pitch},
                                 kernels};
    self->loop.transformed = store_weights(lower, layer, views, kernels);
    added->report.kernel = "int8 winograd";
    added->scratch_bytes = (size_t)((count | 1) * tile_words * WORD_BYTES);
    added->granule = shape->output[2];
    added->quantum = MIN(4, shape->output[1]) * shape->output[2];
    added->columns = layout->panels;
    added->cell_cost = (double)across * tile_cycles / (double)(added->quantum * layout->panels);
    added->row_cost = (double)across * input_cycles / (double)added->quantum;
    added->weight_bytes = (size_t)bytes;
    return true;
}
