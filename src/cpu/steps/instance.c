/* InstanceNorm and GroupNorm of channels-last images, as three steps: the moments of each line of
 * pixels, those of each image, and the normalising. The first and last can join the chains of the
 * layers around them. */
#include "cpu/kernels/normalize.h"
#include "cpu/steps/flat.h"
#include "cpu/steps/steps.h"
#include "ops/movement.h"

#include <math.h>

enum { INPUT, OUTPUT, MOMENTS, OPERAND_COUNT };

typedef struct {
    instruction_set isa;
    int64_t channels, group, line,
        lines; /* channels in a group, pixels in a line, lines in an image */
    int64_t pitches[OPERAND_COUNT];
    float epsilon;
} instance_step;

static float *row_of(const task *work, int which, int64_t row) {
    return (float *)work->data[which] +
           row * ((const instance_step *)work->settings)->pitches[which];
}

/* Takes `each` of the input's rows for each of the output's. */
static row_block block_at(const task *work, int64_t row, int64_t each) {
    const instance_step *self = work->settings;
    return (row_block){row_of(work, OUTPUT, row),
                       row_of(work, INPUT, row * each),
                       self->pitches[OUTPUT],
                       self->pitches[INPUT],
                       each,
                       self->channels};
}

static lanner_status run_lines(const task *work) {
    const instance_step *self = work->settings;
    for (int64_t row = work->rows.begin; row < work->rows.end; row++) {
        const row_block line = block_at(work, row, self->line);
        PICK(measure_columns, self->isa)(&line);
    }
    return LANNER_OK;
}

/* Gives the channels of a group their common moments, with a factor in place of the squares. */
static void finish_group(const instance_step *self, float *centres) {
    float *shifts = centres + self->channels, *squares = shifts + self->channels;
    const double size = (double)self->group;
    double mean = 0, variance = 0;
    for (int64_t i = 0; i < self->group; i++) mean += ((double)centres[i] + shifts[i]) / size;
    for (int64_t i = 0; i < self->group; i++) {
        const double apart = (double)centres[i] + shifts[i] - mean;
        variance += (squares[i] / (double)(self->line * self->lines) + apart * apart) / size;
    }
    for (int64_t i = 0; i < self->group; i++) {
        centres[i] = (float)mean;
        shifts[i] = (float)(mean - centres[i]);
        squares[i] = 1 / sqrtf((float)variance + self->epsilon);
    }
}

static lanner_status run_images(const task *work) {
    const instance_step *self = work->settings;
    for (int64_t row = work->rows.begin; row < work->rows.end; row++) {
        const row_block lines = block_at(work, row, self->lines);
        PICK(merge_moments, self->isa)(&lines, self->line);
        for (int64_t first = 0; first < self->channels; first += self->group)
            finish_group(self, lines.output + first);
    }
    return LANNER_OK;
}

static lanner_status run_pixels(const task *work) {
    const instance_step *self = work->settings;
    const int64_t area = self->line * self->lines;
    for (int64_t row = work->rows.begin, count; row < work->rows.end; row += count) {
        row_block pixels = block_at(work, row, 1);
        pixels.rows = count = MIN(area - row % area, work->rows.end - row);
        PICK(standardize_columns, self->isa)(&pixels, row_of(work, MOMENTS, row / area));
    }
    return LANNER_OK;
}

/* `views` are matrices; the moments may be absent. */
static void add_instance_step(lowering *lower, step_function *run, instance_step plan,
                              const view *views, double cycles) {
    instance_step *kept = BUILD_NEW(lower->build, instance_step, 1);
    const int64_t rows = views[OUTPUT].shape[0], each = views[INPUT].shape[0] / rows;
    step *added = add_step(lower, "normalize", run, kept, rows, OPERAND_COUNT);
    if (!added) return;
    for (int i = 0; i < OPERAND_COUNT; i++) plan.pitches[i] = views[i].strides[0];
    *kept = plan;
    added->operands[INPUT] =
        read_rows(lower, &views[INPUT], 1, each > 1 ? map_to_rows(lower, each) : NULL);
    added->operands[OUTPUT] = write_rows(lower, &views[OUTPUT], 1);
    if (views[MOMENTS].buffer)
        added->operands[MOMENTS] =
            read_rows(lower, &views[MOMENTS], 1, map_to_image(lower, plan.line * plan.lines));
    added->cell_cost = vector_cost(lower, plan.channels, cycles * (double)each);
}

/* The most pixels that divide an image evenly and stay in the first-level cache. */
static int64_t choose_line(int64_t width, int64_t channels) {
    enum { CACHED_FLOATS = 8192, FEWEST_PIXELS = 32 };
    int64_t line = MIN(width, MAX(CACHED_FLOATS / channels, FEWEST_PIXELS));
    while (width % line) line--;
    return line < FEWEST_PIXELS / 4 ? width : line;
}

/* The input is [batch, groups, pixels...], or [batch, groups, channels of each, pixels...]. */
bool instance_steps(lowering *lower, const node *self) {
    const normalize_settings *settings = self->settings;
    const value *x = self->inputs[0];
    if (x->type != LANNER_FLOAT32 || settings->first_axis != 2 || settings->uncentred ||
        self->inputs[1] || self->inputs[2])
        return false;
    const view found = view_of(lower, x);
    const int inner = x->rank > 3 && found.strides[2] == 1 && x->shape[2] > 1 ? 3 : 2;
    const int64_t channels = shape_product(x->shape, 1, inner),
                  area = shape_product(x->shape, inner, x->rank);
    axis_order order = plain_order();
    for (int i = 1; i < x->rank; i++) order.axes[i] = (i + inner - 2) % (x->rank - 1) + 1;
    view pixels;
    if (channels < lower->target->lanes / 2 || !lies_flat(lower, x, order, channels, &pixels) ||
        pixels.strides[0] < channels)
        return false;
    const int64_t line = choose_line(x->shape[x->rank - 1], channels), batch = x->shape[0];
    const instance_step plan = {
        lower->target->isa,          channels, channels / x->shape[1], line, area / line,
        .epsilon = settings->epsilon};
    const view lines = temporary_matrix(lower, batch * plan.lines, MOMENT_ROWS * channels),
               images = temporary_matrix(lower, batch, MOMENT_ROWS * channels),
               output = temporary_matrix(lower, batch * area, channels);
    add_instance_step(lower, run_lines, plan, (view[OPERAND_COUNT]){pixels, lines}, 3);
    add_instance_step(lower, run_images, plan, (view[OPERAND_COUNT]){lines, images}, 8);
    add_instance_step(lower, run_pixels, plan, (view[OPERAND_COUNT]){pixels, output, images}, 3);
    const view ordered = permuted(&found, order),
               result = with_shape(output, ordered.rank, ordered.shape);
    axis_order back;
    for (int i = 0; i < x->rank; i++) back.axes[order.axes[i]] = i;
    set_view(lower, self->outputs[0], permuted(&result, back));
    return true;
}
