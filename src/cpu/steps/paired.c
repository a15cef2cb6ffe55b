/* The loops around the paired product. A block of rows is prepared a slab of the depth at a time,
 * and stays in the second-level cache while the weights stream past. */
#include "cpu/pairing.h"
#include "cpu/steps/product.h"

/* With fewer rows the time goes into reading the weights. */
#define LEAST_ROWS 8
#define MOST_ROWS 384
#define LEAST_PANELS 2
/* The share of the second-level cache for prepared rows. */
#define CACHE_SHARE 0.45

typedef struct {
    product_plan plan;
    int64_t input_pitch, slabs, most_rows;
} paired_step;

typedef struct {
    const paired_step *step;
    const task *work;
    range rows, chunks;
    const float *input;
    int64_t paired; /* rows, which come first in the tables */
    int64_t order[MOST_ROWS], starts[MOST_ROWS];
} slab;

static const float *chunk_weights(const slab *part, int64_t panel, int64_t chunk) {
    const weight_layout *layout = &part->step->plan.layout;
    const range columns = panel_columns(layout, panel);
    return (const float *)part->work->data[STEP_WEIGHTS] + panel_offset(layout, 0, columns.begin) +
           chunk_start(layout->depth, chunk) * panel_width(layout, columns);
}

/* The weights that follow a panel's last chunk in this slab. */
static const float *next_weights(const slab *part, int64_t panel) {
    const range panels = part->work->columns;
    if (panel + 1 < panels.end) return chunk_weights(part, panel + 1, part->chunks.begin);
    const bool is_last = part->chunks.end == chunk_count(part->step->plan.layout.depth);
    return chunk_weights(part, is_last ? panel : panels.begin, part->chunks.end);
}

/* Pairs the rows that allow it, and leaves the rest to the plain tile. */
static void multiply_apart(const slab *part, panel_product product, int64_t chunk,
                           const float *terms) {
    const product_plan *plan = &part->step->plan;
    const int64_t rows = product.rows;
    panel_product rest = product;
    product.rows = part->paired;
    product.input =
        (float *)part->work->scratch + (chunk - part->chunks.begin) * rows * PAIRED_PITCH;
    product.output_rows = part->paired < rows ? part->order : NULL;
    plan->layout.pairing->kernels->multiply(&product, terms);
    rest.rows -= part->paired;
    rest.input_rows = part->starts + part->paired;
    rest.output_rows = part->order + part->paired;
    rest.upcoming_bytes = 0;
    plan->multiply(&rest);
}

static void prepare_slab(slab *part) {
    const weight_layout *layout = &part->step->plan.layout;
    const pairing *pairs = layout->pairing;
    const int64_t rows = range_length(part->rows), pitch = part->step->input_pitch;
    part->paired = 0;
    if (rows < LEAST_ROWS || range_length(part->work->columns) < LEAST_PANELS) return;
    const paired_rows given = {part->input,
                               rows,
                               pitch,
                               layout->depth,
                               part->chunks.begin,
                               part->chunks.end,
                               pairs->mean_square,
                               pairs->row_shares,
                               part->work->scratch};
    const int64_t paired = pairs->kernels->prepare(&given, part->order);
    if (paired >= LEAST_ROWS) part->paired = paired;
    for (int64_t i = paired; i < rows; i++) part->starts[i] = part->order[i] * pitch;
}

static void multiply_slab(const slab *part, int64_t panel) {
    const product_plan *plan = &part->step->plan;
    const weight_layout *layout = &plan->layout;
    const range columns = panel_columns(layout, panel);
    const int64_t rows = range_length(part->rows), width = panel_width(layout, columns);
    const float *weights = chunk_weights(part, panel, part->chunks.begin);
    int64_t end = chunk_start(layout->depth, part->chunks.begin);
    for (int64_t chunk = part->chunks.begin; chunk < part->chunks.end; chunk++) {
        const int64_t first = end;
        end = chunk_start(layout->depth, chunk + 1);
        panel_product product = {.rows = rows,
                                 .depth = end - first,
                                 .columns = range_length(columns),
                                 .input = part->input + first,
                                 .input_pitch = part->step->input_pitch,
                                 .weights = weights,
                                 .upcoming_bytes = (end - first) * width * (int64_t)sizeof(float)};
        weights += product.depth * width;
        product.upcoming = chunk + 1 < part->chunks.end ? weights : next_weights(part, panel);
        aim_product(plan, part->work, &product, part->rows.begin, columns.begin, first);
        if (part->paired && layout->pairing->is_even[panel]) {
            multiply_apart(part, product, chunk, terms_of_panel(layout, columns) + chunk * width);
        } else {
            plan->multiply(&product);
        }
    }
    if (end == layout->depth) finish_rows(&plan->output, part->work, part->rows, columns);
}

static void multiply_rows(const paired_step *self, const task *work, range rows) {
    slab part;
    part.step = self;
    part.work = work;
    part.rows = rows;
    part.input = (const float *)work->data[STEP_INPUT] + rows.begin * self->input_pitch;
    for (int64_t i = 0; i < self->slabs; i++) {
        part.chunks = share_of((range){0, chunk_count(self->plan.layout.depth)}, i, self->slabs);
        prepare_slab(&part);
        for (int64_t panel = work->columns.begin; panel < work->columns.end; panel++)
            multiply_slab(&part, panel);
    }
}

static lanner_status run_paired(const task *work) {
    const paired_step *self = work->settings;
    const int64_t blocks = divide_up(range_length(work->rows), self->most_rows);
    for (int64_t i = 0; i < blocks; i++) multiply_rows(self, work, share_of(work->rows, i, blocks));
    return LANNER_OK;
}

bool add_paired_product(lowering *lower, const view *input, const layer_views *views) {
    const weight_layout *layout = &views->layout;
    if (!layout->pairing || !layout->pairing->is_useful || input->shape[0] < LEAST_ROWS)
        return false;
    paired_step *self = BUILD_NEW(lower->build, paired_step, 1);
    step *added = add_layer_step(lower, "paired matmul", run_paired, self,
                                 read_rows(lower, input, 1, NULL), views);
    if (!added) return true;
    const int64_t chunks = chunk_count(layout->depth), slabs = divide_up(chunks, PAIRED_SLAB);
    const size_t row_bytes = (size_t)divide_up(chunks, slabs) * PAIRED_PITCH * sizeof(float);
    const double fitting = CACHE_SHARE * (double)lower->target->cache_bytes / (double)row_bytes;
    *self = (paired_step){plan_product(lower, views), input->strides[0], slabs,
                          clamp((int64_t)fitting, 1, MIN(added->rows, MOST_ROWS))};
    set_product_costs(lower, &self->plan, added);
    added->cell_cost *= 0.75;
    added->row_cost = vector_cost(lower, layout->depth, 4) + 40;
    added->scratch_bytes = (size_t)self->most_rows * row_bytes;
    return true;
}
