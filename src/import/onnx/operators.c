/* Runs translations, at import or once shapes are known, and lists their tables. */
#include "import/onnx/operators.h"

#include <string.h>

extern const onnx_operator onnx_attention_operators[];
extern const onnx_operator onnx_elementwise_operators[];
extern const onnx_operator onnx_indexing_operators[];
extern const onnx_operator onnx_layer_operators[];
extern const onnx_operator onnx_microsoft_attention_operators[];
extern const onnx_operator onnx_movement_operators[];
extern const onnx_operator onnx_ngram_operators[];
extern const onnx_operator onnx_normalization_operators[];
extern const onnx_operator onnx_packed_operators[];
extern const onnx_operator onnx_point_operators[];
extern const onnx_operator onnx_quantized_operators[];
extern const onnx_operator onnx_random_operators[];
extern const onnx_operator onnx_recurrent_operators[];
extern const onnx_operator onnx_reduction_operators[];
extern const onnx_operator onnx_resize_operators[];
extern const onnx_operator onnx_sampling_operators[];
extern const onnx_operator onnx_sequence_operators[];
extern const onnx_operator onnx_shape_operators[];
extern const onnx_operator onnx_signal_operators[];

const onnx_operator *const onnx_operator_tables[] = {
    onnx_attention_operators,
    onnx_elementwise_operators,
    onnx_indexing_operators,
    onnx_layer_operators,
    onnx_microsoft_attention_operators,
    onnx_movement_operators,
    onnx_ngram_operators,
    onnx_normalization_operators,
    onnx_packed_operators,
    onnx_point_operators,
    onnx_quantized_operators,
    onnx_random_operators,
    onnx_recurrent_operators,
    onnx_reduction_operators,
    onnx_resize_operators,
    onnx_sampling_operators,
    onnx_sequence_operators,
    onnx_shape_operators,
    onnx_signal_operators,
    NULL,
};

/* What a composite node keeps of its call. */
typedef struct {
    int opset;
    attribute_list attributes;
} node_settings;

static bool is_half(const value *x) { return x && type_is_half(x->type); }

static void translate_widened(const onnx_call *call) {
    value **inputs = BUILD_NEW(call->build, value *, call->input_count);
    if (!inputs) return;
    for (size_t i = 0; i < call->input_count; i++) {
        value *x = call->inputs[i];
        inputs[i] = is_half(x) ? cast(call, x, LANNER_FLOAT32) : x;
    }
    onnx_call wide = *call;
    wide.inputs = inputs;
    if (build_ok(call->build)) call->outputs[0] = call->op->translate(&wide);
    for (size_t i = 0; i < call->output_count; i++)
        if (call->outputs[i] && call->outputs[i]->type == LANNER_FLOAT32)
            call->outputs[i] = cast(call, call->outputs[i], call->inputs[0]->type);
}

static void translate(const onnx_call *call) {
    if (call->op->widens && is_half(operand(call, 0))) translate_widened(call);
    else call->outputs[0] = call->op->translate(call);
}

void expand_translation(builder *build, const node *self, value **outputs) {
    const node_settings *settings = self->settings;
    translate(&(onnx_call){build, (const onnx_operator *)self->op, settings->opset,
                           settings->attributes, self->inputs, self->input_count, outputs,
                           self->output_count});
}

static void emit_composite(const onnx_call *call) {
    node_settings *settings = BUILD_NEW(call->build, node_settings, 1);
    if (settings) *settings = (node_settings){call->opset, call->attributes};
    emit_node(call->build, &call->op->record, settings, call->inputs, call->input_count,
              call->outputs, call->output_count);
}

bool deferred(const onnx_call *call) {
    bool waits = false;
    for (size_t i = 0; i < call->input_count; i++)
        waits |= call->inputs[i] && !has_shape(call->inputs[i]);
    if (waits) emit_composite(call);
    return waits;
}

void emit_operator(const onnx_call *call) {
    const onnx_operator *op = call->op;
    for (size_t i = 0; i < MAX(op->record.required_inputs, op->variadic ? call->input_count : 0);
         i++)
        if (!operand(call, i))
            build_fail(call->build, LANNER_INVALID_MODEL, "input %zu is missing", i + 1);
    if (call->opset < 7 && has_attribute(call, "broadcast") && has_attribute(call, "axis"))
        unsupported(call, "broadcasting along an axis, as before opset 7,");
    if (!build_ok(call->build)) return;
    if (!op->direct) {
        emit_composite(call);
        return;
    }
    translate(call);
    for (size_t i = 1; i < call->output_count; i++)
        if (!call->outputs[i])
            build_fail(call->build, LANNER_INVALID_MODEL, "it has no output %zu", i + 1);
}

value *continue_as(const onnx_call *call, const onnx_operator *stage, value *const *inputs,
                   size_t count) {
    onnx_call next = *call;
    next.op = stage, next.inputs = inputs, next.input_count = count;
    emit_operator(&next);
    return build_ok(call->build) ? call->outputs[0] : failed_value();
}

value *emit_stage(const onnx_call *call, const onnx_operator *stage, value *const *inputs,
                  size_t count) {
    value *result = NULL;
    onnx_call single = *call;
    single.outputs = &result, single.output_count = 1;
    return continue_as(&single, stage, inputs, count);
}
