/* GridSample, and the deformable convolution that is built on it. */
#include "ops/sample.h"

#include "ops/checks.h"
#include "ops/elements.h"
#include "ops/movement.h"
#include "ops/pixels.h"

#include <math.h>
#include <string.h>

static lanner_status check_images(const node *self, lanner_error *error) {
    const value *x = self->inputs[0], *grid = self->inputs[1];
    TRY(expect_floats(self, error));
    if (x->rank < 3 || x->rank > MAX_SPATIAL_RANK + 2 || grid->rank < 2 ||
        !type_is_float(grid->type) || grid->shape[0] != x->shape[0] ||
        grid->shape[grid->rank - 1] != x->rank - 2)
        return node_error(error, LANNER_INVALID_SHAPE, self,
                          "expected images with 1 to 3 spatial axes and a grid of float "
                          "coordinates for them, found %s and %s",
                          format_shape(x->rank, x->shape).text,
                          format_shape(grid->rank, grid->shape).text);
    return LANNER_OK;
}

static lanner_status sample_shape(node *self, lanner_error *error) {
    (void)error;
    const value *x = self->inputs[0], *grid = self->inputs[1];
    set_shape(self->outputs[0], x->type, grid->rank, grid->shape);
    self->outputs[0]->shape[grid->rank - 1] = x->shape[x->rank - 1];
    return LANNER_OK;
}

static double bring_inside(const sample_settings *settings, double position, double size) {
    if (settings->outside == OUTSIDE_ZEROS) return position;
    const double low = settings->align_corners ? 0 : -0.5, span = size - settings->align_corners;
    if (settings->outside == OUTSIDE_REFLECTION && (position < low || position > low + span))
        position = low + span - fabs(fmod(fabs(position - low), 2 * span) - span);
    return fmin(fmax(position, 0), size - 1);
}

/* Combines the taps so far with those along one more axis, leaving out cells that lie outside. */
static void add_axis(const sample_settings *settings, double position, int64_t size,
                     const tap_list *before, tap_list *after) {
    static const int widths[] = {[RESIZE_NEAREST] = 1, [RESIZE_LINEAR] = 2, [RESIZE_CUBIC] = 4};
    const resize_settings kernel = {settings->kernel, -0.75};
    const bool is_cubic = kernel.kernel == RESIZE_CUBIC,
               is_nearest = kernel.kernel == RESIZE_NEAREST;
    if (!settings->in_cells)
        position = settings->align_corners ? (position + 1) / 2 * (double)(size - 1)
                                           : ((position + 1) * (double)size - 1) / 2;
    if (!is_cubic) position = bring_inside(settings, position, (double)size);
    /* Rounding to float32 first breaks ties as the engines that compute in it do. */
    const double first = is_nearest ? nearbyintf((float)position) : floor(position) - is_cubic;
    after->count = 0;
    for (int tap = 0; tap < widths[kernel.kernel]; tap++) {
        const double cell =
            is_cubic ? bring_inside(settings, first + tap, (double)size) : first + tap;
        if (!(cell >= 0 && cell < (double)size)) continue;
        const double weight = is_nearest ? 1
                              : is_cubic ? resize_weight(&kernel, first + tap - position)
                                         : 1 - fabs(cell - position);
        for (int i = 0; i < before->count; i++) {
            after->pixels[after->count] = before->pixels[i] * size + (int64_t)cell;
            after->weights[after->count++] = before->weights[i] * weight;
        }
    }
}

static work_split sample_split(const node *self) {
    const value *y = self->outputs[0];
    return (work_split){shape_product(y->shape, 0, y->rank - 1),
                        80 + (double)y->shape[y->rank - 1]};
}

static void find_taps(const operands *call, int64_t point, int64_t item, tap_list *taps) {
    const sample_settings *settings = call->node->settings;
    const value *x = call->node->inputs[0], *grid = call->node->inputs[1];
    const int axes = x->rank - 2;
    tap_list spare, *lists[] = {taps, &spare}, *first = lists[axes % 2];
    first->count = 1, first->pixels[0] = item, first->weights[0] = 1;
    for (int axis = 0; axis < axes; axis++) {
        const int64_t at = point * axes + (settings->in_cells ? axis : axes - 1 - axis);
        add_axis(settings, real_at(grid->type, call->inputs[1], at), x->shape[axis + 1],
                 lists[(axes - axis) % 2], lists[(axes - axis - 1) % 2]);
    }
}

/* Taps are found for a batch of points first, so that the reads of their pixels overlap. */
static lanner_status sample_reference(const operands *call, lanner_error *error) {
    (void)error;
    enum { BATCH = 8, PREFETCHED_BYTES = 256 };
    const value *y = call->node->outputs[0];
    const size_t pixel_bytes = (size_t)y->shape[y->rank - 1] * lanner_type_size(y->type);
    const int64_t points = shape_product(y->shape, 1, y->rank - 1);
    tap_list lists[BATCH];
    for (int64_t first = call->begin; first < call->end; first += BATCH) {
        const int64_t count = MIN(call->end - first, BATCH);
        for (int64_t i = 0; i < count; i++) {
            find_taps(call, first + i, (first + i) / points, &lists[i]);
            for (int tap = 0; tap < lists[i].count; tap++)
                for (size_t at = 0; at < MIN(pixel_bytes, PREFETCHED_BYTES); at += CACHE_LINE)
                    __builtin_prefetch((const char *)call->inputs[0] +
                                       (size_t)lists[i].pixels[tap] * pixel_bytes + at);
        }
        memset((char *)call->outputs[0] + (size_t)first * pixel_bytes, 0,
               (size_t)count * pixel_bytes);
        for (int64_t i = 0; i < count; i++) add_taps(call, &lists[i], first + i);
    }
    return LANNER_OK;
}

static bool sample_keeps_items(const node *self) {
    return !is_constant(self->inputs[0]) && !is_constant(self->inputs[1]);
}

const operator_record pixel_sample_operator = {.name = "GridSample",
                                               .settings_size = sizeof(sample_settings),
                                               .required_inputs = 2,
                                               .shape = sample_shape,
                                               .reference = sample_reference,
                                               .split = sample_split,
                                               .keeps_items_apart = sample_keeps_items};

static void expand_sample(builder *build, const node *self, value **outputs) {
    if (build_check(build, check_images(self, build->error)))
        outputs[0] = emit_on_pixels(build, &pixel_sample_operator, self);
}

const operator_record sample_operator = {.name = "GridSample",
                                         .settings_size = sizeof(sample_settings),
                                         .required_inputs = 2,
                                         .expand = expand_sample};

/* Where each tap of each window lies before it is moved: [taps, spatial axes, windows]. */
static value *resting_positions(builder *build, const window *frame, const value *output,
                                int64_t taps) {
    const int64_t windows = shape_product(output->shape, 2, output->rank);
    void *data;
    value *positions =
        new_constant(build, LANNER_FLOAT32, SHAPE(taps, frame->rank, windows), &data);
    float *next = data;
    for (int64_t tap = 0; next && tap < taps; tap++)
        for (int axis = 0; axis < frame->rank; axis++) {
            const int64_t step =
                tap / shape_product(frame->kernel, axis + 1, frame->rank) % frame->kernel[axis];
            const int64_t inner = shape_product(output->shape, axis + 3, output->rank);
            for (int64_t i = 0; i < windows; i++) {
                const int64_t origin =
                    i / inner % output->shape[axis + 2] * frame->stride[axis] - frame->before[axis];
                *next++ = (float)(origin + step * frame->dilation[axis]);
            }
        }
    return positions;
}

value *emit_deformed_convolution(builder *build, convolution_settings settings,
                                 int64_t offset_groups, value *x, value *weights, value *offsets,
                                 value *bias, value *mask) {
    /* The plain convolution's rule checks the shapes and completes the window. */
    value output = {0};
    node plain = {&convolution_operator,
                  build->name,
                  build->kind,
                  &settings,
                  (value *[LAYER_INPUT_COUNT]){x, weights, bias},
                  (value *[]){&output},
                  LAYER_INPUT_COUNT,
                  1};
    if (!build_ok(build) || !build_check(build, convolution_operator.shape(&plain, build->error)) ||
        !build_check(build, count_elements(output.type, output.rank, output.shape,
                                           build->memory_budget, &output.count, build->error)))
        return failed_value();
    const int64_t batch = x->shape[0], channels = x->shape[1], groups = settings.groups;
    if (offset_groups < 1 || offset_groups > channels || channels % offset_groups) {
        build_fail(build, LANNER_INVALID_SHAPE, "the offset groups do not divide %lld channels",
                   (long long)channels);
        return failed_value();
    }
    const int64_t taps = shape_product(weights->shape, 2, weights->rank),
                  lots = batch * offset_groups;
    const int64_t windows = shape_product(output.shape, 2, output.rank);
    value *grid = emit_reshape(build, emit_cast(build, offsets, LANNER_FLOAT32),
                               SHAPE(lots, taps, x->rank - 2, windows));
    grid = emit_binary(build, BINARY_ADD, grid,
                       resting_positions(build, &settings.window, &output, taps));
    value grouped = *x;
    grouped.shape[0] = lots, grouped.shape[1] = channels / offset_groups;
    value *samples =
        emit(build, &sample_operator, &(sample_settings){RESIZE_LINEAR, .in_cells = true},
             INPUTS(emit_reshape(build, x, x->rank, grouped.shape),
                    emit_transpose(build, grid, (int[]){0, 3, 1, 2})));
    if (mask) {
        mask = emit_reshape(build, mask, SHAPE(lots, 1, taps, windows));
        samples = emit_binary(build, BINARY_MULTIPLY, samples,
                              emit_transpose(build, mask, (int[]){0, 1, 3, 2}));
    }
    /* Each window's samples follow one another, so a convolution along that line weighs them. */
    const convolution_settings along = {.window.stride = {taps}, .groups = groups};
    value *y =
        emit(build, &convolution_operator, &along,
             INPUTS(emit_reshape(build, samples, SHAPE(batch, channels, windows * taps)),
                    emit_reshape(build, weights, SHAPE(weights->shape[0], weights->shape[1], taps)),
                    bias));
    return emit_reshape(build, y, output.rank, output.shape);
}
