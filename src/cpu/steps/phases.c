/* Turns a strided convolution into one of stride 1, so that Winograd's method applies.
 *
 * Each square of stride by stride pixels becomes one pixel with that many times the channels, and
 * the kernel shrinks alike. A 7x7 kernel at stride 2 becomes 4x4, with zeros for the taps that it
 * lacks. */
#include "cpu/steps/winograd.h"
#include "ops/movement.h"

#include <string.h>

#define PHASED_FORM 2
/* From here on a pixel's channels are copied as one run. */
#define MANY_CHANNELS 8

typedef struct {
    geometry shape, phased;
    view input;
    int64_t output_pitch;
} phase_step;

geometry phased_geometry(const geometry *shape) {
    geometry phased = *shape;
    for (int axis = 1; axis < 3; axis++) {
        phased.kernel[axis] = divide_up(shape->kernel[axis], shape->stride[axis]);
        phased.input[axis] = shape->output[axis] + phased.kernel[axis] - 1;
        phased.stride[axis] = 1;
        phased.before[axis] = phased.after[axis] = 0;
    }
    phased.taps = pixel_count(phased.kernel);
    return phased;
}

/* Copies every stride-th pixel of a line of the input. */
static void copy_phase(const phase_step *self, const float *line, int64_t first, float *target) {
    const int64_t channels = self->input.shape[1], channel_step = self->input.strides[1],
                  stride = self->shape.stride[2], pitch = self->output_pitch,
                  pixel_step = stride * self->input.strides[3];
    const index_range x =
        indices_inside(first, stride, self->phased.input[2], self->shape.input[2]);
    const int64_t start = first * self->input.strides[3];
    const bool are_runs = channels >= MANY_CHANNELS && channel_step == 1;
    for (int64_t i = x.begin; are_runs && i < x.end; i++)
        memcpy(target + i * pitch, line + (start + i * pixel_step),
               (size_t)channels * sizeof(float));
    for (int64_t c = 0; !are_runs && c < channels; c++)
        for (int64_t i = x.begin; i < x.end; i++)
            target[i * pitch + c] = line[start + c * channel_step + i * pixel_step];
}

static lanner_status run_phases(const task *work) {
    const phase_step *self = work->settings;
    const int64_t width = self->phased.input[2], height = self->phased.input[1],
                  stride = self->shape.stride[1], *strides = self->input.strides;
    for (int64_t line = work->rows.begin / width; line < work->rows.end / width; line++) {
        float *target = (float *)work->data[1] + line * width * self->output_pitch;
        const float *image = (const float *)work->data[0] + line / height * strides[0];
        memset(target, 0, (size_t)(width * self->output_pitch) * sizeof(float));
        for (int64_t phase = 0; phase < stride * stride; phase++) {
            const int64_t y = window_origin(&self->shape, 1, line % height) + phase / stride;
            if (y >= 0 && y < self->shape.input[1])
                copy_phase(self, image + y * strides[2], phase % stride - self->shape.before[2],
                           target + phase * self->input.shape[1]);
        }
    }
    return LANNER_OK;
}

view phased_input(lowering *lower, const value *input, const geometry *shape) {
    const axis_order order = order_with_last(input->rank, 1);
    const view source = input->shape[1] < MANY_CHANNELS ? view_of(lower, input)
                                                        : ordered_input(lower, input, order);
    const geometry phased = phased_geometry(shape);
    const int64_t stride = shape->stride[1], channels = input->shape[1] * stride * stride;
    const view matrix =
        temporary_matrix(lower, input->shape[0] * pixel_count(phased.input), channels);
    geometry squares = *shape;
    for (int axis = 1; axis < 3; axis++) {
        squares.kernel[axis] = stride;
        squares.output[axis] = phased.input[axis];
    }
    phase_step *self = BUILD_NEW(lower->build, phase_step, 1);
    step *added = add_step(lower, "phases", run_phases, self, matrix.shape[0], 2);
    if (!added) return matrix;
    *self = (phase_step){*shape, phased, source, matrix.strides[0]};
    const view pixels = permuted(&source, order);
    added->operands[0] = read_rows(lower, &pixels, input->rank - 1, map_geometry(lower, &squares));
    added->operands[1] = write_rows(lower, &matrix, 1);
    added->granule = added->quantum = phased.input[2];
    added->cell_cost = phasing_cycles(input->shape[1], stride);
    return matrix;
}

double phasing_cycles(int64_t channels, int64_t stride) {
    return (double)(stride * stride) *
           (channels < MANY_CHANNELS ? 1.2 * (double)channels : 8 + (double)channels / 8);
}

static void phase_panel(const geometry *shape, int64_t channels, int64_t width, const float *panel,
                        float *phased) {
    const int64_t stride = shape->stride[1], kernel = shape->kernel[1],
                  side = divide_up(kernel, stride);
    for (int64_t c = 0; c < channels; c++) {
        for (int64_t tap = 0; tap < shape->taps; tap++) {
            const int64_t y = tap / kernel, x = tap % kernel,
                          channel = (y % stride * stride + x % stride) * channels + c;
            memcpy(phased + ((channel * side + y / stride) * side + x / stride) * width,
                   panel + (c * shape->taps + tap) * width, (size_t)width * sizeof(float));
        }
    }
}

void phase_weights(lowering *lower, const node *layer, const geometry *shape, layer_views *views) {
    const weight_layout plain = views->layout;
    const int64_t channels = plain.depth / shape->taps;
    views->layout.depth = channels * pixel_count(shape->stride) * phased_geometry(shape).taps;
    const int64_t floats = group_floats(&views->layout);
    bool is_new = false;
    float *phased = derived_weights(lower, layer, PHASED_FORM, floats, &is_new);
    for (int64_t i = 0; phased && is_new && i < plain.panels; i++) {
        const range columns = panel_columns(&plain, i);
        phase_panel(shape, channels, panel_width(&plain, columns),
                    (const float *)views->weights.buffer->offset +
                        panel_offset(&plain, 0, columns.begin),
                    phased + panel_offset(&views->layout, 0, columns.begin));
    }
    views->weights = constant_view(lower, phased, sizeof(float), floats);
}
