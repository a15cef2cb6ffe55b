/* Decides which nodes run on the device, and groups all into as few phases as the data allows. */
#include "ops/attention.h"
#include "ops/movement.h"
#include "ops/points.h"
#include "ops/reduce.h"
#include "vulkan/lowering.h"
#include "vulkan/weights.h"

typedef bool node_test(const lowering *plan, const node *self);

static bool is_floats(const value *tensor) { return tensor->type == LANNER_FLOAT32; }

static bool all_floats(const lowering *plan, const node *self) {
    (void)plan;
    for (size_t i = 0; i < self->input_count; i++)
        if (self->inputs[i] && (!is_floats(self->inputs[i]) || !self->inputs[i]->count))
            return false;
    return is_floats(self->outputs[0]);
}

static bool can_reach(const lowering *plan, const value *tensor) {
    return within_range(plan->traits, value_bytes(tensor));
}

static bool unary_suits(const lowering *plan, const node *self) {
    return all_floats(plan, self) && unary_code(((const unary_settings *)self->settings)->function);
}

static bool binary_suits(const lowering *plan, const node *self) {
    return all_floats(plan, self) &&
           binary_code(((const binary_settings *)self->settings)->function);
}

static bool formula_suits(const lowering *plan, const node *self) {
    const formula_settings *formula = self->settings;
    for (size_t i = 0; i < formula->length; i++) {
        const instruction *next = &formula->instructions[i];
        if (!(next->is_binary ? binary_code(next->binary) : unary_code(next->unary.function)))
            return false;
    }
    return all_floats(plan, self);
}

static bool cast_suits(const lowering *plan, const node *self) {
    (void)plan;
    return is_floats(self->outputs[0]) && integers_code(self->inputs[0]->type);
}

static bool gather_suits(const lowering *plan, const node *self) {
    const value *table = self->inputs[0], *indices = self->inputs[1];
    lanner_error ignored;
    return is_floats(table) && table->count && can_reach(plan, table) &&
           !(is_constant(indices) &&
             check_indices(self, (const void *[]){NULL, indices->data}, &ignored));
}

static bool resample_suits(const lowering *plan, const node *self) {
    const int64_t taps = self->inputs[1]->shape[1];
    return gather_suits(plan, self) && taps > 0 && taps <= MOST_TAPS;
}

static bool rows_suit(const lowering *plan, const node *self) {
    const value *x = self->inputs[0];
    if (!all_floats(plan, self)) return false;
    int64_t length;
    if (self->op == &reduce_operator) length = (int64_t)(x->count / self->outputs[0]->count);
    else if (self->op == &softmax_operator)
        length = x->shape[((const softmax_settings *)self->settings)->axis];
    else
        length = shape_product(x->shape, ((const normalize_settings *)self->settings)->first_axis,
                               x->rank);
    return length <= LONGEST_ROW;
}

static bool pool_suits(const lowering *plan, const node *self) {
    const window *frame = &((const pool_settings *)self->settings)->window;
    return all_floats(plan, self) && frame->rank <= 2 &&
           frame->kernel[0] * frame->kernel[1] <= MOST_TAPS;
}

static bool local_response_suits(const lowering *plan, const node *self) {
    return all_floats(plan, self) &&
           ((const local_response_settings *)self->settings)->size <= MOST_TAPS;
}

static bool layer_suits(const lowering *plan, const node *self) {
    const value *weights = self->inputs[LAYER_WEIGHTS];
    return layer_suits_shaders(plan->traits, self) &&
           (self->prepared || (all_floats(plan, self) && can_reach(plan, weights)));
}

static bool attention_suits(const lowering *plan, const node *self) {
    const value *keys = self->inputs[ATTENTION_KEYS];
    return all_floats(plan, self) && MAX(keys->shape[2], keys->shape[3]) <= MOST_DEPTH &&
           can_reach(plan, keys) && can_reach(plan, self->inputs[ATTENTION_VALUES]);
}

static bool is_sampling(const node *self) { return point_operator_of(self) == &sampling_points; }

static bool sampling_suits(const lowering *plan, const node *self) {
    const value *points = self->inputs[0];
    return is_sampling(self) && is_floats(points) && points->shape[1] <= LONGEST_ROW &&
           can_reach(plan, points) && within_range(plan->traits, sampling_state_bytes(self));
}

typedef struct {
    const operator_record *op;
    node_test *suits;
    node_lowering *lower;
    enum { ANY_LAYOUT, PASSES_LAYOUT, WANTS_CHANNELS_LAST } layout; /* of its inputs */
} operator_entry;

static const operator_entry operators[] = {
    {&convolution_operator, layer_suits, lower_convolution, WANTS_CHANNELS_LAST},
    {&deconvolution_operator, layer_suits, lower_convolution, WANTS_CHANNELS_LAST},
    {&pool_operator, pool_suits, lower_pool, WANTS_CHANNELS_LAST},
    {&matmul_operator, layer_suits, lower_matmul},
    {&attention_operator, attention_suits, lower_attention},
    {&unary_operator, unary_suits, lower_elementwise, PASSES_LAYOUT},
    {&binary_operator, binary_suits, lower_elementwise, PASSES_LAYOUT},
    {&formula_operator, formula_suits, lower_elementwise, PASSES_LAYOUT},
    {&cast_operator, cast_suits, lower_elementwise},
    {&reshape_operator, all_floats, lower_reshape},
    {&expand_operator, all_floats, lower_expand},
    {&transpose_operator, all_floats, lower_transpose},
    {&slice_operator, all_floats, lower_slice, PASSES_LAYOUT},
    {&concat_operator, all_floats, lower_concat, PASSES_LAYOUT},
    {&pad_operator, all_floats, lower_pad, PASSES_LAYOUT},
    {&gather_operator, gather_suits, lower_gather},
    {&resample_operator, resample_suits, lower_resample, PASSES_LAYOUT},
    {&reduce_operator, rows_suit, lower_reduce},
    {&softmax_operator, rows_suit, lower_softmax},
    {&normalize_operator, rows_suit, lower_normalize},
    {&points_operator, sampling_suits, lower_sampling},
    {&local_response_operator, local_response_suits, lower_local_response, PASSES_LAYOUT},
};

static const operator_entry *find_entry(const node *self) {
    for (size_t i = 0; i < COUNT_OF(operators); i++)
        if (operators[i].op == self->op) return &operators[i];
    return NULL;
}

bool may_have_shader(const node *self) { return find_entry(self) != NULL; }

/* A prepared layer has no other place, even when it has nothing to do. */
static bool has_shader(const lowering *plan, const node *self) {
    const operator_entry *entry = find_entry(self);
    return entry && (self->outputs[0]->count || self->prepared) && entry->suits(plan, self);
}

static bool is_variable(const value *tensor) { return tensor && !is_constant(tensor); }

/* From the outputs back, sets each node's phase to 0 or 1, and passes wishes for layouts along.
 */
static void choose_sides(lowering *plan, const graph *network) {
    for (size_t i = network->node_count; i-- > 0;) {
        const node *self = network->nodes[i];
        const value *output = self->outputs[0];
        /* Integers are never computed on the device, but reshaping them there is free. */
        const bool free_reshape = self->op == &reshape_operator && integers_code(output->type) &&
                                  !plan->leaves[output->index];
        const bool on_device = free_reshape || has_shader(plan, self);
        plan->phases[i] = !on_device;
        plan->leaves[output->index] |= is_sampling(self);
        const int layout = on_device ? (int)find_entry(self)->layout : ANY_LAYOUT;
        for (size_t j = 0; j < self->input_count; j++) {
            const value *input = self->inputs[j];
            if (!is_variable(input)) continue;
            plan->leaves[input->index] |= !on_device || is_sampling(self);
            plan->feeds_windows[input->index] |= layout == WANTS_CHANNELS_LAST
                                                     ? j == LAYER_INPUT || j == LAYER_RESIDUAL
                                                     : layout == PASSES_LAYOUT &&
                                                           input->rank == output->rank &&
                                                           plan->feeds_windows[output->index];
        }
    }
}

/* The host checks the points that are sampled, and any use of the picks as indices, so on the
 * device neither shares a phase with its reader. */
static size_t phase_after(const lowering *plan, const value *input, const node *reader) {
    if (!is_variable(input) || !input->producer) return 0;
    const size_t phase = plan->phases[input->producer->position];
    return is_sampling(reader) || is_sampling(input->producer) ? phase | 1 : phase;
}

size_t place_nodes(lowering *plan) {
    const graph *network = plan->build->graph;
    for (size_t i = 0; i < network->output_count; i++)
        if (is_variable(network->outputs[i])) {
            plan->leaves[network->outputs[i]->index] = true;
            staging_offset(plan, network->outputs[i]);
        }
    choose_sides(plan, network);
    size_t count = 0;
    for (size_t i = 0; i < network->node_count; i++) {
        const node *self = network->nodes[i];
        size_t earliest = 0;
        for (size_t j = 0; j < self->input_count; j++)
            earliest = MAX(earliest, phase_after(plan, self->inputs[j], self));
        /* A view of what the host made, for the host or the caller, is not worth two transfers. */
        const bool stays =
            self->op->keeps_bytes && earliest % 2 && plan->leaves[self->outputs[0]->index];
        plan->phases[i] = stays ? earliest : earliest + (earliest + plan->phases[i]) % 2;
        count = MAX(count, plan->phases[i] + 1);
    }
    return count;
}

void lower_node(lowering *plan, const node *self) {
    const value *output = self->outputs[0];
    plan->node = self;
    plan->build->name = self->name;
    plan->build->kind = self->kind;
    const segment *part = plan->current;
    const size_t before = part->command_count;
    if (output->count) find_entry(self)->lower(plan);
    else set_result(plan, new_view(plan, output->type, output->rank, output->shape, false));
    if (part->command_count > before)
        part->commands[part->command_count - 1]->step.output = output->name;
    if (plan->leaves[output->index] && build_ok(plan->build)) download(plan, output);
    plan->build->name = plan->build->kind = NULL;
}
