/* Steps recurrent cells: a product with the state, and then the gates. */
#include "cpu/kernels/recurrent.h"

#include "cpu/kernels/elementwise.h"
#include "cpu/kernels/math.h"

/* A vector's worth of one item's cell at one step. */
typedef struct {
    const float *gates, *products; /* the input's and the state's share of the first gate */
    float *hidden, *cell, *spare;
    int64_t size;
    size_t lanes;
    const recurrent_settings *unusual; /* NULL for the usual gates */
    const float *peepholes;
    float clip;
} cell_part;

INLINE vf32 load(const cell_part *part, const float *gates, int gate) {
    return vf32_load_partial(gates + gate * part->size, part->lanes);
}

INLINE vf32 gate_input(const cell_part *part, int gate) {
    return load(part, part->gates, gate) + load(part, part->products, gate);
}

typedef enum { PLAIN, LSTM, RESET, GRU, LINEAR_GRU } cell_update;

/* Applies the cell's activation of this number, which is usually `usual`. */
INLINE vf32 activate(const cell_part *part, int number, unary_function usual, vf32 x) {
    if (!part->unusual) return usual == UNARY_TANH ? vf32_tanh(x) : vf32_sigmoid(x);
    float lanes[VF32_LANES];
    vf32_store(lanes, x);
    KERNEL(unary_block)
    (&(elementwise_block){lanes, lanes, .rows = 1, VF32_LANES},
     &part->unusual->activations[number]);
    return vf32_load(lanes);
}

INLINE vf32 open_gate(const cell_part *part, int number, unary_function usual, vf32 x) {
    const float clip = part->clip;
    return activate(part, number, usual,
                    clip > 0 ? vf32_clip(x, vf32_splat(-clip), vf32_splat(clip)) : x);
}

/* One of an LSTM's gates that may see the cell, or with no peepholes, one of a GRU's first two. */
INLINE vf32 valve(const cell_part *part, int gate, vf32 cell) {
    vf32 x = gate_input(part, gate);
    if (part->peepholes) x += load(part, part->peepholes, gate) * cell;
    return open_gate(part, 0, UNARY_SIGMOID, x);
}

INLINE void update_part(const cell_part *part, cell_update update) {
    const vf32 none = {0};
    if (update == PLAIN) {
        vf32_store_partial(part->hidden, open_gate(part, 0, UNARY_TANH, gate_input(part, 0)),
                           part->lanes);
    } else if (update == LSTM) {
        const vf32 before = load(part, part->cell, 0), taken = valve(part, 0, before);
        const vf32 kept =
            part->unusual && part->unusual->coupled_gates ? 1 - taken : valve(part, 2, before);
        const vf32 cell =
            kept * before + taken * open_gate(part, 1, UNARY_TANH, gate_input(part, 3));
        vf32_store_partial(part->cell, cell, part->lanes);
        vf32_store_partial(part->hidden, valve(part, 1, cell) * activate(part, 2, UNARY_TANH, cell),
                           part->lanes);
    } else if (update == RESET) {
        vf32_store_partial(part->spare, valve(part, 1, none) * load(part, part->hidden, 0),
                           part->lanes);
    } else {
        vf32 from_state = load(part, part->products, 2);
        if (update == LINEAR_GRU) from_state *= valve(part, 1, none);
        const vf32 kept = valve(part, 0, none);
        const vf32 candidate =
            open_gate(part, 1, UNARY_TANH, load(part, part->gates, 2) + from_state);
        vf32_store_partial(
            part->hidden, (1 - kept) * candidate + kept * load(part, part->hidden, 0), part->lanes);
    }
}

static float *spare_rows(const recurrent_items *work) {
    return work->scratch + work->items * work->size.gates;
}

INLINE void update_each(const recurrent_items *work, int64_t row, cell_update update,
                        bool is_usual) {
    const recurrent_sizes size = work->size;
    float *hidden = work->projection ? spare_rows(work) : work->hidden;
    for (int64_t item = 0; item < work->items; item++)
        for (int64_t i = 0; i < size.cell; i += VF32_LANES) {
            const int64_t at = item * size.cell + i;
            const cell_part part = {work->gates + (row + item * size.item_rows) * size.gates + i,
                                    work->scratch + item * size.gates + i,
                                    hidden + at,
                                    update == LSTM ? work->cell + at : NULL,
                                    spare_rows(work) + at,
                                    size.cell,
                                    lanes_at(i, size.cell),
                                    is_usual ? NULL : work->settings,
                                    update == LSTM && work->peepholes ? work->peepholes + i : NULL,
                                    work->settings->clip};
            update_part(&part, update);
        }
}

static void update_unusual(const recurrent_items *work, int64_t row, cell_update update) {
    update_each(work, row, update, false);
}

INLINE void update_cells(const recurrent_items *work, int64_t row, cell_update update) {
    if (work->is_usual) update_each(work, row, update, true);
    else update_unusual(work, row, update);
}

static void multiply_state(const recurrent_items *work, const float *state, int64_t first,
                           int64_t end) {
    KERNEL(multiply_thin)
    ((thin_product){work->scratch + first, state, work->weights + first,
                    work->bias ? work->bias + first : NULL, work->size.hidden, end - first,
                    work->size.gates},
     work->items);
}

static void step_cells(const recurrent_items *work, int64_t row) {
    const recurrent_sizes size = work->size;
    const cell_kind kind = work->settings->cell;
    const bool resets_first = kind == CELL_GRU && !work->settings->linear_before_reset;
    multiply_state(work, work->hidden, 0, resets_first ? 2 * size.cell : size.gates);
    if (resets_first) {
        update_cells(work, row, RESET);
        multiply_state(work, spare_rows(work), 2 * size.cell, size.gates);
        update_cells(work, row, GRU);
    } else if (kind == CELL_GRU) {
        update_cells(work, row, LINEAR_GRU);
    } else if (kind == CELL_LSTM) {
        update_cells(work, row, LSTM);
    } else {
        update_cells(work, row, PLAIN);
    }
    if (work->projection) KERNEL(multiply_thin)
    ((thin_product){work->hidden, spare_rows(work), work->projection, NULL, size.cell, size.hidden,
                    size.hidden},
     work->items);
}

void KERNEL(run_cells)(const recurrent_items *work) {
    const recurrent_sizes size = work->size;
    for (int64_t done = 0; done < work->length; done++) {
        const int64_t row =
            (work->settings->reverse ? work->length - 1 - done : done) * size.step_rows;
        step_cells(work, row);
        for (int64_t item = 0; item < work->items; item++)
            memcpy(work->sequence + (row + item * size.item_rows) * size.hidden,
                   work->hidden + item * size.hidden, (size_t)size.hidden * sizeof(float));
    }
}
