/* Recurrent layers in one direction, with ONNX's equations and order of gates. */
#ifndef LANNER_OPS_RECURRENT_H
#define LANNER_OPS_RECURRENT_H

#include "ops/elementwise.h"

typedef enum {
    CELL_PLAIN,
    CELL_GRU,  /* gates: update, reset, candidate */
    CELL_LSTM, /* gates: input, output, forget, candidate */
} cell_kind;

typedef struct {
    cell_kind cell;
    bool reverse;
    bool batch_first;         /* sequences are [batch, steps, size], not [steps, batch, size] */
    bool linear_before_reset; /* GRU: the reset gate scales the product, as in PyTorch and ncnn */
    bool coupled_gates;       /* LSTM: the forget gate is one minus the input gate */
    float clip;               /* if above zero, bounds what goes into each gate's activation */
    bool has_activations;     /* else the shape rule fills in the usual ones */
    unary_settings activations[3]; /* ONNX's f, g and h */
} recurrent_settings;

/* G is the number of gates times H, the cell's size. P is H unless there is a projection. All but
 * the first three may be NULL; absent states and biases are zero. */
typedef struct {
    value *x;                       /* [steps, batch, inputs] */
    value *input_weights;           /* [G, inputs] */
    value *state_weights;           /* [G, P] */
    value *input_bias, *state_bias; /* G elements each */
    value *lengths;    /* an integer for each item; steps past it give zeros and keep the state */
    value *hidden;     /* [batch, P] */
    value *cell;       /* LSTM: [batch, H] */
    value *peepholes;  /* LSTM: 3 H elements, for the input, output and forget gates */
    value *projection; /* LSTM: [P, H], applied to the hidden state */
} recurrent_inputs;

/* Gives every step's hidden state [steps, batch, P], the last one [batch, P] and, for an LSTM, the
 * last cell state. Nothing needs a shape yet: call it at import where the weights are constants, so
 * that back ends can take them. */
void emit_recurrent(builder *build, const recurrent_settings *settings,
                    const recurrent_inputs *inputs, value **outputs);

/* The core operator beneath it, which starts from x times the input weights, plus their bias. Its
 * two matrices are transposed: [P, G] and [H, P]. */
enum {
    RECURRENT_GATES,
    RECURRENT_WEIGHTS,
    RECURRENT_BIAS,
    RECURRENT_LENGTHS,
    RECURRENT_HIDDEN,
    RECURRENT_CELL,
    RECURRENT_PEEPHOLES,
    RECURRENT_PROJECTION,
    RECURRENT_INPUT_COUNT
};
extern const operator_record recurrent_operator;

typedef struct {
    int64_t steps, batch, gates, cell, hidden; /* the last three are G, H and P */
    int64_t step_rows, item_rows;              /* rows from one to the next, in a sequence */
} recurrent_sizes;
recurrent_sizes measure_recurrent(const node *self);

/* An item's number of steps, checked. `lengths` is that input's data, or NULL. */
lanner_status read_sequence_length(const node *self, const void *lengths, int64_t item,
                                   int64_t *length, lanner_error *error);

static inline unary_function usual_activation(cell_kind cell, int index) {
    return index == 0 && cell != CELL_PLAIN ? UNARY_SIGMOID : UNARY_TANH;
}

#endif
