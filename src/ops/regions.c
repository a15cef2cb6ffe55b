/* Pools regions of interest into a fixed number of bins. */
#include "ops/sample.h"

#include "base/simd/simd.h"
#include "ops/checks.h"
#include "ops/kernels/totals.h"
#include "ops/movement.h"
#include "ops/pixels.h"

#include <inttypes.h>
#include <math.h>

static lanner_status check_regions(const node *self, lanner_error *error) {
    const value *x = self->inputs[0], *regions = self->inputs[1];
    TRY(expect_floats(self, error));
    if (x->rank != 4 || regions->rank != 2 || regions->shape[1] != 4 || !x->shape[2] ||
        !x->shape[3])
        return node_error(error, LANNER_INVALID_SHAPE, self,
                          "expected images and regions [R, 4], found %s and %s",
                          format_shape(x->rank, x->shape).text,
                          format_shape(regions->rank, regions->shape).text);
    return expect_elements(self, self->inputs[2], "the batch indices", regions->shape[0], error);
}

static lanner_status region_shape(node *self, lanner_error *error) {
    (void)error;
    const region_settings *settings = self->settings;
    const value *x = self->inputs[0];
    const bool divides = settings->mode == REGION_BY_POSITION;
    const int64_t channels =
        divides ? x->shape[1] / MAX(settings->height * settings->width, 1) : x->shape[3];
    set_shape(self->outputs[0], x->type,
              SHAPE(self->inputs[1]->shape[0], settings->height, settings->width, channels));
    return LANNER_OK;
}

/* A region along one axis. */
typedef struct {
    float start, bin, samples;
    int64_t size; /* of the image */
} extent;

static extent measure_extent(const region_settings *settings, float start, float end, int64_t bins,
                             int64_t size) {
    if (settings->mode == REGION_BY_POSITION) start = roundf(start), end = roundf(end + 1);
    start *= settings->scale, end *= settings->scale;
    if (settings->mode == REGION_BY_POSITION)
        return (extent){start, fmaxf(end - start, 0.1f) / (float)bins, 0, size};
    if (settings->mode == REGION_WHOLE_CELLS)
        return (extent){roundf(start), fmaxf(roundf(end) - roundf(start) + 1, 1) / (float)bins, 0,
                        size};
    const float bin = (settings->half_pixel ? end - start : fmaxf(end - start, 1)) / (float)bins;
    return (extent){start - (settings->half_pixel ? 0.5f : 0), bin,
                    settings->samples > 0 ? (float)settings->samples : fmaxf(ceilf(bin), 0), size};
}

/* The two cells around a sample. More than a cell outside the image, neither has any weight. */
typedef struct {
    int64_t cells[2];
    float weights[2];
} neighbours;

static neighbours locate_sample(const extent *along, int64_t bin, int sample) {
    float position = along->start + (float)bin * along->bin +
                     ((float)sample + 0.5f) * along->bin / along->samples;
    if (!(position >= -1 && position <= (float)along->size)) return (neighbours){{0, 0}, {0, 0}};
    position = fmaxf(position, 0);
    const int64_t low = MIN((int64_t)position, along->size - 1),
                  high = MIN(low + 1, along->size - 1);
    const float share = low == high ? 0 : position - (float)low;
    return (neighbours){{low, high}, {1 - share, share}};
}

static index_range whole_cells(const extent *along, int64_t bin) {
    const float whole = floorf(along->start), part = along->start - whole;
    const double begin = floorf((float)bin * along->bin + part) + whole,
                 end = ceilf((float)(bin + 1) * along->bin + part) + whole;
    return (index_range){(int64_t)fmin(fmax(begin, 0), (double)along->size),
                         (int64_t)fmin(fmax(end, 0), (double)along->size)};
}

/* Leaves the largest of each channel in the scratch. */
static void take_largest_cells(const operands *call, int64_t first, index_range rows,
                               index_range columns) {
    const value *x = call->node->inputs[0];
    const total_run largest = {call->scratch, x->type, x->shape[3]};
    const int64_t bytes = largest.count * (int64_t)lanner_type_size(x->type);
    join_kernel *const join = PICK(join_totals, call->isa);
    for (int64_t i = 0; i < largest.count; i++) largest.totals[i].real = -INFINITY;
    for (int64_t row = rows.begin; row < rows.end; row++)
        for (int64_t column = columns.begin; column < columns.end; column++)
            join(&largest,
                 (const char *)call->inputs[0] + (first + row * x->shape[2] + column) * bytes,
                 BINARY_MAX, false);
}

static float sum_cells(const float *plane, int64_t width, index_range rows, index_range columns) {
    vf32 total = {0};
    for (int64_t row = rows.begin; row < rows.end; row++) {
        vf32 sums = {0};
        int64_t at = columns.begin;
        for (; at + VF32_LANES <= columns.end; at += VF32_LANES)
            sums += vf32_load(plane + row * width + at);
        for (; at < columns.end; at++) sums[0] += plane[row * width + at];
        total += sums;
    }
    return vf32_sum_of_lanes(total);
}

/* Leaves in the scratch the average of each channel that is the bin's own, in float32 planes. */
static void average_cells(const operands *call, int64_t first, int64_t target, index_range rows,
                          index_range columns) {
    const value *x = call->node->inputs[0], *y = call->node->outputs[0];
    const double cells = (double)((rows.end - rows.begin) * (columns.end - columns.begin));
    const int64_t bins = y->shape[1] * y->shape[2], width = x->shape[3];
    for (int64_t i = 0; i < y->shape[3]; i++) {
        const float *plane = (const float *)call->inputs[0] + first * x->shape[1] +
                             (i * bins + target % bins) * x->shape[2] * width;
        ((accumulator *)call->scratch)[i].real = sum_cells(plane, width, rows, columns) / cells;
    }
}

/* This and pool_samples() pool into the output's pixel `target`, or return false if the bin is
 * empty. `first` is the item's first pixel. */
static bool pool_cells(const operands *call, int64_t first, int64_t target, index_range rows,
                       index_range columns) {
    const value *y = call->node->outputs[0];
    if (rows.begin >= rows.end || columns.begin >= columns.end) return false;
    if (((const region_settings *)call->node->settings)->mode == REGION_WHOLE_CELLS)
        take_largest_cells(call, first, rows, columns);
    else average_cells(call, first, target, rows, columns);
    store_kernel *const store = PICK(store_totals, call->isa);
    store(&(total_run){call->scratch, y->type, y->shape[3]},
          (char *)call->outputs[0] + target * y->shape[3] * (int64_t)lanner_type_size(y->type));
    return true;
}

/* The extent as one bin sees it. */
static extent for_bin(const region_settings *settings, extent along, int64_t bin) {
    if (!settings->clips_bins) return along;
    const float offset = (float)bin * along.bin, size = (float)along.size;
    const float begin = fminf(fmaxf(along.start + offset, 0), size);
    const float end = fminf(fmaxf(along.start + (float)(bin + 1) * along.bin, 0), size);
    along.start = begin - offset;
    if (!(end > begin) || settings->samples <= 0) along.samples = fmaxf(ceilf(end - begin), 0);
    return along;
}

static void take_largest_tap(const operands *call, const tap_list *taps, int64_t target) {
    const value *x = call->node->inputs[0];
    const int64_t channels = x->shape[3];
    for (int64_t channel = 0; channel < channels; channel++) {
        double largest = real_at(x->type, call->outputs[0], target * channels + channel);
        for (int tap = 0; tap < taps->count; tap++) {
            const double term =
                taps->weights[tap] *
                real_at(x->type, call->inputs[0], taps->pixels[tap] * channels + channel);
            largest = MAX(largest, term);
        }
        set_real(x->type, call->outputs[0], target * channels + channel, largest);
    }
}

static bool pool_samples(const operands *call, int64_t first, int64_t target, const extent *axes,
                         int64_t row, int64_t column) {
    const bool is_max = ((const region_settings *)call->node->settings)->mode == REGION_MAX;
    const double share = is_max ? 1 : 1.0 / axes[0].samples / axes[1].samples;
    tap_list taps;
    for (int i = 0; i < (int)axes[0].samples; i++)
        for (int j = 0; j < (int)axes[1].samples; j++) {
            const neighbours down = locate_sample(&axes[0], row, i),
                             across = locate_sample(&axes[1], column, j);
            for (taps.count = 0; taps.count < 4; taps.count++) {
                const int corner = taps.count;
                taps.weights[corner] =
                    share * down.weights[corner / 2] * across.weights[corner % 2];
                taps.pixels[corner] =
                    first + down.cells[corner / 2] * axes[1].size + across.cells[corner % 2];
            }
            (is_max ? take_largest_tap : add_taps)(call, &taps, target);
        }
    return axes[0].samples > 0 && axes[1].samples > 0;
}

static void fill_pixel(const operands *call, int64_t target, double number) {
    const value *y = call->node->outputs[0];
    for (int64_t at = target * y->shape[3]; at < (target + 1) * y->shape[3]; at++)
        set_real(y->type, call->outputs[0], at, number);
}

static void pool_bin(const operands *call, int64_t target, int64_t item, const extent *axes) {
    const region_settings *settings = call->node->settings;
    const int64_t first = item * axes[0].size * axes[1].size,
                  row = target / settings->width % settings->height,
                  column = target % settings->width;
    if (settings->mode < REGION_WHOLE_CELLS)
        fill_pixel(call, target, settings->mode == REGION_MAX ? -INFINITY : 0);
    const extent seen[] = {for_bin(settings, axes[0], row), for_bin(settings, axes[1], column)};
    const bool filled = settings->mode >= REGION_WHOLE_CELLS
                            ? pool_cells(call, first, target, whole_cells(&axes[0], row),
                                         whole_cells(&axes[1], column))
                            : pool_samples(call, first, target, seen, row, column);
    if (!filled) fill_pixel(call, target, 0);
}

static size_t region_scratch(const node *self) {
    return self->outputs[0]->count ? (size_t)self->outputs[0]->shape[3] * sizeof(accumulator) : 0;
}

/* Each part is a bin. */
static work_split region_split(const node *self) {
    const value *y = self->outputs[0];
    const value *x = self->inputs[0];
    const region_mode mode = ((const region_settings *)self->settings)->mode;
    const double bins = (double)(y->shape[1] * y->shape[2]),
                 elements = (double)shape_product(x->shape, 1, 4);
    /* A region is taken to cover half of the image. */
    const double read = mode < REGION_WHOLE_CELLS
                            ? 0
                            : elements / 2 / bins / (mode == REGION_BY_POSITION ? bins : 1);
    return (work_split){shape_product(y->shape, 0, 3), 500 + 10 * (double)y->shape[3] + read};
}

static lanner_status region_reference(const operands *call, lanner_error *error) {
    const node *self = call->node;
    const region_settings *settings = self->settings;
    const value *x = self->inputs[0], *regions = self->inputs[1], *items = self->inputs[2];
    const int64_t bins = settings->height * settings->width,
                  *sides = x->shape + (settings->mode == REGION_BY_POSITION ? 2 : 1);
    for (int64_t target = call->begin; target < call->end;) {
        const int64_t region = target / bins, end = MIN((region + 1) * bins, call->end);
        float box[4];
        for (int i = 0; i < 4; i++)
            box[i] = (float)real_at(regions->type, call->inputs[1], region * 4 + i);
        const extent axes[2] = {
            measure_extent(settings, box[1], box[3], settings->height, sides[0]),
            measure_extent(settings, box[0], box[2], settings->width, sides[1])};
        const int64_t item = items ? read_integer(items->type, call->inputs[2], (size_t)region) : 0;
        if (item < 0 || item >= x->shape[0])
            return node_error(error, LANNER_INVALID_ARGUMENT, self,
                              "expected batch indices below %" PRId64 ", found %" PRId64,
                              x->shape[0], item);
        if (fmaxf(axes[0].samples, axes[1].samples) >
            (float)MAX(2 * MAX(sides[0], sides[1]), MAX_BIN_SAMPLES))
            return node_error(
                error, LANNER_LIMIT_EXCEEDED, self,
                "region %" PRId64
                " needs more than %d samples across a bin, and more than twice the image's side",
                region, MAX_BIN_SAMPLES);
        for (; target < end; target++) pool_bin(call, target, item, axes);
    }
    return LANNER_OK;
}

static const operator_record pixel_region_operator = {.name = "Regions",
                                                      .settings_size = sizeof(region_settings),
                                                      .shape = region_shape,
                                                      .reference = region_reference,
                                                      .scratch_bytes = region_scratch,
                                                      .split = region_split};

/* By position, a bin reads few of a pixel's channels, so the image stays in planes. */
static void expand_regions(builder *build, const node *self, value **outputs) {
    if (!build_check(build, check_regions(self, build->error))) return;
    if (((const region_settings *)self->settings)->mode != REGION_BY_POSITION) {
        outputs[0] = emit_on_pixels(build, &pixel_region_operator, self);
        return;
    }
    value *x = self->inputs[0];
    value *y = emit(build, &pixel_region_operator, self->settings,
                    INPUTS(emit_cast(build, x, LANNER_FLOAT32), self->inputs[1], self->inputs[2]));
    outputs[0] = emit_cast(build, emit_transpose(build, y, (int[MAX_RANK]){0, 3, 1, 2}), x->type);
}

const operator_record region_operator = {.name = "Regions",
                                         .settings_size = sizeof(region_settings),
                                         .input_slots = 3,
                                         .required_inputs = 2,
                                         .expand = expand_regions};
