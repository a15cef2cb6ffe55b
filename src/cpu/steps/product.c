/* Products in blocks that suit the caches, and the lowering of MatMul. */
#include "cpu/steps/product.h"

#include "cpu/steps/steps.h"

/* Enough rows for each fetch of a panel to serve several tiles. */
#define LEAST_BLOCK_ROWS 48
#define MOST_BLOCK_ROWS 480
#define MOST_BLOCK_DEPTH 512

product_plan plan_product(const lowering *lower, const layer_views *views) {
    const weight_layout *layout = &views->layout;
    const int64_t cache_floats = (int64_t)(lower->target->cache_bytes / sizeof(float));
    product_plan plan = {*layout, plan_output(lower, views, true),
                         PICK(multiply_panel, lower->target->isa), LEAST_BLOCK_ROWS};
    plan.streams = layout->groups * group_floats(layout) > cache_floats / 4;
    if (plan.streams)
        plan.block_rows =
            clamp(cache_floats / 3 / layout->depth, LEAST_BLOCK_ROWS * 2, MOST_BLOCK_ROWS);
    plan.block_depth = divide_up(layout->depth, divide_up(layout->depth, MOST_BLOCK_DEPTH));
    return plan;
}

void set_product_costs(const lowering *lower, const product_plan *plan, step *added) {
    const weight_layout *layout = &plan->layout;
    added->columns = layout->groups * layout->panels;
    added->cell_cost = ((double)(layout->vectors * layout->depth) / 2 +
                        output_cost(lower, &plan->output, layout->columns)) /
                       (double)layout->panels;
    added->column_cost = 40;
}

int64_t block_end(const product_plan *plan, range rows) {
    const int64_t length = range_length(rows);
    if (length <= plan->block_rows) return rows.end;
    /* The last two blocks share what is left, so that neither is a sliver. */
    return rows.begin +
           (length < 2 * plan->block_rows ? round_up(length / 2, 24) : plan->block_rows);
}

void aim_product(const product_plan *plan, const task *work, panel_product *part, int64_t row,
                 int64_t column, int64_t first_depth) {
    const layer_output *output = &plan->output;
    const float *bias = work->data[STEP_BIAS];
    part->output = (float *)work->data[STEP_OUTPUT] + (row * output->pitch + column);
    part->output_pitch = part->addend_pitch = output->pitch;
    part->bias = bias && first_depth == 0 ? bias + column : NULL;
    if (first_depth + part->depth == plan->layout.depth) part->clip = output->clip;
    if (first_depth > 0) {
        part->addend = part->output;
    } else if (output->kernel_adds) {
        part->addend =
            (const float *)work->data[STEP_RESIDUAL] + (row * output->residual_pitch + column);
        part->addend_pitch = output->residual_pitch;
    }
}

/* `part` has the weights and the columns; this adds the rows. */
static void multiply_set(const product_plan *plan, const task *work, panel_product part,
                         const row_set *set, int64_t group, int64_t column, int64_t first_depth) {
    part.rows = set->count;
    part.input = set->input + (group * set->group_step + (set->taps ? 0 : first_depth));
    part.input_pitch = set->pitch;
    part.input_rows = set->starts;
    part.taps = set->taps ? set->taps + first_depth : NULL;
    part.output_rows = set->outputs;
    aim_product(plan, work, &part, set->outputs ? 0 : set->first_output, column, first_depth);
    plan->multiply(&part);
}

void multiply_block(const product_plan *plan, const task *work, const float *weights, range rows,
                    const row_set *sets, int set_count) {
    const weight_layout *layout = &plan->layout;
    const bool fetches = plan->streams || rows.begin == work->rows.begin;
    const int64_t most_depth = range_length(rows) > 8 ? plan->block_depth : layout->depth;
    range written = {-1, 0};
    for (int64_t panel = work->columns.begin; panel < work->columns.end; panel++) {
        const int64_t group = panel / layout->panels;
        const range columns = panel_columns(layout, panel - group * layout->panels);
        const int64_t column = group * layout->columns + columns.begin,
                      width = panel_width(layout, columns);
        written =
            (range){written.begin < 0 ? column : written.begin, column + range_length(columns)};
        for (int64_t k = 0; k < layout->depth; k += most_depth) {
            panel_product part = {.depth = MIN(most_depth, layout->depth - k),
                                  .columns = range_length(columns),
                                  .weights = weights + panel_offset(layout, group, columns.begin) +
                                             k * width};
            /* What follows in memory is needed next, even past the layer's end. */
            part.upcoming = part.weights + part.depth * width;
            part.upcoming_bytes = fetches ? part.depth * width * (int64_t)sizeof(float) : 0;
            for (int i = 0; i < set_count; i++) {
                if (!sets[i].count) continue;
                multiply_set(plan, work, part, &sets[i], group, column, k);
                part.upcoming_bytes = 0;
            }
        }
    }
    finish_rows(&plan->output, work, rows, written);
}

typedef struct {
    product_plan plan;
    int64_t input_pitch;
    int64_t batch_rows; /* that share one matrix of weights */
    view matrices;      /* for each such batch, where its weights start */
} matrix_product;

static lanner_status run_matrix_product(const task *work) {
    const matrix_product *self = work->settings;
    for (range left = work->rows; left.begin < left.end;) {
        const int64_t batch = left.begin / self->batch_rows;
        const range same_weights = {left.begin, MIN(left.end, (batch + 1) * self->batch_rows)};
        const range rows = {left.begin, block_end(&self->plan, same_weights)};
        const row_set set = {.count = range_length(rows),
                             .input = (const float *)work->data[STEP_INPUT] +
                                      rows.begin * self->input_pitch,
                             .pitch = self->input_pitch,
                             .group_step = self->plan.layout.depth,
                             .first_output = rows.begin};
        const float *weights = (const float *)work->data[STEP_WEIGHTS] +
                               row_start(&self->matrices, self->matrices.rank, batch);
        multiply_block(&self->plan, work, weights, rows, &set, 1);
        left.begin = rows.end;
    }
    return LANNER_OK;
}

static void add_batched_product(lowering *lower, const view *input, const layer_views *views,
                                const view *matrices) {
    if (add_paired_product(lower, input, views)) return;
    matrix_product *self = BUILD_NEW(lower->build, matrix_product, 1);
    step *added = add_layer_step(lower, "matmul", run_matrix_product, self,
                                 read_rows(lower, input, 1, NULL), views);
    if (!added) return;
    *self = (matrix_product){plan_product(lower, views), input->strides[0],
                             added->rows / view_count(matrices), *matrices};
    set_product_costs(lower, &self->plan, added);
    if (views->weights.buffer->home != IN_CONSTANT) added->weight_bytes = 0;
}

void add_matrix_product(lowering *lower, const view *input, const layer_views *views) {
    add_batched_product(lower, input, views, &(view){.rank = 1, .shape = {1}});
}

/* The input as a matrix with a row for each of the output's, repeated where it is broadcast. */
static view broadcast_input(lowering *lower, const value *input, const value *output,
                            int row_rank) {
    const int64_t depth = input->shape[input->rank - 1];
    if ((int64_t)input->count / depth == shape_product(output->shape, 0, row_rank))
        return matrix_input(lower, input, plain_order());
    int64_t shape[MAX_RANK];
    int rank = 0;
    for (; rank < row_rank; rank++) shape[rank] = output->shape[rank];
    shape[rank++] = depth;
    const view found = view_of(lower, input), repeated = broadcast(&found, rank, shape);
    view matrix;
    if (as_matrix(&repeated, plain_order(), &matrix)) return matrix;
    const view copy = temporary(lower, sizeof(float), rank, shape, plain_order(), true);
    copy_view(lower, &copy, &repeated);
    as_matrix(&copy, plain_order(), &matrix);
    return matrix;
}

bool matmul_steps(lowering *lower, const node *self) {
    const value *input = self->inputs[LAYER_INPUT], *weights = self->inputs[LAYER_WEIGHTS],
                *output = self->outputs[0];
    if (output->type != LANNER_FLOAT32 || !weights->count) return false;
    const view matrix = broadcast_input(lower, input, output, output->rank - (weights->rank > 1));
    layer_views views = view_layer(lower, self, plain_order());
    view matrices = {.rank = 1, .shape = {1}};
    if (views.layout.groups > 1) {
        matrices = laid_out(1, weights->rank - 2, weights->shape, plain_order(), 0);
        for (int axis = 0; axis < matrices.rank; axis++)
            matrices.strides[axis] *= group_floats(&views.layout);
        matrices = broadcast(&matrices, output->rank - (input->rank > 1 ? 2 : 1), output->shape);
        views.layout.groups = 1;
    }
    add_batched_product(lower, &matrix, &views, &matrices);
    return true;
}
