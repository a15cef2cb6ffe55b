/* Products that pack their second operand as they go: of float64, of integers, and of bytes that a
 * run supplies. The step's rows are those of the output, and its columns are panels. */
#include "cpu/kernels/wide_product.h"

#include "cpu/kernels/bytes.h"
#include "cpu/steps/steps.h"
#include "ops/elements.h"
#include "ops/movement.h"
#include "ops/quantized_layer.h"

enum { A, B, BIAS, A_ZERO, B_ZERO, OUTPUT, OPERAND_COUNT };

/* So many rows share one packing of a panel, and stay in cache for the next. */
#define MOST_ROWS 256
#define MOST_BYTE_COLUMNS 64

typedef struct {
    const cpu_target *target;
    lanner_type type; /* of the second operand */
    view a, b;        /* with the output's leading axes, and then two of their own */
    int64_t panel_columns, output_size;
} product_step;

/* The scratch of a product of bytes. The panel follows it, and then the rows in whole words. */
typedef struct {
    int32_t column_sums[MOST_BYTE_COLUMNS], zeros[MOST_BYTE_COLUMNS], row_sums[MOST_ROWS];
} byte_sums;

static void multiply_byte_panel(const product_step *self, const task *work, const wide_product *p,
                                bool has_new_rows) {
    static const byte_epilogue only_sums = {SUMS_OUT};
    const int64_t words = divide_up(p->depth, WORD_BYTES);
    byte_sums *sums = work->scratch;
    int32_t *panel = (int32_t *)(sums + 1), *padded = panel + words * self->panel_columns;
    const bool is_unsigned = self->type == LANNER_UINT8,
               has_whole_words = p->depth % WORD_BYTES == 0 && (uintptr_t)p->a % WORD_BYTES == 0;
    for (int64_t row = 0; has_new_rows && !has_whole_words && row < p->rows; row++) {
        padded[(row + 1) * words - 1] = 0;
        memcpy(padded + row * words, (const uint8_t *)p->a + row * p->a_strides[0],
               (size_t)p->depth);
    }
    const int32_t zero =
        (work->data[B_ZERO] ? (int32_t)integer_at(self->type, work->data[B_ZERO], 0) : 0) -
        (is_unsigned ? 128 : 0);
    byte_product job = {{p->rows, words, 1, has_whole_words ? p->a : (const void *)padded, words,
                         .weights = (const float *)panel, .output = (float *)sums->row_sums,
                         .output_pitch = 1},
                        &only_sums,
                        *(const uint8_t *)work->data[A_ZERO],
                        .column_sums = sums->column_sums};
    byte_packing_kernel *pack = PICK(pack_byte_panel, self->target->isa);
    if (zero && has_new_rows) {
        pack(&(byte_packing){panel, sums->column_sums, (const uint8_t[]){1}, p->depth, 1});
        PICK_DOT(multiply_bytes, self->target)(&job);
        for (int i = 0; i < MOST_BYTE_COLUMNS; i++) sums->zeros[i] = zero;
    }
    pack(&(byte_packing){panel, sums->column_sums, p->b, p->depth, p->columns, p->b_strides[0],
                         is_unsigned});
    job.panel.columns = p->columns;
    job.panel.output = p->output;
    job.panel.output_pitch = p->output_pitch;
    job.weight_zeros = sums->zeros;
    job.row_sums = zero ? sums->row_sums : NULL;
    PICK_DOT(multiply_bytes, self->target)(&job);
}

static lanner_status run_product(const task *work) {
    const product_step *self = work->settings;
    const view *a = &self->a, *b = &self->b;
    const int leading = a->rank - 2;
    const int64_t size = (int64_t)a->element_size, columns = b->shape[leading + 1];
    wide_product p = {self->type,
                      .depth = b->shape[leading],
                      .a_strides = {a->strides[leading], a->strides[leading + 1]},
                      .b_strides = {b->strides[leading], b->strides[leading + 1]},
                      .output_pitch = columns,
                      .panel = work->scratch};
    for (int64_t row = work->rows.begin; row < work->rows.end; row += p.rows) {
        const int64_t matrix = leading ? row_start(b, leading, row / a->shape[leading]) : 0;
        p.rows = MIN(row_run(a, leading + 1, row, work->rows.end), MOST_ROWS);
        p.a = (const char *)work->data[A] + row_start(a, leading + 1, row) * size;
        for (int64_t panel = work->columns.begin; panel < work->columns.end; panel++) {
            const int64_t first = panel * self->panel_columns;
            p.columns = MIN(columns - first, self->panel_columns);
            p.b = (const char *)work->data[B] + (matrix + first * p.b_strides[1]) * size;
            p.bias = work->data[BIAS] ? (const char *)work->data[BIAS] + first * size : NULL;
            p.output = (char *)work->data[OUTPUT] + (row * columns + first) * self->output_size;
            if (is_byte(self->type))
                multiply_byte_panel(self, work, &p, panel == work->columns.begin);
            else PICK(multiply_wide, self->target->isa)(&p);
        }
    }
    return LANNER_OK;
}

static view as_matrices(view matrices, const value *output, int leading, int64_t rows,
                        int64_t columns) {
    int64_t shape[MAX_RANK];
    for (int axis = 0; axis < leading; axis++) shape[axis] = output->shape[axis];
    shape[leading] = rows;
    shape[leading + 1] = columns;
    return broadcast(&matrices, leading + 2, shape);
}

/* `views` has the two operands. `cycles` are those of one multiply-add of `lanes` columns. */
static step *add_product(lowering *lower, const node *self, view *views, int64_t panel_columns,
                         double cycles) {
    const value *a = self->inputs[LAYER_INPUT], *b = self->inputs[LAYER_WEIGHTS],
                *output = self->outputs[0];
    const int leading = output->rank - (a->rank > 1) - (b->rank > 1);
    const int64_t depth = a->shape[a->rank - 1], columns = matmul_columns(self);
    if (b->rank == 1) views[B] = with_shape(views[B], SHAPE(depth, 1));
    else if (((const matmul_settings *)self->settings)->transposed_weights)
        views[B] = permuted(&views[B], order_with_last(b->rank, b->rank - 2));
    static const int slots[] = {[BIAS] = LAYER_BIAS, LAYER_INPUT_ZERO, LAYER_WEIGHT_ZERO};
    for (int i = BIAS; i < OUTPUT; i++)
        if (input_at(self, (size_t)slots[i])) views[i] = dense_input(lower, self->inputs[slots[i]]);
    views[OUTPUT] = dense_output(lower, output);
    product_step *plan = BUILD_NEW(lower->build, product_step, 1);
    step *added = add_step(lower, is_byte(b->type) ? "int8 matmul" : "wide matmul", run_product,
                           plan, (int64_t)output->count / columns, OPERAND_COUNT);
    if (!added) return NULL;
    *plan = (product_step){
        lower->target,
        b->type,
        as_matrices(views[A], output, leading, a->rank > 1 ? a->shape[a->rank - 2] : 1, depth),
        as_matrices(views[B], output, leading, depth, columns),
        panel_columns,
        (int64_t)views[OUTPUT].element_size};
    for (int i = A; i < OUTPUT; i++)
        if (views[i].buffer) added->operands[i] = read_all(&views[i]);
    added->operands[OUTPUT] = write_all(&views[OUTPUT]);
    added->columns = divide_up(columns, panel_columns);
    added->cell_cost = vector_cost(lower, panel_columns, cycles * (double)depth + 4);
    added->column_cost = 4 * (double)depth;
    return added;
}

bool wide_product_steps(lowering *lower, const node *self) {
    const value *a = self->inputs[LAYER_INPUT], *b = self->inputs[LAYER_WEIGHTS];
    if ((a->type != LANNER_FLOAT64 && a->type != LANNER_INT64 && a->type != LANNER_INT32) ||
        !b->count || ((const epilogue *)self->settings)->activation.function != UNARY_IDENTITY ||
        self->inputs[LAYER_SCALE] || self->inputs[LAYER_RESIDUAL])
        return false;
    const int64_t panel_columns = lower->target->panel_columns / 2;
    step *added = add_product(
        lower, self, (view[OPERAND_COUNT]){view_of(lower, a), view_of(lower, b)}, panel_columns, 1);
    if (added)
        added->scratch_bytes =
            (size_t)((a->shape[a->rank - 1] + 1) * panel_columns) * sizeof(int64_t);
    return true;
}

bool byte_product_steps(lowering *lower, const node *self) {
    const value *a = self->inputs[LAYER_INPUT], *b = self->inputs[LAYER_WEIGHTS];
    if (!b->count) return false;
    view views[OPERAND_COUNT] = {dense_input(lower, a)};
    views[B] = dense_input(lower, b);
    const int64_t panel_columns =
        lower->target->lanes * *PICK(byte_tile_vectors, lower->target->isa);
    step *added = add_product(lower, self, views, panel_columns, 0.15);
    if (added)
        added->scratch_bytes =
            sizeof(byte_sums) + (size_t)(round_up(a->shape[a->rank - 1], WORD_BYTES) *
                                         (panel_columns + MIN(added->rows, MOST_ROWS)));
    return true;
}
