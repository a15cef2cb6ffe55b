/* Moves what follows a layer into it: scales and biases at load, the rest in each plan. */
#include "ops/elements.h"
#include "ops/functions.h"
#include "ops/layer.h"
#include "ops/movement.h"
#include "passes/rewrite.h"

#include <math.h>
#include <string.h>

/* A layer as it is being changed. */
typedef struct {
    const node *original;
    value *inputs[LAYER_INPUT_COUNT];
    union {
        epilogue epilogue;
        convolution_settings convolution;
        matmul_settings matmul;
    } settings;
} layer_draft;

/* False unless a float32 layer makes the value for one reader alone. */
static bool begin_draft(const value *tensor, layer_draft *draft) {
    const node *layer = tensor->producer;
    if (!layer || !is_layer(layer) || tensor->readers != 1) return false;
    const value *weights = layer->inputs[LAYER_WEIGHTS];
    if (!has_shape(weights) || weights->type != LANNER_FLOAT32 || weights->rank < 2) return false;
    draft->original = layer;
    memcpy(draft->inputs, layer->inputs, sizeof draft->inputs);
    memcpy(&draft->settings, layer->settings, layer->op->settings_size);
    return true;
}

static value *finish_draft(builder *build, const layer_draft *draft) {
    return emit_variant(build, draft->original, &draft->settings, draft->inputs);
}

static bool is_linear(const layer_draft *draft) {
    return draft->settings.epilogue.activation.function == UNARY_IDENTITY;
}

static bool is_product(const layer_draft *draft) { return draft->original->op == &matmul_operator; }

/* From the weights alone, which nothing may have checked yet. */
static size_t output_channels(const layer_draft *draft) {
    const value *weights = draft->inputs[LAYER_WEIGHTS];
    if (is_product(draft)) return (size_t)matmul_columns(draft->original);
    if (draft->original->op == &convolution_operator) return (size_t)weights->shape[0];
    return size_product((size_t)weights->shape[1], (size_t)draft->settings.convolution.groups);
}

/* Sets a layer's bias or scale to itself combined with
 * `numbers`. False if either is not a constant of the right size, or a result overflows. */
static bool combine_into(builder *build, layer_draft *draft, int slot, binary_function function,
                         value *numbers) {
    const size_t channels = output_channels(draft);
    value *before = draft->inputs[slot];
    if (channels > draft->inputs[LAYER_WEIGHTS]->count || !numbers->data ||
        (numbers->count != 1 && numbers->count != channels))
        return false;
    if (before && (!before->data || before->type != LANNER_FLOAT32 || before->count != channels))
        return false;
    const float *old = before ? constant_data(build, before) : NULL;
    const void *operand = constant_data(build, numbers);
    void *data;
    draft->inputs[slot] =
        new_constant(build, LANNER_FLOAT32, 1, (int64_t[]){(int64_t)channels}, &data);
    float *result = data;
    for (size_t i = 0; result && i < channels; i++) {
        const float start = old ? old[i] : (float)(slot == LAYER_SCALE);
        const double number = read_real(numbers->type, operand, numbers->count == 1 ? 0 : i);
        result[i] = (float)apply_binary(function, start, number);
        if (!isfinite(result[i])) return false;
    }
    return result != NULL;
}

static bool fold_constant(builder *build, layer_draft *draft, binary_function function,
                          value *numbers) {
    if (!numbers) return true;
    if (function == BINARY_ADD || function == BINARY_SUBTRACT)
        return combine_into(build, draft, LAYER_BIAS, function, numbers);
    return combine_into(build, draft, LAYER_SCALE, function, numbers) &&
           (!draft->inputs[LAYER_BIAS] ||
            combine_into(build, draft, LAYER_BIAS, function, numbers));
}

/* Whether a constant varies only along the layer's channels and cannot raise its output's rank. */
static bool is_per_channel(const layer_draft *draft, const value *constant) {
    const int rank = draft->inputs[LAYER_WEIGHTS]->rank - is_product(draft);
    const int axis = is_product(draft) ? constant->rank - 1 : constant->rank - (rank - 1);
    if (constant->type != LANNER_FLOAT32 || !constant->data || constant->rank > rank) return false;
    return constant->count == 1 || (axis >= 0 && (size_t)constant->shape[axis] == constant->count);
}

static bool begin_folding(const value *tensor, layer_draft *draft) {
    return begin_draft(tensor, draft) && is_constant(draft->inputs[LAYER_WEIGHTS]) &&
           is_linear(draft) && !draft->inputs[LAYER_RESIDUAL];
}

value *fold_channel_constants(builder *build, const node *self) {
    layer_draft draft;
    if (self->op == &channel_affine_operator)
        return begin_folding(self->inputs[0], &draft) && !is_product(&draft) &&
                       fold_constant(build, &draft, BINARY_MULTIPLY, self->inputs[1]) &&
                       fold_constant(build, &draft, BINARY_ADD, self->inputs[2])
                   ? finish_draft(build, &draft)
                   : NULL;
    if (self->op != &binary_operator) return NULL;
    const binary_function function = ((const binary_settings *)self->settings)->function;
    const bool commutes = function == BINARY_ADD || function == BINARY_MULTIPLY;
    const int side = commutes && is_constant(self->inputs[0]);
    return function <= BINARY_DIVIDE && begin_folding(self->inputs[side], &draft) &&
                   is_per_channel(&draft, self->inputs[!side]) &&
                   fold_constant(build, &draft, function, self->inputs[!side])
               ? finish_draft(build, &draft)
               : NULL;
}

static bool differ_by_unit_axes(const value *a, const value *b) {
    for (int i = 0, j = 0;; i++, j++) {
        while (i < a->rank && a->shape[i] == 1) i++;
        while (j < b->rank && b->shape[j] == 1) j++;
        if (i == a->rank || j == b->rank) return i == a->rank && j == b->rank;
        if (a->shape[i] != b->shape[j]) return false;
    }
}

/* Also looks through a reshape that leaves the layer's channels an axis of their own. */
static bool begin_fusing(const value *tensor, layer_draft *draft) {
    const node *reshape = tensor->readers == 1 ? made_by(tensor, &reshape_operator) : NULL;
    if (!reshape) return begin_draft(tensor, draft);
    const value *source = reshape->inputs[0];
    return begin_draft(source, draft) &&
           (differ_by_unit_axes(source, tensor) ||
            (is_product(draft) && tensor->rank &&
             tensor->shape[tensor->rank - 1] == source->shape[source->rank - 1]));
}

/* Whether a constant that is added to `sum`, a reshaping of the layer's output, is a bias. */
static bool is_bias(const layer_draft *draft, const value *constant, const value *sum) {
    const value *output = draft->original->outputs[0];
    const int64_t inner = is_product(draft) ? 1 : shape_product(output->shape, 2, output->rank);
    for (int axis = 0; axis < constant->rank; axis++)
        if (constant->shape[axis] != 1)
            return (size_t)constant->shape[axis] == constant->count &&
                   shape_product(sum->shape, sum->rank - constant->rank + axis + 1, sum->rank) ==
                       inner;
    return true;
}

static bool fuse_addend(builder *build, const node *add, int side, layer_draft *draft) {
    value *addend = add->inputs[!side];
    const value *sum = add->outputs[0];
    if (!same_shape(add->inputs[side], sum) || !begin_fusing(add->inputs[side], draft))
        return false;
    if (is_constant(addend))
        return is_linear(draft) && is_bias(draft, addend, sum) &&
               fold_constant(build, draft, BINARY_ADD, addend);
    if (draft->inputs[LAYER_RESIDUAL] || !same_shape(addend, sum)) return false;
    const value *output = draft->original->outputs[0];
    draft->inputs[LAYER_RESIDUAL] = merged_reshape(build, addend, output->rank, output->shape);
    draft->settings.epilogue.residual_last = !is_linear(draft);
    return true;
}

static bool fuse_activation(const node *activation, layer_draft *draft) {
    if (!begin_fusing(activation->inputs[0], draft) || !is_linear(draft)) return false;
    draft->settings.epilogue = (epilogue){*(const unary_settings *)activation->settings};
    return true;
}

value *fuse_epilogue(builder *build, const node *self) {
    const value *output = self->outputs[0];
    layer_draft draft;
    if (self->op == &reshape_operator) return simplify_node(build, self);
    bool fused = self->op == &unary_operator && fuse_activation(self, &draft);
    if (binary_operands(output, BINARY_ADD)) {
        /* Of two layers the later takes the sum, so that neither has to move. */
        const int later = made_after(self->inputs[1], self->inputs[0]);
        fused = fuse_addend(build, self, later, &draft) || fuse_addend(build, self, !later, &draft);
    }
    return fused ? emit_reshape(build, finish_draft(build, &draft), output->rank, output->shape)
                 : NULL;
}
