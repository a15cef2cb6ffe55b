/* Turns the layers of an ncnn model into a graph, joined by the names of their blobs. */
#include "import/import.h"

#include "import/names.h"
#include "import/ncnn/layers.h"
#include "ops/custom.h"

#include <string.h>

typedef struct {
    value *tensor;
    const ncnn_layer *layer; /* that makes it; NULL until that has been met */
    size_t position;         /* among the layer's outputs */
    bool is_read, may_be_vector, holds_int8;
} blob;

typedef struct {
    builder *build;
    const lanner_options *options;
    imported_model *model;
    const ncnn_layer *layers;
    size_t layer_count;
    weight_file weights;
    name_table blobs;
} importer;

static bool is_input(const ncnn_layer *layer) { return strcmp(layer->kind, "Input") == 0; }

static const layer_type *find_type(const char *kind) {
    static const layer_type *const tables[] = {
        ncnn_convolution_layers, ncnn_shape_layers,         ncnn_elementwise_layers,
        ncnn_cutting_layers,     ncnn_pooling_layers,       ncnn_dense_layers,
        ncnn_sampling_layers,    ncnn_normalization_layers, ncnn_detection_layers,
        ncnn_sequence_layers,    ncnn_spectrum_layers,      ncnn_quantized_layers};
    for (size_t i = 0; i < COUNT_OF(tables); i++)
        for (const layer_type *type = tables[i]; type->name; type++)
            if (strcmp(type->name, kind) == 0) return type;
    return NULL;
}

static bool is_quantised(const ncnn_layer *layer, const layer_type *type) {
    const parameter *term = find_parameter(layer, type->int8_key);
    return type->int8_key && term->count && term->items[0];
}

static void refuse_unsupported(importer *state) {
    name_table listed = {0};
    lanner_error list;
    fail(&list, LANNER_UNSUPPORTED, "unsupported layers:");
    for (size_t i = 0; i < state->layer_count; i++) {
        const ncnn_layer *layer = &state->layers[i];
        const layer_type *type = find_type(layer->kind);
        if ((type && !is_quantised(layer, type)) || is_input(layer) ||
            find_custom_operator(state->options, layer->kind) || find_name(&listed, layer->kind))
            continue;
        append_error(&list, "%s %s%.64s (%s %zu)", listed.count ? "," : "", type ? "int8 " : "",
                     layer->kind, layer->unit, layer->place);
        remember_name(state->build, &listed, state->build->memory, layer->kind, &listed);
    }
    if (listed.count) build_fail(state->build, LANNER_UNSUPPORTED, "%s", list.message);
}

static blob *add_blob(importer *state, const char *name, value *tensor, bool may_be_vector) {
    blob *added = BUILD_NEW(state->build, blob, 1);
    if (!added) return NULL;
    *added = (blob){.tensor = tensor, .may_be_vector = may_be_vector};
    if (!is_constant(tensor) && !tensor->name) tensor->name = name;
    remember_name(state->build, &state->blobs, state->build->memory, name, added);
    return added;
}

static value *plan_checked_blob(layer_call *call) {
    expect_blob_rank(call, call->inputs[0], 1, MAX_BLOB_RANK);
    expect_blob_size(call, "item along the first axis", 1, call->inputs[0]->shape[0]);
    return call->inputs[0];
}

/* Translations rely on this check of every tensor that comes from outside. */
static value *checked_blob(builder *build, value *tensor) {
    return defer(&(layer_call){.build = build}, plan_checked_blob, INPUTS(tensor));
}

static void add_graph_input(importer *state, const char *name) {
    builder *build = state->build;
    if (!build_ok(build) || find_name(&state->blobs, name)) return;
    build->kind = "Input";
    build->name = name;
    state->model->inputs[build->graph->input_count] =
        (lanner_tensor){.name = name, .type = LANNER_FLOAT32};
    add_blob(state, name, checked_blob(build, add_input(build, name)), true);
    build->kind = build->name = NULL;
}

static void add_graph_inputs(importer *state) {
    size_t most = state->options->input_count;
    for (size_t i = 0; i < state->layer_count; i++)
        if (is_input(&state->layers[i])) most += state->layers[i].output_count;
    state->model->inputs = BUILD_NEW(state->build, lanner_tensor, most);
    for (size_t i = 0; i < state->layer_count; i++)
        for (size_t j = 0; is_input(&state->layers[i]) && j < state->layers[i].output_count; j++)
            add_graph_input(state, state->layers[i].outputs[j]);
    for (size_t i = 0; i < state->options->input_count; i++)
        add_graph_input(state, copy_name(state->build, state->options->inputs[i]));
}

/* An input that reaches a layer's indices, perhaps reshaped or cut on the way, is int32. */
static void declare_integers(importer *state, const value *indices) {
    for (int steps = 0; indices->producer && steps < MAX_NESTING; steps++) {
        if (!is_deferred(indices->producer)) return;
        indices = indices->producer->inputs[0];
    }
    /* The graph's inputs alternate with their checks. */
    if (!indices->producer && !is_constant(indices))
        state->model->inputs[indices->index / 2].type = LANNER_INT32;
}

static lanner_attribute as_attribute(builder *build, const parameter *entry) {
    lanner_attribute attribute = {name_from_number(build, entry->key), entry->count,
                                  .text = entry->text};
    if (entry->text) return attribute;
    int64_t *integers = entry->is_float ? NULL : BUILD_NEW(build, int64_t, entry->count);
    for (size_t i = 0; integers && i < entry->count; i++) integers[i] = entry->items[i];
    attribute.integers = integers;
    attribute.floats = entry->is_float ? entry->floats : NULL;
    return attribute;
}

static void call_custom(layer_call *call, const lanner_operator *custom) {
    lanner_attribute attributes[KEY_COUNT];
    size_t count = 0;
    for (int key = 0; key < KEY_COUNT; key++)
        if (key_list(call, key)->items || key_list(call, key)->text)
            attributes[count++] = as_attribute(call->build, key_list(call, key));
    lanner_attribute *kept = BUILD_NEW(call->build, lanner_attribute, count);
    if (!kept) return;
    emit_custom(call->build, custom, memcpy(kept, attributes, count * sizeof *kept), count,
                call->inputs, call->input_count, call->outputs, call->output_count);
    for (size_t i = 0; i < call->output_count; i++)
        call->outputs[i] = checked_blob(call->build, call->outputs[i]);
    call->may_be_vector = true;
}

static void call_type(layer_call *call, const layer_type *type) {
    if (!expect_inputs(call, type->required_inputs)) return;
    call->variant = type->variant;
    if (type->load) call->outputs[0] = type->load(call);
    else defer_layer(call, type->plan, call->inputs, call->input_count);
    call->may_be_vector |= type->flattens;
}

static void translate_layer(importer *state, layer_call *call) {
    const ncnn_layer *layer = call->layer;
    value **inputs = BUILD_NEW(state->build, value *, layer->input_count);
    for (size_t i = 0; i < layer->input_count && build_ok(state->build); i++) {
        blob *input = find_name(&state->blobs, layer->inputs[i]);
        if (!input) {
            build_fail(state->build, LANNER_INVALID_MODEL,
                       "no earlier layer makes its input \"%.200s\"", layer->inputs[i]);
            return;
        }
        input->is_read = true;
        inputs[i] = input->tensor;
        if (i == 0) call->may_be_vector = input->may_be_vector;
        if (i == 0) call->holds_int8 = input->holds_int8;
    }
    if (!layer->output_count) build_fail(state->build, LANNER_INVALID_MODEL, "it has no outputs");
    if (!build_ok(state->build)) return;
    call->inputs = inputs;
    const lanner_operator *custom = find_custom_operator(state->options, layer->kind);
    if (custom) call_custom(call, custom);
    else call_type(call, find_type(layer->kind));
    if (call->integer_input) declare_integers(state, call->integer_input);
}

/* As in ncnn, a name that is made twice keeps its first meaning. */
static void import_layer(importer *state, const ncnn_layer *layer) {
    builder *build = state->build;
    build->kind = layer->kind;
    build->name = layer->name;
    layer_call call = {.build = build,
                       .layer = layer,
                       .input_count = layer->input_count,
                       .outputs = BUILD_NEW(build, value *, layer->output_count),
                       .output_count = layer->output_count,
                       .weights = &state->weights,
                       .may_be_vector = true};
    if (!is_input(layer)) translate_layer(state, &call);
    for (size_t i = 0; i < layer->output_count && build_ok(build); i++) {
        blob *output = find_name(&state->blobs, layer->outputs[i]);
        if (!output && !call.outputs[i])
            build_fail(build, LANNER_INVALID_MODEL, "it has no output %zu", i + 1);
        if (!output)
            output = add_blob(state, layer->outputs[i], call.outputs[i], call.may_be_vector);
        if (!output || output->layer) continue;
        output->layer = layer;
        output->position = i;
        output->holds_int8 = call.holds_int8;
    }
    if (!build_ok(build)) prefix_error(build->error, "%s %zu: ", layer->unit, layer->place);
    build->kind = build->name = NULL;
}

/* For each output, the hints are its rank and then w, h, c or w, h, d, c. */
static int hinted_shape(const blob *hinted, int64_t *shape) {
    const parameter *hints = find_parameter(hinted->layer, SHAPE_HINTS_KEY);
    const size_t length = hints->count / hinted->layer->output_count;
    if (length != 4 && length != 5) return LANNER_UNKNOWN;
    const int32_t *hint = hints->items + hinted->position * length;
    const int rank = hint[0];
    if (rank < 1 || rank >= (int)length) return LANNER_UNKNOWN;
    shape[0] = 1;
    for (int i = 1; i <= rank; i++) {
        const int32_t size = i == rank && rank > 2 ? hint[length - 1] : hint[i];
        shape[rank + 1 - i] = size > 0 ? size : LANNER_UNKNOWN;
    }
    return rank + 1;
}

static const blob *describe_blob(importer *state, lanner_tensor *description) {
    const blob *found = find_name(&state->blobs, description->name);
    if (!found || !found->layer) {
        build_fail(state->build, LANNER_INVALID_ARGUMENT, "the model has no blob \"%.200s\"",
                   description->name);
        return NULL;
    }
    description->rank = LANNER_UNKNOWN;
    if (is_input(found->layer))
        description->rank = key_blob_shape(found->layer, description->shape);
    if (description->rank == LANNER_UNKNOWN)
        description->rank = hinted_shape(found, description->shape);
    for (int axis = 0; axis < description->rank; axis++)
        if (description->shape[axis] < 1) description->shape[axis] = LANNER_UNKNOWN;
    return found;
}

static void add_graph_output(importer *state, const char *name) {
    if (!build_ok(state->build)) return;
    lanner_tensor *description = &state->model->outputs[state->build->graph->output_count];
    *description = (lanner_tensor){.name = name, .type = LANNER_FLOAT32};
    const blob *found = describe_blob(state, description);
    if (found) add_output(state->build, found->tensor);
}

/* By default, the blobs that no layer reads. */
static void add_graph_outputs(importer *state) {
    const lanner_options *options = state->options;
    state->model->outputs =
        BUILD_NEW(state->build, lanner_tensor, MAX(options->output_count, state->blobs.count));
    for (size_t i = 0; i < options->output_count; i++)
        add_graph_output(state, copy_name(state->build, options->outputs[i]));
    for (size_t i = 0; i < state->layer_count && !options->output_count; i++) {
        const ncnn_layer *layer = &state->layers[i];
        for (size_t j = 0; j < layer->output_count && build_ok(state->build); j++) {
            const blob *made = find_name(&state->blobs, layer->outputs[j]);
            if (!made->is_read && made->layer == layer && made->position == j)
                add_graph_output(state, layer->outputs[j]);
        }
    }
}

static void describe_model(importer *state) {
    builder *build = state->build;
    imported_model *model = state->model;
    model->operators = BUILD_NEW(build, const char *, state->layer_count);
    model->properties = BUILD_NEW(build, lanner_property, 2);
    if (!build_ok(build)) return;
    for (size_t i = 0; i < state->layer_count; i++)
        model->operators[model->operator_count++] = state->layers[i].kind;
    model->properties[model->property_count++] = (lanner_property){"format", "ncnn"};
    model->properties[model->property_count++] =
        (lanner_property){"bytes read", name_from_number(build, (int64_t)state->weights.offset)};
    for (size_t i = 0; i < model->graph->input_count; i++) describe_blob(state, &model->inputs[i]);
}

bool is_binary_param(byte_span file) {
    static const uint32_t magic = 7767517;
    return file.size >= sizeof magic && memcmp(file.bytes, &magic, sizeof magic) == 0;
}

void import_ncnn(builder *build, const import_request *request, imported_model *model) {
    importer state = {.build = build,
                      .options = request->options,
                      .model = model,
                      .weights = {build, request->weights, request->storage, 0}};
    *model = (imported_model){.shapes_are_hints = true, .pads_items = true};
    state.layers = (is_binary_param(request->model) ? read_binary_layers : read_text_layers)(
        build, request->model, &state.layer_count);
    if (!state.layer_count) build_fail(build, LANNER_INVALID_MODEL, "the model has no layers");
    refuse_unsupported(&state);
    model->graph = begin_graph(build);
    add_graph_inputs(&state);
    for (size_t i = 0; i < state.layer_count && build_ok(build); i++)
        import_layer(&state, &state.layers[i]);
    describe_model(&state);
    add_graph_outputs(&state);
}
