/* The order of the passes. */
#include "passes/passes.h"

#include "passes/quantized.h"

void fold_into_weights(builder *build, graph *network) {
    build->graph = network;
    rewrite_graph(build, quantize_layer, false);
    rewrite_graph(build, fold_quantized_weights, false);
    rewrite_graph(build, fold_channel_constants, false);
    rewrite_graph(build, widen_half_weights, false);
}

static value *simplify_or_recognize(builder *build, const node *self) {
    static rewrite_rule *const rules[] = {simplify_node,           recognize_activation,
                                          recognize_normalization, recognize_softmax,
                                          recognize_attention,     rewrite_pool};
    value *result = NULL;
    for (size_t i = 0; i < COUNT_OF(rules) && !result; i++) result = rules[i](build, self);
    return result;
}

static bool has_halves(const graph *network) {
    for (size_t i = 0; i < network->node_count; i++)
        if (type_is_half(network->nodes[i]->outputs[0]->type)) return true;
    return false;
}

void optimize_graph(builder *build) {
    if (has_halves(build->graph)) rewrite_graph(build, widen_halves, false);
    rewrite_graph(build, simplify_or_recognize, true);
    narrow_activations(build);
    rewrite_graph(build, fuse_epilogue, false);
    rewrite_graph(build, fuse_formula, false);
}
