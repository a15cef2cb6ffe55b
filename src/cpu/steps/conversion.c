/* Steps that quantise, dequantise, add or rescale whole tensors, in the layout that they have. */
#include "cpu/steps/bytes.h"
#include "cpu/steps/steps.h"
#include "ops/movement.h"

/* The step's columns are so many elements each. */
#define COLUMN_ELEMENTS 4096

enum { FIRST, SECOND, RESULT, SCALE, ZERO, OPERAND_COUNT };

typedef struct {
    byte_conversion job; /* but for the rows and the data */
    conversion_kernel *convert;
    grid output;
    int64_t pixels, image_pitch; /* for planes */
} conversion_step;

byte_rounding rounding_of(const grid *points) {
    const quantize_settings *rounding = &points->rounding;
    return (byte_rounding){(float)(rounding->low - points->zero),
                           (float)(rounding->high - points->zero), points->zero,
                           rounding->rule == MULTIPLY_AWAY};
}

static byte_conversion begin_job(const conversion_step *self, const task *work) {
    byte_conversion job = self->job;
    grid points = self->output;
    if (work->data[SCALE]) points.scale = *(const float *)work->data[SCALE];
    if (work->data[ZERO]) points.zero = *(const uint8_t *)work->data[ZERO];
    job.output.scale = points.scale;
    job.rounding = rounding_of(&points);
    job.divides = points.rounding.rule == DIVIDE_TO_EVEN;
    return job;
}

static lanner_status run_conversion(const task *work) {
    const conversion_step *self = work->settings;
    byte_conversion job = begin_job(self, work);
    const int64_t first = work->columns.begin * COLUMN_ELEMENTS;
    job.rows = range_length(work->rows);
    if (work->columns.end * COLUMN_ELEMENTS < job.columns)
        job.columns = work->columns.end * COLUMN_ELEMENTS;
    job.columns -= first;
    for (int i = FIRST; i <= RESULT; i++) {
        converted_side *side = i == RESULT ? &job.output : &job.inputs[i];
        if (work->data[i])
            side->data = (char *)work->data[i] + (work->rows.begin * side->pitch + first) *
                                                     (side->is_bytes ? 1 : WORD_BYTES);
    }
    self->convert(&job);
    return LANNER_OK;
}

static lanner_status run_planes(const task *work) {
    const conversion_step *self = work->settings;
    byte_conversion job = begin_job(self, work);
    for (int64_t row = work->rows.begin; row < work->rows.end; row += job.columns) {
        const int64_t pixel = row % self->pixels;
        job.columns = MIN(self->pixels - pixel, work->rows.end - row);
        job.inputs[0].data =
            (float *)work->data[FIRST] + (row / self->pixels * self->image_pitch + pixel);
        job.output.data = (char *)work->data[RESULT] + row * WORD_BYTES;
        self->convert(&job);
    }
    return LANNER_OK;
}

static step *add_conversion_step(lowering *lower, const char *kernel, step_function *run,
                                 const conversion_step *plan, const view *output) {
    conversion_step *self = BUILD_NEW(lower->build, conversion_step, 1);
    step *added = add_step(lower, kernel, run, self, output->shape[0], OPERAND_COUNT);
    if (!added) return NULL;
    *self = *plan;
    added->operands[RESULT] = write_rows(lower, output, 1);
    for (int i = 0; i < 2 && lower->node->op == &quantize_operator; i++) {
        const value *number = lower->node->inputs[QUANTIZED_SCALE + i];
        if (!number) continue;
        const view found = view_of(lower, number);
        added->operands[SCALE + i] = read_all(&found);
    }
    return added;
}

static bool is_one_run(const view *matrix) {
    return !matrix->buffer || matrix->strides[0] == matrix->shape[1];
}

/* `plan` has the kernel and the grids. */
static void convert_tensors(lowering *lower, const char *kernel, conversion_step plan,
                            const value *second) {
    const value *first = lower->node->inputs[0];
    const view lead = view_of(lower, first);
    const axis_order order = order_of(&lead);
    view views[] = {matrix_input(lower, first, order),
                    second ? matrix_input(lower, second, order) : (view){0},
                    matrix_output(lower, lower->node->outputs[0], order, true)};
    const bool joins_rows = views[FIRST].shape[1] < lower->target->lanes &&
                            is_one_run(&views[FIRST]) && is_one_run(&views[SECOND]) &&
                            is_one_run(&views[RESULT]);
    for (int i = FIRST; i <= RESULT; i++) {
        converted_side *side = i == RESULT ? &plan.job.output : &plan.job.inputs[i];
        if (joins_rows && views[i].buffer)
            views[i] = with_shape(views[i], SHAPE(1, (int64_t)first->count));
        side->pitch = views[i].strides[0];
        side->is_bytes = views[i].element_size == 1;
    }
    plan.job.columns = views[RESULT].shape[1];
    step *added = add_conversion_step(lower, kernel, run_conversion, &plan, &views[RESULT]);
    if (!added) return;
    for (int i = FIRST; i <= FIRST + (second != NULL); i++)
        added->operands[i] = read_rows(lower, &views[i], 1, NULL);
    added->columns = divide_up(plan.job.columns, COLUMN_ELEMENTS);
    added->cell_cost = vector_cost(lower, plan.job.columns, 3) / (double)added->columns;
}

/* A picture's planes become a word for each pixel, which a convolution reads as it is. */
static bool quantize_picture(lowering *lower, const node *self, conversion_step plan) {
    const value *output = self->outputs[0];
    const view input = view_of(lower, self->inputs[0]);
    if (!output->reader || output->reader->op != &quantized_convolution_operator ||
        input.rank < 3 || input.shape[1] > WORD_BYTES || !is_dense(&input))
        return false;
    view padded = input;
    padded.shape[1] = WORD_BYTES;
    const axis_order order = order_with_last(input.rank, 1);
    padded = temporary(lower, 1, input.rank, padded.shape, order, false);
    set_view(lower, output, narrowed(&padded, 1, 0, input.shape[1]));
    as_matrix(&padded, order, &padded);
    plan.pixels = plan.job.inputs[0].pitch = shape_product(input.shape, 2, input.rank);
    plan.job.rows = input.shape[1];
    plan.image_pitch = plan.pixels * input.shape[1];
    plan.convert = PICK(quantize_planes, lower->target->isa);
    step *added = add_conversion_step(lower, "quantize", run_planes, &plan, &padded);
    if (!added) return true;
    added->operands[FIRST] = read_all(&input);
    added->cell_cost = 4 * (double)input.shape[1] / (double)lower->target->lanes;
    return true;
}

static converted_side side_of(const grid *points) {
    return (converted_side){.scale = points->scale, .zero = points->zero};
}

bool conversion_steps(lowering *lower, const node *self) {
    conversion_step plan = {.convert = PICK(convert_bytes, lower->target->isa)};
    if (self->op == &flip_sign_operator) {
        plan.convert = PICK(flip_bytes, lower->target->isa);
        convert_tensors(lower, "flip sign", plan, NULL);
    } else if (self->op == &requantize_operator) {
        const requantize_settings *settings = self->settings;
        for (int i = 0; i < 2; i++) plan.job.inputs[i] = side_of(&settings->inputs[i]);
        plan.output = settings->output;
        convert_tensors(lower, "requantize", plan, self->inputs[1]);
    } else if (self->op == &dequantize_operator) {
        grid points;
        if (!read_grid(self, &points) || points.rounding.type != LANNER_UINT8) return false;
        plan.job.inputs[0] = side_of(&points);
        convert_tensors(lower, "dequantize", plan, NULL);
    } else {
        const value *zero = self->inputs[QUANTIZED_ZERO];
        plan.output.rounding = *(const quantize_settings *)self->settings;
        if (plan.output.rounding.type != LANNER_UINT8 ||
            self->inputs[QUANTIZED_SCALE]->count != 1 || (zero && zero->count != 1))
            return false;
        if (!quantize_picture(lower, self, plan)) convert_tensors(lower, "quantize", plan, NULL);
    }
    return true;
}

static lanner_status run_spanning(const task *work) {
    const float *bounds = work->data[0];
    float low = 0, high = 0;
    for (int64_t row = 0; row < *(const int64_t *)work->settings; row++) {
        low = MIN(bounds[2 * row], low);
        high = MAX(bounds[2 * row + 1], high);
    }
    const grid points = spanning_grid(low, high);
    *(float *)work->data[1] = points.scale;
    *(uint8_t *)work->data[2] = (uint8_t)points.zero;
    return LANNER_OK;
}

static lanner_status run_row_ranges(const task *work) {
    task whole_rows = *work;
    whole_rows.columns.end = INT32_MAX;
    return run_conversion(&whole_rows);
}

bool dynamic_range_steps(lowering *lower, const node *self) {
    if (!self->inputs[0]->count) return false;
    const view lead = view_of(lower, self->inputs[0]);
    const view input = matrix_input(lower, self->inputs[0], order_of(&lead));
    const view views[] = {
        temporary(lower, sizeof(float), SHAPE(input.shape[0], 2), plain_order(), false),
        dense_output(lower, self->outputs[0]), dense_output(lower, self->outputs[1])};
    const conversion_step plan = {
        {.columns = input.shape[1], .inputs = {{.pitch = input.strides[0]}}, .output.pitch = 2},
        PICK(find_row_ranges, lower->target->isa)};
    step *rows = add_conversion_step(lower, "range", run_row_ranges, &plan, views);
    step *whole = add_step(lower, "range", run_spanning, rows ? &rows->rows : NULL, 1, 3);
    if (!rows || !whole) return true;
    rows->operands[FIRST] = read_rows(lower, &input, 1, NULL);
    rows->cell_cost = vector_cost(lower, input.shape[1], 1.5) + 20;
    for (int i = 0; i < 3; i++) whole->operands[i] = i ? write_all(&views[i]) : read_all(&views[i]);
    whole->cell_cost = 2 * (double)rows->rows;
    return true;
}
