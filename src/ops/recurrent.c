/* The record of the recurrent operator. */
#include "ops/recurrent.h"

#include "ops/checks.h"
#include "ops/elements.h"
#include "ops/layer.h"
#include "ops/movement.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

static const int gate_counts[] = {[CELL_PLAIN] = 1, [CELL_GRU] = 3, [CELL_LSTM] = 4};

recurrent_sizes measure_recurrent(const node *self) {
    const recurrent_settings *settings = self->settings;
    const int64_t *shape = self->inputs[RECURRENT_GATES]->shape;
    const bool batch_first = settings->batch_first;
    return (recurrent_sizes){.steps = shape[batch_first],
                             .batch = shape[!batch_first],
                             .gates = shape[2],
                             .cell = shape[2] / gate_counts[settings->cell],
                             .hidden = self->inputs[RECURRENT_WEIGHTS]->shape[0],
                             .step_rows = batch_first ? 1 : shape[1],
                             .item_rows = batch_first ? shape[1] : 1};
}

static lanner_status expect_matrix(const node *self, size_t index, const char *role, int64_t rows,
                                   int64_t columns, lanner_error *error) {
    const value *input = self->inputs[index];
    if (!input || (input->rank == 2 && input->shape[0] == rows && input->shape[1] == columns))
        return LANNER_OK;
    return node_error(error, LANNER_INVALID_SHAPE, self,
                      "expected %s of shape [%" PRId64 ", %" PRId64 "], found %s", role, rows,
                      columns, format_shape(input->rank, input->shape).text);
}

static lanner_status check_recurrent_inputs(const node *self, lanner_error *error) {
    const cell_kind cell = ((const recurrent_settings *)self->settings)->cell;
    const value *gates = self->inputs[RECURRENT_GATES];
    if (gates->rank != 3 || gates->shape[2] % gate_counts[cell])
        return node_error(error, LANNER_INVALID_SHAPE, self,
                          "expected a sequence of 3 axes with %d equal gates, found shape %s",
                          gate_counts[cell], format_shape(gates->rank, gates->shape).text);
    TRY(expect_floats(self, error));
    for (int i = RECURRENT_WEIGHTS; i < RECURRENT_INPUT_COUNT; i++) {
        if (i != RECURRENT_LENGTHS)
            TRY(expect_type(self, self->inputs[i], "each input", gates->type, error));
        if (i >= RECURRENT_CELL && self->inputs[i] && cell != CELL_LSTM)
            return node_error(error, LANNER_INVALID_MODEL, self, "only an LSTM has a cell state");
    }
    const recurrent_sizes size = measure_recurrent(self);
    const int64_t hidden = self->inputs[RECURRENT_PROJECTION] ? size.hidden : size.cell;
    TRY(expect_matrix(self, RECURRENT_WEIGHTS, "transposed state weights", hidden, size.gates,
                      error));
    TRY(expect_matrix(self, RECURRENT_PROJECTION, "a transposed projection", size.cell, hidden,
                      error));
    TRY(expect_matrix(self, RECURRENT_HIDDEN, "a hidden state", size.batch, hidden, error));
    TRY(expect_matrix(self, RECURRENT_CELL, "a cell state", size.batch, size.cell, error));
    TRY(expect_elements(self, self->inputs[RECURRENT_BIAS], "the bias", size.gates, error));
    TRY(expect_elements(self, self->inputs[RECURRENT_LENGTHS], "the lengths", size.batch, error));
    return expect_elements(self, self->inputs[RECURRENT_PEEPHOLES], "the peepholes", 3 * size.cell,
                           error);
}

static lanner_status recurrent_shape(node *self, lanner_error *error) {
    recurrent_settings *settings = self->settings;
    TRY(check_recurrent_inputs(self, error));
    for (int i = 0; i < 3 && !settings->has_activations; i++)
        settings->activations[i] = (unary_settings){usual_activation(settings->cell, i)};
    const recurrent_sizes size = measure_recurrent(self);
    keep_shape(self);
    self->outputs[0]->shape[2] = size.hidden;
    for (size_t i = 1; i < self->output_count; i++)
        set_shape(self->outputs[i], self->outputs[0]->type,
                  SHAPE(size.batch, i == 1 ? size.hidden : size.cell));
    return LANNER_OK;
}

/* One item's state, in the scratch memory. */
typedef struct {
    const operands *call;
    const recurrent_settings *settings;
    recurrent_sizes size;
    double *hidden, *cell, *spare, *products;
    int64_t first_gate; /* of this step, in the first input */
} recurrence;

static size_t recurrent_scratch(const node *self) {
    const recurrent_sizes size = measure_recurrent(self);
    return (size_t)(size.hidden + 2 * size.cell + size.gates) * sizeof(double);
}

/* Zero if the input is absent. */
static double element_of(const recurrence *state, int input, int64_t index) {
    const void *data = state->call->inputs[input];
    return data ? real_at(state->call->node->inputs[input]->type, data, index) : 0;
}

static double times_column(const recurrence *state, const double *row, int matrix, int64_t column) {
    const int64_t *shape = state->call->node->inputs[matrix]->shape;
    double sum = matrix == RECURRENT_WEIGHTS ? element_of(state, RECURRENT_BIAS, column) : 0;
    for (int64_t i = 0; i < shape[0]; i++)
        sum += row[i] * element_of(state, matrix, i * shape[1] + column);
    return sum;
}

static double open_gate(const recurrence *state, int activation, int64_t gate, double from_state) {
    const double clip = state->settings->clip;
    double x = element_of(state, RECURRENT_GATES, state->first_gate + gate) + from_state;
    if (clip > 0 && fabs(x) > clip) x = copysign(clip, x);
    return apply_unary(&state->settings->activations[activation], x);
}

static void step_gru(const recurrence *state) {
    const int64_t size = state->size.cell;
    const bool linear = state->settings->linear_before_reset;
    for (int64_t i = 0; i < size; i++)
        state->spare[i] = open_gate(state, 0, size + i, state->products[size + i]) *
                          (linear ? state->products[2 * size + i] : state->hidden[i]);
    for (int64_t i = 0; i < size; i++) {
        const double update = open_gate(state, 0, i, state->products[i]);
        const double reset =
            linear ? state->spare[i]
                   : times_column(state, state->spare, RECURRENT_WEIGHTS, 2 * size + i);
        state->hidden[i] =
            (1 - update) * open_gate(state, 1, 2 * size + i, reset) + update * state->hidden[i];
    }
}

static double open_peeping_gate(const recurrence *state, int64_t gate, double cell) {
    return open_gate(state, 0, gate,
                     state->products[gate] + element_of(state, RECURRENT_PEEPHOLES, gate) * cell);
}

static void step_lstm(const recurrence *state) {
    const int64_t size = state->size.cell;
    double *cell = state->cell;
    for (int64_t i = 0; i < size; i++) {
        const double input = open_peeping_gate(state, i, cell[i]);
        const double forget = state->settings->coupled_gates
                                  ? 1 - input
                                  : open_peeping_gate(state, 2 * size + i, cell[i]);
        cell[i] = forget * cell[i] +
                  input * open_gate(state, 1, 3 * size + i, state->products[3 * size + i]);
        state->spare[i] = open_peeping_gate(state, size + i, cell[i]) *
                          apply_unary(&state->settings->activations[2], cell[i]);
    }
    for (int64_t i = 0; i < state->size.hidden; i++)
        state->hidden[i] = state->call->inputs[RECURRENT_PROJECTION]
                               ? times_column(state, state->spare, RECURRENT_PROJECTION, i)
                               : state->spare[i];
}

static void write_row(const operands *call, size_t output, int64_t row, const double *numbers) {
    const value *tensor = call->node->outputs[output];
    const int64_t size = tensor->shape[tensor->rank - 1];
    for (int64_t i = 0; i < size; i++)
        set_real(tensor->type, call->outputs[output], row * size + i, numbers[i]);
}

static void run_item(recurrence *state, int64_t item, int64_t length) {
    const recurrent_sizes size = state->size;
    for (int64_t i = 0; i < size.hidden; i++)
        state->hidden[i] = element_of(state, RECURRENT_HIDDEN, item * size.hidden + i);
    for (int64_t i = 0; i < size.cell; i++)
        state->cell[i] = element_of(state, RECURRENT_CELL, item * size.cell + i);
    for (int64_t done = 0; done < length; done++) {
        const int64_t step = state->settings->reverse ? length - 1 - done : done;
        const int64_t row = step * size.step_rows + item * size.item_rows;
        state->first_gate = row * size.gates;
        for (int64_t i = 0; i < size.gates; i++)
            state->products[i] = times_column(state, state->hidden, RECURRENT_WEIGHTS, i);
        if (state->settings->cell == CELL_LSTM) step_lstm(state);
        else if (state->settings->cell == CELL_GRU) step_gru(state);
        else
            for (int64_t i = 0; i < size.cell; i++)
                state->hidden[i] = open_gate(state, 0, i, state->products[i]);
        write_row(state->call, 0, row, state->hidden);
    }
    write_row(state->call, 1, item, state->hidden);
    if (state->settings->cell == CELL_LSTM) write_row(state->call, 2, item, state->cell);
}

lanner_status read_sequence_length(const node *self, const void *lengths, int64_t item,
                                   int64_t *length, lanner_error *error) {
    const int64_t steps = measure_recurrent(self).steps;
    *length = lengths ? read_integer(self->inputs[RECURRENT_LENGTHS]->type, lengths, (size_t)item)
                      : steps;
    if (*length >= 0 && *length <= steps) return LANNER_OK;
    return node_error(error, LANNER_INVALID_ARGUMENT, self,
                      "expected sequence lengths from 0 to %" PRId64 ", found %" PRId64, steps,
                      *length);
}

static lanner_status recurrent_reference(const operands *call, lanner_error *error) {
    const node *self = call->node;
    recurrence state = {call, self->settings, measure_recurrent(self), call->scratch};
    state.cell = state.hidden + state.size.hidden;
    state.spare = state.cell + state.size.cell;
    state.products = state.spare + state.size.cell;
    if (self->outputs[0]->count) memset(call->outputs[0], 0, value_bytes(self->outputs[0]));
    for (int64_t item = 0; item < state.size.batch; item++) {
        int64_t length;
        TRY(read_sequence_length(self, call->inputs[RECURRENT_LENGTHS], item, &length, error));
        run_item(&state, item, length);
    }
    return LANNER_OK;
}

static uint64_t recurrent_multiply_adds(const node *self) {
    const recurrent_sizes size = measure_recurrent(self);
    const value *projection = self->inputs[RECURRENT_PROJECTION];
    return size_product((size_t)(size.steps * size.batch),
                        self->inputs[RECURRENT_WEIGHTS]->count +
                            (projection ? projection->count : 0));
}

static bool recurrent_keeps_items(const node *self) {
    for (int i = 0; i < RECURRENT_INPUT_COUNT; i++) {
        const bool per_item =
            i == RECURRENT_GATES || (i >= RECURRENT_LENGTHS && i <= RECURRENT_CELL);
        if (self->inputs[i] && is_constant(self->inputs[i]) == per_item) return false;
    }
    return ((const recurrent_settings *)self->settings)->batch_first;
}

const operator_record recurrent_operator = {.name = "Recurrent",
                                            .settings_size = sizeof(recurrent_settings),
                                            .input_slots = RECURRENT_INPUT_COUNT,
                                            .required_inputs = 2,
                                            .shape = recurrent_shape,
                                            .reference = recurrent_reference,
                                            .scratch_bytes = recurrent_scratch,
                                            .multiply_adds = recurrent_multiply_adds,
                                            .keeps_items_apart = recurrent_keeps_items};

static value *transpose_matrix(builder *build, value *matrix) {
    if (!matrix) return NULL;
    return emit(build, &transpose_operator, &(transpose_settings){{1, 0, 2, 3, 4, 5, 6, 7}},
                INPUTS(matrix));
}

static void emit_cells(builder *build, const recurrent_settings *settings,
                       const recurrent_inputs *inputs, value **outputs) {
    value *gates = emit(build, &matmul_operator, &(matmul_settings){.transposed_weights = true},
                        INPUTS(inputs->x, inputs->input_weights, inputs->input_bias));
    emit_node(build, &recurrent_operator, settings,
              INPUTS(gates, transpose_matrix(build, inputs->state_weights), inputs->state_bias,
                     inputs->lengths, inputs->hidden, inputs->cell, inputs->peepholes,
                     transpose_matrix(build, inputs->projection)),
              outputs, settings->cell == CELL_LSTM ? 3 : 2);
}

void emit_recurrent(builder *build, const recurrent_settings *settings,
                    const recurrent_inputs *inputs, value **outputs) {
    const value *weights = inputs->state_weights;
    if (!weights || !has_shape(weights) || !type_is_half(weights->type)) {
        emit_cells(build, settings, inputs, outputs);
        return;
    }
    /* As with every layer, 16-bit floats are computed in float32. */
    recurrent_inputs wide = *inputs;
    value **floats[] = {&wide.x,          &wide.input_weights, &wide.state_weights,
                        &wide.input_bias, &wide.state_bias,    &wide.hidden,
                        &wide.cell,       &wide.peepholes,     &wide.projection};
    for (size_t i = 0; i < COUNT_OF(floats); i++)
        if (*floats[i]) *floats[i] = emit_cast(build, *floats[i], LANNER_FLOAT32);
    emit_cells(build, settings, &wide, outputs);
    for (int i = 0; i < (settings->cell == CELL_LSTM ? 3 : 2); i++)
        outputs[i] = emit_cast(build, outputs[i], weights->type);
}
