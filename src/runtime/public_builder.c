/* The builder of lanner.h. It collects an ONNX graph, which is then imported as a file's is. */
#include "import/onnx/model.h"
#include "runtime/load.h"

#include <string.h>

struct lanner_builder {
    arena memory;
    lanner_error error;
    builder build; /* owns the copies, and keeps the first failure */
    onnx_graph graph;
};

lanner_builder *lanner_builder_create(void) {
    arena memory = {0};
    lanner_builder *self = ARENA_NEW(&memory, lanner_builder, 1);
    if (!self) return NULL;
    self->memory = memory;
    self->build = (builder){&self->memory, &self->error, MAX_TENSOR_BYTES};
    return self;
}

/* ---- Deep copies. After a failure nothing reads them. ---- */

static bool is_given(builder *build, const void *pointer, const char *what) {
    if (!pointer) build_fail(build, LANNER_INVALID_ARGUMENT, "%s is NULL", what);
    return pointer && build_ok(build);
}

static void *copy_array(builder *build, const void *items, size_t count, size_t size) {
    if (count && !is_given(build, items, "a list or a tensor's data")) return NULL;
    void *copy = build_array(build, count, size);
    return copy && count ? memcpy(copy, items, count * size) : copy;
}

static const char *copy_text(builder *build, const char *text) {
    return is_given(build, text, "a name") ? copy_name(build, text) : NULL;
}

static const char *const *copy_texts(builder *build, const char *const *texts, size_t count) {
    const char **copy = copy_array(build, texts, count, sizeof *copy);
    for (size_t i = 0; copy && i < count; i++) copy[i] = copy_text(build, copy[i]);
    return copy;
}

static const lanner_tensor *copy_tensor(builder *build, const lanner_tensor *tensor) {
    size_t count = 0;
    if (build_ok(build))
        build_check(build, count_elements(tensor->type, tensor->rank, tensor->shape,
                                          MAX_TENSOR_BYTES, &count, build->error));
    lanner_tensor *copy = copy_array(build, tensor, 1, sizeof *copy);
    if (!copy) return NULL;
    copy->name = NULL;
    copy->data = copy_array(build, tensor->data, count, lanner_type_size(tensor->type));
    return copy;
}

static void copy_attribute(builder *build, lanner_attribute *item) {
    item->name = copy_text(build, item->name);
    if (!!item->integers + !!item->floats + !!item->text + !!item->tensor > 1)
        build_fail(build, LANNER_INVALID_ARGUMENT,
                   "the attribute \"%s\" has values of several kinds", item->name);
    if (item->integers)
        item->integers = copy_array(build, item->integers, item->count, sizeof(int64_t));
    if (item->floats) item->floats = copy_array(build, item->floats, item->count, sizeof(float));
    if (item->text) item->text = copy_text(build, item->text);
    if (item->tensor) item->tensor = copy_tensor(build, item->tensor);
}

static lanner_node copy_node(builder *build, lanner_node source) {
    if (source.attribute_count > MAX_ATTRIBUTES)
        build_fail(build, LANNER_LIMIT_EXCEEDED, "a node has more than %d attributes",
                   MAX_ATTRIBUTES);
    lanner_attribute *attributes =
        copy_array(build, source.attributes, source.attribute_count, sizeof *attributes);
    for (size_t i = 0; attributes && i < source.attribute_count; i++)
        copy_attribute(build, &attributes[i]);
    source.attributes = attributes;
    source.type = copy_text(build, source.type);
    source.name = source.name ? copy_text(build, source.name) : NULL;
    source.inputs = copy_texts(build, source.inputs, source.input_count);
    source.outputs = copy_texts(build, source.outputs, source.output_count);
    return source;
}

/* ---- Collecting ---- */

/* Returns the list, which may have moved. */
static void *append(builder *build, void *list, size_t *count, const void *item, size_t size) {
    if (!build_ok(build)) return list;
    char *grown = arena_grow(build->memory, list, *count, size);
    if (grown) memcpy(grown + (*count)++ * size, item, size);
    else build_check(build, out_of_memory(build->error));
    return grown;
}

static bool is_description(const lanner_tensor *tensor) {
    bool valid = lanner_type_size(tensor->type) && tensor->rank >= LANNER_UNKNOWN &&
                 tensor->rank <= MAX_RANK;
    for (int axis = 0; valid && axis < tensor->rank; axis++)
        valid = tensor->shape[axis] >= LANNER_UNKNOWN;
    return valid;
}

void lanner_builder_input(lanner_builder *self, const lanner_tensor *description) {
    if (!self || !is_given(&self->build, description, "an input")) return;
    onnx_declaration input = {*description};
    input.tensor.name = copy_text(&self->build, description->name);
    input.tensor.data = NULL;
    if (!is_description(description))
        build_fail(&self->build, LANNER_INVALID_ARGUMENT,
                   "the input \"%s\" has no valid type and shape", input.tensor.name);
    self->graph.inputs =
        append(&self->build, self->graph.inputs, &self->graph.input_count, &input, sizeof input);
}

void lanner_builder_constant(lanner_builder *self, const lanner_tensor *constant) {
    if (!self || !is_given(&self->build, constant, "a constant")) return;
    builder *build = &self->build;
    onnx_constant added = {copy_text(build, constant->name)};
    build->kind = "constant", build->name = added.name;
    bool is_empty = false;
    for (int axis = 0; axis < MIN(constant->rank, MAX_RANK); axis++)
        is_empty |= !constant->shape[axis];
    if (is_empty || is_given(build, constant->data, "its data"))
        added.decoded =
            copy_constant(build, constant->type, constant->rank, constant->shape, constant->data);
    build->kind = NULL;
    self->graph.constants =
        append(build, self->graph.constants, &self->graph.constant_count, &added, sizeof added);
}

void lanner_builder_node(lanner_builder *self, const lanner_node *source) {
    if (!self || !is_given(&self->build, source, "a node")) return;
    self->build.kind = source->type, self->build.name = source->name;
    const onnx_node added = {copy_node(&self->build, *source)};
    self->build.kind = NULL;
    self->graph.nodes =
        append(&self->build, self->graph.nodes, &self->graph.node_count, &added, sizeof added);
}

void lanner_builder_output(lanner_builder *self, const char *name) {
    if (!self) return;
    const onnx_declaration output = {{copy_text(&self->build, name), .rank = LANNER_UNKNOWN}};
    self->graph.outputs = append(&self->build, self->graph.outputs, &self->graph.output_count,
                                 &output, sizeof output);
}

/* ---- Finishing ---- */

/* Moves names and attributes into the model's arena. The constants are only borrowed. */
static void hand_over(builder *build, onnx_graph *source, imported_model *result) {
    for (size_t i = 0; i < source->input_count; i++)
        source->inputs[i].tensor.name = copy_text(build, source->inputs[i].tensor.name);
    for (size_t i = 0; i < source->output_count; i++)
        source->outputs[i].tensor.name = copy_text(build, source->outputs[i].tensor.name);
    for (size_t i = 0; i < source->constant_count; i++) {
        onnx_constant *constant = &source->constants[i];
        const value *own = constant->decoded;
        constant->name = copy_text(build, constant->name);
        constant->decoded =
            borrow_constant(build, own->type, own->rank, own->shape, own->data, CONSTANT_BORROWED);
    }
    for (size_t i = 0; i < source->node_count; i++) {
        source->nodes[i].plain = copy_node(build, source->nodes[i].plain);
        append_text(build, &result->operators, &result->operator_count,
                    source->nodes[i].plain.type);
    }
}

static void import_built(builder *build, const lanner_options *options, void *context,
                         imported_model *result) {
    lanner_builder *self = context;
    if (!self) build_check(build, out_of_memory(build->error));
    else if (!build_ok(&self->build))
        build_fail(build, self->build.status, "%s", self->error.message);
    if (!self || !build_ok(build)) return;
    hand_over(build, &self->graph, result);
    const onnx_model model = {self->graph, NEWEST_OPSET,
                              .request = &(import_request){.options = options}};
    if (build_ok(build)) import_onnx_model(build, &model, result);
}

lanner_status lanner_builder_finish(lanner_builder *self, const lanner_options *options,
                                    lanner_model **model, lanner_error *error) {
    const lanner_status status = load_model(import_built, self, options, model, error);
    if (self) arena_release(&self->memory);
    return status;
}
