/* Calls a registered operator's shape rule and kernel. */
#include "ops/custom.h"

#include <stdlib.h>
#include <string.h>

typedef struct {
    lanner_operator custom;
    const lanner_attribute *attributes;
    size_t attribute_count;
} custom_settings;

const lanner_operator *find_custom_operator(const lanner_options *options, const char *name) {
    for (size_t i = 0; i < options->operator_count; i++)
        if (options->operators[i].name && strcmp(options->operators[i].name, name) == 0)
            return &options->operators[i];
    return NULL;
}

static size_t tensor_list_bytes(const node *self) {
    return (self->input_count + self->output_count) * sizeof(lanner_tensor);
}

/* Runs the kernel on the data of `run`, or without that the shape rule. */
static lanner_status call_custom(const node *self, const operands *run, lanner_tensor *tensors,
                                 lanner_error *error) {
    const custom_settings *settings = self->settings;
    lanner_tensor *outputs = tensors + self->input_count;
    memset(tensors, 0, tensor_list_bytes(self));
    for (size_t i = 0; i < self->input_count; i++) {
        const value *input = self->inputs[i];
        if (input) tensors[i] = value_as_tensor(input, run ? run->inputs[i] : input->data);
    }
    for (size_t i = 0; run && i < self->output_count; i++)
        outputs[i] = value_as_tensor(self->outputs[i], run->outputs[i]);
    const lanner_operands call = {
        settings->attributes, settings->attribute_count, tensors, self->input_count, outputs,
        self->output_count};
    lanner_error cause = {0};
    const lanner_operator *custom = &settings->custom;
    const lanner_status status =
        (run ? custom->run : custom->shape)(custom->context, &call, &cause);
    if (status == LANNER_OK) return LANNER_OK;
    return node_error(error, status, self, "%.*s", (int)sizeof cause.message,
                      *cause.message ? cause.message : "the custom operator failed");
}

static lanner_status custom_shape(node *self, lanner_error *error) {
    lanner_tensor *tensors = allocate_aligned(tensor_list_bytes(self));
    if (!tensors) return out_of_memory(error);
    const lanner_status status = call_custom(self, NULL, tensors, error);
    const lanner_tensor *outputs = tensors + self->input_count;
    for (size_t i = 0; i < self->output_count; i++)
        set_shape(self->outputs[i], outputs[i].type, outputs[i].rank, outputs[i].shape);
    free(tensors);
    return status;
}

static lanner_status custom_reference(const operands *call, lanner_error *error) {
    return call_custom(call->node, call, call->scratch, error);
}

/* It never folds because it may keep state or draw random numbers. */
static const operator_record custom_operator = {.name = "Custom",
                                                .settings_size = sizeof(custom_settings),
                                                .shape = custom_shape,
                                                .reference = custom_reference,
                                                .scratch_bytes = tensor_list_bytes,
                                                .never_folds = true};

void emit_custom(builder *build, const lanner_operator *custom, const lanner_attribute *attributes,
                 size_t attribute_count, value *const *inputs, size_t input_count, value **outputs,
                 size_t output_count) {
    if (!custom->shape || !custom->run)
        build_fail(build, LANNER_INVALID_ARGUMENT,
                   "a custom operator needs both a shape rule and a kernel");
    for (size_t i = 0; i < input_count; i++)
        if (inputs[i]) constant_data(build, inputs[i]); /* the shape rule may read it */
    emit_node(build, &custom_operator, &(custom_settings){*custom, attributes, attribute_count},
              inputs, input_count, outputs, output_count);
}
