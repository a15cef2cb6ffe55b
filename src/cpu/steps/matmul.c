/* Steps that multiply a matrix by weights: MatMul, and the layers that come down to it. */
#include "cpu/steps/product.h"
#include "cpu/steps/steps.h"

typedef struct {
    product_plan plan;
    const buffer *input;
    int64_t input_pitch;
    int64_t batch_rows; /* that share one matrix of weights */
    view matrices;      /* for each such batch, where its weights start */
} matrix_product;

/* The block that `left` begins with, and its weights. */
static row_set next_block(const matrix_product *self, const task *work, range left,
                          const float **weights) {
    const weight_layout *layout = &self->plan.layout;
    const int64_t batch = left.begin / self->batch_rows;
    const range same_weights = {left.begin, MIN(left.end, (batch + 1) * self->batch_rows)};
    const int64_t end = block_end(&self->plan, same_weights);
    row_set set = {.count = end - left.begin,
                   .input = (const float *)work->data[STEP_INPUT] + left.begin * self->input_pitch,
                   .pitch = self->input_pitch,
                   .group_step = layout->depth,
                   .first_output = left.begin};
    /* Where most of each row is not read, fetching whole rows would do harm. */
    if (self->input->home != IN_LANE && set.pitch <= 2 * layout->groups * layout->depth)
        set.upcoming_floats = MIN(set.count, work->last_row + 1 - end) * set.pitch;
    if (set.upcoming_floats) set.upcoming = set.input + set.count * set.pitch;
    *weights = (const float *)work->data[STEP_WEIGHTS] +
               row_start(&self->matrices, self->matrices.rank, batch);
    return set;
}

static lanner_status run_matrix_product(const task *work) {
    const matrix_product *self = work->settings;
    for (range left = work->rows; left.begin < left.end;) {
        const float *weights;
        const row_set set = next_block(self, work, left, &weights);
        multiply_block(&self->plan, work, weights, (range){left.begin, left.begin + set.count},
                       &set, 1);
        left.begin += set.count;
    }
    return LANNER_OK;
}

static void add_batched_product(lowering *lower, const view *input, const layer_views *views,
                                const view *matrices) {
    matrix_product *self = BUILD_NEW(lower->build, matrix_product, 1);
    step *added = add_layer_step(lower, views->layout.balance ? "paired matmul" : "matmul",
                                 run_matrix_product, self, read_rows(lower, input, 1, NULL), views);
    if (!added) return;
    *self = (matrix_product){plan_product(lower, views), input->buffer, input->strides[0],
                             added->rows / view_count(matrices), *matrices};
    plan_neighbours(lower, views, 1, self->batch_rows, &self->plan);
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

/* ---- A few rows by computed weights, which it would take longer to pack than to use ---- */

#define MOST_UNPACKED_ROWS 16

typedef struct {
    matrix_product product;
    int64_t weight_pitch;
    pack_kernel *pack;
} unpacked_product;

/* The tile reads whole vectors, so a panel that ends within one is packed all the same. */
static void multiply_unpacked(const unpacked_product *self, const task *work, const float *weights,
                              const row_set *set, range columns) {
    const weight_layout *layout = &self->product.plan.layout;
    panel_product part = place_output(&self->product.plan, work, set, columns.begin);
    place_input(&part, set, 0, 0);
    part.depth = layout->depth;
    part.columns = range_length(columns);
    part.weights = weights + columns.begin;
    part.weight_gap = self->weight_pitch - part.columns;
    if (part.columns % layout->lanes) {
        self->pack(&(panel_packing){work->scratch, part.weights, part.depth, part.columns,
                                    self->weight_pitch, 1});
        part.weights = work->scratch;
        part.weight_gap = 0;
    }
    self->product.plan.multiply(&part);
}

static lanner_status run_unpacked(const task *work) {
    const unpacked_product *self = work->settings;
    const product_plan *plan = &self->product.plan;
    for (range left = work->rows; left.begin < left.end;) {
        const float *weights;
        const row_set set = next_block(&self->product, work, left, &weights);
        for (int64_t panel = work->columns.begin; panel < work->columns.end; panel++)
            multiply_unpacked(self, work, weights, &set, panel_columns(&plan->layout, panel));
        finish_rows(&plan->output, work, (range){left.begin, left.begin + set.count},
                    columns_of(&plan->layout, work->columns));
        left.begin += set.count;
    }
    return LANNER_OK;
}

/* False, having done nothing, unless the weights' rows are contiguous and each matrix has few to
 * multiply. */
static bool add_unpacked_product(lowering *lower, const node *layer, const view *input) {
    const value *weights = layer->inputs[LAYER_WEIGHTS], *output = layer->outputs[0];
    if (is_constant(weights) || weights->rank < 2 || layer->inputs[LAYER_SCALE] ||
        layer->inputs[LAYER_INPUT]->rank < 2)
        return false;
    view found = view_of(lower, weights);
    if (((const matmul_settings *)layer->settings)->transposed_weights)
        found = permuted(&found, order_with_last(found.rank, found.rank - 2));
    const int64_t *shape = found.shape + found.rank - 2, *strides = found.strides + found.rank - 2;
    view matrices = found;
    matrices.rank -= 2;
    const int64_t rows =
        view_count(&matrices) > 1 ? output->shape[output->rank - 2] : input->shape[0];
    if (strides[1] != 1 || shape[1] < lower->target->lanes || rows > MOST_UNPACKED_ROWS)
        return false;
    matrices = view_count(&matrices) > 1 ? broadcast(&matrices, output->rank - 2, output->shape)
                                         : (view){.rank = 1, .shape = {1}};

    layer_views views = view_outputs(lower, layer, plain_order());
    views.weights = found;
    views.layout = lay_out_weights(lower->target, 1, shape[0], shape[1]);
    unpacked_product *self = BUILD_NEW(lower->build, unpacked_product, 1);
    step *added = add_layer_step(lower, "unpacked matmul", run_unpacked, self,
                                 read_rows(lower, input, 1, NULL), &views);
    if (!added) return true;
    *self = (unpacked_product){
        {plan_product(lower, &views), input->buffer, input->strides[0], rows, matrices},
        strides[0],
        PICK(pack_panel, lower->target->isa)};
    added->scratch_bytes = (size_t)(shape[0] * lower->target->panel_columns) * sizeof(float);
    set_product_costs(lower, &self->product.plan, added);
    added->weight_bytes = 0;
    added->cell_cost *= 1 + 4 / (double)rows; /* the weights come from beyond the first cache */
    return true;
}

bool matmul_steps(lowering *lower, const node *self) {
    const value *input = self->inputs[LAYER_INPUT], *weights = self->inputs[LAYER_WEIGHTS],
                *output = self->outputs[0];
    if (output->type != LANNER_FLOAT32 || !weights->count) return false;
    const view matrix = broadcast_input(lower, input, output, output->rank - (weights->rank > 1));
    if (add_unpacked_product(lower, self, &matrix)) return true;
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
