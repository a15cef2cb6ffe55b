/* Makes quantised layers of float ones that read dequantised tensors, and moves what follows them
 * into them. */
#include "ops/movement.h"
#include "passes/quantized.h"

#include <math.h>
#include <string.h>

/* In a general graph only a zero point or a Quantize tells the type of the integers. */
static bool dequantizes_bytes(const node *self) {
    grid points;
    if (!self) return false;
    const node *before = made_by(self->inputs[QUANTIZED_DATA], &quantize_operator);
    if (self->inputs[QUANTIZED_ZERO] || !before) return read_grid(self, &points);
    const value *scale = self->inputs[QUANTIZED_SCALE];
    return is_byte(((const quantize_settings *)before->settings)->type) && scale->data &&
           scale->count == 1 && scale->type == LANNER_FLOAT32;
}

/* Exporters write a dense layer's weights [outputs, inputs], and transpose them once dequantised.
 */
static const node *find_weights(const node *layer, matmul_settings *product) {
    const value *weights = layer->inputs[LAYER_WEIGHTS];
    const node *swap = made_by(weights, &transpose_operator);
    if (swap && layer->op == &matmul_operator && weights->rank == 2 &&
        ((const transpose_settings *)swap->settings)->order[0] == 1) {
        product->transposed_weights = !product->transposed_weights;
        weights = swap->inputs[0];
    }
    return made_by(weights, &quantized_weights_operator);
}

value *quantize_layer(builder *build, const node *self) {
    if (!is_layer(self) || self->inputs[LAYER_SCALE] || self->inputs[LAYER_RESIDUAL]) return NULL;
    quantized_settings settings = {0};
    memcpy(&settings, self->settings, self->op->settings_size);
    const node *input = made_by(self->inputs[LAYER_INPUT], &dequantize_operator),
               *weights = find_weights(self, &settings.matmul);
    if (!weights || !dequantizes_bytes(input)) return NULL;
    value *const inputs[] = {[LAYER_INPUT] = input->inputs[QUANTIZED_DATA],
                             [LAYER_INPUT_SCALE] = input->inputs[QUANTIZED_SCALE],
                             [LAYER_INPUT_ZERO] = input->inputs[QUANTIZED_ZERO],
                             [LAYER_WEIGHTS] = weights->inputs[QUANTIZED_DATA],
                             [LAYER_SCALE] = weights->inputs[QUANTIZED_SCALE],
                             [LAYER_WEIGHT_ZERO] = weights->inputs[QUANTIZED_ZERO],
                             [LAYER_BIAS] = self->inputs[LAYER_BIAS]};
    const int axis = weight_channel_axis(self->op, &settings, inputs[LAYER_WEIGHTS]);
    if (axis < 0 || !varies_by_channel(inputs[LAYER_SCALE], inputs[LAYER_WEIGHTS], axis) ||
        !varies_by_channel(inputs[LAYER_WEIGHT_ZERO], inputs[LAYER_WEIGHTS], axis))
        return NULL;
    return emit_activation(build, settings.matmul.epilogue.activation,
                           emit_quantized_layer(build, self->op, &settings, inputs));
}

value *fold_quantized_weights(builder *build, const node *self) {
    if (self->op == &quantized_weights_operator)
        return emit(build, &dequantize_operator, NULL, self->inputs, self->input_count);
    const bool rearranges = self->op == &transpose_operator || self->op == &reshape_operator ||
                            self->op == &cast_operator;
    return rearranges && self->inputs[0]->data
               ? emit_variant(build, self, self->settings, self->inputs)
               : NULL;
}

/* A layer as it is being changed. */
typedef struct {
    const node *original;
    value *inputs[QUANTIZED_LAYER_INPUT_COUNT];
    quantized_settings settings;
} layer_draft;

static bool begin_draft(const value *tensor, layer_draft *draft) {
    const node *layer = tensor->producer;
    if (!layer || !is_quantized_layer(layer) || tensor->readers != 1) return false;
    draft->original = layer;
    memcpy(draft->inputs, layer->inputs, sizeof draft->inputs);
    draft->settings = *(const quantized_settings *)layer->settings;
    return true;
}

static value *finish_draft(builder *build, const layer_draft *draft) {
    return emit_variant(build, draft->original, &draft->settings, draft->inputs);
}

static bool clips(const layer_draft *draft) {
    return draft->settings.low != -INFINITY || draft->settings.high != INFINITY;
}

static bool is_affine(const layer_draft *draft) {
    return !clips(draft) && !draft->inputs[LAYER_RESIDUAL] && !has_grid(&draft->settings.rounded);
}

/* For a float32 value that a layer makes, perhaps by way of 8 bits. */
static bool begin_real_draft(const value *tensor, layer_draft *draft) {
    grid restored;
    const value *q = dequantized(tensor, &restored);
    if (!q) return tensor->type == LANNER_FLOAT32 && begin_draft(tensor, draft);
    if (tensor->readers != 1 || !begin_draft(q, draft) || !is_affine(draft)) return false;
    draft->settings.rounded = draft->settings.output;
    draft->settings.restored = restored;
    draft->settings.output = (grid){0};
    return true;
}

value *quantize_in_layer(builder *build, const value *x, const grid *points) {
    layer_draft draft;
    if (!begin_real_draft(x, &draft)) return NULL;
    draft.settings.output = *points;
    return finish_draft(build, &draft);
}

/* The constant as a vector over the layer's channels, if it varies along no other axis. */
static value *channel_vector(builder *build, const layer_draft *draft, value *numbers) {
    const value *output = draft->original->outputs[0];
    const int axis = draft->original->op == &quantized_matmul_operator ? output->rank - 1 : 1;
    return varies_by_channel(numbers, output, axis)
               ? for_each_channel(build, numbers, output->shape[axis])
               : NULL;
}

static bool fuse_addend(builder *build, const value *sum, value *addend, layer_draft *draft) {
    if (!begin_real_draft(sum, draft) || clips(draft) || draft->inputs[LAYER_RESIDUAL])
        return false;
    if (is_constant(addend)) {
        value *bias = draft->inputs[LAYER_BIAS], *added = channel_vector(build, draft, addend);
        if (!added || !is_affine(draft) || (bias && !bias->data)) return false;
        draft->inputs[LAYER_BIAS] =
            bias ? emit_binary(build, BINARY_ADD, emit_reshape(build, bias, 1, added->shape), added)
                 : added;
        return true;
    }
    grid points;
    value *q = dequantized(addend, &points);
    if (q) draft->settings.residual = points;
    draft->inputs[LAYER_RESIDUAL] = q ? q : addend;
    return same_shape(addend, sum);
}

/* Dynamic quantisation multiplies the sums by the input's scale times the weights'. */
static bool fuse_scales(builder *build, const value *sums, value *factor, layer_draft *draft) {
    const node *cast = sums->readers == 1 ? made_by(sums, &cast_operator) : NULL;
    if (!cast || cast->inputs[0]->type != LANNER_INT32 || !begin_draft(cast->inputs[0], draft))
        return false;
    value *const *parts = binary_operands(factor, BINARY_MULTIPLY);
    if (parts) {
        const int varying = is_constant(parts[0]);
        draft->inputs[LAYER_INPUT_SCALE] = parts[varying];
        factor = parts[!varying];
    } else if (!is_constant(factor)) {
        draft->inputs[LAYER_INPUT_SCALE] = factor;
        factor = scalar_constant(build, LANNER_FLOAT32, 1);
    }
    if (draft->inputs[LAYER_INPUT_SCALE] && draft->inputs[LAYER_INPUT_SCALE]->count != 1)
        return false;
    draft->inputs[LAYER_SCALE] = channel_vector(build, draft, factor);
    return draft->inputs[LAYER_SCALE] != NULL;
}

static bool fuse_clip(const node *self, layer_draft *draft) {
    const value *x = unary_argument(self->outputs[0], UNARY_CLIP);
    if (!x || !begin_draft(x, draft) || clips(draft)) return false;
    const unary_settings *clip = self->settings;
    draft->settings.low = clip->alpha;
    draft->settings.high = clip->beta;
    return clip->alpha <= clip->beta;
}

static const value *before_dequantizing(const value *tensor) {
    grid unused;
    const value *integers = dequantized(tensor, &unused);
    return integers ? integers : tensor;
}

value *fuse_into_quantized_layer(builder *build, const node *self) {
    const value *output = self->outputs[0];
    if (output->type != LANNER_FLOAT32) return NULL;
    layer_draft draft;
    if (fuse_clip(self, &draft)) return finish_draft(build, &draft);
    const bool adds = binary_operands(output, BINARY_ADD) != NULL;
    if (!adds && !binary_operands(output, BINARY_MULTIPLY)) return NULL;
    /* Of two layers the later takes the sum, so that neither has to move. */
    const int later =
        made_after(before_dequantizing(self->inputs[1]), before_dequantizing(self->inputs[0]));
    for (int turn = 0; turn < 2; turn++) {
        value *x = self->inputs[later ^ turn], *other = self->inputs[!(later ^ turn)];
        if (same_shape(x, output) && (adds ? fuse_addend : fuse_scales)(build, x, other, &draft))
            return finish_draft(build, &draft);
    }
    return NULL;
}
