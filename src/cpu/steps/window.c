/* Steps whose window keeps channels apart: depthwise layers, pooling, and the overlapping sums that
 * finish a deconvolution. Their columns are vectors of channels. */
#include "cpu/kernels/window.h"

#include "cpu/steps/product.h"
#include "cpu/steps/steps.h"
#include "ops/movement.h"

typedef struct {
    geometry shape;
    layer_output output;
    tap_rule rule;
    bool averages, counts_padding;
    int64_t channels, lanes, input_pitch;
    int64_t planes;     /* inputs to each output; see input_planes() */
    int64_t group_size; /* if set, the weights are as combine_groups wants them */
    int64_t tap_pitch;  /* for a deconvolution's sums: from one tap's channels to the next's */
    tap_kernel *combine;
    sliding_kernel *slide;
} window_step;

static range task_channels(const window_step *self, const task *work) {
    return (range){work->columns.begin * self->lanes,
                   MIN(work->columns.end * self->lanes, self->channels)};
}

static const float *from_channel(const task *work, int which, int64_t floats) {
    return work->data[which] ? (const float *)work->data[which] + floats : NULL;
}

/* The taps along one axis that fall inside the input, for one output cell. */
typedef struct {
    int64_t first, step, count; /* as numbers in the kernel */
    int64_t cell, cell_step;    /* the input under them */
    bool is_whole;              /* none fell outside */
} axis_taps;

static axis_taps find_taps(const geometry *shape, int axis, int64_t at) {
    const int64_t stride = shape->stride[axis], dilation = shape->dilation[axis],
                  kernel = shape->kernel[axis];
    axis_taps all = {0, 1, kernel, window_origin(shape, axis, at), dilation};
    if (shape->transposed) {
        /* Only the taps for which the stride divides the position read any cell. */
        const int64_t position = at + shape->before[axis];
        while (all.first < kernel && (position - all.first * dilation) % stride) all.first++;
        while (all.step < kernel && all.step * dilation % stride) all.step++;
        all.count = divide_up(kernel - all.first, all.step);
        all.cell = (position - all.first * dilation) / stride;
        all.cell_step = -MAX(all.step * dilation / stride, 1);
    }
    const int64_t size = shape->input[axis];
    const index_range inside =
        shape->transposed ? indices_inside(size - 1 - all.cell, -all.cell_step, all.count, size)
                          : indices_inside(all.cell, all.cell_step, all.count, size);
    const int64_t count = MAX(inside.end - inside.begin, 0);
    return (axis_taps){all.first + inside.begin * all.step,     all.step,      count,
                       all.cell + inside.begin * all.cell_step, all.cell_step, count == all.count};
}

static float average_factor(const window_step *self, const int64_t *at, int64_t count) {
    const geometry *shape = &self->shape;
    double cells = self->counts_padding ? 1 : (double)count;
    for (int axis = 0; axis < 3 && self->counts_padding; axis++) {
        const int64_t padded = shape->before[axis] + shape->input[axis] + shape->after[axis];
        const index_range inside = indices_inside(
            at[axis] * shape->stride[axis], shape->dilation[axis], shape->kernel[axis], padded);
        cells *= (double)(inside.end - inside.begin);
    }
    return (float)(1 / MAX(cells, 1));
}

static int64_t most_taps(const window_step *self) {
    const geometry *shape = &self->shape;
    int64_t count = self->planes;
    for (int axis = 0; axis < 3; axis++) count *= MIN(shape->kernel[axis], shape->input[axis]);
    return count;
}

static int64_t list_taps(const window_step *self, int64_t image, const axis_taps *taps,
                         int64_t *offsets, int64_t *numbers) {
    const geometry *shape = &self->shape;
    int64_t count = 0;
    for (int64_t z = 0; z < taps[0].count; z++) {
        for (int64_t y = 0; y < taps[1].count; y++) {
            const int64_t line =
                (image * shape->input[0] + taps[0].cell + z * taps[0].cell_step) * shape->input[1] +
                taps[1].cell + y * taps[1].cell_step;
            const int64_t row = (taps[0].first + z * taps[0].step) * shape->kernel[1] +
                                taps[1].first + y * taps[1].step;
            for (int64_t x = 0; x < taps[2].count; x++, count++) {
                numbers[count] = row * shape->kernel[2] + taps[2].first + x * taps[2].step;
                offsets[count] = (line * shape->input[2] + taps[2].cell + x * taps[2].cell_step) *
                                     self->input_pitch +
                                 numbers[count] * self->tap_pitch;
            }
        }
    }
    for (int64_t i = count; i < count * self->planes; i++) {
        offsets[i] = offsets[i - count] + self->channels;
        numbers[i] = numbers[i - count] + shape->taps;
    }
    return count * self->planes;
}

/* Each run of pixels whose taps are the same, but for a shift, is one call. */
static void combine_line(const window_step *self, const task *work, tap_run *run, line_part line,
                         float *output) {
    const geometry *shape = &self->shape;
    const int64_t output_step = shape->transposed ? shape->stride[2] : 1,
                  input_step = shape->transposed ? 1 : shape->stride[2];
    const int64_t begin = line.at[2], end = begin + line.count;
    int64_t *offsets = work->scratch, *numbers = offsets + most_taps(self);
    axis_taps taps[3] = {find_taps(shape, 0, line.at[0]), find_taps(shape, 1, line.at[1])};
    run->offsets = offsets;
    run->numbers = numbers;
    run->input_step = input_step * self->input_pitch;
    run->output_step = output_step * self->output.pitch;
    for (int64_t phase = begin; phase < MIN(begin + output_step, end); phase++) {
        for (line.at[2] = phase; line.at[2] < end; line.at[2] += run->pixels * output_step) {
            taps[2] = find_taps(shape, 2, line.at[2]);
            const int64_t last_cell =
                taps[2].cell + (shape->transposed ? 0 : (taps[2].count - 1) * taps[2].cell_step);
            run->pixels = !taps[2].is_whole ? 1 : divide_up(end - line.at[2], output_step);
            if (taps[2].count)
                run->pixels = MIN(run->pixels, (shape->input[2] - 1 - last_cell) / input_step + 1);
            run->count = list_taps(self, line.image, taps, offsets, numbers);
            run->factor = self->averages ? average_factor(self, line.at, run->count) : 1;
            run->output = output + (line.at[2] - begin) * self->output.pitch;
            self->combine(run);
        }
    }
}

static void combine_rows(const window_step *self, const task *work, range rows) {
    const range channels = task_channels(self, work);
    const int64_t depth = self->shape.taps * MAX(self->planes, self->group_size);
    tap_run run = {.rule = self->rule,
                   .channels = range_length(channels),
                   .input = from_channel(work, STEP_INPUT, channels.begin),
                   .weights = from_channel(work, STEP_WEIGHTS, channels.begin * depth),
                   .taps = depth,
                   .group_size = self->group_size,
                   .bias = from_channel(work, STEP_BIAS, channels.begin),
                   .clip = self->output.clip};
    while (rows.begin < rows.end) {
        const line_part line = first_line(&self->shape, rows);
        combine_line(self, work, &run, line,
                     (float *)work->data[STEP_OUTPUT] +
                         (rows.begin * self->output.pitch + channels.begin));
        rows.begin += line.count;
    }
}

/* Does the first lines of `rows` that share their kernel rows, and returns how many rows that is.
 */
static int64_t slide_rows(const window_step *self, const task *work, range rows) {
    const geometry *shape = &self->shape;
    const line_part line = first_line(shape, rows);
    const axis_taps taps = find_taps(shape, 1, line.at[1]);
    if (!taps.count) {
        combine_rows(self, work, (range){rows.begin, rows.begin + line.count});
        return line.count;
    }
    int64_t height = 1;
    if (taps.is_whole && line.count == shape->output[2]) {
        const int64_t whole_lines =
            (shape->input[1] - kernel_extent(shape, 1) - taps.cell) / shape->stride[1] + 1;
        height =
            MIN(MIN(whole_lines, shape->output[1] - line.at[1]), range_length(rows) / line.count);
    }
    const range channels = task_channels(self, work);
    const int64_t input_line = shape->input[2] * self->input_pitch;
    const sliding_window area = {
        height,
        line.count,
        range_length(channels),
        taps.count,
        shape->kernel[2],
        shape->stride[2],
        .input =
            from_channel(work, STEP_INPUT,
                         (line.image * shape->input[1] + taps.cell) * input_line + channels.begin),
        .input_pixel = self->input_pitch,
        .input_line = shape->stride[1] * input_line,
        .kernel_line = shape->dilation[1] * input_line,
        .input_width =
            MIN(shape->input[2],
                MAX(window_origin(shape, 2, line.at[2] + line.count - 1) + shape->kernel[2], 0)),
        .first_column = window_origin(shape, 2, line.at[2]),
        .weights = from_channel(work, STEP_WEIGHTS,
                                channels.begin * shape->taps +
                                    taps.first * shape->kernel[2] * self->lanes),
        .taps = shape->taps,
        .bias = from_channel(work, STEP_BIAS, channels.begin),
        .clip = self->output.clip,
        .output =
            (float *)work->data[STEP_OUTPUT] + (rows.begin * self->output.pitch + channels.begin),
        .output_pixel = self->output.pitch,
        .output_line = shape->output[2] * self->output.pitch};
    self->slide(&area);
    return height * line.count;
}

/* The sliding kernel passes over its rows once for each vector of channels, so they should fit in
 * cache. */
#define MOST_WINDOW_FLOATS ((int64_t)48 << 10)

static lanner_status run_window(const task *work) {
    const window_step *self = work->settings;
    const range channels = task_channels(self, work);
    const int64_t width = self->shape.first_axis == 2 ? 1 : self->shape.output[2];
    const int64_t most = MAX(MOST_WINDOW_FLOATS / range_length(channels) / width, 1) * width;
    for (range left = work->rows; left.begin < left.end;) {
        range rows = {left.begin, MIN(left.end, left.begin - left.begin % width + most)};
        if (self->slide) rows.end = rows.begin + slide_rows(self, work, rows);
        else combine_rows(self, work, rows);
        finish_rows(&self->output, work, rows, channels);
        left.begin = rows.end;
    }
    return LANNER_OK;
}

/* `plan` has the geometry and the rule. */
static void add_window_step(lowering *lower, const char *kernel, window_step plan,
                            const view *input, const layer_views *views) {
    const geometry *shape = &plan.shape;
    const instruction_set isa = lower->target->isa;
    window_step *self = BUILD_NEW(lower->build, window_step, 1);
    step *added = add_layer_step(lower, kernel, run_window, self,
                                 read_rows(lower, input, 1, map_geometry(lower, shape)), views);
    if (!added) return;
    plan.output = plan_output(lower, views, false);
    plan.channels = views->output.shape[1];
    plan.planes =
        plan.rule == TAPS_WEIGHTED && !plan.group_size ? views->layout.depth / shape->taps : 1;
    plan.lanes = lower->target->lanes;
    plan.input_pitch = input->strides[0];
    plan.combine = plan.group_size ? PICK(combine_groups, isa) : PICK(combine_taps, isa);
    if (plan.rule == TAPS_WEIGHTED && views->layout.depth == shape->taps && !shape->transposed &&
        shape->first_axis > 0 && shape->dilation[2] == 1 &&
        shape->kernel[2] <= *PICK(widest_slide, isa) &&
        can_slide(shape->kernel[1], shape->kernel[2], shape->stride[2]))
        plan.slide = PICK(slide_depthwise, isa);
    *self = plan;
    added->columns = divide_up(plan.channels, plan.lanes);
    added->scratch_bytes = 2 * (size_t)most_taps(self) * sizeof(int64_t);
    const double taps =
        (double)most_taps(self) / (shape->transposed ? (double)pixel_count(shape->stride) : 1);
    added->cell_cost =
        taps * (plan.slide || plan.group_size ? 0.6 * (double)MAX(plan.group_size, 1) : 1) +
        output_cost(lower, &plan.output, 1);
}

/* The input as a matrix that has, for each of a group's inputs in turn, that input for every output
 * channel. */
static view input_planes(lowering *lower, const value *input, int64_t groups, int64_t outputs) {
    const view matrix = matrix_input(lower, input, order_with_last(input->rank, 1));
    const int64_t rows = matrix.shape[0], planes = matrix.shape[1] / groups;
    if (planes == 1 && outputs == groups) return matrix;
    const view result = temporary_matrix(lower, rows, planes * outputs);
    const view target = with_shape(result, SHAPE(rows, planes, groups, outputs / groups));
    const view grouped = with_shape(matrix, SHAPE(rows, groups, planes, 1));
    const view swapped = permuted(&grouped, (axis_order){{0, 2, 1, 3}});
    const view source = broadcast(&swapped, target.rank, target.shape);
    copy_view(lower, &target, &source);
    return result;
}

static geometry layer_geometry(const node *layer) {
    return make_geometry(&((const convolution_settings *)layer->settings)->window,
                         layer->inputs[LAYER_INPUT], layer->outputs[0],
                         layer->op == &deconvolution_operator);
}

/* Rearranges packed weights for combine_groups. */
static void cross_weights(const weight_layout *layout, int64_t size, const float *packed,
                          float *crossed) {
    const int64_t lanes = layout->lanes, taps = layout->depth / size;
    for (int64_t first = 0; first < group_floats(layout); first += layout->depth * lanes)
        for (int64_t tap = 0; tap < taps; tap++)
            for (int64_t r = 0; r < size; r++)
                for (int64_t i = 0; i < lanes; i++)
                    *crossed++ = packed[first + ((i & (size - 1)) * taps + tap) * lanes + (i ^ r)];
}

static void small_group_steps(lowering *lower, const node *layer) {
    const axis_order order = order_with_last(layer->outputs[0]->rank, 1);
    const view matrix = matrix_input(lower, layer->inputs[LAYER_INPUT], order);
    layer_views views = view_layer(lower, layer, order);
    const int64_t size = layer->inputs[LAYER_WEIGHTS]->shape[1],
                  floats = group_floats(&views.layout);
    bool is_new = false;
    float *crossed = derived_weights(lower, layer, 0, floats, &is_new);
    if (crossed && is_new)
        cross_weights(&views.layout, size, (const float *)views.weights.buffer->offset, crossed);
    views.weights = constant_view(lower, crossed, sizeof(float), floats);
    add_window_step(lower, "small groups",
                    (window_step){layer_geometry(layer), .rule = TAPS_WEIGHTED, .group_size = size},
                    &matrix, &views);
}

void depthwise_steps(lowering *lower, const node *layer) {
    if (layer->prepared && has_small_groups(lower->target, layer)) {
        small_group_steps(lower, layer);
        return;
    }
    const value *input = layer->inputs[LAYER_INPUT];
    const view matrix =
        input_planes(lower, input, ((const convolution_settings *)layer->settings)->groups,
                     layer->outputs[0]->shape[1]);
    const layer_views views = view_layer(lower, layer, order_with_last(input->rank, 1));
    add_window_step(lower, "depthwise", (window_step){layer_geometry(layer), .rule = TAPS_WEIGHTED},
                    &matrix, &views);
}

static void add_pool_step(lowering *lower, const char *kernel, geometry shape, const view *input,
                          const view *output) {
    const pool_settings *settings = lower->node->settings;
    const window_step plan = {shape, .rule = settings->is_max ? TAPS_MAX : TAPS_SUM,
                              .averages = !settings->is_max,
                              .counts_padding = settings->counts_padding};
    add_window_step(lower, kernel, plan, input, &(layer_views){.output = *output});
}

#define LEAST_PLANAR_LINE 32
#define MOST_PLANAR_STRIDE 3

/* Planes that shrink are not worth transposing. They are first pooled across their lines, whose
 * cells stand in for channels, and then at every cell of all those lines laid end to end. The
 * output is a view of the cells at which a window starts. */
static bool pool_planes(lowering *lower, const node *self) {
    const window *frame = &((const pool_settings *)self->settings)->window;
    value from = *self->inputs[0], to = *self->outputs[0];
    const int axis = frame->rank - 1, last = from.rank - 1;
    const int64_t line = from.shape[last], wanted = to.shape[last], stride = frame->stride[axis],
                  extent = window_extent(frame, axis), lines = shape_product(to.shape, 0, last);
    const view found = view_of(lower, self->inputs[0]);
    view input;
    if (line < LEAST_PLANAR_LINE || stride > MOST_PLANAR_STRIDE || frame->before[axis] ||
        (wanted - 1) * stride + extent > line || 2 * lines > shape_product(from.shape, 0, last) ||
        !as_matrix(&found, plain_order(), &input))
        return false;
    window across = *frame;
    across.rank--;
    const view middle = temporary(lower, sizeof(float), SHAPE(lines, line), plain_order(), false);
    add_pool_step(lower, "planar pool", make_geometry(&across, &from, &to, false), &input, &middle);

    const window along = {1, .kernel = {frame->kernel[axis]}, .stride = {1},
                          .dilation = {frame->dilation[axis]}};
    const view cells = with_shape(middle, SHAPE(lines * line, 1)),
               every = temporary_matrix(lower, lines * line, 1);
    to.shape[last] = line;
    const view planes = with_shape(every, to.rank, to.shape);
    from.shape[2] = to.shape[2] = lines * line;
    add_pool_step(lower, "planar pool", make_geometry(&along, &from, &to, false), &cells, &every);
    set_view(lower, self->outputs[0], stepped(&planes, last, 0, wanted, stride));
    return true;
}

bool pool_steps(lowering *lower, const node *self) {
    const window *frame = &((const pool_settings *)self->settings)->window;
    const value *input = self->inputs[0];
    if (input->type != LANNER_FLOAT32 ||
        (double)frame->kernel[0] * (double)frame->kernel[1] * (double)frame->kernel[2] > INT32_MAX)
        return false;
    if (pool_planes(lower, self)) return true;
    const axis_order order = order_with_last(input->rank, 1);
    const view matrix = matrix_input(lower, input, order),
               output = matrix_output(lower, self->outputs[0], order, true);
    add_pool_step(lower, "pool", make_geometry(frame, input, self->outputs[0], false), &matrix,
                  &output);
    return true;
}

/* A product gives every input pixel its contribution through each tap; each output sums its own. */
bool deconvolution_steps(lowering *lower, const node *self) {
    const value *input = self->inputs[LAYER_INPUT];
    if (input->type != LANNER_FLOAT32 || !self->inputs[LAYER_WEIGHTS]->count) return false;
    if (is_depthwise(lower->target, self)) {
        depthwise_steps(lower, self);
        return true;
    }
    const axis_order order = order_with_last(input->rank, 1);
    const view matrix = matrix_input(lower, input, order);
    const layer_views views = view_layer(lower, self, order);
    const weight_layout *layout = &views.layout;
    const layer_views first = {
        .weights = views.weights,
        .layout = *layout,
        .output = temporary_matrix(lower, matrix.shape[0], layout->groups * layout->columns)};
    if (input->count) add_matrix_product(lower, &matrix, &first);

    window_step plan = {layer_geometry(self), .rule = TAPS_SUM};
    const int64_t channels = plan.tap_pitch = layout->columns / plan.shape.taps;
    for (int64_t group = 0; group < layout->groups && build_ok(lower->build); group++) {
        const view products = narrowed(&first.output, 1, group * layout->columns, layout->columns);
        layer_views part = {.epilogue = views.epilogue,
                            .output = narrowed(&views.output, 1, group * channels, channels)};
        if (views.residual.buffer)
            part.residual = narrowed(&views.residual, 1, group * channels, channels);
        if (views.bias.buffer) part.bias = narrowed(&views.bias, 0, group * channels, channels);
        add_window_step(lower, "overlap", plan, &products, &part);
    }
    return true;
}
