/* Quantised layers and maximum pooling of bytes, through the loops of float products. */
#include "cpu/steps/bytes.h"

#include "cpu/steps/steps.h"
#include "ops/movement.h"

#include <math.h>

/* Windows at the border are gathered whole. */
#define MOST_POOLED_TAPS 4096

static uint8_t input_zero(const task *work) {
    return work->data[STEP_INPUT_ZERO] ? *(const uint8_t *)work->data[STEP_INPUT_ZERO] : 0;
}

uint32_t padding_word(const task *work) { return input_zero(work) * 0x01010101u; }

static void *element_at(const task *work, int which, bool is_bytes, int64_t index) {
    return work->data[which] ? (char *)work->data[which] + index * (is_bytes ? 1 : WORD_BYTES)
                             : NULL;
}

/* A job that has the set's rows for one group, and as yet no columns. */
static byte_product begin_job(const product_plan *plan, const task *work, const row_set *set,
                              int64_t group) {
    const byte_plan *bytes = plan->bytes;
    const float *scale = work->data[STEP_INPUT_SCALE];
    return (byte_product){{.rows = set->count,
                           .depth = bytes->window_taps ? bytes->window_taps : plan->layout.depth,
                           .input = set->input + group * set->group_step,
                           .input_pitch = set->pitch,
                           .input_rows = set->starts,
                           .taps = set->taps},
                          &bytes->epilogue,
                          input_zero(work),
                          scale ? *scale : 1,
                          .ones = plan->layout.ones};
}

static void sum_rows(const product_plan *plan, byte_product job, int32_t *sums) {
    static const byte_epilogue only_sums = {SUMS_OUT};
    job.panel.columns = job.panel.output_pitch = 1;
    job.panel.weights = (const float *)job.ones;
    job.panel.output = (float *)sums;
    job.epilogue = &only_sums;
    job.column_sums = &plan->layout.one_count;
    plan->bytes->multiply(&job);
}

static void place_columns(const product_plan *plan, const task *work, const row_set *set,
                          int64_t column, byte_product *job) {
    const byte_plan *bytes = plan->bytes;
    const layer_output *output = &plan->output;
    const weight_layout *layout = &plan->layout;
    const int64_t first = set->outputs ? 0 : set->first_output;
    panel_product *panel = &job->panel;
    panel->output = element_at(work, STEP_OUTPUT, bytes->epilogue.result == BYTES_OUT,
                               first * output->pitch + column);
    panel->output_pitch = output->pitch;
    panel->output_rows = set->outputs;
    panel->addend = element_at(work, STEP_RESIDUAL, bytes->epilogue.residual_is_bytes,
                               first * output->residual_pitch + column);
    panel->addend_pitch = output->residual_pitch;
    panel->bias = element_at(work, STEP_BIAS, false, column);
    panel->fetches_output = bytes->epilogue.result != BYTES_OUT || panel->addend;
    if (bytes->window_taps) panel->input += column / WORD_BYTES;
    job->scales = bytes->scales ? bytes->scales + column : NULL;
    job->column_sums = layout->column_sums ? layout->column_sums + column : NULL;
    job->weight_zeros = layout->weight_zeros ? layout->weight_zeros + column : NULL;
}

byte_product describe_columns(const product_plan *plan, const task *work, range columns) {
    const row_set none = {.input = work->data[STEP_INPUT]};
    byte_product job = begin_job(plan, work, &none, 0);
    place_columns(plan, work, &none, columns.begin, &job);
    job.panel.columns = range_length(columns);
    return job;
}

void multiply_byte_block(const product_plan *plan, const task *work, const row_set *sets,
                         int set_count, bool fetches) {
    const weight_layout *layout = &plan->layout;
    const bool sums_rows = layout->ones && !plan->bytes->window_taps;
    for (int64_t panel = work->columns.begin; panel < work->columns.end; panel++) {
        const int64_t group = panel / layout->panels;
        const range columns = panel_columns(layout, panel - group * layout->panels);
        const int64_t words = layout->depth * panel_width(layout, columns);
        int64_t done = 0;
        for (const row_set *set = sets; set < sets + set_count; done += set++->count) {
            if (!set->count) continue;
            byte_product job = begin_job(plan, work, set, group);
            int32_t *row_sums = sums_rows ? (int32_t *)work->scratch + done : NULL;
            if (row_sums && (panel == work->columns.begin || !columns.begin))
                sum_rows(plan, job, row_sums);
            job.row_sums = row_sums;
            place_columns(plan, work, set, group * layout->columns + columns.begin, &job);
            job.panel.columns = range_length(columns);
            job.panel.weights =
                element_at(work, STEP_WEIGHTS, false, panel_offset(layout, group, columns.begin));
            if (fetches && !done && job.panel.weights) {
                job.panel.upcoming = job.panel.weights + words;
                job.panel.upcoming_bytes = words * WORD_BYTES;
            }
            plan->bytes->multiply(&job);
        }
    }
}

static double steps_per_unit(const grid *points) {
    if (!has_grid(points)) return 1;
    return points->rounding.rule == MULTIPLY_AWAY ? points->scale : 1 / (double)points->scale;
}

static byte_epilogue plan_epilogue(const node *layer) {
    const quantized_settings *settings = layer->settings;
    const grid *rounded = &settings->rounded, *restored = &settings->restored,
               *residual = &settings->residual;
    grid output = settings->output;
    const double last = steps_per_unit(&output);
    byte_epilogue plan = {layer->inputs[LAYER_SCALE] ? FLOATS_OUT : SUMS_OUT,
                          has_grid(rounded),
                          has_grid(residual),
                          (float)(has_grid(rounded) ? steps_per_unit(rounded) : last),
                          (float)(restored->scale * last),
                          .residual_factor =
                              (float)(has_grid(residual) ? residual->scale * last : last),
                          .first = rounding_of(rounded),
                          .last = {settings->low, settings->high}};
    plan.shift = (float)(rounded->zero - restored->zero) * plan.rounded_factor -
                 (float)residual->zero * plan.residual_factor;
    if (!has_grid(&output)) return plan;
    if (last > 0) {
        output.rounding.low = quantize_real(&settings->output, settings->low);
        output.rounding.high = quantize_real(&settings->output, settings->high);
    }
    plan.result = BYTES_OUT;
    plan.last = rounding_of(&output);
    return plan;
}

/* Whether whole words can be read from each row of a matrix. The last word's spare bytes meet
 * weights of zero. */
static bool is_in_words(const view *matrix, int64_t groups) {
    const int64_t pitch = (int64_t)matrix->buffer->pitch, channels = matrix->shape[1];
    if (matrix->buffer->home != IN_WORKSPACE || matrix->offset % WORD_BYTES ||
        (matrix->shape[0] > 1 && matrix->strides[0] % WORD_BYTES))
        return false;
    return channels / groups % WORD_BYTES == 0 ||
           (groups == 1 && matrix->strides[0] == pitch &&
            matrix->offset % pitch + round_up(channels, WORD_BYTES) <= pitch);
}

/* The input as a matrix of words, with each group's channels padded to whole ones. */
static view input_words(lowering *lower, const value *input, axis_order order, int64_t groups) {
    view matrix = view_of(lower, input);
    const view ordered = permuted(&matrix, order);
    const int64_t channels = ordered.shape[ordered.rank - 1] / groups,
                  rows = (int64_t)input->count / groups / channels,
                  padded = round_up(channels, WORD_BYTES);
    if (padded == channels) matrix = matrix_input(lower, input, order);
    if (!rows || (padded != channels && !as_matrix(&ordered, plain_order(), &matrix)) ||
        !is_in_words(&matrix, groups)) {
        matrix = temporary(lower, 1, SHAPE(rows, groups * padded), plain_order(), true);
        for (int64_t group = 0; group < groups; group++) {
            const view source = narrowed(&ordered, ordered.rank - 1, group * channels, channels);
            const view target = with_shape(narrowed(&matrix, 1, group * padded, channels),
                                           source.rank, source.shape);
            copy_view(lower, &target, &source);
        }
    }
    matrix.element_size = WORD_BYTES;
    matrix.offset /= WORD_BYTES;
    matrix.shape[1] = groups * padded / WORD_BYTES;
    matrix.strides[0] = rows > 1 ? matrix.strides[0] / WORD_BYTES : matrix.shape[1];
    return matrix;
}

static byte_plan *plan_layer(lowering *lower, const node *layer, layer_views *views) {
    const cpu_target *target = lower->target;
    byte_plan *plan = BUILD_NEW(lower->build, byte_plan, 1);
    if (!plan) return NULL;
    const value *scales = layer->inputs[LAYER_SCALE],
                *input_scale = layer->inputs[LAYER_INPUT_SCALE];
    *plan = (byte_plan){PICK_DOT(multiply_bytes, target),
                        "int8 product",
                        0,
                        (double)views->layout.depth * (target->has_dot ? 0.5 : 1.3) + 3,
                        plan_epilogue(layer),
                        scales ? scales->data : NULL};
    views->bytes = plan;
    views->input_zero = view_of(lower, layer->inputs[LAYER_INPUT_ZERO]);
    if (input_scale) views->input_scale = view_of(lower, input_scale);
    return plan;
}

bool quantized_matmul_steps(lowering *lower, const node *self) {
    const view input = input_words(lower, self->inputs[LAYER_INPUT], plain_order(), 1);
    layer_views views = view_layer(lower, self, plain_order());
    if (plan_layer(lower, self, &views)) add_matrix_product(lower, &input, &views);
    return true;
}

bool quantized_convolution_steps(lowering *lower, const node *self) {
    const value *input = self->inputs[LAYER_INPUT];
    const convolution_settings *settings = self->settings;
    const geometry shape = make_geometry(&settings->window, input, self->outputs[0], false);
    const axis_order order = order_with_last(input->rank, 1);
    const bool keeps_channels = keeps_byte_channels(self);
    const view words = input_words(lower, input, order, keeps_channels ? 1 : settings->groups);
    layer_views views = view_layer(lower, self, order);
    byte_plan *plan = plan_layer(lower, self, &views);
    if (!plan) return true;
    if (keeps_channels) {
        plan->multiply = slides_over_bytes(self) ? PICK_DOT(slide_byte_channels, lower->target)
                                                 : PICK_DOT(convolve_byte_channels, lower->target);
        plan->kernel = "int8 depthwise";
        plan->window_taps = shape.taps;
        plan->vector_cycles = 0.35 * (double)shape.taps + 3;
    }
    if (!keeps_channels && is_pointwise(&shape)) add_matrix_product(lower, &words, &views);
    else if (keeps_channels || !add_byte_winograd(lower, self, &words, &shape, &views))
        add_word_convolution(lower, input, &words, &shape, &views);
    return true;
}

bool byte_pool_steps(lowering *lower, const node *self) {
    const window *frame = &((const pool_settings *)self->settings)->window;
    const value *input = self->inputs[0];
    if (input->type != LANNER_UINT8 || !input->count ||
        (double)frame->kernel[0] * (double)frame->kernel[1] * (double)frame->kernel[2] >
            MOST_POOLED_TAPS)
        return false;
    const geometry shape = make_geometry(frame, input, self->outputs[0], false);
    const axis_order order = order_with_last(input->rank, 1);
    const view words = input_words(lower, input, order, 1);
    byte_plan *plan = BUILD_NEW(lower->build, byte_plan, 1);
    if (!plan) return true;
    *plan = (byte_plan){PICK(pool_bytes, lower->target->isa),
                        "int8 pool",
                        shape.taps,
                        0.25 * (double)shape.taps + 1,
                        {BYTES_OUT}};
    const layer_views views = {.output = matrix_output(lower, self->outputs[0], order, true),
                               .layout = lay_out_bytes(lower->target, true, 1, 1, input->shape[1]),
                               .bytes = plan};
    add_word_convolution(lower, input, &words, &shape, &views);
    return true;
}
