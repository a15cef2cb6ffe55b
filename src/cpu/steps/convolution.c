/* Direct convolution. The tile reads a pixel's window where it lies, through a table of offsets, in
 * whatever layout the input has. Only windows that overlap the padding are gathered first. */
#include "cpu/steps/bytes.h"
#include "cpu/steps/steps.h"
#include "ops/movement.h"

#include <string.h>

/* With fewer channels than this, an input is read in the layout it has. */
#define FEW_CHANNELS 8
/* A longer stride skips most of what fetching whole lines would bring. */
#define MOST_FETCHED_STRIDE 4
#define MOST_GATHERED_BYTES ((int64_t)256 << 10)

typedef struct {
    product_plan plan;
    geometry shape;
    int64_t channels, image_stride, channel_stride, strides[3];
    range inside[3]; /* the outputs whose windows hold no padding */
    int64_t *taps, *gathered_taps, tap_count;
    int64_t gathered_pitch, most_gathered;
} direct_convolution;

/* The taps along one axis that fall inside the input. */
static index_range taps_inside(const geometry *shape, int axis, int64_t origin) {
    if (shape->dilation[axis] > 1)
        return indices_inside(origin, shape->dilation[axis], shape->kernel[axis],
                              shape->input[axis]);
    return (index_range){MAX(-origin, 0), MIN(shape->input[axis] - origin, shape->kernel[axis])};
}

/* Copies the window at `origin` as [taps][channels]. Padding is one byte over and over. */
static void gather_window(const direct_convolution *self, const float *image, const int64_t *origin,
                          uint8_t padding, float *cells) {
    const geometry *shape = &self->shape;
    const int64_t channels = self->channels, channel_stride = self->channel_stride,
                  tap_stride = shape->dilation[2] * self->strides[2];
    const index_range z = taps_inside(shape, 0, origin[0]), y = taps_inside(shape, 1, origin[1]),
                      x = taps_inside(shape, 2, origin[2]);
    memset(cells, padding, (size_t)(shape->taps * channels) * sizeof(float));
    for (int64_t kz = z.begin; kz < z.end; kz++) {
        for (int64_t ky = y.begin; ky < y.end; ky++) {
            const int64_t line = (origin[0] + kz * shape->dilation[0]) * self->strides[0] +
                                 (origin[1] + ky * shape->dilation[1]) * self->strides[1] +
                                 origin[2] * self->strides[2];
            float *target = cells + (kz * shape->kernel[1] + ky) * shape->kernel[2] * channels;
            for (int64_t kx = x.begin; channels >= FEW_CHANNELS && kx < x.end; kx++)
                memcpy(target + kx * channels, image + (line + kx * tap_stride),
                       (size_t)channels * sizeof(float));
            for (int64_t c = 0; channels < FEW_CHANNELS && c < channels; c++)
                for (int64_t kx = x.begin; kx < x.end; kx++)
                    memcpy(target + kx * channels + c,
                           image + (line + kx * tap_stride + c * channel_stride), sizeof(float));
        }
    }
}

/* A planar input is more streams than the hardware follows, and comes from outside the cache. */
static void fetch_next_line(const direct_convolution *self, const float *line_start,
                            line_part line) {
    const geometry *shape = &self->shape;
    const int64_t along = shape->stride[2] * self->strides[2], extent = kernel_extent(shape, 1);
    if (self->strides[2] != 1 || MAX(shape->stride[1], along) > MOST_FETCHED_STRIDE) return;
    for (int64_t channel = 0; channel < self->channels; channel++)
        for (int64_t y = extent; y < extent + shape->stride[1]; y++)
            for (int64_t x = line.at[2] * along; x < (line.at[2] + line.count) * along;
                 x += CACHE_LINE / sizeof(float))
                __builtin_prefetch(line_start + channel * self->channel_stride +
                                       (y + shape->stride[1]) * self->strides[1] + x,
                                   0, 2);
}

static bool holds(range cells, int64_t at) { return at >= cells.begin && at < cells.end; }

/* Sorts rows into the two sets until the block ends or the room for gathering does. Returns the
 * end. */
static int64_t fill_block(const direct_convolution *self, const task *work, range rows,
                          row_set *sets) {
    const geometry *shape = &self->shape;
    const float *input = work->data[STEP_INPUT];
    const int64_t room = self->plan.block_rows, pixel_step = shape->stride[2] * self->strides[2];
    int64_t *starts = (int64_t *)((char *)work->scratch + self->plan.scratch_bytes),
            *direct_rows = starts + room, *gathered_rows = direct_rows + room;
    float *gathered = (float *)(gathered_rows + room);
    const uint8_t padding = self->plan.bytes ? (uint8_t)padding_word(work) : 0;
    int64_t direct_count = 0, gathered_count = 0;
    while (rows.begin < rows.end && gathered_count < self->most_gathered) {
        const line_part line = first_line(shape, rows);
        int64_t origin[3] = {window_origin(shape, 0, line.at[0]),
                             window_origin(shape, 1, line.at[1]), -shape->before[2]};
        const int64_t image = line.image * self->image_stride, end = line.at[2] + line.count;
        const int64_t line_start = image + origin[0] * self->strides[0] +
                                   origin[1] * self->strides[1] + origin[2] * self->strides[2];
        const range inside =
            holds(self->inside[0], line.at[0]) && holds(self->inside[1], line.at[1])
                ? self->inside[2]
                : (range){0};
        if (self->channel_stride != 1)
            fetch_next_line(self, (const float *)input + line_start, line);
        for (int64_t x = line.at[2]; x < end && gathered_count < self->most_gathered;) {
            if (holds(inside, x)) {
                for (const int64_t last = MIN(end, inside.end); x < last; x++) {
                    starts[direct_count] = line_start + x * pixel_step;
                    direct_rows[direct_count++] = rows.begin++;
                }
                continue;
            }
            origin[2] = window_origin(shape, 2, x++);
            gather_window(self, input + image, origin, padding,
                          gathered + gathered_count * self->gathered_pitch);
            gathered_rows[gathered_count++] = rows.begin++;
        }
    }
    const int64_t group_channels = self->channels / self->plan.layout.groups;
    sets[0] = (row_set){direct_count, input,      0, group_channels * self->channel_stride,
                        starts,       self->taps, 0, direct_rows};
    sets[1] = (row_set){gathered_count,      gathered, self->gathered_pitch, group_channels, NULL,
                        self->gathered_taps, 0,        gathered_rows};
    return rows.begin;
}

static lanner_status run_direct(const task *work) {
    const direct_convolution *self = work->settings;
    for (range left = work->rows; left.begin < left.end;) {
        row_set sets[2];
        range rows = {left.begin, block_end(&self->plan, left)};
        left.begin = rows.end = fill_block(self, work, rows, sets);
        multiply_block(&self->plan, work, work->data[STEP_WEIGHTS], rows, sets, 2);
    }
    return LANNER_OK;
}

static void fill_taps(direct_convolution *self) {
    const geometry *shape = &self->shape;
    int64_t tap = 0;
    for (int64_t z = 0; z < shape->kernel[0]; z++) {
        for (int64_t y = 0; y < shape->kernel[1]; y++) {
            for (int64_t x = 0; x < shape->kernel[2]; x++, tap++) {
                const int64_t at = z * shape->dilation[0] * self->strides[0] +
                                   y * shape->dilation[1] * self->strides[1] +
                                   x * shape->dilation[2] * self->strides[2];
                for (int64_t c = 0, k = tap; k < self->tap_count; c++, k += shape->taps) {
                    self->taps[k] = at + c * self->channel_stride;
                    self->gathered_taps[k] = tap * self->channels + c;
                }
            }
        }
    }
}

static void add_direct_step(lowering *lower, const geometry *shape, view input,
                            const layer_views *views) {
    const axis_order order = order_with_last(input.rank, 1);
    const int64_t tap_count =
        views->bytes && views->bytes->window_taps ? shape->taps : views->layout.depth;

    direct_convolution *self = BUILD_NEW(lower->build, direct_convolution, 1);
    int64_t *tables = BUILD_NEW(lower->build, int64_t, 2 * (size_t)tap_count);
    const view pixels = permuted(&input, order);
    const operand source = read_rows(lower, &pixels, input.rank - 1, map_geometry(lower, shape));
    step *added = add_layer_step(lower, "convolution", run_direct, self, source, views);
    if (!added) return;
    *self = (direct_convolution){plan_product(lower, views),
                                 *shape,
                                 input.shape[1],
                                 input.strides[0],
                                 input.strides[1],
                                 .taps = tables,
                                 .gathered_taps = tables + tap_count,
                                 .tap_count = tap_count};
    for (int axis = 0; axis < 3; axis++) {
        if (axis >= shape->first_axis)
            self->strides[axis] = input.strides[2 + axis - shape->first_axis];
        const index_range inside =
            indices_inside(-shape->before[axis], shape->stride[axis], shape->output[axis],
                           MAX(shape->input[axis] - kernel_extent(shape, axis) + 1, 0));
        self->inside[axis] = (range){inside.begin, inside.end};
    }
    fill_taps(self);
    /* Neighbouring windows overlap, so a block of them takes less cache than its depth suggests. */
    if (shape->taps > 1)
        self->plan.block_rows = MAX(self->plan.block_rows, self->plan.streams ? 240 : 192);
    if (self->channel_stride == 1)
        plan_neighbours(lower, views, shape->taps, added->rows, &self->plan);
    self->gathered_pitch = round_up(shape->taps * self->channels, 32) + 16;
    self->most_gathered = clamp(MOST_GATHERED_BYTES / (int64_t)sizeof(float) / self->gathered_pitch,
                                24, self->plan.block_rows);
    added->scratch_bytes = (size_t)(3 * self->plan.block_rows) * sizeof(int64_t) +
                           (size_t)(self->most_gathered * self->gathered_pitch) * sizeof(float);
    added->row_cost = 3;
    set_product_costs(lower, &self->plan, added);
}

void add_word_convolution(lowering *lower, const value *input, const view *words,
                          const geometry *shape, const layer_views *views) {
    view image = {.rank = input->rank};
    memcpy(image.shape, input->shape, sizeof image.shape);
    image.shape[1] = words->shape[1];
    image = laid_out(sizeof(float), image.rank, image.shape, order_with_last(image.rank, 1), 0);
    for (int axis = 0; axis < image.rank; axis++)
        if (axis != 1)
            image.strides[axis] = image.strides[axis] / words->shape[1] * words->strides[0];
    image.buffer = words->buffer;
    image.offset = words->offset;
    add_direct_step(lower, shape, image, views);
}

static lanner_status run_narrowing(const task *work) {
    row_narrowing job = *(const row_narrowing *)work->settings;
    job.rows = range_length(work->rows);
    job.input = (const float *)work->data[0] + work->rows.begin * job.input_pitch;
    job.output = (float *)work->data[1] + work->rows.begin * job.output_pitch;
    BFLOAT_KERNELS->narrow_rows(&job);
    return LANNER_OK;
}

/* The input's pixels as rows of bfloat16 pairs. */
static view input_pairs(lowering *lower, const value *input) {
    const view floats = matrix_input(lower, input, order_with_last(input->rank, 1));
    const view pairs = temporary_matrix(lower, floats.shape[0], floats.shape[1] / 2);
    row_narrowing *job = BUILD_NEW(lower->build, row_narrowing, 1);
    step *added =
        input->count ? add_step(lower, "to bf16", run_narrowing, job, floats.shape[0], 2) : NULL;
    if (!added) return pairs;
    *job = (row_narrowing){.words = pairs.shape[1],
                           .input_pitch = floats.strides[0],
                           .output_pitch = pairs.strides[0]};
    added->operands[0] = read_rows(lower, &floats, 1, NULL);
    added->operands[1] = write_rows(lower, &pairs, 1);
    added->cell_cost = vector_cost(lower, floats.shape[1], 1.5);
    return pairs;
}

static void direct_steps(lowering *lower, const node *layer, const geometry *shape) {
    const value *input = layer->inputs[LAYER_INPUT];
    const axis_order order = order_with_last(input->rank, 1);
    const bool takes_pairs = format_of(layer) == BFLOAT_PAIRS && shape->taps > 1;
    const view source = takes_pairs                      ? input_pairs(lower, input)
                        : input->shape[1] < FEW_CHANNELS ? view_of(lower, input)
                                                         : ordered_input(lower, input, order);
    const layer_views views = view_layer(lower, layer, order);
    if (takes_pairs) add_word_convolution(lower, input, &source, shape, &views);
    else add_direct_step(lower, shape, source, &views);
}

bool is_pointwise(const geometry *shape) {
    for (int axis = 0; axis < 3; axis++)
        if (shape->input[axis] != shape->output[axis] || shape->stride[axis] != 1 ||
            shape->before[axis])
            return false;
    return shape->taps == 1;
}

bool convolution_steps(lowering *lower, const node *self) {
    const value *input = self->inputs[LAYER_INPUT];
    if (input->type != LANNER_FLOAT32 || !self->inputs[LAYER_WEIGHTS]->count) return false;
    const convolution_settings *settings = self->settings;
    const geometry shape = make_geometry(&settings->window, input, self->outputs[0], false);
    const axis_order order = order_with_last(input->rank, 1);
    if (is_depthwise(lower->target, self)) {
        depthwise_steps(lower, self);
    } else if (is_pointwise(&shape) && input->shape[1] >= FEW_CHANNELS) {
        const view matrix = matrix_input(lower, input, order);
        const layer_views views = view_layer(lower, self, order);
        add_matrix_product(lower, &matrix, &views);
    } else if (!winograd_steps(lower, self, &shape) && !tap_steps(lower, self, &shape)) {
        direct_steps(lower, self, &shape);
    }
    return true;
}
